//! Time that requests spend in a service, and in all.
//!
//! A span's whole duration would blame every caller, since they all wait. So it is only a symptom,
//! taken where requests enter the system. What accuses a service is its *self time*.

use cairn_core::finding::{Basis, Problem};
use cairn_telemetry::index::TemplateId;
use cairn_telemetry::index::traffic::{Route, Timing, Trials};
use rayon::prelude::*;

use super::{Observation, Role};
use crate::detect::{self, SlowEpisode};
use crate::evidence::Evidence;
use crate::thresholds::SUGGESTIVE;

pub fn analyze<'a>(evidence: &Evidence<'a>, _: &[Observation<'a>]) -> Vec<Observation<'a>> {
    let found = evidence.traffic.requests.par_iter().flat_map_iter(|(&endpoint, requests)| {
        let (requests, operation) = (requests.trials(), || evidence.wording(endpoint));
        let own = slow(evidence, (endpoint, &requests), Timing::Own, |slow| Problem::SelfTime {
            operation: operation(),
            slowdown: evidence.slowdown(slow),
        });
        let entering = requests.filter(|route| route.is_root);
        let whole = slow(evidence, (endpoint, &entering), Timing::Whole, |slow| {
            Problem::SlowRequests { operation: operation(), slowdown: evidence.slowdown(slow) }
        });
        own.into_iter().chain(whole.map(|whole| Observation { specificity: 0.0, ..whole }))
    });
    found.collect()
}

fn slow<'a>(
    evidence: &Evidence<'a>,
    (endpoint, requests): (TemplateId, &Trials<'_, Route>),
    timing: Timing,
    problem: impl Fn(&SlowEpisode) -> Problem,
) -> Option<Observation<'a>> {
    let slow = detect::slowdown(&evidence.timeline, requests, timing)?;
    let entity = evidence.entity(evidence.index.template(endpoint).service);
    let found = Observation::of_slowdown(evidence, (entity, problem(&slow)), &slow);
    Some(qualify(evidence, &slow, found))
}

/// Some work takes seconds by its nature. So a duration that was always long is a symptom only if
/// the question complains of it.
pub(super) fn qualify<'a>(
    evidence: &Evidence,
    slow: &SlowEpisode,
    found: Observation<'a>,
) -> Observation<'a> {
    match slow.is_standing() {
        false => found,
        true if evidence.question.is_about_latency => found.on(Basis::Invariant),
        true => Observation {
            role: Role::Fault,
            effect: found.effect * SUGGESTIVE,
            ..found.on(Basis::Invariant)
        },
    }
}
