//! The tables of `kubectl get`. A row gives the few fields that its columns show.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::printed::{self, Columns, number, present};
use super::sections::Section;
use super::{Batch, record};
use crate::object::Detail;
use crate::{kinds, pattern, quantity};

/// The columns that tell a kind. The first match counts.
const SIGNATURES: [(&str, &[&str]); 25] = [
    ("Event", &["REASON", "OBJECT", "MESSAGE"]),
    ("Pod", &["READY", "STATUS", "RESTARTS"]),
    ("DaemonSet", &["DESIRED", "NODE SELECTOR"]),
    ("Deployment", &["READY", "UP-TO-DATE", "AVAILABLE"]),
    ("ReplicaSet", &["DESIRED", "CURRENT", "READY"]),
    ("Node", &["STATUS", "ROLES", "VERSION"]),
    ("Service", &["TYPE", "CLUSTER-IP"]),
    ("EndpointSlice", &["ADDRESSTYPE"]),
    ("Endpoints", &["ENDPOINTS"]),
    ("PersistentVolume", &["RECLAIM POLICY", "CLAIM"]),
    ("PersistentVolumeClaim", &["STATUS", "VOLUME", "CAPACITY"]),
    ("StorageClass", &["PROVISIONER"]),
    ("Secret", &["TYPE", "DATA"]),
    ("ConfigMap", &["DATA"]),
    ("ServiceAccount", &["SECRETS"]),
    ("ResourceQuota", &["REQUEST", "LIMIT"]),
    ("NetworkPolicy", &["POD-SELECTOR"]),
    ("Ingress", &["HOSTS", "ADDRESS"]),
    ("IngressClass", &["CONTROLLER", "PARAMETERS"]),
    ("HorizontalPodAutoscaler", &["REFERENCE", "TARGETS"]),
    ("PodDisruptionBudget", &["ALLOWED DISRUPTIONS"]),
    ("CronJob", &["SCHEDULE", "SUSPEND"]),
    ("Job", &["COMPLETIONS"]),
    ("PriorityClass", &["GLOBAL-DEFAULT"]),
    ("StatefulSet", &["READY", "CONTAINERS"]),
];

pub fn is_header(line: &str) -> bool {
    (line.starts_with("NAME") || line.starts_with("LAST SEEN"))
        && pattern!(r"^(NAME|NAMESPACE|LAST SEEN)(  |\t)[A-Z0-9 \t()/_.%-]+$").is_match(line)
}

pub fn is_kubectl(text: &str) -> bool {
    let columns = Columns::new(text.lines().next().unwrap_or_default());
    columns.names.contains(&"AGE") || kind_by_columns(&columns.names).is_some()
}

fn kind_by_columns(names: &[&str]) -> Option<&'static str> {
    let known = SIGNATURES.iter().find(|(_, all)| all.iter().all(|name| names.contains(name)));
    known.map(|known| known.0)
}

/// `No resources found in shop namespace.`
pub fn read_empty(section: &Section, batch: &mut Batch) {
    if let Some(found) = pattern!(r"found in (\S+) namespace").captures(section.text) {
        batch.namespace = Some(found[1].to_owned());
    }
    batch.listed.extend(section.named_kind(&batch.source).map(str::to_owned));
}

pub fn read(section: &Section, batch: &mut Batch) {
    let mut lines = section.text.lines().zip(section.line..);
    let columns = Columns::new(lines.next().unwrap_or_default().0);
    let names = &columns.names;
    batch.all_namespaces |= names.first() == Some(&"NAMESPACE");
    let plain = match names
        .iter()
        .filter(|&&name| !matches!(name, "NAMESPACE" | "LABELS"))
        .copied()
        .collect::<Vec<_>>()[..]
    {
        ["NAME", "READY", "AGE"] => Some("StatefulSet"),
        ["NAME", "STATUS", "AGE"] => Some("Namespace"),
        _ => None,
    };
    let custom = section.command.resource.filter(|name| {
        kinds::from_resource(name).is_none() && *name != "all" && !name.contains([',', '/'])
    });
    let table_kind =
        custom.or(kind_by_columns(names)).or(section.named_kind(&batch.source)).or(plain);
    let mut counts: BTreeMap<String, usize> = BTreeMap::new();
    for (line, at) in lines.filter(|(line, _)| !line.trim().is_empty()) {
        let row = Row { names, cells: columns.cells(line) };
        let (prefix, name) = row.cell("NAME").split_once('/').unwrap_or(("", row.cell("NAME")));
        let kind = kinds::from_resource(prefix).or(present(prefix)).or(table_kind);
        let last = ["AGE", "MESSAGE"].into_iter().find(|name| names.contains(name));
        match kind {
            _ if last.is_some_and(|last| row.cell(last).is_empty()) => {
                batch.problems.push(format!("the row at line {at} is cut off and was left out"));
            }
            Some("Event") => batch.events.push(row.event()),
            Some(kind) => {
                *counts.entry(kind.to_owned()).or_default() += 1;
                batch.add(row.object(kind, name), Some(Detail::Row));
            }
            None => {
                let advice = "save it with --show-kind, or as YAML";
                return batch
                    .problems
                    .push(format!("the table at line {} names no kind: {advice}", section.line));
            }
        }
    }
    counts.retain(|kind, count| section.lists_all(kind, *count, &batch.source));
    batch.listed.extend(counts.into_keys());
}

struct Row<'r> {
    names: &'r [&'r str],
    cells: Vec<&'r str>,
}

impl<'r> Row<'r> {
    fn cell(&self, name: &str) -> &'r str {
        let column = self.names.iter().position(|own| *own == name);
        column.and_then(|column| self.cells.get(column).copied()).unwrap_or_default()
    }

    fn get(&self, name: &str) -> Option<&'r str> {
        present(self.cell(name))
    }

    fn number(&self, name: &str) -> Option<i64> {
        number(self.cell(name))
    }

    /// `2/3`
    fn fraction(&self, name: &str) -> (Option<i64>, Option<i64>) {
        let (part, whole) = self.cell(name).split_once('/').unwrap_or_default();
        (number(part), number(whole))
    }

    fn event(&self) -> crate::Event {
        let (kind, name) = self.cell("OBJECT").split_once('/').unwrap_or_default();
        let kind = kinds::from_resource(kind).unwrap_or(kind);
        let object = record::reference(kind, self.cell("NAMESPACE"), name);
        let cells =
            ["TYPE", "REASON", "LAST SEEN", "SOURCE", "MESSAGE"].map(|name| self.cell(name));
        let mut event = printed::event(object, cells);
        event.count = self.number("COUNT").map_or(event.count, i64::unsigned_abs);
        event.first_age = quantity::age_seconds(self.cell("FIRST SEEN")).or(event.first_age);
        event
    }

    fn object(&self, kind: &str, name: &str) -> Value {
        let (spec, status) = self.spec_and_status(kind);
        json!({
            "kind": kind,
            "metadata": {
                "name": name.trim_end_matches(" (default)"),
                "namespace": self.get("NAMESPACE"),
                "labels": self.get("LABELS").map(|labels| printed::labels(labels.split(','))),
                "ageSeconds": quantity::age_seconds(self.cell("AGE")),
                "terminatingSeconds": (self.cell("STATUS") == "Terminating").then_some(0),
            },
            "provisioner": self.get("PROVISIONER"),
            "volumeBindingMode": self.get("VOLUMEBINDINGMODE"),
            "subsets": self.get("ENDPOINTS").filter(|_| kind == "Endpoints").map(|all| {
                let hosts = all.split(',').map(|one| one.rsplit_once(':').map_or(one, |(ip, _)| ip));
                json!([{ "addresses": hosts.map(|ip| json!({ "ip": ip })).collect::<Vec<_>>() }])
            }),
            "spec": spec,
            "status": status,
        })
    }

    fn spec_and_status(&self, kind: &str) -> (Value, Value) {
        let modes = printed::access_modes(self.cell("ACCESS MODES"));
        let capacity = self.get("CAPACITY").map(|size| json!({ "storage": size }));
        let selector = self.get("SELECTOR").map(printed::selector);
        match kind {
            "Pod" => (json!({ "nodeName": self.get("NODE") }), self.pod_status()),
            "Deployment" | "StatefulSet" => {
                let (ready, desired) = self.fraction("READY");
                let status =
                    json!({ "readyReplicas": ready, "updatedReplicas": self.number("UP-TO-DATE") });
                (json!({ "replicas": desired, "selector": selector }), status)
            }
            "ReplicaSet" | "ReplicationController" | "DaemonSet" => (
                json!({ "replicas": self.number("DESIRED"), "selector": selector }),
                json!({ "replicas": self.number("CURRENT"), "readyReplicas": self.number("READY") }),
            ),
            "Node" => {
                let states: Vec<_> = self.cell("STATUS").split(',').collect();
                let ready = if states.contains(&"Ready") { "True" } else { "False" };
                (
                    json!({ "unschedulable": states.contains(&"SchedulingDisabled") }),
                    json!({ "conditions": [{ "type": "Ready", "status": ready }] }),
                )
            }
            "Service" => {
                let ports = self.get("PORT(S)").into_iter().flat_map(|ports| ports.split(','));
                let ports = ports.map(
                    |port| json!({ "port": number(port), "protocol": port.rsplit('/').next() }),
                );
                let spec = json!({
                    "type": self.get("TYPE"),
                    "clusterIP": self.get("CLUSTER-IP"),
                    "ports": ports.collect::<Vec<_>>(),
                    "selector": self.get("SELECTOR").map(|pairs| printed::labels(pairs.split(','))),
                });
                let assigned = self.get("EXTERNAL-IP").filter(|ip| *ip != "<pending>");
                (
                    spec,
                    json!({ "loadBalancer": { "ingress": assigned.map(|ip| json!([{ "ip": ip }])) } }),
                )
            }
            "PersistentVolumeClaim" => (
                json!({ "volumeName": self.get("VOLUME"), "storageClassName": self.cell("STORAGECLASS") }),
                json!({ "phase": self.get("STATUS"), "capacity": capacity, "accessModes": modes }),
            ),
            "PersistentVolume" => (
                json!({
                    "capacity": capacity,
                    "accessModes": modes,
                    "claimRef": printed::claim_reference(self.cell("CLAIM")),
                    "storageClassName": self.cell("STORAGECLASS"),
                }),
                json!({ "phase": self.get("STATUS") }),
            ),
            "ResourceQuota" => {
                let (mut used, mut hard) = (Map::new(), Map::new());
                let both = format!("{}, {}", self.cell("REQUEST"), self.cell("LIMIT"));
                for found in pattern!(r"([^\s,]+): (\S+)/([^\s,]+)").captures_iter(&both) {
                    used.insert(found[1].to_owned(), found[2].into());
                    hard.insert(found[1].to_owned(), found[3].into());
                }
                (json!({ "hard": hard }), json!({ "used": used }))
            }
            "HorizontalPodAutoscaler" => (
                json!({
                    "scaleTargetRef": printed::object_reference(self.cell("REFERENCE")),
                    "minReplicas": self.number("MINPODS"),
                    "maxReplicas": self.number("MAXPODS"),
                }),
                json!({ "currentReplicas": self.number("REPLICAS"), "targets": self.get("TARGETS") }),
            ),
            "CronJob" => (
                json!({ "schedule": self.get("SCHEDULE"), "suspend": self.cell("SUSPEND") == "True" }),
                Value::Null,
            ),
            "Job" => {
                let (done, wanted) = self.fraction("COMPLETIONS");
                let state = self.get("STATUS").or((done >= wanted).then_some("Complete"));
                (
                    Value::Null,
                    json!({ "conditions": state.map(|state| json!([{ "type": state, "status": "True" }])) }),
                )
            }
            _ => {
                let shown = self.names.iter().zip(&self.cells);
                let shown = shown
                    .filter(|(name, _)| !["NAME", "NAMESPACE", "AGE", "LABELS"].contains(name));
                let mut status: Map<_, _> =
                    shown.map(|(name, &cell)| (name.to_lowercase(), cell.into())).collect();
                if let ready @ ("True" | "False") = self.cell("READY") {
                    status
                        .insert("conditions".into(), json!([{ "type": "Ready", "status": ready }]));
                }
                (Value::Null, status.into())
            }
        }
    }

    /// The STATUS column shows the phase, or the state of the container that is worst off.
    fn pod_status(&self) -> Value {
        let shown = self.cell("STATUS");
        let (ready, containers) = self.fraction("READY");
        let is_ready = ready == containers && shown == "Running";
        let reason = shown.trim_start_matches("Init:");
        let (phase, state) = match reason {
            "Running" | "Terminating" | "NotReady" => ("Running", json!({ "running": {} })),
            "Completed" | "Succeeded" => ("Succeeded", Value::Null),
            "Pending" | "SchedulingGated" => ("Pending", Value::Null),
            "Evicted" | "Failed" | "ContainerStatusUnknown" => ("Failed", Value::Null),
            "Error" | "OOMKilled" => {
                let phase = if self.number("RESTARTS") > Some(0) { "Running" } else { "Failed" };
                let code = if reason == "Error" { 1 } else { 137 };
                (phase, json!({ "terminated": { "reason": reason, "exitCode": code } }))
            }
            _ if reason.contains('/') => {
                ("Pending", json!({ "waiting": { "reason": "PodInitializing" } }))
            }
            _ => ("Pending", json!({ "waiting": { "reason": reason } })),
        };
        json!({
            "phase": phase,
            "reason": state.is_null().then_some(reason).filter(|reason| *reason != phase),
            "podIP": self.get("IP"),
            "conditions": [{ "type": "Ready", "status": if is_ready { "True" } else { "False" } }],
            "containerStatuses": (!state.is_null()).then(|| {
                json!([{ "ready": is_ready, "restartCount": self.number("RESTARTS"), "state": state }])
            }),
        })
    }
}
