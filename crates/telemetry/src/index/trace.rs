//! The spans and log entries that share a trace id.

use std::ops::Range;

use super::calls::Call;
use super::row::{NONE, Row};
use super::{Entry, Index};
use crate::record::TraceId;

/// Most traces lie within this many rows of any of their own.
const USUAL_REACH: usize = 32;

#[derive(Clone, Copy)]
pub struct Trace<'a> {
    index: &'a Index,
    id: TraceId,
    /// The position of one of its rows.
    member: usize,
}

impl<'a> Trace<'a> {
    pub(super) fn of(index: &'a Index, member: &Row) -> Self {
        Self { index, id: member.trace_id(), member: member.position as usize }
    }

    pub fn id(self) -> TraceId {
        self.id
    }

    /// The id as its source writes it: 32 hex digits, or 16 for a short one.
    pub fn name(self) -> String {
        let TraceId(id) = self.id();
        if id >> 64 == 0 { format!("{id:016x}") } else { format!("{id:032x}") }
    }

    /// Every span and log entry, in no useful order.
    pub fn entries(self) -> impl ExactSizeIterator<Item = Entry<'a>> + use<'a> {
        self.index.traced_entries(self.rows())
    }

    /// The spans and log entries that lie in no known span, in time order.
    pub fn top(self) -> impl Iterator<Item = Entry<'a>> + use<'a> {
        self.under(NONE)
    }

    pub(super) fn under(self, parent: u32) -> impl Iterator<Item = Entry<'a>> + use<'a> {
        let (table, rows) = (&self.index.traced, self.rows());
        let start = table.partition_point(rows.clone(), |row| rank(row.parent) < rank(parent));
        let end = table.partition_point(start..rows.end, |row| row.parent == parent);
        self.index.traced_entries(start..end)
    }

    fn rows(self) -> Range<usize> {
        let (table, mut reach) = (&self.index.traced, USUAL_REACH);
        let is_outside = |position: usize| table.get(position).trace_id() != self.id;
        loop {
            let (from, to) =
                (self.member.saturating_sub(reach), table.len().min(self.member + reach));
            if (from == 0 || is_outside(from)) && (to == table.len() || is_outside(to)) {
                let start = table.partition_point(from..to, |row| row.trace_id() < self.id);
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
    /// In the order of their ids.
    pub fn traces(&self) -> impl ExactSizeIterator<Item = Trace<'_>> {
        let mut rows = self.traced.range(0..self.traced.len());
        let mut last = Trace { index: self, id: TraceId(0), member: 0 };
        (0..self.trace_count).map(move |_| {
            if let Some((_, row)) = rows.find(|(_, row)| row.trace_id() != last.id) {
                last = Trace::of(self, &row);
            }
            last
        })
    }

    pub fn trace(&self, id: TraceId) -> Option<Trace<'_>> {
        let all = 0..self.traced.len();
        let start = self.traced.partition_point(all.clone(), |row| row.trace_id() < id);
        let first = all.contains(&start).then(|| self.traced.get(start))?;
        (first.trace_id() == id).then(|| Trace::of(self, &first))
    }

    /// Visits every trace. On a large index this is many times faster than following parents and
    /// children from one record to the next.
    pub fn for_each_trace<'a>(&'a self, mut visit: impl FnMut(&Tree<'a>)) {
        let mut tree = Tree::default();
        for (position, row) in self.traced.scan().enumerate() {
            if tree.entries.last().is_some_and(|last| last.row().trace != row.trace) {
                visit(&tree);
                tree.entries.clear();
            }
            tree.entries.push(Entry::traced(self, (position, row)));
        }
        if !tree.entries.is_empty() {
            visit(&tree);
        }
    }

    /// One for each trace, and one for each call in it that another service answered.
    pub fn requests(&self) -> usize {
        self.request_count
    }

    fn traced_entries(&self, rows: Range<usize>) -> impl ExactSizeIterator<Item = Entry<'_>> {
        self.traced.range(rows).map(move |row| Entry::traced(self, row))
    }
}
