//! Credentials that must be masked before a view is written.
//!
//! A view picks, reorders and templates lines, which parts a value from the name that marks it.
//! No later redaction of the view's text could tell such a value from any other.

use std::collections::BTreeSet;
use std::io::{self, Read};
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::known::Known;
use crate::values::is_distinctive;
use crate::{Kind, MAX_VALUES, blocks, merge, names, on_one_line, structure, tokens, walk};

/// What a view shows in place of a credential.
pub const MASK: &str = "<redacted>";
/// A shorter run of letters and digits says nothing about a credential, and occurs by chance.
const MIN_PIECE_BYTES: usize = 4;

/// The search of one file for [`SourceSecrets`]. It can go on once the file has grown.
#[derive(Default, Serialize, Deserialize)]
pub struct Scan {
    /// The values, each with its key, before the last block that was read, and in it.
    earlier: BTreeSet<(String, Option<String>)>,
    last: Vec<(String, Option<String>)>,
    /// Where that block starts, and the earlier text that it repeats.
    offset: u64,
    repeated: String,
}

impl Scan {
    /// Where in the file [`Self::read`] goes on.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    pub fn read(&mut self, rest: impl Read) -> io::Result<()> {
        let mut next = self.offset;
        self.last.clear();
        blocks::each_after(self.repeated.clone(), rest, |block, repeated, added| {
            let room = MAX_VALUES.saturating_sub(self.earlier.len());
            self.earlier.extend(self.last.drain(..).take(room));
            let text = |at: Range<usize>| block[at].to_owned();
            let found = structure::find(block).into_iter();
            self.last.extend(found.map(|secret| (text(secret.value), secret.key.map(text))));
            block[..repeated].clone_into(&mut self.repeated);
            (self.offset, next) = (next, next + added as u64);
            Ok(())
        })
    }
}

/// The credentials in some files that are marked by another line than their own.
#[derive(Clone, Default)]
pub struct SourceSecrets(pub(crate) Known);

impl SourceSecrets {
    pub fn add(&mut self, scan: &Scan) {
        for (value, key) in scan.earlier.iter().chain(&scan.last) {
            self.0.add_marked(value, key.as_deref());
        }
    }

    /// Keeps a service's name readable even if it is also a password.
    pub fn spare(&mut self, name: &str) {
        self.0.spare(name);
    }

    /// A reader may take a line's key for a logger's name, which leaves the value as the whole
    /// message. Such a value is masked everywhere, even if it is a plain word.
    pub fn note_message(&mut self, message: &str) {
        self.0.drop_key(message);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn mask(&self, text: &str) -> String {
        masked(text, self.0.find(text))
    }

    /// Masks each string of `value`.
    pub fn mask_in(&self, value: &mut serde_json::Value) {
        walk(value, &mut |text| self.mask(text));
    }

    /// Whether a value of the slot named `slot` is one of the credentials, or a piece of one.
    pub fn holds(&self, slot: &str, value: &str) -> bool {
        let is_piece = || {
            let is_name = value.contains(['-', '.']) && !value.contains(char::is_uppercase);
            is_distinctive(value) && !is_name && self.0.has_part(value)
        };
        let is_whole = || {
            let found = self.0.find(&format!("{slot}={value}"));
            found.iter().any(|(at, _)| at.start > slot.len())
        };
        !self.is_empty() && (is_whole() || is_piece())
    }
}

pub(crate) fn masked(text: &str, found: Vec<(Range<usize>, Kind)>) -> String {
    let (mut masked, mut done) = (String::with_capacity(text.len()), 0);
    for (at, _) in merge(found) {
        masked.extend([&text[done..at.start], MASK]);
        done = at.end;
    }
    masked + &text[done..]
}

/// The credentials that one record marks by itself.
pub struct RecordSecrets(pub(crate) Vec<String>);

impl RecordSecrets {
    pub fn of(record: &str) -> Self {
        let structural = structure::find(record).into_iter().map(|secret| secret.value);
        let found = on_one_line(record).into_iter().chain(tokens::find(record)).chain(structural);
        Self(found.map(|at| record[at].to_owned()).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `part`, which the template miner cut from the record, without what it has of a credential.
    /// `slot` is the name that the miner gave it.
    pub fn mask(&self, slot: &str, part: &str) -> String {
        // With `password=postgres`, `user=postgres` and `host=postgres-0` stay readable.
        let applies = |secret: &&String| is_distinctive(secret) || !names::is_attribute(slot);
        let mut masked = part.to_owned();
        for secret in self.0.iter().filter(applies) {
            if part == secret || (part.len() >= MIN_PIECE_BYTES && secret.contains(part)) {
                return MASK.to_owned();
            }
            let pieces =
                [secret.as_str()].into_iter().chain(secret.split(|c: char| !c.is_alphanumeric()));
            for piece in pieces.filter(|piece| piece.len() >= MIN_PIECE_BYTES) {
                masked = masked.replace(piece, MASK);
            }
        }
        masked
    }
}
