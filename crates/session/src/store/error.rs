//! What can go wrong with a stored session, each with a next step.

use std::io;
use std::path::{Path, PathBuf};

use super::{FORMAT, SessionId};

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("there is no session {0:?}. `cairn sessions` lists them")]
    Unknown(String),
    #[error("{prefix:?} could be any of {ids}. Give more of the id")]
    Ambiguous { prefix: String, ids: String },
    #[error(
        "another process has session {0} open. Watch it with `cairn replay {0}`, or end that process"
    )]
    Busy(SessionId),
    #[error(
        "the session has format version {0}, and this cairn reads up to version {FORMAT}. Upgrade cairn"
    )]
    Newer(u32),
    #[error(
        "session {id} is damaged: {reason}. Its files are untouched; `cairn import {}` makes a new session from its plain copy",
        feed.display()
    )]
    Damaged { id: SessionId, reason: String, feed: PathBuf },
    #[error("this is not a whole cairn session: {0}. `cairn export ID` writes one")]
    BadArchive(String),
    #[error("refused to record an impossible event: {0}")]
    Illegal(String),
    #[error("cannot read {}: {error}", path.display())]
    Read { path: PathBuf, error: io::Error },
    #[error("cannot write {}: {error}. Free some space or mend the permissions, or move the store with CAIRN_HOME", path.display())]
    Write { path: PathBuf, error: io::Error },
}

/// Adds the path to an I/O error.
pub(super) trait WithPath<T> {
    fn while_reading(self, path: &Path) -> Result<T, StoreError>;
    fn while_writing(self, path: &Path) -> Result<T, StoreError>;
}

impl<T, E: Into<io::Error>> WithPath<T> for Result<T, E> {
    fn while_reading(self, path: &Path) -> Result<T, StoreError> {
        self.map_err(|error| StoreError::Read { path: path.to_owned(), error: error.into() })
    }

    fn while_writing(self, path: &Path) -> Result<T, StoreError> {
        self.map_err(|error| StoreError::Write { path: path.to_owned(), error: error.into() })
    }
}
