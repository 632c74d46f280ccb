//! Makes one object from the forms in which it was seen.

use std::sync::OnceLock;

use cairn_core::entity::EntityKind;
use cairn_core::text::one_line;
use cairn_core::time::Nanos;
use k8s_openapi::api::core::v1::PodTemplateSpec;
use serde::Deserialize;
use serde_json::Value;

use crate::object::{Age, Body, Detail, Object, Parts, Replicas};
use crate::read::Record;
use crate::selector::Labels;
use crate::store::Store;
use crate::{Fields, kinds, pattern};

/// What `describe` does not print, and a manifest therefore supplies.
const UNPRINTED_POD_FIELDS: [&str; 10] = [
    "affinity",
    "automountServiceAccountToken",
    "dnsConfig",
    "dnsPolicy",
    "hostAliases",
    "hostNetwork",
    "imagePullSecrets",
    "schedulerName",
    "securityContext",
    "topologySpreadConstraints",
];
const UNPRINTED_CLAIM_FIELDS: [&str; 3] = ["accessModes", "resources", "selector"];

/// The time of the capture.
#[derive(Debug, Clone, Copy)]
pub struct Clock {
    pub now: Option<Nanos>,
    pub exact: bool,
}

impl Clock {
    pub fn age(self, time: Option<Nanos>) -> Option<u64> {
        Some(time?.seconds_until(self.now?).max(0.0) as u64)
    }

    /// An instant and its age, from either.
    pub fn both(self, time: Option<Nanos>, age: Option<u64>) -> (Option<Nanos>, Option<u64>) {
        let estimate = self.now.zip(age).map(|(now, age)| now.plus(-(age as f64)));
        (time.or(estimate), age.or(self.age(time)))
    }
}

/// The fields that every kind may have.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Common {
    metadata: Metadata,
    spec: Counts,
    status: Counts,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    labels: Labels,
    owner_references: Vec<Value>,
    finalizers: Vec<String>,
    creation_timestamp: Option<Nanos>,
    deletion_timestamp: Option<Nanos>,
    /// Not in the API: these two hold the ages that kubectl prints in place of the times.
    age_seconds: Option<u64>,
    terminating_seconds: Option<u64>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Counts {
    replicas: Value,
    ready_replicas: Value,
    desired_number_scheduled: Value,
    current_number_scheduled: Value,
    number_ready: Value,
}

/// The object, and what is wrong with it if it does not fit its kind's schema.
pub fn object(mut layers: Vec<Record>, clock: Clock) -> Option<(Object, Option<String>)> {
    layers.sort_by_key(|layer| layer.detail);
    let Record { reference, detail, mut json } = layers.pop()?;
    let EntityKind::Object(kind) = reference.kind.clone() else { return None };
    if !layers.is_empty() && matches!(detail, Detail::Row | Detail::Described) {
        json = completed(&kind, detail, &json, &layers).to_string();
    }
    let manifest = layers.into_iter().rfind(|layer| layer.detail == Detail::Manifest);
    let common = serde_json::from_str::<Common>(&json);
    let is_owned = common.as_ref().is_ok_and(|common| !common.metadata.owner_references.is_empty());
    let body = body(&kind, &json, is_owned);
    let error = common.as_ref().err().or(body.as_ref().err());
    let problem = error.map(|error| {
        let error = error.to_string();
        let expected = error.rsplit_once("expected ").map_or("another type", |(_, rest)| rest);
        let expected = expected.split(" at line").next().unwrap_or_default();
        format!("not checked, since one of its fields is not {}", one_line(expected, 80))
    });
    let Common { metadata, spec, status } = common.unwrap_or_default();
    let owners = &metadata.owner_references;
    let owner = owners.iter().find(|owner| owner["controller"] == true).or(owners.first());
    let name = |value: &Value| one_line(value.text(), 253);
    let counted = |a: &Value, b: &Value| a.as_i64().or(b.as_i64());
    // The API omits a count of zero.
    let zero = (detail == Detail::Full && kinds::is_controller(&kind)).then_some(0);
    let printed_age = metadata.age_seconds.map(|seconds| Age { seconds, exact: true });
    let age = clock.age(metadata.creation_timestamp);
    let object = Object {
        reference,
        kind,
        detail,
        owner: owner.map(|owner| (name(&owner["kind"]), name(&owner["name"]))),
        age: printed_age.or(age.map(|seconds| Age { seconds, exact: clock.exact })),
        terminating: metadata.terminating_seconds.or(clock.age(metadata.deletion_timestamp)),
        replicas: Replicas {
            desired: counted(&spec.replicas, &status.desired_number_scheduled),
            created: counted(&status.replicas, &status.current_number_scheduled).or(zero),
            ready: counted(&status.ready_replicas, &status.number_ready).or(zero),
        },
        labels: metadata.labels,
        finalizers: metadata.finalizers,
        body: body.unwrap_or(Body::Untyped),
        events: Vec::new(),
        units: Vec::new(),
        manifest: manifest.filter(|_| detail != Detail::Manifest).map(|layer| layer.json),
        json,
        tree: OnceLock::new(),
    };
    Some((object, problem))
}

fn body(kind: &str, json: &str, is_owned: bool) -> serde_json::Result<Body> {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Controller {
        template: Option<Box<PodTemplateSpec>>,
        job_template: Option<Box<Spec<Controller>>>,
    }
    type Spec<T> = Parts<T, serde::de::IgnoredAny>;
    Ok(match kind {
        "Pod" => Body::Pod(serde_json::from_str(json)?),
        "Node" => Body::Node(serde_json::from_str(json)?),
        "Service" => Body::Service(serde_json::from_str(json)?),
        "PersistentVolumeClaim" => Body::Claim(serde_json::from_str(json)?),
        "PersistentVolume" => Body::Volume(serde_json::from_str(json)?),
        "NetworkPolicy" => Body::Policy(serde_json::from_str::<Spec<_>>(json)?.spec),
        "ReplicaSet" if is_owned => Body::Untyped,
        _ if kinds::is_controller(kind) => {
            let spec = serde_json::from_str::<Spec<Controller>>(json)?.spec;
            let template = spec.template.or(spec.job_template.and_then(|job| job.spec.template));
            template.map_or(Body::Untyped, Body::Controller)
        }
        _ => Body::Untyped,
    })
}

/// A row or a description, with what it does not print taken from the lesser forms.
fn completed(kind: &str, detail: Detail, json: &str, lesser: &[Record]) -> Value {
    let parse = |json: &str| serde_json::from_str::<Value>(json).unwrap_or_default();
    let mut live = parse(json);
    for layer in lesser.iter().rev() {
        let other = parse(&layer.json);
        let mut take = |parent: &str, fields: &[&str]| {
            let Some(Value::Object(own)) = live.pointer_mut(parent) else { return };
            for &field in fields {
                if let Some(value) = other.pointer(parent).and_then(|parent| parent.get(field)) {
                    own.entry(field).or_insert_with(|| value.clone());
                }
            }
        };
        match (detail, layer.detail) {
            (Detail::Row, _) => fill(&mut live, &other),
            (_, Detail::Row) => {
                take("/metadata", &["ageSeconds"]);
                take("/status", &["readyReplicas"]);
            }
            (_, Detail::Manifest) => match kind {
                "PersistentVolumeClaim" => take("/spec", &UNPRINTED_CLAIM_FIELDS),
                "Pod" => take("/spec", &UNPRINTED_POD_FIELDS),
                _ => take(&format!("{}/spec", kinds::template_path(kind)), &UNPRINTED_POD_FIELDS),
            },
            _ => {}
        }
    }
    live
}

/// Adds the fields that `own` lacks. A selector is one value: two are never mixed.
fn fill(own: &mut Value, other: &Value) {
    let (Value::Object(own), Value::Object(other)) = (own, other) else { return };
    for (key, value) in other {
        match own.get_mut(key) {
            Some(_) if key == "selector" => {}
            Some(present) => fill(present, value),
            None => drop(own.insert(key.clone(), value.clone())),
        }
    }
}

/// A table does not print owners, but controllers name what they create after themselves.
pub fn infer_owners(store: &mut Store) {
    let owner = |object: &Object| {
        let (stem, suffix) = object.name().rsplit_once('-')?;
        let candidates: &[&str] = match object.kind() {
            "Pod" => &["ReplicaSet", "StatefulSet", "DaemonSet", "Job"],
            "ReplicaSet" => &["Deployment"],
            "Job" => &["CronJob"],
            _ => return None,
        };
        let known =
            candidates.iter().find(|kind| store.get(kind, object.namespace(), stem).is_some());
        let is_random = pattern!("^[bcdfghjklmnpqrstvwxz2456789]{5,10}$").is_match(suffix);
        let guess = match object.kind() {
            "Pod" if is_random && deployment_of(stem).is_some() => Some("ReplicaSet"),
            "ReplicaSet" if is_random => Some("Deployment"),
            _ => None,
        };
        Some((known.copied().or(guess)?.to_owned(), stem.to_owned()))
    };
    let rows = store.objects.iter().enumerate().filter(|(_, object)| object.detail == Detail::Row);
    let owners: Vec<_> = rows.filter_map(|(at, object)| Some((at, owner(object)?))).collect();
    for (at, owner) in owners {
        store.objects[at].owner = Some(owner);
    }
}

/// The Deployment that a ReplicaSet of this name belongs to: the rest is a hash with no vowels.
pub fn deployment_of(replica_set: &str) -> Option<&str> {
    let (name, hash) = replica_set.rsplit_once('-')?;
    pattern!("^[bcdfghjklmnpqrstvwxz2456789]{6,10}$").is_match(hash).then_some(name)
}
