//! From files and bytes to records. A format is known by its content, never by a name.
//!
//! An input is cut into chunks at places that depend only on its bytes. Each chunk is read into a
//! sink of its own, on any core, and the sinks are handed back in order. So the result never
//! depends on the number of threads.

mod chunks;
mod content;
mod dates;
mod decode;
mod document;
mod error;
mod inputs;
mod lines;
pub(crate) mod lookalikes;
mod neighbours;
mod preamble;
mod prefix;
mod protobuf;
pub mod stack;
pub mod structured;
pub mod text;
mod triage;
mod wrapped;

use std::io::{self, Read, Seek, SeekFrom};
use std::sync::atomic::AtomicU64;

pub(crate) use chunks::Mark;
pub use error::{Cause, ReadError};
pub use inputs::{Input, inputs, is_stdin, listing, pin};
pub use neighbours::Assumption;

use super::record::{Place, Record, Series, Sink};
use super::time::Calendar;
use chunks::Chunks;
use decode::LineEnds;
use lines::Lines;

/// How an input turned out to be written, which is all that reading one record again needs.
#[derive(Debug, Clone)]
pub struct Dialect {
    form: Form,
    line_ends: LineEnds,
}

#[derive(Debug, Clone)]
enum Form {
    Lines(Lines),
    Document(structured::Format),
}

impl Dialect {
    fn of(head: &str, line_ends: LineEnds, calendar: Calendar) -> Self {
        let lines = || Form::Lines(Lines::learn(head, calendar));
        Self {
            form: structured::sniff(head, calendar).map_or_else(lines, Form::Document),
            line_ends,
        }
    }

    /// Reads a record again from the text at its place.
    pub fn reread(&self, raw: &str, place: Place, sink: &mut dyn Sink) {
        match &self.form {
            Form::Lines(lines) => lines.read(raw, place, None, &mut OnlyAt(place.offset, sink)),
            Form::Document(format) => structured::reread(format, raw, place, sink),
        }
    }
}

/// Drops the records of other writers that lie between the lines of the record at an offset.
struct OnlyAt<'s>(u64, &'s mut dyn Sink);

impl Sink for OnlyAt<'_> {
    fn record(&mut self, record: &Record<'_>) {
        if record.place.offset == self.0 || record.place.item > 0 {
            self.1.record(record);
        }
    }

    fn series(&mut self, series: Series) {
        self.1.series(series);
    }

    fn problem(&mut self, place: Place, reason: &str) {
        self.1.problem(place, reason);
    }
}

impl Input {
    /// Reads every record into sinks made by `new_part`, and gives them to `merge` in order.
    /// `progress` grows by the bytes taken from the input, before they are unpacked.
    ///
    /// After an error, what has been merged is sound, and [`ReadError::dialect`] can read it again.
    pub fn read<S: Sink + Send>(
        &self,
        progress: &AtomicU64,
        new_part: impl Fn() -> S + Sync,
        mut merge: impl FnMut(S) + Send,
    ) -> Result<Dialect, ReadError> {
        self.read_from(None, progress, new_part, |part, _| merge(part))
    }

    /// As [`Self::read`], but from a mark that an earlier read gave. With each part, `merge` gets
    /// the mark after it, if the input could be read from there once it has grown.
    pub(crate) fn read_from<S: Sink + Send>(
        &self,
        start: Option<Mark>,
        progress: &AtomicU64,
        new_part: impl Fn() -> S + Sync,
        mut merge: impl FnMut(S, Option<Mark>) + Send,
    ) -> Result<Dialect, ReadError> {
        let refuse = |cause| ReadError::new(&self.name, cause);
        let (mut chunks, head, mut dialect) = self.begin(progress).map_err(refuse)?;
        let mut can_resume = self.text_from(0).is_some();
        if let Form::Lines(lines) = &mut dialect.form {
            let unshown = AtomicU64::new(0);
            lines.find_days(&head, || self.reopen(&head, &unshown));
            can_resume &= !lines.counts_midnights();
        }
        if let Some(mark) = start {
            let rest = self.text_from(mark.offset).ok_or_else(|| refuse(Cause::Missing))?;
            let text = decode::Text::verbatim(Box::new(rest), progress);
            chunks = Chunks::resume(text, dialect.line_ends, mark);
        }
        let mut merge = |part: S, mark: Option<Mark>| merge(part, mark.filter(|_| can_resume));
        let outcome = match &dialect.form {
            Form::Lines(lines) => chunks.read(lines, new_part, merge),
            Form::Document(format) => {
                if let structured::Format::Json(calendar) = format {
                    chunks = chunks.read_values(*calendar, &new_part, &mut merge);
                }
                document::read(format, chunks.into_rest(), new_part, |part| merge(part, None))
            }
        };
        match outcome {
            Ok(()) => Ok(dialect),
            Err(error) => Err(refuse(error.into()).after_part(dialect)),
        }
    }

    fn begin<'a>(&self, progress: &'a AtomicU64) -> Result<(Chunks<'a>, String, Dialect), Cause> {
        let mut chunks = Chunks::new(decode::text(self.open()?, progress)?);
        let (head, line_ends) = chunks.head()?;
        let dialect = Dialect::of(&head, line_ends, self.calendar());
        Ok((chunks, head, dialect))
    }

    /// How it is written, from its start alone. A record that is read again with it has no date
    /// if its time has none.
    pub(crate) fn dialect(&self) -> Result<Dialect, ReadError> {
        let progress = AtomicU64::new(0);
        let (_, head, mut dialect) =
            self.begin(&progress).map_err(|cause| ReadError::new(&self.name, cause))?;
        if let Form::Lines(lines) = &mut dialect.form
            && let Some(undated) = lines.undated(&head)
        {
            *lines = undated;
        }
        Ok(dialect)
    }

    /// The start of the text, by which a format is known.
    pub fn head(&self) -> Option<String> {
        let progress = AtomicU64::new(0);
        let source = decode::text(self.open().ok()?, &progress).ok()?;
        Chunks::new(source).head().ok().map(|(head, _)| head)
    }

    /// Whether it is a note, a config, a diff, code or a table with no times. A stream never is.
    pub fn is_document(&self, head: &str) -> bool {
        self.file_path().is_some_and(|path| triage::is_document(path, head))
    }

    /// Up to `limit` bytes from the start of the text, and the failure that ended it early.
    pub fn prefix(&self, limit: usize) -> (String, Option<Cause>) {
        let (progress, mut bytes) = (AtomicU64::new(0), Vec::new());
        bytes.reserve_exact(self.size().map_or(0, |size| limit.min(size as usize)));
        let source = self.open().and_then(|source| decode::text(source, &progress));
        let outcome = source.and_then(|text| text.take(limit as u64).read_to_end(&mut bytes));
        LineEnds::of(&bytes).to_feeds(&mut bytes);
        decode::repair(&mut bytes);
        (String::from_utf8(bytes).unwrap_or_default(), outcome.err().map(Cause::from))
    }

    /// The input from its start. Of a stream, only the `head` can be had again.
    fn reopen<'a>(&self, head: &'a str, progress: &'a AtomicU64) -> io::Result<Chunks<'a>> {
        let source: decode::Source<'a> =
            if self.size().is_some() { self.open()? } else { Box::new(head.as_bytes()) };
        let mut chunks = Chunks::new(decode::text(source, progress)?);
        chunks.head().map_err(io::Error::other)?;
        Ok(chunks)
    }

    /// The text that now stands at each place, or nothing where the input ends before it. The
    /// input may have changed since it was read: that is for the caller to check.
    pub fn fetch(
        &self,
        dialect: &Dialect,
        places: &[Place],
    ) -> Result<Vec<Option<String>>, ReadError> {
        let line_ends = dialect.line_ends;
        let fetch = || match self.plain_file()? {
            Some(mut file) => {
                let at = |place: &Place| {
                    file.seek(SeekFrom::Start(place.offset))?;
                    let mut bytes = Vec::new();
                    file.by_ref().take(place.len.into()).read_to_end(&mut bytes)?;
                    Ok(text_at(&bytes, place, line_ends))
                };
                places.iter().map(at).collect()
            }
            None => Ok(fetch_in_one_pass(
                decode::text(self.open()?, &AtomicU64::new(0))?,
                places,
                line_ends,
            )),
        };
        fetch().map_err(|error: io::Error| ReadError::new(&self.name, error.into()))
    }
}

/// Stored bytes as UTF-8 text, unpacked if they are compressed.
pub fn decoded<R: Read + Send + 'static>(stored: R) -> io::Result<impl Read + use<R>> {
    static UNWATCHED: AtomicU64 = AtomicU64::new(0);
    decode::text(Box::new(stored), &UNWATCHED)
}

impl Input {
    pub fn decoded(&self) -> io::Result<impl Read + use<>> {
        decoded(self.open()?)
    }
}

fn fetch_in_one_pass(
    mut source: impl Read,
    places: &[Place],
    line_ends: LineEnds,
) -> Vec<Option<String>> {
    let mut order: Vec<_> = (0..places.len()).collect();
    order.sort_by_key(|&index| places[index].offset);
    let mut texts = vec![None; places.len()];
    // Places may overlap, so the bytes from `start` on are kept.
    let (mut start, mut held) = (0, Vec::new());
    for index in order {
        let place = &places[index];
        let ahead = place.offset - start;
        let dropped = held.drain(..ahead.min(held.len() as u64) as usize).len() as u64;
        start = place.offset;
        let missing = u64::from(place.len).saturating_sub(held.len() as u64);
        let outcome = io::copy(&mut source.by_ref().take(ahead - dropped), &mut io::sink())
            .and_then(|_| source.by_ref().take(missing).read_to_end(&mut held));
        texts[index] = text_at(&held, place, line_ends);
        if outcome.is_err() {
            break;
        }
    }
    texts
}

fn text_at(bytes: &[u8], place: &Place, line_ends: LineEnds) -> Option<String> {
    let mut bytes = bytes.get(..place.len as usize)?.to_vec();
    line_ends.to_feeds(&mut bytes);
    Some(decode::repair(&mut bytes).to_owned())
}

#[cfg(test)]
mod tests;
