//! Requests that call a service more often than they used to.
//!
//! Retries multiply the load on a callee that is already struggling. They usually answer trouble
//! further down, so they weigh little alone; but they belong in the story.

use std::collections::BTreeMap;

use super::finding::{Finding, Kind};
use super::scene::{Scene, part};
use super::stats::ramp;
use super::traffic::RequestId;
use crate::quantile::median;
use cairn_telemetry::index::ServiceId;

const WEIGHT: f64 = 0.45;

pub fn detect<'a>(scene: &Scene<'a>) -> Vec<Finding<'a>> {
    let mut findings = Vec::new();
    for ids in scene.traffic.endpoints.values() {
        let mut calls = BTreeMap::<ServiceId, BTreeMap<RequestId, usize>>::new();
        for &id in ids {
            for callee in scene.traffic.requests[id].callees() {
                *calls.entry(callee).or_default().entry(id).or_default() += 1;
            }
        }
        findings.extend(calls.iter().filter_map(|(&callee, calls)| repeated(scene, callee, calls)));
    }
    findings
}

fn repeated<'a>(
    scene: &Scene<'a>,
    callee: ServiceId,
    calls: &BTreeMap<RequestId, usize>,
) -> Option<Finding<'a>> {
    let mut ids: Vec<_> = calls.keys().copied().collect();
    ids.sort_by_key(|&id| scene.traffic.requests[id].time);
    let usual = *calls.values().min()?;
    let episode = scene.episode(&ids, |id| calls[&id] >= 2 * usual)?;
    // A loop over a list also varies its calls, but it always did.
    let size = ramp(episode.novelty(), (0.8, 0.0), (0.97, 1.0));
    let now = median(episode.hits.iter().map(|&n| calls[&ids[n]] as f64));
    let text = format!(
        "{} requests call {} {now} times (baseline {usual})",
        part(episode.inside.hits, episode.inside.trials),
        scene.name(callee),
    );
    let caller = scene.traffic.requests[*ids.first()?].service;
    let mut finding = scene.finding((Kind::Retries, caller), &episode, |n| ids[n], text);
    finding.weight *= WEIGHT * size;
    finding.link = Some((caller, callee));
    Some(finding)
}
