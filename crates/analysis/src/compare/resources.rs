//! What it means that a metric left its usual level.
//!
//! A metric's name says what a rise means. A full CPU or a growing heap is a cause. Latency and
//! error rates are symptoms, which rise in every caller too. Traffic is neither.

use std::collections::BTreeMap;

use super::finding::{Finding, Kind};
use super::scene::Scene;
use super::shift::{self, FULL, Point, Shift, full_scale, timing, values};
use super::stats::{log_ramp, ramp};
use crate::quantile::{median, quantile};
use cairn_core::facts::Signal;
use cairn_core::text;
use cairn_core::time::TimeRange;
use cairn_telemetry::index::{Metric, ServiceId};

/// The evidence of one high sample. One alone may be a collection of garbage or a compiler.
const SAMPLE_DIGITS: f64 = 3.0;
/// Samples that lie closer together than this say the same thing.
const SAMPLE_SECONDS: f64 = 10.0;
/// A median is settled by this many values.
const LOAD_SAMPLES: usize = 200;
/// No disk notices the first of these many bytes, or bytes a second. The second is real work.
const DISK_BYTES: (f64, f64) = (1e5, 5e6);
/// Every caller's latency rises too, but the origin's most, since it had the least to begin with.
/// That makes it worth a look, and no more.
const STEEPEST_LATENCY: f64 = 2.3;
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Family {
    /// A setting, a clock or the load of a whole machine: nothing that one service did.
    Aside,
    Restarts,
    Health,
    Errors,
    Latency,
    Cpu,
    Memory,
    Disk,
    /// Sockets, threads, pools and queues.
    Held,
    Traffic,
    Other,
}

/// The first family with a word that starts a word of the name.
const FAMILIES: [(Family, &[&str]); 10] = [
    (Family::Aside, &["node", "machine", "spec", "quota", "uptime", "timestamp", "start", "last"]),
    (Family::Restarts, &["restart", "oom"]),
    (Family::Health, &["ready", "healthy", "replicas"]),
    (Family::Cpu, &["cpu", "throttl"]),
    (Family::Memory, &["mem", "heap", "rss"]),
    (Family::Errors, &["err", "fail", "5xx", "drop", "retrans", "timeout"]),
    (Family::Latency, &["latency", "duration", "lag", "response"]),
    (Family::Disk, &["disk", "fs", "filesystem", "volume", "blkio", "io"]),
    (Family::Held, &["sock", "conn", "fd", "thread", "gorout", "pool", "queue", "backlog"]),
    (Family::Traffic, &["request", "workload", "rps", "qps", "network", "calls", "throughput"]),
];

impl Family {
    fn of(metric: &Metric) -> Self {
        let name = metric.name.to_lowercase();
        let words: Vec<_> = name.split(|c: char| !c.is_alphanumeric()).collect();
        let named = |stems: &[&str]| words.iter().any(|w| stems.iter().any(|s| w.starts_with(s)));
        match FAMILIES.iter().find(|(_, stems)| named(stems)) {
            _ if words.last() == Some(&"up") => Self::Health,
            _ if matches!(words.last(), Some(&("bucket" | "sum"))) => Self::Aside,
            _ if error_status(metric).is_some() => Self::Errors,
            _ if named(&["lag"]) && named(&["consumer", "kafka"]) => Self::Held,
            Some((Self::Latency, _)) if words.last() == Some(&"count") => Self::Traffic,
            found => found.map_or(Self::Other, |&(family, _)| family),
        }
    }

    /// The kind of finding, its greatest weight, and the growth at which it reaches that.
    fn meaning(self) -> Option<(Kind, f64, f64)> {
        match self {
            Self::Aside | Self::Traffic => None,
            Self::Restarts | Self::Health => Some((Kind::Restart, 0.65, 2.0)),
            Self::Cpu => Some((Kind::Cpu, 1.0, 5.0)),
            Self::Memory => Some((Kind::Memory, 0.9, 2.0)),
            Self::Disk => Some((Kind::Disk, 0.7, 3.0)),
            Self::Held => Some((Kind::Resource, 0.7, 3.0)),
            Self::Errors => Some((Kind::Metric, 0.4, 10.0)),
            Self::Latency | Self::Other => Some((Kind::Metric, 0.18, 10.0)),
        }
    }
}

/// The 5xx that a series counts, if it does.
fn error_status(metric: &Metric) -> Option<&str> {
    let mut statuses = (metric.labels.iter())
        .filter(|(label, _)| label.contains("code") || label.contains("status"))
        .map(|(_, value)| value.as_str());
    statuses.find(|status| status.starts_with('5'))
}

pub fn detect<'a>(scene: &Scene<'a>) -> Vec<Finding<'a>> {
    let mut alike = BTreeMap::<(ServiceId, Family), Vec<&Metric>>::new();
    let mut levels = BTreeMap::<&str, Vec<f64>>::new();
    for metric in scene.index.metrics() {
        // A series that is mostly nothing has its level in its spikes.
        let level = [0.5, 0.9].map(|part| quantile(values(&metric.points), part));
        levels.entry(&metric.name).or_default().push(level[usize::from(level[0] == 0.0)]);
        alike.entry((metric.service, Family::of(metric))).or_default().push(metric);
    }
    let fleet: BTreeMap<_, _> =
        levels.into_iter().map(|(name, levels)| (name, quantile(levels, 0.9))).collect();

    // Spans tell who waits for whom, which latency metrics cannot.
    if scene.index.templates_of(Signal::Traces, None).next().is_some() {
        alike.retain(|(_, family), _| *family != Family::Latency);
    }

    let findings = alike.iter().filter_map(|(&(service, family), metrics)| {
        // A share of the limit says more than an amount, so it speaks for its family.
        let has_share =
            metrics.iter().any(|m| full_scale(m).is_some() && !m.name.contains("throttl"));
        let telling = metrics
            .iter()
            .filter(|metric| !has_share || family > Family::Memory || full_scale(metric).is_some());
        let load = alike.get(&(service, Family::Traffic)).map_or(Vec::new(), |all| load(all));
        let found = telling.filter_map(|metric| {
            let shift = match family {
                Family::Health => shift::fall(scene, &metric.points),
                _ => shift::rise(scene, metric).or_else(|| shift::climb(&metric.points)),
            }?;
            let series = Series { metric, service, family, fleet: fleet[metric.name.as_str()] };
            Some((series.finding(scene, &shift, &load)?, family, shift.growth()))
        });
        found.max_by(|a, b| a.0.severity().total_cmp(&b.0.severity()))
    });
    let mut findings: Vec<_> = findings.collect();
    let latencies = findings.iter_mut().filter(|(_, family, _)| *family == Family::Latency);
    let steepness = |(finding, _, growth): &(Finding, _, f64)| finding.severity() * growth.ln();
    if let Some((steepest, ..)) = latencies.max_by(|a, b| steepness(a).total_cmp(&steepness(b))) {
        steepest.weight *= STEEPEST_LATENCY;
    }
    findings.into_iter().map(|(finding, ..)| finding).collect()
}

struct Series<'m> {
    metric: &'m Metric,
    service: ServiceId,
    family: Family,
    /// The usual level of this metric in the busier services.
    fleet: f64,
}

impl Series<'_> {
    fn finding<'a>(&self, scene: &Scene, shift: &Shift, load: &[Point]) -> Option<Finding<'a>> {
        let (kind, most, full_growth) = self.family.meaning()?;
        let growth = shift.growth();
        let fullness = full_scale(self.metric).map(|full| shift.level / full);
        let is_full = kind != Kind::Metric && fullness.is_some_and(|share| share >= FULL);
        let size = match (kind, fullness) {
            (Kind::Restart, _) => 1.0,
            _ if is_full => log_ramp(growth, (1.0, 0.3), (1.5, 1.0)),
            (Kind::Metric, _) => log_ramp(growth, (1.5, 0.0), (full_growth, 1.0)),
            _ => {
                // Twenty times nearly nothing is still nearly nothing.
                let rise = shift.level - shift.usual;
                let mut beside_others =
                    log_ramp(rise / self.fleet.max(f64::MIN_POSITIVE), (0.05, 0.1), (1.0, 1.0));
                if kind == Kind::Disk && self.metric.name.contains("bytes") {
                    beside_others *= log_ramp(rise, (DISK_BYTES.0, 0.1), (DISK_BYTES.1, 1.0));
                }
                let matters = fullness.map_or(beside_others, |share| {
                    // Memory that multiplies is a leak long before it nears a generous limit.
                    let least = if kind == Kind::Memory { beside_others / 2.0 } else { 0.0 };
                    ramp(share, (0.05, 0.05), (0.7, 1.0)).max(least)
                });
                // More work takes more of everything.
                let unearned = growth / load_growth(load, shift.spell.period);
                matters * log_ramp(unearned, (1.15, 0.0), (full_growth, 1.0))
            }
        };
        let seconds = shift.spell.period.seconds();
        let has_passed = !shift.spell.ongoing && kind != Kind::Restart;
        let lasting = if has_passed { ramp(seconds, (10.0, 0.4), (120.0, 1.0)) } else { 1.0 };
        let sample = if is_full || kind == Kind::Restart { 2.0 } else { 1.0 } * SAMPLE_DIGITS;
        Some(Finding {
            digits: sample * (shift.samples.len() as f64).min(1.0 + seconds / SAMPLE_SECONDS),
            weight: most * size * lasting * timing(scene, &self.metric.points, shift),
            ..Finding::new(kind, self.service, shift.spell, self.describe(shift))
        })
    }

    fn describe(&self, shift: &Shift) -> String {
        let name = text::one_line(&self.metric.name, 80);
        if self.family == Family::Restarts {
            return format!("{name} went up");
        }
        let figure = |value: f64| match value {
            1e3.. if name.contains("bytes") => text::size(value as u64),
            _ => text::number(value),
        };
        let verb = if shift.level < shift.usual { "fell" } else { "rose" };
        let unit = if self.metric.rate { " a second" } else { "" };
        let (level, usual) = (figure(shift.level), figure(shift.usual));
        let lasted = match shift.samples.len() {
            1 => "in one sample".to_owned(),
            _ => format!("over {}", text::duration(shift.spell.period.seconds())),
        };
        let status = error_status(self.metric).map(|status| text::one_line(status, 20));
        let name = status.map_or(name.clone(), |status| format!("{name} with status {status}"));
        format!("{name} {verb} to {level}{unit} {lasted} (baseline {usual})")
    }
}

/// The requests of a service, summed over its series.
fn load(traffic: &[&Metric]) -> Vec<Point> {
    let mut sums = BTreeMap::new();
    let requests = traffic.iter().filter(|metric| !metric.name.contains("network"));
    for &(time, value) in requests.flat_map(|metric| &metric.points) {
        *sums.entry(time).or_default() += value;
    }
    sums.into_iter().collect()
}

/// By how much a service's requests grew in a period; 1 if they did not, or nothing says.
fn load_growth(load: &[Point], period: TimeRange) -> f64 {
    let (before, later) = load.split_at(load.partition_point(|point| point.0 < period.from));
    let during = &later[..later.partition_point(|point| point.0 <= period.to)];
    let [before, during] = [before, during].map(|points| {
        // Series that were scraped at different times do not fall together, and make many points.
        median(values(points).step_by(points.len() / LOAD_SAMPLES + 1))
    });
    if before > 0.0 { (during / before).max(1.0) } else { 1.0 }
}
