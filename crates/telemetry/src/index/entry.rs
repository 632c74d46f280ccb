//! Cheap handles on what the index holds: a record, a run of records, a trace.

use std::ops::Range;

use super::row::{NONE, Row, Stream, UNTIMED};
use super::{Index, Pointer, ServiceId, Template};
use crate::record::{Role, TraceId};
use cairn_core::facts::Signal;
use cairn_core::time::{Nanos, TimeRange};

/// One indexed record: a log entry, a span or an event.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    index: &'a Index,
    number: u32,
}

impl<'a> Entry<'a> {
    pub(super) fn new(index: &'a Index, number: u32) -> Self {
        Self { index, number }
    }

    pub(super) fn row(self) -> &'a Row {
        &self.index.rows[self.number as usize]
    }

    pub(super) fn stream(self) -> &'a Stream {
        &self.index.streams[self.row().stream as usize]
    }

    /// For a span, its start.
    pub fn time(self) -> Option<Nanos> {
        Some(self.row().time).filter(|&time| time != UNTIMED).map(Nanos)
    }

    /// A record with no time is only in the period that has no bounds.
    pub fn is_in(self, period: TimeRange) -> bool {
        period.contains(self.time().unwrap_or(TimeRange::ALL.from))
    }

    pub fn template(self) -> &'a Template {
        self.index.template(self.stream().template)
    }

    pub fn service(self) -> ServiceId {
        self.stream().service
    }

    pub fn pointer(self) -> Pointer {
        let file = self.stream().file;
        self.row().pointer(self.index.sources[file as usize].input.number.unwrap_or(file))
    }

    /// Sorts records by time, and those of one instant as their files do.
    pub fn order(self) -> impl Ord + use<> {
        (self.row().time, self.row().pointer(self.stream().file))
    }

    /// The name of the error that it reports: `ConnectException`, `OOMKilled`.
    pub fn error_type(self) -> Option<&'a str> {
        Some(&*self.index.names[self.stream().error_type as usize]).filter(|name| !name.is_empty())
    }

    /// How many of its source's records it stands for: 1, unless it is part of a sample.
    #[inline]
    pub fn weight(self) -> f64 {
        self.index.weight_of(self)
    }

    pub fn is_span(self) -> bool {
        self.stream().signal == Signal::Traces
    }

    /// A span that failed, or a log entry or event of the level `Error` or worse.
    pub fn failed(self) -> bool {
        self.row().is(Row::FAILED)
    }

    /// A span's duration in milliseconds; 0 for other records.
    pub fn millis(self) -> f64 {
        self.row().millis.into()
    }

    /// The part of a span's duration that none of its children covers.
    pub fn self_millis(self) -> f64 {
        f32::from_bits(self.row().own).into()
    }

    pub fn role(self) -> Role {
        self.stream().role
    }

    /// The service that a span says it called.
    pub fn peer(self) -> Option<ServiceId> {
        self.stream().peer
    }

    pub fn trace(self) -> Option<Trace<'a>> {
        Some(self.row().trace).filter(|&trace| trace != NONE).map(|n| Trace::new(self.index, n))
    }

    /// A span's parent, or the span in which a log entry was written. Parents never form a cycle.
    pub fn parent(self) -> Option<Self> {
        Some(self.row().parent).filter(|&row| row != NONE).map(|row| Self::new(self.index, row))
    }

    /// The span by which a request enters its service: a root, or the child of another service.
    pub fn is_entry_span(self) -> bool {
        self.is_span() && (self.row().parent == NONE || self.row().is(Row::CALLED))
    }

    /// The spans and log entries directly inside a span, in time order.
    pub fn inside(self) -> impl Iterator<Item = Self> + use<'a> {
        self.trace().into_iter().flat_map(move |trace| trace.under(self.number))
    }

    /// A span's child spans, in time order.
    pub fn children(self) -> impl Iterator<Item = Self> + use<'a> {
        self.inside().filter(|entry| entry.is_span())
    }
}

/// Records of one template, in time order. `len`, `nth` and `next_back` take constant time.
#[derive(Clone)]
pub struct Entries<'a> {
    index: &'a Index,
    rows: Range<u32>,
}

impl<'a> Entries<'a> {
    pub(super) fn new(index: &'a Index, rows: Range<u32>) -> Self {
        Self { index, rows }
    }

    pub fn within(&self, period: TimeRange) -> Self {
        if period == TimeRange::ALL {
            return self.clone();
        }
        let rows = self.index.slice(&self.rows);
        let start = rows.partition_point(|row| row.time < period.from.0) as u32;
        let end = rows.partition_point(|row| row.time <= period.to.0) as u32;
        Self::new(self.index, self.rows.start + start..self.rows.start + end.max(start))
    }

    pub(super) fn is_weighted(&self) -> bool {
        self.index.is_weighted()
    }

    pub fn since(&self, from: Nanos) -> Self {
        let start = self.index.slice(&self.rows).partition_point(|row| row.time < from.0);
        Self::new(self.index, self.rows.start + start as u32..self.rows.end)
    }

    /// Without the records that have no time.
    pub fn timed(&self) -> Self {
        match self.get(0).map(Entry::time) {
            Some(None) => self.since(Nanos(UNTIMED + 1)),
            _ => self.clone(),
        }
    }

    pub fn get(&self, position: usize) -> Option<Entry<'a>> {
        self.clone().nth(position)
    }

    /// From the first time to the last.
    pub fn period(&self) -> Option<TimeRange> {
        let timed = self.timed();
        Some(TimeRange { from: timed.get(0)?.time()?, to: timed.clone().next_back()?.time()? })
    }
}

impl<'a> Iterator for Entries<'a> {
    type Item = Entry<'a>;

    fn next(&mut self) -> Option<Entry<'a>> {
        self.rows.next().map(|row| Entry::new(self.index, row))
    }

    fn nth(&mut self, position: usize) -> Option<Entry<'a>> {
        self.rows.nth(position).map(|row| Entry::new(self.index, row))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.rows.size_hint()
    }
}

impl DoubleEndedIterator for Entries<'_> {
    fn next_back(&mut self) -> Option<Self::Item> {
        self.rows.next_back().map(|row| Entry::new(self.index, row))
    }
}

impl ExactSizeIterator for Entries<'_> {}

/// The spans and log entries that share a trace id.
#[derive(Clone, Copy)]
pub struct Trace<'a> {
    index: &'a Index,
    number: u32,
}

impl<'a> Trace<'a> {
    pub(super) fn new(index: &'a Index, number: u32) -> Self {
        Self { index, number }
    }

    pub fn id(self) -> TraceId {
        self.index.trace_ids[self.number as usize]
    }

    /// The id as its source writes it: 32 hex digits, or 16 for a short one.
    pub fn name(self) -> String {
        let TraceId(id) = self.id();
        if id >> 64 == 0 { format!("{id:016x}") } else { format!("{id:032x}") }
    }

    /// Every span and log entry, in no useful order.
    pub fn entries(self) -> impl ExactSizeIterator<Item = Entry<'a>> + use<'a> {
        self.rows().iter().map(move |&row| Entry::new(self.index, row))
    }

    /// The spans and log entries that lie in no known span, in time order.
    pub fn top(self) -> impl Iterator<Item = Entry<'a>> + use<'a> {
        self.under(NONE)
    }

    fn under(self, parent: u32) -> impl Iterator<Item = Entry<'a>> + use<'a> {
        let parent_of = move |row: u32| self.index.rows[row as usize].parent;
        let start = self.rows().partition_point(|&row| parent_of(row) < parent);
        let rows = self.rows()[start..].iter().take_while(move |&&row| parent_of(row) == parent);
        rows.map(move |&row| Entry::new(self.index, row))
    }

    fn rows(self) -> &'a [u32] {
        let start = |trace: u32| self.index.trace_starts[trace as usize] as usize;
        &self.index.by_trace[start(self.number)..start(self.number + 1)]
    }
}
