//! Credentials in the views that release 0.1 stored, which list a slot's values unmasked:
//!
//! ```text
//! t7 ×121 ERROR the password is <id> for now
//!     is: one (80), two (41); host=db
//! ```
//!
//! Only their text is left, so it has to be parsed. Newer views are masked before they are written.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use crate::names::Name;
use crate::values::is_stand_in;
use crate::{MAX_VALUE_BYTES, captured, on_one_line, pattern};
use cairn_core::text;

static SLOT: LazyLock<Regex> = LazyLock::new(|| pattern(r"<[a-z*]+>"));
/// The name of a slot, and one value or a list of them, which may end in words about the rest.
static VALUES: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^ *(?:new |rare |largest )?([^\s=:]+)(?:(?:=|: many values, like |: median .* max |: -[\d.,]+\w?\.\.)(.*?)(?: \| .*)?|: (.* \(\d[\d,]*\+?\))(?:, [^,()]+)?)$",
    )
});
static TALLY: LazyLock<Regex> = LazyLock::new(|| pattern(r"(.+?) \(\d[\d,]*\+?\)(?:, |$)"));

pub fn find(view: &str) -> Vec<Range<usize>> {
    let (mut found, mut template) = (Vec::new(), "");
    for (start, line) in pieces(view, "\n") {
        if !line.starts_with("    ") {
            template = text::prefix(line, MAX_VALUE_BYTES);
            continue;
        }
        for (offset, part) in pieces(line, "; ") {
            let Some((name, values)) =
                VALUES.captures(part).and_then(|slot| slot.get(1).zip(slot.get(2).or(slot.get(3))))
            else {
                continue;
            };
            let from = start + offset + values.start();
            let all = each(values.as_str()).into_iter().map(|at| from + at.start..from + at.end);
            found
                .extend(all.filter(|at| is_credential(template, name.as_str(), &view[at.clone()])));
        }
    }
    found
}

fn pieces<'a>(text: &'a str, separator: &'a str) -> impl Iterator<Item = (usize, &'a str)> {
    text.split(separator).scan(0, |next, piece| {
        Some((std::mem::replace(next, *next + piece.len() + separator.len()), piece))
    })
}

/// Puts `value` back after its slot's name, which is a field's or the word before it in `template`.
fn is_credential(template: &str, name: &str, value: &str) -> bool {
    let marks = |before: &str| {
        let line = format!("{before}{value}");
        !is_stand_in(value) && on_one_line(&line).iter().any(|at| at.end > before.len())
    };
    let mut before_slots = SLOT.find_iter(template).map(|slot| &template[..slot.start()]);
    let before = before_slots
        .find(|before| before.trim_end_matches(|c: char| !c.is_alphanumeric()).ends_with(name));
    match before {
        // A word that varies there is the password, even if it is a plain one.
        Some(before) if before.ends_with("password is ") => marks("password="),
        Some(before) => marks(&SLOT.replace_all(before, "x")),
        None => Name::of(name).is_some() && marks(&format!(", {name}=")),
    }
}

fn each(values: &str) -> Vec<Range<usize>> {
    let tallied: Vec<_> = captured(&TALLY, values).collect();
    if tallied.is_empty() { std::iter::once(0..values.len()).collect() } else { tallied }
}
