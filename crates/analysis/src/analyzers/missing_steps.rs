//! Steps that requests used to take and now skip.
//!
//! An early return or a swallowed exception logs nothing and fails nothing. All that shows is that
//! a log statement, an inner span or a call that nearly every request had is missing.

use std::collections::{BTreeMap, BTreeSet};

use cairn_core::facts::Signal;
use cairn_core::finding::{self, Problem, ProblemKind};
use cairn_core::time::TimeRange;
use cairn_telemetry::index::{Entry, ServiceId, TemplateId};

use super::{Observation, Role};
use crate::detect::{Coverage, Episode};
use crate::evidence::traffic::{Request, RequestId};
use crate::evidence::{Evidence, vocabulary};
use crate::quantile::median;
use crate::thresholds::{FEW, MOMENT, NEAR, SAME_TIME, SKIPPING, STRONG, USUAL_STEP};

/// Steps that a smaller share of the requests took are not tested, which bounds the work.
const RAREST_TAKEN: f64 = 0.02;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    Span(TemplateId),
    Line(TemplateId),
    Call(ServiceId),
    /// One line right after another. Two statements with like words share a template, and then
    /// only this shows that one of them is gone.
    Sequence(TemplateId, TemplateId),
}

pub fn analyze<'a>(evidence: &Evidence<'a>, earlier: &[Observation<'a>]) -> Vec<Observation<'a>> {
    let logged = Coverage::of(evidence.index, &[Signal::Logs]);
    // A warning may be a request's first or last line, but says nothing of what was asked.
    let endpoints = evidence.traffic.endpoints.iter().filter(|&(&endpoint, _)| {
        let template = evidence.index.template(endpoint);
        template.signal == Signal::Traces || !vocabulary::is_alarming(template)
    });
    let found =
        endpoints.filter_map(|(&endpoint, ids)| missing_step(evidence, &logged, endpoint, ids));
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
    ids: &[RequestId],
) -> Option<Observation<'a>> {
    let (requests, timeline) = (&evidence.traffic.requests, &evidence.timeline);
    let ids: Vec<_> = ids.iter().copied().filter(|&id| !ends_in_an_error(&requests[id])).collect();
    let mut taken = BTreeMap::<Step, BTreeSet<RequestId>>::new();
    for &id in &ids {
        for step in steps(&requests[id]) {
            taken.entry(step).or_default().insert(id);
        }
    }
    let fewest = FEW.max((ids.len() as f64 * RAREST_TAKEN) as usize);
    let usual = taken.iter().filter(|&(&step, takers)| {
        (fewest..ids.len()).contains(&takers.len()) && !is_error(evidence, step)
    });
    // The service's own log may start later, or end earlier, than those of the others.
    let lines =
        evidence.index.templates_of(Signal::Logs, Some(evidence.index.template(endpoint).service));
    let written = lines
        .filter_map(|line| evidence.index.entries(line.id).timed().period())
        .reduce(TimeRange::join);
    let is_written = |request: &Request| written.is_some_and(|range| range.contains(request.time));
    let found = usual.filter_map(|(&step, takers)| {
        let could_take = |id: &RequestId| match step {
            Step::Span(_) | Step::Call(_) => true,
            // Where the export of logs begins or ends, requests lose their lines to the cut.
            _ if !is_written(&requests[*id]) || !is_logged(evidence, logged, &requests[*id]) => {
                false
            }
            Step::Line(_) => true,
            // A request with neither line went down another branch.
            Step::Sequence(first, second) => {
                [first, second].iter().any(|&line| taken[&Step::Line(line)].contains(id))
            }
        };
        let trials: Vec<_> = ids.iter().copied().filter(could_take).collect();
        let episode = evidence.traffic.episode(timeline, &trials, |id| !takers.contains(&id))?;
        let size = size(step, &episode) * timeline.persistence(episode.interval);
        (size > 0.0 && !does_more(evidence, &trials, &episode)).then(|| {
            let (operation, seen) = (evidence.wording(endpoint), evidence.occurrences(&episode));
            let problem = Problem::MissingStep { operation, step: describe(evidence, step), seen };
            let entity = evidence.entity(evidence.index.template(endpoint).service);
            Observation::of_episode(evidence, (entity, problem), (&episode, size), |n| trials[n])
        })
    });
    found.max_by(|a, b| a.severity().total_cmp(&b.severity()))
}

/// Such a request skips the rest of its steps, but says so. It is left to the analyzers of errors,
/// and must not blur what is usual for the others.
fn ends_in_an_error(request: &Request) -> bool {
    let is_loud =
        |entry: &Entry| entry.failed() && (entry.is_span() || entry.error_type().is_some());
    request.records.iter().any(is_loud)
}

fn is_logged(evidence: &Evidence, logged: &Coverage, request: &Request) -> bool {
    let margin = MOMENT / 2.0;
    let end = request.time.plus(request.first().millis() / 1e3 + margin);
    logged.range_at(request.time.plus(-margin)).is_some_and(|range| range.contains(end))
        && !evidence.index.unread(request.service).any(|unread| unread.contains(end))
}

/// Whether a request takes the step that a finding describes.
pub fn takes_step(evidence: &Evidence, request: &Request, step: &finding::Step) -> bool {
    steps(request).any(|own| describe(evidence, own) == *step)
}

fn steps(request: &Request) -> impl Iterator<Item = Step> {
    let (spans, mut lines): (Vec<Entry>, Vec<_>) =
        request.records.iter().partition(|entry| entry.is_span());
    lines.sort_by_key(|entry| entry.order());
    let id = |entry: &Entry| entry.template().id;
    let mut steps: Vec<_> = spans.iter().map(id).map(Step::Span).collect();
    steps.extend(lines.iter().map(id).map(Step::Line));
    // Lines without spans may hold several visits of one trace, whose order means nothing.
    let pairs = lines.windows(2).filter(|pair| id(&pair[1]) != id(&request.first()));
    steps.extend(pairs.map(|pair| Step::Sequence(id(&pair[0]), id(&pair[1]))));
    steps.into_iter().chain(request.callees().map(Step::Call))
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
fn does_more(evidence: &Evidence, ids: &[RequestId], episode: &Episode) -> bool {
    let reach =
        |id: RequestId| BTreeSet::from_iter(evidence.traffic.requests[id].callees()).len() as f64;
    median(episode.hits.iter().map(|&n| reach(ids[n])))
        > median(ids[..episode.baseline.trials].iter().map(|&id| reach(id)))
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
