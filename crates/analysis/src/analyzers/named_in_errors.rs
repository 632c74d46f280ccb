//! Follows an error to the party that it is about.
//!
//! An error may name that party, repeat its error, or only begin at the moment when it dies. This
//! is the only sign of a host that left no logs. But a complaint is hearsay: against a service
//! whose own telemetry shows nothing, it counts for little.

use cairn_core::entity::Entity;
use cairn_core::finding::{Basis, Condition, Finding, Occurrences, Problem, ProblemKind};

use super::{Claim, Observation, Role};
use crate::evidence::datastores::Datastore;
use crate::evidence::hosts::{self, Hosts};
use crate::evidence::samples::Sample;
use crate::evidence::{Evidence, vocabulary};
use crate::thresholds::{CLEAR, COMPLAINED_FOR, MODERATE, MOMENT, NEAR, SAME_TIME, STRONG, WEAK};

/// How an error is tied to another party.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Tie {
    Names,
    /// It has the other's error, or that of its driver, inside its own.
    Repeats,
    /// It is about a call, and began just after the other's trouble.
    Coincides,
}

struct CalleeResolver<'e, 'a> {
    evidence: &'e Evidence<'a>,
    hosts: Hosts<'e, 'a>,
    all: &'e [Observation<'a>],
}

pub fn analyze<'a>(evidence: &Evidence<'a>, all: &[Observation<'a>]) -> Vec<Observation<'a>> {
    let resolver = CalleeResolver { evidence, hosts: Hosts::of(evidence), all };
    let complaints = all.iter().enumerate().filter_map(|(position, error)| {
        let (party, tie) = resolver.accused(error, error.sample.as_ref()?)?;
        resolver.complaint(position, party, tie)
    });
    complaints.collect()
}

fn datastore(entity: &Entity) -> Option<&'static Datastore> {
    Datastore::of(&entity.name)
}

/// Whether a finding shows real trouble in its entity at the time when an error began. A service
/// also falls quiet, and skips steps, when its callers no longer get through.
fn shows_trouble(other: &Observation, error: &Observation) -> bool {
    use ProblemKind::{Changed, MissingStep, Silence};
    let is_vague = other.finding.metric().is_some_and(|shift| !shift.measure.is_fault());
    // Errors that were always there are not what began now.
    let is_background = other.finding.basis != Basis::Change && other.role == Role::Fault;
    !matches!(other.kind(), Changed | MissingStep | Silence)
        && !is_vague
        && other.entity() != error.entity()
        && other.severity() >= if is_background { CLEAR } else { WEAK * STRONG }
        && other.holds_at_onset_of(error)
}

impl<'a> CalleeResolver<'_, 'a> {
    fn troubles(&self, error: &Observation) -> Vec<&Observation<'a>> {
        let mut troubles: Vec<_> =
            self.all.iter().filter(|other| shows_trouble(other, error)).collect();
        // Trouble in the same words first, then the worst.
        let merit = |other: &Observation| {
            let is_alike = other.condition().is_some() && other.condition() == error.condition();
            other.severity() + f64::from(is_alike)
        };
        troubles.sort_by(|a, b| merit(b).total_cmp(&merit(a)));
        troubles
    }

    fn accused(&self, error: &Observation, sample: &Sample) -> Option<(Entity, Tie)> {
        let (writer, troubles) = (error.entity(), self.troubles(error));
        let is_server = datastore(writer).is_some();
        let about = |text: &String| {
            let served = troubles.iter().find_map(|other| {
                let server = datastore(other.entity())?;
                // A client may repeat a server's limit without naming its driver.
                let is_its_limit = error.condition() == Some(Condition::ConnectionLimit)
                    && other.condition() == error.condition();
                (!is_server && (is_its_limit || server.shows_in(text)))
                    .then(|| (other.entity().clone(), server))
            });
            // A database names its clients, and a resolver the hosts that it is asked for.
            let named = self
                .hosts
                .callee(writer, text)
                .filter(|named| !is_server || datastore(named).is_some());
            match (served, named) {
                (Some((resolver, server)), _) if server.is_resolver() => {
                    Some((resolver, Tie::Repeats))
                }
                (_, Some(named)) => Some((named, Tie::Names)),
                (served, None) => served.map(|(server, _)| (server, Tie::Repeats)),
            }
        };
        let ties: Vec<_> = sample.texts.iter().filter_map(about).collect();
        let votes = |tie: &&(Entity, Tie)| ties.iter().filter(|other| other.0 == tie.0).count();
        let majority =
            ties.iter().max_by_key(votes).filter(|_| ties.len() * 2 > sample.texts.len());
        let echoed = || {
            let origin = troubles
                .iter()
                .find(|other| other.sample.as_ref().is_some_and(|its| sample.echoes(its)))?;
            Some((origin.entity().clone(), Tie::Repeats))
        };
        if is_server {
            return majority.cloned();
        }
        majority.cloned().or_else(echoed).or_else(|| self.unnamed_callee(error, sample, &troubles))
    }

    /// For the error of a call that names no known service.
    fn unnamed_callee(
        &self,
        error: &Observation,
        sample: &Sample,
        troubles: &[&Observation],
    ) -> Option<(Entity, Tie)> {
        // A pool runs dry when the server behind it stops answering.
        if !sample.is_about_a_call() && error.condition() != Some(Condition::PoolExhausted) {
            return None;
        }
        let text = &sample.texts[0];
        let began_just_before = |other: &Observation, early: f64| {
            other.lead_over(error).is_some_and(|lead| (-early..=SAME_TIME).contains(&lead))
        };
        let mut silent = self.all.iter().filter(|other| {
            matches!(other.finding.problem, Problem::Silence { line: None, .. })
                && other.entity() != error.entity()
                && began_just_before(other, MOMENT)
        });
        let has_died = |other: &Observation| {
            other.kind() == ProblemKind::Stopped
                && !other.sample.as_ref().is_some_and(Sample::is_about_a_call)
                && (other.role == Role::Symptom
                    || silent.clone().any(|one| one.entity() == other.entity()))
        };
        // A datastore that got into trouble, or a process that died, just before.
        let recently_failed = troubles.iter().copied().find(|other| {
            began_just_before(other, SAME_TIME / 2.0)
                && (has_died(other) || datastore(other.entity()).is_some())
        });
        let is_refused =
            error.condition() == Some(Condition::Refused) && !Datastore::any_shows_in(text);
        let only_silent = silent.next().filter(|_| is_refused && silent.next().is_none());

        let status = vocabulary::status_class(text);
        let is_the_callees =
            error.condition().map_or(status == Some(5), Condition::is_about_the_callee);
        let address = hosts::address(text).filter(|_| is_the_callees).filter(|address| {
            // A local port that never answered is more likely a wrong setting than a lost server.
            let never_worked = address.is_loopback() && error.finding.basis != Basis::Change;
            !never_worked && address.host.split('.').next() != Some(&error.entity().name)
        });
        let is_named = address
            .as_ref()
            .is_some_and(|one| !one.is_loopback() && one.host.contains(char::is_alphabetic));
        // An address alone may well be that of the service in trouble. A name would have said so.
        let coinciding = recently_failed
            .filter(|other| !is_named || datastore(other.entity()).is_some())
            .or(only_silent.filter(|_| !is_named));
        let coinciding = coinciding
            .filter(|_| status.is_none())
            .map(|other| (other.entity().clone(), Tie::Coincides));
        let elsewhere = troubles.iter().any(|other| {
            began_just_before(other, MOMENT)
                && other.role == Role::Symptom
                && !other.sample.as_ref().is_some_and(Sample::is_about_a_call)
                && other.example.is_some_and(|e| !vocabulary::is_access_line(&e.template().text))
        });
        coinciding
            .or_else(|| Some((address.filter(|_| is_named || !elsewhere)?.entity(), Tie::Names)))
    }

    /// Whether the writer of an error keeps the blame for it: it was changed just before while the
    /// other is sound or only rejects what it is now sent, or its credentials alone are refused.
    fn is_the_writers_doing(&self, error: &Observation, party: &Entity, tie: Tie) -> bool {
        let was_changed = |entity: &Entity| {
            self.all.iter().any(|change| {
                let lead = change
                    .finding
                    .since()
                    .zip(error.finding.since())
                    .map(|(a, b)| a.seconds_until(b));
                (change.kind(), change.entity()) == (ProblemKind::Changed, entity)
                    && lead.is_some_and(|lead| (-MOMENT..=NEAR * 2.0 / 3.0).contains(&lead))
            })
        };
        if error.condition() == Some(Condition::CredentialsRejected) {
            return !was_changed(party) || was_changed(error.entity());
        }
        // A workload that cannot start, beside a callee that the cluster shows to be sound, is itself
        // set up wrongly.
        let is_sound = || {
            self.evidence.entities.is_deployed(party)
                && !self.all.iter().any(|other| {
                    let is_broken = other.kind() == ProblemKind::Violation
                        && self.evidence.cluster.workload_of(other.entity()).as_ref()
                            == Some(party);
                    is_broken
                        || other.entity() == party
                            && other.role == Role::Symptom
                            && shows_trouble(other, error)
                })
        };
        if error.kind() == ProblemKind::Stopped
            && !error.condition().is_some_and(Condition::is_exhaustion)
            && is_sound()
        {
            return true;
        }
        let is_used_up = error.condition().is_some_and(Condition::is_exhaustion);
        let is_excuse = |own: &&Observation| {
            own.entity() == party && (tie == Tie::Names || own.kind() != ProblemKind::Errors)
        };
        was_changed(error.entity()) && !is_used_up && !self.troubles(error).iter().any(is_excuse)
    }

    fn complaint(&self, position: usize, party: Entity, tie: Tie) -> Option<Observation<'a>> {
        let error = &self.all[position];
        let keeps_blame = self.is_the_writers_doing(error, &party, tie);
        let own = self.all.iter().filter(|own| {
            *own.entity() == party && (own.holds_at_onset_of(error) || error.holds_at_onset_of(own))
        });
        let own = own.map(|own| match own.kind() {
            // Alone these are weak, but they are just what a service that is down would show.
            ProblemKind::Silence | ProblemKind::Stopped => own.severity() / WEAK,
            ProblemKind::MissingStep => 0.0,
            _ => own.severity(),
        });
        let index = self.evidence.index;
        let services = self.evidence.entities.services(&party);
        let has_records =
            index.templates().iter().any(|template| services.contains(&template.service));
        let seconds = error.finding.when.map_or(0.0, |when| when.range.seconds());
        // A server that cannot be reached, or whose certificate is refused, may not notice.
        let goes_unnoticed =
            error.condition().is_some_and(|c| c.is_about_the_callee() && c != Condition::Timeout);
        let alone = COMPLAINED_FOR.of(seconds).max(if goes_unnoticed { MODERATE } else { 0.0 });
        let credibility = if has_records { own.fold(alone, f64::max).min(STRONG) } else { STRONG };
        let doubt = if keeps_blame {
            CLEAR
        } else if tie == Tie::Coincides {
            STRONG
        } else {
            1.0
        };

        let seen = match error.finding.problem {
            Problem::Errors { seen, .. } => seen,
            _ => Occurrences::ONCE,
        };
        let (caller, text) = (error.entity().clone(), error.finding.error()?.clone());
        let problem = Problem::NamedInErrors { caller, error: text, seen };
        let claim = Claim { effect: position, is_shown: tie != Tie::Coincides };
        Some(Observation {
            finding: Finding { entity: party, problem, ..error.finding.clone() },
            role: Role::Fault,
            specificity: credibility * doubt,
            claims: Vec::from_iter((!keeps_blame).then_some(claim)),
            sample: None,
            ..error.clone()
        })
    }
}
