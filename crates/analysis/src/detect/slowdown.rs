//! A run of durations that are longer than before.

use cairn_core::finding::Proportion;
use cairn_core::time::Nanos;

use super::{Episode, Timeline, proportion};
use crate::quantile::{median, quantile};
use crate::thresholds::{ADDED_WAIT, CERTAIN, DISTINCT_FACTOR, GROWTH, JITTER, LONG_WAIT};
use crate::thresholds::{NOISE_FLOOR, SLOW_COUNT, SLOW_SHARE, STALL};

#[derive(Debug, Clone)]
pub struct SlowEpisode {
    pub episode: Episode,
    /// The medians of the slow trials and of the baseline, in milliseconds.
    pub slow: f64,
    pub usual: f64,
    /// The slow trials lie an order of magnitude beyond the baseline's slowest. A test of shares
    /// cannot see that, and would miss a service with few calls.
    pub is_extreme: bool,
}

impl SlowEpisode {
    /// It was slow from its first trial on, and so has no baseline.
    pub fn is_standing(&self) -> bool {
        self.episode.baseline.trials == 0
    }

    /// From 0 to 1: whether anybody would notice.
    pub fn effect(&self, timeline: &Timeline) -> f64 {
        if self.is_standing() {
            return STALL.of(self.slow);
        }
        let during = self.episode.during;
        let numerous =
            SLOW_COUNT.of(during.hits as f64) * (during.rate() / NOISE_FLOOR).sqrt().min(1.0);
        ADDED_WAIT.of(self.slow - self.usual)
            * GROWTH.of(self.slow / self.usual.max(f64::EPSILON))
            * SLOW_SHARE.of(during.rate()).max(numerous)
            * self.episode.novelty()
            * timeline.persistence(self.episode.interval)
    }
}

/// Tries a ladder of limits, so that a slow tail (lost packets, a lock) is found as well as a shift
/// of the whole distribution. Failing that, it gives durations that were long from the start.
pub fn slowdown(timeline: &Timeline, times: &[Nanos], millis: &[f64]) -> Option<SlowEpisode> {
    let fast = quantile(millis.iter().copied(), 0.1).max(0.0);
    let limits = std::iter::successors(Some(2.0 * fast + JITTER), |limit| Some(limit * 2.0));
    let above = |limit: f64| (0..millis.len()).filter(|&n| millis[n] > limit).collect();
    let ladder = limits.map(above).take_while(|hits: &Vec<_>| !hits.is_empty());
    let found = ladder.filter_map(|hits| proportion(timeline, times, &hits)).map(|episode| {
        let baseline = millis[..episode.baseline.trials].iter().copied();
        let slow = median(episode.hits.iter().map(|&n| millis[n]));
        let slowest = quantile(baseline.clone(), 0.99);
        let is_extreme = slow > (10.0 * slowest).max(slowest + LONG_WAIT);
        SlowEpisode { episode, slow, usual: median(baseline), is_extreme }
    });
    // Past some significance more adds little, and the size decides.
    let merit = |found: &SlowEpisode| {
        let significance = found.episode.significance;
        (significance.min(CERTAIN / 2.0) + significance.ln_1p())
            * found.effect(timeline)
            * timeline.timeliness(found.episode.interval)
    };
    let best = found.map(|found| (merit(&found), found)).max_by(|a, b| a.0.total_cmp(&b.0));
    let changed = best.filter(|(merit, _)| *merit > 0.0).map(|(_, found)| found);
    changed.or_else(|| {
        standing(times, millis)
            .filter(|found| !timeline.predates_trouble(found.episode.interval.range))
    })
}

fn standing(times: &[Nanos], millis: &[f64]) -> Option<SlowEpisode> {
    let slow = Some(median(millis.iter().copied())).filter(|&slow| STALL.of(slow) > 0.0)?;
    let hits: Vec<_> = (0..millis.len()).filter(|&n| millis[n] >= slow / 2.0).collect();
    Some(SlowEpisode {
        episode: Episode::throughout(times, &hits, None)?,
        slow,
        usual: 0.0,
        is_extreme: false,
    })
}

/// Some calls along one edge.
#[derive(Debug, Clone, Copy)]
pub struct CallStats {
    pub failed: Proportion,
    pub median_millis: f64,
}

impl CallStats {
    /// From whether each call failed, and how long it took.
    pub fn of(calls: impl Iterator<Item = (bool, f64)> + Clone) -> Self {
        let hits = calls.clone().filter(|call| call.0).count();
        let failed = Proportion { hits, trials: calls.clone().count() };
        Self { failed, median_millis: median(calls.map(|call| call.1)) }
    }

    /// Whether these calls fail or are slow enough for their caller to feel it.
    pub fn is_troubled(&self, baseline: &Self) -> bool {
        let slow = DISTINCT_FACTOR * baseline.median_millis + 10.0 * JITTER;
        self.failed.rate() > DISTINCT_FACTOR * baseline.failed.rate() + NOISE_FLOOR
            || baseline.failed.trials > 0 && self.median_millis > slow
    }
}
