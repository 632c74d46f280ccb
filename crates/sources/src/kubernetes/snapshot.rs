//! The file in which a fetch keeps the cluster's objects: each listing on a line, then its objects.

use std::collections::BTreeSet;
use std::io;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::fetch_result::FetchResult;
use cairn_core::text;
use cairn_kube::Builder;
use cairn_redact::names_a_credential;

const PART: &str = "objects";
const LISTING_START: &str = "{\"kubernetes_listing\":";
/// Longer values are dashboards, schemas and certificates, of which no rule reads more.
const MAX_VALUE_BYTES: usize = 16 << 10;

#[derive(Serialize, Deserialize)]
pub struct Listing {
    pub server: String,
    pub kind: String,
    pub namespace: Option<String>,
    /// Only then does an object that is not among these count as missing.
    pub is_complete: bool,
    pub time: Timestamp,
}

#[derive(Serialize, Deserialize)]
struct Header {
    kubernetes_listing: Listing,
}

pub fn write(result: &mut FetchResult, listing: Listing, objects: &[String]) -> io::Result<()> {
    result.write(PART, &Header { kubernetes_listing: listing })?;
    objects.iter().try_for_each(|object| result.write_lines(PART, &format!("{object}\n")))
}

pub fn is_snapshot(head: &str) -> bool {
    head.starts_with(LISTING_START)
}

/// Reads snapshots, which must come newest first. Each listing replaces the older ones of its
/// server, kind and namespace, so that a pod which has since been deleted is gone.
#[derive(Default)]
pub struct Reader {
    seen: BTreeSet<(String, String, Option<String>)>,
}

impl Reader {
    pub fn read(&mut self, snapshot: &str, builder: &mut Builder) {
        let mut is_newest = false;
        for line in snapshot.lines() {
            if !is_snapshot(line) {
                let object = is_newest.then(|| serde_json::from_str(line).ok()).flatten();
                object.into_iter().for_each(|object| builder.add(object));
            } else if let Ok(Header { kubernetes_listing: listing }) = serde_json::from_str(line) {
                let Listing { server, kind, namespace, is_complete, time } = listing;
                if self.seen.is_empty() {
                    builder.captured_at(time.into());
                }
                is_newest = self.seen.insert((server, kind.clone(), namespace.clone()));
                if is_newest && is_complete {
                    builder.listed(&kind, namespace.as_deref());
                }
            }
        }
    }
}

/// The object without bookkeeping, bulk, and the values that are named as credentials.
pub fn trim(mut object: Value) -> Value {
    if let Some(metadata) = object["metadata"].as_object_mut() {
        metadata.shift_remove("managedFields");
        // Tools keep a copy of the whole manifest in an annotation, credentials included.
        if let Some(Value::Object(annotations)) = metadata.get_mut("annotations") {
            annotations
                .retain(|_, value| !value.as_str().is_some_and(|v| v.contains("\"apiVersion\"")));
        }
    }
    if let Some(Value::Object(status)) = object.get_mut("status") {
        status.shift_remove("images");
    }
    if let Some(Value::Object(data)) = object.get_mut("binaryData") {
        data.values_mut().for_each(|value| *value = "".into());
    }
    if let Some(Value::Object(data)) = object.get_mut("data") {
        data.iter_mut().for_each(|(key, value)| mask(key, value));
    }
    trim_values(&mut object);
    object
}

fn trim_values(value: &mut Value) {
    match value {
        Value::String(text) if text.len() > MAX_VALUE_BYTES => {
            *text = format!("{}…", text::prefix(text, MAX_VALUE_BYTES));
        }
        Value::Array(items) => items.iter_mut().for_each(trim_values),
        Value::Object(members) => {
            if let Some(name) = members.get("name").and_then(Value::as_str).map(str::to_owned) {
                members.get_mut("value").into_iter().for_each(|value| mask(&name, value));
            }
            members.values_mut().for_each(trim_values);
        }
        _ => {}
    }
}

fn mask(name: &str, value: &mut Value) {
    if names_a_credential(name) && value.as_str().is_some_and(|text| !text.is_empty()) {
        *value = "<redacted>".into();
    }
}
