//! A finding as a series of records, requests or samples, each of which shows it or does not.

use cairn_core::entity::Entity;
use cairn_core::finding::{Finding, Measure, MetricShift, Problem, Slowdown};
use cairn_core::time::Nanos;
use cairn_telemetry::index::traffic::{
    self, Hop, Route,
    Timing::{Own, Whole},
};
use cairn_telemetry::index::{Index, ServiceId, Template, TemplateId};

use crate::analyzers::{Series, classify, logged_millis, takes_step};
use crate::evidence::Evidence;
use crate::evidence::vocabulary::{self, Topic};

/// The share of healthy durations and samples that may lie past any threshold.
const OUTLIERS: f64 = 0.01;
/// Without a usual level, a metric has recovered once it is this much better.
const RELIEF: f64 = 0.1;

#[derive(Debug, Clone, Copy)]
pub struct Trial {
    pub time: Nanos,
    pub is_bad: bool,
}

pub struct Trials {
    pub noun: &'static str,
    /// In time order.
    pub all: Vec<Trial>,
    /// The least share of bad trials to expect of a healthy system.
    pub noise: f64,
}

impl Trials {
    fn new(noun: &'static str, trials: impl IntoIterator<Item = (Nanos, bool)>) -> Self {
        let mut all: Vec<_> =
            trials.into_iter().map(|(time, is_bad)| Trial { time, is_bad }).collect();
        all.sort_by_key(|trial| (trial.time, trial.is_bad));
        Self { noun, all, noise: 0.0 }
    }

    /// Slow is past the geometric mean of the usual duration and the incident's.
    fn slow(noun: &'static str, of: &Slowdown, millis: impl Iterator<Item = (Nanos, f64)>) -> Self {
        let usual = of.usual_millis.unwrap_or(of.millis / 4.0).max(of.millis / 100.0);
        let limit = (usual * of.millis).sqrt();
        Self { noise: OUTLIERS, ..Self::new(noun, millis.map(|(time, own)| (time, own > limit))) }
    }

    /// The time of the last bad trial.
    pub fn recovered_at(&self) -> Nanos {
        self.all.iter().rfind(|trial| trial.is_bad).map_or(Nanos(i64::MIN), |trial| trial.time)
    }
}

pub fn of(evidence: &Evidence<'_>, finding: &Finding) -> Option<Trials> {
    let (entity, requests) = (&finding.entity, || requests(evidence, finding));
    let each = |is_bad: &dyn Fn(&Route) -> bool| {
        Trials::new("request", requests().into_iter().map(|(route, one)| (one.time, is_bad(route))))
    };
    let durations =
        |measure| requests().into_iter().map(move |(_, one)| (one.time, one.millis(measure)));
    let trials = match &finding.problem {
        Problem::Errors { .. }
        | Problem::NamedInErrors { .. }
        | Problem::NewLine { .. }
        | Problem::Stopped { .. } => records(evidence, finding)?,
        Problem::FailedRequests { .. } => each(&|route| route.has_failed_span),
        Problem::MissingStep { step, .. } => each(&|route| !takes_step(evidence, route, step)),
        Problem::Retries { callee, usual_calls, .. } => each(&|route| {
            let calls = route.callees.iter().filter(|&&id| evidence.entities.get(id) == callee);
            calls.count() as u64 >= 2 * usual_calls
        }),
        Problem::SelfTime { slowdown, .. } => Trials::slow("request", slowdown, durations(Own)),
        Problem::SlowRequests { slowdown, .. } => {
            Trials::slow("request", slowdown, durations(Whole))
        }
        Problem::FailedCalls { caller, .. } => {
            let hops = hops(evidence, caller, entity).into_iter();
            Trials::new("call", hops.map(|(hop, one)| (one.time, hop.failed)))
        }
        Problem::Delay { caller, callee, slowdown, .. } => {
            let hops = hops(evidence, caller, callee).into_iter().filter(|(hop, _)| hop.has_gap);
            Trials::slow("call", slowdown, hops.map(|(_, one)| (one.time, one.millis(Own))))
        }
        Problem::LoggedDuration { slowdown, .. } => {
            let from = finding.since()?;
            let millis = logged_millis(evidence.index, template(evidence.index, finding)?, from)?;
            Trials::slow("line", slowdown, millis.into_iter())
        }
        Problem::Metric(shift) => samples(evidence, finding, shift),
        Problem::Silence { .. }
        | Problem::Changed { .. }
        | Problem::SharedNode { .. }
        | Problem::Edited(_)
        | Problem::HoldsLock(_)
        | Problem::WaitsForLock(_)
        | Problem::Violation(_) => return None,
    };
    Some(trials).filter(|trials| !trials.all.is_empty())
}

/// The template of a finding's example. Its id stays while records are added, unless it is merged.
pub fn template<'a>(index: &'a Index, finding: &Finding) -> Option<&'a Template> {
    let by_record =
        || Some(index.find(finding.pointers.record.as_ref()?.parse().ok()?)?.template());
    let by_id = || {
        let number = finding.pointers.template.as_ref()?.strip_prefix('t')?.parse().ok()?;
        index.template_numbered(number).ok()
    };
    by_id().or_else(by_record)
}

/// The services whose records show a finding: for a callee that is named in errors, the caller's.
pub fn writers<'e>(evidence: &'e Evidence<'_>, finding: &Finding) -> &'e [ServiceId] {
    let writer = template(evidence.index, finding).map(|own| evidence.entities.get(own.service));
    evidence.entities.services(writer.unwrap_or(&finding.entity))
}

/// The finding's own records among those that show work. Probes go on when no request comes, and
/// other errors are no sign of health.
fn records(evidence: &Evidence<'_>, finding: &Finding) -> Option<Trials> {
    let (index, services) = (evidence.index, writers(evidence, finding));
    let own = template(index, finding)?;
    let is_work = |template: &Template| {
        services.contains(&template.service)
            && !Topic::Probe.is_in(&template.text)
            && !vocabulary::is_alarming(template)
    };
    let templates = index.templates().iter().filter(|one| one.id == own.id || is_work(one));
    let trials = templates.flat_map(|one| index.entries(one.id)).filter_map(|entry| {
        let is_bad = entry.template().id == own.id && (!entry.is_span() || entry.failed());
        Some((entry.time()?, is_bad))
    });
    Some(Trials::new("record", trials))
}

/// The entity's requests: those of the finding's operation, if it has one.
fn requests<'a>(evidence: &Evidence<'a>, finding: &Finding) -> Vec<(&'a Route, traffic::Trial)> {
    let services = evidence.entities.services(&finding.entity);
    let is_wanted = |endpoint: TemplateId| {
        services.contains(&evidence.index.template(endpoint).service)
            && finding.operation().is_none_or(|operation| evidence.wording(endpoint) == operation)
    };
    let mut all = Vec::new();
    for (&endpoint, requests) in evidence.traffic.requests.iter().filter(|(id, _)| is_wanted(**id))
    {
        // A request may also be filed under its last statement.
        let is_new = |route: &Route| route.operation == endpoint || !is_wanted(route.operation);
        all.extend(requests.trials().filter(is_new).iter());
    }
    all
}

fn hops<'a>(
    evidence: &Evidence<'a>,
    caller: &Entity,
    callee: &Entity,
) -> Vec<(&'a Hop, traffic::Trial)> {
    let edges = evidence.traffic.hops.iter().filter(|(edge, _)| {
        evidence.entities.get(edge.0) == caller && evidence.entities.get(edge.1) == callee
    });
    edges.flat_map(|(_, hops)| Vec::from_iter(hops.trials().iter())).collect()
}

fn series_of<'a>(evidence: &Evidence<'a>, entity: &Entity) -> Vec<Series<'a>> {
    let mut all = classify(evidence.index.metrics());
    all.retain(|series| evidence.entities.get(series.metric.service) == entity);
    all
}

/// The samples of the series that showed the shift, and of their replicas, since a fix often
/// replaces the pods.
fn samples(evidence: &Evidence<'_>, finding: &Finding, shift: &MetricShift) -> Trials {
    let mut all = series_of(evidence, &finding.entity);
    all.retain(|series| series.name == shift.name);
    let is_bad = |series: &Series<'_>, value: f64| match shift.usual {
        Some(usual) => (value - f64::midpoint(usual, shift.level)) * (shift.level - usual) > 0.0,
        None => {
            let level = series.to_badness(shift.level);
            series.to_badness(value) >= level - RELIEF * level.abs()
        }
    };
    let is_during = |time| finding.when.is_none_or(|when| when.range.contains(time));
    let showed_it = |series: &&Series<'_>| {
        let bad = || series.points.iter().filter(|&&(_, value)| is_bad(series, value));
        let is_its_usual = shift.usual.is_some() && bad().count() == series.points.len();
        bad().any(|&(time, _)| is_during(time)) && (!is_its_usual || shift.member.is_some())
    };
    let like = |series: &Series<'_>| match series.member() {
        Some((_, others)) => others.into_iter().cloned().collect(),
        None => series.metric.labels.clone(),
    };
    let kinds: Vec<Vec<_>> = all.iter().filter(showed_it).map(like).collect();
    let related = all.iter().filter(|series| kinds.contains(&like(series)));
    let points = related.flat_map(|series| {
        series.points.iter().map(move |&(time, value)| (time, is_bad(series, value)))
    });
    Trials { noise: OUTLIERS, ..Trials::new("sample", points) }
}

/// Whether the entity counts its requests, and has had none after `time`. Its error rate, latency
/// and load then fall by themselves.
pub fn is_idle(evidence: &Evidence<'_>, finding: &Finding, time: Nanos) -> bool {
    let Some(shift) = finding.metric() else { return false };
    let all = series_of(evidence, &finding.entity);
    let counters = all.iter().filter(|series| series.counts_requests());
    let mut later =
        counters.flat_map(|one| one.points.iter()).filter(|point| point.0 > time).peekable();
    shift.measure != Measure::Traffic && later.peek().is_some() && later.all(|point| point.1 == 0.0)
}
