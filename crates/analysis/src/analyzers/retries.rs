//! Requests that call a service more often than they used to.
//!
//! Retries multiply the load on a callee that is already struggling. They usually answer trouble
//! further down, so they say little alone; but they belong in the story.

use std::collections::BTreeMap;

use cairn_core::finding::Problem;
use cairn_telemetry::index::ServiceId;

use super::{Observation, Role};
use crate::evidence::Evidence;
use crate::evidence::traffic::RequestId;
use crate::quantile::median;
use crate::thresholds::SUGGESTIVE;

pub fn analyze<'a>(evidence: &Evidence<'a>, _: &[Observation<'a>]) -> Vec<Observation<'a>> {
    let mut found = Vec::new();
    for ids in evidence.traffic.endpoints.values() {
        let mut calls = BTreeMap::<ServiceId, BTreeMap<RequestId, u64>>::new();
        for &id in ids {
            for callee in evidence.traffic.requests[id].callees() {
                *calls.entry(callee).or_default().entry(id).or_default() += 1;
            }
        }
        found.extend(calls.iter().filter_map(|(&callee, calls)| repeated(evidence, callee, calls)));
    }
    found
}

fn repeated<'a>(
    evidence: &Evidence<'a>,
    callee: ServiceId,
    calls: &BTreeMap<RequestId, u64>,
) -> Option<Observation<'a>> {
    let (traffic, timeline) = (&evidence.traffic, &evidence.timeline);
    let mut ids: Vec<_> = calls.keys().copied().collect();
    ids.sort_by_key(|&id| traffic.requests[id].time);
    // The earliest requests are the likeliest to be healthy.
    let usual_calls = median(ids[..ids.len().div_ceil(4)].iter().map(|id| calls[id] as f64)) as u64;
    let episode = traffic.episode(timeline, &ids, |id| calls[&id] >= 2 * usual_calls)?;
    let problem = Problem::Retries {
        callee: evidence.entity(callee),
        calls: median(episode.hits.iter().map(|&n| calls[&ids[n]] as f64)) as u64,
        usual_calls,
        seen: evidence.occurrences(&episode),
    };
    // A loop over a list also varies its calls, but it always did.
    let size = SUGGESTIVE * episode.novelty().powi(2) * timeline.persistence(episode.interval);
    let caller = evidence.entity(traffic.requests[*ids.first()?].service);
    let found = Observation::of_episode(evidence, (caller, problem), (&episode, size), |n| ids[n]);
    Some(Observation { role: Role::Fault, ..found })
}
