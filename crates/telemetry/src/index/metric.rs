//! Metric series, whole and in time order.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::ServiceId;
use crate::read::structured;
use crate::record::{Declared, Series, Subject};
use cairn_core::time::{Nanos, TimeRange};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Metric {
    pub name: String,
    pub service: ServiceId,
    /// Sorted by name.
    pub labels: Vec<(String, String)>,
    /// It was a counter, and the points are its growth per second.
    pub rate: bool,
    /// Finite, in time order, and never empty.
    #[serde(with = "crate::record::points")]
    pub points: Vec<(Nanos, f64)>,
}

impl Metric {
    pub fn within(&self, period: TimeRange) -> &[(Nanos, f64)] {
        let start = self.points.partition_point(|point| point.0 < period.from);
        let points = &self.points[start..];
        &points[..points.partition_point(|point| point.0 <= period.to)]
    }

    pub fn period(&self) -> Option<TimeRange> {
        Some(TimeRange { from: self.points.first()?.0, to: self.points.last()?.0 })
    }
}

/// A series takes most of a kilobyte, and a whole cluster's scrape has about 50,000.
pub const MOST_SERIES: usize = 100_000;
/// A counter that falls below this share of its value has been reset.
const RESET_SHARE: f64 = 0.25;

type Labels = Vec<(String, String)>;

/// Gathers series, which may arrive in parts, in any order and more than once.
#[derive(Default, Serialize, Deserialize)]
pub struct SeriesCollector {
    /// With the position of the file in which each was first seen.
    series: Vec<(Series, usize)>,
    /// By name, subject and labels, and by the file too where it has to supply one of those.
    positions: HashMap<(String, Subject, Labels, Option<usize>), usize>,
    /// Some series found no room.
    pub overflowed: bool,
}

impl SeriesCollector {
    pub fn add(&mut self, mut series: Series, file: usize) {
        series.points.retain(|point| point.1.is_finite());
        let Series { name, subject, labels, .. } = &series;
        let needs_file = name.is_empty() || matches!(subject, Subject::Unknown | Subject::InName);
        let key = (name.clone(), subject.clone(), labels.clone(), needs_file.then_some(file));
        if let Some(&position) = self.positions.get(&key) {
            let known = &mut self.series[position].0;
            known.declared = series.declared.max(known.declared);
            known.points.append(&mut series.points);
        } else if self.series.len() < MOST_SERIES {
            self.positions.insert(key, self.series.len());
            self.series.push((series, file));
        } else {
            self.overflowed = true;
        }
    }

    pub fn merge(&mut self, of_file: Self, file: usize) {
        self.overflowed |= of_file.overflowed;
        of_file.series.into_iter().for_each(|(series, _)| self.add(series, file));
    }

    pub fn into_series(self) -> Vec<(Series, usize)> {
        self.series
    }
}

/// Joins the series that turned out to be one, and turns counters into rates.
pub fn metrics(series: impl Iterator<Item = (Series, ServiceId)>) -> Vec<Metric> {
    let mut joined = BTreeMap::<_, (Declared, Vec<(Nanos, f64)>)>::new();
    for (mut series, service) in series {
        let (declared, points) = joined.entry((series.name, service, series.labels)).or_default();
        *declared = series.declared.max(*declared);
        points.append(&mut series.points);
    }
    let mut steps = BTreeMap::<String, Steps>::new();
    for ((name, ..), (_, points)) in &mut joined {
        points.sort_by_key(|point| point.0);
        points.dedup_by_key(|point| point.0);
        steps.entry(name.clone()).or_default().add(points);
    }
    let metrics = joined.into_iter().filter_map(|((name, service, labels), (declared, points))| {
        let is_counter = match declared {
            Declared::Nothing => steps.get(&name).is_some_and(|steps| steps.count_up(&name)),
            declared => declared == Declared::Counter,
        };
        let rate = is_counter && points.len() > 1;
        let points = if rate { rates(&points) } else { points };
        (!points.is_empty()).then_some(Metric { name, service, labels, rate, points })
    });
    metrics.collect()
}

/// How the series of one name move from point to point. They are judged together, so that
/// a counter that did not grow is still shown as a rate like the others.
#[derive(Default)]
struct Steps {
    all: usize,
    ups: usize,
    falls: usize,
    /// The falls that are too shallow for a reset.
    dips: usize,
}

impl Steps {
    fn add(&mut self, points: &[(Nanos, f64)]) {
        for pair in points.windows(2) {
            let (before, after) = (pair[0].1, pair[1].1);
            self.all += 1;
            self.ups += usize::from(after > before);
            self.falls += usize::from(after < before);
            self.dips += usize::from(after < before && after > before * RESET_SHARE);
        }
    }

    /// A reply to a range query does not say what is a counter. Its name and its points must agree,
    /// because `thread_count` and `memory_total` are gauges.
    fn count_up(&self, name: &str) -> bool {
        if structured::is_counter(name) {
            self.ups > 3 * self.dips
        } else {
            name.ends_with("_count") && self.ups > 10 * self.falls && self.ups * 2 > self.all
        }
    }
}

/// After a reset, a counter has grown by its whole value.
fn rates(points: &[(Nanos, f64)]) -> Vec<(Nanos, f64)> {
    let rate = |pair: &[(Nanos, f64)]| {
        let ((from, before), (to, after)) = (pair[0], pair[1]);
        (
            to,
            if after >= before { after - before } else { after } / TimeRange { from, to }.seconds(),
        )
    };
    points.windows(2).map(rate).filter(|point| point.1.is_finite()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn values(name: &str, parts: &[&[(i64, f64)]]) -> Vec<f64> {
        let mut collector = SeriesCollector::default();
        for part in parts {
            let points = part.iter().map(|&(second, value)| (Nanos(second * 1_000_000_000), value));
            collector.add(
                Series { name: name.into(), points: points.collect(), ..Series::default() },
                0,
            );
        }
        let series = collector.into_series().into_iter();
        metrics(series.map(|(series, _)| (series, ServiceId(0))))[0]
            .points
            .iter()
            .map(|point| point.1)
            .collect()
    }

    #[test]
    fn a_counter_in_parts_becomes_a_rate_across_its_reset() {
        let parts: [&[_]; 2] =
            [&[(30, 90.0), (40, 5.0), (50, 25.0)], &[(0, 0.0), (10, 10.0), (20, 40.0), (30, 90.0)]];
        assert_eq!(values("requests_total", &parts), [1.0, 3.0, 5.0, 0.5, 2.0]);
    }

    #[test]
    fn a_gauge_with_a_counters_name_keeps_its_level() {
        assert_eq!(
            values("thread_count", &[&[(0, 8.0), (1, 8.0), (2, 9.0), (3, f64::NAN)]]),
            [8.0, 8.0, 9.0]
        );
        assert_eq!(values("memory_total", &[&[(0, 8.0), (1, 8.0), (2, 4.0)]]), [8.0, 8.0, 4.0]);
    }

    #[test]
    fn a_declared_type_is_believed_and_series_of_one_name_are_judged_together() {
        let are_rates = |declared| -> Vec<bool> {
            let series = [(0, 2.0), (1, 3.0)].map(|(service, last)| {
                let points = vec![(Nanos(0), 2.0), (Nanos(1), last)];
                let series =
                    Series { name: "restarts_total".into(), declared, points, ..Series::default() };
                (series, ServiceId(service))
            });
            metrics(series.into_iter()).iter().map(|metric| metric.rate).collect()
        };
        assert_eq!([Declared::Nothing, Declared::Gauge].map(are_rates), [[true; 2], [false; 2]]);
    }
}
