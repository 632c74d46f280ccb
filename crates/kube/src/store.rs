//! The objects of a capture, and which kinds it holds in full.

use std::collections::BTreeSet;

use cairn_core::entity::{Entity, EntityKind};
use cairn_core::time::Nanos;

use crate::kinds;
use crate::object::{Event, Object};

/// The part of a cluster in which every object of a kind was captured.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    Cluster,
    /// `None` is the namespace of a capture that never names it.
    Namespace(Option<String>),
}

#[derive(Debug, Clone, Default)]
pub struct Store {
    /// Sorted by kind, namespace and name.
    pub objects: Vec<Object>,
    /// Objects that a manifest declares and the cluster does not have.
    pub undeployed: Vec<Object>,
    /// Events about objects that are gone, or were not captured.
    pub other_events: Vec<Event>,
    pub listed: BTreeSet<(String, Scope)>,
    pub now: Option<Nanos>,
}

impl Store {
    pub fn all(&self, kind: &str) -> &[Object] {
        let from = self.objects.partition_point(|object| object.kind() < kind);
        let rest = &self.objects[from..];
        &rest[..rest.partition_point(|object| object.kind() == kind)]
    }

    pub fn within(&self, kind: &str, namespace: Option<&str>) -> &[Object] {
        let all = self.all(kind);
        let namespace = namespace.filter(|_| !kinds::is_cluster_scoped(kind));
        let rest = &all[all.partition_point(|object| object.namespace() < namespace)..];
        &rest[..rest.partition_point(|object| object.namespace() == namespace)]
    }

    pub fn get(&self, kind: &str, namespace: Option<&str>, name: &str) -> Option<&Object> {
        let objects = self.within(kind, namespace);
        objects.get(objects.binary_search_by(|object| object.name().cmp(name)).ok()?)
    }

    pub fn find(&self, entity: &Entity) -> Option<&Object> {
        let EntityKind::Object(kind) = &entity.kind else { return None };
        self.get(kind, entity.namespace.as_deref(), &entity.name)
    }

    pub fn is_listed(&self, kind: &str, namespace: Option<&str>) -> bool {
        let scopes = [Scope::Cluster, Scope::Namespace(namespace.map(str::to_owned))];
        scopes.into_iter().any(|scope| self.listed.contains(&(kind.to_owned(), scope)))
    }

    /// Whether the object is known not to exist. One of a kind that was not listed may exist.
    pub fn lacks(&self, kind: &str, namespace: Option<&str>, name: &str) -> bool {
        self.get(kind, namespace, name).is_none() && self.is_listed(kind, namespace)
    }

    /// The object whose name is most like `name`, if it could be a misspelling of it.
    pub fn similar(&self, kind: &str, namespace: Option<&str>, name: &str) -> Option<&Object> {
        let candidates = self.within(kind, namespace).iter();
        let close = candidates.filter(|object| is_misspelling(object.name(), name));
        close.min_by_key(|object| strsim::osa_distance(object.name(), name))
    }
}

/// Whether two names differ by a slip: one edit, or two in a long name.
pub fn is_misspelling(one: &str, other: &str) -> bool {
    let edits = if one.len().min(other.len()) >= 10 { 2 } else { 1 };
    one.len().min(other.len()) >= 4
        && one.len().abs_diff(other.len()) <= edits
        && (1..=edits).contains(&strsim::osa_distance(one, other))
}
