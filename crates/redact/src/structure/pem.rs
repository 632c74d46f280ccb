//! The body of a PEM private key, line by line, so that log prefixes and line numbers survive.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::lines::Lines;
use crate::pattern;
use crate::values::looks_secret;

/// A full line has 64 characters, and no ordinary word has this many.
const MIN_LINE_BYTES: usize = 20;
/// After this many lines in a row without key material, the key was cut short.
const MAX_OTHER_LINES: usize = 8;

static BEGIN: LazyLock<Regex> =
    LazyLock::new(|| pattern("-----BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----"));
static BASE64: LazyLock<Regex> = LazyLock::new(|| pattern("[A-Za-z0-9+/]{2,}={0,2}"));

pub fn find(text: &str, lines: &Lines<'_>) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    for begin in BEGIN.find_iter(text) {
        // The last line of the body is short, and is known only by the END line after it.
        let (mut other_lines, mut last_word) = (0, None);
        for line in lines.starting_at(begin.start()) {
            let start = line.start.max(begin.end());
            let content = text.get(start..line.end).unwrap_or_default();
            let end = content.find("-----");
            let words = BASE64.find_iter(&content[..end.unwrap_or(content.len())]);
            let previous = last_word.take();
            other_lines += 1;
            for word in words {
                let (at, word) = (start + word.start()..start + word.end(), word.as_str());
                let in_placeholder = text[..at.start].ends_with('#');
                let is_cut = text[at.end..].starts_with('…');
                if (word.len() >= MIN_LINE_BYTES || is_cut) && word.contains(char::is_uppercase) {
                    found.push(at);
                    (other_lines, last_word) = (0, None);
                } else if !in_placeholder
                    && word.len() % 4 == 0
                    && (word.ends_with('=') || looks_secret(word))
                {
                    last_word = Some(at);
                }
            }
            if end.is_some() {
                found.extend(previous.into_iter().chain(last_word));
                break;
            }
            if other_lines > MAX_OTHER_LINES {
                break;
            }
        }
    }
    found
}
