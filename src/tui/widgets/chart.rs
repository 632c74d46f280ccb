//! Charts of block characters, which every terminal font has and which survive as ASCII.

use ratatui::style::Style;
use ratatui::text::Span;

use super::rows::Row;

const EIGHTHS: [&str; 9] = [" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"];

/// One column of a chart. Heights run from 0 to 1.
#[derive(Debug, Clone, Copy, Default)]
pub struct Column {
    pub height: f64,
    /// A second, shaded height behind the first.
    pub shadow: f64,
}

/// `height` rows, the top one first.
pub fn columns(columns: &[Column], height: usize, solid: Style, shaded: Style) -> Vec<Row> {
    let eighths = |share: f64| (share.clamp(0.0, 1.0) * height as f64 * 8.0).round() as usize;
    let row = |level: usize| {
        let cells = columns.iter().map(|column| {
            let fill = |share| eighths(share).saturating_sub(level * 8).min(8);
            match (fill(column.height), fill(column.shadow)) {
                (0, 4..) => Span::styled("░", shaded),
                (filled, _) => Span::styled(EIGHTHS[filled], solid),
            }
        });
        cells.collect()
    };
    (0..height).rev().map(row).collect()
}

/// The range of items in each of `width` columns: few items are stretched, many are merged.
pub fn buckets<T>(items: &[T], width: usize) -> impl Iterator<Item = &[T]> {
    (0..if items.is_empty() { 0 } else { width }).map(move |column| {
        let start = column * items.len() / width;
        &items[start..((column + 1) * items.len() / width).max(start + 1)]
    })
}

/// A stacked bar of `parts` out of `whole`, `width` cells wide. Dots fill the rest.
pub fn stack(parts: &[(usize, &str, Style)], whole: usize, width: usize, rest: Style) -> Row {
    let (mut sum, mut used, mut bar) = (0, 0, Row::default());
    for (size, glyph, style) in parts {
        sum += size;
        let end = ((sum as f64 / whole.max(1) as f64 * width as f64).round() as usize).min(width);
        bar.push_span(Span::styled(glyph.repeat(end - used), *style));
        used = end;
    }
    bar.push_span(Span::styled("·".repeat(width - used), rest));
    bar
}
