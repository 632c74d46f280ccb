//! Scores each entity by the findings that nothing else accounts for.

use std::collections::{BTreeMap, BTreeSet};

use cairn_core::entity::Entity;
use cairn_core::finding::{Condition, Measure, Problem, ProblemKind, Rule};
use cairn_core::graph::Relation;

use super::Causality;
use crate::analyzers::{Observation, Role};
use crate::thresholds::{CLEAR, STRONG, SUSPECT, WEAK};
use crate::thresholds::{CORROBORATION, LEAD, MODERATE, NEAR, RELATED, REMAINDER, SAME_TIME};

pub struct Ranked<'e> {
    pub entity: &'e Entity,
    pub score: f64,
    /// Observations with their strength as evidence against it: the root, then the strongest.
    pub findings: Vec<(usize, f64)>,
}

impl Ranked<'_> {
    pub fn root(&self) -> usize {
        self.findings[0].0
    }
}

impl<'e> Causality<'e, '_> {
    /// The entities that are at least worth a look, the likeliest first.
    pub(super) fn rank(&self) -> Vec<Ranked<'e>> {
        let roots: Vec<_> = (0..self.all.len()).map(|n| self.root_entity(n)).collect();
        let mut own = BTreeMap::<&Entity, Vec<usize>>::new();
        for (n, one) in self.all.iter().enumerate().filter(|(n, one)| roots[*n] == one.entity()) {
            own.entry(one.entity()).or_default().push(n);
        }
        let mut ranked: Vec<_> =
            own.into_iter().map(|(entity, own)| self.score(entity, &own, &roots)).collect();
        self.favour_what_was_asked(&mut ranked, &roots);
        // The cluster's rules come in their own order of depth, which settles a tie.
        ranked.sort_by(|a, b| b.score.total_cmp(&a.score).then(a.root().cmp(&b.root())));
        ranked.retain(|one| one.score >= LEAD);
        ranked
    }

    /// From 0 to 1: how much an observation speaks for its own entity as the cause.
    fn strength(&self, n: usize) -> f64 {
        let (one, question) = (&self.all[n], &self.evidence.question);
        let elsewhere = self.links[n].filter(|link| self.all[link.cause].entity() != one.entity());
        let is_beside_the_point = match one.finding.metric().map(|shift| shift.measure) {
            Some(Measure::Latency) => question.is_about_failures && !question.is_about_latency,
            Some(Measure::Availability | Measure::Errors) => {
                question.is_about_latency && !question.is_about_failures
            }
            _ => false,
        };
        one.severity()
            * one.specificity
            * REMAINDER.of(elsewhere.map_or(0.0, |link| link.share))
            * if is_beside_the_point { MODERATE } else { 1.0 }
            * if self.is_background(one) { WEAK } else { 1.0 }
    }

    fn is_background(&self, one: &Observation) -> bool {
        let mut symptoms = self
            .all
            .iter()
            .filter(|other| other.role == Role::Symptom && other.severity() >= CLEAR);
        symptoms.any(|symptom| one.is_background_to(symptom))
    }

    /// A trigger is as strong as the trouble that follows it.
    fn strength_of_trigger(&self, n: usize, own: &[usize]) -> f64 {
        let trigger = &self.all[n];
        let followed = own.iter().filter(|&&other| sets_off(trigger, &self.all[other]));
        let led_to = (0..self.all.len())
            .filter(|&other| self.link(other).is_some_and(|link| link.cause == n));
        let promoted = followed.map(|&other| STRONG * self.strength(other));
        promoted
            .chain(led_to.map(|other| self.all[other].severity()))
            .fold(trigger.severity(), f64::max)
    }

    fn score(&self, entity: &'e Entity, own: &[usize], roots: &[&Entity]) -> Ranked<'e> {
        let strength = |n: usize| match self.all[n].role {
            Role::Trigger => self.strength_of_trigger(n, own),
            _ => self.strength(n),
        };
        let mut findings: Vec<_> = own.iter().map(|&n| (n, strength(n))).collect();
        findings.sort_by(|a, b| b.1.total_cmp(&a.1));
        // Findings confirm each other only if they are about the same time.
        let (best, strongest) = (&self.all[findings[0].0], findings[0].1);
        findings.retain(|&(n, _)| {
            let (one, is_timeless) = (&self.all[n], |one: &Observation| {
                one.role == Role::Trigger || one.kind() == ProblemKind::Violation
            });
            let times = one
                .finding
                .when
                .zip(best.finding.when)
                .filter(|_| !is_timeless(one) && !is_timeless(best));
            times.is_none_or(|(own, best)| own.range.widened(NEAR).overlaps(best.range))
        });

        let mut categories = BTreeSet::new();
        let distinct = findings.iter().filter(|(n, _)| categories.insert(category(&self.all[*n])));
        // What it accounts for elsewhere speaks for it too, unless a complaint already says so.
        let effects = (0..self.all.len()).filter(|&n| {
            let is_claimed =
                self.link(n).is_some_and(|link| !self.all[link.cause].claims.is_empty());
            strongest >= LEAD && roots[n] == entity && self.all[n].entity() != entity && !is_claimed
        });
        let support = MODERATE * effects.map(|n| self.all[n].severity()).fold(0.0, f64::max);
        let mut strengths: Vec<_> =
            distinct.map(|one| one.1).chain([support.min(strongest)]).collect();
        strengths.sort_by(|a, b| b.total_cmp(a));
        let doubt: f64 = strengths
            .iter()
            .zip(CORROBORATION)
            .map(|(strength, weight)| 1.0 - weight * strength)
            .product();

        let clear = (0..findings.len()).rev().filter(|&at| findings[at].1 >= strongest / 2.0);
        let root = clear.max_by_key(|&at| depth(&self.all[findings[at].0])).unwrap_or(0);
        findings[..=root].rotate_right(1);
        // The cluster has weighed its rules against each other, and logs add nothing to a proof.
        let is_proven =
            self.all[findings[0].0].finding.violation().is_some_and(|v| v.rule != Rule::Ready);
        let score = if is_proven { findings[0].1 } else { 1.0 - doubt };
        Ranked { entity, score, findings }
    }

    /// If some suspect accounts for what the question names, or for what the cluster reports as
    /// broken, those that have nothing to do with it fall behind.
    fn favour_what_was_asked(&self, ranked: &mut [Ranked], roots: &[&Entity]) {
        let anchored: Vec<_> = (0..self.all.len()).filter(|&n| self.is_anchor(n)).collect();
        let anchors: BTreeSet<_> = anchored.iter().map(|&n| self.all[n].entity()).collect();
        let named: Vec<_> =
            self.evidence.question.entities.iter().map(|named| self.graph.reach(named)).collect();
        let is_relevant = |entity: &Entity| {
            anchors.contains(entity)
                || anchored.iter().any(|&n| roots[n] == entity)
                || named.iter().any(|reach| reach.contains(entity))
        };
        if ranked.iter().any(|one| one.score >= SUSPECT && is_relevant(one.entity)) {
            // Unless it is known what an anchor calls, anybody may lie behind it.
            let is_mapped = |anchor: &&Entity| {
                self.graph
                    .outgoing(anchor)
                    .any(|edge| matches!(edge.0, Relation::Calls | Relation::Owns))
            };
            let discount =
                if anchors.iter().any(is_mapped) || !named.is_empty() && anchors.is_empty() {
                    MODERATE
                } else {
                    STRONG
                };
            ranked
                .iter_mut()
                .filter(|one| !is_relevant(one.entity))
                .for_each(|one| one.score *= discount);
        }
    }

    /// Whether an observation is about what the question names, or about what is down.
    pub(super) fn is_anchor(&self, n: usize) -> bool {
        let (one, question) = (&self.all[n], &self.evidence.question);
        let error = one.finding.error().into_iter();
        let said = error.flat_map(|error| [error.message.as_str(), error.innermost()]);
        one.role != Role::Trigger
            && (one.kind() == ProblemKind::Violation
                || question.entities.contains(one.entity())
                || one.role == Role::Symptom
                    && said.chain(one.finding.operation()).any(|text| question.names(text)))
    }
}

/// Whether trouble began soon enough after a trigger. A slow leak takes a while to stand out.
pub(super) fn sets_off(trigger: &Observation, trouble: &Observation) -> bool {
    let Some((since, when)) = trigger.finding.since().zip(trouble.finding.when) else {
        return false;
    };
    let longest = RELATED.max(when.range.seconds() / 2.0);
    // A surge of requests can make a service slow or short of something, and nothing else.
    let fits = trigger.finding.metric().is_none()
        || trouble.finding.metric().is_some()
        || trouble.finding.slowdown().is_some();
    fits && trouble.role != Role::Trigger
        && trigger.kind() != ProblemKind::Violation
        && (-SAME_TIME..=longest).contains(&since.seconds_until(when.range.from))
}

/// One fault shows in many lines and operations at once, and those count once. But each slow edge,
/// and each caller that complains, is a witness of its own.
pub(super) fn category<'o>(
    one: &'o Observation,
) -> (ProblemKind, Option<Measure>, [Option<&'o Entity>; 2]) {
    let parties = match &one.finding.problem {
        Problem::Delay { caller, callee, .. } => [Some(caller), Some(callee)],
        Problem::NamedInErrors { caller, .. } => [Some(caller), None],
        _ => [None; 2],
    };
    (one.kind(), one.finding.metric().map(|shift| shift.measure), parties)
}

/// How near a finding is to saying why: of an entity's clear findings, the deepest is its root.
fn depth(one: &Observation) -> u8 {
    let is_hearsay = one.kind() == ProblemKind::NamedInErrors;
    match &one.finding.problem {
        Problem::Violation(violation) if violation.rule != Rule::Ready => 9,
        _ if one.condition().is_some_and(Condition::is_definite) => 8 - u8::from(is_hearsay),
        Problem::Stopped { .. } => 6,
        Problem::Metric(shift) if shift.measure.is_resource() => 5,
        Problem::Errors { .. } => 4,
        Problem::Violation(_) | Problem::Metric(_) | Problem::Silence { .. } => 1,
        Problem::NamedInErrors { .. } | Problem::Retries { .. } => 2,
        Problem::Changed { .. } | Problem::NewLine { .. } | Problem::SlowRequests { .. } => 0,
        _ => 3,
    }
}
