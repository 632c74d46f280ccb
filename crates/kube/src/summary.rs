//! An object in words: one line for a list, and an outline without boilerplate.

use std::fmt::Write;

use cairn_core::text::{duration, one_line, plural};
use serde_json::Value;

use crate::object::{Detail, Object};
use crate::pod::Health;
use crate::selector::show_labels;
use crate::{Fields, list, text};

const VALUE_CHARS: usize = 300;
const EVENTS_SHOWN: usize = 12;

/// Fields that say nothing about a fault.
const NOISE: &str = "apiVersion kind metadata containerID imageID uid resourceVersion \
    observedGeneration lastProbeTime lastHeartbeatTime lastUpdateTime podIPs hostIPs clusterIPs \
    ipFamilies ipFamilyPolicy images daemonEndpoints machineID systemUUID bootID qosClass \
    terminationMessagePath terminationMessagePolicy enableServiceLinks preemptionPolicy \
    serviceAccount revisionHistoryLimit caBundle allocatedResources runtimeHandlers targetRef";

/// Values that the API server fills in.
const DEFAULTS: &str = "dnsPolicy=ClusterFirst restartPolicy=Always priority=0 protocol=TCP \
    schedulerName=default-scheduler terminationGracePeriodSeconds=30 successThreshold=1 \
    sessionAffinity=None internalTrafficPolicy=Cluster progressDeadlineSeconds=600 \
    defaultMode=420 volumeMode=Filesystem optional=false scheme=HTTP";

impl Object {
    /// Its state in a few words, for a list: `0/1 ready, CrashLoopBackOff, 4 restarts`.
    pub fn status(&self) -> String {
        let mut words = Vec::new();
        if !self.is_live() {
            words.push("manifest only".to_owned());
        } else if let Some(pod) = self.as_pod() {
            let statuses = list(&pod.status.container_statuses);
            let (ready, all) =
                (statuses.iter().filter(|status| status.ready).count(), pod.spec.containers.len());
            words.push(match self.detail {
                Detail::Row if pod.health() == Health::Ready => "ready".into(),
                Detail::Row => "not ready".into(),
                _ => format!("{ready}/{all} ready"),
            });
            words.push(pod.state().to_owned());
            words.extend((pod.restarts() > 0).then(|| plural(pod.restarts(), "restart")));
        } else if let Some(service) = self.as_service() {
            let ports = list(&service.spec.ports).iter().map(|port| port.port.to_string());
            words.push(format!(
                "{} {}",
                text(&service.spec.type_),
                ports.collect::<Vec<_>>().join(",")
            ));
        } else {
            let counts = self.replicas.ready.zip(self.replicas.desired);
            words.extend(counts.map(|(ready, desired)| format!("{ready}/{desired} ready")));
            words.push(self.field("/status/phase").text().to_owned());
            let states = ["Ready", "Complete"]
                .into_iter()
                .filter(|name| self.condition(name, "True").is_some());
            words.extend(states.map(str::to_owned));
            words.extend(
                self.bad_conditions()
                    .map(|bad| format!("{}={}", bad["type"].text(), bad["status"].text())),
            );
            words
                .extend((self.field("/spec/unschedulable") == true).then(|| "cordoned".to_owned()));
            words.extend(self.terminating.map(|_| "Terminating".to_owned()));
            words.extend(self.stopped_units().map(|unit| format!("{} {}", unit.name, unit.state)));
        }
        words.retain(|word| !word.trim().is_empty());
        one_line(&words.join(", "), 200)
    }

    /// Whether its own status is other than healthy.
    pub fn is_unusual(&self) -> bool {
        if let Some(pod) = self.as_pod() {
            return self.terminating.is_some()
                || !matches!(pod.health(), Health::Ready | Health::Irrelevant);
        }
        if self.kind() == "ReplicaSet" && self.replicas.desired == Some(0) {
            return false;
        }
        self.replicas
            .ready
            .zip(self.replicas.desired)
            .is_some_and(|(ready, desired)| ready < desired)
            || matches!(
                self.field("/status/phase").text(),
                "Pending" | "Lost" | "Failed" | "Released"
            )
            || self.field("/spec/unschedulable") == true
            || self.terminating.is_some()
            || self.bad_conditions().next().is_some()
            || self.stopped_units().next().is_some()
    }

    pub(crate) fn stopped_units(&self) -> impl Iterator<Item = &crate::read::Unit> {
        self.units.iter().filter(|unit| !unit.is_running() && !unit.is_unused)
    }

    /// By the API's conventions, a few condition types are good when true and a few are bad.
    pub(crate) fn bad_conditions(&self) -> impl Iterator<Item = &Value> {
        self.field("/status/conditions").list().iter().filter(|condition| {
            match condition["type"].text() {
                "Ready" | "Available" | "Healthy" | "Synced" | "Established" | "Accepted"
                | "Programmed" | "AbleToScale" | "ScalingActive" => condition["status"] != "True",
                "Failed" | "Degraded" | "Stalled" | "ReplicaFailure" | "NetworkUnavailable" => {
                    condition["status"] == "True"
                }
                other => other.ends_with("Pressure") && condition["status"] == "True",
            }
        })
    }

    /// Its labels, spec, status and events as YAML-like lines, without defaults and bookkeeping.
    /// Terminal-safe, but not redacted.
    pub fn summary(&self) -> String {
        let mut out = String::new();
        let mut line = |key: &str, value: String| {
            if !value.is_empty() {
                let _ = writeln!(out, "{key}: {}", one_line(&value, VALUE_CHARS));
            }
        };
        let seen = match self.detail {
            Detail::Manifest => "a manifest; its live state is unknown",
            Detail::Row => "a table row; other fields are unknown",
            Detail::Described => "describe, which leaves out some fields",
            Detail::Full => "",
        };
        line("read from", seen.into());
        line("age", self.age.map(|age| duration(age.seconds as f64)).unwrap_or_default());
        line("labels", show_labels(&self.labels));
        line(
            "owner",
            self.owner.as_ref().map(|(kind, name)| format!("{kind}/{name}")).unwrap_or_default(),
        );
        line("finalizers", self.finalizers.join(", "));
        for unit in &self.units {
            line(&format!("unit {}", unit.name), unit.state.clone());
        }
        let mut tree: Value = serde_json::from_str(&self.json).unwrap_or_default();
        if let ("Secret", Some(Value::Object(data))) = (self.kind(), tree.get("data")) {
            line("keys", data.keys().cloned().collect::<Vec<_>>().join(", "));
        }
        if let Some(template) =
            tree.pointer_mut("/spec/template").filter(|template| template.is_object())
        {
            template["labels"] = template["metadata"]["labels"].clone();
        }
        if prune(&mut tree) {
            outline(&mut out, &tree, 0);
        }
        if !self.events.is_empty() {
            let skipped = self.events.len().saturating_sub(EVENTS_SHOWN);
            let _ =
                writeln!(out, "events ({} of {}):", self.events.len() - skipped, self.events.len());
            for event in &self.events[skipped..] {
                let level = if event.warning { "Warning " } else { "" };
                let age = event
                    .last_age
                    .map(|age| format!(" {} ago", duration(age as f64)))
                    .unwrap_or_default();
                let message = one_line(&event.message, 2 * VALUE_CHARS);
                let _ = writeln!(out, "  {level}{} ×{}{age}: {message}", event.reason, event.count);
            }
        }
        out
    }
}

/// Removes boilerplate, and says whether anything is left.
fn prune(value: &mut Value) -> bool {
    match value {
        Value::Object(fields) => {
            let is_injected = fields
                .get("name")
                .is_some_and(|name| name.text().starts_with("kube-api-access-"))
                || fields.get("key").is_some_and(|key| {
                    key == "node.kubernetes.io/not-ready" || key == "node.kubernetes.io/unreachable"
                }) && fields.contains_key("operator");
            let is_reference = fields.len() <= 4 && fields.contains_key("name");
            fields.retain(|key, field| {
                let is_default = |pair: &str| {
                    pair.split_once('=')
                        .is_some_and(|(own, default)| own == key && field.plain() == default)
                };
                let is_noise = NOISE.split_whitespace().any(|noise| noise == key)
                    && !(key == "kind" && is_reference);
                // An empty selector selects everything.
                !is_noise
                    && !DEFAULTS.split_whitespace().any(is_default)
                    && (prune(field)
                        || matches!(key.as_str(), "podSelector" | "namespaceSelector" | "running"))
            });
            !is_injected && !fields.is_empty()
        }
        Value::Array(items) => {
            items.retain_mut(prune);
            !items.is_empty()
        }
        _ => !value.is_null() && *value != "",
    }
}

fn outline(out: &mut String, value: &Value, depth: usize) {
    let entries: Vec<(String, &Value)> = match value {
        Value::Object(fields) => {
            fields.iter().map(|(key, field)| (one_line(key, 100) + ":", field)).collect()
        }
        _ => value.list().iter().map(|item| ("-".to_owned(), item)).collect(),
    };
    for (label, field) in entries {
        let _ = write!(out, "{}{label}", "  ".repeat(depth));
        match flat(field) {
            Some(text) => out.extend([" ", &text, "\n"]),
            None => {
                out.push('\n');
                outline(out, field, depth + 1);
            }
        }
    }
}

/// A scalar, or a list or map of scalars, on one line.
fn flat(value: &Value) -> Option<String> {
    let scalar = |value: &Value| {
        (!value.is_object() && !value.is_array()).then(|| one_line(&value.plain(), VALUE_CHARS))
    };
    let (parts, [open, close]): (Option<Vec<_>>, _) = match value {
        Value::Array(items) => (items.iter().map(scalar).collect(), ['[', ']']),
        Value::Object(fields) => {
            let pairs = fields
                .iter()
                .map(|(key, field)| Some(format!("{}: {}", one_line(key, 100), scalar(field)?)));
            (pairs.collect(), ['{', '}'])
        }
        _ => return scalar(value),
    };
    Some(format!("{open}{}{close}", parts?.join(", "))).filter(|line| line.len() <= VALUE_CHARS)
}
