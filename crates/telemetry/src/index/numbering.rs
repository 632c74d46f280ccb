//! Gives each distinct thing a number, counting up from 0.

use std::hash::Hash;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
#[serde(bound(deserialize = "T: Deserialize<'de> + Hash + Eq"))]
pub struct Numbering<T>(HashMap<T, u32>);

impl<T> Default for Numbering<T> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl<T: Hash + Eq> Numbering<T> {
    pub fn number(&mut self, thing: T) -> u32 {
        let next = self.0.len() as u32;
        *self.0.entry(thing).or_insert(next)
    }

    /// As `number`, with no look-up if the thing is the `recent` one.
    #[inline]
    pub fn number_after(&mut self, recent: &mut Option<(T, u32)>, thing: T) -> u32
    where
        T: Copy,
    {
        let known = recent.filter(|(known, _)| *known == thing);
        known.unwrap_or_else(|| *recent.insert((thing, self.number(thing)))).1
    }

    /// As `number`, but a thing that is new after `most` others is taken for its `stand_in`.
    pub fn number_within(&mut self, most: usize, thing: T, stand_in: T) -> u32 {
        let fits = self.0.len() < most || self.0.contains_key(&thing);
        self.number(if fits { thing } else { stand_in })
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn things(&self) -> impl Iterator<Item = &T> {
        self.0.keys()
    }

    /// The things in the order of their numbers.
    pub fn into_vec(self) -> Vec<T> {
        let mut things: Vec<_> = self.0.into_iter().collect();
        things.sort_unstable_by_key(|&(_, number)| number);
        things.into_iter().map(|(thing, _)| thing).collect()
    }
}

impl Numbering<String> {
    /// The empty name is number 0, and costs no look-up.
    pub fn names() -> Self {
        Self([(String::new(), 0)].into_iter().collect())
    }

    #[inline]
    pub fn name(&mut self, name: &str) -> u32 {
        if name.is_empty() {
            0
        } else {
            self.0.get(name).copied().unwrap_or_else(|| self.number(name.to_owned()))
        }
    }
}
