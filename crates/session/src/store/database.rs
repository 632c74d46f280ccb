//! The events of one session in sled.

use std::fs::File;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::time::{Duration, Instant};

/// sled moves a page above about 128 KiB to a side file that `flush` does not sync, and a page holds
/// up to 17 values and 10 updates. Events are cut into chunks so that no page gets there.
const CHUNK: usize = 4 * 1024;
const CACHE_BYTES: u64 = 8 << 20;
/// sled's own lock can be released slightly after its handle is dropped.
const LOCK_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) struct Database {
    /// Absent only while it closes.
    db: Option<sled::Db>,
    /// On Linux `flush` uses `sync_file_range`, which leaves the file's length and the drive's
    /// cache unsynced. A full sync of the same file closes that gap.
    file: File,
}

impl Drop for Database {
    /// sled panics when its own last sync fails. Everything acknowledged is durable by then, so on
    /// a failing disk the database is leaked, and a panic in that last sync is ignored.
    fn drop(&mut self) {
        let db = self.db.take();
        match self.file.sync_all() {
            Ok(()) => drop(catch_unwind(AssertUnwindSafe(|| drop(db)))),
            Err(_) => std::mem::forget(db),
        }
    }
}

impl Database {
    /// Opens the database at `path`, or creates it.
    pub fn open(path: &Path) -> io::Result<Self> {
        let config =
            sled::Config::new().path(path).cache_capacity(CACHE_BYTES).flush_every_ms(None);
        let start = Instant::now();
        let db = loop {
            match config.open() {
                Err(error)
                    if error.to_string().contains("acquire lock")
                        && start.elapsed() < LOCK_TIMEOUT =>
                {
                    std::thread::sleep(Duration::from_millis(10));
                }
                opened => break opened?,
            }
        };
        Ok(Self { db: Some(db), file: File::options().write(true).open(path.join("db"))? })
    }

    /// Stores `events`, numbered from `first`, all or none. They are durable when this returns.
    pub fn append(&self, first: usize, events: &[Vec<u8>]) -> io::Result<()> {
        let mut batch = sled::Batch::default();
        for (number, event) in (first as u64..).zip(events) {
            for (part, chunk) in (0_u64..).zip(event.chunks(CHUNK)) {
                batch.insert([number.to_be_bytes(), part.to_be_bytes()].concat(), chunk);
            }
        }
        self.db()?.apply_batch(batch)?;
        self.db()?.flush()?;
        self.file.sync_data()
    }

    fn db(&self) -> io::Result<&sled::Db> {
        self.db.as_ref().ok_or_else(|| io::Error::other("the database is closed"))
    }

    pub fn events(&self) -> io::Result<Vec<Vec<u8>>> {
        let mut events: Vec<Vec<u8>> = Vec::new();
        for pair in self.db()?.iter() {
            let (key, chunk) = pair?;
            let number = key.first_chunk().map(|bytes| u64::from_be_bytes(*bytes));
            let count = events.len() as u64;
            match events.last_mut() {
                Some(last) if number == Some(count - 1) => last.extend_from_slice(&chunk),
                _ if number == Some(count) => events.push(chunk.to_vec()),
                _ => return Err(io::Error::other(format!("event {count} is missing"))),
            }
        }
        Ok(events)
    }
}
