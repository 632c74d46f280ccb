//! Characters that stand in for ASCII: the no-break spaces of text that went through a ticket or a
//! chat, and the full-width letters and digits of East Asian input methods. The readers get a copy
//! in ASCII, and each record gets its own bytes back.

use std::borrow::Cow;

use crate::record::{Place, Record, Series, Sink};
use crate::scan::{self, Lanes};

fn ascii_for(character: char) -> Option<char> {
    match character {
        // Java writes the narrow one before `PM`.
        '\u{a0}' | '\u{2007}' | '\u{202f}' | '\u{3000}' => Some(' '),
        '０'..='９' | 'Ａ'..='Ｚ' | 'ａ'..='ｚ' => {
            char::from_u32(u32::from(character) - 0xfee0)
        }
        _ => None,
    }
}

/// Where each one starts and ends.
fn find(text: &str) -> impl Iterator<Item = (usize, usize)> {
    let first_bytes = |lanes: Lanes| lanes.is(0xc2) | lanes.within(0xe2, 0xe3) | lanes.is(0xef);
    let mut at = if text.is_ascii() { text.len() } else { 0 };
    std::iter::from_fn(move || {
        loop {
            let start = at + scan::until(&text.as_bytes()[at..], first_bytes);
            let character = text[start..].chars().next()?;
            at = start + character.len_utf8();
            if ascii_for(character).is_some() {
                return Some((start, at));
            }
        }
    })
}

pub fn to_ascii(text: &str) -> Cow<'_, str> {
    match find(text).next() {
        Some(_) => text.chars().map(|c| ascii_for(c).unwrap_or(c)).collect(),
        None => text.into(),
    }
}

/// Gives `read` the ASCII copy of `text`, which starts at `offset` in its input.
pub fn read_as_ascii(
    text: &str,
    offset: u64,
    sink: &mut dyn Sink,
    read: impl FnOnce(&str, &mut dyn Sink),
) {
    let Cow::Owned(copy) = to_ascii(text) else { return read(text, sink) };
    let shifts = find(text).scan(0, |removed, (start, end)| {
        *removed += end - start - 1;
        Some(((end - *removed) as u32, *removed as u32))
    });
    read(&copy, &mut Restored { text, offset, shifts: shifts.collect(), sink });
}

/// Takes the records of the copy, and moves their places to the text.
struct Restored<'a> {
    text: &'a str,
    offset: u64,
    /// An offset in the copy, and the bytes that the copy has lost up to there.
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
