//! The context inspector: exactly what a request holds, and why each result is or is not cleared.

use std::borrow::Cow;

use ratatui::style::Style;

use super::{Pen, gauge};
use crate::tui::story::Story;
use crate::tui::target::Target;
use crate::tui::widgets::rows::{cell, clip, gap, span};
use cairn_context::clearing::eligibility;
use cairn_context::{Message, Part, Window};
use cairn_core::text;
use cairn_session::{Call, State};

const CHART_ROWS: usize = 7;
const PART_WIDTH: usize = 12;

pub(super) fn inspect(pen: &mut Pen, story: &Story, step: Option<u32>) {
    let state = step.map_or(Cow::Borrowed(&story.state), |step| Cow::Owned(story.before(step)));
    let mut window = Window::of(&state);
    let turn =
        story.state.steps().find(|taken| Some(taken.number) == step).map(|taken| &taken.turn);
    if let Some(turn) = turn {
        window.messages.pop_if(|last| last.part() == Some(Part::Reminder));
        window.remind(turn.reminder.clone().or(turn.passing_reminder.clone()));
    }
    let (theme, measured) = (pen.theme, window.gauge(&state));
    let mut size = format!(
        "{} of {} tokens, by estimate",
        text::count(measured.total() as u64),
        text::count(state.settings.context_tokens as u64)
    );
    if let Some(usage) = turn.filter(|turn| !turn.estimated).map(|turn| turn.usage) {
        let (input, cached) = (text::count(usage.input_tokens), text::count(usage.cached_tokens));
        size += &format!("; the server counted {input}, of which {cached} were cached");
    }
    pen.row(span(size, theme.title).into());
    pen.row(gauge::bar(&measured, state.settings.context_tokens, pen.width, theme));
    pen.row(gauge::legend(&measured, theme));
    results(pen, &state);
    request(pen, &window);
    pen.heading("Context per step");
    gauge::history(&story.samples, pen.width, CHART_ROWS, theme)
        .into_iter()
        .for_each(|row| pen.row(row));
    pen.aside("░ without clearing   ✂ clear   ↺ recall   ≡ compaction");
}

fn results(pen: &mut Pen, state: &State) {
    let theme = pen.theme;
    if !state.results.is_empty() {
        pen.heading("Why each result is or is not cleared");
    }
    for tracked in &state.results {
        let result = &tracked.result;
        let lead = [
            span(format!("{:>7}  ", result.id), theme.pointer),
            cell(&result.label, pen.width / 3, Style::new()),
            span(format!("{:>9}  ", text::size(result.size() as u64)), theme.dim),
        ];
        let style = if tracked.marker.is_some() { theme.clear } else { Style::new() };
        pen.entry(lead, span(eligibility(state, tracked).to_string(), style), None);
    }
}

fn request(pen: &mut Pen, window: &Window) {
    pen.heading("The request, in tokens; enter shows a part word for word");
    part(pen, "system", text::tokens(&window.system), window.system.clone());
    let tools = window
        .tools
        .iter()
        .map(|tool| format!("{}: {}\n{}\n", tool.name, tool.description, tool.parameters));
    part(pen, "tools", window.schema_tokens(), tools.collect::<Vec<_>>().join("\n"));
    for message in &window.messages {
        part(pen, &name(message), message.tokens(), words(message));
    }
}

fn part(pen: &mut Pen, name: &str, tokens: usize, words: String) {
    let theme = pen.theme;
    let lead = [
        span(format!("{:>7}", text::count(tokens as u64)), theme.number),
        gap(2),
        cell(name, PART_WIDTH, Style::new()),
    ];
    let room = pen.width.saturating_sub(9 + PART_WIDTH);
    let start = clip(span(text::one_line(&words, room), theme.dim).into(), room);
    pen.entry(lead, start, Some(Target::Text { title: format!("As sent: {name}"), text: words }));
}

fn name(message: &Message) -> String {
    match message.part() {
        None => "model".to_owned(),
        Some(Part::Result(id)) => format!("result {id}"),
        Some(Part::Marker(id)) => format!("marker {id}"),
        Some(other) => format!("{other:?}").to_lowercase(),
    }
}

fn words(message: &Message) -> String {
    let call = |call: &Call| format!("{} {}", call.name, call.arguments);
    let said = Some(message.text().to_owned()).filter(|text| !text.is_empty());
    said.into_iter().chain(message.calls().iter().map(call)).collect::<Vec<_>>().join("\n")
}
