//! The words by which programs report trouble, for text that has no level to go by.

use std::sync::LazyLock;

use regex::Regex;

use crate::text;

/// The names of the levels from error up, in lower case.
pub const ERROR_LEVELS: [&str; 10] =
    ["error", "err", "fatal", "panic", "critical", "crit", "alert", "emerg", "emergency", "severe"];

/// Words that mark a line as an error in any letter case. The list is short, because a backend
/// matches it against every line.
pub const ERROR_WORDS: [&str; 8] =
    ["error", "fatal", "panic", "exception", "critical", "crit", "emerg", "severe"];

/// A regular expression for an error level in capitals or the name of an error type, with the
/// quotes that JSON puts around it.
pub const ERROR_TOKEN: &str =
    r#""?(?:ERROR|FATAL|CRITICAL|PANIC|FAIL[A-Z]*|[A-Z][A-Za-z]+(?:Exception|Error)|Exception)"?"#;

const WORDS: &str = "(?i-u)(?:\\b|_)(?:err|oom)(?:\\b|_)|error|exception|fail|fatal|panic|crash|\
    refus|denied|reject|timeout|timed out|deadline|mismatch|invalid(?:\\b|[_b-z])|corrupt|\
    declined|unhealthy|unavailable|unreachable|exhaust|exceed|abort|kill|deadlock|expired|\
    unauthori|forbidden|broken|overflow|cannot|could not|unable|no space left|too many|still waiting";

/// Whether text has one of the words. `NoError` does not.
pub fn is_alarming(text: &str) -> bool {
    static ALARMING: LazyLock<Regex> = LazyLock::new(|| text::pattern(WORDS));
    let is_denied = |before: &str| {
        let last = before.trim_end_matches([' ', '_']).rsplit(|c: char| !c.is_alphabetic()).next();
        last.is_some_and(|word| word.eq_ignore_ascii_case("no") || word.ends_with("No"))
    };
    ALARMING.find_iter(text).any(|word| !is_denied(&text[..word.start()]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_word_no_denies_an_error() {
        assert!(is_alarming("casino denied the bet"));
        assert!(!["no error", "NoError", "ErrNoError", "NO_ERROR"].into_iter().any(is_alarming));
    }
}
