//! Each claim exists and binds to a volume, and each volume mounts.

use cairn_core::entity::Entity;
use cairn_core::finding::Rule;

use super::fault::{Fault, names, patch, setting};
use crate::object::{Claim, Detail, Object, Volume};
use crate::pod::{self, Health};
use crate::state::State;
use crate::workload::Workload;
use crate::{Fields, list, pattern, quantity, selector, text};

const CLAIM: &str = "PersistentVolumeClaim";
/// A provisioner's usual time to create a volume.
const PROVISION_SECONDS: u64 = 60;

pub fn check(state: &State) -> Vec<Fault> {
    let mut faults = Vec::new();
    for claim in state.store.all(CLAIM).iter().filter_map(Object::as_claim) {
        let users = state.users(&claim.reference);
        let users =
            users.iter().filter_map(|user| state.workload(user.namespace.as_deref(), &user.name));
        let waiting: Vec<_> = users.filter(|user| user.is_failing() || user.is_short()).collect();
        faults.extend(unbound(state, claim, &waiting).map(|fault| fault.breaks(waiting)));
    }
    for workload in state.workloads {
        faults.extend(missing_claim(state, workload));
        faults.extend(unmounted(workload));
    }
    faults
}

pub fn bound_volume<'a>(
    state: &State<'a>,
    namespace: Option<&str>,
    claim: &str,
) -> Option<Volume<'a>> {
    let claim = state.store.get(CLAIM, namespace, claim)?.as_claim()?;
    state.store.get("PersistentVolume", None, claim.spec.volume_name.as_ref()?)?.as_volume()
}

/// A claim that keeps the workload's pods from being scheduled by not existing.
pub fn missing_claim_name<'a>(state: &State, workload: &Workload<'a>) -> Option<&'a str> {
    let pod = workload.pods_in(Health::Failing).find(|pod| pod.is_unscheduled())?;
    let message = pod.scheduler_message().unwrap_or_default();
    pod::claim_names(pod.spec).find(|name| {
        state.store.lacks(CLAIM, pod.namespace(), name)
            || message.contains(&format!("\"{name}\" not found"))
    })
}

fn missing_claim(state: &State, workload: &Workload) -> Option<Fault> {
    let name = missing_claim_name(state, workload)?;
    let pod = workload.pods_in(Health::Failing).find(|pod| pod.is_unscheduled())?;
    let message = pod.scheduler_message();
    let similar = state
        .store
        .similar(CLAIM, pod.namespace(), name)
        .map(|claim| format!("; {} does", claim.name()));
    let statement = format!(
        "{} mounts {CLAIM}/{name}, which does not exist{}",
        workload.reference,
        similar.unwrap_or_default()
    );
    let fault = workload
        .fault(Rule::Resolves, "claimName", name, statement)
        .reported(message)
        .fix(workload.edit());
    Some(
        fault
            .conflict(&Entity::object(CLAIM, pod.namespace(), name), "metadata.name", "absent")
            .shareable(),
    )
}

fn unbound(state: &State, claim: Claim, waiting: &[&Workload]) -> Option<Fault> {
    let (own, class_name) = (&claim.reference, text(&claim.spec.storage_class_name));
    let event = claim.object.event(&[
        "ProvisioningFailed",
        "FailedBinding",
        "VolumeMismatch",
        "ClaimLost",
        "ClaimMisbound",
    ]);
    let message = event
        .or(claim.object.event(&["ExternalProvisioning"]))
        .map_or("", |event| event.message.as_str());
    let fault = |rule, field: &str, value: &str, why: String| {
        claim.fault(rule, field, value, format!("{own} {why}")).reported(message)
    };
    let volume_name = text(&claim.spec.volume_name);
    match text(&claim.status.phase) {
        _ if claim.terminating.is_some() && !waiting.is_empty() => {
            return Some(fault(
                Rule::Resolves,
                "deletionTimestamp",
                "set",
                "is being deleted, so no new pod can mount it".into(),
            ));
        }
        "Lost" => {
            return Some(fault(
                Rule::Resolves,
                "spec.volumeName",
                volume_name,
                format!("is Lost: its volume {volume_name} is gone or bound to another claim"),
            ));
        }
        "Pending" => {}
        _ => return None,
    }
    if !volume_name.is_empty() && state.store.lacks("PersistentVolume", None, volume_name) {
        return Some(fault(
            Rule::Resolves,
            "spec.volumeName",
            volume_name,
            format!("cannot bind: it names the volume {volume_name}, which does not exist"),
        ));
    }
    let volumes = state.store.all("PersistentVolume").iter().filter_map(Object::as_volume);
    let class = state.store.get("StorageClass", None, class_name);
    let is_reported_missing = message.contains("storageclass") && message.contains("not found");
    let has_static_volume =
        volumes.clone().any(|volume| text(&volume.spec.storage_class_name) == class_name);
    if !class_name.is_empty()
        && class.is_none()
        && !has_static_volume
        && (is_reported_missing || state.store.is_listed("StorageClass", None))
    {
        let classes = state.store.all("StorageClass");
        let known = if classes.is_empty() {
            String::new()
        } else {
            format!("; the cluster has {}", names(classes.iter().map(Object::name)))
        };
        let why = format!(
            "cannot bind: its storageClassName is {class_name}, and no such StorageClass exists{known}"
        );
        return Some(
            fault(Rule::Resolves, "spec.storageClassName", class_name, why)
                .conflict(
                    &Entity::object("StorageClass", None, class_name),
                    "metadata.name",
                    "absent",
                )
                .shareable(),
        );
    }
    // Until a node is chosen for its pod, such a claim is meant to be Pending.
    let blames_volumes = |user: &&Workload| {
        user.pods.iter().any(|(pod, _)| {
            pod.scheduler_message().is_some_and(|words| words.contains("volumes to bind"))
        })
    };
    let is_lazy = class
        .is_some_and(|class| class.field("/volumeBindingMode") == "WaitForFirstConsumer")
        || claim.event(&["WaitForFirstConsumer"]).is_some();
    if is_lazy && message.is_empty() && !waiting.iter().any(blames_volumes) {
        return None;
    }
    let provisioner = class.map_or("", |class| class.field("/provisioner").text());
    let is_dynamic = !matches!(provisioner, "" | "kubernetes.io/no-provisioner")
        || (class.is_none() && !class_name.is_empty() && !has_static_volume);
    if is_dynamic && volume_name.is_empty() {
        let has_failed = event.is_some_and(|event| event.warning);
        let outcome = if has_failed {
            "fails to create its volume"
        } else {
            "has not created its volume, and may not be running"
        };
        let why = format!(
            "cannot bind: the provisioner {provisioner} of its StorageClass {class_name} {outcome}"
        );
        let fault = fault(Rule::Operates, "spec.storageClassName", class_name, why);
        let fault = fault
            .conflict(&Entity::object("StorageClass", None, class_name), "provisioner", provisioner)
            .shareable();
        return (has_failed || !claim.is_younger_than(PROVISION_SECONDS)).then_some(fault);
    }
    let candidates =
        volumes.filter(|volume| volume_name.is_empty() || volume.name() == volume_name);
    let closest = candidates
        .map(|volume| (volume, mismatches(claim, volume)))
        .min_by_key(|(volume, all)| (all.len(), text(&volume.status.phase) == "Bound"));
    let Some((volume, mismatches)) = closest else {
        let why = "cannot bind: no PersistentVolume is available, and no StorageClass provisions one for it".into();
        return Some(fault(Rule::Fits, "spec.storageClassName", class_name, why));
    };
    let Some(first) = mismatches.first() else {
        let size = quantity::written(&volume.spec.capacity, "storage").unwrap_or_default();
        let why = format!(
            "does not bind to {} ({size}): the claim's size, access modes or selector, which were not captured, do not fit it",
            volume.reference
        );
        return (!claim.is_complete()).then(|| fault(Rule::Fits, "spec", "not captured", why));
    };
    let all: Vec<_> = mismatches.iter().map(|mismatch| mismatch.words.as_str()).collect();
    let why = format!("cannot bind to {}: {}", volume.reference, all.join("; "));
    let mut fault = fault(Rule::Fits, first.field, &first.asked, why).conflict(
        &volume.reference,
        first.field,
        &first.offered,
    );
    if first.field == "claimRef" && text(&volume.status.phase) == "Released" {
        fault.violation.setting = setting(&volume.reference, "spec.claimRef", &first.offered);
        fault = fault.conflict(own, "metadata.name", claim.name()).fix(patch(
            &volume.reference,
            "merge",
            &serde_json::json!({ "spec": { "claimRef": null } }),
        ));
    }
    Some(fault)
}

struct Mismatch {
    field: &'static str,
    asked: String,
    offered: String,
    words: String,
}

/// The binder's conditions that this volume does not meet, as far as the claim's spec is known.
fn mismatches(claim: Claim, volume: Volume) -> Vec<Mismatch> {
    let mut all = Vec::new();
    let mut add = |field, asked: &str, offered: &str, words| {
        all.push(Mismatch { field, asked: asked.into(), offered: offered.into(), words })
    };
    let phase = text(&volume.status.phase);
    if let Some(holder) = volume
        .spec
        .claim_ref
        .as_ref()
        .filter(|holder| text(&holder.name) != claim.name() || phase != "Available")
    {
        let holder = format!("{}/{}", text(&holder.namespace), text(&holder.name));
        let words = match phase {
            "Released" | "Failed" => format!(
                "the volume is {phase}, and its claimRef still binds it to the deleted claim {holder}"
            ),
            _ => format!(
                "the volume is occupied, already bound to or reserved for the claim {holder}"
            ),
        };
        add("claimRef", claim.name(), &holder, words);
    }
    let (asked, offered) =
        (text(&claim.spec.storage_class_name), text(&volume.spec.storage_class_name));
    if asked != offered {
        add(
            "storageClassName",
            asked,
            offered,
            format!(
                "the claim's storageClassName is \"{asked}\" and the volume's is \"{offered}\""
            ),
        );
    }
    let asked = claim
        .spec
        .resources
        .as_ref()
        .and_then(|resources| quantity::written(&resources.requests, "storage"));
    if let Some((asked, offered)) = asked.zip(quantity::written(&volume.spec.capacity, "storage"))
        && quantity::parse(asked) > quantity::parse(offered)
    {
        add(
            "storage",
            asked,
            offered,
            format!("the claim requests {asked}, more than the volume's capacity of {offered}"),
        );
    }
    let modes = list(&volume.spec.access_modes);
    if let Some(asked) = list(&claim.spec.access_modes).iter().find(|mode| !modes.contains(mode)) {
        let offered = modes.join(",");
        add(
            "accessModes",
            asked,
            &offered,
            format!("the claim asks for the access mode {asked}, and the volume offers {offered}"),
        );
    }
    if let Some(chosen) =
        claim.spec.selector.as_ref().filter(|chosen| {
            volume.detail != Detail::Row && !selector::matches(chosen, &volume.labels)
        })
    {
        let (asked, offered) = (selector::show(chosen), selector::show_labels(&volume.labels));
        let labels = if offered.is_empty() { "none" } else { &offered };
        add(
            "selector",
            &asked,
            &offered,
            format!("the claim's selector {asked} does not match the volume's labels ({labels})"),
        );
    }
    if let Some((asked, offered)) = claim
        .spec
        .volume_mode
        .as_ref()
        .zip(volume.spec.volume_mode.as_ref())
        .filter(|(asked, offered)| asked != offered)
    {
        add(
            "volumeMode",
            asked,
            offered,
            format!("the claim's volumeMode is {asked} and the volume's is {offered}"),
        );
    }
    all
}

/// The rule on configuration covers volumes whose ConfigMap, Secret or key is missing.
fn unmounted(workload: &Workload) -> Option<Fault> {
    let stuck = workload.pods_in(Health::Failing).filter(|pod| pod.is_being_created());
    let events = stuck.flat_map(|pod| pod.object.warnings()).filter(|event| {
        matches!(event.reason.as_str(), "FailedMount" | "FailedAttachVolume" | "FailedMapVolume")
    });
    let events: Vec<_> = events.map(|event| event.message.as_str()).collect();
    if events.iter().any(|message| super::config::reported_missing(message).is_some()) {
        return None;
    }
    let named = pattern!(r#"for volume "([^"]+)""#);
    let message = *events.iter().find(|message| named.is_match(message)).or(events.first())?;
    let volume = named.captures(message).map(|found| found[1].to_owned()).unwrap_or_default();
    let why = match message {
        _ if message.contains("Multi-Attach") => {
            "its access mode allows one node, and another node still has it attached"
        }
        _ if pattern!("(?i)permission denied|access denied|not permitted").is_match(message) => {
            "permission is denied"
        }
        _ if pattern!("hostPath type check|does not exist|(?i)no such file").is_match(message) => {
            "its path does not exist or is of the wrong type"
        }
        _ if message.contains("not found in the list of registered CSI drivers") => {
            "its CSI driver is not running on the node"
        }
        _ => "attaching or mounting it fails",
    };
    let statement = format!("{} cannot mount its volume {volume}: {why}", workload.reference);
    Some(workload.fault(Rule::Resolves, "volumes", volume, statement).reported(message))
}
