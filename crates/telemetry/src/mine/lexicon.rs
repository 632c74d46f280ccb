//! The little English that the miner knows. None of it belongs to one program's logs.

use super::looks::ValueKind;

/// Whether the text speaks of a failure. Such a message never shares a template with a success.
pub fn is_failure(text: &str) -> bool {
    const STEMS: [&str; 24] = [
        "fail",
        "error",
        "exception",
        "refus",
        "denied",
        "reject",
        "timeout",
        "timed",
        "unable",
        "cannot",
        "invalid",
        "fatal",
        "panic",
        "crash",
        "abort",
        "unavailable",
        "unreachable",
        "unhealthy",
        "exceeded",
        "corrupt",
        "forbidden",
        "unauthorized",
        "declined",
        "killed",
    ];
    let bytes = text.as_bytes();
    (0..bytes.len().saturating_sub(3)).any(|at| {
        let (rest, first) = (&bytes[at..], bytes[at] | 0x20);
        STEMS.iter().map(|stem| stem.as_bytes()).any(|stem| {
            stem[0] == first && rest.get(..stem.len()).is_some_and(|t| t.eq_ignore_ascii_case(stem))
        })
    })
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

/// A noun that the name of such a thing follows: `user alice`, `topic orders`.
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

/// A key whose value says how something went.
pub fn names_outcome(key: &str) -> bool {
    let last = key.rsplit(['.', '_']).next().unwrap_or(key);
    is_among(last, &["status", "result", "outcome", "state", "phase", "event", "action", "msg"])
}
