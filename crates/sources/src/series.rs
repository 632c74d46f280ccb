//! The replies of Prometheus's API, which are also the form in which every source's metrics are kept.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::seconds::WholeSeconds;
use cairn_core::time::TimeRange;

/// The envelope of a query's reply, which Loki uses too.
#[derive(Deserialize)]
pub struct Reply<T> {
    pub data: Data<T>,
    #[serde(default)]
    pub warnings: Vec<String>,
    /// How a VictoriaMetrics cluster says that a node did not answer.
    #[serde(default, rename = "isPartial")]
    pub is_partial: bool,
}

#[derive(Deserialize)]
pub struct Data<T> {
    pub result: Vec<T>,
}

impl Reply<Series> {
    /// Adds the reply to the same query for a later time.
    pub fn append(&mut self, later: Self) {
        let known = std::mem::take(&mut self.data.result).into_iter();
        let mut all: BTreeMap<_, _> = known.map(|series| (series.metric.clone(), series)).collect();
        for Series { metric, values, histograms, .. } in later.data.result {
            let series =
                all.entry(metric.clone()).or_insert(Series { metric, ..Series::default() });
            series.values.extend(values);
            series.histograms.extend(histograms);
        }
        self.data.result = all.into_values().collect();
        self.warnings.extend(later.warnings);
        self.is_partial |= later.is_partial;
    }
}

/// The reply that lists labels or their values.
#[derive(Deserialize)]
pub struct LabelsReply {
    /// Its presence tells this API from any other that answers with an object.
    #[serde(rename = "status")]
    _status: String,
    data: Option<Vec<String>>,
}

impl LabelsReply {
    pub fn names(self) -> Vec<String> {
        self.data.unwrap_or_default()
    }
}

#[derive(Default, Deserialize, Serialize)]
pub struct Series {
    pub metric: BTreeMap<String, String>,
    #[serde(default)]
    values: Vec<(f64, String)>,
    #[serde(skip_serializing)]
    value: Option<(f64, String)>,
    #[serde(default, skip_serializing)]
    histograms: Vec<(f64, Histogram)>,
}

/// A sample of a native histogram, without its buckets.
#[derive(Deserialize)]
struct Histogram {
    count: String,
    sum: String,
}

impl Series {
    /// A count for each step of the range, by the step's end. A step that is not given had none.
    pub fn counts(
        name: &str,
        service: String,
        range: TimeRange,
        step: i64,
        points: impl Iterator<Item = (i64, f64)>,
    ) -> Self {
        let mut counts = vec![0.0; (range.length() / step) as usize];
        for (end, count) in points {
            let index = usize::try_from((end - range.start_second() - 1).div_euclid(step)).ok();
            if let Some(slot) = index.and_then(|index| counts.get_mut(index)) {
                *slot += count;
            }
        }
        let points = (1..).zip(counts).map(|(n, count)| (range.start_second() + n * step, count));
        Self::of(name, service, points)
    }

    pub fn of(name: &str, service: String, points: impl Iterator<Item = (i64, f64)>) -> Self {
        let values = points.map(|(second, value)| (second as f64, value.to_string()));
        let metric = [("__name__".to_owned(), name.to_owned()), ("service".to_owned(), service)];
        Self { metric: metric.into(), values: values.collect(), ..Self::default() }
    }

    /// A native histogram becomes the `_count` and the `_sum` that a classic one has.
    pub fn into_plain(self) -> Vec<Self> {
        if self.histograms.is_empty() {
            return vec![self];
        }
        let part = |suffix: &str, value: fn(&Histogram) -> &String| {
            let mut metric = self.metric.clone();
            metric.entry("__name__".to_owned()).or_default().push_str(suffix);
            let values =
                self.histograms.iter().map(|(time, sample)| (*time, value(sample).clone()));
            Self { metric, values: values.collect(), ..Self::default() }
        };
        vec![part("_count", |sample| &sample.count), part("_sum", |sample| &sample.sum)]
    }

    pub fn is_native_histogram(&self) -> bool {
        !self.histograms.is_empty()
    }

    pub fn points(&self) -> impl Iterator<Item = (i64, f64)> {
        let samples = self.values.iter().chain(&self.value);
        samples.filter_map(|(time, value)| Some((*time as i64, value.parse().ok()?)))
    }

    pub fn highest(&self) -> f64 {
        self.points().map(|(_, value)| value).fold(0.0, f64::max)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_without_lines_counts_as_zero() {
        let range = TimeRange::from_seconds(100, 150);
        let series =
            Series::counts("log_errors", "cart".into(), range, 15, [(130, 7.0)].into_iter());
        assert_eq!(series.points().collect::<Vec<_>>(), [(115, 0.0), (130, 7.0), (145, 0.0)]);
    }
}
