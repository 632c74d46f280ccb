//! Described claims, volumes and storage classes.

use serde_json::{Value, json};

use super::block::Outline;
use crate::pattern;
use crate::read::printed::{access_modes, claim_reference, selector};

/// What a claim asks for is not printed, only what it got.
pub fn claim(outline: &Outline, _: &[&str]) -> Value {
    json!({
        "spec": {
            "storageClassName": outline.text("StorageClass"),
            "volumeName": outline.get("Volume"),
            "volumeMode": outline.get("VolumeMode"),
        },
        "status": {
            "phase": outline.text("Status").split(' ').next(),
            "capacity": outline.get("Capacity").map(|size| json!({ "storage": size })),
            "accessModes": access_modes(outline.text("Access Modes")),
        },
    })
}

pub fn volume(outline: &Outline, _: &[&str]) -> Value {
    let terms = outline.under("Node Affinity").under("Required Terms").0.into_iter().map(|term| {
        let text = term.items().collect::<Vec<_>>().join(",");
        let text = pattern!(r",\s+").replace_all(&text, ",");
        json!({ "matchExpressions": selector(&text)["matchExpressions"].take() })
    });
    let terms = Some(terms.collect::<Vec<_>>()).filter(|terms| !terms.is_empty());
    let source = outline.under("Source");
    let host_path = source.get("Path").filter(|_| source.text("Type").starts_with("HostPath"));
    json!({
        "spec": {
            "storageClassName": outline.text("StorageClass"),
            "claimRef": claim_reference(outline.text("Claim")),
            "persistentVolumeReclaimPolicy": outline.get("Reclaim Policy"),
            "accessModes": access_modes(outline.text("Access Modes")),
            "volumeMode": outline.get("VolumeMode"),
            "capacity": { "storage": outline.get("Capacity") },
            "nodeAffinity": terms.map(|terms| json!({ "required": { "nodeSelectorTerms": terms } })),
            "hostPath": host_path.map(|path| json!({ "path": path })),
        },
        "status": { "phase": outline.text("Status").split(' ').next(), "message": outline.get("Message") },
    })
}

pub fn class(outline: &Outline, _: &[&str]) -> Value {
    json!({
        "provisioner": outline.get("Provisioner"),
        "reclaimPolicy": outline.get("ReclaimPolicy"),
        "volumeBindingMode": outline.get("VolumeBindingMode"),
    })
}
