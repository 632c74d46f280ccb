//! An export request as one line of JSON.
//!
//! Logs, traces and metrics nest alike: resources (field 1), scopes (field 2), records (field 2).
//! Only one record is decoded at a time, because decoded it takes up to 100 times its bytes.

use std::io::Write;

use prost::Message;
use serde_json::Value;

use super::json;
use super::wire::{self, FIRST, SECOND};

/// The attributes, events and points of one record. This many take about 60 MiB once decoded.
const MAX_VALUES: usize = 200_000;
/// The JSON reader holds no more of one resource.
const MAX_LINE_BYTES: usize = 60 << 20;

/// The keys of a span's start and end. No other record has 64 fixed bits under those numbers.
const SPAN_TIMES: [u64; 2] = [7 << 3 | 1, 8 << 3 | 1];

/// A file does not say which it holds, and one exporter may write all three.
#[derive(Debug, Clone, Copy)]
enum Signal {
    Logs,
    Traces,
    Metrics,
}

impl Signal {
    fn of(record: &[u8]) -> Self {
        let has = |keys: &[u64]| wire::fields(record).flatten().any(|f| keys.contains(&f.key));
        // Field 1 is a metric's name, and a log record's time.
        match (has(&SPAN_TIMES), has(&[FIRST.into()])) {
            (true, _) => Self::Traces,
            (_, true) => Self::Metrics,
            _ => Self::Logs,
        }
    }

    /// What JSON calls its lists of resources, scopes and records.
    fn lists(self) -> [&'static str; 3] {
        match self {
            Self::Logs => ["resourceLogs", "scopeLogs", "logRecords"],
            Self::Traces => ["resourceSpans", "scopeSpans", "spans"],
            Self::Metrics => ["resourceMetrics", "scopeMetrics", "metrics"],
        }
    }

    fn record(self, bytes: &[u8]) -> Result<Value, String> {
        match self {
            Self::Logs => decode(bytes).map(json::log),
            Self::Traces => decode(bytes).map(json::span),
            Self::Metrics => decode(bytes).map(json::metric),
        }
    }
}

/// Whether these are the first bytes of a request. Blank lines have the key of field 1 too, but no
/// text has that of field 2.
pub fn starts(head: &[u8]) -> bool {
    let first = |bytes| wire::fields(bytes).next()?.ok();
    let resource = first(head).filter(|field| field.key == u64::from(FIRST));
    let inner = resource.and_then(|resource| first(resource.bytes));
    inner.is_some_and(|field| [FIRST, SECOND].map(u64::from).contains(&field.key))
        && head.contains(&SECOND)
}

fn decode<M: Message + Default>(bytes: &[u8]) -> Result<M, String> {
    // A nested message takes at least two bytes.
    if bytes.len() > 2 * MAX_VALUES && wire::nested(bytes, 0) > MAX_VALUES {
        return Err(format!("a record has over {MAX_VALUES} values"));
    }
    M::decode(bytes).map_err(|_| "a record is not valid OTLP".to_owned())
}

fn records(resource: &[u8]) -> impl Iterator<Item = &[u8]> {
    wire::all(resource, SECOND).flatten().flat_map(|scope| wire::all(scope, SECOND).flatten())
}

/// Writes all that can be read of the resources, and gives the first reason why that is not all.
pub fn write<'a>(
    resources: impl Iterator<Item = Result<&'a [u8], &'static str>>,
    line: &mut Vec<u8>,
) -> Result<(), String> {
    let mut writer = Writer { line, fault: None };
    let mut signal = None;
    for resource in resources {
        let Some(resource) = writer.check(resource) else { continue };
        let Some(first) = records(resource).next() else {
            wire::fields(resource).for_each(|field| _ = writer.check(field));
            continue;
        };
        let signal = *signal.get_or_insert_with(|| {
            let signal = Signal::of(first);
            writer.item(format_args!("{{\"{}\":[", signal.lists()[0]));
            signal
        });
        writer.resource(resource, signal);
    }
    writer.line.extend(signal.map_or("", |_| "]}\n").bytes());
    writer.fault.map_or(Ok(()), Err)
}

struct Writer<'a> {
    line: &'a mut Vec<u8>,
    fault: Option<String>,
}

impl Writer<'_> {
    fn check<T>(&mut self, outcome: Result<T, impl Into<String>>) -> Option<T> {
        outcome.map_err(|fault| _ = self.fault.get_or_insert_with(|| fault.into())).ok()
    }

    /// Starts the next item of a list.
    fn item(&mut self, text: std::fmt::Arguments<'_>) {
        self.line.extend((self.line.last() == Some(&b'}')).then_some(b','));
        let _ = self.line.write_fmt(text);
    }

    fn has_room(&mut self) -> bool {
        let room = MAX_LINE_BYTES.checked_sub(self.line.len());
        self.check(room.ok_or("it is too large as JSON")).is_some()
    }

    /// Field 1 of a resource or a scope, which describes it.
    fn header<M: Message + Default>(&mut self, message: &[u8]) -> M {
        let bytes = wire::all(message, FIRST).flatten().next().unwrap_or_default();
        self.check(decode(bytes)).unwrap_or_default()
    }

    fn resource(&mut self, resource: &[u8], signal: Signal) {
        if !self.has_room() {
            return;
        }
        let ([_, scopes, records], header) =
            (signal.lists(), json::resource(self.header(resource)));
        self.item(format_args!("{{\"resource\":{header},\"{scopes}\":["));
        for scope in wire::all(resource, SECOND) {
            let Some(scope) = self.check(scope).filter(|_| self.has_room()) else { break };
            let header = json::scope(self.header(scope));
            self.item(format_args!("{{\"scope\":{header},\"{records}\":["));
            // A record that is cut between two fields is valid, and is known by the error after it.
            let mut all = wire::all(scope, SECOND).peekable();
            while let Some(record) = all.next() {
                let Some(record) = self.check(record).filter(|_| self.has_room()) else { break };
                let is_cut = matches!(all.peek(), Some(Err(_)))
                    && record.as_ptr_range().end == scope.as_ptr_range().end;
                if !is_cut && let Some(record) = self.check(signal.record(record)) {
                    self.item(format_args!("{record}"));
                }
            }
            self.line.extend(b"]}");
        }
        self.line.extend(b"]}");
    }
}
