//! A source's own counts over time.

use std::num::NonZeroU32;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Count;
use cairn_core::time::{Nanos, TimeRange};

const NANOS: i64 = 1_000_000_000;
/// Widths in seconds that the times which people ask about are multiples of.
const STEPS: [u32; 8] = [1, 5, 15, 60, 300, 900, 3_600, 86_400];

/// Buckets begin at multiples of `step`, but the first at `start`; the last ends before `end`.
/// All three are Unix seconds.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Histogram {
    start: u32,
    end: u32,
    step: NonZeroU32,
    counts: Vec<u64>,
}

impl Histogram {
    /// Empty, with the finest step that gives about `most` buckets or fewer.
    pub fn new(range: TimeRange, most: u32) -> Self {
        let second = |time: Nanos| time.0.div_euclid(NANOS).clamp(0, (u32::MAX - 1).into()) as u32;
        let (start, end) = (second(range.from), second(range.to.max(range.from)) + 1);
        let least = (end - start).div_ceil(most);
        let step = STEPS.into_iter().find(|&step| step >= least).unwrap_or(least);
        let counts = vec![0; ((end - 1) / step - start / step + 1) as usize];
        Self { start, end, step: NonZeroU32::new(step).unwrap_or(NonZeroU32::MIN), counts }
    }

    pub fn step(&self) -> i64 {
        self.step.get().into()
    }

    pub fn range(&self) -> TimeRange {
        seconds(self.start.into(), self.end.into())
    }

    pub fn counts(&self) -> &[u64] {
        &self.counts
    }

    pub fn total(&self) -> u64 {
        self.counts.iter().fold(0, |sum, &count| sum.saturating_add(count))
    }

    /// Adds to the bucket that holds a second, or would if it were not cut at `start` or `end`.
    pub fn add(&mut self, second: i64, count: u64) {
        let position = usize::try_from(self.position(second)).ok();
        if let Some(sum) = position.and_then(|position| self.counts.get_mut(position)) {
            *sum = sum.saturating_add(count);
        }
    }

    /// Some of the buckets, by position.
    pub fn part(&self, buckets: Range<usize>) -> Self {
        let (start, end) = (self.edge(buckets.start) as u32, self.edge(buckets.end) as u32);
        Self { start, end, step: self.step, counts: self.counts[buckets].to_vec() }
    }

    /// The buckets that hold something.
    pub fn buckets(&self) -> impl DoubleEndedIterator<Item = (TimeRange, u64)> {
        self.filled(0..self.counts.len())
    }

    /// It is an estimate where the period ends inside a bucket that holds something.
    pub fn within(&self, period: TimeRange) -> Count {
        let position = |time: Nanos, after: i64| {
            let position = self.position(time.0.div_euclid(NANOS)) + after;
            position.clamp(0, self.counts.len() as i64) as usize
        };
        let buckets = self.filled(position(period.from, 0)..position(period.to, 1));
        let parts = buckets.filter_map(|(bucket, count)| {
            let part = bucket.intersection(period)?;
            let is_exact = part == bucket;
            let share = if is_exact { 1.0 } else { part.seconds() / bucket.seconds() };
            Some(Count { value: count as f64 * share, is_exact })
        });
        parts.sum()
    }

    fn filled(&self, positions: Range<usize>) -> impl DoubleEndedIterator<Item = (TimeRange, u64)> {
        let filled = positions.filter(|&position| self.counts[position] > 0);
        filled.map(|at| (seconds(self.edge(at), self.edge(at + 1)), self.counts[at]))
    }

    fn position(&self, second: i64) -> i64 {
        second.div_euclid(self.step()) - i64::from(self.start) / self.step()
    }

    fn edge(&self, position: usize) -> i64 {
        let edge = (i64::from(self.start) / self.step() + position as i64) * self.step();
        edge.max(self.start.into()).min(self.end.into())
    }
}

fn seconds(start: i64, end: i64) -> TimeRange {
    TimeRange { from: Nanos(start * NANOS), to: Nanos(end * NANOS - 1) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_is_exact_unless_its_period_cuts_a_bucket() {
        let mut counts = Histogram::new(seconds(103, 122), 4);
        (103..122).for_each(|second| counts.add(second, 10));
        assert_eq!(counts.counts(), [20, 50, 50, 50, 20]);
        assert_eq!(counts.within(TimeRange::ALL), Count::exact(190));
        assert_eq!(counts.within(seconds(0, 110)), Count::exact(70));
        assert_eq!(counts.part(3..5).within(seconds(110, 122)), Count::exact(70));
        let cut = counts.within(seconds(105, 112));
        assert_eq!((cut.rounded(), cut.is_exact), (70, false));
    }
}
