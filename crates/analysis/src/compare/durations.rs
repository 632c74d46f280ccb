//! Durations in log lines that grew: `GET /cart done in 2.1s`.
//!
//! Without spans they are the only sign of a service that is slow and fails nothing. They include
//! the wait for callees, so every caller's grow too. The origin's grow by the greatest factor,
//! since it had the least to begin with.

use std::borrow::Cow;
use std::cmp::Reverse;

use super::finding::{Finding, Kind};
use super::latency::Slowdown;
use super::scene::Scene;
use super::words;
use cairn_core::facts::Signal;
use cairn_telemetry::index::{Entry, Original, Slot, Template};
use cairn_telemetry::mine::ValueKind;
use cairn_telemetry::record::Record;

/// The index keeps no value by time, so this many records of so many templates are read again.
const SAMPLES: usize = 400;
const TEMPLATES: usize = 32;
/// It takes this many records to tell a slow stretch from a slow few.
const FEWEST_RECORDS: u64 = 40;
/// A template is read only if its slowest hundredth takes this long, and this many times longer
/// than its fastest tenth.
const NOTICEABLE_MILLIS: f64 = 100.0;
const SPREAD: f64 = 5.0;
/// The time may be spent in a callee that logs nothing, so it says less than a self time.
const WEIGHT: f64 = 0.65;

/// A template, with the slot that holds its duration.
struct Timed<'a> {
    template: &'a Template,
    slot: &'a Slot,
    /// The milliseconds in the slot's unit.
    unit: f64,
}

pub fn detect<'a>(scene: &Scene<'a>) -> Vec<Finding<'a>> {
    let index = scene.index;
    let untraced =
        index.templates_of(Signal::Logs, None).filter(|t| !index.has(t.service, Signal::Traces));
    let mut timed: Vec<_> = untraced.filter_map(Timed::of).collect();
    timed.sort_by_key(|timed| Reverse(timed.template.count()));
    timed.truncate(TEMPLATES);

    let sample = |timed: &Timed| {
        let entries = index.entries(timed.template.id).timed();
        let stride = entries.len().div_ceil(SAMPLES).max(1);
        entries.step_by(stride).collect::<Vec<_>>()
    };
    let samples: Vec<_> = timed.iter().map(sample).collect();
    let mut originals = index.read(&samples.concat()).into_iter();
    let found = timed.iter().zip(samples).filter_map(|(timed, entries)| {
        let read = entries.into_iter().zip(originals.by_ref());
        let values = read.filter_map(|(entry, read)| Some((entry, timed.millis(&read.ok()?)?)));
        timed.finding(scene, values.collect())
    });
    follow_the_steepest(found.collect())
}

/// Takes each finding with its growth. Those that waited for a steeper one are marked as following it.
fn follow_the_steepest(mut found: Vec<(Finding, f64)>) -> Vec<Finding> {
    // A proxy also serves much that takes no time at all, which makes its growth look steep.
    let is_proxy =
        |f: &Finding| f.example.is_some_and(|e| words::is_access_line(&e.template().text));
    found.sort_by(|a, b| is_proxy(&a.0).cmp(&is_proxy(&b.0)).then(b.1.total_cmp(&a.1)));
    let mut findings: Vec<Finding> = Vec::new();
    for (mut slow, _) in found {
        let origin = findings.iter().find(|steeper| {
            steeper.holds_at_onset_of(&slow)
                && steeper.severity() >= slow.severity() / 2.0
                && steeper.added_millis >= slow.added_millis.map(|added| added / 3.0)
        });
        if let Some(origin) = origin.map(|f| f.service).filter(|&origin| origin != slow.service) {
            (slow.follows, slow.link) = (Some((origin, 1.0)), Some((slow.service, origin)));
        }
        findings.push(slow);
    }
    findings
}

impl<'a> Timed<'a> {
    fn of(template: &'a Template) -> Option<Self> {
        let is_usual =
            |slot: &&Slot| slot.numbers.count() >= FEWEST_RECORDS.max(template.count() / 2);
        template.slots.iter().filter(is_usual).find_map(|slot| {
            let unit = unit(slot)?;
            let [fast, slow] = [0.1, 0.99].map(|part| slot.numbers.quantile(part) * unit);
            (slow >= NOTICEABLE_MILLIS.max(SPREAD * fast)).then_some(Self { template, slot, unit })
        })
    }

    fn millis(&self, original: &Original) -> Option<f64> {
        let fields =
            original.fields.iter().map(|(name, value)| (Cow::from(name), Cow::from(value)));
        let fields: Vec<_> = fields.collect();
        let record = Record { message: &original.message, fields: &fields, ..Record::default() };
        Some(self.slot.number_in(&record)? * self.unit)
    }

    /// With its growth.
    fn finding(&self, scene: &Scene, values: Vec<(Entry<'a>, f64)>) -> Option<(Finding<'a>, f64)> {
        let (entries, millis): (Vec<_>, Vec<_>) = values.into_iter().unzip();
        let times: Vec<_> = entries.iter().filter_map(|entry| entry.time()).collect();
        let slowdown = Slowdown::find(&scene.clock, &times, &millis)?;
        let (episode, clock) = (&slowdown.episode, &scene.clock);
        let which = if (entries.len() as u64) < self.template.count() { "sampled " } else { "" };
        let what = format!("{which}lines like \"{}\" report", scene.wording(self.template.id));
        let timing = clock.timeliness(episode.spell) * clock.persistence(episode.spell);
        let text = slowdown.describe(&what);
        let finding = Finding {
            digits: episode.digits,
            weight: WEIGHT * slowdown.size() * timing,
            example: episode.hits.first().map(|&n| entries[n]),
            added_millis: Some(slowdown.added_millis()),
            ..Finding::new(Kind::Slow, self.template.service, episode.spell, text)
        };
        Some((finding, slowdown.growth()))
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
        ValueKind::Duration => Some(1.0),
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
