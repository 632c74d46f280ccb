//! The state of a cluster at one time, related and checked.

use std::collections::BTreeMap;

use cairn_core::entity::{Entity, EntityKind};
use cairn_core::facts::Gap;
use cairn_core::finding::Finding;
use cairn_core::graph::Graph;
use cairn_core::time::Nanos;

use crate::address::Directory;
use crate::object::{Detail, Event, Object};
use crate::relations::Relations;
use crate::state::State;
use crate::store::Store;
use crate::{rules, workload};

#[derive(Debug, Clone, Default)]
pub struct Cluster {
    store: Store,
    directory: Directory,
    relations: Relations,
    findings: Vec<Finding>,
    gaps: Vec<Gap>,
}

impl Cluster {
    pub(crate) fn new(store: Store, gaps: Vec<Gap>) -> Self {
        let workloads = workload::all(&store);
        let directory = Directory::new(&store, &workloads);
        let state = State::new(&store, &workloads, &directory);
        let relations = Relations::new(&state);
        let findings = rules::check(&state);
        Self { store, directory, relations, findings, gaps }
    }

    pub fn is_empty(&self) -> bool {
        self.store.objects.is_empty() && self.store.other_events.is_empty()
    }

    /// Sorted by kind, namespace and name. Events are not among them.
    pub fn objects(&self) -> &[Object] {
        &self.store.objects
    }

    /// The object that is `Kind/name`, or that runs a workload.
    pub fn object(&self, entity: &Entity) -> Option<&Object> {
        self.store.find(self.relations.controllers.get(entity).unwrap_or(entity))
    }

    /// Whether every object of a kind was captured, so that one that is absent does not exist.
    pub fn is_listed(&self, kind: &str, namespace: Option<&str>) -> bool {
        self.store.is_listed(kind, namespace)
    }

    pub fn events(&self) -> impl Iterator<Item = &Event> {
        self.store.objects.iter().flat_map(|object| &object.events).chain(&self.store.other_events)
    }

    /// A workload calls a Service, which selects a workload, which owns pods, which run on nodes.
    pub fn graph(&self) -> &Graph {
        &self.relations.graph
    }

    /// The workload that an entity belongs to: a pod's owner, what a Service is in front of,
    /// what mounts a claim. `None` for a node, a quota, or what several workloads share.
    pub fn workload_of(&self, entity: &Entity) -> Option<Entity> {
        match entity.kind {
            EntityKind::Workload => Some(entity.clone()),
            _ => self.relations.workload_of.get(entity)?.clone(),
        }
    }

    /// The Service, or else the workload, at a DNS name, cluster IP or pod IP (with or without
    /// a port), as seen from a pod in `namespace`, or from any namespace.
    pub fn resolve(&self, address: &str, namespace: Option<&str>) -> Option<Entity> {
        self.directory.resolve(address, namespace).cloned()
    }

    /// Every broken rule, the most root-like first.
    pub fn findings(&self) -> Vec<Finding> {
        self.findings.clone()
    }

    /// The JSON of the ReplicaSets whose Deployment has had more than one.
    pub fn revised_replica_sets(&self) -> impl Iterator<Item = &str> {
        let mut by_owner = BTreeMap::<_, Vec<_>>::new();
        let is_whole = |one: &&Object| one.kind() == "ReplicaSet" && one.detail == Detail::Full;
        for set in self.objects().iter().filter(is_whole).filter(|set| set.owner.is_some()) {
            by_owner.entry((set.namespace(), &set.owner)).or_default().push(set.json.as_str());
        }
        by_owner.into_values().filter(|sets| sets.len() > 1).flatten()
    }

    pub fn gaps(&self) -> &[Gap] {
        &self.gaps
    }

    pub fn captured_at(&self) -> Option<Nanos> {
        self.store.now
    }
}
