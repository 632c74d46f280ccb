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
struct Event<'a> {
    node: Node<'a>,
    time: Node<'a>,
    level: Level,
    message: String,
    fields: Vec<Field<'a>>,
}

impl<'a> Event<'a> {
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

/// An event that repeats is dated at its last occurrence, and its field `since` has the first.
pub fn event(node: Node<'_>, out: &mut Out<'_>) {
    let about = node.get("involvedObject").or(node.get("regarding"));
    // Each API version and each kind of reporter fills in other fields, and leaves the rest stale.
    let times = [
        node.at(&["series", "lastObservedTime"]),
        node.get("lastTimestamp"),
        node.get("deprecatedLastTimestamp"),
        node.get("eventTime"),
        node.get("firstTimestamp"),
        node.get("deprecatedFirstTimestamp"),
    ];
    let instant = |time: &Node<'_>| out.calendar.parse(&time.text());
    let times = times.into_iter().filter(|time| instant(time).is_some_and(|time| time.0 > 0));
    let first = times.clone().min_by_key(instant).unwrap_or_default();
    let time = times.max_by_key(instant).unwrap_or(node.at(&["metadata", "creationTimestamp"]));
    let level = if node.get("type").text() == "Warning" { Level::Warn } else { Level::Info };
    let (reason, message) = (node.get("reason").text(), node.get("message").or(node.get("note")));
    let mut event = Event::new(node, time, level, &[&reason, &message.text()])
        .with("reason", node.get("reason"));
    let counts = [node.get("count"), node.get("deprecatedCount"), node.at(&["series", "count"])];
    let count = counts.into_iter().max_by_key(|count| count.number::<u64>()).unwrap_or_default();
    if count.number::<u64>() > Some(1) {
        event = event.with("count", count).with("since", first);
    }
    let (kind, name) = (about.get("kind").text(), about.get("name").text());
    let instance = if matches!(&*kind, "Pod" | "Node") { &name } else { "" };
    // The events of a node are kept in `default`, but the node is in no namespace.
    let namespace = about.get("namespace").or(node.at(&["metadata", "namespace"])).text();
    let namespace = if kind == "Node" { "" } else { &namespace };
    event.emit(service(&kind, &name), namespace, instance, out);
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
    let mut events: Vec<_> = status.get("conditions").items().filter_map(condition).collect();
    events.extend(rollout(node).filter(|_| kind == "ReplicaSet"));
    let last_change = events.iter().map(|h| h.time).max_by_key(|time| time.text());
    let last_change = last_change.unwrap_or(created);
    events.extend(failure(status, last_change));
    let containers = ["initContainerStatuses", "containerStatuses"].map(|key| status.get(key));
    for state in containers.into_iter().flat_map(Node::items) {
        let last = termination(state.at(&["lastState", "terminated"]));
        events.extend(last.map(|last| last.with("container", state.get("name"))));
        events.extend(container(state, last_change));
    }
    let instance = if matches!(&*kind, "Pod" | "Node") { &name } else { "" };
    let namespace = node.at(&["metadata", "namespace"]).text();
    for event in events {
        event.emit(service(&kind, &name), &namespace, instance, out);
    }
}

/// Reads again the part of an object that `object` made a record of.
pub fn part(node: Node<'_>, out: &mut Out<'_>) -> bool {
    let unknown = Node::default();
    let event = (termination(node).or_else(|| container(node, unknown)))
        .or_else(|| condition(node))
        .or_else(|| failure(node, unknown));
    event.map(|event| event.emit("", "", "", out)).is_some()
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

fn condition(node: Node<'_>) -> Option<Event<'_>> {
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
    (time.exists() && !routine).then(|| Event::new(node, time, level, &[&state, &reason, &message]))
}

/// A pod that was evicted or rejected.
fn failure<'a>(status: Node<'a>, time: Node<'a>) -> Option<Event<'a>> {
    let parts = [&*status.get("reason").text(), &*status.get("message").text()];
    (status.has("phase") && status.has("reason"))
        .then(|| Event::new(status, time, Level::Error, &parts))
}

fn rollout(set: Node<'_>) -> Option<Event<'_>> {
    let metadata = set.get("metadata");
    let revision = metadata.at(&["annotations", "deployment.kubernetes.io/revision"]);
    let containers = set.at(&["spec", "template", "spec", "containers"]).items();
    let images: Vec<_> = containers.map(|container| container.get("image").text()).collect();
    let what = format!("new ReplicaSet {} runs {}", metadata.get("name").text(), images.join(", "));
    let time = metadata.get("creationTimestamp");
    let event = Event::new(set, time, Level::Info, &["Rollout", &what]);
    time.exists().then(|| event.with("revision", revision))
}

fn termination(node: Node<'_>) -> Option<Event<'_>> {
    let code = node.get("exitCode").number::<i64>()?;
    let level = if code == 0 { Level::Info } else { Level::Error };
    let what = format!("container exited with code {code}");
    let parts = [&*node.get("reason").text(), &what, &*node.get("message").text()];
    let event = Event::new(node, node.get("finishedAt"), level, &parts);
    Some(event.with("reason", node.get("reason")))
}

/// What a container does now. Waiting has no time of its own, and takes the last that is known.
fn container<'a>(node: Node<'a>, last_change: Node<'a>) -> Option<Event<'a>> {
    let (state, name) = (node.get("state"), node.get("name").text());
    let restarts = node.get("restartCount").number::<u64>()?;
    let what = match restarts {
        0 => format!("container {name}"),
        _ => format!("container {name}, restart count {restarts}"),
    };
    let waiting = state.get("waiting");
    let event = if waiting.exists() {
        let reason = waiting.get("reason").text();
        let routine = matches!(&*reason, "ContainerCreating" | "PodInitializing");
        let level = if routine { Level::Info } else { Level::Error };
        let time = node.at(&["lastState", "terminated", "finishedAt"]).or(last_change);
        Event::new(node, time, level, &[&reason, &what, &waiting.get("message").text()])
    } else if state.has("running") {
        let (verb, level) =
            if restarts == 0 { ("Started", Level::Info) } else { ("Restarted", Level::Warn) };
        Event::new(node, state.at(&["running", "startedAt"]), level, &[verb, &what])
    } else {
        termination(state.get("terminated"))?.with("container", node.get("name"))
    };
    Some(event.with("image", node.get("image")))
}
