//! A capture with its objects joined: what rules and relations are computed from.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use cairn_core::entity::Entity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use crate::address::{self, Address, Directory};
use crate::object::{Node, Object, Pod, Service};
use crate::pod::Health;
use crate::selector::{self, Labels};
use crate::store::{Store, is_misspelling};
use crate::workload::Workload;
use crate::{Fields, pod};

/// An address in a workload's environment, with the Service that it leads to.
pub struct Call<'a> {
    pub caller: &'a Workload<'a>,
    pub address: Address,
    pub service: Option<Service<'a>>,
}

type LabelSets<'a> = Vec<(usize, &'a Labels)>;

pub struct State<'a> {
    pub store: &'a Store,
    pub workloads: &'a [Workload<'a>],
    pub directory: &'a Directory,
    pub nodes: Vec<Node<'a>>,
    pub calls: Vec<Call<'a>>,
    /// Each pod and template, under its namespace and each of its labels.
    by_label: HashMap<(Option<&'a str>, &'a str, &'a str), LabelSets<'a>>,
    by_node: HashMap<&'a str, Vec<(&'a Workload<'a>, Pod<'a>, Health)>>,
    /// The running workloads and the Ingresses that call a Service, or the workloads that mount a claim.
    users: BTreeMap<Entity, BTreeSet<Entity>>,
}

impl<'a> State<'a> {
    pub fn new(store: &'a Store, workloads: &'a [Workload<'a>], directory: &'a Directory) -> Self {
        let mut state = Self {
            store,
            workloads,
            directory,
            nodes: store.all("Node").iter().filter_map(Object::as_node).collect(),
            calls: Vec::new(),
            by_label: HashMap::new(),
            by_node: HashMap::new(),
            users: BTreeMap::new(),
        };
        for (index, workload) in workloads.iter().enumerate() {
            state.index(index, workload);
        }
        for ingress in store.all("Ingress") {
            for backend in ingress_backends(ingress) {
                let service =
                    Entity::object("Service", ingress.namespace(), backend["name"].text());
                state.users.entry(service).or_default().insert(ingress.reference());
            }
        }
        state
    }

    fn index(&mut self, index: usize, workload: &'a Workload<'a>) {
        let namespace = workload.namespace();
        let mut uses =
            |used: Entity| self.users.entry(used).or_default().insert(workload.entity.clone());
        for labels in workload.label_sets() {
            for (key, value) in labels {
                self.by_label.entry((namespace, key, value)).or_default().push((index, labels));
            }
        }
        for &(pod, health) in &workload.pods {
            if let Some(node) = pod.node_name() {
                self.by_node.entry(node).or_default().push((workload, pod, health));
            }
        }
        for claim in claims(workload) {
            uses(Entity::object("PersistentVolumeClaim", namespace, claim));
        }
        let Some(spec) = workload.spec() else { return };
        for address in address::in_environment(self.store, namespace, spec) {
            let target = self.directory.resolve(&address.host, namespace);
            let service = target.and_then(|target| self.store.find(target)?.as_service());
            if let Some(service) = service.filter(|_| workload.is_running()) {
                uses(service.reference());
            }
            self.calls.push(Call { caller: workload, address, service });
        }
    }

    pub fn services(&self) -> impl Iterator<Item = Service<'a>> + use<'a> {
        self.store.all("Service").iter().filter_map(Object::as_service)
    }

    pub fn within(&self, namespace: Option<&str>) -> &'a [Workload<'a>] {
        let rest =
            &self.workloads[self.workloads.partition_point(|own| own.namespace() < namespace)..];
        &rest[..rest.partition_point(|own| own.namespace() == namespace)]
    }

    pub fn workload(&self, namespace: Option<&str>, name: &str) -> Option<&'a Workload<'a>> {
        let all = self.within(namespace);
        all.get(all.binary_search_by(|own| own.name().cmp(name)).ok()?)
    }

    pub fn pods_on(&self, node: &str) -> &[(&'a Workload<'a>, Pod<'a>, Health)] {
        self.by_node.get(node).map_or(&[], Vec::as_slice)
    }

    pub fn users(&self, used: &Entity) -> Vec<Entity> {
        self.users.get(used).into_iter().flatten().cloned().collect()
    }

    /// The workloads whose template or pods have all these labels.
    pub fn labelled(
        &self,
        namespace: Option<&'a str>,
        wanted: &'a Labels,
    ) -> Vec<&'a Workload<'a>> {
        let postings = wanted.iter().map(|(key, value)| {
            self.by_label
                .get(&(namespace, key.as_str(), value.as_str()))
                .map_or(&[][..], Vec::as_slice)
        });
        let rarest = postings.min_by_key(|sets| sets.len()).unwrap_or_default();
        let mut found: Vec<_> =
            rarest.iter().filter(|set| selector::has_all(set.1, wanted)).map(|set| set.0).collect();
        found.dedup();
        found.into_iter().map(|index| &self.workloads[index]).collect()
    }

    pub fn selected(
        &self,
        namespace: Option<&'a str>,
        chosen: &'a LabelSelector,
    ) -> Vec<&'a Workload<'a>> {
        let mut candidates = match chosen.match_labels.as_ref().filter(|labels| !labels.is_empty())
        {
            Some(labels) => self.labelled(namespace, labels),
            None => self.within(namespace).iter().collect(),
        };
        candidates.retain(|workload| {
            workload.label_sets().any(|labels| selector::matches(chosen, labels))
        });
        candidates
    }

    pub fn backends(&self, service: Service<'a>) -> Vec<&'a Workload<'a>> {
        let selector = service.spec.selector.as_ref();
        selector.map(|labels| self.labelled(service.object.namespace(), labels)).unwrap_or_default()
    }

    /// The workload that a Service which selects nothing was meant for: its namesake, or the
    /// one whose labels are a slip away from the selector.
    pub fn intended_backend(&self, service: Service<'a>) -> Option<&'a Workload<'a>> {
        let wanted = service.spec.selector.as_ref().filter(|labels| !labels.is_empty());
        let is_close = |labels: &Labels| {
            wanted.is_some_and(|wanted| {
                wanted.iter().all(|(key, value)| {
                    labels.get(key).is_some_and(|own| own == value || is_misspelling(own, value))
                })
            })
        };
        self.workload(service.namespace(), service.name()).or_else(|| {
            let mut all = self.within(service.namespace()).iter();
            all.find(|workload| workload.label_sets().next().is_some_and(is_close))
        })
    }

    /// Whether its Endpoints were captured, and hold no address.
    pub fn has_no_endpoints(&self, service: Service) -> bool {
        let endpoints = self.store.get("Endpoints", service.namespace(), service.name());
        endpoints.is_some_and(|endpoints| {
            endpoints
                .field("/subsets")
                .list()
                .iter()
                .all(|subset| subset["addresses"].list().is_empty())
        })
    }
}

/// The claims of a workload's template and of its pods, which differ in a StatefulSet.
pub fn claims<'a>(workload: &Workload<'a>) -> BTreeSet<&'a str> {
    let specs = workload.pods.iter().map(|(pod, _)| pod.spec).chain(workload.spec());
    specs.flat_map(pod::claim_names).collect()
}

/// The `service` of each backend of an Ingress.
pub fn ingress_backends(ingress: &Object) -> impl Iterator<Item = &serde_json::Value> {
    let paths =
        ingress.field("/spec/rules").list().iter().flat_map(|rule| rule["http"]["paths"].list());
    let backends =
        paths.map(|path| &path["backend"]).chain([ingress.field("/spec/defaultBackend")]);
    backends.map(|backend| &backend["service"]).filter(|service| !service.is_null())
}
