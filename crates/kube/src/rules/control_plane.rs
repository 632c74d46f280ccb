//! The scheduler, the controller manager and the cluster's add-ons are doing their work.

use std::collections::BTreeSet;

use cairn_core::entity::Entity;
use cairn_core::finding::{Impact, Rule};
use cairn_core::text::{duration, plural};
use cairn_core::time::Nanos;

use super::fault::{Fault, kubectl, names, setting};
use super::nodes;
use crate::object::{Detail, Object, Pod};
use crate::pod::Health;
use crate::state::State;
use crate::workload::Workload;
use crate::{Fields, list, pattern, text};

const SYSTEM: Option<&str> = Some("kube-system");
/// A working controller reacts within a second.
const REACTION_SECONDS: u64 = 10;
/// Leaders renew their Lease every 2 s. The margin is for a capture that took a while.
const STALE_LEASE_SECONDS: f64 = 120.0;

pub fn check(state: &State) -> Vec<Fault> {
    let waiting = |is_waiting: fn(&Workload) -> bool| -> Vec<_> {
        state.workloads.iter().filter(|workload| is_waiting(workload)).collect()
    };
    let components = [
        ("etcd", "so the API server cannot store changes", Vec::new()),
        ("kube-apiserver", "so no change reaches the cluster", Vec::new()),
        ("kube-scheduler", "so new pods stay Pending with no node", waiting(awaits_scheduler)),
        (
            "kube-controller-manager",
            "so pods are not created or replaced",
            waiting(awaits_controller),
        ),
    ];
    components.into_iter().filter_map(|(name, effect, waiting)| {
        let entity = Entity::workload(SYSTEM, name);
        let runs_on = |node: &Object| node.units.iter().any(|unit| unit.name == name && unit.is_running());
        let stopped = state.nodes.iter().find_map(|&node| Some((node, node.object.stopped_units().find(|unit| unit.name == name)?)));
        let fault = if let Some((node, unit)) = stopped {
            nodes::stopped(node, unit, effect).latent_unless(!state.nodes.iter().any(|node| runs_on(node)))
        } else if let Some((lease, seconds)) = stale_lease(state, name) {
            let statement = format!("{name} is not running: it last renewed its leader Lease {} ago, {effect}", duration(seconds));
            lease.fault(Rule::Operates, "spec.renewTime", lease.field("/spec/renewTime").text(), statement).impact(Impact::Degraded)
        } else if !waiting.is_empty() {
            let ignored = names(waiting.iter().map(|workload| &workload.reference));
            let statement = format!("{name} is down or stuck: it has neither acted on nor reported about {ignored}, {effect}");
            let own = state.workload(SYSTEM, name).map_or(&entity, |own| &own.reference);
            let backlog = plural(waiting.len() as u64, "workload");
            Fault::new(Rule::Operates, entity.clone(), setting(own, "backlog", backlog), statement)
        } else {
            return None;
        };
        Some(Fault { entity, ..fault }.platform().breaks(waiting))
    })
    .collect()
}

fn stale_lease<'a>(state: &State<'a>, name: &str) -> Option<(&'a Object, f64)> {
    let lease = state.store.get("Lease", SYSTEM, name)?;
    let renewed: jiff::Timestamp = lease.field("/spec/renewTime").text().parse().ok()?;
    let seconds = Nanos::from(renewed).seconds_until(state.store.now?);
    (seconds > STALE_LEASE_SECONDS).then_some((lease, seconds))
}

fn is_brand_new(object: &Object) -> bool {
    object.age.is_some_and(|age| age.exact && age.seconds < REACTION_SECONDS)
}

/// A scheduler that looked at a pod either binds it or says why not.
pub fn is_overlooked(pod: Pod) -> bool {
    pod.detail > Detail::Row
        && pod.is_unscheduled()
        && pod.terminating.is_none()
        && pod.pod_condition("PodScheduled").is_none()
        && pod.scheduler_message().is_none()
        && list(&pod.spec.scheduling_gates).is_empty()
        && !is_brand_new(&pod)
}

pub fn other_scheduler<'a>(workload: &Workload<'a>) -> Option<&'a str> {
    Some(text(&workload.complete_spec()?.scheduler_name))
        .filter(|name| !matches!(*name, "" | "default-scheduler"))
}

fn awaits_scheduler(workload: &Workload) -> bool {
    workload.pods.iter().any(|pod| is_overlooked(pod.0)) && other_scheduler(workload).is_none()
}

/// A Deployment lacks pods, and no controller has tried to make them.
fn awaits_controller(workload: &Workload) -> bool {
    let Some(own) =
        workload.object.filter(|own| own.kind() == "Deployment" && own.detail > Detail::Row)
    else {
        return false;
    };
    let lacks_pods = own.replicas.created < own.replicas.desired && workload.is_short();
    if !lacks_pods || is_brand_new(own) || own.field("/spec/paused") == true {
        return false;
    }
    let is_untouched = workload.pods.is_empty()
        && workload.children.is_empty()
        && own.field("/status/conditions").list().is_empty()
        && own.events.is_empty();
    let observed = own.field("/status/observedGeneration").as_i64();
    let is_unobserved = observed.is_some() && observed < own.field("/metadata/generation").as_i64();
    let passed_on: Option<i64> = workload.children.iter().map(|set| set.replicas.desired).sum();
    let is_not_passed_on =
        passed_on > Some(0) && passed_on < own.replicas.desired && workload.children.len() == 1;
    is_untouched || is_unobserved || is_not_passed_on
}

#[derive(Clone, Copy, PartialEq)]
pub enum Component {
    Dns,
    /// kube-proxy or a network plugin.
    NodeNetwork,
    ControlPlane,
}

pub fn component(workload: &Workload) -> Option<Component> {
    let namespace = workload.namespace()?;
    let networks = pattern!(
        "^(kube-proxy|calico-node|canal|cilium|kube-flannel(-ds)?|aws-node|weave-net|kindnet|antrea-agent|kube-router|node-local-dns)$"
    );
    match workload.name() {
        _ if !namespace.starts_with("kube-") && !namespace.ends_with("-system") => None,
        "coredns" | "kube-dns" => Some(Component::Dns),
        "kube-scheduler" | "kube-controller-manager" | "kube-apiserver" | "etcd" => {
            Some(Component::ControlPlane)
        }
        name => networks.is_match(name).then_some(Component::NodeNetwork),
    }
}

/// A fault in a cluster component reaches workloads that never refer to it.
pub fn mark_components(state: &State, faults: &mut [Fault]) {
    let mut explained = BTreeSet::new();
    for fault in faults.iter_mut().filter(|fault| fault.violation.impact > Impact::Latent) {
        let own = state
            .workload(fault.entity.namespace.as_deref(), &fault.entity.name)
            .filter(|own| own.entity == fault.entity);
        explained.extend(fault.violation.affected.iter().cloned());
        let Some((own, component)) = own.and_then(|own| Some((own, component(own)?))) else {
            continue;
        };
        let (effect, dependents): (_, Vec<_>) = match component {
            Component::Dns if fault.violation.impact == Impact::Outage => {
                let callers = state.calls.iter().map(|call| call.caller);
                let failing = state.workloads.iter().filter(|workload| workload.is_failing());
                (
                    "cluster DNS is down, so Service names do not resolve",
                    callers.chain(failing).collect(),
                )
            }
            Component::NodeNetwork => {
                let nodes = own.pods_in(Health::Failing).filter_map(Pod::node_name);
                (
                    "pod networking is broken on its nodes",
                    nodes.flat_map(|node| state.pods_on(node)).map(|pod| pod.0).collect(),
                )
            }
            Component::ControlPlane if fault.violation.impact == Impact::Outage => {
                ("the control plane is not doing its work", Vec::new())
            }
            _ => continue,
        };
        let is_first = explained.insert(fault.entity.clone());
        if fault.violation.rule == Rule::Ready && !is_first {
            continue;
        }
        if fault.violation.rule == Rule::Ready {
            fault.violation.rule = Rule::Operates;
            fault.violation.fix = kubectl(&["rollout", "restart"], &own.reference, &[])
                .filter(|_| !own.reference.is("Pod"));
        }
        fault.is_platform = true;
        fault.violation.statement += &format!("; {effect}");
        fault
            .violation
            .affected
            .extend(dependents.into_iter().map(|workload| workload.entity.clone()));
    }
}
