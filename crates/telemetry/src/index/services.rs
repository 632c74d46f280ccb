//! The services of an index. Sources name a service with or without its namespace, so which
//! names are one service is settled only when everything has been read.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::Index;
use super::numbering::Numbering;
use super::summary::clean;
use crate::record::{Namespace, ServiceName};
use cairn_core::entity::{Entity, EntityKind};

/// More names than this are not services, but a field that was mistaken for one.
pub const MOST_SERVICES: usize = 5_000;
pub const OTHER_SERVICES: &str = "(other services)";

/// A service that wrote a record, has a metric or was called, or a node that has a metric.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ServiceId(pub(super) u32);

impl ServiceId {
    /// Its position in `Index::services`, for use as a key into a vector.
    pub fn position(self) -> usize {
        self.0 as usize
    }
}

#[derive(Serialize, Deserialize)]
pub struct Service {
    #[serde(with = "EveryField")]
    entity: Entity,
    name: String,
    pub signals: [bool; 4],
}

/// An entity's own form leaves out an empty field, which a format without names cannot read.
#[derive(Serialize, Deserialize)]
#[serde(remote = "Entity")]
struct EveryField {
    kind: EntityKind,
    namespace: Option<String>,
    name: String,
}

#[derive(PartialEq, Eq, Hash, Serialize, Deserialize)]
enum Mention {
    Service(ServiceName),
    Node(String),
}

/// Every way in which the sources name a service, each with a number.
#[derive(Default, Serialize, Deserialize)]
pub struct Mentions {
    all: Numbering<Mention>,
    calls: HashSet<(u32, u32)>,
}

impl Mentions {
    pub fn service(&mut self, ServiceName { name, namespace }: &ServiceName) -> u32 {
        let namespace = Namespace { name: clean(&namespace.name), ..*namespace };
        self.number(Mention::Service(ServiceName { name: clean(name), namespace }))
    }

    pub fn node(&mut self, name: &str) -> u32 {
        self.number(Mention::Node(clean(name)))
    }

    pub fn call(&mut self, caller: &ServiceName, callee: &ServiceName) {
        let call = (self.service(caller), self.service(callee));
        self.calls.insert(call);
    }

    /// Adds those of a file's records, and gives the number here of each.
    pub fn merge(&mut self, other: Self) -> Vec<u32> {
        other.all.into_vec().into_iter().map(|mention| self.number(mention)).collect()
    }

    pub fn services(&self) -> impl Iterator<Item = &ServiceName> {
        self.all.things().filter_map(|mention| match mention {
            Mention::Service(service) => Some(service),
            Mention::Node(_) => None,
        })
    }

    fn number(&mut self, mention: Mention) -> u32 {
        let other = Mention::Service(ServiceName::bare(OTHER_SERVICES));
        self.all.number_within(MOST_SERVICES, mention, other)
    }

    /// The namespaces that have a service of each name. Logical ones count only where they are
    /// all that tells two services apart.
    fn namespaces(&self) -> HashMap<String, BTreeSet<String>> {
        let mut found = HashMap::<String, [BTreeSet<String>; 2]>::default();
        for ServiceName { name, namespace } in self.services() {
            let kind =
                &mut found.entry(name.clone()).or_default()[usize::from(namespace.is_logical)];
            kind.extend(Some(namespace.name.clone()).filter(|name| !name.is_empty()));
        }
        let counted = found.into_iter().map(|(name, [kubernetes, logical])| {
            (name, if kubernetes.is_empty() && logical.len() > 1 { logical } else { kubernetes })
        });
        counted.collect()
    }
}

impl Index {
    pub fn services(&self) -> impl ExactSizeIterator<Item = ServiceId> + use<> {
        (0..self.services.len() as u32).map(ServiceId)
    }

    /// The service with this [`Index::name`], or with this `namespace/name`.
    pub fn service(&self, name: &str) -> Option<ServiceId> {
        self.service_ids.get(name).copied()
    }

    /// The bare name, or `namespace/name` where two namespaces share it.
    pub fn name(&self, service: ServiceId) -> &str {
        &self.services[service.position()].name
    }

    /// A workload, or the node that some series are about.
    pub fn entity(&self, service: ServiceId) -> &Entity {
        &self.services[service.position()].entity
    }

    /// Adds the services and the calls among them, and returns the service of each mention. One
    /// with no namespace joins the only namespace that has its name.
    pub(super) fn add_services(&mut self, mentions: Mentions) -> Vec<ServiceId> {
        let namespaces = mentions.namespaces();
        let add = |mention| match mention {
            Mention::Node(name) => {
                let node = Entity::object("Node", None, &name);
                let name = if namespaces.contains_key(&name) { node.to_string() } else { name };
                self.add_service(node, name)
            }
            Mention::Service(ServiceName { name, namespace }) => {
                let all = &namespaces[&name];
                let own = if all.len() > 1 { all.get(&namespace.name) } else { all.first() };
                let entity = Entity::workload(own.map(String::as_str), &name);
                let qualified = own.map(|namespace| format!("{namespace}/{name}"));
                let shown = qualified.clone().filter(|_| all.len() > 1).unwrap_or(name);
                let service = self.add_service(entity, shown);
                self.service_ids.extend(qualified.map(|name| (name, service)));
                service
            }
        };
        let ids: Vec<ServiceId> = mentions.all.into_vec().into_iter().map(add).collect();
        let calls = mentions.calls.iter().map(|&(a, b)| (ids[a as usize], ids[b as usize]));
        let calls: BTreeSet<_> = calls.filter(|(caller, callee)| caller != callee).collect();
        self.declared_calls = calls.into_iter().collect();
        ids
    }

    /// A service that only its callers' spans name.
    pub(super) fn add_callee(&mut self, name: &str) -> ServiceId {
        let fits = self.services.len() < MOST_SERVICES || self.service(name).is_some();
        let name = if fits { name } else { OTHER_SERVICES };
        self.add_service(Entity::workload(None, name), name.to_owned())
    }

    fn add_service(&mut self, entity: Entity, name: String) -> ServiceId {
        *self.service_ids.entry(name.clone()).or_insert_with(|| {
            self.services.push(Service { entity, name, signals: [false; 4] });
            ServiceId(self.services.len() as u32 - 1)
        })
    }
}
