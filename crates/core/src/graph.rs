//! How entities relate, and so which way a fault travels.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use serde::{Deserialize, Serialize};

use crate::entity::Entity;

/// Read as `subject relation object`: a workload *owns* a pod, a quota *limits* a workload.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "lowercase")]
pub enum Relation {
    Calls,
    Owns,
    Selects,
    #[strum(to_string = "runs on")]
    RunsOn,
    Mounts,
    #[strum(to_string = "refers to")]
    RefersTo,
    Limits,
}

impl Relation {
    /// Whether a fault in the subject reaches the object. For every other relation the subject
    /// depends on the object, and a fault travels back from the object to the subject.
    fn carries_faults_forward(self) -> bool {
        self == Self::Limits
    }
}

#[derive(Debug, Clone, Default)]
pub struct Graph {
    outgoing: BTreeMap<Entity, BTreeSet<(Relation, Entity)>>,
    incoming: BTreeMap<Entity, BTreeSet<(Relation, Entity)>>,
}

impl Graph {
    pub fn add(&mut self, subject: Entity, relation: Relation, object: Entity) {
        if subject != object {
            self.incoming.entry(object.clone()).or_default().insert((relation, subject.clone()));
            self.outgoing.entry(subject).or_default().insert((relation, object));
        }
    }

    /// The relations of which `subject` is the subject, each with its object.
    pub fn outgoing(
        &self,
        subject: &Entity,
    ) -> impl Iterator<Item = &(Relation, Entity)> + use<'_> {
        self.outgoing.get(subject).into_iter().flatten()
    }

    /// The relations of which `object` is the object, each with its subject.
    pub fn incoming(&self, object: &Entity) -> impl Iterator<Item = &(Relation, Entity)> + use<'_> {
        self.incoming.get(object).into_iter().flatten()
    }

    /// The entities whose faults reach `entity` directly.
    pub fn dependencies(&self, entity: &Entity) -> impl Iterator<Item = &Entity> + use<'_> {
        let used = self.outgoing(entity).filter(|edge| !edge.0.carries_faults_forward());
        let imposed = self.incoming(entity).filter(|edge| edge.0.carries_faults_forward());
        used.chain(imposed).map(|(_, other)| other)
    }

    /// Everything that `start` depends on, at any distance.
    pub fn reach<'g>(&'g self, start: &'g Entity) -> Reach<'g> {
        let (mut via, mut queue) = (BTreeMap::new(), VecDeque::from([start]));
        while let Some(dependent) = queue.pop_front() {
            for dependency in self.dependencies(dependent) {
                if dependency != start && !via.contains_key(dependency) {
                    via.insert(dependency, dependent);
                    queue.push_back(dependency);
                }
            }
        }
        Reach { via }
    }
}

/// The result of a breadth-first walk from one entity along its dependencies.
#[derive(Debug)]
pub struct Reach<'g> {
    via: BTreeMap<&'g Entity, &'g Entity>,
}

impl<'g> Reach<'g> {
    pub fn contains(&self, entity: &Entity) -> bool {
        self.via.contains_key(entity)
    }

    pub fn count(&self) -> usize {
        self.via.len()
    }

    /// The steps of a shortest path to `end`, each as a dependent and its dependency.
    pub fn path(&self, end: &Entity) -> Vec<(&'g Entity, &'g Entity)> {
        let into = |end: &Entity| self.via.get_key_value(end).map(|(&end, &before)| (before, end));
        let mut path: Vec<_> = std::iter::successors(into(end), |step| into(step.0)).collect();
        path.reverse();
        path
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fault_reaches_callers_and_what_a_quota_limits_but_no_namesake() {
        let [web, cart] = ["web", "cart"].map(|name| Entity::workload(Some("shop"), name));
        let namesake = Entity::workload(Some("staging"), "cart");
        let quota = Entity::object("ResourceQuota", Some("shop"), "compute");
        let mut graph = Graph::default();
        graph.add(web.clone(), Relation::Calls, cart.clone());
        graph.add(quota.clone(), Relation::Limits, cart.clone());

        assert_eq!(graph.reach(&web).path(&quota), [(&web, &cart), (&cart, &quota)]);
        assert!(!graph.reach(&web).contains(&namesake));
        assert_eq!(graph.reach(&quota).count(), 0);
    }
}
