//! Each container gets a sandbox, starts, and stays within its memory and disk.

use cairn_core::entity::Entity;
use cairn_core::finding::Rule;
use k8s_openapi::api::core::v1::{Container, ContainerStatus};
use serde_json::json;

use super::fault::{Fault, setting};
use crate::object::Pod;
use crate::pod::{self, Health};
use crate::state::State;
use crate::workload::Workload;
use crate::{list, pattern, quantity, text};

/// A container that was killed this recently, more than once, will be killed again.
const RECENT_SECONDS: f64 = 600.0;

pub fn check(state: &State) -> Vec<Fault> {
    let mut faults = Vec::new();
    for workload in state.workloads {
        for &(pod, health) in &workload.pods {
            match health {
                Health::Failed if workload.is_short() || workload.is_failing() => {
                    faults.extend(rejected(workload, pod))
                }
                Health::Failing if pod.is_being_created() => faults.extend(sandbox(workload, pod)),
                _ => {}
            }
            let is_current = health == Health::Failing
                || (health == Health::Failed && super::jobs::has_failed(workload, pod));
            if health != Health::Irrelevant {
                faults.extend(
                    pod.statuses()
                        .filter_map(|status| ended(state, workload, pod, status, is_current)),
                );
            }
        }
    }
    faults
}

fn sandbox(workload: &Workload, pod: Pod) -> Option<Fault> {
    let message =
        pod.object.event(&["FailedCreatePodSandBox", "NetworkNotReady"])?.message.as_str();
    if message.contains("OOM") {
        let limit = |container: &&Container| {
            memory_limit(container).and_then(quantity::parse).map_or(u64::MAX, |bytes| bytes as u64)
        };
        return Some(
            out_of_memory(workload, pod.spec.containers.iter().min_by_key(limit), true)
                .reported(message),
        );
    }
    let node = Entity::object("Node", None, pod.node_name()?);
    let why = match message {
        _ if pattern!("(?i)no (ip )?addresses|assign an ip|range is full").is_match(message) => {
            "it has run out of pod IP addresses"
        }
        _ if pattern!("(?i)network|cni").is_match(message) => "its network plugin (CNI) fails",
        _ => "its container runtime fails",
    };
    let statement = format!("{node} cannot create a sandbox for {}: {why}", workload.reference);
    Some(
        Fault::new(
            Rule::Operates,
            node.clone(),
            setting(&node, "pod sandbox", "failing"),
            statement,
        )
        .reported(message)
        .breaks([workload]),
    )
}

/// The kubelet evicted the pod or refused to run it.
fn rejected(workload: &Workload, pod: Pod) -> Option<Fault> {
    let (own, reason, message) =
        (&workload.reference, pod.status.reason.as_deref()?, text(&pod.status.message));
    if reason == "Evicted"
        && pattern!("exceed(s|ed)( the| its)?( total| local ephemeral storage)? limit")
            .is_match(message)
    {
        let statement =
            format!("{own} is evicted for using more ephemeral storage than its limit allows");
        return Some(
            workload
                .fault(Rule::Fits, "resources.limits.ephemeral-storage", "exceeded", statement)
                .reported(message)
                .fix(workload.edit()),
        );
    }
    let node = pod.node_name().unwrap_or("its node");
    let what = if reason == "Evicted" {
        format!("is evicted from {node}, which ran short of a resource")
    } else {
        format!("is refused by the kubelet on {node} ({reason})")
    };
    // Such pods are kept for days, so one says little about the present unless nothing else does.
    let is_all_there_is =
        workload.pods.iter().all(|pod| matches!(pod.1, Health::Failed | Health::Irrelevant));
    Some(
        workload
            .fault(Rule::Fits, "nodeName", node, format!("{own} {what}"))
            .reported(message)
            .latent_unless(is_all_there_is),
    )
}

fn memory_limit(container: &Container) -> Option<&str> {
    quantity::written(&container.resources.as_ref()?.limits, "memory")
}

fn out_of_memory(workload: &Workload, container: Option<&Container>, at_start: bool) -> Fault {
    let (name, limit) =
        (container.map_or("", |container| &container.name), container.and_then(memory_limit));
    let why = match limit {
        Some(limit) if at_start => format!(
            "the memory limit of {limit} on container {name} is too low for it even to start"
        ),
        Some(limit) => format!("container {name} needs more than its memory limit of {limit}"),
        None if container.is_some() => {
            format!("container {name} has no memory limit, and its node ran out")
        }
        None => "a container needs more memory than it may use".into(),
    };
    let statement = format!("{} is OOM-killed (out of memory): {why}", workload.reference);
    let doubled = limit
        .and_then(quantity::parse)
        .map(|bytes| quantity::format("memory", (2.0 * bytes).max(128.0 * 1024.0 * 1024.0)));
    let fix = doubled.and_then(|limit| {
        workload.patch_container(name, json!({ "resources": { "limits": { "memory": limit } } }))
    });
    workload
        .fault(Rule::Fits, "resources.limits.memory", limit.unwrap_or("unset"), statement)
        .fix(fix)
}

fn ended(
    state: &State,
    workload: &Workload,
    pod: Pod,
    status: &ContainerStatus,
    is_current: bool,
) -> Option<Fault> {
    let (end, reason) = (pod::last_end(status), pod::waiting_reason(status));
    let is_current = is_current && !status.ready;
    let container = pod.container(&status.name);
    if let Some(end) = end.filter(|end| text(&end.reason) == "OOMKilled") {
        let since = pod::instant(&end.finished_at)
            .zip(state.store.now)
            .map(|(end, now)| end.seconds_until(now));
        let recurs =
            status.restart_count > 1 && since.is_some_and(|seconds| seconds < RECENT_SECONDS);
        return Some(out_of_memory(workload, container, false).latent_unless(is_current || recurs));
    }
    let failed_to_start = pattern!("^(CreateContainer|RunContainer|PostStartHook)")
        .is_match(reason)
        || end.is_some_and(|end| matches!(text(&end.reason), "StartError" | "ContainerCannotRun"));
    let code = end.map_or(0, |end| end.exit_code);
    let hook = pod.object.event(&["FailedPostStartHook"]).filter(|event| event.count > 1);
    if !is_current || !(failed_to_start || matches!(code, 126 | 127) || hook.is_some()) {
        return None;
    }
    let own_words = [
        end.and_then(|end| end.message.as_deref()),
        pod::waiting(status)
            .and_then(|waiting| waiting.message.as_deref())
            .filter(|_| reason != "CrashLoopBackOff"),
    ];
    let event = hook.or(pod.object.event(&["Failed"])).map(|event| event.message.as_str());
    let message = own_words.into_iter().flatten().next().or(event).unwrap_or_default();
    let command = container
        .map(|container| list(&container.command).join(" "))
        .filter(|command| !command.is_empty());
    let command = cairn_core::text::one_line(command.as_deref().unwrap_or("of its image"), 80);
    let (field, why) = match message {
        _ if message.contains("OOM") || message.contains("memory limit") => {
            return Some(out_of_memory(workload, container, true).reported(message));
        }
        _ if super::config::reported_missing(message).is_some() => return None,
        _ if message.contains("runAsNonRoot") => (
            "securityContext",
            "its securityContext sets runAsNonRoot, and its user is root or has no numeric id"
                .into(),
        ),
        _ if hook.is_some() || reason.starts_with("PostStart") => {
            ("lifecycle.postStart", "its postStart hook fails".into())
        }
        _ if pattern!("mount|subPath").is_match(message) => {
            ("volumeMounts", "one of its volume mounts cannot be made".into())
        }
        _ if code == 127
            || pattern!("executable file not found|no such file").is_match(message) =>
        {
            (
                "command",
                format!("the command {command} runs a program that is not found in the image"),
            )
        }
        _ if code == 126 || message.contains("permission denied") => {
            ("command", format!("the command {command} is not executable (permission denied)"))
        }
        _ if reason == "CreateContainerConfigError" && message.is_empty() => return None,
        _ => ("containers", "the runtime cannot create it".into()),
    };
    let statement =
        format!("{} cannot start {}: {why}", workload.reference, pod::container_name(status));
    let value = if field == "command" { &command } else { &status.name };
    Some(
        workload
            .fault(Rule::Resolves, field, value, statement)
            .reported(message)
            .fix(workload.edit()),
    )
}
