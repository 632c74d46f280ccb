//! Credentials that follow their name on one line: `password=…`, `"apiKey": "…"`, `Bearer …`.
//!
//! What is hidden cannot be diagnosed, so `invalid token: expired` must stay. The surer the name
//! and the syntax, the less the value has to look like a secret.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use crate::names::{CANDIDATE, Name};
use crate::values::{self, QUOTE, is_path, is_stand_in, is_status, looks_secret};
use crate::{CONTEXT_BYTES, pattern};
use cairn_core::error_words::is_alarming;
use cairn_core::text;

/// More words than this after a password are a sentence, not the rest of a passphrase.
const MAX_PASSPHRASE_WORDS: usize = 7;
/// Shorter numbers under a name such as `token` are counts and ports.
const MIN_KEY_DIGITS: usize = 8;
const FUNCTION_WORDS: &str = "for from to at in on by with is was and but as via of has must";

static SEPARATOR: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&format!(
        r"^(?:(?<quote>{QUOTE})?\]?[ \t]*(?<sign>=>|:=|=|:|%3[AD])[ \t]*|(?<list>{QUOTE},\s*|\r?\n\s*- )|(?: is| was)?[ \t]+)"
    ))
});
/// What may stand between the separator and the value: a bracket, a string prefix, a scheme.
static OPENING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&format!(
        r"^(?:\[|b|Some\()?(?<quote>{QUOTE})?(?<scheme>(?i:bearer|basic|token|apikey|digest|negotiate) )?"
    ))
});
static NEXT_PAIR: LazyLock<Regex> = LazyLock::new(|| pattern(r"[&,;][\w.-]+(?: \w+)?[=:]|%26"));
/// A line of source code in a stack trace: `os.environ[`, `getenv(`.
static CODE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(?:[A-Za-z_]+(?:\.[A-Za-z_]+)+|get[A-Za-z_]+)[(\[]"));
/// How Kubernetes Secrets are usually named: `shop/db`, `db-credentials`, `ingress-tls-v2`.
static SECRET_OBJECT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^(?:[a-z][a-z0-9-]*/[a-z][a-z0-9.-]*|[a-z0-9.-]+-(?:credentials|creds|tls|certs?)(?:-v?\d+)?)$",
    )
});
static DNS_NAME: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[a-z]+(?:[-/.][a-z0-9]+)+$"));

/// What joins a name to its value.
#[derive(Clone, Copy, PartialEq)]
enum Separator {
    /// `=` and its like, or the space after a flag.
    Equals,
    /// Also ends a service's name or a clause of an error message.
    Colon,
    Space,
}

pub fn find(text: &str) -> impl Iterator<Item = Range<usize>> {
    CANDIDATE.find_iter(text).filter_map(|name| value_of(text, name.range()))
}

fn value_of(text: &str, at: Range<usize>) -> Option<Range<usize>> {
    let (before, name) = (&text[..at.start], &text[at.clone()]);
    let lead = SEPARATOR.captures(text::prefix(&text[at.end..], CONTEXT_BYTES))?;
    let strength = Name::of(name)?;
    let is_flag = name.starts_with("--") || name == "requirepass";
    let separator = match lead.name("sign").map(|sign| sign.as_str()) {
        Some(":") => Separator::Colon,
        Some(_) => Separator::Equals,
        None if is_flag => Separator::Equals,
        None if lead.name("list").is_some() => return None,
        None => Separator::Space,
    };
    let start = at.end + lead[0].len();
    let opening = OPENING.captures(text::prefix(&text[start..], CONTEXT_BYTES))?;
    let scheme = opening.name("scheme").map(|scheme| start + scheme.end());
    let quoted =
        opening.name("quote").and_then(|quote| values::quoted(text, start + quote.start()));
    let is_quoted = quoted.is_some();
    let found = match quoted {
        Some(inner) => scheme.unwrap_or(inner.start).min(inner.end)..inner.end,
        None => first_word(text, scheme.unwrap_or(start)),
    };
    let (value, after) = (&text[found.clone()], &text[found.end..]);
    // `Secret/db-password: …` and `/reset-password 500` end in the name of an object or a route.
    let ends_a_path = before.ends_with('/') && separator != Separator::Equals;
    if is_stand_in(value)
        || ends_a_path
        || (is_path(value) && (strength != Name::Password || name.ends_with("PWD")))
        || (!is_quoted && (value.starts_with([':', '-', '=']) && !looks_secret(value)))
        || (!is_quoted && (CODE.is_match(value) || after.starts_with(" bytes")))
        || (name.eq_ignore_ascii_case("secret") && names_an_object(value, after, separator))
    {
        return None;
    }
    let is_number = value.parse::<f64>().is_ok();
    let is_setting = starts_line(before) && (!name.contains('-') || name.ends_with("key"));
    let is_variable = !name.contains(char::is_lowercase) && name.contains('_');
    let is_secret = match (strength, separator) {
        (Name::Possible, Separator::Space) => false,
        (Name::Possible, Separator::Colon) if !(is_quoted || is_variable) => {
            is_setting && value.ends_with('=')
        }
        (Name::Possible, _) => looks_secret(value) && value.len() >= 8 && !value.contains(' '),
        (Name::Key, _) if is_number => value.len() >= MIN_KEY_DIGITS,
        (Name::Password, Separator::Space) => is_quoted || looks_secret(value),
        (Name::Key, Separator::Space) => looks_secret(value) && !has_pair(value),
        _ if is_quoted || separator == Separator::Equals || looks_secret(value) => true,
        _ if lead.name("quote").is_some() => is_number,
        _ if reports_an_error(&text[found.start..]) => false,
        (Name::Password, _) => true,
        (Name::Key, _) => scheme.is_some() || is_variable || is_setting,
    };
    let may_have_spaces = !is_quoted
        && !is_flag
        && separator != Separator::Space
        && (strength == Name::Password || is_setting);
    is_secret.then(|| if may_have_spaces { passphrase(text, found, is_setting) } else { found })
}

fn first_word(text: &str, start: usize) -> Range<usize> {
    let word = values::word(text, start);
    NEXT_PAIR.find(&text[word.clone()]).map_or(word, |next| start..start + next.start())
}

fn has_pair(value: &str) -> bool {
    value.trim_end_matches('=').contains('=')
}

fn names_an_object(value: &str, after: &str, separator: Separator) -> bool {
    let is_missing = after.trim_start_matches(['\\', '"', '\'']).starts_with(" not found");
    let in_prose = separator == Separator::Space && (value.len() < 16 || DNS_NAME.is_match(value));
    is_missing || in_prose || SECRET_OBJECT.is_match(value)
}

/// Whether only indentation stands before a name, as in a configuration file.
fn starts_line(before: &str) -> bool {
    let before = before.trim_end_matches("export ").trim_end_matches([' ', '\t', '-', '>']);
    before.is_empty() || before.ends_with('\n')
}

/// `connection refused`, in `cannot check password: connection refused`.
fn reports_an_error(clause: &str) -> bool {
    let line = text::prefix(clause, CONTEXT_BYTES)
        .split(['\n', '\r', '|', '"', '\\'])
        .next()
        .unwrap_or_default();
    let mut words = line.split(' ').take(MAX_PASSPHRASE_WORDS).map(values::trim_punctuation);
    let is_plain = |word: &str| word.chars().all(|c| c.is_alphabetic() || c == '\'');
    words.any(|word| is_plain(word) && (is_status(word) || is_alarming(word)))
}

/// Extends an unquoted password over the words after it, up to the next field. In a log message
/// the sentence may go on instead, which a function word or an error word gives away.
fn passphrase(text: &str, first: Range<usize>, is_setting: bool) -> Range<usize> {
    let rest = text::prefix(&text[first.end..], CONTEXT_BYTES);
    let rest = rest.split(['\n', '\r', '"', '\\']).next().unwrap_or_default();
    let rest = NEXT_PAIR.find(rest).map_or(rest, |next| &rest[..next.start()]);
    let Some(rest) = rest.strip_prefix(' ') else { return first };
    let mut end = first.end;
    for (count, word) in rest.split(' ').enumerate() {
        let bare = values::trim_punctuation(word).trim_end_matches('\'');
        let starts_field = word.starts_with(['-', '|', '(', '[', '{', '<', '#', '&', '×'])
            || word.contains('=')
            || word.ends_with(':');
        if bare.is_empty() || starts_field {
            break;
        }
        let is_prose = FUNCTION_WORDS.split(' ').any(|function_word| function_word == bare)
            || is_status(bare)
            || is_alarming(bare);
        if count == MAX_PASSPHRASE_WORDS && !is_setting {
            return first;
        }
        if is_prose && looks_secret(&text[first.clone()]) {
            return first;
        }
        if is_prose && !is_setting {
            break;
        }
        end += 1 + bare.len();
        if bare.len() < word.len() {
            break;
        }
    }
    first.start..end
}
