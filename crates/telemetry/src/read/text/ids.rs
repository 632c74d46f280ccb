//! Trace and span ids in a line of text. They tie a log entry to the request that wrote it.

use std::sync::LazyLock;

use memchr::memmem::Finder;

use super::words;
use crate::record::{Record, SpanId, TraceId};

/// Each name without its first letter, which may be a capital.
static TRACE: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new("race"));
static SPAN: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new("pan"));

pub fn may_be_in(text: &str) -> bool {
    TRACE.find(text.as_bytes()).is_some()
}

/// Finds `trace_id=…`, `TraceID: …`, `"traceId":"…"` and the like anywhere in the line.
pub fn find(line: &str, record: &mut Record<'_>) {
    if let Some(trace) = labelled(line, &TRACE).and_then(TraceId::from_hex) {
        record.trace = Some(trace);
        record.span = labelled(line, &SPAN).and_then(SpanId::from_hex);
    }
}

fn labelled<'a>(line: &'a str, name: &Finder<'_>) -> Option<&'a str> {
    let mut rest = line;
    loop {
        let at = name.find(rest.as_bytes())?;
        let before = rest[..at].trim_end_matches(['s', 'S']).trim_end_matches(['_', '.']);
        rest = &rest[at + name.needle().len()..];
        if let Some((id, _)) = id_after_name(rest).filter(|_| !before.ends_with("arent")) {
            return Some(id);
        }
    }
}

/// The id in `_id=4bf9…`, and what follows it.
fn id_after_name(text: &str) -> Option<(&str, &str)> {
    let text = text.strip_prefix(['_', '-', '.']).unwrap_or(text);
    let text = if words::letters(text).eq_ignore_ascii_case("id") { &text[2..] } else { text };
    let value = text.trim_start_matches(['"', '\\']).strip_prefix(['=', ':'])?;
    let value = value.trim_start_matches([' ', '"', '\\']);
    let (id, rest) = value.split_at(value.bytes().take_while(u8::is_ascii_alphanumeric).count());
    is_id(id).then_some((id, rest))
}

fn is_id(text: &str) -> bool {
    matches!(text.len(), 16 | 32) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// What follows an id that stands in the header as `word`, or as `word` and the start of `after`.
#[inline]
pub fn skip<'a>(word: &str, after: &'a str) -> Option<&'a str> {
    if !matches!(word.bytes().next(), Some(b't' | b'T' | b's' | b'S')) {
        return None;
    }
    let name = word[1..].strip_prefix("race").or_else(|| word[1..].strip_prefix("pan"))?;
    if name.eq_ignore_ascii_case("id:") || name.eq_ignore_ascii_case("_id:") {
        // Outside a request the label stands alone.
        let (id, rest) = words::split(after);
        return Some(if is_id(id) { rest } else { after });
    }
    let closed = id_after_name(name).is_some_and(|(_, rest)| rest.is_empty());
    (closed || name.starts_with("_flags=") || name.starts_with("_sampled=")).then_some(after)
}

/// Takes Spring's `[service,trace,span]` or `[trace-span]`, and tells whether it was that.
pub fn in_bracket(inside: &str, record: &mut Record<'_>) -> bool {
    let end = inside.len().checked_sub(17);
    let end = end.filter(|&end| matches!(inside.as_bytes()[end], b',' | b'-'));
    let trace = end.and_then(|end| inside[..end].rsplit(',').next()).filter(|trace| is_id(trace));
    let Some((trace, end)) = trace.zip(end) else { return false };
    (record.trace, record.span) = (TraceId::from_hex(trace), SpanId::from_hex(&inside[end + 1..]));
    true
}
