//! What the host reminds the model of. A reminder stays in every later request, so it holds only
//! what the model has not been told yet.

use super::clearing::{Eligibility, eligibility};
use cairn_core::text;
use cairn_session::{ClearPolicy, State, Tracked};

pub(super) const HEAD: &str = "Reminder from cairn, not from the operator.";
const HURRY: &str = "The steps are nearly used up: call conclude now, with what you have.";
const GO_ON: &str = "You have steps again.";
/// The reminder names this many results that await a note, the oldest first.
const AWAITING: usize = 8;
/// Under `payback`, asking for notes must cost little beside the results, since it may be in vain.
const WORTH_ASKING_TOKENS: usize = 6_000;

/// The checklist rows that have opened, and the large results that have come to await a note.
pub fn reminder(state: &State) -> Option<String> {
    if !state.settings.plan || state.results.is_empty() && state.totals.steps == 0 {
        return None;
    }
    let in_window = state.steps().filter(|step| step.number > state.compacted_through());
    let told: Vec<&str> = in_window.filter_map(|step| step.turn.reminder.as_deref()).collect();
    let open = state.checklist.open();
    let mut lines: Vec<_> =
        open.map(|check| format!("Open: {}: {}", check.row.title(), check.detail)).collect();
    lines.extend(awaiting(state, &told));
    lines.retain(|line| !told.iter().any(|earlier| earlier.lines().any(|said| said == line)));
    let taken = state.leg().count() as u32;
    let is_hurried =
        told.iter().flat_map(|earlier| earlier.lines()).rfind(|line| [HURRY, GO_ON].contains(line));
    if taken == state.settings.max_steps.saturating_sub(2) {
        lines.push(HURRY.to_owned());
    } else if taken == 0 && is_hurried == Some(HURRY) {
        lines.push(GO_ON.to_owned());
    }
    (!lines.is_empty()).then(|| format!("{HEAD}\n{}", lines.join("\n")))
}

fn awaiting(state: &State, told: &[&str]) -> Option<String> {
    let is_payback = state.settings.clear_policy == ClearPolicy::Payback;
    let name = |tracked: &Tracked| {
        format!(" {} ({})", tracked.result.id, text::size(tracked.result.size() as u64))
    };
    let awaits = |tracked: &&Tracked| match eligibility(state, tracked) {
        // The system prompt asks for a note already. This is for a model that did not write one.
        Eligibility::Unseen => !is_payback && tracked.note.is_none(),
        other => other == Eligibility::AwaitsNote,
    };
    let is_new = |tracked: &&Tracked| !told.iter().any(|earlier| earlier.contains(&name(tracked)));
    let new: Vec<_> = state.results.iter().filter(awaits).filter(is_new).collect();
    let tokens: usize = new.iter().map(|tracked| text::tokens(&tracked.result.shown)).sum();
    if new.is_empty() || is_payback && tokens < WORTH_ASKING_TOKENS {
        return None;
    }
    let names: Vec<_> = new.into_iter().take(AWAITING).map(name).collect();
    Some(format!("Large results that await a note:{}. Cite them in one.", names.join(",")))
}
