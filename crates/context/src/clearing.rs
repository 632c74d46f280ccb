//! Which results leave the window, and when.

use std::fmt;

use super::payback::{self, Rates};
use super::{Part, Window, budget, marker};
use cairn_core::text;
use cairn_session::{ClearPolicy, Marker, NoteId, Origin, ResultId, State, Tracked};

/// `lazy` starts to clear at this share of the budget, and stops at the second.
const PRESSURE: f64 = 0.75;
const RELIEF: f64 = 0.45;
/// `lazy` ends a batch early only if its cache miss is repaid within this many steps. The number is
/// low because the window fills late in a run, when few steps remain.
const REPAY_STEPS: u32 = 3;

/// Why a result is or is not cleared.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Eligibility {
    Cleared(NoteId),
    Compacted,
    Skill,
    Pinned,
    /// The model checks its verdict against the opening, so only the operator clears it.
    Opening,
    ClearingOff,
    Small,
    Unseen,
    AwaitsNote,
    /// Every condition holds. Under `lazy` and `payback` it stays until clearing it pays.
    Ready(NoteId),
}

impl fmt::Display for Eligibility {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cleared(note) => write!(f, "cleared after note {note}"),
            Self::Compacted => f.write_str("replaced by the digest"),
            Self::Skill => f.write_str("a loaded skill is never cleared"),
            Self::Pinned => f.write_str("pinned"),
            Self::Opening => f.write_str("the opening stays"),
            Self::ClearingOff => f.write_str("clearing is off"),
            Self::Small => f.write_str("under the threshold"),
            Self::Unseen => f.write_str("the model has not seen it yet"),
            Self::AwaitsNote => f.write_str("no note cites it yet"),
            Self::Ready(note) => write!(f, "noted in {note}, ready to be cleared"),
        }
    }
}

pub fn eligibility(state: &State, tracked: &Tracked) -> Eligibility {
    match eligibility_by_hand(state, tracked) {
        settled @ (Eligibility::Cleared(_)
        | Eligibility::Compacted
        | Eligibility::Skill
        | Eligibility::Pinned) => settled,
        _ if !state.settings.clears() => Eligibility::ClearingOff,
        _ if tracked.result.id == ResultId::OPENING => Eligibility::Opening,
        _ if tracked.result.size() < state.settings.clear_bytes => Eligibility::Small,
        open => open,
    }
}

/// The status without the size threshold, which does not apply when the operator clears.
fn eligibility_by_hand(state: &State, tracked: &Tracked) -> Eligibility {
    match (&tracked.marker, tracked.note) {
        (Some(marker), _) => Eligibility::Cleared(marker.note),
        _ if tracked.result.origin == Origin::Skill => Eligibility::Skill,
        _ if tracked.pinned => Eligibility::Pinned,
        _ if tracked.is_within(state.compacted_through()) => Eligibility::Compacted,
        _ if tracked.step >= state.totals.steps => Eligibility::Unseen,
        (None, None) => Eligibility::AwaitsNote,
        (None, Some(note)) => Eligibility::Ready(note),
    }
}

/// The marker for a result that the operator wants cleared, or why it must stay.
pub fn clear_by_hand(state: &State, tracked: &Tracked) -> Result<Marker, Eligibility> {
    let eligibility = eligibility_by_hand(state, tracked);
    marker_if_ready(state, tracked, eligibility).ok_or(eligibility)
}

/// Every result that may be cleared now, the oldest first.
pub fn clearable(state: &State) -> Vec<Marker> {
    state
        .results
        .iter()
        .filter_map(|tracked| marker_if_ready(state, tracked, eligibility(state, tracked)))
        .collect()
}

fn marker_if_ready(state: &State, tracked: &Tracked, eligibility: Eligibility) -> Option<Marker> {
    let Eligibility::Ready(note) = eligibility else { return None };
    Some(marker::marker(&tracked.result, state.note(note)?))
}

/// The batch to clear before the next request.
pub fn due(state: &State) -> Vec<Marker> {
    let ready = clearable(state);
    match state.settings.clear_policy {
        _ if ready.is_empty() => ready,
        ClearPolicy::Eager => ready,
        ClearPolicy::Lazy => lazy(state, ready),
        ClearPolicy::Payback => payback::batch(state, ready),
    }
}

/// Waits for pressure and then takes the oldest first, in one batch that frees room for many steps.
/// Once the cache is broken at the oldest, newer results go for free, so the batch stops early only
/// while the misses that it causes would not be repaid anyway.
fn lazy(state: &State, ready: Vec<Marker>) -> Vec<Marker> {
    let (window, gauge) = Window::measured(state);
    let (used, budget) = (gauge.total() as f64, budget::room(state) as f64);
    if used < budget * PRESSURE {
        return Vec::new();
    }
    let edited = Some(Part::Result(ready[0].result));
    let after_edit = window.messages.iter().skip_while(|message| message.part() != edited);
    let missed: f64 = after_edit.map(|message| message.tokens() as f64).sum();
    let cached_share = Rates::of(state).read;
    let repaid = |freed: f64, steps: u32| {
        freed * cached_share * f64::from(steps) >= (missed - freed) * (1.0 - cached_share)
    };

    let (mut batch, mut freed) = (Vec::new(), 0.0);
    for marker in ready {
        let shown =
            state.result(marker.result).map_or(0, |tracked| text::tokens(&tracked.result.shown));
        freed += shown.saturating_sub(text::tokens(&marker.text)) as f64;
        batch.push(marker);
        if used - freed <= budget * RELIEF && repaid(freed, REPAY_STEPS) {
            return batch;
        }
    }
    // The best guess at the steps that remain is the number taken so far.
    if repaid(freed, state.totals.steps) || used > budget { batch } else { Vec::new() }
}
