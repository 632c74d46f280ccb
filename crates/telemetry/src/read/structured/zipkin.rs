//! Zipkin's v2 spans.
//!
//! Zipkin lets the client and the server of one call share a span id. Here the server keeps it,
//! since its children and its logs name it, and the client's half gets an id of its own.

use foldhash::HashSet;

use super::ids::{span_id, trace_id};
use super::jaeger::micros;
use super::json::Node;
use super::origin::Origin;
use super::out::Out;
use super::span::{Draft, role};
use crate::record::{Role, SpanId, TraceId};
use cairn_core::time::Nanos;

pub fn spans<'a>(spans: &[Node<'a>], out: &mut Out<'_>) {
    let ids_with = |wanted: Role| -> HashSet<_> {
        spans.iter().filter(|&&node| role_of(node) == wanted).map(|&node| ids(node)).collect()
    };
    let (clients, servers) = (ids_with(Role::Client), ids_with(Role::Server));
    for &node in spans {
        let mut draft = span(node);
        let key = (draft.trace, draft.id);
        if clients.contains(&key) && servers.contains(&key) {
            let client = draft.id.map(|id| SpanId(!id.0));
            match draft.role {
                Role::Client => draft.id = client,
                Role::Server => draft.parent = client,
                _ => {}
            }
        }
        let local = node.get("localEndpoint");
        let origin = Origin::of([
            ("service", local.get("serviceName").text()),
            ("host", local.get("ipv4").text()),
            ("namespace", node.at(&["tags", "k8s.namespace.name"]).text()),
        ]);
        draft.emit(&origin, node.range(), out);
    }
}

fn role_of(node: Node<'_>) -> Role {
    role(&node.get("kind").text())
}

fn ids(node: Node<'_>) -> (Option<TraceId>, Option<SpanId>) {
    (trace_id(&node.get("traceId").text()), span_id(&node.get("id").text()))
}

fn span(node: Node<'_>) -> Draft<'_> {
    let mut draft = Draft::named(node.get("name").text());
    (draft.trace, draft.id) = ids(node);
    draft.parent = span_id(&node.get("parentId").text());
    draft.role = role_of(node);
    let first_annotation = node.get("annotations").item(0).get("timestamp");
    draft.start = micros(node.get("timestamp").or(first_annotation)).map(Nanos);
    draft.duration_nanos = micros(node.get("duration")).map_or(0, |n| n.max(0).unsigned_abs());
    for (key, name) in [("serviceName", "peer.service"), ("ipv4", "net.peer.ip")] {
        let remote = node.at(&["remoteEndpoint", key]);
        if remote.exists() {
            draft.attribute(name.into(), remote.text());
        }
    }
    for (key, value) in node.get("tags").members() {
        draft.attribute(key, value.text());
    }
    draft
}
