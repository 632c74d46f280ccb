//! The log view's frame: the histogram, the lines, and around them the filter and the place.

use std::ops::RangeInclusive;

use jiff::Timestamp;
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Margin, Rect};
use ratatui::style::Style;
use ratatui::widgets::Widget;

use super::Logs;
use crate::tui::theme::Theme;
use crate::tui::views::{Scene, header, mark_up, split_foot};
use crate::tui::widgets::chart::{self, Column};
use crate::tui::widgets::highlight::highlight;
use crate::tui::widgets::rows::{Row, cell, clip, fitting, gap, hung, row, slice, span};
use crate::tui::widgets::{Items, draw_rows, frame, padded};
use cairn_analysis::view::words;
use cairn_core::text;
use cairn_core::time::Nanos;
use cairn_telemetry::record::Level;
use cairn_tools::telemetry::browse::{Histogram, Line, LogFilter};

/// From this width on, a line has its milliseconds and more of its service's name.
const WIDE: usize = 110;
/// From this height on, the session's header and a taller histogram fit.
const TALL: u16 = 30;
const WRAPPED_ROWS: usize = 12;

pub fn draw(logs: &mut Logs, area: Rect, buffer: &mut Buffer, scene: Scene) {
    let theme = scene.theme;
    let area = if area.height >= TALL { header::draw(area, buffer, scene) } else { area };
    let typing = logs.prompt.as_ref().map(|(prompt, _)| prompt.words());
    let [body, line] = split_foot(area, typing.map_or(0, |_| logs.editor.height()));
    let chart = match logs.page.as_ref().and_then(|page| page.histogram.range) {
        Some(_) if body.height >= TALL => 4,
        Some(_) if body.height >= 12 => 2,
        _ => 0,
    };
    let [top, list] =
        Layout::vertical([Constraint::Length(chart), Constraint::Fill(1)]).areas(body);
    logs.bars = draw_histogram(logs, top.inner(Margin::new(1, 0)), buffer, theme);

    let filter = &logs.shown.filter;
    let undo =
        if *filter == LogFilter::default() { Row::default() } else { hint("c", "show all", theme) };
    let (undo, place) = (padded(undo), padded(place(logs, theme)));
    let status =
        clip(status(logs, theme), usize::from(list.width).saturating_sub(place.width() + 5));
    frame(&title(filter), list.width.saturating_sub(undo.width() as u16), theme)
        .title_top(undo.right_aligned())
        .title_bottom(padded(status))
        .title_bottom(place.right_aligned())
        .render(list, buffer);
    let inner = list.inner(Margin::new(1, 1));
    let mut viewport = std::mem::take(&mut logs.viewport);
    let selected = logs.mark.map(|(mark, _)| mark.min(viewport.cursor)..=mark.max(viewport.cursor));
    viewport.draw(&Lines { selected, ..Lines::of(logs, scene) }, true, inner, buffer, theme);
    viewport.draw_thumb(logs.rows(), buffer, theme);
    logs.viewport = viewport;
    let nothing = match &logs.page {
        None => "Reading the records…",
        Some(page) if page.records == 0 => "This session has no log lines, spans or events.",
        Some(page) if page.rows == 0 => "No record passes these filters. c shows all.",
        Some(_) => "",
    };
    draw_rows([span(nothing, theme.dim).into()], inner.inner(Margin::new(1, 0)), buffer);

    if let Some((name, advice)) = typing {
        let widths = [Constraint::Length(name.len() as u16 + 1), Constraint::Fill(1)];
        let [label, field] = Layout::horizontal(widths).areas(line);
        draw_rows([span(format!(" {name}"), theme.accent).into()], label, buffer);
        logs.editor.draw(advice, true, field, buffer, theme);
    }
}

fn hint(key: &str, does: &str, theme: &Theme) -> Row {
    row([span(key, theme.title), span(format!(" {does}"), theme.dim)])
}

/// `Logs: orders, WARN and up, not "health"`
fn title(filter: &LogFilter) -> String {
    let mut parts = filter.services.clone();
    parts.extend(filter.level.map(|level| format!("{}and up", words::level(level))));
    if filter.from.is_some() || filter.to.is_some() {
        let [from, to] = [&filter.from, &filter.to].map(|time| time.as_deref().unwrap_or_default());
        parts.push(format!("{from}..{to}"));
    }
    parts.extend(filter.template.iter().map(|id| format!("like {id}")));
    parts.extend(filter.only.iter().map(|text| format!("with \"{text}\"")));
    parts.extend(filter.hidden.iter().map(|text| format!("not \"{text}\"")));
    parts.extend(filter.hidden_templates.iter().map(|id| format!("not like {id}")));
    parts.extend(filter.hides_spans.then(|| "no spans".to_owned()));
    if parts.is_empty() { "Logs".to_owned() } else { format!("Logs: {}", parts.join(", ")) }
}

/// The selection, the work in flight or the search, with the keys that go on from there.
fn status(logs: &Logs, theme: &Theme) -> Row {
    let said = |text: String, style| row([span(text, style), gap(2)]).into_iter();
    if logs.mark.is_some() {
        let count = text::plural(logs.selection().count() as u64, "line");
        let keys =
            hint("↑↓", "extend  ", theme).into_iter().chain(hint("a", "add as evidence", theme));
        return said(format!("{count} selected"), theme.warn).chain(keys).collect();
    }
    let (Some(page), None) = (&logs.page, logs.moving()) else {
        return span("searching…", theme.accent).into();
    };
    let Some(sought) = logs.shown.search.as_ref().map(|sought| text::one_line(sought, 24)) else {
        return logs
            .line()
            .map(|line| span(line.pointer.to_string(), theme.dim).into())
            .unwrap_or_default();
    };
    let all = text::count(page.matches as u64);
    let found = match logs.line().and_then(|line| line.match_number) {
        _ if page.matches == 0 => {
            let among = if page.rows < page.records { " that is shown" } else { "" };
            return span(format!("No record{among} has \"{sought}\""), theme.warn).into();
        }
        Some(number) => format!("match {} of {all}", text::count(number as u64)),
        None if page.matches == 1 => "1 match".to_owned(),
        None => format!("{all} matches"),
    };
    said(found, theme.accent)
        .chain(hint("n", "next  ", theme))
        .chain(hint("N", "previous", theme))
        .collect()
}

/// `412 / 9,400 of 1,000,000`
fn place(logs: &Logs, theme: &Theme) -> Row {
    let Some(page) = &logs.page else { return Row::default() };
    let [at, rows, records] = [(logs.viewport.cursor + 1).min(page.rows), page.rows, page.records]
        .map(|n| text::count(n as u64));
    let whole = if page.rows < page.records { format!(" of {records}") } else { String::new() };
    span(format!("{at} / {rows}{whole}"), theme.dim).into()
}

/// Bars of all records, and a row of errors below, with the cursor's time marked. Gives the bars' area.
fn draw_histogram(logs: &Logs, area: Rect, buffer: &mut Buffer, theme: &Theme) -> Rect {
    let Some(Histogram { range: Some(range), records, errors }) =
        logs.page.as_ref().map(|page| &page.histogram).filter(|_| !area.is_empty())
    else {
        return Rect::ZERO;
    };
    let format = if range.is_one_day() { "%H:%M:%S" } else { "%m-%d %H:%M" };
    let [from, to] =
        [range.from, range.to].map(|time| Timestamp::from(time).strftime(format).to_string());
    let side = Constraint::Length(from.len() as u16 + 1);
    let [left, bars, right] = Layout::horizontal([side, Constraint::Fill(1), side]).areas(area);
    let (width, height) = (usize::from(bars.width), usize::from(bars.height) - 1);
    let plot = |counts: &[u32], rows: usize, ink: Style| {
        let mean = |bins: &[u32]| {
            bins.iter().map(|&count| f64::from(count)).sum::<f64>() / bins.len() as f64
        };
        let means: Vec<_> = chart::buckets(counts, width).map(mean).collect();
        let top = means.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
        // One error among a million lines must still show.
        let least = 1.0 / (8 * rows) as f64;
        let column = |&mean: &f64| Column {
            height: if mean > 0.0 { (mean / top).max(least) } else { 0.0 },
            shadow: 0.0,
        };
        chart::columns(&means.iter().map(column).collect::<Vec<_>>(), rows, ink, ink)
    };
    draw_rows(
        plot(records, height, theme.results).into_iter().chain(plot(errors, 1, theme.bad)),
        bars,
        buffer,
    );
    let labels = |time: String, below: String| {
        let blank = std::iter::repeat_n(String::new(), height.saturating_sub(1));
        blank.chain([time, below]).map(|label| Row::from(span(label, theme.dim)))
    };
    let error_count = text::short(errors.iter().map(|&count| u64::from(count)).sum());
    draw_rows(labels(from, "errors".to_owned()), left, buffer);
    draw_rows(labels(format!(" {to}"), format!(" {error_count}")), right, buffer);
    if let Some(time) = logs.line().and_then(|line| line.time).filter(|_| width > 0) {
        let share = range.from.seconds_until(time) / range.seconds();
        let x = bars.x + ((share * width as f64) as u16).min(bars.width - 1);
        buffer.set_style(Rect { x, width: 1, ..bars }, Style::new().reversed());
    }
    bars
}

/// A line as text, to copy.
pub fn plain(line: &Line) -> String {
    let time = line.time.map(|time| format!("{time:.3} ")).unwrap_or_default();
    format!("{time}{}{}: {}", line.level.map_or("", words::level), line.service, line.text)
}

pub struct Lines<'a> {
    logs: &'a Logs,
    scene: Scene<'a>,
    selected: Option<RangeInclusive<usize>>,
}

impl<'a> Lines<'a> {
    pub fn of(logs: &'a Logs, scene: Scene<'a>) -> Self {
        Self { logs, scene, selected: None }
    }

    /// The time, the level and the service, each in a column.
    fn lead(&self, line: &Line, width: usize) -> Row {
        let (Some(page), theme) = (&self.logs.page, self.scene.theme) else {
            return Row::default();
        };
        let mut lead = Row::default();
        if let Some(range) = page.histogram.range {
            let day = if range.is_one_day() { "" } else { "%m-%d " };
            let format = format!("{day}%H:%M:%S{} ", if width >= WIDE { "%.3f" } else { "" });
            let stamp = |time: Nanos| Timestamp::from(time).strftime(&format).to_string();
            lead.push_span(cell(
                &line.time.map(stamp).unwrap_or_default(),
                stamp(range.from).len(),
                theme.dim,
            ));
        }
        let ink = match line.level {
            _ if line.is_error => theme.bad,
            Some(Level::Warn) => theme.warn,
            _ => theme.dim,
        };
        let level = line.level.map_or(if line.is_error { "FAIL" } else { "span" }, words::level);
        lead.push_span(cell(level, 6, ink));
        let names = page.service_width.min(if width >= WIDE { 24 } else { 12 });
        if names > 0 {
            lead.extend([cell(&line.service, names, theme.key), gap(1)]);
        }
        lead
    }

    fn lay_out(&self, index: usize, width: usize, ink: impl Fn(&str) -> Row) -> Vec<Row> {
        let (Logs { page, search, shift, .. }, theme) = (self.logs, self.scene.theme);
        let Some(line) = page.as_ref().and_then(|page| page.line(index)) else {
            return vec![span("…", theme.dim).into()];
        };
        let lead = self.lead(line, width);
        let more = match line.more_lines {
            0 => Row::default(),
            count => span(format!(" +{}", text::plural(count as u64, "line")), theme.clear).into(),
        };
        let room = width.saturating_sub(lead.width() + more.width());
        // A line wraps rather than hide what was searched for.
        let fits = |shift: usize| {
            let found = search.as_ref().and_then(|search| search.find(&line.text));
            found.is_none_or(|found| found.end() < fitting(&line.text, shift + room).max(1))
                || line.text.len() <= room
        };
        let indent = gap(lead.width());
        let mut rows = match *shift {
            Some(shift) if fits(shift) => {
                let text = ink(text::prefix(&line.text, fitting(&line.text, 2 * (shift + width))));
                let text = clip(slice(&text, fitting(&text.to_string(), shift)..usize::MAX), room);
                vec![lead.into_iter().chain(text).chain(more).collect()]
            }
            _ => {
                hung(lead, [ink(&line.text).into_iter().chain(more).collect()], width, WRAPPED_ROWS)
            }
        };
        if let Some(part) = &line.hidden_match {
            rows.extend(hung(row([indent, span("└ ", theme.dim)]), [ink(part)], width, 2));
        }
        rows
    }
}

impl Items for Lines<'_> {
    fn count(&self) -> usize {
        self.logs.rows()
    }

    fn rows(&self, index: usize, width: usize) -> Vec<Row> {
        let (scene, search) = (self.scene, self.logs.search.as_ref());
        self.lay_out(index, width, |text| mark_up(highlight(text, scene.theme), search, scene))
    }

    /// Colours change no height.
    fn height(&self, index: usize, width: usize) -> usize {
        self.lay_out(index, width, |text| span(text, Style::new()).into()).len()
    }

    fn is_selected(&self, index: usize) -> bool {
        self.selected.as_ref().is_some_and(|selected| selected.contains(&index))
    }
}
