//! Where in the logs a piece of evidence stands.

use super::target::{self, Target};
use cairn_core::diagnosis::Diagnosis;
use cairn_core::facts::Signal;
use cairn_core::finding::Finding;
use cairn_core::text;
use cairn_core::time::Nanos;
use cairn_session::{Evidence, State};
use cairn_tools::telemetry::browse::{Browse, LogFilter, Place};

/// A quote may run past the end of the record's own text, so its start is searched for.
const QUOTE_BYTES: usize = 60;

/// Where the trouble began, or else the newest records.
pub fn onset(state: &State) -> Browse {
    let measured = diagnoses(state).find_map(|diagnosis| Some(diagnosis.incident?.range.from));
    at(measured.or(state.task.at.map(Nanos::from)))
}

/// The place of the finding, record, template or service that a line of the screen names.
pub fn line(line: &str, state: &State) -> Option<Browse> {
    let links = target::links(line, state);
    let named = |is_wanted: fn(&Target) -> bool| {
        links
            .iter()
            .map(|(_, target)| target)
            .filter(|target| is_wanted(target))
            .find_map(of_target)
    };
    let of_finding = || {
        let found = diagnoses(state).flat_map(findings).find(|one| line.contains(&one.to_string()));
        found.map(|found| finding(found, state))
    };
    let of_service = || {
        let mut names = state.inventory.services.keys();
        let name = names.find(|name| has_records(name, state) && text::mentions(line, name))?;
        Some(of_service(name, onset(state)))
    };
    named(|target| matches!(target, Target::Record(_)))
        .or_else(of_finding)
        .or_else(|| named(|_| true))
        .or_else(of_service)
}

/// The line that holds the quote may name its record. Otherwise the records are searched for it.
pub fn quote(Evidence { pointer, quote }: &Evidence, state: &State) -> Browse {
    let start = quote.trim().lines().next().unwrap_or_default();
    let shown = state.result(*pointer).map_or("", |tracked| &tracked.result.shown);
    let whole = shown.lines().find(|line| line.contains(start)).unwrap_or(start);
    line(whole, state).unwrap_or_else(|| Browse::searching(text::prefix(start, QUOTE_BYTES)))
}

pub fn of_target(target: &Target) -> Option<Browse> {
    match target {
        Target::Record(pointer) => Some(Browse::at(Place::Record(pointer.parse().ok()?, None))),
        Target::Details(pointer) => Some(Browse::at(Place::Record(*pointer, None))),
        Target::Template(id) => Some(Browse {
            filter: LogFilter { template: Some(id.clone()), ..LogFilter::default() },
            ..Browse::at(Place::Row(0))
        }),
        Target::Trace(id) => Some(Browse::searching(id)),
        _ => None,
    }
}

fn finding(finding: &Finding, state: &State) -> Browse {
    let record = finding.pointers.record.clone().map(Target::Record);
    let mut examples =
        record.into_iter().chain(finding.pointers.template.clone().map(Target::Template));
    examples.find_map(|example| of_target(&example)).unwrap_or_else(|| {
        let (name, since) = (&finding.entity.name, at(finding.since()));
        if has_records(name, state) { of_service(name, since) } else { since }
    })
}

fn at(time: Option<Nanos>) -> Browse {
    Browse::at(time.map_or(Place::End, |time| Place::Time(time.to_string())))
}

fn of_service(name: &str, browse: Browse) -> Browse {
    Browse {
        filter: LogFilter { services: vec![name.to_owned()], ..LogFilter::default() },
        ..browse
    }
}

fn has_records(service: &str, state: &State) -> bool {
    [Signal::Logs, Signal::Traces, Signal::Events]
        .iter()
        .any(|&one| state.inventory.has(service, one))
}

/// The newest first.
fn diagnoses(state: &State) -> impl Iterator<Item = &Diagnosis> {
    state.results.iter().rev().filter_map(|tracked| tracked.result.facts.diagnosis.as_deref())
}

fn findings(diagnosis: &Diagnosis) -> impl Iterator<Item = &Finding> {
    let Diagnosis { chain, suspects, symptom, preceding, explained, unexplained, .. } = diagnosis;
    let own = suspects.iter().flat_map(|suspect| &suspect.findings);
    let effects = explained.iter().map(|effect| &effect.finding);
    chain.iter().chain(own).chain(symptom).chain(preceding).chain(effects).chain(unexplained)
}
