//! What surrounds the first suspect: the symptom, the chain to it, what came before, and how sure
//! all that makes the diagnosis.

use std::collections::BTreeSet;

use cairn_core::diagnosis::{Confidence, Diagnosis, Suspect};
use cairn_core::entity::{Entity, EntityKind};
use cairn_core::facts::Signal;
use cairn_core::finding::{Basis, Finding, Measure, Occurrences, Problem, ProblemKind, Rule};
use cairn_core::time::{Interval, TimeRange};
use cairn_telemetry::index::Entry;
use cairn_telemetry::record::Level;

use super::Causality;
use super::suspects::{Ranked, sets_off, sort};
use crate::analyzers::{Observation, Role};
use crate::evidence::samples::{self, plain_words};
use crate::evidence::vocabulary::Topic;
use crate::thresholds::{
    CLEAR, CONFIRMED, FAINT, FEW, GROWTH, MARGIN, MOMENT, NEAR, RELATED, RESOLUTION, SUSPECT, TIE,
};

/// How many findings are kept for the first suspect, the second and so on.
const FINDINGS: [usize; 4] = [6, 2, 2, 1];
/// More lines from before the onset than this are a service's chatter.
const MOST_PRECEDING: usize = 2;
/// Shorter words than this are shared by chance.
const TELLING_LETTERS: usize = 5;

impl Causality<'_, '_> {
    pub(super) fn tell(&self, ranked: &[Ranked]) -> Diagnosis {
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
        let mut sorts = BTreeSet::new();
        let (best, further): (Vec<_>, Vec<_>) =
            (ranked.findings.iter().filter(|one| one.1 >= least))
                .map(|&(n, _)| &self.all[n])
                .partition(|one| sorts.insert(sort(one)));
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

    fn confidence(
        &self,
        ranked: &[Ranked],
        symptom: Option<usize>,
        is_unbroken: bool,
    ) -> Confidence {
        let (first, evidence) = (&ranked[0], self.evidence);
        let root = &self.all[first.root()];
        let proof = root.finding.violation().filter(|violation| violation.rule != Rule::Ready);
        let rivals = ranked[1..].iter().filter(|other| first.score - other.score < TIE).count();
        if (rivals >= FEW - 1 || self.is_one_of_many(root)) && proof.is_none()
            || symptom.is_none() && !self.explains_what_was_stated(first)
        {
            return Confidence::Undetermined;
        }
        // Latency and error rates say where, and a complaint says who. Neither says why.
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

    /// What may have set the trouble off: a rare warning in the error's own words, a change, or a
    /// line written once just before. No rule can know what those mean, and a person often does.
    fn preceding(&self, first: &Ranked) -> Vec<Finding> {
        let (evidence, root) = (self.evidence, &self.all[first.root()]);
        let Some(onset) = root.finding.since().filter(|_| root.kind() != ProblemKind::Violation)
        else {
            return Vec::new();
        };
        let said = root
            .sample
            .as_ref()
            .map(|sample| sample.texts[0].clone())
            .or_else(|| root.finding.error().map(ToString::to_string));
        let said = plain_words(&said.unwrap_or_default());
        let shared_words = |entry: &Entry| {
            let words = plain_words(entry.template().shown_text());
            let telling = words.split(' ').filter(|word| {
                word.len() >= TELLING_LETTERS && !cairn_core::error_words::is_alarming(word)
            });
            telling.filter(|word| said.split(' ').any(|other| other == *word)).count()
        };
        // In a short stretch of records, any line may be the only one of its kind.
        let has_history = evidence.timeline.coverage.elapsed(onset) >= 2.0 * NEAR;
        let services = evidence.entities.services(first.entity).iter();
        let templates =
            services.flat_map(|&service| evidence.index.templates_of(Signal::Logs, Some(service)));
        let mut lines: Vec<_> = templates
            .filter(|template| template.count() <= FEW as u64 && !Topic::Stop.is_in(&template.text))
            .filter_map(|template| {
                let range = TimeRange { from: onset.plus(-RELATED), to: onset };
                let line = evidence.index.entries(template.id).within(range).last()?;
                let is_near = line.time()?.seconds_until(onset) <= NEAR;
                let is_other = line.trace().is_none()
                    && !line.failed()
                    && !Topic::Change.is_in(&template.text)
                    || template.level == Level::Warn;
                let merit = match template.level == Level::Warn {
                    true if shared_words(&line) > 0 => 3,
                    true if is_near => 1,
                    false if is_near && has_history && template.count() == 1 => 0,
                    _ => return None,
                };
                (is_other && root.example.is_none_or(|own| own.template().id != template.id))
                    .then_some((merit, line))
            })
            .collect();
        lines.sort_by_key(|(merit, line)| std::cmp::Reverse((*merit, line.time())));
        lines.truncate(MOST_PRECEDING);

        let records: Vec<_> = lines.iter().map(|&(_, line)| vec![line]).collect();
        let read = lines.iter().zip(samples::read(evidence.index, &records)).map(
            |(&(merit, line), sample)| {
                let problem =
                    Problem::NewLine { message: sample.error.message, seen: Occurrences::ONCE };
                let when =
                    line.time().map(|time| Interval { range: TimeRange::at(time), ongoing: false });
                (
                    merit,
                    Observation::new(first.entity.clone(), problem, when, Role::Trigger, 0.0)
                        .showing(Some(line))
                        .finding,
                )
            },
        );
        let changes = first.findings.iter().map(|&(n, _)| &self.all[n]).filter(|one| {
            one.kind() == ProblemKind::Changed
                && sets_off(one, root)
                && one.finding.since() <= Some(onset.plus(MOMENT))
        });
        let mut preceding: Vec<_> =
            read.chain(changes.map(|one| (2, one.finding.clone()))).collect();
        preceding.sort_by_key(|(merit, finding)| std::cmp::Reverse((*merit, finding.since())));
        preceding.into_iter().take(MOST_PRECEDING).map(|(_, finding)| finding).collect()
    }
}
