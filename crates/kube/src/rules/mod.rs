//! What must hold among a cluster's objects. Each subject has a file, and one entry in [`RULES`].
//!
//! A rule raises a fault above `Latent` only where the state shows harm, and reads a field only
//! where the form that the object was saved in prints it.

mod access;
mod addresses;
mod admission;
mod conditions;
mod config;
mod containers;
mod control_plane;
mod drift;
mod fault;
mod images;
mod ingress;
mod jobs;
mod network_policy;
mod nodes;
mod probes;
mod quotas;
mod readiness;
mod scaling;
mod scheduling;
mod services;
mod storage;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use cairn_core::entity::Entity;
use cairn_core::finding::{Finding, Impact, Rule};

use self::fault::Fault;
use crate::state::State;

/// Among faults that are otherwise equal, the one from the earlier rule comes first.
const RULES: [fn(&State) -> Vec<Fault>; 20] = [
    nodes::check,
    control_plane::check,
    admission::check,
    quotas::check,
    storage::check,
    scheduling::check,
    images::check,
    config::check,
    containers::check,
    probes::check,
    scaling::check,
    services::check,
    addresses::check,
    network_policy::check,
    ingress::check,
    access::check,
    jobs::check,
    conditions::check,
    readiness::check,
    drift::check,
];

/// Every broken rule, the most root-like first.
pub fn check(state: &State) -> Vec<Finding> {
    let mut faults = merged(RULES.iter().flat_map(|rule| rule(state)));
    control_plane::mark_components(state, &mut faults);
    let harmful = faults.iter().filter(|fault| fault.violation.impact > Impact::Latent);
    let broken: BTreeSet<&Entity> = harmful.map(|fault| &fault.entity).collect();
    let calls_broken = state.calls.iter().filter(|call| {
        let backends = call.service.map(|service| state.backends(service)).unwrap_or_default();
        backends
            .iter()
            .any(|callee| callee.entity != call.caller.entity && broken.contains(&callee.entity))
    });
    let downstream: BTreeSet<&Entity> = calls_broken.map(|call| &call.caller.entity).collect();
    faults.sort_by_cached_key(|Fault { entity, violation, is_platform, .. }| {
        (
            violation.impact == Impact::Latent,
            violation.rule == Rule::Ready,
            !*is_platform || violation.affected.is_empty(),
            Reverse(violation.impact),
            downstream.contains(entity),
            Reverse(violation.affected.len()),
        )
    });
    faults.into_iter().map(|fault| fault.into_finding(state)).collect()
}

/// One fault for each cause: replicas repeat their workload's, and workloads may share one.
fn merged(faults: impl Iterator<Item = Fault>) -> Vec<Fault> {
    let mut kept: Vec<Fault> = Vec::new();
    let mut causes = BTreeMap::new();
    for fault in faults {
        let cause = fault.shared.as_ref().unwrap_or(&fault.violation.setting);
        let is_latent = fault.shared.is_some() && fault.violation.impact == Impact::Latent;
        let at = *causes
            .entry((cause.object.clone(), cause.field.clone(), is_latent))
            .or_insert(kept.len());
        match kept.get_mut(at) {
            Some(first) => first.absorb(fault),
            None => kept.push(fault),
        }
    }
    for fault in &mut kept {
        let mut seen = BTreeSet::from([fault.entity.clone()]);
        fault.violation.affected.retain(|other| seen.insert(other.clone()));
    }
    kept
}
