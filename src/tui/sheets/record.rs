//! What the investigation has on record: its notes, and its verdict with checklist and plan.

use ratatui::style::Style;
use ratatui::text::Span;

use super::Pen;
use crate::tui::target::Target;
use crate::tui::theme::Theme;
use crate::tui::widgets::rows::{cell, gap, row, span};
use cairn_session::{Note, NoteId, State, Status, StepStatus, Verdict};

pub fn check_mark(status: Status, theme: &Theme) -> Span<'static> {
    match status {
        Status::Met => span("✓ ", theme.good),
        Status::Open => span("○ ", theme.dim),
        Status::NotApplicable => span("– ", theme.dim),
    }
}

pub fn plan_mark(status: StepStatus, theme: &Theme) -> Span<'static> {
    match status {
        StepStatus::Done => span("✓ ", theme.good),
        StepStatus::InProgress => span("▸ ", theme.accent),
        StepStatus::Pending => span("○ ", theme.dim),
    }
}

pub(super) fn notes(pen: &mut Pen, state: &State) {
    if state.notes.is_empty() {
        pen.aside("There are no notes yet. :note TEXT writes one.");
    }
    state.notes.iter().for_each(|note| write_note(pen, state, note));
}

pub(super) fn note(pen: &mut Pen, state: &State, id: NoteId) {
    state.note(id).into_iter().for_each(|note| write_note(pen, state, note));
}

fn write_note(pen: &mut Pen, state: &State, note: &Note) {
    const INDENT: usize = 5;
    let theme = pen.theme;
    pen.space();
    for (index, line) in note.text.lines().enumerate() {
        let id = if index == 0 { note.id.to_string() } else { String::new() };
        let cited = note.results.first().copied().map(Target::result);
        pen.entry([cell(&id, INDENT, theme.note)], span(line, Style::new()), cited);
    }
    for tracked in note.results.iter().filter_map(|id| state.result(*id)) {
        let (id, label) = (tracked.result.id, &tracked.result.label);
        pen.entry([gap(INDENT)], span(format!("{id} {label}"), theme.dim), None);
    }
    if let Some(old) = note.supersedes {
        pen.entry([gap(INDENT)], span(format!("supersedes {old}"), theme.warn), None);
    }
}

pub(super) fn verdict(pen: &mut Pen, state: &State) {
    let theme = pen.theme;
    match &state.verdict {
        Some(verdict) => write_verdict(pen, verdict),
        None => pen.aside("There is no verdict yet."),
    }
    if !state.checklist.0.is_empty() {
        pen.heading(&format!("Checklist {}/{}", state.checklist.score(), state.checklist.0.len()));
    }
    for check in &state.checklist.0 {
        let text = row([cell(check.row.title(), 24, Style::new()), span(&check.detail, theme.dim)]);
        pen.entry([gap(2), check_mark(check.status, theme)], text, None);
    }
    if !state.plan.is_empty() {
        pen.heading("Plan");
    }
    for step in &state.plan {
        pen.entry([gap(2), plan_mark(step.status, theme)], span(&step.text, Style::new()), None);
    }
}

fn write_verdict(pen: &mut Pen, verdict: &Verdict) {
    let theme = pen.theme;
    let label = |text| cell(text, 12, theme.accent);
    pen.entry([label("Confidence")], span(verdict.confidence.to_string(), theme.title), None);
    for (rank, suspect) in verdict.suspects.iter().enumerate() {
        let (name, style) = if rank == 0 { ("Suspect", theme.bad) } else { ("", Style::new()) };
        let logs = Target::Service(suspect.service.clone());
        pen.entry([label(name)], span(suspect.to_string(), style), Some(logs));
    }
    pen.entry([label("Cause")], span(&verdict.cause, Style::new()), None);
    pen.entry([label("Symptom")], span(&verdict.symptom, Style::new()), None);
    if let Some(fix) = &verdict.fix {
        pen.entry([label("Fix")], span(fix, Style::new()), None);
    }
    if !verdict.chain.is_empty() {
        pen.heading("From cause to symptom");
    }
    for link in &verdict.chain {
        let target = Target::Result { id: link.pointer, find: Some(link.finding.clone()) };
        let pointer = cell(&link.pointer.to_string(), 5, theme.pointer);
        pen.entry([gap(2), pointer], span(link.to_string(), Style::new()), Some(target));
    }
    if !verdict.evidence.is_empty() {
        pen.heading("Evidence");
    }
    for evidence in &verdict.evidence {
        let target = Target::Result { id: evidence.pointer, find: Some(evidence.quote.clone()) };
        let pointer = cell(&evidence.pointer.to_string(), 5, theme.pointer);
        pen.entry([gap(2), pointer], span(&evidence.quote, Style::new()), Some(target));
    }
    let lists =
        [("Timeline", &verdict.timeline), ("Gaps", &verdict.gaps), ("Check next", &verdict.next)];
    for (title, items) in lists.into_iter().filter(|(_, items)| !items.is_empty()) {
        pen.heading(title);
        for item in items {
            pen.entry([span("  • ", theme.dim)], span(item, Style::new()), None);
        }
    }
}
