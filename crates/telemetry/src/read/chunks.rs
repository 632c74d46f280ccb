//! Cuts a stream of lines into chunks of whole records, and reads them on every core.

use std::collections::BTreeMap;
use std::io::{self, Cursor, Read};
use std::sync::{Condvar, Mutex, PoisonError};
use std::{mem, thread};

use super::Cause;
use super::decode::{self, Bomb, LineEnds, Text};
use super::lines::Lines;
use crate::record::{Place, Sink};
use cairn_core::time::Nanos;

/// Small enough to stay in a core's cache, large enough that merging costs little.
const CHUNK_BYTES: usize = 512 << 10;
/// The start of an input, from which its format is told.
const HEAD_BYTES: usize = 64 << 10;
/// The longest line, and the longest record of several lines.
pub const MAX_LINE_BYTES: usize = 16 << 20;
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

impl<'a> Chunks<'a> {
    pub fn new(text: Text<'a>) -> Self {
        let source =
            Rewound { ahead: Cursor::default(), text, end: None, line_ends: LineEnds::Feeds };
        let place = Place { line: 1, ..Place::default() };
        let next = Chunk { number: 0, place, time_above: None, skipped: false };
        Self { source, carry: Vec::new(), end: None, next }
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

    /// All of the text, for a reader that cannot work in chunks.
    pub fn into_reader(self) -> impl Read + 'a {
        self.source
    }

    pub fn read<S: Sink + Send>(
        self,
        lines: &Lines,
        new_part: impl Fn() -> S + Sync,
        merge: impl FnMut(S) + Send,
    ) -> io::Result<()> {
        let small = self.source.end.is_some() && self.source.ahead.get_ref().len() <= CHUNK_BYTES;
        let (chunks, order) = (Mutex::new(self), Order::new(merge));
        let work = || {
            let _stop = StopOnPanic(&order);
            let mut buffer = Vec::new();
            while let Some(chunk) = take(&chunks, &mut buffer, lines) {
                let mut part = new_part();
                if chunk.skipped {
                    let limit = MAX_LINE_BYTES >> 20;
                    let reason = format!("a line longer than {limit} MiB was left out; split it");
                    part.problem(chunk.place, &reason);
                } else {
                    if chunk.number == 0 {
                        lines.warn(chunk.place, &mut part);
                    }
                    lines.read(
                        decode::repair(&mut buffer),
                        chunk.place,
                        chunk.time_above,
                        &mut part,
                    );
                }
                order.deliver(chunk.number, part);
            }
        };
        let cores = if small { 1 } else { thread::available_parallelism().map_or(1, usize::from) };
        thread::scope(|scope| {
            for _ in 1..cores.min(MAX_THREADS) {
                // Where no thread can be started, this one does all the work.
                let _ = thread::Builder::new().spawn_scoped(scope, work);
            }
            work();
        });
        chunks.into_inner().unwrap_or_else(PoisonError::into_inner).end.unwrap_or(Ok(()))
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
        self.carry = buffer.split_off(cut);
        let newlines = memchr::memchr_iter(b'\n', buffer).count();
        (cut > 0).then(|| self.advance(cut as u64, newlines as u64, time))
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

fn take(chunks: &Mutex<Chunks<'_>>, buffer: &mut Vec<u8>, lines: &Lines) -> Option<Chunk> {
    chunks.lock().ok()?.next(buffer, lines)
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

/// Hands parts to `merge` in the order of their numbers, whichever finishes first.
struct Order<S, M> {
    queue: Mutex<Queue<S, M>>,
    moved: Condvar,
}

struct Queue<S, M> {
    waiting: BTreeMap<usize, S>,
    due: usize,
    merge: M,
    abandoned: bool,
}

impl<S, M: FnMut(S)> Order<S, M> {
    fn new(merge: M) -> Self {
        let queue = Queue { waiting: BTreeMap::new(), due: 0, merge, abandoned: false };
        Self { queue: Mutex::new(queue), moved: Condvar::new() }
    }

    fn deliver(&self, number: usize, part: S) {
        let Ok(queue) = self.queue.lock() else { return };
        let early = |queue: &mut Queue<S, M>| number > queue.due + MAX_WAITING && !queue.abandoned;
        let Ok(mut guard) = self.moved.wait_while(queue, early) else { return };
        let queue = &mut *guard;
        if queue.abandoned {
            return;
        }
        queue.waiting.insert(number, part);
        while let Some(part) = queue.waiting.remove(&queue.due) {
            (queue.merge)(part);
            queue.due += 1;
        }
        self.moved.notify_all();
    }
}

/// Keeps the other threads from waiting for ever for a chunk whose thread has panicked.
struct StopOnPanic<'a, S, M>(&'a Order<S, M>);

impl<S, M> Drop for StopOnPanic<'_, S, M> {
    fn drop(&mut self) {
        if thread::panicking() {
            self.0.queue.lock().unwrap_or_else(PoisonError::into_inner).abandoned = true;
            self.0.moved.notify_all();
        }
    }
}
