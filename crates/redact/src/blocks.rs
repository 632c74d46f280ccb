//! Reading a file of any size in overlapping blocks of whole lines.

use std::io::{self, BufRead, BufReader, Read};

const BLOCK_BYTES: u64 = 1 << 20;
/// A longer line is cut into several blocks.
const MAX_LINE_BYTES: u64 = 8 << 20;
/// Enough for a private key or a Secret object to lie whole in one block.
const OVERLAP_BYTES: usize = 64 << 10;

/// Gives `visit` each block, and the length of its start that repeats earlier text.
/// A compressed file that was cut short ends where it was cut.
pub fn each(
    file: impl Read,
    mut visit: impl FnMut(&str, usize) -> io::Result<()>,
) -> io::Result<()> {
    each_after(String::new(), file, |block, repeated, _| visit(block, repeated))
}

/// As [`each`], for the rest of a file whose next block would start with `block`. `visit` is also
/// told how many bytes of the file the block adds.
pub fn each_after(
    mut block: String,
    file: impl Read,
    mut visit: impl FnMut(&str, usize, usize) -> io::Result<()>,
) -> io::Result<()> {
    let mut file = BufReader::new(file);
    loop {
        let (repeated, mut bytes) = (block.len(), block.into_bytes());
        let read = file.by_ref().take(BLOCK_BYTES).read_to_end(&mut bytes);
        let read =
            read.and_then(|_| file.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut bytes));
        let added = bytes.len() - repeated;
        // The strict check is many times faster, and nearly always passes.
        block = String::from_utf8(bytes)
            .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned());
        if added > 0 {
            visit(&block, repeated, added)?;
        }
        match read {
            Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => return Err(error),
            Ok(1..) => {}
            _ => return Ok(()),
        }
        // The first line stays too, since it may be a table's header.
        let overlap = block.floor_char_boundary(block.len().saturating_sub(OVERLAP_BYTES));
        let header = block.find('\n').filter(|&end| end < overlap.min(OVERLAP_BYTES));
        block.drain(header.map_or(0, |end| end + 1)..overlap);
    }
}
