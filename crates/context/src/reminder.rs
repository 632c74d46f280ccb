//! The one message that trails a request and changes from step to step.

use super::clearing::{Eligibility, eligibility};
use super::render;
use cairn_core::text;
use cairn_session::State;

pub(super) const HEAD: &str = "Reminder from cairn, not from the operator.";
/// The reminder names this many results that await a note, the oldest first.
const AWAITING: usize = 8;

/// The plan, the open checklist rows and the large results that await a note.
pub fn reminder(state: &State) -> Option<String> {
    if !state.settings.plan || state.totals.steps == 0 {
        return None;
    }
    let mut lines = Vec::new();
    if !state.plan.is_empty() {
        lines.push(format!("Plan: {}", render::plan(&state.plan)));
    }
    lines.extend(
        state
            .checklist
            .open()
            .map(|check| format!("Open: {}: {}", check.row.title(), check.detail)),
    );
    let awaiting: Vec<_> = (state.results.iter())
        .filter(|tracked| {
            tracked.note.is_none()
                && matches!(
                    eligibility(state, tracked),
                    Eligibility::Unseen | Eligibility::AwaitsNote
                )
        })
        .map(|tracked| {
            format!("{} ({})", tracked.result.id, text::size(tracked.result.size() as u64))
        })
        .take(AWAITING)
        .collect();
    if !awaiting.is_empty() {
        lines.push(format!(
            "Large results that await a note: {}. Call note now, with their pointers in results.",
            awaiting.join(", ")
        ));
    }
    let taken = state.leg().count() as u32;
    if state.settings.max_steps.saturating_sub(taken) <= 2 {
        lines.push(
            "The steps are nearly used up: call conclude now, with what you have.".to_owned(),
        );
    }
    (!lines.is_empty()).then(|| format!("{HEAD}\n{}", lines.join("\n")))
}
