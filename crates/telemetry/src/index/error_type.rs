//! Finds the name that a record gives its error.

use std::sync::LazyLock;

use regex::Regex;

use crate::record::{Kind, Level, Record};
use cairn_core::text;

/// The fields in which conventions put an error's type, best first.
const FIELDS: [&str; 8] = [
    "error.type",
    "exception.type",
    "error_type",
    "errorType",
    "error.kind",
    "err.type",
    "exception.class",
    "error.code",
];
/// An error is named near the start of its message; further on it is data.
const SEARCHED_BYTES: usize = 600;

/// Its name without its package: `ConnectException`, `OOMKilled`, `ECONNREFUSED`.
pub fn of<'a>(record: &Record<'a>) -> Option<&'a str> {
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        text::pattern(
            r"(?-u)\b(?:[A-Z]\w*(?:Exception|Error)|OOMKilled|\w+BackOff|E(?:CONN[A-Z]+|TIMEDOUT|HOSTUNREACH|NETUNREACH|PIPE|NOSPC|NOMEM|MFILE|NOTFOUND|AI_AGAIN|ADDRINUSE)|DEADLINE_EXCEEDED|RESOURCE_EXHAUSTED)\b",
        )
    });
    let quiet = match record.kind {
        Kind::Log => matches!(record.level, Level::Debug | Level::Info) && record.detail.is_empty(),
        Kind::Span(_) | Kind::Event => record.level < Level::Warn,
    };
    if quiet {
        return None;
    }
    let field =
        |name: &str| record.fields.iter().find(|(key, _)| key == name).map(|(_, value)| &**value);
    // A bare status code, or `_OTHER`, stands in where instrumentation knows no type.
    let is_name = |name: &&str| {
        !["Error", "NoError"].contains(name)
            && name.len() <= 80
            && name.starts_with(char::is_alphabetic)
            && name.chars().all(|c| c.is_alphanumeric() || "_-$".contains(c))
    };
    let declared =
        |name| field(name).and_then(|value| value.rsplit(['.', ':']).next()).filter(is_name);
    let search =
        |text: &'a str| NAME.find(text::prefix(text, SEARCHED_BYTES)).map(|name| name.as_str());
    let in_fields = || {
        let about_errors = record.fields.iter().filter(|(key, _)| {
            ["err", "exc", "reason", "status"].iter().any(|word| key.contains(word))
        });
        about_errors.filter_map(|(_, value)| search(value)).next()
    };
    let in_detail =
        || record.detail.lines().filter(|line| !line.starts_with([' ', '\t'])).find_map(search);
    let reason = || declared("reason").filter(|_| record.kind == Kind::Event);
    FIELDS
        .into_iter()
        .find_map(declared)
        .or_else(|| search(record.message))
        .or_else(|| raised(record.detail).filter(is_name))
        .or_else(in_detail)
        .or_else(in_fields)
        .or_else(reason)
        .filter(is_name)
}

/// Python names its exception after the frames, and the name may end in anything: `ReadTimeout`.
fn raised(detail: &str) -> Option<&str> {
    let mut frames = detail.lines().skip_while(|line| !line.starts_with("  File \""));
    let line = frames.find(|line| !line.starts_with([' ', '\t']))?;
    line.split(':').next()?.rsplit('.').next()
}

/// The lines of a stack trace that say most: the first, the first frame, and the last cause.
pub fn gist(detail: &str) -> Vec<String> {
    const WIDTH: usize = 200;
    let lines: Vec<&str> = detail.lines().filter(|line| !line.trim().is_empty()).collect();
    let is_frame = |line: &&str| line.starts_with([' ', '\t']);
    let cause = lines.iter().rposition(|line| !is_frame(line));
    let mut kept = match lines.first() {
        Some(first) if first.starts_with("Traceback") => {
            vec![lines.iter().rposition(|line| line.contains("File \"")), cause]
        }
        _ => vec![Some(0), lines.iter().position(is_frame), cause, cause.map(|cause| cause + 1)],
    };
    kept.sort_unstable();
    kept.dedup();
    kept.into_iter()
        .filter_map(|position| lines.get(position?))
        .map(|line| text::one_line(line, WIDTH))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_declared_type_wins_and_a_status_code_is_none() {
        let record = Record {
            level: Level::Error,
            message: "I/O: java.net.ConnectException: refused",
            ..Record::default()
        };
        let declared = [("error.type".into(), "org.web.ResourceAccessException".into())];
        let status = [("error.type".into(), "504".into())];
        assert_eq!(
            of(&Record { fields: &declared, ..record.clone() }),
            Some("ResourceAccessException")
        );
        assert_eq!(of(&Record { fields: &status, ..record.clone() }), Some("ConnectException"));
        assert_eq!(of(&Record { level: Level::Info, ..record }), None);
    }

    #[test]
    fn the_gist_of_a_python_trace_is_its_end() {
        let detail = "Traceback (most recent call last):\n  File \"a.py\", line 1\n    f()\n  File \"b.py\", line 9\n    x[k]\nKeyError: 'sku'";
        assert_eq!(gist(detail), ["File \"b.py\", line 9", "KeyError: 'sku'"]);
        assert_eq!(of(&Record { detail, ..Record::default() }), Some("KeyError"));
        let detail = &detail.replace("KeyError", "requests.exceptions.ReadTimeout");
        assert_eq!(of(&Record { detail, ..Record::default() }), Some("ReadTimeout"));
    }
}
