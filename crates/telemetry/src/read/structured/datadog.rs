//! The logs, events and spans in Datadog's replies.

use super::entry::Entry;
use super::ids::{span_id, trace_id};
use super::json::Node;
use super::names;
use super::origin::Origin;
use super::out::Out;
use super::span::Draft;
use crate::record::{Field, Kind};
use crate::time::Calendar;

pub fn item(node: Node<'_>, out: &mut Out<'_>) {
    let body = node.get("attributes").or(node.get("content"));
    if node.get("type").text() == "spans" {
        let mut origin = Origin::of(["service", "host"].map(|key| (key, body.get(key).text())));
        origin.extend(tags(body));
        return span(body, out.calendar).emit(&origin, node.range(), out);
    }
    let mut entry = Entry::new(out.calendar);
    if node.get("type").text() == "event" {
        entry.kind = Kind::Event;
        entry.add("message".into(), body.at(&["attributes", "title"]).text());
    }
    for key in ["timestamp", "status", "service", "host", "message"] {
        entry.add(key.into(), body.get(key).text());
    }
    entry.add_members("", body.get("attributes"));
    // A host has dozens of tags, the same on every line.
    for (key, value) in tags(body).filter(|(key, _)| key == "version" || names::is_origin(key)) {
        entry.add(key, value);
    }
    entry.emit(node.range(), out);
}

fn tags(body: Node<'_>) -> impl Iterator<Item = Field<'_>> {
    body.get("tags").items().filter_map(|tag| {
        let tag = tag.text();
        let (key, value) = tag.split_once(':')?;
        Some((key.to_owned().into(), value.to_owned().into()))
    })
}

fn span(body: Node<'_>, calendar: Calendar) -> Draft<'_> {
    let mut draft = Draft::named(body.get("resource_name").text());
    draft.trace = trace_id(&body.get("trace_id").text());
    draft.id = span_id(&body.get("span_id").text());
    draft.parent = span_id(&body.get("parent_id").text());
    let time = |key| calendar.parse(&body.get(key).text());
    draft.lasts(time("start_timestamp"), time("end_timestamp"));
    draft.failed = body.get("status").text() == "error";
    for (key, value) in body.get("custom").members() {
        if key == "duration" {
            draft.duration_nanos = value.number().map_or(draft.duration_nanos, |n: f64| n as u64);
        } else if value.is_object() {
            for (inner, value) in value.members().filter(|(_, value)| !value.is_object()) {
                draft.attribute(format!("{key}.{inner}").into(), value.text());
            }
        } else {
            draft.attribute(key, value.text());
        }
    }
    draft
}
