//! Metric series in the replies of Prometheus, Loki, CloudWatch and Datadog.

use std::borrow::Cow;

use super::json::Node;
use super::names::{self, Folded, Meaning};
use super::origin::Origin;
use super::out::Out;
use super::{calls, host, legend};
use crate::record::{Field, Series, ServiceName, Subject};
use cairn_core::time::Nanos;

/// Prometheus has no types in its replies, only these conventions for what never falls.
const COUNTER_SUFFIXES: [&str; 5] = ["_total", "_sum", "_bucket", "seconds_count", "_bytes_count"];

/// Programs that report on others: their name on a series does not say whom it is about.
const REPORTERS: [&str; 6] =
    ["kubelet", "cadvisor", "kube-state-metrics", "kubernetes-", "node-exporter", "node_exporter"];
/// How exporters start the names of what they measure about a whole machine.
const NODE_PREFIXES: [&str; 4] = ["node_", "kube_node_", "k8s.node.", "machine_"];
const NOT_A_SAMPLE: &str = "a sample is not a time and a number";

/// A series without points yet, with the subject that its labels imply.
pub fn labelled<'a>(name: String, labels: impl IntoIterator<Item = Field<'a>>) -> Series {
    let mut labels: Vec<_> =
        labels.into_iter().map(|(k, v)| (k.into_owned(), v.into_owned())).collect();
    labels.sort();
    labels.dedup_by(|later, earlier| later.0 == earlier.0);
    Series { subject: subject(&name, &labels), name, labels, ..Series::default() }
}

fn subject(name: &str, labels: &[(String, String)]) -> Subject {
    let pairs = || labels.iter().map(|(key, value)| (&**key, &**value));
    let origin = origin(pairs());
    let service = origin.service();
    if let Some((caller, callee)) = calls::in_labels(labels, service.is_empty()) {
        return Subject::Calls { caller, callee };
    }
    let is_node = |key| {
        matches!(&*Folded::new(key), b"node" | b"nodename" | b"k8snodename" | b"kubernetesnode")
    };
    let node = pairs().find(|&(key, value)| is_node(key) && !value.is_empty()).map(|pair| pair.1);
    let has_pod = pairs().any(|(key, value)| {
        matches!(names::meaning(key), Some((Meaning::Pod, _))) && !is_reporter(value)
    });
    let machine = host(origin.instance());
    let measures_node = !has_pod && NODE_PREFIXES.iter().any(|prefix| name.starts_with(prefix));
    let named = |name| Subject::Service(ServiceName::new(name, origin.namespace()));
    match node {
        Some(node) if measures_node || service.is_empty() => Subject::Node(node.to_owned()),
        None if measures_node && !machine.is_empty() => Subject::Node(machine.to_owned()),
        _ if !service.is_empty() => named(service),
        _ if machine.is_empty() || pairs().any(|(_, value)| is_reporter(value)) => Subject::Unknown,
        _ => named(machine),
    }
}

fn is_reporter(value: &str) -> bool {
    REPORTERS.iter().any(|name| value.contains(name))
}

/// Where a target's own label clashes with the scrape's, Prometheus keeps it as `exported_…`.
fn origin<'a>(labels: impl Iterator<Item = (&'a str, &'a str)>) -> Origin<'a> {
    let mut labels: Vec<_> = labels.filter(|(_, value)| !is_reporter(value)).collect();
    labels.sort_by_key(|(key, _)| !key.starts_with("exported_"));
    let plain = |(key, value): (&'a str, &'a str)| (key.trim_start_matches("exported_"), value);
    Origin::of(labels.into_iter().map(plain).map(|(key, value)| (key, Cow::from(value))))
}

/// The service that the labels of an alert are about, or nothing.
pub fn service_of<'a>(labels: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    origin(labels).service().to_owned()
}

/// A colon marks a recording rule and a bracket a query, whose values are usually rates already.
pub fn is_counter(name: &str) -> bool {
    let name = name.replace('-', "_");
    COUNTER_SUFFIXES.iter().any(|end| name.ends_with(end)) && !name.contains([':', '('])
}

/// An instant from a count of some unit, to the microsecond that a float can hold.
pub fn instant(count: f64, micros_per_unit: f64) -> Nanos {
    Nanos(((count * micros_per_unit).round() as i64).saturating_mul(1000))
}

/// One series of a range or an instant query, or of VictoriaMetrics' export.
pub fn prometheus(node: Node<'_>, out: &mut Out<'_>) {
    let metric = node.get("metric");
    let name = metric.get("__name__").text().into_owned();
    let labels = metric.members().filter(|(key, _)| key != "__name__");
    let series = labelled(name, labels.map(|(key, value)| (key, value.text())));
    let (values, value) = (node.get("values"), node.get("value"));
    if node.has("timestamps") {
        return fill(series, node.get("timestamps").items().zip(values.items()), 1e3, out);
    }
    if node.has("histograms") || node.has("histogram") {
        out.problem(
            node.range(),
            "native histograms are not read; query their count or a quantile",
        );
    }
    let pairs = values.items().chain(value.exists().then_some(value));
    fill(series, pairs.map(|pair| (pair.item(0), pair.item(1))), 1e6, out);
}

/// One result of `get-metric-data`, or the reply to `get-metric-statistics`.
pub fn cloudwatch(node: Node<'_>, out: &mut Out<'_>) {
    const STATISTICS: [&str; 5] = ["Average", "Maximum", "Minimum", "Sum", "SampleCount"];
    let (label, status) = (node.get("Label").text(), node.get("StatusCode").text());
    if !matches!(&*status, "" | "Complete") {
        out.problem(node.range(), &format!("CloudWatch returned {label} with the status {status}"));
    }
    let mut emit = |statistic: Option<&str>, pairs: Vec<(Node<'_>, Node<'_>)>| {
        let statistic = statistic.map(|name| ("statistic".into(), name.into()));
        let mut series = legend::series(&label, statistic);
        for (time, value) in pairs.into_iter().filter(|(_, value)| value.exists()) {
            match out.calendar.parse(&time.text()).zip(value.number()) {
                Some(point) => series.points.push(point),
                None => out.problem(value.range(), NOT_A_SAMPLE),
            }
        }
        out.series(series);
    };
    emit(None, node.get("Timestamps").items().zip(node.get("Values").items()).collect());
    for statistic in STATISTICS {
        let points = node.get("Datapoints").items();
        emit(Some(statistic), points.map(|at| (at.get("Timestamp"), at.get(statistic))).collect());
    }
}

pub fn datadog(node: Node<'_>, out: &mut Out<'_>) {
    let name = node.get("metric").or(node.get("expression")).text().into_owned();
    let scope = node.get("scope").text();
    let tags = scope.split(',').filter_map(|tag| tag.split_once(':'));
    let series = labelled(name, tags.map(|(key, value)| (key.into(), value.into())));
    let pairs = node.get("pointlist").items().map(|pair| (pair.item(0), pair.item(1)));
    fill(series, pairs, 1e3, out);
}

fn fill<'a>(
    mut series: Series,
    pairs: impl Iterator<Item = (Node<'a>, Node<'a>)>,
    micros_per_unit: f64,
    out: &mut Out<'_>,
) {
    // `null` and `NaN` say that there is no sample.
    for (time, value) in pairs.filter(|(_, value)| value.exists()) {
        match (time.number(), value.number::<f64>()) {
            (Some(time), Some(value)) if value.is_finite() => {
                series.points.push((instant(time, micros_per_unit), value));
            }
            (Some(_), Some(_)) => {}
            _ => out.problem(value.range(), NOT_A_SAMPLE),
        }
    }
    out.series(series);
}
