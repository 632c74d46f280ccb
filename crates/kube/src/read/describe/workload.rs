//! Described controllers, and the nodes that their pods run on.

use serde_json::{Map, Value, json};

use super::block::Outline;
use super::pod::{template, toleration};
use crate::read::printed::{number, selector};

/// The figure before `word` in `3 desired | 2 updated` or `2 current / 3 desired`.
fn count(outline: &Outline, key: &str, word: &str) -> Option<i64> {
    let mut parts = outline.text(key).split(['|', '/']);
    parts.find(|part| part.split_whitespace().nth(1) == Some(word)).and_then(number)
}

pub fn replicated(outline: &Outline, _: &[&str]) -> Value {
    let replicas = |word| count(outline, "Replicas", word);
    json!({
        "spec": {
            "replicas": replicas("desired"),
            "selector": selector(outline.text("Selector")),
            "template": template(outline),
        },
        "status": {
            "replicas": replicas("total").or(replicas("current")),
            "updatedReplicas": replicas("updated"),
            "readyReplicas": replicas("available"),
            "conditions": outline.conditions(),
        },
    })
}

pub fn deployment(outline: &Outline, lines: &[&str]) -> Value {
    let mut deployment = replicated(outline, lines);
    if outline.conditions().iter().any(|condition| condition["reason"] == "DeploymentPaused") {
        deployment["spec"]["paused"] = true.into();
    }
    deployment
}

pub fn daemon_set(outline: &Outline, _: &[&str]) -> Value {
    json!({
        "spec": { "selector": selector(outline.text("Selector")), "template": template(outline) },
        "status": {
            "desiredNumberScheduled": outline.number("Desired Number of Nodes Scheduled"),
            "currentNumberScheduled": outline.number("Current Number of Nodes Scheduled"),
            "numberReady": outline.number("Number of Nodes Scheduled with Available Pods"),
        },
    })
}

/// A Job's conditions are not printed: its end shows in `Completed At` and in its events.
pub fn job(outline: &Outline, _: &[&str]) -> Value {
    let pods = |word| count(outline, "Pods Statuses", word);
    let events = outline.block("Events");
    let reason = ["BackoffLimitExceeded", "DeadlineExceeded", "PodFailurePolicy"]
        .into_iter()
        .find(|reason| events.lines.iter().any(|line| line.contains(reason)));
    let gave_up = pods("Active").or(pods("Running")) == Some(0)
        && pods("Failed") > outline.number("Backoff Limit").or(Some(6));
    let end = match outline.has("Completed At") {
        true => Some(json!([{ "type": "Complete", "status": "True" }])),
        false => reason
            .or(gave_up.then_some("BackoffLimitExceeded"))
            .map(|reason| json!([{ "type": "Failed", "status": "True", "reason": reason }])),
    };
    json!({
        "spec": { "suspend": outline.is_true("Suspend"), "template": template(outline) },
        "status": { "active": pods("Active"), "succeeded": pods("Succeeded"), "failed": pods("Failed"), "conditions": end },
    })
}

pub fn cron_job(outline: &Outline, _: &[&str]) -> Value {
    json!({
        "spec": {
            "schedule": outline.get("Schedule"),
            "suspend": outline.is_true("Suspend"),
            "concurrencyPolicy": outline.get("Concurrency Policy"),
            "jobTemplate": { "spec": { "template": template(outline) } },
        },
        "status": { "lastScheduleTime": outline.time("Last Schedule Time") },
    })
}

pub fn node(outline: &Outline, _: &[&str]) -> Value {
    let addresses = outline.under("Addresses").0.into_iter();
    let addresses =
        addresses.map(|address| json!({ "type": address.key, "address": address.value }));
    let requested = outline.block("Allocated resources").table().into_iter().filter_map(|row| {
        Some((row.first()?.1.to_owned(), row.get(1)?.1.split(' ').next()?.into()))
    });
    let system = outline.under("System Info");
    json!({
        "spec": {
            "unschedulable": outline.is_true("Unschedulable"),
            "taints": outline.block("Taints").items().map(toleration).collect::<Vec<_>>(),
            "podCIDR": outline.get("PodCIDR"),
        },
        "status": {
            "conditions": outline.conditions(),
            "addresses": addresses.collect::<Vec<_>>(),
            "allocatable": outline.map("Allocatable"),
            "nodeInfo": {
                "containerRuntimeVersion": system.get("Container Runtime Version"),
                "kubeletVersion": system.get("Kubelet Version"),
            },
            // Not in the API's Node: kubectl takes these from the pods and from the node's Lease.
            "requested": requested.collect::<Map<_, _>>(),
            "renewTime": outline.under("Lease").time("RenewTime"),
        },
    })
}
