//! How a template behaves in time: new, gone, more or less frequent, or in bursts.

use super::scope::{Scope, concerns};
use super::words::Clock;
use crate::detect::{self, Coverage, Timeline, is_significant};
use crate::thresholds::{DISTINCT_FACTOR, FEW, LEAST_BASELINE, RESOLUTION};
use cairn_core::text;
use cairn_core::time::{Interval, Nanos, TimeRange};
use cairn_telemetry::index::{Entries, Index, Template};

/// Of a template with more records, every nth is tested. Counts are still of all.
const MOST_TESTED: usize = 10_000;
const MOST_SEVERE_TESTED: usize = 50_000;
/// A steady template is written at this many moments, over this share of its service's time.
const STEADY_MOMENTS: usize = 8;
const STEADY_SHARE: f64 = 0.75;

/// The time in which a service was recorded, so that a file that starts late shows no change.
pub struct Baseline {
    timeline: Timeline,
    /// Where one of its files breaks off. Fewer records after that are no change.
    cut: Option<Nanos>,
    /// Its last record, if those of other services go on for long after it.
    silent_after: Option<Nanos>,
}

impl Baseline {
    /// `extent` runs from the first record of the template's service to its last.
    pub fn new(scope: &Scope<'_>, template: &Template, extent: TimeRange) -> Self {
        let recorded = scope.index.recorded(template.signal).iter();
        let coverage = Coverage::joining(recorded.filter_map(|r| r.intersection(extent)).collect());
        let cut = scope.index.unread(template.service).map(|unread| unread.from).min();
        let all = Coverage::joining(scope.index.recorded(template.signal).to_vec());
        let is_early = |last: &Nanos| all.elapsed(*last) < STEADY_SHARE * all.seconds();
        let silent_after = Some(extent.to).filter(is_early).filter(|_| cut.is_none());
        Self { timeline: Timeline { coverage, ..scope.timeline() }, cut, silent_after }
    }

    /// Whether so many independent `trials` would hardly all have come after `first` by chance. A
    /// severe record needs no such proof if it begins at the time of the question.
    pub fn is_late(&self, first: Nanos, trials: usize, severe: bool) -> bool {
        let silence = self.share_before(first);
        let is_unlikely =
            trials >= FEW && is_significant(detect::clustering(trials, 0, 1.0 - silence));
        silence >= LEAST_BASELINE
            && (is_unlikely || (severe && self.timeline.begins_as_told(TimeRange::at(first))))
    }

    fn share_before(&self, time: Nanos) -> f64 {
        self.timeline.coverage.elapsed(time)
            / self.timeline.coverage.seconds().max(f64::MIN_POSITIVE)
    }
}

#[derive(Debug, Default)]
pub struct Activity {
    pub new: Option<Nanos>,
    pub gone: Option<Nanos>,
    pub shift: Option<RateChange>,
    /// Each with its number of records, largest first.
    bursts: Vec<(TimeRange, usize)>,
    /// It always comes in bursts, as the lines of a scheduled job do.
    recurring: bool,
    /// It is written throughout.
    pub steady: bool,
    /// After this, its service wrote nothing. It may have died, or its export may end there.
    pub silent_after: Option<Nanos>,
}

/// A lasting change of rate.
#[derive(Debug)]
pub struct RateChange {
    interval: Interval,
    /// Below 1 for a fall.
    factor: f64,
}

impl Activity {
    /// Judges all of a template's records, and keeps what concerns `period`.
    pub fn of(
        index: &Index,
        template: &Template,
        severe: bool,
        baseline: &Baseline,
        period: TimeRange,
    ) -> Self {
        let (entries, timeline) = (index.entries(template.id).timed(), &baseline.timeline);
        let Some(extent) = entries.period() else { return Self::default() };
        let most = if severe { MOST_SEVERE_TESTED } else { MOST_TESTED };
        let (times, extent) = match index.counted_times(template, most) {
            Some(counted) => (counted.times, index.extent(template).unwrap_or(extent)),
            None => (evenly_sampled(&entries, most), extent),
        };
        let count = |range| index.count(&[template], range).value as usize;
        let moment = |time: &Nanos| (time.0 as f64 / 1e9 / RESOLUTION) as i64;
        let moments = times.chunk_by(|a, b| moment(a) == moment(b)).count();
        let spikes = detect::spikes(timeline, &times).into_iter();
        let mut bursts: Vec<_> = spikes.map(|range| (range, count(range))).collect();
        bursts.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
        let recurring = matches!(bursts[..], [first, _, third, ..] if first.1 < FEW * third.1);
        let in_bursts: usize = bursts.iter().map(|burst| burst.1).sum();
        let shift = (in_bursts * 4 < count(extent))
            .then(|| {
                rise(timeline, &times)
                    .or_else(|| fall(timeline, &times).filter(|_| baseline.cut.is_none()))
            })
            .flatten();
        // One request can write a line many times, but each error counts, up to a surge.
        let trials = match &shift {
            _ if recurring => bursts.len(),
            Some(shift) => times.partition_point(|&time| time < shift.interval.range.from),
            None if severe => entries.len(),
            None => moments,
        };
        let new = Some(extent.from)
            .filter(|&first| baseline.is_late(first, trials, severe && !recurring));
        let read = baseline.cut.map_or(1.0, |cut| baseline.share_before(cut));
        let gone = detect::pause(timeline, &times).filter(|pause| pause.interval.ongoing);
        let gone = gone
            .map(|_| extent.to)
            .filter(|&last| read - baseline.share_before(last) >= LEAST_BASELINE);
        bursts.retain(|burst| burst.0.overlaps(period));
        let covered = baseline.share_before(extent.to) - baseline.share_before(extent.from);
        Self {
            new,
            gone,
            shift: shift.filter(|shift| concerns(shift.interval, period)),
            bursts,
            recurring,
            steady: moments >= STEADY_MOMENTS && covered >= STEADY_SHARE,
            silent_after: baseline.silent_after,
        }
    }

    pub fn rose(&self) -> bool {
        self.shift.as_ref().is_some_and(|shift| shift.factor > 1.0)
    }

    /// It has a burst, and does not always come in bursts.
    pub fn burst(&self) -> bool {
        !self.bursts.is_empty() && !self.recurring
    }

    pub fn grew(&self) -> bool {
        self.new.is_some() || self.rose() || self.burst()
    }

    /// When it began to stand out.
    pub fn onset(&self) -> Option<Nanos> {
        let burst = self.bursts.first().filter(|_| self.burst()).map(|burst| burst.0.from);
        self.shift.as_ref().map(|shift| shift.interval.range.from).or(self.new).or(burst)
    }

    pub fn notes(&self, clock: Clock) -> Vec<String> {
        let mut notes = Vec::new();
        notes.extend(self.new.map(|first| format!("NEW since {}", clock.second(first))));
        notes.extend(self.gone.map(|last| format!("GONE after {}", clock.second(last))));
        if let Some(RateChange { interval, factor }) = self.shift {
            let (word, factor) = if factor > 1.0 { ("UP", factor) } else { ("DOWN", 1.0 / factor) };
            notes.push(format!(
                "{word} {}× {}",
                text::number(factor.round()),
                clock.interval(interval)
            ));
        }
        if self.burst() {
            notes.extend(self.bursts.iter().take(2).map(|&(range, count)| {
                let (count, length) = (text::count(count as u64), text::duration(range.seconds()));
                format!("BURST of {count} in {length} at {}", clock.milli(range.from))
            }));
            if self.bursts.len() > 2 {
                notes.push(text::plural(self.bursts.len() as u64 - 2, "smaller burst"));
            }
        } else if let Some((_, largest)) = self.bursts.first() {
            let bursts = text::plural(self.bursts.len() as u64, "burst");
            notes.push(format!("recurring, in {bursts} of up to {largest}"));
        }
        notes
    }
}

/// The times of the records at one sampling rate, since a denser sample would look like a burst.
fn evenly_sampled(entries: &Entries<'_>, most: usize) -> Vec<Nanos> {
    let step = entries.max_weight() * entries.len().div_ceil(most) as f64;
    if entries.max_weight() == 1.0 {
        return entries.times().step_by((step as usize).max(1)).collect();
    }
    let mut due = 0.0;
    let kept = entries.weighted_times().filter(|(_, weight)| {
        let is_due = due <= 0.0;
        due += if is_due { step } else { 0.0 } - weight;
        is_due
    });
    kept.map(|(time, _)| time).collect()
}

/// A stretch with far more records than any earlier one. After none at all, it is new instead.
fn rise(timeline: &Timeline, times: &[Nanos]) -> Option<RateChange> {
    let burst = detect::burst(timeline, TimeRange::ALL.from, times, |_| 0)?;
    let (count, range) = (burst.run.len() as f64, burst.interval.range);
    let earlier_rate = burst.run.start as f64 / timeline.coverage.elapsed(range.from);
    let is_change = is_significant(burst.significance)
        && burst.run.start > 0
        && range.seconds() > RESOLUTION
        && count >= DISTINCT_FACTOR * burst.usual;
    let factor = count / range.seconds() / earlier_rate;
    (is_change && factor >= DISTINCT_FACTOR)
        .then_some(RateChange { interval: burst.interval, factor })
}

/// A lasting fall is a lasting rise with time reversed.
fn fall(timeline: &Timeline, times: &[Nanos]) -> Option<RateChange> {
    let reverse = |time: Nanos| Nanos(time.0.saturating_neg());
    let reverse_range = |TimeRange { from, to }| TimeRange { from: reverse(to), to: reverse(from) };
    let coverage = Coverage::joining(timeline.coverage.ranges().map(reverse_range).collect());
    let reversed: Vec<Nanos> = times.iter().rev().copied().map(reverse).collect();
    let rise =
        rise(&Timeline { coverage, at: None }, &reversed).filter(|rise| rise.interval.ongoing)?;
    let range = TimeRange { from: reverse(rise.interval.range.from), to: *times.last()? };
    Some(RateChange { interval: Interval { range, ongoing: true }, factor: 1.0 / rise.factor })
}
