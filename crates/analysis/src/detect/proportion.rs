//! A run of trials in which some property is commoner than before.

use std::ops::Range;

use cairn_core::finding::Proportion;
use cairn_core::time::{Interval, TimeRange};
use cairn_telemetry::index::traffic::{Trial, Trials};

use super::Timeline;
use super::significance::{dense_runs, fisher};
use crate::thresholds::{CHANCE, COUNT, FAILING, NOVELTY, STRONG};

/// The fewest hits of an episode, and the fewest misses of its baseline.
const FEWEST: usize = 2;

#[derive(Debug, Clone)]
pub struct Episode {
    /// The run's trials that have the property.
    pub hits: Vec<Trial>,
    pub during: Proportion,
    /// The first `baseline.trials` trials, or the peers.
    pub baseline: Proportion,
    pub significance: f64,
    pub interval: Interval,
}

impl Episode {
    /// All the trials, where the property was there from their start. It is tested against `peers`,
    /// or else needs no test because it cannot be healthy.
    pub fn throughout(trials: usize, hits: Vec<Trial>, peers: Option<Proportion>) -> Option<Self> {
        let range = TimeRange { from: hits.first()?.time, to: hits.last()?.time };
        let during = Proportion { hits: hits.len(), trials };
        Some(Self {
            hits,
            during,
            baseline: peers.unwrap_or_default(),
            significance: peers.map_or(CHANCE + during.hits as f64, |peers| fisher(during, peers)),
            interval: Interval { range, ongoing: true },
        })
    }

    /// The positions of the trials from its first hit to its last.
    pub fn positions(&self) -> Range<usize> {
        let ends = self.hits.first().zip(self.hits.last());
        ends.map_or(0..0, |(first, last)| first.position..last.position + 1)
    }

    /// The number of different traces among its hits.
    pub fn traces(&self) -> usize {
        self.hits.iter().map(|hit| hit.trace).collect::<foldhash::HashSet<_>>().len()
    }

    /// From 0 to 1: how far the baseline's rate fails to account for the hits.
    pub fn novelty(&self) -> f64 {
        NOVELTY.of(1.0 - self.baseline.rate() / self.during.rate())
    }

    /// From 0 to 1: how much it matters if the hits are errors. Many errors matter even if they
    /// are a small share, or were over in a moment.
    pub fn effect_of_errors(&self, timeline: &Timeline) -> f64 {
        let many = COUNT.of(self.during.hits as f64);
        FAILING.of(self.during.rate()).max(many)
            * self.novelty()
            * timeline.persistence(self.interval).max(STRONG * many)
    }
}

/// How many trials were tested.
#[derive(Debug, Clone, Copy)]
pub struct Tested {
    pub trials: usize,
    /// The first so many are early enough to serve as a baseline.
    pub eligible: usize,
}

impl Tested {
    pub fn of<L>(timeline: &Timeline, trials: &Trials<'_, L>) -> Self {
        let early = trials.within(TimeRange { to: timeline.baseline_end(), ..TimeRange::ALL });
        Self { trials: trials.len(), eligible: early.len() }
    }
}

impl std::iter::Sum for Tested {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        let (trials, eligible) =
            all.fold((0, 0), |sum, one| (sum.0 + one.trials, sum.1 + one.eligible));
        Self { trials, eligible }
    }
}

/// The best episode of the trials that have some label.
pub fn episode<L>(
    timeline: &Timeline,
    trials: &Trials<'_, L>,
    has: impl Fn(&L) -> bool,
) -> Option<Episode> {
    if !(FEWEST..trials.len()).contains(&trials.count(&has)) {
        return None;
    }
    proportion(timeline, Tested::of(timeline, trials), &Vec::from_iter(trials.having(has)))
}

/// The best episode among trials of which `hits`, in order, have the property.
pub fn proportion(timeline: &Timeline, tested: Tested, hits: &[Trial]) -> Option<Episode> {
    if hits.len() < FEWEST || hits.len() >= tested.trials {
        return None;
    }
    let overall = hits.len() as f64 / tested.trials as f64;
    let positions: Vec<f64> =
        hits.iter().map(|hit| hit.position as f64 + timeline.coverage.barrier(hit.time)).collect();
    let high = [0.1, 0.35, 0.7].map(|part| overall + (1.0 - overall) * part);
    let low = [0.4, 1.5, 5.0].map(|factor| factor * overall).into_iter().filter(|&r| r < high[0]);
    let eligible_hits = hits.partition_point(|hit| hit.position < tested.eligible);

    let runs = low.chain(high).flat_map(|rate| dense_runs(&positions, rate));
    let episodes = runs.filter(|run| run.len() >= FEWEST).filter_map(|run| {
        let (first, last) = (&hits[run.start], &hits[run.end - 1]);
        let trials = first.position..last.position + 1;
        let during = Proportion { hits: run.len(), trials: trials.len() };
        let before = trials.start.min(tested.eligible);
        let baseline = Proportion { hits: run.start.min(eligible_hits), trials: before };
        let range = TimeRange { from: first.time, to: last.time };
        let mut interval = timeline.interval(range, run.len());
        // An endpoint that is rarely called has had no chance to show a recovery.
        interval.ongoing |= trials.end == tested.trials;
        // The shorter a run or its baseline, the more places were searched for one like it. But a
        // clean break just where the question points was not searched for.
        let is_clean = during.misses() == 0 && baseline.hits == 0 && interval.ongoing;
        let places = match is_clean && timeline.begins_as_told(range) {
            true => 1.0,
            false => tested.trials as f64 / during.trials.min(before).max(1) as f64,
        };
        let significance = fisher(during, baseline) - places.log10();
        let merit = significance * timeline.timeliness(interval);
        let episode = Episode { hits: vec![], during, baseline, significance, interval };
        (baseline.misses() >= FEWEST && significance > 0.0).then_some((merit, run, episode))
    });
    let (_, run, episode) = episodes.max_by(|a, b| a.0.total_cmp(&b.0))?;
    Some(Episode { hits: hits[run].to_vec(), ..episode })
}

#[cfg(test)]
mod tests {
    use super::super::timeline::tests::{second, timeline};
    use super::*;

    /// One trial every ten seconds; `x` has the property.
    fn scan(trials: &str, at: Option<i64>) -> Option<Episode> {
        let (timeline, time) = (timeline(&[], at), |position: usize| second(10 * position as i64));
        let hit = |(position, _)| {
            let (record, trace, millis) = Default::default();
            Trial { time: time(position), position, record, trace, millis }
        };
        let eligible = (0..trials.len()).filter(|&n| time(n) <= timeline.baseline_end()).count();
        let hits: Vec<_> = trials.match_indices('x').map(hit).collect();
        proportion(&timeline, Tested { trials: trials.len(), eligible }, &hits)
    }

    fn run(trials: &str, at: Option<i64>) -> Option<Range<usize>> {
        scan(trials, at).map(|episode| episode.positions())
    }

    #[test]
    fn the_onset_is_found_without_a_time_and_with_a_late_one() {
        for at in [None, Some(250)] {
            assert_eq!(run("..x.........xxxxxx.xxxxxxxx", at), Some(12..27));
        }
    }

    #[test]
    fn a_short_baseline_and_an_episode_that_ended_are_both_found() {
        assert_eq!(run("...xxxxxxxxxxxxxxxxxxxxxxxxxxxxxx", None), Some(3..33));
        assert_eq!(run("..........xxxxx..........", None), Some(10..15));
    }

    #[test]
    fn what_follows_an_episode_or_the_time_given_is_never_its_baseline() {
        for at in [None, Some(20), Some(150)] {
            assert_eq!(run("xxxxxxxx............", at), None);
        }
        let late = scan("........................xxxxxxxxxxxx", Some(50)).unwrap();
        assert_eq!(late.baseline.trials, 12);
    }

    #[test]
    fn what_always_or_never_happens_is_no_episode() {
        assert_eq!([run("xxxxxxxx", Some(2)), run("........", Some(2))], [None, None]);
    }
}
