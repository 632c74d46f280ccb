//! Cuts time into equal cells, leaving out the stretches for which nothing was exported.

use cairn_core::text;
use cairn_core::time::{Nanos, TimeRange};
use cairn_telemetry::index::{Index, Template};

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

    /// How many of a template's records in the sources fall into each cell.
    pub fn counts(&self, index: &Index, template: &Template) -> Vec<f64> {
        let Some(whole) = self.stretches.iter().copied().reduce(TimeRange::join) else {
            return vec![0.0; self.starts.len()];
        };
        // An axis of one instant has its records in the last cell.
        let ends = self.starts.iter().skip(1).map(|next| Nanos(next.0 - 1)).chain([whole.to]);
        let cells = self.starts.iter().zip(ends).map(|(&from, to)| TimeRange { from, to });
        let entries = index.entries(template.id);
        let count = |cell| match index.is_partial() {
            true => index.count(&[template], cell).value,
            false => entries.within(cell).len() as f64,
        };
        cells.map(count).collect()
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
