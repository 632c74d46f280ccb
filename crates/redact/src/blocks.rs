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
    let (mut file, mut block) = (BufReader::new(file), String::new());
    loop {
        let mut bytes = Vec::new();
        let read = file.by_ref().take(BLOCK_BYTES).read_to_end(&mut bytes);
        let read =
            read.and_then(|_| file.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut bytes));
        let repeated = block.len();
        block += &String::from_utf8_lossy(&bytes);
        if !bytes.is_empty() {
            visit(&block, repeated)?;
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
