//! Syslog: the priority and the fields of RFC 5424, and the `host program[pid]:` of RFC 3164.

use super::words::{self, split};
use super::{Header, Layout, SyslogBody};
use crate::record::{Level, add_field};
use crate::scan;
use crate::time::Style;

/// The longest `program[pid] (detail):`.
const TAG_BYTES: usize = 160;

impl<'a> Header<'a, '_> {
    /// Takes a leading `<13>`, and tells whether the whole header of RFC 5424 followed it.
    #[inline]
    pub(super) fn priority(&mut self, layout: &Layout) -> bool {
        self.rest.starts_with('<') && self.prioritized(layout)
    }

    fn prioritized(&mut self, layout: &Layout) -> bool {
        self.has_read_a_number = true;
        let Some((priority, rest)) = scan::around(&self.rest[1..], b'>') else { return false };
        let Ok(priority @ ..192) = priority.parse::<u8>() else { return false };
        (self.record.level, self.rest) = (Level::from_syslog(priority % 8), rest);
        let Some(mut rest) = rest.strip_prefix("1 ") else { return false };
        let [time, host, program, pid, kind] = [(); 5].map(|()| {
            let word;
            (word, rest) = split(rest);
            if word == "-" { "" } else { word }
        });
        self.record.time = layout.stamp(time).map(|stamp| stamp.time);
        (self.record.instance, self.record.service) = (host, program);
        self.field("pid", pid);
        self.field("msgid", kind);
        self.rest = rest.strip_prefix('-').unwrap_or(rest);
        self.structured_data();
        self.start_body(self.rest);
        true
    }

    /// `[id key="value"][id …]`
    fn structured_data(&mut self) {
        while let Some(element) = self.rest.strip_prefix('[') {
            let mut rest = element.trim_start_matches(|c| c != ' ' && c != ']');
            while let Some((key, value, after)) = super::logfmt::pair(rest) {
                add_field(self.fields, (key.into(), value.into()));
                rest = after;
            }
            let Some(rest) = rest.strip_prefix(']') else { return };
            self.rest = rest;
        }
    }

    /// Takes `host program[pid]:`. After any time but syslog's own, it must be unmistakable.
    pub(super) fn syslog(&mut self, style: Style, layout: &Layout) -> bool {
        let Some(text) = self.rest.strip_prefix(' ') else { return false };
        let usual = style == Style::Syslog;
        if matches!(text.as_bytes(), [] | [b' ' | b'[' | b'-' | b'|', ..]) {
            return false;
        }
        let (host, rest) = split(text);
        if words::uppercase_level(host).is_some() || !(usual || is_evident_tag(host, split(rest).0))
        {
            return false;
        }
        if host.ends_with(':') {
            self.rest = text;
        } else {
            (self.record.instance, self.rest) = (host, rest);
        }
        self.program();
        if matches!(self.rest.as_bytes(), [b'A'..=b'Z', b'A'..=b'Z', ..] | [b'[', ..]) {
            self.leading_level();
        } else {
            // The kubelet logs to the journal in glog's format, whose time has no zone.
            self.has_read_a_number |= matches!(self.rest.as_bytes(), [_, b'0'..=b'9', ..]);
            let time = self.record.time;
            self.glog(layout);
            self.record.time = time;
        }
        true
    }

    fn program(&mut self) {
        let bytes = self.rest.as_bytes();
        let mut end = 0;
        loop {
            end += scan::until(&bytes[end..], |lanes| lanes.is(b':'));
            match bytes[end..] {
                _ if end > TAG_BYTES => return,
                [] => return,
                [_] | [_, b' ', ..] => break,
                _ => end += 1,
            }
        }
        // The whole line is searched, since a slice under 16 bytes would have to be copied.
        let upto = |mark: u8| scan::until(bytes, |lanes| lanes.is(mark)).min(end);
        let (open, close) = (upto(b'['), upto(b']'));
        let (name, pid) = (&self.rest[..open], self.rest.get(open + 1..close).unwrap_or_default());
        let (first, more) = name.split_at(upto(b' ').min(open));
        let more = more.trim_ascii_start();
        let versioned = more.starts_with(|c: char| c.is_ascii_digit()) && !more.contains(' ');
        let name = match more {
            "" => name,
            _ if versioned => first,
            _ if words::is_number(pid) => name.trim_start_matches(['-', ' ']),
            _ => return,
        };
        let name = name.get(..upto(b'(')).unwrap_or(name);
        self.record.service = match name.strip_prefix('/') {
            Some(path) => path.rsplit('/').next().unwrap_or(path),
            None => name,
        };
        self.field("pid", pid);
        self.start_body(&self.rest[end + 1..]);
    }

    fn start_body(&mut self, after_header: &'a str) {
        let text = after_header.strip_prefix(' ').unwrap_or(after_header);
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        self.syslog_body = Some(SyslogBody { text, header_fields: self.fields.len() });
        self.rest = text.trim_ascii_start();
    }
}

fn is_evident_tag(host: &str, tag: &str) -> bool {
    let Some(name) = tag.strip_suffix(':').filter(|_| !host.ends_with(':')) else { return false };
    let with_pid = name.strip_suffix(']').and_then(|name| name.split_once('['));
    match with_pid {
        Some((name, pid)) => !name.is_empty() && words::is_number(pid),
        None if matches!(name, "kernel" | "sudo") => true,
        None => {
            host.starts_with(char::is_lowercase)
                && !words::is_plain(host)
                && !host.contains('=')
                && name.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'-')
                && Level::from_word(name).is_none()
        }
    }
}
