//! NetworkPolicies allow the calls that workloads are configured to make. A peer that cannot be
//! evaluated, such as an IP block, counts as allowing.

use cairn_core::finding::{Impact, Rule};
use k8s_openapi::api::networking::v1::{NetworkPolicyPeer, NetworkPolicyPort, NetworkPolicySpec};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use std::collections::BTreeMap;

use cairn_core::entity::Entity;

use super::fault::{Fault, names};
use crate::list;
use crate::object::{Body, Detail, Object};
use crate::selector::{self, Labels};
use crate::state::{Call, State};
use crate::workload::Workload;

const DNS_PORT: i32 = 53;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Direction {
    Ingress,
    Egress,
}

type Permission<'a> = (&'a [NetworkPolicyPeer], &'a [NetworkPolicyPort]);

/// The policies that isolate a workload in one direction, and all that they allow together.
#[derive(Default)]
struct Isolation<'a> {
    policies: Vec<&'a Object>,
    permissions: Vec<Permission<'a>>,
}

fn permissions(spec: &NetworkPolicySpec, direction: Direction) -> Option<Vec<Permission<'_>>> {
    let has_type = |name: &str, default: bool| {
        spec.policy_types.as_ref().map_or(default, |types| types.iter().any(|own| own == name))
    };
    match direction {
        Direction::Ingress => has_type("Ingress", true).then(|| {
            list(&spec.ingress).iter().map(|rule| (list(&rule.from), list(&rule.ports))).collect()
        }),
        Direction::Egress => has_type("Egress", spec.egress.is_some()).then(|| {
            list(&spec.egress).iter().map(|rule| (list(&rule.to), list(&rule.ports))).collect()
        }),
    }
}

pub fn check(state: &State) -> Vec<Fault> {
    let mut isolated: BTreeMap<(&Entity, Direction), Isolation> = BTreeMap::new();
    for policy in state.store.all("NetworkPolicy").iter().filter(|policy| policy.is_detailed()) {
        let Body::Policy(spec) = &policy.body else { continue };
        let everyone = || state.within(policy.namespace()).iter().collect();
        let selected = spec
            .pod_selector
            .as_ref()
            .map_or_else(everyone, |chosen| state.selected(policy.namespace(), chosen));
        for direction in [Direction::Ingress, Direction::Egress] {
            let Some(allowed) = permissions(spec, direction) else { continue };
            for workload in &selected {
                let isolation = isolated.entry((&workload.entity, direction)).or_default();
                isolation.policies.push(policy);
                isolation.permissions.extend(&allowed);
            }
        }
    }
    let mut faults: Vec<_> =
        state.calls.iter().filter_map(|call| blocked(state, &isolated, call)).collect();
    for service in state.services() {
        for backend in state.backends(service) {
            let closed = isolated
                .get(&(&backend.entity, Direction::Ingress))
                .filter(|isolation| isolation.permissions.is_empty());
            let Some(policy) = closed.and_then(|isolation| isolation.policies.first()) else {
                continue;
            };
            let statement = format!(
                "{} allows no ingress to {}, so it blocks every call to {}",
                policy.reference, backend.reference, service.reference
            );
            let is_exposed = state.users(&service.reference).iter().any(|user| user.is("Ingress"))
                || matches!(crate::text(&service.spec.type_), "LoadBalancer" | "NodePort");
            let fault = policy
                .fault(Rule::Fits, "spec.ingress", "none", statement)
                .affects([backend.entity.clone()])
                .fix(policy.edit());
            faults.push(fault.impact(Impact::Outage).latent_unless(is_exposed && policy.is_live()));
        }
    }
    faults
}

fn blocked<'a>(
    state: &State<'a>,
    isolated: &BTreeMap<(&Entity, Direction), Isolation>,
    call: &Call<'a>,
) -> Option<Fault> {
    let (caller, service) = (call.caller, call.service.filter(|_| !isolated.is_empty())?);
    let callee =
        *state.backends(service).first().filter(|callee| callee.entity != caller.entity)?;
    let dialled = list(&service.spec.ports)
        .iter()
        .find(|port| call.address.port.is_none_or(|dialled| dialled == port.port));
    let port = dialled.and_then(|port| match &port.target_port {
        Some(IntOrString::Int(number)) => Some(*number),
        _ => None,
    });
    let legs = [
        (caller, Direction::Egress, Some(callee), port),
        (callee, Direction::Ingress, Some(caller), port),
        (caller, Direction::Egress, None, Some(DNS_PORT)),
    ];
    legs.into_iter().find_map(|(own, direction, peer, port)| {
        let isolation = isolated.get(&(&own.entity, direction))?;
        let allows = |(peers, ports): &Permission| {
            (ports.is_empty()
                || port.is_none_or(|port| ports.iter().any(|allowed| covers(allowed, port))))
                && (peers.is_empty()
                    || peer.is_none_or(|peer| {
                        peers.iter().any(|allowed| admits(state, allowed, own, peer))
                    }))
        };
        if isolation.permissions.iter().any(allows) {
            return None;
        }
        let policy = isolation.policies.first()?;
        let on_port = port.map(|port| format!(" on port {port}")).unwrap_or_default();
        let (field, what) = match (direction, peer) {
            (Direction::Ingress, _) => (
                "spec.ingress",
                format!("ingress to {} from {}{on_port}", callee.name(), caller.name()),
            ),
            (_, Some(_)) => (
                "spec.egress",
                format!("egress from {} to {}{on_port}", caller.name(), callee.name()),
            ),
            (_, None) => ("spec.egress", format!("egress from {} to DNS{on_port}", caller.name())),
        };
        let policies = names(isolation.policies.iter().map(|policy| &policy.reference));
        let statement = format!(
            "{policies} blocks {what}: no rule allows it, and {} calls {}",
            caller.reference, call.address
        );
        let fault = policy
            .fault(Rule::Fits, field, format!("no rule for {what}"), statement)
            .affects([own.entity.clone(), caller.entity.clone()]);
        let is_certain = caller.is_running()
            && policy.is_live()
            && state.store.is_listed("NetworkPolicy", policy.namespace());
        Some(fault.impact(Impact::Outage).latent_unless(is_certain).fix(policy.edit()))
    })
}

fn covers(allowed: &NetworkPolicyPort, port: i32) -> bool {
    match allowed.port {
        Some(IntOrString::Int(first)) => {
            (first..=allowed.end_port.unwrap_or(first)).contains(&port)
        }
        _ => true,
    }
}

fn admits(state: &State, allowed: &NetworkPolicyPeer, own: &Workload, peer: &Workload) -> bool {
    let name = peer.namespace().unwrap_or_default();
    let in_namespace = match &allowed.namespace_selector {
        None => own.namespace() == peer.namespace(),
        Some(chosen) => match state
            .store
            .get("Namespace", None, name)
            .filter(|namespace| namespace.detail > Detail::Row)
        {
            Some(namespace) => selector::matches(chosen, &namespace.labels),
            None => {
                let known =
                    Labels::from([("kubernetes.io/metadata.name".to_owned(), name.to_owned())]);
                selector::matches(chosen, &known)
                    || !selector::show(chosen).contains("metadata.name")
            }
        },
    };
    let is_chosen = allowed
        .pod_selector
        .as_ref()
        .is_none_or(|chosen| peer.label_sets().any(|labels| selector::matches(chosen, labels)));
    allowed.ip_block.is_some() || (in_namespace && is_chosen)
}
