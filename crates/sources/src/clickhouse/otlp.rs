//! Rows as the OTLP JSON from which the exporter made them, which the readers know.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::client::Timed;

type Attributes = BTreeMap<String, String>;

pub const LOG_COLUMNS: &str = "ServiceName, ResourceAttributes, TraceId, SpanId, SeverityText, \
    SeverityNumber, Body, LogAttributes";
pub const SPAN_COLUMNS: &str = "ServiceName, ResourceAttributes, TraceId, SpanId, ParentSpanId, \
    SpanName, SpanKind, toFloat64(Duration) AS Lasted, StatusCode, StatusMessage, SpanAttributes, \
    Events.Name AS EventNames, Events.Attributes AS EventAttributes";

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Log {
    service_name: String,
    resource_attributes: Attributes,
    trace_id: String,
    span_id: String,
    severity_text: String,
    severity_number: i32,
    pub body: String,
    log_attributes: Attributes,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Span {
    service_name: String,
    resource_attributes: Attributes,
    trace_id: String,
    span_id: String,
    parent_span_id: String,
    span_name: String,
    span_kind: String,
    lasted: f64,
    status_code: String,
    status_message: String,
    span_attributes: Attributes,
    event_names: Vec<String>,
    event_attributes: Vec<Attributes>,
    /// The key under which it is counted.
    #[serde(default)]
    pub operation: String,
}

fn pairs(attributes: &Attributes) -> Value {
    attributes
        .iter()
        .map(|(key, value)| json!({"key": key, "value": {"stringValue": value}}))
        .collect()
}

fn resource(service: &str, attributes: &Attributes) -> Value {
    let mut attributes = attributes.clone();
    attributes.insert("service.name".to_owned(), service.to_owned());
    json!({"attributes": pairs(&attributes)})
}

pub fn log(timed: &Timed<Log>) -> Value {
    let row = &timed.row;
    let record = json!({
        "timeUnixNano": timed.time().0.to_string(),
        "severityNumber": row.severity_number,
        "severityText": row.severity_text,
        "body": {"stringValue": row.body},
        "attributes": pairs(&row.log_attributes),
        "traceId": row.trace_id,
        "spanId": row.span_id,
    });
    let resource = resource(&row.service_name, &row.resource_attributes);
    json!({"resource": resource, "scopeLogs": [{"logRecords": [record]}]})
}

pub fn span(timed: &Timed<Span>) -> Value {
    let (row, start) = (&timed.row, timed.time().0);
    let events = row.event_names.iter().zip(&row.event_attributes);
    let events =
        events.map(|(name, attributes)| json!({"name": name, "attributes": pairs(attributes)}));
    // Older versions of the exporter write `STATUS_CODE_ERROR`, and newer ones `Error`.
    let code = if row.status_code.to_lowercase().ends_with("error") { 2 } else { 0 };
    let span = json!({
        "traceId": row.trace_id,
        "spanId": row.span_id,
        "parentSpanId": row.parent_span_id,
        "name": row.span_name,
        "kind": row.span_kind,
        "startTimeUnixNano": start.to_string(),
        "endTimeUnixNano": start.saturating_add(row.lasted as i64).to_string(),
        "attributes": pairs(&row.span_attributes),
        "events": events.collect::<Value>(),
        "status": {"code": code, "message": row.status_message},
    });
    let resource = resource(&row.service_name, &row.resource_attributes);
    json!({"resource": resource, "scopeSpans": [{"spans": [span]}]})
}
