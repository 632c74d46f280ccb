//! Some node takes each pod. Nodes are filtered as the scheduler does it, and the filter that
//! leaves none is the cause. What the capture cannot show is taken from the scheduler's message.

use cairn_core::finding::Rule;
use k8s_openapi::api::core::v1::{Affinity, PodAffinityTerm, Taint};
use serde_json::json;

use super::fault::{Fault, kubectl, names, setting};
use super::{control_plane, nodes};
use crate::object::{Detail, Node, Pod};
use crate::pod::{self, Health};
use crate::selector::{self, show_labels, show_taint};
use crate::state::State;
use crate::workload::Workload;
use crate::{Fields, list, pattern, quantity, text};

pub fn check(state: &State) -> Vec<Fault> {
    let explain = |workload: &Workload| {
        if let Some(name) = control_plane::other_scheduler(workload)
            .filter(|_| workload.pods.iter().any(|pod| control_plane::is_overlooked(pod.0)))
        {
            let statement = format!(
                "{} stays Pending: its schedulerName is {name}, and no scheduler of that name has looked at its pods",
                workload.reference
            );
            let fix = workload.patch_pod(json!({ "schedulerName": "default-scheduler" }));
            return Some(workload.fault(Rule::Resolves, "schedulerName", name, statement).fix(fix));
        }
        let pod = workload
            .pods_in(Health::Failing)
            .find(|pod| pod.is_unscheduled() && !control_plane::is_overlooked(*pod))?;
        // The rest of the message is about preemption, and repeats the reasons.
        let message = pod
            .scheduler_message()
            .and_then(|message| message.split(" preemption:").next())
            .unwrap_or_default();
        let pending = Pending { state, workload, pod, message };
        let fault = pending.explain()?;
        Some(if fault.violation.reported.is_some() { fault } else { fault.reported(message) })
    };
    state.workloads.iter().filter_map(explain).collect()
}

struct Pending<'s> {
    state: &'s State<'s>,
    workload: &'s Workload<'s>,
    pod: Pod<'s>,
    message: &'s str,
}

fn is_control_plane(node: &Node) -> bool {
    node.labels.iter().any(|(key, value)| {
        let role = key
            .strip_prefix("node-role.kubernetes.io/")
            .or((key == "kubernetes.io/role").then_some(value));
        matches!(role, Some("master" | "control-plane"))
    })
}

/// Keeps the nodes that pass. If none does, they are all kept, and the answer is false.
fn narrow(nodes: &mut Vec<Node>, passes: impl Fn(&Node) -> bool) -> bool {
    let any_passes = nodes.iter().any(&passes);
    nodes.retain(|node| !any_passes || passes(node));
    any_passes
}

impl<'s> Pending<'s> {
    fn fault(&self, rule: Rule, field: &str, value: impl std::fmt::Display, why: String) -> Fault {
        let statement = format!("{} cannot be scheduled: {why}", self.workload.reference);
        self.workload.fault(rule, field, value, statement).fix(self.workload.edit())
    }

    fn affinity(&self) -> Option<&'s Affinity> {
        self.pod.spec.affinity.as_ref().or(self.workload.complete_spec()?.affinity.as_ref())
    }

    fn explain(&self) -> Option<Fault> {
        let gates = list(&self.pod.spec.scheduling_gates);
        if !gates.is_empty() {
            let gates = names(gates.iter().map(|gate| &gate.name));
            let fault = self.fault(
                Rule::Operates,
                "schedulingGates",
                &gates,
                format!("nothing has removed its scheduling gate {gates}"),
            );
            return Some(fault);
        }
        // The rules of storage say why a claim is missing or unbound.
        let claim_is_known = |name| {
            self.state.store.get("PersistentVolumeClaim", self.pod.namespace(), name).is_some()
        };
        if pattern!("(?i)unbound immediate|persistent ?volume ?claim \"|persistent volumes to bind")
            .is_match(self.message)
        {
            let claims = names(pod::claim_names(self.pod.spec));
            let is_explained = self.message.contains("not found")
                || pod::claim_names(self.pod.spec).any(claim_is_known);
            return (!is_explained).then(|| {
                self.fault(
                    Rule::Resolves,
                    "volumes",
                    &claims,
                    format!("its PersistentVolumeClaim {claims} is not bound to a volume"),
                )
            });
        }
        let mut nodes = self.state.nodes.clone();
        let are_known = self.state.store.is_listed("Node", None)
            && nodes.iter().all(|node| node.detail > Detail::Row);
        let recomputed = (are_known && !nodes.is_empty() && self.pod.detail > Detail::Row)
            .then(|| self.filter(&mut nodes));
        recomputed.flatten().or_else(|| self.as_reported(&nodes))
    }

    fn filter(&self, nodes: &mut Vec<Node<'s>>) -> Option<Fault> {
        let wanted = self.pod.spec.node_selector.as_ref();
        if !narrow(nodes, |node| {
            wanted.is_none_or(|wanted| selector::has_all(&node.labels, wanted))
        }) {
            return self.node_selector();
        }
        let required = self.affinity().and_then(|affinity| {
            affinity
                .node_affinity
                .as_ref()?
                .required_during_scheduling_ignored_during_execution
                .as_ref()
        });
        if let Some(required) = required
            && !narrow(nodes, |node| selector::matches_node(required, node.name(), &node.labels))
        {
            let terms = selector::show_node_selector(required);
            return Some(self.fault(
                Rule::Selects,
                "affinity.nodeAffinity",
                &terms,
                format!("its required node affinity {terms} matches no node"),
            ));
        }
        for volume in pod::claim_names(self.pod.spec).filter_map(|claim| {
            super::storage::bound_volume(self.state, self.pod.namespace(), claim)
        }) {
            let Some(required) =
                volume.spec.node_affinity.as_ref().and_then(|affinity| affinity.required.as_ref())
            else {
                continue;
            };
            if !narrow(nodes, |node| selector::matches_node(required, node.name(), &node.labels)) {
                let terms = selector::show_node_selector(required);
                let why = format!(
                    "its {} has the node affinity {terms}, which no node that the pod may use matches",
                    volume.reference
                );
                return Some(self.fault(Rule::Agrees, "volumes", volume.name(), why).conflict(
                    &volume.reference,
                    "spec.nodeAffinity",
                    terms,
                ));
            }
        }
        // Being closed to ordinary pods is a control-plane node's normal state.
        narrow(nodes, |node| {
            !is_control_plane(node)
                || (self.untolerated(*node).is_none() && node.spec.unschedulable != Some(true))
        });
        let broken = |node: &Node| nodes::unavailable(*node).or_else(|| nodes::pressure(*node));
        if !narrow(nodes, |node| broken(node).is_none()) {
            return Some(broken(nodes.first()?)?.breaks([self.workload]));
        }
        if !narrow(nodes, |node| node.spec.unschedulable != Some(true)) {
            return self.cordoned(nodes);
        }
        if !narrow(nodes, |node| self.untolerated(*node).is_none()) {
            return self.tainted(nodes);
        }
        let requested = pod::containers(self.pod.spec)
            .filter_map(|container| container.resources.as_ref()?.requests.as_ref());
        let too_large = requested.flat_map(|requests| requests.keys()).find(|resource| {
            let offered =
                |node: &Node| quantity::amount(&node.status.allocatable, resource).unwrap_or(0.0);
            nodes.iter().all(|node| {
                node.status.allocatable.is_some()
                    && offered(node) < pod::demand(self.pod.spec, resource, false)
            })
        });
        too_large.map(|resource| self.insufficient(resource, nodes))
    }

    fn untolerated<'n>(&self, node: Node<'n>) -> Option<&'n Taint> {
        let tolerations = list(&self.pod.spec.tolerations);
        list(&node.spec.taints).iter().find(|taint| {
            taint.effect != "PreferNoSchedule"
                && !tolerations.iter().any(|own| selector::tolerates(own, taint))
        })
    }

    fn node_selector(&self) -> Option<Fault> {
        let wanted = self.pod.spec.node_selector.as_ref().filter(|wanted| !wanted.is_empty())?;
        let is_unmatched = |(key, value): &(&String, &String)| {
            self.state.nodes.iter().all(|node| node.labels.get(*key) != Some(*value))
        };
        let (key, _) = wanted.iter().find(is_unmatched).or(wanted.first_key_value())?;
        let present: std::collections::BTreeSet<_> =
            self.state.nodes.iter().filter_map(|node| node.labels.get(key)).collect();
        let hint = if present.is_empty() {
            String::new()
        } else {
            format!("; nodes have {key} {}", names(present))
        };
        let labels = show_labels(wanted);
        let fault = self.fault(
            Rule::Selects,
            "nodeSelector",
            &labels,
            format!("its nodeSelector {labels} matches the labels of no node{hint}"),
        );
        Some(fault.fix(self.workload.patch_pod(json!({ "nodeSelector": { key: null } }))))
    }

    fn cordoned(&self, nodes: &[Node]) -> Option<Fault> {
        let (first, all) = (nodes.first()?, names(nodes.iter().map(|node| node.name())));
        let mut fault = self.fault(
            Rule::Fits,
            "",
            "",
            format!("every node that it may use ({all}) is cordoned and so unschedulable"),
        );
        fault.violation.setting = setting(&first.reference, "spec.unschedulable", true);
        fault.shared = Some(fault.violation.setting.clone());
        Some(fault.fix(kubectl(&["uncordon"], &first.reference, &[])))
    }

    fn tainted(&self, nodes: &[Node]) -> Option<Fault> {
        let first = *nodes.first()?;
        let (taint, all) = (self.untolerated(first)?, names(nodes.iter().map(|node| node.name())));
        let shown = show_taint(taint);
        let why = format!(
            "every node that it may use ({all}) is tainted, and it has no toleration for the taint {shown}"
        );
        let mut tolerations =
            self.workload.spec().map_or(json!([]), |spec| json!(list(&spec.tolerations)));
        tolerations
            .as_array_mut()?
            .push(json!({ "key": taint.key, "operator": "Exists", "effect": taint.effect }));
        let fault = self.fault(Rule::Fits, "tolerations", format!("none for {}", taint.key), why);
        Some(
            fault
                .conflict(&first.reference, "spec.taints", shown)
                .shareable()
                .fix(self.workload.patch_pod(json!({ "tolerations": tolerations }))),
        )
    }

    fn insufficient(&self, resource: &str, nodes: &[Node]) -> Fault {
        let demand = pod::demand(self.pod.spec, resource, false);
        let amount = |amount| quantity::format(resource, amount);
        let offered =
            |node: &Node| quantity::amount(&node.status.allocatable, resource).unwrap_or(0.0);
        let taken = |node: &Node| quantity::parse(node.field("/status/requested")[resource].text());
        let free = |node: &Node| offered(node) - taken(node).unwrap_or(0.0);
        let roomiest = nodes
            .iter()
            .filter(|node| node.status.allocatable.is_some())
            .max_by(|a, b| free(a).total_cmp(&free(b)));
        let room = match roomiest {
            Some(node) if nodes.iter().all(|node| offered(node) < demand) => format!(
                "more than any node's allocatable ({} has {})",
                node.name(),
                amount(offered(node))
            ),
            Some(node) if free(node) < demand => format!(
                "and the most that a node has left of its allocatable is {} ({})",
                amount(free(node)),
                node.name()
            ),
            _ => "more than any node has left of its allocatable".into(),
        };
        let why = format!("insufficient {resource}: it requests {}, {room}", amount(demand));
        let fault =
            self.fault(Rule::Fits, &format!("resources.requests.{resource}"), amount(demand), why);
        match roomiest {
            Some(node) if offered(node) < demand => fault.conflict(
                &node.reference,
                &format!("allocatable {resource}"),
                amount(offered(node)),
            ),
            Some(node) => fault
                .conflict(
                    &node.reference,
                    &format!("allocatable {resource}"),
                    amount(offered(node)),
                )
                .shareable(),
            None => fault,
        }
    }

    /// The scheduler names the first filter that each node failed. The last filter in its order
    /// is the one that stopped the nodes that came closest.
    fn as_reported(&self, nodes: &[Node]) -> Option<Fault> {
        let says = |words: &str| self.message.contains(words);
        let terms = |terms: Option<&Vec<PodAffinityTerm>>| {
            let shown = terms.into_iter().flatten().map(|term| {
                format!(
                    " ({} per {})",
                    term.label_selector.as_ref().map(selector::show).unwrap_or_default(),
                    term.topology_key
                )
            });
            shown.collect::<String>()
        };
        let affinity = self.affinity();
        Some(if says("existing pods anti-affinity") {
            self.fault(Rule::Fits, "labels", show_labels(&self.pod.labels), "the pod anti-affinity of pods that already run excludes it from every node".into())
        } else if says("anti-affinity") {
            let terms = terms(affinity.and_then(|own| own.pod_anti_affinity.as_ref()?.required_during_scheduling_ignored_during_execution.as_ref()));
            let replicas = self.workload.desired().map(|count| format!(", and it wants {count} replicas")).unwrap_or_default();
            let why = format!("its required pod anti-affinity{terms} excludes every node that it may use, since each already runs a matching pod{replicas}");
            self.fault(Rule::Fits, "affinity.podAntiAffinity", terms, why)
        } else if says("pod affinity") {
            let terms = terms(affinity.and_then(|own| own.pod_affinity.as_ref()?.required_during_scheduling_ignored_during_execution.as_ref()));
            self.fault(Rule::Selects, "affinity.podAffinity", &terms, format!("its required pod affinity{terms} matches no pod on a node that it may use"))
        } else if says("topology spread") {
            let keys = names(list(&self.pod.spec.topology_spread_constraints).iter().map(|own| format!("maxSkew {} over {}", own.max_skew, own.topology_key)));
            let why = if says("missing required label") { "names a label that the nodes lack" } else { "allows no further pod on any node" };
            self.fault(Rule::Fits, "topologySpreadConstraints", &keys, format!("its topology spread constraint ({keys}) {why}"))
        } else if pattern!("volume node affinity|PersistentVolume's node affinity|volume zone|max volume count|ReadWriteOncePod").is_match(self.message) {
            let claims = names(pod::claim_names(self.pod.spec));
            self.fault(Rule::Agrees, "volumes", &claims, format!("the volume of its claim {claims} cannot be attached on any node that it may use"))
        } else if let Some(found) = pattern!(r"Insufficient ([\w./-]*\w)").captures(self.message) {
            self.insufficient(&found[1], nodes)
        } else if says("Too many pods") {
            let fault = self.fault(Rule::Fits, "pods", 1, "every node that it may use already runs its allocatable number of pods".into());
            nodes.first().into_iter().fold(fault, |fault, node| fault.conflict(&node.reference, "allocatable pods", node.field("/status/allocatable/pods").text()).shareable())
        } else if says("free ports") {
            let ports = names(pod::containers(self.pod.spec).flat_map(|container| list(&container.ports)).filter_map(|port| port.host_port));
            self.fault(Rule::Fits, "hostPort", &ports, format!("its hostPort {ports} conflicts with a pod on every node that it may use"))
        } else if let Some(taint) = pattern!(r"taint \{([^}]*)\}").captures_iter(self.message).find(|taint| !taint[1].starts_with("node-role.")) {
            self.fault(Rule::Fits, "tolerations", format!("none for {}", &taint[1]), format!("it has no toleration for the taint {}", &taint[1]))
        } else if says("node affinity") || says("node selector") {
            let has_known_nodes = nodes.iter().any(|node| node.detail > Detail::Row);
            let by_selector = self.node_selector().filter(|_| !has_known_nodes);
            by_selector.unwrap_or_else(|| self.fault(Rule::Selects, "affinity.nodeAffinity", "required", "its node affinity or selector matches no node that can take it".into()))
        } else if says("unschedulable") {
            self.fault(Rule::Fits, "nodeName", text(&self.pod.spec.node_name), "every node is cordoned and so unschedulable".into())
        } else if self.message.is_empty() {
            return None;
        } else {
            self.fault(Rule::Fits, "nodeName", "", "no node can take it".into())
        })
    }
}
