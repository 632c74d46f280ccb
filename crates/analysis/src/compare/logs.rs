//! Log statements that are new, or that come far more often than before.
//!
//! Every window has ERROR lines, and some come in bursts all day. What counts is a burst beyond
//! anything that the same statement did at other times.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::backing::Backing;
use super::clock::{Spell, shifted};
use super::failures::{self, many};
use super::finding::{Finding, Kind};
use super::scan::dense_runs;
use super::scene::Scene;
use super::stats::{crowding_digits, log_ramp, ramp};
use super::traffic::RequestId;
use super::words;
use cairn_core::error_words;
use cairn_core::facts::Signal;
use cairn_core::text;
use cairn_core::time::{Nanos, TimeRange};
use cairn_telemetry::index::{Entry, Template, TemplateId};
use cairn_telemetry::mine::ValueKind;
use cairn_telemetry::record::Level;

/// One cause often writes several lines at once, so no burst is taken as shorter than this.
const SHORTEST_SECONDS: f64 = 10.0;
/// This many records make no rate, and are judged by what they say.
const FEW: usize = 3;
/// A line without a level, which only its words mark as an error.
const UNLEVELLED: f64 = 0.8;
/// A warning is by its author's word not yet a failure.
const WARNING: f64 = 0.6;
/// A flood of 404s is more often a scanner than a lost route.
const NOT_FOUND: f64 = 0.4;
/// A line that is filed as information, although its words are of trouble.
const HINT: f64 = 0.5;
/// Processes also stop in every deploy.
const STOP: f64 = 0.45;
/// A new line of no severity shows only that something is different.
const REMARK: f64 = 0.15;
/// A process that stops has said all within this time.
const LAST_WORDS_SECONDS: f64 = 3.0;

pub fn detect<'a>(scene: &Scene<'a>) -> Vec<Finding<'a>> {
    let carriers = carriers(scene);
    let findings = scene.index.templates_of(Signal::Logs, None).filter_map(|template| {
        let carriers = carriers.get(&template.id).map_or(&[][..], Vec::as_slice);
        let records = scene.index.entries(template.id).len();
        let (kind, gravity) = match template.level {
            Level::Error | Level::Fatal => (Kind::Errors, 1.0),
            Level::Warn if is_not_found(template) => (Kind::Errors, NOT_FOUND),
            Level::Warn => (Kind::Errors, WARNING),
            Level::Unknown if !template.error_types.is_empty() => (Kind::Errors, UNLEVELLED),
            _ if words::tells_of_a_stop(&template.text) => (Kind::Restart, STOP),
            _ if records <= FEW && words::tells_of_a_change(&template.text) => {
                (Kind::Deploy, REMARK)
            }
            _ if words::is_alarming(template) => (Kind::Errors, UNLEVELLED),
            _ if records > FEW && hints_at_trouble(scene, template) => (Kind::Errors, HINT),
            _ => (Kind::NewStep, REMARK),
        };
        let in_spans = carriers.iter().filter(|(id, _)| scene.traffic.requests[*id].is_traced());
        let is_traced = records > FEW && in_spans.count() * 5 >= records * 4;
        let mut finding = if is_traced {
            by_request(scene, template, carriers)?
        } else {
            by_time(scene, template, kind)?
        };
        let during = |entry: Entry| entry.time().is_some_and(|t| finding.spell.period.contains(t));
        if finding.witnesses.is_empty() {
            let carried = carriers.iter().filter(|(_, entry)| during(*entry));
            finding.witnesses = carried.map(|&(id, _)| id).collect();
        }
        finding.weight *= gravity;
        finding.error_type = finding.example.and_then(Entry::error_type).map(str::to_owned);
        Some(finding)
    });
    findings.collect()
}

/// Requests in an access log of which most got a 404.
fn is_not_found(template: &Template) -> bool {
    let statuses = template.slots.iter().filter(|slot| slot.kind == ValueKind::Status);
    let mut commonest = statuses.filter_map(|slot| slot.tallies.first());
    words::is_access_line(&template.text) && commonest.any(|status| &*status.value == "404")
}

/// Servers file failed handshakes, waits for locks and slow queries as information.
fn hints_at_trouble(scene: &Scene, template: &Template) -> bool {
    let is_slow_log = text::mentions(&template.text, "slow")
        || Backing::of(scene.index.name(template.service)).is_some()
            && template.slots.iter().any(|slot| slot.kind == ValueKind::Duration);
    // A request's own lines are judged as its steps.
    !scene.index.has(template.service, Signal::Traces)
        && (is_slow_log || error_words::is_alarming(&template.text))
}

/// For each alarming template, its records with the requests that wrote them.
fn carriers<'a>(scene: &Scene<'a>) -> BTreeMap<TemplateId, Vec<(RequestId, Entry<'a>)>> {
    let alarming = scene.index.templates_of(Signal::Logs, None).filter(|t| words::is_alarming(t));
    let mut carriers: BTreeMap<_, _> = alarming.map(|template| (template.id, Vec::new())).collect();
    for (id, request) in scene.traffic.requests.iter().enumerate() {
        for &entry in request.records.iter().filter(|entry| !entry.is_span()) {
            carriers.entry(entry.template().id).and_modify(|carried| carried.push((id, entry)));
        }
    }
    carriers
}

/// Counts against the requests that could have written the line, so that more traffic, or an
/// operation that the baseline never used, is no change.
fn by_request<'a>(
    scene: &Scene<'a>,
    template: &Template,
    carriers: &[(RequestId, Entry<'a>)],
) -> Option<Finding<'a>> {
    let traffic = &scene.traffic;
    let written: BTreeMap<_, _> = carriers.iter().copied().collect();
    let endpoints: BTreeSet<_> =
        written.keys().map(|&id| traffic.requests[id].first().template().id).collect();
    let mut ids: Vec<_> =
        endpoints.iter().filter_map(|id| traffic.endpoints.get(id)).flatten().copied().collect();
    ids.sort_by_key(|&id| traffic.requests[id].time);
    let subject = (Kind::Errors, template.service);
    let episode = scene.episode(&ids, |id| written.contains_key(&id))?;
    let what = format!("requests log lines like \"{}\"", scene.wording(template.id));
    let finding = scene.finding(subject, &episode, |n| ids[n], failures::describe(&what, &episode));
    let example = finding.witnesses.first().map(|id| written[id]);
    Some(Finding { weight: failures::weight(scene, &episode), example, ..finding })
}

/// The best burst of a template's records over time.
fn by_time<'a>(scene: &Scene<'a>, template: &Template, kind: Kind) -> Option<Finding<'a>> {
    let (clock, entries) = (&scene.clock, scene.index.entries(template.id).timed());
    let total = clock.coverage.seconds().max(SHORTEST_SECONDS);
    let is_new = clock.coverage.elapsed(entries.period()?.from) > total / 4.0;
    if kind == Kind::NewStep && !is_new {
        return None;
    }
    let times: Vec<_> = entries.clone().filter_map(Entry::time).collect();
    let places: Vec<_> = times.iter().map(|&time| clock.coverage.elapsed(time)).collect();
    let overall = places.len() as f64 / total;
    let apart: Vec<_> = times
        .iter()
        .zip(&places)
        .map(|(&time, place)| place + clock.coverage.barrier(time))
        .collect();
    let rates = [0.2, 1.1, 2.0, 8.0].map(|more| more * overall);
    let runs = rates.into_iter().flat_map(|rate| dense_runs(&apart, rate));
    let bursts = runs.filter_map(|run| {
        let period = TimeRange { from: times[run.start], to: times[run.end - 1] };
        let seconds = (places[run.end - 1] - places[run.start]).max(SHORTEST_SECONDS);
        let mut digits = crowding_digits(run.len(), places.len() - run.len(), seconds / total);
        let (lead, is_asked_about) = (places[run.start], clock.is_asked_about(period));
        if run.len() > FEW && !is_asked_about {
            // What follows is no baseline for a line that was always there, and then stopped.
            digits = digits.min(crowding_digits(run.len(), run.start, seconds / (lead + seconds)));
        }
        let began = lead > SHORTEST_SECONDS || is_asked_about;
        began.then(|| Burst { spell: clock.spell(period, run.len()), run, seconds, digits })
    });
    let merit = |burst: &Burst| burst.digits * clock.timeliness(burst.spell);
    let burst = bursts.max_by(|a, b| merit(a).total_cmp(&merit(b)))?;

    let (count, usual) = (burst.run.len(), burst.usual(&places, total));
    let size = clock.persistence(burst.spell).max(0.8 * many(count)) * (0.5 + 0.5 * many(count));
    let mut digits = burst.digits - (total / burst.seconds).log10();
    let mut weight = size * log_ramp(count as f64 / usual.max(0.1), (2.0, 0.0), (8.0, 1.0));
    if count == places.len() {
        // A first-ever crash needs no count. But "never before" takes a long look to say.
        let is_death = kind == Kind::Restart && is_last_word(scene, template, times[0]);
        let look = if is_death { 1.0 } else { ramp(places[0], (120.0, 0.0), (600.0, 1.0)) };
        let alone = look * grave(template, kind);
        if alone > weight || digits < 5.0 && alone > 0.3 {
            (digits, weight) = (digits.max(10.0), alone);
        }
    }
    let text = burst.describe(usual, &scene.wording(template.id));
    Some(Finding {
        digits,
        weight: weight * clock.timeliness(burst.spell),
        example: entries.get(burst.run.start),
        ..Finding::new(kind, template.service, burst.spell, text)
    })
}

/// Whether a service logs nothing after `time` while the others go on.
fn is_last_word(scene: &Scene, template: &Template, time: Nanos) -> bool {
    let (index, after) = (scene.index, shifted(time, LAST_WORDS_SECONDS));
    let goes_on = |period: Option<TimeRange>| period.is_some_and(|period| period.to > after);
    let mut own = index.templates_of(Signal::Logs, Some(template.service));
    goes_on(index.period_of(Signal::Logs))
        && !own.any(|t| goes_on(index.entries(t.id).timed().period()))
}

/// From 0 to 1: how much a single record of a template would worry its reader.
fn grave(template: &Template, kind: Kind) -> f64 {
    match template.level {
        _ if matches!(kind, Kind::Restart | Kind::Deploy) => 1.0,
        Level::Fatal => 0.9,
        Level::Error if !template.error_types.is_empty() => 0.65,
        Level::Error => 0.3,
        _ => 0.0,
    }
}

struct Burst {
    run: Range<usize>,
    spell: Spell,
    seconds: f64,
    digits: f64,
}

impl Burst {
    /// The most records that any equally long time outside the burst holds.
    fn usual(&self, places: &[f64], total: f64) -> f64 {
        let sides = [&places[..self.run.start], &places[self.run.end..]];
        let busiest = sides.into_iter().flat_map(|side| {
            let within = |start| side.partition_point(|&p| p <= side[start] + self.seconds) - start;
            (0..side.len()).map(within).collect::<Vec<_>>()
        });
        let outside = (places.len() - self.run.len()) as f64;
        let at_the_mean = outside * self.seconds / (total - self.seconds).max(SHORTEST_SECONDS);
        at_the_mean.max(busiest.max().unwrap_or(0) as f64)
    }

    fn describe(&self, usual: f64, wording: &str) -> String {
        let lines = match self.run.len() {
            1 => format!("the line \"{wording}\""),
            count => {
                let during = text::duration(self.spell.period.seconds());
                format!("{} lines in {during} like \"{wording}\"", text::count(count as u64))
            }
        };
        let before = match usual.ceil() as u64 {
            0 => "none".to_owned(),
            most => format!("at most {} in as long", text::count(most)),
        };
        format!("{lines} (baseline {before})")
    }
}
