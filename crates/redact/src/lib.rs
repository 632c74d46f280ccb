//! Keeps credentials, and on request personal data, out of what leaves the machine.
//!
//! A value becomes a placeholder such as `[email#3fa9c2e1]`, a salted hash of it. So the same value
//! reads the same in every request, which keeps the prompt cache warm and lets a model correlate,
//! while whoever lacks the salt cannot try guesses against it.

mod assignments;
mod blocks;
mod keys;
mod known;
mod masker;
mod names;
mod personal;
mod source;
mod stored_views;
mod structure;
mod syntax;
mod tokens;
mod values;

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;
use sha2::{Digest, Sha256};

pub use self::keys::Keys;
use self::known::Known;
pub use self::masker::Masker;
pub use self::names::{mentions_a_credential, names_a_credential};
pub use self::source::{MASK, RecordSecrets, Scan, SourceSecrets};
use cairn_core::text;

/// No credential is longer, a private key included.
const MAX_VALUE_BYTES: usize = 8 << 10;
/// How many values are remembered. Later ones are still replaced where something marks them.
const MAX_VALUES: usize = 100_000;
/// How far from a value its name may stand.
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
    known: Known,
    /// Keyed by placeholder.
    originals: HashMap<String, (Kind, String)>,
}

impl Redactor {
    pub fn new(salt: Vec<u8>, keys: Keys, personal: bool) -> Self {
        Self { salt, keys, personal, known: Known::default(), originals: HashMap::new() }
    }

    /// Keeps a service's name readable even if it is also a password.
    pub fn spare(&mut self, name: &str) {
        self.known.spare(name);
    }

    /// Remembers the values that `text` marks, to hide them where nothing marks them.
    pub fn learn(&mut self, text: &str) {
        let text = self.keys.hide(text);
        for (at, kind) in self.marked(&text) {
            // The words after a password may be the rest of a sentence.
            let first_word = text[at.clone()].split(' ').take(1).filter(|_| kind == Kind::Secret);
            for value in first_word.chain([&text[at]]).filter(|it| values::is_distinctive(it)) {
                self.known.add(value, kind);
            }
        }
        structure::find(&text).iter().for_each(|secret| self.known.add_structural(&text, secret));
    }

    /// As [`Self::learn`], for each string of `value`.
    pub fn learn_in(&mut self, value: &mut Value) {
        walk(value, &mut |text| {
            self.learn(text);
            text.to_owned()
        });
    }

    pub fn learn_file(&mut self, file: impl Read) -> io::Result<()> {
        blocks::each(file, |block, _| {
            self.learn(block);
            Ok(())
        })
    }

    pub fn redact(&mut self, text: &str) -> String {
        self.learn(text);
        self.redact_between("", text, "")
    }

    /// Replaces the values in each string of `value`, which [`Self::learn_in`] has read.
    pub fn redact_in(&mut self, value: &mut Value) {
        walk(value, &mut |text| self.redact_between("", text, ""));
    }

    /// Copies a file that [`Self::learn_file`] has read. Every line keeps its number.
    pub fn redact_file(&mut self, file: impl Read, out: &mut impl Write) -> io::Result<()> {
        blocks::each(file, |block, repeated| {
            let (before, new) = block.split_at(repeated);
            out.write_all(self.redact_between(before, new, "").as_bytes())
        })
    }

    /// `quote` as it reads in the redacted `body`, even if it starts or ends inside a credential.
    pub fn redact_quote(&mut self, body: &str, quote: &str) -> String {
        let (before, after) = body.split_once(quote).unwrap_or_default();
        let before =
            &before[before.floor_char_boundary(before.len().saturating_sub(MAX_VALUE_BYTES))..];
        self.redact_between(before, quote, text::prefix(after, MAX_VALUE_BYTES))
    }

    fn redact_between(&mut self, before: &str, text: &str, after: &str) -> String {
        let parts = [before, text, after].map(|part| self.keys.hide(part));
        let (whole, mut done) = (parts.concat(), parts[0].len());
        let end = done + parts[1].len();
        let mut redacted = String::with_capacity(text.len());
        for (at, kind) in self.find(&whole) {
            if done < at.end && at.start < end {
                let quote = json_number_quote(&whole, &at);
                let placeholder = self.placeholder(kind, &whole[at.clone()]);
                redacted.extend([&whole[done..at.start.max(done)], quote, &placeholder, quote]);
                done = at.end;
            }
        }
        redacted + &whole[done.min(end)..end]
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
        if self.originals.len() < MAX_VALUES {
            self.originals.entry(placeholder.clone()).or_insert_with(|| (kind, value.to_owned()));
        }
        placeholder
    }

    /// The values that something on their own line marks.
    fn marked(&self, text: &str) -> Vec<(Range<usize>, Kind)> {
        let secrets = on_one_line(text).into_iter().chain(stored_views::find(text));
        let names = self.personal.then(|| personal::by_context(text)).into_iter().flatten();
        secrets.map(|at| (at, Kind::Secret)).chain(names.map(|at| (at, Kind::Person))).collect()
    }

    /// What to hide in `text`, in order and without overlaps.
    fn find(&self, text: &str) -> Vec<(Range<usize>, Kind)> {
        let mut found = self.marked(text);
        found.extend(structure::find(text).into_iter().map(|it| (it.value, Kind::Secret)));
        found.extend(tokens::find(text).map(|at| (at, Kind::Secret)));
        found.extend(tokens::random(text).map(|at| (at, Kind::Random)));
        if self.personal {
            found.extend(personal::by_shape(text));
        }
        found.extend(self.known.find(text));
        merge(found)
    }
}

/// The credentials that a name or a syntax on their own line marks.
fn on_one_line(text: &str) -> Vec<Range<usize>> {
    let found = assignments::find(text).chain(syntax::find(text));
    found.filter(|at| !values::is_stand_in(&text[at.clone()])).collect()
}

fn merge(mut found: Vec<(Range<usize>, Kind)>) -> Vec<(Range<usize>, Kind)> {
    found.sort_by_key(|(at, _)| at.start);
    found.dedup_by(|(next, next_kind), (at, kind)| {
        let overlaps = next.start < at.end;
        if overlaps {
            (at.end, *kind) = (at.end.max(next.end), (*kind).min(*next_kind));
        }
        overlaps
    });
    found
}

/// The quote that keeps JSON valid when the number at `at` becomes a placeholder, or nothing.
fn json_number_quote<'a>(text: &'a str, at: &Range<usize>) -> &'a str {
    let key = text[..at.start].trim_end_matches(' ').strip_suffix("\":");
    key.filter(|_| text[at.clone()].parse::<f64>().is_ok())
        .map_or("", |key| &text[key.trim_end_matches('\\').len()..=key.len()])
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

/// The place at or before `offset` from which `body` may be shown. A page that began inside a
/// credential, or between it and its name, would show a value that nothing marks.
pub fn safe_start(body: &str, offset: usize) -> usize {
    let offset = body.floor_char_boundary(offset);
    let from = body.floor_char_boundary(offset.saturating_sub(MAX_VALUE_BYTES));
    let near = text::prefix(&body[from..], offset - from + MAX_VALUE_BYTES);
    let find = |text| {
        let structural = structure::find(text).into_iter().map(|secret| secret.value);
        let marked = on_one_line(text).into_iter().chain(stored_views::find(text));
        marked.chain(structural).chain(tokens::find(text))
    };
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
