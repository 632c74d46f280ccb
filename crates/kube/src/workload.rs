//! A controller with its pods: the unit that findings are about.

use std::collections::BTreeMap;

use cairn_core::entity::Entity;
use cairn_core::finding::Impact;
use k8s_openapi::api::core::v1::{PodSpec, PodTemplateSpec};

use crate::merge::deployment_of;
use crate::object::{Body, Object, Pod};
use crate::pod::Health;
use crate::selector::Labels;
use crate::store::Store;

#[derive(Debug)]
pub struct Workload<'a> {
    pub entity: Entity,
    /// The object to edit. It is known from its pods even where it was not captured.
    pub reference: Entity,
    pub object: Option<&'a Object>,
    /// The ReplicaSets or Jobs between it and its pods.
    pub children: Vec<&'a Object>,
    pub pods: Vec<(Pod<'a>, Health)>,
}

/// Every workload, in order of namespace and name.
pub fn all(store: &Store) -> Vec<Workload<'_>> {
    let mut workloads: BTreeMap<Entity, Workload> = BTreeMap::new();
    for object in &store.objects {
        let is_child = matches!(object.kind(), "Pod" | "ReplicaSet" | "Job");
        if !is_child && !object.is_workload() {
            continue;
        }
        let (reference, entity) = top_controller(store, object);
        let workload = workloads.entry(reference.clone()).or_insert_with(|| {
            let object = store.find(&reference);
            Workload { entity, reference, object, children: Vec::new(), pods: Vec::new() }
        });
        match object.as_pod() {
            Some(pod) => workload.pods.push((pod, pod.health())),
            None if object.kind() != "Pod" && !object.is_workload() => {
                workload.children.push(object)
            }
            None => {}
        }
    }
    let mut workloads: Vec<_> = workloads.into_values().collect();
    workloads.sort_by(|a, b| a.entity.cmp(&b.entity));
    workloads
}

fn top_controller(store: &Store, object: &Object) -> (Entity, Entity) {
    let namespace = object.namespace();
    let named = |kind: &str, name: &str| {
        (Entity::object(kind, namespace, name), Entity::workload(namespace, name))
    };
    let Some((kind, name)) = object.owner.as_ref().filter(|_| !object.is_workload()) else {
        return named(object.kind(), object.name());
    };
    let owner = store.get(kind, namespace, name);
    match (kind.as_str(), owner.and_then(|owner| owner.owner.as_ref())) {
        // The kubelet names a static pod after its manifest and its node.
        ("Node", _) => {
            let component =
                object.name().strip_suffix(&format!("-{name}")).unwrap_or(object.name());
            (object.reference(), Entity::workload(namespace, component))
        }
        ("ReplicaSet" | "Job", Some((kind, name))) => named(kind, name),
        ("ReplicaSet", None) if owner.is_none() => {
            deployment_of(name).map_or_else(|| named(kind, name), |name| named("Deployment", name))
        }
        _ => named(kind, name),
    }
}

impl<'a> Workload<'a> {
    pub fn namespace(&self) -> Option<&str> {
        self.entity.namespace.as_deref()
    }

    pub fn name(&self) -> &str {
        &self.entity.name
    }

    fn template(&self) -> Option<&'a PodTemplateSpec> {
        let Body::Controller(template) = &self.object?.body else { return None };
        Some(template)
    }

    /// Its template, or else the spec of one of its pods.
    pub fn spec(&self) -> Option<&'a PodSpec> {
        let of_pod =
            || self.pods.iter().find(|(pod, _)| pod.is_detailed()).map(|(pod, _)| pod.spec);
        self.template().and_then(|template| template.spec.as_ref()).or_else(of_pod)
    }

    /// A spec that holds the fields that `describe` leaves out, such as affinity.
    pub fn complete_spec(&self) -> Option<&'a PodSpec> {
        let template = self.template().filter(|_| self.object.is_some_and(Object::is_complete));
        let of_pod =
            || self.pods.iter().find(|(pod, _)| pod.is_complete()).map(|(pod, _)| pod.spec);
        template.and_then(|template| template.spec.as_ref()).or_else(of_pod)
    }

    /// The labels of its template and of each pod.
    pub fn label_sets(&self) -> impl Iterator<Item = &'a Labels> {
        let template =
            self.template().and_then(|template| template.metadata.as_ref()?.labels.as_ref());
        let pods = self.pods.iter().map(|(pod, _)| &pod.object.labels);
        template.into_iter().chain(pods).filter(|labels| !labels.is_empty())
    }

    pub fn pods_in(&self, health: Health) -> impl Iterator<Item = Pod<'a>> {
        self.pods.iter().filter(move |pod| pod.1 == health).map(|pod| pod.0)
    }

    pub fn is_batch(&self) -> bool {
        self.reference.is("Job") || self.reference.is("CronJob")
    }

    pub fn desired(&self) -> Option<i64> {
        self.object?.replicas.desired
    }

    pub fn ready(&self) -> Option<i64> {
        let counted = (!self.pods.is_empty()).then(|| self.pods_in(Health::Ready).count() as i64);
        self.object.and_then(|object| object.replicas.ready).or(counted)
    }

    pub fn is_short(&self) -> bool {
        self.ready().zip(self.desired()).is_some_and(|(ready, desired)| ready < desired)
    }

    pub fn is_failing(&self) -> bool {
        self.pods_in(Health::Failing).next().is_some()
    }

    pub fn is_running(&self) -> bool {
        self.ready() > Some(0) || self.is_failing()
    }

    /// The controllers that have created fewer pods than they should.
    pub fn short_of_pods(&self) -> impl Iterator<Item = &'a Object> {
        self.children.iter().copied().chain(self.object).filter(|controller| {
            let replicas = controller.replicas;
            match controller.kind() {
                "Job" => {
                    controller.is_live()
                        && !controller.is_finished_job()
                        && controller.field("/spec/suspend") != true
                        && controller.field("/status/active").as_i64().unwrap_or(0) == 0
                }
                _ => replicas.created.zip(replicas.desired).is_some_and(|(has, wants)| has < wants),
            }
        })
    }

    /// The harm, given that something is wrong with it.
    pub fn impact(&self) -> Impact {
        let none_serve = self.ready().unwrap_or(0) == 0
            || (self.is_failing()
                && self.pods_in(Health::Ready).next().is_none()
                && self.pods.len() as i64 >= self.desired().unwrap_or(0));
        if none_serve && !self.is_batch() { Impact::Outage } else { Impact::Degraded }
    }
}

impl Object {
    pub(crate) fn is_finished_job(&self) -> bool {
        ["Complete", "Failed"].iter().any(|end| self.condition(end, "True").is_some())
    }
}
