//! What the words of a log line or an event say about it. They are those of common runtimes,
//! proxies and orchestrators, and of no one application.

use std::sync::LazyLock;

use regex::Regex;

use cairn_core::error_words;
use cairn_core::facts::Signal;
use cairn_core::text;
use cairn_telemetry::index::Template;
use cairn_telemetry::record::Level;

const STOPPING: &[&str] = &[
    "shutting down",
    "shutdown",
    "sigterm",
    "sigint",
    "sigkill",
    "sigsegv",
    "killed",
    "out of memory",
    "outofmemory",
    "exiting",
    "exited",
    "crashloop",
    "back-off",
    "evicted",
    "unhealthy",
    "probe failed",
    "not ready",
    "notready",
];

const CHANGING: &[&str] = &[
    "deploy",
    "rollout",
    "rolled out",
    "reload",
    "scaled",
    "upgrade",
    "config",
    "feature flag",
    "new release",
    "new version",
    "migrat",
    "alter table",
    "alter role",
    "alter user",
    "alter system",
    "drop table",
    "drop index",
];

/// Logs are rotated too, and that changes nothing.
const SECRETS: &[&str] = &["credential", "password", "secret", "token", "cert", "key"];

const CALLING: &[&str] = &[
    "connect",
    "timeout",
    "timed out",
    "deadline",
    "unavailable",
    "unreachable",
    "upstream",
    "downstream",
    "dial ",
    "no route",
    "no such host",
    "broken pipe",
    "bad gateway",
    "circuit",
    "call to",
    "calling",
    "request to",
    "response from",
    "returned",
    "responded",
    "answered",
    "retry",
    "rpc error",
];

fn has_any(text: &str, words: &[&str]) -> bool {
    let text = text.to_lowercase();
    words.iter().any(|word| text.contains(word))
}

/// A warning or worse. A record without a level is judged by its words.
pub fn is_alarming(template: &Template) -> bool {
    match template.level {
        _ if template.signal == Signal::Traces => error_words::is_alarming(&template.text),
        Level::Unknown => {
            !template.error_types.is_empty() || error_words::is_alarming(&template.text)
        }
        level => level >= Level::Warn,
    }
}

/// A process ends, is ended, or is taken out of service.
pub fn tells_of_a_stop(text: &str) -> bool {
    has_any(text, STOPPING)
}

/// A process ended against its will.
pub fn tells_of_a_crash(text: &str) -> bool {
    has_any(text, &["killed", "dumped", "failure", "out of memory", "not expected"])
}

/// A program that starts and stops the others, and writes about them under its own name.
pub fn is_supervisor(service: &str) -> bool {
    ["systemd", "kernel", "kubelet", "supervisord", "dockerd", "containerd"].contains(&service)
}

/// The template of a request in an access log.
pub fn is_access_line(text: &str) -> bool {
    text.starts_with('"') && text.contains(" HTTP/")
}

/// A server says where it can be reached.
pub fn tells_of_a_port(text: &str) -> bool {
    has_any(text, &["listening on", "listening at", "started on port", "running on http"])
}

/// Somebody changed what runs.
pub fn tells_of_a_change(text: &str) -> bool {
    has_any(text, CHANGING) || has_any(text, &["rotat", "revok"]) && has_any(text, SECRETS)
}

/// A call to somebody else went wrong.
pub fn tells_of_a_call(text: &str) -> bool {
    has_any(text, CALLING)
}

/// The first digit of the HTTP status that a client says it got, as in `Request failed with status
/// code 502`. The text is in lower case.
pub fn status_class(text: &str) -> Option<u8> {
    static STATUS: LazyLock<Regex> = LazyLock::new(|| {
        let before =
            r"(?:status|returned|responded|answered|http error|http response code)[a-z :]{0,40}";
        let after = r" (?:server error|client error|on [a-z]+ request)";
        text::pattern(&format!(r"(?-u){before}\b([45])\d\d\b|\b([45])\d\d{after}"))
    });
    let found = STATUS.captures(text)?;
    found.get(1).or(found.get(2))?.as_str().parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_status_is_found_in_the_words_of_common_clients() {
        for (text, class) in [
            ("request failed with status code 502", Some(5)),
            ("response status code does not indicate success: 401 (unauthorized)", Some(4)),
            ("503 server error: service unavailable for url", Some(5)),
            ("server returned http response code: 500 for url", Some(5)),
            ("completed 500 internal server error", None),
            ("done status=500", None),
            ("returned 5000 rows", None),
        ] {
            assert_eq!(status_class(text), class, "{text}");
        }
    }
}
