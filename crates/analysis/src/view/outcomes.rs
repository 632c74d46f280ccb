//! How a set of spans or calls fared: failures, latency, and when either got worse.

use super::axis::{Axis, CELLS};
use super::stats::{Excess, Ratio};
use super::words::{self, Clock};
use cairn_core::text;
use cairn_core::time::{Nanos, TimeRange};
use cairn_telemetry::index::{Entry, Spread};

/// Fewer failed or slow calls than this are an anecdote.
const LEAST_CALLS: f64 = 3.0;
/// How many times the usual failure rate, or the usual latency, counts as worse.
const LEAST_FACTOR: f64 = 2.5;
const LEAST_SURPRISE: f64 = 16.0;
/// Nobody notices less.
const LEAST_DELAY_MILLIS: f64 = 20.0;
/// In standard errors. It is high because the slowest of many stretches is tested.
const LEAST_DELAY_ERRORS: f64 = 5.0;
/// So great a share of failures is trouble even if it was always so.
const ALWAYS_FAILING: f64 = 0.25;

/// Takes the spans of all time, so that a narrow period is still judged against what is normal.
pub struct Tally<'a> {
    cells: [Cell<'a>; CELLS],
    /// The cell of the last span, which is nearly always that of the next.
    cell: usize,
    failed: u64,
    weighted: f64,
    weighted_failed: f64,
    millis: Spread,
    first_failed: Option<Entry<'a>>,
    slowest: Option<Entry<'a>>,
}

#[derive(Clone, Copy, Default)]
struct Cell<'a> {
    count: f64,
    failed: f64,
    /// The sum of the durations' logarithms, and of their squares. Failures are left out: a
    /// refusal is quick and a timeout slow, and neither says how the rest fared.
    log: f64,
    log_squared: f64,
    first_failed: Option<Entry<'a>>,
    slowest: Option<Entry<'a>>,
}

/// What the spans of the period show.
pub struct Outcomes<'a> {
    pub count: u64,
    pub failed: u64,
    /// `count` and `failed`, each span counted with its sampling weight.
    pub weighted: f64,
    weighted_failed: f64,
    pub median: f64,
    pub p99: f64,
    pub failing: Option<Worse<'a>>,
    pub slow: Option<Worse<'a>>,
    pub first_failed: Option<Entry<'a>>,
    pub slowest: Option<Entry<'a>>,
}

/// A stretch with a higher failure rate, or a higher typical latency, than the rest of the time.
pub struct Worse<'a> {
    pub from: Nanos,
    pub until: Option<Nanos>,
    pub level: f64,
    pub usual: f64,
    pub example: Entry<'a>,
}

impl Default for Tally<'_> {
    fn default() -> Self {
        let cells = [Cell::default(); CELLS];
        Self {
            cells,
            cell: 0,
            failed: 0,
            weighted: 0.0,
            weighted_failed: 0.0,
            millis: Spread::default(),
            first_failed: None,
            slowest: None,
        }
    }
}

impl<'a> Tally<'a> {
    /// Counts a span, and says whether it lies in the period.
    #[inline]
    pub fn add(&mut self, span: Entry<'a>, failed: bool, axis: &Axis, period: TimeRange) -> bool {
        let (time, millis) = (span.time(), span.millis());
        if let Some(time) = time {
            self.cell = axis.cell_near(time, self.cell);
            let cell = &mut self.cells[self.cell];
            cell.count += 1.0;
            if failed {
                cell.failed += 1.0;
                keep_first(&mut cell.first_failed, Some(span));
            } else {
                let log = log2(millis);
                cell.log += log;
                cell.log_squared += log * log;
                keep_slowest(&mut cell.slowest, Some(span));
            }
        }
        let inside = period.contains(time.unwrap_or(TimeRange::ALL.from));
        if inside {
            self.millis.add(millis);
            self.weighted += span.weight();
            keep_slowest(&mut self.slowest, Some(span));
            if failed {
                self.failed += 1;
                self.weighted_failed += span.weight();
                keep_first(&mut self.first_failed, Some(span));
            }
        }
        inside
    }

    pub fn merge(&mut self, other: &Self) {
        for (cell, other) in self.cells.iter_mut().zip(&other.cells) {
            cell.count += other.count;
            cell.failed += other.failed;
            cell.log += other.log;
            cell.log_squared += other.log_squared;
            keep_first(&mut cell.first_failed, other.first_failed);
            keep_slowest(&mut cell.slowest, other.slowest);
        }
        self.failed += other.failed;
        self.weighted += other.weighted;
        self.weighted_failed += other.weighted_failed;
        self.millis.merge(&other.millis);
        keep_first(&mut self.first_failed, other.first_failed);
        keep_slowest(&mut self.slowest, other.slowest);
    }

    pub fn outcomes(&self, axis: &Axis, period: TimeRange) -> Outcomes<'a> {
        let concerns = |worse: &Worse<'_>| {
            worse.from <= period.to && worse.until.is_none_or(|until| until >= period.from)
        };
        Outcomes {
            count: self.millis.count(),
            failed: self.failed,
            weighted: self.weighted,
            weighted_failed: self.weighted_failed,
            median: self.millis.quantile(0.5),
            p99: self.millis.quantile(0.99),
            failing: self.failing(axis).filter(concerns).filter(|_| self.failed > 0),
            slow: self.slow(axis).filter(concerns),
            first_failed: self.first_failed,
            slowest: self.slowest,
        }
    }

    fn failing(&self, axis: &Axis) -> Option<Worse<'a>> {
        let excess =
            Excess::find(&self.cells.map(|cell| Ratio { sum: cell.failed, of: cell.count }))?;
        let (level, usual) = (excess.inside.mean(), excess.outside.mean());
        let example = self.cells[excess.cells.start].first_failed?;
        let real = excess.inside.sum >= LEAST_CALLS && excess.surprise() >= LEAST_SURPRISE;
        let worse = Worse {
            from: example.time()?,
            until: self.until(&excess, axis),
            level,
            usual,
            example,
        };
        (real && level >= LEAST_FACTOR * usual).then_some(worse)
    }

    fn slow(&self, axis: &Axis) -> Option<Worse<'a>> {
        let excess = Excess::find(
            &self.cells.map(|cell| Ratio { sum: cell.log, of: cell.count - cell.failed }),
        )?;
        let Excess { inside, outside, .. } = excess;
        let squares: f64 = self.cells.iter().map(|cell| cell.log_squared).sum();
        let residue = squares - inside.sum * inside.mean() - outside.sum * outside.mean();
        let variance = residue.max(0.0) / (inside.of + outside.of - 2.0).max(1.0);
        let error = (variance * (1.0 / inside.of + 1.0 / outside.of)).sqrt();
        let real = inside.of.min(outside.of) >= LEAST_CALLS
            && inside.mean() - outside.mean() >= LEAST_DELAY_ERRORS * error;
        let (level, usual) = (exp2(inside.mean()), exp2(outside.mean()));
        // Slow at first and quick ever after is a warm-up or a recovery.
        let has_before = self.cells[..excess.cells.start].iter().any(|cell| cell.count > 0.0);
        let mut example = None;
        self.cells[excess.cells.clone()]
            .iter()
            .for_each(|cell| keep_slowest(&mut example, cell.slowest));
        let (from, until) =
            (self.cells[excess.cells.start].slowest?.time()?, self.until(&excess, axis));
        let worse = Worse { from, until, level, usual, example: example? };
        (real && has_before && level >= LEAST_FACTOR * usual && level - usual >= LEAST_DELAY_MILLIS)
            .then_some(worse)
    }

    /// The end of a stretch, if enough calls came after it to show that it ended.
    fn until(&self, excess: &Excess, axis: &Axis) -> Option<Nanos> {
        let after: f64 = self.cells[excess.cells.end..].iter().map(|cell| cell.count).sum();
        axis.end_before(excess.cells.end).filter(|_| after >= LEAST_CALLS)
    }
}

impl<'a> Outcomes<'a> {
    /// Calls fail beyond the background rate.
    pub fn is_failing(&self) -> bool {
        self.failing.is_some() || (self.failed > 0 && self.failure_share() >= ALWAYS_FAILING)
    }

    fn failure_share(&self) -> f64 {
        self.weighted_failed / self.weighted.max(1.0)
    }

    /// Trouble first, then delay, then stray failures. Everything else scores 0.
    pub fn score(&self) -> f64 {
        let failing = if self.is_failing() { 100.0 + (self.failed as f64).ln() } else { 0.0 };
        let slow = self.slow.as_ref().map_or(0.0, |slow| 50.0 + (slow.level - slow.usual).ln());
        failing + slow + if self.failed > 0 { 20.0 } else { 0.0 }
    }

    /// The failed span that best shows what goes wrong.
    pub fn failure(&self) -> Option<Entry<'a>> {
        self.failing.as_ref().map(|failing| failing.example).or(self.first_failed)
    }

    /// `380 failed (38%)`
    pub fn failures(&self) -> Option<String> {
        let share = text::percent(self.failure_share());
        (self.failed > 0).then(|| {
            format!("{} failed ({share})", words::estimate(self.failed, self.weighted_failed))
        })
    }

    /// `median 12 ms, p99 3 s`
    pub fn latency(&self) -> String {
        match self.count {
            1 => text::millis(self.median),
            _ => format!("median {}, p99 {}", text::millis(self.median), text::millis(self.p99)),
        }
    }

    /// What got worse and when, the error's type, and a trace that shows it.
    pub fn findings(&self, error_type: Option<&str>, clock: Clock) -> Vec<String> {
        let note = |word: &str, worse: &Worse<'_>, write: fn(f64) -> String| {
            let when = clock.since(worse.from, worse.until);
            format!("{word} {when} ({} against {})", write(worse.level), write(worse.usual))
        };
        let slow_example = self.slow.as_ref().map(|slow| slow.example);
        let example =
            if self.is_failing() { self.failure() } else { slow_example.or(self.failure()) };
        let notes = [
            self.failing.as_ref().map(|failing| note("FAILING", failing, text::percent)),
            error_type.map(|name| format!("type {name}")),
            self.slow.as_ref().map(|slow| note("SLOW", slow, text::millis)),
            example.and_then(Entry::trace).map(|trace| format!("trace {}", trace.name())),
        ];
        notes.into_iter().flatten().collect()
    }
}

fn keep_first<'a>(kept: &mut Option<Entry<'a>>, other: Option<Entry<'a>>) {
    if other.is_some_and(|other| kept.is_none_or(|kept| other.time() < kept.time())) {
        *kept = other;
    }
}

fn keep_slowest<'a>(kept: &mut Option<Entry<'a>>, other: Option<Entry<'a>>) {
    if other.is_some_and(|other| kept.is_none_or(|kept| other.millis() > kept.millis())) {
        *kept = other;
    }
}

/// The bits of a float are a logarithm, straight between powers of two, and cost nothing to take.
const MANTISSA: f64 = (1 << 23) as f64;

fn log2(millis: f64) -> f64 {
    f64::from((millis as f32).max(1e-3).to_bits()) / MANTISSA - 127.0
}

fn exp2(log: f64) -> f64 {
    f32::from_bits(((log + 127.0) * MANTISSA) as u32).into()
}
