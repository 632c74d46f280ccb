//! How sure a diagnosis is.

use cairn_core::diagnosis::Confidence;
use cairn_core::entity::Entity;
use cairn_core::facts::Signal;
use cairn_core::finding::{Basis, Measure, Problem, ProblemKind, Rule};

use super::Causality;
use super::suspects::Ranked;
use crate::analyzers::Observation;
use crate::thresholds::{CLEAR, CONFIRMED, FEW, GROWTH, MARGIN, TIE};

impl Causality<'_, '_> {
    pub(super) fn confidence(
        &self,
        ranked: &[Ranked],
        symptom: Option<usize>,
        is_unbroken: bool,
    ) -> Confidence {
        let (first, evidence) = (&ranked[0], self.evidence);
        let root = &self.all[first.root()];
        let proof = root.finding.violation().filter(|violation| violation.rule != Rule::Ready);
        let rivals = ranked[1..].iter().filter(|other| first.score - other.score < TIE).count();
        if (rivals >= FEW - 1 || self.is_one_of_many(root) || self.may_obey_a_callee(root))
            && proof.is_none()
            || symptom.is_none() && !self.explains_what_was_stated(first)
        {
            return Confidence::Undetermined;
        }
        // Latency, error rates and callers' complaints locate a fault, but give no cause.
        let says_why = match &root.finding.problem {
            Problem::Metric(shift) => shift.measure.is_resource(),
            Problem::Violation(_) => proof.is_some_and(|proof| proof.reported.is_some()),
            Problem::NamedInErrors { .. }
            | Problem::LoggedDuration { .. }
            | Problem::SharedNode { .. } => false,
            _ => true,
        };
        let has_effect = proof.is_some()
            || symptom.is_some_and(|n| n != first.root() && self.all[n].severity() >= CLEAR);
        let lead = first.score - ranked.get(1).map_or(0.0, |second| second.score);
        // A log's own errors may be about a party that left no telemetry.
        let is_alone = evidence.index.services().len() < 2 && proof.is_none();
        match says_why
            && has_effect
            && is_unbroken
            && first.score >= CONFIRMED
            && lead >= MARGIN
            && !is_alone
        {
            true => Confidence::Confirmed,
            false => Confidence::Probable,
        }
    }

    /// A service also skips steps when a callee gives it a wrong answer. Only logs tell the two apart.
    fn may_obey_a_callee(&self, root: &Observation) -> bool {
        root.kind() == ProblemKind::MissingStep
            && self.evidence.index.period_of(Signal::Logs).is_none()
            && self.graph.reach(root.entity()).count() > 0
    }

    /// Several workloads that become far slower at once, none because of another, share a cause
    /// below them, such as the network of a node.
    fn is_one_of_many(&self, root: &Observation) -> bool {
        let is_far_slower = |one: &Observation| {
            let shift = one.finding.metric().filter(|shift| shift.measure == Measure::Latency);
            shift
                .and_then(|shift| Some(shift.level / shift.usual?))
                .is_some_and(|growth| GROWTH.of(growth) >= 1.0)
                && self.evidence.entities.is_deployed(one.entity())
                && one.severity() >= CLEAR
                && (root.holds_at_onset_of(one) || one.holds_at_onset_of(root))
        };
        let alone =
            (0..self.all.len()).filter(|&n| self.link(n).is_none() && is_far_slower(&self.all[n]));
        is_far_slower(root) && alone.count() >= FEW
    }

    /// Whether a symptom that was not measured may be taken on the operator's word.
    fn explains_what_was_stated(&self, first: &Ranked) -> bool {
        let (evidence, question) = (self.evidence, &self.evidence.question);
        // Spans would have shown harm that reached the suspect's requests. They do not show a
        // background task that failed.
        let root = &self.all[first.root()];
        let is_in_the_background = root.finding.error().is_some()
            && root.finding.basis == Basis::Change
            && root.requests.is_empty();
        let is_traced = !is_in_the_background
            && evidence
                .entities
                .services(first.entity)
                .iter()
                .any(|&service| evidence.index.has(service, Signal::Traces));
        let is_elsewhere = |named: &Entity| {
            let reach = self.graph.reach(named);
            named != first.entity && reach.count() > 0 && !reach.contains(first.entity)
        };
        let is_unrelated =
            !question.entities.is_empty() && question.entities.iter().all(is_elsewhere);
        // With nothing but resource metrics no symptom can show, and a time given stands for one.
        let is_unmeasurable =
            evidence.index.records() == 0 && !crate::analyzers::measures_harm(evidence.index);
        let is_stated =
            question.states_symptom || is_unmeasurable && evidence.timeline.at.is_some();
        is_stated && !is_traced && !is_unrelated
    }
}
