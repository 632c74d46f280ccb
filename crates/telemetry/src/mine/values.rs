//! The values in a record, each with a name and a kind, and in the bytes of its source.

use super::shapes::hash_of;
use super::token::{self, Class, Mode, Token};
use super::value_kind::{self, ValueKind};
use crate::read::stack;
use crate::record::{Kind, Record};

/// The values taken from one message. A dump may hold thousands.
const MAX_VALUES: usize = 48;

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
#[derive(Debug, Default)]
pub struct Scanner {
    tokens: Vec<Token>,
    inner: Vec<Token>,
    names: Vec<u64>,
}

impl Scanner {
    /// Gives `each` the typed values and the pairs in the message, the fields, and the type of the
    /// exception in the stack trace.
    pub fn values<'a>(&mut self, record: &Record<'a>, mut each: impl FnMut(Value<'a>)) {
        let Self { tokens, inner, names } = self;
        names.clear();
        let mut found = |name: &'a str, kind, text| {
            let hash = hash_of(name);
            if names.len() < MAX_VALUES {
                let nth = names.iter().filter(|&&earlier| earlier == hash).count() as u8;
                names.push(hash);
                each(Value { name, nth, kind, text, is_field: false });
            }
        };
        let message = record.message;
        let mode =
            if matches!(record.kind, Kind::Span(_)) { Mode::SpanName } else { Mode::Message };
        token::lex(message, mode, tokens);
        for (index, token) in tokens.iter().enumerate() {
            let Some(kind) = token.kind() else { continue };
            let text = token.text(message);
            if kind != ValueKind::Object || !pairs(text, inner, &mut found) {
                found(name(&tokens[..index], message, kind), kind, text);
            }
        }
        for (name, text) in record.fields {
            each(Value {
                name,
                nth: 0,
                kind: ValueKind::of_field(name, text),
                text,
                is_field: true,
            });
        }
        if let Some(text) = exception(record.detail) {
            each(Value { name: "exception", nth: 0, kind: ValueKind::Text, text, is_field: false });
        }
    }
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
