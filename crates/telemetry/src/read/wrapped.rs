//! Reassembles what a container runtime or a collector has cut up: a long line that was split in
//! parts, and a stack trace that became one entry for each line.
//!
//! The lines of several writers may be interleaved, so each writer's last record stays open for a
//! while. A record's place runs from its first line to its last, with whatever lies between.

use std::collections::VecDeque;
use std::fmt::Write;
use std::mem;

use super::dates::Dating;
use super::prefix::{self, Learned};
use super::stack::{Candidate, Expect};
use super::structured::JsonLines;
use super::text::{self, Layout};
use crate::record::{Field, Level, Namespace, Place, Record, Series, Sink, SpanId, TraceId};
use crate::time::Calendar;
use cairn_core::time::Nanos;

/// Docker splits a line after 16 KiB.
const PART_BYTES: usize = 16_000;
/// A record is complete once this many lines of other writers have followed it.
pub const INTERLEAVED_LINES: u64 = 24;
/// Records are passed on in order. This many may wait behind one that is still open.
const MAX_WAITING: usize = 256;

/// Whether wrapped lines keep their newline in the file that starts with `head`, as Docker's do.
pub fn keep_newlines(head: &str) -> bool {
    let (mut lines, mut terminated) = (0, 0);
    for line in head.lines().filter(|line| line.starts_with('{') && line.contains("\"log\":")) {
        lines += 1;
        terminated += usize::from(line.contains("\\n\""));
    }
    terminated > 0 && terminated * 4 >= lines
}

/// How the lines of one input are wrapped.
#[derive(Debug, Clone, Copy)]
pub struct Wrapping {
    pub prefix: Option<Learned>,
    /// Whole lines end in a newline, so one that does not is only a part.
    pub keeps_newlines: bool,
}

/// A sink that holds each wrapped line until it is known that no later one continues it.
pub struct Unwrapper<'a, 's> {
    sink: Dating<'s>,
    chunk: &'a str,
    chunk_offset: u64,
    layout: Layout,
    wrapping: Wrapping,
    waiting: VecDeque<Held>,
    /// Records that were passed on, kept for their buffers.
    spare: Vec<Held>,
    json: JsonLines,
    uncoloured: String,
}

/// What an envelope says about its line that a [`Record`] has no room for.
#[derive(Clone, Copy, Default)]
struct Framing<'a> {
    /// The stream or container, which tells apart the writers of one instance.
    channel: &'a str,
    is_partial: bool,
    /// The envelope's time has no year, so a full time in the line itself is better.
    has_vague_time: bool,
    /// Every line has a header of its own, so only a stack trace continues a record.
    is_syslog: bool,
}

/// A copy of an envelope, with all the lines that have joined it.
#[derive(Default)]
struct Held {
    place: Place,
    last_line: u64,
    /// Its writer has begun another record.
    is_complete: bool,
    time: Option<Nanos>,
    has_vague_time: bool,
    level: Level,
    ids: (Option<TraceId>, Option<SpanId>),
    service: String,
    namespace: Namespace<String>,
    instance: String,
    channel: String,
    /// The first `field_count` are in use.
    fields: Vec<Field<'static>>,
    field_count: usize,
    text: String,
    /// The last line in `text` lacks its end.
    is_partial: bool,
    expect: Option<Expect>,
}

impl<'a, 's> Unwrapper<'a, 's> {
    pub fn new(
        chunk: &'a str,
        chunk_offset: u64,
        layout: Layout,
        wrapping: Wrapping,
        sink: Dating<'s>,
    ) -> Self {
        let (waiting, spare, uncoloured) = Default::default();
        let json = JsonLines::new(layout.calendar);
        Self { sink, chunk, chunk_offset, layout, wrapping, waiting, spare, json, uncoloured }
    }

    /// Takes a line of text if it has a collector's prefix or colours, and tells whether it did.
    #[inline]
    pub fn take_line(&mut self, line: &str, place: Place, may_be_coloured: bool) -> bool {
        if may_be_coloured && line.contains('\x1b') {
            self.take_coloured(line, place);
            return true;
        }
        (prefix::is_possible(line, self.wrapping.prefix) && self.take_prefixed(line, place))
            // A coloured header often has a trace without colours below it.
            || (may_be_coloured
                && self.join(&Record { place, message: line, ..Record::default() }, Framing::default()))
    }

    fn take_coloured(&mut self, line: &str, place: Place) {
        let mut plain = mem::take(&mut self.uncoloured);
        plain.clear();
        // Writing to a string cannot fail.
        let _ = write!(plain, "{}", anstream::adapter::strip_str(line));
        if !self.take_line(&plain, place, false) {
            self.take(&Record { place, message: &plain, ..Record::default() }, Framing::default());
        }
        self.uncoloured = plain;
    }

    fn take_prefixed(&mut self, line: &str, place: Place) -> bool {
        let Some(line) = prefix::split(line, self.wrapping.prefix, &self.layout) else {
            return false;
        };
        let mut fields = [("stream", line.stream), ("container", line.container)]
            .map(|(name, value)| -> Field<'_> { (name.into(), value.into()) });
        fields.sort_by_key(|(_, value)| value.is_empty());
        let envelope = Record {
            place,
            time: line.stamp.map(|stamp| stamp.time),
            level: line.level,
            service: line.service,
            namespace: Namespace::kubernetes(line.namespace),
            instance: line.instance,
            message: line.text,
            fields: &fields[..fields.partition_point(|(_, value)| !value.is_empty())],
            ..Record::default()
        };
        let framing = Framing {
            channel: if line.stream.is_empty() { line.container } else { line.stream },
            is_partial: line.is_partial,
            has_vague_time: line.stamp.is_some_and(|stamp| !stamp.has_year),
            is_syslog: false,
        };
        self.take(&envelope, framing);
        true
    }

    /// Whether a syslog line with this text is JSON, has a header of its own, or may start a trace.
    #[inline]
    fn opens_record(&self, text: &str, level: Level) -> bool {
        level >= Level::Warn
            || text.starts_with('{')
            || self.layout.opening_stamp(text).is_some()
            || !matches!(Expect::after(text), Expect::Anything | Expect::More)
    }

    /// A quick test that most syslog lines fail.
    #[inline]
    pub fn may_take_syslog(&self, text: &str, level: Level) -> bool {
        !self.waiting.is_empty() || self.opens_record(text, level)
    }

    /// Takes a syslog line if its text, `envelope.message`, opens or continues a record.
    pub fn take_syslog(&mut self, envelope: &Record<'_>) -> bool {
        let text = envelope.message;
        let opens_record = self.opens_record(text, envelope.level);
        // rsyslog writes a tab as its octal code.
        let message = &text.replace("#011", "\t");
        let framing = Framing {
            has_vague_time: self.layout.find_time(envelope.raw).is_none_or(|(_, s)| !s.has_year),
            is_syslog: true,
            ..Framing::default()
        };
        let envelope = Record { message, ..envelope.clone() };
        let joined = self.join(&envelope, framing);
        if !joined && opens_record {
            self.hold(&envelope, framing);
        }
        joined || opens_record
    }

    fn take(&mut self, envelope: &Record<'_>, framing: Framing<'_>) {
        if !self.join(envelope, framing) {
            self.hold(envelope, framing);
        }
    }

    /// Adds a line to its writer's open record if it continues that, and tells whether it did.
    fn join(&mut self, envelope: &Record<'_>, framing: Framing<'_>) -> bool {
        let writer =
            (envelope.instance, framing.channel, envelope.service, envelope.namespace.name);
        let mut latest_first = self.waiting.iter_mut().rev();
        let Some(held) = latest_first
            .find(|h| (&*h.instance, &*h.channel, &*h.service, &*h.namespace.name) == writer)
        else {
            return false;
        };
        let mut layout = self.layout;
        layout.has_headers = !framing.is_syslog;
        let line = envelope.message.trim_end_matches(['\r', '\n']);
        held.is_complete = !(held.is_open_at(envelope.place.line) && held.join(line, &layout));
        if !held.is_complete {
            let end = envelope.place.offset + u64::from(envelope.place.len);
            held.place.len = u32::try_from(end - held.place.offset).unwrap_or(u32::MAX);
            (held.last_line, held.is_partial) = (envelope.place.line, framing.is_partial);
        }
        !held.is_complete
    }

    fn hold(&mut self, envelope: &Record<'_>, framing: Framing<'_>) {
        while self.waiting.len() >= MAX_WAITING
            || self.waiting.front().is_some_and(|held| !held.is_open_at(envelope.place.line))
        {
            self.release_first();
        }
        if framing.is_partial || !envelope.message.trim_ascii().is_empty() {
            let mut held = self.spare.pop().unwrap_or_default();
            held.copy(envelope, framing);
            self.waiting.push_back(held);
        }
    }

    /// Passes on every record that is held.
    #[inline]
    pub fn flush(&mut self) {
        while !self.waiting.is_empty() {
            self.release_first();
        }
    }

    fn release_first(&mut self) {
        let Some(held) = self.waiting.pop_front() else { return };
        let from = (held.place.offset - self.chunk_offset) as usize;
        let own_stamp = || self.layout.opening_stamp(&held.text).filter(|stamp| stamp.has_year);
        let own_stamp = held.has_vague_time.then(own_stamp).flatten();
        let envelope = Record {
            place: held.place,
            raw: self.chunk.get(from..from + held.place.len as usize).unwrap_or_default(),
            time: own_stamp.map(|stamp| stamp.time).or(held.time),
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
        let has_vague_time = held.has_vague_time;
        let mut inside = Inside { envelope: &envelope, has_vague_time, sink: &mut self.sink };
        let is_json = held.text.starts_with('{');
        if !(is_json && self.json.read(&held.text, held.place, &mut inside)) {
            self.layout.open(&envelope, |record| self.sink.record(record));
        }
        self.spare.push(held);
    }
}

impl Held {
    fn is_open_at(&self, line: u64) -> bool {
        !self.is_complete && line <= self.last_line + INTERLEAVED_LINES
    }

    fn copy(&mut self, envelope: &Record<'_>, framing: Framing<'_>) {
        (self.place, self.last_line) = (envelope.place, envelope.place.line);
        (self.time, self.level) = (envelope.time, envelope.level);
        (self.is_partial, self.has_vague_time) = (framing.is_partial, framing.has_vague_time);
        (self.ids, self.expect, self.is_complete) = ((envelope.trace, envelope.span), None, false);
        envelope.service.clone_into(&mut self.service);
        envelope.namespace.name.clone_into(&mut self.namespace.name);
        self.namespace.is_logical = envelope.namespace.is_logical;
        envelope.instance.clone_into(&mut self.instance);
        framing.channel.clone_into(&mut self.channel);
        envelope.message.trim_end_matches(['\r', '\n']).clone_into(&mut self.text);
        if !envelope.detail.is_empty() {
            self.text.extend(["\n", envelope.detail]);
        }
        self.fields.resize_with(self.fields.len().max(envelope.fields.len()), Field::default);
        self.field_count = 0;
        let kept = envelope.fields.iter().filter(|(name, _)| part_field(name).is_none());
        for (to, from) in self.fields.iter_mut().zip(kept) {
            (*from.0).clone_into(to.0.to_mut());
            (*from.1).clone_into(to.1.to_mut());
            self.field_count += 1;
        }
    }

    /// Adds `line` if it continues the record, and tells whether it did.
    fn join(&mut self, line: &str, layout: &Layout) -> bool {
        // The rest of a line may have been lost, and then the next has a time of its own.
        if self.is_partial && layout.opening_stamp(line).is_none() {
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

/// The fields by which Docker's log drivers (fluentd, FireLens, journald) and Vector number the
/// parts of a line.
enum PartField {
    IsPart,
    IsLast,
    Other,
}

fn part_field(name: &str) -> Option<PartField> {
    Some(match name {
        "partial_message" | "CONTAINER_PARTIAL_MESSAGE" | "_partial" => PartField::IsPart,
        "partial_last" | "CONTAINER_PARTIAL_LAST" => PartField::IsLast,
        "partial_id" | "partial_ordinal" | "CONTAINER_PARTIAL_ID" | "CONTAINER_PARTIAL_ORDINAL" => {
            PartField::Other
        }
        _ => return None,
    })
}

impl Sink for Unwrapper<'_, '_> {
    #[inline]
    fn record(&mut self, record: &Record<'_>) {
        self.flush();
        self.sink.record(record);
    }

    fn wrapped(&mut self, envelope: &Record<'_>, calendar: Calendar) {
        if envelope.place.item != 0 {
            self.flush();
            return self.sink.wrapped(envelope, calendar);
        }
        let (line, mut framing, mut is_last) = (envelope.message, Framing::default(), false);
        framing.is_partial =
            !line.ends_with('\n') && (self.wrapping.keeps_newlines || line.len() >= PART_BYTES);
        for (name, value) in envelope.fields {
            match (&**name, &**value, part_field(name)) {
                ("stream" | "source", "stdout" | "stderr", _) => framing.channel = value,
                ("logtag" | "_p", "P", _) | (_, "true", Some(PartField::IsPart)) => {
                    framing.is_partial = true;
                }
                ("logtag" | "_p", "F", _) | (_, "true", Some(PartField::IsLast)) => is_last = true,
                _ => {}
            }
        }
        framing.is_partial &= !is_last;
        self.take(envelope, framing);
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
    has_vague_time: bool,
    sink: &'s mut dyn Sink,
}

impl Sink for Inside<'_, '_> {
    fn record(&mut self, inner: &Record<'_>) {
        let record = text::within(self.envelope, inner);
        let time = inner.time.filter(|_| self.has_vague_time).or(record.time);
        self.sink.record(&Record { time, ..record });
    }

    fn series(&mut self, series: Series) {
        self.sink.series(series);
    }

    fn problem(&mut self, _: Place, reason: &str) {
        self.sink.problem(self.envelope.place, reason);
    }
}
