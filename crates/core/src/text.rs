//! Small text jobs that every layer shares: reading outside text, making it safe to show, and
//! writing figures.

use std::borrow::Cow;
use std::io::{self, Read};
use std::sync::LazyLock;

/// The heights of a sparkline.
pub const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

/// A small file as an editor may have saved it: in UTF-8, or as its byte order mark says.
pub fn read(input: impl Read) -> io::Result<String> {
    io::read_to_string(encoding_rs_io::DecodeReaderBytes::new(input))
}

/// Outside text without escape sequences, control characters or direction overrides.
/// Line breaks stay, and a tab becomes four spaces.
pub fn sanitize(text: &str) -> Cow<'_, str> {
    if !text.chars().any(is_unsafe) {
        return Cow::Borrowed(text);
    }
    // Line by line, so that a sequence that never ends cannot swallow the lines after it.
    let lines = text.split('\n').map(|line| {
        let plain = anstream::adapter::strip_str(line).to_string().replace('\t', "    ");
        plain.replace(is_unsafe, "")
    });
    Cow::Owned(lines.collect::<Vec<_>>().join("\n"))
}

fn is_unsafe(c: char) -> bool {
    (c.is_control() && c != '\n') || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Outside text as one safe line of at most `limit` characters, ending in `…` where it was cut.
pub fn one_line(text: &str, limit: usize) -> String {
    let head = prefix(text.trim_start(), limit.saturating_mul(16));
    let line = sanitize(head).split_whitespace().collect::<Vec<_>>().join(" ");
    if line.chars().count() <= limit && head.len() == text.trim_start().len() {
        return line;
    }
    line.chars().take(limit.saturating_sub(1)).chain(['…']).collect()
}

/// The longest start of `text` that has at most `bytes` bytes and ends between two characters.
#[inline]
pub fn prefix(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// Whether `text` holds `word` whole, in any letter case: `cart` is not in `cart-db`.
pub fn mentions(text: &str, word: &str) -> bool {
    let (text, word) = (text.to_lowercase(), word.to_lowercase());
    let apart = |neighbour: Option<char>| {
        neighbour.is_none_or(|c| !c.is_alphanumeric() && c != '-' && c != '_')
    };
    let whole = |start: usize| {
        apart(text[..start].chars().next_back()) && apart(text[start + word.len()..].chars().next())
    };
    !word.is_empty() && text.match_indices(&word).any(|(start, _)| whole(start))
}

/// The times in a sentence, as written: `14:05`, `2025-03-04T14:05:00Z`, `20m ago`. A zone or `pm`
/// is part of the match, so that a reader which cannot use it does not take the bare clock.
pub fn times_in(text: &str) -> impl Iterator<Item = regex::Match<'_>> {
    static TIME: LazyLock<regex::Regex> = LazyLock::new(|| {
        pattern(
            r"(?x) \b (?: \d{4}-\d\d-\d\d[T\ ] )? \d\d?:[0-5]\d
                (?: :\d\d (?:\.\d+)? (?:-\d\d:\d\d)? )?
                (?: \+\d\d:\d\d | \ ? (?: (?i:z|utc|gmt|[ap]m) | [A-Z][SD]T | [CEW]ES?T ) )? \b
              | \b \d+ \ ? (?i: (?:[smhd]|min|(?:second|minute|hour|day)s?) \ ago ) \b",
        )
    });
    // `10.0.0.1:22` is an address.
    TIME.find_iter(text).filter(|found| !text[..found.start()].ends_with(['.', ':']))
}

/// Compiles a pattern that is written in this crate.
#[expect(clippy::expect_used, reason = "the pattern is a constant, and a test uses each one")]
pub fn pattern(source: &str) -> regex::Regex {
    regex::Regex::new(source).expect("a constant pattern is valid")
}

/// As [`pattern`], for several that are matched in one pass.
#[expect(clippy::expect_used, reason = "the patterns are constants, and a test uses them")]
pub fn patterns(sources: impl IntoIterator<Item = String>) -> regex::RegexSet {
    regex::RegexSet::new(sources).expect("constant patterns are valid")
}

/// An estimate of the tokens in `text`. Telemetry is dense in digits and punctuation, which
/// tokenizers cut finer than prose, so this counts runs instead of dividing the length.
pub fn tokens(text: &str) -> usize {
    #[derive(Clone, Copy, PartialEq)]
    enum Class {
        Letter,
        Digit,
        Space,
        Other,
    }
    let class = |byte: &u8| match byte {
        b'a'..=b'z' | b'A'..=b'Z' => Class::Letter,
        b'0'..=b'9' => Class::Digit,
        b' ' => Class::Space,
        _ => Class::Other,
    };
    let runs = text.as_bytes().chunk_by(|a, b| class(a) == class(b));
    runs.map(|run| match class(&run[0]) {
        Class::Letter => run.len().div_ceil(7),
        Class::Digit | Class::Other => run.len().div_ceil(3),
        Class::Space => (run.len() - 1).div_ceil(8),
    })
    .sum()
}

/// `184,203`
pub fn count(number: u64) -> String {
    let digits = number.to_string();
    let mut grouped = String::with_capacity(digits.len() * 4 / 3);
    for (index, digit) in digits.chars().enumerate() {
        if index > 0 && (digits.len() - index).is_multiple_of(3) {
            grouped.push(',');
        }
        grouped.push(digit);
    }
    grouped
}

/// `1 record`, `2,048 records`
pub fn plural(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

/// The first few of some names: `a, b, c and 9 more`.
pub fn some(names: impl IntoIterator<Item = impl AsRef<str>>, most: usize) -> String {
    let mut names = names.into_iter();
    let first: Vec<String> = names.by_ref().take(most).map(|n| n.as_ref().to_owned()).collect();
    match names.count() {
        0 => first.join(", "),
        more => format!("{} and {} more", first.join(", "), count(more as u64)),
    }
}

/// `950`, `9.8k`, `3.1M`
pub fn short(number: u64) -> String {
    scaled(number, ["", "k", "M", "G"])
}

/// `190 B`, `18.2 KB`
pub fn size(bytes: u64) -> String {
    scaled(bytes, [" B", " KB", " MB", " GB"])
}

fn scaled(number: u64, units: [&str; 4]) -> String {
    let power = [999, 999_949, 999_949_999].iter().filter(|&&limit| number > limit).count();
    let value = format!("{:.1}", number as f64 / 1000_f64.powi(power as i32));
    format!("{}{}", value.trim_end_matches(".0"), units[power])
}

/// `240 ms`, `3.5 s`, `12 min`
pub fn duration(seconds: f64) -> String {
    let (value, unit) = match seconds.abs() {
        s if s < 0.001 => (seconds * 1e6, "µs"),
        s if s < 1.0 => (seconds * 1e3, "ms"),
        s if s < 120.0 => (seconds, "s"),
        s if s < 7200.0 => (seconds / 60.0, "min"),
        s if s < 172_800.0 => (seconds / 3600.0, "h"),
        _ => (seconds / 86_400.0, "days"),
    };
    let digits = usize::from(value.abs() < 10.0);
    format!("{} {unit}", format!("{value:.digits$}").trim_end_matches(".0"))
}

/// As [`duration`], from milliseconds.
pub fn millis(millis: f64) -> String {
    duration(millis / 1e3)
}

/// Three significant digits: `0.0123`, `12.3`, `1.9G`.
pub fn number(value: f64) -> String {
    let size = value.abs();
    if size != 0.0 && !(1e-5..1e15).contains(&size) {
        return format!("{value:.1e}");
    }
    let (scale, unit) = match size {
        ..1e4 => (1.0, ""),
        ..1e6 => (1e3, "k"),
        ..1e9 => (1e6, "M"),
        ..1e12 => (1e9, "G"),
        _ => (1e12, "T"),
    };
    let decimals = (2.0 - (size / scale).log10().floor()).clamp(0.0, 7.0) as usize;
    let digits = format!("{:.decimals$}", value / scale);
    let digits =
        if decimals > 0 { digits.trim_end_matches('0').trim_end_matches('.') } else { &digits };
    format!("{digits}{unit}")
}

/// `38%`, `0.2%`. Only all of something is `100%`.
pub fn percent(share: f64) -> String {
    match share * 100.0 {
        percent @ 1.0..100.0 => format!("{:.0}%", percent.min(99.0)),
        percent @ 0.1..1.0 => format!("{percent:.1}%"),
        percent if percent > 0.0 && percent < 0.1 => "<0.1%".to_owned(),
        percent => format!("{percent:.0}%"),
    }
}

/// Two hexadecimal digits for each byte.
pub fn hex(bytes: impl IntoIterator<Item = u8>) -> String {
    bytes.into_iter().map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escape_sequences_and_overrides_are_removed() {
        assert_eq!(sanitize("\x1b[31mred\x1b[0m\tok\r\n\u{202e}next\u{9b}"), "red    ok\nnext");
        assert_eq!(sanitize("a\x1b]0;never ends\nb"), "a\nb");
    }

    #[test]
    fn one_line_marks_a_cut() {
        assert_eq!(one_line(" a\n\n b ", 10), "a b");
        assert_eq!(one_line("日本語のテキスト", 4), "日本語…");
    }

    #[test]
    fn times_are_found_in_a_sentence_and_addresses_are_not() {
        let said =
            "10.0.0.1:22 and db:5432 fail 14:00-14:30, at 3:05 pm, 2025-03-04T14:05:00Z, 20m ago";
        let found: Vec<_> = times_in(said).map(|time| time.as_str()).collect();
        assert_eq!(found, ["14:00", "14:30", "3:05 pm", "2025-03-04T14:05:00Z", "20m ago"]);
    }

    #[test]
    fn figures_read_well() {
        assert_eq!(count(184_203), "184,203");
        assert_eq!([short(950), short(32_000), short(999_990)], ["950", "32k", "1M"]);
        assert_eq!([size(190), size(18_200)], ["190 B", "18.2 KB"]);
        assert_eq!(
            [duration(0.24), duration(3.52), duration(720.0)],
            ["240 ms", "3.5 s", "12 min"]
        );
    }

    #[test]
    fn numbers_keep_three_digits() {
        let written = [0.0, 0.012_34, -12.34, 100.0, 1234.5, 1.9e9, 2e-9].map(number);
        assert_eq!(written, ["0", "0.0123", "-12.3", "100", "1234", "1.9G", "2.0e-9"]);
        assert_eq!(
            [0.0, 0.0012, 0.38, 0.999, 1.0].map(percent),
            ["0%", "0.1%", "38%", "99%", "100%"]
        );
    }
}
