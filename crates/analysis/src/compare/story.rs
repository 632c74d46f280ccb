//! What surrounds the first suspect: when it began, what users saw, and the calls in between.

use super::clock::Spell;
use super::clock::shifted;
use super::finding::{Finding, Kind};
use super::graph::Graph;
use super::latency::Slowdown;
use super::rank::Suspect;
use super::scene::Scene;
use super::stats::Share;
use super::traffic::{Hop, Link};
use super::words;
use crate::quantile::median;
use cairn_core::facts::Signal;
use cairn_core::time::TimeRange;
use cairn_telemetry::index::{Entry, ServiceId};

/// A change that is fainter than this is no symptom, and brings none about.
const CLEAR: f64 = 0.4;
/// So many one-off lines from so long before an incident are told. More are a service's chatter.
const PRELUDE_LINES: usize = 2;
const PRELUDE_SECONDS: f64 = 180.0;

/// The calls along one edge, during the incident and outside it.
pub struct Calls {
    pub link: Link,
    pub during: Measure,
    pub baseline: Measure,
}

pub struct Measure {
    pub failed: Share,
    pub median_millis: f64,
}

impl Measure {
    fn of<'h>(hops: impl Iterator<Item = &'h Hop<'h>> + Clone) -> Self {
        let hits = hops.clone().filter(|hop| hop.failed).count();
        let failed = Share { hits, trials: hops.clone().count() };
        Self { failed, median_millis: median(hops.map(|hop| hop.span.millis())) }
    }
}

impl Calls {
    /// They fail or are slow enough for the caller to feel it.
    pub fn is_troubled(&self) -> bool {
        let (during, baseline) = (&self.during, &self.baseline);
        during.failed.rate() > 3.0 * baseline.failed.rate() + 0.05
            || baseline.failed.trials > 0
                && during.median_millis > 3.0 * baseline.median_millis + 50.0
    }
}

/// From the first to the last of a suspect's clear signs. A deploy or hours of slow growth lead up
/// to an incident, and are not yet one.
pub fn incident(suspect: &Suspect) -> Option<Spell> {
    let best = suspect.findings.first()?;
    let clear =
        suspect.findings.iter().filter(|finding| finding.strength() >= best.strength() / 2.0);
    let felt = clear.filter(|finding| {
        !matches!(
            finding.kind,
            Kind::Deploy | Kind::Memory | Kind::Disk | Kind::Resource | Kind::Metric
        )
    });
    let join = |a: Spell, b: Spell| Spell {
        period: a.period.join(b.period),
        ongoing: a.ongoing || b.ongoing,
    };
    Some(felt.map(|finding| finding.spell).reduce(join).unwrap_or(best.spell))
}

/// The last lines that a suspect wrote once, shortly before the incident: a job that started, a
/// setting that somebody touched. No rule can know what they mean, and a person often does.
pub fn prelude<'a>(
    scene: &Scene<'a>,
    (culprit, incident): (&Suspect, TimeRange),
) -> Vec<Entry<'a>> {
    let before = TimeRange { from: shifted(incident.from, -PRELUDE_SECONDS), to: incident.from };
    let has_trigger = culprit
        .findings
        .iter()
        .any(|finding| finding.kind == Kind::Deploy && before.contains(finding.spell.period.from));
    // In a short stretch of records, any line may be the only one of its kind.
    if has_trigger || scene.clock.coverage.elapsed(before.from) < PRELUDE_SECONDS {
        return Vec::new();
    }
    let templates = scene.index.templates_of(Signal::Logs, Some(culprit.service));
    let mut lines: Vec<_> = templates
        .filter(|template| template.count() == 1 && !words::tells_of_a_stop(&template.text))
        .filter_map(|template| scene.index.entries(template.id).within(before).next())
        .filter(|line| line.trace().is_none() && !line.failed())
        .collect();
    lines.sort_by_key(|line| line.time());
    lines.split_off(lines.len().saturating_sub(PRELUDE_LINES))
}

/// The trouble that lies farthest in front of the suspect, where users meet it.
pub fn symptom<'a>(
    scene: &Scene<'a>,
    graph: &Graph,
    (culprit, incident): (&Suspect, TimeRange),
    others: &[Finding<'a>],
) -> Option<Finding<'a>> {
    let suspect = culprit.service;
    let is_felt =
        |finding: &&Finding| matches!(finding.kind, Kind::Failures | Kind::Errors | Kind::Slow);
    let effects = others.iter().filter(is_felt).filter(|finding| finding.origin() == Some(suspect));
    // Requests may be slow for reasons of their own, beside a fault that costs no time.
    let costs_time =
        culprit.findings.iter().any(|f| f.added_millis.is_some() && f.strength() >= CLEAR);
    let slow = costs_time.then(|| slow_entrances(scene)).into_iter().flatten();
    let candidates = effects.cloned().chain(slow).filter(|finding| {
        let period = finding.spell.period;
        let overlaps = period.from <= incident.to && shifted(incident.from, -1.0) <= period.to;
        let leads_there =
            finding.service == suspect || graph.behind(finding.service).contains(&suspect);
        overlaps && leads_there && finding.severity() >= CLEAR
    });
    // Failing is worse than being slow, and a request says more than a line about it.
    let merit = |finding: &Finding| {
        let sort = [Kind::Slow, Kind::Errors, Kind::Delay, Kind::Failures]
            .iter()
            .position(|&kind| kind == finding.kind);
        (graph.behind(finding.service).len(), sort, finding.witnesses.len())
    };
    candidates.max_by_key(merit)
}

/// Whole requests that got slow where they enter the system.
fn slow_entrances<'a>(scene: &Scene<'a>) -> impl Iterator<Item = Finding<'a>> {
    let traffic = &scene.traffic;
    traffic.endpoints.iter().filter_map(|(&endpoint, ids)| {
        let is_entrance = |id: &usize| traffic.requests[*id].parent.is_none();
        let ids: Vec<_> = ids.iter().copied().filter(is_entrance).collect();
        let whole: Vec<_> = ids.iter().map(|&id| traffic.requests[id].first().millis()).collect();
        let slowdown = Slowdown::find(&scene.clock, &traffic.times(&ids), &whole)?;
        let text = format!("{} in {}", slowdown.describe("requests take"), scene.wording(endpoint));
        let subject = (Kind::Delay, scene.index.template(endpoint).service);
        Some(slowdown.finding(scene, subject, |n| ids[n], text))
    })
}

/// The edges from the symptom to the suspect, then the suspect's other edges that are troubled.
pub fn calls(
    scene: &Scene,
    graph: &Graph,
    (culprit, incident): (&Suspect, TimeRange),
    symptom: Option<ServiceId>,
) -> Vec<Calls> {
    let suspect = culprit.service;
    // Something that happened in a moment is measured by the calls that came after it.
    let incident = TimeRange { to: incident.to.max(shifted(incident.from, 60.0)), ..incident };
    let measure = |link: Link| {
        let hops = scene.traffic.hops.get(&link)?.iter();
        let during = Measure::of(hops.clone().filter(|hop| incident.contains(hop.time)));
        let baseline = Measure::of(hops.filter(|hop| !incident.contains(hop.time)));
        Some(Calls { link, during, baseline })
    };
    let path = symptom.map_or(Vec::new(), |symptom| graph.path(symptom, suspect));
    let own = scene.traffic.hops.keys().filter(|link| link.0 == suspect || link.1 == suspect);
    let mut own: Vec<_> =
        own.filter(|link| !path.contains(link)).filter_map(|&l| measure(l)).collect();
    own.sort_by_key(|calls| (calls.link.1 != suspect, usize::MAX - calls.during.failed.trials));

    let mut shown: Vec<_> = path.into_iter().filter_map(measure).collect();
    for calls in own {
        let is_first_way_in = calls.link.1 == suspect && shown.iter().all(|c| c.link.1 != suspect);
        if is_first_way_in || calls.is_troubled() {
            shown.push(calls);
        }
    }
    shown
}
