//! Where sessions live: a folder for each, so that several run at once and damage affects only one.
//!
//! ```text
//! <id>/format        the format version; written last, so a folder without it never started
//!      db/           the events, in sled: the source of truth
//!      events.jsonl  the same events, for readers that must not take sled's lock
//!      summary.json  what a list of sessions shows
//!      bodies/       results too long for the window, named by their SHA-256
//!      data/         telemetry kept with the session
//!      lock          held by the one process that writes
//! ```

mod archive;
mod database;
mod error;
mod feed;
mod folder;
mod log;
mod migration;
mod redacted;
mod summary;

use std::cmp::Reverse;
use std::path::PathBuf;
use std::{fmt, fs, io};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Entry, Event, Task};
pub use error::StoreError;
use error::WithPath;
pub use feed::Follower;
pub use folder::Folder;
pub use log::Log;
pub use summary::Summary;

/// The version of the folder layout and of the events in it.
const FORMAT: u32 = 3;

/// Eight hexadecimal digits. It is safe as a file name.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct SessionId(String);

impl SessionId {
    fn random() -> Self {
        Self(format!("{:08x}", rand::random::<u32>()))
    }
}

impl TryFrom<String> for SessionId {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let valid =
            text.len() == 8 && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
        valid.then_some(Self(text)).ok_or("a session id is eight hexadecimal digits")
    }
}

impl fmt::Display for SessionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// The folder of all sessions.
#[derive(Debug, Clone)]
pub struct Store {
    root: PathBuf,
}

/// One line of the list of sessions. A session that cannot be read is listed with the reason.
#[derive(Debug)]
pub struct Listed {
    pub folder: Folder,
    pub summary: Result<Summary, StoreError>,
}

impl Store {
    pub fn new(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into() }
    }

    /// Starts a session.
    pub fn create(&self, task: Task) -> Result<Log, StoreError> {
        let started = Entry { at: Timestamp::now(), event: Event::Started(Box::new(task)) };
        Log::create(self.claim(SessionId::random())?, vec![started])
    }

    /// A new session that holds `source` as it was when `steps` steps had been taken and answered.
    pub fn fork(&self, source: &Folder, steps: u32) -> Result<Log, StoreError> {
        let mut entries = source.entries()?;
        let replies = entries
            .iter()
            .enumerate()
            .filter(|(_, entry)| matches!(entry.event, Event::Replied(_)));
        let end = replies.map(|(index, _)| index).nth(steps as usize).unwrap_or(entries.len());
        entries.truncate(end);
        // What was cleared for the next request is for the fork's own settings to decide.
        while entries
            .pop_if(|last| matches!(last.event, Event::Cleared(_) | Event::Compacted { .. }))
            .is_some()
        {}
        let folder = self.claim(SessionId::random())?;
        source.copy_files_to(&folder)?;
        Log::create(folder, entries)
    }

    /// Every session, the most recently active first.
    pub fn list(&self) -> Result<Vec<Listed>, StoreError> {
        let listed = |folder: Folder| Listed { summary: folder.summary(), folder };
        let mut sessions: Vec<_> = self.folders()?.into_iter().map(listed).collect();
        sessions.sort_by_key(|session| {
            Reverse(session.summary.as_ref().ok().map(|summary| summary.updated))
        });
        Ok(sessions)
    }

    /// The session with this id or unique prefix, or the most recently active one for `last`.
    pub fn find(&self, name: &str) -> Result<Folder, StoreError> {
        let unknown = || StoreError::Unknown(cairn_core::text::one_line(name, 40));
        if name == "last" {
            return self
                .list()?
                .into_iter()
                .next()
                .map(|session| session.folder)
                .ok_or_else(unknown);
        }
        let prefix = name.trim().to_ascii_lowercase();
        let mut matches = self.folders()?;
        matches.retain(|folder| !prefix.is_empty() && folder.id().0.starts_with(&prefix));
        if matches.len() > 1 {
            let ids: Vec<_> = matches.iter().map(|folder| folder.id().to_string()).collect();
            return Err(StoreError::Ambiguous { prefix, ids: ids.join(", ") });
        }
        matches.pop().ok_or_else(unknown)
    }

    fn folders(&self) -> Result<Vec<Folder>, StoreError> {
        let children = match fs::read_dir(&self.root) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            children => children.while_reading(&self.root)?,
        };
        let ids = children.filter_map(|child| {
            SessionId::try_from(child.ok()?.file_name().into_string().ok()?).ok()
        });
        Ok(ids.map(|id| Folder::new(&self.root, id)).filter(Folder::has_started).collect())
    }

    /// Makes an empty folder for a session: under `id` if that is free, otherwise under a new id.
    fn claim(&self, id: SessionId) -> Result<Folder, StoreError> {
        folder::private_folder().recursive(true).create(&self.root).while_writing(&self.root)?;
        let folder = Folder::new(&self.root, id);
        match folder::private_folder().create(folder.path()) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                self.claim(SessionId::random())
            }
            made => made.while_writing(folder.path()).map(|()| folder),
        }
    }
}
