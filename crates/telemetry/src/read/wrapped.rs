//! Lines that a container runtime or a collector has wrapped: CRI, Docker, Fluent Bit, and the
//! output of `kubectl logs` and `docker compose logs`.
//!
//! The wrapper cuts a stack trace into one entry for each line, and a long line into pieces.
//! Both are put together again here.

use std::fmt::Write;
use std::mem;

use super::stack::{Candidate, Expect};
use super::structured::{self, JsonLines};
use super::text::{self, Layout};
use crate::record::{Field, Level, Namespace, Place, Record, Series, Sink, SpanId, TraceId};
use crate::scan;
use crate::time::Calendar;
use cairn_core::time::Nanos;

/// Docker cuts a line after 16 KiB.
const PIECE_BYTES: usize = 16_000;

/// Whether wrapped lines keep their newline in the file that starts with `head`, as Docker's do.
pub fn are_terminated(head: &str) -> bool {
    let (mut lines, mut terminated) = (0, 0);
    for line in head.lines().filter(|line| line.starts_with('{') && line.contains("\"log\":")) {
        lines += 1;
        terminated += usize::from(line.contains("\\n\""));
    }
    terminated > 0 && terminated * 4 >= lines
}

/// A sink that holds each wrapped line until it is known that the next does not continue it.
pub struct Unwrapper<'a, 's> {
    pub sink: &'s mut dyn Sink,
    chunk: &'a str,
    chunk_offset: u64,
    layout: Layout,
    terminated: bool,
    held: Held,
    json: JsonLines,
    /// A line without its colours.
    plain: String,
}

/// A copy of an envelope. Its buffers serve one record after another.
#[derive(Default)]
struct Held {
    place: Option<Place>,
    time: Option<Nanos>,
    level: Level,
    ids: (Option<TraceId>, Option<SpanId>),
    service: String,
    namespace: Namespace<String>,
    instance: String,
    stream: String,
    /// The first `field_count` are in use.
    fields: Vec<Field<'static>>,
    field_count: usize,
    text: String,
    /// The last line in `text` lacks its end.
    unfinished: bool,
    expect: Option<Expect>,
}

impl<'a, 's> Unwrapper<'a, 's> {
    pub fn new(
        chunk: &'a str,
        chunk_offset: u64,
        layout: &Layout,
        terminated: bool,
        sink: &'s mut dyn Sink,
    ) -> Self {
        let mut layout = *layout;
        layout.headed = true;
        let (json, (held, plain)) = (JsonLines::new(layout.calendar), Default::default());
        Self { sink, chunk, chunk_offset, layout, terminated, held, json, plain }
    }

    /// Takes a line of text if it is wrapped or coloured, and tells whether it was.
    #[inline]
    pub fn unwrap(&mut self, line: &str, place: Place, may_be_coloured: bool) -> bool {
        match line.as_bytes() {
            _ if may_be_coloured && line.contains('\x1b') => self.unwrap_coloured(line, place),
            [b'a'..=b'z', ..] | [b'[', b'p', ..] | [_, _, _, _, _, _, _, _, _, _, b'T', ..] => {
                self.unwrap_plain(line, place)
            }
            _ => false,
        }
    }

    fn unwrap_coloured(&mut self, line: &str, place: Place) -> bool {
        let mut plain = mem::take(&mut self.plain);
        plain.clear();
        // Writing to a string cannot fail.
        let _ = write!(plain, "{}", anstream::adapter::strip_str(line));
        if !self.unwrap_plain(&plain, place) {
            self.take(&Record { place, message: &plain, ..Record::default() }, "", false);
        }
        self.plain = plain;
        true
    }

    fn unwrap_plain(&mut self, line: &str, place: Place) -> bool {
        let (service, instance, rest) = label(line).unwrap_or(("", "", line));
        let (time, rest) =
            self.runtime_time(rest).map_or((None, rest), |(t, rest)| (Some(t), rest));
        if time.is_none() && instance.is_empty() {
            return false;
        }
        let (stream, unfinished, message) = cri(rest).unwrap_or(("", false, rest));
        let fields = [("stream".into(), stream.into())];
        let fields = if stream.is_empty() { &[][..] } else { &fields };
        let envelope =
            Record { place, time, service, instance, message, fields, ..Record::default() };
        self.take(&envelope, stream, unfinished);
        true
    }

    /// The time with which a runtime starts a line: before CRI's stream, or with all nine digits.
    fn runtime_time<'l>(&self, line: &'l str) -> Option<(Nanos, &'l str)> {
        if line.as_bytes().get(10) != Some(&b'T') {
            return None;
        }
        let len = memchr::memchr(b' ', line.as_bytes()).unwrap_or(line.len());
        let rest = line.get(len + 1..).unwrap_or_default();
        let nine_digits = line.get(20..29).is_some_and(|d| d.bytes().all(|b| b.is_ascii_digit()));
        if !nine_digits && cri(rest).is_none() {
            return None;
        }
        self.layout.stamp(line).filter(|stamp| stamp.len == len).map(|stamp| (stamp.time, rest))
    }

    fn take(&mut self, envelope: &Record<'_>, stream: &str, unfinished: bool) {
        let line = envelope.message.trim_end_matches(['\r', '\n']);
        let held = &mut self.held;
        let same_writer = held.place.is_some()
            && (&*held.service, &*held.instance) == (envelope.service, envelope.instance)
            && held.namespace.name == envelope.namespace.name
            && held.stream == stream;
        if same_writer && held.join(line, &self.layout) {
            held.unfinished = unfinished;
            if let Some(place) = &mut held.place {
                let end = envelope.place.offset + u64::from(envelope.place.len);
                place.len = u32::try_from(end - place.offset).unwrap_or(u32::MAX);
            }
            return;
        }
        self.close();
        if unfinished || !line.trim_ascii().is_empty() {
            self.held.copy(envelope, line, stream, unfinished);
        }
    }

    /// Hands on the record that is held, if there is one.
    #[inline]
    pub fn close(&mut self) {
        if let Some(place) = self.held.place.take() {
            self.release(place);
        }
    }

    fn release(&mut self, place: Place) {
        let held = &self.held;
        let from = (place.offset - self.chunk_offset) as usize;
        let envelope = Record {
            place,
            raw: self.chunk.get(from..from + place.len as usize).unwrap_or_default(),
            time: held.time,
            level: held.level,
            service: &held.service,
            namespace: Namespace {
                name: &held.namespace.name,
                is_logical: held.namespace.is_logical,
            },
            instance: &held.instance,
            message: &held.text,
            trace: held.ids.0,
            span: held.ids.1,
            fields: &held.fields[..held.field_count],
            ..Record::default()
        };
        let mut inside = Inside { envelope: &envelope, sink: self.sink };
        let is_json = held.text.starts_with('{') && !held.text.contains('\n');
        if !(is_json && self.json.read(&held.text, place, &mut inside)) {
            self.layout.open(&envelope, |record| self.sink.record(record));
        }
    }
}

impl Held {
    fn copy(&mut self, envelope: &Record<'_>, line: &str, stream: &str, unfinished: bool) {
        (self.place, self.time, self.level) = (Some(envelope.place), envelope.time, envelope.level);
        (self.ids, self.unfinished, self.expect) =
            ((envelope.trace, envelope.span), unfinished, None);
        envelope.service.clone_into(&mut self.service);
        envelope.namespace.name.clone_into(&mut self.namespace.name);
        self.namespace.is_logical = envelope.namespace.is_logical;
        envelope.instance.clone_into(&mut self.instance);
        stream.clone_into(&mut self.stream);
        line.clone_into(&mut self.text);
        if !envelope.detail.is_empty() {
            self.text.extend(["\n", envelope.detail]);
        }
        self.field_count = envelope.fields.len();
        self.fields.resize_with(self.fields.len().max(self.field_count), Field::default);
        for (to, from) in self.fields.iter_mut().zip(envelope.fields) {
            (*from.0).clone_into(to.0.to_mut());
            (*from.1).clone_into(to.1.to_mut());
        }
    }

    /// Adds `line` if it continues the record, and tells whether it did.
    fn join(&mut self, line: &str, layout: &Layout) -> bool {
        // The rest of a line may have been lost, and then the next has a time of its own.
        if self.unfinished && !layout.opens_with_time(line) {
            self.text.push_str(line);
            return true;
        }
        if !line.trim_ascii().is_empty() {
            let head = self.text.lines().next().unwrap_or_default();
            let expect = self.expect.unwrap_or_else(|| Expect::after(head));
            // An entry in JSON carries its own stack trace.
            self.expect = expect.join(&Candidate { line, head, after: None, layout });
            if self.expect.is_none() || head.starts_with("{\"") {
                return false;
            }
        }
        self.text.extend(["\n", line]);
        true
    }
}

impl Sink for Unwrapper<'_, '_> {
    fn record(&mut self, record: &Record<'_>) {
        self.close();
        self.sink.record(record);
    }

    fn wrapped(&mut self, envelope: &Record<'_>, calendar: Calendar) {
        if envelope.place.item != 0 {
            self.close();
            return self.sink.wrapped(envelope, calendar);
        }
        let field = |names: &[&str]| {
            let found = envelope.fields.iter().find(|(name, _)| names.contains(&&**name));
            found.map_or("", |(_, value)| value)
        };
        let line = envelope.message;
        let cut = !line.ends_with('\n') && (self.terminated || line.len() >= PIECE_BYTES);
        self.take(envelope, field(&["stream"]), cut || field(&["logtag", "_p"]) == "P");
    }

    fn series(&mut self, series: Series) {
        self.sink.series(series);
    }

    fn problem(&mut self, place: Place, reason: &str) {
        self.sink.problem(place, reason);
    }
}

/// Takes the records of a JSON line that came in an envelope.
struct Inside<'a, 's> {
    envelope: &'a Record<'a>,
    sink: &'s mut dyn Sink,
}

impl Sink for Inside<'_, '_> {
    fn record(&mut self, record: &Record<'_>) {
        self.sink.record(&text::within(self.envelope, record));
    }

    fn series(&mut self, series: Series) {
        self.sink.series(series);
    }

    fn problem(&mut self, _: Place, reason: &str) {
        self.sink.problem(self.envelope.place, reason);
    }
}

/// The service, the instance and the rest of `web-1  | text` or `[pod/web-5d8f/app] text`.
fn label(line: &str) -> Option<(&str, &str, &str)> {
    if let Some(rest) = line.strip_prefix("[pod/") {
        let (name, rest) = rest.split_once(']')?;
        let pod = name.split('/').next()?;
        return Some((structured::workload(pod), pod, rest.strip_prefix(' ').unwrap_or(rest)));
    }
    if !line.starts_with(|c: char| c.is_ascii_lowercase()) {
        return None;
    }
    let (name, rest) = scan::split(line, |lanes| {
        !(lanes.letters() | lanes.digits() | lanes.within(b'-', b'.') | lanes.is(b'_'))
    });
    let rest = rest.strip_prefix(' ')?.trim_ascii_start().strip_prefix('|')?;
    let numbered = name.trim_end_matches(|c: char| c.is_ascii_digit()).strip_suffix(['-', '_']);
    Some((numbered.unwrap_or(name), name, rest.strip_prefix(' ').unwrap_or(rest)))
}

/// The stream, whether the line goes on, and the text of `stdout F text`.
fn cri(text: &str) -> Option<(&str, bool, &str)> {
    let (stream, rest) =
        text.split_at_checked(6).filter(|(s, _)| matches!(*s, "stdout" | "stderr"))?;
    match rest.as_bytes() {
        [b' ', tag @ (b'F' | b'P')] | [b' ', tag @ (b'F' | b'P'), b' ', ..] => {
            Some((stream, *tag == b'P', rest.get(3..).unwrap_or_default()))
        }
        _ => None,
    }
}
