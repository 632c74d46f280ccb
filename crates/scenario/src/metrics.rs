//! The metrics that a cluster's Prometheus would hold, as replies to range queries.

use std::f64::consts::TAU;
use std::ops::Range;

use rand::prelude::*;
use serde_json::{Value, json};

use super::simulation::Simulation;
use super::world::{DAY, MINUTE, Ms, POOLER, SECOND, ServiceId};

const SCRAPE: Ms = 15.0 * SECOND;
/// A metric that shifts before the logs begin is exported for this long, at a coarser step.
const HISTORY: Ms = 14.0 * DAY;
const HISTORY_STEP: Ms = 15.0 * MINUTE;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Metric {
    Cpu,
    Throttled,
    Memory,
    OpenFiles,
}

/// For a while, a metric of a service departs from its usual level.
pub struct Shift {
    service: ServiceId,
    metric: Metric,
    during: Range<Ms>,
    /// The factor at the start and at the end.
    factors: (f64, f64),
}

impl Shift {
    pub fn level(service: ServiceId, metric: Metric, during: Range<Ms>, factor: f64) -> Self {
        Self { service, metric, during, factors: (factor, factor) }
    }

    pub fn ramp(service: ServiceId, metric: Metric, during: Range<Ms>, factor: f64) -> Self {
        Self { service, metric, during, factors: (1.0, factor) }
    }

    fn factor(&self, at: Ms) -> f64 {
        let Range { start, end } = self.during;
        let (first, last) = self.factors;
        if (start..=end).contains(&at) {
            first + (last - first) * (at - start) / (end - start)
        } else {
            1.0
        }
    }
}

impl Metric {
    const ALL: [Self; 4] = [Self::Cpu, Self::Throttled, Self::Memory, Self::OpenFiles];

    /// Its name, the range of usual levels, and how far a sample strays from the level.
    fn profile(self) -> (&'static str, Range<f64>, f64) {
        match self {
            Self::Cpu => ("container_cpu_usage_cores", 0.08..0.24, 0.15),
            Self::Throttled => ("container_cpu_throttled_ratio", 0.006..0.012, 0.3),
            Self::Memory => ("container_memory_working_set_bytes", 2.2e8..5.6e8, 0.015),
            Self::OpenFiles => ("process_open_fds", 150.0..180.0, 0.03),
        }
    }
}

/// The name of each metric, with Prometheus's reply.
pub fn replies(sim: &mut Simulation) -> Vec<(&'static str, Value)> {
    let services = sim.world.by_name();
    let mut replies = Vec::new();
    let mut reply = |name, result: Vec<Value>| {
        let data = json!({"resultType": "matrix", "result": result});
        replies.push((name, json!({"status": "success", "data": data})));
    };
    for metric in Metric::ALL {
        reply(metric.profile().0, services.iter().map(|&id| gauge(sim, id, metric)).collect());
    }

    let name = "kube_pod_container_status_restarts_total";
    let restarts = |&id: &ServiceId| {
        let own = sim.restarts.iter().filter(|(service, _)| *service == id);
        counter(sim, name, id, own.map(|(_, at)| *at).collect())
    };
    reply(name, services.iter().map(restarts).collect());

    for (name, least) in [("http_server_requests_total", 0), ("http_server_errors_total", 500)] {
        let answers = |&id: &ServiceId| {
            let served = sim.spans.iter().filter(|span| span.served && span.service == id);
            let counted = served.filter(|span| span.status >= Some(least));
            counter(sim, name, id, counted.map(|span| span.during.end).collect())
        };
        reply(name, services.iter().filter(|&&id| id != POOLER).map(answers).collect());
    }
    replies
}

fn gauge(sim: &mut Simulation, service: ServiceId, metric: Metric) -> Value {
    let (name, levels, scatter) = metric.profile();
    let level = sim.rng.random_range(levels);
    let shifts = || sim.shifts.iter().filter(|shift| shift.metric == metric);
    let reaches_back = shifts().any(|shift| shift.during.start < 0.0);
    let mut times =
        if reaches_back { grid(-HISTORY..-HISTORY_STEP, HISTORY_STEP) } else { Vec::new() };
    times.extend(scrapes(sim));
    times.retain(|&at| !sim.is_down(service, at));

    let mut points = Vec::new();
    for at in times {
        let own = shifts().filter(|shift| shift.service == service);
        let shifted: f64 = own.map(|shift| shift.factor(at)).product();
        let daily = 1.0 + 0.06 * (TAU * at / DAY).sin();
        let load = if metric == Metric::Memory { 1.0 } else { 0.3 + 0.7 * sim.load(at) };
        let value =
            level * shifted * daily * load * (1.0 + sim.rng.random_range(-scatter..scatter));
        points.push((at, format!("{value:.*}", if level < 1.0 { 4 } else { 0 })));
    }
    series(sim, name, service, points)
}

fn counter(sim: &Simulation, name: &str, service: ServiceId, mut times: Vec<Ms>) -> Value {
    times.sort_by(f64::total_cmp);
    let count = |at| (at, times.partition_point(|&time| time <= at).to_string());
    series(sim, name, service, scrapes(sim).into_iter().map(count).collect())
}

fn scrapes(sim: &Simulation) -> Vec<Ms> {
    grid(0.0..sim.end, SCRAPE * sim.stretch().round())
}

/// Both ends belong to it, as in a range query.
fn grid(range: Range<Ms>, step: Ms) -> Vec<Ms> {
    let steps = ((range.end - range.start) / step) as u32;
    (0..=steps).map(|index| range.start + f64::from(index) * step).collect()
}

fn series(sim: &Simulation, name: &str, service: ServiceId, points: Vec<(Ms, String)>) -> Value {
    let values =
        points.into_iter().map(|(at, value)| json!([sim.world.time(at).as_second(), value]));
    json!({
        "metric": {"__name__": name, "namespace": "shop", "service": sim.world.services[service].name},
        "values": values.collect::<Vec<_>>(),
    })
}
