//! A log entry put together from named fields: a JSON object, a row of a table, OTLP attributes.

use std::borrow::Cow;
use std::fmt::Write;
use std::ops::Range;

use super::ids::{span_id, trace_id};
use super::json::{Node, Tape};
use super::level;
use super::names::{self, Folded, Meaning, Rank};
use super::origin::{Best, Origin};
use super::out::Out;
use super::span::Draft;
use crate::read::text::within;
use crate::record::{Field, Kind, Level, Record, SpanId, TraceId, add_field};
use crate::time::Calendar;
use cairn_core::time::Nanos;

/// Past these a nested object stays one field, so that no record costs more than its length.
const FLATTENED_FIELDS: usize = 256;
const MAX_KEY_BYTES: usize = 200;
/// Scales of numbers overlap, so a level in words is believed before a number.
const NUMERIC_LEVEL: Rank = 3;
/// September 2001. A smaller number in a field of unknown meaning is a duration or a count.
const EARLIEST_GUESSED_TIME: Nanos = Nanos(1_000_000_000_000_000_000);

/// The fields of one record, sorted by what they mean.
#[derive(Debug, Clone)]
pub struct Entry<'a> {
    pub kind: Kind<'a>,
    calendar: Calendar,
    origin: Origin<'a>,
    time: Best<Nanos>,
    /// Added to the time, for formats that give whole seconds and their fraction apart.
    nanosecond: i64,
    level: Best<Level>,
    /// Kept with its key, since it becomes a plain field if a better-ranked one follows.
    message: Best<Field<'a>>,
    stack: Best<Field<'a>>,
    trace: Best<TraceId>,
    span: Best<SpanId>,
    fields: Vec<Field<'a>>,
}

impl<'a> Entry<'a> {
    pub fn new(calendar: Calendar) -> Self {
        let (kind, origin, time, level, message, stack, trace, span, fields) = Default::default();
        Self {
            kind,
            calendar,
            origin,
            time,
            nanosecond: 0,
            level,
            message,
            stack,
            trace,
            span,
            fields,
        }
    }

    pub fn coming_from(self, origin: Origin<'a>) -> Self {
        Self { origin, ..self }
    }

    pub fn of(object: Node<'a>, calendar: Calendar) -> Self {
        let mut entry = Self::new(calendar);
        entry.add_members("", object);
        entry
    }

    /// Adds all that `object` holds, with nested keys joined by dots.
    pub fn add_members(&mut self, prefix: &str, object: Node<'a>) {
        for (key, value) in object.members() {
            let key = if prefix.is_empty() { key } else { [prefix, &key].join(".").into() };
            if value.is_object()
                && self.fields.len() < FLATTENED_FIELDS
                && key.len() < MAX_KEY_BYTES
            {
                self.add_members(&key, value);
            } else if value.is_array() && key == "MESSAGE" {
                // journald writes a message with colours or other odd bytes as their numbers.
                let bytes: Vec<u8> = value.items().filter_map(Node::number::<u8>).collect();
                self.add(key, String::from_utf8_lossy(&bytes).into_owned().into());
            } else if value.exists() {
                self.add(key, value.text());
            }
        }
        // pino and bunyan, known by their levels, call the program `name`.
        if prefix.is_empty() && object.has("pid") && object.get("level").number::<u8>().is_some() {
            self.origin.offer(Meaning::Program, 0, object.get("name").text());
        }
        // Serilog's compact format leaves out the level of information.
        if prefix.is_empty() && !self.has_level() && object.has("@t") {
            self.level.offer(Rank::MAX, Level::Info);
        }
    }

    pub fn add(&mut self, key: Cow<'a, str>, value: Cow<'a, str>) {
        let Some((meaning, rank)) = names::meaning(&key) else {
            return add_field(&mut self.fields, (key, value));
        };
        let plain = match meaning {
            _ if value.is_empty() && meaning != Meaning::Line => None,
            Meaning::Message => self.message.offer(rank, (key, value)),
            // A shipper that took the line apart knows better than the line.
            Meaning::Line => self.message.offer(rank.saturating_add(1), (key, value)),
            Meaning::Stack => self.stack.offer(rank, (key, value)),
            Meaning::Time => keep(&mut self.time, rank, self.calendar.parse(&value), (key, value)),
            Meaning::Nanosecond => match value.parse() {
                Ok(fraction @ 0..1_000_000_000) => {
                    self.nanosecond = fraction;
                    None
                }
                _ => keep(&mut self.time, rank, self.calendar.parse(&value), (key, value)),
            },
            Meaning::Level => {
                let is_number = value.starts_with(|c: char| c.is_ascii_digit());
                let rank = rank.saturating_add(if is_number { NUMERIC_LEVEL } else { 0 });
                keep(&mut self.level, rank, level::of(&key, &value), (key, value))
            }
            Meaning::Trace => trace_id(&value).and_then(|id| self.trace.offer(rank, id)).and(None),
            Meaning::Span => span_id(&value).and_then(|id| self.span.offer(rank, id)).and(None),
            Meaning::Status => {
                if let Some(level) = level::of_status(&value).or_else(|| Level::from_word(&value)) {
                    self.level.offer(rank.saturating_add(NUMERIC_LEVEL), level);
                }
                Some((key, value))
            }
            Meaning::Noise => None,
            // These as often name what was called or worked on, which is a value worth counting.
            Meaning::Host | Meaning::Namespace if key == "host" || key == "namespace" => {
                self.origin.offer(meaning, rank, value.clone());
                Some((key, value))
            }
            _ => {
                self.origin.offer(meaning, rank, value);
                None
            }
        };
        if let Some(field) = plain {
            add_field(&mut self.fields, field);
        }
    }

    pub fn time_is(&mut self, rank: Rank, time: Option<Nanos>) {
        if let Some(time) = time {
            self.time.offer(rank, time);
        }
    }

    pub fn level_is(&mut self, level: Option<Level>) {
        if let Some(level) = level {
            self.level.offer(0, level);
        }
    }

    /// For a stream's labels: one named `time` or `message` is not its records' time or message.
    pub fn forget_time_and_message(&mut self) {
        self.time.take();
        self.message.take();
    }

    pub fn has_time(&self) -> bool {
        self.time.get().is_some()
    }

    pub fn has_message(&self) -> bool {
        self.message.get().is_some()
    }

    pub fn has_level(&self) -> bool {
        self.level.get().is_some()
    }

    /// Where no known name gave the time or the level, takes a field whose name and value suggest it.
    fn guess_missing(&mut self) {
        if !self.has_time() {
            let time = |(key, value): &Field<'_>| {
                let time = names::suggests_time(key).then(|| self.calendar.parse(value))?;
                time.filter(|&time| time >= EARLIEST_GUESSED_TIME)
            };
            let found = self.fields.iter().enumerate().find_map(|(at, f)| Some((at, time(f)?)));
            if let Some((at, time)) = found {
                self.time.offer(Rank::MAX, time);
                self.fields.remove(at);
            }
        }
        if !self.has_level() {
            // Alerts and risks are `critical` too, so that word counts only under a known name.
            let level = self.fields.iter().find_map(|(key, value)| {
                let level = Level::from_word(value).filter(|_| names::suggests_level(key))?;
                (level < Level::Fatal || value.eq_ignore_ascii_case("fatal")).then_some(level)
            });
            self.level_is(level);
        }
    }

    /// Gives `take` this entry as the content of a line of text, in which `prefix` stood before it.
    pub fn inside(mut self, line: &Record<'_>, prefix: &'a str, take: impl FnOnce(&Record<'_>)) {
        self.guess_missing();
        let (_, text) = self.message.take().unwrap_or_default();
        self.fields
            .extend(line.fields.iter().map(|(k, v)| (k.to_string().into(), v.to_string().into())));
        self.fields.extend((!prefix.is_empty()).then(|| ("context".into(), prefix.into())));
        let (message, rest) = text.split_once('\n').unwrap_or((&text, line.detail));
        let mut inner = self.record(message);
        if inner.detail.is_empty() {
            inner.detail = rest;
        }
        take(&within(line, &inner));
    }

    pub fn emit(mut self, range: Range<usize>, out: &mut Out<'_>) {
        let Some((key, text)) = self.message.take() else {
            return self.emit_fields(range, out);
        };
        if let Some(object) = Tape::default().object(&text) {
            return self.emit_around(Entry::of(object, self.calendar), range, out);
        }
        let text = if text.contains('\x1b') {
            cairn_core::text::sanitize(&text)
        } else {
            Cow::Borrowed(&*text)
        };
        let is_line = key == "MESSAGE" || matches!(names::meaning(&key), Some((Meaning::Line, _)));
        if !is_line {
            self.guess_missing();
        }
        let may_have_header = self.level.get().is_none()
            || text.starts_with(|c: char| c.is_ascii_digit() || c == '[' || c == '<');
        let record = self.record(&text);
        if self.kind == Kind::Log && record.detail.is_empty() && (is_line || may_have_header) {
            return out.wrapped(range, record);
        }
        let (message, rest) = text.trim_end().split_once('\n').unwrap_or((text.trim_end(), ""));
        let detail = match (rest, record.detail) {
            ("", detail) | (detail, "") => Cow::Borrowed(detail),
            (rest, stack) => format!("{rest}\n{stack}").into(),
        };
        out.record(range, Record { message: message.trim_end(), detail: &detail, ..record });
    }

    /// The message is a JSON entry itself. The shipper knows the time and the origin; the
    /// program knows the rest.
    fn emit_around(&self, mut inner: Entry<'_>, range: Range<usize>, out: &mut Out<'_>) {
        let mut entry = Entry { kind: self.kind, ..Entry::new(self.calendar) };
        entry.nanosecond = if self.has_time() { self.nanosecond } else { inner.nanosecond };
        entry.time = self.time.clone().or(inner.time);
        entry.origin = self.origin.clone().or(inner.origin);
        entry.level = inner.level.or(self.level.clone());
        entry.trace = inner.trace.or(self.trace.clone());
        entry.span = inner.span.or(self.span.clone());
        entry.stack = inner.stack.or(self.stack.clone());
        entry.message = inner.message;
        if !entry.has_message() {
            entry.message.offer(0, ("message".into(), to_logfmt(&mut inner.fields).into()));
        }
        entry.fields = [inner.fields, self.fields.clone()].concat();
        entry.emit(range, out);
    }

    /// Without a message it is a span, or else its fields are its message.
    fn emit_fields(mut self, range: Range<usize>, out: &mut Out<'_>) {
        if let Some(draft) = self.as_span() {
            return draft.emit(&self.origin, range, out);
        }
        self.guess_missing();
        let message = to_logfmt(&mut self.fields);
        out.record(range, self.record(&message));
    }

    /// A span as tables and search indexes flatten it: ids, a name, and an end or a duration.
    fn as_span(&self) -> Option<Draft<'a>> {
        let (trace, id) = (*self.trace.get()?, *self.span.get()?);
        let mut draft = Draft::default();
        let (mut end, mut nanos) = (None, None);
        for (key, value) in &self.fields {
            let mut lasts = |unit: f64| nanos = value.parse().ok().map(|n: f64| (n * unit) as u64);
            match &*Folded::new(key) {
                b"name" | b"operationname" | b"operation" | b"spanname" => {
                    draft.name = value.clone()
                }
                b"parentspanid" | b"parentid" => draft.parent = span_id(value),
                b"endtime" | b"endtimeunixnano" => end = self.calendar.parse(value),
                b"durationms" | b"durationmillis" => lasts(1e6),
                b"durationus" | b"durationmicros" => lasts(1e3),
                b"durationns" | b"durationnano" | b"durationnanos" | b"durationinnanos" => {
                    lasts(1.0)
                }
                _ => {
                    let key = key.trim_start_matches("span.").trim_start_matches("attributes.");
                    draft.attribute(key.to_owned().into(), value.clone());
                }
            }
        }
        (draft.trace, draft.id) = (Some(trace), Some(id));
        draft.lasts(self.time.get().copied(), end);
        draft.duration_nanos = nanos.unwrap_or(draft.duration_nanos);
        draft.failed |= self.level.get() >= Some(&Level::Error);
        (!draft.name.is_empty() && (end.is_some() || nanos.is_some())).then_some(draft)
    }

    fn record<'r>(&'r self, message: &'r str) -> Record<'r> {
        Record {
            kind: self.kind,
            time: self.time.get().map(|&Nanos(time)| match time % 1_000_000_000 {
                0 => Nanos(time.saturating_add(self.nanosecond)),
                _ => Nanos(time),
            }),
            level: self.level.get().copied().unwrap_or_default(),
            service: self.origin.service(),
            namespace: self.origin.namespace(),
            instance: self.origin.instance(),
            message,
            detail: self.stack.get().map_or("", |(_, stack)| stack.trim_end()),
            trace: self.trace.get().copied(),
            span: self.span.get().copied(),
            fields: &self.fields,
            ..Record::default()
        }
    }
}

/// A value that is not what its name suggests stays a plain field.
fn keep<T, F>(best: &mut Best<T>, rank: Rank, value: Option<T>, field: F) -> Option<F> {
    value.map_or(Some(field), |value| best.offer(rank, value).and(None))
}

/// Takes the fields and writes them as logfmt. They are sorted because Go shuffles a map's keys.
fn to_logfmt(fields: &mut Vec<Field<'_>>) -> String {
    fields.sort_by(|a, b| a.0.cmp(&b.0));
    let mut line = String::new();
    for (key, value) in fields.drain(..) {
        let space = if line.is_empty() { "" } else { " " };
        let quote = if value.contains([' ', '\n']) { "\"" } else { "" };
        let _ = write!(line, "{space}{key}={quote}{}{quote}", value.replace('\n', " "));
    }
    line
}
