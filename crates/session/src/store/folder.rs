//! The files of one session, and everything that can be done without writing to it.

use std::borrow::Cow;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use sha2::{Digest, Sha256};

use super::database::Database;
use super::migration::read_entry;
use super::{FORMAT, Follower, SessionId, StoreError, Summary, WithPath};
use crate::{Blob, Entry, Event, State, ToolResult};
use cairn_core::text;
use cairn_platform::sync_folder;

/// A reader holds the lock for an instant to see whether the session runs.
const LOCK_TIMEOUT: Duration = Duration::from_secs(1);
pub(super) const BODIES: &str = "bodies";
pub(super) const DATA: &str = "data";
pub(super) const FEED: &str = "events.jsonl";
const IMPORTED: &str = "imported";

#[derive(Debug, Clone)]
pub struct Folder {
    id: SessionId,
    path: PathBuf,
}

impl Folder {
    pub(super) fn new(root: &Path, id: SessionId) -> Self {
        Self { path: root.join(id.to_string()), id }
    }

    pub fn id(&self) -> &SessionId {
        &self.id
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// Where telemetry is kept with the session. Forks and exports take it along.
    pub fn data_path(&self) -> PathBuf {
        self.path.join(DATA)
    }

    pub(super) fn feed_path(&self) -> PathBuf {
        self.path.join(FEED)
    }

    pub(super) fn database_path(&self) -> PathBuf {
        self.path.join("db")
    }

    pub(super) fn has_started(&self) -> bool {
        self.path.join("format").exists()
    }

    /// It came from elsewhere, so the servers, commands and paths that it names are not trusted.
    pub fn is_imported(&self) -> bool {
        self.path.join(IMPORTED).exists()
    }

    pub(super) fn mark_imported(&self) -> Result<(), StoreError> {
        self.write(IMPORTED.as_ref(), io::empty())
    }

    /// Some process is writing to it.
    pub fn is_running(&self) -> bool {
        let lock = File::open(self.path.join("lock"));
        lock.is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    pub fn summary(&self) -> Result<Summary, StoreError> {
        self.check_format()?;
        let stored = fs::read(self.path.join("summary.json"))
            .ok()
            .and_then(|json| serde_json::from_slice(&json).ok());
        stored.map_or_else(
            || self.entries().map(|entries| Summary::of(&entries, &State::fold(&entries))),
            Ok,
        )
    }

    /// Every event so far. Nothing in the folder changes, and a running session is not disturbed.
    pub fn entries(&self) -> Result<Vec<Entry>, StoreError> {
        self.check_format()?;
        if self.is_running() { Follower::new(self.clone()).poll() } else { self.stored_entries() }
    }

    /// Reads a scratch copy of the database, because sled truncates a damaged one when it opens it.
    pub(super) fn stored_entries(&self) -> Result<Vec<Entry>, StoreError> {
        let acknowledged = Follower::new(self.clone()).poll().map_or(1, |entries| entries.len());
        let scratch = tempfile::tempdir().while_writing(&std::env::temp_dir())?;
        copy_tree(&self.database_path(), scratch.path())?;
        let events = std::panic::catch_unwind(|| Database::open(scratch.path())?.events())
            .unwrap_or_else(|_| Err(io::Error::other("sled cannot open its database")))
            .map_err(|error| self.damaged(error))?;
        let entries: Result<Vec<Entry>, _> = events.iter().map(|json| read_entry(json)).collect();
        let entries = entries.map_err(|error| self.damaged(error))?;
        if entries.len() < acknowledged
            || !matches!(entries.first(), Some(Entry { event: Event::Started(_), .. }))
        {
            return Err(self.damaged(format!(
                "its database holds {} of {acknowledged} events",
                entries.len()
            )));
        }
        Ok(entries)
    }

    /// The stored bytes of a result.
    pub fn body<'a>(&self, result: &'a ToolResult) -> Result<Cow<'a, str>, StoreError> {
        let Some(blob) = &result.spilled else { return Ok(Cow::Borrowed(&result.shown)) };
        let intact = |body: &String| Blob::of(body) == *blob;
        let body = blob
            .file()
            .and_then(|file| fs::read_to_string(self.path.join(file)).ok())
            .filter(intact);
        body.map(Cow::Owned)
            .ok_or_else(|| self.damaged(format!("the body of {} is missing or changed", result.id)))
    }

    pub fn delete(self) -> Result<(), StoreError> {
        drop(self.lock()?);
        fs::remove_dir_all(&self.path).while_writing(&self.path)
    }

    pub(super) fn lock(&self) -> Result<File, StoreError> {
        let path = self.path.join("lock");
        let lock = File::create(&path).while_writing(&path)?;
        let start = Instant::now();
        loop {
            match lock.try_lock() {
                Err(TryLockError::WouldBlock) if start.elapsed() > LOCK_TIMEOUT => {
                    return Err(StoreError::Busy(self.id.clone()));
                }
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(10)),
                locked => return locked.while_writing(&path).map(|()| lock),
            }
        }
    }

    pub(super) fn write_format(&self) -> Result<(), StoreError> {
        self.write("format".as_ref(), format!("{FORMAT}\n").as_bytes())
    }

    /// The format version, if this cairn can read it.
    pub(super) fn check_format(&self) -> Result<u32, StoreError> {
        let path = self.path.join("format");
        match String::from_utf8_lossy(&fs::read(&path).while_reading(&path)?).trim().parse() {
            Ok(version) if version > FORMAT => Err(StoreError::Newer(version)),
            Ok(version) => Ok(version),
            Err(_) => Err(self.damaged("its format version is unreadable")),
        }
    }

    /// Replaces a file in one step. The file and its name are durable when this returns.
    pub(super) fn write(&self, name: &Path, mut content: impl Read) -> Result<(), StoreError> {
        let path = self.path.join(name);
        let parent = path.parent().unwrap_or(&self.path);
        let mut write = || {
            private_folder().recursive(true).create(parent)?;
            let mut file = tempfile::NamedTempFile::new_in(parent)?;
            io::copy(&mut content, &mut file)?;
            file.as_file().sync_all()?;
            file.persist(&path)?;
            sync_folder(parent)
        };
        write().while_writing(&path)
    }

    /// Adds to a file that [`Self::write`] has made.
    pub(super) fn extend(&self, name: &Path, more: &[u8]) -> Result<(), StoreError> {
        let path = self.path.join(name);
        let extend = || {
            let mut file = File::options().append(true).open(&path)?;
            file.write_all(more).and_then(|()| file.sync_all())
        };
        extend().while_writing(&path)
    }

    /// sled makes its files with the default permissions, which would outlive a copy of the folder.
    pub(super) fn make_private(&self) -> io::Result<()> {
        #[cfg(unix)]
        for entry in ignore::WalkBuilder::new(&self.path).standard_filters(false).build().flatten()
        {
            let mode = if entry.path().is_dir() { 0o700 } else { 0o600 };
            fs::set_permissions(entry.path(), std::os::unix::fs::PermissionsExt::from_mode(mode))?;
        }
        Ok(())
    }

    /// The bodies and the telemetry kept with the session, relative to its folder.
    pub(super) fn files(&self) -> Result<Vec<PathBuf>, StoreError> {
        let mut files = Vec::new();
        for name in [BODIES, DATA] {
            files.extend(
                files_under(&self.path.join(name))?
                    .into_iter()
                    .map(|file| Path::new(name).join(file)),
            );
        }
        Ok(files)
    }

    pub(super) fn copy_files_to(&self, other: &Self) -> Result<(), StoreError> {
        for file in self.files()? {
            let source = self.path.join(&file);
            other.write(&file, File::open(&source).while_reading(&source)?)?;
        }
        if self.is_imported() { other.mark_imported() } else { Ok(()) }
    }

    fn damaged(&self, reason: impl ToString) -> StoreError {
        StoreError::Damaged {
            id: self.id.clone(),
            reason: reason.to_string(),
            feed: self.feed_path(),
        }
    }
}

impl Blob {
    pub(super) fn of(body: &str) -> Self {
        Self { sha256: text::hex(Sha256::digest(body)), len: body.len() }
    }

    /// Its file in a session's folder. An imported name could be a path, so only a hash is accepted.
    pub(super) fn file(&self) -> Option<PathBuf> {
        self.sha256
            .bytes()
            .all(|byte| byte.is_ascii_hexdigit())
            .then(|| Path::new(BODIES).join(&self.sha256))
    }
}

/// Telemetry is often sensitive, so nobody but the owner may enter a session's folder.
pub(super) fn private_folder() -> DirBuilder {
    #[cfg_attr(not(unix), expect(unused_mut))]
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder
}

fn files_under(root: &Path) -> Result<Vec<PathBuf>, StoreError> {
    let mut files = Vec::new();
    if root.exists() {
        for entry in ignore::WalkBuilder::new(root)
            .standard_filters(false)
            .sort_by_file_path(Path::cmp)
            .build()
        {
            let entry = entry.map_err(io::Error::other).while_reading(root)?;
            if entry.file_type().is_some_and(|kind| kind.is_file()) {
                files.extend(entry.path().strip_prefix(root).map(Path::to_owned));
            }
        }
    }
    Ok(files)
}

fn copy_tree(from: &Path, to: &Path) -> Result<(), StoreError> {
    files_under(from)?.into_iter().try_for_each(|file| {
        let target = to.join(&file);
        let made = target.parent().map_or(Ok(()), fs::create_dir_all);
        made.and_then(|()| fs::copy(from.join(&file), &target)).map(drop).while_writing(&target)
    })
}
