//! What a file held when it was looked at, so that all later reads agree on it.

use std::fs::{File, Metadata};
use std::io::{self, BufRead, BufReader, Read, Seek, Take};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use crate::cache::Cache;
use cairn_core::catalog::Fingerprint;

const START_BYTES: u64 = 16 << 10;
/// A write within this time of the one before may leave a file's times as they were.
const CLOCK_TICK: Duration = Duration::from_secs(2);
/// The earlier lengths of a growing file that are checked in the same pass as its whole.
const MOST_PREFIXES: usize = 64;

#[derive(Debug)]
pub struct Content {
    /// The SHA-256 of the first bytes.
    pub start: [u8; 32],
    /// What it held at earlier looks and still starts with, and last all that it holds.
    prefixes: Vec<Fingerprint>,
    /// A read has since found it shorter.
    was_cut: AtomicBool,
}

/// What the file system says of a file. No program can set the time of its last change.
#[derive(PartialEq, Serialize, Deserialize)]
struct Status {
    len: u64,
    modified: SystemTime,
    changed: SystemTime,
    inode: (u64, u64),
}

impl Status {
    /// Nothing if the file is so fresh that a further write could go unnoticed.
    #[cfg(unix)]
    fn of(file: &Metadata) -> Option<Self> {
        use std::os::unix::fs::MetadataExt;
        let since = Duration::new(file.ctime().try_into().ok()?, file.ctime_nsec() as u32);
        let (modified, changed) = (file.modified().ok()?, SystemTime::UNIX_EPOCH + since);
        let status = Self { len: file.len(), modified, changed, inode: (file.dev(), file.ino()) };
        (changed.elapsed().ok()? > CLOCK_TICK).then_some(status)
    }

    #[cfg(not(unix))]
    fn of(file: &Metadata) -> Option<Self> {
        let (modified, changed) = (file.modified().ok()?, file.created().ok()?);
        let status = Self { len: file.len(), modified, changed, inode: (0, 0) };
        (modified.elapsed().ok()? > CLOCK_TICK).then_some(status)
    }
}

impl Content {
    /// Hashes all of the file, unless the cache knows it with the same [`Status`].
    pub fn of(path: &Path, cache: &Cache) -> io::Result<Self> {
        let (mut file, mut first) = (File::open(path)?, Vec::new());
        let metadata = file.metadata()?;
        file.by_ref().take(START_BYTES).read_to_end(&mut first)?;
        let start = digest(&SHA256, &first).as_ref().try_into().map_err(io::Error::other)?;
        let place = ("content", std::path::absolute(path)?.into_os_string().into_encoded_bytes());
        let address = cache.address_by_start(metadata.len(), &start, &place);
        let known = address.as_ref().and_then(|address| cache.get(address));
        let (before, mut prefixes): (Option<Status>, Vec<Fingerprint>) = known.unwrap_or_default();
        let status = Status::of(&metadata);
        if status.is_none() || status != before {
            file.rewind()?;
            let now = fingerprints(file, prefixes.iter().map(|old| old.len).chain([u64::MAX]))?;
            let whole = now.last().copied().unwrap_or_default();
            prefixes.retain(|old| now.contains(old) && *old != whole);
            prefixes.drain(..prefixes.len().saturating_sub(MOST_PREFIXES));
            prefixes.push(whole);
            address.inspect(|address| cache.put(address, &(status, &prefixes)));
        }
        Ok(Self { start, prefixes, was_cut: AtomicBool::new(false) })
    }

    pub fn whole(&self) -> Fingerprint {
        self.prefixes.last().copied().unwrap_or_default()
    }

    /// Whether the file at `path` starts with what had this fingerprint.
    pub fn starts_with(&self, path: &Path, earlier: Fingerprint) -> bool {
        let hash = || File::open(path).and_then(|file| fingerprints(file, [earlier.len]));
        self.prefixes.contains(&earlier)
            || earlier.len < self.whole().len && hash().is_ok_and(|now| now == [earlier])
    }

    pub fn was_cut(&self) -> bool {
        self.was_cut.load(Relaxed)
    }
}

/// Of the first so many bytes, for each of the rising `lengths`.
fn fingerprints(
    file: File,
    lengths: impl IntoIterator<Item = u64>,
) -> io::Result<Vec<Fingerprint>> {
    let (mut file, mut hasher, mut len) = (BufReader::with_capacity(1 << 17, file), Xxh3::new(), 0);
    let up_to = |end: u64| {
        let mut part = file.by_ref().take(end.saturating_sub(len));
        while let bytes @ [_, ..] = part.fill_buf()? {
            hasher.update(bytes);
            let read = bytes.len();
            part.consume(read);
            len += read as u64;
        }
        Ok(Fingerprint { len, hash: hasher.digest() })
    };
    lengths.into_iter().map(up_to).collect()
}

/// Reads a file up to the length that it had, whatever has been appended since.
pub struct Pinned {
    file: Take<File>,
    content: Arc<Content>,
}

impl Pinned {
    pub fn new(mut file: File, content: Arc<Content>, offset: u64) -> io::Result<Self> {
        file.seek(io::SeekFrom::Start(offset))?;
        Ok(Self { file: file.take(content.whole().len.saturating_sub(offset)), content })
    }
}

impl Read for Pinned {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.file.read(buffer)?;
        if read == 0 && !buffer.is_empty() && self.file.limit() > 0 {
            self.content.was_cut.store(true, Relaxed);
        }
        Ok(read)
    }
}
