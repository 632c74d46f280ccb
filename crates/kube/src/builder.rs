//! Collects what was read, and settles what no single file says: namespaces and the time.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use cairn_core::entity::{Entity, EntityKind};
use cairn_core::facts::Gap;
use cairn_core::time::Nanos;
use rayon::prelude::*;
use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::kinds;
use crate::merge::{self, Clock};
use crate::object::{Detail, Event, Object};
use crate::read::{self, Batch, Record, Unit};
use crate::store::{Scope, Store};

/// Collects objects, in any order and any mix of forms.
#[derive(Debug, Clone, Default)]
pub struct Builder {
    batches: Vec<Batch>,
    listed: BTreeSet<(String, Scope)>,
    gaps: Vec<Gap>,
    captured_at: Option<Nanos>,
}

impl Builder {
    /// Reads a saved file. What cannot be read becomes a gap under `path`.
    pub fn read(&mut self, path: &str, text: &str) {
        self.batches.extend(read::file(path, text));
    }

    /// Adds a live object or a list of them. An object needs its `kind`, unless its list is
    /// typed (`PodList`).
    pub fn add(&mut self, value: Value) {
        let mut batch = Batch::new("the cluster");
        batch.add(value, Some(Detail::Full));
        // A page of a list says nothing about the other pages.
        batch.listed.clear();
        self.batches.push(batch);
    }

    /// States that every object of `kind` (`Secret`) in `namespace`, or in the whole cluster,
    /// is added: only then does an absent one count as missing.
    pub fn listed(&mut self, kind: &str, namespace: Option<&str>) {
        let scope = match namespace.filter(|_| !kinds::is_cluster_scoped(kind)) {
            Some(namespace) => Scope::Namespace(Some(namespace.to_owned())),
            None => Scope::Cluster,
        };
        self.listed.insert((kind.to_owned(), scope));
    }

    /// States when the objects were fetched. Otherwise the latest time in them is taken.
    pub fn captured_at(&mut self, time: Nanos) {
        self.captured_at = Some(time);
    }

    /// Merges the objects, relates them and checks every rule.
    pub fn build(mut self) -> Cluster {
        place_in_namespaces(&mut self.batches);
        let latest = self.batches.iter().filter_map(|batch| batch.latest).max();
        let clock = Clock { now: self.captured_at.or(latest), exact: self.captured_at.is_some() };
        let mut store = Store { listed: self.listed, now: clock.now, ..Store::default() };
        let mut layers: BTreeMap<Entity, Vec<Record>> = BTreeMap::new();
        let (mut events, mut units) = (Vec::new(), Vec::new());
        for batch in self.batches {
            store.listed.extend(batch.scopes());
            self.gaps.extend(batch.gap());
            for record in batch.records {
                layers.entry(record.reference.clone()).or_default().push(record);
            }
            events.extend(batch.events);
            units.extend(batch.units);
        }
        let units = units_by_node(units, &mut layers);
        let merged: Vec<_> =
            layers.into_par_iter().filter_map(|(_, layers)| merge::object(layers, clock)).collect();
        for (mut object, problem) in merged {
            let source = object.reference.to_string();
            self.gaps.extend(problem.map(|reason| Gap { source, reason }));
            object.units = units.get(&object.reference).cloned().unwrap_or_default();
            if !object.is_live() && store.is_listed(object.kind(), object.namespace()) {
                store.undeployed.push(object);
            } else {
                store.objects.push(object);
            }
        }
        merge::infer_owners(&mut store);
        store.other_events = attach(events, &mut store.objects, clock);
        Cluster::new(store, self.gaps)
    }
}

/// Tables, manifests and some descriptions do not name their namespace. A batch is in the one
/// that its command names, or else where most of its objects, or most of all objects, were seen.
fn place_in_namespaces(batches: &mut [Batch]) {
    fn most_common<'n>(names: impl Iterator<Item = &'n String>) -> Option<String> {
        let mut counts: BTreeMap<&String, usize> = BTreeMap::new();
        names.for_each(|name| *counts.entry(name).or_default() += 1);
        counts.into_iter().min_by_key(|&(_, count)| Reverse(count)).map(|(name, _)| name.clone())
    }
    let mut seen: HashMap<Entity, BTreeSet<String>> = HashMap::new();
    for batch in batches.iter() {
        for record in &batch.records {
            if let Some(namespace) =
                record.reference.namespace.as_ref().or(batch.namespace.as_ref())
            {
                let unplaced = Entity { namespace: None, ..record.reference.clone() };
                seen.entry(unplaced).or_default().insert(namespace.clone());
            }
        }
    }
    let usual = most_common(seen.values().flatten());
    for batch in batches {
        let records = batch.records.iter_mut().map(|record| &mut record.reference);
        let unplaced: Vec<&mut Entity> = records
            .chain(batch.events.iter_mut().map(|event| &mut event.object))
            .filter(|entity| entity.namespace.is_none())
            .filter(|entity| match &entity.kind {
                EntityKind::Object(kind) if kinds::is_built_in(kind) => kinds::is_namespaced(kind),
                _ => seen.contains_key(&**entity),
            })
            .collect();
        let votes = unplaced.iter().filter_map(|entity| seen.get(&**entity)).flatten();
        batch.namespace = batch.namespace.take().or_else(|| most_common(votes)).or(usual.clone());
        unplaced.into_iter().for_each(|entity| entity.namespace = batch.namespace.clone());
    }
}

/// A unit is on the node that its file or its journal names. A node that is known only so is added.
fn units_by_node(
    units: Vec<Unit>,
    layers: &mut BTreeMap<Entity, Vec<Record>>,
) -> HashMap<Entity, Vec<Unit>> {
    let mut by_node: HashMap<Entity, Vec<Unit>> = HashMap::new();
    for unit in units {
        let mut names = unit.hosts.iter().map(|host| Entity::object("Node", None, host));
        let Some(node) = names.clone().find(|node| layers.contains_key(node)).or(names.next())
        else {
            continue;
        };
        let json = json!({ "metadata": {} }).to_string();
        let record = Record { reference: node.clone(), detail: Detail::Row, json };
        layers.entry(node.clone()).or_insert_with(|| vec![record]);
        let known = by_node.entry(node).or_default();
        match known.iter_mut().find(|known| known.name == unit.name) {
            Some(known) if known.from_journal => *known = unit,
            Some(_) => {}
            None => known.push(unit),
        }
    }
    by_node
}

/// Gives each object its events, once each, and returns the rest.
fn attach(mut events: Vec<Event>, objects: &mut [Object], clock: Clock) -> Vec<Event> {
    for event in &mut events {
        (event.first, event.first_age) = clock.both(event.first, event.first_age);
        (event.last, event.last_age) = clock.both(event.last, event.last_age);
    }
    events.sort_by_key(|event| Reverse(event.last_age));
    let mut seen = BTreeSet::new();
    let mut rest = Vec::new();
    let newest_first = events.into_iter().rev();
    for event in newest_first.filter(|event| {
        seen.insert((event.object.clone(), event.reason.clone(), event.message.clone()))
    }) {
        let found = objects.binary_search_by(|object| object.reference.cmp(&event.object));
        // A StatefulSet's pod shares its name with its predecessors. Printed ages are rounded.
        let predates = |object: &Object| {
            let ages = object.age.filter(|_| object.kind() == "Pod").zip(event.last_age);
            ages.is_some_and(|(own, event)| event > own.seconds + own.seconds / 4 + 60)
        };
        match found.ok().map(|at| &mut objects[at]).filter(|object| !predates(object)) {
            Some(object) => object.events.push(event),
            None => rest.push(event),
        }
    }
    objects.iter_mut().for_each(|object| object.events.reverse());
    rest.reverse();
    rest
}
