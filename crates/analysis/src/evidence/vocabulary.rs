//! What the words of a log line or an event say about it. They are those of common runtimes,
//! proxies and orchestrators, and of no one application.

use std::sync::LazyLock;

use cairn_core::facts::Signal;
use cairn_core::{error_words, text};
use cairn_telemetry::index::Template;
use cairn_telemetry::record::Level;
use regex::Regex;
use strum::VariantArray;

#[derive(Debug, Clone, Copy, VariantArray)]
pub enum Topic {
    /// A process ends, or is taken out of service.
    Stop,
    /// A process ended against its will.
    Crash,
    /// A process starts, and may say where it can be reached.
    Start,
    /// Somebody changed what runs.
    Change,
    /// A call to somebody else went wrong.
    Call,
    /// A probe by a load balancer or an orchestrator, which is no real work.
    Probe,
}

impl Topic {
    fn pattern(self) -> &'static str {
        match self {
            Self::Stop => {
                "shut(ting )?down|sig(term|int|kill|segv)|killed|out ?of ?memory|exit(ing|ed)|\
                 crashloop|back-off|evicted|not ?ready"
            }
            Self::Crash => {
                "killed|sig(kill|segv)|segfault|dumped|failure|out ?of ?memory|not expected|\
                 crashloop|back-off|evicted|oom-kill|failed with result"
            }
            Self::Start => "\\bstart(ing|ed)\\b|listening (on|at)|running on http|booting",
            // Logs are rotated too, and that changes nothing.
            Self::Change => {
                "deploy|roll(ed |ing )?out|reload|scaled|upgrade|config|feature flag|migrat|\
                 new (release|version)|(alter|drop) (table|role|user|system|index)|\
                 (rotat|revok)[ -~]*(credential|password|secret|token|cert|key)|\
                 (credential|password|secret|token|cert|key)[ -~]*(rotat|revok)"
            }
            Self::Call => {
                "connect|timeout|timed out|deadline|unavailable|unreachable|(up|down)stream|dial |\
                 no route|no such host|broken pipe|bad gateway|circuit|call(ing| to)|request to|\
                 response from|returned|responded|answered|retry|rpc error|https?://"
            }
            Self::Probe => "health|probe|/(ready|live|ping|metrics)",
        }
    }

    pub fn is_in(self, text: &str) -> bool {
        static PATTERNS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
            let compile = |topic: &Topic| text::pattern(&format!("(?i-u){}", topic.pattern()));
            Topic::VARIANTS.iter().map(compile).collect()
        });
        PATTERNS[self as usize].is_match(text)
    }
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

/// A program that starts and stops the others, and writes about them under its own name.
pub fn is_supervisor(service: &str) -> bool {
    ["systemd", "kernel", "kubelet", "supervisord", "dockerd", "containerd"].contains(&service)
}

/// Whether a line is a supervisor's report that another process ended.
pub fn reports_an_exit(service: &str, text: &str) -> bool {
    is_supervisor(service) && (Topic::Crash.is_in(text) || Topic::Stop.is_in(text))
}

/// The template of a request in an access log.
pub fn is_access_line(text: &str) -> bool {
    text.starts_with('"') && text.contains(" HTTP/")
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

    #[test]
    fn a_rotated_secret_is_a_change_and_a_rotated_log_is_none() {
        assert!(Topic::Change.is_in("Rotated database credentials"));
        assert!(!Topic::Change.is_in("Rotated the access log"));
    }
}
