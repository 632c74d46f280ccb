//! A cheap handle on one record.

use super::row::{NONE, Row, Stream, UNTIMED};
use super::segment::Segment;
use super::{Index, Pointer, ServiceId, Template, Trace};
use crate::record::Role;
use cairn_core::facts::Signal;
use cairn_core::time::{Nanos, TimeRange};

/// One indexed record: a log entry, a span or an event. It holds a copy of its row, so of very many
/// keep an [`EntryId`] each.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    index: &'a Index,
    segment: &'a Segment,
    row: Row,
    id: EntryId,
}

/// What [`Index::entry`] turns into an entry again. One record may have several.
#[derive(Debug, Clone, Copy, Default)]
pub struct EntryId(pub(super) u32);

impl Index {
    pub fn entry(&self, EntryId(id): EntryId) -> Entry<'_> {
        let segment = &self.segments[self.segments.partition_point(|one| one.first_id <= id) - 1];
        let position = (id - segment.first_id) as usize;
        match position.checked_sub(segment.rows.len()) {
            Some(traced) => Entry::traced(self, segment, segment.traced.get(traced)),
            None => Entry::new(self, segment, position, segment.rows.get(position)),
        }
    }
}

impl<'a> Entry<'a> {
    #[inline]
    pub(super) fn new(index: &'a Index, segment: &'a Segment, position: usize, row: Row) -> Self {
        let row = Row { stream: segment.streams[row.stream as usize], ..row };
        Self { index, segment, row, id: EntryId(segment.first_id + position as u32) }
    }

    #[inline]
    pub(super) fn traced(index: &'a Index, segment: &'a Segment, row: Row) -> Self {
        Self::new(index, segment, segment.rows.len() + row.position as usize, row)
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
    pub(super) fn reading_order(&self) -> u64 {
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
        self.row.is_traced().then(|| Trace::of(self.index, self.segment, &self.row))
    }

    /// A span's parent, or the span in which a log entry was written. Parents never form a cycle.
    pub fn parent(self) -> Option<Self> {
        let Self { index, segment, row, .. } = self;
        self.has_parent()
            .then(|| Self::traced(index, segment, segment.traced.get(row.parent as usize)))
    }

    /// The first record of the request that it is part of, if spans tell; or else itself.
    pub fn request(self) -> Self {
        let above = |entry: &Self| Some(entry).filter(|one| !one.is_entry_span())?.parent();
        std::iter::successors(Some(self), above).last().unwrap_or(self)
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
