//! Finds when something happened more often than at other times.
//!
//! Nobody knows the onset beforehand: symptoms start before the alert, and each shows at its own
//! time. So every signal is searched for its own best episode, and the rest of it is its baseline.

use std::ops::Range;

use super::clock::{Clock, Spell};
use super::stats::{Share, fisher_digits};
use cairn_core::time::{Nanos, TimeRange};

/// One or two odd requests are an anecdote.
const FEWEST_HITS: usize = 2;

/// A run of trials in which some property is commoner than in the others.
#[derive(Debug, Clone)]
pub struct Episode {
    /// The positions of the trials that have the property.
    pub hits: Vec<usize>,
    pub trials: Range<usize>,
    pub inside: Share,
    pub outside: Share,
    pub digits: f64,
    pub spell: Spell,
}

impl Episode {
    /// The trials that the episode is compared with.
    pub fn baseline<'t, T>(&self, trials: &'t [T]) -> impl Iterator<Item = &'t T> + use<'t, T> {
        trials[..self.trials.start].iter().chain(&trials[self.trials.end..])
    }

    /// From 0 to 1: how little of what is seen inside would have happened anyway.
    pub fn novelty(&self) -> f64 {
        1.0 - self.outside.rate() / self.inside.rate()
    }
}

/// The best episode among trials at `times`, of which those at the positions `hits` have the
/// property. Both are in order.
pub fn episode(clock: &Clock, times: &[Nanos], hits: &[usize]) -> Option<Episode> {
    if hits.len() < FEWEST_HITS || hits.len() == times.len() {
        return None;
    }
    let overall = hits.len() as f64 / times.len() as f64;
    let places: Vec<f64> =
        hits.iter().map(|&hit| hit as f64 + clock.coverage.barrier(times[hit])).collect();
    let toward_all = [0.1, 0.35, 0.7].map(|part| overall + (1.0 - overall) * part);
    let rates = [0.4, 1.5, 5.0]
        .map(|times| times * overall)
        .into_iter()
        .filter(|&rate| rate < toward_all[0]);

    let candidates = rates.chain(toward_all).flat_map(|rate| dense_runs(&places, rate));
    let judged = candidates.filter(|run| run.len() >= FEWEST_HITS).filter_map(|run| {
        let trials = hits[run.start]..hits[run.end - 1] + 1;
        let inside = Share { hits: run.len(), trials: trials.len() };
        let outside = Share { hits: hits.len() - run.len(), trials: times.len() - trials.len() };
        let period = TimeRange { from: times[trials.start], to: times[trials.end - 1] };
        let mut spell = clock.spell(period, run.len());
        // An endpoint that is rarely called has had no chance to show a recovery.
        spell.ongoing |= trials.end == times.len();
        let began = trials.start - run.start >= FEWEST_HITS;
        // The shorter a run, or what is left beside it, the more places were searched for one like
        // it. But a clean break just where the question points was not searched for.
        let is_clean = inside.misses() == 0 && outside.hits == 0;
        let is_expected = is_clean && trials.end == times.len() && clock.begins_as_told(period);
        let shorter = inside.trials.min(outside.trials).max(1);
        let searched =
            if is_expected { 0.0 } else { (times.len() as f64 / shorter as f64).log10() };
        let digits = fisher_digits(inside, outside) - searched;
        let episode = Episode { hits: Vec::new(), trials, inside, outside, digits, spell };
        (began || clock.is_asked_about(period))
            .then(|| (digits * clock.timeliness(spell), run, episode))
    });
    let (_, run, episode) = judged.max_by(|a, b| a.0.total_cmp(&b.0))?;
    (episode.digits > 0.0).then(|| Episode { hits: hits[run].to_vec(), ..episode })
}

/// The runs of events at `places` that are denser than `rate`: each event earns one, and distance
/// costs `rate` (Kadane's maximum sums). The run that differs most from the rest is such a run for
/// some rate, so a few rates stand in for a search over all pairs of ends.
pub fn dense_runs(places: &[f64], rate: f64) -> Vec<Range<usize>> {
    let mut runs: Vec<Range<usize>> = Vec::new();
    let (mut sum, mut best, mut previous) = (0.0, 0.0, f64::NEG_INFINITY);
    for (event, &place) in places.iter().enumerate() {
        sum -= rate * (place - previous);
        previous = place;
        if sum < 0.0 || runs.is_empty() {
            runs.push(event..event);
            (sum, best) = (0.0, 0.0);
        }
        sum += 1.0;
        if let Some(run) = runs.last_mut().filter(|_| sum > best) {
            (run.end, best) = (event + 1, sum);
        }
    }
    runs
}

#[cfg(test)]
mod tests {
    use super::super::clock::Coverage;
    use super::*;

    /// One trial a second; `x` has the property.
    fn scan(trials: &str, at: Option<i64>) -> Option<Range<usize>> {
        let second = |second: i64| Nanos(second * 1_000_000_000);
        let clock = Clock { coverage: Coverage::default(), at: at.map(second) };
        let times: Vec<_> = (0..trials.len() as i64).map(second).collect();
        let hits: Vec<_> = trials.match_indices('x').map(|(position, _)| position).collect();
        episode(&clock, &times, &hits).map(|episode| episode.trials)
    }

    #[test]
    fn the_onset_is_found_without_a_time_and_with_a_late_one() {
        for at in [None, Some(25)] {
            assert_eq!(scan("..x.........xxxxxx.xxxxxxxx", at), Some(12..27));
        }
    }

    #[test]
    fn a_short_baseline_and_an_episode_that_ended_are_both_found() {
        assert_eq!(scan("...xxxxxxxxxxxxxxxxxxxxxxxxxxxxxx", None), Some(3..33));
        assert_eq!(scan("..........xxxxx..........", None), Some(10..15));
    }

    #[test]
    fn a_recovery_is_an_episode_only_if_it_is_asked_about() {
        assert_eq!(scan("xxxxxxxx............", None), None);
        assert_eq!(scan("xxxxxxxx............", Some(15)), None);
        assert_eq!(scan("xxxxxxxx............", Some(2)), Some(0..8));
    }

    #[test]
    fn what_always_or_never_happens_is_no_episode() {
        assert_eq!([scan("xxxxxxxx", Some(2)), scan("........", Some(2))], [None, None]);
    }
}
