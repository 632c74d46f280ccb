//! Spans that fail: requests that end in an error, and calls that the callee never answers.

use cairn_core::entity::Entity;
use cairn_core::finding::{Basis, ErrorText, Problem, Proportion};
use cairn_telemetry::index::traffic::{Answer, Hop, Route, Trials};
use cairn_telemetry::index::{Entry, TemplateId};
use rayon::prelude::*;

use super::{Observation, Role};
use crate::detect::{self, Episode};
use crate::evidence::{Evidence, samples};
use crate::thresholds::{DOMINANCE, MAJORITY, WEAK};

struct Failures<'a> {
    of: Subject,
    episode: Episode,
    basis: Basis,
    example: Entry<'a>,
}

enum Subject {
    Requests(TemplateId),
    Calls { caller: Entity, callee: Entity },
}

pub fn analyze<'a>(evidence: &Evidence<'a>, _: &[Observation<'a>]) -> Vec<Observation<'a>> {
    let found: Vec<_> = requests(evidence).into_iter().chain(unanswered_calls(evidence)).collect();
    let examples: Vec<_> = found.iter().map(|failures| vec![failures.example]).collect();
    let read = found.into_iter().zip(samples::read(evidence.index, &examples));
    let observations = read.map(|(Failures { of, episode, basis, example }, sample)| {
        // A span's message is only its name.
        let ErrorText { reason, error_type, condition, .. } = sample.error;
        let message = reason.or_else(|| error_type.clone());
        let error =
            message.map(|message| ErrorText { message, reason: None, error_type, condition });
        let seen = evidence.occurrences(&episode);
        let subject = match of {
            Subject::Requests(endpoint) => {
                let operation = evidence.wording(endpoint);
                (
                    evidence.entity(example.service()),
                    Problem::FailedRequests { operation, seen, error },
                )
            }
            Subject::Calls { caller, callee } => {
                (callee, Problem::FailedCalls { caller, seen, error })
            }
        };
        let size = match basis {
            Basis::Change => episode.effect_of_errors(&evidence.timeline),
            _ if evidence.timeline.predates_trouble(episode.interval.range) => {
                WEAK * DOMINANCE.of(episode.during.rate())
            }
            _ => DOMINANCE.of(episode.during.rate()),
        };
        let role = if basis == Basis::Peer { Role::Fault } else { Role::Symptom };
        let found = Observation::of_episode(evidence, subject, (&episode, size));
        Observation { role, ..found.on(basis).showing(Some(example)) }
    });
    observations.collect()
}

/// Failures that began at some time; or else that are the rule, or commoner than among `peers`.
fn judge<L>(
    evidence: &Evidence,
    trials: &Trials<'_, L>,
    fails: impl Fn(&L) -> bool,
    peers: Proportion,
) -> Option<(Episode, Basis)> {
    let change = detect::episode(&evidence.timeline, trials, &fails);
    if let Some(episode) = change.filter(|episode| episode.novelty() > 0.0) {
        return Some((episode, Basis::Change));
    }
    let hits: Vec<_> = trials.having(fails).collect();
    let is_the_rule = hits.len() as f64 > MAJORITY * trials.len() as f64;
    let basis = if is_the_rule { Basis::Invariant } else { Basis::Peer };
    Some((Episode::throughout(trials.len(), hits, Some(peers).filter(|_| !is_the_rule))?, basis))
}

fn sum(a: Proportion, b: Proportion) -> Proportion {
    Proportion { hits: a.hits + b.hits, trials: a.trials + b.trials }
}

fn others(all: Proportion, own: Proportion) -> Proportion {
    let trials = all.trials.saturating_sub(own.trials);
    Proportion { hits: all.hits.saturating_sub(own.hits), trials }
}

fn requests<'a>(evidence: &Evidence<'a>) -> Vec<Failures<'a>> {
    let (index, fails) = (evidence.index, |route: &Route| route.has_failed_span);
    let mut totals = vec![Proportion::default(); index.services().len()];
    for (&endpoint, requests) in &evidence.traffic.requests {
        // A request may also be filed under its last statement.
        let own = requests.trials().filter(|route| route.operation == endpoint);
        let total = &mut totals[index.template(endpoint).service.position()];
        *total = sum(*total, own.share(fails));
    }
    let found = evidence.traffic.requests.par_iter().filter_map(|(&endpoint, requests)| {
        let (requests, total) =
            (requests.trials(), totals[index.template(endpoint).service.position()]);
        let peers = others(total, requests.share(fails));
        let (episode, basis) = judge(evidence, &requests, fails, peers)?;
        let example = failed_span(index.entry(episode.hits.first()?.record))?;
        Some(Failures { of: Subject::Requests(endpoint), episode, basis, example })
    });
    found.collect()
}

/// Of the request that starts with `first`: the outermost, and of several the latest.
fn failed_span(first: Entry<'_>) -> Option<Entry<'_>> {
    let mut pending = vec![first];
    while let Some(span) = pending.pop() {
        if span.failed() {
            return Some(span);
        }
        pending.extend(span.children().filter(|child| !child.is_entry_span()));
    }
    None
}

/// The callee cannot be reached, or answers too late. It may have recorded nothing at all, and is
/// to blame all the same.
fn unanswered_calls<'a>(evidence: &Evidence<'a>) -> Vec<Failures<'a>> {
    let (edges, failed) = (&evidence.traffic.hops, |hop: &Hop| hop.failed);
    let total =
        edges.values().map(|hops| hops.trials().share(failed)).fold(Proportion::default(), sum);
    let found = edges.par_iter().filter_map(|(&edge @ (caller, callee), hops)| {
        let (hops, is_not_relayed) =
            (hops.trials(), |hop: &Hop| hop.failed && hop.answer != Answer::Failure);
        let (episode, basis) =
            judge(evidence, &hops, is_not_relayed, others(total, hops.share(failed)))?;
        let of =
            Subject::Calls { caller: evidence.entity(caller), callee: evidence.entity(callee) };
        let example = evidence.hop(edge, episode.hits.first()?).span;
        Some(Failures { of, example, episode, basis })
    });
    found.collect()
}
