//! Who calls whom, as a table, Jaeger's list of dependencies or the labels of a series say it.

use super::json::{Node, Tape};
use super::names::{Folded, Meaning};
use super::table::{self, MAX_LINES_ABOVE, SEPARATORS};
use crate::read::Input;
use crate::record::{Namespace, ServiceName};

/// A hundred thousand edges fit. A longer file is taken for something else.
const MOST_BYTES: usize = 8 << 20;

/// Names for the two ends of a call, without case or separators.
const PAIRS: [(&str, &str); 6] = [
    ("caller", "callee"),
    ("sourceworkload", "destinationworkload"),
    ("sourceapp", "destinationapp"),
    ("client", "server"),
    ("srcservice", "dstservice"),
    ("sourceservice", "targetservice"),
];
/// These as often name two states, two files or two accounts.
const VAGUE_PAIRS: [(&str, &str); 5] = [
    ("source", "target"),
    ("source", "destination"),
    ("src", "dst"),
    ("from", "to"),
    ("parent", "child"),
];

/// Caller and callee.
type Call = (ServiceName, ServiceName);

/// The call that some fields name, each end with its namespace if there is a field for that.
pub fn in_labels(labels: &[(String, String)], allow_vague: bool) -> Option<Call> {
    let get = |name: &str, suffix: &str| {
        let is_key =
            |key| Folded::new(key).strip_suffix(suffix.as_bytes()) == Some(name.as_bytes());
        labels.iter().find(|(key, _)| is_key(key)).map(|(_, value)| value.as_str())
    };
    let end = |key: &str| {
        let is_name = |name: &&str| name.contains(char::is_alphanumeric) && *name != "unknown";
        let name = ["", "service", "name"].iter().find_map(|suffix| get(key, suffix));
        let namespace = ["namespace", "k8snamespacename"].iter().find_map(|end| get(key, end));
        let namespace = Namespace::kubernetes(namespace.filter(is_name).unwrap_or_default());
        Some(ServiceName::new(name.filter(is_name)?, namespace))
    };
    let vague = VAGUE_PAIRS.iter().filter(|_| allow_vague);
    PAIRS.iter().chain(vague).find_map(|(caller, callee)| end(caller).zip(end(callee)))
}

/// The calls in an input that holds a list of them and nothing else.
pub fn read(input: &Input, head: &str) -> Option<Vec<Call>> {
    parse(head)?;
    let (text, failure) = input.prefix(MOST_BYTES);
    parse(&text).filter(|_| failure.is_none() && text.len() < MOST_BYTES)
}

fn parse(text: &str) -> Option<Vec<Call>> {
    let text = text.trim_start_matches('\u{feff}').trim_start();
    if text.starts_with(['{', '[']) {
        let mut tape = Tape::default();
        let (root, _) = tape.parse(text);
        let fields = |item: Node<'_>| {
            item.members().map(|(key, value)| (key.into(), value.text().into())).collect()
        };
        return calls(root.get("data").or(root.get("edges")).or(root).items().map(fields));
    }
    SEPARATORS.iter().find_map(|&separator| {
        (0..=MAX_LINES_ABOVE).find_map(|above| {
            let mut rows = table::rows(text, separator).skip(above);
            let header = rows.next().filter(|header| header.len() > 1)?;
            calls(
                rows.map(|row| {
                    header.iter().zip(&row).map(|(a, b)| (a.into(), b.into())).collect()
                }),
            )
        })
    })
}

/// Rows with a time or a message are records, and `from` and `to` with no letter are a range.
fn calls(mut rows: impl Iterator<Item = Vec<(String, String)>>) -> Option<Vec<Call>> {
    let first = rows.next()?;
    let is_record = first.iter().any(|(key, _)| {
        matches!(table::meaning(key), Some(Meaning::Time | Meaning::Message | Meaning::Line))
    });
    let is_vague = in_labels(&first, false).is_none();
    let first = in_labels(&first, true).filter(|(caller, _)| {
        !is_record && (!is_vague || caller.name.starts_with(char::is_alphabetic))
    })?;
    Some([first].into_iter().chain(rows.filter_map(|row| in_labels(&row, true))).collect())
}
