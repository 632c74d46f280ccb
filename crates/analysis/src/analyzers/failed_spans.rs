//! Spans that fail: requests that end in an error, and calls that the callee never answers.

use cairn_core::entity::Entity;
use cairn_core::finding::{Basis, ErrorText, Problem, Proportion};
use cairn_core::time::Nanos;
use cairn_telemetry::index::{Entry, TemplateId};
use rayon::prelude::*;

use super::{Observation, Role};
use crate::detect::{self, Episode};
use crate::evidence::traffic::RequestId;
use crate::evidence::{Evidence, samples};
use crate::thresholds::{DOMINANCE, MAJORITY, WEAK};

struct Failures<'a> {
    of: Subject,
    episode: Episode,
    basis: Basis,
    /// The request of each trial.
    requests: Vec<RequestId>,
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
    let observations = read.map(|(Failures { of, episode, basis, requests, example }, sample)| {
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
        let found = Observation::of_episode(evidence, subject, (&episode, size), |n| requests[n]);
        Observation { role, ..found.on(basis).showing(Some(example)) }
    });
    observations.collect()
}

/// Failures that began at some time; or else that are the rule, or commoner than among `peers`.
fn judge(
    evidence: &Evidence,
    times: &[Nanos],
    hits: &[usize],
    peers: Proportion,
) -> Option<(Episode, Basis)> {
    let change = detect::proportion(&evidence.timeline, times, hits);
    if let Some(episode) = change.filter(|episode| episode.novelty() > 0.0) {
        return Some((episode, Basis::Change));
    }
    let is_the_rule = hits.len() as f64 > MAJORITY * times.len() as f64;
    let basis = if is_the_rule { Basis::Invariant } else { Basis::Peer };
    Some((Episode::throughout(times, hits, Some(peers).filter(|_| !is_the_rule))?, basis))
}

fn requests<'a>(evidence: &Evidence<'a>) -> Vec<Failures<'a>> {
    let traffic = &evidence.traffic;
    let fails = |id: RequestId| traffic.route(id).has_failed_span;
    let mut totals = vec![Proportion::default(); evidence.index.services().len()];
    for id in 0..traffic.requests.len() {
        let total = &mut totals[traffic.route(id).service.position()];
        (total.hits, total.trials) = (total.hits + usize::from(fails(id)), total.trials + 1);
    }
    let found = traffic.endpoints.par_iter().filter_map(|(&endpoint, ids)| {
        let hits: Vec<_> = (0..ids.len()).filter(|&n| fails(ids[n])).collect();
        hits.first()?;
        let total = totals[evidence.index.template(endpoint).service.position()];
        let peers = Proportion {
            hits: total.hits.saturating_sub(hits.len()),
            trials: total.trials.saturating_sub(ids.len()),
        };
        let (episode, basis) = judge(evidence, &traffic.times(ids), &hits, peers)?;
        let example = traffic.failed_span(ids[*episode.hits.first()?])?;
        Some(Failures {
            of: Subject::Requests(endpoint),
            episode,
            basis,
            requests: ids.clone(),
            example,
        })
    });
    found.collect()
}

/// The callee cannot be reached, or answers too late. It may have recorded nothing at all, and is
/// to blame all the same.
fn unanswered_calls<'a>(evidence: &Evidence<'a>) -> Vec<Failures<'a>> {
    let traffic = &evidence.traffic;
    let calls = || traffic.hops.values().flatten();
    let total =
        Proportion { hits: calls().filter(|hop| hop.failed).count(), trials: calls().count() };
    let found = traffic.hops.par_iter().filter_map(|(&(caller, callee), hops)| {
        let times: Vec<_> = hops.iter().map(|hop| hop.time).collect();
        let is_relayed = |n: usize| hops[n].answer().is_some_and(|id| traffic.route(id).failed);
        let hits: Vec<_> = (0..hops.len()).filter(|&n| hops[n].failed && !is_relayed(n)).collect();
        let failed = hops.iter().filter(|hop| hop.failed).count();
        let peers = Proportion { hits: total.hits - failed, trials: total.trials - hops.len() };
        let (episode, basis) = judge(evidence, &times, &hits, peers)?;
        let of =
            Subject::Calls { caller: evidence.entity(caller), callee: evidence.entity(callee) };
        let requests = hops.iter().map(|hop| hop.answer().unwrap_or(hop.caller())).collect();
        let example = evidence.index.entry(hops[*episode.hits.first()?].span);
        Some(Failures { of, example, episode, basis, requests })
    });
    found.collect()
}
