//! OTLP Protobuf, read as the OTLP JSON that says the same.
//!
//! It is one more layer of decoding, like gzip: each message becomes a line of JSON. So both
//! encodings share one reader, and pointers, searches and redaction work on text as they always do.

mod json;
mod request;
#[cfg(test)]
mod tests;
mod wire;

use std::io::{self, Cursor, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use super::decode::{Source, ZSTD};
use super::structured::UNREAD_KEY;

/// The Collector's default batch of 8,192 records fits with 4 KiB for each.
const MAX_MESSAGE_BYTES: u64 = 32 << 20;
/// The start of an input, from which its framing is told.
const HEAD_BYTES: u64 = 512;
const PREFIX_BYTES: usize = 4;
/// The longest varint.
const LENGTH_BYTES: usize = 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Framing {
    /// The Collector's file exporter: each message follows its length, in four big-endian bytes.
    Prefixed,
    /// The body of a request. It is a list of resources, each of which is taken as a message.
    Bare,
}

/// Whether an input with these first four bytes may be Protobuf.
pub fn may_start(magic: &[u8]) -> bool {
    match *magic {
        [wire::FIRST, 0x80..=0xff, ..] | [wire::FIRST, _, wire::FIRST | wire::SECOND, _] => true,
        [a, b, c, d] => (1..=MAX_MESSAGE_BYTES).contains(&u32::from_be_bytes([a, b, c, d]).into()),
        _ => false,
    }
}

impl Framing {
    fn of(head: &[u8]) -> Option<Self> {
        let (_, message) = head.split_at_checked(PREFIX_BYTES).filter(|(it, _)| may_start(it))?;
        if head[0] == wire::FIRST {
            return request::starts(head).then_some(Self::Bare);
        }
        let is_known = message.starts_with(ZSTD) || is_json(message) || request::starts(message);
        is_known.then_some(Self::Prefixed)
    }
}

/// With compression, the Collector frames JSON in the same way.
fn is_json(message: &[u8]) -> bool {
    message.starts_with(b"{\"resource")
}

/// `source` as JSON if it is OTLP Protobuf, and otherwise as it is. `growth` rises by the bytes
/// that JSON adds, which are no sign of a decompression bomb.
pub fn as_json<'a>(mut source: Source<'a>, growth: Arc<AtomicI64>) -> Source<'a> {
    let mut head = Vec::new();
    let mut outcome = source.by_ref().take(PREFIX_BYTES as u64).read_to_end(&mut head);
    if outcome.is_ok() && may_start(&head) {
        outcome = source.by_ref().take(HEAD_BYTES).read_to_end(&mut head);
    }
    let framing = Framing::of(&head);
    let source = Box::new(Cursor::new(head).chain(Failing(outcome.err())).chain(source));
    let Some(framing) = framing else { return source };
    let (source, line) = (io::BufReader::new(source as Source<'a>), Cursor::default());
    Box::new(Messages { source, framing, growth, line, number: 0, offset: 0, has_ended: false })
}

/// Puts a failure back in its place, after the bytes that came before it.
struct Failing(Option<io::Error>);

impl Read for Failing {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        self.0.take().map_or(Ok(0), Err)
    }
}

struct Messages<'a> {
    source: io::BufReader<Source<'a>>,
    framing: Framing,
    growth: Arc<AtomicI64>,
    /// The JSON of the current message.
    line: Cursor<Vec<u8>>,
    number: u64,
    /// The bytes taken from the source.
    offset: u64,
    has_ended: bool,
}

/// Why a message was not read, or not all of it.
enum Fault {
    Cut,
    /// The messages after it cannot be found.
    Length,
    Damaged(String),
}

impl Read for Messages<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.line.read(buffer)? {
                0 if !self.has_ended && !buffer.is_empty() => self.advance()?,
                read => return Ok(read),
            }
        }
    }
}

impl Messages<'_> {
    fn advance(&mut self) -> io::Result<()> {
        let (start, mut line) = (self.offset, Vec::new());
        self.number += 1;
        let fault = match self.length()? {
            _ if self.offset == start => {
                self.has_ended = true;
                None
            }
            Ok(length) => self.message(length, &mut line)?.err(),
            Err(fault) => Some(fault),
        };
        if let Some(fault) = fault {
            self.has_ended = !matches!(fault, Fault::Damaged(_));
            let what = match fault {
                Fault::Cut => "is cut off; copy the file again to get the rest".to_owned(),
                Fault::Length => format!(
                    "is damaged or over {} MiB, and the rest was not read",
                    MAX_MESSAGE_BYTES >> 20
                ),
                Fault::Damaged(why) => format!("was not read in full: {why}"),
            };
            // In the text, the gap survives an export, and the next message can still be read.
            let reason = format!("Protobuf message {} at byte {start} {what}", self.number);
            let unread =
                serde_json::json!({UNREAD_KEY: {"reason": reason, "ends": self.has_ended}});
            line.extend(format!("{unread}\n").bytes());
        }
        self.line = Cursor::new(line);
        Ok(())
    }

    /// It allocates only for the bytes that are there, whatever a length claims.
    fn take(&mut self, length: u64, bytes: &mut Vec<u8>) -> io::Result<bool> {
        let read = self.source.by_ref().take(length).read_to_end(bytes)? as u64;
        self.offset += read;
        Ok(read == length)
    }

    fn length(&mut self) -> io::Result<Result<u64, Fault>> {
        let mut bytes = Vec::new();
        let mut is_whole = match self.framing {
            Framing::Prefixed => self.take(PREFIX_BYTES as u64, &mut bytes)?,
            Framing::Bare => self.take(2, &mut bytes)?,
        };
        let goes_on = |bytes: &[u8]| bytes.last() >= Some(&0x80) && bytes.len() <= LENGTH_BYTES;
        while is_whole && self.framing == Framing::Bare && goes_on(&bytes) {
            is_whole = self.take(1, &mut bytes)?;
        }
        let length = match (self.framing, &bytes[..]) {
            _ if !is_whole => return Ok(Err(Fault::Cut)),
            (Framing::Prefixed, &[a, b, c, d]) => Some(u32::from_be_bytes([a, b, c, d]).into()),
            (Framing::Bare, [wire::FIRST, length @ ..]) => wire::varint(&mut &*length),
            _ => None,
        };
        Ok(length.filter(|&length| length <= MAX_MESSAGE_BYTES).ok_or(Fault::Length))
    }

    fn message(&mut self, length: u64, line: &mut Vec<u8>) -> io::Result<Result<(), Fault>> {
        let mut message = Vec::new();
        let is_whole = self.take(length, &mut message)?;
        let mut outcome = Ok(());
        if self.framing == Framing::Prefixed && message.starts_with(ZSTD) {
            let packed = std::mem::take(&mut message);
            outcome = unpack(&packed, &mut message);
        }
        let written = match self.framing {
            Framing::Bare => request::write([Ok(&message[..])].into_iter(), line),
            Framing::Prefixed if is_json(&message) => {
                line.extend(message.iter().chain(b"\n"));
                Ok(())
            }
            Framing::Prefixed => request::write(wire::all(&message, wire::FIRST), line),
        };
        self.growth.fetch_add(line.len() as i64 - message.len() as i64, Relaxed);
        Ok(if is_whole { outcome.and(written).map_err(Fault::Damaged) } else { Err(Fault::Cut) })
    }
}

fn unpack(packed: &[u8], message: &mut Vec<u8>) -> Result<(), String> {
    let read = zstd::Decoder::with_buffer(packed)
        .and_then(|decoder| decoder.take(MAX_MESSAGE_BYTES + 1).read_to_end(message));
    match read.map_err(|error| format!("it cannot be unpacked ({error})"))? as u64 {
        ..=MAX_MESSAGE_BYTES => Ok(()),
        _ => Err(format!("it unpacks to over {} MiB", MAX_MESSAGE_BYTES >> 20)),
    }
}
