//! The template miner: which records come from the same log statement, and what varies in them.
//!
//! It works in two stages. While reading, each record is reduced to a *shape*, its message with
//! the numbers masked, at the cost of one vector scan and one hash. At the end the shapes, of
//! which there are few, are grouped into templates. That stage sees all the evidence at once, so
//! unlike a streaming miner it does not depend on the order of lines, and can be run again for
//! another [`Grouping`] without reading a record.

mod cluster;
mod lexicon;
mod mask;
mod pattern;
mod shapes;
mod skeleton;
mod token;
mod value_kind;
mod values;

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use super::record::Level;
use pattern::Pattern;
pub use shapes::{Miner, ShapeId, Shapes};
pub use value_kind::ValueKind;
pub use values::{Scanner, Value};

/// How readily different messages share a template.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    schemars::JsonSchema,
    clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub enum Grouping {
    /// Messages that are alike share a template
    Broad,
    /// One template for each log statement
    #[default]
    Normal,
    /// Paths, names and other words keep templates apart
    Detailed,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Template {
    /// The constant text, with a slot such as `<duration>` for each part that varies.
    pub text: String,
    /// The highest level among its shapes. Warnings and errors never share a template with less.
    pub level: Level,
    pub count: u64,
    /// The message of one of its records.
    pub example: String,
    /// It is the catch-all for messages that were new after the limit on shapes was reached.
    pub overflow: bool,
}

/// The templates of everything that a miner has seen, the most frequent first.
#[derive(Debug, Default)]
pub struct Templates {
    all: Vec<Template>,
    /// For each shape, its template and the words of it that stand in slots.
    shapes: Vec<(usize, Vec<(String, String)>)>,
}

impl Templates {
    pub fn all(&self) -> &[Template] {
        &self.all
    }

    /// The position in [`Self::all`] of a shape's template.
    pub fn of(&self, shape: ShapeId) -> usize {
        self.shapes[shape.0 as usize].0
    }

    /// The plain words of a shape that grouping has turned into values. Every record of the shape
    /// has them, besides the values that a [`Scanner`] finds.
    pub fn words(&self, shape: ShapeId) -> Vec<Value<'_>> {
        let words = self.shapes[shape.0 as usize].1.iter();
        words
            .map(|(name, text)| Value {
                name,
                nth: 0,
                kind: ValueKind::Text,
                text,
                is_field: false,
            })
            .collect()
    }
}

impl Miner {
    pub fn templates(&self, grouping: Grouping) -> Templates {
        let shapes = self.shapes();
        let count = |group: &[usize]| group.iter().map(|&index| shapes[index].count).sum::<u64>();
        let mut groups = cluster::groups(shapes, grouping);
        groups.sort_by_cached_key(|group| (Reverse(count(group)), group[0]));
        let mut templates =
            Templates { all: Vec::new(), shapes: vec![Default::default(); shapes.len()] };
        for (number, group) in groups.iter().enumerate() {
            let members = || group.iter().map(|&index| &shapes[index]);
            let first = &shapes[group[0]];
            let mut pattern = Pattern::of(first);
            members().skip(1).for_each(|shape| pattern.widen(shape));
            for &index in group {
                templates.shapes[index] = (number, pattern.words_in_slots(&shapes[index]));
            }
            templates.all.push(Template {
                text: pattern.to_string(),
                level: members().map(|shape| shape.level).max().unwrap_or_default(),
                count: count(group),
                example: first.text.to_string(),
                overflow: first.is_overflow(),
            });
        }
        templates
    }
}

#[cfg(test)]
mod tests;
