//! A workload that is needed has replicas, can roll out, and can be scaled and disrupted.

use cairn_core::finding::{Impact, Rule};
use serde_json::Value;

use super::control_plane::{self, Component};
use super::fault::{Fault, kubectl, names};
use crate::Fields;
use crate::object::Object;
use crate::state::State;
use crate::workload::Workload;

pub fn check(state: &State) -> Vec<Fault> {
    let mut faults = Vec::new();
    for service in state.services() {
        let backends = state.backends(service);
        if backends.iter().all(|backend| backend.desired() == Some(0)) {
            faults.extend(
                backends.into_iter().map(|backend| scaled_to_zero(state, backend, Some(&service))),
            );
        }
    }
    for workload in state.workloads {
        let is_idle = workload.desired() == Some(0) && workload.object.is_some_and(Object::is_live);
        faults.extend(is_idle.then(|| scaled_to_zero(state, workload, None)));
        faults.extend(paused(workload));
    }
    faults.extend(
        state.store.all("HorizontalPodAutoscaler").iter().filter_map(|own| autoscaler(state, own)),
    );
    faults
        .extend(state.store.all("PodDisruptionBudget").iter().filter_map(|own| budget(state, own)));
    faults
}

/// It is an outage only if something shows that the workload is still wanted.
fn scaled_to_zero(state: &State, workload: &Workload, service: Option<&Object>) -> Fault {
    let own = &workload.reference;
    let callers = service.map(|service| state.users(&service.reference)).unwrap_or_default();
    let manifest =
        workload.object.and_then(|own| serde_json::from_str::<Value>(own.manifest.as_ref()?).ok());
    let declared = manifest
        .map(|manifest| manifest["spec"]["replicas"].as_i64().unwrap_or(1))
        .filter(|&count| count > 0 && !own.is("DaemonSet"));
    let mut statement = match own.is("DaemonSet") {
        true => format!(
            "{own} has 0 replicas: its node selector, affinity and tolerations match no node"
        ),
        false => format!("{own} is scaled to 0 replicas"),
    };
    statement.extend(declared.map(|count| format!(" where its manifest has {count}")));
    statement.extend(service.map(|service| format!(", so {} has no endpoints", service.reference)));
    if !callers.is_empty() {
        statement += &format!(" for {}", names(&callers));
    }
    let is_dns = control_plane::component(workload) == Some(Component::Dns);
    let is_wanted = !callers.is_empty() || (service.is_some() && declared.is_some()) || is_dns;
    let scale = kubectl(&["scale"], own, &["--replicas", &declared.unwrap_or(1).to_string()]);
    let event = workload.object.and_then(|own| own.event(&["ScalingReplicaSet"]));
    let fault = workload
        .fault(Rule::Fits, "spec.replicas", 0, statement)
        .reported(event.map(|event| event.message.as_str()));
    let is_live = workload.object.is_some_and(Object::is_live);
    fault.affects(callers).latent_unless(is_wanted && is_live).fix(if own.is("DaemonSet") {
        workload.edit()
    } else {
        scale
    })
}

fn paused(workload: &Workload) -> Option<Fault> {
    let own = workload
        .object
        .filter(|own| own.kind() == "Deployment" && own.field("/spec/paused") == true)?;
    let statement =
        format!("the rollout of {} is paused, so changes to it create no pods", own.reference);
    let fault = workload.fault(Rule::Operates, "spec.paused", true, statement).fix(kubectl(
        &["rollout", "resume"],
        &own.reference,
        &[],
    ));
    Some(fault.latent_unless(workload.is_short() && !workload.is_failing()))
}

fn autoscaler(state: &State, own: &Object) -> Option<Fault> {
    let (kind, name) = (
        own.field("/spec/scaleTargetRef/kind").text(),
        own.field("/spec/scaleTargetRef/name").text(),
    );
    let target = state.workload(own.namespace(), name).map(|target| target.entity.clone());
    let fault = |rule, field: &str, value: &str, why: String| {
        own.fault(rule, field, value, format!("{} {why}", own.reference))
            .fix(own.edit())
            .affects(target.clone())
    };
    let unable = own
        .condition("AbleToScale", "False")
        .filter(|condition| condition["reason"] == "FailedGetScale");
    if state.store.lacks(kind, own.namespace(), name) || unable.is_some() {
        let why = format!("targets {kind}/{name}, which does not exist");
        return Some(
            fault(Rule::Resolves, "spec.scaleTargetRef", name, why)
                .impact(Impact::Degraded)
                .latent_unless(own.is_live()),
        );
    }
    if let Some(inactive) = own
        .condition("ScalingActive", "False")
        .filter(|condition| condition["reason"] != "ScalingDisabled")
    {
        let message = inactive["message"].text();
        let why = match message.split_once("missing request for ") {
            Some((_, rest)) => format!(
                "its containers set no request for {}",
                rest.split(' ').next().unwrap_or_default()
            ),
            None => "it cannot get its metrics".into(),
        };
        // Metrics are also absent while the target's pods are new or failing.
        let is_settled = !own.is_younger_than(300)
            && state.workload(own.namespace(), name).is_none_or(|target| !target.is_short());
        let fault = fault(
            Rule::Operates,
            "spec.metrics",
            inactive["reason"].text(),
            format!("cannot scale {kind}/{name}: {why}"),
        );
        return Some(
            fault
                .reported(message)
                .impact(Impact::Degraded)
                .latent_unless(is_settled || message.contains("missing request")),
        );
    }
    let limited = own
        .condition("ScalingLimited", "True")
        .filter(|condition| condition["reason"] == "TooManyReplicas")?;
    let most = own.field("/spec/maxReplicas").plain();
    let why = format!(
        "holds {kind}/{name} at its maxReplicas of {most}, although its load asks for more"
    );
    Some(fault(Rule::Fits, "spec.maxReplicas", &most, why).reported(limited["message"].text()))
}

/// A budget that allows no disruption with every pod healthy blocks a drain for ever.
fn budget(state: &State, own: &Object) -> Option<Fault> {
    let count = |field: &str| own.field("/status")[field].as_i64();
    let (healthy, expected) = (count("currentHealthy")?, count("expectedPods")?);
    if count("disruptionsAllowed")? > 0 || expected == 0 || healthy < expected {
        return None;
    }
    let field = ["minAvailable", "maxUnavailable"]
        .into_iter()
        .find(|field| !own.field("/spec")[field].is_null())?;
    let value = own.field("/spec")[field].plain();
    let selector: k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector =
        serde_json::from_value(own.field("/spec/selector").clone()).ok()?;
    let draining =
        state.nodes.iter().filter(|node| node.spec.unschedulable == Some(true)).find(|node| {
            state.pods_on(node.name()).iter().any(|(_, pod, _)| {
                pod.namespace() == own.namespace()
                    && crate::selector::matches(&selector, &pod.labels)
            })
        });
    let blocked = draining.map_or("a node".into(), |node| node.reference.to_string());
    let statement = format!(
        "{} allows no eviction: its {field} is {value} with {expected} pods, so draining {blocked} cannot finish",
        own.reference
    );
    Some(
        own.fault(Rule::Fits, field, value, statement)
            .impact(Impact::Degraded)
            .latent_unless(draining.is_some())
            .fix(own.edit()),
    )
}
