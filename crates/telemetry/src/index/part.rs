//! Takes the records of one chunk of a file. Parts are filled on all cores and merged in order.

use std::hash::Hash;
use std::ops::Range;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::row::{NONE, Row, UNTIMED};
use super::values::{Found, Occurrences};
use super::variant::{Key, Variant};
use super::{Pointer, error_type};
use crate::mine::{Scanner, Shapes};
use crate::record::{
    Kind, Level, Namespace, Place, Record, Role, Series, Sink, Span, SpanId, TraceId,
};
use cairn_core::facts::Signal;

/// Gives each distinct thing a number, counting up from 0.
#[derive(Serialize, Deserialize)]
#[serde(bound(deserialize = "T: Deserialize<'de> + Hash + Eq"))]
pub struct Numbering<T>(HashMap<T, u32>);

impl<T> Default for Numbering<T> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl<T: Hash + Eq> Numbering<T> {
    pub fn number(&mut self, thing: T) -> u32 {
        let next = self.0.len() as u32;
        *self.0.entry(thing).or_insert(next)
    }

    /// As `number`, but a thing that is new after `most` others is taken for its `stand_in`.
    pub fn number_within(&mut self, most: usize, thing: T, stand_in: T) -> u32 {
        let fits = self.0.len() < most || self.0.contains_key(&thing);
        self.number(if fits { thing } else { stand_in })
    }

    pub fn things(&self) -> impl Iterator<Item = &T> {
        self.0.keys()
    }

    /// The things in the order of their numbers.
    pub fn into_vec(self) -> Vec<T> {
        let mut things: Vec<_> = self.0.into_iter().collect();
        things.sort_unstable_by_key(|&(_, number)| number);
        things.into_iter().map(|(thing, _)| thing).collect()
    }
}

impl Numbering<String> {
    /// The empty name is number 0, and costs no look-up.
    pub fn names() -> Self {
        Self([(String::new(), 0)].into_iter().collect())
    }

    fn name(&mut self, name: &str) -> u32 {
        if name.is_empty() {
            0
        } else {
            self.0.get(name).copied().unwrap_or_else(|| self.number(name.to_owned()))
        }
    }
}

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
        scanner.values(record, |value| {
            self.found.push(Found::new(value).map(|text| {
                let start = self.text.len() as u32;
                self.text.push_str(text);
                start..self.text.len() as u32
            }));
        });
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
    pub variants: Vec<Variant>,
    pub streams: Numbering<StreamKey>,
    pub rows: Vec<Row>,
    pub values: Values,
    pub series: Vec<Series>,
    pub problems: Problems,
}

impl Default for Part {
    fn default() -> Self {
        Self {
            scanner: Scanner::default(),
            values: Values::default(),
            shapes: Shapes::default(),
            names: Numbering::names(),
            services: Numbering::default(),
            keys: Numbering::default(),
            variants: Vec::new(),
            streams: Numbering::default(),
            rows: Vec::new(),
            series: Vec::new(),
            problems: Problems::default(),
        }
    }
}

impl Part {
    /// Counts the record, keeps its values, and returns the number of its variant.
    fn count(&mut self, record: &Record<'_>, seen: Occurrences) -> u32 {
        let (signal, level) = match record.kind {
            Kind::Log => (Signal::Logs, record.level),
            Kind::Span(_) => (Signal::Traces, Level::Unknown),
            Kind::Event => (Signal::Events, record.level),
        };
        let (shape, name) = (self.shapes.add(record), self.names.name(record.service));
        // Without a service beside it, a namespace is that of something which the record mentions.
        let namespace = if name == 0 { Namespace::default() } else { record.namespace };
        let service = self.services.number((name, namespace.map(|name| self.names.name(name))));
        let error_type = self.names.name(error_type::of(record).unwrap_or_default());
        let outgoing =
            matches!(record.kind, Kind::Span(Span { role: Role::Client | Role::Producer, .. }));
        let number = self.keys.number(Key { shape, service, error_type, signal, level, outgoing });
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
        let variant =
            self.count(record, Occurrences::one(time, Pointer { file: 1, line, item, check }));

        let (span, parent, own) = match record.kind {
            Kind::Span(span) => (span, short(span.parent), short(record.span)),
            _ => (Span::default(), short(record.span), 0),
        };
        // A server span's peer is its caller, not a callee.
        let called =
            if matches!(span.role, Role::Server | Role::Consumer) { "" } else { span.peer };
        let (instance, address) = (self.names.name(record.instance), self.names.name(called));
        let TraceId(trace) = record.trace.unwrap_or(TraceId(0));
        self.rows.push(Row {
            time,
            extent: Row::extent(offset, record.raw),
            line,
            item,
            bits: check | if record.level >= Level::Error { Row::FAILED } else { 0 },
            stream: self.streams.number(StreamKey {
                variant,
                file: 0,
                instance,
                address,
                role: span.role,
            }),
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
