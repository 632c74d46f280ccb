//! What a single word of a header looks like.

use crate::record::Level;
use crate::scan::{self, Lanes};

/// A bracket that is still open after this many bytes belongs to the message.
const BRACKET_BYTES: usize = 400;

/// The first word, and what follows the blanks after it.
#[inline]
pub fn split(text: &str) -> (&str, &str) {
    let (word, rest) = scan::split(text, Lanes::blanks);
    (word, rest.trim_ascii_start())
}

/// Like [`split`], but `[a bracket]` is one word, whatever it holds.
#[inline]
pub fn column(text: &str) -> (&str, &str) {
    match text.starts_with('[').then(|| bracket_len(text.as_bytes())).flatten() {
        Some(len) => (&text[..len], text[len..].trim_ascii_start()),
        None => split(text),
    }
}

fn bracket_len(bytes: &[u8]) -> Option<usize> {
    let (mut at, mut depth) = (1, 1);
    while depth > 0 && at < BRACKET_BYTES {
        at += scan::until(&bytes[at..], |lanes| lanes.is(b'[') | lanes.is(b']'));
        depth += if *bytes.get(at)? == b'[' { 1 } else { -1 };
        at += 1;
    }
    (at <= BRACKET_BYTES && depth == 0).then_some(at)
}

#[inline]
pub fn unbracket(word: &str) -> Option<&str> {
    word.strip_prefix('[')?.strip_suffix(']').map(str::trim_ascii)
}

/// The letters with which `text` starts.
#[inline]
pub fn letters(text: &str) -> &str {
    scan::split(text, |lanes| !lanes.letters()).0
}

/// The word in `word: text`.
#[inline]
pub fn labelled(text: &str) -> Option<&str> {
    let word = letters(text);
    text[word.len()..].starts_with(':').then_some(word)
}

/// An ordinary word of prose, unlike `RAS`, `web-1` or `app.Server`.
#[inline]
pub fn is_plain(word: &str) -> bool {
    let (letters, ending) =
        word.as_bytes().split_at(word.bytes().take_while(u8::is_ascii_alphabetic).count());
    match ending {
        [] | [b',' | b':' | b'.' | b';'] => letters.iter().any(u8::is_ascii_lowercase),
        [next, ..] => !next.is_ascii(),
    }
}

pub fn opens_sentence(line: &str) -> bool {
    let word = split(line).0;
    is_plain(word) && Level::from_word(letters(word)).is_none()
}

#[inline]
pub fn is_number(word: &str) -> bool {
    !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_digit())
}

#[inline]
pub fn is_separator(word: &str) -> bool {
    matches!(word, "-" | "--" | "---" | ":" | "|" | ">")
}

/// A level in capitals, as it stands in a header and seldom in a sentence.
#[inline]
pub fn uppercase_level(word: &str) -> Option<Level> {
    if word.len() < 3 || !word.bytes().all(|byte| byte.is_ascii_uppercase()) {
        return None;
    }
    if word == "LOG" { Some(Level::Info) } else { Level::from_word(word) }
}

/// `text` without the `marks` at its ends.
#[inline]
pub fn trim(text: &str, is_mark: impl Fn(&u8) -> bool) -> &str {
    let text = &text[text.bytes().take_while(&is_mark).count()..];
    &text[..text.len() - text.bytes().rev().take_while(is_mark).count()]
}

/// The level among the columns that stand before a time.
pub fn level_among(lead: &str) -> Option<Level> {
    let mut rest = lead;
    if let [letter, b',', ..] = lead.as_bytes() {
        return Level::from_letter(*letter);
    }
    let first = Level::from_word(letters(lead.strip_prefix('[').unwrap_or(lead)));
    first.or_else(|| {
        while !rest.is_empty() {
            let word;
            (word, rest) =
                scan::split(scan::split(rest, |lanes| lanes.within(b'A', b'Z')).1, |lanes| {
                    !lanes.letters()
                });
            if let Some(level) = uppercase_level(word) {
                return Some(level);
            }
        }
        None
    })
}
