//! What the note on `changes` keeps of the diagnosis, and the verdict that is written from it.

use serde::{Deserialize, Serialize};

use super::agenda;
use super::memory::Memory;
use cairn_core::diagnosis::{Confidence, Diagnosis, Suspect};
use cairn_core::entity::{Entity, EntityKind};
use cairn_core::facts::Signal;
use cairn_core::finding::{Condition, Finding, ProblemKind, Rule};
use cairn_core::text;
use cairn_session::ToolResult;
use cairn_tools::host::{Citation, ConcludeArgs};

const SUSPECTS: usize = 3;
const NEXT_STEPS: usize = 3;

#[derive(Serialize, Deserialize)]
pub struct Case {
    pub cause: String,
    pub symptom: String,
    pub confidence: Confidence,
    /// As `conclude` takes them.
    #[serde(default)]
    pub suspects: Vec<String>,
    #[serde(default)]
    pub next: Vec<String>,
    /// The first suspect's service, and its object.
    pub origin: Option<String>,
    pub object: Option<Entity>,
    /// The signals in which the first suspect's findings show.
    #[serde(default)]
    pub signals: Vec<Signal>,
    /// The template of its first error, and one affected trace.
    pub template: Option<String>,
    pub trace: Option<String>,
    /// Where the symptom shows, if not in the origin.
    pub shows_in: Option<String>,
    /// The second suspect, if there is a case against it.
    pub rival: Option<String>,
    /// The cause is named outright, and is none that a lock in a database brings about.
    #[serde(default)]
    pub rules_out_a_lock: bool,
}

impl Case {
    pub fn of(diagnosis: &Diagnosis, question: &str) -> Self {
        let Diagnosis { confidence, suspects, symptom, .. } = diagnosis;
        let first = suspects.first();
        let findings = || first.into_iter().flat_map(|first| &first.findings);
        let mut signals: Vec<_> = findings().filter_map(signal).collect();
        signals.sort();
        signals.dedup();
        let own_errors = findings().filter(|finding| signal(finding) == Some(Signal::Logs));
        let is_other = |name: &String| first.is_some_and(|first| first.service != *name);
        let rival = suspects.get(1).filter(|second| second.is_strong);
        Self {
            cause: Some(diagnosis.cause())
                .filter(|cause| !cause.is_empty())
                .unwrap_or_else(|| "No cause was found.".to_owned()),
            symptom: symptom.as_ref().map_or_else(|| as_reported(question), as_measured),
            confidence: *confidence,
            suspects: suspects.iter().take(SUSPECTS).map(name).collect(),
            next: diagnosis.next_steps().into_iter().take(NEXT_STEPS).collect(),
            origin: first.map(|first| first.service.clone()),
            object: first.and_then(object).cloned(),
            signals,
            template: own_errors
                .filter(|one| one.error().is_some())
                .find_map(|one| one.pointers.template.clone()),
            trace: findings().chain(symptom).find_map(|finding| finding.pointers.trace.clone()),
            shows_in: symptom.as_ref().map(|symptom| symptom.entity.name.clone()).filter(is_other),
            rival: rival.map(|rival| rival.service.clone()).filter(is_other),
            rules_out_a_lock: diagnosis
                .culprit()
                .and(findings().next())
                .is_some_and(rules_out_a_lock),
        }
    }

    /// The findings to cite, of those that the view has room for.
    pub fn quotes(diagnosis: &Diagnosis, view: &ToolResult) -> Vec<String> {
        let findings: Vec<_> = match diagnosis.culprit() {
            Some(culprit) => culprit.findings.iter().take(1).chain(&diagnosis.symptom).collect(),
            None => diagnosis.suspects.iter().filter_map(|lead| lead.findings.first()).collect(),
        };
        let quotes = findings.into_iter().take(SUSPECTS).map(ToString::to_string);
        let mut quotes: Vec<_> = quotes.filter(|quote| view.shown.contains(quote)).collect();
        if quotes.is_empty() && diagnosis.culprit().is_some() {
            quotes.extend(view.shown.lines().next().map(str::to_owned));
        }
        quotes
    }
}

fn rules_out_a_lock(root: &Finding) -> bool {
    use Condition::{ConnectionLimit, LockWait, PoolExhausted};
    let is_other = |one: Condition| {
        one.is_definite() && !matches!(one, LockWait | PoolExhausted | ConnectionLimit)
    };
    root.violation().is_some_and(|violation| violation.rule != Rule::Ready)
        || root.error().and_then(|error| error.condition).is_some_and(is_other)
}

fn object(suspect: &Suspect) -> Option<&Entity> {
    suspect.object.as_ref().filter(|object| matches!(object.kind, EntityKind::Object(_)))
}

fn name(suspect: &Suspect) -> String {
    object(suspect).map_or_else(|| suspect.service.clone(), ToString::to_string)
}

/// The view of its own entity in which a finding can be seen again.
fn signal(finding: &Finding) -> Option<Signal> {
    use ProblemKind as Kind;
    match finding.kind() {
        Kind::Errors | Kind::NewLine | Kind::LoggedDuration => Some(Signal::Logs),
        Kind::FailedRequests | Kind::SelfTime | Kind::MissingStep | Kind::Delay => {
            Some(Signal::Traces)
        }
        Kind::Metric => Some(Signal::Metrics),
        Kind::Stopped | Kind::Changed => Some(Signal::Events),
        _ => None,
    }
}

fn as_measured(symptom: &Finding) -> String {
    let since = symptom.since().map(|time| format!(", since {}", time.clock()));
    format!("In {}{}: {symptom}.", symptom.entity, since.unwrap_or_default())
}

fn as_reported(question: &str) -> String {
    format!("As reported, not measured: {}", text::one_line(question, 200))
}

/// The host adds the chain, the fix and the timeline from the stored diagnosis.
pub fn verdict(memory: &Memory) -> ConcludeArgs {
    let mut gaps = memory.gaps();
    if memory.has(Signal::Traces) && !memory.has(Signal::Logs) {
        gaps.push("without logs, an early return or a swallowed exception may not show".to_owned());
    }
    let Some(case) = memory.case() else {
        let cause = "Not found. The built-in investigator needs the diagnosis that the tool \
                     `changes` makes, and did not get one.";
        return ConcludeArgs {
            symptom: as_reported(&memory.contents.question),
            cause: cause.to_owned(),
            next: vec!["Give telemetry with --from, or name a model with --model.".to_owned()],
            gaps,
            ..ConcludeArgs::default()
        };
    };
    let mut cause = case.cause.clone();
    if let Some(diagnosis) = memory.diagnosis() {
        let hinted = agenda::hinted_others(memory);
        cause.extend(hinted.iter().map(|service| format!(" {}", standing(diagnosis, service))));
    }
    let mut evidence = evidence(memory, case);
    // A quote that the host does not find would cost the verdict, so the last attempt risks one.
    if memory.contents.refusals > 1 {
        evidence.truncate(1);
    }
    ConcludeArgs {
        symptom: case.symptom.clone(),
        cause,
        suspects: case.suspects.clone(),
        confidence: case.confidence,
        next: case.next.clone(),
        evidence,
        gaps,
        ..ConcludeArgs::default()
    }
}

/// The findings, then a line of each view that bears on them; with no culprit, the errors there are.
fn evidence(memory: &Memory, case: &Case) -> Vec<Citation> {
    let views = agenda::cited(memory, case);
    let views = views.iter().filter_map(|call| memory.notes_on(call).next());
    let mut evidence = Vec::new();
    for note in memory.case_note().into_iter().chain(views) {
        let Some(pointer) = note.result else { continue };
        let cite = |quote: &String| Citation { pointer: pointer.to_string(), quote: quote.clone() };
        evidence.extend(note.kept.quotes().map(cite));
    }
    evidence
}

/// Where a service other than the culprit stands, in one sentence.
pub fn standing(diagnosis: &Diagnosis, service: &str) -> String {
    let is_its = |finding: &&Finding| finding.entity.name == service;
    let suspect = diagnosis.suspects.iter().find(|suspect| suspect.service == service);
    let in_chain = diagnosis.culprit().filter(|_| diagnosis.chain.iter().any(|one| is_its(&one)));
    let effect = diagnosis.explained.iter().find(|effect| is_its(&&effect.finding));
    let origin = in_chain.map(|culprit| &culprit.entity).or(effect.map(|effect| &effect.cause));
    if let Some(origin) = origin.filter(|origin| origin.name != service) {
        format!("{service} only passes on trouble that comes from {origin}.")
    } else if let Some((suspect, root)) = suspect.and_then(|one| Some((one, one.findings.first()?)))
    {
        let rank = if suspect.is_strong { "a further suspect" } else { "only a weak lead" };
        format!("{service} is {rank}: {root}.")
    } else if let Some(finding) = diagnosis.unexplained.iter().find(is_its) {
        format!("{service} changed, but that explains no symptom: {finding}.")
    } else {
        format!("Nothing in {service} stands out.")
    }
}
