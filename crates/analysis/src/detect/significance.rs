//! Tests of significance. Each gives −log10 of a probability: 3 is once in a thousand.

use std::f64::consts::LN_10;
use std::ops::Range;

use cairn_core::finding::Proportion;
use statrs::function::factorial::ln_binomial;

use crate::thresholds::{CHANCE, CLEAR, DOUBT_DECAY};

/// From 0 to 1: how sure a result of this significance is.
pub fn certainty(significance: f64) -> f64 {
    1.0 - (-(significance - CHANCE).max(0.0) / DOUBT_DECAY).exp()
}

/// Whether a result is sure enough to be stated as a fact by itself.
pub fn is_significant(significance: f64) -> bool {
    certainty(significance) >= CLEAR
}

/// Fisher's exact test that `first` has the higher rate. It holds for a handful of trials, which
/// is all that some endpoints see. It works in logarithms, since the probabilities underflow.
pub fn fisher(first: Proportion, second: Proportion) -> f64 {
    if first.rate() <= second.rate() || second.trials == 0 {
        return 0.0;
    }
    let ways = |trials: usize, hits: usize| ln_binomial(trials as u64, hits as u64);
    let observed = ways(first.trials, first.hits) + ways(second.trials, second.hits)
        - ways(first.trials + second.trials, first.hits + second.hits);
    // Each more extreme table, as a multiple of the observed one. They shrink fast.
    let (mut tail, mut term) = (1.0, 1.0);
    for moved in 0..first.misses().min(second.hits) {
        term *= (first.misses() - moved) as f64 * (second.hits - moved) as f64
            / ((first.hits + moved + 1) as f64 * (second.misses() + moved + 1) as f64);
        tail += term;
        if term < 1e-6 {
            break;
        }
    }
    (-(observed + f64::ln(tail)) / LN_10).max(0.0)
}

/// The likelihood ratio that `inside` events fall into `part` (0 to 1) of the time, and `outside`
/// into the rest, against a steady rate.
pub fn clustering(inside: usize, outside: usize, part: f64) -> f64 {
    let all = (inside + outside) as f64;
    if inside as f64 <= all * part {
        return 0.0;
    }
    let term = |count: usize, part: f64| match count as f64 {
        0.0 => 0.0,
        count => count * (count / (all * part)).log10(),
    };
    term(inside, part) + term(outside, 1.0 - part)
}

/// Chebyshev's bound for independent samples that lie so many deviations out. It assumes no
/// distribution, and metrics have heavy tails.
pub fn chebyshev(deviations: f64, samples: f64) -> f64 {
    2.0 * deviations.max(1.0).log10() * samples
}

/// The runs of events at `positions` that are denser than `rate`: each event earns one, and
/// distance costs `rate` (Kadane's maximum sums). The run that differs most from the rest is such
/// a run for some rate, so a few rates stand in for a search over all pairs of ends.
pub fn dense_runs(positions: &[f64], rate: f64) -> Vec<Range<usize>> {
    let mut runs: Vec<Range<usize>> = Vec::new();
    let (mut sum, mut best, mut previous) = (0.0, 0.0, f64::NEG_INFINITY);
    for (event, &position) in positions.iter().enumerate() {
        sum -= rate * (position - previous);
        previous = position;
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
    use super::*;

    fn test(first: (usize, usize), second: (usize, usize)) -> f64 {
        let proportion = |(hits, trials)| Proportion { hits, trials };
        fisher(proportion(first), proportion(second))
    }

    #[test]
    fn fishers_test_gives_the_textbook_values() {
        // The lady tasting tea: 1/70 for four cups right, 17/70 for three.
        assert!((test((4, 4), (0, 4)) - 70_f64.log10()).abs() < 0.01);
        assert!((test((3, 4), (1, 4)) - (70.0_f64 / 17.0).log10()).abs() < 0.01);
    }

    #[test]
    fn a_lower_rate_or_no_baseline_is_no_evidence() {
        assert_eq!([test((1, 10), (5, 10)), test((10, 10), (0, 0))], [0.0; 2]);
        assert_eq!(clustering(5, 5, 0.5), 0.0);
    }

    #[test]
    fn huge_counts_stay_finite() {
        assert!((1e5..1e7).contains(&test((900_000, 1_000_000), (10, 1_000_000))));
    }

    #[test]
    fn three_events_in_a_tenth_of_the_time_happen_once_in_a_thousand() {
        assert!((clustering(3, 0, 0.1) - 3.0).abs() < 1e-9);
    }
}
