//! A run of trials in which some property is commoner than before.

use cairn_core::finding::Proportion;
use cairn_core::time::{Interval, Nanos, TimeRange};

use super::Timeline;
use super::significance::{dense_runs, fisher};
use crate::thresholds::{CHANCE, COUNT, FAILING, NOVELTY, STRONG};

/// The fewest hits of an episode, and the fewest misses of its baseline.
const FEWEST: usize = 2;

#[derive(Debug, Clone)]
pub struct Episode {
    /// The positions of the run's trials that have the property.
    pub hits: Vec<usize>,
    pub during: Proportion,
    /// The first `baseline.trials` trials, or the peers.
    pub baseline: Proportion,
    pub significance: f64,
    pub interval: Interval,
}

impl Episode {
    /// All the trials, where the property was there from their start. It is tested against `peers`,
    /// or else needs no test because it cannot be healthy.
    pub fn throughout(times: &[Nanos], hits: &[usize], peers: Option<Proportion>) -> Option<Self> {
        let range = TimeRange { from: times[*hits.first()?], to: times[*hits.last()?] };
        let during = Proportion { hits: hits.len(), trials: times.len() };
        Some(Self {
            hits: hits.to_vec(),
            during,
            baseline: peers.unwrap_or_default(),
            significance: peers.map_or(CHANCE + hits.len() as f64, |peers| fisher(during, peers)),
            interval: Interval { range, ongoing: true },
        })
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

/// The best episode among trials at `times`, of which those at the positions `hits` have the
/// property. Both are in order.
pub fn proportion(timeline: &Timeline, times: &[Nanos], hits: &[usize]) -> Option<Episode> {
    if hits.len() < FEWEST || hits.len() == times.len() {
        return None;
    }
    let overall = hits.len() as f64 / times.len() as f64;
    let positions: Vec<f64> =
        hits.iter().map(|&hit| hit as f64 + timeline.coverage.barrier(times[hit])).collect();
    let high = [0.1, 0.35, 0.7].map(|part| overall + (1.0 - overall) * part);
    let low = [0.4, 1.5, 5.0].map(|factor| factor * overall).into_iter().filter(|&r| r < high[0]);
    let eligible = times.partition_point(|&time| time <= timeline.baseline_end());

    let runs = low.chain(high).flat_map(|rate| dense_runs(&positions, rate));
    let episodes = runs.filter(|run| run.len() >= FEWEST).filter_map(|run| {
        let trials = hits[run.start]..hits[run.end - 1] + 1;
        let during = Proportion { hits: run.len(), trials: trials.len() };
        let before = trials.start.min(eligible);
        let baseline =
            Proportion { hits: hits.partition_point(|&hit| hit < before), trials: before };
        let range = TimeRange { from: times[trials.start], to: times[trials.end - 1] };
        let mut interval = timeline.interval(range, run.len());
        // An endpoint that is rarely called has had no chance to show a recovery.
        interval.ongoing |= trials.end == times.len();
        // The shorter a run or its baseline, the more places were searched for one like it. But a
        // clean break just where the question points was not searched for.
        let is_clean = during.misses() == 0 && baseline.hits == 0 && interval.ongoing;
        let places = match is_clean && timeline.begins_as_told(range) {
            true => 1.0,
            false => times.len() as f64 / during.trials.min(before).max(1) as f64,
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
    use std::ops::Range;

    use super::super::timeline::tests::{second, timeline};
    use super::*;

    /// One trial every ten seconds; `x` has the property.
    fn scan(trials: &str, at: Option<i64>) -> Option<Episode> {
        let times: Vec<_> = (0..trials.len() as i64).map(|n| second(10 * n)).collect();
        let hits: Vec<_> = trials.match_indices('x').map(|(position, _)| position).collect();
        proportion(&timeline(&[], at), &times, &hits)
    }

    fn run(trials: &str, at: Option<i64>) -> Option<Range<usize>> {
        scan(trials, at).map(|episode| episode.hits[0]..episode.hits[0] + episode.during.trials)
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
