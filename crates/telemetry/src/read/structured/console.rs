//! Spans as the console exporters of OpenTelemetry's Python and Go SDKs print them.

use super::ids::{span_id, trace_id};
use super::json::Node;
use super::origin::Origin;
use super::out::Out;
use super::span::{self, Draft};
use crate::record::Field;

pub fn span(node: Node<'_>, out: &mut Out<'_>) {
    let context = either(node, "context", "SpanContext");
    let mut draft = Draft::named(either(node, "name", "Name").text());
    draft.trace = trace_id(&either(context, "trace_id", "TraceID").text());
    draft.id = span_id(&either(context, "span_id", "SpanID").text());
    draft.parent = span_id(&node.get("parent_id").or(node.at(&["Parent", "SpanID"])).text());
    draft.role = span::role(&either(node, "kind", "SpanKind").text());
    let time = |python, go| out.calendar.parse(&either(node, python, go).text());
    draft.lasts(time("start_time", "StartTime"), time("end_time", "EndTime"));

    let status = either(node, "status", "Status");
    draft.failed = either(status, "status_code", "Code").text().eq_ignore_ascii_case("error");
    let description = either(status, "description", "Description").text();
    if !description.is_empty() {
        draft.fields.push(("error.message".into(), description));
    }
    let mut events = either(node, "events", "Events").items();
    let exception = events.find(|&event| either(event, "name", "Name").text() == "exception");
    for owner in [node].into_iter().chain(exception) {
        pairs(either(owner, "attributes", "Attributes")).for_each(|(k, v)| draft.attribute(k, v));
    }
    let resource = either(node, "resource", "Resource");
    let origin = Origin::of(pairs(resource.get("attributes").or(resource)));
    draft.emit(&origin, node.range(), out);
}

fn either<'a>(node: Node<'a>, python: &str, go: &str) -> Node<'a> {
    node.get(python).or(node.get(go))
}

/// Python's object of attributes, or Go's list of keys and typed values.
fn pairs(attributes: Node<'_>) -> impl Iterator<Item = Field<'_>> {
    let listed =
        attributes.items().map(|pair| (pair.get("Key").text(), pair.at(&["Value", "Value"])));
    attributes.members().chain(listed).map(|(key, value)| (key, value.text()))
}
