//! `kubectl describe`, which does not say what kind it prints: its keys tell.

mod block;
mod generic;
mod network;
mod pod;
mod policy;
mod storage;
mod workload;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use self::block::Outline;
use super::sections::{Section, starts_description};
use super::{Batch, printed, record};
use crate::object::Detail;
use crate::{pattern, quantity};

/// Gives the fields beside `metadata`, from the outline and from the lines themselves.
type Reader = fn(&Outline, &[&str]) -> Value;

/// Each kind with the keys that tell it. The first match counts.
const KINDS: [(&str, &[&str], Reader); 26] = [
    ("Secret", &["Type", "Data", "===="], policy::secret),
    ("ConfigMap", &["Data", "===="], policy::config_map),
    ("", &["API Version", "Kind"], generic::object),
    ("Pod", &["Node", "Status"], pod::pod),
    ("CronJob", &["Schedule"], workload::cron_job),
    ("Job", &["Pods Statuses"], workload::job),
    ("Deployment", &["StrategyType"], workload::deployment),
    ("DaemonSet", &["Desired Number of Nodes Scheduled"], workload::daemon_set),
    ("StatefulSet", &["Replicas", "Update Strategy"], workload::replicated),
    ("ReplicaSet", &["Replicas", "Pods Status"], workload::replicated),
    ("Node", &["Taints"], workload::node),
    ("Service", &["Selector", "Type"], network::service),
    ("Endpoints", &["Subsets"], network::endpoints),
    ("EndpointSlice", &["AddressType"], network::endpoint_slice),
    ("Ingress", &["Rules"], network::ingress),
    ("NetworkPolicy", &["Created on", "Spec"], network::policy),
    ("PersistentVolume", &["Reclaim Policy"], storage::volume),
    ("PersistentVolumeClaim", &["StorageClass", "Volume"], storage::claim),
    ("StorageClass", &["IsDefaultClass"], storage::class),
    ("ServiceAccount", &["Image pull secrets"], policy::service_account),
    ("HorizontalPodAutoscaler", &["Reference"], policy::autoscaler),
    ("PodDisruptionBudget", &["Selector", "Status"], policy::disruption_budget),
    ("Role", &["PolicyRule"], policy::role),
    ("RoleBinding", &["Role", "Subjects"], policy::binding),
    ("PriorityClass", &["GlobalDefault"], generic::object),
    ("IngressClass", &["Controller"], generic::object),
];

fn kind_of(outline: &Outline) -> Option<(&'static str, Reader)> {
    let starts = |words: &[&str]| {
        outline
            .0
            .iter()
            .any(|block| block.line.split_whitespace().take(words.len()).eq(words.iter().copied()))
    };
    // What follows `====` is a ConfigMap's own text, which may hold any key.
    let end =
        outline.0.iter().position(|block| block.key == "====").map_or(outline.0.len(), |at| at + 1);
    let has = |key: &&str| outline.0[..end].iter().any(|block| block.key == *key);
    match KINDS.iter().find(|(_, keys, _)| keys.iter().all(has)) {
        Some(&(kind, _, reader)) => Some((kind, reader)),
        None if starts(&["Resource", "Used", "Hard"]) => Some(("ResourceQuota", policy::quota)),
        None if starts(&["Type", "Resource", "Min"]) => Some(("LimitRange", policy::limit_range)),
        None if has(&"Status") && has(&"Labels") && !has(&"Namespace") => {
            Some(("Namespace", policy::namespace))
        }
        None => None,
    }
}

fn descriptions<'t>(lines: &'t [&'t str]) -> impl Iterator<Item = &'t [&'t str]> {
    lines.chunk_by(|_, next| !starts_description(next))
}

pub fn is_kubectl(text: &str) -> bool {
    let lines: Vec<_> = text.lines().collect();
    descriptions(&lines).next().map(Outline::new).is_some_and(|outline| {
        kind_of(&outline).is_some() || (outline.has("Namespace") && outline.has("Labels"))
    })
}

pub fn read(section: &Section, batch: &mut Batch) {
    let lines: Vec<_> = section.text.lines().collect();
    let named_kind = section.named_kind(&batch.source).unwrap_or_default();
    let mut counts: BTreeMap<String, usize> = BTreeMap::new();
    let mut next_line = section.line;
    for lines in descriptions(&lines) {
        let (outline, line) = (Outline::new(lines), next_line);
        next_line += lines.len();
        let Some((kind, reader)) = kind_of(&outline) else {
            batch
                .problems
                .push(format!("the description at line {line} is cut off or of no known kind"));
            continue;
        };
        let kind = match (kind, named_kind) {
            ("", _) => outline.text("Kind"),
            ("Role", "ClusterRole") | ("RoleBinding", "ClusterRoleBinding") => named_kind,
            ("ReplicaSet", "ReplicationController") => named_kind,
            _ => kind,
        };
        let mut object = reader(&outline, lines);
        add_metadata(&mut object, kind, &outline);
        if !is_whole(kind, &outline) {
            batch.problems.push(format!("the description at line {line} is cut off"));
            let named = json!({ "kind": kind, "metadata": object["metadata"].take() });
            batch.add(named, Some(Detail::Row));
            continue;
        }
        let about = record::reference(kind, outline.text("Namespace"), outline.text("Name"));
        batch.events.extend(events(lines).map(|cells| printed::event(about.clone(), cells)));
        batch.add(object, Some(Detail::Described));
        *counts.entry(kind.to_owned()).or_default() += 1;
    }
    counts.retain(|kind, count| section.lists_all(kind, *count, &batch.source));
    batch.listed.extend(counts.into_keys());
}

/// Whether the last key that is always printed is there. Events are not: a flag turns them off.
fn is_whole(kind: &str, outline: &Outline) -> bool {
    let last = match kind {
        "Pod" => "Tolerations",
        "Deployment" => "NewReplicaSet",
        "Node" => "Allocated resources",
        "Service" => "Session Affinity",
        "PersistentVolume" => "Source",
        "PersistentVolumeClaim" => "VolumeMode",
        "StatefulSet" | "DaemonSet" | "ReplicaSet" | "Job" | "CronJob" => {
            return outline.has("Events") || outline.under("Pod Template").has("Volumes");
        }
        _ => return true,
    };
    outline.has(last) || outline.has("Events")
}

fn add_metadata(object: &mut Value, kind: &str, outline: &Outline) {
    let lasts = pattern!(r"^Terminating(?: \(lasts (\w+)\))?").captures(outline.text("Status"));
    let finalizers = outline.text("Finalizers").split(['[', ']', ' ']).filter_map(printed::present);
    let metadata = json!({
        "name": outline.get("Name"),
        "namespace": outline.get("Namespace"),
        "labels": outline.labels("Labels"),
        // A pod's creation is not printed. It starts as soon as it has a node.
        "creationTimestamp": outline.time("CreationTimestamp").or(outline.time("Start Time")),
        "ownerReferences": printed::object_reference(outline.text("Controlled By")).map(|owner| [owner]),
        "finalizers": finalizers.collect::<Vec<_>>(),
        "terminatingSeconds": lasts.map(|lasts| {
            lasts.get(1).and_then(|age| quantity::age_seconds(age.as_str())).unwrap_or(0)
        }),
    });
    object["kind"] = kind.into();
    let Value::Object(printed) = metadata else { return };
    if !object["metadata"].is_object() {
        object["metadata"] = json!({});
    }
    for (key, value) in printed {
        if object["metadata"][&key].is_null() {
            object["metadata"][&key] = value;
        }
    }
}

/// The type, reason, age, source and message of each event. A message of several lines breaks
/// the table's alignment, so rows are told by their shape.
fn events<'t>(lines: &'t [&'t str]) -> impl Iterator<Item = [&'t str; 5]> {
    let row = pattern!(
        r"^\s+(Normal|Warning)\s+(\S+)\s+(\S+(?: \(x\d+ over \S+\))?)  \s*(\S*(?:, \S+)?)  \s*"
    );
    let rows = lines.iter().skip_while(|line| !line.starts_with("Events:"));
    rows.filter_map(|line| {
        let (start, [kind, reason, age, source]) = row.captures(line)?.extract();
        Some([kind, reason, age, source, &line[start.len()..]])
    })
}
