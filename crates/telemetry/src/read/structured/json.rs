//! JSON as a flat list of tokens that point into the text.
//!
//! A tree of values would allocate for every key, round large numbers and forget where a value
//! lies. A pointer needs that place, and a cut-off export needs what came before the cut, so this
//! keeps byte ranges and leaves a usable tree behind after a fault.

use std::borrow::Cow;
use std::ops::Range;

use crate::scan;

/// Real telemetry nests about 15 deep.
pub const MAX_DEPTH: usize = 128;
/// Bounds the tokens of one value to 128 MiB, however short its members are.
pub const MAX_TOKENS: usize = 8 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("the JSON ends in the middle of a value")]
    Cut,
    #[error("the JSON is malformed")]
    Malformed,
    #[error("the JSON is nested more than {MAX_DEPTH} levels deep")]
    TooDeep,
    #[error("one JSON value is too large to read; export one record a line")]
    TooLarge,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Type {
    Object,
    Array,
    Text,
    EscapedText,
    /// A number, `true` or `false`.
    Word,
    Null,
}

#[derive(Debug, Clone, Copy)]
struct Token {
    kind: Type,
    /// A container that a fault left open.
    open: bool,
    start: u32,
    end: u32,
    /// This token and all inside it.
    size: u32,
}

/// Room for the tokens of one value, used again for the next.
#[derive(Debug, Default)]
pub struct Tape {
    tokens: Vec<Token>,
    /// The containers around the place being read.
    stack: Vec<usize>,
}

impl Tape {
    /// Reads the first value of `text`. After a fault the node holds all that came before it.
    pub fn parse<'a>(&'a mut self, text: &'a str) -> (Node<'a>, Result<(), Fault>) {
        self.tokens.clear();
        self.stack.clear();
        let outcome = match u32::try_from(text.len()) {
            Ok(_) => self.scan(text.as_bytes()),
            Err(_) => Err(Fault::TooLarge),
        };
        let count = self.tokens.len();
        for &index in &self.stack {
            self.tokens[index].size = (count - index) as u32;
        }
        (Node { text, tokens: &self.tokens }, outcome)
    }

    /// The object that is the whole of `text`, if it is one.
    pub fn object<'a>(&'a mut self, text: &'a str) -> Option<Node<'a>> {
        let text = text.trim_ascii();
        if !(text.starts_with('{') && text.ends_with('}')) {
            return None;
        }
        let (node, outcome) = self.parse(text);
        (outcome.is_ok() && node.range().end == text.len()).then_some(node)
    }

    fn scan(&mut self, bytes: &[u8]) -> Result<(), Fault> {
        let mut at = 0;
        loop {
            let depth = self.stack.len();
            at = self.value(bytes, at)?;
            let mut expects_value = self.stack.len() > depth;
            // Close what ends here, and stop before the next value.
            loop {
                let Some(&top) = self.stack.last() else { return Ok(()) };
                let in_object = self.tokens[top].kind == Type::Object;
                let byte = next_byte(bytes, &mut at)?;
                if byte == if in_object { b'}' } else { b']' } {
                    at += 1;
                    self.close(top, at);
                    expects_value = false;
                    continue;
                }
                match (expects_value, byte) {
                    (true, _) => {}
                    // Around again, so that a comma may stand before the end.
                    (false, b',') => {
                        (at, expects_value) = (at + 1, true);
                        continue;
                    }
                    (false, _) => return Err(Fault::Malformed),
                }
                if in_object {
                    at = self.key(bytes, at)?;
                }
                break;
            }
        }
    }

    fn close(&mut self, index: usize, end: usize) {
        let size = (self.tokens.len() - index) as u32;
        self.tokens[index] = Token { open: false, end: end as u32, size, ..self.tokens[index] };
        self.stack.pop();
    }

    fn key(&mut self, bytes: &[u8], mut at: usize) -> Result<usize, Fault> {
        if next_byte(bytes, &mut at)? != b'"' {
            return Err(Fault::Malformed);
        }
        at = self.value(bytes, at)?;
        if next_byte(bytes, &mut at)? == b':' { Ok(at + 1) } else { Err(Fault::Malformed) }
    }

    /// Reads a scalar or opens a container, and returns the place after it.
    #[inline]
    fn value(&mut self, bytes: &[u8], mut at: usize) -> Result<usize, Fault> {
        let (kind, end) = match next_byte(bytes, &mut at)? {
            b'"' => text_end(bytes, at)?,
            b'{' => (Type::Object, at + 1),
            b'[' => (Type::Array, at + 1),
            _ => word_end(bytes, at)?,
        };
        if self.tokens.len() == MAX_TOKENS {
            return Err(Fault::TooLarge);
        }
        let open = matches!(kind, Type::Object | Type::Array);
        if open {
            if self.stack.len() == MAX_DEPTH {
                return Err(Fault::TooDeep);
            }
            self.stack.push(self.tokens.len());
        }
        self.tokens.push(Token { kind, open, start: at as u32, end: end as u32, size: 1 });
        Ok(end)
    }
}

/// Moves `at` over white space, to the byte that is returned.
#[inline]
fn next_byte(bytes: &[u8], at: &mut usize) -> Result<u8, Fault> {
    loop {
        match *bytes.get(*at).ok_or(Fault::Cut)? {
            b' ' | b'\n' | b'\r' | b'\t' => *at += 1,
            byte => return Ok(byte),
        }
    }
}

#[inline]
fn text_end(bytes: &[u8], start: usize) -> Result<(Type, usize), Fault> {
    let (mut at, mut kind) = (start + 1, Type::Text);
    loop {
        let rest = bytes.get(at..).ok_or(Fault::Cut)?;
        at += scan::until(rest, |lanes| lanes.is(b'"') | lanes.is(b'\\') | lanes.is(b'\n'));
        match bytes.get(at).ok_or(Fault::Cut)? {
            b'"' => return Ok((kind, at + 1)),
            b'\\' if bytes.get(at + 1) != Some(&b'\n') => (at, kind) = (at + 2, Type::EscapedText),
            _ => return Err(Fault::Malformed),
        }
    }
}

/// Numbers are not checked digit by digit, and Python's `NaN` and `Infinity` pass.
fn word_end(bytes: &[u8], start: usize) -> Result<(Type, usize), Fault> {
    let rest = &bytes[start..];
    let in_word = |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'+' | b'.');
    let len = rest.iter().position(|byte| !in_word(byte)).ok_or(Fault::Cut)?;
    match &rest[..len] {
        b"null" => Ok((Type::Null, start + len)),
        [b'0'..=b'9' | b'-', ..] | b"true" | b"false" | b"NaN" | b"Infinity" => {
            Ok((Type::Word, start + len))
        }
        _ => Err(Fault::Malformed),
    }
}

/// A value, or the absence of one: looking into what is absent gives what is absent.
#[derive(Debug, Clone, Copy, Default)]
pub struct Node<'a> {
    text: &'a str,
    tokens: &'a [Token],
}

impl<'a> Node<'a> {
    fn kind(self) -> Type {
        self.tokens.first().map_or(Type::Null, |token| token.kind)
    }

    /// It is there, and is not `null`.
    pub fn exists(self) -> bool {
        self.kind() != Type::Null
    }

    pub fn is_object(self) -> bool {
        self.kind() == Type::Object
    }

    pub fn is_array(self) -> bool {
        self.kind() == Type::Array
    }

    /// A fault came before its end.
    pub fn is_open(self) -> bool {
        self.tokens.first().is_some_and(|token| token.open)
    }

    pub fn or(self, other: Self) -> Self {
        if self.exists() { self } else { other }
    }

    /// Where it lies in the text that was parsed.
    pub fn range(self) -> Range<usize> {
        self.tokens.first().map_or(0..0, |token| token.start as usize..token.end as usize)
    }

    fn children(self, of: Type) -> impl Iterator<Item = Self> {
        let mut rest = if self.kind() == of { &self.tokens[1..] } else { &[] };
        std::iter::from_fn(move || {
            let (tokens, after) = rest.split_at_checked(rest.first()?.size as usize)?;
            rest = after;
            Some(Self { text: self.text, tokens })
        })
    }

    pub fn items(self) -> impl Iterator<Item = Self> {
        self.children(Type::Array)
    }

    pub fn item(self, index: usize) -> Self {
        self.items().nth(index).unwrap_or_default()
    }

    pub fn members(self) -> impl Iterator<Item = (Cow<'a, str>, Self)> {
        let mut children = self.children(Type::Object);
        std::iter::from_fn(move || Some((children.next()?.text(), children.next()?)))
    }

    pub fn get(self, key: &str) -> Self {
        self.members().find(|(name, _)| name == key).map(|(_, value)| value).unwrap_or_default()
    }

    pub fn has(self, key: &str) -> bool {
        self.get(key).exists()
    }

    pub fn at(self, path: &[&str]) -> Self {
        path.iter().fold(self, |node, key| node.get(key))
    }

    /// A string's content, anything else as it is written, and nothing for `null`.
    #[inline]
    pub fn text(self) -> Cow<'a, str> {
        let Range { start, end } = self.range();
        match self.kind() {
            Type::Null => Cow::Borrowed(""),
            Type::Text => Cow::Borrowed(&self.text[start + 1..end - 1]),
            Type::EscapedText => Cow::Owned(unescape(&self.text[start + 1..end - 1])),
            Type::Object | Type::Array | Type::Word => Cow::Borrowed(&self.text[start..end]),
        }
    }

    /// A number, whether or not it is in quotes.
    pub fn number<T: std::str::FromStr>(self) -> Option<T> {
        self.text().parse().ok()
    }
}

/// An escape that means nothing stays as it is written.
pub fn unescape(mut rest: &str) -> String {
    let mut plain = String::with_capacity(rest.len());
    while let Some((before, after)) = rest.split_once('\\') {
        plain.push_str(before);
        let (character, len) = match after.as_bytes().first() {
            Some(b'n') => ('\n', 1),
            Some(b't') => ('\t', 1),
            Some(b'r') => ('\r', 1),
            Some(b'b') => ('\u{8}', 1),
            Some(b'f') => ('\u{c}', 1),
            Some(&byte @ (b'"' | b'\\' | b'/')) => (char::from(byte), 1),
            _ => code_point(after).unwrap_or(('\\', 0)),
        };
        plain.push(character);
        rest = &after[len..];
    }
    plain + rest
}

/// The character of `u00e9` or of a surrogate pair, and the bytes that spell it.
fn code_point(text: &str) -> Option<(char, usize)> {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix('u')?.get(..4)?, 16).ok();
    let first = unit(text)?;
    let second = text[5..].strip_prefix('\\').and_then(unit);
    let decoded = char::decode_utf16([first].into_iter().chain(second)).next()?;
    let character = decoded.unwrap_or(char::REPLACEMENT_CHARACTER);
    Some((character, if character.len_utf16() == 2 { 11 } else { 5 }))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::Value;

    use super::*;

    fn values() -> impl Strategy<Value = Value> {
        let leaf = prop_oneof![
            Just(Value::Null),
            any::<bool>().prop_map(Value::from),
            any::<i64>().prop_map(Value::from),
            any::<String>().prop_map(Value::from),
            "[\\\\\"\n\u{1}a]{0,6}".prop_map(Value::from),
        ];
        leaf.prop_recursive(4, 32, 5, |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..5).prop_map(Value::from),
                prop::collection::vec((".{0,4}", inner), 0..5).prop_map(Value::from_iter),
            ]
        })
    }

    fn rebuild(node: Node<'_>) -> Value {
        match node.kind() {
            Type::Object => node.members().map(|(key, value)| (key, rebuild(value))).collect(),
            Type::Array => node.items().map(rebuild).collect(),
            Type::Text | Type::EscapedText => node.text().into(),
            Type::Word => serde_json::from_str(&node.text()).unwrap(),
            Type::Null => Value::Null,
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), ..Default::default() })]

        #[test]
        fn it_reads_what_serde_json_writes(value in values(), pretty: bool) {
            let value = Value::from(vec![value]);
            let text = if pretty { format!("{value:#}") } else { value.to_string() };
            let mut tape = Tape::default();
            let (node, outcome) = tape.parse(&text);
            prop_assert_eq!((rebuild(node), outcome), (value, Ok(())));
        }

        #[test]
        fn any_start_of_a_value_is_cut_and_can_be_walked(value in values(), share in 0.0..1.0) {
            let text = Value::from(vec![value]).to_string();
            let start = cairn_core::text::prefix(&text, (text.len() as f64 * share) as usize);
            let mut tape = Tape::default();
            let (node, outcome) = tape.parse(start);
            prop_assert_eq!(outcome, Err(Fault::Cut));
            prop_assert_eq!(rebuild(node).is_array(), !start.is_empty());
        }
    }

    #[test]
    fn broken_escapes_lose_nothing_else() {
        assert_eq!(unescape(r"\ud83d\ude00 \ud83d\u0041 \q \u12é"), "😀 \u{fffd}A \\q \\u12é");
    }

    #[test]
    fn faults_are_told_apart() {
        let fault = |text: &str| Tape::default().parse(text).1;
        assert_eq!(fault(&"[".repeat(MAX_DEPTH + 1)), Err(Fault::TooDeep));
        for text in ["{\"a\":\"b\n\"}", "{\"a\" 1}", "[1 2]", "[1,,]", "[INFO] up", "{]"] {
            assert_eq!(fault(text), Err(Fault::Malformed), "{text}");
        }
    }
}
