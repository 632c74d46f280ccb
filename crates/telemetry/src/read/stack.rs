//! Which lines continue the record above them: stack traces, and messages of several lines.
//!
//! Joining too much hides records, so a line joins only on evidence. Any other line is a record.

use super::text::Layout;
use crate::record::Level;
use crate::scan;

const TRACEBACK: &str = "Traceback (most recent call last):";

/// What the lines of a record so far lead a reader to expect.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Expect {
    Anything,
    /// The message ended in a colon or an open bracket.
    More,
    /// Frames of Java, JavaScript or .NET.
    Frames,
    /// Python's frames, and after them the exception.
    Traceback,
    /// Python's exception has been named.
    Chained,
    Goroutines,
    /// The comment lines of a slow-query log, and then its statement.
    Comments,
    Statement,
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
        match (head.as_bytes().first(), head.as_bytes().last()) {
            (_, Some(b':')) if head.ends_with(TRACEBACK) => Self::Traceback,
            (_, Some(b':')) if is_goroutine(head) => Self::Goroutines,
            (Some(b'#'), _) if is_slow_query(head) => Self::Comments,
            (Some(b' '), _) if head.starts_with("  File \"") => Self::Traceback,
            (Some(b'\t'), _) if head.contains(".go:") => Self::Goroutines,
            (Some(b' ' | b'\t'), _) if is_frame(head.trim_ascii_start()) => Self::Frames,
            (_, Some(b':' | b'{' | b'[')) => Self::More,
            _ => Self::Anything,
        }
    }

    /// A quick test that most lines fail. Only one that passes can [`join`](Self::join).
    #[inline]
    pub fn may_join(self, line: &str) -> bool {
        self != Self::Anything
            || !matches!(line.as_bytes(), [b'0'..=b'9', .., last] if *last != b')')
    }

    /// What is expected next if the line continues the record, and nothing if it starts one.
    pub fn join(self, candidate: &Candidate<'_>) -> Option<Self> {
        let Candidate { line, layout, .. } = *candidate;
        let text = line.trim_ascii_start();
        let indented = text.len() < line.len();
        match self {
            Self::Comments if line.starts_with("# Time:") => None,
            Self::Comments if line.starts_with('#') => Some(self),
            Self::Comments | Self::Statement => {
                (!line.starts_with("# ")).then_some(Self::Statement)
            }
            Self::Traceback if indented || text.starts_with("File \"") => Some(self),
            Self::Traceback => (!layout.has_header(line)).then_some(Self::Chained),
            Self::Chained if is_python_link(text) => Some(Self::Anything),
            Self::Goroutines if indented || is_go_call(text) => Some(self),
            _ if is_frame(text) && (indented || self == Self::Frames) => Some(Self::Frames),
            _ if indented => {
                // One space is padding or a bullet more often than it is indentation.
                let deep =
                    line.len() - text.len() > 1 || line.starts_with('\t') || self == Self::More;
                let inside =
                    (layout.headed && deep) || self == Self::Frames || text.starts_with("File \"");
                let next = if text.starts_with("File \"") { Self::Traceback } else { self };
                (inside && !layout.has_header(line)).then_some(next)
            }
            _ => self.join_unindented(candidate),
        }
    }

    fn join_unindented(self, candidate: &Candidate<'_>) -> Option<Self> {
        let Candidate { line, head, after, layout } = *candidate;
        let next = || after.map(|after| after.trim_start_matches(['\r', '\n']));
        // A second trace is a second failure, so it does not join the first.
        let free = || matches!(self, Self::Anything | Self::More) && exception(head).is_none();
        if line.ends_with(')') && is_relayed_frame(line) {
            return Some(Self::Frames);
        }
        match line.as_bytes().first()? {
            b'0'..=b'9' if self != Self::More => return None,
            b'}' | b']' | b')' if line.len() <= 2 => {
                return (layout.headed || self == Self::Frames).then_some(self);
            }
            b'T' if line.starts_with(TRACEBACK) => return free().then_some(Self::Traceback),
            b'g' if is_goroutine(line) => return Some(Self::Goroutines),
            b'[' if line.starts_with("[signal SIG") => return Some(self),
            b's' if line == "stack backtrace:" => return Some(Self::Frames),
            b'C' if line.starts_with("Caused by:") => {
                return (layout.headed || self == Self::Frames).then_some(Self::Frames);
            }
            _ => {}
        }
        if is_crash(line) {
            let announced = free() && layout.level(head) >= Level::Error;
            return (announced && !is_crash(head)).then_some(Self::Frames);
        }
        if exception(line).is_some() {
            let framed = next().is_none_or(|next| is_frame(next.trim_ascii_start()));
            let owned = framed || (layout.headed && layout.has_header(head));
            return (free() && owned).then_some(Self::Frames);
        }
        // Zap prints a function, and below it the place, without Go's own heading.
        if after.is_some_and(|after| after.starts_with(['\t', ' ']))
            && !line.contains(' ')
            && next()?.lines().next()?.contains(".go:")
        {
            return Some(Self::Goroutines);
        }
        let continued = self == Self::More && layout.headed && !line.starts_with('{');
        (continued && !layout.has_header(line)).then_some(Self::Anything)
    }
}

/// The level that the first line of a stack trace implies.
pub fn level(line: &str) -> Level {
    if is_crash(line) {
        Level::Fatal
    } else if line.starts_with(TRACEBACK) || exception(line).is_some() {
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

pub fn is_slow_query(line: &str) -> bool {
    line.starts_with("# Time: ") || line.starts_with("# User@Host: ")
}

/// What a runtime prints when nothing caught the failure.
#[inline]
fn is_crash(line: &str) -> bool {
    match line.as_bytes().first() {
        Some(b'p') => line.starts_with("panic: "),
        Some(b'f') => line.starts_with("fatal error: "),
        Some(b'E') => line.starts_with("Exception in thread \""),
        Some(b't') => line.starts_with("thread '") && line.contains(" panicked at "),
        _ => false,
    }
}

/// `at a.b.C.run(C.java:12)`, `at /app/index.js:3:9`, `... 12 more`
fn is_frame(text: &str) -> bool {
    match text.as_bytes() {
        [b'a', b't', b' ', ..] => {
            let place = text.lines().next().unwrap_or(text);
            place.contains('(') && place.contains(')') || place.matches(':').count() >= 2
        }
        [b'.', b'.', b'.', b' ', b'0'..=b'9', ..] => true,
        _ => false,
    }
}

/// A frame to which syslog gave a header of its own.
fn is_relayed_frame(line: &str) -> bool {
    let place =
        &line[..line.len() - 1 - line.bytes().rev().skip(1).take_while(u8::is_ascii_digit).count()];
    let placed = place.ends_with(".java:") || place.ends_with("(Native Method");
    placed
        && line
            .split_once(": ")
            .is_some_and(|(_, text)| is_frame(text.trim_start_matches("#011").trim_ascii_start()))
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
