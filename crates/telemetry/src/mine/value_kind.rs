//! What kind of value a piece of text is, judged by its characters alone.

use std::hash::{Hash, Hasher};

use serde::{Deserialize, Serialize};

use super::lexicon;
use super::mask::varies;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum ValueKind {
    Number,
    Duration,
    Size,
    Address,
    Id,
    Path,
    Status,
    Time,
    /// A dump of an object or a list.
    Object,
    Text,
}

impl ValueKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Number => "number",
            Self::Duration => "duration",
            Self::Size => "size",
            Self::Address => "address",
            Self::Id => "id",
            Self::Path => "path",
            Self::Status => "status",
            Self::Time => "time",
            Self::Object => "object",
            Self::Text => "text",
        }
    }

    /// The kind of a slot that holds both.
    pub(super) fn join(self, other: Self) -> Self {
        match (self.min(other), self.max(other)) {
            (Self::Number, Self::Status) => Self::Number,
            (Self::Number, kind) => kind,
            (Self::Address, Self::Id) => Self::Address,
            (Self::Id, Self::Path) => Self::Path,
            (Self::Object, Self::Text) => Self::Object,
            (low, high) => {
                if low == high {
                    low
                } else {
                    Self::Text
                }
            }
        }
    }

    /// The kind of a value that stands alone, as that of a field does.
    pub(super) fn of_field(name: &str, text: &str) -> Self {
        match kind(text) {
            Some(Self::Number) if is_status(name, text) => Self::Status,
            Some(kind) if !text.contains(' ') => kind,
            _ => Self::Text,
        }
    }
}

/// The first token in a run without breaks: `count` in `count:3`, but all of `db.local:5432`.
pub fn first_token(atom: &str) -> &str {
    let bytes = atom.as_bytes();
    let leading = bytes.iter().take_while(|byte| matches!(byte, b':' | b'.' | b'!' | b'?')).count();
    let is_ipv6 = matches!(bytes, [b':', b':', b'0'..=b'9']) || atom.starts_with("::ffff:");
    if leading > 0 && !is_ipv6 && !is_location(atom) {
        return &atom[..leading];
    }
    if atom.starts_with("HTTP/") {
        return &atom[..5];
    }
    let mut atom = atom.trim_end_matches([':', '.', '!', '?']);
    if atom.is_empty() || is_location(atom) && !atom.starts_with('/') {
        return atom;
    }
    if let Some(dots) =
        bytes.windows(2).position(|pair| pair == b"..").filter(|_| !is_location(atom))
    {
        atom = &atom[..dots.min(atom.len())];
    }
    let Some((left, right)) = atom.split_once(':').filter(|(left, _)| !left.is_empty()) else {
        return atom;
    };
    let is_word = |text: &str| text.bytes().all(|byte| byte.is_ascii_alphabetic()) && !is_hex(text);
    let is_port = (2..=5).contains(&right.len()) && right.bytes().all(|byte| byte.is_ascii_digit());
    if (is_port && (left.contains(['.', '-']) || left == "localhost"))
        || (is_hex(left) && right.contains(':'))
    {
        atom
    } else if has_masked(left) && !right.starts_with(':') {
        atom.rsplit_once(':').filter(|(_, last)| is_word(last)).map_or(atom, |(value, _)| value)
    } else {
        left
    }
}

pub fn is_hex(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// `/var/log`, `./run`, `https://host`, `C:\Temp`
pub fn is_location(atom: &str) -> bool {
    match atom.as_bytes() {
        [b'/', ..] | [b'.' | b'~', b'/', ..] | [b'.', b'.', b'/', ..] | [_, b':', b'\\', ..] => {
            true
        }
        bytes => {
            let scheme = bytes.iter().take_while(|byte| byte.is_ascii_alphanumeric()).count();
            scheme > 0 && bytes[scheme..].starts_with(b"://")
        }
    }
}

/// Whether `text` holds a number or an id, which the first stage masks.
pub fn has_masked(text: &str) -> bool {
    text.as_bytes().split(|byte| !byte.is_ascii_alphanumeric()).any(varies)
}

/// The kind of value that `atom`, a run of text without blanks or brackets, is, if it is one.
pub fn kind(atom: &str) -> Option<ValueKind> {
    let count = |wanted: u8| atom.bytes().filter(|&byte| byte == wanted).count();
    let unsigned = atom.strip_prefix(['-', '+']).unwrap_or(atom);
    let digits = unsigned.bytes().take_while(|byte| byte.is_ascii_digit() || *byte == b'.').count();
    let dots = count(b'.');
    if unsigned.starts_with(|c: char| c.is_ascii_digit()) && dots <= 1 {
        match &unsigned[digits..] {
            "" | "%" => return Some(ValueKind::Number),
            unit if lexicon::unit(unit).is_some() => return lexicon::unit(unit),
            _ if is_go_duration(unsigned) => return Some(ValueKind::Duration),
            _ => {}
        }
    }
    let masked = has_masked(atom);
    Some(if is_address(atom.strip_prefix('/').unwrap_or(atom), masked) {
        ValueKind::Address
    } else if is_location(atom) || (count(b'/') >= 2 && (masked || dots > 0)) {
        ValueKind::Path
    } else if masked {
        ValueKind::Id
    } else {
        return None;
    })
}

/// `1m30.5s`
fn is_go_duration(text: &str) -> bool {
    text.ends_with('s') && text.bytes().all(|byte| byte.is_ascii_digit() || b".hms".contains(&byte))
}

/// `10.0.0.1`, `db:5432`, `fe80::1`, `api.example.com`, `ann@example.com`
fn is_address(atom: &str, masked: bool) -> bool {
    let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    if atom.bytes().filter(|&byte| byte == b':').count() >= 2 {
        return masked
            && atom.bytes().all(|byte| byte.is_ascii_hexdigit() || b":.".contains(&byte));
    }
    let (host, port) = atom.split_once(':').unwrap_or((atom, ""));
    if !host.bytes().all(|b| b.is_ascii_alphabetic() || b.is_ascii_digit() || b".-@".contains(&b)) {
        return false;
    }
    let labels = host.split('.').count();
    // A host name ends in lower case, and a class name does not.
    let last = host.rsplit('.').next().unwrap_or_default();
    let mut domain = host.rsplit('.').take(2).flat_map(str::bytes);
    let named = last.len() >= 2
        && last.bytes().all(|byte| byte.is_ascii_lowercase())
        && !domain.any(|byte| byte.is_ascii_uppercase());
    (labels == 4 && host.split('.').all(is_digits))
        || (is_digits(port) && host.contains(|c: char| c.is_ascii_lowercase()))
        || (port.is_empty() && named && (labels >= 3 || (labels == 2 && host.contains('@'))))
}

/// Any three digits count, so that the codes of one statement share a slot.
pub fn is_status(name: &str, number: &str) -> bool {
    let ends = |ending: &str| {
        let tail = name.len().checked_sub(ending.len()).and_then(|from| name.get(from..));
        tail.is_some_and(|tail| tail.eq_ignore_ascii_case(ending))
    };
    matches!(number.as_bytes(), [b'0'..=b'9', _, _])
        && ["status", "code", "http", "http/"].into_iter().any(ends)
}

/// Hashes a literal value, such as a path, without its numbers and ids.
pub fn hash_constant_parts(text: &str, hasher: &mut impl Hasher) {
    for part in text.split(['/', '\\', ' ', '?', '&', '=']) {
        if has_masked(part) { "" } else { part }.hash(hasher);
    }
}
