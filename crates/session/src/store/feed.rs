//! The plain copy of a session's events: a header line, then one JSON line for each.
//!
//! sled has no read-only open, so this is how a second process watches a running session. A line is
//! written only after sled has the event.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};

use serde::{Deserialize, Serialize};

use super::migration::read_entry;
use super::{FORMAT, Folder, SessionId, StoreError, WithPath};
use crate::Entry;

/// The first line of a feed and of an export.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Header {
    /// The format version.
    pub cairn_session: u32,
    pub id: SessionId,
    /// The number of lines that follow, so that a cut export is noticed. A feed has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lines: Option<usize>,
}

impl Header {
    pub fn of(id: &SessionId, lines: Option<usize>) -> Self {
        Self { cairn_session: FORMAT, id: id.clone(), lines }
    }
}

/// Reads a session's events as they come, without its lock.
#[derive(Debug)]
pub struct Follower {
    folder: Folder,
    offset: u64,
}

impl Follower {
    pub fn new(folder: Folder) -> Self {
        Self { folder, offset: 0 }
    }

    /// The entries since the last call; at first, all. A line still being written waits for the next.
    pub fn poll(&mut self) -> Result<Vec<Entry>, StoreError> {
        let path = self.folder.feed_path();
        let mut reader = BufReader::new(File::open(&path).while_reading(&path)?);
        reader.seek(SeekFrom::Start(self.offset)).while_reading(&path)?;
        let (mut entries, mut line) = (Vec::new(), Vec::new());
        while reader.read_until(b'\n', &mut line).while_reading(&path)? > 0 && line.ends_with(b"\n")
        {
            if self.offset > 0 {
                entries.push(read_entry(&line).while_reading(&path)?);
            }
            self.offset += line.len() as u64;
            line.clear();
        }
        Ok(entries)
    }
}
