//! Takes the records of one chunk of a file. Parts are filled on all cores and merged in order.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::numbering::Numbering;
use super::row::{NONE, Row, UNTIMED};
use super::values::{Found, Occurrences};
use super::variant::{Key, Variant};
use super::{Pointer, error_type};
use crate::mine::{Scanner, Shapes};
use crate::record::{
    Kind, Level, Namespace, Place, Record, Role, Series, Sink, Span, SpanId, TraceId,
};
use crate::scan::range_of;
use cairn_core::facts::Signal;
use cairn_core::text;

/// So much of a message is kept, since one copy of it costs less than one of each value.
const COPIED_BYTES: usize = 256;
/// About as many records as a part holds.
const PART_RECORDS: usize = 8_192;

/// A stream before its variant has a template.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct StreamKey {
    pub variant: u32,
    pub file: u32,
    pub instance: u32,
    pub address: u32,
    pub role: Role,
}

/// How many records were malformed, and the first of them.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Problems {
    pub count: u64,
    pub first: Option<(u64, String)>,
    pub is_cut_off: bool,
}

impl Problems {
    pub fn add(&mut self, later: Self) {
        self.count += later.count;
        self.first = self.first.take().or(later.first);
        self.is_cut_off |= later.is_cut_off;
    }
}

/// The values of a part's records, until the merge counts them.
#[derive(Default)]
pub struct Values {
    text: String,
    found: Vec<Found<Range<u32>>>,
    /// Where the values of each record end.
    ends: Vec<usize>,
}

impl Values {
    pub fn add(&mut self, record: &Record<'_>, scanner: &mut Scanner) {
        let (message, mut copy) = (text::prefix(record.message, COPIED_BYTES), None);
        let mut keep = |text: &str| {
            self.text.push_str(text);
            self.text.len() - text.len()
        };
        let mut hold = |part: &str| {
            let start = match range_of(part, message) {
                Some(at) => *copy.get_or_insert_with(|| keep(message)) + at.start,
                None => keep(part),
            };
            start as u32..(start + part.len()) as u32
        };
        scanner.values(record, |value| self.found.push(Found::new(value).map(&mut hold)));
        self.ends.push(self.found.len());
    }

    /// The values of the part's record at `position`.
    pub fn of(&self, position: usize) -> impl Iterator<Item = Found<&str>> {
        let start = position.checked_sub(1).map_or(0, |before| self.ends[before]);
        let text = |range: Range<u32>| &self.text[range.start as usize..range.end as usize];
        self.found[start..self.ends[position]].iter().map(move |found| found.clone().map(text))
    }
}

pub struct Part {
    scanner: Scanner,
    pub shapes: Shapes,
    pub names: Numbering<String>,
    /// Services, as the numbers of their names and namespaces.
    pub services: Numbering<(u32, Namespace<u32>)>,
    pub keys: Numbering<Key>,
    /// For each shape, what its last record was given. The next seldom differs.
    recent: Vec<Recent>,
    pub variants: Vec<Variant>,
    pub streams: Numbering<StreamKey>,
    pub rows: Vec<Row>,
    pub values: Values,
    pub series: Vec<Series>,
    pub problems: Problems,
}

#[derive(Default)]
struct Recent {
    service: Option<((u32, Namespace<u32>), u32)>,
    variant: Option<(Key, u32)>,
    stream: Option<(StreamKey, u32)>,
}

impl Default for Part {
    fn default() -> Self {
        Self {
            scanner: Scanner::default(),
            values: Values {
                text: String::with_capacity(64 * PART_RECORDS),
                found: Vec::with_capacity(4 * PART_RECORDS),
                ends: Vec::with_capacity(PART_RECORDS),
            },
            shapes: Shapes::default(),
            names: Numbering::names(),
            services: Numbering::default(),
            keys: Numbering::default(),
            recent: Vec::new(),
            variants: Vec::new(),
            streams: Numbering::default(),
            rows: Vec::with_capacity(PART_RECORDS),
            series: Vec::new(),
            problems: Problems::default(),
        }
    }
}

impl Part {
    /// Counts the record, keeps its values, and returns the number of its variant.
    fn count(&mut self, record: &Record<'_>, shape: u32, seen: Occurrences) -> u32 {
        let (signal, level) = match record.kind {
            Kind::Log => (Signal::Logs, record.level),
            Kind::Span(_) => (Signal::Traces, Level::Unknown),
            Kind::Event => (Signal::Events, record.level),
        };
        let (name, recent) = (self.names.name(record.service), &mut self.recent[shape as usize]);
        // Without a service beside it, a namespace is that of something which the record mentions.
        let namespace = if name == 0 { Namespace::default() } else { record.namespace };
        let service = (name, namespace.map(|name| self.names.name(name)));
        let service = self.services.number_after(&mut recent.service, service);
        let error_type = self.names.name(error_type::of(record).unwrap_or_default());
        let outgoing =
            matches!(record.kind, Kind::Span(Span { role: Role::Client | Role::Producer, .. }));
        let key = Key { shape, service, error_type, signal, level, outgoing };
        let number = self.keys.number_after(&mut recent.variant, key);
        match self.variants.get_mut(number as usize) {
            Some(variant) => variant.add(record, &seen),
            None => self.variants.push(Variant::new(record, seen)),
        }
        self.values.add(record, &mut self.scanner);
        number
    }
}

impl Sink for Part {
    fn record(&mut self, record: &Record<'_>) {
        let Place { line, item, offset, .. } = record.place;
        let (line, check) = (u32::try_from(line).unwrap_or(u32::MAX), Row::check(record.raw));
        let time = record.time.map_or(UNTIMED, |time| time.0);
        let shape = self.shapes.add(record);
        if shape as usize == self.recent.len() {
            self.recent.push(Recent::default());
        }
        let seen = Occurrences::one(time, Pointer { file: 1, line, item, check });
        let variant = self.count(record, shape, seen);

        let (span, parent, own) = match record.kind {
            Kind::Span(span) => (span, short(span.parent), short(record.span)),
            _ => (Span::default(), short(record.span), 0),
        };
        // A server span's peer is its caller, not a callee.
        let called =
            if matches!(span.role, Role::Server | Role::Consumer) { "" } else { span.peer };
        let (instance, address) = (self.names.name(record.instance), self.names.name(called));
        let stream = StreamKey { variant, file: 0, instance, address, role: span.role };
        let TraceId(trace) = record.trace.unwrap_or(TraceId(0));
        self.rows.push(Row {
            time,
            extent: Row::extent(offset, record.raw),
            line,
            item,
            bits: check | if record.level >= Level::Error { Row::FAILED } else { 0 },
            stream: self.streams.number_after(&mut self.recent[shape as usize].stream, stream),
            trace: [(trace >> 64) as u64, trace as u64],
            position: 0,
            parent: if trace == 0 { NONE } else { parent },
            own: if trace == 0 { (span.duration_nanos as f32 / 1e6).to_bits() } else { own },
            millis: span.duration_nanos as f32 / 1e6,
        });
    }

    fn series(&mut self, series: Series) {
        self.series.push(series);
    }

    fn problem(&mut self, place: Place, reason: &str) {
        self.problems.count += 1;
        self.problems.first.get_or_insert_with(|| (place.line, reason.to_owned()));
    }

    fn cut_off(&mut self) {
        self.problems.is_cut_off = true;
    }
}

/// A span's id need only be unique within its trace, and half of its bits are enough for that.
fn short(id: Option<SpanId>) -> u32 {
    id.map_or(NONE, |SpanId(id)| {
        (xxhash_rust::xxh3::xxh3_64(&id.to_le_bytes()) as u32).min(NONE - 1)
    })
}
