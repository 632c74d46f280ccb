//! A file that pages are appended to and read from by position.
//!
//! It is never mapped, because a mapped file that somebody truncates kills its reader.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{LazyLock, OnceLock};

#[derive(Default)]
pub struct Store {
    /// Scratch makes its file, which has no name, only when it needs one.
    file: OnceLock<Option<File>>,
    folder: Option<PathBuf>,
    end: AtomicU64,
    /// How many more bytes may stay in memory.
    memory: AtomicUsize,
    is_damaged: AtomicBool,
    permit: Option<Permit>,
}

/// The right to keep an entry open. A large index has hundreds, and must leave the rest of the
/// process half of the files that it may open.
struct Permit;

static MOST_OPEN: LazyLock<u64> = LazyLock::new(|| {
    const WANTED: u64 = 16_384;
    const LEAST_ANYWHERE: u64 = 256;
    rlimit::increase_nofile_limit(WANTED).unwrap_or(LEAST_ANYWHERE) / 2
});
static OPEN: AtomicU64 = AtomicU64::new(0);

impl Permit {
    fn take() -> Option<Self> {
        let one_more = |open| (open < *MOST_OPEN).then_some(open + 1);
        OPEN.fetch_update(Relaxed, Relaxed, one_more).ok().map(|_| Self)
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        OPEN.fetch_sub(1, Relaxed);
    }
}

impl Store {
    /// Nothing if the cache has as many files open as it may.
    pub(super) fn in_file(file: File) -> Option<Self> {
        Some(Self { file: Some(file).into(), permit: Some(Permit::take()?), ..Self::default() })
    }

    pub(super) fn scratch(folder: Option<PathBuf>, memory_bytes: usize) -> Self {
        Self { folder, memory: memory_bytes.into(), ..Self::default() }
    }

    /// It is no entry of the cache.
    pub fn is_scratch(&self) -> bool {
        self.permit.is_none()
    }

    /// It is an entry, and half as many are open as may be.
    pub fn is_one_too_many(&self) -> bool {
        !self.is_scratch() && OPEN.load(Relaxed) > *MOST_OPEN / 2
    }

    /// Whether so many bytes may stay in memory. If so, they are counted.
    pub fn holds_in_memory(&self, bytes: usize) -> bool {
        self.memory.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(bytes)).is_ok()
    }

    /// Gives the offset at which the bytes were written.
    pub fn append(&self, bytes: &[u8]) -> io::Result<u64> {
        // The folder for temporary files is often in memory itself, so it is the second choice.
        let create = || {
            let beside = self.folder.as_ref().and_then(|folder| tempfile::tempfile_in(folder).ok());
            beside.or_else(|| tempfile::tempfile().ok())
        };
        let file = self.file.get_or_init(create).as_ref().ok_or(io::ErrorKind::NotFound)?;
        let offset = self.end.fetch_add(bytes.len() as u64, Relaxed);
        write_at(file, offset, bytes).map(|()| offset)
    }

    pub fn read(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        let file = self.file.get().and_then(Option::as_ref).ok_or(io::ErrorKind::NotFound)?;
        read_at(file, offset, bytes)
    }

    pub fn note_damage(&self) {
        self.is_damaged.store(true, Relaxed);
    }

    /// A page could not be read back as it was written.
    pub fn is_damaged(&self) -> bool {
        self.is_damaged.load(Relaxed)
    }
}

#[cfg(unix)]
fn write_at(file: &File, offset: u64, bytes: &[u8]) -> io::Result<()> {
    std::os::unix::fs::FileExt::write_all_at(file, bytes, offset)
}

#[cfg(unix)]
fn read_at(file: &File, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, bytes, offset)
}

#[cfg(windows)]
fn write_at(file: &File, offset: u64, bytes: &[u8]) -> io::Result<()> {
    let written = std::os::windows::fs::FileExt::seek_write(file, bytes, offset)?;
    if written == bytes.len() { Ok(()) } else { Err(io::ErrorKind::WriteZero.into()) }
}

#[cfg(windows)]
fn read_at(file: &File, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
    let read = std::os::windows::fs::FileExt::seek_read(file, bytes, offset)?;
    if read == bytes.len() { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}

#[cfg(test)]
impl Store {
    /// Every write to it fails.
    pub fn read_only() -> Self {
        Self::in_file(File::open(std::env::current_exe().unwrap()).unwrap()).unwrap()
    }
}
