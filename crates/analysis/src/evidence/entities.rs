//! Resolves the names in telemetry to entities, so that a service in a trace, its log file and its
//! Deployment are one workload.

use std::collections::{BTreeMap, BTreeSet};

use cairn_core::entity::{Entity, EntityKind};
use cairn_kube::Cluster;
use cairn_telemetry::index::{Index, ServiceId};

pub struct Entities {
    /// By the position of each service.
    resolved: Vec<Entity>,
    services: BTreeMap<Entity, Vec<ServiceId>>,
    /// The workloads and nodes of the cluster.
    deployed: BTreeSet<Entity>,
}

impl Entities {
    pub fn of(index: &Index, cluster: &Cluster) -> Self {
        let mut by_name = BTreeMap::<&str, Vec<Entity>>::new();
        let mut deployed = BTreeSet::new();
        for object in cluster.objects() {
            let entity = object.entity();
            let is_named = entity.kind == EntityKind::Workload || entity.is("Node");
            if is_named || entity.is("Service") || entity.is("Pod") {
                by_name.entry(object.name()).or_default().push(entity.clone());
            }
            deployed.extend(is_named.then_some(entity));
        }
        let lookup = |own: &Entity, name: &str| {
            let fits = |other: &&Entity| {
                own.namespace.is_none()
                    || other.namespace.is_none()
                    || own.namespace == other.namespace
            };
            let found: BTreeSet<_> = (by_name.get(name)?.iter().filter(fits))
                .filter_map(|other| {
                    deployed.get(other).cloned().or_else(|| cluster.workload_of(other))
                })
                .collect();
            found.first().filter(|_| found.len() == 1).cloned()
        };
        let resolve = |service| {
            let own = index.entity(service);
            // The logs of further containers and earlier runs are saved as `cart.proxy.log`.
            let stem = own.name.split_once('.').map(|(stem, _)| stem);
            lookup(own, &own.name).or_else(|| lookup(own, stem?)).unwrap_or_else(|| own.clone())
        };
        let resolved: Vec<_> = index.services().map(resolve).collect();
        let mut services = BTreeMap::<_, Vec<_>>::new();
        for (service, entity) in index.services().zip(&resolved) {
            services.entry(entity.clone()).or_default().push(service);
        }
        Self { resolved, services, deployed }
    }

    pub fn get(&self, service: ServiceId) -> &Entity {
        &self.resolved[service.position()]
    }

    /// The services of the index that are this entity.
    pub fn services(&self, entity: &Entity) -> &[ServiceId] {
        self.services.get(entity).map_or(&[], Vec::as_slice)
    }

    /// Whether the cluster's state speaks for it.
    pub fn is_deployed(&self, entity: &Entity) -> bool {
        self.deployed.contains(entity)
    }

    pub fn all(&self) -> impl Iterator<Item = &Entity> {
        self.services.keys().chain(self.deployed.iter().filter(|e| !self.services.contains_key(e)))
    }
}
