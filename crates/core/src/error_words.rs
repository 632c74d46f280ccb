//! The words by which programs report trouble, for text that has no level to go by.

use std::sync::LazyLock;

use regex::Regex;

use crate::text;

const WORDS: &str = "(?i-u)(?:\\b|_)(?:err|oom)(?:\\b|_)|error|exception|fail|fatal|panic|crash|\
    refus|denied|reject|timeout|timed out|deadline|mismatch|invalid(?:\\b|[_b-z])|corrupt|\
    unavailable|unreachable|exhaust|exceed|abort|kill|deadlock|expired|unauthori|forbidden|\
    broken|overflow|cannot|could not|unable|no space left|too many|still waiting";

/// Whether text has one of the words. `NoError` does not.
pub fn is_alarming(text: &str) -> bool {
    static ALARMING: LazyLock<Regex> = LazyLock::new(|| text::pattern(WORDS));
    let is_denied = |before: &str| {
        matches!(before.trim_end_matches([' ', '_']).as_bytes(), [.., b'n' | b'N', b'o' | b'O'])
    };
    ALARMING.find_iter(text).any(|word| !is_denied(&text[..word.start()]))
}
