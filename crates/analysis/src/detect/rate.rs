//! Events that come far more often than before, or stop coming.

use std::ops::Range;

use cairn_core::time::{Interval, Nanos, TimeRange};
use cairn_telemetry::index::Activity;

use super::Timeline;
use super::significance::{clustering, dense_runs};
use crate::thresholds::{COUNT, MANY, MODERATE, NOVELTY, RESOLUTION, SILENCE_FACTOR, STRONG};
use crate::thresholds::{DISTINCT_FACTOR, MOMENT, SPIKE_DENSITY, SPIKE_EVENTS};

#[derive(Debug, Clone)]
pub struct Burst {
    /// The positions of its events.
    pub run: Range<usize>,
    pub interval: Interval,
    pub significance: f64,
    /// The most events that an equally long time of the baseline held, or would at its mean rate.
    /// Some errors come in bursts all day, so the mean alone is not enough.
    pub usual: f64,
    /// The recorded seconds before it.
    pub baseline_seconds: f64,
    /// The factor by which the work that could have produced its events grew.
    load_growth: f64,
}

impl Burst {
    /// From 0 to 1: how much it matters if the events are errors.
    pub fn effect(&self, timeline: &Timeline) -> f64 {
        let count = self.run.len() as f64;
        let many = COUNT.of(count);
        // Any number of lines in one moment are still one event.
        let brief = if self.interval.range.seconds() < RESOLUTION { MODERATE } else { STRONG };
        timeline.persistence(self.interval).max(brief * many)
            * f64::midpoint(many, 1.0)
            * NOVELTY.of(1.0 - self.usual * self.load_growth / count)
    }
}

/// The best burst among events at `times`, in order, whose writer has been observed from `since`.
/// `work` counts what that writer did in a range: errors that keep their share of it through a daily
/// peak are no burst.
pub fn burst(
    timeline: &Timeline,
    since: Nanos,
    times: &[Nanos],
    work: impl Fn(TimeRange) -> usize,
) -> Option<Burst> {
    let coverage = &timeline.coverage;
    let elapsed = |time: Nanos| coverage.elapsed(time) - coverage.elapsed(since);
    let positions: Vec<_> = times.iter().map(|&time| elapsed(time)).collect();
    let separated: Vec<_> = times.iter().map(|&t| elapsed(t) + coverage.barrier(t)).collect();
    let total = elapsed(TimeRange::ALL.to).max(RESOLUTION);
    let rates = [0.2, 1.1, 2.0, 8.0].map(|factor| factor * times.len() as f64 / total);

    let runs = rates.into_iter().flat_map(|rate| dense_runs(&separated, rate));
    // The longest runs and the latest bound the work for a line that comes in thousands of bursts.
    let mut runs: Vec<_> = runs.collect();
    let rank = |run: &Range<usize>| std::cmp::Reverse((run.len(), run.start));
    if runs.len() > MANY {
        runs.select_nth_unstable_by_key(MANY, rank);
        runs.truncate(MANY);
    }
    runs.sort_by_key(rank);
    let bursts = runs.into_iter().filter_map(|run| {
        let seconds = (positions[run.end - 1] - positions[run.start]).max(RESOLUTION);
        let baseline_seconds = positions[run.start].min(elapsed(timeline.baseline_end()));
        let before = positions.partition_point(|&position| position < baseline_seconds);
        let range = TimeRange { from: times[run.start], to: times[run.end - 1] };
        let load_growth = match work(TimeRange { from: since, to: range.from }) {
            0 => 1.0,
            usual => {
                (work(range) as f64 / seconds / (usual as f64 / positions[run.start])).max(1.0)
            }
        };
        let part = seconds * load_growth / (seconds * load_growth + baseline_seconds);
        let significance = clustering(run.len(), before, part) - (total / seconds).log10();
        let interval = timeline.interval(range, run.len());
        let burst =
            Burst { run, interval, significance, usual: 0.0, baseline_seconds, load_growth };
        (baseline_seconds > RESOLUTION).then_some((burst, before, seconds))
    });
    let merit = |burst: &Burst| burst.significance.max(0.1) * timeline.timeliness(burst.interval);
    let (burst, before, seconds) = bursts.max_by(|a, b| merit(&a.0).total_cmp(&merit(&b.0)))?;

    let (baseline, mut end) = (&positions[..before], 0);
    let within = |(start, from): (usize, &f64)| {
        end += baseline[end..].iter().take_while(|&&position| position <= from + seconds).count();
        end - start
    };
    let busiest = baseline.iter().enumerate().map(within).max().unwrap_or(0) as f64;
    Some(Burst { usual: busiest.max(before as f64 * seconds / burst.baseline_seconds), ..burst })
}

/// The moments at which events at `times`, in order, came at many times their mean rate.
pub fn spikes(timeline: &Timeline, times: &[Nanos]) -> Vec<TimeRange> {
    let mean = times.len() as f64 / timeline.coverage.seconds().max(MOMENT);
    let positions: Vec<_> = times.iter().map(|&time| timeline.coverage.elapsed(time)).collect();
    // Where a clock keeps whole seconds, all the events of each second share one instant.
    let fewest = SPIKE_EVENTS.max(DISTINCT_FACTOR * mean * MOMENT);
    let runs = dense_runs(&positions, SPIKE_DENSITY * mean).into_iter();
    let runs = runs.filter(|run| run.len() as f64 >= fewest);
    runs.map(|run| TimeRange { from: times[run.start], to: times[run.end - 1] }).collect()
}

/// A time without any event, where events used to come regularly.
#[derive(Debug, Clone, Copy)]
pub struct Pause {
    pub interval: Interval,
    pub seconds: f64,
    pub longest_before: f64,
}

/// The timeliest pause among events at `times`, in order.
pub fn pause(timeline: &Timeline, times: &[Nanos]) -> Option<Pause> {
    let mut pauses = Pauses::new(timeline);
    times.iter().for_each(|&time| pauses.add(time));
    pauses.timeliest()
}

/// Finds the pauses among events that are given in order.
pub struct Pauses<'t> {
    timeline: &'t Timeline,
    /// At least so many events have been given.
    events: usize,
    /// The last of them, with the recorded seconds before it.
    last: Option<(Nanos, f64)>,
    longest: f64,
    found: Vec<Pause>,
}

impl<'t> Pauses<'t> {
    pub fn new(timeline: &'t Timeline) -> Self {
        Self { timeline, events: 0, last: None, longest: 0.0, found: Vec::new() }
    }

    fn add(&mut self, time: Nanos) {
        let elapsed = self.timeline.coverage.elapsed(time);
        if let Some((from, before)) = self.last.replace((time, elapsed)) {
            let (seconds, range) = (elapsed - before, TimeRange { from, to: time });
            if self.stands_out(seconds) && self.events > MANY {
                let interval = Interval { range, ongoing: false };
                self.found.push(Pause { interval, seconds, longest_before: self.longest });
            }
            self.longest = self.longest.max(seconds);
        }
        self.events += 1;
    }

    /// Adds the events of one segment. Their `times` are asked for only if they may hold a pause.
    pub fn add_all(&mut self, events: Activity, times: impl FnOnce(TimeRange) -> Vec<Nanos>) {
        let (period, coverage) = (events.period(), &self.timeline.coverage);
        let has_no_hole =
            coverage.range_at(period.from).is_some_and(|range| range.contains(period.to));
        if has_no_hole && self.events > MANY && !self.stands_out(events.longest_gap()) {
            self.add(period.from);
            self.longest = self.longest.max(events.longest_gap());
            self.last = Some((period.to, coverage.elapsed(period.to)));
        } else {
            times(period).into_iter().for_each(|time| self.add(time));
        }
    }

    fn stands_out(&self, seconds: f64) -> bool {
        seconds >= (SILENCE_FACTOR * self.longest).max(2.0 * RESOLUTION)
    }

    pub fn timeliest(mut self) -> Option<Pause> {
        let end = self.timeline.coverage.ranges().next_back()?.to;
        self.add(end);
        self.found
            .iter_mut()
            .for_each(|pause| pause.interval.ongoing = pause.interval.range.to == end);
        let timeliness = |pause: &Pause| self.timeline.timeliness(pause.interval);
        self.found.iter().copied().max_by(|a, b| timeliness(a).total_cmp(&timeliness(b)))
    }
}

#[cfg(test)]
mod tests {
    use super::super::timeline::tests::{second, timeline};
    use super::*;

    fn effect(since: i64, seconds: impl Iterator<Item = i64>) -> f64 {
        let (timeline, times) = (timeline(&[(0, 1200)], None), Vec::from_iter(seconds.map(second)));
        burst(&timeline, second(since), &times, |_| 0).map_or(0.0, |burst| burst.effect(&timeline))
    }

    #[test]
    fn errors_that_begin_midway_are_a_burst_unless_their_file_begins_there() {
        assert_eq!(effect(0, (800..1200).step_by(5)), 1.0);
        assert_eq!(effect(798, (800..1200).step_by(5)), 0.0);
    }

    #[test]
    fn steady_errors_and_errors_that_stop_are_no_burst() {
        assert_eq!([effect(0, (0..1200).step_by(5)), effect(0, (0..600).step_by(5))], [0.0; 2]);
    }

    #[test]
    fn a_pause_is_measured_against_the_longest_before_it() {
        let found = |step, end| {
            let times: Vec<_> = (0..end).step_by(step).map(second).collect();
            pause(&timeline(&[(0, 1200)], None), &times).map(|pause| pause.seconds.round())
        };
        assert_eq!([found(5, 1101), found(30, 1101)], [Some(100.0), None]);
    }
}
