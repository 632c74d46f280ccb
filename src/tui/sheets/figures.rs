//! Pictures of results: curves, a trace's waterfall, and timelines.

use jiff::Timestamp;
use ratatui::style::Style;

use super::{Pen, map};
use crate::tui::story::Story;
use crate::tui::target::Target;
use crate::tui::widgets::chart::{self, Column};
use crate::tui::widgets::rows::{cell, gap, row, span, spread};
use cairn_core::facts::{Bar, Curve, Facts, Figure, Moment};
use cairn_core::text;

const CURVE_ROWS: usize = 5;
const AXIS: usize = 8;
const MOST_PLOT_WIDTH: usize = 120;

pub fn has_charts(facts: &Facts) -> bool {
    !(facts.figures.is_empty() && facts.edges.is_empty())
}

pub(super) fn charts(pen: &mut Pen, facts: &Facts, suspect: Option<&str>) {
    for figure in &facts.figures {
        match figure {
            Figure::Curves(curves) => curves.iter().for_each(|one| curve(pen, one)),
            Figure::Waterfall(bars) => waterfall(pen, bars),
            Figure::Timeline(moments) => timeline(pen, moments.iter().collect(), suspect),
        }
    }
    if !facts.edges.is_empty() {
        pen.heading("Service map");
        map::draw(pen, facts.edges.iter(), suspect);
    }
}

/// Every moment that any result has shown, in one timeline.
pub(super) fn incident(pen: &mut Pen, story: &Story) {
    let state = &story.state;
    let reported = state.task.at.map(|at| Moment {
        at,
        service: String::new(),
        text: "The trouble was reported to begin about here".to_owned(),
        pointer: None,
    });
    let figures = state.results.iter().flat_map(|tracked| &tracked.result.facts.figures);
    let moments = figures.flat_map(|figure| match figure {
        Figure::Timeline(moments) => moments.as_slice(),
        _ => &[],
    });
    timeline(pen, moments.chain(&reported).collect(), story.suspect());
    if let Some(verdict) = state.verdict.as_ref().filter(|verdict| !verdict.timeline.is_empty()) {
        pen.heading("As the verdict tells it");
        for line in &verdict.timeline {
            pen.entry([span("• ", pen.theme.dim)], span(line, Style::new()), None);
        }
    }
    if pen.lines.is_empty() {
        pen.aside("No result has placed anything in time yet.");
    }
}

fn timeline(pen: &mut Pen, mut moments: Vec<&Moment>, suspect: Option<&str>) {
    let theme = pen.theme;
    moments.sort_by_key(|moment| (moment.at, &moment.service, &moment.text));
    moments.dedup();
    let names = moments.iter().map(|moment| moment.service.len()).max().unwrap_or(0);
    let day = |moment: &Moment| moment.at.strftime("%Y-%m-%d").to_string();
    for of_one_day in moments.chunk_by(|a, b| day(a) == day(b)) {
        pen.heading(&day(of_one_day[0]));
        for moment in of_one_day {
            let (dot, style) = match suspect == Some(&moment.service) {
                true => (" ● ", theme.bad),
                false => (" ○ ", theme.dim),
            };
            let lead = [
                span(moment.at.strftime("%H:%M:%S").to_string(), theme.title),
                span(dot, style),
                cell(&moment.service, names.min(pen.width / 4), style),
                gap(2),
            ];
            let target = moment.pointer.as_deref().and_then(Target::parse);
            pen.entry(lead, span(&moment.text, Style::new()), target);
        }
    }
}

fn curve(pen: &mut Pen, curve: &Curve) {
    let (Some(first), Some(last)) = (curve.points.first(), curve.points.last()) else { return };
    let theme = pen.theme;
    let peak = |points: &[(f64, f64)]| points.iter().map(|point| point.1).fold(f64::MIN, f64::max);
    let high = peak(&curve.points);
    let low = curve.points.iter().map(|point| point.1).fold(0.0, f64::min);
    let width = pen.width.saturating_sub(AXIS).min(MOST_PLOT_WIDTH);
    // By time, not by position: points need not be evenly spaced, and a hole must stay a hole.
    let pace = (last.0 - first.0) / (curve.points.len() - 1).max(1) as f64;
    let column = |index: usize| {
        let time = |index: usize| first.0 + (last.0 + pace - first.0) * index as f64 / width as f64;
        let start = curve.points.partition_point(|point| point.0 <= time(index)).saturating_sub(1);
        let end = curve.points.partition_point(|point| point.0 < time(index + 1)).max(start + 1);
        let stale = end == start + 1 && time(index) - curve.points[start].0 > 2.0 * pace;
        let share = (peak(&curve.points[start..end]) - low) / (high - low).max(f64::MIN_POSITIVE);
        Column { height: if stale { 0.0 } else { share.max(0.02) }, shadow: 0.0 }
    };
    let columns: Vec<_> = (0..width).map(column).collect();
    pen.heading(&curve.name);
    for (index, plotted) in
        chart::columns(&columns, CURVE_ROWS, theme.results, theme.dim).into_iter().enumerate()
    {
        let label = match index {
            0 => text::number(high),
            _ if index + 1 == CURVE_ROWS => text::number(low),
            _ => String::new(),
        };
        pen.entry([span(format!("{label:>7} "), theme.dim)], plotted, None);
    }
    let clock = |seconds: f64| {
        let format = if last.0 - first.0 > 86_400.0 { "%m-%d %H:%M" } else { "%H:%M:%S" };
        let time = Timestamp::from_second(seconds as i64).map(|at| at.strftime(format).to_string());
        row([span(time.unwrap_or_default(), theme.dim)])
    };
    pen.entry([gap(AXIS)], spread(clock(first.0), clock(last.0), width), None);
}

fn waterfall(pen: &mut Pen, bars: &[Bar]) {
    const DURATION: usize = 9;
    let theme = pen.theme;
    let whole =
        bars.iter().map(|bar| bar.start_ms + bar.duration_ms).fold(f64::MIN_POSITIVE, f64::max);
    let names = (pen.width / 2).min(70);
    let plot = pen.width.saturating_sub(names + DURATION + 1).max(1);
    let end = row([span(text::millis(whole), theme.dim)]);
    pen.space();
    pen.entry([gap(names + DURATION + 1)], spread(span("0", theme.dim).into(), end, plot), None);
    for bar in bars {
        let place = |ms: f64| ((ms / whole * plot as f64).round() as usize).min(plot);
        let start = place(bar.start_ms).min(plot - 1);
        let length = place(bar.duration_ms).clamp(1, plot - start);
        let (mark, style, ink) = match bar.failed {
            true => ("✗ ", theme.bad, theme.bad),
            false => ("", Style::new(), theme.results),
        };
        let times = if bar.count > 1 { format!("×{} ", bar.count) } else { String::new() };
        let indent = " ".repeat((bar.depth as usize).min(names / 3));
        let line = row([
            cell(&format!("{indent}{mark}{times}{}: {}", bar.service, bar.name), names, style),
            span(format!("{:>DURATION$} ", text::millis(bar.duration_ms)), theme.number),
            span("·".repeat(start), theme.border),
            span("■".repeat(length), ink),
        ]);
        pen.entry([], line, Target::parse(&bar.pointer));
    }
}
