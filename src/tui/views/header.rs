//! The two rows above every view of a session: the question and status, and the context gauge.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Margin, Rect};
use ratatui::text::Span;

use super::Scene;
use crate::tui::sheets::gauge;
use crate::tui::story::Story;
use crate::tui::theme::Theme;
use crate::tui::watch::Watch;
use crate::tui::widgets::draw_rows;
use crate::tui::widgets::rows::{Row, gap, row, span, spread};
use cairn_core::text;
use cairn_session::{Activity, Confidence, Ending, State};

/// Below this height the header is hidden, to leave room for the view.
const LEAST_HEIGHT: u16 = 10;
/// From this height on, a third row names the parts of the gauge.
const LEGEND_HEIGHT: u16 = 29;
const LABEL: &str = "context ";

/// Draws the header, and gives what is left of `area`.
pub fn draw(area: Rect, buffer: &mut Buffer, scene: Scene) -> Rect {
    let Scene { watch, theme } = scene;
    let Some(session) = watch.session.as_ref().filter(|_| area.height >= LEAST_HEIGHT) else {
        return area;
    };
    let width = usize::from(area.width.saturating_sub(2));
    let mut rows = vec![title(width, scene)];
    if watch.compared.is_none() {
        rows.push(context(&watch.story, width, theme));
    }
    if watch.compared.is_none() && area.height >= LEGEND_HEIGHT {
        let legend = [gap(LABEL.len())].into_iter().chain(gauge::legend(&watch.story.gauge, theme));
        rows.push(spread(legend.collect(), span(session, theme.dim).into(), width));
    }
    let [top, rest] =
        Layout::vertical([Constraint::Length(rows.len() as u16), Constraint::Fill(1)]).areas(area);
    draw_rows(rows, top.inner(Margin::new(1, 0)), buffer);
    rest
}

fn title(width: usize, Scene { watch, theme }: Scene) -> Row {
    let state = &watch.story.state;
    let question = span(text::one_line(&state.task.question, width), theme.title);
    let mut right = row([status(watch, theme)]);
    if let Some(followed) = &watch.followed {
        let (words, style) = match followed {
            Ok(records) => (format!("following {}", text::plural(*records, "record")), theme.dim),
            Err(why) => (format!("not following: {}", text::one_line(why, width / 2)), theme.warn),
        };
        right.spans.insert(0, span(words + "   ", style));
    } else if let Some(range) = state.inventory.range.filter(|_| width >= 110) {
        let days = range.seconds() >= 24.0 * 3600.0;
        let [from, to] = [range.from, range.to].map(|at| {
            jiff::Timestamp::from(at).strftime(if days { "%m-%d %H:%M" } else { "%H:%M" })
        });
        right.spans.insert(0, span(format!("{from}–{to}Z   "), theme.dim));
    }
    spread(row([span("cairn  ", theme.accent), question]), right, width)
}

pub fn spinner(watch: &Watch) -> &'static str {
    ["◐", "◓", "◑", "◒"][(watch.busy_for.as_millis() / 200 % 4) as usize]
}

fn status(watch: &Watch, theme: &Theme) -> Span<'static> {
    let state = &watch.story.state;
    let steps = state.totals.steps;
    let working = |what: String| span(format!("{} {what}", spinner(watch)), theme.accent);
    match &watch.activity {
        _ if !watch.is_live() => outcome(state, theme),
        Activity::Asking { .. } => span("! needs approval", theme.warn),
        _ if watch.pausing => working("pausing".to_owned()),
        Activity::Opening => working("reading".to_owned()),
        Activity::Thinking => working(format!("step {}", steps + 1)),
        Activity::Calling => working(format!("step {steps}")),
        Activity::Paused => span(format!("‖ paused after step {steps}"), theme.warn),
        Activity::Idle => outcome(state, theme),
    }
}

pub fn outcome(state: &State, theme: &Theme) -> Span<'static> {
    match (&state.ending, &state.verdict) {
        (None, _) => span(format!("● step {}", state.totals.steps), theme.accent),
        (Some(Ending::Concluded), Some(verdict))
            if verdict.confidence == Confidence::Undetermined =>
        {
            span("○ undetermined", theme.warn)
        }
        (Some(Ending::Concluded), Some(verdict)) => {
            span(format!("✓ {}", verdict.confidence), theme.good)
        }
        (Some(Ending::Answered), _) if !state.may_answer_in_prose() => {
            span("○ no verdict", theme.warn)
        }
        (Some(Ending::Concluded | Ending::Answered), _) => span("✓ answered", theme.good),
        (Some(Ending::Failed(_)), _) => span("✗ failed", theme.bad),
        (Some(Ending::Interrupted), _) => span("‖ interrupted", theme.warn),
        (Some(_), _) => span("‖ stopped", theme.warn),
    }
}

/// The gauge and its figures. The bar's width depends on `width` alone, so that only the context
/// makes it move.
pub fn context(story: &Story, width: usize, theme: &Theme) -> Row {
    let (state, short) = (&story.state, |tokens: usize| text::short(tokens as u64));
    let (totals, window) = (&state.totals, state.settings.context_tokens);
    let mut figures =
        vec![span(format!("  {} / {}", short(story.gauge.total()), short(window)), theme.title)];
    if state.settings.clears() || story.gauge.without_clearing > story.gauge.total() {
        figures.push(span(
            format!("  without clearing {}", short(story.gauge.without_clearing)),
            theme.clear,
        ));
        figures.push(span(format!("  {}", text::plural(totals.clears.into(), "clear")), theme.dim));
    }
    figures.extend(
        totals
            .cost()
            .filter(|&cost| cost > 0.0)
            .map(|cost| span(format!("  ${cost:.2}"), theme.dim)),
    );
    if totals.usage.cached_tokens > 0 {
        let share =
            100.0 * totals.usage.cached_tokens as f64 / totals.usage.input_tokens.max(1) as f64;
        figures.push(span(format!("  cached {share:.0}%"), theme.dim));
    }
    let bar = match width {
        110.. => width - 74,
        70.. => width - 55,
        _ => width.saturating_sub(23),
    };
    let mut row = row([span(LABEL, theme.dim)]);
    row.extend(gauge::bar(&story.gauge, window, bar, theme));
    for figure in figures {
        if row.width() + figure.width() <= width {
            row.push_span(figure);
        }
    }
    row
}
