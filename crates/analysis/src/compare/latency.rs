//! Time that is newly spent in a service, or between two.
//!
//! A span's duration blames every caller, since they all wait. So only two parts of it are
//! compared: a request's own time, and the gap between a caller's span and its callee's.

use std::collections::{BTreeMap, BTreeSet};

use super::clock::Clock;
use super::finding::{Finding, Kind};
use super::scan::{self, Episode};
use super::scene::{Scene, part};
use super::stats::{log_ramp, ramp};
use super::traffic::{Hop, Link, RequestId};
use crate::quantile::{median, quantile};
use cairn_core::text;
use cairn_core::time::{Nanos, TimeRange};
use cairn_telemetry::index::ServiceId;

/// Less than this is the jitter of a scheduler.
const JITTER_MILLIS: f64 = 5.0;
/// A slow trial this many times beyond the slowest of the baseline, and this much later, is
/// evidence by itself. A test of ranks cannot see that, and would miss a service with few calls.
const FAR_BEYOND: (f64, f64) = (10.0, 200.0);

/// Each end of the worst this many edges is weighed against all the others, again and again.
const MOST_SLOW_EDGES: usize = 64;

/// An episode of slow trials.
pub struct Slowdown {
    pub episode: Episode,
    usual: f64,
    slow: f64,
    far_beyond: bool,
}

impl Slowdown {
    /// Tries a ladder of limits, so that a slow tail (lost packets, a lock) is found as well as a
    /// shift of the whole distribution.
    pub fn find(clock: &Clock, times: &[Nanos], values: &[f64]) -> Option<Self> {
        let fast = quantile(values.iter().copied(), 0.1);
        let limits = std::iter::successors(Some(2.0 * fast + JITTER_MILLIS), |low| Some(low * 2.0));
        let above = |limit: f64| (0..values.len()).filter(|&n| values[n] > limit).collect();
        let ladder = limits.map(above).take_while(|hits: &Vec<_>| !hits.is_empty());
        let found = ladder.filter_map(|hits| scan::episode(clock, times, &hits)).map(|episode| {
            let slow = median(episode.hits.iter().map(|&n| values[n]));
            let usual = median(episode.baseline(values).copied());
            let worst = quantile(episode.baseline(values).copied(), 0.99);
            let far_beyond = slow > worst * FAR_BEYOND.0 && slow > worst + FAR_BEYOND.1;
            Self { episode, usual, slow, far_beyond }
        });
        // Past ten digits more evidence adds nothing, and the size decides.
        let merit = |found: &Self| {
            let spell = found.episode.spell;
            let evidence = found.episode.digits.min(10.0) + found.episode.digits.ln_1p();
            evidence * found.size() * clock.timeliness(spell) * clock.persistence(spell)
        };
        found.filter(|found| found.size() > 0.0).max_by(|a, b| merit(a).total_cmp(&merit(b)))
    }

    /// How many times slower the slow trials are.
    pub fn growth(&self) -> f64 {
        self.slow / self.usual.max(0.01)
    }

    pub fn added_millis(&self) -> f64 {
        self.slow - self.usual
    }

    /// From 0 to 1: whether anybody would notice.
    pub fn size(&self) -> f64 {
        // Any network loses a packet now and then. A tail counts if it is thick, or holds very many.
        let inside = self.episode.inside;
        let thick = ramp(inside.rate(), (0.05, 0.1), (0.6, 1.0));
        let many = log_ramp(inside.hits as f64, (10.0, 0.0), (100.0, 0.85));
        log_ramp(self.added_millis(), (JITTER_MILLIS, 0.0), (150.0, 1.0))
            * log_ramp(self.growth(), (1.5, 0.0), (5.0, 1.0))
            * thick.max(many * log_ramp(inside.rate(), (0.005, 0.3), (0.05, 1.0)))
            * ramp(self.episode.novelty(), (0.5, 0.0), (0.9, 1.0))
    }

    /// `21 of 23 <what> 2 s (baseline 3 ms)`
    pub fn describe(&self, what: &str) -> String {
        let inside = self.episode.inside;
        let (slow, usual) = (text::millis(self.slow), text::millis(self.usual));
        format!("{} {what} {slow} (baseline {usual})", part(inside.hits, inside.trials))
    }

    pub fn finding<'a>(
        &self,
        scene: &Scene<'a>,
        subject: (Kind, ServiceId),
        request_at: impl Fn(usize) -> RequestId,
        text: String,
    ) -> Finding<'a> {
        let mut finding = scene.finding(subject, &self.episode, request_at, text);
        finding.weight *= self.size();
        finding.added_millis = Some(self.added_millis());
        if self.far_beyond {
            finding.digits += scene.traffic.traces(&finding.witnesses) as f64;
        }
        finding
    }
}

pub fn self_time<'a>(scene: &Scene<'a>) -> Vec<Finding<'a>> {
    let traffic = &scene.traffic;
    let findings = traffic.endpoints.iter().filter_map(|(&endpoint, ids)| {
        let own: Vec<_> = ids.iter().map(|&id| traffic.requests[id].own_millis()).collect();
        let slowdown = Slowdown::find(&scene.clock, &traffic.times(ids), &own)?;
        let service = scene.index.template(endpoint).service;
        let figures = slowdown.describe("requests have a self time of");
        let text = format!("{figures} in {}", scene.wording(endpoint));
        Some(slowdown.finding(scene, (Kind::SelfTime, service), |n| ids[n], text))
    });
    findings.collect()
}

/// Gaps on edges, each counted against the end that explains it best. `others` break ties.
pub fn delays<'a>(scene: &Scene<'a>, others: &[Finding]) -> Vec<Finding<'a>> {
    let edges = scene.traffic.hops.iter();
    let mut open: Vec<_> = edges.filter_map(|(&link, hops)| slow_edge(scene, link, hops)).collect();
    open.sort_by(|a, b| b.finding.severity().total_cmp(&a.finding.severity()));
    open.truncate(MOST_SLOW_EDGES);
    let mut settled = Vec::new();
    while let Some((service, sides)) = likeliest_end(scene, &open, others) {
        for edge in open.extract_if(.., |edge| edge.link.0 == service || edge.link.1 == service) {
            let SlowEdge { link, mut finding, callers, .. } = edge;
            let is_caller = link.0 == service;
            finding.service = service;
            finding.aim = ramp(sides[usize::from(is_caller)], (0.0, 0.5), (0.7, 1.0));
            if is_caller {
                finding.witnesses = callers;
            }
            settled.push(finding);
        }
    }
    settled
}

/// A finding against the callee, with the callers' requests in case the blame moves there.
struct SlowEdge<'a> {
    link: Link,
    finding: Finding<'a>,
    callers: Vec<RequestId>,
    slowdown: Slowdown,
}

impl SlowEdge<'_> {
    /// From 0 to 1: how far the calls of another edge were slow in the same way at the same time.
    /// Nothing if they were too few for that to show.
    fn likeness(&self, hops: &[Hop]) -> Option<f64> {
        let TimeRange { from, to } = self.finding.spell.period;
        let later = &hops[hops.partition_point(|hop| hop.time < from)..];
        let during = later.iter().take_while(|hop| hop.time <= to);
        let gaps: Vec<_> = during.filter_map(|hop| hop.gap_millis).collect();
        let expected = gaps.len() as f64 * self.slowdown.episode.inside.rate();
        let slow = gaps.iter().filter(|&&gap| gap > self.slowdown.slow / 3.0).count();
        (expected >= 2.0).then(|| ramp(slow as f64 / expected, (0.1, 0.0), (0.7, 1.0)))
    }
}

fn slow_edge<'a>(scene: &Scene<'a>, link: Link, hops: &[Hop<'a>]) -> Option<SlowEdge<'a>> {
    // The wait for a callee without spans includes its work, which differs by operation.
    let mut alike = BTreeMap::<_, Vec<&Hop>>::new();
    for hop in hops.iter().filter(|hop| hop.gap_millis.is_some()) {
        alike.entry(hop.to.is_none().then(|| hop.span.template().id)).or_default().push(hop);
    }
    let (caller, callee) = (scene.name(link.0), scene.name(link.1));
    let slow = alike.into_iter().filter_map(|(untraced, hops)| {
        let times: Vec<_> = hops.iter().map(|hop| hop.time).collect();
        let gaps: Vec<_> = hops.iter().filter_map(|hop| hop.gap_millis).collect();
        let slowdown = Slowdown::find(&scene.clock, &times, &gaps)?;
        let verb = if untraced.is_some() { "take" } else { "are delayed by" };
        let text = slowdown.describe(&format!("calls from {caller} to {callee} {verb}"));
        let answer = |n: usize| hops[n].to.unwrap_or(hops[n].from);
        let mut finding = slowdown.finding(scene, (Kind::Delay, link.1), answer, text);
        let hits = &slowdown.episode.hits;
        finding.link = Some(link);
        finding.example = hits.get(hits.len() / 2).map(|&n| hops[n].span);
        let callers = hits.iter().map(|&n| hops[n].from).collect();
        Some(SlowEdge { link, finding, callers, slowdown })
    });
    slow.max_by(|a, b| a.finding.severity().total_cmp(&b.finding.severity()))
}

/// The service that touches the most slow edges and the fewest sound ones, with the share of its
/// incoming and of its outgoing edges that are slow. A delay can hold in one direction only.
fn likeliest_end(
    scene: &Scene,
    open: &[SlowEdge],
    others: &[Finding],
) -> Option<(ServiceId, [f64; 2])> {
    let ends: BTreeSet<_> = open.iter().flat_map(|edge| [edge.link.0, edge.link.1]).collect();
    let judged = ends.into_iter().map(|service| {
        let [(inward, in_share), (outward, out_share)] = [|link: Link| link.1, |link: Link| link.0]
            .map(|end| side(scene, open, |link| end(link) == service));
        let own = others.iter().filter(|finding| {
            finding.service == service && matches!(finding.kind, Kind::Cpu | Kind::SelfTime)
        });
        let strained = own.map(Finding::severity).fold(0.0, f64::max);
        // With nothing else to go by, a slow call is the callee's.
        let score = (inward * in_share + 0.9 * outward * out_share) * (1.0 + strained * strained);
        (score, service, [in_share, out_share])
    });
    judged.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, service, shares)| (service, shares))
}

/// The summed severity of the slow edges on one side of a service, and how far all edges on that
/// side look like the worst of them.
fn side(scene: &Scene, open: &[SlowEdge], is_on_side: impl Fn(Link) -> bool) -> (f64, f64) {
    let slow = || open.iter().filter(|edge| is_on_side(edge.link));
    let severity = |edge: &SlowEdge| edge.finding.severity();
    let Some(worst) = slow().max_by(|a, b| severity(a).total_cmp(&severity(b))) else {
        return (0.0, 0.0);
    };
    let others =
        scene.traffic.hops.iter().filter(|&(&link, _)| is_on_side(link) && link != worst.link);
    let likeness: Vec<_> =
        others.filter_map(|(_, hops)| worst.likeness(hops)).chain([1.0]).collect();
    (slow().map(severity).sum(), likeness.iter().sum::<f64>() / likeness.len() as f64)
}
