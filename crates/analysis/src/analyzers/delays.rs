//! Time that passes between a caller's span and its callee's: on the network, or in a queue.
//!
//! A slow edge has two ends. Each is put on the service that touches the most slow edges and the
//! fewest sound ones.

use std::collections::BTreeSet;

use cairn_core::finding::{Finding, Measure, Problem, ProblemKind};
use cairn_telemetry::index::traffic::{self, Edge, Hop, Trial, Trials};
use cairn_telemetry::index::{Entry, ServiceId};
use rayon::prelude::*;

use super::Observation;
use super::request_time::qualify;
use crate::detect::{self, SlowEpisode};
use crate::evidence::Evidence;
use crate::thresholds::{ALIKE, CALLERS_END, CONTRIBUTION, ONE_SIDED};

/// Only the worst this many edges are kept, since each round compares all their ends.
const MOST_SLOW_EDGES: usize = 64;

/// A finding against the callee, until the blame is settled.
struct SlowEdge<'a> {
    edge: Edge,
    found: Observation<'a>,
    slow: SlowEpisode,
}

pub fn analyze<'a>(evidence: &Evidence<'a>, earlier: &[Observation<'a>]) -> Vec<Observation<'a>> {
    let edges = evidence.traffic.hops.par_iter();
    let mut open: Vec<_> =
        edges.filter_map(|(&edge, hops)| slow_edge(evidence, edge, &hops.trials())).collect();
    open.sort_by(|a, b| b.found.severity().total_cmp(&a.found.severity()));
    open.truncate(MOST_SLOW_EDGES);
    let mut settled = Vec::new();
    while let Some((service, sides)) = likeliest_end(evidence, &open, earlier) {
        let touching = open.extract_if(.., |one| one.edge.0 == service || one.edge.1 == service);
        settled.extend(touching.map(|SlowEdge { edge, found, slow }| {
            let is_caller = edge.0 == service;
            let caller = |hit: &Trial| {
                let call = evidence.hop(edge, hit);
                call.server.and_then(Entry::parent).unwrap_or(call.span).id()
            };
            let callers = || slow.episode.hits.iter().map(caller).collect();
            Observation {
                finding: Finding { entity: evidence.entity(service), ..found.finding },
                specificity: ONE_SIDED.of(sides[usize::from(is_caller)]),
                requests: if is_caller { callers() } else { found.requests },
                ..found
            }
        }));
    }
    settled
}

fn slow_edge<'a>(
    evidence: &Evidence<'a>,
    edge: Edge,
    hops: &Trials<'_, Hop>,
) -> Option<SlowEdge<'a>> {
    // The wait for a callee without spans includes its work, which differs by operation.
    let hops = hops.filter(|hop| hop.has_gap);
    let operations: BTreeSet<_> =
        hops.labels().map(|(hop, _)| hop.unanswered_operation()).collect();
    let slow = operations.into_iter().filter_map(|untraced| {
        let alike = hops.filter(|hop| hop.unanswered_operation() == untraced);
        let slow = detect::slowdown(&evidence.timeline, &alike, traffic::Timing::Own)?;
        let problem = Problem::Delay {
            caller: evidence.entity(edge.0),
            callee: evidence.entity(edge.1),
            traced: untraced.is_none(),
            slowdown: evidence.slowdown(&slow),
        };
        let found = Observation::of_slowdown(evidence, (evidence.entity(edge.1), problem), &slow);
        let hits = &slow.episode.hits;
        let example = hits.get(hits.len() / 2).map(|hit| evidence.hop(edge, hit).span);
        Some(SlowEdge { edge, found: qualify(evidence, &slow, found.showing(example)), slow })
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
        others.filter_map(|(_, hops)| likeness(&worst.slow, &hops.trials())).chain([1.0]).collect();
    (slow().map(severity).sum(), likeness.iter().sum::<f64>() / likeness.len() as f64)
}

/// From 0 to 1: how far the calls of another edge were slow in the same way at the same time.
/// `None` if they were too few for that to show.
fn likeness(slow: &SlowEpisode, hops: &Trials<'_, Hop>) -> Option<f64> {
    let during = hops.within(slow.episode.interval.range).filter(|hop| hop.has_gap);
    let expected = during.len() as f64 * slow.episode.during.rate();
    let as_slow = during.long(traffic::Timing::Own, |gap| gap > CONTRIBUTION * slow.slow).count();
    (expected >= 2.0).then(|| ALIKE.of(as_slow as f64 / expected))
}
