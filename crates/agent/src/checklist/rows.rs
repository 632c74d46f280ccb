//! One rule for each row. An open row names the call that would close it.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use super::Outcome::{Met, NotApplicable, Open, Unclosable};
use super::{Case, Outcome, names, unlisted_gaps};
use crate::chain::callers;
use cairn_core::facts::{Edge, Examined, Facts, Signal};
use cairn_core::text;
use cairn_core::time::TimeRange;
use cairn_session::Evidence;

/// The time that an alert or a person gives may be this far off.
const SLACK_SECONDS: f64 = 300.0;
/// A model is not asked to list more sources than fit in this. The host adds them anyway.
const GAP_LIST_CHARS: usize = 400;

pub(super) fn window_anchored(case: &Case<'_>) -> Outcome {
    let backing = case.backing();
    let is_timeless = backing.and_then(|one| one.root()).is_some_and(|root| root.when.is_none());
    let ranges = case.all_facts().filter_map(|facts| facts.range);
    let held = ranges.chain(case.state.inventory.range).reduce(TimeRange::join);
    let Some(held @ TimeRange { from, to }) = held.filter(|_| !is_timeless) else {
        return NotApplicable("the evidence has no times".into());
    };
    let at = case.state.task.at;
    let incident = at.map_or(held, |at| TimeRange::at(at.into()).widened(SLACK_SECONDS));
    if let Some(at) = at.filter(|_| !held.overlaps(incident)) {
        return Unclosable(format!(
            "the time given is {at:.0}, but the data covers {from:.0} to {to:.0}"
        ));
    }
    let covers = |facts: &Facts| facts.range.is_some_and(|range| range.overlaps(incident));
    if backing.is_some() || case.cited.iter().copied().any(covers) {
        Met("the results cover the incident's time".into())
    } else if case.all_facts().any(covers) {
        Open("no cited result covers the incident's time; cite one that does".into())
    } else {
        Open("no result covers the incident's time; query it".into())
    }
}

pub(super) fn path_closed(case: &Case<'_>, suspect: &str) -> Outcome {
    let backing = case.backing();
    if let Some(backing) = backing.filter(|one| one.reaches_symptom()) {
        return Met(format!(
            "the chain in {} leads from {suspect} to the symptom",
            backing.pointer
        ));
    }
    let known = callers(suspect, &case.state.edges());
    if known.is_empty() {
        return NotApplicable(format!("the telemetry shows no calls to {suspect}"));
    }
    let cited: Vec<_> = case.cited.iter().flat_map(|facts| &facts.edges).collect();
    let measured = callers(suspect, &cited);
    let symptom = case.verdict.map_or("", |verdict| &verdict.symptom);
    let showing: Vec<_> =
        known.into_iter().filter(|caller| text::mentions(symptom, caller)).collect();
    let start = measured.iter().find(|caller| showing.is_empty() || showing.contains(caller));
    match (start, showing.first()) {
        (Some(caller), _) => Met(format!("the calls from {caller} to {suspect} are measured")),
        _ if backing.is_some() => {
            Unclosable(format!("no measured calls lead from {suspect} to the symptom"))
        }
        (None, Some(caller)) => {
            Open(format!("call service_edges() and cite the calls from {caller} to {suspect}"))
        }
        (None, None) => Open(format!("call service_edges(service={suspect}) and cite it")),
    }
}

pub(super) fn origin_named(case: &Case<'_>, suspect: &str) -> Outcome {
    if !case.looked_at(suspect, &[Signal::Logs]) {
        return if case.state.inventory.has(suspect, Signal::Logs) {
            Open(format!("call log_patterns(service={suspect})"))
        } else {
            NotApplicable(format!("there are no logs of {suspect}"))
        };
    }
    let errors = case.all_facts().flat_map(|facts| &facts.errors);
    let errors: Vec<_> = errors.filter(|error| error.service == suspect).collect();
    let said = case.claims().to_lowercase();
    // `java.net.ConnectException` is named by its last part too.
    let is_named = |name: &str| {
        name.rsplit('.').next().is_some_and(|short| said.contains(&short.to_lowercase()))
    };
    match errors.first() {
        Some(error)
            if case.backing().is_none() && !errors.iter().any(|one| is_named(&one.name)) =>
        {
            let example = text::one_line(&error.name, 80);
            Open(format!("name the error type of {suspect} in the cause, such as {example}"))
        }
        _ => Met(format!("the logs of {suspect} were read")),
    }
}

pub(super) fn infrastructure_checked(case: &Case<'_>, suspect: &str) -> Outcome {
    let signals = [Signal::Metrics, Signal::Events];
    let inventory = &case.state.inventory;
    if case.looked_at(suspect, &signals) {
        return Met(format!("the metrics or events of {suspect} were looked at"));
    }
    // The series of the suspect's node or database belongs to another service, or to none.
    let quotes_a_series = |evidence: &Evidence| {
        let cited = case.state.original(evidence.pointer).map(|tracked| &tracked.result.facts);
        cited.is_some_and(
            |facts| matches!(&facts.looked[..], [one] if one.signal == Signal::Metrics),
        )
    };
    if case.verdict.is_some_and(|verdict| verdict.evidence.iter().any(quotes_a_series)) {
        return Met("a series is quoted".into());
    }
    let Some(held) = signals.into_iter().find(|signal| inventory.has(suspect, *signal)) else {
        return NotApplicable(format!("there are no metrics or events of {suspect}"));
    };
    let covers_everyone = |facts: &Facts| match facts.looked[..] {
        [Examined { signal, service: None }] => {
            signals.contains(&signal) && inventory.has(suspect, signal)
        }
        _ => false,
    };
    if case.all_facts().any(covers_everyone) {
        Met("the metrics or events of all services were looked at".into())
    } else {
        Open(format!("call {held}(service={suspect})"))
    }
}

pub(super) fn gaps_honest(case: &Case<'_>) -> Outcome {
    let unlisted = match case.verdict {
        Some(verdict) => unlisted_gaps(case.state, verdict),
        None => case.state.gaps().into_iter().collect(),
    };
    let sources: BTreeSet<_> = unlisted.iter().map(|gap| gap.source.as_str()).collect();
    match Vec::from_iter(sources.iter().copied()).join(", ") {
        _ if sources.is_empty() => Met("every source that failed or is missing is listed".into()),
        list if list.len() > GAP_LIST_CHARS => {
            Unclosable(format!("{} sources were missing or incomplete", sources.len()))
        }
        list => Open(format!(
            "list in the verdict's gaps what was missing or incomplete: {}",
            text::one_line(&list, GAP_LIST_CHARS)
        )),
    }
}

pub(super) fn symptom_is_not_cause(case: &Case<'_>, suspect: &str) -> Outcome {
    if let Some(backing) = case.backing() {
        return Met(format!("in {}, nothing behind {suspect} explains it", backing.pointer));
    }
    let inventory = &case.state.inventory;
    let mut troubled = case.state.edges();
    troubled.retain(|edge| edge.troubled && edge.caller != edge.callee);
    if let Some(Edge { callee, .. }) =
        troubled.iter().find(|edge| edge.caller == suspect && !case.examined(&edge.callee))
    {
        let tool =
            if inventory.has(callee, Signal::Logs) { "log_patterns" } else { "span_patterns" };
        return Open(format!(
            "the calls from {suspect} to {callee} fail or are slow; call {tool}(service={callee})"
        ));
    }
    let fails_its_callers = troubled.iter().any(|edge| edge.callee == suspect);
    let mut others = inventory.services.keys().filter(|service| *service != suspect).peekable();
    if !fails_its_callers
        && relays(case, suspect)
        && others.peek().is_some()
        && !others.any(|other| case.looked_at(other, &[Signal::Logs, Signal::Traces]))
    {
        return Open(format!(
            "{suspect} may only relay a failure; call log_patterns for the service behind it"
        ));
    }
    Met(format!("everything behind {suspect} was examined"))
}

/// Whether the verdict rests on errors that a gateway returns for a failing upstream.
fn relays(case: &Case<'_>, suspect: &str) -> bool {
    static RELAYED: LazyLock<Regex> = LazyLock::new(|| {
        text::pattern(r"(?i)\b(50[234]s?|5xx|upstream|bad gateway|gateway time-?out)\b")
    });
    let Some(verdict) = case.verdict else { return false };
    let symptom = text::mentions(&verdict.symptom, suspect).then_some(&verdict.symptom);
    let mut grounds = verdict
        .evidence
        .iter()
        .map(|evidence| &evidence.quote)
        .chain([&verdict.cause])
        .chain(symptom);
    let is_called = case.state.inventory.edges.iter().any(|edge| edge.callee == suspect);
    !is_called && grounds.any(|text| RELAYED.is_match(text))
}

pub(super) fn recoverable(case: &Case<'_>) -> Outcome {
    if case.notes.is_empty() {
        return Open("write a note with the symptom and the cause".into());
    }
    if let Some(suspect) = case.suspect.as_ref().filter(|suspect| !names(&case.notes, suspect)) {
        return Open(format!("no note names {}; write one with the cause", suspect.service));
    }
    match case.verdict {
        Some(verdict) if !echoes(&case.notes, &verdict.symptom) => {
            Open("no note states the symptom; write one".into())
        }
        Some(verdict) if !echoes(&case.notes, &verdict.cause) => {
            Open("no note states the cause; write one".into())
        }
        _ => Met("the notes hold the symptom and the cause".into()),
    }
}

/// Whether `text` shares a distinctive word, or the stem of one, with `claim`.
pub(super) fn echoes(text: &str, claim: &str) -> bool {
    let (text, claim) = (text.to_lowercase(), claim.to_lowercase());
    let mut words =
        claim.split(|c: char| !c.is_alphanumeric()).filter(|word| is_distinctive(word)).peekable();
    words.peek().is_none()
        || words.any(|word| text.contains(text::prefix(word, 5).trim_end_matches('s')))
}

/// Short and common words, which fit any incident, are not. A status code is.
fn is_distinctive(word: &str) -> bool {
    const COMMON: [&str; 10] =
        ["service", "services", "from", "with", "that", "this", "were", "have", "since", "after"];
    (word.len() > 3 || word.len() == 3 && word.starts_with(|c: char| c.is_ascii_digit()))
        && !COMMON.contains(&word)
}
