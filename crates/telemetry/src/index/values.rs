//! The values in a template's records, counted while reading, so that no view reads them again.
//!
//! A slot counts its first few dozen distinct values exactly, which is what finds one odd value
//! among thousands. Past that it keeps a distribution of its numbers, and says that there were more.

use std::cmp::Reverse;

use xxhash_rust::xxh3::xxh3_64;

use super::row::UNTIMED;
use super::{Pointer, Spread};
use crate::mine::{Scanner, Value, ValueKind};
use crate::record::Record;
use cairn_core::text;
use cairn_core::time::{Nanos, TimeRange};

const MOST_SLOTS: usize = 64;
const VALUE_BYTES: usize = 120;

/// When some records were written, and where the first of them is.
#[derive(Debug, Clone, Copy)]
pub struct Sighting {
    pub count: u64,
    pub pointer: Pointer,
    first: i64,
    last: i64,
}

impl Sighting {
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
#[derive(Debug, Clone, Copy)]
pub struct Found<T> {
    pub name: T,
    pub text: T,
    pub nth: u8,
    pub kind: ValueKind,
    pub is_field: bool,
    /// Both are worked out by the thread that read the record, since counting takes turns.
    pub hash: u32,
    pub number: Option<f32>,
}

impl<'a> Found<&'a str> {
    pub fn new(Value { name, nth, kind, text, is_field }: Value<'a>) -> Self {
        let number = quantity(text, kind).map(|number| number as f32);
        let (name, text) = (text::prefix(name, VALUE_BYTES), text::prefix(text, VALUE_BYTES));
        Self { name, text, nth, kind, is_field, hash: xxh3_64(text.as_bytes()) as u32, number }
    }
}

impl<T> Found<T> {
    /// The same value with its name and text held in another way.
    pub fn map<U>(self, mut hold: impl FnMut(T) -> U) -> Found<U> {
        let Self { name, text, nth, kind, is_field, hash, number } = self;
        Found { name: hold(name), text: hold(text), nth, kind, is_field, hash, number }
    }
}

/// One value of a slot, in the bytes of its source.
#[derive(Debug, Clone)]
pub struct Tally {
    pub value: Box<str>,
    pub seen: Sighting,
    hash: u32,
}

/// One place in a template, or one field of its records.
#[derive(Debug, Clone)]
pub struct Slot {
    pub name: Box<str>,
    nth: u8,
    pub is_field: bool,
    pub kind: ValueKind,
    /// The records that have a value here.
    pub total: u64,
    /// Commonest first.
    pub tallies: Vec<Tally>,
    /// The records whose value is in no tally.
    untallied: u64,
    /// Durations with a unit are in milliseconds, and sizes in bytes.
    pub numbers: Spread,
    pub largest: Option<Tally>,
}

impl Slot {
    fn new(&Found { name, nth, is_field, kind, .. }: &Found<&str>) -> Self {
        let (name, tallies, numbers) = (name.into(), Vec::new(), Spread::default());
        Self { name, nth, is_field, kind, total: 0, tallies, untallied: 0, numbers, largest: None }
    }

    /// Every value was counted.
    pub fn is_complete(&self) -> bool {
        self.untallied == 0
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

    /// Words, statuses and addresses name things, so more of them are worth telling apart.
    fn most_tallies(&self) -> usize {
        match self.kind {
            ValueKind::Time | ValueKind::Object | ValueKind::Duration | ValueKind::Size => 4,
            ValueKind::Number | ValueKind::Id => 12,
            ValueKind::Address | ValueKind::Path => 24,
            ValueKind::Status | ValueKind::Text => 64,
        }
    }

    fn add(&mut self, found: &Found<&str>, seen: &Sighting, room: &mut Room) {
        self.total += seen.count;
        self.tally(found.text, found.hash, seen, room);
        if let Some(number) = found.number.map(f64::from) {
            if self.largest.is_none() || number > self.numbers.max() {
                self.largest =
                    Some(Tally { value: found.text.into(), seen: *seen, hash: found.hash });
            }
            let before = self.numbers.bytes();
            self.numbers.add(number);
            room.used = (room.used + self.numbers.bytes()).saturating_sub(before);
        }
    }

    fn tally(&mut self, value: &str, hash: u32, seen: &Sighting, room: &mut Room) {
        let is_news = self.is_complete() && self.total > 100 * self.tallies.len() as u64;
        if let Some(known) =
            self.tallies.iter_mut().find(|tally| tally.hash == hash && *tally.value == *value)
        {
            known.seen.add(seen);
        } else if self.tallies.len() < self.most_tallies()
            && room.take(size_of::<Tally>() + value.len() + 16, is_news)
        {
            self.tallies.reserve_exact(1);
            self.tallies.push(Tally { value: value.into(), seen: *seen, hash });
        } else {
            self.untallied += seen.count;
        }
    }

    fn merge(&mut self, other: Self) {
        self.total += other.total;
        self.untallied += other.untallied;
        // The other's memory is freed, so this needs no bound.
        let mut room = Room::new(usize::MAX / 2);
        other
            .tallies
            .iter()
            .for_each(|tally| self.tally(&tally.value, tally.hash, &tally.seen, &mut room));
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
#[derive(Debug, Default)]
pub struct Slots {
    slots: Vec<Slot>,
    /// Where the last value went. Records of one shape have their values in one order.
    cursor: usize,
    /// Some values found no room.
    pub lost: bool,
}

impl Slots {
    pub fn add(&mut self, found: &Found<&str>, seen: &Sighting, room: &mut Room) {
        let is_it = |slot: &Slot| slot.is(found.name, found.nth, found.is_field);
        let next = Some(self.cursor + 1).filter(|&next| self.slots.get(next).is_some_and(is_it));
        self.cursor = match next.or_else(|| self.slots.iter().position(is_it)) {
            Some(known) => known,
            None if self.slots.len() < MOST_SLOTS
                && room.take(size_of::<Slot>() + found.name.len() + 48, false) =>
            {
                self.slots.reserve_exact(1);
                self.slots.push(Slot::new(found));
                self.slots.len() - 1
            }
            None => {
                self.lost = true;
                return;
            }
        };
        self.slots[self.cursor].add(found, seen, room);
    }

    pub fn merge(&mut self, other: Self) {
        self.lost |= other.lost;
        for other in other.slots {
            match self.slots.iter().position(|slot| slot.is(&other.name, other.nth, other.is_field))
            {
                Some(known) => self.slots[known].merge(other),
                None if self.slots.len() < MOST_SLOTS => self.slots.push(other),
                None => self.lost = true,
            }
        }
    }

    /// How many slots of the message have this name.
    pub fn named(&self, name: &str) -> u8 {
        self.slots.iter().filter(|slot| !slot.is_field && *slot.name == *name).count() as u8
    }

    pub fn finish(mut self) -> Vec<Slot> {
        self.slots
            .iter_mut()
            .for_each(|slot| slot.tallies.sort_by_key(|tally| Reverse(tally.seen.count)));
        self.slots
    }
}

/// The memory that values may take. Its last third is kept for what an incident is made of:
/// warnings and errors, and a new value in a slot that has long had the same few.
#[derive(Debug)]
pub struct Room {
    used: usize,
    limit: usize,
    /// What is asking now is a warning or worse.
    pub severe: bool,
}

impl Room {
    pub fn new(limit: usize) -> Self {
        Self { used: 0, limit, severe: false }
    }

    pub fn take(&mut self, bytes: usize, urgent: bool) -> bool {
        let limit = if urgent || self.severe { self.limit } else { self.limit / 3 * 2 };
        let fits = self.used + bytes <= limit;
        self.used += if fits { bytes } else { 0 };
        fits
    }
}

/// The number in a value, in milliseconds or bytes if it has such a unit.
fn quantity(value: &str, kind: ValueKind) -> Option<f64> {
    if !matches!(kind, ValueKind::Number | ValueKind::Duration | ValueKind::Size) {
        return None;
    }
    let digits = value.bytes().take_while(|byte| matches!(byte, b'0'..=b'9' | b'.' | b'-')).count();
    let (number, unit) = value.split_at(digits);
    let scale = match (kind, unit.trim_start()) {
        (_, "" | "%") | (ValueKind::Duration, "ms" | "msec" | "millis" | "milliseconds") => 1.0,
        (ValueKind::Duration, "ns") => 1e-6,
        (ValueKind::Duration, "us" | "µs" | "μs") => 1e-3,
        (ValueKind::Duration, "s" | "sec" | "secs" | "second" | "seconds") => 1e3,
        (ValueKind::Duration, "m" | "min" | "minutes") => 6e4,
        (ValueKind::Duration, _) => {
            value.parse::<jiff::SignedDuration>().ok()?.as_secs_f64() * 1e3
                / number.parse::<f64>().ok()?
        }
        (ValueKind::Size, unit) => {
            let power = "bkmgt".find(unit.chars().next()?.to_ascii_lowercase())?;
            if unit.contains('i') { 1024_f64 } else { 1000_f64 }.powi(power as i32)
        }
        _ => return None,
    };
    Some(number.parse::<f64>().ok()? * scale).filter(|number| number.abs() < f32::MAX.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_are_made_comparable() {
        let millis =
            ["250ms", "1.5s", "1m30s", "800µs"].map(|value| quantity(value, ValueKind::Duration));
        assert_eq!(millis, [250.0, 1500.0, 90_000.0, 0.8].map(Some));
        let bytes = ["512B", "2 KiB", "3MB"].map(|value| quantity(value, ValueKind::Size));
        assert_eq!(bytes, [512.0, 2048.0, 3e6].map(Some));
        assert_eq!(quantity("0.15.Test", ValueKind::Number), None);
    }
}
