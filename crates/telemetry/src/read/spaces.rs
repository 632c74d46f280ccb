//! No-break spaces, which text has in place of plain ones once it has been through a ticket or a
//! chat. The readers get a copy with plain spaces, and each record gets its own bytes back.

use std::borrow::Cow;

use crate::record::{Place, Record, Series, Sink};

/// Java writes the narrow one before `PM`.
const NO_BREAK: [char; 3] = ['\u{a0}', '\u{2007}', '\u{202f}'];

/// Where each one starts and ends. Their first bytes are rare, so most texts cost one fast search.
fn find(text: &str) -> impl Iterator<Item = (usize, usize)> {
    memchr::memchr2_iter(0xc2, 0xe2, text.as_bytes()).filter_map(|at| {
        let rest = text[at..].strip_prefix(NO_BREAK)?;
        Some((at, text.len() - rest.len()))
    })
}

pub fn plain(text: &str) -> Cow<'_, str> {
    if find(text).next().is_some() { text.replace(NO_BREAK, " ").into() } else { text.into() }
}

/// Has `read` read `text` with plain spaces. The text starts at `offset` in its input.
pub fn read_plain(
    text: &str,
    offset: u64,
    sink: &mut dyn Sink,
    read: impl FnOnce(&str, &mut dyn Sink),
) {
    let Cow::Owned(plain) = plain(text) else { return read(text, sink) };
    let shifts = find(text).scan(0, |removed, (start, end)| {
        *removed += end - start - 1;
        Some(((end - *removed) as u32, *removed as u32))
    });
    read(&plain, &mut Restored { text, offset, shifts: shifts.collect(), sink });
}

/// Takes the records of the copy, and moves their places to the text.
struct Restored<'a> {
    text: &'a str,
    offset: u64,
    /// From which byte of the copy on the text is how many bytes ahead.
    shifts: Vec<(u32, u32)>,
    sink: &'a mut dyn Sink,
}

impl Restored<'_> {
    fn in_text(&self, at: usize) -> usize {
        let passed = self.shifts.partition_point(|&(from, _)| from as usize <= at);
        at + self.shifts[..passed].last().map_or(0, |&(_, ahead)| ahead as usize)
    }
}

impl Sink for Restored<'_> {
    fn record(&mut self, record: &Record<'_>) {
        let start = record.place.offset.saturating_sub(self.offset) as usize;
        let (from, to) = (self.in_text(start), self.in_text(start + record.place.len as usize));
        let place =
            Place { offset: self.offset + from as u64, len: (to - from) as u32, ..record.place };
        let raw = self.text.get(from..to).unwrap_or_default();
        self.sink.record(&Record { place, raw, ..record.clone() });
    }

    fn series(&mut self, series: Series) {
        self.sink.series(series);
    }

    fn problem(&mut self, place: Place, reason: &str) {
        self.sink.problem(place, reason);
    }
}
