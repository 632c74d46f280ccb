//! Every value in the `data` and `stringData` of a Kubernetes Secret, whatever its key.
//!
//! The text is not parsed as YAML or JSON: it is often cut short, escaped, or mixed with log
//! prefixes, and each value has to be replaced in place.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::Secret;
use super::lines::Lines;
use crate::pattern;
use crate::values::{self, QUOTE};

/// A field that makes its object a Secret. The items of a `SecretList` have only a `type`.
pub const MARK: &str = r#"kind[\\"']*: *[\\"']*Secret\b|type[\\"']*: *[\\"']*(?:Opaque|(?:bootstrap\.)?kubernetes\.io/|helm\.sh/)"#;

static MARKED: LazyLock<Regex> = LazyLock::new(|| pattern(MARK));
static YAML_DATA: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?m)(?:^|[ "]|\\n)(data|stringData): *(?:\r?$|\\+[nr]|"[,}])"#));
static YAML_KEY: LazyLock<Regex> =
    LazyLock::new(|| pattern(&format!(r"^{QUOTE}?([\w.-]+){QUOTE}?:(?: +|$)")));
static FLOW_DATA: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?m)(?:^| )(data|stringData): *\{([^{}]*)\}"));
static FLOW_ENTRY: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"([\w.-]+)["']?: *(?:"([^"]*)"|'([^']*)'|([^,]*[^,\s]))"#));
static JSON_TOKEN: LazyLock<Regex> =
    LazyLock::new(|| pattern(&format!(r"{QUOTE}(?:data|stringData){QUOTE}: *\{{|[{{}}]|{MARK}")));
static JSON_KEY: LazyLock<Regex> =
    LazyLock::new(|| pattern(&format!(r"{QUOTE}([\w.-]+){QUOTE}: *")));

pub fn in_yaml(text: &str, lines: &Lines<'_>) -> Vec<Secret> {
    let mut found = in_flow_style(text, lines);
    for data in YAML_DATA.captures_iter(text).filter_map(|header| header.get(1)) {
        let entries = lines.below(data.start());
        let Some(indent) = entries.first().map(|entry| entry.indent) else { continue };
        let is_secret = data.as_str() == "stringData"
            || lines.siblings(data.start()).iter().any(|field| MARKED.is_match(field));
        for entry in entries.into_iter().filter(|_| is_secret) {
            let start = entry.content.start;
            let key = YAML_KEY.captures(&text[entry.content.clone()]);
            let key =
                key.filter(|_| entry.indent == indent).and_then(|key| key.get(1).zip(key.get(0)));
            found.push(match key {
                Some((key, lead)) => Secret {
                    value: values::quoted(text, start + lead.end())
                        .unwrap_or(start + lead.end()..entry.content.end),
                    key: Some(start + key.start()..start + key.end()),
                },
                None => Secret::alone(entry.content),
            });
        }
    }
    found
}

/// `stringData: {key: value}`, as a chart may write it.
fn in_flow_style(text: &str, lines: &Lines<'_>) -> Vec<Secret> {
    let mut found = Vec::new();
    for mapping in FLOW_DATA.captures_iter(text) {
        let Some((data, entries)) = mapping.get(1).zip(mapping.get(2)) else { continue };
        let is_secret = data.as_str() == "stringData"
            || lines.siblings(data.start()).iter().any(|field| MARKED.is_match(field));
        let place =
            |part: regex::Match<'_>| entries.start() + part.start()..entries.start() + part.end();
        for entry in FLOW_ENTRY.captures_iter(entries.as_str()).filter(|_| is_secret) {
            let value = entry.iter().skip(2).flatten().find(|value| !value.is_empty());
            found.extend(
                value.map(|value| Secret { value: place(value), key: entry.get(1).map(place) }),
            );
        }
    }
    found
}

/// A JSON object that is still open.
#[derive(Default)]
struct Object {
    /// Where its fields start, if it is itself a `data` or `stringData`.
    data_start: Option<usize>,
    is_secret: bool,
    data: Vec<Range<usize>>,
}

/// Reads only the `parts` of `text`.
pub fn in_json(text: &str, parts: &[Range<usize>]) -> Vec<Secret> {
    if !MARKED.is_match(text) && !text.contains("stringData") {
        return Vec::new();
    }
    let (mut open, mut data) = (Vec::<Object>::new(), Vec::new());
    let mut close = |open: &mut Vec<Object>, end: usize| {
        let Some(object) = open.pop() else { return };
        data.extend(object.data.into_iter().filter(|_| object.is_secret));
        if let Some((parent, start)) = open.last_mut().zip(object.data_start) {
            parent.data.push(start..end);
        }
    };
    let tokens = parts.iter().flat_map(|part| {
        JSON_TOKEN.find_iter(&text[part.clone()]).map(|token| (part.start, token))
    });
    for (offset, token) in tokens {
        let (written, opens) = (token.as_str(), token.as_str().ends_with('{'));
        let is_mark = written.contains("string") || !(opens || written == "}");
        if let Some(object) = open.last_mut() {
            object.is_secret |= is_mark;
        }
        if opens {
            let data_start = (written != "{").then_some(offset + token.end());
            open.push(Object { data_start, ..Object::default() });
        } else if written == "}" {
            close(&mut open, offset + token.start());
        }
    }
    while !open.is_empty() {
        close(&mut open, text.len());
    }
    let pieces = data.into_iter().flat_map(|fields| {
        let (start, end) = (fields.start, fields.end);
        let inside = parts[parts.partition_point(|part| part.end <= start)..].iter();
        let inside = inside.take_while(move |part| part.start < end);
        inside.map(move |part| part.start.max(start)..part.end.min(end))
    });
    pieces.flat_map(|fields| json_values(text, fields)).collect()
}

fn json_values(text: &str, fields: Range<usize>) -> Vec<Secret> {
    let (mut found, mut from) = (Vec::new(), fields.start);
    while from < fields.end
        && let Some(lead) = JSON_KEY.captures_at(&text[..fields.end], from)
    {
        from = lead.get_match().end();
        if let Some(value) = values::quoted(text, from) {
            from = value.end;
            found.push(Secret { value, key: lead.get(1).map(|key| key.range()) });
        }
    }
    found
}
