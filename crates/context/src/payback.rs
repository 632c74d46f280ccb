//! What a clear does to the bill, and the policy that clears only when that is a gain.
//!
//! A clear saves a cache read of the freed tokens at every later step. It also makes the server write
//! again whatever it had cached behind the edit. Amounts here are in fresh input tokens.

use super::{Message, Window, budget};
use cairn_session::{Marker, Prices, State, Usage};

/// What a cached token costs beside a fresh one, where the configuration gives no prices.
const USUAL_READ: f64 = 0.1;
/// A server that has reported no cache hit in this many steps has no cache.
const STEPS_TO_A_HIT: usize = 3;
/// The share of cleared text that a model is expected to recall, and so to pay for twice.
const RECALLED: f64 = 0.05;
/// Beyond what clearing has gained, this share of the bill may be staked on steps that may never come.
const STAKE: f64 = 0.01;

/// What an input token costs beside a fresh one.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Rates {
    pub read: f64,
    pub write: f64,
}

impl Rates {
    /// From the configured prices, and from what the server has reported.
    pub fn of(state: &State) -> Self {
        let Usage { cached_tokens, cache_write_tokens, .. } = state.totals.usage;
        let reported = state.steps().filter(|step| !step.turn.estimated);
        if cached_tokens == 0 && cache_write_tokens == 0 && reported.count() >= STEPS_TO_A_HIT {
            return Self { read: 1.0, write: 1.0 };
        }
        let usual =
            Prices { input: 1.0, cached_input: Some(USUAL_READ), cache_write: None, output: 0.0 };
        let prices = state.settings.prices.filter(|prices| prices.input > 0.0).unwrap_or(usual);
        let write = if cache_write_tokens > 0 { prices.written() } else { prices.input };
        Self { read: prices.cached() / prices.input, write: write / prices.input }
    }

    fn bill(self, usage: Usage) -> f64 {
        let (read, written) = (usage.cached_tokens as f64, usage.cache_write_tokens as f64);
        usage.input_tokens as f64 + read * (self.read - 1.0) + written * (self.write - 1.0)
    }
}

/// What a batch of markers gains.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Gain {
    /// Tokens out of the window.
    pub freed: usize,
    /// On the next request. It is negative where the lost cache costs more.
    pub at_once: f64,
    /// On each request after that.
    pub per_step: f64,
}

impl Gain {
    /// For `markers` that are about to be applied to `state`.
    pub fn of(state: &State, markers: &[Marker]) -> Self {
        Self::in_window(state, &Window::of(state), Rates::of(state), markers)
    }

    fn in_window(state: &State, window: &Window, rates: Rates, markers: &[Marker]) -> Self {
        let freed = state.freed_by(markers);
        let first = markers.iter().filter_map(|marker| window.position(marker.result)).min();
        let sent = window.last_turn_before(window.messages.len()).unwrap_or(0);
        // A cache entry ends where a request ended, which is before a turn of the model.
        let from = first.map_or(sent, |first| window.last_turn_before(first).unwrap_or(0));
        let lost = window.messages.get(from..sent).unwrap_or_default();
        let lost = lost.iter().map(Message::tokens).sum::<usize>().max(freed) as f64;
        let at_once = rates.read * lost - rates.write * (lost - freed as f64);
        Self { freed, at_once, per_step: rates.read * freed as f64 }
    }

    /// The further steps after which the lost cache is repaid.
    pub fn steps_to_repay(&self) -> Option<u32> {
        (self.per_step > 0.0).then(|| (-self.at_once / self.per_step).ceil() as u32)
    }
}

/// The results to clear now, of those that are `ready`.
pub(super) fn batch(state: &State, mut ready: Vec<Marker>) -> Vec<Marker> {
    let (window, gauge) = Window::measured(state);
    if gauge.total() > budget::room(state) {
        return ready;
    }
    let (rates, later) = (Rates::of(state), f64::from(steps_expected(state)));
    let credit = credit(state, rates);
    // Behind the oldest edit the cache is lost anyway, so a batch holds every newer result too.
    let worth = |oldest: usize| {
        let gain = Gain::in_window(state, &window, rates, &ready[oldest..]);
        let recalls = RECALLED * rates.write * gain.freed as f64;
        let expected = gain.at_once + later * gain.per_step - recalls;
        (expected > 0.0 && gain.at_once >= -credit).then_some((oldest, expected))
    };
    let best = (0..ready.len()).filter_map(worth).max_by(|a, b| a.1.total_cmp(&b.1));
    best.map_or_else(Vec::new, |(oldest, _)| ready.split_off(oldest))
}

/// The requests expected after the next one. A run that has lasted long tends to go on.
fn steps_expected(state: &State) -> u32 {
    let taken = state.leg().count() as u32;
    (taken / 2).max(1).min(state.settings.max_steps.saturating_sub(taken + 1))
}

/// How much may be spent on a bet that later steps will repay it: what clearing has gained so far,
/// and a small stake. However the run goes on, it then costs at most that stake more than without.
pub(super) fn credit(state: &State, rates: Rates) -> f64 {
    let (mut billed, mut without, mut before) = (0.0, 0.0, 0.0);
    for turn in state.steps().map(|step| &step.turn) {
        // The tokens that clearing kept out of this request, as the server would have counted them.
        let scale = turn.usage.input_tokens as f64 / turn.gauge.total().max(1) as f64;
        let whole = scale * turn.gauge.without_clearing as f64;
        let actual = rates.bill(turn.usage);
        let is_edited = turn.gauge.without_clearing != turn.gauge.total();
        billed += actual;
        without +=
            if is_edited { rates.read * before + rates.write * (whole - before) } else { actual };
        before = whole;
    }
    (without - billed + STAKE * without).max(0.0)
}
