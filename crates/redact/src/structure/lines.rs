//! The lines of a document that was logged: each may carry a prefix, be wrapped in a JSON record,
//! or be joined to the next by an escaped line break.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use crate::pattern;

/// Bounds the search from one key, so that time stays linear in the size of the text.
const MAX_BLOCK_LINES: usize = 2_000;

/// What stands before a line that a JSON record or a quotation holds.
static WRAPPER: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"^ *> |"(?i:log|message|msg|line|body)": ?""#));
static ESCAPED_BREAK: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:\\+r)?\\+n"));
static STRING_END: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?:^|[^\\])(?:\\\\)*""#));

pub struct Lines<'a> {
    text: &'a str,
    all: Vec<Range<usize>>,
}

/// A line without its log prefix.
pub struct Indented {
    pub indent: usize,
    /// It starts with `- `, which counts as indentation.
    pub starts_item: bool,
    pub content: Range<usize>,
}

impl<'a> Lines<'a> {
    pub fn of(text: &'a str) -> Self {
        let (mut all, mut start) = (Vec::new(), 0);
        for raw in text.split_inclusive('\n') {
            let line = raw.trim_end();
            let wrapper = WRAPPER.find(line);
            let mut from = wrapper.map_or(0, |wrapper| wrapper.end());
            let mut in_string = wrapper.is_some_and(|wrapper| wrapper.as_str().ends_with('"'));
            let breaks = ESCAPED_BREAK.find_iter(line).map(|found| found.range());
            for gap in breaks.chain(std::iter::once(line.len()..line.len())) {
                let Some(piece) = line.get(from..gap.start) else { continue };
                let end = in_string.then(|| STRING_END.find(piece)).flatten();
                let length = end.map_or(piece.len(), |quote| quote.end() - 1);
                all.extend((length > 0).then_some(start + from..start + from + length));
                (from, in_string) = (gap.end, true);
            }
            start += raw.len();
        }
        Self { text, all }
    }

    /// The line that holds `offset`, and those after it.
    pub fn starting_at(&self, offset: usize) -> &[Range<usize>] {
        &self.all[self.position(offset)..]
    }

    fn position(&self, offset: usize) -> usize {
        self.all.partition_point(|line| line.end <= offset)
    }

    /// The lines that are nested in the YAML key at `key`.
    pub fn below(&self, key: usize) -> Vec<Indented> {
        let (words, indent) = self.margin(key);
        let after = self.starting_at(key).iter().skip(1).take(MAX_BLOCK_LINES);
        let after = after.filter_map(|line| self.indented(line, words));
        after.take_while(|line| line.indent > indent).collect()
    }

    /// The other keys of the YAML mapping that has the key at `key`, each with its value.
    pub fn siblings(&self, key: usize) -> Vec<&'a str> {
        let ((words, indent), position) = (self.margin(key), self.position(key));
        let (before, rest) = self.all.split_at(position);
        let is_inside = |line: &Indented| {
            line.indent >= indent && !self.text[line.content.clone()].starts_with("---")
        };
        let is_first = |line: &Indented| line.starts_item && line.indent == indent;
        let mut later = rest.iter().take(MAX_BLOCK_LINES).filter_map(|it| self.indented(it, words));
        let mut at_start = later.next().is_some_and(|own| is_first(&own));
        let earlier = before.iter().rev().take(MAX_BLOCK_LINES);
        let earlier = earlier.filter_map(|line| self.indented(line, words)).take_while(|line| {
            is_inside(line) && !std::mem::replace(&mut at_start, is_first(line))
        });
        let all = earlier.chain(later.take_while(|line| is_inside(line) && !is_first(line)));
        all.filter(|line| line.indent == indent).map(|line| &self.text[line.content]).collect()
    }

    /// How many words of log prefix stand before the key at `key`, and its indentation after them.
    /// Words are counted because the width of a prefix varies from line to line.
    fn margin(&self, key: usize) -> (usize, usize) {
        let lines = self.starting_at(key);
        let before = lines.first().and_then(|line| self.text.get(line.start..key));
        let before = before.unwrap_or_default();
        if before.trim_matches([' ', '-']).is_empty() {
            (0, before.len())
        } else if lines.get(1).is_some_and(|next| self.text[next.clone()].starts_with(' ')) {
            // Only the first line of a multi-line record has the prefix.
            (0, 0)
        } else {
            (before.split_whitespace().count(), before.len() - before.trim_end().len())
        }
    }

    fn indented(&self, line: &Range<usize>, words: usize) -> Option<Indented> {
        let rest = (0..words).fold(&self.text[line.clone()], |rest, _| {
            rest.trim_start().trim_start_matches(|c: char| !c.is_whitespace())
        });
        let item = rest.trim_start().strip_prefix("- ");
        let content = item.unwrap_or(rest).trim_start();
        (!content.is_empty()).then(|| Indented {
            indent: rest.len() - content.len(),
            starts_item: item.is_some(),
            content: line.end - content.len()..line.end,
        })
    }
}
