//! What holds for an object of any kind: its deletion completes, and by the API's conventions
//! its conditions say whether its controller has brought it to its desired state.

use cairn_core::finding::{Impact, Rule};
use cairn_core::text::duration;
use serde_json::json;

use super::fault::{Fault, patch};
use crate::object::Object;
use crate::state::State;
use crate::{Fields, kinds};

/// Time for a controller to reconcile a new object, or to clean up after a deleted one.
const SETTLE_SECONDS: u64 = 300;

pub fn check(state: &State) -> Vec<Fault> {
    let custom =
        |object: &Object| !kinds::is_built_in(object.kind()) || object.kind() == "APIService";
    let faults = state
        .store
        .objects
        .iter()
        .map(|object| [stuck(object), custom(object).then(|| unready(object)).flatten()]);
    faults.flatten().flatten().collect()
}

fn stuck(object: &Object) -> Option<Fault> {
    let seconds = object.terminating.filter(|&seconds| seconds > SETTLE_SECONDS)?;
    let remaining = [
        "NamespaceFinalizersRemaining",
        "NamespaceContentRemaining",
        "NamespaceDeletionDiscoveryFailure",
    ];
    let condition = remaining.into_iter().find_map(|name| object.condition(name, "True"));
    let finalizers = object.finalizers.join(", ");
    let why = match object.kind() {
        _ if !finalizers.is_empty() => format!("nothing has removed its finalizer {finalizers}"),
        "Namespace" => "objects in it still have finalizers".into(),
        _ => "its kubelet has not confirmed that it stopped".into(),
    };
    let statement = format!(
        "{} is stuck Terminating for {}: {why}",
        object.reference,
        duration(seconds as f64)
    );
    // A protection finalizer stays on purpose, while the volume is in use.
    let is_removable = !finalizers.is_empty() && !finalizers.contains("-protection");
    let fix = patch(&object.reference, "merge", &json!({ "metadata": { "finalizers": null } }))
        .filter(|_| is_removable);
    let fault = object
        .fault(Rule::Operates, "metadata.finalizers", &finalizers, statement)
        .impact(Impact::Degraded)
        .fix(fix);
    Some(
        fault
            .reported(condition.map(|condition| condition["message"].text()))
            .latent_unless(is_removable || object.kind() == "Namespace"),
    )
}

fn unready(object: &Object) -> Option<Fault> {
    let condition = object.bad_conditions().next()?;
    let [name, status, reason] = ["type", "status", "reason"].map(|field| condition[field].text());
    let because = if reason.is_empty() { String::new() } else { format!(" ({reason})") };
    let statement = format!("{} reports {name}={status}{because}", object.reference);
    let fault = object
        .fault(Rule::Ready, &format!("condition {name}"), status, statement)
        .reported(condition["message"].text());
    Some(
        fault
            .impact(Impact::Degraded)
            .latent_unless(status != "Unknown" && !object.is_younger_than(SETTLE_SECONDS)),
    )
}
