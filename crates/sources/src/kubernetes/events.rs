//! The records of a fetch's range: Kubernetes events, and the restarts, readiness changes and
//! rollouts that the state of an object implies.

use std::collections::HashSet;
use std::io;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::fetch_result::FetchResult;
use crate::http::items;
use crate::seconds::WholeSeconds;
use cairn_core::time::TimeRange;

const PART: &str = "events";
const REVISION: &str = "deployment.kubernetes.io/revision";

/// Whether a file holds the events of a fetch. It has only parts of objects, and is no capture.
pub fn is_fetched_events(name: &str) -> bool {
    name.ends_with(".events.jsonl")
}

pub struct Writer {
    range: TimeRange,
    /// What earlier fetches wrote. An event that repeats is met again by each of them.
    known: HashSet<String>,
    known_events: HashSet<String>,
}

impl Writer {
    pub fn new(range: TimeRange, result: &FetchResult) -> io::Result<Self> {
        let known: HashSet<_> = result.earlier(PART)?.lines().map(str::to_owned).collect();
        let uid = |line: &String| {
            Some(serde_json::from_str::<Value>(line).ok()?["metadata"]["uid"].as_str()?.to_owned())
        };
        let known_events = known.iter().filter_map(uid).collect();
        Ok(Self { range, known, known_events })
    }

    pub fn write(&self, object: &Value, result: &mut FetchResult) -> io::Result<()> {
        let record = match object["kind"].as_str() {
            Some("Event") => self.event(object),
            Some("Pod" | "Deployment" | "ReplicaSet" | "Node") => self.state(object),
            _ => None,
        };
        match record.map(|record| record.to_string()).filter(|line| !self.known.contains(line)) {
            Some(line) => result.write_lines(PART, &(line + "\n")),
            None => Ok(()),
        }
    }

    /// An event belongs to the range if any time from its first occurrence to its last does.
    fn event(&self, event: &Value) -> Option<Value> {
        let places =
            ["/firstTimestamp", "/eventTime", "/lastTimestamp", "/series/lastObservedTime"];
        let times = places.iter().filter_map(|place| second(event.pointer(place)?));
        let (first, last) = (times.clone().min()?, times.max()?);
        if last < self.range.start_second() || first >= self.range.end_second() {
            return None;
        }
        let mut event = event.clone();
        let uid = event["metadata"]["uid"].as_str();
        if uid.is_some_and(|uid| self.known_events.contains(uid)) {
            // Its first occurrence is on record. Only a later one in this range is news.
            if self.known.contains(&event.to_string()) || !self.range.has_second(last) {
                return None;
            }
            event.as_object_mut()?.retain(|key, _| key != "firstTimestamp" && key != "eventTime");
        }
        Some(event)
    }

    /// The parts of an object's status that changed in the range, or that are stuck now.
    fn state(&self, object: &Value) -> Option<Value> {
        let in_range = |time: &Value| second(time).is_some_and(|time| self.range.has_second(time));
        let changed = |part: &Value| {
            let places = [
                "/lastTransitionTime",
                "/lastUpdateTime",
                "/state/running/startedAt",
                "/state/terminated/finishedAt",
                "/lastState/terminated/finishedAt",
            ];
            places.iter().filter_map(|place| part.pointer(place)).any(in_range)
        };
        let is_stuck = |part: &Value| {
            part["state"]["waiting"].is_object() || part["reason"] == "Unschedulable"
        };
        let (metadata, mut status) = (&object["metadata"], object["status"].clone());
        let mut matters =
            object["kind"] == "ReplicaSet" && in_range(&metadata["creationTimestamp"]);
        for key in ["conditions", "initContainerStatuses", "containerStatuses"] {
            if let Some(Value::Array(parts)) = status.get_mut(key) {
                parts.retain(|part| changed(part) || is_stuck(part));
                matters |= !parts.is_empty();
            }
        }
        let containers = items(&object["spec"]["template"]["spec"]["containers"]);
        let images: Vec<_> = containers.map(|one| json!({"image": one["image"]})).collect();
        matters.then(|| {
            json!({
                "kind": object["kind"],
                "metadata": {
                    "name": metadata["name"],
                    "namespace": metadata["namespace"],
                    "creationTimestamp": metadata["creationTimestamp"],
                    "annotations": {REVISION: metadata["annotations"][REVISION]},
                },
                "spec": {"template": {"spec": {"containers": images}}},
                "status": status,
            })
        })
    }
}

pub fn second(time: &Value) -> Option<i64> {
    Some(time.as_str()?.parse::<Timestamp>().ok()?.as_second())
}
