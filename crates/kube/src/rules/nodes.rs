//! A node is ready, free of pressure, and its agents run. Pods that fail on one node point to it.

use std::collections::BTreeSet;

use cairn_core::finding::{Impact, Rule};

use super::fault::{Fault, command, kubectl};
use crate::object::Node;
use crate::pod::Health;
use crate::read::Unit;
use crate::state::State;
use crate::{Fields, pattern};

/// Fewer workloads failing on one node may well be chance.
const COINCIDENCE: usize = 3;

pub fn check(state: &State) -> Vec<Fault> {
    let mut faults = Vec::new();
    let is_failing =
        |node: &&Node| state.pods_on(node.name()).iter().any(|pod| pod.2 == Health::Failing);
    let nodes_with_failures = state.nodes.iter().filter(is_failing).count();
    for &node in &state.nodes {
        let pods = state.pods_on(node.name());
        if let Some(fault) = unavailable(node).or_else(|| pressure(node)) {
            let harmed = pods.iter().filter(|(workload, _, health)| {
                *health == Health::Failing || (*health != Health::Ready && workload.is_short())
            });
            faults.push(fault.breaks(harmed.map(|pod| pod.0)));
        } else if nodes_with_failures == 1 {
            faults.extend(concentration(state, node));
        }
        for unit in node
            .stopped_units()
            .filter(|unit| matches!(unit.name.as_str(), "kube-proxy" | "flanneld"))
        {
            let effect = match unit.name.as_str() {
                "kube-proxy" => "so Service addresses there do not reach their current pods",
                _ => "so the pod network there is not maintained",
            };
            faults.push(
                stopped(node, unit, effect).affects(pods.iter().map(|pod| pod.0.entity.clone())),
            );
        }
    }
    faults
}

pub fn stopped(node: Node, unit: &Unit, effect: &str) -> Fault {
    let Unit { name, state, .. } = unit;
    let statement =
        format!("{name} is not running on {}: its unit is {state}, {effect}", node.reference);
    let restart = command(&["ssh", "--", node.name(), "sudo", "systemctl", "restart", name]);
    let fault = node.fault(Rule::Operates, &format!("{name}.service"), state, statement);
    // The last errors of a unit that was stopped on purpose are only those of its shutdown.
    let error = unit.last_error.as_deref().filter(|_| !state.starts_with("inactive"));
    fault.impact(Impact::Degraded).platform().reported(error).fix(restart)
}

/// Why the node can run no pods, if so.
pub fn unavailable(node: Node) -> Option<Fault> {
    let not_ready = node.object.bad_conditions().find(|condition| condition["type"] == "Ready");
    let message = not_ready.map_or("", |condition| condition["message"].text());
    let runtime =
        node.field("/status/nodeInfo/containerRuntimeVersion").text().replace("cri-o", "crio");
    let is_runtime = |unit: &&Unit| {
        matches!(unit.name.as_str(), "containerd" | "crio" | "docker" | "cri-docker")
            && (runtime.starts_with(unit.name.trim_start_matches("cri-"))
                || (runtime.is_empty() && unit.name == "containerd"))
    };
    let is_kubelet = |unit: &&Unit| pattern!("^(kubelet|k3s|rke2)").is_match(&unit.name);
    let readiness = if not_ready.is_some() { "the node is NotReady and " } else { "" };
    let fault = if let Some(unit) = node.stopped_units().find(is_runtime) {
        stopped(
            node,
            unit,
            &format!("so {readiness}its container runtime cannot start or report containers"),
        )
    } else if let Some(unit) = node.stopped_units().find(is_kubelet) {
        stopped(node, unit, &format!("so {readiness}its pods are neither started nor reported"))
    } else {
        let why = match not_ready?["status"].text() {
            "Unknown" => {
                "its kubelet has stopped reporting, so the kubelet or the machine is down or cut off"
            }
            _ if pattern!("(?i)network ?plugin|cni").is_match(message) => {
                "its network plugin (CNI) is not working"
            }
            _ if pattern!("(?i)runtime|PLEG").is_match(message) => {
                "its container runtime is down or not answering"
            }
            _ => "its kubelet does not report it healthy",
        };
        let statement = format!("{} is NotReady: {why}", node.reference);
        let fault =
            node.fault(Rule::Operates, "condition Ready", not_ready?["status"].text(), statement);
        fault.impact(Impact::Degraded).platform().fix(drain(node))
    };
    // A cordoned node may be down for maintenance, and a new one is still joining.
    let is_expected = node.spec.unschedulable == Some(true) || node.is_younger_than(300);
    let fault = if message.is_empty() { fault } else { fault.reported(message) };
    Some(fault.latent_unless(!is_expected))
}

pub fn pressure(node: Node) -> Option<Fault> {
    let condition = node.object.bad_conditions().find(|condition| condition["type"] != "Ready")?;
    let name = condition["type"].text();
    let effect = match name {
        "NetworkUnavailable" => "its pod network is not set up",
        "DiskPressure" => "it is short of disk space, so it evicts pods and takes no new ones",
        "MemoryPressure" => "it is short of memory, so it evicts pods and refuses new ones",
        _ => "it is short of a resource, so it evicts pods and takes no new ones",
    };
    let fault = node.fault(
        Rule::Fits,
        &format!("condition {name}"),
        "True",
        format!("{} has {name}: {effect}", node.reference),
    );
    Some(
        fault
            .impact(Impact::Degraded)
            .platform()
            .reported(condition["message"].text())
            .fix(drain(node)),
    )
}

fn drain(node: Node) -> Option<String> {
    kubectl(&["drain"], &node.reference, &["--ignore-daemonsets"])
}

/// Most pods on this node fail, and none elsewhere.
fn concentration(state: &State, node: Node) -> Option<Fault> {
    let pods = state.pods_on(node.name());
    let failing: Vec<_> = pods.iter().filter(|pod| pod.2 == Health::Failing).collect();
    let ready = pods.iter().filter(|pod| pod.2 == Health::Ready).count();
    let workloads: BTreeSet<_> = failing.iter().map(|pod| &pod.0.entity).collect();
    let is_healthy_peer = |other: &Node| {
        other.name() != node.name()
            && state.pods_on(other.name()).iter().any(|pod| pod.2 == Health::Ready)
    };
    if workloads.len() < COINCIDENCE
        || failing.len() < 3 * ready
        || !state.nodes.iter().any(is_healthy_peer)
    {
        return None;
    }
    let (count, all) = (failing.len(), failing.len() + ready);
    let statement = format!(
        "{count} of the {all} pods on {} fail, from {} workloads, and no pod on another node does",
        node.reference,
        workloads.len()
    );
    let warning = failing.iter().find_map(|pod| pod.1.object.warnings().next());
    let fault =
        node.fault(Rule::Operates, "failing pods", count, statement).platform().fix(drain(node));
    Some(
        fault
            .reported(warning.map(|event| event.message.as_str()))
            .breaks(failing.iter().map(|pod| pod.0)),
    )
}
