//! Which finding accounts for which.
//!
//! The rules go from the surest to the least: a broken rule of the cluster, an error that names
//! its origin, traces that show both findings in one request, a path in the graph, and at last
//! nothing but onsets that coincide.

use std::collections::{BTreeMap, BTreeSet};

use cairn_core::entity::Entity;
use cairn_core::finding::{Condition, Impact, Measure, Problem, ProblemKind, Rule};
use cairn_core::graph::{Graph, Reach, Relation};
use cairn_telemetry::index::{Entry, Pointer};
use foldhash::HashSet;

use crate::analyzers::{Observation, Role};
use crate::evidence::datastores::Datastore;
use crate::evidence::{Evidence, hosts, vocabulary};
use crate::thresholds::{
    CLEAR, CONTRIBUTION, EXPLAINED, GROWTH, LONG_WAIT, MOMENT, SAME_TIME, STRONG,
};

#[derive(Debug, Clone, Copy)]
pub struct Link {
    pub cause: usize,
    /// The share of the effect that is accounted for.
    pub share: f64,
    /// The records show the connection. Otherwise it is inferred from the graph or the times.
    pub is_shown: bool,
}

impl Link {
    fn shown(cause: usize) -> Self {
        Self { cause, share: 1.0, is_shown: true }
    }

    fn inferred(cause: usize) -> Self {
        Self { cause, share: STRONG, is_shown: false }
    }
}

struct Linker<'e, 'a> {
    evidence: &'e Evidence<'a>,
    all: &'e [Observation<'a>],
    reach: BTreeMap<&'e Entity, Reach<'e>>,
    /// The entities that are known to call or to be called.
    in_call_graph: BTreeSet<&'e Entity>,
    shown_by: Vec<Shown>,
}

/// An observation that a request shows, or a request below it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Shown {
    /// Of its first record.
    request: Pointer,
    observation: u16,
    is_below: bool,
}

pub fn explain<'a>(
    evidence: &Evidence<'a>,
    graph: &Graph,
    all: &[Observation<'a>],
) -> Vec<Option<Link>> {
    let entities: BTreeSet<_> = all.iter().map(Observation::entity).collect();
    let reach = entities.into_iter().map(|entity| (entity, graph.reach(entity))).collect();
    let in_call_graph = in_call_graph(evidence, graph);
    let linker = Linker { evidence, all, reach, in_call_graph, shown_by: shown_by(evidence, all) };
    let direct = |n: usize| {
        let traced =
            linker.by_state(n).or_else(|| linker.by_claim(n)).or_else(|| linker.by_requests(n));
        traced.filter(|link| link.share > EXPLAINED).or_else(|| linker.by_graph(n)).or(traced)
    };
    let mut links: Vec<_> = (0..all.len()).map(direct).collect();
    for rule in [Linker::by_coincidence, Linker::by_sibling] {
        for n in 0..all.len() {
            links[n] = links[n].or_else(|| rule(&linker, n, &links));
        }
    }
    break_cycles(all, &mut links);
    links
}

/// Findings that account for each other would leave no root, so the one that began first is freed.
fn break_cycles(all: &[Observation], links: &mut [Option<Link>]) {
    for start in 0..links.len() {
        let onward = std::iter::successors(links[start], |link| links[link.cause]);
        let onward: Vec<_> = onward.map(|link| link.cause).take(links.len()).collect();
        if let Some(end) = onward.iter().position(|&n| n == start)
            && let Some(&earliest) = onward[..=end].iter().min_by_key(|&&n| all[n].finding.since())
        {
            links[earliest] = None;
        }
    }
}

fn in_call_graph<'e>(evidence: &'e Evidence, graph: &'e Graph) -> BTreeSet<&'e Entity> {
    let related = |subject, relation| {
        graph.outgoing(subject).filter(move |edge| edge.0 == relation).map(|edge| &edge.1)
    };
    let calls = evidence
        .entities
        .all()
        .flat_map(|caller| related(caller, Relation::Calls).map(move |callee| (caller, callee)));
    calls
        .flat_map(|(caller, callee)| related(callee, Relation::Selects).chain([caller, callee]))
        .collect()
}

/// Sorted.
fn shown_by(evidence: &Evidence, all: &[Observation]) -> Vec<Shown> {
    let mut shown = Vec::new();
    for (one, observation) in all.iter().zip(0..) {
        let mark =
            |first: Entry, is_below| Shown { request: first.pointer(), observation, is_below };
        let mut above = HashSet::default();
        for request in one.requests.iter().map(|&id| evidence.index.entry(id).request()) {
            let chain = std::iter::successors(Some(request), |one| Some(one.parent()?.request()));
            let new = chain.skip(1).take_while(|caller| above.insert(caller.pointer()));
            shown.extend(new.map(|caller| mark(caller, true)).chain([mark(request, false)]));
        }
    }
    shown.sort_unstable();
    shown
}

fn measure(one: &Observation) -> Option<Measure> {
    one.finding.metric().map(|shift| shift.measure)
}

fn rule(one: &Observation) -> Option<Rule> {
    one.finding.violation().map(|violation| violation.rule)
}

/// Whether trouble in a dependency can bring it about. A deploy or a full CPU is a local cause.
fn can_be_an_effect(one: &Observation) -> bool {
    match &one.finding.problem {
        Problem::Metric(shift) => {
            !matches!(shift.measure, Measure::Cpu | Measure::Memory | Measure::Restarts)
        }
        Problem::Silence { line, .. } => line.is_some(),
        Problem::Errors { error, .. } => {
            error.condition.is_none_or(|condition| !condition.is_local())
        }
        Problem::Stopped { .. }
        | Problem::Changed { .. }
        | Problem::SharedNode { .. }
        | Problem::Violation(_) => false,
        _ => true,
    }
}

/// The factor by which a duration, or the badness of a metric, grew.
fn growth(one: &Observation) -> Option<f64> {
    let (level, usual) = match &one.finding.problem {
        Problem::Metric(shift) if shift.measure == Measure::Latency => (shift.level, shift.usual?),
        Problem::Metric(shift) => return Some((shift.level - shift.usual?).abs()),
        _ => one
            .finding
            .slowdown()
            .map(|slow| (slow.millis, slow.usual_millis.unwrap_or(slow.millis)))?,
    };
    Some(level / usual.max(f64::EPSILON))
}

/// Whether one finding is of a sort and a size to have brought the other about.
fn fits(cause: &Observation, effect: &Observation) -> bool {
    let added = |one: &Observation| one.finding.slowdown().map(|slow| slow.added_millis());
    let rise = |one: &Observation| {
        one.finding.metric().and_then(|shift| Some((shift.level - shift.usual?).abs()))
    };
    let is_big_enough = match ((measure(cause), measure(effect)), (added(cause), added(effect))) {
        ((Some(own), Some(other)), _) if own == other && !own.is_resource() => {
            let sizes = cause.harm.zip(effect.harm).or(rise(cause).zip(rise(effect)));
            sizes.is_none_or(|(cause, effect)| cause >= CONTRIBUTION * effect)
        }
        // Latency accounts for other trouble only once it has grown severalfold.
        ((Some(Measure::Latency), _), _) => {
            growth(cause).is_some_and(|growth| GROWTH.of(growth) >= 1.0)
        }
        ((Some(Measure::Availability | Measure::Errors), Some(Measure::Latency)), _) => false,
        (_, (Some(cause), Some(effect))) => cause >= CONTRIBUTION * effect,
        (_, (Some(cause), None)) => cause >= LONG_WAIT,
        // A failure costs its caller time in back-off, but puts no delay on the wire.
        (_, (None, Some(_))) => {
            effect.kind() != ProblemKind::Delay && cause.kind() != ProblemKind::MissingStep
        }
        (_, (None, None)) => true,
    };
    let is_trouble = cause.role != Role::Trigger
        && !matches!(cause.kind(), ProblemKind::Retries | ProblemKind::SlowRequests);
    is_big_enough
        && is_trouble
        && !cause.is_background_to(effect)
        && cause.severity() >= (effect.severity() / 2.0).min(CLEAR)
}

impl<'a> Linker<'_, 'a> {
    /// The candidate that scores highest, and the first of equals.
    fn best(&self, score: impl Fn(usize, &Observation<'a>) -> Option<f64>) -> Option<usize> {
        let scored =
            self.all.iter().enumerate().rev().filter_map(|(n, one)| Some((score(n, one)?, n)));
        scored.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, n)| n)
    }

    /// A broken rule accounts for the trouble of everything that it affects. One that shows no harm
    /// in the cluster's state does so only for failed calls that lead to it.
    fn by_state(&self, n: usize) -> Option<Link> {
        let effect = &self.all[n];
        if effect.role == Role::Trigger || rule(effect).is_some_and(|rule| rule != Rule::Ready) {
            return None;
        }
        let cause = self.best(|_, cause| {
            let violation =
                cause.finding.violation().filter(|violation| violation.rule != Rule::Ready)?;
            let is_own = cause.entity() == effect.entity();
            let covers = is_own
                || violation.affected.contains(effect.entity())
                || self.evidence.cluster.workload_of(cause.entity()).as_ref()
                    == Some(effect.entity());
            let leads_there = || match &effect.sample {
                Some(sample) => {
                    let value = violation.setting.value.to_lowercase();
                    let called = hosts::address(&value).map_or(value, |address| address.host);
                    is_own
                        && sample.is_about_a_call()
                        && called.len() > 3
                        && sample.texts[0].contains(&called)
                }
                None => {
                    !is_own
                        && matches!(
                            effect.kind(),
                            ProblemKind::NamedInErrors | ProblemKind::FailedCalls
                        )
                }
            };
            (covers && (violation.impact > Impact::Latent || leads_there()))
                .then(|| cause.severity())
        });
        cause.map(Link::shown)
    }

    fn by_claim(&self, n: usize) -> Option<Link> {
        self.all.iter().enumerate().rev().find_map(|(cause, one)| {
            let claim = one.claims.iter().find(|claim| claim.effect == n)?;
            Some(Link { is_shown: claim.is_shown, ..Link::shown(cause) })
        })
    }

    fn lies_behind(&self, cause: &Observation, effect: &Observation) -> bool {
        let reaches =
            |from: &Observation, to: &Observation| self.reach[from.entity()].contains(to.entity());
        // Where two services call each other and no trace tells, the one that broke first is the cause.
        let is_first = || {
            !reaches(cause, effect)
                || !effect.requests.is_empty()
                || cause.finding.since() < effect.finding.since()
        };
        reaches(effect, cause) && is_first() && fits(cause, effect)
    }

    /// The share of the effect's requests in which something further down shows trouble.
    fn by_requests(&self, n: usize) -> Option<Link> {
        let effect = Some(&self.all[n])
            .filter(|effect| can_be_an_effect(effect) && !effect.requests.is_empty())?;
        let is_cause: Vec<_> =
            self.all.iter().map(|cause| self.lies_behind(cause, effect)).collect();
        let severities: Vec<_> = self.all.iter().map(Observation::severity).collect();
        let mut counts = BTreeMap::<usize, usize>::new();
        for first in effect.requests.iter().map(|&id| self.evidence.index.entry(id).request()) {
            let is_own = self.evidence.entities.get(first.service()) == effect.entity();
            let request = first.pointer();
            let later =
                &self.shown_by[self.shown_by.partition_point(|one| one.request < request)..];
            let marks = later.iter().take_while(|one| one.request == request);
            let marks = marks.filter(|one| one.is_below || is_own);
            let causes =
                marks.map(|one| usize::from(one.observation)).filter(|&cause| is_cause[cause]);
            let worst = causes.min_by(|&a, &b| severities[b].total_cmp(&severities[a]));
            worst.into_iter().for_each(|cause| *counts.entry(cause).or_default() += 1);
        }
        let share = counts.values().sum::<usize>() as f64 / effect.requests.len() as f64;
        counts
            .into_iter()
            .max_by_key(|&(_, count)| count)
            .map(|(cause, _)| Link { share, ..Link::shown(cause) })
    }

    /// Without a trace to tell: clear trouble in a dependency at the same time.
    fn by_graph(&self, n: usize) -> Option<Link> {
        let effect = &self.all[n];
        let is_traced = effect.requests.iter().any(|&id| self.evidence.index.entry(id).is_span());
        let is_not_ready = rule(effect) == Some(Rule::Ready);
        if is_traced && effect.kind() != ProblemKind::SlowRequests
            || !(can_be_an_effect(effect) || is_not_ready)
        {
            return None;
        }
        let cause = self.best(|_, cause| {
            // A probe may well check a dependency, but a dependency's mere errors do not fail it.
            let may = !is_not_ready || rule(cause).is_some_and(|rule| rule != Rule::Ready);
            let is_clear = cause.severity() >= CLEAR
                || measure(cause).is_some() && measure(cause) == measure(effect);
            (may && is_clear && cause.holds_at_onset_of(effect) && self.lies_behind(cause, effect))
                .then(|| cause.severity() * cause.specificity)
        });
        cause.map(Link::inferred)
    }

    /// For findings that give no reason and name nobody, where no graph says who calls whom.
    fn by_coincidence(&self, n: usize, links: &[Option<Link>]) -> Option<Link> {
        let effect = &self.all[n];
        let is_measured = measure(effect).is_some()
            && effect.role == Role::Symptom
            && !self.in_call_graph.contains(effect.entity());
        let cause = match self.status_class(effect) {
            Some(class) => self.behind_a_status(effect, class, links),
            None if is_measured || effect.kind() == ProblemKind::LoggedDuration => {
                self.behind_a_measure(effect)
            }
            None if effect.kind() == ProblemKind::Stopped => self.behind_an_exit(effect),
            None => self.behind_a_failed_call(effect),
        };
        cause.map(Link::inferred)
    }

    /// The first digit of the status, for an error that is nothing but one: a line of an access
    /// log, what a proxy says of its upstream, or what an HTTP client says it got.
    fn status_class(&self, one: &Observation) -> Option<u8> {
        let (template, sample) = (one.example?.template(), one.sample.as_ref()?);
        let is_a_proxys =
            vocabulary::is_access_line(&template.text) || template.text.contains("upstream");
        vocabulary::status_class(&sample.texts[0]).or(is_a_proxys.then_some(5))
    }

    /// Errors that begin elsewhere just before a status are its reason. Whoever got a 4xx may well
    /// answer with a 5xx, but not the reverse.
    fn behind_a_status(
        &self,
        status: &Observation,
        class: u8,
        links: &[Option<Link>],
    ) -> Option<usize> {
        let is_about_it = |n: usize| {
            links[n].is_some_and(|link| self.all[link.cause].entity() == status.entity())
        };
        self.best(|n, other| {
            let is_timely =
                other.lead_over(status).map_or(other.holds_at_onset_of(status), |lead| {
                    (-MOMENT..=SAME_TIME).contains(&lead)
                });
            let is_reason = other.sample.is_some()
                && other.entity() != status.entity()
                && other.severity() >= status.severity() / 2.0
                && is_timely
                && !is_about_it(n)
                && self.status_class(other).is_none_or(|its| its < class);
            // The nearest caller comes first in the chain: one that is itself explained lies between.
            is_reason.then(|| other.severity() + f64::from(links[n].is_some()))
        })
    }

    /// A unit may log under its program's name. So the exit of one that has no records follows the
    /// fatal error that was written at that moment.
    fn behind_an_exit(&self, exit: &Observation) -> Option<usize> {
        self.evidence.entities.services(exit.entity()).is_empty().then_some(())?;
        self.best(|_, other| {
            let is_fatal = other.kind() == ProblemKind::Stopped && other.sample.is_some()
                || other.condition().is_some_and(Condition::is_exhaustion);
            let is_at_once = other
                .finding
                .when
                .zip(exit.finding.when)
                .is_some_and(|(own, its)| own.range.widened(MOMENT).overlaps(its.range));
            (is_fatal && is_at_once && other.sample.is_some() && exit.condition().is_none())
                .then(|| other.severity())
        })
    }

    /// A call that fails and names nobody follows a service that ran out of something just before.
    fn behind_a_failed_call(&self, effect: &Observation) -> Option<usize> {
        effect.sample.as_ref().filter(|sample| {
            sample.is_about_a_call() && !effect.condition().is_some_and(Condition::is_definite)
        })?;
        self.best(|_, other| {
            let is_timely =
                other.lead_over(effect).is_some_and(|lead| (-MOMENT..=SAME_TIME).contains(&lead));
            let is_used_up =
                other.sample.is_some() && other.condition().is_some_and(Condition::is_exhaustion);
            (is_timely
                && is_used_up
                && other.entity() != effect.entity()
                && other.severity() >= CLEAR
                && Datastore::of(&effect.entity().name).is_none())
            .then(|| other.severity())
        })
    }

    /// Every caller's latency and failures rise too. The origin has a fault of its own; or else it
    /// began clearly first, or rose by the greatest factor, since it had the least to begin with.
    fn behind_a_measure(&self, effect: &Observation) -> Option<usize> {
        let has_its_own_fault = |one: &Observation| {
            one.entity() == effect.entity()
                && measure(one).is_some_and(Measure::is_resource)
                && one.severity() >= CLEAR
                && one.holds_at_onset_of(effect)
        };
        if self.all.iter().any(has_its_own_fault) {
            return None;
        }
        // A proxy also serves much that takes no time at all, which makes its growth look steep.
        let steepness = |one: &Observation| {
            let is_a_proxys =
                one.example.is_some_and(|entry| vocabulary::is_access_line(&entry.template().text));
            if is_a_proxys {
                0.0
            } else {
                growth(one).unwrap_or(0.0).ln_1p() * one.severity() * one.specificity
            }
        };
        self.best(|_, other| {
            let is_candidate = other.entity() != effect.entity()
                && other.role != Role::Trigger
                && other.severity() >= CLEAR
                && other.holds_at_onset_of(effect);
            let is_alike = (other.kind(), measure(other)) == (effect.kind(), measure(effect));
            let lead = other.lead_over(effect).unwrap_or(0.0);
            let is_a_fault = match measure(other) {
                Some(measure) => measure.is_fault(),
                None => {
                    measure(effect).is_some() && other.kind() != ProblemKind::Silence
                        || Datastore::of(&other.entity().name).is_some()
                }
            };
            match () {
                _ if !is_candidate => None,
                _ if is_alike && (lead > SAME_TIME || steepness(other) > steepness(effect)) => {
                    (measure(effect).is_some() || fits(other, effect))
                        .then(|| steepness(other).min(f64::MAX).atan() - 2.0)
                }
                _ => (is_a_fault && !is_alike).then(|| other.severity() * other.specificity),
            }
        })
    }

    /// One fault writes many lines. What an entity shows beside a worse finding that is accounted
    /// for, and that names no cause of its own, has the same origin.
    fn by_sibling(&self, n: usize, links: &[Option<Link>]) -> Option<Link> {
        let effect = &self.all[n];
        let is_vague = effect.requests.is_empty()
            && effect.role != Role::Trigger
            && match &effect.finding.problem {
                Problem::Metric(shift) => {
                    !shift.measure.is_resource() && shift.measure != Measure::Latency
                }
                Problem::Violation(violation) => violation.rule == Rule::Ready,
                Problem::NamedInErrors { .. }
                | Problem::Silence { .. }
                | Problem::LoggedDuration { .. }
                | Problem::Errors { .. }
                | Problem::Stopped { .. } => true,
                _ => false,
            };
        let own_cause = effect.condition().filter(|condition| condition.is_definite());
        let sibling = self.best(|other, sibling| {
            let link = links[other].filter(|link| link.share > EXPLAINED && link.cause != n)?;
            let is_related = is_vague
                && sibling.entity() == effect.entity()
                && self.all[link.cause].entity() != effect.entity()
                && own_cause.is_none_or(|own| sibling.condition() == Some(own))
                && sibling.severity() >= STRONG * effect.severity()
                && (sibling.holds_at_onset_of(effect) || effect.holds_at_onset_of(sibling))
                // A bare status is the weakest of errors, and does not speak for the others.
                && (effect.sample.is_none() || self.status_class(sibling).is_none());
            is_related.then(|| sibling.severity())
        });
        sibling.map(Link::inferred)
    }
}
