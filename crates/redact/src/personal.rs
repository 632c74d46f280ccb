//! Finding personal data, by its shape or by the name of its field.

use std::net::IpAddr;
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::{Kind, captured, pattern};

static EMAIL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?:\\[nrt])?([\p{L}\w.+-]+(?:@|%40)(?:[\w-]+\.)+[A-Za-z]{2,}|[\w.+-]+@[\w.-]*…)")
});
static ADDRESS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"\b(\d{1,3}(?:\.\d{1,3}){3})\b|\b([0-9a-fA-F]{4}:[0-9a-fA-F:]*:[0-9a-fA-F]{1,4})\b")
});
static PHONE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"\B(\+[1-9](?:[ ()-]{0,2}\d){8,14})\b|(\(\d{3}\) ?\d{3}-\d{4}|\b\d{3}-\d{3}-\d{4})\b")
});
static CARD: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?:^|[^\w.-])([3-6]\d{3}(?:[ -]?\d){11,12})\b"));
/// An American social security number, or an IBAN.
static ACCOUNT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"\b(\d{3}-\d{2}-\d{4}|[G-Z][A-Z]\d{2}[A-Z0-9]{11,30}|(?:AT|BE|CH|CZ|DK|ES|FI|FR)\d{2}[A-Z0-9]{11,30}|DE\d{20})\b",
    )
});
static NAME: LazyLock<Regex> = LazyLock::new(|| {
    let field = r"(?:first|last|full|sur|given|family|user|display|customer|contacts?)[_.]?name|phone(?:_?number)?|street|birth_?date";
    pattern(&format!(
        r#"(?i)(?:{field})\\*"?(?:=|: ?)(?:\\*["']([^"'\\\n\[<]+)|([\p{{L}}\w+][\p{{L}}\w.@+-]*))"#
    ))
});

/// Personal data that can be recognized wherever it stands.
pub fn by_shape(text: &str) -> impl Iterator<Item = (Range<usize>, Kind)> {
    let all = |pattern: &'static Regex, kind, check: fn(&str) -> bool| {
        captured(pattern, text).filter(move |at| check(&text[at.clone()])).map(move |at| (at, kind))
    };
    all(&EMAIL, Kind::Email, |_| true)
        .chain(all(&ADDRESS, Kind::Ip, is_remote_address))
        .chain(all(&PHONE, Kind::Phone, |_| true))
        .chain(all(&CARD, Kind::Account, has_check_digit))
        .chain(all(&ACCOUNT, Kind::Account, |_| true))
}

pub fn by_context(text: &str) -> impl Iterator<Item = Range<usize>> {
    captured(&NAME, text).filter(|at| &text[at.clone()] != "null")
}

fn is_remote_address(text: &str) -> bool {
    text.parse::<IpAddr>().is_ok_and(|ip| !ip.is_loopback() && !ip.is_unspecified())
}

/// The Luhn check of card numbers. Nine in ten other numbers fail it.
fn has_check_digit(number: &str) -> bool {
    let digits = number.chars().rev().filter_map(|c| c.to_digit(10));
    let weighted = digits.zip([1, 2].into_iter().cycle()).map(|(digit, weight)| digit * weight);
    weighted.map(|product| product / 10 + product % 10).sum::<u32>().is_multiple_of(10)
}
