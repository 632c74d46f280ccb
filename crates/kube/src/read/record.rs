//! What one output held, cleaned of bookkeeping and of Secrets' values.

use std::collections::BTreeSet;

use cairn_core::entity::{Entity, EntityKind};
use cairn_core::facts::Gap;
use cairn_core::text::one_line;
use cairn_core::time::Nanos;
use serde_json::{Map, Value};

use super::Unit;
use crate::object::{Detail, Event};
use crate::store::Scope;
use crate::{Fields, kinds};

pub const MESSAGE_CHARS: usize = 1200;
const NAME_CHARS: usize = 253;

/// One object as one output shows it.
#[derive(Debug, Clone)]
pub struct Record {
    pub reference: Entity,
    pub detail: Detail,
    pub json: String,
}

#[derive(Debug, Clone, Default)]
pub struct Batch {
    pub source: String,
    pub records: Vec<Record>,
    pub events: Vec<Event>,
    pub units: Vec<Unit>,
    /// The kinds of which it holds every object, in the namespaces that it covers.
    pub listed: BTreeSet<String>,
    pub namespace: Option<String>,
    pub all_namespaces: bool,
    /// The latest past time that it mentions.
    pub latest: Option<Nanos>,
    pub problems: Vec<String>,
}

impl Batch {
    pub fn new(source: &str) -> Self {
        Self { source: source.to_owned(), ..Self::default() }
    }

    /// Adds an object, an event or a list. Without `detail`, what the server never saw is a manifest.
    pub fn add(&mut self, mut value: Value, detail: Option<Detail>) {
        let kind = one_line(value["kind"].text(), NAME_CHARS);
        if let Some(Value::Array(items)) = value.get_mut("items").map(Value::take) {
            return items.into_iter().for_each(|item| self.add_item(item, &kind, detail));
        }
        if kind == "Event" {
            return self.add_event(&value);
        }
        let metadata = &value["metadata"];
        let name = one_line(metadata["name"].text(), NAME_CHARS);
        if kind.is_empty() || name.is_empty() {
            return self.problems.push("an object without a kind or a name was left out".into());
        }
        let is_live = ["uid", "resourceVersion", "creationTimestamp"]
            .iter()
            .any(|field| !metadata[field].is_null())
            || value["status"].as_object().is_some_and(|status| {
                status.values().any(|field| field.as_object().is_none_or(|map| !map.is_empty()))
            });
        let detail = detail.unwrap_or(if is_live { Detail::Full } else { Detail::Manifest });
        let kind = distinct_kind(kind, value["apiVersion"].text());
        let reference = reference(&kind, metadata["namespace"].text(), &name);
        if kind == "Secret" {
            keep_only_keys(&mut value);
        }
        let mut latest = String::new();
        clean(&mut value, false, &mut latest);
        if detail != Detail::Manifest && kinds::is_built_in(&kind) {
            self.latest = self.latest.max(time(&latest));
        }
        self.records.push(Record { reference, detail, json: value.to_string() });
    }

    /// Adds an item of a list, which takes its kind from a typed list.
    pub fn add_item(&mut self, mut item: Value, list_kind: &str, detail: Option<Detail>) {
        let kind = list_kind.strip_suffix("List").filter(|kind| !kind.is_empty());
        if let (Some(kind), Some(fields)) = (kind, item.as_object_mut()) {
            fields.entry("kind").or_insert_with(|| kind.into());
        }
        let before = self.records.len();
        self.add(item, detail);
        if let Some(Record { reference, detail: Detail::Full, .. }) = self.records.get(before)
            && let EntityKind::Object(kind) = &reference.kind
        {
            self.listed.insert(kind.clone());
        }
    }

    /// Reads both `v1` and `events.k8s.io/v1`.
    fn add_event(&mut self, event: &Value) {
        let first_of = |pointers: &[&str]| {
            let mut found = pointers.iter().filter_map(|pointer| event.pointer(pointer));
            found.find(|value| !value.is_null() && *value != "").unwrap_or(&Value::Null)
        };
        let about = first_of(&["/involvedObject", "/regarding"]);
        let first =
            time(first_of(&["/firstTimestamp", "/deprecatedFirstTimestamp", "/eventTime"]).text());
        let last =
            first_of(&["/series/lastObservedTime", "/lastTimestamp", "/deprecatedLastTimestamp"]);
        let last = time(last.text()).or(first);
        let source =
            first_of(&["/source/component", "/reportingComponent", "/reportingController"]);
        self.latest = self.latest.max(last);
        self.events.push(Event {
            object: reference(
                about["kind"].text(),
                about["namespace"].text(),
                about["name"].text(),
            ),
            warning: event["type"] == "Warning",
            reason: one_line(event["reason"].text(), NAME_CHARS),
            message: one_line(first_of(&["/message", "/note"]).text(), MESSAGE_CHARS),
            source: one_line(source.text(), NAME_CHARS),
            count: first_of(&["/series/count", "/count", "/deprecatedCount"]).as_u64().unwrap_or(1),
            first,
            last,
            first_age: None,
            last_age: None,
        });
    }

    pub fn absorb(&mut self, other: Self) {
        self.records.extend(other.records);
        self.events.extend(other.events);
        self.listed.extend(other.listed);
        self.problems.extend(other.problems);
        self.latest = self.latest.max(other.latest);
    }

    /// Where each listed kind is known in full.
    pub fn scopes(&self) -> BTreeSet<(String, Scope)> {
        let namespaces: BTreeSet<_> = match self.records.as_slice() {
            [] => BTreeSet::from([&self.namespace]),
            records => records.iter().map(|record| &record.reference.namespace).collect(),
        };
        let scopes = |kind: &String| -> Vec<Scope> {
            if self.all_namespaces || kinds::is_cluster_scoped(kind) {
                return vec![Scope::Cluster];
            }
            namespaces.iter().map(|&namespace| Scope::Namespace(namespace.clone())).collect()
        };
        let pairs = |kind: &String| std::iter::repeat(kind.clone()).zip(scopes(kind));
        self.listed.iter().flat_map(pairs).collect()
    }

    pub fn gap(&self) -> Option<Gap> {
        let reason = match self.problems.as_slice() {
            [] => return None,
            [only] => only.clone(),
            [first, rest @ ..] => format!("{first}, and {} more like it", rest.len()),
        };
        Some(Gap { source: self.source.clone(), reason })
    }
}

pub fn reference(kind: &str, namespace: &str, name: &str) -> Entity {
    let [kind, namespace, name] = [kind, namespace, name].map(|part| one_line(part, NAME_CHARS));
    let is_scoped = !namespace.is_empty() && !kinds::is_cluster_scoped(&kind);
    Entity::object(&kind, is_scoped.then_some(namespace.as_str()), &name)
}

/// A custom resource may take a built-in kind's name, as Knative's Service does.
fn distinct_kind(kind: String, api_version: &str) -> String {
    match api_version.split_once('/') {
        Some((group, _))
            if group.contains('.') && !group.ends_with(".k8s.io") && kinds::is_built_in(&kind) =>
        {
            format!("{kind}.{}", one_line(group, NAME_CHARS))
        }
        _ => kind,
    }
}

fn time(text: &str) -> Option<Nanos> {
    text.parse::<jiff::Timestamp>().ok().map(Nanos::from)
}

/// Annotations go too: tools that apply a Secret store a copy of it there.
fn keep_only_keys(secret: &mut Value) {
    let Some(fields) = secret.as_object_mut() else { return };
    let maps = ["data", "stringData"].map(|field| fields.shift_remove(field));
    let keys = maps.iter().flatten().filter_map(Value::as_object).flat_map(Map::keys);
    let keys: Map<_, _> = keys.map(|key| (key.clone(), "".into())).collect();
    fields.retain(|field, _| matches!(field.as_str(), "kind" | "metadata" | "type" | "immutable"));
    if maps.iter().any(Option::is_some) {
        fields.insert("data".into(), keys.into());
    }
    if let Some(Value::Object(metadata)) = fields.get_mut("metadata") {
        metadata.shift_remove("annotations");
    }
}

/// Drops nulls and bookkeeping, finds the latest time, and quotes the numbers that a manifest
/// may give for a string, as in `cpu: 1`.
fn clean(value: &mut Value, holds_strings: bool, latest: &mut String) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| clean(item, holds_strings, latest)),
        Value::Object(fields) => fields.retain(|key, field| {
            let holds_strings = match key.as_str() {
                "managedFields" | "kubectl.kubernetes.io/last-applied-configuration" => {
                    return false;
                }
                "creationTimestamp" | "lastTransitionTime" | "lastHeartbeatTime"
                | "lastUpdateTime" | "startedAt" | "finishedAt" | "renewTime" => {
                    if field.text() > latest.as_str() {
                        field.text().clone_into(latest);
                    }
                    false
                }
                "limits" | "requests" | "hard" | "used" | "capacity" | "allocatable" | "labels"
                | "annotations" | "matchLabels" | "nodeSelector" | "selector" | "value"
                | "values" | "args" | "command" | "sizeLimit" | "divisor" => true,
                _ => holds_strings,
            };
            clean(field, holds_strings, latest);
            !field.is_null()
        }),
        Value::Number(_) | Value::Bool(_) if holds_strings => *value = value.to_string().into(),
        _ => {}
    }
}
