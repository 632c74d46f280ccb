//! Which lines continue the record above them: stack traces, and messages of several lines.
//!
//! Joining too much hides records, so a line joins only on evidence. Any other line is a record.

use super::text::{Layout, multiline};
use crate::record::Level;
use crate::scan;
use cairn_core::error_words;

pub const TRACEBACK: &str = "Traceback (most recent call last):";
/// The unindented lines that may stand between a crash's first line and its first frame.
const CRASH_MESSAGE_LINES: u8 = 8;
/// Unindented lines with which Node, .NET and Rust go on after a frame.
const AFTER_FRAMES: [&str; 5] = [
    "Node.js v",
    "Emitted 'error' event",
    "--- End of ",
    "note: Some details",
    "note: run with `RUST",
];

const EXPORTER_KEYS: [&str; 5] =
    ["Activity.", "LogRecord.", "StatusCode", "Instrumentation scope", "Resource associated"];

/// What the lines of a record so far lead a reader to expect.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Expect {
    Anything,
    /// The message ended in a colon or an open bracket.
    More,
    /// A crash has begun, and this many lines of any form may precede its frames.
    CrashMessage(u8),
    /// Frames of Java, JavaScript, .NET, Ruby or Rust.
    Frames,
    /// Python's frames, and after them the exception.
    Traceback,
    /// Python's exception has been named, and another may be chained to it.
    Chained,
    Goroutines,
    /// The indented lines below `info: Category[0]`.
    DotnetMessage,
    /// The `LEVEL: message` below the time and method that `java.util.logging` writes.
    JulMessage,
    /// The members of an object that is printed over several lines, from `{` to `}`.
    Members,
    /// The `Activity.Name: value` lines of OpenTelemetry's console exporter for .NET.
    ExporterBlock,
    SlowQueryComments,
    SlowQueryStatement,
}

/// A line that may continue a record.
pub struct Candidate<'a> {
    pub line: &'a str,
    /// The first line of that record.
    pub head: &'a str,
    /// The text after the line, where it is at hand.
    pub after: Option<&'a str>,
    pub layout: &'a Layout,
}

impl Expect {
    /// What follows a record's first line. A file may start in the middle of a trace.
    #[inline]
    pub fn after(head: &str) -> Self {
        match head.as_bytes() {
            [.., b':'] if head.ends_with(TRACEBACK) => Self::Traceback,
            [.., b']'] if ends_in_dotnet_header(head) => Self::DotnetMessage,
            [b'0'..=b'9', .., b':' | b'{' | b'['] => Self::More,
            [b'0'..=b'9', ..] => Self::Anything,
            [.., b':'] if is_goroutine(head) => Self::Goroutines,
            [b'{'] => Self::Members,
            [b'A' | b'L', ..] if opens_exporter_block(head) => Self::ExporterBlock,
            [b'#', ..] if is_slow_query(head) => Self::SlowQueryComments,
            [b' ', ..] if head.starts_with("  File \"") => Self::Traceback,
            [b'\t', ..] if head.contains(".go:") => Self::Goroutines,
            [b' ' | b'\t', ..] if is_frame(head.trim_ascii_start()) => Self::Frames,
            // Rust prints no frames by default, so only the line after its colon is certain.
            [b't', .., last] if is_crash(head) => Self::CrashMessage(u8::from(*last == b':')),
            _ if is_crash(head) || is_node_location(head) => {
                Self::CrashMessage(CRASH_MESSAGE_LINES)
            }
            [b'A'..=b'Z', _, _, b' ', _, b'0'..=b'9', b',', b' ', ..] => Self::JulMessage,
            [.., b':' | b'{' | b'['] => Self::More,
            _ => Self::Anything,
        }
    }

    /// A quick test that most lines fail. Only one that passes can [`join`](Self::join).
    #[inline]
    pub fn may_join(self, line: &str) -> bool {
        self != Self::Anything || !line.starts_with(|c: char| c.is_ascii_digit())
    }

    /// What is expected next if the line continues the record, and nothing if it starts one.
    pub fn join(self, candidate: &Candidate<'_>) -> Option<Self> {
        let Candidate { line, head, layout, .. } = *candidate;
        let text = line.trim_ascii_start();
        let indented = text.len() < line.len();
        match self {
            Self::SlowQueryComments if line.starts_with("# Time:") => None,
            Self::SlowQueryComments if line.starts_with('#') => Some(self),
            Self::SlowQueryComments | Self::SlowQueryStatement => {
                (!line.starts_with("# ")).then_some(Self::SlowQueryStatement)
            }
            Self::DotnetMessage | Self::Members | Self::ExporterBlock if indented => Some(self),
            Self::Members => (line.trim_end_matches(',') == "}").then_some(Self::Anything),
            Self::ExporterBlock => {
                let is_member = EXPORTER_KEYS.iter().any(|key| line.starts_with(key));
                (is_member && !opens_exporter_block(line)).then_some(self)
            }
            Self::JulMessage if multiline::jul_level(line).is_some() => Some(Self::after(line)),
            Self::JulMessage => Self::Anything.join(candidate),
            Self::Traceback if indented || text.starts_with("File \"") => Some(self),
            Self::Traceback => {
                (exception(line).is_some() || !layout.has_header(line)).then_some(Self::Chained)
            }
            Self::Chained if is_python_link(text) => Some(Self::More),
            Self::Chained if indented && !layout.has_header(line) => Some(self),
            Self::Goroutines if indented || is_go_call(text) => Some(self),
            _ if is_frame(text) && (indented || self == Self::Frames) => Some(Self::Frames),
            Self::CrashMessage(left) => self.join_crash_message(left, candidate),
            _ if indented && text.starts_with("File \"") => {
                // Python reports a syntax error without the line `Traceback`.
                (self != Self::Anything || reports_failure(head, layout)).then_some(Self::Traceback)
            }
            _ if indented => {
                // One space is padding or a bullet more often than it is indentation.
                let deep =
                    line.len() - text.len() > 1 || line.starts_with('\t') || self == Self::More;
                let inside = (layout.has_headers && deep) || self == Self::Frames;
                (inside && !layout.has_header(line)).then_some(self)
            }
            _ => self.join_unindented(candidate),
        }
    }

    fn join_crash_message(self, left: u8, candidate: &Candidate<'_>) -> Option<Self> {
        let Candidate { line, layout, .. } = *candidate;
        if line.starts_with([' ', '\t']) {
            Some(self)
        } else if is_goroutine(line) {
            Some(Self::Goroutines)
        } else if line == "stack backtrace:" || is_trace_end(line) {
            Some(Self::Frames)
        } else {
            let is_record = line.starts_with("{\"")
                || is_crash(line)
                || (exception(line).is_none() && layout.has_header(line));
            left.checked_sub(1).filter(|_| !is_record).map(Self::CrashMessage)
        }
    }

    fn join_unindented(self, candidate: &Candidate<'_>) -> Option<Self> {
        let Candidate { line, head, after, layout } = *candidate;
        let next = || after.map(|after| after.trim_start_matches(['\r', '\n']));
        // A second trace is a second failure, so it does not join the first.
        let has_no_trace =
            || matches!(self, Self::Anything | Self::More) && exception(head).is_none();
        // A trace below a routine line is an uncaught failure, and must not hide in that record.
        let is_announced = || self == Self::More || reports_failure(head, layout);
        let in_trace = || layout.has_headers || self == Self::Frames || exception(head).is_some();
        match line.as_bytes().first()? {
            b'0'..=b'9' if self != Self::More => return None,
            b'}' | b']' | b')' if line.len() <= 2 => return in_trace().then_some(self),
            b'T' if line.starts_with(TRACEBACK) => {
                return (has_no_trace() && is_announced()).then_some(Self::Traceback);
            }
            b'g' if is_goroutine(line) => return Some(Self::Goroutines),
            b'[' if line.starts_with("[signal SIG") => return Some(self),
            b's' | b'S' if line.eq_ignore_ascii_case("stack backtrace:") => {
                return Some(Self::Frames);
            }
            b'C' if line.starts_with("Caused by:") => return in_trace().then_some(Self::Frames),
            _ if self == Self::Frames && is_trace_end(line) => return Some(self),
            _ if is_ruby_frame(line) && !layout.has_header(line) => return Some(Self::Frames),
            _ => {}
        }
        if is_crash(line) {
            // Ruby prints the cause of an exception in the form of another crash.
            let is_cause = is_ruby_crash(head) && is_ruby_crash(line) && line != head;
            let is_logged = has_no_trace() && layout.level(head) >= Level::Error && !is_crash(head);
            return (is_cause || is_logged).then(|| Self::after(line));
        }
        if let Some(name) = exception(line) {
            let has_frames = next().is_none_or(|next| is_frame(next.trim_ascii_start()));
            let follows_header = layout.has_headers && layout.has_header(head);
            // Java's loggers print a caught exception, with its package, at any level.
            let is_logged = (follows_header && name.contains('.'))
                || ((follows_header || has_frames) && is_announced());
            return (has_no_trace() && is_logged).then_some(Self::Frames);
        }
        // Zap prints a function, and below it the place, without Go's own heading.
        if after.is_some_and(|after| after.starts_with(['\t', ' ']))
            && !line.contains(' ')
            && next()?.lines().next()?.contains(".go:")
        {
            return Some(Self::Goroutines);
        }
        let continued = self == Self::More && layout.has_headers && !line.starts_with('{');
        (continued && !layout.has_header(line)).then_some(Self::Anything)
    }
}

fn reports_failure(head: &str, layout: &Layout) -> bool {
    layout.level(head) >= Level::Warn || error_words::is_alarming(head)
}

/// The level that the first line of a stack trace implies.
pub fn level(line: &str) -> Level {
    if is_crash(line) {
        Level::Fatal
    } else if line.ends_with(TRACEBACK) || exception(line).is_some() {
        Level::Error
    } else {
        Level::Unknown
    }
}

/// The type in a line such as `java.io.IOException: closed` or `TypeError: x is not a function`.
#[inline]
pub fn exception(line: &str) -> Option<&str> {
    let (name, rest) = scan::split(line, |lanes| {
        !(lanes.letters() | lanes.digits() | lanes.is(b'.') | lanes.is(b'$') | lanes.is(b'_'))
    });
    let typed =
        name.ends_with("Exception") || name.ends_with("Error") || name.ends_with("Throwable");
    let alone = rest.is_empty() && name.contains('.');
    (typed && (alone || rest.starts_with([':', '(']) || rest.starts_with(" [E"))).then_some(name)
}

fn is_slow_query(line: &str) -> bool {
    line.starts_with("# Time: ") || line.starts_with("# User@Host: ")
}

/// What a runtime prints when nothing caught the failure.
#[inline]
fn is_crash(line: &str) -> bool {
    let has_opening = match line.as_bytes().first() {
        Some(b'p') => line.starts_with("panic: "),
        Some(b'f') => line.starts_with("fatal error: "),
        Some(b'E') => line.starts_with("Exception in thread \""),
        Some(b't') => line.starts_with("thread '") && line.contains(" panicked at "),
        Some(b'U') => {
            line.starts_with("Unhandled exception.") || line.starts_with("Unhandled Exception:")
        }
        _ => false,
    };
    has_opening || is_ruby_crash(line)
}

/// `app.rb:3:in 'Integer#/': divided by 0 (ZeroDivisionError)`
#[inline]
fn is_ruby_crash(line: &str) -> bool {
    line.ends_with(')') && has_ruby_location(line) && line.contains("': ")
}

/// `app.rb:3:in 'pay'`
#[inline]
fn is_ruby_frame(line: &str) -> bool {
    line.ends_with('\'') && has_ruby_location(line)
}

fn has_ruby_location(line: &str) -> bool {
    line.split(' ').next().is_some_and(|place| place.ends_with(":in"))
}

/// `/app/index.js:3` or `node:events:497`, the line with which Node opens an uncaught exception.
#[inline]
pub fn is_node_location(line: &str) -> bool {
    matches!(
        line.as_bytes(),
        [b'/' | b'n' | b'f', .., b'0'..=b'9'] | [_, b':', b'\\', .., b'0'..=b'9']
    ) && !line.contains(' ')
        && line.trim_end_matches(char::is_numeric).strip_suffix(':').is_some_and(|file| {
            file.starts_with("node:")
                || [".js", ".mjs", ".cjs", ".ts"].iter().any(|end| file.ends_with(end))
        })
}

fn opens_exporter_block(line: &str) -> bool {
    line.starts_with("Activity.TraceId:") || line.starts_with("LogRecord.Timestamp:")
}

fn ends_in_dotnet_header(line: &str) -> bool {
    let start = line.rfind(' ').and_then(|space| space.checked_sub("info:".len()));
    start.and_then(|start| multiline::dotnet_header(line.get(start..)?)).is_some()
}

fn is_trace_end(line: &str) -> bool {
    AFTER_FRAMES.iter().any(|start| line.starts_with(start))
}

/// A frame of any language, as it is indented in its trace.
pub fn is_indented_frame(line: &str) -> bool {
    let text = line.trim_ascii_start();
    text.len() < line.len()
        && (is_frame(text)
            || text.starts_with("File \"")
            || line.starts_with("\t/") && text.contains(".go:"))
}

/// `at a.b.C.run(C.java:12)`, `at /app/index.js:3:9`, `... 12 more`
fn is_frame(text: &str) -> bool {
    match text.as_bytes() {
        [b'a', b't', b' ', ..] => {
            let place = text.lines().next().unwrap_or(text);
            place.contains('(') && place.contains(')') || place.matches(':').count() >= 2
        }
        [b'.', b'.', b'.', b' ', b'0'..=b'9', ..] => true,
        [b'f', ..] => text.strip_prefix("from ").is_some_and(is_ruby_frame),
        _ => false,
    }
}

fn is_goroutine(line: &str) -> bool {
    line.starts_with("goroutine ") && line.ends_with("]:")
}

fn is_go_call(text: &str) -> bool {
    let name = text.split_once('(').map_or(text, |(name, _)| name);
    (!name.contains(' ') && !name.starts_with('{') && (name.contains('.') || name == "panic"))
        || ["created by ", "exit status ", "...additional"]
            .iter()
            .any(|start| text.starts_with(start))
}

fn is_python_link(text: &str) -> bool {
    text.starts_with("During handling of the above") || text.starts_with("The above exception was")
}
