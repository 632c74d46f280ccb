//! Whether a chain that a model wrote leads from its suspect to the symptom.

use std::collections::BTreeSet;

use cairn_core::facts::Edge;
use cairn_core::text;
use cairn_session::{Link, State, Verdict};

/// The chain starts at the first suspect, takes no step that the measured calls rule out, and ends
/// where the symptom shows.
pub(super) fn is_unbroken(state: &State, verdict: &Verdict) -> bool {
    let Verdict { chain, suspects, symptom, .. } = verdict;
    let (Some(first), Some(last), Some(suspect)) = (chain.first(), chain.last(), suspects.first())
    else {
        return false;
    };
    let edges = state.edges();
    let is_traced =
        |name: &str| edges.iter().any(|edge| edge.caller == name || edge.callee == name);
    let is_possible = |[cause, effect]: &[Link; 2]| {
        let (cause, effect) = (cause.entity.as_str(), effect.entity.as_str());
        cause == effect
            || !(is_traced(cause) && is_traced(effect))
            || callers(cause, &edges).contains(effect)
    };
    let mut services = state.inventory.services.keys();
    let ends_at_symptom = match services.any(|service| text::mentions(symptom, service)) {
        true => text::mentions(symptom, &last.entity),
        false => callers(&last.entity, &edges).is_empty(),
    };
    (first.entity == suspect.service || Some(&first.entity) == suspect.object.as_ref())
        && chain.array_windows().all(is_possible)
        && ends_at_symptom
}

/// The services that call `service`, directly or through others.
pub(super) fn callers<'a>(service: &str, edges: &[&'a Edge]) -> BTreeSet<&'a str> {
    let (mut found, mut frontier) = (BTreeSet::new(), vec![service]);
    while let Some(callee) = frontier.pop() {
        for edge in edges.iter().filter(|edge| edge.callee == callee && edge.caller != service) {
            if found.insert(edge.caller.as_str()) {
                frontier.push(&edge.caller);
            }
        }
    }
    found
}
