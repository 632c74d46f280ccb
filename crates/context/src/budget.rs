//! How much fits in the window.

use super::excerpt::Allowance;
use cairn_session::State;

/// The share of the free window that the results of one step may take together.
const STEP_SHARE: f64 = 0.6;

/// The tokens that a request may hold, in the host's own measure: the window less the reply,
/// corrected by how the server counted the last request.
pub fn room(state: &State) -> usize {
    let room = state.settings.context_tokens.saturating_sub(state.settings.reply_tokens());
    (room as f64 / correction(state)) as usize
}

/// The server's count over the host's estimate. It never drops below 1: a server that cuts a long
/// prompt silently also reports the cut size.
fn correction(state: &State) -> f64 {
    let counted = state.steps().rev().map(|step| &step.turn).find(|turn| !turn.estimated);
    counted.map_or(1.0, |turn| {
        (turn.usage.input_tokens as f64 / turn.gauge.total().max(1) as f64).clamp(1.0, 2.0)
    })
}

/// How much each result of a step may take, when the step makes `calls` calls that give results.
pub fn allowance(state: &State, calls: usize) -> Allowance {
    let fixed = state.steps().next_back().map_or(0, |step| step.turn.gauge.fixed);
    let share = room(state).saturating_sub(fixed) as f64 * STEP_SHARE;
    Allowance { bytes: state.settings.result_bytes(), tokens: share as usize / calls.max(1) }
}

/// The window size to go on with after the server refused a request of `estimate` tokens as too
/// long. It is always small enough that the same request is not sent again.
pub fn after_overflow(
    state: &State,
    estimate: usize,
    window: Option<usize>,
    request: Option<usize>,
) -> usize {
    match (window, request) {
        (Some(window), Some(request)) if request > window => {
            window.min(estimate.saturating_mul(window) / request)
        }
        // Perhaps only the room asked for the reply was too much, and that shrinks with the window.
        (Some(window), _) if window < state.settings.context_tokens => window,
        _ => estimate.min(state.settings.context_tokens.saturating_mul(3) / 4),
    }
}
