//! What the model sees of a body: the whole, an excerpt, or one page of a recall.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

use super::reminder;
use cairn_core::text;
use cairn_redact::safe_start;
use cairn_session::ResultId;

/// Room for the sentence that says what is left out.
const FOOTER_BYTES: usize = 200;
/// What `grep` shows on each side of a match in a long line, such as a whole JSON document.
const CONTEXT_BYTES: usize = 300;

/// How much of one result the window can take.
#[derive(Debug, Clone, Copy)]
pub struct Allowance {
    pub bytes: usize,
    pub tokens: usize,
}

impl Allowance {
    /// The length of the start of `body` that fits.
    fn fit(self, body: &str) -> usize {
        let head = text::prefix(body, self.bytes);
        let tokens = text::tokens(head);
        if tokens <= self.tokens {
            head.len()
        } else {
            body.floor_char_boundary(head.len() * self.tokens / tokens)
        }
    }

    pub fn holds(self, body: &str) -> bool {
        self.fit(body) == body.len()
    }

    /// As `fit`, with room for a footer, and never so little that a page is empty.
    fn page(self, body: &str) -> usize {
        self.fit(body).saturating_sub(FOOTER_BYTES).max(FOOTER_BYTES)
    }
}

/// The start and the end of a body that does not fit, and the way to the rest.
pub fn excerpt(id: ResultId, body: &str, allowance: Allowance) -> Cow<'_, str> {
    let room = allowance.page(body);
    if allowance.holds(body) || room >= body.len() {
        return Cow::Borrowed(body);
    }
    let tail = tail(body, room);
    let head = whole_lines(text::prefix(body, room - tail.len().max(room / 5)));
    Cow::Owned(format!(
        "{head}\n… {} of {} left out: recall_observation(pointer=\"{id}\", offset={}), or with grep …\n{tail}",
        text::size((body.len() - head.len() - tail.len()) as u64),
        text::size(body.len() as u64),
        head.len(),
    ))
}

/// The last lines, in a fifth of `room`. They take more where they would begin inside a credential,
/// and are left out where half of `room` is too little for that.
fn tail(body: &str, room: usize) -> &str {
    let end = &body[body.ceil_char_boundary(body.len() - room / 5)..];
    let lines = end.split_once('\n').map(|(_, lines)| lines).filter(|lines| !lines.is_empty());
    let tail = &body[safe_start(body, body.len() - lines.unwrap_or(end).len())..];
    if tail.len() <= room / 2 { tail } else { "" }
}

/// The stored bytes from `offset` on, as far as they fit; with `grep`, only the lines that hold it.
pub fn recall(
    id: ResultId,
    body: &str,
    offset: usize,
    grep: Option<&str>,
    allowance: Allowance,
) -> Result<String, String> {
    if offset > 0 && offset >= body.len() {
        return Err(format!(
            "offset {offset} is past the end of {id}, which has {} bytes",
            body.len()
        ));
    }
    let start = body.floor_char_boundary(offset);
    let (rest, grep) = (&body[start..], grep.filter(|needle| !needle.is_empty()));
    let (page, end) = match grep {
        Some(needle) => matching(body, start, needle, allowance.page(rest))?,
        None if allowance.holds(rest) => (rest.to_owned(), body.len()),
        None => {
            let page = whole_lines(text::prefix(rest, allowance.page(rest)));
            (page.to_owned(), start + page.len())
        }
    };
    if page.is_empty() && grep.is_some() {
        return Ok(format!("No line of {id} holds that text."));
    }
    // A page that began inside a credential would get its second half past redaction.
    let lead_in = if grep.is_some() { "" } else { &body[safe_start(body, start)..start] };
    let page = format!("{lead_in}{page}");
    Ok(match end {
        end if end == body.len() => page,
        end => format!(
            "{page}\n… read to byte {end} of {}. For more, call again with offset={end}",
            body.len()
        ),
    })
}

/// The lines that hold `needle`, up to `room` bytes, and how far the search got.
fn matching(
    body: &str,
    start: usize,
    needle: &str,
    room: usize,
) -> Result<(String, usize), String> {
    let pattern =
        Regex::new(&format!("(?i){}", regex::escape(needle))).map_err(|_| "grep is too long")?;
    let (mut page, mut read) = (String::new(), start);
    while let Some(found) = pattern.find_at(body, read) {
        let from = body.floor_char_boundary(found.start().saturating_sub(CONTEXT_BYTES)).max(read);
        let to = body.floor_char_boundary(found.end() + CONTEXT_BYTES);
        let from = body[from..found.start()].rfind('\n').map_or(from, |index| from + index + 1);
        let to = body[found.end()..to].find('\n').map_or(to, |index| found.end() + index);
        if !page.is_empty() && page.len() + to - from > room {
            return Ok((page, from));
        }
        page += &body[safe_start(body, from)..to];
        page.push('\n');
        read = to;
    }
    Ok((page, body.len()))
}

/// Up to the last line break, unless that would give up more than half.
fn whole_lines(text: &str) -> &str {
    text.rfind('\n').filter(|end| *end > text.len() / 2).map_or(text, |end| &text[..=end])
}

/// Outside text without control sequences, and with every line that starts like one of the host's
/// own (a pointer, a marker, a note, the reminder) flagged as data.
pub fn defuse(body: &str) -> String {
    static LOOK_ALIKE: LazyLock<Regex> = LazyLock::new(|| {
        text::pattern(&format!(r"(?m)^ *(\[[rn]\d+[\] ]|{})", regex::escape(reminder::HEAD)))
    });
    LOOK_ALIKE.replace_all(&text::sanitize(body), "(data) $1").into_owned()
}
