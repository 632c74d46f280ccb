//! Lines and rows with their places, for the formats that are read from start to end.

use std::io::{self, Read};

use crate::read::decode::Blocks;
use crate::record::Place;

/// A cell may hold a long stack trace, but a quote that never closes must not swallow the file.
const MAX_ROW_BYTES: usize = 4 << 20;

pub struct Lines<'a, R> {
    input: &'a mut Blocks<R>,
    text: String,
    /// The place of the line that comes next.
    next: Place,
}

impl<'a, R: Read> Lines<'a, R> {
    pub fn new(input: &'a mut Blocks<R>) -> Self {
        Self { input, text: String::new(), next: Place { line: 1, ..Place::default() } }
    }

    pub fn next_line(&mut self) -> io::Result<Option<(Place, &str)>> {
        self.next_until(|_| true)
    }

    /// A row goes on over line breaks while a quoted cell is open.
    pub fn next_row(&mut self, separator: u8) -> io::Result<Option<(Place, &str)>> {
        let (mut in_quotes, mut may_open) = (false, true);
        self.next_until(|line| {
            for byte in line.bytes() {
                let toggles = byte == b'"' && (in_quotes || may_open);
                in_quotes ^= toggles;
                // A quote opens a cell at its start, or opens it again as the second of a pair.
                may_open = toggles || byte == separator;
            }
            !in_quotes
        })
    }

    fn next_until(
        &mut self,
        mut ends: impl FnMut(&str) -> bool,
    ) -> io::Result<Option<(Place, &str)>> {
        let place = self.next;
        self.text.clear();
        loop {
            let start = self.text.len();
            let len = self.input.append(&mut self.text, MAX_ROW_BYTES, Some('\n'));
            if self.text.len() >= MAX_ROW_BYTES {
                let reason =
                    format!("line {} is over 4 MiB long, or a quote is not closed", place.line);
                return Err(io::Error::new(io::ErrorKind::InvalidData, reason));
            }
            self.next.line += 1;
            self.next.offset += len as u64;
            if len == 0 || ends(&self.text[start..]) {
                let text = self.text.trim_end_matches(['\r', '\n']);
                return Ok((!self.text.is_empty()).then_some((place, text)));
            }
        }
    }
}
