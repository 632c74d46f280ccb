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
        let is_secret = is_credential(path);
        let skipped = old.zip(new).map_or(0, |(old, new)| common_start(old, new));
        diff += "\n@@";
        for (sign, value) in [('-', old), ('+', new)] {
            let Some(value) = value else { continue };
            let value = if is_secret {
                MASK.to_owned()
            } else {
                let ellipsis = if skipped > 0 { "…" } else { "" };
                ellipsis.to_owned() + &text::one_line(&value[skipped..], VALUE_CHARS)
            };
            diff += &format!("\n{sign}{}: {value}", text::one_line(path, VALUE_CHARS));
        }
    }
    diff
}

/// A container's name and a section such as `auth` say nothing about the fields below them.
fn is_credential(path: &str) -> bool {
    let keys: Vec<_> = path.split('.').collect();
    let marks = |(at, key): (usize, &&str)| {
        let is_container = at > 0 && keys[at - 1].to_lowercase().ends_with("containers");
        let is_section = at + 1 < keys.len() && key.ends_with("auth");
        names_a_credential(key) && !is_container && !is_section
    };
    keys.iter().enumerate().any(marks)
}

/// The bytes to leave out of two long values, so that the line on which they first differ shows.
fn common_start(old: &str, new: &str) -> usize {
    let same = old.bytes().zip(new.bytes()).take_while(|(a, b)| a == b).count();
    let line = old.as_bytes()[..same].iter().rposition(|&byte| byte == b'\n');
    line.filter(|_| same > VALUE_CHARS / 2).map_or(0, |at| at + 1)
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
                // In `["--password", "x"]` only the flag marks the value.
                let flag = position.checked_sub(1).and_then(|before| items[before].as_str());
                let flag =
                    flag.and_then(|flag| flag.strip_prefix('-')).filter(|flag| !flag.contains('='));
                let key =
                    flag.map_or(key, |flag| format!("{position}.{}", flag.trim_start_matches('-')));
                let is_pair = item["name"].is_string() && item.get("value").is_some();
                flatten(if is_pair { &item["value"] } else { item }, &below(&key), fields);
            }
        }
        Value::String(text) => drop(fields.insert(path.to_owned(), text.clone())),
        other => drop(fields.insert(path.to_owned(), other.to_string())),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn a_flag_s_password_is_masked_and_the_settings_of_a_container_named_auth_are_not() {
        let pod = |word, image| json!({"containers": [{"name": "auth", "image": image, "args": ["--password", word]}]});
        let diff = super::diff("login", &pod("plum", "login:1"), &pod("pear", "login:2"));
        assert!(diff.contains("+containers.auth.image: login:2"), "{diff}");
        assert!(diff.contains("args.1.password: <redacted>") && !diff.contains("pear"), "{diff}");
    }
}
