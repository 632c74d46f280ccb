//! A name and its value as two fields, in either order: a container's `env`, OTLP attributes, XML
//! properties.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::Secret;
use super::lines::Lines;
use crate::names::Name;
use crate::pattern;
use crate::values::{self, QUOTE};

/// Room for a log prefix, and for one other field such as Jaeger's `type`.
const MAX_GAP_BYTES: usize = 600;
const MAX_GAP_LINES: usize = 2;

static FIELD: LazyLock<Regex> = LazyLock::new(|| {
    let typed = format!(r"(?:\{{\s*{QUOTE}stringValue{QUOTE}:\s*)?");
    pattern(&format!(r"(?:\b|\\n|Parameter)(?i:name|key|value){QUOTE}? ?[:=>][ \t]*{typed}"))
});
/// Between two fields, this shows that they belong to different list items.
static ITEM_BOUNDARY: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&[r"\},\s*(?:\{|\\+n|\n)|/>|</property>|\{\s*", QUOTE, "?$"].concat())
});

struct Field {
    key: Range<usize>,
    value_start: usize,
    is_value: bool,
}

pub fn find(text: &str, lines: &Lines<'_>) -> Vec<Secret> {
    let closes_tag = |start: usize| text[..start].ends_with("</");
    let fields = FIELD.find_iter(text).filter(|lead| !closes_tag(lead.start())).map(|lead| {
        let word = lead.as_str().trim_start_matches("\\n");
        let start = lead.end() - word.len();
        let word = word.split(|c: char| !c.is_alphabetic()).next().unwrap_or_default();
        let is_value = word.ends_with("alue") || word.ends_with("ALUE");
        Field { key: start..start + word.len(), value_start: lead.end(), is_value }
    });
    let (mut fields, mut found) = (fields.peekable(), Vec::new());
    while let Some(first) = fields.next() {
        let Some(second) = fields.next_if(|second| are_paired(text, &first, second)) else {
            continue;
        };
        let (name, field) = if first.is_value { (second, first) } else { (first, second) };
        let name = values::quoted(text, name.value_start)
            .unwrap_or_else(|| values::word(text, name.value_start));
        let name = text[name].split(',').next().unwrap_or_default();
        // `db-credentials` is the name of a Secret that the item before this one refers to.
        let Some(strength) = Name::of(name).filter(|_| !name.ends_with("-credentials")) else {
            continue;
        };
        let value = values::scalar(text, field.value_start);
        let written = &text[value.clone()];
        if written.starts_with(['|', '>']) && values::is_stand_in(written) {
            let below = lines.below(field.key.start);
            found.extend(below.into_iter().map(|line| Secret::alone(line.content)));
            continue;
        }
        let is_secret = match strength {
            Name::Password => true,
            Name::Key => written.parse::<f64>().is_err() && !values::is_path(written),
            Name::Possible => values::looks_secret(written),
        };
        found.extend(is_secret.then_some(Secret { value, key: Some(field.key) }));
    }
    found
}

fn are_paired(text: &str, first: &Field, second: &Field) -> bool {
    let gap = &text[first.value_start..second.key.start];
    // Before the capitalized keys of `describe` output, a dash is the end of a log prefix.
    let starts_item =
        gap.ends_with("- ") && text[second.key.clone()].starts_with(char::is_lowercase);
    first.is_value != second.is_value
        && !starts_item
        && gap.len() <= MAX_GAP_BYTES
        && gap.matches('\n').count().max(gap.matches("\\n").count()) <= MAX_GAP_LINES
        && !ITEM_BOUNDARY.is_match(gap)
}
