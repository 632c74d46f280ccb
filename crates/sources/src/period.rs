//! The stretch of time that a fetch asks for.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// Whole seconds since the epoch, which every backend takes. The end does not belong to it, so
/// that neighbours share no record.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Period {
    pub from: i64,
    pub to: i64,
}

impl Period {
    /// The shortest period that holds both instants.
    pub fn between(from: Timestamp, to: Timestamp) -> Self {
        Self { from: from.as_second().max(0), to: to.as_second().max(from.as_second()).max(0) + 1 }
    }

    pub fn seconds(self) -> i64 {
        self.to - self.from
    }

    pub fn holds(self, second: i64) -> bool {
        (self.from..self.to).contains(&second)
    }

    pub fn start(self) -> Timestamp {
        Timestamp::from_second(self.from).unwrap_or_default()
    }

    pub fn end(self) -> Timestamp {
        Timestamp::from_second(self.to).unwrap_or_default()
    }

    /// At most `count` even parts, in order.
    pub fn slices(self, count: i64) -> impl ExactSizeIterator<Item = Self> {
        let count = count.min(self.seconds()).max(1);
        let edge = move |index: usize| self.from + self.seconds() * index as i64 / count;
        (0..count as usize).map(move |index| Self { from: edge(index), to: edge(index + 1) })
    }

    /// The parts that none of `others` covers.
    pub fn without(self, others: &[Self]) -> Vec<Self> {
        others.iter().fold(vec![self], |parts, other| {
            let sides = parts.into_iter().flat_map(|part| {
                [
                    Self { to: part.to.min(other.from), ..part },
                    Self { from: part.from.max(other.to), ..part },
                ]
            });
            sides.filter(|side| side.seconds() > 0).collect()
        })
    }

    /// A step that gives a few hundred points, and is no finer than metrics are scraped.
    pub fn step(self) -> i64 {
        (self.seconds() / 240).max(15)
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}..{}", self.start(), self.end())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn period(from: i64, to: i64) -> Period {
        Period { from, to }
    }

    #[test]
    fn slices_cover_a_period_once() {
        let slices: Vec<_> = period(10, 20).slices(3).collect();
        assert_eq!(slices, [period(10, 13), period(13, 16), period(16, 20)]);
        assert_eq!(period(10, 12).slices(100).len(), 2);
    }

    #[test]
    fn what_is_covered_is_not_asked_for_again() {
        let covered = [period(20, 30), period(40, 50), period(90, 99)];
        assert_eq!(period(10, 45).without(&covered), [period(10, 20), period(30, 40)]);
        assert_eq!(period(22, 30).without(&covered), []);
    }
}
