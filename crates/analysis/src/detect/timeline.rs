//! When there are records, and how much a change counts for the time at which it happened.
//!
//! Exports have holes: a normal hour from yesterday, then ten minutes of trouble. Rates are taken
//! over the time that has records, so that a hole is neither a calm nor an outage.

use cairn_core::facts::Signal;
use cairn_core::time::{Interval, Nanos, TimeRange};
use cairn_telemetry::index::Index;

use crate::thresholds::{AGE, BEFORE_A_HOLE, BEGINS_AFTER, LASTED, LASTING, NEAR, OVER_BEFORE};
use crate::thresholds::{RELATED, RESOLUTION, SAME_TIME};

/// The ranges of time that have records.
#[derive(Debug, Default)]
pub struct Coverage {
    /// In order, each with the seconds of the ranges before it.
    ranges: Vec<(TimeRange, f64)>,
}

impl Coverage {
    pub fn of(index: &Index, signals: &[Signal]) -> Self {
        Self::joining(signals.iter().flat_map(|&signal| index.recorded(signal)).copied().collect())
    }

    pub fn joining(mut parts: Vec<TimeRange>) -> Self {
        parts.sort_by_key(|part| part.from);
        let mut ranges: Vec<(TimeRange, f64)> = Vec::new();
        for part in parts {
            match ranges.last_mut() {
                Some((last, _)) if part.from <= last.to => *last = last.join(part),
                last => {
                    let before = last.map_or(0.0, |(last, before)| *before + last.seconds());
                    ranges.push((part, before));
                }
            }
        }
        Self { ranges }
    }

    pub fn ranges(&self) -> impl DoubleEndedIterator<Item = TimeRange> {
        self.ranges.iter().map(|&(range, _)| range)
    }

    /// The number of ranges that begin at or before `time`.
    fn begun(&self, time: Nanos) -> usize {
        self.ranges.partition_point(|(range, _)| range.from <= time)
    }

    pub fn range_at(&self, time: Nanos) -> Option<TimeRange> {
        Some(self.ranges[self.begun(time).checked_sub(1)?].0).filter(|range| range.contains(time))
    }

    /// The covered seconds before `time`.
    pub fn elapsed(&self, time: Nanos) -> f64 {
        self.ranges[..self.begun(time)]
            .last()
            .map_or(0.0, |(range, before)| before + range.from.seconds_until(time.min(range.to)))
    }

    /// A distance to add to whatever lies at `time`, so that no run reaches across a hole.
    pub(super) fn barrier(&self, time: Nanos) -> f64 {
        1e10 * self.begun(time) as f64
    }

    pub fn seconds(&self) -> f64 {
        self.elapsed(TimeRange::ALL.to)
    }
}

/// The records' coverage, and the time that the question is about.
pub struct Timeline {
    pub coverage: Coverage,
    pub at: Option<Nanos>,
}

impl Timeline {
    /// Over logs and spans. A time far outside all data is set aside.
    pub fn of(index: &Index, at: Option<Nanos>) -> Self {
        let near = index.period().map(|range| range.widened(RELATED));
        let at = at.filter(|&at| near.is_some_and(|near| near.contains(at)));
        Self { coverage: Coverage::of(index, &[Signal::Logs, Signal::Traces]), at }
    }

    /// The interval of `hits` events in `range`. It goes on unless the records after it last long
    /// enough to have held several more.
    pub fn interval(&self, range: TimeRange, hits: usize) -> Interval {
        let pause = range.seconds() / hits.max(1) as f64;
        let patience = (4.0 * pause).max(range.seconds() / 20.0).max(RESOLUTION);
        Interval { range, ongoing: range.to.seconds_until(self.end_after(range.to)) <= patience }
    }

    fn end_after(&self, time: Nanos) -> Nanos {
        self.coverage.range_at(time).map_or(time, |range| range.to)
    }

    /// The latest time that may serve as a baseline. What follows the time given, which may be a minute
    /// early, is part of the incident or of its recovery.
    pub fn baseline_end(&self) -> Nanos {
        self.at.map_or(TimeRange::ALL.to, |at| at.plus(SAME_TIME))
    }

    /// From 0 to 1: how well an interval fits the time of the question.
    pub fn timeliness(&self, interval: Interval) -> f64 {
        let TimeRange { from, to } = interval.range;
        let across_a_hole = |is: bool| if is { BEFORE_A_HOLE } else { 1.0 };
        let Some(at) = self.at else {
            let mut ranges = self.coverage.ranges().rev();
            let latest = ranges.find(|range| range.seconds() > SAME_TIME / 2.0);
            return latest.map_or(1.0, |latest| {
                AGE.of(to.seconds_until(latest.to)).min(across_a_hole(to < latest.from))
            });
        };
        let is_earlier = self.coverage.range_at(to).is_some_and(|range| range.to < at);
        OVER_BEFORE.of(to.seconds_until(at))
            * BEGINS_AFTER.of(at.seconds_until(from))
            * across_a_hole(is_earlier && self.coverage.range_at(at).is_some())
    }

    /// From 0 to 1: how far an interval is more than a hiccup.
    pub fn persistence(&self, interval: Interval) -> f64 {
        let TimeRange { from, to } = interval.range;
        if interval.ongoing {
            LASTING.of(from.seconds_until(self.end_after(to)))
        } else {
            LASTED.of(interval.range.seconds())
        }
    }

    pub fn begins_as_told(&self, range: TimeRange) -> bool {
        self.at.is_some_and(|at| at.seconds_until(range.from).abs() <= NEAR / 2.0)
    }

    /// Whether something was already there well before the trouble began.
    pub fn predates_trouble(&self, range: TimeRange) -> bool {
        self.at.is_some_and(|at| range.from.seconds_until(at) > NEAR)
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub fn second(second: i64) -> Nanos {
        Nanos(second * 1_000_000_000)
    }

    pub fn timeline(ranges: &[(i64, i64)], at: Option<i64>) -> Timeline {
        let range = |&(from, to): &(i64, i64)| TimeRange { from: second(from), to: second(to) };
        Timeline {
            coverage: Coverage::joining(ranges.iter().map(range).collect()),
            at: at.map(second),
        }
    }

    fn with_a_hole(at: Option<i64>) -> Timeline {
        timeline(&[(9000, 9290), (0, 60), (9010, 9300)], at)
    }

    fn interval(timeline: &Timeline, from: i64, to: i64) -> Interval {
        timeline.interval(TimeRange { from: second(from), to: second(to) }, 50)
    }

    #[test]
    fn a_hole_is_not_counted_as_time() {
        let coverage = with_a_hole(None).coverage;
        assert_eq!(coverage.seconds().round(), 360.0);
        assert_eq!(coverage.elapsed(second(5000)).round(), 60.0);
        assert_eq!(coverage.range_at(second(5000)), None);
    }

    #[test]
    fn a_change_that_stays_outweighs_one_that_passed() {
        let timeline = with_a_hole(Some(9200));
        assert_eq!(timeline.persistence(interval(&timeline, 9250, 9299)), 1.0);
        assert!(timeline.persistence(interval(&timeline, 9190, 9229)) < 0.5);
    }

    #[test]
    fn a_change_before_a_hole_or_days_ago_counts_less_with_or_without_a_time() {
        let days = timeline(&[(0, 300_000)], None);
        for timeline in [with_a_hole(Some(9200)), with_a_hole(None), days] {
            assert!(timeline.timeliness(interval(&timeline, 20, 59)) < 0.5);
        }
        let timeline = with_a_hole(Some(9200));
        assert_eq!(timeline.timeliness(interval(&timeline, 9100, 9299)), 1.0);
    }
}
