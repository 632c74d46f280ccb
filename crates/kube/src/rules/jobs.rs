//! A Job completes, and a CronJob starts its Jobs. Only a CronJob's latest run counts.

use cairn_core::finding::Rule;
use serde_json::json;

use super::fault::{Fault, patch};
use crate::Fields;
use crate::object::{Object, Pod};
use crate::pod::{self, Health};
use crate::state::State;
use crate::workload::Workload;

/// A one-off Job that failed longer ago than this is history.
const RECENT_SECONDS: u64 = 86_400;

pub fn check(state: &State) -> Vec<Fault> {
    let batch = state.workloads.iter().filter(|workload| workload.is_batch());
    batch.flat_map(|workload| [failed(workload), not_started(workload)]).flatten().collect()
}

/// A CronJob names its Jobs after their scheduled time.
fn latest<'a>(workload: &Workload<'a>) -> Option<&'a Object> {
    workload.children.last().copied().or(workload.object.filter(|own| own.kind() == "Job"))
}

fn is_current(workload: &Workload, job: &Object) -> bool {
    workload.reference.is("CronJob") || job.age.is_none_or(|age| age.seconds < RECENT_SECONDS)
}

/// Whether this pod belongs to a run that failed and still matters.
pub fn has_failed(workload: &Workload, pod: Pod) -> bool {
    latest(workload).is_some_and(|job| {
        job.condition("Complete", "True").is_none()
            && is_current(workload, job)
            && pod.owner.as_ref().is_some_and(|owner| owner.1 == job.name())
    })
}

fn failed(workload: &Workload) -> Option<Fault> {
    let job = latest(workload)?;
    let failure = job.condition("Failed", "True")?;
    let mut pods = workload.pods_in(Health::Failed).filter(|pod| has_failed(workload, *pod));
    let end = pods
        .find_map(|pod| pod.statuses().filter_map(pod::last_end).find(|end| end.exit_code != 0));
    let (rule, field, why) = match failure["reason"].text() {
        "DeadlineExceeded" => {
            (Rule::Fits, "activeDeadlineSeconds", "it ran past its activeDeadlineSeconds".into())
        }
        _ => (
            Rule::Ready,
            "backoffLimit",
            format!(
                "its pods failed{} until its backoff limit was reached",
                end.map(|end| format!(" with exit code {}", end.exit_code)).unwrap_or_default()
            ),
        ),
    };
    let fault = workload.fault(
        rule,
        field,
        failure["reason"].text(),
        format!("{} failed: {why}", job.reference),
    );
    Some(
        fault
            .reported(end.and_then(|end| end.message.as_deref()).or(failure["message"].as_str()))
            .latent_unless(is_current(workload, job)),
    )
}

fn not_started(workload: &Workload) -> Option<Fault> {
    let own = workload.object?;
    if own.field("/spec/suspend") == true {
        let resume = patch(&own.reference, "merge", &json!({ "spec": { "suspend": false } }));
        let statement = format!("{} is suspended, so it does not run", own.reference);
        return Some(own.fault(Rule::Operates, "spec.suspend", true, statement).fix(resume));
    }
    let reasons = [
        "FailedCreate",
        "TooManyMissedTimes",
        "MissSchedule",
        "UnparseableSchedule",
        "InvalidSchedule",
        "UnknownTimeZone",
        "JobAlreadyActive",
    ];
    let event = own
        .events
        .last()
        .filter(|event| own.kind() == "CronJob" && reasons.contains(&event.reason.as_str()))?;
    let schedule = own.field("/spec/schedule").text();
    let statement = format!(
        "{} does not start its Jobs on its schedule {schedule} ({})",
        own.reference, event.reason
    );
    Some(
        workload
            .fault(Rule::Operates, "spec.schedule", schedule, statement)
            .reported(event.message.as_str())
            .latent_unless(event.warning),
    )
}
