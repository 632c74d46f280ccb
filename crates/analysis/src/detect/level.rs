//! A metric that left its usual level, by a step or by a long climb.

use std::ops::Range;

use cairn_core::time::{Interval, Nanos, TimeRange};

use super::Timeline;
use super::significance::{chebyshev, dense_runs};
use crate::quantile::{median, quantile};
use crate::thresholds::{CERTAIN, DEVIATIONS, FEW, NEAR, NOISE_FLOOR, RESOLUTION, SAME_TIME, WEAK};

/// A climb is judged by the medians of this many equal parts of its series.
const CLIMB_PARTS: usize = 6;
/// The longest runs of abnormal samples that are judged, which bounds the work for a noisy series.
const MOST_RUNS: usize = 8;

pub type Point = (Nanos, f64);

pub fn values(points: &[Point]) -> impl Iterator<Item = f64> + Clone {
    points.iter().map(|point| point.1)
}

#[derive(Debug, Clone)]
pub struct Shift {
    pub samples: Range<usize>,
    pub interval: Interval,
    pub usual: f64,
    pub level: f64,
    pub significance: f64,
    /// From 0 to 1: how well it fits the time of the question.
    pub timeliness: f64,
}

impl Shift {
    /// How many times its usual level it reached.
    pub fn growth(&self) -> f64 {
        self.level / self.usual.max(f64::MIN_POSITIVE)
    }
}

/// The median of a baseline and its deviation upwards. The 95th percentile stands in where it says
/// more than the median absolute deviation, so that a series in the habit of spikes must beat them.
fn usual_range(baseline: &[Point], least_deviation: f64) -> (f64, f64) {
    let usual = median(values(baseline));
    let absolute = 1.48 * median(values(baseline).map(|value| (value - usual).abs()));
    let tail = (quantile(values(baseline), 0.95) - usual) / 1.64;
    // A few samples understate how far a series strays.
    let deviation = absolute.max(tail) * (1.0 + DEVIATIONS / baseline.len() as f64);
    (usual, deviation.max(NOISE_FLOOR * usual.abs()).max(least_deviation))
}

/// The best run of samples above those before it; negate the values to find a fall. `ceiling` is
/// the value at which a share is full: a noisy share cannot rise by many deviations, but can fill.
pub fn shift(
    timeline: &Timeline,
    points: &[Point],
    least_deviation: f64,
    ceiling: f64,
) -> Option<Shift> {
    let eligible = points.partition_point(|point| timeline.at.is_none_or(|at| point.0 < at));
    let range = |baseline: &[Point]| {
        let (usual, deviation) = usual_range(baseline, least_deviation.max(f64::MIN_POSITIVE));
        let room = ((ceiling - usual) / DEVIATIONS).max(NOISE_FLOOR * usual.abs());
        (usual, if room > 0.0 { deviation.min(room) } else { deviation })
    };
    // The time given may be late or missing, so several first parts are tried as the baseline.
    let mut lengths = [1, 2, 4, 6].map(|eighths| (eligible * eighths / 8).max(FEW - 1)).to_vec();
    lengths.dedup();
    let runs = lengths.into_iter().filter(|&length| length <= eligible).flat_map(|length| {
        let (usual, deviation) = range(&points[..length]);
        runs_above(points, length, usual + DEVIATIONS * deviation)
    });
    let shifts = runs.filter_map(|samples| {
        let (usual, deviation) = range(&points[..samples.start.min(eligible)]);
        let part = if samples.len() < FEW { 1.0 } else { 0.75 };
        let level = quantile(values(&points[samples.clone()]), part);
        let deviations = (level - usual) / deviation;
        let shift = describe(timeline, points, samples, (usual, level));
        let independent = (shift.samples.len() as f64)
            .min(1.0 + shift.interval.range.seconds() / RESOLUTION)
            // A handful of samples cannot vouch for a long stretch.
            .min(2.0 * shift.samples.start as f64);
        // A series that was always nothing would make any blip infinitely significant.
        let significance = chebyshev(deviations.min(1e2), independent);
        (deviations >= DEVIATIONS - 1.0).then_some(Shift { significance, ..shift })
    });
    let merit = |shift: &Shift| {
        (shift.level - shift.usual) * shift.significance.min(CERTAIN) * shift.timeliness
    };
    shifts.max_by(|a, b| merit(a).total_cmp(&merit(b)))
}

/// The longest runs after `start` in which at least half of the samples exceed `limit`.
fn runs_above(points: &[Point], start: usize, limit: f64) -> Vec<Range<usize>> {
    let hits: Vec<_> = (start..points.len()).filter(|&n| points[n].1 > limit).collect();
    let positions: Vec<_> = hits.iter().map(|&n| n as f64).collect();
    let runs = dense_runs(&positions, 0.55).into_iter();
    // The part that was tried as the baseline may hold the first samples of a run.
    let onset = |first: usize| {
        points[..first].iter().rposition(|point| point.1 <= limit).map_or(first, |calm| calm + 1)
    };
    let mut runs: Vec<_> = runs.map(|run| onset(hits[run.start])..hits[run.end - 1] + 1).collect();
    runs.sort_by_key(|run| std::cmp::Reverse((run.len(), run.start)));
    runs.truncate(MOST_RUNS);
    runs
}

/// A series that grows from its first sample to its last, and so has no level to leave.
pub fn climb(timeline: &Timeline, points: &[Point]) -> Option<Shift> {
    let part = Some(points.len() / CLIMB_PARTS).filter(|&part| part > FEW)?;
    let levels: Vec<_> = points.rchunks_exact(part).rev().map(|p| median(values(p))).collect();
    let (first, last) = (*levels.first()?, *levels.last()?);
    let least_step = (last - first) / (3 * CLIMB_PARTS) as f64;
    let is_steady = last > first && levels.windows(2).all(|pair| pair[1] - pair[0] > least_step);
    is_steady.then(|| describe(timeline, points, 0..points.len(), (first, last)))
}

fn describe(
    timeline: &Timeline,
    points: &[Point],
    samples: Range<usize>,
    (usual, level): (f64, f64),
) -> Shift {
    let range = TimeRange { from: points[samples.start].0, to: points[samples.end - 1].0 };
    let interval = Interval { range, ongoing: samples.end == points.len() };
    // A shift that ended before the trouble began is discounted.
    let is_over = points.get(samples.end).is_some_and(|normal| match timeline.at {
        Some(at) => at.seconds_until(normal.0) < SAME_TIME,
        // With no time given, an ended shift must overlap the logs or spans for some minutes.
        None => {
            let coverage = &timeline.coverage;
            let seen = coverage.elapsed(range.to) - coverage.elapsed(range.from);
            coverage.seconds() > 0.0 && seen < NEAR
        }
    });
    let timeliness = timeline.timeliness(interval) * if is_over { WEAK } else { 1.0 };
    Shift { samples, interval, usual, level, significance: CERTAIN, timeliness }
}

#[cfg(test)]
mod tests {
    use super::super::timeline::tests::{second, timeline};
    use super::*;

    fn found(values: &[f64], at: Option<i64>) -> Option<(Range<usize>, f64, f64)> {
        let points: Vec<_> = (0..).map(|n| second(60 * n)).zip(values.iter().copied()).collect();
        let shift = shift(&timeline(&[], at), &points, 0.0, f64::INFINITY)?;
        Some((shift.samples, shift.usual, shift.level))
    }

    #[test]
    fn a_step_is_found_in_a_handful_of_samples() {
        assert_eq!(found(&[10.0, 11.0, 10.0, 50.0, 50.0], Some(180)), Some((3..5, 10.0, 50.0)));
    }

    #[test]
    fn an_incident_that_fills_most_of_the_series_is_not_its_own_baseline() {
        let values = [[1.0; 5], [9.0; 5], [9.0; 5], [9.0; 5], [1.0; 5]].concat();
        assert_eq!(found(&values, None), Some((5..20, 1.0, 9.0)));
    }

    #[test]
    fn habitual_spikes_are_no_shift() {
        assert_eq!(found(&[0.0, 0.0, 8.0, 0.0, 0.0, 9.0].repeat(12), Some(3600)), None);
    }

    #[test]
    fn samples_after_the_time_given_are_no_baseline() {
        assert_eq!(found(&[1.0, 1.0, 1.0, 1.0, 9.0, 9.0], Some(0)), None);
    }
}
