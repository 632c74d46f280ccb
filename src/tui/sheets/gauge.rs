//! Pictures of the context: the gauge of one request, and the chart of all of them.

use ratatui::style::Style;

use crate::tui::story::Sample;
use crate::tui::theme::Theme;
use crate::tui::widgets::chart::{self, Column};
use crate::tui::widgets::rows::{Row, gap, row, span};
use cairn_core::text;
use cairn_session::Gauge;

/// A step is drawn at most this wide, so that the first steps do not fill the chart.
const STEP_COLUMNS: usize = 6;
/// The chart reaches at least this many tokens, so that a first small request does not look full.
const LEAST_TOP: usize = 4_000;
const AXIS: usize = 6;

/// Each part has a glyph of its own, so that the gauge reads without colour.
fn parts(gauge: &Gauge, theme: &Theme) -> [(&'static str, usize, &'static str, Style); 5] {
    [
        ("prompt", gauge.fixed, "▒", theme.fixed),
        ("talk", gauge.talk, "▓", theme.talk),
        ("notes", gauge.notes, "▚", theme.note),
        ("results", gauge.results, "█", theme.results),
        ("cleared", gauge.without_clearing.saturating_sub(gauge.total()), "░", theme.clear),
    ]
}

pub fn bar(gauge: &Gauge, window: usize, width: usize, theme: &Theme) -> Row {
    let parts = parts(gauge, theme).map(|(_, tokens, glyph, style)| (tokens, glyph, style));
    chart::stack(&parts, window, width, theme.border)
}

pub fn legend(gauge: &Gauge, theme: &Theme) -> Row {
    let entries = parts(gauge, theme).into_iter().flat_map(|(name, tokens, glyph, style)| {
        [span(glyph, style), span(format!(" {name} {}  ", text::short(tokens as u64)), theme.dim)]
    });
    entries.collect()
}

/// The size of each request, with a row of marks below: `✂` a clear, `↺` a recall, `≡` a compaction.
pub fn history(samples: &[Sample], width: usize, height: usize, theme: &Theme) -> Vec<Row> {
    let room = width.saturating_sub(AXIS);
    let columns = (samples.len() * (room / samples.len().max(1)).clamp(1, STEP_COLUMNS)).min(room);
    let peak = |samples: &[Sample], of: fn(&Gauge) -> usize| {
        samples.iter().map(|sample| of(&sample.gauge)).max().unwrap_or(0)
    };
    let top = peak(samples, |gauge| gauge.without_clearing.max(gauge.total())).max(LEAST_TOP);
    let heights: Vec<_> = chart::buckets(samples, columns)
        .map(|bucket| Column {
            height: peak(bucket, Gauge::total) as f64 / top as f64,
            shadow: peak(bucket, |gauge| gauge.without_clearing) as f64 / top as f64,
        })
        .collect();
    let plot = chart::columns(&heights, height.saturating_sub(1), theme.results, theme.clear);
    let labelled = plot.into_iter().enumerate().map(|(index, plotted)| {
        let label = if index == 0 { text::short(top as u64) } else { String::new() };
        [span(format!("{label:>5} "), theme.dim)].into_iter().chain(plotted).collect()
    });
    labelled.chain([marks(samples, columns, theme)]).collect()
}

/// A mark stands under the last column of the step that it follows.
fn marks(samples: &[Sample], columns: usize, theme: &Theme) -> Row {
    let stretch = (columns / samples.len().max(1)).max(1);
    let mut marks = row([gap(AXIS)]);
    for bucket in chart::buckets(samples, columns / stretch) {
        let all = [
            (bucket.iter().any(|sample| sample.compacted), span("≡", theme.warn)),
            (bucket.iter().any(|sample| sample.recalled), span("↺", theme.pointer)),
            (bucket.iter().any(|sample| sample.cleared), span("✂", theme.clear)),
        ];
        let shown: Vec<_> =
            all.into_iter().filter_map(|(is, mark)| is.then_some(mark)).take(stretch).collect();
        marks.push_span(gap(stretch - shown.len()));
        marks.extend(shown);
    }
    marks
}
