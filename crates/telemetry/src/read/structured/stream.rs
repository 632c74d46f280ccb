//! Reads a file of JSON values, however they are laid out, in bounded memory.
//!
//! A small value is read whole. Of a large or cut-off reply, the list is read item by item.

use std::io::{self, Read};

use super::json::{Fault, Tape};
use super::out::{Out, line_breaks};
use super::shape;
use crate::read::decode::Blocks;
use crate::read::preamble;
use crate::record::{Place, Sink};
use crate::time::Calendar;

/// What is read at a time. A list that runs past this much is read item by item.
const CHUNK_BYTES: usize = 1 << 20;
/// The most for what must be in memory whole: one trace, one stream, one resource's batch.
const MAX_ITEM_BYTES: usize = 64 << 20;

/// Reads from `place`, which is the start of the file or of a line between two values.
pub fn read(
    input: &mut Blocks<impl Read>,
    place: Place,
    calendar: Calendar,
    sink: &mut dyn Sink,
) -> io::Result<()> {
    let mut window = Window { input, text: String::new(), at: 0, place, ended: false };
    let mut tape = Tape::default();
    // Inside a list that is read item by item: how many brackets are open.
    let mut depth = 0;
    let (mut is_above_json, mut is_cut_off) = (place.offset == 0, false);
    while let Some(first) = window.next_value(depth == 0)? {
        if depth > 0 && first == b']' {
            window.leave(std::mem::take(&mut depth))?;
            continue;
        }
        is_above_json &= !matches!(first, b'{' | b'[');
        let text = &window.text[window.at..];
        let mut out = Out::new(sink, text, window.place, calendar);
        let (node, outcome) = tape.parse(text);
        let is_short = outcome == Err(Fault::Cut) && !window.ended;
        let stands_alone = depth > 0 || matches!(first, b'{' | b'[');
        let open_list = || shape::list(node).filter(|list| list.is_open());
        let used = match outcome {
            Ok(()) if stands_alone => {
                shape::read(node, &mut out);
                node.range().end
            }
            Err(_) if is_short && text.len() < CHUNK_BYTES => 0,
            Err(Fault::Cut | Fault::Malformed | Fault::TooLarge)
                if let Some(list) = open_list().filter(|list| list.item(0).is_object()) =>
            {
                let start = list.range().start + 1;
                depth += Brackets::default().depth_after(&text[..start]);
                start
            }
            Err(_) if is_short => 0,
            Err(Fault::TooLarge) => return Err(too_large()),
            _ => match text.find('\n').or(window.ended.then_some(text.len())) {
                Some(end) => {
                    let fault = outcome.err().unwrap_or(Fault::Malformed);
                    malformed(&text[..end], fault, is_above_json, &mut out);
                    is_cut_off |= fault == Fault::Cut && !is_above_json;
                    depth = 0;
                    end
                }
                None => 0,
            },
        };
        window.place.item = out.items;
        if used == 0 { window.fill()? } else { window.advance(used) }
    }
    if depth > 0 {
        sink.problem(window.place, &Fault::Cut.to_string());
    }
    if depth > 0 || is_cut_off {
        sink.cut_off();
    }
    Ok(())
}

/// A line that is no JSON is still a record, unless a limit refuses it.
fn malformed(line: &str, fault: Fault, is_above_json: bool, out: &mut Out<'_>) {
    let line = line.trim_end();
    if line.is_empty() || is_fence(line) {
        return;
    }
    if is_above_json || preamble::is_comment(line) {
        return out.problem(0..line.len(), &preamble::skipped(line));
    }
    out.problem(0..line.len(), &fault.to_string());
    if fault != Fault::TooDeep {
        out.text(0..line.len());
    }
}

/// The line before or after text that was copied from Markdown. It says nothing.
#[inline]
pub fn is_fence(line: &str) -> bool {
    let is_name = |rest: &str| rest.trim_ascii_end().bytes().all(|byte| byte.is_ascii_alphabetic());
    line.strip_prefix("```").is_some_and(is_name)
}

fn too_large() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, Fault::TooLarge)
}

/// The part of the file that is in memory.
struct Window<'a, R> {
    input: &'a mut Blocks<R>,
    text: String,
    /// The first byte of `text` that is still to be read, and its place.
    at: usize,
    place: Place,
    ended: bool,
}

impl<R: Read> Window<'_, R> {
    /// Doubles the buffer, so that a long value is scanned only a few times.
    fn fill(&mut self) -> io::Result<()> {
        self.text.drain(..std::mem::take(&mut self.at));
        if self.text.len() >= MAX_ITEM_BYTES {
            return Err(too_large());
        }
        let wanted = (self.text.len() + self.text.len().max(CHUNK_BYTES)).min(MAX_ITEM_BYTES);
        // A character may end three bytes further on.
        self.text.reserve_exact(wanted + 3 - self.text.len());
        self.input.append(&mut self.text, wanted, None);
        self.ended = self.text.len() < wanted;
        Ok(())
    }

    fn advance(&mut self, len: usize) {
        self.place.line += line_breaks(&self.text[self.at..self.at + len]);
        self.place.offset += len as u64;
        self.at += len;
    }

    /// Moves to the next value and returns its first byte. Between documents, items count anew.
    fn next_value(&mut self, between_documents: bool) -> io::Result<Option<u8>> {
        let line = self.place.line;
        loop {
            let rest = &self.text[self.at..];
            let value = rest.trim_start_matches([' ', '\t', '\r', '\n', ',', '\u{feff}', '\x1e']);
            let first = value.bytes().next();
            self.advance(rest.len() - value.len());
            if first.is_some() || self.ended {
                if between_documents && self.place.line > line {
                    self.place.item = 0;
                }
                return Ok(first);
            }
            self.fill()?;
        }
    }

    /// Passes over the end of a reply whose list has been read.
    fn leave(&mut self, depth: usize) -> io::Result<()> {
        let mut brackets = Brackets { depth, ..Brackets::default() };
        loop {
            let rest = &self.text[self.at..];
            let end = rest.bytes().position(|byte| brackets.after(byte) == 0);
            self.advance(end.map_or(rest.len(), |end| end + 1));
            if end.is_some() || self.ended {
                return Ok(());
            }
            self.fill()?;
        }
    }
}

/// Counts the brackets that are open outside strings.
#[derive(Default)]
struct Brackets {
    depth: usize,
    in_string: bool,
    escaped: bool,
}

impl Brackets {
    fn after(&mut self, byte: u8) -> usize {
        match byte {
            _ if std::mem::take(&mut self.escaped) => {}
            b'\\' => self.escaped = true,
            b'"' => self.in_string = !self.in_string,
            b'{' | b'[' if !self.in_string => self.depth += 1,
            b'}' | b']' if !self.in_string => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
        self.depth
    }

    fn depth_after(mut self, text: &str) -> usize {
        text.bytes().fold(0, |_, byte| self.after(byte))
    }
}
