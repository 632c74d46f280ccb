//! The column beside the transcript. It shows the panels that its height allows: the plan, the
//! evidence, the service map, the notes and the token chart. A finished plan folds away, and with
//! the verdict the chart gives way to a list of the clears.

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Rect};
use ratatui::style::Style;
use ratatui::widgets::Widget;

use super::{Scene, mark_up};
use crate::tui::sheets::{Sheet, Subject, Topic, check_mark, gauge, plan_mark};
use crate::tui::story::{Block, Story};
use crate::tui::theme::Theme;
use crate::tui::widgets::rows::{Row, cell, clip, hung, row, span};
use crate::tui::widgets::{draw_rows, frame};
use cairn_core::text;
use cairn_session::{Check, State, Status, StepStatus};

/// From this many rows on, the checklist has a row for each check.
const TALL: usize = 38;

#[derive(Debug)]
pub struct Panels {
    map: Sheet,
}

struct Panel {
    title: String,
    rows: Vec<Row>,
}

impl Panel {
    fn new(title: &str, mut rows: Vec<Row>, height: usize) -> Self {
        rows.resize(height, Row::default());
        Self { title: title.to_owned(), rows }
    }
}

impl Panels {
    pub fn new() -> Self {
        Self { map: Sheet::new(Subject::Topic(Topic::Map)) }
    }

    pub fn draw(&mut self, area: Rect, buffer: &mut Buffer, scene: Scene) {
        let theme = scene.theme;
        let inner = area.inner(Margin::new(2, 1));
        let panels = self.arrange(usize::from(inner.width), usize::from(inner.height), scene);
        frame(panels.first().map_or("", |first| &first.title), area.width, theme)
            .render(area, buffer);
        let mut top = area.y;
        for Panel { title, rows } in panels {
            if top > area.y {
                let rule = "─".repeat(usize::from(area.width).saturating_sub(title.len() + 4));
                let rule = row([
                    span("├ ", theme.border),
                    span(title, theme.title),
                    span(format!(" {rule}┤"), theme.border),
                ]);
                draw_rows([rule], Rect { y: top, height: 1, ..area }, buffer);
            }
            let height = rows.len() as u16;
            draw_rows(rows, Rect { y: top + 1, height, ..inner }.intersection(inner), buffer);
            top += height + 1;
        }
    }

    fn arrange(&mut self, width: usize, height: usize, scene: Scene) -> Vec<Panel> {
        let (story, theme) = (&scene.watch.story, scene.theme);
        let state = &story.state;
        let clears = state.verdict.is_some().then(|| clears(story, height / 4, theme));
        let mut chart = clears.as_ref().map_or((height / 4).clamp(4, 10), Vec::len);
        // Each panel takes a row for its title; the first one's is the frame.
        let mut left = height.saturating_sub(chart);
        let mut panels = Vec::new();
        if state.settings.plan {
            let evidence = evidence(state, width, height >= TALL, theme);
            left = left.saturating_sub(evidence.rows.len() + 2);
            let plan = plan(state, width, left.min((height / 3 + 1).max(8)), theme);
            let is_done = state.plan.iter().all(|step| step.status == StepStatus::Done);
            let is_over = state.is_settled() || (is_done && !state.plan.is_empty());
            left = if is_over { left + 1 } else { left.saturating_sub(plan.rows.len()) };
            panels.extend((!is_over).then_some(plan).into_iter().chain([evidence]));
        }
        if left >= 11 && !story.edges.is_empty() {
            self.map.refresh(story, width, theme);
            let rows = self.map.lines.len().min(left / 2);
            let mut lines: Vec<_> =
                self.map.lines.iter().take(rows).map(|line| line.row.clone()).collect();
            if rows < self.map.lines.len() {
                lines[rows - 1] = span("… :map shows all", theme.dim).into();
            }
            panels.push(Panel::new("Service map", lines, rows));
            left -= rows + 1;
        }
        match left {
            4.. => panels.push(Panel::new("Notes", notes(state, width, left - 1, scene), left - 1)),
            _ => chart += left,
        }
        panels.push(match clears {
            Some(rows) => Panel::new("Clears", rows, chart),
            None => Panel::new(
                "Context per step",
                gauge::history(&story.samples, width, chart, theme),
                chart,
            ),
        });
        panels
    }
}

/// The newest clears that fit, each with the tokens that it freed.
fn clears(story: &Story, most: usize, theme: &Theme) -> Vec<Row> {
    let newest = story.blocks.iter().rev().filter_map(|block| {
        let Block::Cleared { results, gain } = block else { return None };
        let results = text::some(results.iter().map(ToString::to_string), 3);
        let freed = text::short(gain.freed as u64);
        Some(row([
            span(format!("✂ {results}"), theme.clear),
            span(format!("  {freed} tokens freed"), theme.dim),
        ]))
    });
    let mut rows: Vec<_> = newest.take(most).collect();
    rows.reverse();
    if rows.is_empty() {
        rows.push(span("Nothing was cleared", theme.dim).into());
    }
    rows
}

/// Wrapped where there is room; else one row for each step, around the step in progress.
fn plan(state: &State, width: usize, most: usize, theme: &Theme) -> Panel {
    let rows = |each: usize| -> Vec<Row> {
        let steps = state.plan.iter().flat_map(|step| {
            let style = match step.status {
                StepStatus::InProgress => theme.title,
                StepStatus::Done => Style::new(),
                StepStatus::Pending => theme.dim,
            };
            let text = span(text::one_line(&step.text, (width - 2) * each), style);
            hung(plan_mark(step.status, theme).into(), [text.into()], width, each)
        });
        steps.collect()
    };
    let mut shown = rows(2);
    if shown.len() > most {
        let current = state.plan.iter().take_while(|step| step.status == StepStatus::Done).count();
        let first = current.saturating_sub(most / 2).min(state.plan.len().saturating_sub(most));
        shown = rows(1).into_iter().skip(first).take(most).collect();
    }
    if shown.is_empty() {
        shown.push(span("No plan yet", theme.dim).into());
    }
    let height = shown.len();
    Panel::new("Plan", shown, height)
}

fn evidence(state: &State, width: usize, tall: bool, theme: &Theme) -> Panel {
    const CELL: usize = 10;
    let checks = &state.checklist.0;
    let style = |check: &Check| if check.status == Status::Met { Style::new() } else { theme.dim };
    let rows: Vec<Row> = if tall {
        let line = |check: &Check| {
            let detail = span(text::one_line(&check.detail, width), theme.dim);
            let line =
                row([check_mark(check.status, theme), cell(check.row.title(), 24, style(check))]);
            if width < 50 { line } else { line.into_iter().chain([detail]).collect() }
        };
        checks.iter().map(line).collect()
    } else {
        let brief = |check: &Check| {
            [check_mark(check.status, theme), cell(brief(check.row), CELL, style(check))]
        };
        checks
            .chunks((width / (CELL + 2)).max(1))
            .map(|line| line.iter().flat_map(brief).collect())
            .collect()
    };
    match checks.len() {
        0 => Panel::new("Evidence", vec![span("Nothing checked yet", theme.dim).into()], 1),
        all => Panel { title: format!("Evidence {}/{all}", state.checklist.score()), rows },
    }
}

fn brief(row: cairn_session::Row) -> &'static str {
    match row {
        cairn_session::Row::WindowAnchored => "window",
        cairn_session::Row::PathClosed => "path",
        cairn_session::Row::OriginNamed => "origin",
        cairn_session::Row::InfrastructureChecked => "infra",
        cairn_session::Row::GapsHonest => "gaps",
        cairn_session::Row::SymptomIsNotCause => "symptom",
        cairn_session::Row::Recoverable => "notes",
        cairn_session::Row::ObjectRead => "object",
        cairn_session::Row::SettingNamed => "setting",
        cairn_session::Row::ImpactShown => "impact",
    }
}

/// The newest notes that fit.
fn notes(state: &State, width: usize, height: usize, scene: Scene) -> Vec<Row> {
    let theme = scene.theme;
    if state.notes.is_empty() {
        return vec![span("No notes yet", theme.dim).into()];
    }
    let each = (height / state.notes.len()).clamp(1, 2);
    let newest = &state.notes[state.notes.len().saturating_sub(height / each)..];
    let rows = newest.iter().flat_map(|note| {
        let gist = note.text.lines().next().unwrap_or_default();
        let text =
            clip(span(text::one_line(gist, width * each), Style::new()).into(), (width - 4) * each);
        hung(span(format!("{:<3} ", note.id), theme.note).into(), [text], width, each)
    });
    rows.map(|row| mark_up(row, None, scene)).collect()
}
