//! The things that a system is made of.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Something that can be at fault. Two of one name in two namespaces are two entities.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Entity {
    pub kind: EntityKind,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    pub name: String,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EntityKind {
    /// A running program: a service in a trace, its log file, and the Deployment, StatefulSet,
    /// DaemonSet or Job that runs it are all one workload.
    Workload,
    /// An address that is known only from the errors of its callers.
    Host,
    /// A Kubernetes object of the given kind, such as `Pod`, `Node` or a custom resource.
    Object(String),
}

impl Entity {
    pub fn workload(namespace: Option<&str>, name: &str) -> Self {
        Self::new(EntityKind::Workload, namespace, name)
    }

    pub fn host(name: &str) -> Self {
        Self::new(EntityKind::Host, None, name)
    }

    pub fn object(kind: &str, namespace: Option<&str>, name: &str) -> Self {
        Self::new(EntityKind::Object(kind.to_owned()), namespace, name)
    }

    fn new(kind: EntityKind, namespace: Option<&str>, name: &str) -> Self {
        Self { kind, namespace: namespace.map(str::to_owned), name: name.to_owned() }
    }

    /// Whether it is a Kubernetes object of that kind.
    pub fn is(&self, kind: &str) -> bool {
        matches!(&self.kind, EntityKind::Object(own) if own == kind)
    }
}

/// `cart` for a workload or a host, and `Service/cart` for an object.
impl fmt::Display for Entity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.kind {
            EntityKind::Object(kind) => write!(f, "{kind}/{}", self.name),
            EntityKind::Workload | EntityKind::Host => f.write_str(&self.name),
        }
    }
}
