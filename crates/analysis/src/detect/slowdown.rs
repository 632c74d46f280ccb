//! A run of durations that are longer than before.

use cairn_core::finding::Proportion;
use cairn_telemetry::index::Spread;
use cairn_telemetry::index::traffic::{Timing, Trials};

use super::{Episode, Tested, Timeline, proportion};
use crate::quantile::median;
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
pub fn slowdown<L>(
    timeline: &Timeline,
    trials: &Trials<'_, L>,
    timing: Timing,
) -> Option<SlowEpisode> {
    changed(timeline, trials, timing).or_else(|| {
        standing(trials, timing)
            .filter(|found| !timeline.predates_trouble(found.episode.interval.range))
    })
}

/// Whether each of many segments has about the same share of long durations. It reads no trial,
/// and so overlooks an episode that is small beside the long durations of its own segment.
pub fn is_evenly_slow<L>(trials: &Trials<'_, L>, timing: Timing) -> bool {
    const MANY_SEGMENTS: usize = 4;
    const DEVIATIONS: f64 = 4.0;
    let spreads = trials.spreads(timing);
    if spreads.len() < MANY_SEGMENTS {
        return false;
    }
    let (spreads, mut all) = (Vec::from_iter(spreads), Spread::default());
    spreads.iter().for_each(|own| all.merge(own));
    ladder(lowest_limit(all.quantile(0.1)), all.max()).all(|limit| {
        let share = all.count_above(limit) as f64 / all.count() as f64;
        spreads.iter().all(|own| {
            let expected = share * own.count() as f64;
            (own.count_above(limit) as f64 - expected).abs() <= DEVIATIONS * expected.sqrt() + 1.0
        })
    })
}

fn lowest_limit(fast: f64) -> f64 {
    2.0 * fast.max(0.0) + JITTER
}

fn ladder(lowest: f64, most: f64) -> impl Iterator<Item = f64> {
    std::iter::successors(Some(lowest), |limit| Some(2.0 * limit))
        .take_while(move |&limit| limit < most)
}

fn changed<L>(timeline: &Timeline, trials: &Trials<'_, L>, timing: Timing) -> Option<SlowEpisode> {
    let (least, most) = trials.bounds(timing);
    if most <= lowest_limit(least) {
        return None;
    }
    let (lowest, mut hits) = (lowest_limit(trials.quantiles(timing, [0.1])[0]), Vec::new());
    // Unlike `collect`, this runs as one loop over each page.
    trials.long(timing, |millis| millis > lowest).for_each(|hit| hits.push(hit));
    let tested = Tested::of(timeline, trials);
    let episodes = ladder(lowest, most).filter_map(|limit| {
        hits.retain(|hit| hit.millis(timing) > limit);
        proportion(timeline, tested, &hits)
    });
    let found = episodes.map(|episode| {
        let [usual, slowest] = trials.at(0..episode.baseline.trials).quantiles(timing, [0.5, 0.99]);
        let slow = median(episode.hits.iter().map(|hit| hit.millis(timing)));
        let is_extreme = slow > (10.0 * slowest).max(slowest + LONG_WAIT);
        SlowEpisode { episode, slow, usual, is_extreme }
    });
    // Past some significance more adds little, and the size decides.
    let merit = |found: &SlowEpisode| {
        let significance = found.episode.significance;
        (significance.min(CERTAIN / 2.0) + significance.ln_1p())
            * found.effect(timeline)
            * timeline.timeliness(found.episode.interval)
    };
    let best = found.map(|found| (merit(&found), found)).max_by(|a, b| a.0.total_cmp(&b.0));
    best.filter(|(merit, _)| *merit > 0.0).map(|(_, found)| found)
}

fn standing<L>(trials: &Trials<'_, L>, timing: Timing) -> Option<SlowEpisode> {
    let stalls = |millis: &f64| STALL.of(*millis) > 0.0;
    let slow = stalls(&trials.bounds(timing).1).then(|| trials.median(timing)).filter(stalls)?;
    let hits = trials.long(timing, |millis| millis >= slow / 2.0).collect();
    let episode = Episode::throughout(trials.len(), hits, None)?;
    Some(SlowEpisode { episode, slow, usual: 0.0, is_extreme: false })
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

    pub fn among<L>(calls: &Trials<'_, L>, failed: impl Fn(&L) -> bool) -> Self {
        Self { failed: calls.share(failed), median_millis: calls.median(Timing::Whole) }
    }

    /// Whether these calls fail or are slow enough for their caller to feel it.
    pub fn is_troubled(&self, baseline: &Self) -> bool {
        let slow = DISTINCT_FACTOR * baseline.median_millis + 10.0 * JITTER;
        self.failed.rate() > DISTINCT_FACTOR * baseline.failed.rate() + NOISE_FLOOR
            || baseline.failed.trials > 0 && self.median_millis > slow
    }
}
