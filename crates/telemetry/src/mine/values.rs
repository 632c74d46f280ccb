//! The values in a record, each with a name and a kind, and in the bytes of its source.

use std::ops::Range;

use foldhash::HashMap;

use super::mask;
use super::shapes::hash_of;
use super::token::{self, Class, Mode, Token};
use super::value_kind::{self, ValueKind};
use crate::read::stack;
use crate::record::{Kind, Record};
use crate::scan::{self, range_of};
use cairn_core::text;

/// The values taken from one message. A dump may hold thousands.
const MAX_VALUES: usize = 48;
/// A scanner that has learnt so many messages starts again.
const MOST_KNOWN: usize = 2_048;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Value<'a> {
    /// Its key, or else the word before it, or else its kind.
    pub name: &'a str,
    /// How many earlier values of the message have that name.
    pub nth: u8,
    pub kind: ValueKind,
    pub text: &'a str,
    /// It is a field of the record, and no part of its message.
    pub is_field: bool,
}

/// Finds values without a template, so they can be counted while reading. One serves many records.
///
/// Messages that differ only in their digits have their values in the same places, so only the
/// first of them is cut into tokens.
#[derive(Debug, Default)]
pub struct Scanner {
    tokens: Vec<Token>,
    inner: Vec<Token>,
    names: Vec<u64>,
    /// Which of `places` a message has, by its hash without its digits.
    known: HashMap<u64, Range<usize>>,
    places: Vec<Place>,
}

/// Where a value lies in its message.
#[derive(Debug)]
struct Place {
    /// None if it is named by its kind.
    name: Option<Range<usize>>,
    text: Range<usize>,
    nth: u8,
    kind: ValueKind,
}

impl Scanner {
    /// Gives `each` the typed values and the pairs in the message, the fields, and the type of the
    /// exception in the stack trace.
    #[inline]
    pub fn values<'a>(&mut self, record: &Record<'a>, mut each: impl FnMut(Value<'a>)) {
        let message = text::prefix(record.message, mask::MAX_MESSAGE_BYTES);
        let mode =
            if matches!(record.kind, Kind::Span(_)) { Mode::SpanName } else { Mode::Message };
        let hash = scan::hash_without_digits(message.as_bytes(), mode as u64);
        let places =
            self.known.get(&hash).cloned().unwrap_or_else(|| self.learn(message, mode, hash));
        let at = |range: &Range<usize>| message.get(range.clone()).unwrap_or_default();
        for &Place { ref name, ref text, nth, kind } in &self.places[places] {
            let name = name.as_ref().map_or(kind.name(), at);
            each(Value { name, nth, kind, text: at(text), is_field: false });
        }
        for (name, text) in record.fields {
            let kind = ValueKind::of_field(name, text);
            each(Value { name, nth: 0, kind, text, is_field: true });
        }
        if let Some(text) = Some(record.detail).filter(|text| !text.is_empty()).and_then(exception)
        {
            each(Value { name: "exception", nth: 0, kind: ValueKind::Text, text, is_field: false });
        }
    }

    fn learn(&mut self, message: &str, mode: Mode, hash: u64) -> Range<usize> {
        let Self { tokens, inner, names, known, places } = self;
        if known.len() == MOST_KNOWN || places.len() > MOST_KNOWN * MAX_VALUES {
            known.clear();
            places.clear();
        }
        names.clear();
        let start = places.len();
        let mut found = |name: &str, kind, text: &str| {
            let hash = hash_of(name);
            if let Some(text) = range_of(text, message).filter(|_| names.len() < MAX_VALUES) {
                let nth = names.iter().filter(|&&earlier| earlier == hash).count() as u8;
                names.push(hash);
                places.push(Place { name: range_of(name, message), text, nth, kind });
            }
        };
        token::lex(message, mode, tokens);
        for (index, token) in tokens.iter().enumerate() {
            let Some(kind) = token.kind() else { continue };
            let text = token.text(message);
            if kind != ValueKind::Object || !pairs(text, inner, &mut found) {
                found(name(&tokens[..index], message, kind), kind, text);
            }
        }
        if !may_hide_a_time(&places[start..], message) {
            known.insert(hash, start..places.len());
        }
        start..places.len()
    }
}

/// With other digits, the two values of `0000-00-00 00:00:00` would be one time.
fn may_hide_a_time(places: &[Place], message: &str) -> bool {
    let is_clock = |place: &Place| {
        let text = &message[place.text.clone()];
        text.starts_with(char::is_numeric) && text.matches(':').count() >= 2
    };
    let is_date = |pair: &[Place]| {
        pair[1].kind == ValueKind::Time && pair[1].text.start <= pair[0].text.end + ", ".len()
    };
    places.iter().any(|place| place.kind != ValueKind::Time && is_clock(place))
        || places.windows(2).any(is_date)
}

/// Gives `found` the pairs in a dump, and tells whether there were any.
fn pairs<'a>(
    dump: &'a str,
    tokens: &mut Vec<Token>,
    found: &mut impl FnMut(&'a str, ValueKind, &'a str),
) -> bool {
    token::lex(dump, Mode::Dump, tokens);
    let mut any = false;
    for (index, token) in tokens.iter().enumerate() {
        if let Some(kind) = token.kind()
            && let Some((key, _)) = token::key(&tokens[..index], dump)
            && !value_kind::has_masked(key)
        {
            found(key, kind, token.text(dump));
            any = true;
        }
    }
    any
}

fn name<'a>(before: &[Token], message: &'a str, kind: ValueKind) -> &'a str {
    if let Some((key, _)) =
        token::key(before, message).filter(|(key, _)| !value_kind::has_masked(key))
    {
        return key;
    }
    let previous = before.iter().rev().find(|token| token.class != Class::Punctuation);
    let word = previous.filter(|token| token.class == Class::Word);
    match kind {
        ValueKind::Status | ValueKind::Path | ValueKind::Duration => kind.name(),
        _ => word.map_or(kind.name(), |word| word.text(message)),
    }
}

/// The last exception that a trace names, which in Java and in Python is the one to look at.
fn exception(detail: &str) -> Option<&str> {
    detail.lines().rev().find_map(|line| stack::exception(line.trim_start_matches("Caused by: ")))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn values<'a>(scanner: &mut Scanner, message: &'a str) -> Vec<Value<'a>> {
        let mut all = Vec::new();
        scanner.values(&Record { message, ..Record::default() }, |value| all.push(value));
        all
    }

    #[test]
    fn a_time_is_one_value_after_a_zero_time_of_the_same_form() {
        for (zero, time) in [
            ("expires 0000-00-00 00:00:00", "expires 2025-03-04 14:00:01"),
            ("expires 0001-01-01T00:00:00Z", "expires 2025-03-04T14:00:01Z"),
        ] {
            let mut scanner = Scanner::default();
            values(&mut scanner, zero);
            let found = values(&mut scanner, time);
            assert_eq!(
                (found.len(), found[0].kind, found[0].text),
                (1, ValueKind::Time, &time[8..])
            );
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), ..Default::default() })]

        #[test]
        fn what_a_scanner_saw_before_changes_no_value(
            message in "((took|status|user|é|::|/v|a.b:|x|)[0-9]{0,4}(ms|%|.5| s|)[ =,(){}]{1,2}){1,12}",
            shift in 1..10_u8,
        ) {
            let other = |digit: u8| char::from(b'0' + (digit - b'0' + shift) % 10);
            let shifted = |c: char| if c.is_ascii_digit() { other(c as u8) } else { c };
            let (earlier, mut scanner) = (String::from_iter(message.chars().map(shifted)), Scanner::default());
            values(&mut scanner, &earlier);
            prop_assert_eq!(values(&mut scanner, &message), values(&mut Scanner::default(), &message));
            prop_assert!(scanner.known.len() <= 1);
        }
    }
}
