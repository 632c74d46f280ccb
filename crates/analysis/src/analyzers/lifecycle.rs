//! Deploys, reloads, stops and kills, from events and from log lines.
//!
//! The platform's word that a process was killed needs no statistics. A deploy or an orderly stop
//! is different: nearly all are harmless, so each is only a trigger.

use cairn_core::facts::Signal;
use cairn_core::finding::{Basis, Problem};
use cairn_core::text;
use cairn_core::time::{Interval, Nanos, TimeRange};
use cairn_telemetry::index::{Entry, Template};

use super::{Observation, Role};
use crate::evidence::hosts::Hosts;
use crate::evidence::vocabulary::{self, Topic};
use crate::evidence::{Evidence, samples};
use crate::thresholds::{FAINT, FEW, MANY, NEAR, RELATED, STRONG, SUGGESTIVE, WEAK};

/// The raw text is read for the timeliest this many.
const MOST_READ: usize = 100;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Sort {
    Change,
    Stop,
    /// A failed probe, mount or pull, which every start of a pod may bring.
    Warning,
    Kill,
}

/// Like records that follow each other closely, as in a crash loop.
struct Group<'a> {
    sort: Sort,
    first: Entry<'a>,
    count: usize,
    when: Option<Interval>,
    effect: f64,
}

pub fn analyze<'a>(evidence: &Evidence<'a>, _: &[Observation<'a>]) -> Vec<Observation<'a>> {
    let mut groups: Vec<_> =
        evidence.index.templates().iter().filter_map(|t| timeliest_group(evidence, t)).collect();
    groups.sort_by(|a, b| b.effect.total_cmp(&a.effect));
    groups.truncate(MOST_READ);
    let records: Vec<_> = groups.iter().map(|group| vec![group.first]).collect();
    let hosts = std::cell::LazyCell::new(|| Hosts::of(evidence));

    let read = groups.iter().zip(samples::read(evidence.index, &records));
    let observations = read.filter_map(|(group, sample)| {
        if group.sort == Sort::Warning && groups.iter().any(|change| is_start_up(change, group)) {
            return None;
        }
        // What a supervisor says of a process counts against that process.
        let writer = evidence.entity(group.first.service());
        let subject = match vocabulary::is_supervisor(&writer.name) {
            true => hosts.subject(&writer, &sample.texts[0]),
            false => None,
        };
        let (error, count) = (sample.error, group.count as u64);
        let (problem, role) = match group.sort {
            Sort::Change => (Problem::Changed { message: error.message, count }, Role::Trigger),
            Sort::Stop => (Problem::Stopped { error, count }, Role::Trigger),
            Sort::Warning => (Problem::Stopped { error, count }, Role::Fault),
            Sort::Kill => (Problem::Stopped { error, count }, Role::Symptom),
        };
        let basis = if group.sort == Sort::Kill { Basis::Invariant } else { Basis::Change };
        let found =
            Observation::new(subject.unwrap_or(writer), problem, group.when, role, group.effect);
        Some(found.on(basis).showing(Some(group.first)))
    });
    observations.collect()
}

/// A new pod fails its probes until it is up. That is trouble only if it goes on.
fn is_start_up(change: &Group, warning: &Group) -> bool {
    (change.sort, change.first.service()) == (Sort::Change, warning.first.service())
        && change.when.zip(warning.when).is_some_and(|(change, warning)| {
            change.range.from <= warning.range.from
                && change.range.to.seconds_until(warning.range.to) <= NEAR / 2.0
        })
}

fn classify(evidence: &Evidence, template: &Template) -> Option<Sort> {
    let (text, entity) = (&template.text, evidence.entities.get(template.service));
    let is_event = template.signal == Signal::Events;
    let is_report = is_event || vocabulary::is_supervisor(&entity.name);
    // Kubernetes files the kill after a failed liveness probe as a normal event.
    let is_alarming = vocabulary::is_alarming(template) || text::mentions(text, "failed");
    let is_kill =
        Topic::Crash.is_in(text) || is_event && is_alarming && text::mentions(text, "killing");
    match () {
        _ if template.signal == Signal::Traces || is_alarming && !is_report => None,
        // The cluster's present state tells which of its events still matter.
        _ if is_event && (is_alarming || is_kill) && evidence.entities.is_deployed(entity) => None,
        _ if is_report && is_kill => Some(Sort::Kill),
        _ if is_event && is_alarming => Some(Sort::Warning),
        _ if !is_event && template.count() > MANY as u64 => None,
        _ if Topic::Stop.is_in(text) => Some(Sort::Stop),
        _ => Topic::Change.is_in(text).then_some(Sort::Change),
    }
}

fn timeliest_group<'a>(evidence: &Evidence<'a>, template: &Template) -> Option<Group<'a>> {
    let sort = classify(evidence, template)?;
    let entries = evidence.index.entries(template.id);
    // Each group as the position of its first record, their number, and its last time. Records
    // without a time come first, and are close to any.
    let untimed = entries.len() - entries.timed().len();
    let mut groups = Vec::from_iter((untimed > 0).then_some((0, untimed, None)));
    for (time, position) in entries.times().zip(untimed..) {
        let is_close =
            |last: Option<Nanos>| last.is_none_or(|at| at.seconds_until(time) <= RELATED);
        match groups.last_mut() {
            Some((_, count, last)) if is_close(*last) => (*count, *last) = (*count + 1, Some(time)),
            _ => groups.push((position, 1, Some(time))),
        }
    }
    let weight = match sort {
        Sort::Change => FAINT,
        Sort::Stop | Sort::Warning => WEAK,
        // What happens every day is no news.
        Sort::Kill if groups.len() > FEW => SUGGESTIVE,
        Sort::Kill => STRONG,
    };
    let group = |&(position, count, last): &(usize, usize, Option<Nanos>)| {
        let first = entries.get(position)?;
        let range = first.time().zip(last).map(|(from, to)| TimeRange { from, to });
        let when = range.map(|range| Interval { range, ongoing: false });
        let effect = weight * when.map_or(1.0, |when| evidence.timeline.timeliness(when));
        // A line that is written again and again is routine, whatever its words.
        let is_routine = template.signal == Signal::Logs && sort != Sort::Kill && count > 2 * FEW;
        (!is_routine).then_some(Group { sort, first, count, when, effect })
    };
    groups.iter().filter_map(group).max_by(|a, b| a.effect.total_cmp(&b.effect))
}
