//! A whole session as one file of JSON lines: a header, the events, then the files kept with it.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Component, Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use super::feed::Header;
use super::folder::{BODIES, DATA};
use super::migration::read_entry;
use super::{FORMAT, Folder, Log, Store, StoreError, WithPath};
use crate::{Entry, Event, State};
use cairn_core::text;

/// A file travels in pieces of this size, so that one of any size needs little memory.
const PIECE: u64 = 3 << 20;
/// Above any event, and any file that an export holds in one piece.
const LINE_LIMIT: u64 = 256 << 20;
const HEADER_LIMIT: u64 = 4096;

#[derive(Serialize, Deserialize)]
struct Attachment {
    /// Relative to the session's folder, with `/` between the parts.
    file: String,
    /// Where this piece starts in the file.
    #[serde(default)]
    offset: u64,
    base64: String,
}

impl Folder {
    /// The lines of an export of `entries` and this folder's files.
    pub fn export(
        &self,
        entries: Vec<Entry>,
    ) -> Result<impl Iterator<Item = Result<String, StoreError>>, StoreError> {
        let mut pieces = Vec::new();
        for file in self.files()? {
            let path = self.path().join(&file);
            let size = fs::metadata(&path).while_reading(&path)?.len();
            let offsets = (0..size.max(1)).step_by(PIECE as usize);
            pieces.extend(offsets.map(|offset| (file.clone(), offset)));
        }
        let header = Header::of(self.id(), Some(entries.len() + pieces.len()));
        let attachments =
            pieces.into_iter().map(|(file, offset)| self.line(&self.piece(&file, offset)?));
        Ok([self.line(&header)]
            .into_iter()
            .chain(entries.into_iter().map(|entry| self.line(&entry)))
            .chain(attachments))
    }

    fn piece(&self, file: &Path, offset: u64) -> Result<Attachment, StoreError> {
        let (path, mut bytes) = (self.path().join(file), Vec::new());
        let mut read = || {
            let mut source = File::open(&path)?;
            source.seek(SeekFrom::Start(offset))?;
            source.take(PIECE).read_to_end(&mut bytes)
        };
        read().while_reading(&path)?;
        let parts: Vec<_> = file.iter().map(|part| part.to_string_lossy()).collect();
        Ok(Attachment { file: parts.join("/"), offset, base64: BASE64_STANDARD.encode(bytes) })
    }

    fn line(&self, value: &impl Serialize) -> Result<String, StoreError> {
        serde_json::to_string(value).while_reading(self.path())
    }
}

impl Store {
    /// Adds an exported session, under its own id where that is free. Nothing stays of a bad file.
    /// `beside` is the file's folder: a damaged session's plain copy has its files there.
    pub fn import(&self, input: impl Read, beside: Option<&Path>) -> Result<Folder, StoreError> {
        let mut input = BufReader::new(encoding_rs_io::DecodeReaderBytes::new(input));
        let header = read_header(&mut input)?;
        let folder = self.claim(header.id.clone())?;
        let mut fill = || {
            let entries = unpack(&mut input, &header, &folder)?;
            let root = beside.and_then(Path::parent).filter(|_| header.lines.is_none());
            if let Some(root) = root {
                Folder::new(root, header.id.clone()).copy_files_to(&folder)?;
            }
            check(&entries, &folder)?;
            if root != Some(&self.root) {
                folder.mark_imported()?;
            }
            Log::create(folder.clone(), entries)
        };
        let filled = fill().inspect_err(|_| drop(fs::remove_dir_all(folder.path())));
        filled.map(|log| log.folder().clone())
    }
}

fn bad(reason: impl ToString) -> StoreError {
    StoreError::BadArchive(reason.to_string())
}

fn read_line(input: &mut impl BufRead, limit: u64) -> Result<Option<String>, StoreError> {
    let mut line = String::new();
    match input.take(limit).read_line(&mut line).map_err(bad)? as u64 {
        0 => Ok(None),
        read if read == limit => Err(bad(format!("a line is longer than {}", text::size(limit)))),
        _ => Ok(Some(line)),
    }
}

fn read_header(input: &mut impl BufRead) -> Result<Header, StoreError> {
    let line = read_line(input, HEADER_LIMIT)?.ok_or_else(|| bad("the file is empty"))?;
    let header: serde_json::Value = serde_json::from_str(&line).unwrap_or_default();
    match header["cairn_session"].as_u64() {
        Some(version) if version > u64::from(FORMAT) => {
            Err(StoreError::Newer(version.try_into().unwrap_or(u32::MAX)))
        }
        Some(_) => serde_json::from_value(header).map_err(bad),
        None => Err(bad("it does not start with a session header")),
    }
}

/// Writes the attachments into `folder`, and gives the events.
fn unpack(
    input: &mut impl BufRead,
    header: &Header,
    folder: &Folder,
) -> Result<Vec<Entry>, StoreError> {
    let (mut entries, mut count) = (Vec::new(), 0);
    while let Some(line) = read_line(input, LINE_LIMIT)? {
        // A feed ends in half a line where its writer died in the middle of one.
        if line.trim().is_empty() || (header.lines.is_none() && !line.ends_with('\n')) {
            continue;
        }
        count += 1;
        match serde_json::from_str::<Attachment>(&line) {
            Ok(piece) => piece.add_to(folder)?,
            Err(_) => entries.push(
                read_entry(line.as_bytes())
                    .map_err(|error| bad(format!("entry {count}: {error}")))?,
            ),
        }
    }
    match header.lines {
        Some(lines) if lines != count => Err(bad(format!("it has {count} of its {lines} entries"))),
        _ => Ok(entries),
    }
}

impl Attachment {
    fn add_to(self, folder: &Folder) -> Result<(), StoreError> {
        let (name, bytes) =
            (inside(&self.file)?, BASE64_STANDARD.decode(self.base64).map_err(bad)?);
        match (self.offset, fs::metadata(folder.path().join(&name))) {
            (0, _) => folder.write(&name, &*bytes),
            (offset, Ok(so_far)) if so_far.len() == offset => folder.extend(&name, &bytes),
            _ => Err(bad(format!("a piece of {:?} is missing", text::one_line(&self.file, 80)))),
        }
    }
}

/// The path of an attachment, if it stays among the session's bodies or data.
fn inside(name: &str) -> Result<PathBuf, StoreError> {
    let path = PathBuf::from(name);
    let plain = path.components().all(|part| matches!(part, Component::Normal(_)))
        && path.components().count() > 1;
    let valid = plain && (path.starts_with(BODIES) || path.starts_with(DATA));
    valid
        .then_some(path)
        .ok_or_else(|| bad(format!("it would write {:?}", text::one_line(name, 80))))
}

fn check(entries: &[Entry], folder: &Folder) -> Result<(), StoreError> {
    if !matches!(entries.first(), Some(Entry { event: Event::Started(_), .. })) {
        return Err(bad("it does not begin with a task"));
    }
    let mut state = State::default();
    for entry in entries {
        state.validate(&entry.event).map_err(bad)?;
        state.apply(&entry.event);
    }
    let lost = state.results.iter().find(|tracked| folder.body(&tracked.result).is_err());
    lost.map_or(Ok(()), |tracked| {
        Err(bad(format!("the body of {} is missing or changed", tracked.result.id)))
    })
}
