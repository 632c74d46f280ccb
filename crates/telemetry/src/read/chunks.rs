//! Cuts a stream of lines into chunks of whole records, and reads them on every core.

use std::io::{self, Cursor, Read};
use std::mem;
use std::sync::{Mutex, PoisonError};

use serde::{Deserialize, Serialize};

use super::Cause;
use super::decode::{self, Bomb, LineEnds, Text};
use super::lines::Lines;
use super::structured;
use crate::order::Order;
use crate::record::{Place, Sink};
use crate::time::Calendar;
use cairn_core::time::Nanos;

/// Small enough to stay in a core's cache, large enough that merging costs little.
const CHUNK_BYTES: usize = 512 << 10;
/// The start of an input, from which its format is told.
const HEAD_BYTES: usize = 64 << 10;
/// The longest line, and the longest record of several lines.
pub const MAX_LINE_BYTES: usize = 16 << 20;
/// After a JSON value longer than this, the rest of the input is read as a stream on one core.
const MAX_VALUE_BYTES: usize = 8 << 20;
/// More threads would only wait for the one that unpacks.
const MAX_THREADS: usize = 8;
/// How many finished chunks may wait for an earlier one.
const MAX_WAITING: usize = 16;

pub struct Chunks<'a> {
    source: Rewound<'a>,
    /// Bytes that were read but belong to no chunk yet.
    carry: Vec<u8>,
    /// How the source ended, once it has.
    end: Option<io::Result<()>>,
    next: Chunk,
}

/// Where a chunk lies. Its bytes are in the buffer of the thread that took it.
#[derive(Clone, Copy)]
struct Chunk {
    number: usize,
    place: Place,
    time_above: Option<Nanos>,
    /// The chunk is one line that was too long to keep, and has no bytes.
    skipped: bool,
}

/// The end of a chunk that would be the same however the input went on. Reading from here gives
/// the same chunks as reading from the start.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Mark {
    pub(super) offset: u64,
    line: u64,
    time_above: Option<i64>,
    /// The bytes after it that had been looked at.
    carried: usize,
}

/// What an input is a sequence of.
#[derive(Clone, Copy)]
enum Unit<'l> {
    Lines(&'l Lines),
    Values(Calendar),
}

impl<'a> Chunks<'a> {
    pub fn new(text: Text<'a>) -> Self {
        let source =
            Rewound { ahead: Cursor::default(), text, end: None, line_ends: LineEnds::Feeds };
        let place = Place { line: 1, ..Place::default() };
        let next = Chunk { number: 0, place, time_above: None, skipped: false };
        Self { source, carry: Vec::new(), end: None, next }
    }

    /// `text` starts at the mark.
    pub fn resume(text: Text<'a>, line_ends: LineEnds, mark: Mark) -> Self {
        let (mut chunks, mut carry) = (Self::new(text), Vec::new());
        chunks.source.line_ends = line_ends;
        chunks.next.place = Place { line: mark.line, offset: mark.offset, ..Place::default() };
        chunks.next.time_above = mark.time_above.map(Nanos);
        chunks.fill(&mut carry, mark.carried);
        Self { carry, ..chunks }
    }

    /// The start of the text. Binary data and bombs are refused here, before any record is read.
    pub fn head(&mut self) -> Result<(String, LineEnds), Cause> {
        let mut bytes = Vec::new();
        self.fill(&mut bytes, HEAD_BYTES);
        decode::expect_text(&bytes)?;
        // A decoder takes its input in blocks, so the ratio only shows after a while.
        let mut wanted = CHUNK_BYTES;
        while self.end.is_none() && self.source.text.may_be_bomb() {
            self.fill(&mut bytes, wanted);
            wanted += CHUNK_BYTES;
        }
        let is_bomb = |error: &io::Error| error.get_ref().is_some_and(|inner| inner.is::<Bomb>());
        let fatal = |end: &mut io::Result<()>| {
            end.as_ref().is_err_and(|error| bytes.is_empty() || is_bomb(error))
        };
        if let Some(Err(error)) = self.end.take_if(fatal) {
            return Err(error.into());
        }
        let len = bytes.len().min(HEAD_BYTES);
        self.source.line_ends = LineEnds::of(&bytes[..len]);
        self.source.line_ends.to_feeds(&mut bytes);
        let head = decode::repair(&mut bytes[..len].to_vec()).to_owned();
        (self.source.ahead, self.source.end) = (Cursor::new(bytes), self.end.take());
        Ok((head, self.source.line_ends))
    }

    /// The text that no chunk has taken and its place, for a reader that cannot work in chunks.
    pub fn into_rest(mut self) -> (Place, impl Read + 'a) {
        self.source.end = self.end.or(self.source.end);
        (self.next.place, Cursor::new(self.carry).chain(self.source))
    }

    /// `merge` gets each part in order, and the mark after it unless it ends the input.
    pub fn read<S: Sink + Send>(
        self,
        lines: &Lines,
        new_part: impl Fn() -> S + Sync,
        merge: impl FnMut(S, Option<Mark>) + Send,
    ) -> io::Result<()> {
        self.read_all(Unit::Lines(lines), new_part, merge).end.unwrap_or(Ok(()))
    }

    /// Reads the JSON values that each start a line, and leaves the last of them as the rest.
    pub fn read_values<S: Sink + Send>(
        self,
        calendar: Calendar,
        new_part: impl Fn() -> S + Sync,
        merge: impl FnMut(S, Option<Mark>) + Send,
    ) -> Self {
        self.read_all(Unit::Values(calendar), new_part, merge)
    }

    fn read_all<S: Sink + Send>(
        self,
        unit: Unit<'_>,
        new_part: impl Fn() -> S + Sync,
        mut merge: impl FnMut(S, Option<Mark>) + Send,
    ) -> Self {
        let small = self.source.end.is_some() && self.source.ahead.get_ref().len() <= CHUNK_BYTES;
        let chunks = Mutex::new(self);
        let take = |buffer: &mut Vec<u8>| {
            let mut chunks = chunks.lock().ok()?;
            let chunk = match unit {
                Unit::Lines(lines) => chunks.next(buffer, lines),
                Unit::Values(_) => chunks.next_values(buffer),
            };
            Some((chunk?, chunks.mark()))
        };
        let order = Order::new(MAX_WAITING, |(part, mark): (S, Option<Mark>)| merge(part, mark));
        order.run(if small { 1 } else { MAX_THREADS }, || {
            let mut buffer = Vec::new();
            while let Some((chunk, mark)) = take(&mut buffer) {
                let mut part = new_part();
                unit.read(chunk, &mut buffer, &mut part);
                order.deliver(chunk.number, (part, mark));
            }
        });
        chunks.into_inner().unwrap_or_else(PoisonError::into_inner)
    }

    fn mark(&self) -> Option<Mark> {
        let Chunk { place: Place { offset, line, .. }, time_above, .. } = self.next;
        let time_above = time_above.map(|time| time.0);
        self.end.is_none().then_some(Mark { offset, line, time_above, carried: self.carry.len() })
    }

    /// Reads until `buffer` holds `len` bytes, or the source ends.
    fn fill(&mut self, buffer: &mut Vec<u8>, len: usize) {
        let mut filled = buffer.len();
        if self.end.is_some() || filled >= len {
            return;
        }
        buffer.resize(len, 0);
        while filled < len && self.end.is_none() {
            match self.source.read(&mut buffer[filled..]) {
                Ok(0) => self.end = Some(Ok(())),
                Ok(read) => filled += read,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => self.end = Some(Err(error)),
            }
        }
        buffer.truncate(filled);
    }

    fn next(&mut self, buffer: &mut Vec<u8>, lines: &Lines) -> Option<Chunk> {
        buffer.clear();
        buffer.extend_from_slice(&mem::take(&mut self.carry));
        let mut wanted = CHUNK_BYTES;
        let (cut, time) = loop {
            self.fill(buffer, wanted);
            if self.end.is_some() && buffer.len() <= MAX_LINE_BYTES {
                break (buffer.len(), None);
            }
            let whole = memchr::memrchr(b'\n', buffer).map_or(0, |at| at + 1);
            if let Some(cut) = lines.last_boundary(&mut buffer[..whole]) {
                break cut;
            }
            if buffer.len() >= MAX_LINE_BYTES {
                if whole == 0 {
                    return Some(self.skip_line(buffer));
                }
                break (whole, None);
            }
            wanted = (buffer.len() * 2).min(MAX_LINE_BYTES);
        };
        (cut > 0).then(|| self.cut(buffer, cut, time))
    }

    fn next_values(&mut self, buffer: &mut Vec<u8>) -> Option<Chunk> {
        if self.end.is_some() || self.carry.len() >= MAX_VALUE_BYTES {
            return None;
        }
        buffer.clear();
        buffer.extend_from_slice(&mem::take(&mut self.carry));
        let mut wanted = CHUNK_BYTES;
        loop {
            self.fill(buffer, wanted);
            if let Some(cut) = last_value(buffer).filter(|_| self.end.is_none()) {
                return Some(self.cut(buffer, cut, None));
            }
            if self.end.is_some() || buffer.len() >= MAX_VALUE_BYTES {
                self.carry = mem::take(buffer);
                return None;
            }
            wanted = (buffer.len() * 2).min(MAX_VALUE_BYTES);
        }
    }

    fn cut(&mut self, buffer: &mut Vec<u8>, at: usize, last_time: Option<Nanos>) -> Chunk {
        self.carry = buffer.split_off(at);
        let newlines = memchr::memchr_iter(b'\n', buffer).count();
        self.advance(at as u64, newlines as u64, last_time)
    }

    fn skip_line(&mut self, buffer: &mut Vec<u8>) -> Chunk {
        let mut len = 0;
        while !buffer.is_empty() {
            if let Some(at) = memchr::memchr(b'\n', buffer) {
                self.carry = buffer.split_off(at + 1);
                len += buffer.len() as u64;
                break;
            }
            len += buffer.len() as u64;
            buffer.clear();
            self.fill(buffer, CHUNK_BYTES);
        }
        Chunk { skipped: true, ..self.advance(len, 1, None) }
    }

    /// Gives out the next chunk, and notes where the one after it starts.
    fn advance(&mut self, bytes: u64, lines: u64, last_time: Option<Nanos>) -> Chunk {
        let chunk = self.next;
        self.next.number += 1;
        self.next.place.offset += bytes;
        self.next.place.line += lines;
        self.next.time_above = last_time;
        chunk
    }
}

impl Unit<'_> {
    fn read(self, chunk: Chunk, bytes: &mut [u8], sink: &mut dyn Sink) {
        match self {
            _ if chunk.skipped => {
                let limit = MAX_LINE_BYTES >> 20;
                let reason = format!("a line longer than {limit} MiB was left out; split it");
                sink.problem(chunk.place, &reason);
            }
            Self::Lines(lines) => {
                if chunk.place.offset == 0 {
                    lines.warn(chunk.place, sink);
                }
                lines.read(decode::repair(bytes), chunk.place, chunk.time_above, sink);
            }
            Self::Values(calendar) => {
                let text = &mut decode::Blocks::new(&*bytes);
                if let Err(error) = structured::read_values(text, chunk.place, calendar, sink) {
                    sink.problem(chunk.place, &error.to_string());
                }
            }
        }
    }
}

/// The start of the last line that opens a value right after one has closed. Inside a value a
/// comma would stand between the two.
fn last_value(bytes: &[u8]) -> Option<usize> {
    memchr::memrchr_iter(b'\n', bytes).map(|at| at + 1).find(|&at| {
        matches!(bytes.get(at), Some(b'{' | b'['))
            && matches!(bytes[..at].trim_ascii_end().last(), Some(b'}' | b']'))
    })
}

/// Replays the bytes that were read to detect the format, and then goes on with the source.
struct Rewound<'a> {
    ahead: Cursor<Vec<u8>>,
    text: Text<'a>,
    end: Option<io::Result<()>>,
    line_ends: LineEnds,
}

impl Read for Rewound<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match (self.ahead.read(buffer)?, &mut self.end) {
            (0, Some(end)) => mem::replace(end, Ok(())).map(|()| 0),
            (0, None) => {
                self.text.read(buffer).inspect(|&read| self.line_ends.to_feeds(&mut buffer[..read]))
            }
            (read, _) => Ok(read),
        }
    }
}
