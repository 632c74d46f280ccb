//! The spans and log entries that share a trace id.

use std::ops::{Range, RangeInclusive};

use bytemuck::{Pod, Zeroable};

use super::calls::Call;
use super::row::{NONE, Row, trace_id};
use super::segment::Segment;
use super::{Entry, Index};
use crate::record::TraceId;

/// Most traces lie within this many rows of any of their own.
const USUAL_REACH: usize = 32;

/// Where a trace starts among the traced rows of a segment.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed(4))]
pub struct Listing {
    pub trace: [u64; 2],
    pub position: u32,
}

impl Listing {
    pub fn id(&self) -> TraceId {
        trace_id(self.trace)
    }
}

#[derive(Clone, Copy)]
pub struct Trace<'a> {
    index: &'a Index,
    /// One of those that hold it. Each has all of it, unless it was too large for that.
    segment: &'a Segment,
    id: TraceId,
    /// The position of one of its rows.
    member: usize,
}

impl<'a> Trace<'a> {
    pub(super) fn of(index: &'a Index, segment: &'a Segment, member: &Row) -> Self {
        Self { index, segment, id: member.trace_id(), member: member.position as usize }
    }

    pub fn id(self) -> TraceId {
        self.id
    }

    /// Otherwise it was too large to link whole, and this is one piece of it.
    pub fn is_whole(self) -> bool {
        self.index.traces_within(self.id..=self.id).nth(1).is_none()
    }

    /// The id as its source writes it: 32 hex digits, or 16 for a short one.
    pub fn name(self) -> String {
        let TraceId(id) = self.id();
        if id >> 64 == 0 { format!("{id:016x}") } else { format!("{id:032x}") }
    }

    /// Every span and log entry, in no useful order.
    pub fn entries(self) -> impl Iterator<Item = Entry<'a>> + use<'a> {
        self.entries_at(self.rows())
    }

    fn entries_at(self, rows: Range<usize>) -> impl Iterator<Item = Entry<'a>> + use<'a> {
        self.segment.traced.range(rows).map(move |row| Entry::traced(self.index, self.segment, row))
    }

    /// The spans and log entries that lie in no known span, in time order.
    pub fn top(self) -> impl Iterator<Item = Entry<'a>> + use<'a> {
        self.under(NONE)
    }

    pub(super) fn under(self, parent: u32) -> impl Iterator<Item = Entry<'a>> + use<'a> {
        let (table, rows) = (&self.segment.traced, self.rows());
        let start = table.partition_point(rows.clone(), |row| rank(row.parent) < rank(parent));
        let end = table.partition_point(start..rows.end, |row| row.parent == parent);
        self.entries_at(start..end)
    }

    fn rows(self) -> Range<usize> {
        let (table, mut reach) = (&self.segment.traced, USUAL_REACH);
        let is_outside = |position: usize| table.get(position).trace_id() != self.id;
        loop {
            let (from, to) =
                (self.member.saturating_sub(reach), table.len().min(self.member + reach));
            if (from == 0 || is_outside(from)) && (to == table.len() || is_outside(to)) {
                let start =
                    table.partition_point(from..self.member, |row| row.trace_id() != self.id);
                return start..table.partition_point(start..to, |row| row.trace_id() == self.id);
            }
            reach *= 8;
        }
    }
}

/// Rows lie in the order of this of their parent, in which none comes first.
fn rank(parent: u32) -> u32 {
    parent.wrapping_add(1)
}

/// One trace in memory. Its records are known by their positions in [`Tree::entries`].
#[derive(Default)]
pub struct Tree<'a> {
    entries: Vec<Entry<'a>>,
}

impl<'a> Tree<'a> {
    #[inline]
    pub fn entries(&self) -> &[Entry<'a>] {
        &self.entries
    }

    /// As [`Trace::top`].
    pub fn top(&self) -> Range<usize> {
        self.under(NONE)
    }

    /// As [`Entry::inside`].
    #[inline]
    pub fn inside(&self, span: usize) -> Range<usize> {
        self.under(self.entries[span].row().position)
    }

    /// As [`Entry::incoming`].
    #[inline]
    pub fn incoming(&self, span: usize) -> Option<Call<'a>> {
        let (span, first) = (&self.entries[span], self.entries[0].row().position);
        span.called_by(|| self.entries.get(span.row().parent.checked_sub(first)? as usize).copied())
    }

    #[inline]
    fn under(&self, parent: u32) -> Range<usize> {
        let start = self.entries.partition_point(|entry| rank(entry.row().parent) < rank(parent));
        let inside = self.entries[start..].iter().take_while(|entry| entry.row().parent == parent);
        start..start + inside.count()
    }
}

impl Index {
    pub fn traces(&self) -> impl Iterator<Item = Trace<'_>> {
        self.traces_within(TraceId(0)..=TraceId(u128::MAX))
    }

    /// Segment by segment, and within each in the order of their ids.
    pub fn traces_within(&self, ids: RangeInclusive<TraceId>) -> impl Iterator<Item = Trace<'_>> {
        let (least, most) = ids.into_inner();
        self.segments.iter().flat_map(move |segment| {
            let (directory, end) = (&segment.directory, segment.directory.len());
            let start = directory.partition_point(0..end, |listing| listing.id() < least);
            let found = directory.range(start..end).take_while(move |listing| listing.id() <= most);
            found.map(move |listing| Trace {
                index: self,
                segment,
                id: listing.id(),
                member: listing.position as usize,
            })
        })
    }

    pub fn trace(&self, id: TraceId) -> Option<Trace<'_>> {
        self.traces_within(id..=id).next()
    }

    /// Visits every trace of a segment. This is many times faster than following parents and
    /// children from one record to the next.
    pub(super) fn for_each_trace<'a>(
        &'a self,
        segment: &'a Segment,
        mut visit: impl FnMut(&Tree<'a>),
    ) {
        let mut tree = Tree::default();
        segment.traced.scan(0..segment.traced.len()).filter(Row::is_traced).for_each(|row| {
            if tree.entries.last().is_some_and(|last| last.row().trace != row.trace) {
                visit(&tree);
                tree.entries.clear();
            }
            tree.entries.push(Entry::traced(self, segment, row));
        });
        if !tree.entries.is_empty() {
            visit(&tree);
        }
    }
}
