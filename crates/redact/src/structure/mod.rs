//! Credentials that are marked by the structure around them, often on another line.

mod lines;
mod pairs;
mod pem;
mod secret_objects;
mod table;

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use self::lines::Lines;
use crate::names::Name;
use crate::pattern;
use crate::values::{self, QUOTE};

/// Everything that [`in_documents`] finds has a match, so most text is passed over in one scan.
static TRIGGER: LazyLock<Regex> = LazyLock::new(|| {
    let name = r"(?i:pass|pwd|secret|token|key|credential|authoriz)";
    let forms = [
        "PRIVATE KEY|stringData",
        secret_objects::MARK,
        &format!(r#"(?i:name|key)[\\"' ]*[:=>][\\"' ]*[\w.-]*{name}"#),
        &format!(r#"{name}[\w.-]*["']?: *[|>\r\n\\]"#),
        r"machine [\w-]+\.",
    ];
    pattern(&forms.join("|"))
});
/// Each match of [`TRIGGER`] holds one of these in lower case. A search for plain words is several
/// times faster than one for a pattern.
static STEMS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"pass|pwd|secret|token|key|credential|authoriz|stringdata|opaque|\.io/|\.sh/|machine ")
});
/// How far a match of [`TRIGGER`] is looked for on each side of a stem.
const REACH_BYTES: usize = 512;
/// A YAML key whose value is on the lines below it.
static BLOCK_KEY: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&format!(r#"(?m)(?:\\n)?([\w.-]+){QUOTE}?: *([|>][+-]?\d?)? *(?:\r?$|\\+[nr]|"[,}}])"#))
});
static NETRC: LazyLock<Regex> = LazyLock::new(|| {
    let password = r#"(password)[ \t]+([^\s\\"]+)(?:\r?\n|\\+[nr]|"|\z)"#;
    pattern(&format!(r"machine [\w-]+\.(?:[^\n]*\n){{0,2}}?[^\n]*?{password}"))
});

pub struct Secret {
    pub value: Range<usize>,
    /// The key on the value's own line, if it has one.
    pub key: Option<Range<usize>>,
}

impl Secret {
    fn alone(value: Range<usize>) -> Self {
        Self { value, key: None }
    }
}

pub fn find(text: &str) -> Vec<Secret> {
    let mut found: Vec<_> = table::find(text).into_iter().map(Secret::alone).collect();
    if is_triggered(text) {
        found.extend(in_documents(text));
    }
    found.retain(|secret| !values::is_stand_in(&text[secret.value.clone()]));
    found
}

fn is_triggered(text: &str) -> bool {
    let lower = text.to_ascii_lowercase();
    // Every attribute of a span starts like this, which by itself marks nothing.
    let is_attribute =
        |at: usize| lower[..at].ends_with("{\"") && lower[at..].starts_with("key\":\"");
    let mut stems =
        STEMS.find_iter(&lower).map(|stem| stem.start()).filter(|&at| !is_attribute(at));
    let is_near = |at: usize| {
        let from = text.floor_char_boundary(at.saturating_sub(REACH_BYTES));
        TRIGGER.is_match(&text[from..text.floor_char_boundary(at + REACH_BYTES)])
    };
    // Where stems are common, one pass over the rest costs less than one around each.
    stems.by_ref().take(text.len() / (8 * REACH_BYTES)).any(is_near)
        || stems.next().is_some() && TRIGGER.is_match(text)
}

fn in_documents(text: &str) -> Vec<Secret> {
    let lines = Lines::of(text);
    let mut found = block_scalars(text, &lines);
    found.extend(pem::find(text, &lines).into_iter().map(Secret::alone));
    found.extend(pairs::find(text, &lines));
    found.extend(secret_objects::in_yaml(text, &lines));
    found.extend(secret_objects::in_json(text, std::slice::from_ref(&(0..text.len()))));
    // Indented JSON with each line in a JSON record of its own, whose braces must not count.
    found.extend(secret_objects::in_json(text, lines.starting_at(0)));
    found.extend(NETRC.captures_iter(text).filter_map(|entry| {
        Some(Secret { value: entry.get(2)?.range(), key: Some(entry.get(1)?.range()) })
    }));
    found
}

fn block_scalars(text: &str, lines: &Lines<'_>) -> Vec<Secret> {
    let mut found = Vec::new();
    for header in BLOCK_KEY.captures_iter(text) {
        let Some(key) = header.get(1) else { continue };
        let below = || lines.below(key.start()).into_iter().map(|line| line.content);
        match (Name::of(key.as_str()), header.get(2)) {
            (Some(_), Some(_)) => found.extend(below().map(Secret::alone)),
            // Without `|` or `>`, several words below a key are a mapping or a stack trace.
            (Some(Name::Password), None) => {
                let is_word = |line: &Range<usize>| !text[line.clone()].contains([' ', ':']);
                found.extend(below().next().filter(is_word).map(Secret::alone));
            }
            _ => {}
        }
    }
    found
}
