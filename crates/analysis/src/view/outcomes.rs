//! How a set of spans or calls fared: failures, latency, and when either got worse.

use super::scope::concerns;
use super::words::{self, Clock};
use crate::detect::{self, CallStats, Timeline, is_significant};
use crate::thresholds::{ALWAYS_FAILING, WEAK};
use cairn_core::text;
use cairn_core::time::{Interval, Nanos, TimeRange};
use cairn_telemetry::index::traffic::{Outcome, Timing, Trial, Trials};
use cairn_telemetry::index::{Count, Entry, Index, Latency, Template};

type Spans<'a> = Trials<'a, Outcome>;

/// What the spans of a period show.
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
    pub fn of(index: &'a Index, all: &Spans<'_>, timeline: &Timeline, period: TimeRange) -> Self {
        let (spans, entry) = (all.within(period), |span: Trial| index.entry(span.record));
        let (failed, millis) = (spans.filter(|span| span.failed), spans.spread(Timing::Whole));
        let timed =
            all.within(TimeRange { from: Nanos(TimeRange::ALL.from.0 + 1), ..TimeRange::ALL });
        let concerns = |worse: &Worse<'_>| concerns(worse.interval, period);
        let (total, longest) = (weight(index, &spans), millis.max());
        Self {
            count: millis.count(),
            failed: failed.len() as u64,
            total,
            total_failed: weight(index, &failed),
            is_latency_estimated: !total.is_exact,
            median: millis.quantile(0.5),
            p99: millis.quantile(0.99),
            failing: (!failed.is_empty())
                .then(|| failing(index, &timed, timeline))
                .flatten()
                .filter(concerns),
            slow: slow(index, &timed, timeline).filter(concerns),
            first_failed: failed.iter().next().map(|(_, span)| entry(span)),
            slowest: spans.long(Timing::Whole, |millis| millis >= longest).next().map(entry),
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

/// How many spans of the sources these stand for.
fn weight(index: &Index, spans: &Spans<'_>) -> Count {
    if !index.is_weighted() {
        return Count::exact(spans.len() as u64);
    }
    let weights = spans.iter().map(|(_, span)| index.entry(span.record).weight());
    weights.map(|value| Count { value, is_exact: value == 1.0 }).sum()
}

fn failing<'a>(index: &'a Index, spans: &Spans<'_>, timeline: &Timeline) -> Option<Worse<'a>> {
    let failed = |span: &Outcome| span.failed;
    let episode = detect::episode(timeline, spans, failed)?;
    let (during, before) = (spans.at(episode.positions()), spans.at(0..episode.baseline.trials));
    let share =
        |spans: &Spans<'_>| weight(index, &spans.filter(failed)).value / weight(index, spans).value;
    let (interval, example) = (episode.interval, index.entry(episode.hits.first()?.record));
    (is_significant(episode.significance)
        && CallStats::among(&during, failed).is_troubled(&CallStats::among(&before, failed)))
    .then(|| Worse { interval, level: share(&during), usual: share(&before), example })
}

/// Failures are left out: a refusal is quick and a timeout slow, and neither says how the rest fared.
fn slow<'a>(index: &'a Index, spans: &Spans<'_>, timeline: &Timeline) -> Option<Worse<'a>> {
    let succeeded = Some(spans.filter(|span| !span.failed));
    let uneven = succeeded.filter(|spans| !detect::is_evenly_slow(spans, Timing::Whole))?;
    let found = detect::slowdown(timeline, &uneven, Timing::Whole)?;
    let (episode, millis) = (&found.episode, |span: &Trial| span.millis(Timing::Whole));
    let slowest = episode.hits.iter().max_by(|a, b| millis(a).total_cmp(&millis(b)))?;
    let is_change = !found.is_standing()
        && (is_significant(episode.significance) || found.is_extreme)
        && found.effect(timeline) >= WEAK;
    let (interval, example) = (episode.interval, index.entry(slowest.record));
    is_change.then_some(Worse { interval, level: found.slow, usual: found.usual, example })
}
