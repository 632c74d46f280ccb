//! A finding, with the statistics and the records that the ranking needs to weigh it.

use cairn_core::entity::Entity;
use cairn_core::finding::{Basis, Condition, Finding, Occurrences, Pointers, Problem, ProblemKind};
use cairn_core::finding::{Proportion, Slowdown};
use cairn_core::time::Interval;
use cairn_telemetry::index::{Entry, EntryId};

use crate::detect::{Episode, SlowEpisode, certainty};
use crate::evidence::Evidence;
use crate::evidence::samples::Sample;
use crate::thresholds::{CERTAIN, PER_TRACE, SAME_TIME};

#[derive(Clone)]
pub struct Observation<'a> {
    pub finding: Finding,
    pub role: Role,
    /// −log10 of the probability that it is chance.
    pub significance: f64,
    /// From 0 to 1: how large, how lasting and how timely it is.
    pub effect: f64,
    /// From 0 to 1: how far it points at its own entity rather than somewhere else.
    pub specificity: f64,
    pub example: Option<Entry<'a>>,
    /// A record of each request that shows it.
    pub requests: Vec<EntryId>,
    pub sample: Option<Sample>,
    /// For latency or failures in metrics: the rise times the usual traffic, where that is known.
    pub harm: Option<f64>,
    pub claims: Vec<Claim>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Harm that users or callers feel. It is also the cause if nothing accounts for it.
    Symptom,
    /// Something is off inside an entity. It is a cause only of a symptom that it explains.
    Fault,
    /// Usually harmless, like a deploy. It counts as far as trouble follows it.
    Trigger,
}

/// An earlier observation that this one accounts for.
#[derive(Debug, Clone, Copy)]
pub struct Claim {
    pub effect: usize,
    /// The records show the connection. Otherwise only their times fit.
    pub is_shown: bool,
}

impl<'a> Observation<'a> {
    /// A change that needs no statistics.
    pub fn new(
        entity: Entity,
        problem: Problem,
        when: Option<Interval>,
        role: Role,
        effect: f64,
    ) -> Self {
        let pointers = Pointers::default();
        Self {
            finding: Finding { entity, problem, basis: Basis::Change, when, pointers },
            role,
            significance: CERTAIN,
            effect,
            specificity: 1.0,
            example: None,
            requests: Vec::new(),
            sample: None,
            harm: None,
            claims: Vec::new(),
        }
    }

    /// A symptom that rests on an episode among requests. `size` is its effect, apart from its time.
    pub fn of_episode(
        evidence: &Evidence<'a>,
        (entity, problem): (Entity, Problem),
        (episode, size): (&Episode, f64),
    ) -> Self {
        let requests: Vec<_> = episode.hits.iter().map(|hit| hit.record).collect();
        let most = PER_TRACE * episode.traces() as f64;
        let effect = size * evidence.timeline.timeliness(episode.interval);
        let example = requests.first().map(|&id| evidence.index.entry(id).request());
        let plain = Self::new(entity, problem, Some(episode.interval), Role::Symptom, effect);
        Self { significance: episode.significance.min(most), requests, ..plain }.showing(example)
    }

    /// The same for slow requests. Each trace that is extremely slow is further evidence.
    pub fn of_slowdown(
        evidence: &Evidence<'a>,
        subject: (Entity, Problem),
        slow: &SlowEpisode,
    ) -> Self {
        let sized = (&slow.episode, slow.effect(&evidence.timeline));
        let found = Self::of_episode(evidence, subject, sized);
        let further = if slow.is_extreme { slow.episode.traces() } else { 0 };
        Self { significance: found.significance + further as f64, ..found }
    }

    pub fn on(self, basis: Basis) -> Self {
        Self { finding: Finding { basis, ..self.finding }, ..self }
    }

    pub fn showing(self, example: Option<Entry<'a>>) -> Self {
        let pointers = Pointers {
            template: example.map(|entry| entry.template().id.to_string()),
            record: example.map(|entry| entry.pointer().to_string()),
            trace: example.and_then(Entry::trace).map(|trace| trace.name()),
        };
        Self { example, finding: Finding { pointers, ..self.finding }, ..self }
    }

    pub fn entity(&self) -> &Entity {
        &self.finding.entity
    }

    pub fn kind(&self) -> ProblemKind {
        self.finding.kind()
    }

    pub fn condition(&self) -> Option<Condition> {
        self.finding.error()?.condition
    }

    /// From 0 to 1: how sure it is that something went wrong, wherever the cause lies.
    pub fn severity(&self) -> f64 {
        certainty(self.significance) * self.effect
    }

    /// The seconds from its onset to another's, if both are onsets. What has no baseline may have
    /// begun at any time before its first record.
    pub fn lead_over(&self, other: &Self) -> Option<f64> {
        let onset = |one: &Self| one.finding.since().filter(|_| one.has_an_onset());
        Some(onset(self)?.seconds_until(onset(other)?))
    }

    fn has_an_onset(&self) -> bool {
        self.finding.basis == Basis::Change || self.kind() == ProblemKind::Stopped
    }

    /// Whether it is an everyday error that was already there when another finding began.
    pub fn is_background_to(&self, other: &Self) -> bool {
        let lead = self
            .finding
            .since()
            .zip(other.finding.since())
            .map(|(own, its)| own.seconds_until(its));
        (self.role, self.finding.basis, other.finding.basis)
            == (Role::Fault, Basis::Invariant, Basis::Change)
            && self.finding.error().is_some()
            && !self.condition().is_some_and(Condition::is_exhaustion)
            && lead.is_some_and(|lead| lead > SAME_TIME / 2.0)
    }

    /// Whether it may have held when another began. What has no times may always have.
    pub fn holds_at_onset_of(&self, other: &Self) -> bool {
        let Some((own, others)) = self.finding.when.zip(other.finding.when) else { return true };
        let held = own.range.widened(SAME_TIME);
        self.kind() == ProblemKind::Violation
            || held.contains(others.range.from)
            || self.lead_over(other).is_none() && held.overlaps(others.range)
    }
}

/// Figures from requests. Where traces were sampled, they are scaled up and marked as estimates.
impl Evidence<'_> {
    pub fn scaled(&self, Proportion { hits, trials }: Proportion) -> Proportion {
        let weight = self.index.mean_span_weight();
        let scale = |count: usize| (count as f64 * weight).round() as usize;
        Proportion { hits: scale(hits), trials: scale(trials) }
    }

    pub fn is_sampled(&self) -> bool {
        self.index.coverage().is_some()
    }

    pub fn occurrences(&self, episode: &Episode) -> Occurrences {
        Occurrences::Share {
            during: self.scaled(episode.during),
            baseline: Some(self.scaled(episode.baseline)).filter(|baseline| baseline.trials > 0),
            estimated: self.is_sampled(),
        }
    }

    pub fn slowdown(&self, slow: &SlowEpisode) -> Slowdown {
        Slowdown {
            slow: self.scaled(slow.episode.during),
            estimated: self.is_sampled(),
            millis: slow.slow,
            usual_millis: Some(slow.usual).filter(|_| slow.episode.baseline.trials > 0),
        }
    }
}
