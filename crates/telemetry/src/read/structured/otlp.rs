//! OpenTelemetry's JSON encoding of logs, traces and metrics, which Tempo speaks too.

use std::borrow::Cow;

use super::entry::Entry;
use super::ids::{span_id, trace_id};
use super::json::Node;
use super::level;
use super::origin::Origin;
use super::out::Out;
use super::series::labelled;
use super::span::{self, Draft};
use crate::record::{Declared, Field, ServiceName, Subject};
use cairn_core::time::Nanos;

/// Reads what one resource sent: its spans, log records or metrics.
pub fn resource(node: Node<'_>, out: &mut Out<'_>) {
    let labels: Vec<_> = attributes(node.get("resource")).collect();
    let origin = Origin::of(labels.iter().cloned());
    let scopes = node.members().flat_map(|(_, scopes)| scopes.items());
    for (signal, items) in scopes.flat_map(Node::members) {
        for item in items.items() {
            match &*signal {
                "spans" => span(item).emit(&origin, item.range(), out),
                "logRecords" | "log_records" | "logs" => log(item, origin.clone(), out),
                "metrics" => metric(item, &origin, out),
                _ => {}
            }
        }
    }
}

pub fn attributes(owner: Node<'_>) -> impl Iterator<Item = Field<'_>> {
    pairs(owner.get("attributes"))
}

fn pairs(list: Node<'_>) -> impl Iterator<Item = Field<'_>> {
    list.items().map(|pair| (pair.get("key").text(), value(pair.get("value"))))
}

/// The text of an `AnyValue`.
fn value(any: Node<'_>) -> Cow<'_, str> {
    let Some((kind, inner)) = any.members().next() else { return Cow::Borrowed("") };
    let values = inner.get("values");
    let parts: Vec<_> = match &*kind {
        "arrayValue" => values.items().map(value).collect(),
        "kvlistValue" => pairs(values).map(|(k, v)| format!("{k}={v}").into()).collect(),
        _ => return inner.text(),
    };
    parts.join(",").into()
}

/// Zero means that the time is not known.
pub fn nanos(node: Node<'_>) -> Option<Nanos> {
    node.number().filter(|&nanos| nanos != 0).map(Nanos)
}

pub fn span(node: Node<'_>) -> Draft<'_> {
    let mut draft = Draft::default();
    let (mut start, mut end) = (None, None);
    for (key, member) in node.members() {
        match &*key {
            "traceId" | "trace_id" => draft.trace = trace_id(&member.text()),
            "spanId" | "spanID" | "span_id" => draft.id = span_id(&member.text()),
            "parentSpanId" | "parent_span_id" => draft.parent = span_id(&member.text()),
            "name" => draft.name = member.text(),
            "kind" => draft.role = span::role(&member.text()),
            "startTimeUnixNano" | "start_time_unix_nano" => start = nanos(member),
            "endTimeUnixNano" | "end_time_unix_nano" => end = nanos(member),
            "attributes" => pairs(member).for_each(|(key, value)| draft.attribute(key, value)),
            "status" => status(member, &mut draft),
            "events" => {
                let exception =
                    member.items().find(|event| event.get("name").text() == "exception");
                for (key, value) in exception.into_iter().flat_map(attributes) {
                    draft.attribute(key, value);
                }
            }
            _ => {}
        }
    }
    draft.lasts(start, end);
    draft
}

fn status<'a>(status: Node<'a>, draft: &mut Draft<'a>) {
    draft.failed |= matches!(&*status.get("code").text(), "2" | "STATUS_CODE_ERROR");
    let message = status.get("message").text();
    if !message.is_empty() {
        draft.fields.push(("error.message".into(), message));
    }
}

pub fn log<'a>(node: Node<'a>, origin: Origin<'a>, out: &mut Out<'_>) {
    let mut entry = Entry::new(out.calendar).coming_from(origin);
    for (key, member) in node.members() {
        match &*key {
            "timeUnixNano" | "time_unix_nano" => entry.time_is(0, nanos(member)),
            "observedTimeUnixNano" | "observed_time_unix_nano" => entry.time_is(1, nanos(member)),
            "severityNumber" | "severity_number" => {
                entry.level_is(level::of("severity_number", &member.text()))
            }
            "severityText" | "severity_text" => entry.add("lvl".into(), member.text()),
            "traceId" | "trace_id" | "spanId" | "span_id" => entry.add(key, member.text()),
            "eventName" => entry.add("event".into(), member.text()),
            "attributes" => pairs(member).for_each(|(key, value)| entry.add(key, value)),
            "body" if member.has("kvlistValue") => {
                for (key, value) in pairs(member.at(&["kvlistValue", "values"])) {
                    entry.add(key, value);
                }
            }
            "body" => entry.add("message".into(), value(member)),
            _ => {}
        }
    }
    entry.emit(node.range(), out);
}

/// A gauge or a sum is one series; a histogram or a summary is its `_count` and its `_sum`.
fn metric(node: Node<'_>, origin: &Origin<'_>, out: &mut Out<'_>) {
    let (service, instance) = (origin.service(), origin.instance());
    let name = node.get("name").text();
    for (kind, data) in node.members() {
        let cumulative = !matches!(
            &*data.get("aggregationTemporality").text(),
            "1" | "AGGREGATION_TEMPORALITY_DELTA"
        );
        let grows = kind != "gauge" && (kind != "sum" || data.get("isMonotonic").text() == "true");
        for point in data.get("dataPoints").or(data.get("data_points")).items() {
            let Some(time) = nanos(point.get("timeUnixNano").or(point.get("time_unix_nano")))
            else {
                out.problem(point.range(), "a metric's point has no time");
                continue;
            };
            for (key, number) in point.members() {
                let suffix = match &*key {
                    "asDouble" | "asInt" | "as_double" | "as_int" => "",
                    "count" => "_count",
                    "sum" => "_sum",
                    _ => continue,
                };
                let own = (!instance.is_empty()).then(|| ("instance".into(), instance.into()));
                let mut series = labelled(format!("{name}{suffix}"), attributes(point).chain(own));
                if !service.is_empty() && !matches!(series.subject, Subject::Calls { .. }) {
                    series.subject =
                        Subject::Service(ServiceName::new(service, origin.namespace()));
                }
                series.declared =
                    if grows && cumulative { Declared::Counter } else { Declared::Gauge };
                series
                    .points
                    .extend(number.number().filter(|n: &f64| n.is_finite()).map(|n| (time, n)));
                out.series(series);
            }
        }
    }
}

/// One trace in the reply to a Tempo search, as its root span. The spans that matched are listed
/// there without names or parents, and so stay in the raw record.
pub fn tempo_summary(node: Node<'_>, out: &mut Out<'_>) {
    let trace = trace_id(&node.get("traceID").text());
    let mut root = Draft::named(node.get("rootTraceName").text());
    root.trace = trace;
    root.start = nanos(node.get("startTimeUnixNano"));
    root.duration_nanos =
        node.get("durationMs").number().unwrap_or(0_u64).saturating_mul(1_000_000);
    root.emit(&Origin::of([("service", node.get("rootServiceName").text())]), node.range(), out);
}
