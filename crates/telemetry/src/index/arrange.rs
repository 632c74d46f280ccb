//! Puts the rows in the two orders in which they are read: by trace, and by template and time.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Index;
use super::link::{Linker, Links};
use super::row::{Row, Stream};
use super::sort::{SortKey, Sorter};
use super::table::{Table, Writer};
use crate::cache::{Cache, Store};

const MEMORY_BYTES: usize = 16 << 20;

/// The rows of the files so far, until all templates are known.
pub struct Unsorted {
    traced: Sorter<fn(&Row) -> SortKey>,
    others: Writer<Row>,
}

impl Unsorted {
    pub fn new(cache: &Cache) -> Self {
        let by_trace: fn(&Row) -> SortKey = |row| (row.trace_id().0, 0);
        let others = Writer::new(cache.scratch(MEMORY_BYTES));
        Self { traced: Sorter::new(cache, by_trace), others }
    }

    #[inline]
    pub fn push(&mut self, row: Row) {
        if row.is_traced() { self.traced.push(row) } else { self.others.push(row) }
    }
}

/// What is in memory of each page, so that a search reads only the pages that can hold its answer.
#[derive(Default, Serialize, Deserialize)]
pub struct Rollups {
    /// The first time in each page of times.
    pub first_times: Vec<i64>,
    /// The lowest and highest line in each page of rows.
    pub lines: Vec<(u32, u32)>,
}

impl Rollups {
    fn add(&mut self, position: usize, row: &Row) {
        if position.is_multiple_of(Table::<i64>::PAGE) {
            self.first_times.push(row.time);
        }
        match self.lines.get_mut(position / Table::<Row>::PAGE) {
            Some((low, high)) => (*low, *high) = (row.line.min(*low), row.line.max(*high)),
            None => self.lines.push((row.line, row.line)),
        }
    }
}

/// By template, then time, and then as the sources have them.
#[inline]
pub fn by_template(streams: &[Stream], row: &Row) -> SortKey {
    let Stream { template, file, .. } = streams[row.stream as usize];
    let time = row.time.abs_diff(i64::MIN);
    let high = (template.position() as u128) << 96 | u128::from(time) << 32 | u128::from(file);
    (high, u64::from(row.line) << 32 | u64::from(row.item))
}

impl Index {
    pub(super) fn arrange(&mut self, rows: Unsorted, cache: &Cache, store: &Arc<Store>) -> Links {
        let (streams, mut traced) = (&self.streams.clone(), Writer::new(store.clone()));
        let mut sorter = Sorter::new(cache, |row: &Row| by_template(streams, row));
        let others = rows.others.finish();
        others.scan().for_each(|row| sorter.push(row));
        let mut is_sound = !others.is_damaged();
        drop(others);

        let (mut linker, mut trace) = (Linker::new(streams), Vec::<Row>::new());
        let mut end_trace = |trace: &mut Vec<Row>| {
            linker.link(trace, traced.len() as u32, |row| {
                traced.push(row);
                sorter.push(row);
            });
            trace.clear();
        };
        is_sound &= rows.traced.drain(|rows| {
            for &row in rows {
                if trace.last().is_some_and(|last| last.trace != row.trace) {
                    end_trace(&mut trace);
                }
                trace.push(row);
            }
        });
        end_trace(&mut trace);
        let mut links = linker.finish();
        self.traced = traced.finish();

        let (mut rows, mut times) = (Writer::new(store.clone()), Writer::new(store.clone()));
        is_sound &= sorter.drain(|sorted| {
            for row in sorted {
                self.note_row(rows.len(), row);
                links.unanswered[row.stream as usize] |= !row.is(Row::ANSWERED);
                rows.push(*row);
                times.push(row.time);
            }
        });
        (self.rows, self.times) = (rows.finish(), times.finish());
        self.reading.is_damaged |= !is_sound;
        links
    }

    #[inline]
    fn note_row(&mut self, position: usize, row: &Row) {
        let stream = &mut self.streams[row.stream as usize];
        stream.last_time = row.time;
        let template = &mut self.templates[stream.template.position()];
        let start = if template.rows.is_empty() { position as u32 } else { template.rows.start };
        template.rows = start..position as u32 + 1;
        template.failed += u64::from(row.is(Row::FAILED));
        self.rollups.add(position, row);
    }
}
