//! A node whose workloads are in trouble while those on other nodes are not.

use std::collections::{BTreeMap, BTreeSet};

use cairn_core::entity::{Entity, EntityKind};
use cairn_core::finding::{Basis, Problem, ProblemKind, Proportion};
use cairn_core::graph::Relation;

use super::{Claim, Observation, Role};
use crate::detect;
use crate::evidence::Evidence;
use crate::thresholds::{CHANCE, CLEAR, CONCLUSIVE, FEW};

pub fn analyze<'a>(evidence: &Evidence<'a>, all: &[Observation<'a>]) -> Vec<Observation<'a>> {
    let graph = &evidence.graph;
    let is_trouble = |one: &Observation| {
        one.role == Role::Symptom && one.kind() != ProblemKind::Violation && one.severity() >= CLEAR
    };
    let troubled: BTreeSet<_> =
        all.iter().filter(|one| is_trouble(one)).map(Observation::entity).collect();
    // A caller of a troubled workload is in trouble wherever it runs, and so says nothing.
    let is_telling = |workload: &&Entity| {
        workload.kind == EntityKind::Workload
            && !evidence.entities.services(workload).is_empty()
            && {
                let reach = graph.reach(workload);
                !troubled.iter().any(|other| reach.contains(other))
            }
    };
    let related = |subject, relation| {
        graph.outgoing(subject).filter(move |edge| edge.0 == relation).map(|edge| &edge.1)
    };
    let mut residents = BTreeMap::<&Entity, BTreeSet<&Entity>>::new();
    for workload in evidence.entities.all().filter(|_| troubled.len() >= FEW).filter(is_telling) {
        let owned = related(workload, Relation::Owns);
        let pods = owned.flat_map(|owned| related(owned, Relation::Owns).chain([owned]));
        for node in pods.flat_map(|pod| related(pod, Relation::RunsOn)) {
            residents.entry(node).or_default().insert(workload);
        }
    }
    let everyone: BTreeSet<_> = residents.values().flatten().copied().collect();
    let found = residents.iter().filter_map(|(&node, workloads)| {
        let share = |group: &BTreeSet<&Entity>| Proportion {
            hits: group.intersection(&troubled).count(),
            trials: group.len(),
        };
        let (here, elsewhere) = (share(workloads), share(&(&everyone - workloads)));
        let effects =
            (0..all.len()).filter(|&n| is_trouble(&all[n]) && workloads.contains(all[n].entity()));
        let claims: Vec<_> = effects.map(|effect| Claim { effect, is_shown: false }).collect();
        let when = all[claims.first()?.effect].finding.when;
        let found = Observation::new(
            node.clone(),
            Problem::SharedNode { here, elsewhere },
            when,
            Role::Fault,
            CONCLUSIVE,
        );
        let is_distinct =
            here.hits >= FEW && elsewhere.hits == 0 && detect::fisher(here, elsewhere) >= CHANCE;
        is_distinct.then(|| Observation { claims, ..found.on(Basis::Peer) })
    });
    found.collect()
}
