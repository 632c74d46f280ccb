//! Requests that call a service more often than they used to.
//!
//! Retries multiply the load on a callee that is already struggling. They usually answer trouble
//! further down, so they say little alone; but they belong in the story.

use std::collections::BTreeMap;

use cairn_core::finding::Problem;
use cairn_telemetry::index::ServiceId;
use rayon::prelude::*;

use super::{Observation, Role};
use crate::evidence::Evidence;
use crate::evidence::traffic::RequestId;
use crate::quantile::median;
use crate::thresholds::SUGGESTIVE;

pub fn analyze<'a>(evidence: &Evidence<'a>, _: &[Observation<'a>]) -> Vec<Observation<'a>> {
    let traffic = &evidence.traffic;
    let found = traffic.endpoints.par_iter().flat_map_iter(|(_, ids)| {
        let mut most_calls = BTreeMap::<ServiceId, usize>::new();
        for calls in
            traffic.routes(ids).flat_map(|(route, _)| route.callees.chunk_by(PartialEq::eq))
        {
            let most = most_calls.entry(calls[0]).or_default();
            *most = calls.len().max(*most);
        }
        let called_again = most_calls.into_iter().filter(|&(_, most)| most > 1);
        called_again.filter_map(move |(callee, _)| repeated(evidence, callee, ids))
    });
    found.collect()
}

fn repeated<'a>(
    evidence: &Evidence<'a>,
    callee: ServiceId,
    ids: &[RequestId],
) -> Option<Observation<'a>> {
    let (traffic, timeline) = (&evidence.traffic, &evidence.timeline);
    let calls = |id| traffic.route(id).callees.iter().filter(|&&one| one == callee).count() as u64;
    let ids: Vec<_> = ids.iter().copied().filter(|&id| calls(id) > 0).collect();
    // The earliest requests are the likeliest to be healthy.
    let usual_calls =
        median(ids[..ids.len().div_ceil(4)].iter().map(|&id| calls(id) as f64)) as u64;
    let episode = traffic.episode(timeline, &ids, |id| calls(id) >= 2 * usual_calls)?;
    let problem = Problem::Retries {
        callee: evidence.entity(callee),
        calls: median(episode.hits.iter().map(|&n| calls(ids[n]) as f64)) as u64,
        usual_calls,
        seen: evidence.occurrences(&episode),
    };
    // A loop over a list also varies its calls, but it always did.
    let size = SUGGESTIVE * episode.novelty().powi(2) * timeline.persistence(episode.interval);
    let caller = evidence.entity(traffic.route(*ids.first()?).service);
    let found = Observation::of_episode(evidence, (caller, problem), (&episode, size), |n| ids[n]);
    Some(Observation { role: Role::Fault, ..found })
}
