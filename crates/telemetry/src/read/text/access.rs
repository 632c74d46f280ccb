//! Access logs: the common and combined formats of Apache and nginx, and Envoy's.
//!
//! The request and its status are the message. The rest become fields, or every browser would
//! make a template of its own.

use super::logfmt::{pair, quoted};
use super::{Header, words};
use crate::record::{Level, add_field};

const COMBINED: &[&str] = &["bytes", "referer", "user_agent", "forwarded_for"];
const SECONDS: [&str; 2] = ["request_time", "upstream_time"];
const ENVOY: &[&str] = &[
    "bytes_received",
    "bytes",
    "duration_ms",
    "upstream_ms",
    "forwarded_for",
    "user_agent",
    "request_id",
    "authority",
    "upstream_host",
    "upstream_cluster",
];
/// Istio puts these before Envoy's columns.
const ISTIO: &[&str] = &["response_details", "termination_details", "upstream_failure"];

impl<'a> Header<'a, '_> {
    /// Reads `"GET / HTTP/1.1" 200 …`, if that is what follows the time.
    #[inline]
    pub(super) fn access(&mut self, lead: &'a str) -> bool {
        self.rest.starts_with(" \"") && self.request(lead, &self.rest[1..])
    }

    fn request(&mut self, lead: &'a str, text: &'a str) -> bool {
        let Some((_, rest)) = quoted(text) else { return false };
        self.has_read_a_number = true;
        let (status, mut rest) = words::split(rest.trim_ascii_start());
        self.record.level = match status.parse::<u16>() {
            Ok(0 | 500..600) => Level::Error,
            Ok(400..500) => Level::Warn,
            Ok(100..400) => Level::Info,
            _ => return false,
        };
        let (client, user) = words::split(lead);
        self.field("client", client);
        self.field("user", words::split(user).1);
        let (flags, after) = words::split(rest);
        let envoy = lead.is_empty() && !words::is_number(flags);
        if envoy {
            rest = after;
        }
        self.rest = &text[..text.len() - rest.len()];
        let istio = if envoy && !words::is_number(words::split(rest).0) { ISTIO } else { &[] };
        for name in istio.iter().chain(if envoy { ENVOY } else { COMBINED }) {
            if pair(rest).is_some() {
                break;
            }
            // Many add nginx's `$request_time` without quotes, after two or three quoted columns.
            if !envoy && is_seconds(words::split(rest).0) {
                break;
            }
            let (value, after) = quoted(rest).unwrap_or_else(|| words::split(rest));
            self.field(name, value);
            rest = after.trim_ascii_start();
        }
        for name in SECONDS {
            if let (value, after) = words::split(rest)
                && is_seconds(value)
            {
                self.field(name, value);
                rest = after;
            }
        }
        while let Some((key, value, after)) = pair(rest) {
            add_field(self.fields, (key.into(), value.into()));
            rest = after;
        }
        self.field("extra", rest.trim_ascii());
        true
    }
}

fn is_seconds(word: &str) -> bool {
    word.split_once('.')
        .is_some_and(|(whole, part)| words::is_number(whole) && words::is_number(part))
}
