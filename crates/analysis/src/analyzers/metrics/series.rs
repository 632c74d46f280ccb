//! What a metric measures, by the words in its name, and which way it gets worse.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::LazyLock;

use cairn_core::finding::Measure;
use cairn_core::text;
use cairn_telemetry::index::Metric;
use regex::RegexSet;

use crate::detect::{Point, values};

/// The first pattern that matches a name, in snake case, decides. `None` is for settings, clocks
/// and the parts of a histogram, whose changes mean nothing.
const MEASURES: [(Option<Measure>, &str); 12] = [
    (
        None,
        "_(spec|quota|uptime|timestamp|start|last|info|created)_|_(bucket|sum|limits?)_$|_resource_",
    ),
    (Some(Measure::Restarts), "_(restart|oom)"),
    (Some(Measure::Readiness), "_up_$|_(ready|healthy)|_replicas_available"),
    (Some(Measure::Cpu), "cpu|_throttled_(periods|seconds)"),
    (Some(Measure::Memory), "_(mem_|memused|heap|rss|ram_)|memory"),
    (Some(Measure::Errors), "_(err|fail|5_?xx|drop|timeout|fault|throttl|unhealthy|unavailable)"),
    (Some(Measure::Availability), "_(availability|success(ful)?_(rate|ratio|percent))"),
    (Some(Measure::Traffic), "(latency|duration|seconds)_count_$"),
    (Some(Measure::Latency), "latency|duration|response_time|_p(50|9[059])_"),
    (Some(Measure::Disk), "_(disk|fs_|filesystem|volume|storage|blkio|io_|iops)"),
    (Some(Measure::Saturation), "_(sock|conn|fds?_|thread|gorout|pool|queue|backlog|lag|pending)"),
    (Some(Measure::Traffic), "_(req|workload|load_$|rps|qps|network|calls|throughput|invocations)"),
];
/// Linux shares out CPU in this many periods a second, and may throttle a container in each.
const CFS_PERIODS: f64 = 10.0;
/// The labels that tell the replicas of one thing apart.
const MEMBER_LABELS: [&str; 6] = ["pod", "instance", "host", "node", "zone", "replica"];

pub struct Series<'m> {
    pub metric: &'m Metric,
    pub name: String,
    /// The name in snake case.
    words: String,
    pub measure: Measure,
    pub points: Cow<'m, [Point]>,
    /// Less is worse, as for availability and free space.
    pub is_inverted: bool,
    /// The value that stands for all, if it is a share.
    pub full_scale: Option<f64>,
}

/// The series that mean something, with the mean of each histogram.
pub fn classify<'m>(metrics: &'m [Metric]) -> Vec<Series<'m>> {
    let counts: BTreeMap<_, _> = (metrics.iter())
        .filter_map(|metric| {
            Some(((metric.name.strip_suffix("_count")?, metric.service, &metric.labels), metric))
        })
        .collect();
    let mean = |sum: &'m Metric| {
        let Metric { name, service, labels, .. } = sum;
        let stem = name.strip_suffix("_sum")?;
        let count = counts.get(&(stem, *service, labels))?;
        let points = sum.points.iter().filter_map(|&(time, total)| {
            let at = count.points.binary_search_by_key(&time, |point| point.0).ok()?;
            Some((time, total / count.points[at].1)).filter(|point| point.1.is_finite())
        });
        Series::new(sum, format!("{stem}_mean"), points.collect())
    };
    let plain = |metric: &'m Metric| {
        let Metric { name, points, .. } = metric;
        Series::new(metric, name.clone(), points.into())
    };
    metrics.iter().filter_map(|metric| mean(metric).or_else(|| plain(metric))).collect()
}

/// `_cpu_utilization_` for `CPUUtilization`.
fn snake_case(name: &str) -> String {
    static BOUNDARY: LazyLock<regex::Regex> =
        LazyLock::new(|| text::pattern("([a-z0-9])([A-Z])|([A-Z])([A-Z][a-z])|[^A-Za-z0-9]+"));
    format!("_{}_", BOUNDARY.replace_all(name, "${1}${3}_${2}${4}").to_lowercase())
}

impl<'m> Series<'m> {
    fn new(metric: &'m Metric, name: String, points: Cow<'m, [Point]>) -> Option<Self> {
        static PATTERNS: LazyLock<RegexSet> =
            LazyLock::new(|| text::patterns(MEASURES.iter().map(|known| known.1.to_owned())));
        let words = snake_case(&name);
        let has = |parts: &[&str]| parts.iter().any(|part| words.contains(part));
        let named = PATTERNS
            .matches(&words)
            .iter()
            .next()
            .map_or(Some(Measure::Other), |n| MEASURES[n].0)?;
        let status = (metric.labels.iter())
            .filter(|(label, _)| label.contains("code") || label.contains("status"))
            .map(|(_, value)| value)
            .find(|status| status.starts_with('5') || status.to_lowercase().contains("error"));
        let (measure, name) = match status.filter(|_| named.is_neutral()) {
            Some(status) => (Measure::Errors, format!("{name} with status {status}")),
            None => (named, name),
        };
        let is_idle = metric.labels.iter().any(|(label, value)| label == "mode" && value == "idle");
        let is_inverted = matches!(measure, Measure::Readiness | Measure::Availability)
            || measure.is_resource()
                && (is_idle || has(&["_free", "_avail", "_idle", "_remaining", "_balance"]))
            || measure == Measure::Other && has(&["_hit"]);
        let full_scale = match () {
            _ if has(&["percent", "_pct_"]) || name.contains('%') => Some(100.0),
            _ if metric.rate && has(&["throttled_periods"]) => Some(CFS_PERIODS),
            _ if metric.rate && has(&["throttled_seconds"]) || words.ends_with("_cfs_") => {
                Some(1.0)
            }
            _ if has(&["_ratio_", "utiliz"]) || measure == Measure::Availability => {
                Some(if values(&points).all(|value| value <= 1.5) { 1.0 } else { 100.0 })
            }
            _ => None,
        };
        let name = text::one_line(&name, 80);
        (!points.is_empty()).then_some(Self {
            metric,
            name,
            words,
            measure,
            points,
            is_inverted,
            full_scale,
        })
    }

    /// The points, turned so that more is worse.
    pub fn badness(&self) -> Cow<'_, [Point]> {
        match self.is_inverted {
            true => {
                self.points.iter().map(|&(time, value)| (time, self.to_badness(value))).collect()
            }
            false => Cow::Borrowed(&self.points),
        }
    }

    /// Mirrors a value where less is worse. Applied twice, it gives the value back.
    pub fn to_badness(&self, value: f64) -> f64 {
        if self.is_inverted { self.full_scale.unwrap_or(0.0) - value } else { value }
    }

    /// The replica that it is about, and its other labels.
    pub fn member(&self) -> Option<(&'m str, Vec<&'m (String, String)>)> {
        let is_member =
            |label: &&(String, String)| MEMBER_LABELS.iter().any(|word| label.0.contains(word));
        let (members, others): (Vec<_>, _) = self.metric.labels.iter().partition(is_member);
        Some((members.first()?.1.as_str(), others))
    }

    /// The load of a whole machine, which exporters repeat beside each pod on it.
    pub fn is_the_hosts(&self) -> bool {
        self.words.starts_with("_node_") || self.words.starts_with("_machine_")
    }

    /// A share of the limit says more than an amount. And only a mean latency adds up along a call
    /// path, as percentiles do not.
    pub fn speaks_for_its_measure(&self) -> bool {
        match self.measure {
            Measure::Cpu | Measure::Memory => self.full_scale.is_some() && !self.is_throttling(),
            Measure::Latency => {
                ["_mean_", "_avg_", "_average_"].iter().any(|word| self.words.contains(word))
            }
            _ => false,
        }
    }

    pub fn counts_requests(&self) -> bool {
        self.measure == Measure::Traffic
            && !self.words.contains("network")
            && !self.words.contains("bytes")
    }

    /// It measures the calls that the service makes, and so their callee.
    pub fn is_of_outgoing_calls(&self) -> bool {
        ["_client_", "_outbound_", "_upstream_"].iter().any(|word| self.words.contains(word))
    }

    /// The time that some samples stand for: each covers the step before it.
    pub fn seconds_of(&self, samples: &Range<usize>) -> f64 {
        self.points[samples.start.saturating_sub(1)].0.seconds_until(self.points[samples.end - 1].0)
    }

    pub fn is_throttling(&self) -> bool {
        self.words.contains("throttl") || self.words.contains("_cfs_")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_cut_into_words_however_it_is_spelled() {
        assert_eq!(snake_case("CPUUtilization"), "_cpu_utilization_");
        assert_eq!(snake_case("nodejs_heap.usedBytes"), "_nodejs_heap_used_bytes_");
    }
}
