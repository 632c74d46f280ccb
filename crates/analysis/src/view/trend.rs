//! Finds how a series departs from its own beginning: a step, a trend or a spike.

use std::fmt;
use std::ops::Range;

use super::stats;
use crate::quantile::{median, quantile};
use cairn_core::time::{Nanos, TimeRange};

type Point = (Nanos, f64);

/// With fewer points, nothing can be called normal.
pub const LEAST_POINTS: usize = 5;
/// A point departs if it is this many deviations from the usual level,
const DEPARTS: f64 = 3.0;
/// and a change must reach this many. A short one must reach twice as many.
const STANDS_OUT: f64 = 5.0;
/// However quiet a series is, a smaller relative change explains no incident.
const LEAST_CHANGE: f64 = 0.2;
/// A change of at most this many points is a spike or a dip.
const SHORT: usize = 2;
/// A series that leaves zero has no factor; it ranks like one that grew this many times.
const GREATEST_FACTOR: f64 = 30.0;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    Rose,
    Fell,
    Growing,
    Falling,
    Spike,
    Dip,
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_uppercase())
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Change {
    pub shape: Shape,
    pub from: Nanos,
    pub until: Option<Nanos>,
    pub usual: f64,
    pub level: f64,
    /// The furthest that it went.
    pub extreme: f64,
    /// How many earlier and later points went about as far.
    pub before: usize,
    pub after: usize,
    pub strength: f64,
}

/// The strongest change within the period. What is usual comes from the start of the whole series.
pub fn change(points: &[Point], period: TimeRange) -> Option<Change> {
    if points.len() < LEAST_POINTS {
        return None;
    }
    let usual = Usual::of(points);
    let searched = points.partition_point(|point| point.0 < period.from)
        ..points.partition_point(|point| point.0 <= period.to);
    let changes =
        [1.0, -1.0].into_iter().filter_map(|sign| usual.departure(points, searched.clone(), sign));
    changes.max_by(|a, b| a.strength.total_cmp(&b.strength))
}

struct Usual {
    level: f64,
    deviation: f64,
}

impl Usual {
    fn of(points: &[Point]) -> Self {
        let start = || values(&points[..(points.len() / 4).max(3)]);
        let level = median(start());
        // Three robust estimates of a standard deviation. The range takes in a daily cycle, and
        // the steps a series that is calm only at its start.
        let scatter = 1.48 * median(start().map(|value| (value - level).abs()));
        let range = if start().len() < 20 {
            0.0
        } else {
            quantile(start(), 0.98) - quantile(start(), 0.02)
        };
        let jitter = 1.05 * median(points.windows(2).map(|pair| (pair[1].1 - pair[0].1).abs()));
        let deviation =
            [scatter, range / 4.0, jitter, level.abs() / 100.0].into_iter().fold(1e-12, f64::max);
        Self { level, deviation }
    }

    fn departure(&self, points: &[Point], searched: Range<usize>, sign: f64) -> Option<Change> {
        let away = |value: f64| sign * (value - self.level) / self.deviation;
        // Capped, so that one wild point cannot outweigh a lasting change.
        let weights = values(points.get(searched.clone())?)
            .map(|value| (away(value) - DEPARTS).clamp(-DEPARTS, 3.0 * DEPARTS));
        let run = stats::best_run(weights)?;
        let run = searched.start + run.start..searched.start + run.end;
        let inside = &points[run.clone()];
        let extreme = values(inside).max_by(|&a, &b| away(a).total_cmp(&away(b)))?;
        // One quiet point at the end of a long, uneven run does not show that it is over.
        let until = points
            .get(run.end)
            .filter(|_| run.end + inside.len() / 30 < searched.end)
            .map(|point| point.0);
        let pick = |up, down| if sign > 0.0 { up } else { down };

        let (shape, start, level) = if inside.len() <= SHORT && until.is_some() {
            (pick(Shape::Spike, Shape::Dip), run.start, extreme)
        } else if let Some(level) = ramp(inside, away) {
            let start = points[..run.start].iter().rposition(|point| away(point.1) <= 0.0);
            (pick(Shape::Growing, Shape::Falling), start.unwrap_or(0), level)
        } else {
            let start = points[..run.start].iter().rposition(|point| away(point.1) <= DEPARTS);
            (
                pick(Shape::Rose, Shape::Fell),
                start.map_or(0, |start| start + 1),
                median(values(inside)),
            )
        };
        let (small, large) = (level.abs().min(self.level.abs()), level.abs().max(self.level.abs()));
        let needed = if inside.len() <= SHORT { 2.0 * STANDS_OUT } else { STANDS_OUT };
        if away(level) < needed || (level - self.level).abs() < LEAST_CHANGE * small {
            return None;
        }
        let factor = (large / small).clamp(1.0 + LEAST_CHANGE, GREATEST_FACTOR);
        let weight = if until.is_none() { 1.5 } else { 1.0 } * if sign > 0.0 { 1.0 } else { 0.6 };
        let as_far = |points: &[Point]| {
            values(points).filter(|&value| away(value) > 0.75 * away(level)).count()
        };
        let (before, after) = (as_far(&points[..start]), as_far(&points[run.end..]));
        let weight = weight / (1.0 + before as f64 / inside.len() as f64);
        let strength = factor.ln()
            * away(level).min(100.0).ln()
            * (inside.len().min(6) as f64).sqrt()
            * weight;
        let change = Change {
            shape,
            from: points[start].0,
            until,
            usual: self.level,
            level,
            extreme,
            before,
            after,
            strength,
        };
        Some(match until {
            // What is unusual is the very beginning: the series changed away from it.
            Some(from) if start == 0 => Change {
                shape: pick(Shape::Fell, Shape::Rose),
                from,
                until: None,
                usual: level,
                level: self.level,
                extreme: self.level,
                before: 0,
                after: 0,
                strength: strength / 4.0,
            },
            _ => change,
        })
    }
}

/// The level that the points reach, if they climb all the way there.
fn ramp(points: &[Point], away: impl Fn(f64) -> f64) -> Option<f64> {
    let peak =
        (0..points.len()).max_by(|&a, &b| away(points[a].1).total_cmp(&away(points[b].1)))?;
    // A leak often ends in a restart, so only the way up to the peak must climb.
    let climb = Some(&points[..=peak]).filter(|climb| climb.len() >= 6)?;
    let seconds = |point: &Point| TimeRange { from: points[0].0, to: point.0 }.seconds();
    if seconds(&points[peak]) * 2.0 < seconds(points.last()?) {
        return None;
    }
    // By time, since recent points are often closer together than old ones.
    let third = |third: f64| {
        climb.partition_point(|point| seconds(point) * 3.0 < third * seconds(&points[peak]))
    };
    let parts = [0..third(1.0), third(1.0)..third(2.0), third(2.0)..climb.len()];
    let [early, middle, late] = parts.map(|part| away(median(values(&climb[part]))));
    let steady_climb = (middle - early).min(late - middle) > late / 10.0;
    steady_climb.then_some(points[peak].1)
}

fn values(points: &[Point]) -> impl ExactSizeIterator<Item = f64> {
    points.iter().map(|point| point.1)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The shape, first point and last point of the change in a series with a little jitter.
    fn found(count: i64, value: impl Fn(f64) -> f64) -> Option<(Shape, i64, Option<i64>)> {
        let jitter = |point: i64| (point * 7919 % 13) as f64 / 13.0;
        let points: Vec<Point> =
            (0..count).map(|at| (Nanos(at), value(at as f64) + jitter(at))).collect();
        change(&points, TimeRange::ALL)
            .map(|change| (change.shape, change.from.0, change.until.map(|until| until.0)))
    }

    #[test]
    fn steps_and_spikes_are_placed_exactly() {
        assert_eq!(
            found(40, |at| if at >= 25.0 { 90.0 } else { 20.0 }),
            Some((Shape::Rose, 25, None))
        );
        assert_eq!(
            found(40, |at| if at < 3.0 { 90.0 } else { 20.0 }),
            Some((Shape::Fell, 3, None))
        );
        assert_eq!(
            found(40, |at| if at == 30.0 { 90.0 } else { 20.0 }),
            Some((Shape::Spike, 30, Some(31)))
        );
    }

    #[test]
    fn hours_of_growth_stand_out_of_two_weeks_of_daily_cycles() {
        let daily = |at: f64| 400.0 + 40.0 * (at / 288.0 * std::f64::consts::TAU).sin();
        assert_eq!(found(4032, daily), None);
        let (shape, from, until) =
            found(4032, |at| daily(at) + 15.0 * (at - 3950.0).max(0.0)).unwrap();
        assert_eq!((shape, until), (Shape::Growing, None));
        assert!((3940..3960).contains(&from), "{from}");
    }

    #[test]
    fn growth_from_the_first_point_is_found() {
        assert_eq!(found(100, |at| 100.0 + 5.0 * at).map(|found| found.0), Some(Shape::Growing));
    }
}
