//! Titles and comments that people put above or among JSON. They are no records, and each one that
//! is skipped is reported.

use super::structured::is_fence;
use super::text::Layout;
use crate::record::Level;
use crate::time::Calendar;
use cairn_core::{error_words, text};

/// More lines of text than this above JSON are a program's own output.
const MAX_TITLE_LINES: usize = 3;
const QUOTED_WIDTH: usize = 60;

/// Where JSON starts in `head`, if nothing but titles, comments and empty lines stands above it.
pub fn json_start(head: &str) -> Option<usize> {
    let (mut at, mut titles) = (0, 0);
    for line in head.split_inclusive('\n') {
        let text = line.trim_start_matches('\u{feff}').trim_ascii_start();
        let inside = text.get(1..).unwrap_or_default().trim_ascii_start();
        if text.starts_with(['{', '[']) && inside.chars().next().is_none_or(|c| "\"{[]".contains(c))
        {
            // Below a title, a dump that more text follows is part of a text log.
            let last = head.trim_ascii_end().lines().next_back()?;
            let ends_as_json = last.starts_with(['{', '}', '[', ']', '"', '`', ' ', '\t']);
            return (titles == 0 || ends_as_json).then_some(at + line.len() - text.len());
        }
        if !(text.is_empty() || text.starts_with('#') || text.starts_with("//") || is_fence(text)) {
            titles += 1;
            let layout = Layout::new(Calendar::ANY);
            let is_record = layout.opening_stamp(text).is_some()
                || layout.level(text.trim_ascii_end()) != Level::Unknown
                || text.len() < line.len()
                || (titles > 1 && error_words::is_alarming(text));
            if is_record || titles > MAX_TITLE_LINES {
                return None;
            }
        }
        at += line.len();
    }
    None
}

/// V8 and the JVM start each line of a crash report with `#`, so an alarming line is no comment.
pub fn is_comment(line: &str) -> bool {
    (line.starts_with('#') || line.starts_with("//")) && !error_words::is_alarming(line)
}

/// The report for a line that was skipped.
pub fn skipped(line: &str) -> String {
    format!("a title or comment was skipped: {}", text::one_line(line, QUOTED_WIDTH))
}
