//! Readers for what has structure: JSON in any layout, tables, and the Prometheus text format.
//!
//! A format is known by its content, never by a file's name. The place of a record covers its own
//! bytes, such as one span of an export, so that a pointer shows that record and no other.

pub mod calls;
mod cells;
mod console;
mod datadog;
mod entry;
mod exposition;
pub mod ids;
mod jaeger;
mod json;
mod kubernetes;
mod legend;
pub(super) mod level;
mod lines;
mod loki;
mod names;
mod origin;
mod otlp;
mod out;
mod printed;
mod samples;
mod series;
mod shape;
mod span;
mod stream;
mod table;
#[cfg(test)]
mod tests;
mod zipkin;

use std::io::{self, Read};

use entry::Entry;
use json::{Fault, Tape};
pub use legend::measure_words;
pub use origin::workload;
use out::Out;
pub use series::{is_counter, service_of};
pub(super) use shape::UNREAD_KEY;
pub use span::{full_host, host};
pub use stream::{is_fence, read as read_values};
use table::Table;

use super::decode::Blocks;
use super::preamble;
use crate::record::{Level, Place, Record, Sink};
use crate::time::Calendar;

/// A format that is read from the start of its file to the end.
#[derive(Debug, Clone, PartialEq)]
pub enum Format {
    Json(Calendar),
    Table(Table),
    Exposition(Calendar),
}

/// The format of the file that starts with `head`. It is none for a file of lines that each stand
/// alone, whether they are text or JSON log entries.
pub fn sniff(head: &str, calendar: Calendar) -> Option<Format> {
    let start = preamble::json_start(head).map_or("", |at| &head[at..]);
    if !start.is_empty() && is_document(start) {
        Some(Format::Json(calendar))
    } else if start.starts_with('{') {
        None
    } else if exposition::sniff(head) {
        Some(Format::Exposition(calendar))
    } else {
        Table::sniff(head, calendar).map(Format::Table)
    }
}

fn is_document(text: &str) -> bool {
    let mut tape = Tape::default();
    let (node, outcome) = tape.parse(text);
    let first_line = text.lines().next().unwrap_or_default().trim_end();
    match outcome {
        Err(Fault::TooDeep) => true,
        // `[1] started` and `[] no context` are lines of a log.
        _ if node.is_array() => {
            node.item(0).is_object() || node.item(0).item(0).is_object() || text.trim_end() == "[]"
        }
        Ok(()) => node.range().end > first_line.len() || !shape::is_log_entry(node),
        // Node prints objects like this too, but without quotes around their keys.
        Err(Fault::Malformed) if first_line == "{" => node.members().next().is_some(),
        Err(Fault::Malformed) => !shape::is_log_entry(node),
        Err(Fault::Cut | Fault::TooLarge) => true,
    }
}

/// Whether the structured text that starts with `head` is telemetry. Nothing for other text.
pub fn is_telemetry(head: &str, calendar: Calendar) -> Option<bool> {
    let mut tape = Tape::default();
    let (node, outcome) = tape.parse(head);
    let is_one_value = match outcome {
        Ok(()) => node.range().end == head.len(),
        Err(fault) => fault == Fault::Cut && matches!(head.lines().next(), Some("{" | "[")),
    };
    if is_one_value && (node.is_object() || node.is_array()) {
        return Some(shape::is_telemetry(node));
    }
    (head.starts_with("{\"") || sniff(head, calendar).is_some()).then_some(true)
}

/// Reads a whole file.
pub fn read(format: &Format, input: &mut Blocks<impl Read>, sink: &mut dyn Sink) -> io::Result<()> {
    match format {
        Format::Json(calendar) => {
            stream::read(input, Place { line: 1, ..Place::default() }, *calendar, sink)
        }
        Format::Table(table) => table.read(input, sink),
        Format::Exposition(calendar) => exposition::read(input, *calendar, sink),
    }
}

/// Reads the bytes at a record's place again. What the record took from around it, such as a
/// span's service, is missing.
pub fn reread(format: &Format, raw: &str, place: Place, sink: &mut dyn Sink) {
    let mut out = match format {
        Format::Table(table) => return table.reread(raw, place, sink),
        Format::Json(calendar) | Format::Exposition(calendar) => {
            Out::new(sink, raw, place, *calendar)
        }
    };
    match Tape::default().parse(raw) {
        (node, Ok(())) if node.range().end == raw.len() => shape::reread(node, &mut out),
        _ => out.text(0..raw.len()),
    }
}

/// Gives `take` the structured entry that a record of text holds: an exporter's block, or JSON
/// behind a time or a prefix that no reader knows. Without one, it gets the record itself.
#[inline]
pub fn embedded(line: &Record<'_>, calendar: &Calendar, take: impl FnOnce(&Record<'_>)) {
    if printed::is_block(line) {
        return printed::read(line, *calendar, take);
    }
    let start = line.message.ends_with('}').then(|| line.message.find("{\"")).flatten();
    // After a level and some words, JSON is a payload that the program logged.
    let Some(start) = start.filter(|&start| start == 0 || line.level == Level::Unknown) else {
        return take(line);
    };
    let (prefix, json) = line.message.split_at(start);
    let mut tape = Tape::default();
    let entry = tape.object(json).map(|object| Entry::of(object, *calendar));
    let is_log_entry = |entry: &Entry<'_>| match start {
        0 => entry.has_level() || line.level == Level::Unknown,
        _ => entry.has_level() && entry.has_time(),
    };
    match entry.filter(|entry| entry.has_message() && is_log_entry(entry)) {
        Some(entry) => entry.inside(line, prefix.trim_ascii(), take),
        None => take(line),
    }
}

/// Reads the lines of a log that are JSON objects. One is kept for many lines.
#[derive(Debug)]
pub struct JsonLines {
    tape: Tape,
    calendar: Calendar,
}

impl JsonLines {
    pub fn new(calendar: Calendar) -> Self {
        Self { tape: Tape::default(), calendar }
    }

    /// Whether the line was a JSON object. If not, it is for the caller to read as text.
    pub fn read(&mut self, line: &str, place: Place, sink: &mut dyn Sink) -> bool {
        let start = line.trim_ascii_start();
        if !start.strip_prefix('{').is_some_and(|rest| rest.trim_ascii_start().starts_with('"')) {
            return false;
        }
        let mut out = Out::new(sink, line, Place { item: 0, ..place }, self.calendar);
        match self.tape.parse(line) {
            (node, Ok(())) if line[node.range().end..].trim_ascii().is_empty() => {
                shape::read(node, &mut out);
                true
            }
            (_, outcome) => {
                let fault = outcome.err().unwrap_or(Fault::Malformed);
                out.problem(0..line.len(), &fault.to_string());
                fault == Fault::TooDeep
            }
        }
    }
}
