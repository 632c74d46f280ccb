//! The change in a metric series, named by its shape: a step, a climb or a spike.

use super::scope::concerns;
use crate::detect::{self, Point, Shift, Timeline, certainty, is_significant};
use crate::thresholds::{FEW, GROWTH, MODERATE, SLIGHT_GROWTH};
use cairn_core::time::{Interval, TimeRange};

pub struct Change {
    /// `ROSE`, `FELL`, `GROWING`, `FALLING`, `SPIKE` or `DIP`.
    pub shape: &'static str,
    pub interval: Interval,
    pub usual: f64,
    pub level: f64,
    /// From 0 to 1: how sure, large and timely it is.
    pub score: f64,
}

/// The strongest change that concerns the period. The baseline may lie before the period.
pub fn change(timeline: &Timeline, points: &[Point], period: TimeRange) -> Option<Change> {
    let points = &points[..points.partition_point(|point| point.0 <= period.to)];
    let changes = [1.0, -1.0].into_iter().filter_map(|sign: f64| {
        let signed: Vec<Point> = points.iter().map(|&(time, value)| (time, sign * value)).collect();
        let (shift, shapes) = match detect::climb(timeline, &signed) {
            Some(climb) => (climb, ["GROWING", "FALLING"]),
            None => {
                let shift = detect::shift(timeline, &signed, 0.0, f64::INFINITY)?;
                let is_brief = shift.samples.len() < FEW && !shift.interval.ongoing;
                (shift, if is_brief { ["SPIKE", "DIP"] } else { ["ROSE", "FELL"] })
            }
        };
        let Shift { interval, usual, level, significance, timeliness, .. } = shift;
        let factor = 1.0 + (level - usual) / usual.abs().min(level.abs()).max(f64::MIN_POSITIVE);
        let size = SLIGHT_GROWTH.of(factor).midpoint(GROWTH.of(factor));
        // Most falls follow from trouble elsewhere, such as lost traffic.
        let (shape, weight) = if sign > 0.0 { (shapes[0], 1.0) } else { (shapes[1], MODERATE) };
        let score = certainty(significance) * size * timeliness * weight;
        // Adding zero turns −0 into 0.
        let (usual, level) = (sign * usual + 0.0, sign * level + 0.0);
        (is_significant(significance) && size > 0.0 && concerns(interval, period))
            .then_some(Change { shape, interval, usual, level, score })
    });
    changes.max_by(|a, b| a.score.total_cmp(&b.score))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::detect::Coverage;
    use cairn_core::time::Nanos;

    const MINUTE: i64 = 60_000_000_000;

    /// The shape and the first minute of the change in a series with a little jitter.
    fn found(count: i64, value: impl Fn(f64) -> f64) -> Option<(&'static str, i64)> {
        let point =
            |at: i64| (Nanos(at * MINUTE), value(at as f64) + (at * 7919 % 13) as f64 / 13.0);
        let points: Vec<Point> = (0..count).map(point).collect();
        change(&Timeline { coverage: Coverage::default(), at: None }, &points, TimeRange::ALL)
            .map(|change| (change.shape, change.interval.range.from.0 / MINUTE))
    }

    #[test]
    fn steps_spikes_and_climbs_are_named_and_placed() {
        assert_eq!(found(40, |at| if at >= 25.0 { 90.0 } else { 20.0 }), Some(("ROSE", 25)));
        assert_eq!(found(40, |at| if at < 6.0 { 90.0 } else { 20.0 }), Some(("FELL", 6)));
        assert_eq!(found(40, |at| if at == 30.0 { 90.0 } else { 20.0 }), Some(("SPIKE", 30)));
        assert_eq!(found(100, |at| 100.0 + 5.0 * at), Some(("GROWING", 0)));
    }

    #[test]
    fn hours_of_growth_stand_out_of_two_weeks_of_daily_cycles() {
        let daily = |at: f64| 400.0 + 40.0 * (at / 288.0 * std::f64::consts::TAU).sin();
        assert_eq!(found(4032, daily), None);
        let (shape, from) = found(4032, |at| daily(at) + 15.0 * (at - 3950.0).max(0.0)).unwrap();
        assert!(shape == "ROSE" && (3950..3975).contains(&from), "{shape} {from}");
    }
}
