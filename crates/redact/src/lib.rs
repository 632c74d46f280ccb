//! Keeps credentials, and on request personal data, out of what leaves the machine.
//!
//! A value becomes a placeholder such as `[email#3fa9c2e1]`, a salted hash of it. So the same value
//! reads the same in every request, which keeps the prompt cache warm and lets a model correlate,
//! while whoever lacks the salt cannot try guesses against it.

mod credentials;
mod keys;
mod personal;
mod slots;

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;
use sha2::{Digest, Sha256};

pub use self::credentials::is_name as names_a_credential;
pub use self::keys::Keys;
use cairn_core::text;

/// No credential is longer, a private key included.
const MAX_VALUE_BYTES: usize = 8 << 10;
/// This much of a known value, before a cut, is taken for that value.
const STEM_BYTES: usize = 6;
/// How far from a value the words stand that give it away.
const CONTEXT_BYTES: usize = 160;
/// No placeholder is longer.
pub const PLACEHOLDER_BYTES: usize = 18;

static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| pattern(r"\[[a-z]+#[0-9a-f]{8}\]"));

/// What a placeholder stands for. Where two findings overlap, the earlier kind wins.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Secret,
    Email,
    Ip,
    Phone,
    Account,
    Person,
    /// It looks like a key, but may as well be an id or a cursor.
    Random,
}

/// Who will read a text with its values restored.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reader {
    /// The operator, or a tool of cairn's own.
    Local,
    /// Another program. It gets no credential, or a log line could talk a model into sending one out.
    External,
}

#[derive(Clone)]
pub struct Redactor {
    salt: Vec<u8>,
    keys: Keys,
    personal: bool,
    /// Values that their surroundings gave away once, and that are now hidden anywhere.
    known: BTreeMap<String, Kind>,
    originals: HashMap<String, (Kind, String)>,
}

impl Redactor {
    pub fn new(salt: Vec<u8>, keys: Keys, personal: bool) -> Self {
        Self { salt, keys, personal, known: BTreeMap::new(), originals: HashMap::new() }
    }

    /// Takes note of the values in `text`, to hide them in other texts and to restore them.
    pub fn learn(&mut self, text: &str) {
        let text = self.keys.hide(text);
        for (at, kind) in self.by_context(&text) {
            if credentials::is_distinctive(&text[at.clone()]) {
                self.known.entry(text[at].to_owned()).or_insert(kind);
            }
        }
    }

    pub fn redact(&mut self, text: &str) -> String {
        self.learn(text);
        let text = self.keys.hide(text);
        let (mut redacted, mut done) = (String::with_capacity(text.len()), 0);
        for (at, kind) in self.find(&text) {
            redacted += &text[done..at.start];
            redacted += &self.placeholder(kind, &text[at.clone()]);
            done = at.end;
        }
        redacted + &text[done..]
    }

    /// Puts values back in place of their placeholders. What a model wrote is sent again later, so
    /// a value is restored only where it would be hidden again.
    pub fn restore(&self, text: &str, reader: Reader) -> String {
        let restored = PLACEHOLDER.replace_all(text, |found: &regex::Captures<'_>| {
            let at = found.get_match().range();
            let before =
                &text[text.floor_char_boundary(at.start.saturating_sub(CONTEXT_BYTES))..at.start];
            let after = text::prefix(&text[at.end..], CONTEXT_BYTES);
            let original = self.originals.get(&found[0]).filter(|(kind, value)| {
                let covers = |(hidden, _): &(Range<usize>, Kind)| {
                    hidden.start <= before.len() && before.len() + value.len() <= hidden.end
                };
                (reader == Reader::Local || *kind != Kind::Secret)
                    && self.find(&format!("{before}{value}{after}")).iter().any(covers)
            });
            original.map_or(&found[0], |(_, value)| value).to_owned()
        });
        restored.into_owned()
    }

    pub fn redact_arguments(&mut self, arguments: &str) -> String {
        map_strings(arguments, |text| self.redact(text))
    }

    pub fn restore_arguments(&self, arguments: &str, reader: Reader) -> String {
        map_strings(arguments, |text| self.restore(text, reader))
    }

    fn placeholder(&mut self, kind: Kind, value: &str) -> String {
        let hash = Sha256::new().chain_update(&self.salt).chain_update(value).finalize();
        let number = u32::from_be_bytes([hash[0], hash[1], hash[2], hash[3]]);
        let placeholder = format!("[{kind:?}#{number:08x}]").to_lowercase();
        self.originals.entry(placeholder.clone()).or_insert_with(|| (kind, value.to_owned()));
        placeholder
    }

    fn by_context(&self, text: &str) -> Vec<(Range<usize>, Kind)> {
        let secrets = secrets_by_context(text).map(|at| (at, Kind::Secret));
        let names = self.personal.then(|| personal::by_context(text)).into_iter().flatten();
        secrets.chain(names.map(|at| (at, Kind::Person))).collect()
    }

    /// What to hide in `text`, in order and without overlaps.
    fn find(&self, text: &str) -> Vec<(Range<usize>, Kind)> {
        let mut found = self.by_context(text);
        found.extend(credentials::by_shape(text).map(|at| (at, Kind::Secret)));
        found.extend(credentials::random(text).map(|at| (at, Kind::Random)));
        if self.personal {
            found.extend(personal::by_shape(text));
        }
        for (value, kind) in &self.known {
            found.extend(occurrences(text, value).map(|at| (at, *kind)));
        }
        found.sort_by_key(|(at, kind)| (at.start, std::cmp::Reverse(at.end), *kind));
        let mut merged: Vec<(Range<usize>, Kind)> = Vec::new();
        for (at, kind) in found {
            match merged.last_mut() {
                Some(last) if at.start < last.0.end => {
                    *last = (last.0.start..last.0.end.max(at.end), last.1.min(kind))
                }
                _ => merged.push((at, kind)),
            }
        }
        merged
    }
}

/// Changes each string in a call's arguments, which keep their spelling if none changes.
fn map_strings(arguments: &str, mut change: impl FnMut(&str) -> String) -> String {
    let Ok(original) = serde_json::from_str::<Value>(arguments) else { return change(arguments) };
    let mut changed = original.clone();
    walk(&mut changed, &mut change);
    if changed == original { arguments.to_owned() } else { changed.to_string() }
}

fn walk(value: &mut Value, change: &mut dyn FnMut(&str) -> String) {
    match value {
        Value::String(text) => *text = change(text),
        Value::Array(items) => items.iter_mut().for_each(|item| walk(item, change)),
        Value::Object(fields) => fields.values_mut().for_each(|field| walk(field, change)),
        _ => {}
    }
}

fn secrets_by_context(text: &str) -> impl Iterator<Item = Range<usize>> {
    let in_slots = slots::credentials(text)
        .into_iter()
        .filter(|at| !credentials::is_remark(&text[at.clone()]));
    in_slots.chain(credentials::by_context(text))
}

/// Where `value` stands in `text`, whole or cut short.
fn occurrences<'a>(text: &'a str, value: &'a str) -> impl Iterator<Item = Range<usize>> + 'a {
    let stem = text::prefix(value, STEM_BYTES);
    memchr::memmem::find_iter(text.as_bytes(), stem).filter_map(move |start| {
        let shared = text[start..].chars().zip(value.chars()).take_while(|(a, b)| a == b);
        let end = start + shared.map(|(c, _)| c.len_utf8()).sum::<usize>();
        (end - start == value.len() || text[end..].starts_with('…')).then_some(start..end)
    })
}

/// The place at or before `offset` from which `body` may be shown. A page that began inside a
/// credential, or between it and its name, would show a value that nothing gives away.
pub fn safe_start(body: &str, offset: usize) -> usize {
    let offset = body.floor_char_boundary(offset);
    let from = body.floor_char_boundary(offset.saturating_sub(MAX_VALUE_BYTES));
    let near = text::prefix(&body[from..], offset - from + MAX_VALUE_BYTES);
    let find = |text| secrets_by_context(text).chain(credentials::by_shape(text));
    let cut = offset - from;
    let still_found: Vec<_> = find(&near[cut..]).map(|at| cut + at.start..cut + at.end).collect();
    let orphaned = find(near).filter(|at| cut < at.end && !still_found.contains(at));
    let Some(first) = orphaned.map(|at| at.start).min() else { return offset };
    let context = near.floor_char_boundary(first.saturating_sub(CONTEXT_BYTES));
    from + context.min(cut)
}

/// Classes such as `\w` are ASCII only, which keeps the patterns small and fast.
fn pattern(source: &str) -> Regex {
    let ascii = source.replace(r"\b", r"(?-u:\b)").replace(r"\B", r"(?-u:\B)");
    let ascii = ascii.replace(r"\w", "[[:word:]]").replace(r"\d", "[0-9]");
    text::pattern(&ascii)
}

/// For each match, the first group that took part in it.
fn captured<'a>(pattern: &'a Regex, text: &'a str) -> impl Iterator<Item = Range<usize>> + 'a {
    let groups =
        pattern.captures_iter(text).filter_map(|found| found.iter().skip(1).flatten().next());
    groups.map(|group| group.range()).filter(|at| !at.is_empty())
}

#[cfg(test)]
mod tests;
