//! A shape as grouping sees it: its words in order, and a gap wherever values stand.
//!
//! Punctuation is left out and neighbouring values make one gap, so a list of any length, or
//! `12 bytes` beside `1190 bytes (1.16 KB)`, gives the same skeleton.

use std::hash::{BuildHasher, Hasher};

use super::shapes::{Category, Shape, hash_of};
use super::token::{self, Class};
use super::value_kind::{self, ValueKind};
use super::{Grouping, lexicon};

#[derive(Debug, Clone, Copy)]
pub struct Item {
    /// A hash of the word, or 0 for a gap.
    pub word: u64,
    pub role: Role,
}

/// What a word is, judged by its spelling and its neighbours. The later, the likelier it is a value.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Failure,
    /// It says what happened, or names the value after it.
    Event,
    /// `RUNNING`, `getOrder`: written in the code, more often than not.
    Identifier,
    Plain,
    /// It stands where a name would: in quotes, or after `user`.
    Named,
    /// `eth0`, `web-a`, `report.pdf`
    Symbol,
    Gap,
}

pub const GAP: Item = Item { word: 0, role: Role::Gap };

pub fn of(shape: &Shape, grouping: Grouping) -> Vec<Item> {
    let mut items = Vec::with_capacity(shape.tokens.len());
    for (index, token) in shape.tokens.iter().enumerate() {
        let text = token.text(&shape.text);
        items.push(match token.class {
            Class::Punctuation => continue,
            Class::Word => Item { word: hash_of(text), role: role(shape, index) },
            Class::Literal(ValueKind::Text) if is_outcome(shape, index) => {
                Item { word: hash_of("failure"), role: Role::Failure }
            }
            // `grpc.health.check` is the name of an operation, whatever else it looks like.
            Class::Literal(_)
                if shape.category == Category::Span && !value_kind::has_masked(text) =>
            {
                Item { word: hash_of(text), role: Role::Plain }
            }
            Class::Literal(_) if grouping == Grouping::Detailed => {
                let mut hasher = foldhash::quality::FixedState::default().build_hasher();
                value_kind::hash_constant_parts(text, &mut hasher);
                Item { word: hasher.finish(), role: Role::Plain }
            }
            Class::Literal(_) | Class::Masked(_) => GAP,
        });
    }
    close_gaps(&mut items);
    items
}

pub fn close_gaps(items: &mut Vec<Item>) {
    items.dedup_by(|a, b| a.word == 0 && b.word == 0);
}

/// `status=failed`. After `error=`, every value is a failure, and they share a template.
fn is_outcome(shape: &Shape, index: usize) -> bool {
    let key = token::key(&shape.tokens[..index], &shape.text);
    lexicon::is_failure(shape.tokens[index].text(&shape.text))
        && key.is_some_and(|(key, _)| lexicon::names_outcome(key))
}

fn role(shape: &Shape, index: usize) -> Role {
    let at = |index: usize| shape.tokens.get(index).map_or("", |token| token.text(&shape.text));
    let (before, word, after) = (at(index.wrapping_sub(1)), at(index), at(index + 1));
    let quoted = before == after && matches!(before, "'" | "\"" | "`");
    let capitals = word.bytes().skip(1).any(|byte| byte.is_ascii_uppercase());
    let symbol = word.bytes().any(|b| b.is_ascii_digit() || b"-.@".contains(&b));
    if lexicon::is_failure(word) {
        Role::Failure
    } else if after == "=" {
        Role::Event
    } else if symbol && !(capitals && word.contains('.')) && after != "(" {
        Role::Symbol
    } else if quoted {
        Role::Named
    } else if lexicon::is_event(word) {
        Role::Event
    } else if lexicon::introduces_name(before) || matches!(word, "root" | "admin") {
        Role::Named
    } else if capitals {
        Role::Identifier
    } else {
        Role::Plain
    }
}
