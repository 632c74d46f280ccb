//! A session open for writing. Its state includes only events that have reached the disk.

use std::fs::File;
use std::io::{self, Write};

use jiff::Timestamp;

use super::database::Database;
use super::feed::Header;
use super::folder::FEED;
use super::{FORMAT, Folder, StoreError, Summary, WithPath};
use crate::{Answer, Blob, Entry, Event, State};
use cairn_platform::sync_folder;
use cairn_redact::Keys;

pub struct Log {
    folder: Folder,
    /// Gone after a failed write: whether that event reached the disk is unknown until a reopening.
    files: Option<Files>,
    entries: Vec<Entry>,
    state: State,
    keys: Keys,
}

/// Fields drop in order, so the lock is released last.
struct Files {
    database: Database,
    feed: File,
    _lock: File,
}

impl Log {
    /// Fills a new, empty folder. If that fails, the folder is removed.
    pub(super) fn create(folder: Folder, entries: Vec<Entry>) -> Result<Self, StoreError> {
        let create = || {
            let log = Self::attach(folder.clone(), folder.lock()?, entries, true)?;
            folder.write_format()?;
            folder.path().parent().map_or(Ok(()), sync_folder).while_writing(folder.path())?;
            Ok(log)
        };
        create().inspect_err(|_| drop(std::fs::remove_dir_all(folder.path())))
    }

    /// Opens a stored session to go on with it.
    pub fn open(folder: Folder) -> Result<Self, StoreError> {
        let format = folder.check_format()?;
        let lock = folder.lock()?;
        let entries = folder.stored_entries()?;
        // Before any new event, so that an older cairn refuses the session instead of finding it damaged.
        if format < FORMAT {
            folder.write_format()?;
        }
        Self::attach(folder, lock, entries, false)
    }

    fn attach(
        folder: Folder,
        lock: File,
        entries: Vec<Entry>,
        new: bool,
    ) -> Result<Self, StoreError> {
        let (database_path, feed_path) = (folder.database_path(), folder.feed_path());
        let events: Result<Vec<_>, _> = entries.iter().map(serde_json::to_vec).collect();
        let events = events.while_writing(&database_path)?;
        let database = Database::open(&database_path).while_writing(&database_path)?;
        if new {
            database
                .append(0, &events)
                .and_then(|()| sync_folder(&database_path))
                .while_writing(&database_path)?;
        }
        // A crash can leave the plain copy an event behind, so it is always written afresh.
        let header =
            serde_json::to_vec(&Header::of(folder.id(), None)).while_writing(&feed_path)?;
        let lines =
            [header].into_iter().chain(events).flat_map(|line| line.into_iter().chain(*b"\n"));
        folder.write(FEED.as_ref(), &*lines.collect::<Vec<_>>())?;
        let feed = File::options().append(true).open(&feed_path).while_writing(&feed_path)?;
        folder.make_private().while_writing(folder.path())?;
        let files = Some(Files { database, feed, _lock: lock });
        let log =
            Self { folder, files, state: State::fold(&entries), entries, keys: Keys::default() };
        log.write_summary()?;
        Ok(log)
    }

    pub fn folder(&self) -> &Folder {
        &self.folder
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// Keeps these keys out of everything that is stored from now on, and so off the screen.
    pub fn hide(&mut self, keys: Keys) {
        self.keys = keys;
    }

    /// Makes an event durable, and only then part of the state. This waits for the disk.
    pub fn append(&mut self, event: Event) -> Result<Entry, StoreError> {
        self.state.validate(&event).map_err(StoreError::Illegal)?;
        let event = self.without_keys(event).while_writing(self.folder.path())?;
        let entry = Entry { at: Timestamp::now(), event };
        self.store(&entry).while_writing(self.folder.path())?;
        self.state.apply(&entry.event);
        self.entries.push(entry.clone());
        if matches!(
            entry.event,
            Event::Ended { .. }
                | Event::Said { .. }
                | Event::Answered { answer: Answer::Concluded(_), .. }
        ) {
            self.write_summary()?;
        }
        Ok(entry)
    }

    /// Makes a body durable, ahead of the event that names it.
    pub fn spill(&self, body: &str) -> Result<Blob, StoreError> {
        let body = self.keys.hide(body);
        let blob = Blob::of(&body);
        self.folder.write(&blob.file().unwrap_or_default(), body.as_bytes())?;
        sync_folder(self.folder.path()).while_writing(self.folder.path())?;
        Ok(blob)
    }

    fn without_keys(&self, event: Event) -> serde_json::Result<Event> {
        if self.keys.is_empty() {
            return Ok(event);
        }
        let mut value = serde_json::to_value(event)?;
        self.keys.hide_in(&mut value);
        serde_json::from_value(value)
    }

    fn store(&mut self, entry: &Entry) -> io::Result<()> {
        let mut files =
            self.files.take().ok_or_else(|| io::Error::other("an earlier write failed"))?;
        let mut line = serde_json::to_vec(entry)?;
        files.database.append(self.entries.len(), std::slice::from_ref(&line))?;
        line.push(b'\n');
        files.feed.write_all(&line)?;
        self.files = Some(files);
        Ok(())
    }

    fn write_summary(&self) -> Result<(), StoreError> {
        let json = serde_json::to_vec(&Summary::of(&self.entries, &self.state))
            .while_writing(self.folder.path())?;
        self.folder.write("summary.json".as_ref(), &*json)
    }
}
