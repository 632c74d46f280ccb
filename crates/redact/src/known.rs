//! Values that were recognized once, to be found again where nothing marks them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Bound, Range};

use crate::structure::Secret;
use crate::values::is_distinctive;
use crate::{Kind, MAX_VALUES, names};
use cairn_core::text;

/// No shorter value is looked for.
const MIN_BYTES: usize = 4;
/// This much of a value, before a `…`, is taken for that value.
const MIN_CUT_BYTES: usize = 6;
/// No view cuts a value later than this.
const MAX_CUT_BYTES: usize = 400;

#[derive(Clone, Default)]
pub struct Known {
    anywhere: BTreeMap<String, Kind>,
    /// Ordinary words, each with the keys after which it is a credential.
    after_key: BTreeMap<String, BTreeSet<String>>,
    /// Names of services, which stay readable even if one is also a password.
    spared: BTreeSet<String>,
    /// By a hash of four bytes: whether a value may start with them. It saves most lookups.
    starts: Vec<bool>,
}

impl Known {
    pub fn is_empty(&self) -> bool {
        self.starts.is_empty()
    }

    pub fn spare(&mut self, name: &str) {
        self.anywhere.remove(name);
        self.spared.insert(name.to_owned());
    }

    pub fn add(&mut self, value: &str, kind: Kind) {
        if !self.spared.contains(value) && self.admit(value) {
            self.anywhere.entry(value.to_owned()).or_insert(kind);
        }
    }

    pub fn add_structural(&mut self, text: &str, secret: &Secret) {
        self.add_marked(&text[secret.value.clone()], secret.key.clone().map(|key| &text[key]));
    }

    /// A value that the structure around it marks, and the key on its own line.
    pub fn add_marked(&mut self, value: &str, key: Option<&str>) {
        let Some(key) = key else {
            if value.ends_with('=') || (value.len() >= MIN_CUT_BYTES && !value.ends_with(':')) {
                self.add(value, Kind::Secret);
            }
            return;
        };
        // A Secret also holds host and user names, which error messages need.
        let is_setting = names::is_attribute(key) && !value.contains(char::is_uppercase);
        if is_distinctive(value) && !is_setting {
            self.add(value, Kind::Secret);
        }
        if self.admit(value) {
            self.after_key.entry(value.to_owned()).or_default().insert(key.to_owned());
        }
    }

    /// From now on, `value` needs no key before it.
    pub fn drop_key(&mut self, value: &str) {
        if self.after_key.contains_key(value) {
            self.add(value, Kind::Secret);
        }
    }

    fn admit(&mut self, value: &str) -> bool {
        let has_room = self.anywhere.len().max(self.after_key.len()) < MAX_VALUES;
        let start = value.as_bytes().first_chunk().filter(|_| has_room);
        if let Some(start) = start {
            self.starts.resize(1 << u16::BITS, false);
            self.starts[hash(*start)] = true;
        }
        start.is_some()
    }

    /// Whether `part` is a piece of a value, as the template miner cuts one at punctuation.
    pub fn has_part(&self, part: &str) -> bool {
        self.anywhere.keys().any(|value| value.contains(part))
    }

    /// Where the values stand in `text`, whole or cut short.
    pub fn find(&self, text: &str) -> Vec<(Range<usize>, Kind)> {
        if self.is_empty() {
            return Vec::new();
        }
        let windows = text.as_bytes().array_windows::<MIN_BYTES>().enumerate();
        let starts = windows.filter(|(_, bytes)| self.starts[hash(**bytes)]);
        let found = starts.filter_map(|(start, _)| {
            let (before, rest) = text.split_at_checked(start)?;
            let whole = longest_prefix(&self.anywhere, rest).map(|(length, kind)| (length, *kind));
            let (length, kind) =
                whole.or_else(|| self.cut_short(rest)).or_else(|| self.keyed(before, rest))?;
            Some((start..start + length, kind))
        });
        found.collect()
    }

    fn cut_short(&self, rest: &str) -> Option<(usize, Kind)> {
        let (start, _) = text::prefix(rest, MAX_CUT_BYTES).split_once('…')?;
        let from = (Bound::Included(start), Bound::Unbounded);
        let (value, kind) = self.anywhere.range::<str, _>(from).next()?;
        (start.len() >= MIN_CUT_BYTES && value.starts_with(start)).then_some((start.len(), *kind))
    }

    fn keyed(&self, before: &str, rest: &str) -> Option<(usize, Kind)> {
        let (length, keys) = longest_prefix(&self.after_key, rest)?;
        let before = before.trim_end_matches([' ', ':', '=', '>', '"', '\'', '\\']);
        let is_whole = !rest[length..].starts_with(char::is_alphanumeric);
        (is_whole && keys.iter().any(|key| before.ends_with(key))).then_some((length, Kind::Secret))
    }
}

fn hash(bytes: [u8; MIN_BYTES]) -> usize {
    (u32::from_le_bytes(bytes).wrapping_mul(0x9e37_79b1) >> u16::BITS) as usize
}

/// The length and the entry of the longest key that `text` starts with.
fn longest_prefix<'m, T>(map: &'m BTreeMap<String, T>, mut text: &str) -> Option<(usize, &'m T)> {
    loop {
        let up_to = (Bound::Unbounded, Bound::Included(text));
        let (key, entry) = map.range::<str, _>(up_to).next_back()?;
        let shared = key.bytes().zip(text.bytes()).take_while(|(a, b)| a == b).count();
        if shared == key.len() {
            return Some((shared, entry));
        }
        text = text::prefix(text, shared);
    }
}
