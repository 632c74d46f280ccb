//! How a set of spans or calls fared: failures, latency, and when either got worse.

use super::scope::concerns;
use super::words::{self, Clock};
use crate::detect::{self, CallStats, Timeline, is_significant};
use crate::thresholds::{ALWAYS_FAILING, WEAK};
use cairn_core::text;
use cairn_core::time::{Interval, Nanos, TimeRange};
use cairn_telemetry::index::{Count, Entry, EntryId, Index, Latency, Spread, Template};

/// Of more durations than this, every nth is tested for a slowdown.
const MOST_TESTED: usize = 10_000;

/// A span, and whether it or the call that it measures failed. There may be millions.
#[derive(Clone, Copy)]
pub struct Trial {
    /// The start of `TimeRange::ALL` for a span that has none.
    time: Nanos,
    order: u64,
    span: EntryId,
    millis: f32,
    weight: f32,
    failed: bool,
}

impl Trial {
    #[inline]
    pub fn new(span: Entry<'_>, failed: bool) -> Self {
        let (time, order) = (span.time().unwrap_or(TimeRange::ALL.from), span.reading_order());
        let (millis, weight) = (span.millis() as f32, span.weight() as f32);
        Self { time, order, span: span.id(), millis, weight, failed }
    }

    /// By time, and those of one instant as the sources have them.
    pub fn order(&self) -> (Nanos, u64) {
        (self.time, self.order)
    }
}

/// What the spans of a period show.
#[derive(Default)]
pub struct Outcomes<'a> {
    pub count: u64,
    pub failed: u64,
    /// `count` and `failed` in the sources, of which the spans may be a sample.
    pub total: Count,
    pub total_failed: Count,
    is_latency_estimated: bool,
    pub median: f64,
    pub p99: f64,
    pub failing: Option<Worse<'a>>,
    pub slow: Option<Worse<'a>>,
    pub first_failed: Option<Entry<'a>>,
    pub slowest: Option<Entry<'a>>,
}

/// A stretch with a higher failure rate, or a higher latency, than the time before it.
pub struct Worse<'a> {
    interval: Interval,
    pub level: f64,
    pub usual: f64,
    pub example: Entry<'a>,
}

impl<'a> Outcomes<'a> {
    /// Takes the trials of all time in order, so that a narrow period still has a baseline.
    pub fn of(index: &'a Index, trials: &[Trial], timeline: &Timeline, period: TimeRange) -> Self {
        let (mut outcomes, mut millis) = (Self::default(), Spread::default());
        let (mut slowest, mut first_failed) = (None::<&Trial>, None);
        for trial in trials.iter().filter(|trial| period.contains(trial.time)) {
            millis.add(trial.millis.into());
            let share = Count { value: trial.weight.into(), is_exact: trial.weight == 1.0 };
            outcomes.total = outcomes.total + share;
            if slowest.is_none_or(|slowest| trial.millis > slowest.millis) {
                slowest = Some(trial);
            }
            if trial.failed {
                outcomes.failed += 1;
                outcomes.total_failed = outcomes.total_failed + share;
                first_failed.get_or_insert(trial.span);
            }
        }
        let timed = &trials[trials.partition_point(|trial| trial.time == TimeRange::ALL.from)..];
        let concerns = |worse: &Worse<'_>| concerns(worse.interval, period);
        Self {
            count: millis.count(),
            is_latency_estimated: !outcomes.total.is_exact,
            median: millis.quantile(0.5),
            p99: millis.quantile(0.99),
            failing: (outcomes.failed > 0)
                .then(|| failing(index, timed, timeline))
                .flatten()
                .filter(concerns),
            slow: slow(index, timed, timeline).filter(concerns),
            first_failed: first_failed.map(|span| index.entry(span)),
            slowest: slowest.map(|trial| index.entry(trial.span)),
            ..outcomes
        }
    }

    /// With the figures that a source computed for all the spans of a template.
    pub fn counted(mut self, index: &Index, template: &Template, period: TimeRange) -> Self {
        if index.is_partial() {
            self.total = index.count(&[template], period);
            self.total_failed = index.failed_spans(template, period);
        }
        match index.latency(template, period) {
            Some(Latency { median, p99 }) => {
                Self { median, p99, is_latency_estimated: false, ..self }
            }
            None => self,
        }
    }

    /// Calls fail beyond the background rate.
    pub fn is_failing(&self) -> bool {
        self.failing.is_some() || self.failure_share() >= ALWAYS_FAILING
    }

    fn failure_share(&self) -> f64 {
        self.total_failed.value / self.total.value.max(1.0)
    }

    /// Trouble first, then delay, then stray failures. Everything else scores 0.
    pub fn score(&self) -> f64 {
        let failing =
            if self.is_failing() { 100.0 + (self.failed.max(1) as f64).ln() } else { 0.0 };
        let slow = self.slow.as_ref().map_or(0.0, |slow| 50.0 + (slow.level - slow.usual).ln());
        failing + slow + if self.total_failed.value > 0.0 { 20.0 } else { 0.0 }
    }

    /// The failed span that best shows what goes wrong.
    pub fn failure(&self) -> Option<Entry<'a>> {
        self.failing.as_ref().map(|failing| failing.example).or(self.first_failed)
    }

    /// `380 failed (38%)`
    pub fn failures(&self) -> Option<String> {
        let failed = words::count(self.total_failed);
        (self.total_failed.value > 0.0)
            .then(|| format!("{failed} failed ({})", text::percent(self.failure_share())))
    }

    /// `median 12 ms, p99 3 s`
    pub fn latency(&self) -> String {
        let about = if self.is_latency_estimated { "~" } else { "" };
        let [median, p99] = [self.median, self.p99].map(text::millis);
        match self.total.rounded() {
            1 => median,
            _ => format!("median {about}{median}, p99 {about}{p99}"),
        }
    }

    /// What got worse and when, the error's type, and a trace that shows it.
    pub fn findings(&self, error_type: Option<&str>, clock: Clock) -> Vec<String> {
        let note = |word: &str, worse: &Worse<'_>, write: fn(f64) -> String| {
            let when = clock.interval(worse.interval);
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

pub fn stats(trials: &[Trial]) -> CallStats {
    CallStats::of(trials.iter().map(|trial| (trial.failed, trial.millis.into())))
}

fn times(trials: &[Trial]) -> Vec<Nanos> {
    trials.iter().map(|trial| trial.time).collect()
}

fn failing<'a>(index: &'a Index, trials: &[Trial], timeline: &Timeline) -> Option<Worse<'a>> {
    let hits: Vec<usize> = (0..trials.len()).filter(|&n| trials[n].failed).collect();
    let episode = detect::proportion(timeline, &times(trials), &hits)?;
    let during = &trials[*episode.hits.first()?..][..episode.during.trials];
    let before = &trials[..episode.baseline.trials];
    let share = |trials: &[Trial]| {
        let add = |(all, failed), trial: &Trial| {
            let weight = f64::from(trial.weight);
            (all + weight, if trial.failed { failed + weight } else { failed })
        };
        let (all, failed): (f64, f64) = trials.iter().fold((0.0, 0.0), add);
        failed / all
    };
    let (level, usual, example) = (share(during), share(before), index.entry(during.first()?.span));
    (is_significant(episode.significance) && stats(during).is_troubled(&stats(before)))
        .then_some(Worse { interval: episode.interval, level, usual, example })
}

/// Failures are left out: a refusal is quick and a timeout slow, and neither says how the rest fared.
fn slow<'a>(index: &'a Index, trials: &[Trial], timeline: &Timeline) -> Option<Worse<'a>> {
    let succeeded = trials.iter().copied().filter(|trial| !trial.failed);
    let trials: Vec<_> = succeeded.step_by(trials.len() / MOST_TESTED + 1).collect();
    let millis: Vec<f64> = trials.iter().map(|trial| trial.millis.into()).collect();
    let found = detect::slowdown(timeline, &times(&trials), &millis)?;
    let episode = &found.episode;
    let slowest = episode.hits.iter().max_by(|&&a, &&b| millis[a].total_cmp(&millis[b]))?;
    let is_change = !found.is_standing()
        && (is_significant(episode.significance) || found.is_extreme)
        && found.effect(timeline) >= WEAK;
    let (interval, example) = (episode.interval, index.entry(trials[*slowest].span));
    is_change.then_some(Worse { interval, level: found.slow, usual: found.usual, example })
}
