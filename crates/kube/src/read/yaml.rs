//! One YAML document: an object, a manifest or a list. A list is read item by item, so that
//! memory holds one tree at a time and damage to one item spares the rest.

use rayon::prelude::*;
use serde_json::Value;

use super::sections::Section;
use super::{Batch, meaningful_lines};
use crate::pattern;

pub fn has_objects(text: &str) -> bool {
    let has = |key: &str| text.lines().any(|line| line.starts_with(key));
    has("apiVersion:") && (has("items:") || (has("kind:") && has("metadata:")))
}

pub fn read(section: &Section, batch: &mut Batch) {
    let text = section.text;
    let Some(opening) =
        pattern!(r"(?m)^items: *\n( *- )").captures(text).and_then(|all| all.get(1))
    else {
        if meaningful_lines(text) > 0 {
            match parse(text, section.line) {
                Ok(object) => batch.add(object, None),
                Err(problem) => batch.problems.push(problem),
            }
        }
        return;
    };
    let mut starts = Vec::new();
    let (mut end, first_line) = (opening.start(), text[..opening.start()].lines().count());
    for (index, line) in text[opening.start()..].split_inclusive('\n').enumerate() {
        if line.starts_with(opening.as_str()) {
            starts.push((end, section.line + first_line + index));
        } else if line.starts_with("kind:") || line.starts_with("metadata:") {
            break;
        }
        end += line.len();
    }
    // kubectl prints the list's kind after its items. Without it the last item may be partial.
    let kind = pattern!(r#"(?m)^kind: *["']?(\w*List)"#).captures(text);
    if kind.is_none()
        && let Some((last, line)) = starts.pop()
    {
        batch.problems.push(format!("the list is cut off; the object at line {line} was left out"));
        end = last;
    }
    let kind = kind.as_ref().map_or("", |kind| &kind[1]);
    let read = |(index, &(start, line)): (usize, &(usize, usize))| {
        let mut part = Batch::default();
        match parse(&text[start..starts.get(index + 1).map_or(end, |next| next.0)], line) {
            Ok(mut items) => {
                part.add_item(items.get_mut(0).map(Value::take).unwrap_or_default(), kind, None)
            }
            Err(problem) => part.problems.push(problem),
        }
        part
    };
    let parts: Vec<_> = starts.par_iter().enumerate().map(read).collect();
    parts.into_iter().for_each(|part| batch.absorb(part));
}

/// The parser's own message is not passed on: it quotes the text, which may be a Secret.
fn parse(text: &str, line: usize) -> Result<Value, String> {
    let mut options = serde_saphyr::Options::default();
    options.duplicate_keys = serde_saphyr::DuplicateKeyPolicy::LastWins;
    // As kubectl reads `defaultMode: 0644`.
    options.legacy_octal_numbers = true;
    options.strict_booleans = true;
    options.with_snippet = false;
    serde_saphyr::from_str_with_options(text, options)
        .map_err(|_| format!("the object at line {line} is not valid YAML and was left out"))
}
