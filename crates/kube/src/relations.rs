//! The graph of a cluster, and the workload that each object belongs to.

use std::collections::BTreeMap;

use cairn_core::entity::Entity;
use cairn_core::graph::{Graph, Relation};
use cairn_core::text::one_line;

use crate::object::{Body, Object};
use crate::state::{self, State};
use crate::workload::Workload;
use crate::{Fields, pod, text};

#[derive(Debug, Clone, Default)]
pub struct Relations {
    pub graph: Graph,
    /// `None` where several workloads share the object.
    pub workload_of: BTreeMap<Entity, Option<Entity>>,
    /// The object that runs each workload.
    pub controllers: BTreeMap<Entity, Entity>,
}

fn named(kind: &str, namespace: Option<&str>, name: &str) -> Entity {
    Entity::object(kind, namespace, &one_line(name, 253))
}

impl Relations {
    pub fn new(state: &State) -> Self {
        let mut relations = Self::default();
        state.workloads.iter().for_each(|workload| relations.add_workload(workload));
        for call in &state.calls {
            if let Some(service) = call.service {
                relations.graph.add(
                    call.caller.entity.clone(),
                    Relation::Calls,
                    service.reference(),
                );
            }
        }
        state.store.objects.iter().for_each(|object| relations.add_object(state, object));
        relations
    }

    fn belongs(&mut self, object: Entity, workload: &Entity) {
        let owner = self.workload_of.entry(object).or_insert_with(|| Some(workload.clone()));
        owner.take_if(|owner| owner != workload);
    }

    fn add_workload(&mut self, workload: &Workload) {
        let (own, namespace) = (&workload.entity, workload.namespace());
        self.controllers.insert(own.clone(), workload.reference.clone());
        self.belongs(workload.reference.clone(), own);
        let pods = workload.pods.iter().map(|(pod, _)| pod.object);
        let mut parts: Vec<_> = pods
            .chain(workload.children.iter().copied())
            .map(|part| (Relation::Owns, part.entity()))
            .collect();
        let claims = state::claims(workload).into_iter();
        parts.extend(
            claims
                .map(|claim| (Relation::Mounts, named("PersistentVolumeClaim", namespace, claim))),
        );
        if let Some(spec) = workload.spec() {
            let references = pod::references(spec).into_iter().map(|used| (used.kind, used.name));
            let account = spec.service_account_name.as_deref().map(|name| ("ServiceAccount", name));
            parts.extend(
                references
                    .chain(account)
                    .map(|(kind, name)| (Relation::RefersTo, named(kind, namespace, name))),
            );
        }
        for (relation, part) in parts {
            self.belongs(part.clone(), own);
            self.graph.add(own.clone(), relation, part);
        }
    }

    fn add_object<'a>(&mut self, state: &State<'a>, object: &'a Object) {
        let (own, namespace) = (object.entity(), object.namespace());
        let mut links = Vec::new();
        let mut workloads = (Relation::Limits, Vec::new());
        match (&object.body, object.kind()) {
            (Body::Pod(pod), _) => {
                links.push((Relation::RunsOn, named("Node", None, text(&pod.spec.node_name))))
            }
            (Body::Claim(claim), _) => {
                let volume = named("PersistentVolume", None, text(&claim.spec.volume_name));
                if let Some(Some(workload)) = self.workload_of.get(&own).cloned() {
                    self.belongs(volume.clone(), &workload);
                }
                let class = named("StorageClass", None, text(&claim.spec.storage_class_name));
                links.extend([(Relation::RefersTo, volume), (Relation::RefersTo, class)]);
            }
            (Body::Service(_), _) => {
                let backends = object.as_service().map(|service| match state.backends(service) {
                    none if none.is_empty() => {
                        state.intended_backend(service).into_iter().collect()
                    }
                    backends => backends,
                });
                workloads = (Relation::Selects, backends.unwrap_or_default());
            }
            (Body::Policy(policy), _) => {
                workloads.1 = policy
                    .pod_selector
                    .as_ref()
                    .map(|chosen| state.selected(namespace, chosen))
                    .unwrap_or_default();
            }
            (_, "HorizontalPodAutoscaler") => {
                workloads.1.extend(
                    state.workload(namespace, object.field("/spec/scaleTargetRef/name").text()),
                );
            }
            (_, "ResourceQuota" | "LimitRange") => {
                links.extend(
                    state
                        .within(namespace)
                        .iter()
                        .map(|workload| (Relation::Limits, workload.entity.clone())),
                );
            }
            (_, "Ingress") => {
                let backends = state::ingress_backends(object);
                links.extend(backends.map(|backend| {
                    (Relation::Calls, named("Service", namespace, backend["name"].text()))
                }));
            }
            _ => {}
        }
        for workload in workloads.1 {
            self.belongs(own.clone(), &workload.entity);
            links.push((workloads.0, workload.entity.clone()));
        }
        for (relation, other) in links.into_iter().filter(|(_, other)| !other.name.is_empty()) {
            self.graph.add(own.clone(), relation, other);
        }
        if let Some((kind, name)) =
            object.owner.as_ref().filter(|owner| !crate::kinds::is_built_in(&owner.0))
        {
            let owner = state.store.get(kind, None, name).map(Object::reference);
            self.graph.add(
                owner.unwrap_or_else(|| named(kind, namespace, name)),
                Relation::Owns,
                own,
            );
        }
    }
}
