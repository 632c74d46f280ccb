//! Where a request asks the server to cache, so that the next clear loses as little as it can.

use super::clearing::{Eligibility, eligibility};
use super::payback::{self, Rates};
use super::{Message, Window};
use cairn_session::{ClearPolicy, State, Tracked};

/// The value of [`Window::breakpoints`] for the next request.
///
/// A server finds only entries that end at a breakpoint or shortly before one. So there is one before
/// this request's first edit, and one before the oldest result that a later clear may take.
pub fn breakpoints(state: &State, window: &Window) -> Vec<usize> {
    let before_turn_of = |tracked: &Tracked| {
        window.last_turn_before(window.position(tracked.result.id)?)?.checked_sub(1)
    };
    let first = |wanted: &dyn Fn(&Tracked) -> bool| {
        state.results.iter().filter(|tracked| wanted(tracked)).find_map(before_turn_of)
    };
    let edited = first(&|tracked| tracked.edited_after == Some(state.totals.steps));
    let clearable = first(&|tracked| {
        matches!(eligibility(state, tracked), Eligibility::AwaitsNote | Eligibility::Ready(_))
    });
    let end = short_lived(state, window).unwrap_or(window.messages.len()).checked_sub(1);
    let mut marks: Vec<_> = [edited, clearable, end].into_iter().flatten().collect();
    marks.sort_unstable();
    marks.dedup();
    marks
}

/// Where the newest turn starts, if its results are not worth a cache write: the step before was
/// cleared at once, so these will probably never be read from the cache.
fn short_lived(state: &State, window: &Window) -> Option<usize> {
    let steps = state.totals.steps;
    let is_unseen = |tracked: &Tracked| eligibility(state, tracked) == Eligibility::Unseen;
    let was_cleared_at_once =
        |tracked: &Tracked| tracked.step + 1 == steps && tracked.marker.is_some();
    let start = window.last_turn_before(window.messages.len())?;
    let rates = Rates::of(state);
    // If they stay after all, they are paid for once as fresh input where a read would have done.
    let tokens: usize = window.messages[start..].iter().map(Message::tokens).sum();
    let is_covered = state.settings.clear_policy != ClearPolicy::Payback
        || payback::credit(state, rates) >= (1.0 - rates.read) * tokens as f64;
    let is_likely =
        state.results.iter().any(is_unseen) && state.results.iter().any(was_cleared_at_once);
    (rates.write > 1.0 && is_likely && is_covered).then_some(start)
}
