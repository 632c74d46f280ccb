//! Completes times from the order of a file's records: a line without a time takes that of the
//! record above, and a time of day alone gets its date.

use crate::record::{Kind, Place, Record, Series, Sink};
use crate::time::{self, DAY};
use cairn_core::time::Nanos;

const HOUR: i64 = DAY / 24;
/// A clock that goes back by more than this has passed midnight. Less is threads that write out of
/// order, or the end of summer time.
const MAX_STEP_BACK: i64 = 2 * HOUR;
/// How far a local clock can be ahead of a file's modification time, which is in UTC.
const MAX_ZONE_AHEAD: i64 = 14 * HOUR;

/// From which line on how many nanoseconds, always whole days, are added to an undated time.
pub type DayStart = (u64, i64);

/// Finds the midnights in a file, given the time of each record in order.
#[derive(Default)]
pub struct Midnights {
    days: Vec<DayStart>,
    /// The time of the record above, and whether it stated its date.
    previous: Option<(i64, bool)>,
    has_date: bool,
}

impl Midnights {
    pub fn see(&mut self, line: u64, Nanos(time): Nanos) {
        if !time::is_undated(Nanos(time)) {
            self.end_before(time.saturating_add(DAY / 2));
            self.previous = Some((time, true));
            return;
        }
        let shift = self.previous.map_or(0, |(previous, was_dated)| {
            // A dated record may be in another zone than the clock.
            let earliest = previous.saturating_sub(if was_dated { DAY / 2 } else { MAX_STEP_BACK });
            whole_days(earliest.saturating_add(DAY - 1), time)
        });
        if self.days.last().is_none_or(|&(_, last)| last != shift) {
            self.days.push((line, shift));
        }
        self.previous = Some((time.saturating_add(shift), false));
    }

    /// Where no record states a date, the last one is on the file's own day, or just before it.
    pub fn finish(mut self, written: Nanos) -> Vec<DayStart> {
        let end_of_day = whole_days(written.0, 0).saturating_add(DAY - 1);
        let ahead = (end_of_day - written.0).clamp(HOUR, MAX_ZONE_AHEAD);
        self.end_before(written.0.saturating_add(ahead));
        self.days
    }

    /// Moves the days so far, unless they have a date, so that they end in the day before `limit`.
    fn end_before(&mut self, limit: i64) {
        if let Some((last, _)) = self.previous.filter(|_| !self.has_date) {
            let shift = whole_days(limit, last);
            self.days.iter_mut().for_each(|(_, day)| *day = day.saturating_add(shift));
        }
        self.has_date = true;
    }
}

/// The most whole days that can be added to `time` without passing `limit`, in nanoseconds.
fn whole_days(limit: i64, time: i64) -> i64 {
    limit.saturating_sub(time).div_euclid(DAY).saturating_mul(DAY)
}

/// A sink that completes each record's time.
pub struct Dating<'s> {
    pub sink: &'s mut dyn Sink,
    pub time_above: Option<Nanos>,
    pub days: &'s [DayStart],
}

impl Sink for Dating<'_> {
    #[inline]
    fn record(&mut self, record: &Record<'_>) {
        self.time_above = record.time.or(self.time_above);
        if record.kind != Kind::Log || (record.time.is_some() && self.days.is_empty()) {
            return self.sink.record(record);
        }
        let passed = self.days.partition_point(|&(line, _)| line <= record.place.line);
        let shift = self.days[..passed].last().map_or(0, |&(_, shift)| shift);
        let dated = |time: Nanos| match time::is_undated(time) {
            true => Nanos(time.0.saturating_add(shift)),
            false => time,
        };
        self.sink.record(&Record { time: self.time_above.map(dated), ..record.clone() });
    }

    fn series(&mut self, series: Series) {
        self.sink.series(series);
    }

    fn problem(&mut self, place: Place, reason: &str) {
        self.sink.problem(place, reason);
    }
}
