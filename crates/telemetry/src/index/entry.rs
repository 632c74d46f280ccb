//! Cheap handles on what the index holds: a record, and a run of records.

use std::ops::Range;

use super::row::{NONE, Row, Stream, UNTIMED};
use super::table::{Cursor, Table};
use super::{Index, Pointer, ServiceId, Template, Trace};
use crate::record::Role;
use cairn_core::facts::Signal;
use cairn_core::time::{Nanos, TimeRange};

/// One indexed record: a log entry, a span or an event. It holds a copy of its row, so of very many
/// keep an [`EntryId`] each.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    index: &'a Index,
    row: Row,
    id: EntryId,
}

/// What [`Index::entry`] turns into an entry again. One record may have two.
#[derive(Debug, Clone, Copy)]
pub struct EntryId(u32);

impl Index {
    pub fn entry(&self, EntryId(id): EntryId) -> Entry<'_> {
        match (id as usize).checked_sub(self.rows.len()) {
            Some(position) => Entry::traced(self, (position, self.traced.get(position))),
            None => Entry::new(self, (id as usize, self.rows.get(id as usize))),
        }
    }
}

impl<'a> Entry<'a> {
    #[inline]
    pub(super) fn new(index: &'a Index, (position, row): (usize, Row)) -> Self {
        Self { index, row, id: EntryId(position as u32) }
    }

    #[inline]
    pub(super) fn traced(index: &'a Index, (position, row): (usize, Row)) -> Self {
        Self::new(index, (index.rows.len() + position, row))
    }

    #[inline]
    pub(super) fn row(&self) -> &Row {
        &self.row
    }

    #[inline]
    pub(super) fn stream(&self) -> &'a Stream {
        &self.index.streams[self.row.stream as usize]
    }

    pub fn id(self) -> EntryId {
        self.id
    }

    /// For a span, its start.
    #[inline]
    pub fn time(self) -> Option<Nanos> {
        Some(self.row().time).filter(|&time| time != UNTIMED).map(Nanos)
    }

    /// A record with no time is only in the period that has no bounds.
    #[inline]
    pub fn is_in(self, period: TimeRange) -> bool {
        period.contains(self.time().unwrap_or(TimeRange::ALL.from))
    }

    #[inline]
    pub fn template(self) -> &'a Template {
        self.index.template(self.stream().template)
    }

    #[inline]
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

    /// Sorts records about as they were read, as one number.
    #[inline]
    pub fn reading_order(self) -> u64 {
        let (file, item) = (self.stream().file.min(0xfff), self.row.item.min(0xf_ffff));
        u64::from(file) << 52 | u64::from(self.row.line) << 20 | u64::from(item)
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

    #[inline]
    pub fn is_span(self) -> bool {
        self.stream().signal == Signal::Traces
    }

    /// A span that failed, or a log entry or event of the level `Error` or worse.
    #[inline]
    pub fn failed(self) -> bool {
        self.row().is(Row::FAILED)
    }

    /// A span's duration in milliseconds; 0 for other records.
    #[inline]
    pub fn millis(self) -> f64 {
        self.row().millis.into()
    }

    /// The part of a span's duration that none of its children covers.
    #[inline]
    pub fn self_millis(self) -> f64 {
        f32::from_bits(self.row().own).into()
    }

    #[inline]
    pub fn role(self) -> Role {
        self.stream().role
    }

    /// The service that a span says it called.
    #[inline]
    pub fn peer(self) -> Option<ServiceId> {
        self.stream().peer
    }

    pub fn trace(self) -> Option<Trace<'a>> {
        self.row.is_traced().then(|| Trace::of(self.index, &self.row))
    }

    /// A span's parent, or the span in which a log entry was written. Parents never form a cycle.
    pub fn parent(self) -> Option<Self> {
        let position = self.row.parent as usize;
        self.has_parent()
            .then(|| Self::traced(self.index, (position, self.index.traced.get(position))))
    }

    #[inline]
    pub fn has_parent(self) -> bool {
        self.row.is_traced() && self.row.parent != NONE
    }

    /// The span by which a request enters its service: a root, or the child of another service.
    #[inline]
    pub fn is_entry_span(self) -> bool {
        self.is_span() && (!self.has_parent() || self.row().is(Row::CALLED))
    }

    /// The spans and log entries directly inside a span, in time order.
    pub fn inside(self) -> impl Iterator<Item = Self> + use<'a> {
        self.trace().into_iter().flat_map(move |trace| trace.under(self.row.position))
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
    rows: Cursor<'a, Row>,
}

impl<'a> Entries<'a> {
    pub(super) fn new(index: &'a Index, rows: Range<usize>) -> Self {
        Self { index, rows: index.rows.range(rows) }
    }

    pub fn within(&self, period: TimeRange) -> Self {
        if period == TimeRange::ALL {
            return self.clone();
        }
        let start = self.first_that_is_not(|time| time < period.from.0);
        Self::new(self.index, start..self.first_that_is_not(|time| time <= period.to.0).max(start))
    }

    pub(super) fn is_weighted(&self) -> bool {
        self.index.is_weighted()
    }

    pub fn since(&self, from: Nanos) -> Self {
        Self::new(self.index, self.first_that_is_not(|time| time < from.0)..self.rows.positions.end)
    }

    /// The rollups give the page, so that only one is read.
    fn first_that_is_not(&self, is_early: impl Fn(i64) -> bool) -> usize {
        const PAGE: usize = Table::<i64>::PAGE;
        let Range { start, end } = self.rows.positions;
        let pages = start.div_ceil(PAGE)..end.div_ceil(PAGE);
        let first_times = &self.index.rollups.first_times[pages.clone()];
        let boundary = (pages.start + first_times.partition_point(|&time| is_early(time))) * PAGE;
        let page = boundary.saturating_sub(PAGE).max(start)..boundary.min(end);
        self.index.times.partition_point(page, |&time| is_early(time))
    }

    /// Without the records that have no time.
    pub fn timed(&self) -> Self {
        self.since(Nanos(UNTIMED + 1))
    }

    /// The times of the records that have one. It reads far less than the entries would.
    pub fn times(&self) -> Instants<'a> {
        Instants(self.index.times.range(self.timed().rows.positions))
    }

    pub fn get(&self, position: usize) -> Option<Entry<'a>> {
        self.clone().nth(position)
    }

    /// From the first time to the last.
    pub fn period(&self) -> Option<TimeRange> {
        let mut times = self.times();
        let from = times.next()?;
        Some(TimeRange { from, to: times.next_back().unwrap_or(from) })
    }
}

impl<'a> Iterator for Entries<'a> {
    type Item = Entry<'a>;

    #[inline]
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

/// In order. `len`, `nth` and `next_back` take constant time.
pub struct Instants<'a>(Cursor<'a, i64>);

impl Iterator for Instants<'_> {
    type Item = Nanos;

    #[inline]
    fn next(&mut self) -> Option<Nanos> {
        self.0.next().map(|(_, time)| Nanos(time))
    }

    #[inline]
    fn nth(&mut self, position: usize) -> Option<Nanos> {
        self.0.nth(position).map(|(_, time)| Nanos(time))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.size_hint()
    }
}

impl DoubleEndedIterator for Instants<'_> {
    fn next_back(&mut self) -> Option<Nanos> {
        self.0.next_back().map(|(_, time)| Nanos(time))
    }
}

impl ExactSizeIterator for Instants<'_> {}
