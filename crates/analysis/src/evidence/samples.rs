//! What the records behind a finding really say.
//!
//! A template hides the very names at issue, and a structured log keeps the reason for an error in
//! a field. So a few records of each finding are read again from their sources.

use std::sync::LazyLock;

use cairn_core::finding::{Condition, ErrorText};
use cairn_core::text;
use cairn_telemetry::index::{Entries, Entry, Index, Original};
use regex::Regex;

use super::vocabulary::Topic;

/// An odd number, so that the records can vote.
const RECORDS: usize = 7;
/// The name of a callee stands in the head of a message or of a stack trace.
const HEAD_BYTES: usize = 4096;
/// How much of a message or a reason a finding repeats.
const QUOTED_CHARS: usize = 220;
/// Fewer words than this turn up in another's error by chance.
const ECHO_WORDS: usize = 4;

#[derive(Debug, Clone)]
pub struct Sample {
    /// As the commonest wording among the records has it.
    pub error: ErrorText,
    /// What each record says, in lower case and without stack frames; that wording first.
    pub texts: Vec<String>,
    /// The words of the first text, and those of its message and its reason.
    words: String,
    phrases: Vec<String>,
}

/// A few of some records, evenly spread, from the first on.
pub fn spread(entries: Entries<'_>) -> Vec<Entry<'_>> {
    let stride = entries.len().div_ceil(RECORDS).max(1);
    entries.step_by(stride).collect()
}

/// One sample for each group of records, reading each file once. No group may be empty.
pub fn read(index: &Index, groups: &[Vec<Entry>]) -> Vec<Sample> {
    let mut originals = index.read(&groups.concat()).into_iter();
    let sample = |group: &Vec<Entry>| {
        // Where a file is gone, its templates still say something.
        let or_template = |(entry, original): (&Entry, Result<Original, _>)| {
            let message = entry.template().shown_text().to_owned();
            original.unwrap_or_else(|_| Original { message, ..Original::default() })
        };
        let originals: Vec<_> = group.iter().zip(originals.by_ref()).map(or_template).collect();
        Sample::new(group, &originals)
    };
    groups.iter().map(sample).collect()
}

impl Sample {
    fn new(entries: &[Entry], originals: &[Original]) -> Self {
        let reasons: Vec<_> = originals.iter().map(reason).collect();
        let wordings: Vec<_> = reasons.iter().map(|r| plain_words(r.unwrap_or_default())).collect();
        let votes = |n: &usize| wordings.iter().filter(|other| **other == wordings[*n]).count();
        let typical = (0..originals.len()).rev().max_by_key(votes).unwrap_or_default();
        let (message, reason) = (originals[typical].message.as_str(), reasons[typical]);

        let mut texts: Vec<_> = originals.iter().map(said).collect();
        texts.swap(0, typical);
        let phrases = [message].into_iter().chain(reason).map(plain_words);
        let phrases = phrases.filter(|phrase| phrase.split(' ').count() >= ECHO_WORDS).collect();
        let (message_quoted, conditions) = (quoted(message), reason.into_iter().chain([message]));
        let error = ErrorText {
            condition: conditions
                .filter_map(|text| Condition::of(text::prefix(text, HEAD_BYTES)))
                .min(),
            reason: reason.map(quoted).filter(|reason| !message_quoted.contains(reason.as_str())),
            error_type: entries[typical]
                .error_type()
                .map(|name| text::one_line(name, QUOTED_CHARS)),
            message: message_quoted,
        };
        Self { error, words: plain_words(&texts[0]), texts, phrases }
    }

    /// Whether it is the error of a call to somebody else.
    pub fn is_about_a_call(&self) -> bool {
        match self.error.condition {
            Some(condition) => condition.is_about_the_callee(),
            None => self.texts.iter().any(|text| Topic::Call.is_in(text)),
        }
    }

    /// Whether these errors wrap the other's in words of their own, and not the reverse.
    pub fn echoes(&self, other: &Self) -> bool {
        // A call that was cut short fails in the same words at both of its ends.
        let is_own = |phrase: &&String| !Topic::Call.is_in(phrase) && !phrase.contains("cancel");
        let wraps = |phrase: &String| self.words.find(phrase).is_some_and(|at| at > 0);
        other.phrases.iter().filter(is_own).any(wraps)
            && !self.phrases.iter().any(|phrase| other.words.contains(phrase))
    }
}

/// The innermost error of a record: the last exception in its stack trace, unless an outer one
/// names a more definite cause, or else its error field.
fn reason(original: &Original) -> Option<&str> {
    static THROWN: LazyLock<Regex> = LazyLock::new(|| {
        text::pattern(
            r"(?m)^\s*(?:Caused by: |---> |\[cause\]: )?((?:[\w$]+\.)*[A-Z][\w$]*(?:Exception|Error)\b(?:[: ].*)?|(?:[\w$]+\.)+[A-Z]\w*: .*|(?:Error|Exception|panic|fatal error): .*)$",
        )
    });
    let in_fields = original.fields.iter().filter(|(name, _)| name.contains("stack"));
    let traces = in_fields.map(|(_, value)| value).chain([&original.detail]);
    let thrown =
        traces.flat_map(|trace| THROWN.captures_iter(trace)).filter_map(|found| found.get(1));
    let is_definite = |line: &&str| Condition::of(line).is_some_and(Condition::is_definite);
    let in_field = || original.error_message().filter(|_| original.detail.is_empty());
    thrown.map(|line| line.as_str()).max_by_key(is_definite).or_else(in_field)
}

/// One safe line. Wrapped errors have their root at the end, so a long one loses its middle.
pub fn quoted(error: &str) -> String {
    let line = text::one_line(error, HEAD_BYTES);
    if line.chars().count() <= QUOTED_CHARS {
        return line;
    }
    let condition = Condition::of(&line);
    let mut clauses = line.match_indices(": ").map(|(at, _)| &line[at + 2..]);
    let head = text::one_line(&line, QUOTED_CHARS / 3);
    let room = QUOTED_CHARS - QUOTED_CHARS / 3;
    // The longest tail that fits, or that has the words which name the cause within reach.
    let tail = clauses.find(|tail| match condition {
        Some(_) => Condition::of(text::prefix(tail, room)) == condition,
        None => tail.len() <= room,
    });
    match tail.filter(|tail| line.len() - tail.len() > head.len()) {
        Some(tail) => format!("{head} {}", text::one_line(tail, room)),
        None => text::one_line(&line, QUOTED_CHARS),
    }
}

fn said(original: &Original) -> String {
    let is_frame = |line: &&str| line.starts_with(char::is_whitespace) || line.starts_with("at ");
    let causes = original.detail.lines().filter(|line| !is_frame(line));
    let fields = original.fields.iter().map(|(_, value)| value.as_str());
    let parts: Vec<_> =
        [original.message.as_str()].into_iter().chain(causes).chain(fields).collect();
    text::prefix(&parts.join(" "), HEAD_BYTES).to_lowercase()
}

/// The words without a digit, which are the same from one record to the next.
pub fn plain_words(text: &str) -> String {
    let words = text::prefix(text, HEAD_BYTES).split(|c: char| !c.is_alphanumeric());
    let plain = words.filter(|word| !word.is_empty() && word.chars().all(char::is_alphabetic));
    plain.collect::<Vec<_>>().join(" ").to_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_reason_is_the_innermost_exception() {
        let detail = "a.WrapException: no rate\n\tat a.B.c(B.java:4)\n\
                      Caused by: java.net.ConnectException: Connection refused\n\t... 9 more";
        let original = Original { detail: detail.into(), ..Original::default() };
        assert_eq!(reason(&original), Some("java.net.ConnectException: Connection refused"));
    }

    #[test]
    fn a_long_error_keeps_the_words_that_name_its_cause() {
        let wrapped = "could not finish the step: ".repeat(12);
        let quote = quoted(&format!("{wrapped}x509: certificate has expired: {wrapped}"));
        assert!(
            quote.starts_with("could not") && quote.contains("certificate has expired"),
            "{quote}"
        );
    }
}
