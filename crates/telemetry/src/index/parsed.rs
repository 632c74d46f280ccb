//! What one file adds to an index: its summary and its rows.
//!
//! The cache keeps them as they stood at the last mark of the file. What follows the mark may hold
//! a record that is not yet complete, so it is read again, with whatever has been appended.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use serde::{Deserialize, Serialize};

use super::part::Part;
use super::spool::{SavedSpool, Spool, Spooler};
use super::summary::Summary;
use crate::cache::{Address, Cache, Draft, Store};
use crate::read::{Dialect, Input, Mark, ReadError};
use cairn_core::catalog::Fingerprint;

/// Saving copies the rows, so it waits until the file has grown by this part of its size.
const GROWTH_TO_SAVE: u64 = 32;

pub struct Parsed {
    pub summary: Summary,
    pub spools: Vec<Spool>,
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
    spool: SavedSpool,
}

impl Parsed {
    /// The rows that the cache does not keep go to `scratch`.
    pub fn read(input: &Input, cache: &Cache, scratch: &Arc<Store>) -> Self {
        let names = ("file", &input.service, &input.instance, &input.namespace);
        let address = input.file_path().and_then(|_| cache.address_of(input, &names));
        let (mut summary, mut spools, mut start) = (Summary::default(), Vec::new(), None);
        let mut is_worth_saving = true;
        if let Some((saved, store)) = address.as_ref().and_then(|at| cache.open::<Saved<_>>(at))
            && saved.is_start_of(input)
            && let Some(spool) = Spool::open(&store, saved.spool)
        {
            (summary, spools, start) = (saved.summary, vec![spool], saved.mark);
            if start.is_none() {
                return Self { summary, spools, outcome: input.dialect(), bytes_read: 0 };
            }
            let enough = saved.fingerprint.len + saved.fingerprint.len / GROWTH_TO_SAVE;
            is_worth_saving = input.fingerprint().is_some_and(|now| now.len > enough);
        }

        let mut entry =
            address.filter(|_| is_worth_saving).and_then(|at| Some((at, cache.draft()?)));
        let store = entry.as_ref().map_or(scratch, |(_, draft)| &draft.store);
        let mut spooler = Spooler::new(store);
        if let Some(earlier) = spools.pop_if(|_| entry.is_some()) {
            spooler = Spooler::continuing(store, &earlier);
            if earlier.rows.is_damaged() {
                return Self::read(input, &Cache::default(), scratch);
            }
        }
        let (mut mark, progress) = (start, AtomicU64::new(0));
        let outcome = input.read_from(start, &progress, Part::default, |part, next| {
            if let Some(entry) = entry.take_if(|_| mark.is_some() && next.is_none()) {
                let settled = std::mem::replace(&mut spooler, Spooler::new(scratch)).finish();
                save(cache, entry, input, mark, (&summary, &settled));
                spools.push(settled);
            }
            mark = next;
            spooler.add(summary.add_part(part, input));
        });
        let last = spooler.finish();
        if let Some(entry) = entry.filter(|_| outcome.is_ok()) {
            save(cache, entry, input, mark, (&summary, &last));
        }
        spools.push(last);
        Self { summary, spools, outcome, bytes_read: progress.into_inner() }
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
    (summary, spool): (&Summary, &Spool),
) {
    let calendar = input.calendar();
    let (written, day_and_zone) = (calendar.written.0, calendar.day_and_zone());
    if let Some((fingerprint, spool)) = input.fingerprint().zip(spool.saved()) {
        let saved = Saved { fingerprint, written, day_and_zone, mark, summary, spool };
        cache.publish(draft, &address, &saved);
    }
}
