//! Records whose message or level does not stand in their first line.

use super::words;
use crate::read::stack::{self, Expect};
use crate::record::{Field, Level, MAX_FIELDS, Record};

/// Completes a record that was parsed from the first line of `text` with its other lines.
pub fn complete<'a>(text: &'a str, record: &mut Record<'a>, fields: &mut Vec<Field<'a>>) {
    let Some((head, rest)) = text.split_once('\n') else { return };
    let head = head.trim_ascii_end();
    record.detail = rest.trim_start_matches(['\r', '\n']);
    let mut lines = record.detail.lines().map(str::trim_ascii_end).filter(|line| !line.is_empty());
    let cause = match Expect::after(head) {
        Expect::SlowQueryComments => return slow_query(record, fields),
        // Its first line is one more pair, and no header.
        Expect::ExporterBlock => {
            record.message = head;
            return fields.clear();
        }
        Expect::DotnetMessage => return dotnet(record),
        Expect::JulMessage => return java_util_logging(record, fields),
        Expect::Traceback if record.message == stack::TRACEBACK => {
            lines.rfind(|line| !line.starts_with([' ', '\t']) && !line.starts_with("File \""))
        }
        Expect::CrashMessage(_) if stack::is_node_location(head) => {
            record.level = Level::Fatal;
            lines.find(|line| stack::exception(line).is_some())
        }
        Expect::CrashMessage(_) if head.ends_with(':') => lines.next(),
        _ => None,
    };
    // The first line of these crashes is the same for every cause, so the cause is the message.
    if let Some(cause) = cause {
        record.detail = &text[head.len().saturating_sub(record.message.len())..];
        record.message = cause.trim_ascii_start();
    }
    if record.level == Level::Unknown && record.detail.lines().any(stack::is_indented_frame) {
        record.level = Level::Error;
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

/// .NET indents the message below the header, after a line of scopes if those are switched on.
fn dotnet(record: &mut Record<'_>) {
    let mut lines = record.detail;
    while let Some((scopes, rest)) = lines.split_once('\n')
        && scopes.trim_ascii_start().starts_with("=> ")
    {
        super::ids::find(scopes, record);
        lines = rest;
    }
    let (message, detail) = lines.split_once('\n').unwrap_or((lines, ""));
    (record.message, record.detail) = (message.trim_ascii(), detail);
}

/// `java.util.logging` writes the time and the method, and below them `LEVEL: message`.
fn java_util_logging<'a>(record: &mut Record<'a>, fields: &mut Vec<Field<'a>>) {
    let (line, detail) = record.detail.split_once('\n').unwrap_or((record.detail, ""));
    if let Some((level, message)) = jul_level(line) {
        let name = if fields.is_empty() { "logger" } else { "method" };
        fields.push((name.into(), record.message.into()));
        (record.level, record.message, record.detail) = (level, message.trim_ascii(), detail);
    }
}

/// The level and the message in the second line of a `java.util.logging` record.
pub fn jul_level(line: &str) -> Option<(Level, &str)> {
    let (word, message) = line.split_once(':')?;
    Some((if word == "CONFIG" { Level::Info } else { words::uppercase_level(word)? }, message))
}

/// The level, the category and the rest of .NET's `fail: Shop.Till[13]`.
#[inline]
pub fn dotnet_header(text: &str) -> Option<(Level, &str, &str)> {
    let level = match text.as_bytes().first_chunk()? {
        b"trce: " | b"dbug: " => Level::Debug,
        b"info: " => Level::Info,
        b"warn: " => Level::Warn,
        b"fail: " => Level::Error,
        b"crit: " => Level::Fatal,
        _ => return None,
    };
    let (word, rest) = words::split(&text[6..]);
    let (category, event_id) = word.strip_suffix(']')?.rsplit_once('[')?;
    words::is_number(event_id.trim_start_matches('-')).then_some((level, category, rest))
}
