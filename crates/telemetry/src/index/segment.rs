//! What one file adds to an index: its summary, and its rows in the order of the file.
//!
//! The cache keeps a segment as it stood at the last mark of its file. What follows the mark may
//! hold a record that is not yet complete, so it is read again, with whatever has been appended.

use std::sync::atomic::AtomicU64;

use serde::{Deserialize, Serialize};

use super::part::Part;
use super::row::Row;
use super::summary::Summary;
use super::table::{Layout, Table, Writer};
use crate::cache::{Address, Cache, Draft};
use crate::read::{Dialect, Input, Mark, ReadError};
use cairn_core::catalog::Fingerprint;

/// Saving a segment copies its rows, so it waits until the file has grown by this part of its size.
const GROWTH_TO_SAVE: u64 = 32;
const MEMORY_BYTES: usize = 8 << 20;

pub struct Segment {
    pub summary: Summary,
    pub rows: Vec<Table<Row>>,
    pub outcome: Result<Dialect, ReadError>,
    /// The stored bytes that were parsed, and not taken from the cache.
    pub bytes_read: u64,
}

#[derive(Serialize, Deserialize)]
struct Saved<S> {
    fingerprint: Fingerprint,
    /// The file's date, which may have completed its times.
    written: i64,
    day_and_zone: (i64, i32),
    /// Without one it is of the whole file, which cannot be read from the middle.
    mark: Option<Mark>,
    summary: S,
    rows: Layout,
}

impl Segment {
    pub fn read(input: &Input, cache: &Cache) -> Self {
        let names = ("segment", &input.service, &input.instance, &input.namespace);
        let address = input.file_path().and_then(|_| cache.address_of(input, &names));
        let (mut summary, mut rows, mut start) = (Summary::default(), Vec::new(), None);
        let mut is_worth_saving = true;
        if let Some((saved, store)) = address.as_ref().and_then(|at| cache.open::<Saved<_>>(at))
            && saved.is_start_of(input)
            && let Some(table) = Table::open(&store, saved.rows)
        {
            (summary, rows, start) = (saved.summary, vec![table], saved.mark);
            if start.is_none() {
                return Self { summary, rows, outcome: input.dialect(), bytes_read: 0 };
            }
            let enough = saved.fingerprint.len + saved.fingerprint.len / GROWTH_TO_SAVE;
            is_worth_saving = input.fingerprint().is_some_and(|now| now.len > enough);
        }

        let mut entry =
            address.filter(|_| is_worth_saving).and_then(|at| Some((at, cache.draft()?)));
        let scratch = || Writer::new(cache.scratch(MEMORY_BYTES));
        let mut writer =
            entry.as_ref().map_or_else(scratch, |(_, draft)| Writer::new(draft.store.clone()));
        if let Some(earlier) = rows.pop_if(|_| entry.is_some()) {
            earlier.scan().for_each(|row| writer.push(row));
            if earlier.is_damaged() {
                return Self::read(input, &Cache::default());
            }
        }
        let (mut mark, progress) = (start, AtomicU64::new(0));
        let outcome = input.read_from(start, &progress, Part::default, |part, next| {
            if let Some(entry) = entry.take_if(|_| mark.is_some() && next.is_none()) {
                let settled = std::mem::replace(&mut writer, scratch()).finish();
                save(cache, entry, input, mark, (&summary, &settled));
                rows.push(settled);
            }
            mark = next;
            summary.add_part(part, input, |row| writer.push(row));
        });
        let last = writer.finish();
        if let Some(entry) = entry.filter(|_| outcome.is_ok()) {
            save(cache, entry, input, mark, (&summary, &last));
        }
        rows.push(last);
        Self { summary, rows, outcome, bytes_read: progress.into_inner() }
    }
}

impl Saved<Summary> {
    fn is_start_of(&self, input: &Input) -> bool {
        let calendar = input.calendar();
        let is_unchanged =
            input.fingerprint() == Some(self.fingerprint) && calendar.written.0 == self.written;
        calendar.day_and_zone() == self.day_and_zone
            && (is_unchanged || self.mark.is_some() && input.starts_with(self.fingerprint))
    }
}

fn save(
    cache: &Cache,
    (address, draft): (Address, Draft),
    input: &Input,
    mark: Option<Mark>,
    (summary, rows): (&Summary, &Table<Row>),
) {
    let calendar = input.calendar();
    let (written, day_and_zone) = (calendar.written.0, calendar.day_and_zone());
    if let Some((fingerprint, rows)) = input.fingerprint().zip(rows.layout()) {
        let saved = Saved { fingerprint, written, day_and_zone, mark, summary, rows };
        cache.publish(draft, &address, &saved);
    }
}
