//! English words that hint whether a token is constant text or a value. None is specific to a program.

use super::value_kind::ValueKind;
use cairn_core::error_words;

/// Whether a word reports a failure. Such a message never shares a template with a success.
pub fn is_failure(word: &str) -> bool {
    // Messages are compared word by word, so `timed out` is known by its first.
    error_words::is_alarming(word) || word.eq_ignore_ascii_case("timed")
}

fn is_among(word: &str, words: &[&str]) -> bool {
    words.iter().any(|known| word.eq_ignore_ascii_case(known))
}

/// A word that programs print for a value.
pub fn is_constant(word: &str) -> bool {
    matches!(
        word,
        "true" | "false" | "True" | "False" | "TRUE" | "FALSE" | "null" | "NULL" | "nil" | "None"
    )
}

/// A word that says what happened, so that another in its place makes another event.
pub fn is_event(word: &str) -> bool {
    const WORDS: &[&str] = &[
        "get", "put", "post", "patch", "delete", "head", "options", "select", "insert", "update",
        "create", "add", "remove", "read", "write", "send", "sent", "receive", "start", "stop",
        "begin", "end", "open", "close", "lost", "found", "done", "ok", "success", "complete",
        "hit", "miss", "up", "down", "on", "off", "in", "out", "to", "from", "for", "by", "of",
        "at", "with", "is", "was", "not", "no", "and", "or", "the", "a", "an",
    ];
    is_among(word, WORDS) || is_inflected(word)
}

fn is_inflected(word: &str) -> bool {
    let ends = |ending: &str| {
        let (word, ending) = (word.as_bytes(), ending.as_bytes());
        word.len() >= ending.len() + 3
            && word[word.len() - ending.len()..].eq_ignore_ascii_case(ending)
    };
    ends("ed") || ends("ing")
}

/// A noun that is usually followed by a name: `user alice`, `topic orders`.
pub fn introduces_name(word: &str) -> bool {
    const WORDS: &[&str] = &[
        "user",
        "username",
        "account",
        "tenant",
        "customer",
        "host",
        "hostname",
        "node",
        "pod",
        "namespace",
        "topic",
        "queue",
        "table",
        "bucket",
        "database",
        "interface",
        "device",
        "region",
        "named",
    ];
    is_among(word, WORDS)
}

pub fn unit(word: &str) -> Option<ValueKind> {
    match word {
        "ns" | "us" | "µs" | "μs" | "ms" | "s" | "h" | "sec" | "secs" | "second" | "seconds"
        | "msec" | "msecs" | "millis" | "milliseconds" | "usec" | "micros" | "microseconds"
        | "min" | "mins" | "minute" | "minutes" | "hour" | "hours" => Some(ValueKind::Duration),
        "B" | "byte" | "bytes" | "kB" | "KB" | "MB" | "GB" | "TB" | "kb" | "mb" | "gb" | "KiB"
        | "MiB" | "GiB" | "TiB" | "Ki" | "Mi" | "Gi" => Some(ValueKind::Size),
        _ => None,
    }
}

/// A key whose value is a success or a failure: `status`, `job.result`.
pub fn names_outcome(key: &str) -> bool {
    let last = key.rsplit(['.', '_']).next().unwrap_or(key);
    is_among(last, &["status", "result", "outcome", "state", "phase", "event", "action", "msg"])
}
