//! The records of one stretch of time: the unit in which an index is built, kept and used again.
//!
//! A segment numbers its streams by itself, and knows templates and services only as groups of
//! streams. So it stays valid while other files grow, unless its streams are grouped anew.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::link::Links;
use super::numbering::Numbering;
use super::row::{Row, Stream};
use super::table::{Layout, Table};
use super::trace::Listing;
use crate::cache::{Address, Cache, Draft, Store};
use cairn_core::time::{Nanos, TimeRange};

/// Each segment that is being worked on takes about 40 MiB.
pub const MOST_THREADS: usize = 4;
/// What no cache keeps goes to a temporary file past this.
const MEMORY_BYTES: usize = 48 << 20;

pub struct Segment {
    /// It stands for the rows.
    pub key: u128,
    /// By template, then time.
    pub rows: Table<Row>,
    /// The time of each row, since much needs nothing else.
    pub times: Table<i64>,
    /// The rows that belong to a trace, with their guests: by trace, then level by level.
    pub traced: Table<Row>,
    /// By id, the traces whose first row is no guest.
    pub directory: Table<Listing>,
    pub rollups: Rollups,
    /// The index's number for each of its streams.
    pub streams: Vec<u32>,
    /// The id of its first row. Those of the traced rows follow the others.
    pub first_id: u32,
}

/// What is known of a segment without reading a row. A stream stands for its template or service.
#[derive(Default, Serialize, Deserialize)]
pub struct Rollups {
    /// The file of each stream among the segment's files, and the stream's number there.
    pub origins: Vec<(u32, u32)>,
    /// See [`grouping`].
    pub grouping: u64,
    pub templates: Vec<TemplateRollup>,
    /// The logs and spans of each service that have a time.
    pub services: Vec<(u32, Activity)>,
    /// Of logs and of spans, the first and last time in each minute.
    pub minutes: [Vec<(i64, i64)>; 2],
    pub last_times: Vec<i64>,
    /// The lowest and highest line in each page of rows.
    pub lines: Vec<(u32, u32)>,
    pub links: Links,
}

#[derive(Serialize, Deserialize)]
pub struct TemplateRollup {
    pub stream: u32,
    pub rows: Range<u32>,
    pub failed: u32,
    pub activity: Activity,
}

/// When some records were written.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Activity {
    pub(super) first: i64,
    pub(super) last: i64,
    longest_gap: u64,
}

impl Activity {
    pub(super) fn at(time: i64) -> Self {
        Self { first: time, last: time, longest_gap: 0 }
    }

    /// `time` is no earlier than those before it.
    #[inline]
    pub(super) fn add(&mut self, time: i64) {
        (self.longest_gap, self.last) = (self.longest_gap.max(time.abs_diff(self.last)), time);
    }

    pub fn period(&self) -> TimeRange {
        TimeRange { from: Nanos(self.first), to: Nanos(self.last) }
    }

    /// The most seconds from one record to the next.
    pub fn longest_gap(&self) -> f64 {
        self.longest_gap as f64 / 1e9
    }
}

/// A hash of all that arranging rows asks about their streams.
pub fn grouping(streams: impl Iterator<Item = Stream>) -> u64 {
    let (mut templates, mut services) = (Numbering::default(), Numbering::default());
    let describe = |Stream { template, service, signal, role, address, .. }: Stream| {
        let kind = (signal as u32) << 8 | (role as u32) << 1 | u32::from(address != 0);
        [templates.number(template), services.number(service), kind]
    };
    xxh3_64(bytemuck::cast_slice(&streams.map(describe).collect::<Vec<_>>()))
}

/// Where the segments of one index are kept.
#[derive(Clone)]
pub struct Shelf {
    pub cache: Cache,
    /// None if the cache is off.
    address: Option<Address>,
    pub scratch: Arc<Store>,
}

impl Default for Shelf {
    fn default() -> Self {
        Self::new(&Cache::default(), &())
    }
}

impl Shelf {
    pub fn new(cache: &Cache, name: &impl Serialize) -> Self {
        let address = Address::new(&("segments", name), &()).filter(|_| cache.is_on());
        Self { cache: cache.clone(), address, scratch: cache.scratch(MEMORY_BYTES) }
    }

    /// A new entry replaces the one in its `place`.
    pub fn address(&self, place: &impl Serialize, content: &impl Serialize) -> Option<Address> {
        self.address.as_ref()?.derived(place, content)
    }

    /// Where to write pages, and the entry that they become part of, if there is to be one.
    pub fn draft(&self) -> (Arc<Store>, Option<Draft>) {
        let draft = self.cache.draft();
        (draft.as_ref().map_or(&self.scratch, |draft| &draft.store).clone(), draft)
    }
}

impl Segment {
    /// The segment at `position`, if the cache has it. It has yet to be given its streams.
    pub fn load(shelf: &Shelf, position: usize, key: u128) -> Option<Self> {
        let ((rollups, [rows, times, traced, directory]), store): ((_, [Layout; 4]), _) =
            shelf.cache.open(&shelf.address(&position, &key)?)?;
        let (rows, times) = (Table::open(&store, rows)?, Table::open(&store, times)?);
        let (traced, directory) = (Table::open(&store, traced)?, Table::open(&store, directory)?);
        Some(Self {
            key,
            rows,
            times,
            traced,
            directory,
            rollups,
            streams: Vec::new(),
            first_id: 0,
        })
    }

    /// Nothing unless the streams with these `numbers` are grouped as its own were.
    pub fn with_streams(self, numbers: Vec<u32>, streams: &[Stream]) -> Option<Self> {
        let now = grouping(numbers.iter().map(|&number| streams[number as usize]));
        (now == self.rollups.grouping).then_some(Self { streams: numbers, ..self })
    }

    pub fn save(&self, shelf: &Shelf, position: usize, draft: Draft) {
        if let Some(address) = shelf.address(&position, &self.key)
            && let [Some(rows), Some(times), Some(traced), Some(directory)] = [
                self.rows.layout(),
                self.times.layout(),
                self.traced.layout(),
                self.directory.layout(),
            ]
        {
            shelf.cache.publish(
                draft,
                &address,
                &(&self.rollups, [rows, times, traced, directory]),
            );
        }
    }
}
