//! One object of any kind, with how much of it is known.

use std::ops::Deref;
use std::sync::OnceLock;

use cairn_core::entity::Entity;
use cairn_core::time::Nanos;
use k8s_openapi::api::core::v1 as api;
use k8s_openapi::api::networking::v1::NetworkPolicySpec;
use serde::Deserialize;
use serde_json::Value;

use crate::Fields;
use crate::read::Unit;
use crate::selector::Labels;

/// The fullest form in which an object was seen. What that form leaves out is unknown.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Detail {
    /// Desired state only: it has no status, and may not have been applied.
    Manifest,
    Row,
    Described,
    Full,
}

/// One object, merged from every form in which it was seen.
#[derive(Debug, Clone)]
pub struct Object {
    pub(crate) reference: Entity,
    pub(crate) kind: String,
    pub(crate) detail: Detail,
    pub(crate) labels: Labels,
    /// The kind and the name of its controller.
    pub(crate) owner: Option<(String, String)>,
    pub(crate) finalizers: Vec<String>,
    pub(crate) age: Option<Age>,
    /// Seconds since it should have been gone.
    pub(crate) terminating: Option<u64>,
    pub(crate) replicas: Replicas,
    pub(crate) body: Body,
    /// The oldest first.
    pub(crate) events: Vec<Event>,
    /// The systemd units of a node.
    pub(crate) units: Vec<Unit>,
    /// The manifest of a live object, as JSON.
    pub(crate) manifest: Option<String>,
    /// Kept as text: a tree of values takes ten times the memory, and few objects need one.
    pub(crate) json: String,
    pub(crate) tree: OnceLock<Value>,
}

#[derive(Debug, Clone, Copy)]
pub struct Age {
    pub seconds: u64,
    /// False if it is a lower bound, since the time of the capture is only inferred.
    pub exact: bool,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Replicas {
    pub desired: Option<i64>,
    pub created: Option<i64>,
    pub ready: Option<i64>,
}

/// The typed form of the kinds whose rules compute with their specs.
#[derive(Debug, Clone)]
pub enum Body {
    Pod(Box<Parts<api::PodSpec, api::PodStatus>>),
    Node(Box<Parts<api::NodeSpec, api::NodeStatus>>),
    Service(Box<Parts<api::ServiceSpec, api::ServiceStatus>>),
    Claim(Box<Parts<api::PersistentVolumeClaimSpec, api::PersistentVolumeClaimStatus>>),
    Volume(Box<Parts<api::PersistentVolumeSpec, api::PersistentVolumeStatus>>),
    Policy(Box<NetworkPolicySpec>),
    Controller(Box<api::PodTemplateSpec>),
    Untyped,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Parts<Spec: Default, Status: Default> {
    pub spec: Spec,
    pub status: Status,
}

/// An object with its typed spec and status.
#[derive(Debug)]
pub struct Typed<'a, Spec, Status> {
    pub object: &'a Object,
    pub spec: &'a Spec,
    pub status: &'a Status,
}

impl<Spec, Status> Clone for Typed<'_, Spec, Status> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<Spec, Status> Copy for Typed<'_, Spec, Status> {}

impl<Spec, Status> Deref for Typed<'_, Spec, Status> {
    type Target = Object;

    fn deref(&self) -> &Object {
        self.object
    }
}

pub type Pod<'a> = Typed<'a, api::PodSpec, api::PodStatus>;
pub type Node<'a> = Typed<'a, api::NodeSpec, api::NodeStatus>;
pub type Service<'a> = Typed<'a, api::ServiceSpec, api::ServiceStatus>;
pub type Claim<'a> = Typed<'a, api::PersistentVolumeClaimSpec, api::PersistentVolumeClaimStatus>;
pub type Volume<'a> = Typed<'a, api::PersistentVolumeSpec, api::PersistentVolumeStatus>;

macro_rules! typed_as {
    ($($method:ident: $kind:ident),*) => {$(
        pub(crate) fn $method(&self) -> Option<$kind<'_>> {
            let Body::$kind(parts) = &self.body else { return None };
            Some(Typed { object: self, spec: &parts.spec, status: &parts.status })
        }
    )*};
}

impl Object {
    typed_as!(as_pod: Pod, as_node: Node, as_service: Service, as_claim: Claim, as_volume: Volume);

    pub fn kind(&self) -> &str {
        &self.kind
    }

    pub fn name(&self) -> &str {
        &self.reference.name
    }

    pub fn namespace(&self) -> Option<&str> {
        self.reference.namespace.as_deref()
    }

    /// All that is known of it, in the API's form. It may hold credentials.
    pub fn json(&self) -> &str {
        &self.json
    }

    /// Its place in the graph and in findings: a workload for a Deployment, StatefulSet,
    /// DaemonSet, CronJob, or a Job or pod that nothing owns; otherwise [`Self::reference`].
    pub fn entity(&self) -> Entity {
        if self.is_workload() {
            Entity::workload(self.namespace(), self.name())
        } else {
            self.reference()
        }
    }

    /// `Kind/name`.
    pub fn reference(&self) -> Entity {
        self.reference.clone()
    }

    pub(crate) fn is_workload(&self) -> bool {
        match self.kind() {
            "Deployment" | "StatefulSet" | "DaemonSet" | "CronJob" => true,
            "Pod" | "Job" | "ReplicaSet" | "ReplicationController" => self.owner.is_none(),
            _ => false,
        }
    }

    /// The field at a JSON pointer, or null.
    pub(crate) fn field(&self, pointer: &str) -> &Value {
        let tree = self.tree.get_or_init(|| serde_json::from_str(&self.json).unwrap_or_default());
        tree.pointer(pointer).unwrap_or(&Value::Null)
    }

    /// The condition of that type, if it has that status.
    pub(crate) fn condition(&self, name: &str, status: &str) -> Option<&Value> {
        let mut conditions = self.field("/status/conditions").list().iter();
        conditions.find(|condition| condition["type"] == name && condition["status"] == status)
    }

    /// Whether the fields that `describe` prints are known.
    pub fn is_detailed(&self) -> bool {
        self.detail != Detail::Row || self.manifest.is_some()
    }

    /// Whether the fields that `describe` leaves out are known too.
    pub(crate) fn is_complete(&self) -> bool {
        matches!(self.detail, Detail::Full | Detail::Manifest) || self.manifest.is_some()
    }

    pub fn is_live(&self) -> bool {
        self.detail != Detail::Manifest
    }

    pub(crate) fn is_younger_than(&self, seconds: u64) -> bool {
        self.age.is_some_and(|age| age.seconds < seconds)
    }

    /// The newest first.
    pub(crate) fn warnings(&self) -> impl Iterator<Item = &Event> {
        self.events.iter().rev().filter(|event| event.warning)
    }

    /// The newest event with one of these reasons.
    pub(crate) fn event(&self, reasons: &[&str]) -> Option<&Event> {
        self.events.iter().rev().find(|event| reasons.contains(&event.reason.as_str()))
    }
}

/// Something that a controller or a kubelet reported about an object.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Event {
    /// As `Kind/name`.
    pub object: Entity,
    pub warning: bool,
    pub reason: String,
    pub message: String,
    /// The component that reported it.
    pub source: String,
    pub count: u64,
    /// Estimated from the time of the capture where only an age was printed.
    pub first: Option<Nanos>,
    pub last: Option<Nanos>,
    /// Seconds from its first and from its last occurrence to the capture.
    pub(crate) first_age: Option<u64>,
    pub(crate) last_age: Option<u64>,
}

impl Event {
    pub(crate) fn is_within(&self, seconds: u64) -> bool {
        self.last_age.is_none_or(|age| age <= seconds)
    }
}
