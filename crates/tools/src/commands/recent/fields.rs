//! The difference of two JSON documents as a unified diff, with one field on each line.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use cairn_core::text;
use cairn_redact::{MASK, names_a_credential};

const VALUE_CHARS: usize = 300;

pub fn diff(name: &str, before: &Value, after: &Value) -> String {
    let (mut old, mut new) = (BTreeMap::new(), BTreeMap::new());
    flatten(before, "", &mut old);
    flatten(after, "", &mut new);
    let mut diff = format!("--- a/{name}\n+++ b/{name}");
    for path in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
        let (old, new) = (old.get(path), new.get(path));
        if old == new {
            continue;
        }
        // The lines show that a credential changed, which is often the cause, but not to what.
        let is_secret = path.split('.').any(names_a_credential);
        diff += "\n@@";
        for (sign, value) in [('-', old), ('+', new)] {
            let Some(value) = value else { continue };
            let value =
                if is_secret { MASK.to_owned() } else { text::one_line(value, VALUE_CHARS) };
            diff += &format!("\n{sign}{}: {value}", text::one_line(path, VALUE_CHARS));
        }
    }
    diff
}

/// An item with a name stands under it, so that one more container or variable moves no other.
fn flatten(value: &Value, path: &str, fields: &mut BTreeMap<String, String>) {
    let below = |key: &str| if path.is_empty() { key.to_owned() } else { format!("{path}.{key}") };
    match value {
        Value::Null => {}
        Value::Object(members) => {
            members.iter().for_each(|(key, member)| flatten(member, &below(key), fields));
        }
        Value::Array(items) => {
            for (position, item) in items.iter().enumerate() {
                let key = item["name"].as_str().map_or_else(|| position.to_string(), str::to_owned);
                let is_pair = item["name"].is_string() && item.get("value").is_some();
                flatten(if is_pair { &item["value"] } else { item }, &below(&key), fields);
            }
        }
        Value::String(text) => drop(fields.insert(path.to_owned(), text.clone())),
        other => drop(fields.insert(path.to_owned(), other.to_string())),
    }
}
