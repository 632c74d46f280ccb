//! Cuts a message into words, punctuation and typed values. Every token is a slice of the message, so a
//! value always has the bytes of its source.

use serde::{Deserialize, Serialize};

use super::lexicon;
use super::mask::MAX_MESSAGE_BYTES;
use super::value_kind::{ValueKind, first_token, has_masked, is_hex, is_location, is_status, kind};
use crate::time::{Calendar, Style};

/// What follows this many tokens is one last value.
const MAX_TOKENS: usize = 160;
const NO_BREAK_SPACE: &[u8] = "\u{a0}".as_bytes();

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Class {
    Word,
    Punctuation,
    /// A value that is always a slot, because the first stage masks it before hashing.
    Masked(ValueKind),
    /// A value that may turn out to be the same in every record: a path, or a word after `=`.
    Literal(ValueKind),
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Token {
    start: u16,
    end: u16,
    pub class: Class,
}

impl Token {
    pub fn text(self, message: &str) -> &str {
        &message[self.start.into()..self.end.into()]
    }

    pub fn kind(self) -> Option<ValueKind> {
        match self.class {
            Class::Masked(kind) | Class::Literal(kind) => Some(kind),
            Class::Word | Class::Punctuation => None,
        }
    }

    /// Whether blanks stand before it.
    pub fn is_spaced(self, message: &str) -> bool {
        message[..self.start.into()].ends_with(char::is_whitespace)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Message,
    /// The name of a span, in which each part of a route counts.
    SpanName,
    /// The inside of a dump, which is searched for its pairs.
    Dump,
}

pub fn lex(message: &str, mode: Mode, tokens: &mut Vec<Token>) {
    tokens.clear();
    let text = cairn_core::text::prefix(message, MAX_MESSAGE_BYTES);
    let mut lexer = Lexer { text, bytes: text.as_bytes(), at: 0, depth: 0, mode, tokens };
    while let Some(&byte) = lexer.bytes.get(lexer.at) {
        if byte <= b' ' {
            lexer.at += 1;
        } else if lexer.bytes[lexer.at..].starts_with(NO_BREAK_SPACE) {
            lexer.at += NO_BREAK_SPACE.len();
        } else if lexer.tokens.len() >= MAX_TOKENS {
            lexer.push(text.len(), Class::Masked(ValueKind::Text));
        } else if lexer.is_break(byte) {
            lexer.mark(byte);
        } else {
            lexer.atom();
        }
    }
}

/// The word before `=` or `:` that names the value after `tokens`, and that mark.
pub fn key<'a>(tokens: &[Token], message: &'a str) -> Option<(&'a str, u8)> {
    let first = |token: &Token| message.as_bytes().get(usize::from(token.start)).copied();
    let is_quote = |token: &&Token| {
        token.class == Class::Punctuation && matches!(first(token), Some(b'"' | b'\''))
    };
    let mut before = tokens.iter().rev().take(4).filter(|token| !is_quote(token));
    let mark = before
        .next()
        .filter(|token| token.class == Class::Punctuation && token.end - token.start == 1)?;
    let mark = first(mark).filter(|mark| matches!(mark, b'=' | b':'))?;
    before
        .next()
        .filter(|token| token.class != Class::Punctuation)
        .map(|name| (name.text(message), mark))
}

struct Lexer<'a> {
    text: &'a str,
    bytes: &'a [u8],
    at: usize,
    /// How many brackets are open.
    depth: usize,
    mode: Mode,
    tokens: &'a mut Vec<Token>,
}

impl<'a> Lexer<'a> {
    fn is_break(&self, byte: u8) -> bool {
        BREAKS[usize::from(byte)] || (byte == b'/' && self.mode == Mode::SpanName)
    }

    fn push(&mut self, end: usize, class: Class) {
        // The text is at most `MAX_MESSAGE_BYTES` long, so its offsets fit.
        self.tokens.push(Token { start: self.at as u16, end: end as u16, class });
        self.at = end;
    }

    fn previous(&self) -> &'a str {
        self.tokens.last().map_or("", |token| token.text(self.text))
    }

    fn is_attached(&self) -> bool {
        self.tokens.last().is_some_and(|token| usize::from(token.end) == self.at)
    }

    /// Whether the next token is the value of a key. A colon marks a key only in brackets or a dump.
    fn is_keyed(&self) -> bool {
        match key(self.tokens, self.text) {
            // In `user= host=a`, the user is empty.
            Some((_, b'=')) => self.is_attached() || !self.next_is_key(),
            Some(_) => self.mode == Mode::Dump || (self.depth > 0 && self.ends_clause()),
            None => false,
        }
    }

    fn atom_end(&self) -> usize {
        let rest = &self.bytes[self.at..];
        let ends = |at: &usize| self.is_break(rest[*at]) || rest[*at..].starts_with(NO_BREAK_SPACE);
        self.at + (0..rest.len()).find(ends).unwrap_or(rest.len())
    }

    fn next_is_key(&self) -> bool {
        self.bytes.get(self.atom_end()) == Some(&b'=')
    }

    fn ends_clause(&self) -> bool {
        matches!(self.bytes.get(self.atom_end()), Some(b',' | b']' | b')' | b'}' | b';'))
    }

    fn mark(&mut self, byte: u8) {
        match byte {
            b'(' | b'[' | b'{' if self.dump() => return,
            b'(' | b'[' | b'{' => self.depth += 1,
            b')' | b']' | b'}' => self.depth = self.depth.saturating_sub(1),
            b'"' | b'\'' if self.quoted(byte) => return,
            _ => {}
        }
        self.push(self.at + 1, Class::Punctuation);
    }

    /// `key="any text"`
    fn quoted(&mut self, quote: u8) -> bool {
        let keyed = self.previous() == "=" || (self.previous() == ":" && self.mode == Mode::Dump);
        let Some(end) = keyed.then(|| closing_quote(self.bytes, self.at, quote)).flatten() else {
            return false;
        };
        self.push(self.at + 1, Class::Punctuation);
        let inside = &self.text[self.at..end];
        if !inside.is_empty() {
            let kind = kind(inside).filter(|_| !inside.contains(' '));
            self.push(end, value(inside, kind.unwrap_or(ValueKind::Text)));
        }
        self.push(end + 1, Class::Punctuation);
        true
    }

    /// Takes `Order(id=1, items=[…])`, `{"a": 1}` or `[a, b]` as one value. What a dump holds
    /// differs from record to record in words and in length, while the statement is the same.
    fn dump(&mut self) -> bool {
        if self.mode != Mode::Message || self.tokens.is_empty() {
            return false;
        }
        let (end, pairs) = group(self.bytes, self.at);
        let (opener, previous) = (self.bytes[self.at], self.previous());
        let inside = &self.bytes[self.at + 1..end];
        let named = self.is_attached() && previous.ends_with(|c: char| c.is_ascii_alphanumeric());
        let is_list = || {
            inside.contains(&b',')
                && inside.split(|&b| b == b',').all(|item| !item.trim_ascii().contains(&b' '))
        };
        let is_dump = match opener {
            _ if previous == "=" => true,
            _ if previous == ":" && self.depth > 0 => true,
            b'{' => pairs || named || inside.contains(&b':'),
            b'[' if inside.starts_with(b"{") => true,
            _ if named => previous == "map" || (pairs && previous.starts_with(char::is_uppercase)),
            b'[' if pairs => inside.iter().find(|byte| !byte.is_ascii_alphabetic()) == Some(&b'('),
            b'[' => !inside.contains(&b':') && is_list(),
            _ => false,
        };
        if is_dump {
            if named && !lexicon::is_failure(previous) {
                self.at = self.tokens.pop().map_or(self.at, |name| name.start.into());
            }
            self.push(end, Class::Masked(ValueKind::Object));
        }
        is_dump
    }

    fn atom(&mut self) {
        if let Some(end) = self.time() {
            return self.push(end, Class::Masked(ValueKind::Time));
        }
        let mut end = self.atom_end();
        let whole = &self.text[self.at..end];
        if whole.bytes().all(|byte| byte.is_ascii_alphabetic()) {
            return self.word(end);
        }
        if whole.bytes().all(|byte| byte.is_ascii_digit()) {
            return self.number(whole, end);
        }
        if is_location(whole) {
            // A query string belongs to its path.
            let in_query = |b: &&u8| !self.is_break(**b) || matches!(b, b'=' | b';');
            end += self.bytes[end..].iter().take_while(in_query).count();
        }
        let atom = first_token(&self.text[self.at..end]);
        end = self.at + atom.len();
        match kind(atom) {
            Some(ValueKind::Number) => self.number(atom, end),
            Some(kind) if self.bytes.get(end) != Some(&b'=') || has_masked(atom) => {
                self.push(end, value(atom, kind));
            }
            _ if atom.is_ascii() && !atom.bytes().any(|byte| byte.is_ascii_alphanumeric()) => {
                self.push(end, Class::Punctuation);
            }
            _ => self.word(end),
        }
    }

    fn time(&self) -> Option<usize> {
        let rest = &self.bytes[self.at..];
        if !matches!(rest, [b'0'..=b'9', ..] | [b'A'..=b'W', _, _, b' ' | b',', ..]) {
            return None;
        }
        let stamp = Calendar::ANY.stamp(rest).filter(|stamp| stamp.style != Style::Epoch)?;
        let goes_on = matches!(rest[stamp.len..], [b':' | b'.' | b'-', next, ..] | [next, ..] if next.is_ascii_alphanumeric());
        (!goes_on).then_some(self.at + stamp.len)
    }

    fn word(&mut self, mut end: usize) {
        let word = &self.text[self.at..end];
        if self.is_keyed() {
            if self.mode == Mode::Dump {
                end = self.phrase_end(end);
            }
            self.push(end, Class::Literal(ValueKind::Text));
        } else if lexicon::is_constant(word) {
            self.push(end, Class::Literal(ValueKind::Text));
        } else if is_hex(word) && word.len() >= 8 {
            self.push(end, Class::Masked(ValueKind::Id));
        } else {
            self.push(end, Class::Word);
        }
    }

    /// In a dump, `msg=No such order, …` has a value of several words.
    fn phrase_end(&self, word_end: usize) -> usize {
        let rest = &self.bytes[word_end..];
        match rest.iter().position(|&byte| byte != b' ' && (self.is_break(byte) || byte == b':')) {
            Some(at) if matches!(rest[at], b',' | b')' | b']' | b'}') => word_end + at,
            _ => word_end,
        }
    }

    fn number(&mut self, number: &str, end: usize) {
        let rest = self.text[end..].strip_prefix(' ').unwrap_or_default();
        let unit = &rest[..rest.bytes().take_while(u8::is_ascii_alphabetic).count()];
        let alone =
            !matches!(rest.as_bytes().get(unit.len()), Some(b'=' | b':' | b'_' | b'0'..=b'9'));
        if let Some(kind) = lexicon::unit(unit).filter(|_| alone) {
            return self.push(end + 1 + unit.len(), Class::Masked(kind));
        }
        let words = self.tokens.iter().rev().take(3).filter(|token| token.class == Class::Word);
        let mut names = words.map(|token| token.text(self.text));
        let status =
            self.previous() != "HTTP/" && names.next().is_some_and(|name| is_status(name, number));
        self.push(end, Class::Masked(if status { ValueKind::Status } else { ValueKind::Number }));
    }
}

/// The bytes that end a token: blanks, control characters and most punctuation.
const BREAKS: [bool; 256] = {
    let (mut table, marks) = ([false; 256], b",;=()[]{}<>\"'|`");
    let mut index = 0;
    while index <= b' ' as usize {
        table[index] = true;
        table[marks[index % marks.len()] as usize] = true;
        index += 1;
    }
    table
};

fn closing_quote(bytes: &[u8], opening: usize, quote: u8) -> Option<usize> {
    memchr::memchr_iter(quote, &bytes[opening + 1..])
        .map(|at| opening + 1 + at)
        .find(|&at| bytes[at - 1] != b'\\')
}

/// Where the bracket at `start` ends, and whether it holds a `=`.
fn group(bytes: &[u8], start: usize) -> (usize, bool) {
    let (mut depth, mut pairs, mut at) = (0, false, start);
    while let Some(byte) = bytes.get(at) {
        match byte {
            b'(' | b'[' | b'{' => depth += 1,
            b')' | b']' | b'}' if depth == 1 => return (at + 1, pairs),
            b')' | b']' | b'}' => depth -= 1,
            b'=' => pairs = true,
            b'"' => at = closing_quote(bytes, at, b'"').unwrap_or(at),
            _ => {}
        }
        at += 1;
    }
    (bytes.len(), pairs)
}

fn value(text: &str, kind: ValueKind) -> Class {
    // The constant parts of a path or of a quoted text still tell shapes apart.
    let is_literal = matches!(kind, ValueKind::Path | ValueKind::Text) || !has_masked(text);
    if is_literal { Class::Literal(kind) } else { Class::Masked(kind) }
}
