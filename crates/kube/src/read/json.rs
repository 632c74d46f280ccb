//! `kubectl get -o json` and `cluster-info dump`. A list is read item by item, so that memory
//! holds one tree at a time and damage to one item spares the rest.

use rayon::prelude::*;
use serde::Deserialize;
use serde_json::Deserializer;
use serde_json::value::RawValue;

use super::Batch;
use super::sections::Section;
use crate::pattern;

pub fn has_objects(text: &str) -> bool {
    pattern!(r#"^[\[\s]*\{\s*"(apiVersion|kind|items|metadata)"\s*:"#).is_match(text)
        && text.contains("\"apiVersion\"")
        && (text.contains("\"metadata\"") || text.contains("\"items\""))
        && !text.contains("\"audit.k8s.io/v1\"")
}

#[derive(Deserialize)]
struct List<'t> {
    #[serde(default)]
    kind: String,
    #[serde(borrow)]
    items: Option<Vec<&'t RawValue>>,
}

pub fn read(section: &Section, batch: &mut Batch) {
    let text = section.text.trim_start();
    let list = if text.starts_with('[') {
        first::<Vec<&RawValue>>(text).map(|items| List { kind: String::new(), items: Some(items) })
    } else {
        first::<List>(text)
    };
    let (kind, items) = match list {
        Ok(List { kind, items: Some(items) }) => (kind, items),
        Ok(List { kind, .. }) if kind.ends_with("List") => return,
        Ok(_) => return batch.add(first(text).unwrap_or_default(), None),
        Err(error) => {
            let line = section.line + error.line().saturating_sub(1);
            let fault = if error.is_eof() { "is cut off" } else { "is malformed" };
            let kind = pattern!(r#"^\{\s*"kind":\s*"(\w+List)""#).captures(text);
            let items = intact_items(text);
            let kept = cairn_core::text::plural(items.len() as u64, "whole object");
            batch.problems.push(format!("the JSON {fault} at line {line}; {kept} read"));
            (kind.map(|kind| kind[1].to_owned()).unwrap_or_default(), items)
        }
    };
    let read = |items: &[&RawValue]| {
        let mut part = Batch::default();
        for item in items {
            part.add_item(serde_json::from_str(item.get()).unwrap_or_default(), &kind, None);
        }
        part
    };
    let parts: Vec<_> = items.par_chunks(64).map(read).collect();
    parts.into_iter().for_each(|part| batch.absorb(part));
}

/// The value that `text` starts with, whatever follows it.
fn first<'t, T: Deserialize<'t>>(text: &'t str) -> serde_json::Result<T> {
    T::deserialize(&mut Deserializer::from_str(text))
}

/// The items of a damaged list that still parse. After a bad one, the next is found by its indent.
fn intact_items(text: &str) -> Vec<&RawValue> {
    let Some(opening) = pattern!(r#"(?:^|"items"\s*:\s*)\[(\s*)"#).captures(text) else {
        return Vec::new();
    };
    let next_item = format!("{}{{", &opening[1]);
    let mut rest = &text[opening.get(0).map_or(0, |opening| opening.end())..];
    let mut items = Vec::new();
    while rest.starts_with('{') {
        let mut used = 1;
        if let Ok(item) = first::<&RawValue>(rest) {
            used = item.get().len();
            items.push(item);
        } else if !next_item.contains('\n') {
            break;
        }
        let Some(next) = rest[used..].find(&next_item) else { break };
        rest = &rest[used + next + next_item.len() - 1..];
    }
    items
}
