//! Every test goes through the public interface, from saved text or API objects to findings.

mod captures;
mod forms;
mod network;
mod platform;
mod pods;

use cairn_core::finding::{Impact, Violation};
use serde_json::{Value, json};

use crate::{Builder, Cluster};

const NOW: &str = "2026-03-01T12:00:00Z";
const LONG_AGO: &str = "2026-03-01T10:00:00Z";

/// Live objects in the namespace `shop`. It starts healthy: `web` calls `cart`, on two nodes.
#[derive(Clone)]
struct Shop(Vec<Value>);

/// JSON merge patch, in which a map with a number for a key changes that item of a list.
fn merge(target: &mut Value, change: &Value) {
    let Value::Object(fields) = change else { return *target = change.clone() };
    for (key, value) in fields {
        match key.parse::<usize>() {
            Ok(index) => merge(&mut target[index], value),
            Err(_) => merge(&mut target[key], value),
        }
    }
}

impl Shop {
    fn new() -> Self {
        let node = |name: &str| {
            json!({
                "metadata": { "labels": { "kubernetes.io/hostname": name } },
                "status": {
                    "allocatable": { "cpu": "4", "memory": "8Gi" },
                    "conditions": [{ "type": "Ready", "status": "True" }],
                },
            })
        };
        let env = json!({ "containers": { "0": { "env": [{ "name": "CART_ADDR", "value": "cart:80" }] } } });
        let shop = Self(Vec::new()).with("Node", "n1", node("n1")).with("Node", "n2", node("n2"));
        shop.running("web", "n1").running("cart", "n2").spec("web", env)
    }

    /// Adds an object, or changes the one of that name.
    fn with(mut self, kind: &str, name: &str, change: Value) -> Self {
        let is_it = |object: &Value| object["kind"] == kind && object["metadata"]["name"] == name;
        if !self.0.iter().any(is_it) {
            let metadata =
                json!({ "name": name, "namespace": "shop", "creationTimestamp": LONG_AGO });
            self.0.push(json!({ "apiVersion": "v1", "kind": kind, "metadata": metadata }));
        }
        merge(self.0.iter_mut().find(|object| is_it(object)).unwrap(), &change);
        self
    }

    fn without(mut self, kind: &str, name: &str) -> Self {
        self.0.retain(|object| object["kind"] != kind || object["metadata"]["name"] != name);
        self
    }

    /// A Deployment with its ReplicaSet `NAME-rs`, its pod `NAME-1` and its Service.
    fn running(self, name: &str, node: &str) -> Self {
        let labels = json!({ "app": name });
        let container = json!({ "name": "app", "image": format!("r.example/{name}:1"), "ports": [{ "containerPort": 8080 }] });
        let owned = |kind, owner: &str| json!({ "labels": labels, "ownerReferences": [{ "kind": kind, "name": owner }] });
        let counts = json!({ "replicas": 1, "readyReplicas": 1, "conditions": [{ "type": "Available", "status": "True" }] });
        let template =
            json!({ "metadata": { "labels": labels }, "spec": { "containers": [container] } });
        let set = format!("{name}-rs");
        self.with("Deployment", name, json!({ "spec": { "replicas": 1, "template": template }, "status": counts }))
            .with("ReplicaSet", &set, json!({ "metadata": owned("Deployment", name), "spec": { "replicas": 1 }, "status": counts }))
            .with("Service", name, json!({ "spec": { "selector": labels, "ports": [{ "port": 80, "targetPort": 8080 }] } }))
            .with("Pod", &format!("{name}-1"), json!({
                "metadata": owned("ReplicaSet", &set),
                "spec": { "nodeName": node, "containers": [container] },
                "status": {
                    "phase": "Running",
                    "conditions": [{ "type": "Ready", "status": "True" }],
                    "containerStatuses": [{ "name": "app", "ready": true, "state": { "running": { "startedAt": LONG_AGO } } }],
                },
            }))
    }

    /// Changes the template and the pod alike.
    fn spec(self, name: &str, change: Value) -> Self {
        self.with("Deployment", name, json!({ "spec": { "template": { "spec": change } } })).with(
            "Pod",
            &format!("{name}-1"),
            json!({ "spec": change }),
        )
    }

    fn container(self, name: &str, change: Value) -> Self {
        self.spec(name, json!({ "containers": { "0": change } }))
    }

    fn unready(self, name: &str, mut container: Value) -> Self {
        container["ready"] = false.into();
        let status = json!({ "conditions": [{ "type": "Ready", "status": "False" }], "containerStatuses": { "0": container } });
        self.with("Deployment", name, json!({ "status": { "readyReplicas": 0 } })).with(
            "Pod",
            &format!("{name}-1"),
            json!({ "status": status }),
        )
    }

    fn waiting(self, name: &str, reason: &str, message: &str) -> Self {
        let state = json!({ "state": { "running": null, "waiting": { "reason": reason, "message": message } } });
        self.unready(name, state).with(
            "Pod",
            &format!("{name}-1"),
            json!({ "status": { "phase": "Pending" } }),
        )
    }

    fn crashing(self, name: &str, end: Value) -> Self {
        let state = json!({ "running": null, "waiting": { "reason": "CrashLoopBackOff" } });
        self.unready(
            name,
            json!({ "state": state, "lastState": { "terminated": end }, "restartCount": 4 }),
        )
    }

    fn unscheduled(self, name: &str, message: Option<&str>) -> Self {
        let conditions = message.map(
            |message| json!([{ "type": "PodScheduled", "status": "False", "message": message }]),
        );
        let status =
            json!({ "phase": "Pending", "conditions": conditions, "containerStatuses": null });
        self.unready(name, json!({})).with(
            "Pod",
            &format!("{name}-1"),
            json!({ "spec": { "nodeName": null }, "status": status }),
        )
    }

    fn refused(self, name: &str, message: &str) -> Self {
        let conditions =
            json!([{ "type": "ReplicaFailure", "status": "True", "message": message }]);
        let none =
            json!({ "status": { "replicas": 0, "readyReplicas": 0, "conditions": conditions } });
        self.without("Pod", &format!("{name}-1")).with("Deployment", name, none.clone()).with(
            "ReplicaSet",
            &format!("{name}-rs"),
            none,
        )
    }

    fn warned(self, pod: &str, reason: &str, message: &str) -> Self {
        let about = json!({ "kind": "Pod", "namespace": "shop", "name": pod });
        let event = json!({ "involvedObject": about, "type": "Warning", "reason": reason, "message": message, "count": 5, "lastTimestamp": NOW });
        self.with("Event", message, event)
    }

    fn builder(&self) -> Builder {
        let mut builder = Builder::default();
        builder.captured_at(NOW.parse::<jiff::Timestamp>().unwrap().into());
        let kinds = "Node Pod Deployment Service ConfigMap Secret ServiceAccount PersistentVolumeClaim PersistentVolume StorageClass NetworkPolicy Role";
        kinds.split(' ').for_each(|kind| builder.listed(kind, Some("shop")));
        self.0.iter().for_each(|object| builder.add(object.clone()));
        builder
    }

    #[track_caller]
    fn blames(&self, object: &str, words: &str) -> Violation {
        blames(&self.builder().build(), object, words)
    }

    #[track_caller]
    fn is_calm(&self) {
        assert_eq!(harmful(&self.builder().build()), []);
    }
}

fn harmful(cluster: &Cluster) -> Vec<Violation> {
    let all = cluster.findings().into_iter().filter_map(|finding| finding.violation().cloned());
    all.filter(|violation| violation.impact > Impact::Latent).collect()
}

/// Asserts which object the first finding would change, and what its statement says.
#[track_caller]
fn blames(cluster: &Cluster, object: &str, words: &str) -> Violation {
    let found = harmful(cluster);
    let is_right = |first: &Violation| {
        first.setting.object.to_string() == object && first.statement.contains(words)
    };
    assert!(
        found.first().is_some_and(is_right),
        "expected {object}: {words}\n{found:#?}\n{:?}",
        cluster.gaps()
    );
    found[0].clone()
}

fn read(files: &[(&str, &str)]) -> Cluster {
    let mut builder = Builder::default();
    for (path, text) in files {
        assert!(crate::recognize(text).is_some(), "{path} is not recognized");
        builder.read(path, text);
    }
    builder.build()
}
