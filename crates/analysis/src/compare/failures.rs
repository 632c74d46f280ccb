//! Spans that fail: requests that end in an error, and calls that the callee never answers.

use super::finding::{Finding, Kind};
use super::scan::{self, Episode};
use super::scene::{Scene, part};
use super::stats::{log_ramp, ramp};
use cairn_telemetry::index::Entry;

pub fn failed_requests<'a>(scene: &Scene<'a>) -> Vec<Finding<'a>> {
    let requests = &scene.traffic.requests;
    let failure = |id: usize| {
        requests[id].records.iter().copied().find(|entry| entry.is_span() && entry.failed())
    };
    let findings = scene.traffic.endpoints.iter().filter_map(|(&endpoint, ids)| {
        let episode = scene.episode(ids, |id| failure(id).is_some())?;
        let text =
            format!("{} in {}", describe("requests fail", &episode), scene.wording(endpoint));
        let subject = (Kind::Failures, scene.index.template(endpoint).service);
        let finding = scene.finding(subject, &episode, |n| ids[n], text);
        let example = finding.witnesses.first().and_then(|&id| failure(id));
        Some(weighed(scene, finding, &episode, example))
    });
    findings.collect()
}

/// Calls that fail although no request fails in the callee: it cannot be reached, or answers too
/// late. The callee may have recorded nothing at all, and is to blame all the same.
pub fn unanswered_calls<'a>(scene: &Scene<'a>) -> Vec<Finding<'a>> {
    let requests = &scene.traffic.requests;
    let findings = scene.traffic.hops.iter().filter_map(|(&link, hops)| {
        let times: Vec<_> = hops.iter().map(|hop| hop.time).collect();
        let relayed = |n: usize| hops[n].to.is_some_and(|id| requests[id].first().failed());
        let hits: Vec<_> = (0..hops.len()).filter(|&n| hops[n].failed && !relayed(n)).collect();
        let episode = scan::episode(&scene.clock, &times, &hits)?;
        let (caller, callee) = (scene.name(link.0), scene.name(link.1));
        let text = describe(&format!("calls from {caller} to {callee} fail"), &episode);
        let answer = |n: usize| hops[n].to.unwrap_or(hops[n].from);
        let mut finding = scene.finding((Kind::Unreachable, link.1), &episode, answer, text);
        finding.link = Some(link);
        let example = episode.hits.first().map(|&n| hops[n].span);
        Some(weighed(scene, finding, &episode, example))
    });
    findings.collect()
}

fn weighed<'a>(
    scene: &Scene,
    finding: Finding<'a>,
    episode: &Episode,
    example: Option<Entry<'a>>,
) -> Finding<'a> {
    let error_type = example.and_then(|span| span.error_type().map(str::to_owned));
    Finding { weight: weight(scene, episode), example, error_type, ..finding }
}

/// The weight of an episode of errors. A small share of a busy service is still many users, and
/// many errors matter even if they were over in a moment.
pub fn weight(scene: &Scene, episode: &Episode) -> f64 {
    let many = many(episode.inside.hits);
    ramp(episode.inside.rate(), (0.0, 0.3), (0.8, 1.0)).max(many)
        * ramp(episode.novelty(), (0.5, 0.0), (0.95, 1.0))
        * scene.clock.persistence(episode.spell).max(0.8 * many)
        * scene.clock.timeliness(episode.spell)
}

/// From 0 to 1: whether this many errors are more than a stray few.
pub fn many(errors: usize) -> f64 {
    log_ramp(errors as f64, (4.0, 0.0), (30.0, 1.0))
}

/// `12 of 30 <what> (baseline 0 of 200)`
pub fn describe(what: &str, episode: &Episode) -> String {
    let [inside, outside] = [episode.inside, episode.outside].map(|n| part(n.hits, n.trials));
    format!("{inside} {what} (baseline {outside})")
}
