//! Reads a chunk of lines, which may mix plain text, JSON and the wrappers of log collectors.

use std::hash::BuildHasher;
use std::io;
use std::sync::Arc;

use super::chunks::{Chunks, Mark};
use super::dates::{Dating, DayStart, Midnights};
use super::prefix::Learned;
use super::stack::{Candidate, Expect};
use super::structured::{self, JsonLines, is_fence};
use super::text::{Forms, Layout, multiline};
use super::wrapped::{self, INTERLEAVED_LINES, Unwrapper, Wrapping};
use super::{decode, lookalikes, preamble};
use crate::record::{Field, Place, Record, Series, Sink};
use crate::time::{self, Calendar};
use cairn_core::text;
use cairn_core::time::Nanos;

/// How much of a chunk's end is first searched for the start of a record.
const PROBE_BYTES: usize = 2 << 10;
/// How much of an input's start is searched for times without a date.
const CLOCK_SAMPLE_BYTES: usize = 8 << 10;

/// How the lines of one input are written.
#[derive(Debug, Clone)]
pub struct Lines {
    layout: Layout,
    wrapping: Wrapping,
    /// The length of the title above JSON lines, or none if the input is not JSON lines.
    json_start: Option<u64>,
    /// Empty unless the input has times without a date.
    days: Arc<[DayStart]>,
}

impl Lines {
    pub fn learn(head: &str, calendar: Calendar) -> Self {
        let head = &lookalikes::to_ascii(head);
        let layout = Layout::learn(head, calendar);
        let wrapping = Wrapping {
            prefix: Learned::from_head(head, &layout),
            keeps_newlines: wrapped::keep_newlines(head),
        };
        let json_start = preamble::json_start(head).filter(|&at| head[at..].starts_with('{'));
        Self { layout, wrapping, json_start: json_start.map(|at| at as u64), days: Arc::default() }
    }

    /// If the input has times of day without a date, the same with those times left undated.
    pub fn undated(&self, head: &str) -> Option<Self> {
        let (mut undated, mut probe) = (self.clone(), Probe::default());
        undated.layout.calendar.defers_dates = true;
        undated.read(text::prefix(head, CLOCK_SAMPLE_BYTES), Place::default(), None, &mut probe);
        probe.0.iter().filter_map(|seen| seen.time).any(time::is_undated).then_some(undated)
    }

    /// Whether the date of a record depends on the lines after it.
    pub fn counts_midnights(&self) -> bool {
        self.layout.calendar.defers_dates
    }

    /// If the input has times of day without a date, reads it through to find its midnights.
    pub fn find_days<'a>(&mut self, head: &str, reopen: impl FnOnce() -> io::Result<Chunks<'a>>) {
        let Some(undated) = self.undated(head) else { return };
        let mut midnights = Midnights::default();
        let merge = |part: Probe, _: Option<Mark>| {
            let timed = part.0.iter().filter_map(|seen| Some((seen.place.line, seen.time?)));
            timed.for_each(|(line, time)| midnights.see(line, time));
        };
        // The read that follows meets the same error, and reports it.
        let _ = reopen().and_then(|chunks| chunks.read(&undated, Probe::default, merge));
        let days = midnights.finish(self.layout.calendar.written);
        if !days.is_empty() {
            *self = Self { days: days.into(), ..undated };
        }
    }

    /// Reports what had to be assumed about the whole input.
    pub fn warn(&self, place: Place, sink: &mut dyn Sink) {
        if self.layout.has_ambiguous_dates {
            sink.problem(place, time::READ_MONTH_FIRST);
        }
    }

    /// Reads `text`, which starts at `start`. A line without a time takes that of the record above.
    pub fn read(&self, text: &str, start: Place, time_above: Option<Nanos>, sink: &mut dyn Sink) {
        lookalikes::read_as_ascii(text, start.offset, sink, |text, sink| {
            self.read_ascii(text, start, Dating { sink, time_above, days: &self.days })
        });
    }

    fn read_ascii(&self, text: &str, start: Place, sink: Dating<'_>) {
        let layout = self.layout.for_text(text);
        let mut reader = Reader {
            text,
            start,
            layout: &layout,
            forms: Forms::default(),
            open: None,
            fields: Vec::new(),
            unwrapper: Unwrapper::new(text, start.offset, self.layout, self.wrapping, sink),
        };
        let mut json = JsonLines::new(layout.calendar);
        let coloured = memchr::memchr(0x1b, text.as_bytes()).is_some();
        let mut from = 0;
        let ends = memchr::memchr_iter(b'\n', text.as_bytes()).chain([text.len()]);
        for (number, end) in (start.line..).zip(ends) {
            let line = &text[from..end];
            let line = line.strip_suffix('\r').unwrap_or(line);
            let extent = Extent { line: number, from, to: from + line.len() };
            from = end + 1;
            if line.trim_ascii_end().is_empty() || reader.continues(line, extent) || is_fence(line)
            {
                continue;
            }
            reader.close();
            let place = extent.place(start);
            if line.trim_ascii_start().starts_with('{')
                && json.read(line, place, &mut reader.unwrapper)
            {
                continue;
            }
            if self.is_remark(line, place) {
                reader.unwrapper.problem(place, &preamble::skipped(line));
            } else if !reader.unwrapper.take_line(line, place, coloured) {
                reader.open = Some(Open { head: line, extent, expect: Expect::after(line) });
            }
        }
        reader.close();
        reader.unwrapper.flush();
    }

    /// A title or a comment among JSON lines, or the heading that `journalctl` prints.
    #[inline]
    fn is_remark(&self, line: &str, place: Place) -> bool {
        match self.json_start {
            Some(start) => place.offset < start || preamble::is_comment(line),
            None => line.starts_with("-- Logs begin at") || line.starts_with("-- Journal begins"),
        }
    }

    /// An offset near the end of `bytes` at which a record starts, and the time of the one before.
    ///
    /// The reader itself is asked, so the two cannot disagree.
    pub fn last_boundary(&self, bytes: &mut [u8]) -> Option<(usize, Option<Nanos>)> {
        // Line numbers are not known here, so times stay undated until the next chunk is read.
        let undated = Self { days: Arc::default(), ..self.clone() };
        let mut window = PROBE_BYTES;
        loop {
            let before = &bytes[..bytes.len().saturating_sub(window)];
            let from = memchr::memrchr(b'\n', before).map_or(0, |at| at + 1);
            let mut probe = Probe::default();
            let start = Place { offset: from as u64, ..Place::default() };
            undated.read(decode::repair(&mut bytes[from..]), start, None, &mut probe);
            let boundary = probe.last_boundary();
            if boundary.is_some() || from == 0 {
                return boundary;
            }
            window *= 8;
        }
    }
}

/// One or more lines of a chunk.
#[derive(Clone, Copy)]
struct Extent {
    line: u64,
    from: usize,
    to: usize,
}

impl Extent {
    fn place(self, start: Place) -> Place {
        let len = u32::try_from(self.to - self.from).unwrap_or(u32::MAX);
        Place { line: self.line, item: 0, offset: start.offset + self.from as u64, len }
    }
}

/// A record of plain text that the next line may continue.
struct Open<'a> {
    head: &'a str,
    extent: Extent,
    expect: Expect,
}

struct Reader<'a, 's> {
    text: &'a str,
    start: Place,
    layout: &'a Layout,
    forms: Forms,
    open: Option<Open<'a>>,
    fields: Vec<Field<'a>>,
    unwrapper: Unwrapper<'a, 's>,
}

impl Reader<'_, '_> {
    fn continues(&mut self, line: &str, extent: Extent) -> bool {
        let Some(open) = self.open.as_mut().filter(|open| open.expect.may_join(line)) else {
            return false;
        };
        let after = &self.text[extent.to..];
        let after = after.strip_prefix('\r').unwrap_or(after);
        let after = Some(after.strip_prefix('\n').unwrap_or(after));
        let candidate = Candidate { line, head: open.head, after, layout: self.layout };
        let Some(expect) = open.expect.join(&candidate) else { return false };
        (open.expect, open.extent.to) = (expect, extent.to);
        true
    }

    fn close(&mut self) {
        let Some(Open { head, extent, .. }) = self.open.take() else { return };
        let raw = &self.text[extent.from..extent.to];
        let place = extent.place(self.start);
        if head == "{" && JsonLines::new(self.layout.calendar).read(raw, place, &mut self.unwrapper)
        {
            return;
        }
        if raw.len() > head.len() && raw.contains('\x1b') {
            let envelope = Record { place, raw, message: raw, ..Record::default() };
            return self.layout.open(&envelope, |record| self.unwrapper.record(record));
        }
        self.fields.clear();
        let mut record = Record { place, raw, ..Record::default() };
        let syslog = self.forms.parse(self.layout, head, &mut record, &mut self.fields);
        if raw.len() > head.len() {
            multiline::complete(raw, &mut record, &mut self.fields);
        } else if let Some(body) = syslog
            && self.unwrapper.may_take_syslog(body.text, record.level)
        {
            let fields = &self.fields[..body.header_fields];
            if self.unwrapper.take_syslog(&Record { message: body.text, fields, ..record.clone() })
            {
                return;
            }
        }
        // Shortens the record's lifetime to that of the borrowed fields.
        let mut record: Record<'_> = record;
        record.fields = &self.fields;
        structured::embedded(&record, &self.layout.calendar, |record| {
            self.unwrapper.record(record)
        });
    }
}

/// Notes where each record lies, its time and its writer.
#[derive(Default)]
struct Probe(Vec<Seen>);

struct Seen {
    place: Place,
    time: Option<Nanos>,
    /// A hash of the instance and the stream.
    writer: u64,
}

impl Probe {
    /// The last start of a record that no earlier record reaches past. The first record may have
    /// started before the probe, and the last may join the one above once its next line is known,
    /// so neither is trusted. With several writers, that holds for as many as can be interleaved.
    fn last_boundary(&self) -> Option<(usize, Option<Nanos>)> {
        let is_interleaved = self.0.windows(2).any(|pair| pair[0].writer != pair[1].writer);
        let margin = if is_interleaved { INTERLEAVED_LINES as usize } else { 1 };
        let trusted = &self.0[..self.0.len().saturating_sub(margin)];
        let (mut reach, mut boundary) = (0, None);
        for (passed, pair) in trusted.windows(2).enumerate() {
            reach = reach.max(pair[0].place.offset + u64::from(pair[0].place.len));
            if passed >= margin && reach <= pair[1].place.offset {
                boundary = Some((pair[1].place.offset as usize, pair[0].time));
            }
        }
        boundary
    }
}

impl Sink for Probe {
    fn record(&mut self, record: &Record<'_>) {
        if record.place.item == 0 {
            let stream = record.fields.iter().find(|(name, _)| name == "stream");
            let writer = foldhash::fast::FixedState::default().hash_one((record.instance, stream));
            self.0.push(Seen { place: record.place, time: record.time, writer });
        }
    }

    fn series(&mut self, _: Series) {}

    fn problem(&mut self, _: Place, _: &str) {}
}
