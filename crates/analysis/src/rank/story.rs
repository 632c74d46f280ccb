//! What surrounds the first suspect: the symptom, the chain to it, the incident and its baseline.

use std::collections::BTreeSet;

use cairn_core::diagnosis::{Diagnosis, Suspect};
use cairn_core::entity::{Entity, EntityKind};
use cairn_core::finding::{Basis, Measure, ProblemKind};
use cairn_core::time::{Interval, TimeRange};

use super::Causality;
use super::suspects::{Ranked, category};
use crate::analyzers::{Observation, Role};
use crate::thresholds::{CLEAR, FAINT, RESOLUTION, SUSPECT};

/// How many findings are kept for the first suspect, the second and so on.
const FINDINGS: [usize; 4] = [6, 2, 2, 1];

impl Causality<'_, '_> {
    pub(super) fn diagnosis(&self, ranked: &[Ranked]) -> Diagnosis {
        let suspects =
            ranked.iter().zip(FINDINGS).map(|(one, most)| self.suspect(one, most)).collect();
        let Some(first) = ranked.first().filter(|first| first.score >= SUSPECT) else {
            return Diagnosis { suspects, baseline: self.baseline(None), ..Diagnosis::default() };
        };
        let symptom = self.symptom(first);
        let mut path = symptom.map_or(Vec::new(), |symptom| self.path_to_root(symptom));
        let is_unbroken = path.iter().all(|&n| self.link(n).is_none_or(|link| link.is_shown));
        // A complaint only repeats the caller's error, and so is no link of its own.
        path.retain(|&n| n != first.root() && self.all[n].kind() != ProblemKind::NamedInErrors);
        let mut chain = vec![first.root()];
        for effect in path.into_iter().rev() {
            chain.extend(self.between(chain[chain.len() - 1], effect));
            chain.push(effect);
        }

        let incident = self.incident(first);
        let finding = |n: usize| self.all[n].finding.clone();
        let has_baseline = self.all[first.root()].finding.basis == Basis::Change
            || symptom.is_some_and(|n| self.all[n].finding.basis == Basis::Change);
        Diagnosis {
            confidence: self.confidence(ranked, symptom, is_unbroken),
            suspects,
            chain: chain.into_iter().map(finding).collect(),
            symptom: symptom.map(finding),
            incident,
            baseline: if has_baseline { self.baseline(incident) } else { Vec::new() },
            preceding: self.preceding(first),
            ..Diagnosis::default()
        }
    }

    /// The worst finding of each entity that passes trouble on from a cause to an effect.
    fn between(&self, cause: usize, effect: usize) -> Vec<usize> {
        let steps = self.graph.reach(self.all[effect].entity()).path(self.all[cause].entity());
        let worst = |entity: &Entity| {
            let own = (0..self.all.len())
                .filter(|&n| self.all[n].entity() == entity && self.all[n].role == Role::Symptom);
            let passed_on = own.filter(|&n| self.root_entity(n) == self.root_entity(cause));
            passed_on.max_by(|&a, &b| self.all[a].severity().total_cmp(&self.all[b].severity()))
        };
        steps.iter().skip(1).rev().filter_map(|step| worst(step.0)).collect()
    }

    fn suspect(&self, ranked: &Ranked, most: usize) -> Suspect {
        let (evidence, entity) = (self.evidence, ranked.entity);
        // The best finding of each sort first, then the others.
        let least = ranked.findings.iter().map(|one| one.1).fold(0.0, f64::max) / 4.0;
        let mut categories = BTreeSet::new();
        let (best, further): (Vec<_>, Vec<_>) =
            (ranked.findings.iter().filter(|one| one.1 >= least))
                .map(|&(n, _)| &self.all[n])
                .partition(|one| categories.insert(category(one)));
        let findings = best.into_iter().chain(further.into_iter().take(2)).take(most);

        let workload = evidence.cluster.workload_of(entity).unwrap_or_else(|| entity.clone());
        let known_as = evidence
            .entities
            .services(&workload)
            .iter()
            .map(|&service| evidence.index.name(service));
        let setting = self.all[ranked.root()]
            .finding
            .violation()
            .map(|violation| violation.setting.object.clone());
        let is_object = matches!(entity.kind, EntityKind::Object(_));
        Suspect {
            entity: entity.clone(),
            service: known_as
                .filter(|name| name.ends_with(&workload.name))
                .min_by_key(|name| name.len())
                .unwrap_or(&workload.name)
                .to_owned(),
            object: setting
                .or_else(|| evidence.cluster.object(entity).map(|object| object.reference()))
                .or_else(|| is_object.then(|| entity.clone())),
            score: ranked.score,
            is_strong: ranked.score >= SUSPECT,
            findings: findings.map(|one| one.finding.clone()).collect(),
        }
    }

    /// The harm that the suspect accounts for, where the question points or else nearest to users.
    fn symptom(&self, first: &Ranked) -> Option<usize> {
        let root = &self.all[first.root()];
        let candidates = (0..self.all.len()).filter(|&n| {
            let one = &self.all[n];
            // An average over all requests moves little even where some suffer much.
            let is_an_average = one.finding.metric().is_some()
                && root.finding.metric().is_some_and(|shift| shift.measure.is_resource());
            let least = if is_an_average { FAINT } else { CLEAR };
            let is_concurrent = one.entity() != first.entity
                || first.findings.iter().any(|own| own.0 == n)
                || root.holds_at_onset_of(one);
            one.role == Role::Symptom
                && one.severity() >= least
                && self.root_entity(n) == first.entity
                && is_concurrent
        });
        candidates.max_by_key(|&n| {
            use ProblemKind::{Errors, FailedRequests, SlowRequests};
            let one = &self.all[n];
            // Failing is worse than being slow, and a request says more than a line about it.
            let sort =
                [Errors, SlowRequests, FailedRequests].iter().position(|&kind| kind == one.kind());
            let entities: BTreeSet<_> =
                self.path_to_root(n).into_iter().map(|n| self.all[n].entity()).collect();
            let distance =
                entities.len().max(self.graph.reach(one.entity()).path(first.entity).len() + 1);
            (
                self.is_anchor(n),
                one.severity() >= CLEAR,
                distance,
                sort,
                n != first.root(),
                one.requests.len(),
                (one.severity() * 1e3) as u32,
            )
        })
    }

    /// From the first to the last of a suspect's clear findings. A deploy or hours of slow growth
    /// lead up to an incident, and are not yet one.
    fn incident(&self, first: &Ranked) -> Option<Interval> {
        let least = first.findings.iter().map(|one| one.1).fold(0.0, f64::max) / 2.0;
        let clear = first.findings.iter().filter(|one| one.1 >= least).map(|&(n, _)| &self.all[n]);
        let builds_up = |one: &Observation| {
            let measure = one.finding.metric().map(|shift| shift.measure);
            one.kind() == ProblemKind::Changed
                || measure.is_some_and(|m| m.is_resource() && m != Measure::Cpu)
        };
        let join = |a: Interval, b: Interval| Interval {
            range: a.range.join(b.range),
            ongoing: a.ongoing || b.ongoing,
        };
        let felt = clear.filter(|one| !builds_up(one)).filter_map(|one| one.finding.when);
        felt.reduce(join).or(self.all[first.root()].finding.when)
    }

    /// The recorded time before the incident.
    fn baseline(&self, incident: Option<Interval>) -> Vec<TimeRange> {
        let timeline = &self.evidence.timeline;
        let end = incident
            .map_or(TimeRange::ALL.to, |incident| incident.range.from)
            .min(timeline.baseline_end());
        let mut ranges: Vec<_> = timeline.coverage.ranges().collect();
        ranges.extend(self.evidence.index.period().filter(|_| ranges.is_empty()));
        let before = ranges
            .into_iter()
            .filter_map(|range| range.intersection(TimeRange { to: end, ..TimeRange::ALL }));
        before.filter(|range| range.seconds() > RESOLUTION).collect()
    }
}
