//! Kubernetes events, and the events that the state of an object implies.
//!
//! The cluster forgets its events after an hour, but a pod still shows its last crash and a
//! ReplicaSet its rollout. Each message is made from the record's own bytes alone.

use std::borrow::Cow;

use super::json::Node;
use super::origin::{owner, workload};
use super::out::Out;
use crate::record::{Field, Kind, Level, Namespace, Record};

/// The service of what belongs to the cluster itself, such as a node.
const CLUSTER: &str = "kubernetes";

/// Conditions of every pod that say nothing more than `Ready` does.
const IMPLIED_BY_READY: [&str; 3] = ["ContainersReady", "Initialized", "PodReadyToStartContainers"];

/// Something that happened, and the part of an object that says so.
struct Happening<'a> {
    node: Node<'a>,
    time: Node<'a>,
    level: Level,
    message: String,
    fields: Vec<Field<'a>>,
}

impl<'a> Happening<'a> {
    fn new(node: Node<'a>, time: Node<'a>, level: Level, parts: &[&str]) -> Self {
        let parts: Vec<_> = parts.iter().map(|p| p.trim()).filter(|p| !p.is_empty()).collect();
        Self { node, time, level, message: parts.join(": "), fields: Vec::new() }
    }

    fn with(mut self, name: &'a str, value: Node<'a>) -> Self {
        self.fields.extend(value.exists().then(|| (name.into(), value.text())));
        self
    }

    fn emit(&self, service: &str, namespace: &str, instance: &str, out: &mut Out<'_>) {
        let (message, detail) = self.message.split_once('\n').unwrap_or((&self.message, ""));
        let record = Record {
            kind: Kind::Event,
            time: out.calendar.parse(&self.time.text()),
            level: self.level,
            service,
            namespace: Namespace::kubernetes(namespace),
            instance,
            message,
            detail,
            fields: &self.fields,
            ..Record::default()
        };
        out.record(self.node.range(), record);
    }
}

pub fn event(node: Node<'_>, out: &mut Out<'_>) {
    let about = node.get("involvedObject").or(node.get("regarding"));
    let time = (node.at(&["series", "lastObservedTime"]))
        .or(node.get("lastTimestamp"))
        .or(node.get("deprecatedLastTimestamp"))
        .or(node.get("eventTime"))
        .or(node.get("firstTimestamp"))
        .or(node.at(&["metadata", "creationTimestamp"]));
    let level = if node.get("type").text() == "Warning" { Level::Warn } else { Level::Info };
    let (reason, message) = (node.get("reason").text(), node.get("message").or(node.get("note")));
    let mut happening = Happening::new(node, time, level, &[&reason, &message.text()])
        .with("reason", node.get("reason"));
    let count = node.get("count").or(node.at(&["series", "count"]));
    if count.number::<u64>() > Some(1) {
        happening = happening.with("count", count).with("since", node.get("firstTimestamp"));
    }
    let (kind, name) = (about.get("kind").text(), about.get("name").text());
    let instance = if matches!(&*kind, "Pod" | "Node") { &name } else { "" };
    // The events of a node are kept in `default`, but the node is in no namespace.
    let namespace = about.get("namespace").or(node.at(&["metadata", "namespace"])).text();
    let namespace = if kind == "Node" { "" } else { &namespace };
    happening.emit(service(&kind, &name), namespace, instance, out);
}

fn service<'a>(kind: &str, name: &'a str) -> &'a str {
    match kind {
        "Pod" => workload(name),
        "ReplicaSet" | "Job" => owner(name).unwrap_or(name),
        "Node" => CLUSTER,
        _ => name,
    }
}

/// A pod, a ReplicaSet, a Deployment, a node or anything else with conditions.
pub fn object(node: Node<'_>, out: &mut Out<'_>) {
    let (status, name) = (node.get("status"), node.at(&["metadata", "name"]).text());
    let kind = kind(node);
    let created = node.at(&["metadata", "creationTimestamp"]);
    let mut happenings: Vec<_> = status.get("conditions").items().filter_map(condition).collect();
    happenings.extend(rollout(node).filter(|_| kind == "ReplicaSet"));
    let last_change = happenings.iter().map(|h| h.time).max_by_key(|time| time.text());
    let last_change = last_change.unwrap_or(created);
    happenings.extend(failure(status, last_change));
    let containers = ["initContainerStatuses", "containerStatuses"].map(|key| status.get(key));
    for state in containers.into_iter().flat_map(Node::items) {
        let last = termination(state.at(&["lastState", "terminated"]));
        happenings.extend(last.map(|last| last.with("container", state.get("name"))));
        happenings.extend(container(state, last_change));
    }
    let instance = if matches!(&*kind, "Pod" | "Node") { &name } else { "" };
    let namespace = node.at(&["metadata", "namespace"]).text();
    for happening in happenings {
        happening.emit(service(&kind, &name), &namespace, instance, out);
    }
}

/// Reads again the part of an object that `object` made a record of.
pub fn part(node: Node<'_>, out: &mut Out<'_>) -> bool {
    let unknown = Node::default();
    let happening = (termination(node).or_else(|| container(node, unknown)))
        .or_else(|| condition(node))
        .or_else(|| failure(node, unknown));
    happening.map(|happening| happening.emit("", "", "", out)).is_some()
}

/// The API leaves the kind out of the items of a list.
fn kind(node: Node<'_>) -> Cow<'_, str> {
    let owner = node.at(&["metadata", "ownerReferences"]).item(0).get("kind").text();
    match node.get("kind").text() {
        kind if !kind.is_empty() => kind,
        _ if node.get("spec").has("containers") || node.get("status").has("phase") => "Pod".into(),
        _ if node.get("status").has("nodeInfo") => "Node".into(),
        _ if owner == "Deployment" => "ReplicaSet".into(),
        _ if owner == "CronJob" => "Job".into(),
        unknown => unknown,
    }
}

fn condition(node: Node<'_>) -> Option<Happening<'_>> {
    let (name, holds) = (node.get("type").text(), node.get("status").text() == "True");
    let time = node.get("lastUpdateTime").or(node.get("lastTransitionTime"));
    let is_bad = ["Pressure", "Failure", "Failed", "Unavailable", "DisruptionTarget"]
        .iter()
        .any(|end| name.ends_with(end));
    let routine =
        IMPLIED_BY_READY.contains(&&*name) || name == "PodScheduled" && holds || is_bad && !holds;
    let (reason, message) = (node.get("reason").text(), node.get("message").text());
    let is_fine = holds != is_bad || reason == "PodCompleted";
    let level = if is_fine { Level::Info } else { Level::Warn };
    let state = if holds { name } else { format!("Not{name}").into() };
    (time.exists() && !routine)
        .then(|| Happening::new(node, time, level, &[&state, &reason, &message]))
}

/// A pod that was evicted or rejected.
fn failure<'a>(status: Node<'a>, time: Node<'a>) -> Option<Happening<'a>> {
    let parts = [&*status.get("reason").text(), &*status.get("message").text()];
    (status.has("phase") && status.has("reason"))
        .then(|| Happening::new(status, time, Level::Error, &parts))
}

fn rollout(set: Node<'_>) -> Option<Happening<'_>> {
    let metadata = set.get("metadata");
    let revision = metadata.at(&["annotations", "deployment.kubernetes.io/revision"]);
    let containers = set.at(&["spec", "template", "spec", "containers"]).items();
    let images: Vec<_> = containers.map(|container| container.get("image").text()).collect();
    let what = format!("new ReplicaSet {} runs {}", metadata.get("name").text(), images.join(", "));
    let time = metadata.get("creationTimestamp");
    let happening = Happening::new(set, time, Level::Info, &["Rollout", &what]);
    time.exists().then(|| happening.with("revision", revision))
}

fn termination(node: Node<'_>) -> Option<Happening<'_>> {
    let code = node.get("exitCode").number::<i64>()?;
    let level = if code == 0 { Level::Info } else { Level::Error };
    let what = format!("container exited with code {code}");
    let parts = [&*node.get("reason").text(), &what, &*node.get("message").text()];
    let happening = Happening::new(node, node.get("finishedAt"), level, &parts);
    Some(happening.with("reason", node.get("reason")))
}

/// What a container does now. Waiting has no time of its own, and takes the last that is known.
fn container<'a>(node: Node<'a>, last_change: Node<'a>) -> Option<Happening<'a>> {
    let (state, name) = (node.get("state"), node.get("name").text());
    let restarts = node.get("restartCount").number::<u64>()?;
    let what = match restarts {
        0 => format!("container {name}"),
        _ => format!("container {name}, restart count {restarts}"),
    };
    let waiting = state.get("waiting");
    let happening = if waiting.exists() {
        let reason = waiting.get("reason").text();
        let routine = matches!(&*reason, "ContainerCreating" | "PodInitializing");
        let level = if routine { Level::Info } else { Level::Error };
        let time = node.at(&["lastState", "terminated", "finishedAt"]).or(last_change);
        Happening::new(node, time, level, &[&reason, &what, &waiting.get("message").text()])
    } else if state.has("running") {
        let (verb, level) =
            if restarts == 0 { ("Started", Level::Info) } else { ("Restarted", Level::Warn) };
        Happening::new(node, state.at(&["running", "startedAt"]), level, &[verb, &what])
    } else {
        termination(state.get("terminated"))?.with("container", node.get("name"))
    };
    Some(happening.with("image", node.get("image")))
}
