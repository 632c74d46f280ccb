//! Each image can be pulled.

use cairn_core::finding::Rule;
use k8s_openapi::api::core::v1::ContainerStatus;

use super::fault::{Fault, kubectl};
use crate::object::Pod;
use crate::pod::{self, Health};
use crate::state::State;
use crate::workload::Workload;
use crate::{Fields, list, pattern, text};

pub fn check(state: &State) -> Vec<Fault> {
    let first = |workload: &Workload| {
        workload.pods_in(Health::Failing).find_map(|pod| {
            let status = pod.statuses().find(|status| {
                pattern!("Image|RegistryUnavailable").is_match(pod::waiting_reason(status))
            })?;
            Some(explain(state, workload, pod, status))
        })
    };
    state.workloads.iter().filter_map(first).collect()
}

fn explain(state: &State, workload: &Workload, pod: Pod, status: &ContainerStatus) -> Fault {
    let only = workload
        .spec()
        .and_then(|spec| spec.containers.first().filter(|_| spec.containers.len() == 1));
    let image = pod.container(&status.name).or(only).map_or("", |container| text(&container.image));
    let events = pod.object.warnings().map(|event| event.message.as_str());
    let mut pulls =
        events.filter(|message| message.starts_with("Failed to pull") && message.contains(image));
    let message = pulls
        .next()
        .or(pod::waiting(status).and_then(|waiting| waiting.message.as_deref()))
        .unwrap_or_default();
    // The runtime repeats the image's name at each layer, and the name may hold any word.
    let cause = message.rsplit_once(&format!("{image}\": ")).map_or(message, |(_, cause)| cause);
    let words = if image.is_empty() { cause.to_owned() } else { cause.replace(image, "") };
    let says = |pattern: &regex::Regex| pattern.is_match(&words);
    let registry = image
        .split_once('/')
        .map(|(host, _)| host)
        .filter(|host| host.contains(['.', ':']))
        .unwrap_or("docker.io");
    let why = match pod::waiting_reason(status) {
        "InvalidImageName" => "that is not a valid image reference".into(),
        "ErrImageNeverPull" => {
            "its imagePullPolicy is Never, and the node does not have the image".into()
        }
        _ if says(pattern!("no such host|lookup |name resolution")) => {
            format!("the DNS lookup of its registry {registry} fails")
        }
        _ if says(pattern!("(?i)toomanyrequests|429 |rate limit|QPS")) => {
            format!("the registry {registry} limits the rate of pulls")
        }
        _ if says(pattern!("x509|tls:|HTTP response to HTTPS")) => {
            format!("the TLS certificate of the registry {registry} is not accepted")
        }
        _ if says(pattern!(
            "(?i)unauthorized|denied|forbidden|authoriz|authenticat|no basic auth"
        )) =>
        {
            format!("the registry {registry} denies access: {}", credentials(state, workload, pod))
        }
        _ if says(pattern!("no match for platform|no matching manifest")) => {
            "it is not built for the node's platform".into()
        }
        _ if says(pattern!("(?i)not ?found|manifest unknown")) => {
            "the image name or tag is not found in the registry".into()
        }
        _ if says(pattern!("no space left")) => "the node's disk is full".into(),
        _ if says(pattern!("timeout|deadline|refused|unreachable|no route|reset by peer|EOF")) => {
            format!("the registry {registry} cannot be reached")
        }
        reason => format!("it is in {reason}; check the image's name, tag and pull secret"),
    };
    let statement = format!(
        "{} cannot pull the image {image} for {}: {why}",
        workload.reference,
        pod::container_name(status)
    );
    let has_earlier_revision = workload.reference.is("Deployment") && workload.children.len() > 1;
    let fix = if has_earlier_revision {
        kubectl(&["rollout", "undo"], &workload.reference, &[])
    } else {
        workload.edit()
    };
    workload.fault(Rule::Resolves, "image", image, statement).reported(cause).fix(fix)
}

fn credentials(state: &State, workload: &Workload, pod: Pod) -> String {
    let account =
        state.store.get("ServiceAccount", pod.namespace(), text(&pod.spec.service_account_name));
    let of_account = account
        .into_iter()
        .flat_map(|account| account.field("/imagePullSecrets").list())
        .map(|secret| secret["name"].text());
    let own = workload
        .complete_spec()
        .into_iter()
        .flat_map(|spec| list(&spec.image_pull_secrets))
        .map(|secret| secret.name.as_str());
    let secrets: Vec<_> = own.chain(of_account).collect();
    let event = pod.event(&["FailedToRetrieveImagePullSecret"]);
    let reported = event.and_then(|event| event.message.split(['(', ')']).nth(1));
    match reported.or(secrets.iter().copied().find(|name| state.store.lacks("Secret", pod.namespace(), name))) {
        Some(name) => format!("its image pull secret {name} does not exist"),
        None if !secrets.is_empty() => format!("the credentials in its image pull secret {} are refused", secrets.join(", ")),
        None if workload.complete_spec().is_some() => "either the image name is wrong, or it needs credentials and its image pull secret is missing".into(),
        None => "either the image name is wrong, or its image pull secret is missing or has wrong credentials".into(),
    }
}
