//! Requests that call a service more often than they used to.
//!
//! Retries multiply the load on a callee that is already struggling. They usually answer trouble
//! further down, so they say little alone; but they belong in the story.

use std::collections::BTreeMap;

use cairn_core::finding::Problem;
use cairn_telemetry::index::traffic::{Route, Trials};
use cairn_telemetry::index::{ServiceId, TemplateId};
use rayon::prelude::*;

use super::{Observation, Role};
use crate::detect;
use crate::evidence::Evidence;
use crate::quantile::median_of_counts;
use crate::thresholds::SUGGESTIVE;

pub fn analyze<'a>(evidence: &Evidence<'a>, _: &[Observation<'a>]) -> Vec<Observation<'a>> {
    let found = evidence.traffic.requests.par_iter().flat_map_iter(|(&endpoint, requests)| {
        let (requests, mut most_calls) = (requests.trials(), BTreeMap::<ServiceId, usize>::new());
        for calls in requests.labels().flat_map(|(route, _)| route.callees.chunk_by(PartialEq::eq))
        {
            let most = most_calls.entry(calls[0]).or_default();
            *most = calls.len().max(*most);
        }
        let called_again = most_calls.into_iter().filter(|&(_, most)| most > 1);
        called_again
            .filter_map(move |(callee, _)| repeated(evidence, (endpoint, &requests), callee))
    });
    found.collect()
}

fn repeated<'a>(
    evidence: &Evidence<'a>,
    (endpoint, requests): (TemplateId, &Trials<'_, Route>),
    callee: ServiceId,
) -> Option<Observation<'a>> {
    let timeline = &evidence.timeline;
    let calls = |route: &Route| route.callees.iter().filter(|&&one| one == callee).count() as u64;
    let usually = |requests: Trials<'_, Route>| {
        median_of_counts(requests.labels().map(|(route, count)| (calls(route), count)))
    };
    let requests = requests.filter(|route| calls(route) > 0);
    // The earliest requests are the likeliest to be healthy.
    let usual_calls = usually(requests.at(0..requests.len().div_ceil(4)));
    let repeats = |route: &Route| calls(route) >= 2 * usual_calls;
    let episode = detect::episode(timeline, &requests, repeats)?;
    let problem = Problem::Retries {
        callee: evidence.entity(callee),
        calls: usually(requests.at(episode.positions()).filter(repeats)),
        usual_calls,
        seen: evidence.occurrences(&episode),
    };
    // A loop over a list also varies its calls, but it always did.
    let size = SUGGESTIVE * episode.novelty().powi(2) * timeline.persistence(episode.interval);
    let caller = evidence.entity(evidence.index.template(endpoint).service);
    let found = Observation::of_episode(evidence, (caller, problem), (&episode, size));
    Some(Observation { role: Role::Fault, ..found })
}
