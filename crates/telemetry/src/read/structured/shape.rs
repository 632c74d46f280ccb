//! Tells by its members what a JSON value is, and passes it to the reader for that.
//!
//! Replies are envelopes around a list, and each item of the list says by itself what it is. So
//! the same items are read from a reply, from a bare array or from one item a line.

use super::entry::Entry;
use super::json::Node;
use super::names::{Meaning, meaning};
use super::origin::Origin;
use super::out::Out;
use super::{console, datadog, jaeger, kubernetes, loki, otlp, series, zipkin};
use crate::record::Record;
use crate::time::Calendar;

/// How many members are checked for a key that identifies a shape. Each check may scan all members.
const CHECKED_MEMBERS: usize = 64;

/// The one key of the line that stands for what could not be decoded of a Protobuf file.
pub const UNREAD_KEY: &str = "cairn.unread";

/// Keys that only ever hold a list of telemetry, or the way to one.
const CERTAIN_LISTS: [&str; 8] = [
    "resourceSpans",
    "resourceLogs",
    "resourceMetrics",
    "resource_spans",
    "resource_logs",
    "resource_metrics",
    "logEvents",
    "MetricDataResults",
];
/// Keys under which replies keep their list, and which a log entry may have as well.
const LIKELY_LISTS: [&str; 16] = [
    "batches", "data", "entries", "events", "hits", "items", "logs", "records", "Records",
    "result", "results", "series", "spans", "streams", "trace", "traces",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Shape {
    OtlpResource,
    OtlpSpan,
    ConsoleSpan,
    TempoSummary,
    JaegerTrace,
    JaegerSpan,
    ZipkinSpan,
    LokiStream,
    PrometheusSeries,
    CloudWatchSeries,
    DatadogSeries,
    DatadogItem,
    SearchHit,
    KubernetesEvent,
    KubernetesObject,
    Unread,
    LogEntry,
}

fn shape(node: Node<'_>) -> Shape {
    let mut shapes = node.members().take(CHECKED_MEMBERS).filter_map(|(key, value)| {
        Some(match &*key {
            "scopeSpans"
            | "scopeLogs"
            | "scopeMetrics"
            | "scope_spans"
            | "scope_logs"
            | "scope_metrics"
            | "instrumentationLibrarySpans"
            | "instrumentationLibraryLogs"
            | "instrumentationLibraryMetrics" => Shape::OtlpResource,
            "context" if value.has("span_id") && node.has("end_time") => Shape::ConsoleSpan,
            "SpanContext" if value.has("SpanID") && node.has("EndTime") => Shape::ConsoleSpan,
            UNREAD_KEY if value.has("reason") => Shape::Unread,
            "rootServiceName" => Shape::TempoSummary,
            "startTimeUnixNano" if node.has("spanId") => Shape::OtlpSpan,
            "spans" if value.is_array() && node.has("traceID") => Shape::JaegerTrace,
            "processes" if value.is_object() && node.has("spans") => Shape::JaegerTrace,
            "spanID" if node.has("operationName") && node.has("startTime") => Shape::JaegerSpan,
            "localEndpoint" if node.has("traceId") => Shape::ZipkinSpan,
            "stream" if value.is_object() && node.has("values") => Shape::LokiStream,
            "metric" if value.is_object() && has_samples(node) => Shape::PrometheusSeries,
            "Timestamps" | "Datapoints" if node.has("Label") => Shape::CloudWatchSeries,
            "pointlist" => Shape::DatadogSeries,
            "attributes" | "content" if is_datadog(node, value) => Shape::DatadogItem,
            "_source" if value.is_object() => Shape::SearchHit,
            "involvedObject" | "regarding" if value.has("kind") => Shape::KubernetesEvent,
            "spec" | "status" if value.is_object() && node.get("metadata").has("name") => {
                Shape::KubernetesObject
            }
            "metadata" if is_object_without_state(node, value) => Shape::KubernetesObject,
            // kubectl prints an empty list with `"items": null`.
            "items" if !value.is_array() && node.has("apiVersion") => Shape::KubernetesObject,
            _ => return None,
        })
    });
    shapes.next().unwrap_or(Shape::LogEntry)
}

/// A ConfigMap, a Secret or a Role has neither a spec nor a status.
fn is_object_without_state(node: Node<'_>, metadata: Node<'_>) -> bool {
    let is_event = node.has("involvedObject") || node.has("regarding");
    metadata.has("name") && (node.has("apiVersion") || metadata.has("resourceVersion")) && !is_event
}

fn has_samples(node: Node<'_>) -> bool {
    ["values", "value", "histograms", "histogram"].iter().any(|key| node.get(key).is_array())
}

fn is_datadog(node: Node<'_>, body: Node<'_>) -> bool {
    node.has("id") && (body.has("timestamp") || body.has("start_timestamp"))
}

/// It is one entry of a log, and no reply or other structure.
pub fn is_log_entry(node: Node<'_>) -> bool {
    node.is_object() && shape(node) == Shape::LogEntry && list(node).is_none()
}

/// A config may have a date or a text, but a log entry has two of a time, a level and a message.
/// Among its like in a list, one is enough.
pub fn is_telemetry(node: Node<'_>) -> bool {
    let mut item = list(node).unwrap_or(node);
    let is_listed = item.is_array();
    while item.is_array() {
        item = item.item(0);
    }
    let entry = Entry::of(item, Calendar::ANY);
    let has_level =
        item.members().any(|(key, _)| matches!(meaning(&key), Some((Meaning::Level, _))));
    let signs = [entry.has_time(), entry.has_message(), has_level].into_iter().filter(|&has| has);
    !item.exists()
        || shape(item) != Shape::LogEntry
        || (is_listed && list(item).is_some())
        || signs.count() + usize::from(is_listed) >= 2
}

/// The list of items that `node` is or holds, which can be read one by one.
pub fn list(node: Node<'_>) -> Option<Node<'_>> {
    if node.is_array() {
        // The halves of a shared span are only found with the whole list in view.
        return Some(node).filter(|list| shape(list.item(0)) != Shape::ZipkinSpan);
    }
    let list = node.members().find_map(|(key, value)| match &*key {
        _ if !(value.is_array() || value.is_object()) => None,
        key if CERTAIN_LISTS.contains(&key) => Some(value).filter(|value| value.is_array()),
        key if LIKELY_LISTS.contains(&key) => list(value).filter(|&list| holds_records(list)),
        _ => None,
    })?;
    let is_own_record = || {
        let mut own = Entry::new(Calendar::ANY);
        let scalars = node.members().filter(|(_, v)| !v.is_array() && !v.is_object());
        scalars.for_each(|(key, value)| own.add(key, value.text()));
        own.has_time() || own.has_message()
    };
    (shape(node) == Shape::LogEntry && !is_own_record()).then_some(list)
}

fn holds_records(list: Node<'_>) -> bool {
    let first = list.item(0);
    !first.exists() || shape(first) != Shape::LogEntry || Entry::of(first, Calendar::ANY).has_time()
}

/// Reads whatever `node` is.
pub fn read(node: Node<'_>, out: &mut Out<'_>) {
    if let Some(list) = list(node) {
        return list.items().for_each(|item| read(item, out));
    }
    match shape(node) {
        Shape::OtlpResource => otlp::resource(node, out),
        Shape::OtlpSpan => otlp::span(node).emit(&Origin::default(), node.range(), out),
        Shape::ConsoleSpan => console::span(node, out),
        Shape::TempoSummary => otlp::tempo_summary(node, out),
        Shape::JaegerTrace => jaeger::trace(node, out),
        Shape::JaegerSpan => jaeger::lone_span(node, out),
        Shape::ZipkinSpan => zipkin::spans(&[node], out),
        Shape::LokiStream => loki::stream(node, out),
        Shape::PrometheusSeries => series::prometheus(node, out),
        Shape::CloudWatchSeries => series::cloudwatch(node, out),
        Shape::DatadogSeries => series::datadog(node, out),
        Shape::DatadogItem => datadog::item(node, out),
        Shape::SearchHit => read(node.get("_source"), out),
        Shape::KubernetesEvent => kubernetes::event(node, out),
        Shape::KubernetesObject => kubernetes::object(node, out),
        Shape::Unread => {
            let unread = node.get(UNREAD_KEY);
            out.problem(node.range(), &unread.get("reason").text());
            if unread.get("ends").text() == "true" {
                out.cut_off();
            }
        }
        Shape::LogEntry if node.is_object() => {
            Entry::of(node, out.calendar).emit(node.range(), out)
        }
        Shape::LogEntry if node.is_array() => zipkin::spans(&node.items().collect::<Vec<_>>(), out),
        Shape::LogEntry => {
            out.wrapped(node.range(), Record { message: &node.text(), ..Record::default() });
        }
    }
}

/// Reads the bytes of one record again, which are often a part that never stands alone.
pub fn reread(node: Node<'_>, out: &mut Out<'_>) {
    let is_otlp_log =
        ["timeUnixNano", "observedTimeUnixNano", "time_unix_nano"].iter().any(|key| node.has(key));
    if node.is_array() {
        loki::line(node, Entry::new(out.calendar), out);
    } else if is_otlp_log || node.get("body").has("stringValue") {
        otlp::log(node, Origin::default(), out);
    } else if node.has("start_time_unix_nano") {
        otlp::span(node).emit(&Origin::default(), node.range(), out);
    } else if !kubernetes::part(node, out) {
        read(node, out);
    }
}
