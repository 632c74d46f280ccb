//! The error with which a process ended. It needs no baseline and no times.

use std::collections::BTreeMap;

use cairn_core::entity::Entity;
use cairn_core::facts::Signal;
use cairn_core::finding::{Basis, Condition, Impact, Problem, Rule};
use cairn_core::time::{Interval, TimeRange};
use cairn_telemetry::index::{Entry, Template};
use cairn_telemetry::record::Level;

use super::{Observation, Role};
use crate::evidence::vocabulary::{self, Topic};
use crate::evidence::{Evidence, samples};
use crate::thresholds::{FEW, NEAR, STRONG};

/// A process that fails at its start writes at most this many kinds of line as it winds down.
const WINDING_DOWN: usize = 12;

pub fn analyze<'a>(evidence: &Evidence<'a>, earlier: &[Observation<'a>]) -> Vec<Observation<'a>> {
    let mut written = BTreeMap::<&Entity, Vec<&Template>>::new();
    for template in evidence.index.templates_of(Signal::Logs, None) {
        written.entry(evidence.entities.get(template.service)).or_default().push(template);
    }
    let is_down = |entity: &Entity| {
        let violations = earlier.iter().filter(|one| one.entity() == entity);
        (violations.filter_map(|one| one.finding.violation()))
            .any(|violation| violation.rule == Rule::Ready && violation.impact > Impact::Latent)
    };
    let last_errors = written.iter().flat_map(|(entity, templates)| {
        match evidence.entities.is_deployed(entity) {
            true if is_down(entity) => errors_before_the_exit(evidence, templates),
            true => Vec::new(),
            false if vocabulary::is_supervisor(&entity.name) => Vec::new(),
            false => Vec::from_iter(fatal_last_record(evidence, templates)),
        }
    });
    let records: Vec<_> = last_errors.map(|entry| vec![entry]).collect();

    // Of one process's last errors, that which names a cause says most.
    let mut read: Vec<_> =
        records.concat().into_iter().zip(samples::read(evidence.index, &records)).collect();
    read.sort_by_key(|(entry, sample)| {
        let names_a_cause = sample.error.condition.is_some_and(Condition::is_definite);
        (names_a_cause, sample.error.reason.is_some(), entry.failed(), entry.order())
    });
    let best: BTreeMap<_, _> =
        read.into_iter().map(|one| (evidence.entity(one.0.service()), one)).collect();
    let observations = best.into_iter().map(|(entity, (entry, sample))| {
        // A crash loop began when the workload stopped being ready, and not at its latest crash.
        let not_ready = earlier
            .iter()
            .filter(|one| *one.entity() == entity && one.finding.violation().is_some());
        let since =
            not_ready.filter_map(|one| one.finding.since()).min().filter(|_| is_down(&entity));
        let when = entry.time().map(|to| Interval {
            range: TimeRange { from: since.map_or(to, |since| since.min(to)), to },
            ongoing: true,
        });
        let timely = when
            .filter(|_| !is_down(&entity))
            .map_or(1.0, |when| evidence.timeline.timeliness(when));
        let problem = Problem::Stopped { error: sample.error.clone(), count: 1 };
        let found = Observation::new(entity, problem, when, Role::Symptom, STRONG * timely);
        Observation { sample: Some(sample), ..found.on(Basis::Invariant).showing(Some(entry)) }
    });
    observations.collect()
}

/// The last record of each template, the latest first.
fn last_records<'a>(evidence: &Evidence<'a>, templates: &[&Template]) -> Vec<Entry<'a>> {
    let last = |template: &&Template| {
        evidence.index.entries(template.id).get((template.count() as usize).checked_sub(1)?)
    };
    let mut records: Vec<_> = templates.iter().filter_map(last).collect();
    records.sort_by_key(|entry| std::cmp::Reverse(entry.order()));
    records
}

/// The cluster says that the workload is down, so its last errors tell why. Each file counts by
/// itself, since a container that is starting again has its crash in the previous log.
fn errors_before_the_exit<'a>(evidence: &Evidence<'a>, templates: &[&Template]) -> Vec<Entry<'a>> {
    let records = last_records(evidence, templates);
    let mut later = BTreeMap::<&str, usize>::new();
    let is_near_the_end = |entry: &Entry| {
        let count = later.entry(evidence.index.file_of(*entry)).or_default();
        *count += 1;
        *count <= WINDING_DOWN
    };
    let is_error = |entry: &Entry| entry.failed() || entry.error_type().is_some();
    records.into_iter().filter(is_near_the_end).filter(is_error).take(WINDING_DOWN).collect()
}

/// An uncaught exception or a fatal line after which the process does no more work. An error that
/// it survived at other times did not end it, unless it started anew as often.
fn fatal_last_record<'a>(evidence: &Evidence<'a>, templates: &[&Template]) -> Option<Entry<'a>> {
    let records = last_records(evidence, templates);
    let end = records.first()?.time();
    let is_fatal = |entry: &Entry| {
        let template = entry.template();
        template.level == Level::Fatal
            || !template.stack.is_empty() && vocabulary::is_alarming(template)
    };
    let is_work = |template: &Template| {
        !vocabulary::is_alarming(template)
            && template.count() > FEW as u64
            && ![Topic::Stop, Topic::Start].iter().any(|topic| topic.is_in(&template.text))
    };
    let mut tail = records.iter().take(FEW + 1).take_while(|entry| !is_work(entry.template()));
    let fatal = *tail.find(|entry| is_fatal(entry))?;
    let starts = templates.iter().filter(|t| Topic::Start.is_in(&t.text)).map(|t| t.count()).max();
    let is_last = fatal.time().zip(end).is_none_or(|(time, end)| time.seconds_until(end) <= NEAR);
    (is_last && fatal.template().count() <= starts.unwrap_or(0) + 1).then_some(fatal)
}
