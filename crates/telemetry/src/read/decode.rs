//! From stored bytes to text: unpacking, with a guard against bombs, and decoding.

use std::io::{self, Cursor, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed};

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::{Cause, protobuf};

/// Real logs pack 5 to 50 times, and one line repeated packs 300 times or more.
pub const MAX_RATIO: u64 = 250;
/// Up to this unpacked size, any ratio is accepted.
const HARMLESS_BYTES: u64 = 32 << 20;
/// The packed bytes that must be read before the ratio is trusted.
const RATIO_SAMPLE: u64 = HARMLESS_BYTES / MAX_RATIO;
/// Text has next to no control characters, and random bytes have one in nine.
const BYTES_PER_CONTROL: usize = 32;
const BINARY_SAMPLE: usize = 8 << 10;

const BLOCK_BYTES: u64 = 64 << 10;

const GZIP: &[u8] = &[0x1f, 0x8b];
pub const ZSTD: &[u8] = &[0x28, 0xb5, 0x2f, 0xfd];

pub type Source<'a> = Box<dyn Read + Send + 'a>;

#[derive(Debug, thiserror::Error)]
#[error("a decompression bomb")]
pub struct Bomb;

/// The text of an input.
pub struct Text<'a> {
    decoded: Source<'a>,
    /// The bytes taken from the input, and given out.
    taken: Arc<AtomicU64>,
    given: u64,
    /// The bytes that Protobuf gains as JSON.
    growth: Arc<AtomicI64>,
}

pub fn text<'a>(source: Source<'a>, progress: &'a AtomicU64) -> io::Result<Text<'a>> {
    let taken = Arc::new(AtomicU64::new(0));
    let mut source = Counted { source, progress, taken: taken.clone() };
    let magic = magic(&mut source)?;
    let source = Cursor::new(magic.clone()).chain(source);
    let unpacked: Source<'a> = if magic.starts_with(GZIP) {
        Box::new(flate2::read::MultiGzDecoder::new(source))
    } else if magic.starts_with(ZSTD) {
        Box::new(zstd::Decoder::new(source)?)
    } else {
        Box::new(source)
    };
    let growth = Arc::<AtomicI64>::default();
    let unpacked = protobuf::as_json(unpacked, growth.clone());
    let decoded =
        DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(unpacked);
    // Asked for a few bytes at a time, the decoder loses a last character that was cut.
    Ok(Text { decoded: Box::new(io::BufReader::new(decoded)), taken, given: 0, growth })
}

pub fn magic(source: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut magic = Vec::new();
    source.take(ZSTD.len() as u64).read_to_end(&mut magic)?;
    Ok(magic)
}

/// Whether offsets in the text are offsets in the input. Byte order marks and the magic numbers
/// of gzip and zstd all hold a byte outside ASCII.
pub fn is_verbatim(magic: &[u8]) -> bool {
    magic.is_ascii() && !protobuf::may_start(magic)
}

impl<'a> Text<'a> {
    /// Bytes that are neither packed nor encoded, such as those from the middle of a plain file.
    pub fn verbatim(source: Source<'a>, progress: &'a AtomicU64) -> Self {
        let taken = Arc::new(AtomicU64::new(0));
        let decoded = Box::new(Counted { source, progress, taken: taken.clone() });
        Self { decoded, taken, given: 0, growth: Arc::default() }
    }

    /// Whether the input is packed, and its ratio is either too high or not yet known.
    pub fn may_be_bomb(&self) -> bool {
        let taken = self.taken.load(Relaxed);
        self.exceeds_ratio() || (self.unpacked() > taken && taken < RATIO_SAMPLE)
    }

    fn exceeds_ratio(&self) -> bool {
        self.unpacked() / MAX_RATIO > self.taken.load(Relaxed)
    }

    fn unpacked(&self) -> u64 {
        self.given.saturating_add_signed(-self.growth.load(Relaxed))
    }
}

impl Read for Text<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.unpacked() > HARMLESS_BYTES && self.exceeds_ratio() {
            return Err(io::Error::other(Bomb));
        }
        let read = self.decoded.read(buffer)?;
        self.given += read as u64;
        Ok(read)
    }
}

struct Counted<'a> {
    source: Source<'a>,
    progress: &'a AtomicU64,
    taken: Arc<AtomicU64>,
}

impl Read for Counted<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.source.read(buffer)?;
        self.progress.fetch_add(read as u64, Relaxed);
        self.taken.fetch_add(read as u64, Relaxed);
        Ok(read)
    }
}

/// Refuses an input that starts with these bytes, unless they are text.
pub fn expect_text(head: &[u8]) -> Result<(), Cause> {
    if head.get(257..262) == Some(b"ustar") || head.starts_with(b"PK\x03\x04") {
        return Err(Cause::Archive);
    }
    let sample = &head[..head.len().min(BINARY_SAMPLE)];
    let is_control = |byte: &&u8| **byte < b' ' && !byte.is_ascii_whitespace() && **byte != 0x1b;
    let controls = sample.iter().filter(is_control).count();
    if controls > 1 && controls * BYTES_PER_CONTROL > sample.len() {
        Err(Cause::Binary)
    } else {
        Ok(())
    }
}

/// How the lines of an input end.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LineEnds {
    /// LF or CRLF. A CR elsewhere redraws a progress bar, and stays in its line.
    Feeds,
    /// A bare CR, as in Excel's "CSV (Macintosh)" and in what a serial console leaves.
    Returns,
}

impl LineEnds {
    pub fn of(head: &[u8]) -> Self {
        let inside = head.trim_ascii();
        if !inside.contains(&b'\n') && inside.contains(&b'\r') {
            Self::Returns
        } else {
            Self::Feeds
        }
    }

    /// Turns each bare CR into LF, which keeps every offset.
    pub fn to_feeds(self, bytes: &mut [u8]) {
        if self == Self::Returns {
            bytes.iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
        }
    }
}

/// The bytes as text. A stray byte becomes `?`, which leaves every offset as it was.
pub fn repair(bytes: &mut [u8]) -> &str {
    let mut at = 0;
    while !bytes[at..].is_ascii()
        && let Err(error) = str::from_utf8(&bytes[at..])
    {
        at += error.valid_up_to();
        bytes[at] = b'?';
    }
    str::from_utf8(bytes).unwrap_or_default()
}

/// A source as text, for readers that go from its start to its end. A failure looks like the end,
/// so that all before it is still read.
pub struct Blocks<R> {
    source: R,
    block: String,
    /// How much of the block has been given out.
    given: usize,
    /// The start of a character that may go on in the next block.
    held: Vec<u8>,
    pub failure: Option<io::Error>,
}

impl<R: Read> Blocks<R> {
    pub fn new(source: R) -> Self {
        Self { source, block: String::new(), given: 0, held: Vec::new(), failure: None }
    }

    /// Adds to `text` until it has `len` bytes, or until `stop` or the end, and tells how many it added.
    pub fn append(&mut self, text: &mut String, len: usize, stop: Option<char>) -> usize {
        let start = text.len();
        while text.len() < len && self.refill() {
            let rest = &self.block[self.given..];
            let rest = &rest[..rest.ceil_char_boundary(len - text.len())];
            let end = stop.and_then(|stop| Some(rest.find(stop)? + stop.len_utf8()));
            let piece = &rest[..end.unwrap_or(rest.len())];
            text.push_str(piece);
            self.given += piece.len();
            if end.is_some() {
                break;
            }
        }
        text.len() - start
    }

    /// Whether there is more to give.
    fn refill(&mut self) -> bool {
        if self.given == self.block.len() && self.failure.is_none() {
            let mut bytes = std::mem::take(&mut self.held);
            bytes.reserve(BLOCK_BYTES as usize);
            let outcome = self.source.by_ref().take(BLOCK_BYTES).read_to_end(&mut bytes);
            if matches!(outcome, Ok(read) if read as u64 == BLOCK_BYTES)
                && let Some(after) = bytes.iter().rev().take(4).position(|&byte| byte >= 0xc0)
            {
                self.held = bytes.split_off(bytes.len() - after - 1);
            }
            repair(&mut bytes).clone_into(&mut self.block);
            (self.given, self.failure) = (0, outcome.err());
        }
        self.given < self.block.len()
    }
}
