//! Records in OTLP's JSON encoding, as the Collector spells it: ids in hex, 64-bit integers as
//! strings, and no member that has its default value.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use opentelemetry_proto::tonic::common::v1::{AnyValue, InstrumentationScope, KeyValue, any_value};
use opentelemetry_proto::tonic::logs::v1::LogRecord;
use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use opentelemetry_proto::tonic::metrics::v1::{Metric, NumberDataPoint, number_data_point};
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::{Span, span};
use serde_json::Value;

use cairn_core::text::hex;

/// An object of the members that say something.
macro_rules! object {
    ($($key:literal: $value:expr),* $(,)?) => {
        without_defaults([$(($key, Value::from($value))),*])
    };
}

fn without_defaults(members: impl IntoIterator<Item = (&'static str, Value)>) -> Value {
    let is_set = |(_, value): &(_, Value)| match value {
        Value::Null | Value::Bool(false) => false,
        Value::Number(number) => number.as_i64() != Some(0),
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        _ => true,
    };
    members.into_iter().filter(is_set).collect()
}

fn list<T>(items: Vec<T>, write: impl Fn(T) -> Value) -> Value {
    items.into_iter().map(write).collect()
}

fn nanos(time: u64) -> Option<String> {
    (time != 0).then(|| time.to_string())
}

/// `3`, not `3.0`. What JSON has no number for is a string.
fn double(number: f64) -> Value {
    match number as i64 {
        whole if whole as f64 == number => whole.into(),
        _ if number.is_finite() => number.into(),
        _ => number.to_string().replace("inf", "Infinity").into(),
    }
}

fn any(value: AnyValue) -> Value {
    use any_value::Value::*;
    let member: (&str, Value) = match value.value {
        Some(StringValue(text)) => ("stringValue", text.into()),
        Some(BoolValue(flag)) => ("boolValue", flag.into()),
        Some(IntValue(number)) => ("intValue", number.to_string().into()),
        Some(DoubleValue(number)) => ("doubleValue", double(number)),
        Some(ArrayValue(array)) => ("arrayValue", object! {"values": list(array.values, any)}),
        Some(KvlistValue(map)) => ("kvlistValue", object! {"values": pairs(map.values)}),
        Some(BytesValue(bytes)) => ("bytesValue", STANDARD.encode(bytes).into()),
        // Only profiles have a table of strings.
        Some(StringValueStrindex(_)) | None => return without_defaults([]),
    };
    Value::from_iter([member])
}

fn pairs(pairs: Vec<KeyValue>) -> Value {
    list(pairs, |pair| object! {"key": pair.key, "value": pair.value.map(any)})
}

pub fn resource(resource: Resource) -> Value {
    object! {"attributes": pairs(resource.attributes)}
}

pub fn scope(scope: InstrumentationScope) -> Value {
    object! {"name": scope.name, "version": scope.version, "attributes": pairs(scope.attributes)}
}

pub fn log(record: LogRecord) -> Value {
    object! {
        "timeUnixNano": nanos(record.time_unix_nano),
        "observedTimeUnixNano": nanos(record.observed_time_unix_nano),
        "severityNumber": record.severity_number,
        "severityText": record.severity_text,
        "body": record.body.map(any),
        "attributes": pairs(record.attributes),
        "droppedAttributesCount": record.dropped_attributes_count,
        "flags": record.flags,
        "traceId": hex(record.trace_id),
        "spanId": hex(record.span_id),
        "eventName": record.event_name,
    }
}

pub fn span(span: Span) -> Value {
    let event = |event: span::Event| {
        object! {
            "timeUnixNano": nanos(event.time_unix_nano),
            "name": event.name,
            "attributes": pairs(event.attributes),
        }
    };
    let link = |link: span::Link| {
        object! {
            "traceId": hex(link.trace_id),
            "spanId": hex(link.span_id),
            "attributes": pairs(link.attributes),
        }
    };
    object! {
        "traceId": hex(span.trace_id),
        "spanId": hex(span.span_id),
        "traceState": span.trace_state,
        "parentSpanId": hex(span.parent_span_id),
        "flags": span.flags,
        "name": span.name,
        "kind": span.kind,
        "startTimeUnixNano": nanos(span.start_time_unix_nano),
        "endTimeUnixNano": nanos(span.end_time_unix_nano),
        "attributes": pairs(span.attributes),
        "droppedAttributesCount": span.dropped_attributes_count,
        "events": list(span.events, event),
        "droppedEventsCount": span.dropped_events_count,
        "links": list(span.links, link),
        "droppedLinksCount": span.dropped_links_count,
        "status": span.status.map(|status| object! {"message": status.message, "code": status.code}),
    }
}

/// Buckets and exemplars are left out, since no series is made of them.
pub fn metric(metric: Metric) -> Value {
    let (kind, points, temporality, is_monotonic) = match metric.data {
        Some(Data::Gauge(gauge)) => ("gauge", list(gauge.data_points, number), 0, false),
        Some(Data::Sum(sum)) => {
            ("sum", list(sum.data_points, number), sum.aggregation_temporality, sum.is_monotonic)
        }
        Some(Data::Histogram(data)) => {
            let points =
                list(data.data_points, |p| totals(p.attributes, p.time_unix_nano, p.count, p.sum));
            ("histogram", points, data.aggregation_temporality, false)
        }
        Some(Data::ExponentialHistogram(data)) => {
            let points =
                list(data.data_points, |p| totals(p.attributes, p.time_unix_nano, p.count, p.sum));
            ("exponentialHistogram", points, data.aggregation_temporality, false)
        }
        Some(Data::Summary(data)) => {
            let points = list(data.data_points, |p| {
                totals(p.attributes, p.time_unix_nano, p.count, Some(p.sum))
            });
            ("summary", points, 0, false)
        }
        None => ("gauge", Value::Null, 0, false),
    };
    let mut json = object! {"name": metric.name, "unit": metric.unit};
    json[kind] = object! {
        "dataPoints": points,
        "aggregationTemporality": temporality,
        "isMonotonic": is_monotonic,
    };
    json
}

fn point(attributes: Vec<KeyValue>, time: u64) -> Value {
    object! {"attributes": pairs(attributes), "timeUnixNano": nanos(time)}
}

fn number(data: NumberDataPoint) -> Value {
    let mut json = point(data.attributes, data.time_unix_nano);
    match data.value {
        Some(number_data_point::Value::AsDouble(number)) => json["asDouble"] = double(number),
        Some(number_data_point::Value::AsInt(number)) => json["asInt"] = number.to_string().into(),
        None => {}
    }
    json
}

fn totals(attributes: Vec<KeyValue>, time: u64, count: u64, sum: Option<f64>) -> Value {
    let mut json = point(attributes, time);
    json["count"] = count.to_string().into();
    if let Some(sum) = sum {
        json["sum"] = double(sum);
    }
    json
}
