//! A broken rule, checked against a newer state of the cluster.
//!
//! A rule is also silent when what it reads was not captured, so its silence alone is no recovery.

use xxhash_rust::xxh3::Xxh3;

use cairn_core::entity::EntityKind;
use cairn_core::facts::Inventory;
use cairn_core::finding::{Finding, Impact, Rule, Violation};
use cairn_core::recheck::Status;
use cairn_core::text;
use cairn_kube::Cluster;

use super::{FINDING_CHARS, Judgement, cannot_tell};

/// Tells one capture from another.
pub fn digest(cluster: &Cluster) -> Option<String> {
    let mut hash = Xxh3::new();
    hash.update(&cluster.captured_at().map_or(0, |time| time.0).to_le_bytes());
    cluster.objects().iter().for_each(|object| hash.update(object.json().as_bytes()));
    (!cluster.is_empty()).then(|| format!("{:x}", hash.digest()))
}

pub fn judge(cluster: &Cluster, finding: &Finding, was: &Violation, seen: &Inventory) -> Judgement {
    let digest = digest(cluster);
    if digest.is_none() || digest == seen.cluster_digest {
        return cannot_tell("the cluster's state was not captured again since the verdict");
    }
    let findings = cluster.findings();
    let own = findings.iter().filter(|other| other.entity == finding.entity);
    let own: Vec<_> = own.filter_map(Finding::violation).collect();
    let statement = |now: &Violation| text::one_line(&now.statement, FINDING_CHARS);
    let is_same =
        |now: &&&Violation| now.rule == was.rule && now.setting.field == was.setting.field;
    if let Some(now) = own.iter().find(is_same) {
        return (Status::StillThere, format!("in the new state, {}", statement(now)));
    }
    if let Some(now) = own.iter().find(|now| now.impact > Impact::Latent) {
        return cannot_tell(&format!("it now breaks another rule: {}", statement(now)));
    }
    let namespace = finding.entity.namespace.as_deref();
    let is_captured = |kind: &str| {
        cluster.objects().iter().any(|object| object.kind() == kind)
            || cluster.is_listed(kind, namespace)
    };
    let mut kinds = seen.objects.keys().filter_map(|name| Some(name.split_once('/')?.0));
    if let Some(kind) = kinds.find(|kind| !is_captured(kind)) {
        return cannot_tell(&format!(
            "the new capture has no {kind}; capture the same kinds again"
        ));
    }
    match cluster.object(&finding.entity) {
        // Deleting a policy or a quota is a fix. Deleting the workload is none.
        None => match &finding.entity.kind {
            EntityKind::Object(kind) if kind != "Service" && cluster.is_listed(kind, namespace) => {
                (Status::Gone, "it was deleted".to_owned())
            }
            _ => cannot_tell("it is not in the new state: it was deleted, or not captured"),
        },
        Some(object) if !object.is_live() => cannot_tell("only its manifest was read"),
        Some(object) if !object.is_detailed() && was.rule != Rule::Ready => {
            cannot_tell("the new capture has only a table row of it; save it with -o yaml")
        }
        Some(_) => (Status::Gone, "the rule holds in the new state".to_owned()),
    }
}
