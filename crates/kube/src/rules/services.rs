//! A Service selects pods, and forwards to a port and a protocol that they serve.

use cairn_core::finding::{Impact, Rule};
use k8s_openapi::api::core::v1::{ContainerPort, PodSpec, ServicePort};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde_json::{Map, Value, json};

use super::fault::{Fault, names, patch};
use super::probes::{is_configured, probed_ports, show_port};
use crate::object::{Detail, Service};
use crate::selector::show_labels;
use crate::state::State;
use crate::workload::Workload;
use crate::{list, pod, text};

/// A cloud's usual time to create a load balancer.
const BALANCER_SECONDS: u64 = 600;

pub fn check(state: &State) -> Vec<Fault> {
    let mut faults = Vec::new();
    for service in state.services().filter(|service| text(&service.spec.type_) != "ExternalName") {
        let backends = state.backends(service);
        let found = if backends.is_empty() {
            selects_nothing(state, service)
        } else {
            ports(state, service, &backends)
        };
        let found = found.or_else(|| no_balancer(service));
        faults.extend(found.map(|fault| {
            fault.affects(state.users(&service.reference)).latent_unless(service.is_live())
        }));
    }
    faults
}

fn selects_nothing<'a>(state: &State<'a>, service: Service<'a>) -> Option<Fault> {
    let (own, is_called) = (&service.reference, !state.users(&service.reference).is_empty());
    let intended = state.intended_backend(service);
    let Some(selector) = service.spec.selector.as_ref().filter(|selector| !selector.is_empty())
    else {
        let statement = format!("{own} has no selector and no endpoints, so calls to it fail");
        let fault = service
            .fault(Rule::Selects, "spec.selector", "unset", statement)
            .impact(Impact::Outage);
        let is_empty = service.is_detailed() && state.has_no_endpoints(service);
        return is_empty
            .then(|| fault.latent_unless(is_called || intended.is_some()).fix(service.edit()));
    };
    let pods = state.store.within("Pod", service.namespace());
    let has_labels = state.store.is_listed("Pod", service.namespace())
        && pods.iter().all(|pod| pod.detail > Detail::Row || !pod.labels.is_empty());
    let labels = intended.and_then(|workload| workload.label_sets().next());
    let has_endpoints = state.store.get("Endpoints", service.namespace(), service.name()).is_some()
        && !state.has_no_endpoints(service);
    // With no labels to compare, a Service is also empty while its pods are not ready.
    let is_empty_beside_ready = state.has_no_endpoints(service)
        && intended.is_some_and(|workload| workload.ready() > Some(0));
    let is_unmatched = has_labels && intended.is_none();
    if has_endpoints || !(is_unmatched || labels.is_some() || is_empty_beside_ready) {
        return None;
    }
    let shown = show_labels(selector);
    let mut statement =
        format!("the selector {shown} of {own} matches no pod, so it has no endpoints");
    let mut fault =
        service.fault(Rule::Selects, "spec.selector", &shown, String::new()).fix(service.edit());
    if let Some((workload, labels)) = intended.zip(labels) {
        let stable = || {
            labels.iter().filter(|(key, _)| {
                !key.ends_with("-hash") && !key.contains("pod-name") && !key.contains("pod-index")
            })
        };
        let shares_key = stable().any(|(key, _)| selector.contains_key(key));
        let right: Vec<_> =
            stable().filter(|(key, _)| !shares_key || selector.contains_key(*key)).collect();
        statement +=
            &format!("; the pods of {} have {}", workload.reference, show_labels(right.clone()));
        let mut change: Map<_, _> = selector.keys().map(|key| (key.clone(), Value::Null)).collect();
        change.extend(right.iter().map(|&(key, value)| (key.clone(), value.as_str().into())));
        fault = fault.conflict(&workload.reference, "template labels", show_labels(right));
        fault = fault.fix(patch(own, "merge", &json!({ "spec": { "selector": change } })));
    }
    fault.violation.statement = statement;
    let is_wanted = is_called
        || intended
            .is_some_and(|workload| workload.is_running() && workload.name() == service.name());
    Some(fault.impact(Impact::Outage).latent_unless(is_wanted))
}

fn protocol(name: &Option<String>) -> &str {
    name.as_deref().unwrap_or("TCP")
}

fn ports(state: &State, service: Service, backends: &[&Workload]) -> Option<Fault> {
    // A headless Service forwards nothing, and a table does not print target ports.
    if text(&service.spec.cluster_ip) == "None" || !service.is_detailed() {
        return None;
    }
    let specs: Vec<&PodSpec> = backends
        .iter()
        .flat_map(|backend| {
            backend.spec().into_iter().chain(backend.pods.first().map(|pod| pod.0.spec))
        })
        .collect();
    let containers = || specs.iter().flat_map(|spec| pod::containers(spec));
    let declared: Vec<&ContainerPort> =
        containers().flat_map(|container| list(&container.ports)).collect();
    let target =
        |port: &ServicePort| port.target_port.clone().unwrap_or(IntOrString::Int(port.port));
    let hits = |port: &ServicePort, own: &ContainerPort| match target(port) {
        IntOrString::Int(number) => own.container_port == number,
        IntOrString::String(name) => text(&own.name) == name,
    };
    // Older versions of `describe` do not print the names of a container's ports.
    let are_names_known = declared.iter().any(|own| own.name.is_some())
        || backends
            .iter()
            .all(|backend| backend.object.is_some_and(|own| own.detail == Detail::Full));
    let agrees = |port: &ServicePort| {
        let matching: Vec<_> = declared.iter().filter(|own| hits(port, own)).collect();
        match target(port) {
            _ if !matching.is_empty() => {
                matching.iter().any(|own| protocol(&own.protocol) == protocol(&port.protocol))
            }
            IntOrString::Int(number) => containers().any(|own| {
                is_configured(own, number) || probed_ports(own).any(|probed| probed == number)
            }),
            IntOrString::String(_) => !are_names_known && !state.has_no_endpoints(service),
        }
    };
    let all = list(&service.spec.ports);
    let (index, port) = all.iter().enumerate().find(|(_, port)| !agrees(port))?;
    let (own, backend) = (&service.reference, backends.first()?);
    let served: Vec<_> =
        pod::containers(backend.spec()?).flat_map(|container| list(&container.ports)).collect();
    let replace = |field: &str, value: Value| {
        patch(
            own,
            "json",
            &json!([{ "op": "replace", "path": format!("/spec/ports/{index}/{field}"), "value": value }]),
        )
    };
    let is_serving = backends.iter().any(|backend| backend.ready() > Some(0));
    if let Some(served) = declared.iter().find(|own| hits(port, own)) {
        let (sent, expected) = (protocol(&port.protocol), protocol(&served.protocol));
        let statement = format!(
            "port {} of {own} has the protocol {sent}, but {} serves port {} over {expected}, so no connection reaches it",
            port.port, backend.reference, served.container_port
        );
        let has_twin = all.iter().any(|other| other.port == port.port && agrees(other));
        let fault = service
            .fault(Rule::Agrees, &format!("spec.ports[{index}].protocol"), sent, statement)
            .conflict(&backend.reference, "protocol", expected);
        // A container port is TCP by default, so a UDP server may just have left the protocol out.
        let is_proven = expected != "TCP"
            || containers()
                .any(|own| probed_ports(own).any(|probed| probed == served.container_port))
            || !state.users(own).is_empty();
        return Some(
            fault
                .impact(Impact::Outage)
                .latent_unless(is_serving && is_proven && !has_twin)
                .fix(replace("protocol", expected.into())),
        );
    }
    let unused =
        served.iter().find(|own| !all.iter().any(|port| hits(port, own))).or(served.first())?;
    let (wrong, right) =
        (show_port(&target(port)), names(served.iter().map(|own| own.container_port)));
    let statement = format!(
        "{own} forwards port {} to targetPort {wrong}, but {} listens on {right}",
        port.port, backend.reference
    );
    // Declaring a port is optional, so the mismatch must be the Service's only way in, or be in use.
    let is_dialled = state.calls.iter().any(|call| {
        call.service.is_some_and(|called| called.reference == *own)
            && call.address.port.is_none_or(|dialled| dialled == port.port)
    });
    let is_only_way = !all.iter().any(agrees)
        && (service.name() == backend.name()
            || port.port == unused.container_port
            || !state.users(own).is_empty());
    let fault = service
        .fault(Rule::Agrees, &format!("spec.ports[{index}].targetPort"), wrong, statement)
        .conflict(&backend.reference, "containerPort", right);
    Some(
        fault
            .impact(Impact::Outage)
            .latent_unless(is_serving && (is_dialled || is_only_way))
            .fix(replace("targetPort", unused.container_port.into())),
    )
}

fn no_balancer(service: Service) -> Option<Fault> {
    let assigned = service
        .status
        .load_balancer
        .as_ref()
        .is_some_and(|balancer| !list(&balancer.ingress).is_empty());
    if text(&service.spec.type_) != "LoadBalancer" || assigned || !service.is_live() {
        return None;
    }
    let failure = service
        .object
        .event(&["SyncLoadBalancerFailed", "AllocationFailed"])
        .map(|event| event.message.as_str());
    let statement = format!(
        "{} is of type LoadBalancer, and has been given no external address",
        service.reference
    );
    let fault = service
        .fault(Rule::Operates, "spec.type", "LoadBalancer", statement)
        .reported(failure)
        .impact(Impact::Degraded);
    (failure.is_some() || !service.is_younger_than(BALANCER_SECONDS))
        .then(|| fault.latent_unless(failure.is_some()))
}
