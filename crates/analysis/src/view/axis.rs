//! Cuts time into equal cells, leaving out the stretches for which nothing was exported.

use cairn_core::text;
use cairn_core::time::{Nanos, TimeRange};
use cairn_telemetry::index::Entries;

/// A sparkline costs about a token a bar.
pub const BARS: usize = 8;

pub struct Axis {
    stretches: Vec<TimeRange>,
    /// The start of each cell.
    starts: Vec<Nanos>,
}

impl Axis {
    /// An axis over the part of `recorded` that lies in `period`.
    pub fn new(recorded: &[TimeRange], period: TimeRange, cells: usize) -> Self {
        let stretches: Vec<TimeRange> =
            recorded.iter().filter_map(|part| part.intersection(period)).collect();
        let mut axis = Self { stretches, starts: Vec::new() };
        axis.starts = (0..cells).map(|cell| axis.time(cell as f64 / cells as f64)).collect();
        axis
    }

    /// The recorded time.
    pub fn seconds(&self) -> f64 {
        self.stretches.iter().map(|stretch| stretch.seconds()).sum()
    }

    /// The recorded time before an instant.
    pub fn seconds_before(&self, time: Nanos) -> f64 {
        let before = TimeRange { to: time, ..TimeRange::ALL };
        self.stretches
            .iter()
            .filter_map(|stretch| stretch.intersection(before))
            .map(TimeRange::seconds)
            .sum()
    }

    pub fn cell(&self, time: Nanos) -> usize {
        self.starts.partition_point(|&start| start <= time).saturating_sub(1)
    }

    pub fn starts(&self) -> &[Nanos] {
        &self.starts
    }

    /// How many of the records fall into each cell. Records that were sampled at different rates are
    /// scaled to the sparsest one, `Entries::max_weight`.
    pub fn counts(&self, entries: &Entries<'_>) -> Vec<f64> {
        let sparsest = entries.max_weight();
        let whole = self.stretches.iter().copied().reduce(TimeRange::join);
        let entries = entries.timed().within(whole.unwrap_or(TimeRange::ALL));
        let mut counts = vec![0.0; self.starts.len()];
        if entries.len() <= counts.len() || sparsest > 1.0 {
            entries
                .filter_map(|entry| Some((entry.time()?, entry.weight())))
                .for_each(|(time, weight)| counts[self.cell(time)] += weight / sparsest);
            return counts;
        }
        let mut later = 0;
        for (count, &from) in counts.iter_mut().zip(&self.starts).rev() {
            let from_here = entries.since(from).len();
            (*count, later) = ((from_here - later) as f64, from_here);
        }
        counts
    }

    /// The instant before which `share` of the recorded time lies.
    fn time(&self, share: f64) -> Nanos {
        let mut left = self.seconds() * share;
        for stretch in &self.stretches {
            if left <= stretch.seconds() {
                return Nanos(stretch.from.0.saturating_add((left * 1e9) as i64));
            }
            left -= stretch.seconds();
        }
        self.stretches.last().map_or(Nanos(0), |stretch| stretch.to)
    }
}

/// Bars from zero to the greatest value. Only zero, or less, gets the lowest bar.
pub fn sparkline(values: &[f64]) -> String {
    let greatest = values.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
    values
        .iter()
        .map(|value| text::BARS[((value / greatest * 7.0).ceil() as usize).min(7)])
        .collect()
}
