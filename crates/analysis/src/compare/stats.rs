//! The little statistics that the detectors share.
//!
//! Evidence is counted in *digits*: a result that chance gives once in a thousand tries has three.

use std::f64::consts::{LN_10, TAU};

/// How many of some trials had a property.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Share {
    pub hits: usize,
    pub trials: usize,
}

impl Share {
    pub fn rate(self) -> f64 {
        self.hits as f64 / self.trials.max(1) as f64
    }

    pub fn misses(self) -> usize {
        self.trials - self.hits
    }
}

/// Fisher's exact test that `inside` has the higher rate. It holds for a handful of trials, which
/// is all that some endpoints see.
pub fn fisher_digits(inside: Share, outside: Share) -> f64 {
    if inside.rate() <= outside.rate() || outside.trials == 0 {
        return 0.0;
    }
    let ln_first = ln_choose(inside.trials, inside.hits) + ln_choose(outside.trials, outside.hits)
        - ln_choose(inside.trials + outside.trials, inside.hits + outside.hits);
    // Each more extreme table, as a multiple of the first. They shrink fast.
    let (mut tail, mut term) = (1.0, 1.0);
    for moved in 0..inside.misses().min(outside.hits) {
        term *= (inside.misses() - moved) as f64 * (outside.hits - moved) as f64
            / ((inside.hits + moved + 1) as f64 * (outside.misses() + moved + 1) as f64);
        tail += term;
        if term < 1e-6 {
            break;
        }
    }
    (-(ln_first + f64::ln(tail)) / LN_10).max(0.0)
}

/// The evidence that `inside` of all events fall into a `part` (0 to 1) of the time not by chance.
pub fn crowding_digits(inside: usize, outside: usize, part: f64) -> f64 {
    let all = (inside + outside) as f64;
    if inside as f64 <= all * part {
        return 0.0;
    }
    let surprise = |count: usize, part: f64| match count as f64 {
        0.0 => 0.0,
        count => count * (count / (all * part)).log10(),
    };
    surprise(inside, part) + surprise(outside, 1.0 - part)
}

fn ln_choose(n: usize, k: usize) -> f64 {
    ln_factorial(n) - ln_factorial(k) - ln_factorial(n - k)
}

/// Stirling's series, which is off by less than 0.003 even at 1.
fn ln_factorial(n: usize) -> f64 {
    let n = n as f64;
    if n < 2.0 { 0.0 } else { n * n.ln() - n + 0.5 * (TAU * n).ln() + 1.0 / (12.0 * n) }
}

/// A slope between two points, level beyond them. Rules use it in place of a threshold, so that a
/// case near the line changes a score a little and does not flip a verdict.
pub fn ramp(x: f64, (x0, y0): (f64, f64), (x1, y1): (f64, f64)) -> f64 {
    y0 + (y1 - y0) * ((x - x0) / (x1 - x0)).clamp(0.0, 1.0)
}

/// A ramp on which each doubling of `x` counts the same.
pub fn log_ramp(x: f64, (x0, y0): (f64, f64), (x1, y1): (f64, f64)) -> f64 {
    ramp(x.max(f64::MIN_POSITIVE).ln(), (x0.ln(), y0), (x1.ln(), y1))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn digits(inside: (usize, usize), outside: (usize, usize)) -> f64 {
        let share = |(hits, trials)| Share { hits, trials };
        fisher_digits(share(inside), share(outside))
    }

    #[test]
    fn fishers_test_gives_the_textbook_values() {
        // The lady tasting tea: 1/70 for four cups right, 17/70 for three.
        assert!((digits((4, 4), (0, 4)) - 70_f64.log10()).abs() < 0.01);
        assert!((digits((3, 4), (1, 4)) - (70.0_f64 / 17.0).log10()).abs() < 0.01);
    }

    #[test]
    fn a_lower_rate_or_no_baseline_is_no_evidence() {
        assert_eq!(digits((1, 10), (5, 10)), 0.0);
        assert_eq!(digits((10, 10), (0, 0)), 0.0);
        assert_eq!(crowding_digits(5, 5, 0.5), 0.0);
    }

    #[test]
    fn huge_counts_stay_finite() {
        assert!((1e5..1e7).contains(&digits((900_000, 1_000_000), (10, 1_000_000))));
    }

    #[test]
    fn three_events_in_a_tenth_of_the_time_are_three_digits() {
        assert!((crowding_digits(3, 0, 0.1) - 3.0).abs() < 1e-9);
    }
}
