//! Time that passes between a caller's span and its callee's: on the network, or in a queue.
//!
//! A slow edge has two ends. Each is put on the service that touches the most slow edges and the
//! fewest sound ones.

use std::collections::{BTreeMap, BTreeSet};

use cairn_core::finding::{Finding, Measure, Problem, ProblemKind};
use cairn_telemetry::index::ServiceId;
use rayon::prelude::*;

use super::Observation;
use super::request_time::qualify;
use crate::detect::{self, SlowEpisode};
use crate::evidence::Evidence;
use crate::evidence::traffic::{Edge, Hop, RequestId};
use crate::thresholds::{ALIKE, CALLERS_END, CONTRIBUTION, ONE_SIDED};

/// Only the worst this many edges are kept, since each round compares all their ends.
const MOST_SLOW_EDGES: usize = 64;

/// A finding against the callee, with the callers' requests in case the blame moves there.
struct SlowEdge<'a> {
    edge: Edge,
    found: Observation<'a>,
    callers: Vec<RequestId>,
    slow: SlowEpisode,
}

pub fn analyze<'a>(evidence: &Evidence<'a>, earlier: &[Observation<'a>]) -> Vec<Observation<'a>> {
    let edges = evidence.traffic.hops.par_iter();
    let mut open: Vec<_> =
        edges.filter_map(|(&edge, hops)| slow_edge(evidence, edge, hops)).collect();
    open.sort_by(|a, b| b.found.severity().total_cmp(&a.found.severity()));
    open.truncate(MOST_SLOW_EDGES);
    let mut settled = Vec::new();
    while let Some((service, sides)) = likeliest_end(evidence, &open, earlier) {
        let touching = open.extract_if(.., |one| one.edge.0 == service || one.edge.1 == service);
        settled.extend(touching.map(|SlowEdge { edge, found, callers, .. }| {
            let is_caller = edge.0 == service;
            Observation {
                finding: Finding { entity: evidence.entity(service), ..found.finding },
                specificity: ONE_SIDED.of(sides[usize::from(is_caller)]),
                requests: if is_caller { callers } else { found.requests },
                ..found
            }
        }));
    }
    settled
}

fn slow_edge<'a>(evidence: &Evidence<'a>, edge: Edge, hops: &[Hop]) -> Option<SlowEdge<'a>> {
    // The wait for a callee without spans includes its work, which differs by operation.
    let mut alike = BTreeMap::<_, Vec<&Hop>>::new();
    for hop in hops.iter().filter(|hop| hop.gap_millis().is_some()) {
        alike.entry(hop.unanswered_operation()).or_default().push(hop);
    }
    let slow = alike.into_iter().filter_map(|(untraced, hops)| {
        let times: Vec<_> = hops.iter().map(|hop| hop.time).collect();
        let gaps: Vec<_> = hops.iter().filter_map(|hop| hop.gap_millis()).collect();
        let slow = detect::slowdown(&evidence.timeline, &times, &gaps)?;
        let problem = Problem::Delay {
            caller: evidence.entity(edge.0),
            callee: evidence.entity(edge.1),
            traced: untraced.is_none(),
            slowdown: evidence.slowdown(&slow),
        };
        let answer = |n: usize| hops[n].answer().unwrap_or(hops[n].caller());
        let found =
            Observation::of_slowdown(evidence, (evidence.entity(edge.1), problem), &slow, answer);
        let hits = &slow.episode.hits;
        let found = qualify(
            evidence,
            &slow,
            found.showing(hits.get(hits.len() / 2).map(|&n| evidence.index.entry(hops[n].span))),
        );
        Some(SlowEdge {
            edge,
            found,
            callers: hits.iter().map(|&n| hops[n].caller()).collect(),
            slow,
        })
    });
    slow.max_by(|a, b| a.found.severity().total_cmp(&b.found.severity()))
}

/// With the share of its incoming and of its outgoing edges that are slow: a delay can hold in one
/// direction only. A service that is itself short of CPU or slow is the likelier end.
fn likeliest_end(
    evidence: &Evidence,
    open: &[SlowEdge],
    earlier: &[Observation],
) -> Option<(ServiceId, [f64; 2])> {
    let ends: BTreeSet<_> = open.iter().flat_map(|one| [one.edge.0, one.edge.1]).collect();
    let judged = ends.into_iter().map(|service| {
        let [(inward, in_share), (outward, out_share)] = [|edge: Edge| edge.1, |edge: Edge| edge.0]
            .map(|end| side(evidence, open, |edge| end(edge) == service));
        let own = earlier.iter().filter(|one| {
            let is_cpu = one.finding.metric().is_some_and(|shift| shift.measure == Measure::Cpu);
            one.entity() == evidence.entities.get(service)
                && (is_cpu || one.kind() == ProblemKind::SelfTime)
        });
        let strain = own.map(Observation::severity).fold(0.0, f64::max);
        let score =
            (inward * in_share + CALLERS_END * outward * out_share) * (1.0 + strain * strain);
        (score, service, [in_share, out_share])
    });
    judged.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, service, shares)| (service, shares))
}

/// The summed severity of the slow edges on one side of a service, and how far all edges on that
/// side look like the worst of them.
fn side(evidence: &Evidence, open: &[SlowEdge], is_on_side: impl Fn(Edge) -> bool) -> (f64, f64) {
    let slow = || open.iter().filter(|one| is_on_side(one.edge));
    let severity = |one: &SlowEdge| one.found.severity();
    let Some(worst) = slow().max_by(|a, b| severity(a).total_cmp(&severity(b))) else {
        return (0.0, 0.0);
    };
    let others =
        evidence.traffic.hops.iter().filter(|&(&edge, _)| is_on_side(edge) && edge != worst.edge);
    let likeness: Vec<_> =
        others.filter_map(|(_, hops)| likeness(&worst.slow, hops)).chain([1.0]).collect();
    (slow().map(severity).sum(), likeness.iter().sum::<f64>() / likeness.len() as f64)
}

/// From 0 to 1: how far the calls of another edge were slow in the same way at the same time.
/// `None` if they were too few for that to show.
fn likeness(slow: &SlowEpisode, hops: &[Hop]) -> Option<f64> {
    let range = slow.episode.interval.range;
    let later = &hops[hops.partition_point(|hop| hop.time < range.from)..];
    let during = later.iter().take_while(|hop| hop.time <= range.to);
    let gaps: Vec<_> = during.filter_map(|hop| hop.gap_millis()).collect();
    let expected = gaps.len() as f64 * slow.episode.during.rate();
    let as_slow = gaps.iter().filter(|&&gap| gap > CONTRIBUTION * slow.slow).count();
    (expected >= 2.0).then(|| ALIKE.of(as_slow as f64 / expected))
}
