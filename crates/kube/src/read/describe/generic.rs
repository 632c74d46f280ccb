//! Kinds that have no describer of their own, such as custom resources. kubectl prints their
//! fields in title case, and the items of a list one after another with no mark between them.

use serde_json::{Map, Value};

use super::block::{Block, Outline};

const LISTS: [&str; 3] = ["Conditions", "Owner References", "Webhooks"];
const MAX_DEPTH: usize = 16;

pub fn object(outline: &Outline, _: &[&str]) -> Value {
    let is_own = |block: &&Block| {
        !["Name", "Namespace", "Labels", "Annotations", "Events"].contains(&block.key)
    };
    Value::Object(outline.0.iter().filter(is_own).map(|block| field(block, 0)).collect())
}

fn field(block: &Block, depth: usize) -> (String, Value) {
    let children = block.outline().0;
    let value = if !block.value.is_empty() || children.is_empty() || depth == MAX_DEPTH {
        block.value.parse::<i64>().map_or_else(|_| block.value.into(), Value::from)
    } else if block.key == "Finalizers" || children.iter().all(|child| child.key == child.line) {
        children.iter().map(|child| child.line).collect()
    } else {
        let mut items = vec![Map::new()];
        for (key, value) in children.iter().map(|child| field(child, depth + 1)) {
            match items.last_mut() {
                Some(item) if !item.contains_key(&key) => drop(item.insert(key, value)),
                _ => items.push(Map::from_iter([(key, value)])),
            }
        }
        let is_list = items.len() > 1 || LISTS.contains(&block.key);
        if is_list { items.into() } else { items.swap_remove(0).into() }
    };
    let mut words = block.key.split(' ');
    (words.next().unwrap_or_default().to_lowercase() + &words.collect::<String>(), value)
}
