//! The notations that `kubectl get` and `kubectl describe` share.

use cairn_core::entity::Entity;
use cairn_core::text::one_line;
use serde_json::{Map, Value, json};

use super::record::MESSAGE_CHARS;
use crate::object::Event;
use crate::{pattern, quantity};

/// The text, unless it stands for nothing.
pub fn present(text: &str) -> Option<&str> {
    let text = text.trim();
    Some(text).filter(|_| !matches!(text, "" | "<none>" | "<unset>" | "<nil>" | "<unknown>"))
}

/// The number that the text starts with.
pub fn number(text: &str) -> Option<i64> {
    text.trim_start().split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

/// A port by number or by name.
pub fn port(text: &str) -> Value {
    text.parse::<u16>().map_or_else(|_| text.into(), Value::from)
}

/// `app=cart`, `tier=web`
pub fn labels<'t>(pairs: impl IntoIterator<Item = &'t str>) -> Value {
    let pairs = pairs.into_iter().filter_map(|pair| pair.trim().split_once('='));
    Value::Object(pairs.map(|(key, value)| (key.to_owned(), value.into())).collect())
}

/// `app=cart,tier in (web,api),!canary`
pub fn selector(text: &str) -> Value {
    let (mut equal, mut terms) = (Map::new(), Vec::new());
    let term =
        pattern!(r"(!?)([\w./-]+)(?:\s*(!=|==?)\s*([\w.-]*)|\s+(in|notin)\s+[(\[]([^)\]]*)[)\]])?");
    for found in term.captures_iter(present(text).unwrap_or_default()) {
        let part = |index| found.get(index).map_or("", |part| part.as_str());
        let (operator, values) = match (part(1), part(3), part(5)) {
            (_, "=" | "==", _) => {
                equal.insert(part(2).to_owned(), part(4).into());
                continue;
            }
            (_, "!=", _) => ("NotIn", part(4)),
            (_, _, "in") => ("In", part(6)),
            (_, _, "notin") => ("NotIn", part(6)),
            ("!", ..) => ("DoesNotExist", ""),
            _ => ("Exists", ""),
        };
        let values: Vec<_> = values.split(',').filter_map(present).collect();
        terms.push(json!({ "key": part(2), "operator": operator, "values": values }));
    }
    json!({ "matchLabels": (!equal.is_empty()).then_some(equal), "matchExpressions": terms })
}

/// `RWO,ROX`
pub fn access_modes(text: &str) -> Option<Vec<&str>> {
    let modes = present(text)?.split(',').map(|mode| match mode.trim() {
        "RWO" => "ReadWriteOnce",
        "ROX" => "ReadOnlyMany",
        "RWX" => "ReadWriteMany",
        "RWOP" => "ReadWriteOncePod",
        other => other,
    });
    Some(modes.collect())
}

/// `shop/data`
pub fn claim_reference(text: &str) -> Option<Value> {
    text.split_once('/').map(|(namespace, name)| json!({ "namespace": namespace, "name": name }))
}

/// `Deployment/cart`
pub fn object_reference(text: &str) -> Option<Value> {
    text.split_once('/').map(|(kind, name)| json!({ "kind": kind, "name": name }))
}

/// An event whose age is `12s` or `12s (x3 over 2m)`.
pub fn event(object: Entity, [kind, reason, age, source, message]: [&str; 5]) -> Event {
    let last_age = age.split(' ').next().and_then(quantity::age_seconds);
    let series = pattern!(r"\(x(\d+) over (\w+)\)").captures(age);
    Event {
        object,
        warning: kind == "Warning",
        reason: one_line(reason, 100),
        message: one_line(message, MESSAGE_CHARS),
        source: one_line(source, 100),
        count: series.as_ref().and_then(|series| series[1].parse().ok()).unwrap_or(1),
        first: None,
        last: None,
        first_age: series.and_then(|series| quantity::age_seconds(&series[2])).or(last_age),
        last_age,
    }
}

/// Columns that are aligned under a header. Cells may be empty or hold single spaces.
pub struct Columns<'t> {
    pub names: Vec<&'t str>,
    starts: Vec<usize>,
}

impl<'t> Columns<'t> {
    pub fn new(header: &'t str) -> Self {
        let names = pattern!(r"\S+(?: \S+)*").find_iter(header);
        let (names, starts) = names.map(|name| (name.as_str(), name.start())).unzip();
        Self { names, starts }
    }

    pub fn cells<'l>(&self, line: &'l str) -> Vec<&'l str> {
        let splits_a_word = |&at: &usize| {
            at > 0 && line.as_bytes().get(at - 1..=at).is_some_and(|pair| pair[0] != b' ')
        };
        // Rows that `--watch` adds later, or that were pasted, are not aligned with the header.
        if line.contains('\t') || self.starts.iter().any(splits_a_word) {
            return pattern!(r"\t+ *| {2,}").splitn(line.trim(), self.names.len()).collect();
        }
        let ends = self.starts.iter().skip(1).copied().chain([line.len()]);
        let cell = |(&from, to): (&usize, usize)| line.get(from..to.min(line.len()));
        self.starts.iter().zip(ends).map(|range| cell(range).unwrap_or_default().trim()).collect()
    }
}
