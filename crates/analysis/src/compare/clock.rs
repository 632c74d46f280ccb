//! When there are records, and how much a change counts for the time at which it happened.
//!
//! Exports have holes: a normal hour from yesterday, then ten minutes of trouble. Rates are taken
//! over the time that has records, so that a hole is neither a calm nor an outage.

use super::stats::{log_ramp, ramp};
use cairn_core::facts::Signal;
use cairn_core::time::{Nanos, TimeRange};
use cairn_telemetry::index::Index;

/// A shorter stretch is a few stray records.
const STRAY_SECONDS: f64 = 30.0;
/// The time that an alert or a person gives may well be this far off.
const NEAR_SECONDS: f64 = 180.0;

pub fn seconds_between(from: Nanos, to: Nanos) -> f64 {
    TimeRange { from, to }.seconds()
}

pub fn shifted(time: Nanos, seconds: f64) -> Nanos {
    Nanos(time.0.saturating_add((seconds * 1e9) as i64))
}

/// The stretches of time that have records.
#[derive(Debug, Default)]
pub struct Coverage {
    /// In order, each with the seconds of the stretches before it.
    stretches: Vec<(TimeRange, f64)>,
}

impl Coverage {
    pub fn of(index: &Index, signals: &[Signal]) -> Self {
        Self::joining(signals.iter().flat_map(|&signal| index.recorded(signal)).copied().collect())
    }

    fn joining(mut periods: Vec<TimeRange>) -> Self {
        periods.sort_by_key(|period| period.from);
        let mut stretches: Vec<(TimeRange, f64)> = Vec::new();
        for period in periods {
            match stretches.last_mut() {
                Some((last, _)) if period.from <= last.to => *last = last.join(period),
                last => {
                    let before = last.map_or(0.0, |(last, before)| *before + last.seconds());
                    stretches.push((period, before));
                }
            }
        }
        Self { stretches }
    }

    pub fn stretches(&self) -> impl DoubleEndedIterator<Item = TimeRange> {
        self.stretches.iter().map(|&(period, _)| period)
    }

    /// The last stretch that begins at or before `time`.
    fn reaching(&self, time: Nanos) -> Option<(TimeRange, f64)> {
        let later = self.stretches.partition_point(|(period, _)| period.from <= time);
        Some(self.stretches[later.checked_sub(1)?])
    }

    pub fn stretch_at(&self, time: Nanos) -> Option<TimeRange> {
        self.reaching(time).map(|(period, _)| period).filter(|period| period.contains(time))
    }

    /// The covered seconds before `time`.
    pub fn elapsed(&self, time: Nanos) -> f64 {
        self.reaching(time).map_or(0.0, |(period, before)| {
            before + seconds_between(period.from, time.min(period.to))
        })
    }

    /// A distance to add to whatever lies at `time`, so that no run reaches across a hole.
    pub fn barrier(&self, time: Nanos) -> f64 {
        1e10 * self.stretches.partition_point(|(period, _)| period.from <= time) as f64
    }

    pub fn seconds(&self) -> f64 {
        self.elapsed(Nanos(i64::MAX))
    }
}

/// When a change held.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Spell {
    pub period: TimeRange,
    /// Nothing shows that it ended.
    pub ongoing: bool,
}

/// The records' coverage, and the time that the question is about.
pub struct Clock {
    pub coverage: Coverage,
    pub at: Option<Nanos>,
}

impl Clock {
    /// The spell of `hits` events in `period`. It goes on unless the records after it last long
    /// enough to have held several more.
    pub fn spell(&self, period: TimeRange, hits: usize) -> Spell {
        let end = self.coverage.stretch_at(period.to).map_or(period.to, |stretch| stretch.to);
        let pause = period.seconds() / hits.max(1) as f64;
        Spell {
            period,
            ongoing: seconds_between(period.to, end)
                <= (4.0 * pause).max(period.seconds() / 20.0).max(10.0),
        }
    }

    /// From 0 to 1: how well a spell fits the time of the question.
    pub fn timeliness(&self, spell: Spell) -> f64 {
        let TimeRange { from, to } = spell.period;
        let Some(at) = self.at else {
            // People export up to the trouble, so what lies before a hole is there to compare with.
            let latest =
                self.coverage.stretches().rev().find(|stretch| stretch.seconds() > STRAY_SECONDS);
            return if latest.is_some_and(|stretch| to < stretch.from) { 0.4 } else { 1.0 };
        };
        // An alert fires minutes after the trouble begins, and a person's guess can be early.
        let over_for = seconds_between(to, at);
        let yet_to_come = seconds_between(at, from);
        let same_stretch = self.coverage.stretch_at(to).is_none_or(|stretch| at <= stretch.to)
            || self.coverage.stretch_at(at).is_none();
        log_ramp(over_for, (120.0, 1.0), (7200.0, 0.0))
            * log_ramp(yet_to_come, (NEAR_SECONDS, 1.0), (7200.0, 0.1))
            * if same_stretch { 1.0 } else { 0.4 }
    }

    /// From 0 to 1: every system has hiccups that pass by themselves, and a fault stays.
    pub fn persistence(&self, spell: Spell) -> f64 {
        let TimeRange { from, to } = spell.period;
        if spell.ongoing {
            let end = self.coverage.stretch_at(to).map_or(to, |stretch| stretch.to);
            ramp(seconds_between(from, end), (2.0, 0.3), (40.0, 1.0))
        } else {
            ramp(seconds_between(from, to), (15.0, 0.25), (180.0, 1.0))
        }
    }

    pub fn begins_as_told(&self, period: TimeRange) -> bool {
        self.at.is_some_and(|at| seconds_between(at, period.from).abs() <= NEAR_SECONDS / 2.0)
    }

    /// Whether a spell with nothing before it may be compared with what came after. Otherwise the
    /// change is its end, and a recovery is no fault.
    pub fn is_asked_about(&self, period: TimeRange) -> bool {
        self.at.is_some_and(|at| {
            at <= period.to && seconds_between(at, period.from).abs() <= NEAR_SECONDS
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn second(second: i64) -> Nanos {
        Nanos(second * 1_000_000_000)
    }

    fn two_stretches(at: Option<i64>) -> Clock {
        let period = |(from, to)| TimeRange { from: second(from), to: second(to) };
        let periods = [(9000, 9290), (0, 60), (9010, 9300)].map(period).to_vec();
        Clock { coverage: Coverage::joining(periods), at: at.map(second) }
    }

    fn spell(clock: &Clock, from: i64, to: i64) -> Spell {
        clock.spell(TimeRange { from: second(from), to: second(to) }, 50)
    }

    #[test]
    fn a_hole_is_not_counted_as_time() {
        let coverage = two_stretches(None).coverage;
        assert_eq!(coverage.seconds().round(), 360.0);
        assert_eq!(coverage.elapsed(second(5000)).round(), 60.0);
        assert_eq!(coverage.stretch_at(second(5000)), None);
    }

    #[test]
    fn a_change_that_stays_outweighs_one_that_passed() {
        let clock = two_stretches(Some(9200));
        assert_eq!(clock.persistence(spell(&clock, 9250, 9299)), 1.0);
        assert!(clock.persistence(spell(&clock, 9190, 9229)) < 0.5);
    }

    #[test]
    fn a_change_in_an_earlier_stretch_counts_less_with_or_without_a_time() {
        for clock in [two_stretches(Some(9200)), two_stretches(None)] {
            assert!(clock.timeliness(spell(&clock, 20, 59)) < 0.5);
            assert_eq!(clock.timeliness(spell(&clock, 9100, 9299)), 1.0);
        }
    }
}
