//! Time ranges in whole seconds, the one unit that every backend accepts.

use cairn_core::time::{Nanos, TimeRange};
use jiff::Timestamp;

const NANOS: i64 = 1_000_000_000;

/// A [`TimeRange`] from the start of one second to just before the start of another. Adjacent
/// ranges share no instant, so no record is fetched twice.
pub trait WholeSeconds: Copy {
    /// From Unix seconds; `end` is exclusive.
    fn from_seconds(start: i64, end: i64) -> Self;

    fn start_second(self) -> i64;

    /// Exclusive.
    fn end_second(self) -> i64;

    /// The shortest range that holds both instants.
    fn between(from: Timestamp, to: Timestamp) -> Self {
        let start = from.as_second().max(0);
        Self::from_seconds(start, to.as_second().max(start) + 1)
    }

    /// In seconds.
    fn length(self) -> i64 {
        self.end_second() - self.start_second()
    }

    fn has_second(self, second: i64) -> bool {
        (self.start_second()..self.end_second()).contains(&second)
    }

    fn start(self) -> Timestamp {
        Timestamp::from_second(self.start_second()).unwrap_or_default()
    }

    /// Exclusive.
    fn end(self) -> Timestamp {
        Timestamp::from_second(self.end_second()).unwrap_or_default()
    }

    /// `start..end`, for messages.
    fn label(self) -> String {
        format!("{}..{}", self.start(), self.end())
    }

    /// At most `count` even parts, in order.
    fn slices(self, count: i64) -> impl ExactSizeIterator<Item = Self> {
        let count = count.min(self.length()).max(1);
        let edge = move |index: usize| self.start_second() + self.length() * index as i64 / count;
        (0..count as usize).map(move |index| Self::from_seconds(edge(index), edge(index + 1)))
    }

    /// The parts that none of `others` covers.
    fn without(self, others: impl IntoIterator<Item = Self>) -> Vec<Self> {
        others.into_iter().fold(vec![self], |parts, other| {
            let sides = parts.into_iter().flat_map(|part| {
                let (start, end) = (part.start_second(), part.end_second());
                [
                    Self::from_seconds(start, end.min(other.start_second())),
                    Self::from_seconds(start.max(other.end_second()), end),
                ]
            });
            sides.filter(|side| side.length() > 0).collect()
        })
    }

    /// The part from the first multiple of `step` to the last, if there is any.
    fn whole_steps(self, step: i64) -> Option<Self> {
        let (start, end) = ((self.start_second() + step - 1) / step, self.end_second() / step);
        (start < end).then(|| Self::from_seconds(start * step, end * step))
    }

    /// A query step that gives a few hundred points and is no finer than the usual scrape interval.
    fn step(self) -> i64 {
        (self.length() / 240).max(15)
    }
}

impl WholeSeconds for TimeRange {
    fn from_seconds(start: i64, end: i64) -> Self {
        let nanos = |second: i64| second.clamp(0, i64::MAX / NANOS) * NANOS;
        Self { from: Nanos(nanos(start)), to: Nanos(nanos(end) - 1) }
    }

    fn start_second(self) -> i64 {
        self.from.0.div_euclid(NANOS)
    }

    fn end_second(self) -> i64 {
        self.to.0.div_euclid(NANOS) + 1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn range(start: i64, end: i64) -> TimeRange {
        TimeRange::from_seconds(start, end)
    }

    #[test]
    fn slices_cover_a_range_once() {
        let slices: Vec<_> = range(10, 20).slices(3).collect();
        assert_eq!(slices, [range(10, 13), range(13, 16), range(16, 20)]);
        assert!(!slices[0].overlaps(slices[1]));
        assert_eq!(range(10, 12).slices(100).len(), 2);
    }

    #[test]
    fn what_is_covered_is_not_asked_for_again() {
        let covered = [range(20, 30), range(40, 50), range(90, 99)];
        assert_eq!(range(10, 45).without(covered), [range(10, 20), range(30, 40)]);
        assert_eq!(range(22, 30).without(covered), []);
    }
}
