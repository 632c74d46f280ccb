//! What each kind of sign means in plain words, and what a person should check next.

use std::collections::BTreeSet;

use super::case::Suspect;
use cairn_analysis::compare::Kind;
use cairn_analysis::view::changes::Line;

/// When signs of several kinds agree, the one that lies deepest in the chain of events names the
/// fault: a full CPU is why requests are slow, and not the reverse.
const DEEPEST_FIRST: [Kind; 18] = [
    Kind::Memory,
    Kind::Disk,
    Kind::Cpu,
    Kind::Unreachable,
    Kind::Failures,
    Kind::Errors,
    Kind::Restart,
    Kind::Resource,
    Kind::SelfTime,
    Kind::Delay,
    Kind::Slow,
    Kind::LostStep,
    Kind::Silence,
    Kind::Blamed,
    Kind::Retries,
    Kind::Deploy,
    Kind::Metric,
    Kind::NewStep,
];
/// Only the strongest signs may name the fault.
const TELLING: usize = 3;

fn kinds(suspect: &Suspect) -> impl Iterator<Item = Kind> {
    let shown: Vec<_> = suspect.signs.iter().take(TELLING).filter_map(Line::kind).collect();
    DEEPEST_FIRST.into_iter().filter(move |kind| shown.contains(kind))
}

/// Completes a sentence that starts with the service.
pub fn diagnosis(suspect: &Suspect) -> &'static str {
    match kinds(suspect).next() {
        Some(Kind::Memory) => "uses far more memory than it did",
        Some(Kind::Disk) => "uses its disk far more than it did",
        Some(Kind::Cpu) => "is short of CPU",
        Some(Kind::Unreachable) => "does not answer its callers",
        Some(Kind::Failures) => "is where requests start to fail",
        Some(Kind::Errors) => "reports errors of its own",
        Some(Kind::Restart) => "was stopped or restarted",
        Some(Kind::Resource) => "is using up a resource, or falls behind its work",
        Some(Kind::SelfTime) => "is slow in its own work",
        Some(Kind::Slow) => "has slowed down, or waits for something that logs nothing",
        Some(Kind::Delay) => "has a delay on its calls, in the network or in a queue",
        Some(Kind::LostStep) => {
            "skips part of its usual work, as after an early return or a swallowed exception"
        }
        Some(Kind::Silence) => "has gone silent",
        Some(Kind::Blamed) => "is what its callers' errors point to",
        Some(Kind::Retries) => "multiplies its calls by retrying",
        Some(Kind::Deploy | Kind::Metric | Kind::NewStep) | None => "behaves differently",
    }
}

pub fn advice(suspect: &Suspect) -> Vec<String> {
    let triggers =
        [Kind::Deploy, Kind::Restart].into_iter().filter(|&kind| suspect.sign(&[kind]).is_some());
    let kinds = triggers.chain(kinds(suspect));
    let mut given = BTreeSet::new();
    kinds
        .map(|kind| check(kind, &suspect.service))
        .filter(|check| given.insert(check.clone()))
        .take(TELLING)
        .collect()
}

fn check(kind: Kind, service: &str) -> String {
    match kind {
        Kind::Memory => format!("Take a heap profile of {service} before it is next restarted."),
        Kind::Cpu => format!(
            "Check the CPU limit and throttling of {service}, and what else runs on its node."
        ),
        Kind::Unreachable | Kind::Silence | Kind::Blamed => {
            format!("Check that {service} is running, ready and reachable from its callers.")
        }
        Kind::Failures | Kind::Errors => {
            format!("Read the first errors of {service} in full, and what it logged just before.")
        }
        Kind::Restart => {
            format!("Find out who or what stopped {service}: its exit code, probes and last lines.")
        }
        Kind::Disk => format!("Find what {service} reads or writes, and how full its volumes are."),
        Kind::Slow => {
            format!("Time the work and the calls of {service}: its logs give only the sum.")
        }
        Kind::Resource => {
            format!("Compare what {service} holds open or has queued with its limits.")
        }
        Kind::SelfTime => format!("Profile {service}: look for a lock, a slow query or a pause."),
        Kind::Delay => format!(
            "Check the network path of {service}: its node, sidecar, packet loss and accept queue."
        ),
        Kind::LostStep => format!(
            "Read the code of {service} just before the skipped step, and what changed there."
        ),
        Kind::Retries => format!("Check the retry limits and back-off of {service}."),
        Kind::Deploy => {
            format!("Review the last change to {service}, and consider rolling it back.")
        }
        Kind::Metric | Kind::NewStep => format!("Ask the owners of {service} what changed."),
    }
}

/// With a full stop. The first letter stays, since it may belong to a name.
pub fn sentence(text: &str) -> String {
    format!("{}.", text.trim_end_matches('.'))
}
