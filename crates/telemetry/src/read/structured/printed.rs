//! What the console exporters of OpenTelemetry's .NET and Node SDKs print: a block of `key: value`
//! lines for each span or log record.

use super::entry::Entry;
use super::ids::{span_id, trace_id};
use super::origin::Origin;
use super::span::{self, Draft};
use crate::read::text::within;
use crate::record::{Record, Role};
use crate::time::Calendar;

/// Whether a record, by its first line and one of the others, is such a block.
#[inline]
pub fn is_block(record: &Record<'_>) -> bool {
    !record.detail.is_empty()
        && (record.message.starts_with("Activity.TraceId:")
            || record.message.starts_with("LogRecord.Timestamp:")
            || record.message == "{" && record.detail.contains("\n  traceId: '"))
}

pub fn read(block: &Record<'_>, calendar: Calendar, take: impl FnOnce(&Record<'_>)) {
    let pairs = [block.message].into_iter().chain(block.detail.lines()).filter_map(pair);
    if block.message.starts_with("LogRecord.") {
        let mut entry = Entry::new(calendar);
        for (_, key, value) in pairs {
            let key = if key == "LogRecord.FormattedMessage" { "message" } else { key };
            entry.add(key.trim_start_matches("LogRecord.").into(), value.into());
        }
        return entry.inside(&Record { detail: "", ..block.clone() }, "", take);
    }
    let (mut draft, mut origin) = (Draft::default(), Origin::default());
    for (indent, key, value) in pairs {
        match (indent, key) {
            (0, "Activity.TraceId") | (2, "traceId") => draft.trace = trace_id(value),
            (0, "Activity.SpanId") | (2, "id") => draft.id = span_id(value),
            (0, "Activity.ParentSpanId") | (2, "parentId") | (4, "spanId") => {
                draft.parent = span_id(value);
            }
            (0, "Activity.DisplayName") | (2, "name") => draft.name = value.into(),
            (0, "Activity.Kind") => draft.role = span::role(value),
            (2, "kind") => draft.role = node_role(value),
            (0, "Activity.StartTime") | (2, "timestamp") => {
                draft.start = calendar.parse(value);
            }
            (0, "Activity.Duration") => {
                let seconds = value
                    .split(':')
                    .fold(0.0, |sum, part| sum * 60.0 + part.parse().unwrap_or(0.0));
                draft.duration_nanos = (seconds * 1e9_f64) as u64;
            }
            (2, "duration") => {
                draft.duration_nanos = (value.parse().unwrap_or(0.0) * 1e3_f64) as u64
            }
            (0, "StatusCode") => draft.failed |= value == "Error",
            (2, "status") => draft.failed |= value.starts_with("{ code: 2"),
            (4, "code") => draft.failed |= value == "2",
            (0, "Activity.StatusDescription") | (4, "message") => {
                draft.attribute("error.message".into(), value.into());
            }
            // Node prints a short object on one line.
            (_, "attributes" | "resource") => {
                for (_, key, value) in value.split([',', '{', '}']).filter_map(pair) {
                    attribute(key, value, &mut draft, &mut origin);
                }
            }
            (4.., _) => attribute(key, value, &mut draft, &mut origin),
            _ => {}
        }
    }
    draft.with_record(&origin, |span| take(&within(block, &span)));
}

/// The names of attributes have dots, unlike the other members of a block.
fn attribute<'a>(key: &'a str, value: &'a str, draft: &mut Draft<'a>, origin: &mut Origin<'a>) {
    if key.starts_with("service.") || key.starts_with("k8s.") {
        origin.extend([(key, value.into())]);
    } else if key.contains('.') && !key.starts_with("telemetry.") && !key.starts_with("process.") {
        draft.attribute(key.into(), value.into());
    }
}

/// The indentation, the key and the value of a line, without JavaScript's quotes and comma.
fn pair(line: &str) -> Option<(usize, &str, &str)> {
    let text = line.trim_ascii_start();
    let (key, value) = text.split_once(':')?;
    let value = value.trim_ascii().trim_end_matches(',').trim_matches('\'');
    let is_set = !matches!(value, "" | "undefined");
    is_set.then(|| (line.len() - text.len(), key.trim_ascii_end().trim_matches('\''), value))
}

/// The JavaScript API counts kinds from 0, and OTLP from 1.
fn node_role(kind: &str) -> Role {
    kind.parse::<u8>().map_or(Role::Unknown, |kind| span::role(&kind.saturating_add(1).to_string()))
}
