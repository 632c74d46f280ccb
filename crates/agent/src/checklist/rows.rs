//! One rule for each row. An open row names the call that would close it.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use jiff::SignedDuration;
use regex::Regex;

use super::{Case, unlisted_gaps};
use cairn_core::facts::{Edge, Facts, Signal};
use cairn_core::text;
use cairn_core::time::TimeRange;
use cairn_session::Status::{Met, NotApplicable, Open};
use cairn_session::{Row, Status};

type Finding = (Status, String);
pub(super) type Rule = fn(&Case<'_>) -> Finding;

pub(super) const ALL: [(Row, Rule); 7] = [
    (Row::WindowAnchored, window_anchored),
    (Row::PathClosed, |case| about_suspect(case, path_closed)),
    (Row::OriginNamed, |case| about_suspect(case, origin_named)),
    (Row::InfrastructureChecked, |case| about_suspect(case, infrastructure_checked)),
    (Row::GapsHonest, gaps_honest),
    (Row::SymptomIsNotCause, |case| about_suspect(case, symptom_is_not_cause)),
    (Row::Recoverable, recoverable),
];

/// The time that an alert or a person gives is about this far off.
const SLACK: SignedDuration = SignedDuration::from_mins(5);

fn about_suspect(case: &Case<'_>, rule: fn(&Case<'_>, &str) -> Finding) -> Finding {
    match (case.suspect, case.verdict) {
        (Some(suspect), _) => rule(case, suspect),
        (None, Some(_)) if case.all_facts().any(|facts| !facts.looked.is_empty()) => {
            (NotApplicable, "the verdict names no suspect".into())
        }
        (None, _) => (Open, "no suspect yet; call changes".into()),
    }
}

fn window_anchored(case: &Case<'_>) -> Finding {
    let (held, at) = (case.state.inventory.range, case.state.task.at);
    let asked = at.map(|at| TimeRange::at(at.into()).widened(SLACK.as_secs_f64()));
    let seen = held.or_else(|| case.all_facts().find_map(|facts| facts.range));
    let Some(incident) = seen.map(|seen| asked.unwrap_or(seen)) else {
        return (NotApplicable, "the telemetry has no times".into());
    };
    if let Some((held, at)) = held.filter(|held| !held.overlaps(incident)).zip(at) {
        let TimeRange { from, to } = held;
        return (
            Open,
            format!("the time given is {at:.0}, but the data covers {from:.0} to {to:.0}"),
        );
    }
    let covers = |facts: &Facts| facts.range.is_some_and(|range| range.overlaps(incident));
    if !case.all_facts().any(covers) {
        (Open, "no result covers the incident's time; call changes".into())
    } else if !case.cited.is_empty() && !case.cited.iter().copied().any(covers) {
        (Open, "the cited results lie outside the incident's time; cite one that covers it".into())
    } else {
        (Met, "the results cover the incident's time".into())
    }
}

fn path_closed(case: &Case<'_>, suspect: &str) -> Finding {
    let known: Vec<_> = case
        .state
        .inventory
        .edges
        .iter()
        .chain(case.all_facts().flat_map(|facts| &facts.edges))
        .collect();
    let callers = upstream(suspect, &known);
    if callers.is_empty() {
        return (NotApplicable, format!("the telemetry shows no calls to {suspect}"));
    }
    let cited: Vec<_> = case.cited.iter().flat_map(|facts| &facts.edges).collect();
    let measured = upstream(suspect, &cited);
    let symptom = case.verdict.map_or("", |verdict| &verdict.symptom);
    let showing: Vec<_> =
        callers.into_iter().filter(|caller| text::mentions(symptom, caller)).collect();
    let start = measured.iter().find(|caller| showing.is_empty() || showing.contains(caller));
    match (start, showing.first()) {
        (Some(caller), _) => (Met, format!("the calls from {caller} to {suspect} are measured")),
        (None, Some(caller)) => {
            (Open, format!("call service_edges() and cite the calls from {caller} to {suspect}"))
        }
        (None, None) => (Open, format!("call service_edges(service={suspect}) and cite it")),
    }
}

/// The services from which `edges` lead to `service`.
fn upstream<'a>(service: &str, edges: &[&'a Edge]) -> BTreeSet<&'a str> {
    let (mut found, mut frontier) = (BTreeSet::new(), vec![service]);
    while let Some(callee) = frontier.pop() {
        for edge in edges.iter().filter(|edge| edge.callee == callee && edge.caller != service) {
            if found.insert(edge.caller.as_str()) {
                frontier.push(&edge.caller);
            }
        }
    }
    found
}

fn origin_named(case: &Case<'_>, suspect: &str) -> Finding {
    if !case.looked_at(suspect, &[Signal::Logs]) {
        return if case.state.inventory.has(suspect, Signal::Logs) {
            (Open, format!("call log_patterns(service={suspect})"))
        } else {
            (NotApplicable, format!("there are no logs of {suspect}"))
        };
    }
    let errors: Vec<_> = case
        .all_facts()
        .flat_map(|facts| &facts.errors)
        .filter(|error| error.service == suspect)
        .collect();
    let said = case
        .verdict
        .map_or(case.notes.clone(), |verdict| format!("{} {}", verdict.symptom, verdict.cause));
    let said = said.to_lowercase();
    // `java.net.ConnectException` is named by its last part too.
    let named = |name: &str| {
        name.rsplit('.').next().is_some_and(|short| said.contains(&short.to_lowercase()))
    };
    match errors.first() {
        Some(error) if !errors.iter().any(|error| named(&error.name)) => (
            Open,
            format!(
                "name the error type of {suspect} in the cause, such as {}",
                text::one_line(&error.name, 80)
            ),
        ),
        _ => (Met, format!("the logs of {suspect} were read")),
    }
}

fn infrastructure_checked(case: &Case<'_>, suspect: &str) -> Finding {
    let signals = [Signal::Metrics, Signal::Events];
    if case.looked_at(suspect, &signals) {
        return (Met, format!("the metrics or events of {suspect} were looked at"));
    }
    let Some(held) = signals.into_iter().find(|signal| case.state.inventory.has(suspect, *signal))
    else {
        return (NotApplicable, format!("there are no metrics or events of {suspect}"));
    };
    let of_everyone = |facts: &Facts| matches!(&facts.looked[..], [look] if look.service.is_none() && signals.contains(&look.signal) && case.state.inventory.has(suspect, look.signal));
    if case.all_facts().any(of_everyone) {
        (Met, "the metrics or events of all services were looked at".into())
    } else {
        (Open, format!("call {held}(service={suspect})"))
    }
}

fn gaps_honest(case: &Case<'_>) -> Finding {
    let unlisted = match case.verdict {
        Some(verdict) => unlisted_gaps(case.state, verdict),
        None => case.state.gaps().into_iter().collect(),
    };
    let sources: BTreeSet<_> = unlisted.iter().map(|gap| gap.source.as_str()).collect();
    if sources.is_empty() {
        return (Met, "nothing that failed or is missing goes unmentioned".into());
    }
    let sources = sources.into_iter().collect::<Vec<_>>().join(", ");
    (
        Open,
        format!(
            "list in the verdict's gaps what was missing or incomplete: {}",
            text::one_line(&sources, 400)
        ),
    )
}

fn symptom_is_not_cause(case: &Case<'_>, suspect: &str) -> Finding {
    let edges =
        case.state.inventory.edges.iter().chain(case.all_facts().flat_map(|facts| &facts.edges));
    let troubled: Vec<_> =
        edges.filter(|edge| edge.troubled && edge.caller != edge.callee).collect();
    if let Some(Edge { callee, .. }) =
        troubled.iter().find(|edge| edge.caller == suspect && !case.examined(&edge.callee))
    {
        let tool = if case.state.inventory.has(callee, Signal::Logs) {
            "log_patterns"
        } else {
            "span_patterns"
        };
        return (
            Open,
            format!(
                "the calls from {suspect} to {callee} fail or are slow; call {tool}(service={callee})"
            ),
        );
    }
    let is_called_in_vain = troubled.iter().any(|edge| edge.callee == suspect);
    let mut others =
        case.state.inventory.services.keys().filter(|service| *service != suspect).peekable();
    if !is_called_in_vain
        && relays(case, suspect)
        && others.peek().is_some()
        && !others.any(|other| case.looked_at(other, &[Signal::Logs, Signal::Traces]))
    {
        return (
            Open,
            format!(
                "{suspect} may only relay a failure; call log_patterns for the service behind it"
            ),
        );
    }
    (Met, format!("nothing behind {suspect} is unexamined"))
}

/// Whether the case against the suspect rests on the errors that a gateway gives for someone else.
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

fn recoverable(case: &Case<'_>) -> Finding {
    if case.notes.is_empty() {
        return (Open, "call note with the symptom and the cause".into());
    }
    if let Some(suspect) = case.suspect.filter(|suspect| !text::mentions(&case.notes, suspect)) {
        return (Open, format!("no note names {suspect}; call note with the cause"));
    }
    match case.verdict {
        Some(verdict) if !echoes(&case.notes, &verdict.symptom) => {
            (Open, "no note states the symptom; call note".into())
        }
        Some(verdict) if !echoes(&case.notes, &verdict.cause) => {
            (Open, "no note states the cause; call note".into())
        }
        _ => (Met, "the notes hold the symptom and the cause".into()),
    }
}

/// Whether `text` shares a telling word, or the stem of one, with `claim`.
pub(super) fn echoes(text: &str, claim: &str) -> bool {
    let (text, claim) = (text.to_lowercase(), claim.to_lowercase());
    let mut words =
        claim.split(|c: char| !c.is_alphanumeric()).filter(|word| is_telling(word)).peekable();
    words.peek().is_none()
        || words.any(|word| text.contains(text::prefix(word, 5).trim_end_matches('s')))
}

/// A word that says something of this incident, and not just of any.
fn is_telling(word: &str) -> bool {
    const ANY_INCIDENT: [&str; 10] =
        ["service", "services", "from", "with", "that", "this", "were", "have", "since", "after"];
    (word.len() > 3 || word.len() == 3 && word.starts_with(|c: char| c.is_ascii_digit()))
        && !ANY_INCIDENT.contains(&word)
}
