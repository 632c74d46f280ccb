//! Takes one line of text apart: its header (time, level, origin, ids) and its message.
//!
//! No format is configured. The parts of a header are told by what they look like and where they
//! stand, and whatever is taken off the message stays reachable as a field.

mod access;
mod columns;
mod forms;
mod ids;
mod logfmt;
pub(super) mod multiline;
mod syslog;
mod words;

use std::borrow::Cow;

pub(super) use forms::Forms;

use super::{stack, structured};
use crate::record::{Field, Kind, Level, Record};
use crate::scan::{self, Lanes};
use crate::time::{Calendar, SECOND, Stamp, Style};
use cairn_core::time::Nanos;

/// How many columns may stand before the time in any line, and in a file known to have them.
const LEAD_COLUMNS: usize = 4;
const KNOWN_LEAD_COLUMNS: usize = 20;
/// No time is looked for past this byte.
const LEAD_BYTES: usize = 200;
/// The lines from which a layout is learned.
const SAMPLE_LINES: usize = 200;

/// What the lines of one file have in common.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Layout {
    pub(super) calendar: Calendar,
    /// Nearly every line has a time, so one is looked for even far from the start.
    late_time: bool,
    /// Records open with a time or a level, so an indented line continues the one above.
    pub(super) has_headers: bool,
    /// Every date in the sample reads both ways, and the month was taken to come first.
    pub(super) has_ambiguous_dates: bool,
    may_have_trace_ids: bool,
}

/// What a program sent to syslog: the line after `host program[pid]: `, with its indentation.
#[derive(Clone, Copy)]
pub struct SyslogBody<'a> {
    pub text: &'a str,
    /// How many of the record's fields came from syslog's own header.
    pub header_fields: usize,
}

/// The text from which a line's time was read.
#[derive(Clone, Copy)]
struct Times<'a> {
    first: &'a str,
    finer: Option<&'a str>,
}

impl Layout {
    /// The layout of a line about whose neighbours nothing is known.
    pub fn new(calendar: Calendar) -> Self {
        Self {
            calendar,
            late_time: false,
            has_headers: true,
            has_ambiguous_dates: false,
            may_have_trace_ids: true,
        }
    }

    /// The layout of a file that starts with `head`.
    pub fn learn(head: &str, calendar: Calendar) -> Self {
        let starts = |line: &&str| !line.is_empty() && !line.starts_with([' ', '\t']);
        let sample: Vec<_> = head.lines().filter(starts).take(SAMPLE_LINES).collect();
        let count = |test: &dyn Fn(&str) -> bool| sample.iter().filter(|line| test(line)).count();
        let mut layout = Self { late_time: true, ..Self::new(calendar) };
        layout.late_time = count(&|line| layout.find_time(line).is_some()) * 5 >= sample.len() * 4;
        layout.has_headers = count(&|line| layout.has_header(line)) * 4 >= sample.len();
        layout.learn_date_order(head);
        layout
    }

    /// One `25/03/2024` or `03/25/2024` tells how to read `01/04/2024`.
    fn learn_date_order(&mut self, head: &str) {
        let slashed = |line: &str| {
            let (start, stamp) = self.find_time(line)?;
            let mut numbers = line[start..start + stamp.len].split(['/', '-', ' ', ',']);
            let mut next = |len| numbers.next().filter(|n| n.len() <= len)?.parse::<u16>().ok();
            let (first, second, year) = (next(2)?, next(2)?, next(4)?);
            (year > 999).then_some((first, second, stamp.style))
        };
        if head.lines().take(SAMPLE_LINES).find_map(slashed).is_some() {
            let dates: Vec<_> = head.lines().filter_map(slashed).collect();
            self.calendar.day_first = dates.iter().any(|date| date.0 > 12);
            self.has_ambiguous_dates = dates.iter().all(|date| date.0 <= 12 && date.1 <= 12)
                && dates.iter().any(|date| date.2 == Style::Ambiguous);
        }
    }

    /// The layout for reading `text` alone. One search of all of it saves one for each line.
    pub(super) fn for_text(self, text: &str) -> Self {
        Self { may_have_trace_ids: ids::may_be_in(text), ..self }
    }

    /// Fills in what `line` says. Its fields are added to `fields`, for the caller to attach.
    #[inline]
    pub fn parse<'a>(
        &self,
        line: &'a str,
        record: &mut Record<'a>,
        fields: &mut Vec<Field<'a>>,
    ) -> Option<SyslogBody<'a>> {
        self.take_apart(line, record, fields).0
    }

    /// It gives the times only if no other digit of the line had a bearing on how it was read.
    fn take_apart<'a>(
        &self,
        line: &'a str,
        record: &mut Record<'a>,
        fields: &mut Vec<Field<'a>>,
    ) -> (Option<SyslogBody<'a>>, Option<Times<'a>>) {
        let mut header = Header::new(line, record, fields);
        header.read(self);
        let found = (header.syslog_body, header.times.filter(|_| !header.has_read_a_number));
        record.message = header.rest.trim_ascii();
        if self.may_have_trace_ids {
            ids::find(line, record);
        }
        if record.level == Level::Unknown {
            record.level = implied_level(record.message);
        }
        found
    }

    pub(super) fn level(&self, line: &str) -> Level {
        let mut record = Record::default();
        self.parse(line, &mut record, &mut Vec::new());
        record.level
    }

    /// Takes apart the text in `envelope.message`. The envelope's time and names win: a collector
    /// knows its zone and its pod, which an application often does not say.
    pub fn open(&self, envelope: &Record<'_>, take: impl FnOnce(&Record<'_>)) {
        let text = match envelope.message.contains('\x1b') {
            true => Cow::Owned(anstream::adapter::strip_str(envelope.message).to_string()),
            false => Cow::Borrowed(envelope.message),
        };
        let text = text.trim_ascii();
        let line = text.lines().next().unwrap_or_default();
        let (mut inner, mut fields) =
            (Record { detail: envelope.detail, ..Record::default() }, Vec::new());
        self.parse(line, &mut inner, &mut fields);
        if text.len() > line.len() {
            multiline::complete(text, &mut inner, &mut fields);
        }
        let outer = envelope.fields.iter().map(|(key, value)| ((&**key).into(), (&**value).into()));
        fields.extend(outer);
        let record = Record { fields: &fields, ..within(envelope, &inner) };
        structured::embedded(&record, &self.calendar, take);
    }

    /// The time with which a line starts. A bare number is too weak a sign to count.
    #[inline]
    pub(super) fn opening_stamp(&self, line: &str) -> Option<Stamp> {
        let stamp = self.stamp(line.strip_prefix('[').unwrap_or(line));
        stamp.filter(|stamp| stamp.style != Style::Epoch)
    }

    pub(super) fn has_header(&self, line: &str) -> bool {
        let mut record = Record::default();
        Header::new(line, &mut record, &mut Vec::new()).read(self);
        record.time.is_some() || record.level != Level::Unknown
    }

    #[inline]
    pub(super) fn stamp(&self, text: &str) -> Option<Stamp> {
        self.calendar.stamp(text.as_bytes())
    }

    /// The line's own timestamp, and where it starts.
    #[inline]
    pub(super) fn find_time(&self, line: &str) -> Option<(usize, Stamp)> {
        let start = usize::from(line.starts_with('['));
        self.stamp(&line[start..]).map(|stamp| (start, stamp)).or_else(|| self.find_late_time(line))
    }

    fn find_late_time(&self, line: &str) -> Option<(usize, Stamp)> {
        let prose = words::opens_sentence(line);
        if prose && !self.late_time {
            return None;
        }
        let (bytes, mut at) = (line.as_bytes(), 0);
        let mut columns = if self.late_time { KNOWN_LEAD_COLUMNS } else { LEAD_COLUMNS };
        while columns > 0 && at < LEAD_BYTES {
            let ends =
                |lanes: Lanes| lanes.blanks() | lanes.is(b'[') | lanes.is(b'|') | lanes.is(b':');
            at += scan::until(&bytes[at..], ends) + 1;
            if matches!(bytes.get(at)?, b' ' | b'[')
                || (bytes[at - 1] == b':' && !bytes[..at].ends_with(b"::"))
            {
                continue;
            }
            columns -= 1;
            let credible = |stamp: &Stamp| match stamp.style {
                Style::Clock => words::level_among(&line[..at]).is_some(),
                Style::Epoch => self.late_time && !prose,
                _ => true,
            };
            if let Some(stamp) = self.stamp(&line[at..]).filter(credible) {
                return Some((at, stamp));
            }
        }
        None
    }
}

/// An application's own record, inside what a collector wrote around it.
pub(super) fn within<'a>(envelope: &Record<'a>, inner: &Record<'a>) -> Record<'a> {
    let either = |outer: &'a str, inner| if outer.is_empty() { inner } else { outer };
    Record {
        place: envelope.place,
        raw: envelope.raw,
        kind: if envelope.kind == Kind::Log { inner.kind } else { envelope.kind },
        // A span is printed when it ends, and its time is its start.
        time: if inner.kind == Kind::Log {
            envelope.time.or(inner.time)
        } else {
            inner.time.or(envelope.time)
        },
        level: if inner.level == Level::Unknown { envelope.level } else { inner.level },
        service: either(envelope.service, inner.service),
        namespace: if envelope.service.is_empty() { inner.namespace } else { envelope.namespace },
        instance: either(envelope.instance, inner.instance),
        trace: envelope.trace.or(inner.trace),
        span: envelope.span.or(inner.span),
        ..inner.clone()
    }
}

/// The level of a line whose header names none: `error: no route`, or the head of a stack trace.
fn implied_level(message: &str) -> Level {
    if let Some(level) = words::labelled(message).and_then(Level::from_word) {
        return level;
    }
    stack::level(message)
}

/// What follows `0000-00-00 00:00:00`, Go's `0001-01-01T00:00:00Z` or the like.
fn after_impossible_time(line: &str) -> Option<&str> {
    const FORM: &[u8] = b"0000-00-00 00:00:00";
    let line = line.strip_prefix('[').unwrap_or(line);
    let fits = |(&byte, &form): (&u8, &u8)| match form {
        b'0' => byte.is_ascii_digit(),
        b' ' => matches!(byte, b' ' | b'T'),
        _ => byte == form,
    };
    let has_form = line.as_bytes().get(..FORM.len())?.iter().zip(FORM).all(fits);
    has_form.then(|| scan::split(&line[FORM.len()..], Lanes::blanks).1)
}

/// `time`, which takes the fraction of `finer` if it has none.
fn with_fraction_of(time: Nanos, finer: Nanos) -> Nanos {
    if time.0 % SECOND == 0 { Nanos(time.0 + finer.0.rem_euclid(SECOND)) } else { time }
}

/// A line while its header is being taken off.
struct Header<'a, 'f> {
    record: &'f mut Record<'a>,
    /// What has not been claimed for the header.
    rest: &'a str,
    fields: &'f mut Vec<Field<'a>>,
    syslog_body: Option<SyslogBody<'a>>,
    times: Option<Times<'a>>,
    /// The value of a number besides `times`, such as a priority, a status or an id, had a bearing.
    has_read_a_number: bool,
}

impl<'a, 'f> Header<'a, 'f> {
    fn new(line: &'a str, record: &'f mut Record<'a>, fields: &'f mut Vec<Field<'a>>) -> Self {
        Self {
            record,
            rest: line,
            fields,
            syslog_body: None,
            times: None,
            has_read_a_number: false,
        }
    }

    /// Takes the time with which `text` starts.
    #[inline]
    fn time(&mut self, text: &'a str, stamp: Stamp) {
        self.record.time = Some(stamp.time);
        self.times = Some(Times { first: &text[..stamp.len], finer: None });
    }

    fn read(&mut self, layout: &Layout) {
        self.rest = self.rest.trim_ascii_start();
        if self.priority(layout) || self.glog(layout) || self.dotnet() || self.logfmt(layout) {
            return;
        }
        let Some((start, stamp)) = layout.find_time(self.rest) else {
            if let Some(rest) = after_impossible_time(self.rest) {
                self.rest = rest;
                self.columns();
            } else if self.leading_level() {
                self.origin();
                self.logfmt(layout);
            }
            return;
        };
        self.time(&self.rest[start..], stamp);
        if start > 1 && words::opens_sentence(self.rest) {
            return;
        }
        let lead = words::trim(&self.rest[..start], |byte| {
            matches!(byte, b' ' | b'\t' | b'[' | b'|' | b':')
        });
        let is_bracketed = start == 1;
        self.rest = &self.rest[start + stamp.len..];
        let style =
            if stamp.style == Style::Epoch { self.second_time(layout) } else { stamp.style };
        if let [b']' | b',', ..] = self.rest.as_bytes() {
            self.rest = &self.rest[1..];
        } else if is_bracketed && self.rest_of_bracket() {
            return;
        }
        if self.access(lead) {
            return;
        }
        if !matches!(lead, "" | "-") {
            self.record.level = words::level_among(lead).unwrap_or(self.record.level);
            self.field("context", lead);
        }
        if !self.syslog(style, layout) {
            self.columns();
        }
        self.logfmt(layout);
    }

    /// The level inside the time's bracket: `[14:00:01 ERR]`, `[TIME ERROR app::db]`, `[TIME: ERROR/Main]`.
    fn rest_of_bracket(&mut self) -> bool {
        let Some((inside, message)) = scan::around(self.rest, b']') else { return false };
        let inside = inside.trim_start_matches([':', ' ']);
        let Some(level) = words::level_among(inside) else { return false };
        (self.record.level, self.rest) = (level, message);
        if inside != words::letters(inside) {
            self.field("context", inside);
        }
        true
    }

    /// A collector may put an epoch number before a line's own time, which then ends the header.
    fn second_time(&mut self, layout: &Layout) -> Style {
        let mut rest = self.rest.trim_ascii_start();
        for _ in 0..LEAD_COLUMNS {
            if let Some(stamp) = layout.stamp(rest).filter(|stamp| stamp.style != Style::Epoch) {
                self.field("context", self.rest[..self.rest.len() - rest.len()].trim_ascii());
                self.rest = &rest[stamp.len..];
                self.record.time = self.record.time.map(|time| with_fraction_of(time, stamp.time));
                self.times =
                    self.times.map(|times| Times { finer: Some(&rest[..stamp.len]), ..times });
                return stamp.style;
            }
            let (word, after) = words::split(rest);
            if words::is_plain(word) && word.starts_with(char::is_uppercase) {
                break;
            }
            rest = after;
        }
        self.has_read_a_number = true;
        Style::Epoch
    }

    /// `E0517 15:04:22.619632 1952 main.cc:253] message`
    #[inline]
    fn glog(&mut self, layout: &Layout) -> bool {
        let [letter, b'0'..=b'2', b'0'..=b'9', ..] = *self.rest.as_bytes() else { return false };
        let Some(level) = Level::from_letter(letter) else { return false };
        let Some(stamp) = layout.stamp(&self.rest[1..]) else { return false };
        let Some((origin, message)) = self.rest[1 + stamp.len..].split_once(']') else {
            return false;
        };
        self.time(&self.rest[1..], stamp);
        (self.record.level, self.rest) = (level, message);
        self.field("caller", origin.rsplit(' ').next().unwrap_or_default());
        true
    }

    /// `fail: Shop.Till[13]`, with the message after it or on the next line.
    #[inline]
    fn dotnet(&mut self) -> bool {
        let Some((level, category, rest)) = multiline::dotnet_header(self.rest) else {
            return false;
        };
        (self.record.level, self.rest) = (level, rest);
        self.field("logger", category);
        true
    }

    #[inline]
    fn field(&mut self, name: &'static str, value: &'a str) {
        if !matches!(value, "" | "-") {
            self.fields.push((name.into(), value.into()));
        }
    }
}

#[cfg(test)]
mod tests;
