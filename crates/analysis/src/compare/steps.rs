//! Steps that requests used to take and now skip.
//!
//! An early return or a swallowed exception logs nothing and fails nothing. All that shows is that
//! a log statement, an inner span or a call that nearly every request had is missing.

use std::collections::{BTreeMap, BTreeSet};

use super::clock::{Coverage, shifted};
use super::finding::{Finding, Kind};
use super::scan::Episode;
use super::scene::{Scene, part};
use super::stats::ramp;
use super::traffic::{Request, RequestId};
use super::words;
use crate::quantile::median;
use cairn_core::facts::Signal;
use cairn_telemetry::index::{Entry, ServiceId, TemplateId};

/// A step that fewer requests ever took cannot be called usual.
const FEWEST_TAKEN: usize = 3;
/// Nor can one that so small a share took. This also bounds the work for each endpoint.
const RAREST_TAKEN: f64 = 0.02;
/// The order of lines can also change with timing, so it says less than a line that is missing.
const SEQUENCE: f64 = 0.85;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    Span(TemplateId),
    Log(TemplateId),
    Call(ServiceId),
    /// One line right after another. Two statements with like words share a template, and then
    /// only this shows that one of them is gone.
    Sequence(TemplateId, TemplateId),
}

pub fn detect<'a>(scene: &Scene<'a>) -> Vec<Finding<'a>> {
    let logged = Coverage::of(scene.index, &[Signal::Logs]);
    let endpoints = scene.traffic.endpoints.iter();
    // A warning may be a request's first or last line, but says nothing of what was asked.
    let endpoints = endpoints.filter(|&(&endpoint, _)| {
        let template = scene.index.template(endpoint);
        template.signal == Signal::Traces || !words::is_alarming(template)
    });
    endpoints.filter_map(|(&endpoint, ids)| lost_step(scene, &logged, endpoint, ids)).collect()
}

fn lost_step<'a>(
    scene: &Scene<'a>,
    logged: &Coverage,
    endpoint: TemplateId,
    ids: &[RequestId],
) -> Option<Finding<'a>> {
    let requests = &scene.traffic.requests;
    let ids: Vec<_> = ids.iter().copied().filter(|&id| !is_cut_off(&requests[id])).collect();
    let mut taken = BTreeMap::<Step, BTreeSet<RequestId>>::new();
    for &id in &ids {
        for step in steps(&requests[id]) {
            taken.entry(step).or_default().insert(id);
        }
    }
    let fewest = FEWEST_TAKEN.max((ids.len() as f64 * RAREST_TAKEN) as usize);
    let usual = taken.iter().filter(|&(&step, takers)| {
        (fewest..ids.len()).contains(&takers.len()) && !is_error(scene, step)
    });
    let service = scene.index.template(endpoint).service;
    let findings = usual.filter_map(|(&step, takers)| {
        let could_take = |id: &RequestId| match step {
            Step::Span(_) | Step::Call(_) => true,
            // Where the export of logs begins or ends, requests lose their lines to the cut.
            _ if !is_logged(logged, &requests[*id]) => false,
            Step::Log(_) => true,
            // A request with neither line went down another branch.
            Step::Sequence(first, second) => {
                [first, second].iter().any(|&line| taken[&Step::Log(line)].contains(id))
            }
        };
        let trials: Vec<_> = ids.iter().copied().filter(could_take).collect();
        let episode = scene.episode(&trials, |id| !takers.contains(&id))?;
        (size(step, &episode) > 0.0 && !does_more(scene, &trials, &episode)).then(|| {
            let text = describe(scene, endpoint, step, &episode);
            let finding = scene.finding((Kind::LostStep, service), &episode, |n| trials[n], text);
            Finding { weight: finding.weight * size(step, &episode), ..finding }
        })
    });
    findings.max_by(|a, b| a.severity().total_cmp(&b.severity()))
}

/// A request that ends in an exception skips the rest of its steps, but says so. It is left to
/// the detectors of errors, and must not blur what is usual for the others.
fn is_cut_off(request: &Request) -> bool {
    let is_loud =
        |entry: &Entry| entry.failed() && (entry.is_span() || entry.error_type().is_some());
    request.records.iter().any(is_loud)
}

fn is_logged(logged: &Coverage, request: &Request) -> bool {
    let end = shifted(request.time, request.first().millis() / 1e3 + 1.0);
    logged.stretch_at(shifted(request.time, -1.0)).is_some_and(|stretch| stretch.contains(end))
}

fn steps(request: &Request) -> impl Iterator<Item = Step> {
    let (spans, mut logs): (Vec<Entry>, Vec<_>) =
        request.records.iter().partition(|entry| entry.is_span());
    logs.sort_by_key(|entry| entry.order());
    let id = |entry: &Entry| entry.template().id;
    let mut steps: Vec<_> = spans.iter().map(id).map(Step::Span).collect();
    steps.extend(logs.iter().map(id).map(Step::Log));
    // Lines without spans may hold several visits of one trace, whose order means nothing.
    let pairs = logs.windows(2).filter(|pair| id(&pair[1]) != id(&request.first()));
    steps.extend(pairs.map(|pair| Step::Sequence(id(&pair[0]), id(&pair[1]))));
    steps.into_iter().chain(request.callees().map(Step::Call))
}

/// An error, or the handling of one. When that stops, it is a recovery.
fn is_error(scene: &Scene, step: Step) -> bool {
    let is_error = |id| words::is_alarming(scene.index.template(id));
    match step {
        Step::Span(id) | Step::Log(id) => is_error(id),
        Step::Sequence(first, second) => is_error(first) || is_error(second),
        Step::Call(_) => false,
    }
}

/// Requests that reach more services than before took another way, and were not cut short.
fn does_more(scene: &Scene, ids: &[RequestId], episode: &Episode) -> bool {
    let reach =
        |id: RequestId| BTreeSet::from_iter(scene.traffic.requests[id].callees()).len() as f64;
    median(episode.hits.iter().map(|&n| reach(ids[n])))
        > median(episode.baseline(ids).map(|&id| reach(id)))
}

/// A branch that depends on the input comes and goes with the mix of requests. Only a step that
/// nearly all took before, and that most skip now, marks a change in the service.
fn size(step: Step, episode: &Episode) -> f64 {
    let sort = if matches!(step, Step::Sequence(..)) { SEQUENCE } else { 1.0 };
    let usual = ramp(1.0 - episode.outside.rate(), (0.85, 0.0), (0.98, 1.0));
    sort * usual * ramp(episode.inside.rate(), (0.15, 0.0), (0.9, 1.0))
}

fn describe(scene: &Scene, endpoint: TemplateId, step: Step, episode: &Episode) -> String {
    let step = match step {
        Step::Span(id) => format!("the span \"{}\"", scene.wording(id)),
        Step::Log(id) => format!("the log line \"{}\"", scene.wording(id)),
        Step::Call(callee) => format!("the call to {}", scene.name(callee)),
        Step::Sequence(first, second) if first == second => {
            format!("the second of two log lines \"{}\"", scene.wording(second))
        }
        Step::Sequence(first, second) => {
            format!("the log line \"{}\" after {first}", scene.wording(second))
        }
    };
    let (inside, outside) = (episode.inside, episode.outside);
    format!(
        "{} requests skip {step}, which {} had in the baseline, in {}",
        part(inside.hits, inside.trials),
        part(outside.misses(), outside.trials),
        scene.wording(endpoint),
    )
}
