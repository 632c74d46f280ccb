//! Traces as Jaeger's query API and its "Download JSON" button give them.

use foldhash::HashMap;

use super::ids::{span_id, trace_id};
use super::json::Node;
use super::names::Meaning;
use super::origin::Origin;
use super::out::Out;
use super::series::instant;
use super::span::Draft;
use crate::record::Field;
use cairn_core::time::Nanos;

pub fn trace(node: Node<'_>, out: &mut Out<'_>) {
    let processes: HashMap<_, _> =
        node.get("processes").members().map(|(id, process)| (id, origin(process))).collect();
    for item in node.get("spans").items() {
        match processes.get(&item.get("processID").text()) {
            Some(origin) => span(item).emit(origin, item.range(), out),
            None => lone_span(item, out),
        }
    }
}

/// A span that carries its own process, as Jaeger stores it in OpenSearch.
pub fn lone_span(node: Node<'_>, out: &mut Out<'_>) {
    let origin = origin(node.get("process"));
    span(node).emit(&origin, node.range(), out);
}

fn origin(process: Node<'_>) -> Origin<'_> {
    let mut origin = Origin::default();
    origin.offer(Meaning::Service, 0, process.get("serviceName").text());
    origin.extend(tags(process.get("tags")));
    origin
}

fn tags(list: Node<'_>) -> impl Iterator<Item = Field<'_>> {
    list.items().map(|tag| (tag.get("key").text(), tag.get("value").text()))
}

fn span(node: Node<'_>) -> Draft<'_> {
    let mut draft = Draft::named(node.get("operationName").text());
    draft.trace = trace_id(&node.get("traceID").text());
    draft.id = span_id(&node.get("spanID").text());
    draft.start = micros(node.get("startTime")).map(Nanos);
    draft.duration_nanos = micros(node.get("duration")).map_or(0, |n| n.max(0).unsigned_abs());
    // A reference into another trace is a link, and a direct parent comes before a cause.
    let references = node.get("references").items();
    let parent = references
        .filter(|reference| trace_id(&reference.get("traceID").text()) == draft.trace)
        .min_by_key(|reference| reference.get("refType").text() != "CHILD_OF");
    draft.parent = span_id(&parent.map_or(node.get("parentSpanID"), |p| p.get("spanID")).text());
    for (key, value) in tags(node.get("tags")) {
        draft.attribute(key, value);
    }
    let is_error = |(key, value): Field<'_>| {
        matches!((&*key, &*value), ("event" | "level", "error" | "exception"))
    };
    let mut logs = node.get("logs").items().map(|log| log.get("fields"));
    for (key, value) in logs.find(|&log| tags(log).any(is_error)).into_iter().flat_map(tags) {
        match &*key {
            "level" => {}
            "event" if matches!(&*value, "error" | "exception") => {}
            "event" | "message" => draft.attribute("error.message".into(), value),
            "error" => draft.attribute("error.object".into(), value),
            _ => draft.attribute(key, value),
        }
    }
    draft
}

/// Microseconds, as nanoseconds.
pub fn micros(node: Node<'_>) -> Option<i64> {
    node.number::<f64>().filter(|micros| micros.is_finite()).map(|micros| instant(micros, 1.0).0)
}
