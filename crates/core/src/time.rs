//! Instants and ranges of time.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// An instant, in nanoseconds since the Unix epoch. It is stored and shown as RFC 3339 in UTC.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "Timestamp", into = "Timestamp")]
pub struct Nanos(pub i64);

impl Nanos {
    /// The instant `seconds` later, or earlier if they are negative.
    pub fn plus(self, seconds: f64) -> Self {
        Self(self.0.saturating_add((seconds * 1e9) as i64))
    }

    /// Negative if `later` is in fact earlier.
    pub fn seconds_until(self, later: Self) -> f64 {
        later.0.saturating_sub(self.0) as f64 / 1e9
    }

    /// `14:06:11`, in UTC.
    pub fn clock(self) -> impl fmt::Display {
        Timestamp::from(self).strftime("%H:%M:%S")
    }
}

impl From<Nanos> for Timestamp {
    fn from(time: Nanos) -> Self {
        // Every `i64` of nanoseconds lies within a timestamp's range.
        Self::from_nanosecond(time.0.into()).unwrap_or_default()
    }
}

impl From<Timestamp> for Nanos {
    fn from(time: Timestamp) -> Self {
        Self(time.as_nanosecond().clamp((i64::MIN + 1).into(), i64::MAX.into()) as i64)
    }
}

impl fmt::Display for Nanos {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Timestamp::from(*self).fmt(f)
    }
}

/// A range of time that includes both its ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct TimeRange {
    pub from: Nanos,
    pub to: Nanos,
}

impl TimeRange {
    /// The only range that also holds the records that have no time.
    pub const ALL: Self = Self { from: Nanos(i64::MIN), to: Nanos(i64::MAX) };

    pub fn at(time: Nanos) -> Self {
        Self { from: time, to: time }
    }

    /// Longer by `seconds` at each end.
    pub fn widened(self, seconds: f64) -> Self {
        Self { from: self.from.plus(-seconds), to: self.to.plus(seconds) }
    }

    pub fn intersection(self, other: Self) -> Option<Self> {
        let (from, to) = (self.from.max(other.from), self.to.min(other.to));
        (from <= to).then_some(Self { from, to })
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.intersection(other).is_some()
    }

    /// Whether both ends lie on one day, in UTC.
    pub fn is_one_day(self) -> bool {
        const DAY: i64 = 86_400_000_000_000;
        self.from.0.div_euclid(DAY) == self.to.0.div_euclid(DAY)
    }

    pub fn contains(self, time: Nanos) -> bool {
        (self.from..=self.to).contains(&time)
    }

    /// The shortest range that holds both.
    pub fn join(self, other: Self) -> Self {
        Self { from: self.from.min(other.from), to: self.to.max(other.to) }
    }

    pub fn seconds(self) -> f64 {
        self.from.seconds_until(self.to)
    }
}

/// When something held.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Interval {
    pub range: TimeRange,
    /// Nothing shows that it ended.
    pub ongoing: bool,
}
