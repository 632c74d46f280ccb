//! Each ConfigMap, Secret and key that a pod needs exists.

use cairn_core::entity::Entity;
use cairn_core::finding::Rule;

use super::fault::{Fault, names};
use crate::object::{Detail, Object};
use crate::pod::{self, Health, Reference};
use crate::state::State;
use crate::workload::Workload;
use crate::{pattern, text};

pub fn check(state: &State) -> Vec<Fault> {
    state.workloads.iter().filter_map(|workload| missing(state, workload)).collect()
}

/// The name of the object, or the key, that a kubelet's message says is missing.
pub fn reported_missing(message: &str) -> Option<&str> {
    let missing = pattern!(
        r#"(?:secrets?|configmaps?) "([^"]+)" not found|couldn't find key (\S+) in|non-existent \w+ key: (\S+)"#
    );
    Some(missing.captures(message)?.iter().skip(1).flatten().next()?.as_str())
}

fn missing(state: &State, workload: &Workload) -> Option<Fault> {
    let blocked = workload
        .pods
        .iter()
        .filter(|pod| matches!(pod.1, Health::Failing | Health::Starting))
        .map(|pod| pod.0)
        .find(|pod| {
            pod.is_being_created()
                || pod
                    .statuses()
                    .any(|status| pod::waiting_reason(status) == "CreateContainerConfigError")
        });
    let messages = blocked.into_iter().flat_map(|pod| {
        let states = pod.statuses().filter_map(pod::waiting).map(|waiting| text(&waiting.message));
        states.chain(pod.object.warnings().map(|event| event.message.as_str()))
    });
    let reports: Vec<_> =
        messages.filter_map(|message| Some((reported_missing(message)?, message))).collect();
    let spec =
        blocked.filter(|pod| pod.detail > Detail::Row).map(|pod| pod.spec).or(workload.spec())?;
    let references = pod::references(spec);
    let required = || references.iter().filter(|reference| !reference.optional);
    let find = |reference: &Reference| {
        state.store.get(reference.kind, workload.namespace(), reference.name)
    };
    let is_absent = |reference: &&Reference| match (find(reference), reference.key) {
        (Some(object), Some(key)) => keys(object).is_some_and(|keys| !keys.contains(&key)),
        (found, _) => {
            found.is_none() && state.store.is_listed(reference.kind, workload.namespace())
        }
    };
    let reported = reports.iter().find_map(|&(name, message)| {
        let is_about_key = !message.contains("not found");
        let is_meant = |own: &&Reference| {
            if is_about_key {
                own.key == Some(name)
            } else {
                own.name == name && find(own).is_none()
            }
        };
        Some((required().find(is_meant)?, is_about_key, Some(message)))
    });
    let recomputed =
        || required().find(is_absent).map(|reference| (reference, find(reference).is_some(), None));
    let Some((reference, lacks_key, message)) = reported.or_else(recomputed) else {
        // `describe` does not print the keys that a volume picks.
        let (key, message) = reports.iter().find(|report| report.1.contains("non-existent"))?;
        let statement = format!(
            "{} mounts the key {key}, which is missing from its ConfigMap or Secret",
            workload.reference
        );
        return Some(
            workload
                .fault(Rule::Resolves, "volumes", key, statement)
                .reported(*message)
                .latent_unless(workload.is_failing()),
        );
    };
    let target = Entity::object(reference.kind, workload.namespace(), reference.name);
    let problem = match reference.key.filter(|_| lacks_key) {
        Some(key) => {
            let present =
                find(reference).and_then(keys).map(|keys| format!("; it has {}", names(keys)));
            format!("the key {key}, which is missing from {target}{}", present.unwrap_or_default())
        }
        None => {
            let similar = state.store.similar(reference.kind, workload.namespace(), reference.name);
            format!(
                "{target}, which does not exist{}",
                similar.map(|similar| format!("; {} does", similar.name())).unwrap_or_default()
            )
        }
    };
    let is_blocked = blocked.is_some_and(|pod| pod.health() == Health::Failing);
    let effect = if is_blocked { "cannot start" } else { "could not start a new pod" };
    let statement =
        format!("{} {effect}: its {} refers to {problem}", workload.reference, reference.field);
    let fault = workload
        .fault(Rule::Resolves, &reference.field, reference.name, statement)
        .reported(message)
        .fix(workload.edit());
    Some(
        fault
            .conflict(
                &target,
                reference.key.filter(|_| lacks_key).unwrap_or("metadata.name"),
                "absent",
            )
            .shareable()
            .latent_unless(is_blocked),
    )
}

/// Unknown for a table's row, and for a Secret of which only the metadata was fetched.
fn keys(object: &Object) -> Option<Vec<&str>> {
    let maps = ["/data", "/binaryData"].map(|field| object.field(field).as_object());
    let is_known =
        maps[0].is_some() || (object.kind() == "ConfigMap" && object.detail != Detail::Row);
    is_known.then(|| {
        maps.into_iter().flatten().flat_map(|map| map.keys().map(String::as_str)).collect()
    })
}
