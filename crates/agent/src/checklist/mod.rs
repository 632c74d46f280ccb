//! The seven rows, computed from the session's events and never from what the model claims.

mod cluster;
mod rows;

use std::cmp::Reverse;

use super::diagnosed::{self, Diagnosed};
use cairn_core::facts::{Facts, Gap, Signal};
use cairn_core::text;
use cairn_session::{Check, Checklist, Confidence, Row, State, Status, Suspect, Verdict};

/// How a row stands, and why.
pub(super) enum Outcome {
    Met(String),
    NotApplicable(String),
    /// The text says what would close it.
    Open(String),
    /// Open, and no call can close it. It lowers the confidence, but sends no verdict back.
    Unclosable(String),
}

impl Outcome {
    pub fn is_open(&self) -> bool {
        matches!(self, Self::Open(_) | Self::Unclosable(_))
    }
}

/// The checklist for a verdict or, before there is one, for the likeliest suspect so far.
pub(super) fn assess(state: &State, verdict: Option<&Verdict>) -> Checklist {
    let check = |(row, outcome)| {
        let (status, detail) = match outcome {
            Outcome::Met(detail) => (Status::Met, detail),
            Outcome::NotApplicable(detail) => (Status::NotApplicable, detail),
            Outcome::Open(detail) | Outcome::Unclosable(detail) => (Status::Open, detail),
        };
        Check { row, status, detail }
    };
    Checklist(evaluate(state, verdict).into_iter().map(check).collect())
}

pub(super) fn evaluate(state: &State, verdict: Option<&Verdict>) -> Vec<(Row, Outcome)> {
    if !state.settings.plan {
        return Vec::new();
    }
    let case = &Case::new(state, verdict);
    let [first, second, fourth] = match case.diagnosed.and_then(|one| one.violation()) {
        Some(violation) => [
            (Row::ObjectRead, cluster::object_read(case)),
            (Row::ImpactShown, cluster::impact_shown(case, violation)),
            (Row::SettingNamed, cluster::setting_named(case, violation)),
        ],
        None => [
            (Row::WindowAnchored, rows::window_anchored(case)),
            (Row::PathClosed, case.about_cause(rows::path_closed)),
            (Row::InfrastructureChecked, case.about_suspect(rows::infrastructure_checked)),
        ],
    };
    vec![
        first,
        second,
        (Row::OriginNamed, case.about_cause(rows::origin_named)),
        fourth,
        (Row::GapsHonest, rows::gaps_honest(case)),
        (Row::SymptomIsNotCause, case.about_cause(rows::symptom_is_not_cause)),
        (Row::Recoverable, rows::recoverable(case)),
    ]
}

/// Whether `text` names the verdict's first suspect, and echoes its symptom and its cause.
pub fn restates(text: &str, verdict: &Verdict) -> bool {
    verdict.suspects.first().is_none_or(|suspect| names(text, suspect))
        && rows::echoes(text, &verdict.symptom)
        && rows::echoes(text, &verdict.cause)
}

fn names(text: &str, suspect: &Suspect) -> bool {
    suspect.object.iter().chain([&suspect.service]).any(|name| text::mentions(text, name))
}

/// The known gaps whose source the verdict does not name.
pub(super) fn unlisted_gaps<'a>(state: &'a State, verdict: &Verdict) -> Vec<&'a Gap> {
    state.gaps().into_iter().filter(|gap| !gaps_mention(verdict, &gap.source)).collect()
}

/// Whether the verdict's gaps hold this word, in the singular or the plural.
pub(super) fn gaps_mention(verdict: &Verdict, word: &str) -> bool {
    let singular = word.strip_suffix('s').unwrap_or(word);
    let forms = [singular, &format!("{singular}s")];
    verdict.gaps.iter().any(|gap| forms.iter().any(|form| text::mentions(gap, form)))
}

/// The suspects of the latest diagnosis. Without any, the services that the notes name most often;
/// reading a service does not make it a suspect.
pub(super) fn suspects_so_far(state: &State) -> Vec<Suspect> {
    let latest = diagnosed::diagnoses(state).next();
    if let Some((latest, _)) = latest.filter(|(_, diagnosis)| !diagnosis.suspects.is_empty()) {
        let suspects = diagnosed::all(state).filter(|one| one.pointer == latest);
        return suspects.map(|one| one.suspect()).collect();
    }
    let leads = state.results.iter().flat_map(|tracked| &tracked.result.facts.leads);
    let led: Vec<_> = leads.filter_map(|lead| lead.service.as_ref()).collect();
    let notes = current_notes(state);
    let ranked = state.inventory.services.keys().filter_map(|service| {
        let noted = notes.iter().filter(|note| text::mentions(note, service)).count();
        let lead = led.iter().position(|led| *led == service).unwrap_or(usize::MAX);
        (noted > 0).then_some((Reverse(noted), lead, service))
    });
    let mut ranked: Vec<_> = ranked.collect();
    ranked.sort_unstable();
    ranked.into_iter().map(|(.., service)| Suspect::service(service)).collect()
}

/// The texts of the notes that no later note corrects.
fn current_notes(state: &State) -> Vec<&str> {
    let superseded: Vec<_> = state.notes.iter().filter_map(|note| note.supersedes).collect();
    let current = state.notes.iter().filter(|note| !superseded.contains(&note.id));
    current.map(|note| note.text.as_str()).collect()
}

/// What the rows are checked against.
struct Case<'a> {
    state: &'a State,
    verdict: Option<&'a Verdict>,
    suspect: Option<Suspect>,
    diagnosed: Option<Diagnosed<'a>>,
    /// The facts of the results that the verdict cites; before a verdict, of all results.
    cited: Vec<&'a Facts>,
    notes: String,
}

impl<'a> Case<'a> {
    fn new(state: &'a State, verdict: Option<&'a Verdict>) -> Self {
        let (suspect, cited): (_, Vec<_>) = match verdict {
            Some(verdict) => {
                let quoted = verdict.evidence.iter().map(|evidence| evidence.pointer);
                let pointers = quoted.chain(verdict.chain.iter().map(|link| link.pointer));
                let cited = pointers.filter_map(|pointer| state.original(pointer));
                (verdict.suspects.first().cloned(), cited.collect())
            }
            None => (suspects_so_far(state).into_iter().next(), state.results.iter().collect()),
        };
        Self {
            state,
            verdict,
            diagnosed: suspect.as_ref().and_then(|suspect| Diagnosed::of(state, suspect)),
            suspect,
            cited: cited.into_iter().map(|tracked| &tracked.result.facts).collect(),
            notes: current_notes(state).join("\n"),
        }
    }

    /// The diagnosis that names the suspect as the cause. It has weighed every signal and every
    /// dependency already, so the rows ask for less beside it.
    fn backing(&self) -> Option<Diagnosed<'a>> {
        self.diagnosed.filter(Diagnosed::is_culprit)
    }

    fn about_suspect(&self, rule: fn(&Self, &str) -> Outcome) -> Outcome {
        let has_compared = diagnosed::diagnoses(self.state).next().is_some()
            || self
                .state
                .steps()
                .flat_map(|step| &step.turn.calls)
                .any(|call| call.name == "changes");
        match &self.suspect {
            Some(suspect) => rule(self, &suspect.service),
            None if self.verdict.is_some() => Outcome::Open("the verdict names no suspect".into()),
            None if has_compared => Outcome::Open("no suspect yet".into()),
            None => Outcome::Open("no suspect yet; call changes".into()),
        }
    }

    /// As `about_suspect`, for a row that stays open while the suspect is only a lead.
    fn about_cause(&self, rule: fn(&Self, &str) -> Outcome) -> Outcome {
        let is_lead = match self.verdict {
            Some(verdict) => verdict.confidence == Confidence::Undetermined,
            None => self.diagnosed.is_some() && self.backing().is_none(),
        };
        match self.about_suspect(rule) {
            outcome if is_lead && !outcome.is_open() => {
                Outcome::Unclosable("the suspect is only a lead".into())
            }
            outcome => outcome,
        }
    }

    /// The verdict's symptom and cause or, before there is one, the notes.
    fn claims(&self) -> String {
        let of_verdict = |verdict: &Verdict| format!("{} {}", verdict.symptom, verdict.cause);
        self.verdict.map_or_else(|| self.notes.clone(), of_verdict)
    }

    fn all_facts(&self) -> impl Iterator<Item = &'a Facts> + use<'a> {
        self.state.results.iter().map(|tracked| &tracked.result.facts)
    }

    /// Whether some call was about this service in one of these signals.
    fn looked_at(&self, service: &str, signals: &[Signal]) -> bool {
        let mut looks = self.all_facts().flat_map(|facts| &facts.looked);
        looks.any(|look| look.service.as_deref() == Some(service) && signals.contains(&look.signal))
    }

    /// Whether any of the service's own telemetry was read, if it has some.
    fn examined(&self, service: &str) -> bool {
        let any = [Signal::Logs, Signal::Traces, Signal::Metrics, Signal::Events];
        self.looked_at(service, &any)
            || any.iter().all(|signal| !self.state.inventory.has(service, *signal))
    }
}
