//! The metrics `log_lines` and `log_errors`: the counts of a survey by service and over time.

use std::collections::BTreeMap;

use super::Group;
use super::survey::{BUCKETS, Part};
use crate::fetch_result::FetchResult;
use crate::seconds::WholeSeconds;
use crate::series::Series;
use cairn_core::time::TimeRange;
use cairn_telemetry::index::Histogram;

pub struct Volumes {
    empty: Histogram,
    /// By metric and service. It is none once some lines were not counted over time.
    counts: Option<BTreeMap<(&'static str, String), Histogram>>,
}

impl Volumes {
    pub fn new(range: TimeRange) -> Self {
        Self { empty: Histogram::new(range, BUCKETS), counts: Some(BTreeMap::new()) }
    }

    pub fn add(&mut self, group: &Group, part: &Part) {
        let points: Vec<_> = match part {
            Part::Whole(page) => page.lines.iter().map(|line| (line.second, 1)).collect(),
            Part::Counted(_, counts, _) => {
                counts.buckets().map(|(bucket, count)| (bucket.start_second(), count)).collect()
            }
            Part::Estimated(..) => return self.counts = None,
        };
        let Some(all) = &mut self.counts else { return };
        for name in ["log_lines"].into_iter().chain(group.holds_errors().then_some("log_errors")) {
            let key = (name, group.service.clone().unwrap_or_default());
            let counts = all.entry(key).or_insert_with(|| self.empty.clone());
            points.iter().for_each(|&(second, count)| counts.add(second, count));
        }
    }

    /// Each point is of whole buckets, so a partial step at either end is left out.
    pub fn write(self, result: &mut FetchResult) -> std::io::Result<()> {
        let (range, bucket) = (self.empty.range(), self.empty.step());
        let step = (range.step() + bucket - 1) / bucket * bucket;
        let Some(range) = range.whole_steps(step) else { return Ok(()) };
        for ((name, service), counts) in self.counts.into_iter().flatten() {
            let points = counts.buckets().map(|(bucket, n)| (bucket.end_second(), n as f64));
            result.write("counts", &Series::counts(name, service, range, step, points))?;
        }
        Ok(())
    }
}
