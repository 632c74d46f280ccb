//! Why an input was refused or read only in part, and what to do about it.

use std::{fmt, io};

use super::Dialect;
use super::decode::{Bomb, MAX_RATIO};

/// One input failed. The others are still read.
#[derive(Debug, thiserror::Error)]
pub struct ReadError {
    /// The input's name.
    pub name: String,
    pub cause: Cause,
    read_in_part: Option<Box<Dialect>>,
}

#[derive(Debug, thiserror::Error)]
pub enum Cause {
    #[error("no such file or folder; check the path")]
    Missing,
    #[error("the folder holds no files; name one that holds logs, traces or metrics")]
    EmptyFolder,
    #[error("it is binary, not text; export it as text or JSON")]
    Binary,
    #[error("it is an archive; unpack it and name the folder")]
    Archive,
    #[error(
        "it unpacks to over {MAX_RATIO} times its size, like a decompression bomb; \
         if you trust it, unpack it first"
    )]
    Bomb,
    #[error("the compressed data is cut off; copy the file again to get the rest")]
    CutOff,
    #[error(
        "the compressed data cannot be unpacked ({0}); copy the file again, or unpack it first"
    )]
    Damaged(io::Error),
    #[error("{0}")]
    Io(io::Error),
}

impl From<io::Error> for Cause {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            _ if error.get_ref().is_some_and(|inner| inner.is::<Bomb>()) => Self::Bomb,
            io::ErrorKind::NotFound => Self::Missing,
            io::ErrorKind::UnexpectedEof => Self::CutOff,
            // The kinds by which the decoders of gzip and zstd fail.
            io::ErrorKind::InvalidInput | io::ErrorKind::Other
                if error.raw_os_error().is_none() =>
            {
                Self::Damaged(error)
            }
            _ => Self::Io(error),
        }
    }
}

impl ReadError {
    pub(super) fn new(name: &str, cause: Cause) -> Self {
        Self { name: name.to_owned(), cause, read_in_part: None }
    }

    pub(super) fn after_part(self, dialect: Dialect) -> Self {
        Self { read_in_part: Some(Box::new(dialect)), ..self }
    }

    /// How the input is written, if records were read before the error.
    pub fn dialect(&self) -> Option<&Dialect> {
        self.read_in_part.as_deref()
    }
}

impl fmt::Display for ReadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let extent = if self.read_in_part.is_some() { "read only in part" } else { "not read" };
        write!(f, "{}: {extent}: {}", self.name, self.cause)
    }
}
