//! Reads a chunk of lines, which may mix plain text, JSON and the wrappers of container runtimes.

use super::stack::{self, Candidate, Expect};
use super::structured::{JsonLines, is_fence};
use super::text::Layout;
use super::wrapped::{self, Unwrapper};
use super::{decode, spaces};
use crate::record::{Field, MAX_FIELDS, Place, Record, Series, Sink};
use crate::time::{self, Calendar};
use cairn_core::time::Nanos;

/// The first stretch at the end of a chunk that is searched for the start of a record.
const PROBE_BYTES: usize = 2 << 10;

/// How the lines of one input are written.
#[derive(Debug, Clone, Copy)]
pub struct Lines {
    layout: Layout,
    /// Wrapped lines end in a newline, so one that does not is only a piece.
    terminated: bool,
}

impl Lines {
    pub fn learn(head: &str, calendar: Calendar) -> Self {
        let head = &spaces::plain(head);
        Self { layout: Layout::learn(head, calendar), terminated: wrapped::are_terminated(head) }
    }

    /// Says what had to be assumed about the whole input.
    pub fn warn(&self, place: Place, sink: &mut dyn Sink) {
        if self.layout.ambiguous {
            sink.problem(place, time::READ_MONTH_FIRST);
        }
    }

    /// Reads `text`, which starts at `start`. A line without a time takes that of the record above.
    pub fn read(&self, text: &str, start: Place, time_above: Option<Nanos>, sink: &mut dyn Sink) {
        spaces::read_plain(text, start.offset, sink, |text, sink| {
            self.read_plain(text, start, time_above, sink)
        });
    }

    fn read_plain(&self, text: &str, start: Place, time_above: Option<Nanos>, sink: &mut dyn Sink) {
        let layout = self.layout.for_text(text);
        let mut reader = Reader {
            text,
            start,
            layout: &layout,
            open: None,
            time_above,
            fields: Vec::new(),
            unwrapper: Unwrapper::new(text, start.offset, &self.layout, self.terminated, sink),
        };
        let mut json = JsonLines::new(layout.calendar);
        let coloured = memchr::memchr(0x1b, text.as_bytes()).is_some();
        let mut from = 0;
        let ends = memchr::memchr_iter(b'\n', text.as_bytes()).chain([text.len()]);
        for (number, end) in (start.line..).zip(ends) {
            let line = &text[from..end];
            let line = line.strip_suffix('\r').unwrap_or(line);
            let span = Lump { line: number, from, to: from + line.len() };
            from = end + 1;
            if line.trim_ascii_end().is_empty() || reader.continues(line, span) || is_fence(line) {
                continue;
            }
            reader.close();
            let place = span.place(start);
            if line.trim_ascii_start().starts_with('{')
                && json.read(line, place, &mut reader.unwrapper)
            {
                continue;
            }
            if !reader.unwrapper.unwrap(line, place, coloured) {
                reader.unwrapper.close();
                reader.open = Some(Open { head: line, span, expect: Expect::after(line) });
            }
        }
        reader.close();
        reader.unwrapper.close();
    }

    /// An offset near the end of `bytes` at which a record starts, and the time of the one before.
    ///
    /// The reader itself is asked, so the two cannot disagree. It does not trust the first record
    /// that it sees, which may have started earlier, nor the last, which may join the one above
    /// once its next line is known.
    pub fn last_boundary(&self, bytes: &mut [u8]) -> Option<(usize, Option<Nanos>)> {
        let mut window = PROBE_BYTES;
        loop {
            let before = &bytes[..bytes.len().saturating_sub(window)];
            let from = memchr::memrchr(b'\n', before).map_or(0, |at| at + 1);
            let mut probe = Probe::default();
            let start = Place { offset: from as u64, ..Place::default() };
            self.read(decode::repair(&mut bytes[from..]), start, None, &mut probe);
            if let [_, .., (_, time), (offset, _), _] = probe.0[..] {
                return Some((offset as usize, time));
            }
            if from == 0 {
                return None;
            }
            window *= 8;
        }
    }
}

/// One or more lines of a chunk.
#[derive(Clone, Copy)]
struct Lump {
    line: u64,
    from: usize,
    to: usize,
}

impl Lump {
    fn place(self, start: Place) -> Place {
        let len = u32::try_from(self.to - self.from).unwrap_or(u32::MAX);
        Place { line: self.line, item: 0, offset: start.offset + self.from as u64, len }
    }
}

/// A record of plain text that the next line may continue.
struct Open<'a> {
    head: &'a str,
    span: Lump,
    expect: Expect,
}

struct Reader<'a, 's> {
    text: &'a str,
    start: Place,
    layout: &'a Layout,
    open: Option<Open<'a>>,
    time_above: Option<Nanos>,
    fields: Vec<Field<'a>>,
    unwrapper: Unwrapper<'a, 's>,
}

impl Reader<'_, '_> {
    fn continues(&mut self, line: &str, span: Lump) -> bool {
        let Some(open) = self.open.as_mut().filter(|open| open.expect.may_join(line)) else {
            return false;
        };
        let after = &self.text[span.to..];
        let after = after.strip_prefix('\r').unwrap_or(after);
        let after = Some(after.strip_prefix('\n').unwrap_or(after));
        let candidate = Candidate { line, head: open.head, after, layout: self.layout };
        let Some(expect) = open.expect.join(&candidate) else { return false };
        (open.expect, open.span.to) = (expect, span.to);
        true
    }

    fn close(&mut self) {
        let Some(Open { head, span, .. }) = self.open.take() else { return };
        let raw = &self.text[span.from..span.to];
        self.fields.clear();
        let mut record = Record { place: span.place(self.start), raw, ..Record::default() };
        self.layout.parse(head, &mut record, &mut self.fields);
        if raw.len() > head.len() {
            record.detail = raw[head.len()..].trim_start_matches(['\r', '\n']);
            if stack::is_slow_query(head) {
                slow_query(&mut record, &mut self.fields);
            }
        }
        self.time_above = record.time.or(self.time_above);
        // The fields live only as long as this call.
        let mut record: Record<'_> = record;
        (record.time, record.fields) = (self.time_above, &self.fields);
        self.unwrapper.sink.record(&record);
    }
}

/// In MySQL's slow-query log the statement is the message, and the comments above it are fields.
fn slow_query<'a>(record: &mut Record<'a>, fields: &mut Vec<Field<'a>>) {
    let (comments, statements): (Vec<_>, Vec<_>) =
        record.detail.lines().partition(|line| line.starts_with('#'));
    let figures = comments.into_iter().flat_map(|line| line.trim_start_matches('#').split("  "));
    let figures = figures.filter_map(|figure| figure.split_once(": ")).take(MAX_FIELDS);
    fields.clear();
    fields.extend(figures.map(|(name, value)| (name.trim().into(), value.trim().into())));
    let is_setting = |line: &&str| line.starts_with("SET timestamp=") || line.starts_with("use ");
    record.message =
        statements.into_iter().find(|line| !is_setting(line)).unwrap_or(record.message);
}

/// Notes where each record starts, and its time.
#[derive(Default)]
struct Probe(Vec<(u64, Option<Nanos>)>);

impl Sink for Probe {
    fn record(&mut self, record: &Record<'_>) {
        if record.place.item == 0 {
            self.0.push((record.place.offset, record.time));
        }
    }

    fn series(&mut self, _: Series) {}

    fn problem(&mut self, _: Place, _: &str) {}
}
