//! The calls around a diagnosis: from the symptom to the suspect, and the suspect's troubled ones.

use std::cmp::Reverse;

use cairn_core::diagnosis::Diagnosis;
use cairn_core::entity::Entity;
use cairn_core::time::TimeRange;
use cairn_telemetry::index::traffic::{Edge, History, Hop};

use crate::detect::CallStats;
use crate::evidence::Evidence;
use crate::thresholds::SAME_TIME;

/// The calls along one edge, during the incident and before it.
pub struct Calls {
    pub edge: Edge,
    pub during: CallStats,
    pub baseline: CallStats,
}

impl Calls {
    pub fn is_troubled(&self) -> bool {
        self.during.is_troubled(&self.baseline)
    }
}

pub fn calls(evidence: &Evidence, diagnosis: &Diagnosis) -> Vec<Calls> {
    let Some((suspect, incident)) = diagnosis.suspects.first().zip(diagnosis.incident) else {
        return Vec::new();
    };
    // Something that happened in a moment is measured by the calls that came after it.
    let from = incident.range.from;
    let during = TimeRange { from, to: incident.range.to.max(from.plus(SAME_TIME)) };
    let measure = |(&edge, hops): (&Edge, &History<Hop>)| {
        let within = |range| CallStats::among(&hops.trials().within(range), |hop| hop.failed);
        let to = from.plus(-1e-9).min(evidence.timeline.baseline_end());
        Calls { edge, during: within(during), baseline: within(TimeRange { to, ..TimeRange::ALL }) }
    };
    let graph = &evidence.graph;
    let path = diagnosis
        .symptom
        .as_ref()
        .map(|symptom| graph.reach(&symptom.entity).path(&suspect.entity));
    let ends = |edge: Edge| -> (&Entity, &Entity) {
        (evidence.entities.get(edge.0), evidence.entities.get(edge.1))
    };
    let step = |edge: Edge| path.iter().flatten().position(|&step| step == ends(edge));

    let is_incoming = |edge: Edge| *ends(edge).1 == suspect.entity;
    let near = evidence.traffic.hops.iter().filter(|&(&edge, _)| {
        step(edge).is_some() || is_incoming(edge) || *ends(edge).0 == suspect.entity
    });
    let mut calls: Vec<_> = near.map(measure).collect();
    calls.sort_by_key(|one| {
        (
            step(one.edge).unwrap_or(usize::MAX),
            !is_incoming(one.edge),
            Reverse(one.during.failed.trials),
        )
    });
    let way_in = calls.iter().map(|one| one.edge).find(|&edge| is_incoming(edge));
    calls.retain(|one| step(one.edge).is_some() || Some(one.edge) == way_in || one.is_troubled());
    calls
}
