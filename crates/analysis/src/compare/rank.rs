//! From findings to suspects.
//!
//! Trouble travels up the call graph, so the loudest service is seldom the cause. A finding is
//! discounted by the share of it that a finding further down accounts for. What is left is added
//! up for each service.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashMapExt};

use super::clock::seconds_between;
use super::finding::{CERTAIN, Finding, Kind, SAME_TIME_SECONDS};
use super::graph::Graph;
use super::scene::Scene;
use super::traffic::RequestId;
use cairn_core::time::TimeRange;
use cairn_telemetry::index::ServiceId;

/// From this score a service is named as the cause; from the second it is worth a look.
const STRONG: f64 = 0.5;
const WEAK: f64 = 0.35;
/// Signs of different kinds confirm each other, but many faint ones must not add up to a culprit.
const FURTHER_SIGNS: [f64; 4] = [1.0, 0.6, 0.4, 0.2];
/// Changes with this much time between them are two stories.
const APART_SECONDS: f64 = 180.0;
/// The share of a finding that is put down to a callee when no trace can show the connection.
const PRESUMED_SHARE: f64 = 0.75;
/// That takes trouble in the callee that is clear by itself.
const PRESUMED_FROM: f64 = 0.45;
/// A deploy this long before a service's trouble is taken as its trigger.
const DEPLOY_SECONDS: f64 = 1800.0;

pub struct Suspect<'a> {
    pub service: ServiceId,
    /// From 0 to 1. It orders suspects, and is no probability.
    pub score: f64,
    /// The strongest first.
    pub findings: Vec<Finding<'a>>,
}

impl Suspect<'_> {
    pub fn is_strong(&self) -> bool {
        self.score >= STRONG
    }
}

/// Sets `follows` on every finding that a finding behind it accounts for.
pub fn explain(scene: &Scene, graph: &Graph, findings: &mut [Finding]) {
    let services: BTreeSet<_> = findings.iter().map(|finding| finding.service).collect();
    let behind: BTreeMap<_, _> = services.into_iter().map(|s| (s, graph.behind(s))).collect();
    let marks = marks(scene, findings);
    for n in 0..findings.len() {
        let effect = &findings[n];
        if !effect.kind.spreads() || effect.follows.is_some() {
            continue;
        }
        let may_cause = |cause: &Finding| {
            let is_mutual = behind[&cause.service].contains(&effect.service);
            behind[&effect.service].contains(&cause.service)
                && could_cause(cause, effect, is_mutual)
        };
        let causes: Vec<_> = findings.iter().map(may_cause).collect();
        let is_traced = effect.witnesses.iter().any(|&id| scene.traffic.requests[id].is_traced());
        let shown = by_requests(scene, effect, findings, &causes, &marks);
        let presumed = (findings.iter().zip(&causes))
            .filter(|&(cause, &may)| {
                may && !is_traced
                    && cause.severity() >= PRESUMED_FROM
                    && cause.holds_at_onset_of(effect)
            })
            .max_by(|a, b| a.0.severity().total_cmp(&b.0.severity()))
            .map(|(cause, _)| (cause.service, PRESUMED_SHARE));
        findings[n].follows = shown.into_iter().chain(presumed).max_by(|a, b| a.1.total_cmp(&b.1));
    }
    trace_back(findings);
}

/// Makes each finding follow the service at the end of its chain, and not the next link.
fn trace_back(findings: &mut [Finding]) {
    let mut worst = BTreeMap::<ServiceId, (f64, Option<ServiceId>)>::new();
    for finding in findings.iter() {
        let known = worst.entry(finding.service).or_default();
        // One finding of its own is enough to end the chain at a service.
        let weight = finding.severity() * if finding.origin().is_none() { 2.0 } else { 1.0 };
        if weight > known.0 {
            *known = (weight, finding.origin());
        }
    }
    for finding in findings {
        let Some((origin, _)) = &mut finding.follows else { continue };
        let chain = std::iter::successors(Some(*origin), |service| worst.get(service)?.1);
        // Services that blame each other make a circle.
        let chain = chain.take(worst.len()).take_while(|&service| service != finding.service);
        *origin = chain.last().unwrap_or(*origin);
    }
}

/// For each request, the findings that it or a request below it shows, and whether it was below.
type Marks = HashMap<RequestId, Vec<(usize, bool)>>;

fn marks(scene: &Scene, findings: &[Finding]) -> Marks {
    let mut marks = Marks::new();
    for (n, finding) in findings.iter().enumerate() {
        for &witness in &finding.witnesses {
            let chain =
                std::iter::successors(Some(witness), |&id| scene.traffic.requests[id].parent);
            for id in chain {
                let (marks, mark) = (marks.entry(id).or_default(), (n, id != witness));
                if marks.last() == Some(&mark) {
                    break;
                }
                marks.push(mark);
            }
        }
    }
    marks
}

/// The service that accounts for most of a finding's requests, and the share that any does.
fn by_requests(
    scene: &Scene,
    effect: &Finding,
    findings: &[Finding],
    causes: &[bool],
    marks: &Marks,
) -> Option<(ServiceId, f64)> {
    let mut counts = BTreeMap::<ServiceId, usize>::new();
    for &id in &effect.witnesses {
        let is_own = scene.traffic.requests[id].service == effect.service;
        let mut marks = marks.get(&id).into_iter().flatten();
        if let Some(&(cause, _)) = marks.find(|&&(cause, below)| causes[cause] && (below || is_own))
        {
            *counts.entry(findings[cause].service).or_default() += 1;
        }
    }
    let share = counts.values().sum::<usize>() as f64 / effect.witnesses.len() as f64;
    counts.into_iter().max_by_key(|&(_, count)| count).map(|(service, _)| (service, share))
}

/// Whether one finding is of a sort and a size to have brought the other about.
fn could_cause(cause: &Finding, effect: &Finding, is_mutual: bool) -> bool {
    let fits = match (cause.added_millis, effect.added_millis) {
        (Some(cause), Some(effect)) => cause >= effect / 3.0,
        // It takes a long wait to break something.
        (Some(cause), None) => cause >= 200.0,
        // A failure costs its caller time in back-off, but puts no delay on the wire.
        (None, Some(_)) => {
            matches!(effect.kind, Kind::SelfTime | Kind::Slow) && cause.kind != Kind::LostStep
        }
        (None, None) => true,
    };
    // Where two services call each other and no trace tells, the one that broke first is the cause.
    let is_first = !is_mutual
        || !effect.witnesses.is_empty()
        || cause.spell.period.from < effect.spell.period.from;
    let is_trouble = !matches!(cause.kind, Kind::NewStep | Kind::Deploy | Kind::Retries);
    fits && is_first && is_trouble && cause.severity() >= (0.5 * effect.severity()).min(0.4)
}

/// The services that are at least worth a look, the likeliest first, and the findings of the rest.
pub fn suspects(findings: Vec<Finding>) -> (Vec<Suspect>, Vec<Finding>) {
    let (mut rest, own): (Vec<_>, Vec<_>) =
        findings.into_iter().partition(|f| f.origin().is_some());
    let mut by_service = BTreeMap::<_, Vec<_>>::new();
    for finding in own {
        by_service.entry(finding.service).or_default().push(finding);
    }
    let mut suspects: Vec<_> = by_service.into_iter().map(suspect).collect();
    suspects.sort_by(|a, b| b.score.total_cmp(&a.score));
    let cleared = suspects.split_off(suspects.partition_point(|suspect| suspect.score >= WEAK));
    rest.extend(cleared.into_iter().flat_map(|suspect| suspect.findings));
    rest.sort_by(|a, b| b.severity().total_cmp(&a.severity()));
    (suspects, rest)
}

fn suspect((service, mut findings): (ServiceId, Vec<Finding>)) -> Suspect {
    for n in 0..findings.len() {
        if findings[n].kind == Kind::Deploy {
            let followed = findings.iter().filter(|trouble| is_trigger(&findings[n], trouble));
            let trouble = followed.map(Finding::strength).fold(0.0, f64::max);
            let deploy = &mut findings[n];
            (deploy.digits, deploy.weight) = (CERTAIN, deploy.weight.max(0.7 * trouble));
        }
    }
    findings.sort_by(|a, b| b.strength().total_cmp(&a.strength()));
    if let Some(best) = findings.first().map(|best| best.spell.period) {
        // Signs confirm each other only if they are about the same time.
        let is_apart = |period: TimeRange| {
            seconds_between(period.to, best.from).max(seconds_between(best.to, period.from))
                > APART_SECONDS
        };
        findings.retain(|finding| finding.kind == Kind::Deploy || !is_apart(finding.spell.period));
    }
    // One fault shows in many lines and operations at once, but each slow edge is a witness of its own.
    let mut kinds = BTreeSet::new();
    let signs = findings
        .iter()
        .filter(|finding| {
            kinds.insert((finding.kind, finding.link.filter(|_| finding.kind == Kind::Delay)))
        })
        .zip(FURTHER_SIGNS);
    let doubt: f64 =
        signs.map(|(finding, share)| 1.0 - 0.95 * share * finding.strength()).product();
    Suspect { service, score: 1.0 - doubt, findings }
}

fn is_trigger(deploy: &Finding, trouble: &Finding) -> bool {
    // A slow leak takes a while to stand out from its noise.
    let longest = DEPLOY_SECONDS.max(trouble.spell.period.seconds() / 2.0);
    trouble.kind != Kind::Deploy
        && (-SAME_TIME_SECONDS..=longest).contains(&deploy.lead_over(trouble))
}
