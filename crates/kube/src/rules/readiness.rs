//! What is desired is ready. These findings are symptoms: they say what shows, and not why.

use cairn_core::finding::{Impact, Rule};
use cairn_core::text::plural;

use super::fault::Fault;
use crate::object::{Detail, Pod};
use crate::pod::{self, Health, REPEATED};
use crate::state::State;
use crate::workload::Workload;
use crate::{list, text};

/// Time for a controller to create pods, where none was captured to tell by.
const START_SECONDS: u64 = 120;
/// Probe failures that are spread over longer than this are not those of a start.
const FLAPPING_SECONDS: u64 = 60;

pub fn check(state: &State) -> Vec<Fault> {
    state
        .workloads
        .iter()
        .filter_map(|workload| unready(workload).or_else(|| flapping(workload)))
        .collect()
}

fn unready(workload: &Workload) -> Option<Fault> {
    let own = &workload.reference;
    let is_bare = own.is("Pod");
    let failing = workload
        .pods_in(Health::Failing)
        .max_by_key(|pod| pod.restarts())
        .or(workload.pods_in(Health::Failed).find(|_| is_bare));
    let stalled = workload.object.and_then(|own| own.condition("Progressing", "False"));
    let lacks_pods = workload.is_short() && workload.pods_in(Health::Starting).next().is_none();
    let is_refused = workload
        .short_of_pods()
        .any(|controller| controller.condition("ReplicaFailure", "True").is_some());
    let is_new = workload.object.is_some_and(|own| own.is_younger_than(START_SECONDS));
    if failing.is_none() && stalled.is_none() && !(lacks_pods && (is_refused || !is_new)) {
        return None;
    }
    let counts = workload.ready().zip(workload.desired());
    let mut statement = match counts {
        Some((ready, desired)) if ready < desired => {
            format!("{own} has {ready} of {desired} replicas ready")
        }
        _ if stalled.is_some()
            || workload.children.iter().filter(|set| set.replicas.desired > Some(0)).count()
                > 1 =>
        {
            format!("the rollout of {own} is stalled")
        }
        _ => format!("{own} is failing"),
    };
    let (detail, message) = failing.map(symptom).unzip();
    statement.extend(detail.map(|detail| format!(": {detail}")));
    let value = counts.map_or("failing".into(), |(ready, desired)| format!("{ready}/{desired}"));
    let fault = workload.fault(Rule::Ready, "ready replicas", value, statement);
    let fault = fault.reported(
        message.flatten().or(stalled.and_then(|condition| condition["message"].as_str())),
    );
    // Without a failing pod to show for it, a few missing replicas may be a rollout or a scale-up.
    let shows_harm = match failing {
        Some(pod) => pod.health() == Health::Failing || pod.is_younger_than(3600),
        None => stalled.is_some() || is_refused || workload.impact() == Impact::Outage,
    };
    Some(fault.latent_unless(shows_harm))
}

/// What the pod shows, and the platform's words for it.
fn symptom(pod: Pod<'_>) -> (String, Option<&str>) {
    let warning = pod
        .object
        .warnings()
        .find(|event| event.reason != "BackOff")
        .map(|event| event.message.as_str());
    let Some(status) = pod.statuses().find(|status| !status.ready) else {
        let is_unmet = |name: &&String| {
            pod.pod_condition(name).is_none_or(|condition| condition.status != "True")
        };
        let gate = list(&pod.spec.readiness_gates)
            .iter()
            .map(|gate| &gate.condition_type)
            .find(is_unmet)
            .filter(|_| !pod.is_unscheduled());
        return match gate {
            Some(gate) => (format!("its readiness gate {gate} is not met"), None),
            None => (format!("pod {} is {} and not ready", pod.name(), pod.state()), warning),
        };
    };
    let is_init =
        list(&pod.status.init_container_statuses).iter().any(|init| init.name == status.name);
    let name = format!("{}{}", if is_init { "init " } else { "" }, pod::container_name(status));
    let restarts = plural(status.restart_count.unsigned_abs().into(), "restart");
    let is_running = status.state.as_ref().is_some_and(|state| state.running.is_some());
    match pod::last_end(status)
        .filter(|_| pod.detail > Detail::Row && (!is_running || status.restart_count > 1))
    {
        Some(end) => {
            let how = if end.exit_code == 0 {
                "ends at once with exit code 0".into()
            } else {
                format!("crashes with exit code {}", end.exit_code)
            };
            (
                format!("{name} {how} ({}, {restarts})", pod.state()),
                Some(text(&end.message)).filter(|words| !words.is_empty()).or(warning),
            )
        }
        None if is_running && is_init => (format!("{name} does not finish"), warning),
        None if is_running => (format!("{name} runs but fails its readiness probe"), warning),
        None if status.restart_count > 0 => {
            (format!("{name} is in {} ({restarts})", pod.state()), warning)
        }
        None => (format!("{name} is in {}", pod.state()), warning),
    }
}

/// Ready at the moment of the capture, but its probes keep failing.
fn flapping(workload: &Workload) -> Option<Fault> {
    let mut failures = workload
        .pods_in(Health::Ready)
        .flat_map(|pod| pod.object.warnings())
        .filter(|event| event.reason == "Unhealthy");
    let event = failures.find(|event| {
        let span =
            event.first_age.zip(event.last_age).map(|(first, last)| first.saturating_sub(last));
        event.count >= REPEATED
            && event.is_within(FLAPPING_SECONDS)
            && span > Some(FLAPPING_SECONDS)
    })?;
    let statement = format!(
        "{} is ready now, but its probe has failed {} times",
        workload.reference, event.count
    );
    Some(
        workload
            .fault(Rule::Ready, "probe failures", event.count, statement)
            .reported(event.message.as_str())
            .impact(Impact::Latent),
    )
}
