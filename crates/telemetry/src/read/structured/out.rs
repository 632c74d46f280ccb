//! Hands records to the sink, each with its place in the file.

use std::ops::Range;

use memchr::memchr_iter;

use crate::record::{Place, Record, Series, Sink};
use crate::time::Calendar;
use cairn_core::text;

/// How much of a malformed value is mined. The raw record keeps all of it.
const UNSTRUCTURED_MESSAGE_BYTES: usize = 2000;

/// Takes the records that lie in one piece of text.
pub struct Out<'a> {
    sink: &'a mut dyn Sink,
    text: &'a str,
    /// Where `text` starts in the file.
    offset: u64,
    /// A byte of `text` and its line, so that each line is counted once.
    cursor: (usize, u64),
    /// The records so far on this line or in this document.
    pub items: u32,
    pub calendar: Calendar,
}

impl<'a> Out<'a> {
    /// `start` is the place of the first byte of `text`; its item is the last one given out.
    pub fn new(sink: &'a mut dyn Sink, text: &'a str, start: Place, calendar: Calendar) -> Self {
        Self {
            sink,
            text,
            offset: start.offset,
            cursor: (0, start.line),
            items: start.item,
            calendar,
        }
    }

    /// Passes on the record that lies in these bytes of the text.
    pub fn record(&mut self, range: Range<usize>, record: Record<'_>) {
        let record = self.placed(range, record);
        self.sink.record(&record);
    }

    /// Passes on a record whose message is a line of text with a header of its own.
    pub fn wrapped(&mut self, range: Range<usize>, envelope: Record<'_>) {
        let envelope = self.placed(range, envelope);
        self.sink.wrapped(&envelope, self.calendar);
    }

    /// What fits no structure is still a record.
    pub fn text(&mut self, range: Range<usize>) {
        let message = text::prefix(&self.text[range.clone()], UNSTRUCTURED_MESSAGE_BYTES);
        self.wrapped(range, Record { message, ..Record::default() });
    }

    fn placed<'r>(&mut self, range: Range<usize>, record: Record<'r>) -> Record<'r>
    where
        'a: 'r,
    {
        let alone = self.items == 0 && range.start == 0;
        self.items = self.items.saturating_add(1);
        let item = if alone { 0 } else { self.items };
        let place = Place { item, ..self.place(range.clone()) };
        Record { place, raw: &self.text[range], ..record }
    }

    pub fn series(&mut self, series: Series) {
        if !series.points.is_empty() {
            self.sink.series(series);
        }
    }

    pub fn problem(&mut self, range: Range<usize>, reason: &str) {
        let place = self.place(range);
        self.sink.problem(place, reason);
    }

    pub fn cut_off(&mut self) {
        self.sink.cut_off();
    }

    fn place(&mut self, range: Range<usize>) -> Place {
        let (at, line) = self.cursor;
        let line = if range.start >= at {
            line + line_breaks(&self.text[at..range.start])
        } else {
            line - line_breaks(&self.text[range.start..at])
        };
        self.cursor = (range.start, line);
        let len = u32::try_from(range.len()).unwrap_or(u32::MAX);
        Place { line, item: 0, offset: self.offset + range.start as u64, len }
    }
}

pub fn line_breaks(text: &str) -> u64 {
    memchr_iter(b'\n', text.as_bytes()).count() as u64
}
