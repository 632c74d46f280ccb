//! The values in a template's records, counted while reading.
//!
//! A slot counts each distinct value exactly, which is what finds one odd value among thousands.
//! Once it has too many it keeps only the commonest. Words and ids overflow separately, so that
//! one `undefined` is still counted among a million ids.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::budget::Budget;
use super::quantity::quantity;
use super::row::UNTIMED;
use super::{Entries, Pointer, Spread};
use crate::mine::{Scanner, Value, ValueKind};
use crate::record::Record;
use cairn_core::error_words::is_alarming;
use cairn_core::text;
use cairn_core::time::{Nanos, TimeRange};

const MOST_SLOTS: usize = 64;
const VALUE_BYTES: usize = 120;
/// So many error words are counted even in a slot that has overflowed.
const ALARMING_VALUES: usize = 8;

/// When some records were written, and where the first of them is.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Occurrences {
    pub count: u64,
    pub pointer: Pointer,
    first: i64,
    last: i64,
}

impl Occurrences {
    pub(super) fn one(time: i64, pointer: Pointer) -> Self {
        Self { count: 1, pointer, first: time, last: time }
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.count += other.count;
        self.last = self.last.max(other.last);
        if other.first != UNTIMED && (other.first < self.first || self.first == UNTIMED) {
            (self.first, self.pointer) = (other.first, other.pointer);
        }
    }

    pub fn period(&self) -> Option<TimeRange> {
        (self.first != UNTIMED)
            .then_some(TimeRange { from: Nanos(self.first), to: Nanos(self.last) })
    }

    pub fn touches(&self, period: TimeRange) -> bool {
        period.from.0 <= self.last && self.first <= period.to.0
    }
}

/// A value on its way to a slot.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Found<T> {
    pub name: T,
    pub text: T,
    pub nth: u8,
    pub kind: ValueKind,
    pub is_field: bool,
    /// These are computed while reading in parallel, because counting is serial.
    form: Form,
    pub hash: u32,
    pub number: Option<f32>,
}

impl<'a> Found<&'a str> {
    #[inline]
    pub fn new(Value { name, nth, kind, text, is_field }: Value<'a>) -> Self {
        let number = quantity(text, kind).map(|number| number as f32);
        let (name, text) = (text::prefix(name, VALUE_BYTES), text::prefix(text, VALUE_BYTES));
        let form = if number.is_some() { Form::Id } else { Form::of(text) };
        let hash = xxh3_64(text.as_bytes()) as u32;
        Self { name, text, nth, kind, is_field, form, hash, number }
    }

    fn tally(&self, seen: &Occurrences) -> Tally {
        Tally { value: self.text.into(), seen: *seen, form: self.form, hash: self.hash }
    }
}

impl Found<Box<str>> {
    pub fn borrowed(&self) -> Found<&str> {
        let Self { ref name, ref text, nth, kind, is_field, form, hash, number } = *self;
        Found { name, text, nth, kind, is_field, form, hash, number }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
enum Form {
    /// It has a digit, or is hexadecimal.
    Id,
    Word,
    /// Empty, or only marks such as `-`.
    Blank,
}

impl Form {
    fn of(value: &str) -> Self {
        match value {
            _ if value.bytes().any(|byte| byte.is_ascii_digit()) => Self::Id,
            _ if !value.contains(char::is_alphabetic) => Self::Blank,
            _ if value.len() > 5 && value.bytes().all(|byte| byte.is_ascii_hexdigit()) => Self::Id,
            _ => Self::Word,
        }
    }
}

/// How far the counts of a slot can be trusted.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Accuracy {
    Exact,
    /// Some records of a counted value may be among the uncounted ones.
    Approximate,
    /// The counts are scaled to a period, and the numbers are those of all time.
    Scaled,
}

impl<T> Found<T> {
    /// The same value with its name and text held in another way.
    #[inline]
    pub fn map<U>(self, mut hold: impl FnMut(T) -> U) -> Found<U> {
        let Self { name, text, nth, kind, is_field, form, hash, number } = self;
        Found { name: hold(name), text: hold(text), nth, kind, is_field, form, hash, number }
    }
}

/// One value of a slot, in the bytes of its source.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Tally {
    pub value: Box<str>,
    pub seen: Occurrences,
    form: Form,
    hash: u32,
}

/// The memory of one tally, with the allocator's share.
fn tally_bytes(value: &str) -> usize {
    size_of::<Tally>() + value.len() + 16
}

fn slot_bytes(name: &str) -> usize {
    size_of::<Slot>() + name.len() + 48
}

/// One place in a template, or one field of its records.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Slot {
    pub name: Box<str>,
    nth: u8,
    pub is_field: bool,
    pub kind: ValueKind,
    /// The records that have a value here.
    pub total: u64,
    /// Commonest first. While they are being counted, in the order of their hashes.
    pub tallies: Vec<Tally>,
    /// A bit for the hash of each tally. Most numbers and ids have none, and need no search.
    hashes: u64,
    /// For each form, its number of tallies, and whether it has values that are in none.
    distinct: [u32; 3],
    overflowed: [bool; 3],
    pub accuracy: Accuracy,
    /// Durations with a unit are in milliseconds, and sizes in bytes.
    pub numbers: Spread,
    pub largest: Option<Tally>,
}

impl Slot {
    fn new(name: &str, nth: u8, is_field: bool, kind: ValueKind) -> Self {
        let (total, tallies, distinct, overflowed, numbers, largest) = Default::default();
        let (name, accuracy) = (name.into(), Accuracy::Exact);
        Self {
            name,
            nth,
            is_field,
            kind,
            total,
            tallies,
            hashes: 0,
            distinct,
            overflowed,
            accuracy,
            numbers,
            largest,
        }
    }

    /// Every value was counted.
    pub fn is_complete(&self) -> bool {
        !self.overflowed.contains(&true)
    }

    /// The values of a tally's form (words or ids), if all of them were counted.
    pub fn like(&self, tally: &Tally) -> Option<impl Iterator<Item = &Tally> + use<'_>> {
        let form = tally.form;
        let like = self.tallies.iter().filter(move |other| other.form == form);
        (!self.overflowed[form as usize]).then_some(like)
    }

    /// The same slot among those of another count.
    pub fn among<'a>(&self, slots: &'a [Self]) -> Option<&'a Self> {
        slots.iter().find(|slot| slot.is(&self.name, self.nth, self.is_field))
    }

    /// Its counts in a period, if each value is spread evenly over the `entries` of its own time.
    pub(super) fn estimated(&self, entries: &Entries<'_>, period: TimeRange) -> Self {
        let mut slot = self.clone();
        let inside = entries.within(period);
        if inside.len() == entries.len() {
            return slot;
        }
        let scaled = |count: u64, during: TimeRange| {
            let share = inside.within(during).len() as f64 / entries.within(during).len() as f64;
            (count as f64 * share).ceil() as u64
        };
        for Tally { seen, .. } in &mut slot.tallies {
            seen.count = seen.period().map_or(0, |during| scaled(seen.count, during));
        }
        slot.tallies.retain(|tally| tally.seen.count > 0);
        slot.tallies.sort_by_key(|tally| Reverse(tally.seen.count));
        Self { total: scaled(self.total, TimeRange::ALL), accuracy: Accuracy::Scaled, ..slot }
    }

    /// The number that one record has here, in the unit of `numbers`.
    pub fn number_in(&self, record: &Record<'_>) -> Option<f64> {
        let mut number = None;
        Scanner::default().values(record, |Value { name, nth, kind, text, .. }| {
            if nth == self.nth && *name == *self.name {
                number = number.or(quantity(text, kind));
            }
        });
        number
    }

    /// How many values of a form it keeps after an overflow.
    fn kept(&self) -> usize {
        match self.kind {
            ValueKind::Time | ValueKind::Object | ValueKind::Duration | ValueKind::Size => 4,
            ValueKind::Number | ValueKind::Id => 12,
            ValueKind::Address | ValueKind::Path => 24,
            ValueKind::Status | ValueKind::Text => 64,
        }
    }

    /// Its values name things, such as hosts or states, and do not measure them.
    pub fn holds_names(&self) -> bool {
        use ValueKind::{Address, Id, Path, Status, Text};
        matches!(self.kind, Id | Address | Path | Status | Text)
    }

    fn add(&mut self, found: &Found<&str>, seen: &Occurrences, budget: &mut Budget) {
        self.total += seen.count;
        self.tally((found.text, found.form, found.hash), seen, budget);
        if let Some(number) = found.number.map(f64::from) {
            if self.largest.is_none() || number > self.numbers.max() {
                self.largest = Some(found.tally(seen));
            }
            let before = self.numbers.bytes();
            self.numbers.add(number);
            budget.resize(before, self.numbers.bytes());
        }
    }

    fn tally(
        &mut self,
        (value, form, hash): (&str, Form, u32),
        seen: &Occurrences,
        budget: &mut Budget,
    ) {
        let bit = 1 << (hash % u64::BITS);
        if self.hashes & bit == 0 && form != Form::Word && self.overflowed[form as usize] {
            return;
        }
        let position = self.tallies.partition_point(|tally| tally.hash < hash);
        let mut alike = self.tallies[position..].iter_mut().take_while(|tally| tally.hash == hash);
        if let Some(known) = alike.find(|tally| *tally.value == *value) {
            return known.seen.add(seen);
        }
        let (distinct, bytes) = (self.distinct[form as usize] as usize, tally_bytes(value));
        let is_news = self.total > 100 * self.tallies.len() as u64;
        let fits = match self.overflowed[form as usize] {
            false if distinct < self.kept() => budget.take(bytes, is_news),
            false => self.holds_names() && budget.borrow(distinct, bytes),
            true => {
                let has_room = (self.kept()..self.kept() + ALARMING_VALUES).contains(&distinct);
                form == Form::Word && has_room && is_alarming(value) && budget.take(bytes, true)
            }
        };
        if fits {
            self.distinct[form as usize] += 1;
            self.hashes |= bit;
            self.tallies.reserve_exact(1);
            self.tallies.insert(position, Tally { value: value.into(), seen: *seen, form, hash });
        } else if !std::mem::replace(&mut self.overflowed[form as usize], true) {
            self.prune(form, budget);
        }
    }

    /// Keeps the commonest values of a form that has overflowed, and a few error words.
    fn prune(&mut self, form: Form, budget: &mut Budget) {
        let (kept, mut common, mut alarming) = (self.kept(), 0, 0);
        self.sort_by_count();
        self.tallies.retain(|tally| {
            match tally {
                _ if tally.form != form => {}
                _ if common < kept => common += 1,
                _ if alarming < ALARMING_VALUES && is_alarming(&tally.value) => alarming += 1,
                _ => {
                    budget.give_back(tally_bytes(&tally.value));
                    return false;
                }
            }
            true
        });
        self.distinct[form as usize] = (common + alarming) as u32;
        self.tallies.sort_by_key(|tally| tally.hash);
        self.tallies.shrink_to_fit();
        self.hashes = self.tallies.iter().fold(0, |all, tally| all | 1 << (tally.hash % u64::BITS));
    }

    fn sort_by_count(&mut self) {
        self.tallies
            .sort_by_key(|Tally { seen, .. }| (Reverse(seen.count), seen.first, seen.pointer));
    }

    /// Its memory, and the part of that which it holds beyond the values that it keeps for good.
    fn bytes(&self) -> (usize, usize) {
        let (mut kept, mut lent, mut counts) =
            (slot_bytes(&self.name) + self.numbers.bytes(), 0, [0; 3]);
        for Tally { value, form, .. } in &self.tallies {
            counts[*form as usize] += 1;
            let is_kept = counts[*form as usize] <= self.kept() || self.overflowed[*form as usize];
            *if is_kept { &mut kept } else { &mut lent } += tally_bytes(value);
        }
        (kept, lent)
    }

    fn merge(&mut self, mut other: Self, budget: &mut Budget) {
        self.total += other.total;
        let hides =
            |a: &Self, b: &Self| (0..3).any(|form| a.overflowed[form] && b.distinct[form] > 0);
        if hides(&other, self) || hides(self, &other) || other.accuracy != Accuracy::Exact {
            self.accuracy = Accuracy::Approximate;
        }
        // Where not all find room, the commonest do.
        other.sort_by_count();
        for Tally { value, seen, form, hash } in &other.tallies {
            self.tally((value, *form, *hash), seen, budget);
        }
        self.overflowed.iter_mut().zip(other.overflowed).for_each(|(own, other)| *own |= other);
        if other.largest.is_some()
            && (self.largest.is_none() || other.numbers.max() > self.numbers.max())
        {
            self.largest = other.largest;
        }
        self.numbers.merge(&other.numbers);
    }

    fn is(&self, name: &str, nth: u8, is_field: bool) -> bool {
        (self.nth, self.is_field) == (nth, is_field) && *self.name == *name
    }
}

/// The slots of some records.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Slots {
    slots: Vec<Slot>,
    /// Where the last value went. Records of one shape have their values in one order.
    cursor: usize,
    /// Some values found no room.
    pub lost: bool,
}

impl Slots {
    pub fn add(&mut self, found: &Found<&str>, seen: &Occurrences, budget: &mut Budget) {
        let is_it = |slot: &Slot| slot.is(found.name, found.nth, found.is_field);
        let next = Some(self.cursor + 1).filter(|&next| self.slots.get(next).is_some_and(is_it));
        self.cursor = match next.or_else(|| self.slots.iter().position(is_it)) {
            Some(known) => known,
            None if self.slots.len() < MOST_SLOTS && budget.take(slot_bytes(found.name), false) => {
                self.slots.reserve_exact(1);
                self.slots.push(Slot::new(found.name, found.nth, found.is_field, found.kind));
                self.slots.len() - 1
            }
            None => {
                self.lost = true;
                return;
            }
        };
        self.slots[self.cursor].add(found, seen, budget);
    }

    /// The other's memory is freed, so this needs no bound.
    pub fn merge(&mut self, other: Self) {
        self.merge_within(other, &mut Budget::unbounded());
    }

    pub fn merge_within(&mut self, other: Self, budget: &mut Budget) {
        self.lost |= other.lost;
        for other in other.slots {
            let Slot { ref name, nth, is_field, kind, .. } = other;
            match self.slots.iter().position(|slot| slot.is(name, nth, is_field)) {
                Some(known) => self.slots[known].merge(other, budget),
                None if self.slots.len() >= MOST_SLOTS => self.lost = true,
                None if budget.admit(other.bytes()) => self.slots.push(other),
                None if budget.take(slot_bytes(name) + other.numbers.bytes(), true) => {
                    let mut slot = Slot::new(name, nth, is_field, kind);
                    slot.merge(other, budget);
                    self.slots.push(slot);
                }
                None => self.lost = true,
            }
        }
    }

    /// When and where each value was seen.
    pub fn seen(&mut self) -> impl Iterator<Item = &mut Occurrences> {
        let all =
            self.slots.iter_mut().flat_map(|slot| slot.tallies.iter_mut().chain(&mut slot.largest));
        all.map(|tally| &mut tally.seen)
    }

    /// How many slots of the message have this name.
    pub fn named(&self, name: &str) -> u8 {
        self.slots.iter().filter(|slot| !slot.is_field && *slot.name == *name).count() as u8
    }

    pub fn finish(mut self) -> Vec<Slot> {
        self.slots.iter_mut().for_each(Slot::sort_by_count);
        self.slots
    }
}
