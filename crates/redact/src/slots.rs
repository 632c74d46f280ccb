//! Credentials in a view, which shows a template on one line and its slots' values on the next:
//!
//! ```text
//! t7 ×121 ERROR the password is <id> for now
//!     is: one (80), two (41); host=db
//! ```

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::{captured, credentials, pattern};

/// Stands in for a slot's value, to ask whether a value in that place would be a credential.
const PROBE: &str = "x1y2z3x1y2z3x1y2z3";

static SLOT: LazyLock<Regex> = LazyLock::new(|| pattern(r"<[a-z*]+>"));
/// The name of a slot, and one value or a list of them, which may end in words about the rest.
static VALUES: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^ *(?:new |rare |largest )?([^\s=:]+)(?:(?:=|: many values, like |: median .* max |: -[\d.,]+\w?\.\.)(.*?)(?: \| .*)?|: (.* \(\d[\d,]*\+?\))(?:, [^,()]+)?)$",
    )
});
static TALLY: LazyLock<Regex> = LazyLock::new(|| pattern(r"(.+?) \(\d[\d,]*\+?\)(?:, |$)"));

pub fn credentials(view: &str) -> Vec<Range<usize>> {
    let (mut found, mut template) = (Vec::new(), "");
    for (start, line) in pieces(view, "\n") {
        if !line.starts_with("    ") {
            template = line;
            continue;
        }
        for (offset, part) in pieces(line, "; ") {
            let Some((name, values)) =
                VALUES.captures(part).and_then(|slot| slot.get(1).zip(slot.get(2).or(slot.get(3))))
            else {
                continue;
            };
            if credentials::is_name(name.as_str()) || holds_credential(template, name.as_str()) {
                let from = start + offset + values.start();
                found.extend(
                    each(values.as_str()).into_iter().map(|at| from + at.start..from + at.end),
                );
            }
        }
    }
    found
}

fn pieces<'a>(text: &'a str, separator: &'a str) -> impl Iterator<Item = (usize, &'a str)> {
    text.split(separator).scan(0, |next, piece| {
        Some((std::mem::replace(next, *next + piece.len() + separator.len()), piece))
    })
}

/// A slot is named after the word before it.
fn holds_credential(template: &str, name: &str) -> bool {
    let template = cairn_core::text::prefix(template, super::MAX_VALUE_BYTES);
    let before_slots = SLOT.find_iter(template).map(|slot| &template[..slot.start()]);
    let mut named = before_slots
        .filter(|before| before.trim_end_matches(|c: char| !c.is_alphanumeric()).ends_with(name));
    named.any(|before| {
        let filled = format!("{}{PROBE}", SLOT.replace_all(before, "x"));
        credentials::by_context(&filled).iter().any(|at| at.end == filled.len())
    })
}

fn each(values: &str) -> Vec<Range<usize>> {
    let tallied: Vec<_> = captured(&TALLY, values).collect();
    if tallied.is_empty() { std::iter::once(0..values.len()).collect() } else { tallied }
}
