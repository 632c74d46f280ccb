//! How a set of spans or calls fared: failures, latency, and when either got worse.

use super::scope::concerns;
use super::words::{self, Clock};
use crate::detect::{self, CallStats, Timeline, is_significant};
use crate::thresholds::{ALWAYS_FAILING, WEAK};
use cairn_core::text;
use cairn_core::time::{Interval, Nanos, TimeRange};
use cairn_telemetry::index::{Count, Entry, Index, Latency, Spread, Template};

/// Of more durations than this, every nth is tested for a slowdown.
const MOST_TESTED: usize = 10_000;

/// A span, and whether it or the call that it measures failed.
pub type Trial<'a> = (Entry<'a>, bool);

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
    pub fn of(trials: &[Trial<'a>], timeline: &Timeline, period: TimeRange) -> Self {
        let (mut outcomes, mut millis) = (Self::default(), Spread::default());
        for &(span, failed) in trials.iter().filter(|(span, _)| span.is_in(period)) {
            millis.add(span.millis());
            let share = Count { value: span.weight(), is_exact: span.weight() == 1.0 };
            outcomes.total = outcomes.total + share;
            if outcomes.slowest.is_none_or(|slowest| span.millis() > slowest.millis()) {
                outcomes.slowest = Some(span);
            }
            if failed {
                outcomes.failed += 1;
                outcomes.total_failed = outcomes.total_failed + share;
                outcomes.first_failed.get_or_insert(span);
            }
        }
        let timed = &trials[trials.partition_point(|(span, _)| span.time().is_none())..];
        let concerns = |worse: &Worse<'_>| concerns(worse.interval, period);
        Self {
            count: millis.count(),
            is_latency_estimated: !outcomes.total.is_exact,
            median: millis.quantile(0.5),
            p99: millis.quantile(0.99),
            failing: (outcomes.failed > 0)
                .then(|| failing(timed, timeline))
                .flatten()
                .filter(concerns),
            slow: slow(timed, timeline).filter(concerns),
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

pub fn stats(trials: &[Trial<'_>]) -> CallStats {
    CallStats::of(trials.iter().map(|&(span, failed)| (failed, span.millis())))
}

fn times(trials: &[Trial<'_>]) -> Vec<Nanos> {
    trials.iter().filter_map(|(span, _)| span.time()).collect()
}

fn failing<'a>(trials: &[Trial<'a>], timeline: &Timeline) -> Option<Worse<'a>> {
    let hits: Vec<usize> = (0..trials.len()).filter(|&n| trials[n].1).collect();
    let episode = detect::proportion(timeline, &times(trials), &hits)?;
    let during = &trials[*episode.hits.first()?..][..episode.during.trials];
    let before = &trials[..episode.baseline.trials];
    let share = |trials: &[Trial<'_>]| {
        let add = |(all, failed), &(span, has_failed): &Trial<'_>| {
            (all + span.weight(), if has_failed { failed + span.weight() } else { failed })
        };
        let (all, failed): (f64, f64) = trials.iter().fold((0.0, 0.0), add);
        failed / all
    };
    let (level, usual, example) = (share(during), share(before), during.first()?.0);
    (is_significant(episode.significance) && stats(during).is_troubled(&stats(before)))
        .then_some(Worse { interval: episode.interval, level, usual, example })
}

/// Failures are left out: a refusal is quick and a timeout slow, and neither says how the rest fared.
fn slow<'a>(trials: &[Trial<'a>], timeline: &Timeline) -> Option<Worse<'a>> {
    let succeeded = trials.iter().copied().filter(|&(_, failed)| !failed);
    let trials: Vec<_> = succeeded.step_by(trials.len() / MOST_TESTED + 1).collect();
    let millis: Vec<f64> = trials.iter().map(|(span, _)| span.millis()).collect();
    let found = detect::slowdown(timeline, &times(&trials), &millis)?;
    let episode = &found.episode;
    let slowest = episode.hits.iter().max_by(|&&a, &&b| millis[a].total_cmp(&millis[b]))?;
    let is_change = !found.is_standing()
        && (is_significant(episode.significance) || found.is_extreme)
        && found.effect(timeline) >= WEAK;
    let (interval, example) = (episode.interval, trials[*slowest].0);
    is_change.then_some(Worse { interval, level: found.slow, usual: found.usual, example })
}
