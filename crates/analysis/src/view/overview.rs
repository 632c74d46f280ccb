//! `overview`: the sources, services, time span and volumes, and what cannot be queried.

use std::collections::BTreeSet;

use rayon::prelude::*;

use super::axis::{BARS, sparkline};
use super::cluster;
use super::scope::absence;
use super::words::{self, Clock};
use super::{Scope, View, Writer, documents, edges};
use cairn_core::facts::{Curve, Facts, Figure, Gap, Inventory, Signal};
use cairn_core::text;
use cairn_core::time::TimeRange;
use cairn_kube::Cluster;
use cairn_telemetry::index::{Count, Index, ServiceId};
use cairn_telemetry::record::Level;

const SIGNALS: [Signal; 4] = [Signal::Logs, Signal::Traces, Signal::Metrics, Signal::Events];
/// The services past these are only named.
const DETAILED_SERVICES: usize = 8;
const CURVE_POINTS: usize = 96;
/// A service with at least so many logs has gone silent if it has none in this last share of the time.
const SILENT_SHARE: f64 = 0.15;
const SILENT_RECORDS: u64 = 200;

/// How much of one signal there is, and how much of it failed.
#[derive(Clone, Copy, Default)]
struct Volume {
    count: u64,
    failed: u64,
    /// `count` and `failed` in the sources, where they hold more than was read.
    held: Option<(Count, Count)>,
    period: Option<TimeRange>,
}

impl Volume {
    fn add(&mut self, other: Self) {
        self.count += other.count;
        self.failed += other.failed;
        self.period = self.period.into_iter().chain(other.period).reduce(TimeRange::join);
    }

    /// `48,112 logs (412 errors)`
    fn describe(self, signal: Signal) -> String {
        let (all, failures) =
            self.held.unwrap_or((Count::exact(self.count), Count::exact(self.failed)));
        let (count, failed) = match signal {
            Signal::Logs => (words::count_of(all, "log"), words::count_of(failures, "error")),
            Signal::Traces => {
                (words::count_of(all, "span"), format!("{} failed", words::count(failures)))
            }
            Signal::Metrics => (format!("{} series", text::count(self.count)), String::new()),
            Signal::Events => {
                (text::plural(self.count, "event"), text::plural(self.failed, "error"))
            }
        };
        if failures.value > 0.0 { format!("{count} ({failed})") } else { count }
    }

    fn is_present(self) -> bool {
        self.count > 0 || self.held.is_some_and(|(all, _)| all.value > 0.0)
    }
}

/// What the host knows before the model asks anything.
pub fn inventory(index: &Index, cluster: &Cluster) -> Inventory {
    let signals =
        |service| SIGNALS.into_iter().filter(|&signal| index.has(service, signal)).collect();
    Inventory {
        records: index.records() as u64,
        range: index.period(),
        services: cluster::workloads(cluster)
            .map(|workload| (workload.name, BTreeSet::new()))
            .chain(
                index.services().map(|service| (index.name(service).to_owned(), signals(service))),
            )
            .collect(),
        objects: cluster::suspects(cluster),
        edges: edges::all(index),
        gaps: gaps(index, cluster),
        failed: Vec::new(),
        cluster_digest: crate::recheck::digest(cluster),
    }
}

/// The signals that only the index can hold. A cluster's objects come with their own events.
fn expected(cluster: &Cluster) -> impl Iterator<Item = Signal> {
    SIGNALS
        .into_iter()
        .filter(|&signal| signal != Signal::Events || cluster.events().next().is_none())
}

fn gaps(index: &Index, cluster: &Cluster) -> Vec<Gap> {
    expected(cluster)
        .filter_map(|signal| absence(index, signal))
        .chain(index.gaps().iter().cloned())
        .collect()
}

pub fn overview(scope: &Scope<'_>) -> View {
    describe(scope, DETAILED_SERVICES)
}

/// The overview without the volumes of single services.
pub(super) fn summary(scope: &Scope<'_>) -> View {
    describe(scope, 0)
}

fn describe(scope: &Scope<'_>, detailed: usize) -> View {
    let index = scope.index;
    let mut headline = scope.all(index.records() as u64, "record");
    if !index.metrics().is_empty() {
        headline += &format!(" and {} series", text::count(index.metrics().len() as u64));
    }
    headline += &format!(" in {}", text::plural(index.files().len() as u64, "file"));
    if !scope.cluster.is_empty() {
        headline += ", and the state of a cluster";
    }
    headline.extend(index.coverage().map(|coverage| format!(" (read: {coverage})")));
    let mut writer = Writer::new(scope.tokens);
    let when = index.period().map(|period| format!(", {}", words::dated(period)));
    writer.line(&format!("overview: {headline}{}", when.unwrap_or_default()));

    let (services, totals) = volumes(index);
    for (signal, volume) in
        SIGNALS.into_iter().zip(totals).filter(|(_, volume)| volume.is_present())
    {
        writer.line(&signal_line(scope, signal, volume));
    }
    if !scope.cluster.is_empty() {
        writer.line(&cluster::summary(scope.cluster));
    }
    if !index.declared_calls().is_empty() {
        let edges = text::plural(index.declared_calls().len() as u64, "edge");
        writer.line(&format!("call graph: {edges} declared; service_edges lists them"));
    }
    if let Some((at, data)) = scope.at.zip(index.period()).filter(|&(at, data)| !data.contains(at))
    {
        let side = if at < data.from { "before" } else { "after" };
        writer.line(&format!(
            "The time asked about, {}, is {side} all the data",
            jiff::Timestamp::from(at)
        ));
    }
    let gaps = gaps(index, scope.cluster);
    let lines = gaps.iter().map(|gap| format!("Gap: {}", text::one_line(&gap.to_string(), 200)));
    let lines = Writer::within(writer.room() * 2 / 3, lines);
    lines.iter().for_each(|line| writer.line(line));
    if lines.len() < gaps.len() {
        let sources = gaps[lines.len()..].iter().map(|gap| text::one_line(&gap.source, 40));
        writer.line(&format!("More gaps: {}", words::some(sources, 3)));
    }
    if index.documents().len() > 0 {
        let documents = words::some(index.documents().map(documents::describe), 4);
        writer.line(&format!("Documents: {documents} | documents reads them"));
    }
    list_services(scope, &mut writer, &services, detailed);
    let unlisted =
        cluster::workloads(scope.cluster).filter(|one| index.service(&one.name).is_none());
    let unlisted: BTreeSet<_> = unlisted.map(|workload| workload.name).collect();
    if !unlisted.is_empty() {
        writer.offer(&format!("Workloads with no records: {}", text::some(&unlisted, 12)));
    }
    let files = index.files().map(|(file, path)| {
        let name = path.rsplit(std::path::is_separator).next().unwrap_or(path);
        format!("f{file} {}", text::one_line(name, 60))
    });
    if detailed > 0 {
        writer.offer(&format!("Files: {}", words::some(files, detailed)));
    }

    let curves: Vec<Curve> = [Signal::Logs, Signal::Traces]
        .into_iter()
        .filter_map(|signal| curve(scope, signal))
        .collect();
    let figures = if curves.is_empty() { Vec::new() } else { vec![Figure::Curves(curves)] };
    writer.finish(Facts {
        headline,
        range: index.period(),
        gaps,
        figures,
        services: index.services().map(|service| index.name(service).to_owned()).collect(),
        absent: expected(scope.cluster)
            .filter(|&signal| absence(index, signal).is_some())
            .collect(),
        ..Facts::default()
    })
}

/// The volumes of each service and of all, in the order of `SIGNALS`.
fn volumes(index: &Index) -> (Vec<[Volume; 4]>, [Volume; 4]) {
    let mut services = vec![[Volume::default(); 4]; index.services().len()];
    let mut totals = [Volume::default(); 4];
    let mut add = |service: ServiceId, signal: Signal, volume: Volume| {
        totals[signal as usize].add(volume);
        services[service.position()][signal as usize].add(volume);
    };
    for template in index.templates() {
        let (count, period) = (template.count(), index.extent(template));
        let volume = Volume { count, failed: template.failed, held: None, period };
        add(template.service, template.signal, volume);
    }
    for metric in index.metrics() {
        add(
            metric.service,
            Signal::Metrics,
            Volume { count: 1, period: metric.period(), ..Volume::default() },
        );
    }
    let each = index.services().map(Some).zip(&mut services);
    for (service, volumes) in each.chain([(None, &mut totals)]).filter(|_| index.is_partial()) {
        for signal in [Signal::Logs, Signal::Traces] {
            let from = |level| index.volume(signal, service, level, TimeRange::ALL);
            volumes[signal as usize].held = Some((from(Level::Unknown), from(Level::Error)));
        }
    }
    (services, totals)
}

fn counts(scope: &Scope<'_>, signal: Signal, cells: usize) -> Vec<f64> {
    let (axis, mut sums) = (scope.axis(signal, cells), vec![0.0; cells]);
    let templates: Vec<_> = scope.index.templates_of(signal, None).collect();
    let each = templates.par_iter().map(|template| axis.counts(scope.index, template));
    for counts in each.collect::<Vec<_>>() {
        sums.iter_mut().zip(counts).for_each(|(sum, count)| *sum += count);
    }
    sums
}

fn curve(scope: &Scope<'_>, signal: Signal) -> Option<Curve> {
    let axis = Some(scope.axis(signal, CURVE_POINTS)).filter(|axis| axis.seconds() > 0.0)?;
    let times = axis.starts().iter().map(|start| start.0 as f64 / 1e9);
    Some(Curve {
        name: signal.to_string(),
        points: times.zip(counts(scope, signal, CURVE_POINTS)).collect(),
    })
}

fn signal_line(scope: &Scope<'_>, signal: Signal, volume: Volume) -> String {
    let (index, mut line) = (scope.index, format!("{signal}: {}", volume.describe(signal)));
    if signal == Signal::Metrics {
        let names: BTreeSet<&str> =
            index.metrics().iter().map(|metric| metric.name.as_str()).collect();
        line += &format!(" of {}", text::plural(names.len() as u64, "name"));
    }
    let clock = Clock::new(index.period());
    let stretches: Vec<String> =
        index.recorded(signal).iter().map(|&period| clock.period(period)).collect();
    match volume.period {
        None => line + ", with no times",
        Some(_) if matches!(signal, Signal::Metrics | Signal::Events) => {
            format!("{line}, {}", stretches.join(" and "))
        }
        Some(_) => format!(
            "{line}, {} {}",
            stretches.join(" and "),
            sparkline(&counts(scope, signal, BARS))
        ),
    }
}

/// Services that fell silent come first, then those with the most failures, then the busiest.
fn list_services(scope: &Scope<'_>, writer: &mut Writer, volumes: &[[Volume; 4]], detailed: usize) {
    let index = scope.index;
    let mut services: Vec<ServiceId> = index.services().collect();
    services.sort_by_key(|service| {
        let sum = |of: fn(&Volume) -> u64| volumes[service.position()].iter().map(of).sum::<u64>();
        std::cmp::Reverse((sum(|volume| volume.failed), sum(|volume| volume.count)))
    });
    let axis = scope.axis(Signal::Logs, 1);
    let silent_after = |service: &ServiceId| {
        let logs = volumes[service.position()][Signal::Logs as usize];
        logs.period.map(|period| period.to).filter(|&last| {
            logs.count >= SILENT_RECORDS
                && axis.seconds_before(last) < (1.0 - SILENT_SHARE) * axis.seconds()
        })
    };
    services.sort_by_key(|service| silent_after(service).is_none());
    let line = |service: &ServiceId| {
        let volumes = volumes[service.position()];
        let present = SIGNALS.into_iter().zip(volumes).filter(|(_, volume)| volume.is_present());
        let mut parts: Vec<String> =
            present.map(|(signal, volume)| volume.describe(signal)).collect();
        let last = silent_after(service);
        parts.extend(
            last.map(|last| format!("no logs after {}", scope.clock(Signal::Logs).second(last))),
        );
        let parts = if parts.is_empty() { "only in calls".to_owned() } else { parts.join(", ") };
        format!("  {}: {parts}", index.name(*service))
    };
    let lines = Writer::within(writer.room() * 2 / 3, services.iter().take(detailed).map(line));
    if !lines.is_empty() {
        writer.line(&format!("Services:\n{}", lines.join("\n")));
    }
    // A name alone is enough to ask about a service, and costs a quarter of its line.
    let folded = || services[lines.len()..].iter().map(|&service| index.name(service));
    if folded().len() > 0 {
        let fitting = Writer::within(writer.room() + 30, folded().map(str::to_owned)).len().max(1);
        let heading = if lines.is_empty() { "" } else { "Folded: " };
        let count = text::plural(folded().len() as u64, "service");
        writer.line(&format!("{heading}{count}: {}", words::some(folded(), fitting)));
    }
}
