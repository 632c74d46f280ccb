//! What runs is what its manifest declares. A difference does no harm by itself, so it is latent.

use cairn_core::finding::Rule;
use serde_json::Value;

use super::fault::Fault;
use crate::object::Detail;
use crate::state::State;
use crate::{Fields, quantity};

/// The fields that every form prints as they were written, and that no controller changes.
const COMPARED: [&str; 12] = [
    "image",
    "serviceAccountName",
    "port",
    "targetPort",
    "containerPort",
    "protocol",
    "cpu",
    "memory",
    "value",
    "claimName",
    "initialDelaySeconds",
    "path",
];

pub fn check(state: &State) -> Vec<Fault> {
    let live = state.store.objects.iter().filter(|object| object.detail > Detail::Row);
    let changed = live.filter_map(|object| {
        let declared: Value = serde_json::from_str(object.manifest.as_ref()?).ok()?;
        let (path, live, declared) = difference(object.field("/spec"), &declared["spec"], "spec")?;
        let own = &object.reference;
        // An environment variable may hold a password.
        let (value, statement) = match path.ends_with(".value") {
            true => ("changed".into(), format!("{path} of {own} differs from its manifest")),
            false => (
                live.plain(),
                format!(
                    "{path} of {own} is {}, where its manifest has {}",
                    live.plain(),
                    declared.plain()
                ),
            ),
        };
        Some(object.fault(Rule::Agrees, &path, value, statement))
    });
    let absent = state.store.undeployed.iter().map(|object| {
        object.fault(
            Rule::Resolves,
            "metadata.name",
            "absent",
            format!("{} is in the manifests but not in the cluster", object.reference),
        )
    });
    changed.chain(absent).collect()
}

/// The first compared field that both have, with different values.
fn difference<'v>(
    live: &'v Value,
    declared: &'v Value,
    path: &str,
) -> Option<(String, &'v Value, &'v Value)> {
    match declared {
        Value::Object(fields) => fields
            .iter()
            .find_map(|(key, field)| difference(&live[key], field, &format!("{path}.{key}"))),
        Value::Array(items) => {
            items.iter().enumerate().find_map(|(index, item)| match item["name"].as_str() {
                Some(name) => difference(
                    live.list().iter().find(|own| own["name"] == name)?,
                    item,
                    &format!("{path}[{name}]"),
                ),
                None => difference(&live[index], item, &format!("{path}[{index}]"))
                    .filter(|_| live.list().len() == items.len()),
            })
        }
        _ => {
            let (own, wanted) = (live.plain(), declared.plain());
            let amounts = quantity::parse(&own).zip(quantity::parse(&wanted));
            let is_same = own == wanted.trim()
                || amounts.is_some_and(|(own, wanted)| (own - wanted).abs() < 1e-9);
            let is_compared =
                path.rsplit('.').next().is_some_and(|field| COMPARED.contains(&field))
                    && !wanted.contains('\n');
            (is_compared && !live.is_null() && !is_same).then(|| (path.to_owned(), live, declared))
        }
    }
}
