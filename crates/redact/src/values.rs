//! Where a value ends, and whether it looks like a credential.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use crate::{MAX_VALUE_BYTES, pattern};
use cairn_core::text;

/// A quote, at any depth of JSON inside JSON.
pub const QUOTE: &str = r#"(?:\\*["'])"#;

/// Words that report on a credential in its place: `password: YES`, `token=expired`.
const STATUS_WORDS: &str = "null nil none true false yes no not undefined empty missing required \
    invalid expired incorrect wrong failed denied ok redacted hidden masked many median unset \
    valid revoked mismatch forbidden unauthorized enabled disabled";

static WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r#"^(?:[^\s"'\\]|'\w|\\[^nrtu"'\\\s])*"#));
/// A placeholder, a template's slot, or a reference to a variable.
static STAND_IN: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^(?:\[[a-z]+#|\[key|<.*>$|<set$|\$[{(]|\$[A-Z_]+$|\{\{|%[sv]$|[|>][+-]?\d$)")
});

/// The text between the quotes that open at `start`, if one does.
pub fn quoted(text: &str, start: usize) -> Option<Range<usize>> {
    let rest = text::prefix(&text[start..], MAX_VALUE_BYTES);
    let escapes = rest.len() - rest.trim_start_matches('\\').len();
    if !rest[escapes..].starts_with(['"', '\'']) {
        return None;
    }
    let (quote, inner) = rest.split_at(escapes + 1);
    let line = inner.split('\n').next().unwrap_or_default();
    let backslashes = |at: usize| at - line[..at].trim_end_matches('\\').len();
    let is_escaped = |at| !backslashes(at).is_multiple_of(2 * quote.len());
    let close = line.match_indices(quote).map(|(at, _)| at).find(|&at| !is_escaped(at));
    // A quote that is never closed must not take the rest of a JSON record with it.
    let end = close.or_else(|| line.find('"')).unwrap_or(line.len());
    let value = if close.is_some() { &line[..end] } else { line[..end].trim_end_matches('\\') };
    let from = start + quote.len();
    // What looked like an opening quote closed a JSON string.
    let is_closing = value.starts_with([',', '}', ']']) && !value.contains(char::is_alphabetic);
    Some(from..from + if is_closing { 0 } else { value.len() })
}

/// The unquoted word at `start`, without the punctuation after it.
pub fn word(text: &str, start: usize) -> Range<usize> {
    let rest = text::prefix(&text[start..], MAX_VALUE_BYTES);
    let word = WORD.find(rest).map_or("", |word| word.as_str());
    start..start + trim_punctuation(word.split("</").next().unwrap_or_default()).len()
}

pub fn trim_punctuation(word: &str) -> &str {
    word.trim_end_matches([',', ';', '.', ':', ')', ']', '}', '…'])
}

/// The YAML or JSON scalar at `start`. A plain one runs to the end of its line.
pub fn scalar(text: &str, start: usize) -> Range<usize> {
    quoted(text, start).unwrap_or_else(|| {
        let first = word(text, start);
        let rest = text::prefix(&text[first.end..], MAX_VALUE_BYTES);
        if !rest.starts_with(' ') || is_stand_in(&text[first.clone()]) {
            return first;
        }
        let line = rest.split(['\n', '"', '\\', '}', '<']).next().unwrap_or_default();
        let end = [", ", " #", " | "].iter().filter_map(|mark| line.find(mark)).min();
        start..first.end + line[..end.unwrap_or(line.len())].trim_end().len()
    })
}

/// Whether `value` only stands where a credential would: it is empty, a status or already masked.
pub fn is_stand_in(value: &str) -> bool {
    let word = value.trim_matches(|c: char| !c.is_alphanumeric());
    word.is_empty() || is_status(word) || STAND_IN.is_match(value)
}

pub fn is_status(word: &str) -> bool {
    STATUS_WORDS.split(' ').any(|status| word.eq_ignore_ascii_case(status))
}

/// Letters with digits, letters in random case, or a very long word; never a path.
pub fn looks_secret(value: &str) -> bool {
    let has_digit = value.contains(|c: char| c.is_ascii_digit());
    let is_long_word = value.len() >= 20 && !value.contains('.') && !is_camel_case(value);
    value.contains(char::is_alphabetic)
        && !is_path(value)
        && (is_long_word || (has_digit && value.len() >= 6) || has_random_case(value))
}

pub fn is_path(value: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "/._-".contains(c);
    value.starts_with('/') && (value.chars().all(is_plain) || value.matches('/').count() > 2)
}

/// `CreateContainerConfigError`
fn is_camel_case(value: &str) -> bool {
    let capitals = value.matches(char::is_uppercase).count();
    value.chars().all(char::is_alphabetic) && capitals > 1 && capitals * 4 <= value.len()
}

/// Base64 without a digit: about half of its letters are capitals.
fn has_random_case(value: &str) -> bool {
    let [upper, lower] =
        [char::is_uppercase, char::is_lowercase].map(|case| value.matches(case).count());
    value.len() >= 8 && upper.min(lower) * 4 > value.len()
}

/// Whether `value` can be replaced wherever it stands without hitting ordinary words and numbers.
pub fn is_distinctive(value: &str) -> bool {
    let is_words = value.chars().all(|c| c.is_alphabetic() || c == ' ');
    let is_number = !value.contains(char::is_alphabetic);
    has_random_case(value) || value.len() >= if is_words || is_number { 16 } else { 6 }
}
