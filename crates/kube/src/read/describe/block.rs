//! The indented `Key: value` outline that `kubectl describe` prints.

use serde_json::{Map, Value, json};

use crate::read::printed::{self, Columns, present};

/// A line, with the more indented lines under it.
#[derive(Debug, Clone, Default)]
pub struct Block<'t> {
    pub line: &'t str,
    pub key: &'t str,
    pub value: &'t str,
    pub lines: &'t [&'t str],
}

/// The blocks at one level.
#[derive(Debug, Default)]
pub struct Outline<'t>(pub Vec<Block<'t>>);

fn indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

impl<'t> Outline<'t> {
    pub fn new(mut lines: &'t [&'t str]) -> Self {
        let mut blocks = Vec::new();
        while let Some((&first, rest)) = lines.split_first() {
            let is_under = |line: &&&str| line.trim().is_empty() || indent(line) > indent(first);
            let line = first.trim();
            let under = if line.is_empty() { 0 } else { rest.iter().take_while(is_under).count() };
            let (key, value) = line.split_once(':').unwrap_or((line, ""));
            if !line.is_empty() {
                blocks.push(Block { line, key, value: value.trim(), lines: &rest[..under] });
            }
            lines = &rest[under..];
        }
        Self(blocks)
    }

    pub fn has(&self, key: &str) -> bool {
        self.0.iter().any(|block| block.key == key)
    }

    /// The block with that key, or an empty one.
    pub fn block(&self, key: &str) -> Block<'t> {
        self.0.iter().find(|block| block.key == key).cloned().unwrap_or_default()
    }

    pub fn under(&self, key: &str) -> Self {
        self.block(key).outline()
    }

    pub fn text(&self, key: &str) -> &'t str {
        self.block(key).value
    }

    pub fn get(&self, key: &str) -> Option<&'t str> {
        present(self.text(key))
    }

    pub fn number(&self, key: &str) -> Option<i64> {
        printed::number(self.text(key))
    }

    pub fn is_true(&self, key: &str) -> bool {
        self.text(key).eq_ignore_ascii_case("true")
    }

    /// In RFC 3339, from the RFC 2822 that is printed.
    pub fn time(&self, key: &str) -> Option<String> {
        let parser = jiff::fmt::rfc2822::DateTimeParser::new();
        Some(parser.parse_timestamp(self.get(key)?).ok()?.to_string())
    }

    pub fn labels(&self, key: &str) -> Value {
        printed::labels(self.block(key).items().flat_map(|line| line.split(',')))
    }

    /// The `key: value` lines under a key, as a map.
    pub fn map(&self, key: &str) -> Value {
        let pairs =
            self.under(key).0.into_iter().map(|pair| (pair.key.to_owned(), pair.value.into()));
        Some(pairs.collect::<Map<_, _>>())
            .filter(|map| !map.is_empty())
            .map_or(Value::Null, Value::Object)
    }

    pub fn conditions(&self) -> Vec<Value> {
        let rows = self.block("Conditions").table().into_iter();
        rows.map(|row| {
            let cell = |name: &str| {
                row.iter().find(|cell| cell.0 == name).and_then(|cell| present(cell.1))
            };
            let parser = jiff::fmt::rfc2822::DateTimeParser::new();
            let time = |name| Some(parser.parse_timestamp(cell(name)?).ok()?.to_string());
            json!({
                "type": cell("Type"),
                "status": cell("Status"),
                "reason": cell("Reason"),
                "message": cell("Message"),
                "lastHeartbeatTime": time("LastHeartbeatTime"),
                "lastTransitionTime": time("LastTransitionTime"),
            })
        })
        .collect()
    }
}

impl<'t> Block<'t> {
    pub fn outline(&self) -> Outline<'t> {
        Outline::new(self.lines)
    }

    /// A list with one item on each line, from the key's own line on.
    pub fn items(&self) -> impl Iterator<Item = &'t str> + use<'t> {
        std::iter::once(self.value).chain(self.lines.iter().copied()).filter_map(present)
    }

    /// The rows of the table under the key, each cell with the name of its column.
    pub fn table(&self) -> Vec<Vec<(&'t str, &'t str)>> {
        let is_row = |line: &&str| !line.trim().is_empty() && !line.trim().starts_with(['-', '(']);
        let mut lines = self.lines.iter().copied().filter(is_row);
        let columns = Columns::new(lines.next().unwrap_or_default());
        lines.map(|line| columns.names.iter().copied().zip(columns.cells(line)).collect()).collect()
    }
}
