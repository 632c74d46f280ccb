//! Rows as a file gave them, until they are put into segments.
//!
//! They come in batches, one for each chunk of the file, and each batch is in time order. So the
//! rows of any period can be found without reading the others, in whatever order the file is.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::row::Row;
use super::table::{Layout, Table, Writer};
use crate::cache::Store;

/// The time of one row in so many is kept in memory.
pub const SAMPLED: usize = 64;
/// After so many nanoseconds a trace is sighted anew. One row with a wrong time, or none, then
/// does not tie its trace to every segment in between.
const LONGEST_LULL: u64 = 60_000_000_000;

pub struct Spool {
    pub rows: Table<Row>,
    pub sightings: Table<Sighting>,
    pub batches: Vec<Batch>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Batch {
    pub rows: Range<usize>,
    /// Of its first row, and of every [`SAMPLED`]th after it.
    pub times: Vec<i64>,
    pub last_time: i64,
}

/// Rows of one trace that lie close together in one batch.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed(4))]
pub struct Sighting {
    /// The hash of its id.
    pub trace: u64,
    pub first: u32,
    pub last: u32,
    pub count: u32,
}

#[derive(Serialize, Deserialize)]
pub struct SavedSpool {
    rows: Layout,
    sightings: Layout,
    batches: Vec<Batch>,
}

impl Spool {
    pub fn open(store: &Arc<Store>, saved: SavedSpool) -> Option<Self> {
        let (rows, sightings) =
            (Table::open(store, saved.rows)?, Table::open(store, saved.sightings)?);
        Some(Self { rows, sightings, batches: saved.batches })
    }

    /// The same rows, in `scratch` if the entries that stay open would leave none for the segments.
    pub fn set_aside(self, scratch: &Arc<Store>) -> Self {
        let copy = || Spooler::continuing(scratch, &self).finish();
        let copy = self.rows.store().is_one_too_many().then(copy);
        copy.filter(|_| !self.rows.is_damaged()).unwrap_or(self)
    }

    pub fn saved(&self) -> Option<SavedSpool> {
        let (rows, sightings) = (self.rows.layout()?, self.sightings.layout()?);
        Some(SavedSpool { rows, sightings, batches: self.batches.clone() })
    }
}

pub struct Spooler {
    rows: Writer<Row>,
    sightings: Writer<Sighting>,
    batches: Vec<Batch>,
}

impl Spooler {
    pub fn new(store: &Arc<Store>) -> Self {
        let (rows, sightings) = (Writer::new(store.clone()), Writer::new(store.clone()));
        Self { rows, sightings, batches: Vec::new() }
    }

    /// One that starts with a copy of `earlier`.
    pub fn continuing(store: &Arc<Store>, Spool { rows, sightings, batches }: &Spool) -> Self {
        let mut spooler = Self { batches: batches.clone(), ..Self::new(store) };
        rows.scan(0..rows.len()).for_each(|row| spooler.rows.push(row));
        sightings.scan(0..sightings.len()).for_each(|one| spooler.sightings.push(one));
        spooler
    }

    pub fn add(&mut self, mut rows: Vec<Row>) {
        let key = |row: &Row| (row.time, row.line, row.item);
        if !rows.is_sorted_by_key(key) {
            rows.sort_by_key(key);
        }
        let (start, Some(last)) = (self.rows.len(), rows.last()) else { return };
        let times = rows.iter().step_by(SAMPLED).map(|row| row.time).collect();
        self.batches.push(Batch { rows: start..start + rows.len(), times, last_time: last.time });

        let (mut sightings, mut latest) = (Vec::<Sighting>::new(), HashMap::default());
        let (mut first, is_near) = (start as u32, |a: i64, b: i64| a.abs_diff(b) <= LONGEST_LULL);
        for run in rows.chunk_by(|a, b| a.trace == b.trace && is_near(a.time, b.time)) {
            let (count, last) = (run.len() as u32, first + run.len() as u32 - 1);
            if run[0].is_traced() {
                let trace = run[0].trace_hash();
                let earlier = latest.entry(trace).or_insert(usize::MAX);
                match sightings.get_mut(*earlier) {
                    Some(seen) if is_near(rows[seen.last as usize - start].time, run[0].time) => {
                        (seen.last, seen.count) = (last, seen.count + count);
                    }
                    _ => {
                        *earlier = sightings.len();
                        sightings.push(Sighting { trace, first, last, count });
                    }
                }
            }
            first += count;
        }
        sightings.into_iter().for_each(|sighting| self.sightings.push(sighting));
        rows.iter().for_each(|&row| self.rows.push(row));
    }

    pub fn finish(self) -> Spool {
        Spool {
            rows: self.rows.finish(),
            sightings: self.sightings.finish(),
            batches: self.batches,
        }
    }
}
