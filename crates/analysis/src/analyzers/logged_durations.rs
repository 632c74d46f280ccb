//! Durations in log lines that are long: `GET /cart done in 2.1s`.
//!
//! Without spans they are the only sign of a service that is slow and fails nothing.

use std::borrow::Cow;
use std::cmp::Reverse;

use cairn_core::facts::Signal;
use cairn_core::finding::{Problem, Slowdown};
use cairn_core::time::Nanos;
use cairn_telemetry::index::traffic::{History, Timing};
use cairn_telemetry::index::{Entry, Index, Original, Slot, Template};
use cairn_telemetry::mine::ValueKind;
use cairn_telemetry::record::Record;

use super::request_time::qualify;
use super::{Observation, Role};
use crate::detect;
use crate::evidence::Evidence;
use crate::thresholds::{FEW, LONG_WAIT, MODERATE, NOISE_FLOOR, STRONG};

/// The index keeps no value by time, so this many records of so many templates are read again.
const MOST_RECORDS: usize = 400;
const MOST_TEMPLATES: usize = 32;

/// A template, with the slot that holds its duration.
struct Timed<'a> {
    template: &'a Template,
    slot: &'a Slot,
    /// The milliseconds in the slot's unit.
    unit: f64,
}

pub fn analyze<'a>(evidence: &Evidence<'a>, _: &[Observation<'a>]) -> Vec<Observation<'a>> {
    let index = evidence.index;
    let untraced =
        index.templates_of(Signal::Logs, None).filter(|t| !index.has(t.service, Signal::Traces));
    let mut timed: Vec<_> = untraced.filter_map(Timed::of).collect();
    timed.sort_by_key(|timed| Reverse(timed.template.count()));
    timed.truncate(MOST_TEMPLATES);

    let sample = |timed: &Timed| {
        let entries = index.entries(timed.template.id).timed();
        let stride = entries.len().div_ceil(MOST_RECORDS).max(1);
        entries.step_by(stride).collect::<Vec<_>>()
    };
    let samples: Vec<_> = timed.iter().map(sample).collect();
    let mut originals = index.read(&samples.concat()).into_iter();
    let found = timed.iter().zip(samples).filter_map(|(timed, entries)| {
        let read = entries.into_iter().zip(originals.by_ref());
        let values = read.filter_map(|(entry, read)| Some((entry, timed.millis(&read.ok()?)?)));
        timed.judge(evidence, values.collect())
    });
    found.collect()
}

/// The durations in a template's lines: the first ones from a time on, and the newest.
pub fn logged_millis(index: &Index, template: &Template, from: Nanos) -> Option<Vec<(Nanos, f64)>> {
    /// Enough to span the quiet time that a recovery needs, in a busy service too.
    const NEWEST_RECORDS: usize = 50 * MOST_RECORDS;
    let (timed, entries) = (Timed::of(template)?, index.entries(template.id).since(from));
    let skipped = MOST_RECORDS.max(entries.len().saturating_sub(NEWEST_RECORDS));
    let entries: Vec<_> = entries.clone().take(MOST_RECORDS).chain(entries.skip(skipped)).collect();
    let read = entries.iter().zip(index.read(&entries));
    Some(read.filter_map(|(entry, read)| entry.time().zip(timed.millis(&read.ok()?))).collect())
}

impl<'a> Timed<'a> {
    fn of(template: &'a Template) -> Option<Self> {
        let is_usual = |slot: &&Slot| slot.numbers.count() > (FEW as u64).max(template.count() / 2);
        template.slots.iter().filter(is_usual).find_map(|slot| {
            // A duration that never varies is a setting, such as a timeout or a lifetime.
            let varies =
                slot.numbers.quantile(0.99) > slot.numbers.quantile(0.01) * (1.0 + NOISE_FLOOR);
            let unit = unit(slot).filter(|_| varies)?;
            (slot.numbers.quantile(0.99) * unit >= LONG_WAIT / 2.0).then_some(Self {
                template,
                slot,
                unit,
            })
        })
    }

    fn millis(&self, original: &Original) -> Option<f64> {
        let fields =
            original.fields.iter().map(|(name, value)| (Cow::from(name), Cow::from(value)));
        let fields: Vec<_> = fields.collect();
        let record = Record { message: &original.message, fields: &fields, ..Record::default() };
        Some(self.slot.number_in(&record)? * self.unit)
    }

    fn judge(
        &self,
        evidence: &Evidence<'a>,
        values: Vec<(Entry<'a>, f64)>,
    ) -> Option<Observation<'a>> {
        let (timeline, lines) = (&evidence.timeline, History::of(values.iter().copied()));
        let slow = detect::slowdown(timeline, &lines.trials(), Timing::Whole)?;
        let episode = &slow.episode;
        let problem = Problem::LoggedDuration {
            line: evidence.wording(self.template.id),
            slowdown: Slowdown {
                slow: episode.during,
                estimated: false,
                ..evidence.slowdown(&slow)
            },
            sampled: (values.len() as u64) < self.template.count(),
        };
        let effect = slow.effect(timeline) * timeline.timeliness(episode.interval);
        let entity = evidence.entity(self.template.service);
        let found =
            Observation::new(entity, problem, Some(episode.interval), Role::Symptom, effect);
        let found = found.showing(episode.hits.first().map(|hit| evidence.index.entry(hit.record)));
        // The time may be spent in a callee that logs nothing.
        let specificity = f64::midpoint(MODERATE, STRONG);
        Some(qualify(
            evidence,
            &slow,
            Observation { significance: episode.significance, specificity, ..found },
        ))
    }
}

/// The milliseconds in a slot's unit, if it holds how long something took.
fn unit(slot: &Slot) -> Option<f64> {
    let name = slot.name.to_lowercase();
    let ends = |ends: &[&str]| ends.iter().any(|end| name.ends_with(end));
    let is_named =
        ["duration", "latency", "elapsed", "took"].iter().any(|word| name.contains(word))
            || ends(&["time", "time_ms", "timems"]) && !ends(&["uptime", "lifetime"])
            || name == "rt";
    match slot.kind {
        ValueKind::Duration => {
            Some(1.0).filter(|_| !["age", "uptime", "ttl", "interval"].contains(&name.as_str()))
        }
        ValueKind::Number if !is_named => None,
        ValueKind::Number if ends(&["ms", "millis"]) => Some(1.0),
        ValueKind::Number if ends(&["us", "micros"]) => Some(1e-3),
        ValueKind::Number if ends(&["ns", "nanos"]) => Some(1e-6),
        // Where the name gives no unit, a usual request takes less than 1 only in seconds.
        ValueKind::Number
            if ends(&["_s", "sec", "seconds"]) || slot.numbers.quantile(0.25) < 1.0 =>
        {
            Some(1e3)
        }
        ValueKind::Number => Some(1.0),
        _ => None,
    }
}
