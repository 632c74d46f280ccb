//! What a span's attributes say about it, whichever tracer wrote them.

use std::borrow::Cow;
use std::net::IpAddr;
use std::ops::Range;

use super::names::Folded;
use super::origin::{Best, Origin};
use super::out::Out;
use crate::record::{Field, Kind, Level, Record, Role, Span, SpanId, TraceId};
use cairn_core::time::Nanos;

/// The one name under which views look for an HTTP status.
const HTTP_STATUS: &str = "http.status_code";

/// A span as its format states it.
#[derive(Debug, Default)]
pub struct Draft<'a> {
    pub name: Cow<'a, str>,
    pub trace: Option<TraceId>,
    pub id: Option<SpanId>,
    pub parent: Option<SpanId>,
    pub start: Option<Nanos>,
    pub duration_nanos: u64,
    pub role: Role,
    pub failed: bool,
    pub stack: Cow<'a, str>,
    pub fields: Vec<Field<'a>>,
    peer: Best<Cow<'a, str>>,
    route: Option<Cow<'a, str>>,
}

impl<'a> Draft<'a> {
    pub fn named(name: Cow<'a, str>) -> Self {
        Self { name, ..Self::default() }
    }

    pub fn lasts(&mut self, start: Option<Nanos>, end: Option<Nanos>) {
        self.start = start;
        let nanos = start.zip(end).map(|(start, end)| end.0.saturating_sub(start.0));
        self.duration_nanos = nanos.map_or(0, |nanos| nanos.max(0).unsigned_abs());
    }

    pub fn attribute(&mut self, mut key: Cow<'a, str>, value: Cow<'a, str>) {
        match &*Folded::new(&key) {
            b"spankind" | b"kind" if role(&value) != Role::Unknown => {
                self.role = role(&value);
                return;
            }
            b"exceptionstacktrace" | b"errorstack" | b"stack" => {
                self.stack = value;
                return;
            }
            b"error" => self.failed |= !matches!(&*value, "false" | "False" | "0"),
            b"errortype" => self.failed = true,
            b"otelstatuscode" | b"status" | b"statuscode" => {
                let status = Folded::new(&value);
                self.failed |= matches!(&*status, b"error" | b"statuscodeerror" | b"2");
                self.failed |= is_server_error(&value);
            }
            b"httpstatuscode" | b"httpresponsestatuscode" => {
                self.failed |= is_server_error(&value);
                key = HTTP_STATUS.into();
            }
            b"rpcgrpcstatuscode" | b"grpcstatuscode" | b"rpcresponsestatuscode" | b"grpccode" => {
                self.failed |= is_grpc_fault(&value);
            }
            b"httproute" => self.route = Some(value.clone()),
            name => {
                if let Some(rank) = peer_rank(name, &value) {
                    self.peer.offer(rank, value.clone());
                }
            }
        }
        self.fields.push((key, value));
    }

    pub fn emit(self, origin: &Origin<'_>, range: Range<usize>, out: &mut Out<'_>) {
        self.with_record(origin, |record| out.record(range, record));
    }

    pub fn with_record(self, origin: &Origin<'_>, take: impl FnOnce(Record<'_>)) {
        let peer = match self.role {
            Role::Client | Role::Producer => self.peer.get().map(|peer| full_host(peer)),
            // Without a role, an address may be the span's own or its caller's.
            Role::Unknown => ["peer.service", "db.system"]
                .iter()
                .find_map(|name| self.fields.iter().find(|(key, _)| key == name))
                .map(|(_, value)| &**value),
            Role::Server | Role::Consumer | Role::Internal => None,
        };
        // `GET` alone would put all endpoints into one template.
        let name = match &self.route {
            Some(route) if is_method(&self.name) => format!("{} {route}", self.name).into(),
            _ => Cow::Borrowed(&*self.name),
        };
        let Self { parent, duration_nanos, role, .. } = self;
        let span = Span { parent, duration_nanos, role, peer: peer.unwrap_or_default() };
        let record = Record {
            kind: Kind::Span(span),
            time: self.start,
            level: if self.failed { Level::Error } else { Level::Unknown },
            service: origin.service(),
            namespace: origin.namespace(),
            instance: origin.instance(),
            message: &name,
            detail: &self.stack,
            trace: self.trace,
            span: self.id,
            fields: &self.fields,
            ..Record::default()
        };
        take(record);
    }
}

/// A span's kind, by name or by its number in OTLP.
pub fn role(kind: &str) -> Role {
    let kind = Folded::new(kind);
    match kind.strip_prefix(b"spankind").unwrap_or(&kind) {
        b"internal" | b"1" => Role::Internal,
        b"server" | b"2" => Role::Server,
        b"client" | b"3" => Role::Client,
        b"producer" | b"4" => Role::Producer,
        b"consumer" | b"5" => Role::Consumer,
        _ => Role::Unknown,
    }
}

pub fn is_server_error(status: &str) -> bool {
    matches!(status.as_bytes(), [b'5', b'0'..=b'9', b'0'..=b'9'])
}

/// The codes that mean what HTTP's 5xx do. The others blame the request.
fn is_grpc_fault(code: &str) -> bool {
    matches!(code, "2" | "4" | "8" | "12" | "13" | "14" | "15")
        || matches!(
            &*Folded::new(code),
            b"unknown"
                | b"deadlineexceeded"
                | b"resourceexhausted"
                | b"unimplemented"
                | b"internal"
                | b"unavailable"
                | b"dataloss"
        )
}

fn is_method(name: &str) -> bool {
    let method = name.strip_prefix("HTTP ").unwrap_or(name);
    matches!(method, "GET" | "POST" | "PUT" | "PATCH" | "DELETE" | "HEAD" | "OPTIONS")
}

/// A service's name is best, then a host's, then the kind of database, then a bare address.
fn peer_rank(key: &[u8], value: &str) -> Option<u8> {
    let rank = match key {
        b"peerservice" | b"servicepeername" => 0,
        b"serveraddress" | b"netpeername" | b"peerhostname" | b"outhost" => 1,
        b"upstreamcluster" | b"upstreamclustername" => 2,
        b"urlfull" | b"httpurl" | b"httphost" => 3,
        b"dbsystem" | b"dbsystemname" | b"messagingsystem" => 4,
        b"networkpeeraddress" | b"netsockpeeraddr" | b"netpeerip" | b"peeraddress" => 5,
        b"rpcservice" => 20,
        _ => return None,
    };
    match host(value) {
        "" => None,
        host if host == "localhost" || host.parse::<IpAddr>().is_ok() => Some(rank + 10),
        _ => Some(rank),
    }
}

/// The host in an address, a URL or Envoy's `outbound|80||host`, without the cluster's domain.
pub fn host(address: &str) -> &str {
    let host = full_host(address);
    match host.split_once('.') {
        Some((name, domain)) if domain.split('.').nth(1) == Some("svc") => name,
        _ => host,
    }
}

/// The same with the domain, which names the namespace.
pub fn full_host(address: &str) -> &str {
    let address = address.split_once("://").map_or(address, |(_, rest)| rest);
    let authority = address.split(['/', '?', ';']).next().unwrap_or_default();
    let authority = authority.rsplit(['@', '|']).next().unwrap_or_default();
    let host = match authority.rsplit_once(':') {
        Some((host, _)) if !host.contains(':') || host.ends_with(']') => host,
        _ => authority,
    };
    host.trim_matches(['[', ']'])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_peer_is_a_bare_host() {
        for (address, expected) in [
            ("https://user:pw@cart.shop.svc.cluster.local:8443/items?a=b", "cart"),
            ("outbound|9080|v2|reviews.books.svc.cluster.local", "reviews"),
            ("api.example.com:443", "api.example.com"),
            ("[::1]:80", "::1"),
            ("fe80::1", "fe80::1"),
            ("/relative/path", ""),
        ] {
            assert_eq!(host(address), expected);
        }
    }
}
