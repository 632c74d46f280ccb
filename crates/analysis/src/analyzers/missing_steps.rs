//! Steps that requests used to take and now skip.
//!
//! An early return or a swallowed exception logs nothing and fails nothing. All that shows is that
//! a log statement, an inner span or a call that nearly every request had is missing.

use std::cell::LazyCell;
use std::collections::BTreeMap;

use cairn_core::facts::Signal;
use cairn_core::finding::{self, Problem, ProblemKind};
use cairn_core::time::TimeRange;
use cairn_telemetry::index::traffic::{Route, Step, Timing, Trial, Trials};
use cairn_telemetry::index::{ServiceId, TemplateId};
use rayon::prelude::*;

use super::{Observation, Role};
use crate::detect::{self, Coverage, Episode};
use crate::evidence::{Evidence, vocabulary};
use crate::quantile::median_of_counts;
use crate::thresholds::{FEW, MOMENT, NEAR, SAME_TIME, SKIPPING, STRONG, USUAL_STEP};

/// Steps that a smaller share of the requests took are not tested, which bounds the work.
const RAREST_TAKEN: f64 = 0.02;

pub fn analyze<'a>(evidence: &Evidence<'a>, earlier: &[Observation<'a>]) -> Vec<Observation<'a>> {
    let logged = Coverage::of(evidence.index, &[Signal::Logs]);
    // A warning may be a request's first or last line, but says nothing of what was asked.
    let endpoints = evidence.traffic.requests.par_iter().filter(|&(&endpoint, _)| {
        let template = evidence.index.template(endpoint);
        template.signal == Signal::Traces || !vocabulary::is_alarming(template)
    });
    let found = endpoints
        .filter_map(|(&endpoint, all)| missing_step(evidence, &logged, endpoint, &all.trials()));
    // A new version may well do its work in other steps.
    let found = found.map(|found| {
        let is_new_version = earlier.iter().any(|change| {
            (change.kind(), change.entity()) == (ProblemKind::Changed, found.entity())
                && change.lead_over(&found).is_some_and(|lead| (-SAME_TIME..=NEAR).contains(&lead))
        });
        Observation { role: if is_new_version { Role::Fault } else { found.role }, ..found }
    });
    found.collect()
}

fn missing_step<'a>(
    evidence: &Evidence<'a>,
    logged: &Coverage,
    endpoint: TemplateId,
    requests: &Trials<'_, Route>,
) -> Option<Observation<'a>> {
    let timeline = &evidence.timeline;
    // A request that ends in an error skips the rest of its steps, but says so. It is left to the
    // analyzers of errors, and must not blur what is usual for the others.
    let requests = requests.filter(|route| !route.ends_in_an_error);
    let mut taken = BTreeMap::<Step, usize>::new();
    for (route, count) in requests.labels() {
        route.steps.iter().for_each(|&step| *taken.entry(step).or_default() += count);
    }
    let fewest = FEW.max((requests.len() as f64 * RAREST_TAKEN) as usize);
    let usual = taken.iter().filter(|&(&step, takers)| {
        (fewest..requests.len()).contains(takers) && !is_error(evidence, step)
    });
    let service = evidence.index.template(endpoint).service;
    // Where the export of logs begins or ends, requests lose their lines to the cut.
    let with_logs = LazyCell::new(|| {
        // The service's own log may start later, or end earlier, than those of the others.
        let lines = evidence.index.templates_of(Signal::Logs, Some(service));
        let written = lines.filter_map(|line| evidence.index.entries(line.id).period());
        let written = requests.within(written.reduce(TimeRange::join)?);
        Some(written.filter_each(|request| is_logged(evidence, logged, service, request)))
    });
    let found = usual.filter_map(|(&step, _)| {
        let branching;
        let trials = match step {
            Step::Span(_) | Step::Call(_) => &requests,
            Step::Line(_) => with_logs.as_ref()?,
            // A request with neither line went down another branch.
            Step::Sequence(first, second) => {
                let takes_one = |route: &Route| {
                    [first, second].iter().any(|&line| route.takes(Step::Line(line)))
                };
                branching = with_logs.as_ref()?.filter(takes_one);
                &branching
            }
        };
        let episode = detect::episode(timeline, trials, |route| !route.takes(step))?;
        let size = size(step, &episode) * timeline.persistence(episode.interval);
        (size > 0.0 && !does_more(trials, step, &episode)).then(|| {
            let (operation, seen) = (evidence.wording(endpoint), evidence.occurrences(&episode));
            let problem = Problem::MissingStep { operation, step: describe(evidence, step), seen };
            let entity = evidence.entity(service);
            Observation::of_episode(evidence, (entity, problem), (&episode, size))
        })
    });
    found.max_by(|a, b| a.severity().total_cmp(&b.severity()))
}

fn is_logged(evidence: &Evidence, logged: &Coverage, service: ServiceId, request: &Trial) -> bool {
    let margin = MOMENT / 2.0;
    let end = request.time.plus(request.millis(Timing::Whole) / 1e3 + margin);
    logged.range_at(request.time.plus(-margin)).is_some_and(|range| range.contains(end))
        && !evidence.index.unread(service).any(|unread| unread.contains(end))
}

/// Whether a route has the step that a finding describes.
pub fn takes_step(evidence: &Evidence, route: &Route, step: &finding::Step) -> bool {
    route.steps.iter().any(|&own| describe(evidence, own) == *step)
}

/// An error, or the handling of one. When that stops, it is a recovery.
fn is_error(evidence: &Evidence, step: Step) -> bool {
    let is_error = |id| vocabulary::is_alarming(evidence.index.template(id));
    match step {
        Step::Span(id) | Step::Line(id) => is_error(id),
        Step::Sequence(first, second) => is_error(first) || is_error(second),
        Step::Call(_) => false,
    }
}

/// Requests that reach more services than before took another way, and were not cut short.
fn does_more(requests: &Trials<'_, Route>, step: Step, episode: &Episode) -> bool {
    let reach = |requests: Trials<'_, Route>| {
        let services = |route: &Route| route.callees.chunk_by(PartialEq::eq).count() as u64;
        median_of_counts(requests.labels().map(|(route, count)| (services(route), count)))
    };
    reach(requests.at(episode.positions()).filter(|route| !route.takes(step)))
        > reach(requests.at(0..episode.baseline.trials))
}

/// A branch that depends on the input comes and goes with the mix of requests. Only a step that
/// nearly all took before, and that most skip now, marks a change in the service.
fn size(step: Step, episode: &Episode) -> f64 {
    // The order of lines can also change with timing.
    let sort = if matches!(step, Step::Sequence(..)) { STRONG } else { 1.0 };
    sort * USUAL_STEP.of(1.0 - episode.baseline.rate()) * SKIPPING.of(episode.during.rate())
}

fn describe(evidence: &Evidence, step: Step) -> finding::Step {
    match step {
        Step::Span(id) => finding::Step::Span(evidence.wording(id)),
        Step::Line(id) => finding::Step::Line(evidence.wording(id)),
        Step::Call(callee) => finding::Step::Call(evidence.entity(callee).to_string()),
        Step::Sequence(after, line) => finding::Step::LineAfter {
            line: evidence.wording(line),
            after: evidence.wording(after),
        },
    }
}
