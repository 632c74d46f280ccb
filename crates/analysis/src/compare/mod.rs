//! Compares an incident with its baseline across all signals, and ranks the services by blame.
//!
//! Each detector looks for one sort of change and finds its own onset (`scan`). `redirect` and `rank`
//! then move the blame down the call graph. `docs/causes.md` gives the reasons at length.

mod backing;
mod clock;
mod durations;
mod events;
mod failures;
mod finding;
mod graph;
mod latency;
mod logs;
mod names;
mod quotes;
mod rank;
mod redirect;
mod resources;
mod retries;
mod scan;
mod scene;
mod shift;
mod silence;
mod stats;
mod steps;
mod story;
mod traffic;
mod words;

pub use clock::Spell;
pub use finding::{Finding, Kind};
use graph::Graph;
pub use rank::Suspect;
use scene::Scene;
pub use story::Calls;

use cairn_core::time::{Nanos, TimeRange};
use cairn_telemetry::index::{Entry, Index};

/// Anything fainter cannot matter even beside other findings.
const FAINTEST: f64 = 0.05;
/// The worst this many are weighed against each other, in pairs.
const MOST_FINDINGS: usize = 400;
/// A time this far outside the data is a mistake, such as a wrong zone, and is set aside.
const ASTRAY_SECONDS: f64 = 1800.0;

/// What changed, and who is to blame.
pub struct Comparison<'a> {
    /// The time that was given, if it was of use.
    pub at: Option<Nanos>,
    /// Requests and calls were taken from one trace in this many.
    pub stride: usize,
    /// Absent if there is no case against any service.
    pub incident: Option<Spell>,
    /// The stretches of records outside the incident.
    pub baseline: Vec<TimeRange>,
    pub symptom: Option<Finding<'a>>,
    /// What the first suspect logged just before the incident, and at no other time.
    pub prelude: Vec<Entry<'a>>,
    /// The likeliest first.
    pub suspects: Vec<Suspect<'a>>,
    pub calls: Vec<Calls>,
    /// What follows from trouble elsewhere or is too faint to accuse anybody, the worst first.
    pub others: Vec<Finding<'a>>,
}

/// `at` is about when the trouble began. It may be late, or missing.
pub fn compare(index: &Index, at: Option<Nanos>) -> Comparison<'_> {
    let near = index.period().map(|TimeRange { from, to }| TimeRange {
        from: clock::shifted(from, -ASTRAY_SECONDS),
        to: clock::shifted(to, ASTRAY_SECONDS),
    });
    let at = at.filter(|&at| near.is_some_and(|near| near.contains(at)));
    let scene = Scene::new(index, at);
    let mut findings = detect(&scene);
    let graph = Graph::new(&scene, &findings);
    rank::explain(&scene, &graph, &mut findings);
    let (suspects, others) = rank::suspects(findings);

    let culprit = suspects.first().filter(|first| first.is_strong());
    let incident = culprit.and_then(story::incident);
    let focus = culprit.zip(incident).map(|(first, spell)| (first, spell.period));
    let symptom = focus.and_then(|focus| story::symptom(&scene, &graph, focus, &others));
    let seen_at = symptom.as_ref().map(|symptom| symptom.service);
    let calls = focus.map_or(Vec::new(), |focus| story::calls(&scene, &graph, focus, seen_at));
    let prelude = focus.map_or(Vec::new(), |focus| story::prelude(&scene, focus));
    let baseline = baseline(&scene, incident.map(|spell| spell.period));
    Comparison {
        at,
        stride: scene.traffic.stride,
        incident,
        baseline,
        symptom,
        prelude,
        suspects,
        calls,
        others,
    }
}

fn detect<'a>(scene: &Scene<'a>) -> Vec<Finding<'a>> {
    let detectors = [
        steps::detect,
        logs::detect,
        failures::failed_requests,
        failures::unanswered_calls,
        latency::self_time,
        durations::detect,
        retries::detect,
        silence::detect,
        events::detect,
        resources::detect,
    ];
    let mut findings: Vec<_> = detectors.iter().flat_map(|detect| detect(scene)).collect();
    findings.extend(latency::delays(scene, &findings));
    // A deploy long ago is nothing by itself, but may turn out to have started a leak.
    findings.retain(|finding| finding.severity() >= FAINTEST || finding.kind == Kind::Deploy);
    findings.sort_by(|a, b| b.severity().total_cmp(&a.severity()));
    findings.truncate(MOST_FINDINGS);
    redirect::redirect(scene, &mut findings);
    findings
}

fn baseline(scene: &Scene, incident: Option<TimeRange>) -> Vec<TimeRange> {
    let mut stretches: Vec<_> = scene.clock.coverage.stretches().collect();
    if stretches.is_empty() {
        stretches.extend(scene.index.period());
    }
    let outside = stretches.into_iter().flat_map(|stretch| match incident {
        Some(TimeRange { from, to }) => vec![
            TimeRange { to: from.min(stretch.to), ..stretch },
            TimeRange { from: to.max(stretch.from), ..stretch },
        ],
        None => vec![stretch],
    });
    // The last moments of the records are no recovery.
    outside.filter(|period| period.seconds() >= 15.0).collect()
}
