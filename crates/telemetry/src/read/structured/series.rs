//! Metric series in the replies of Prometheus, Loki and Datadog.

use std::borrow::Cow;

use super::json::Node;
use super::origin::Origin;
use super::out::Out;
use crate::record::{Field, Series};
use cairn_core::time::Nanos;

/// Prometheus has no types in its replies, only these conventions for what never falls.
const COUNTER_SUFFIXES: [&str; 5] = ["_total", "_sum", "_bucket", "seconds_count", "_bytes_count"];

/// Programs that report on others: their name on a series does not say whom it is about.
const REPORTERS: [&str; 4] = ["kubelet", "cadvisor", "kube-state-metrics", "kubernetes-"];

/// A series without points yet, with the service that its labels imply.
pub fn labelled<'a>(name: String, labels: impl IntoIterator<Item = Field<'a>>) -> Series {
    let mut labels: Vec<_> =
        labels.into_iter().map(|(k, v)| (k.into_owned(), v.into_owned())).collect();
    labels.sort();
    labels.dedup_by(|later, earlier| later.0 == earlier.0);
    let service = service_of(labels.iter().map(|(key, value)| (&**key, &**value)));
    Series { name, service, labels, ..Series::default() }
}

/// The service that the labels of a series or an alert are about, or nothing.
pub fn service_of<'a>(labels: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    let about_it = labels.filter(|(_, value)| !REPORTERS.iter().any(|name| value.contains(name)));
    Origin::of(about_it.map(|(key, value)| (key, Cow::from(value)))).service().to_owned()
}

/// A colon marks a recording rule and a bracket a query, whose values are usually rates already.
pub fn is_counter(name: &str) -> bool {
    COUNTER_SUFFIXES.iter().any(|end| name.ends_with(end)) && !name.contains([':', '('])
}

/// An instant from a count of some unit, to the microsecond that a float can hold.
pub fn instant(count: f64, micros_per_unit: f64) -> Nanos {
    Nanos(((count * micros_per_unit).round() as i64).saturating_mul(1000))
}

/// One series of a range or an instant query, or of VictoriaMetrics' export.
pub fn prometheus(node: Node<'_>, out: &mut Out<'_>) {
    let metric = node.get("metric");
    let name = match metric.get("__name__").text() {
        name if name.is_empty() => "value".to_owned(),
        name => name.into_owned(),
    };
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
            _ => out.problem(value.range(), "a sample is not a time and a number"),
        }
    }
    out.series(series);
}
