//! Prometheus and what speaks its API: VictoriaMetrics, Mimir, Thanos.
//!
//! Metrics are ranked by name and fetched as they were scraped. The server sums one that has too
//! many series, and computes the mean and the percentiles of each histogram.

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;
use futures::{StreamExt, stream};
use serde::Deserialize;

use super::backend::Backend;
use super::fetch_result::FetchResult;
use super::http::{Connection, Failure, Http};
use super::matchers::{self, quoted};
use super::seconds::WholeSeconds;
use super::series::{LabelsReply, Reply, Series};
use cairn_core::text;
use cairn_core::time::TimeRange;
use cairn_telemetry::read::structured;

/// The default for `max_records`.
const MAX_SERIES: u64 = 5_000;
const MAX_METRICS: usize = 300;
/// Above this many series, a metric is summed by service, pod and outcome.
const MAX_SERIES_OF_METRIC: usize = 300;
/// For a longer range, one point a step is fetched in place of every sample.
const MAX_RAW_SECONDS: i64 = 2 * 3600;
const PARALLEL_QUERIES: usize = 4;
const PERCENTILES: [u8; 2] = [95, 99];
/// The labels that say what a series is about. Every sum keeps them.
const SUBJECT_LABELS: &str = "job, service, service_name, app, namespace, pod, container, deployment, statefulset, daemonset, node, persistentvolumeclaim, destination_workload, k8s_namespace_name, k8s_pod_name, span_kind";
/// The labels that say what a value means. Summed over these, failures would vanish among
/// successes, and the one-hot series of a phase or a condition would add up to a constant.
const OUTCOME_LABELS: &str = "code, status, status_code, http_status_code, http_response_status_code, response_code, response_flags, grpc_code, grpc_status, grpc_response_status, rpc_grpc_status_code, error_type, outcome, result, reason, condition, phase, state, mode, resource, area, quantile";
/// The shortest range of a `rate`, which needs two samples at the usual scrape interval of 60 s.
const MIN_RATE_SECONDS: i64 = 120;

/// Words in the names of the metrics that explain incidents, the most useful first.
const PRIORITY_WORDS: [&str; 22] = [
    "restart",
    "oom",
    "error",
    "fail",
    "request",
    "calls",
    "latency",
    "duration",
    "cpu_usage",
    "working_set",
    "throttl",
    "ready",
    "connection",
    "pool",
    "queue",
    "lag",
    "cpu",
    "memory",
    "timeout",
    "replicas",
    "disk",
    "filesystem",
];
/// Prefixes of the metrics that monitoring systems and runtimes report about themselves.
const SELF_MONITORING: [&str; 10] = [
    "alertmanager_",
    "apiserver_",
    "go_",
    "net_conntrack_",
    "prometheus_",
    "promhttp_",
    "rest_client_",
    "scrape_",
    "vm_",
    "workqueue_",
];

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Settings {
    /// Label matchers.
    selector: Option<String>,
    /// Only these services; all, if it is empty.
    services: Vec<String>,
    /// The label that names a service.
    service_label: Option<String>,
    /// PromQL to fetch besides the usual metrics, by the name to show it under.
    queries: BTreeMap<String, String>,
}

#[async_trait]
impl Backend for Settings {
    fn keys(&self) -> &'static [&'static str] {
        &["selector", "services", "service_label", "queries"]
    }

    async fn fetch(
        &self,
        connection: &Connection,
        range: TimeRange,
        result: &mut FetchResult,
    ) -> Result<(), Failure> {
        Prometheus::open(connection, self)?.fetch(range, result).await
    }

    async fn check(&self, connection: &Connection, range: TimeRange) -> Result<String, Failure> {
        let names = Prometheus::open(connection, self)?.names(range).await?;
        Ok(text::plural(names.len() as u64, "metric"))
    }
}

pub struct Prometheus<'a> {
    http: Http,
    config: &'a Settings,
    max_series: u64,
}

impl<'a> Prometheus<'a> {
    pub fn open(connection: &Connection, config: &'a Settings) -> Result<Self, Failure> {
        Ok(Self {
            http: connection.open()?,
            config,
            max_series: connection.max_records(MAX_SERIES),
        })
    }

    fn matchers(&self) -> Vec<String> {
        let Settings { selector, services, service_label, .. } = self.config;
        matchers::of(selector.as_deref(), services, service_label.as_deref().unwrap_or("job"))
    }

    /// All the series of a metric that the source is about.
    fn selector(&self, name: &str) -> String {
        let matchers = [vec![format!("__name__={}", quoted(name))], self.matchers()].concat();
        format!("{{{}}}", matchers.join(", "))
    }

    async fn names(&self, range: TimeRange) -> Result<Vec<String>, Failure> {
        let mut parameters = vec![
            ("start", range.start_second().to_string()),
            ("end", range.end_second().to_string()),
        ];
        let matchers = self.matchers().join(", ");
        // A selector that only excludes, such as `env!="dev"`, is refused on its own.
        let selector = format!("{{__name__!=\"\", {matchers}}}");
        parameters.extend((!matchers.is_empty()).then_some(("match[]", selector)));
        let path = ["api", "v1", "label", "__name__", "values"];
        Ok(self.http.get::<LabelsReply>(&path, &parameters).await?.names())
    }

    async fn fetch(&self, range: TimeRange, result: &mut FetchResult) -> Result<(), Failure> {
        let all = self.names(range).await?;
        let (known, names) = (&BTreeSet::from_iter(all.iter().cloned()), ranked(all));
        for (name, query) in &self.config.queries {
            if let Err(failure) = self.query(name, query, range, result).await {
                result.gap(format!("the query {name} failed: {failure}"));
            }
        }
        let wanted = names.iter().take(MAX_METRICS).cloned();
        let mut replies = stream::iter(wanted)
            .map(|name| self.metric(name, known, range))
            .buffered(PARALLEL_QUERIES);
        let (mut read, mut refused) = (0, None);
        while result.records < self.max_series
            && let Some(reply) = replies.next().await
        {
            match reply {
                Ok(replies) => {
                    replies.into_iter().try_for_each(|reply| self.keep(reply, result))?;
                    read += 1;
                }
                Err(failure @ (Failure::Refused { .. } | Failure::TooLarge)) => {
                    refused = Some(failure)
                }
                Err(failure) => return Err(failure),
            }
        }
        if read < names.len() {
            let why = refused
                .map_or("`metrics` with a PromQL query fetches any other".to_owned(), |f| {
                    f.to_string()
                });
            result.gap(format!(
                "read {read} of {}; {why}",
                text::plural(names.len() as u64, "metric")
            ));
        }
        Ok(())
    }

    /// Keeps the result of some PromQL under `name`.
    pub async fn query(
        &self,
        name: &str,
        query: &str,
        range: TimeRange,
        result: &mut FetchResult,
    ) -> Result<(), Failure> {
        let reply = self.range(query, range, range.step()).await?;
        self.keep(named(reply, name), result)
    }

    /// A metric's series and, for a histogram or a summary, its latency.
    async fn metric(
        &self,
        name: String,
        known: &BTreeSet<String>,
        range: TimeRange,
    ) -> Result<Vec<Reply<Series>>, Failure> {
        let samples = self.samples(name.clone(), range).await?;
        let rate = |name: &str, more: &str| {
            format!("sum by ({}{more}) ({})", self.subject_labels(), self.rate(name, range))
        };
        let mut derived = Vec::new();
        if samples.data.result.iter().any(Series::is_native_histogram) {
            let rate = rate(&name, "");
            derived.push((
                format!("{name}:mean"),
                format!("histogram_sum({rate}) / histogram_count({rate})"),
            ));
            derived.extend(percentiles(&name, &rate));
        } else if let Some(base) = name.strip_suffix("_sum") {
            let [count, bucket] = ["count", "bucket"].map(|suffix| format!("{base}_{suffix}"));
            if known.contains(&count) {
                derived.push((
                    format!("{base}:mean"),
                    format!("{} / {}", rate(&name, ""), rate(&count, "")),
                ));
            }
            if known.contains(&bucket) {
                derived.extend(percentiles(base, &rate(&bucket, ", le")));
            }
        }
        let mut replies = Vec::new();
        for (name, query) in derived {
            replies.push(named(self.range(&query, range, range.step()).await?, &name));
        }
        replies.push(samples);
        Ok(replies)
    }

    fn subject_labels(&self) -> String {
        let own = self.config.service_label.iter().map(|label| format!(", {label}"));
        SUBJECT_LABELS.to_owned() + &own.collect::<String>()
    }

    fn rate(&self, name: &str, range: TimeRange) -> String {
        format!("rate({}[{}s])", self.selector(name), range.step().max(MIN_RATE_SECONDS))
    }

    async fn samples(&self, name: String, range: TimeRange) -> Result<Reply<Series>, Failure> {
        let selector = self.selector(&name);
        let count =
            self.range(&format!("count({selector})"), range, (range.length() / 10).max(1)).await?;
        if count
            .data
            .result
            .first()
            .is_some_and(|series| series.highest() > MAX_SERIES_OF_METRIC as f64)
        {
            let (name, inner) = if structured::is_counter(&name) {
                (format!("{name}:rate"), self.rate(&name, range))
            } else {
                (name, selector)
            };
            let query = format!("sum by ({}, {OUTCOME_LABELS}) ({inner})", self.subject_labels());
            return Ok(named(self.range(&query, range, range.step()).await?, &name));
        }
        if range.length() > MAX_RAW_SECONDS {
            return self.range(&selector, range, range.step()).await;
        }
        let query = format!("{selector}[{}s]", range.length());
        let parameters = [("query", query), ("time", range.end_second().to_string())];
        match self.http.get(&["api", "v1", "query"], &parameters).await {
            Err(failure) if is_too_much(&failure) => {
                self.range(&selector, range, range.step()).await
            }
            reply => reply,
        }
    }

    /// Where the server would load too many samples, it is asked for fewer points at a time.
    async fn range(
        &self,
        query: &str,
        range: TimeRange,
        step: i64,
    ) -> Result<Reply<Series>, Failure> {
        // The last point is at the end, where the trouble is.
        let (end, mut points) = (range.end_second(), (range.length() - 1) / step + 1);
        let (mut start, mut all) = (end - (points - 1) * step, None::<Reply<Series>>);
        loop {
            let last = end.min(start + (points - 1) * step);
            let parameters = [
                ("query", query.to_owned()),
                ("start", start.to_string()),
                ("end", last.to_string()),
                ("step", step.to_string()),
            ];
            let reply = match self.http.get(&["api", "v1", "query_range"], &parameters).await {
                Err(failure) if is_too_much(&failure) && points > 1 => {
                    points /= 2;
                    continue;
                }
                reply => reply?,
            };
            let joined = match all.take() {
                Some(mut earlier) => {
                    earlier.append(reply);
                    earlier
                }
                None => reply,
            };
            if last == end {
                return Ok(joined);
            }
            (start, all) = (last + step, Some(joined));
        }
    }

    /// Where there is not room for all, the series that move most are kept.
    fn keep(&self, reply: Reply<Series>, result: &mut FetchResult) -> Result<(), Failure> {
        for warning in reply.warnings {
            result.gap(format!("the server warns: {}", text::one_line(&warning, 200)));
        }
        if reply.is_partial {
            result.gap("a part of its storage did not answer, and series may be missing");
        }
        let mut all: Vec<_> = reply.data.result.into_iter().flat_map(Series::into_plain).collect();
        let room =
            (self.max_series.saturating_sub(result.records) as usize).min(MAX_SERIES_OF_METRIC);
        if all.len() > room {
            result.gap("of metrics with very many series, only those that move most were read");
            all.sort_by_cached_key(|series| std::cmp::Reverse(movement(series).to_bits()));
        }
        for series in all.iter_mut().take(room) {
            let own = self.config.service_label.as_ref().and_then(|label| series.metric.get(label));
            series.metric.extend(own.cloned().map(|service| ("service".to_owned(), service)));
            result.write("metrics", series)?;
            result.records += 1;
        }
        Ok(())
    }
}

/// The name and the PromQL of each percentile of a histogram.
fn percentiles(name: &str, rate: &str) -> [(String, String); 2] {
    PERCENTILES.map(|p| (format!("{name}:p{p}"), format!("histogram_quantile(0.{p}, {rate})")))
}

/// Whether a query over less time may succeed.
fn is_too_much(failure: &Failure) -> bool {
    matches!(failure, Failure::TooLarge) || failure.says("too many samples")
}

/// The spread of a series, from 0 for a flat one to 1.
fn movement(series: &Series) -> f64 {
    let lowest = series.points().map(|(_, value)| value).fold(f64::MAX, f64::min);
    let highest = series.highest();
    if highest > 0.0 { (1.0 - lowest / highest).clamp(0.0, 1.0) } else { 0.0 }
}

fn named(mut reply: Reply<Series>, name: &str) -> Reply<Series> {
    for series in &mut reply.data.result {
        series.metric.insert("__name__".to_owned(), name.to_owned());
    }
    reply
}

/// The metrics worth fetching, best first. Buckets are read only as a percentile.
fn ranked(mut names: Vec<String>) -> Vec<String> {
    names.retain(|name| !["_bucket", "_created", "_info"].iter().any(|end| name.ends_with(end)));
    let is_self_monitoring =
        |name: &str| SELF_MONITORING.iter().any(|start| name.starts_with(start));
    // The number of goroutines shows a leak.
    names.retain(|name| !is_self_monitoring(name) || name == "go_goroutines");
    names.sort_by_cached_key(|name| {
        let is_health = name == "up" || name.ends_with("_up") || name == "probe_success";
        let word = PRIORITY_WORDS.iter().position(|word| name.contains(word));
        (!is_health, word.unwrap_or(usize::MAX), name.clone())
    });
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn health_and_failures_come_before_other_metrics() {
        let names =
            ["apples", "go_gc_pauses", "http_requests_total", "a_seconds_bucket", "up", "a_errors"];
        let ranked = ranked(names.map(str::to_owned).to_vec());
        assert_eq!(ranked, ["up", "a_errors", "http_requests_total", "apples"]);
    }
}
