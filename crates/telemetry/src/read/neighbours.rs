//! Fills in the zone, the year or the date that a file's times leave out, from the files read with it.
//!
//! Files that are read together cover about the same time. So of the readings that a file allows,
//! the right one is that which puts it nearest to the files whose times are complete.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::atomic::AtomicU64;

use jiff::Timestamp;
use jiff::tz::Offset;

use super::Input;
use crate::record::{Place, Record, Series, Sink};
use crate::time::{Calendar, DAY, Stamp, Style, Zone};
use cairn_core::time::{Nanos, TimeRange};

const DAY_SECONDS: f64 = 86_400.0;
/// Files further apart than this say nothing about each other's year.
const SAME_YEAR_SECONDS: f64 = 30.0 * DAY_SECONDS;
/// Files further apart than this say nothing about each other's zone.
const SAME_ZONE_SECONDS: f64 = DAY_SECONDS / 2.0;
/// How far into a record its time is looked for.
const SEARCHED_BYTES: usize = 2000;
/// The most periods, latest first, in which a file without years is tried.
const YEARS_TRIED: usize = 4;

/// What was taken for the part that a file's times leave out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Assumption {
    Year(i16),
    Date(jiff::civil::Date),
    /// The times name no zone.
    Zone(Offset),
    /// The times name a zone such as `CST`, which has several meanings.
    ZoneName(&'static str, Offset),
}

impl fmt::Display for Assumption {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Year(year) => write!(f, "its times have no year and were read as {year}"),
            Self::Date(date) => write!(f, "its times have no date and were read as ending {date}"),
            Self::Zone(offset) => write!(f, "its times have no zone and were read as UTC{offset}"),
            Self::ZoneName(name, offset) => write!(f, "its zone {name} was read as UTC{offset}"),
        }?;
        f.write_str(", which fits the other times best")
    }
}

/// The times at the start and the end of a file.
#[derive(Clone, Copy)]
struct Sample {
    range: TimeRange,
    /// What most of them say.
    zone: Zone,
    /// The range of those that state their year, and of those that do not. A file may have both.
    dated: Option<TimeRange>,
    yearless: Option<TimeRange>,
    has_clock_times: bool,
}

pub fn complete_times(inputs: &mut [Input]) {
    let mut samples: Vec<_> = inputs.iter().map(|input| sample(input, input.calendar())).collect();
    let dated: Vec<_> = samples.iter().flatten().filter_map(|sample| sample.dated).collect();
    for (input, sample) in inputs.iter_mut().zip(&mut samples) {
        if let Some(sample) = sample {
            borrow_date(input, sample, &dated);
        }
    }
    borrow_zones(inputs, &samples);
}

fn borrow_date(input: &mut Input, own: &mut Sample, dated: &[TimeRange]) {
    let (Some(yearless), is_clock) = (own.yearless, own.has_clock_times) else { return };
    let (near, lead) =
        if is_clock { (SAME_ZONE_SECONDS, 0.0) } else { (SAME_YEAR_SECONDS, SAME_YEAR_SECONDS) };
    if distance(yearless, dated).0 as f64 <= near {
        return;
    }
    let mut ends: Vec<_> = dated.iter().map(|range| range.to).collect();
    ends.sort_unstable_by(|a, b| b.cmp(a));
    ends.dedup_by(|earlier, later| earlier.seconds_until(*later) < lead);
    let found = ends.into_iter().take(YEARS_TRIED).find_map(|end| {
        let calendar = Calendar::written_at(end.plus(lead).into());
        let moved = sample(input, calendar)?;
        (distance(moved.yearless.unwrap_or(moved.range), dated).0 as f64 <= near)
            .then_some((calendar, moved))
    });
    if let Some((calendar, moved)) = found {
        let date = Offset::UTC.to_datetime(Timestamp::from(moved.range.to)).date();
        let assumed = if is_clock { Assumption::Date(date) } else { Assumption::Year(date.year()) };
        input.assume(calendar, assumed);
        *own = moved;
    }
}

fn borrow_zones(inputs: &mut [Input], samples: &[Option<Sample>]) {
    let (mut exact, mut stated) = (Vec::new(), BTreeSet::new());
    // The rotated files of one service share a zone, though only the last is near the others.
    let mut open = BTreeMap::<_, (TimeRange, Vec<usize>)>::new();
    for (position, (input, sample)) in inputs.iter().zip(samples).enumerate() {
        let Some(sample) = sample else { continue };
        if let Zone::Offset(offset) = sample.zone {
            exact.push(sample.range);
            stated.insert(offset);
        } else {
            let group = open.entry((input.service.clone(), sample.zone));
            let (range, positions) = group.or_insert((sample.range, Vec::new()));
            *range = range.join(sample.range);
            positions.push(position);
        }
    }
    for ((_, zone), (range, positions)) in open {
        let Some(seconds) = best_offset(zone, range, &exact, &stated) else { continue };
        let Ok(offset) = Offset::from_seconds(seconds) else { continue };
        let assumed = match zone {
            Zone::Ambiguous(name) => Assumption::ZoneName(name.text(), offset),
            _ => Assumption::Zone(offset),
        };
        for position in positions {
            let mut calendar = inputs[position].calendar();
            calendar.zone = seconds;
            inputs[position].assume(calendar, assumed);
        }
    }
}

/// None where the other files leave no choice, or are too far away to tell.
fn best_offset(
    zone: Zone,
    range: TimeRange,
    exact: &[TimeRange],
    stated: &BTreeSet<i32>,
) -> Option<i32> {
    let choices: Vec<i32> = match zone {
        Zone::Ambiguous(name) => match name.offsets().find(|offset| stated.contains(offset)) {
            Some(offset) => return Some(offset),
            None => name.offsets().collect(),
        },
        _ => [0].into_iter().chain(stated.iter().copied().filter(|&offset| offset != 0)).collect(),
    };
    let fit = |offset: &i32| {
        let shift = f64::from(choices[0] - offset);
        distance(TimeRange { from: range.from.plus(shift), to: range.to.plus(shift) }, exact)
    };
    let best = choices.iter().copied().min_by_key(fit)?;
    (choices.len() > 1 && fit(&best).0 as f64 <= SAME_ZONE_SECONDS).then_some(best)
}

/// The seconds between `range` and the nearest of `others`. For ranges that overlap, the seconds
/// between their ends break the tie, since files that are collected together end together.
fn distance(range: TimeRange, others: &[TimeRange]) -> (u64, u64) {
    let to = |other: &TimeRange| {
        let gap = range.to.seconds_until(other.from).max(other.to.seconds_until(range.from));
        (gap.max(0.0) as u64, range.to.seconds_until(other.to).abs() as u64)
    };
    others.iter().map(to).min().unwrap_or((u64::MAX, u64::MAX))
}

/// Reads both ends of a file with the usual readers. What fails is reported when all of it is read.
fn sample(input: &Input, calendar: Calendar) -> Option<Sample> {
    let mut all = Sampler { calendar, range: None, stamps: Vec::new() };
    let new_part = || Sampler { calendar, range: None, stamps: Vec::new() };
    let _ = input.ends(calendar).ok()?.read(&AtomicU64::new(0), new_part, |part| {
        all.range = all.range.into_iter().chain(part.range).reduce(TimeRange::join);
        all.stamps.extend(part.stamps);
    });
    let (range, mut stamps) = (all.range?, all.stamps);
    stamps.sort_unstable_by_key(|stamp| stamp.zone);
    let range_of = |has_year: bool| {
        let stamps = stamps.iter().filter(|stamp| stamp.has_year == has_year);
        stamps.map(|stamp| TimeRange::at(stamp.time)).reduce(TimeRange::join)
    };
    // Times that are not spelled out are epoch numbers, and so are exact.
    Some(Sample {
        range,
        zone: stamps.get(stamps.len() / 2).map_or(Zone::Offset(0), |stamp| stamp.zone),
        dated: if stamps.is_empty() { Some(range) } else { range_of(true) },
        yearless: range_of(false),
        has_clock_times: stamps.iter().all(|stamp| stamp.has_year || stamp.style == Style::Clock),
    })
}

struct Sampler {
    calendar: Calendar,
    range: Option<TimeRange>,
    stamps: Vec<Stamp>,
}

impl Sampler {
    fn see(&mut self, time: Nanos) {
        self.range = Some(self.range.unwrap_or(TimeRange::at(time)).join(TimeRange::at(time)));
    }
}

impl Sink for Sampler {
    fn record(&mut self, record: &Record<'_>) {
        let Some(time) = record.time else { return };
        self.see(time);
        // The record's own timestamp is the first one in its text that gives its time.
        let raw = record.raw.as_bytes();
        let starts = (0..raw.len().min(SEARCHED_BYTES))
            .filter(|&at| at == 0 || !raw[at - 1].is_ascii_digit());
        let stamps = starts.filter_map(|at| self.calendar.stamp(&raw[at..]));
        let is_clock = |stamp: &Stamp| {
            stamp.style == Style::Clock
                && stamp.time.0.abs_diff(time.0).is_multiple_of(DAY.unsigned_abs())
        };
        let own = stamps
            .clone()
            .find(|stamp| stamp.time == time)
            .or_else(|| stamps.clone().find(is_clock));
        self.stamps.extend(own.map(|stamp| Stamp { time, ..stamp }));
    }

    fn series(&mut self, series: Series) {
        series.points.iter().for_each(|&(time, _)| self.see(time));
    }

    fn problem(&mut self, _: Place, _: &str) {}
}
