//! Finds the holes in an export, so that a gap in the data is not taken for silence.

use super::{Index, Metric};
use cairn_core::facts::Signal;
use cairn_core::time::{Nanos, TimeRange};

/// A hole is this many times as long as the mean time between the other records.
const LEAST_SPACINGS: f64 = 100.0;
/// And at least this share of the rest of the time.
const LEAST_SHARE: f64 = 0.25;
const MOST_HOLES: usize = 4;

impl Index {
    pub(super) fn find_recorded(&mut self) {
        for (number, signal) in [Signal::Logs, Signal::Traces].into_iter().enumerate() {
            let minutes = self.segments.iter().flat_map(|segment| &segment.rollups.minutes[number]);
            let minutes = minutes.map(|&(from, to)| TimeRange { from: Nanos(from), to: Nanos(to) });
            let timed = self.templates_of(signal, None).map(|it| self.entries(it.id).timed().len());
            self.recorded[signal as usize] = stretches(&Vec::from_iter(minutes), timed.sum());
        }
        let events =
            self.templates_of(Signal::Events, None).filter_map(|t| self.entries(t.id).period());
        self.recorded[Signal::Events as usize] =
            events.reduce(TimeRange::join).into_iter().collect();
        let metrics = self.metrics.iter().filter_map(Metric::period);
        self.recorded[Signal::Metrics as usize] =
            metrics.reduce(TimeRange::join).into_iter().collect();
    }
}

/// `minutes` run from the first to the last record in each. No shorter silence is a hole.
fn stretches(minutes: &[TimeRange], records: usize) -> Vec<TimeRange> {
    let Some(whole) = minutes.iter().copied().reduce(TimeRange::join) else { return Vec::new() };
    let mut silences: Vec<TimeRange> =
        minutes.windows(2).map(|pair| TimeRange { from: pair[0].to, to: pair[1].from }).collect();
    silences.sort_by(|a, b| b.seconds().total_cmp(&a.seconds()));
    let are_holes = |count: &usize| {
        let rest =
            whole.seconds() - silences[..*count].iter().map(|hole| hole.seconds()).sum::<f64>();
        let least = (rest * LEAST_SHARE).max(rest / records as f64 * LEAST_SPACINGS).max(60.0);
        // In a log of only a few bursts, the silences are real and no holes in the export.
        rest >= 30.0 && silences[count - 1].seconds() > least
    };
    let holes = (1..=MOST_HOLES.min(silences.len())).rfind(are_holes).unwrap_or(0);
    silences.truncate(holes);
    silences.sort_by_key(|hole| hole.from);
    let starts = std::iter::once(whole.from).chain(silences.iter().map(|hole| hole.to));
    let ends = silences.iter().map(|hole| hole.from).chain([whole.to]);
    starts.zip(ends).map(|(from, to)| TimeRange { from, to }).collect()
}
