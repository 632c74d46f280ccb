//! How a template behaves in time: new, gone, more or less frequent, or in bursts.

use std::ops::Range;

use super::axis::Axis;
use super::stats::{Excess, Ratio};
use super::words::Clock;
use crate::quantile::{median, quantile};
use cairn_core::text;
use cairn_core::time::{Nanos, TimeRange};
use cairn_telemetry::index::{Entries, Entry};

/// A template is new, or gone, if chance would leave so long a silence less often than this.
const CHANCE: f64 = 1e-3;
/// Something must be the first record of the data, and something the last.
const LEAST_CHANCES: f64 = 3.0;
/// A shorter share of the data is too little to know what is normal.
const LEAST_SILENCE: f64 = 0.1;
/// Symptoms often start a little before the time that an alert gives, or soon after it.
const NEAR_ALERT_SECONDS: Range<f64> = -120.0..300.0;
/// A burst has at least this many records,
const BURST_RECORDS: usize = 8;
/// and this many times the template's mean rate.
const BURST_DENSITY: f64 = 50.0;
/// With this many bursts of a like size, bursting is how the template always behaves.
const HABITUAL_BURSTS: usize = 3;
/// In fewer cells than this, a template is occasional rather than steady.
const STEADY_CELLS: f64 = 8.0;
/// Bounds the work on one template. It coarsens the search for bursts, never their edges.
const PROBES: usize = 10_000;
/// Traffic alone often doubles a rate.
const LEAST_FACTOR: f64 = 3.0;
/// Log lines come in clumps, so a change in their rate needs far more than usual significance.
const LEAST_SURPRISE: f64 = 30.0;

/// What a template is judged against.
pub struct Baseline<'a> {
    pub axis: &'a Axis,
    /// When its service wrote anything. Files that cover different times must not look like change.
    pub service: TimeRange,
    /// Where one of the service's files breaks off. Fewer records after that are no change.
    pub cut: Option<Nanos>,
    pub at: Option<Nanos>,
}

impl Baseline<'_> {
    /// Whether `chances` independent records would hardly all have come after `first`.
    pub fn is_late(&self, first: Nanos, trials: usize, severe: bool) -> bool {
        let chances = trials as f64;
        let silence = self.share_before(first);
        let alerted = self.at.is_some_and(|at| {
            NEAR_ALERT_SECONDS.contains(&TimeRange { from: at, to: first }.seconds())
        });
        is_telling(silence, chances) || (severe && alerted && silence >= 2.0 * LEAST_SILENCE)
    }

    /// The time in which the service was heard. One that wrote nothing but a burst is judged
    /// against the whole of the data.
    fn seconds(&self) -> f64 {
        let heard =
            self.axis.seconds_before(self.service.to) - self.axis.seconds_before(self.service.from);
        if heard < 60.0 { self.axis.seconds() } else { heard }
    }

    fn share_before(&self, time: Nanos) -> f64 {
        let since_start =
            |time| self.axis.seconds_before(time) - self.axis.seconds_before(self.service.from);
        since_start(time) / since_start(self.service.to).max(f64::MIN_POSITIVE)
    }
}

fn is_telling(silence: f64, chances: f64) -> bool {
    silence >= LEAST_SILENCE && chances >= LEAST_CHANCES && (1.0 - silence).powf(chances) < CHANCE
}

#[derive(Debug, Default)]
pub struct Activity {
    pub new: Option<Nanos>,
    pub gone: Option<Nanos>,
    pub shift: Option<Shift>,
    /// Largest first.
    pub bursts: Vec<Burst>,
    habitual: bool,
    /// It is written throughout.
    pub steady: bool,
}

/// A lasting change of rate.
#[derive(Debug)]
pub struct Shift {
    pub from: Nanos,
    pub until: Option<Nanos>,
    /// Below 1 for a fall.
    pub factor: f64,
    /// How many records lie outside the busy stretch.
    others: f64,
}

#[derive(Debug, Clone, Copy)]
pub struct Burst {
    pub period: TimeRange,
    pub count: usize,
}

impl Activity {
    /// Judges all of a template's records, and keeps what concerns `period`.
    pub fn of(
        entries: &Entries<'_>,
        severe: bool,
        baseline: &Baseline<'_>,
        period: TimeRange,
    ) -> Self {
        let entries = entries.timed();
        let Some(life) = entries.period() else { return Self::default() };
        let counts = baseline.axis.counts(&entries);
        let occupied = counts.iter().filter(|&&count| count > 0.0).count() as f64;
        // The more densely sampled stretch would look like a burst.
        let mut bursts = if entries.has_mixed_weights() {
            Vec::new()
        } else {
            bursts(&entries, baseline.seconds())
        };
        let habitual = bursts.len() >= HABITUAL_BURSTS && bursts[0].count < 3 * bursts[2].count;
        let in_bursts: usize = bursts.iter().map(|burst| burst.count).sum();
        let shift = (in_bursts * 4 < entries.len())
            .then(|| shift(&entries, &counts, baseline.axis))
            .flatten();
        // One request can write a line many times, but each error deserves to count. Those of a
        // surge or of a habit do not: they say nothing of how often it happens otherwise.
        let chances = match &shift {
            _ if habitual => bursts.len() as f64,
            Some(shift) if severe => shift.others,
            _ if severe => entries.len() as f64,
            _ => occupied,
        };
        let new = Some(life.from).filter(|&first| {
            let rose_from_nothing =
                shift.as_ref().is_some_and(|shift| shift.factor > 1.0 && shift.from <= first);
            rose_from_nothing || baseline.is_late(first, chances as usize, severe && !habitual)
        });
        let read = baseline.cut.map_or(1.0, |cut| baseline.share_before(cut));
        let gone =
            Some(life.to).filter(|&last| is_telling(read - baseline.share_before(last), occupied));
        // A template that came or went has also changed its rate, at the same time.
        let is_news = |shift: &Shift| {
            let apart =
                |time: Nanos| baseline.axis.cell(time).abs_diff(baseline.axis.cell(shift.from)) > 2;
            let is_cut = |cut: Nanos| shift.factor < 1.0 && (cut < shift.from || !apart(cut));
            new.is_none_or(apart) && gone.is_none_or(apart) && !baseline.cut.is_some_and(is_cut)
        };
        let shift = shift.filter(is_news).filter(|shift| {
            shift.from <= period.to && shift.until.is_none_or(|until| until >= period.from)
        });
        bursts.retain(|burst| burst.period.intersection(period).is_some());
        let lived = baseline.axis.seconds_before(life.to) - baseline.axis.seconds_before(life.from);
        let steady = occupied >= STEADY_CELLS && lived >= 0.75 * baseline.axis.seconds();
        Self { new, gone, shift, bursts, habitual, steady }
    }

    pub fn rose(&self) -> bool {
        self.shift.as_ref().is_some_and(|shift| shift.factor > 1.0)
    }

    /// It has a burst, and not as a habit.
    pub fn burst(&self) -> bool {
        !self.bursts.is_empty() && !self.habitual
    }

    pub fn grew(&self) -> bool {
        self.new.is_some() || self.rose() || self.burst()
    }

    /// When it began to stand out.
    pub fn onset(&self) -> Option<Nanos> {
        let burst = self.bursts.first().filter(|_| self.burst()).map(|burst| burst.period.from);
        self.shift.as_ref().map(|shift| shift.from).or(self.new).or(burst)
    }

    pub fn notes(&self, clock: Clock) -> Vec<String> {
        let mut notes = Vec::new();
        notes.extend(self.new.map(|first| format!("NEW since {}", clock.second(first))));
        notes.extend(self.gone.map(|last| format!("GONE after {}", clock.second(last))));
        if let Some(Shift { from, until, factor, .. }) = self.shift {
            let (word, factor) = if factor > 1.0 { ("UP", factor) } else { ("DOWN", 1.0 / factor) };
            notes.push(format!(
                "{word} {}× {}",
                text::number(factor.round()),
                clock.since(from, until)
            ));
        }
        if self.burst() {
            notes.extend(self.bursts.iter().take(2).map(|Burst { period, count }| {
                let (count, length) =
                    (text::count(*count as u64), text::duration(period.seconds()));
                format!("BURST of {count} in {length} at {}", clock.milli(period.from))
            }));
            if self.bursts.len() > 2 {
                notes.push(text::plural(self.bursts.len() as u64 - 2, "smaller burst"));
            }
        } else if !self.bursts.is_empty() {
            let bursts = text::plural(self.bursts.len() as u64, "burst");
            notes.push(format!("recurring, in {bursts} of up to {}", self.bursts[0].count));
        }
        notes
    }
}

fn bursts(entries: &Entries<'_>, seconds: f64) -> Vec<Burst> {
    let time = |position| entries.get(position).and_then(Entry::time).unwrap_or(Nanos(0));
    let period = |first, last| TimeRange { from: time(first), to: time(last) };
    let spacing = seconds / entries.len() as f64 / BURST_DENSITY;
    let window = BURST_RECORDS.max(entries.len() / PROBES);
    let (mut bursts, mut start, mut floor) = (Vec::new(), 0, 0);
    while start + window <= entries.len() {
        let (mut first, mut last) = (start, start + window - 1);
        if period(first, last).seconds() >= spacing * (window - 1) as f64 {
            start += window / 2;
            continue;
        }
        // Grow over pauses that would be ordinary at a burst's least density.
        while first > floor && period(first - 1, first).seconds() < 4.0 * spacing {
            first -= 1;
        }
        while last + 1 < entries.len() && period(last, last + 1).seconds() < 4.0 * spacing {
            last += 1;
        }
        (start, floor) = (last + 1, last + 1);
        // A record of the background may lie just beside the burst; it must not stretch it.
        let quarter = (last - first) / 4;
        let pace =
            period(first + quarter, last - quarter).seconds() / (last - first - 2 * quarter) as f64;
        let is_stray = |from, to| period(from, to).seconds() > (12.0 * pace).max(spacing / 20.0);
        first =
            (first..first + quarter).rfind(|&at| is_stray(at, at + 1)).map_or(first, |at| at + 1);
        last = (last - quarter..last).find(|&at| is_stray(at, at + 1)).unwrap_or(last);
        bursts.push(Burst { period: period(first, last), count: last - first + 1 });
    }
    bursts.sort_by_key(|burst| std::cmp::Reverse(burst.count));
    bursts
}

fn shift(entries: &Entries<'_>, counts: &[f64], axis: &Axis) -> Option<Shift> {
    let cells: Vec<Ratio> = counts.iter().map(|&sum| Ratio { sum, of: 1.0 }).collect();
    let excess = Excess::find(&cells).filter(|excess| excess.outside.sum > 0.0)?;
    let (run, factor) = (excess.cells.clone(), excess.inside.mean() / excess.outside.mean());
    let outside = counts[..run.start].iter().chain(&counts[run.end..]).copied();
    let stands_out = median(counts[run.clone()].iter().copied()) > 2.0 * quantile(outside, 0.9);
    if factor < LEAST_FACTOR || excess.surprise() < LEAST_SURPRISE || !stands_out {
        return None;
    }
    let (until, others) = (axis.end_before(run.end), excess.outside.sum);
    match until {
        Some(from) if run.start == 0 => {
            Some(Shift { from, until: None, factor: 1.0 / factor, others })
        }
        None if run.start == 0 => None,
        _ => Some(Shift { from: onset(entries, &excess, axis)?, until, factor, others }),
    }
}

/// The record, around the run's first cell, from which the count climbs at the higher rate.
fn onset(entries: &Entries<'_>, excess: &Excess, axis: &Axis) -> Option<Nanos> {
    let starts = axis.starts();
    let to = starts.get(excess.cells.start + 1).map_or(TimeRange::ALL.to, |&start| start);
    let near = entries.within(TimeRange { from: starts[excess.cells.start.saturating_sub(1)], to });
    let rate =
        excess.inside.mean().midpoint(excess.outside.mean()) * starts.len() as f64 / axis.seconds();
    let step = near.len() / PROBES + 1;
    let times =
        near.enumerate().step_by(step).filter_map(|(seen, entry)| Some((seen, entry.time()?)));
    let lead = |&(seen, time): &(usize, Nanos)| seen as f64 - rate * axis.seconds_before(time);
    times.min_by(|a, b| lead(a).total_cmp(&lead(b))).map(|(_, time)| time)
}
