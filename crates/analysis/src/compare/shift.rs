//! Where a metric left its usual level: by a step, by a long climb, or by a fall to nothing.

use std::ops::Range;

use super::clock::{Spell, seconds_between};
use super::scan::dense_runs;
use super::scene::Scene;
use crate::quantile::{median, quantile};
use cairn_core::time::{Nanos, TimeRange};
use cairn_telemetry::index::Metric;

/// A sample is high this many robust deviations above the median, and this share above it.
const DEVIATIONS: f64 = 5.0;
const LEAST_RISE: f64 = 0.15;
/// At this share of its limit a resource is used up.
pub const FULL: f64 = 0.85;
/// A climb is judged by the medians of this many equal parts of its series.
const CLIMB_PARTS: usize = 6;
/// A series with this many separate spikes, the first of them early, is in the habit of them.
const HABIT_SPIKES: usize = 3;
/// Linux shares out CPU in this many periods a second, and may throttle a container in each.
const CFS_PERIODS: f64 = 10.0;

pub type Point = (Nanos, f64);

pub fn values(points: &[Point]) -> impl Iterator<Item = f64> {
    points.iter().map(|point| point.1)
}

/// The value at which a metric that is a share of some limit is full.
pub fn full_scale(metric: &Metric) -> Option<f64> {
    let name = metric.name.to_lowercase();
    let is_ratio = name.contains("ratio") && !name.contains("ration") || name.contains("utiliz");
    let is_small = || values(&metric.points).all(|value| value <= 1.5);
    match name.contains("percent") || name.ends_with("pct") {
        true => Some(100.0),
        false if metric.rate && name.contains("throttled_periods") => Some(CFS_PERIODS),
        false if metric.rate && name.contains("throttled_seconds") => Some(1.0),
        false => is_ratio.then(|| if is_small() { 1.0 } else { 100.0 }),
    }
}

/// Samples that left the usual level.
pub struct Shift {
    pub samples: Range<usize>,
    pub spell: Spell,
    pub usual: f64,
    pub level: f64,
}

impl Shift {
    /// How many times its usual level it reached.
    pub fn growth(&self) -> f64 {
        self.level / self.usual.max(f64::MIN_POSITIVE)
    }

    fn new(points: &[Point], samples: Range<usize>, usual: f64, level: f64) -> Self {
        let period = TimeRange { from: points[samples.start].0, to: points[samples.end - 1].0 };
        let spell = Spell { period, ongoing: samples.end == points.len() };
        Self { samples, spell, usual, level }
    }
}

/// The early samples: well before the time that was given, because that time may be late.
fn baseline<'p>(scene: &Scene, points: &'p [Point]) -> &'p [Point] {
    let before = scene.clock.at.map_or(points.len(), |at| points.partition_point(|p| p.0 < at));
    &points[..(before * 2 / 3).min(points.len() / 2).max(2).min(points.len())]
}

pub fn rise(scene: &Scene, metric: &Metric) -> Option<Shift> {
    let points = &metric.points[..];
    let baseline = baseline(scene, points);
    let usual = median(values(baseline));
    let deviation = 1.48 * median(values(baseline).map(|value| (value - usual).abs()));
    // A noisy share cannot rise by many deviations, since it stops at its limit.
    let room = full_scale(metric).map_or(f64::INFINITY, |full| FULL * full - usual);
    let limit = usual + (DEVIATIONS * deviation).min(room).max(LEAST_RISE * usual.abs());
    let habit = habit(points, baseline.len(), limit);
    let (usual, limit) = habit.map_or((usual, limit), |peak| (peak, peak * (1.0 + LEAST_RISE)));
    let runs = runs_where(points, |value| value > limit);
    let shifts = runs.iter().filter(|run| run.start > 0);
    let shifts = shifts.map(|run| {
        // A climb began where it left the usual range, well before it crossed the limit.
        let calm = points[..run.start].iter().rposition(|point| point.1 <= (usual + limit) / 2.0);
        let start = calm.filter(|_| run.len() > CLIMB_PARTS).map_or(run.start, |calm| calm + 1);
        let part = match run.len() {
            // Among spikes, only what most samples reach is a level.
            _ if habit.is_some() => 0.5,
            ..=2 => 1.0,
            _ => 0.9,
        };
        Shift::new(points, start..run.end, usual, quantile(values(&points[run.clone()]), part))
    });
    let merit = |shift: &Shift| {
        let lasted = shift.samples.len().min(4) as f64;
        (shift.level - shift.usual) * lasted * timing(scene, points, shift)
    };
    shifts.max_by(|a, b| merit(a).total_cmp(&merit(b)))
}

/// The height of the spikes that a series has in health, as disk writes and throttling do. They
/// are what a rise must beat. The first `early` samples are taken as healthy.
fn habit(points: &[Point], early: usize, limit: f64) -> Option<f64> {
    let peaks = |points: &[Point]| -> Vec<f64> {
        let spikes = points.split(|point| point.1 <= limit).filter(|spike| !spike.is_empty());
        spikes.map(|spike| quantile(values(spike), 1.0)).collect()
    };
    let (early, all) = (peaks(&points[..early]), peaks(points).len());
    (!early.is_empty() && all >= HABIT_SPIKES + usize::from(early.len() < HABIT_SPIKES))
        .then(|| quantile(early, 0.75))
}

/// A series that grows from its first sample to its last has no level to leave.
pub fn climb(points: &[Point]) -> Option<Shift> {
    let part = Some(points.len() / CLIMB_PARTS).filter(|&part| part >= 5)?;
    let levels: Vec<_> = points.rchunks_exact(part).rev().map(|p| median(values(p))).collect();
    let (first, last) = (*levels.first()?, *levels.last()?);
    let least_step = (last - first) / (3 * CLIMB_PARTS) as f64;
    let is_steady = last > first && levels.windows(2).all(|pair| pair[1] - pair[0] > least_step);
    is_steady.then(|| Shift::new(points, 0..points.len(), first, last))
}

/// Readiness that fell to nothing.
pub fn fall(scene: &Scene, points: &[Point]) -> Option<Shift> {
    let usual = Some(median(values(baseline(scene, points)))).filter(|&usual| usual > 0.0)?;
    let runs = runs_where(points, |value| value <= 0.0).into_iter();
    let shifts = runs.filter(|run| run.start > 0).map(|run| Shift::new(points, run, usual, 0.0));
    shifts.max_by(|a, b| timing(scene, points, a).total_cmp(&timing(scene, points, b)))
}

/// The runs of samples of which at least half pass a test.
fn runs_where(points: &[Point], test: impl Fn(f64) -> bool) -> Vec<Range<usize>> {
    let hits: Vec<_> = (0..points.len()).filter(|&n| test(points[n].1)).collect();
    let places: Vec<_> = hits.iter().map(|&n| n as f64).collect();
    let runs = dense_runs(&places, 0.45).into_iter();
    runs.map(|run| hits[run.start]..hits[run.end - 1] + 1).collect()
}

/// A resource that was back to normal before the trouble began belongs to an earlier story.
pub fn timing(scene: &Scene, points: &[Point], shift: &Shift) -> f64 {
    let normal_again = points.get(shift.samples.end).map(|point| point.0);
    let is_over = normal_again.is_some_and(|normal| match scene.clock.at {
        Some(at) => seconds_between(at, normal) < 60.0,
        // Without a time, only a long spell that the records saw too can be what is asked about.
        None => {
            let coverage = &scene.clock.coverage;
            let TimeRange { from, to } = shift.spell.period;
            coverage.seconds() > 0.0 && coverage.elapsed(to) - coverage.elapsed(from) < 180.0
        }
    });
    scene.clock.timeliness(shift.spell) * if is_over { 0.3 } else { 1.0 }
}
