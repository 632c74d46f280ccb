//! Lines that are a row of `key=value` pairs.

use super::{Header, Layout, Times, words};
use crate::read::structured::level;
use crate::record::{Level, add_field};
use crate::scan;

impl Header<'_, '_> {
    /// Reads the rest as logfmt, if it is that. Without a `msg`, the pairs are the message.
    #[inline]
    pub(super) fn logfmt(&mut self, layout: &Layout) -> bool {
        let bytes = self.rest.as_bytes();
        let keyed = || {
            bytes.get(scan::until(bytes, |lanes| lanes.blanks() | lanes.is(b'='))) == Some(&b'=')
        };
        bytes.first().is_some_and(|&first| first > b'9') && keyed() && self.pairs(layout)
    }

    fn pairs(&mut self, layout: &Layout) -> bool {
        let (known, mut record) = (self.fields.len(), self.record.clone());
        let (mut rest, mut unclaimed, mut message) = (self.rest, None, None);
        let mut status = None;
        while let Some((key, value, after)) = pair(rest) {
            let time = || {
                layout.stamp(value).map(|stamp| stamp.time).or_else(|| layout.calendar.parse(value))
            };
            let is_level = matches!(
                key,
                "level"
                    | "lvl"
                    | "severity"
                    | "at"
                    | "loglevel"
                    | "log_level"
                    | "log.level"
                    | "levelname"
            );
            self.has_read_a_number |= is_level && value.contains(char::is_numeric);
            match key {
                "time" | "ts" | "t" | "timestamp" | "@timestamp" | "datetime"
                    if record.time.is_none()
                        && value.len() >= 8
                        && let Some(time) = time() =>
                {
                    (record.time, self.times) =
                        (Some(time), Some(Times { first: value, finer: None }));
                }
                _ if is_level
                    && let Some(level) = level::of(key, value)
                        .filter(|_| key != "at" || !words::is_number(value)) =>
                {
                    record.level = level
                }
                "msg" | "message" if message.is_none() => message = Some(value),
                "service" | "service.name" | "service_name" | "app" => record.service = value,
                "hostname" if record.instance.is_empty() => record.instance = value,
                _ => {
                    if key == "namespace" {
                        record.namespace.name = value;
                    }
                    unclaimed.get_or_insert(rest);
                    status = status
                        .or(Some(value).filter(|code| code.len() == 3 && level::is_status(key)));
                    add_field(self.fields, (key.into(), value.into()));
                }
            }
            rest = after;
        }

        if let Some(status) =
            status.filter(|_| record.level == Level::Unknown && record.time.is_some())
        {
            self.has_read_a_number = true;
            record.level = level::of_status(status).unwrap_or_default();
        }
        let whole = rest.bytes().all(|byte| byte <= b' ');
        let has_header = record.time != self.record.time || record.level != self.record.level;
        if let Some(message) = message.filter(|_| whole) {
            (*self.record, self.rest) = (record, message);
            return true;
        }
        // The miner finds the pairs that stay in the message.
        self.fields.truncate(known);
        if has_header {
            (*self.record, self.rest) =
                (record, unclaimed.filter(|_| message.is_none()).unwrap_or(rest));
            if let Some(message) = message {
                self.field("msg", message);
            }
        }
        has_header
    }
}

/// The pair with which `text` starts, and what follows it. A quoted value keeps its escapes, so
/// that it can be found in the source.
pub(super) fn pair(text: &str) -> Option<(&str, &str, &str)> {
    let text = text.trim_ascii_start();
    let (key, rest) = scan::split(text, |lanes| {
        !(lanes.letters()
            | lanes.digits()
            | lanes.within(b'-', b'.')
            | lanes.is(b'_')
            | lanes.is(b'@'))
    });
    let rest = rest.strip_prefix('=').filter(|_| !key.is_empty())?;
    let (value, rest) = quoted(rest).unwrap_or_else(|| words::split(rest));
    Some((key, value, rest))
}

/// The inside of the quotes with which `text` starts, and what follows them.
#[inline]
pub(super) fn quoted(text: &str) -> Option<(&str, &str)> {
    let inside = text.strip_prefix('"')?;
    let mut at = 0;
    loop {
        at += scan::until(inside.as_bytes().get(at..)?, |lanes| lanes.is(b'"') | lanes.is(b'\\'));
        if *inside.as_bytes().get(at)? == b'"' {
            return Some((&inside[..at], &inside[at + 1..]));
        }
        at += 2;
    }
}
