//! What the stored diagnoses say about a suspect that a verdict names.

use cairn_core::diagnosis::{self, Confidence, Diagnosis};
use cairn_core::entity::{Entity, EntityKind};
use cairn_core::finding::{Finding, ProblemKind, Violation};
use cairn_core::text;
use cairn_core::time::Nanos;
use cairn_session::{Link, ResultId, State, Suspect};

/// The timeline holds this many of the suspect's own findings.
const TIMELINE_FINDINGS: usize = 4;
const TIMELINE_CHARS: usize = 120;

/// A suspect of a diagnosis.
#[derive(Clone, Copy)]
pub(super) struct Diagnosed<'a> {
    pub pointer: ResultId,
    pub diagnosis: &'a Diagnosis,
    suspect: &'a diagnosis::Suspect,
    is_first: bool,
}

/// The diagnoses of a session, the newest first.
pub(super) fn diagnoses(state: &State) -> impl Iterator<Item = (ResultId, &Diagnosis)> {
    let results = state.results.iter().rev().map(|tracked| &tracked.result);
    results.filter_map(|result| Some((result.id, result.facts.diagnosis.as_deref()?)))
}

/// The suspects of every diagnosis, in the order of [`diagnoses`] and then of their rank.
pub(super) fn all(state: &State) -> impl Iterator<Item = Diagnosed<'_>> {
    diagnoses(state).flat_map(|(pointer, diagnosis)| {
        let ranked = diagnosis.suspects.iter().enumerate();
        ranked.map(move |(rank, suspect)| Diagnosed {
            pointer,
            diagnosis,
            suspect,
            is_first: rank == 0,
        })
    })
}

impl<'a> Diagnosed<'a> {
    /// By its service or its object. A diagnosis that blames it wins over one that only lists it.
    pub fn named(state: &'a State, name: &str) -> Option<Self> {
        let has_name = |one: &Self| {
            let diagnosis::Suspect { entity, service, object, .. } = one.suspect;
            let entities = object.iter().chain([entity]).map(ToString::to_string);
            entities.chain([service.clone()]).any(|own| own.eq_ignore_ascii_case(name))
        };
        all(state).filter(has_name).min_by_key(|one| !one.is_culprit())
    }

    pub fn of(state: &'a State, suspect: &Suspect) -> Option<Self> {
        Self::named(state, suspect.object.as_ref().unwrap_or(&suspect.service))
    }

    pub fn object(&self) -> Option<&'a Entity> {
        self.suspect.object.as_ref().filter(|object| matches!(object.kind, EntityKind::Object(_)))
    }

    pub fn suspect(&self) -> Suspect {
        let object = self.object().map(ToString::to_string);
        Suspect { service: self.suspect.service.clone(), object }
    }

    /// Whether the diagnosis names it as the cause, and not only as a lead or a runner-up.
    pub fn is_culprit(&self) -> bool {
        self.is_first && self.diagnosis.confidence > Confidence::Undetermined
    }

    pub fn root(&self) -> Option<&'a Finding> {
        self.suspect.findings.first()
    }

    pub fn violation(&self) -> Option<&'a Violation> {
        self.root()?.violation()
    }

    /// The diagnosis has a chain only for its first suspect. Any other gets its root finding.
    pub fn chain(&self) -> Vec<Link> {
        let link = |finding: &Finding| Link {
            entity: finding.entity.to_string(),
            finding: finding.to_string(),
            pointer: self.pointer,
        };
        match &self.diagnosis.chain[..] {
            chain @ [_, ..] if self.is_first => chain.iter().map(link).collect(),
            _ => self.root().map(link).into_iter().collect(),
        }
    }

    /// The findings of its chain, and the symptom where the chain stops short of it.
    pub fn findings_to_symptom(&self) -> Vec<Finding> {
        let mut findings = match &self.diagnosis.chain[..] {
            chain @ [_, ..] if self.is_first => chain.to_vec(),
            _ => self.root().cloned().into_iter().collect(),
        };
        findings.extend(self.diagnosis.symptom.clone().filter(|last| !findings.contains(last)));
        findings
    }

    pub fn reaches_symptom(&self) -> bool {
        let Diagnosis { chain, symptom, confidence, .. } = self.diagnosis;
        let is_end = |last| *confidence == Confidence::Confirmed || symptom.as_ref() == Some(last);
        self.is_first && chain.last().is_some_and(is_end)
    }

    /// The findings that have a time. A harmless deploy is among them, because people
    /// suspect it first and should see that it was considered.
    pub fn moments(&self) -> Vec<(Nanos, String)> {
        let Diagnosis { preceding, chain, symptom, unexplained, .. } = self.diagnosis;
        let around = preceding.iter().chain(chain).chain(symptom).filter(|_| self.is_first);
        let related = self.suspect.findings.iter().take(TIMELINE_FINDINGS).chain(around);
        let deploys = unexplained.iter().filter(|finding| finding.kind() == ProblemKind::Changed);
        let findings = (related.map(|finding| (finding, "")))
            .chain(deploys.take(1).map(|deploy| (deploy, " (not tied to the cause)")));
        // An edit enters as one of the recent changes, with the pointer to its diff.
        let findings = findings.filter(|(finding, _)| finding.kind() != ProblemKind::Edited);
        let moment = |(finding, remark): (&Finding, &str)| {
            let what = text::one_line(&finding.to_string(), TIMELINE_CHARS);
            Some((finding.since()?, format!("{}: {what}{remark}", finding.entity)))
        };
        findings.filter_map(moment).collect()
    }
}
