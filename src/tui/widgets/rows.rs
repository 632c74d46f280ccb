//! Styled rows of text: making them safe, and cutting and wrapping them by their width on screen.

use std::ops::Range;

use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use cairn_core::text;

pub type Row = Line<'static>;

/// Any text as a safe span of one line. All outside text comes to the screen through here.
pub fn span(text: impl AsRef<str>, style: Style) -> Span<'static> {
    Span::styled(text::sanitize(text.as_ref()).replace('\n', " "), style)
}

pub fn row<const N: usize>(spans: [Span<'static>; N]) -> Row {
    Line::from(Vec::from(spans))
}

pub fn gap(width: usize) -> Span<'static> {
    " ".repeat(width).into()
}

/// `text` with spaces after it, or cut, so that it is `width` wide.
pub fn cell(text: &str, width: usize, style: Style) -> Span<'static> {
    let cut = clip(span(text, style).into(), width);
    Span::styled(format!("{cut}{}", " ".repeat(width.saturating_sub(cut.width()))), style)
}

/// The number of bytes of `text` that fill at most `width` columns.
pub fn fitting(text: &str, width: usize) -> usize {
    // Most telemetry is ASCII, where a byte is a column unless a combining mark follows it.
    if text.as_bytes().iter().take(width.saturating_add(1)).all(u8::is_ascii) {
        return width.min(text.len());
    }
    let mut used = 0;
    let overflow = text.grapheme_indices(true).find(|(_, grapheme)| {
        used += grapheme.width();
        used > width
    });
    overflow.map_or(text.len(), |(index, _)| index)
}

/// The part of `row` that a range of its text's bytes covers.
pub fn slice(row: &Row, range: Range<usize>) -> Row {
    let mut start = 0;
    let spans = row.spans.iter().filter_map(|span| {
        let within = |offset: usize| offset.saturating_sub(start).min(span.content.len());
        let part = span.content.get(within(range.start)..within(range.end));
        start += span.content.len();
        part.filter(|part| !part.is_empty()).map(|part| Span::styled(part.to_owned(), span.style))
    });
    spans.collect()
}

/// Lays `style` over a range of the bytes of the row's text.
pub fn restyle(row: &Row, range: Range<usize>, style: Style) -> Row {
    let inside = slice(row, range.clone()).into_iter().map(|span| span.patch_style(style));
    slice(row, 0..range.start)
        .into_iter()
        .chain(inside)
        .chain(slice(row, range.end..usize::MAX))
        .collect()
}

/// At most `width` columns of `row`, ending in `…` where it was cut.
pub fn clip(row: Row, width: usize) -> Row {
    if row.width() <= width {
        return row;
    }
    let mut cut = slice(&row, 0..fitting(&row.to_string(), width.saturating_sub(1)));
    if width > 0 {
        cut.push_span(Span::styled(
            "…",
            cut.spans.last().map(|last| last.style).unwrap_or_default(),
        ));
    }
    cut
}

/// `left` and `right` at either end of `width` columns. The left gives way.
pub fn spread(left: Row, right: Row, width: usize) -> Row {
    let right = clip(right, width);
    let mut row = clip(left, width.saturating_sub(right.width() + 2 * right.width().min(1)));
    row.push_span(gap(width.saturating_sub(row.width() + right.width())));
    row.extend(right);
    row
}

/// Breaks `row` between words where it can. Rows after the first are indented by `hang`.
pub fn wrap(row: Row, width: usize, hang: usize) -> Vec<Row> {
    if row.width() <= width {
        return vec![row];
    }
    let (text, hang) = (row.to_string(), hang.min(width / 2));
    let (mut rows, mut start) = (Vec::new(), 0);
    while start < text.len() {
        let indent = if rows.is_empty() { 0 } else { hang };
        let end = start + first_row(&text[start..], width - indent);
        rows.push([gap(indent)].into_iter().chain(slice(&row, start..end)).collect());
        start = text.len() - text[end..].trim_start_matches(' ').len();
    }
    rows
}

/// The bytes of `text` that go on its first row: always some, so that wrapping ends.
fn first_row(text: &str, width: usize) -> usize {
    let fits = fitting(text, width).max(text.graphemes(true).next().map_or(0, str::len));
    if fits == text.len() || text[fits..].starts_with(' ') {
        return fits;
    }
    // A word that no row can hold is broken anyway, and need not leave most of this one empty.
    let fits_a_row = |space: usize| {
        text[space + 1..].split(' ').next().is_some_and(|word| fitting(word, width) == word.len())
    };
    let space = text[..fits].rfind(' ').filter(|&space| space > 0);
    space.filter(|&space| space > fits / 3 || fits_a_row(space)).unwrap_or(fits)
}

/// `paragraphs` wrapped to the right of `mark`, in at most `most` rows.
pub fn hung(
    mark: Row,
    paragraphs: impl IntoIterator<Item = Row>,
    width: usize,
    most: usize,
) -> Vec<Row> {
    let room = width.saturating_sub(mark.width());
    let mut wrapped = paragraphs.into_iter().flat_map(|paragraph| wrap(paragraph, room, 0));
    let mut rows: Vec<Row> = wrapped.by_ref().take(most).collect();
    if let (Some(last), Some(_)) = (rows.last_mut(), wrapped.next()) {
        if !last.to_string().ends_with('…') {
            last.push_span(Span::styled(
                " …",
                last.spans.last().map(|end| end.style).unwrap_or_default(),
            ));
        }
        *last = clip(std::mem::take(last), room);
    }
    let marks = [mark.clone()].into_iter().chain(std::iter::repeat(gap(mark.width()).into()));
    marks.zip(rows).map(|(mark, row)| mark.into_iter().chain(row).collect()).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn texts(rows: &[Row]) -> Vec<String> {
        rows.iter().map(ToString::to_string).collect()
    }

    #[test]
    fn wrapping_keeps_words_and_styles() {
        let rows =
            wrap(row(["connect to ".into(), span("pool refused", Style::new().red())]), 16, 2);
        assert_eq!(texts(&rows), ["connect to pool", "  refused"]);
        assert_eq!(rows[1].spans[1].style, Style::new().red());
    }

    #[test]
    fn a_long_name_that_fits_a_row_is_not_broken() {
        assert_eq!(
            texts(&wrap("See api.cards.example".into(), 18, 0)),
            ["See", "api.cards.example"]
        );
    }

    #[test]
    fn a_wide_character_is_never_split() {
        assert_eq!(clip("日本語のログ".into(), 6).to_string(), "日本…");
        assert_eq!(texts(&wrap("日本語のログ".into(), 5, 0)), ["日本", "語の", "ログ"]);
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

        #[test]
        fn wrapped_rows_fit_and_lose_nothing(text in "[a-z 日é→]{0,90}", width in 4..40_usize, hang in 0..9_usize) {
            let rows = wrap(text.clone().into(), width, hang);
            prop_assert!(rows.iter().all(|row| row.width() <= width));
            prop_assert_eq!(texts(&rows).concat().replace(' ', ""), text.replace(' ', ""));
        }
    }
}
