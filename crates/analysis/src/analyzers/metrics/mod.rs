//! Metrics that left their usual level, differ from their peers, or are used up.
//!
//! What a metric measures says what a shift means. A full CPU or a growing heap is a fault.
//! Latency and failures are symptoms, which move in every caller too. Traffic is a trigger.

mod series;

use std::collections::{BTreeMap, BTreeSet};

use cairn_core::facts::Signal;
use cairn_core::finding::{Basis, Measure, MetricShift, Problem};
use cairn_core::text;
use cairn_core::time::{Interval, TimeRange};
use cairn_telemetry::index::{Index, ServiceId};
pub use series::{Series, classify};

use super::{Observation, Role};
use crate::detect::{self, Point, Shift, values};
use crate::evidence::Evidence;
use crate::quantile::{median, quantile};
use crate::thresholds::{
    BESIDE_FLEET, CERTAIN, CLEAR, CONCLUSIVE, DISK_BYTES, DISTINCT_FACTOR, EXHAUSTED, MAJORITY,
};
use crate::thresholds::{
    COUNT, NEAR, RELATED, SHARE_NOISE, SHARE_OF_HARM, SLIGHT_GROWTH, STRONG, UTILIZATION, WEAK,
};
use crate::thresholds::{FAINT, FEW, FULL, GROWTH, LASTED, LOST_REQUESTS, MODERATE, NOISE_FLOOR};

struct Context<'e, 'a> {
    evidence: &'e Evidence<'a>,
    /// The usual level of each metric in the busier services.
    fleet: BTreeMap<String, f64>,
    /// The requests of each service.
    load: BTreeMap<ServiceId, Vec<Point>>,
}

pub fn analyze<'a>(evidence: &Evidence<'a>, _: &[Observation<'a>]) -> Vec<Observation<'a>> {
    let mut all = series::classify(evidence.index.metrics());
    all.retain(|series| {
        !series.is_the_hosts() || evidence.entities.get(series.metric.service).is("Node")
    });
    let context = Context::new(evidence, &all);
    // Spans tell who waits for whom, and how many requests there are, better than metrics can.
    let has_spans = |series: &Series| evidence.index.has(series.metric.service, Signal::Traces);
    all.retain(|series| match series.measure {
        Measure::Latency => !has_spans(series),
        Measure::Traffic => !has_spans(series) && series.counts_requests(),
        _ => true,
    });
    all.iter_mut().for_each(|series| context.drop_idle_samples(series));
    all.retain(|series| !series.points.is_empty());

    let subject = |series: &Series| (series.metric.service, series.measure);
    let covered: BTreeSet<_> =
        all.iter().filter(|series| series.speaks_for_its_measure()).map(subject).collect();
    let is_telling = |series: &&Series| {
        series.speaks_for_its_measure()
            || series.is_throttling()
            || !covered.contains(&subject(series))
    };
    let telling: Vec<_> = all.iter().filter(is_telling).collect();
    let own = telling.iter().filter_map(|&series| {
        Some((series, context.changed(series).or_else(|| context.used_up(series))?))
    });

    // The worst finding for each entity and measure.
    let mut found: Vec<_> = own.chain(context.outliers(&telling)).collect();
    found.sort_by(|a, b| a.1.severity().total_cmp(&b.1.severity()));
    let best: BTreeMap<_, _> = found
        .into_iter()
        .map(|(series, one)| ((one.entity().clone(), series.measure), one))
        .collect();

    // Of the services that are slow or fail, the cause is among those where the most harm is done.
    let mut most_harm = BTreeMap::<Measure, f64>::new();
    for ((_, measure), one) in &best {
        let most = most_harm.entry(*measure).or_default();
        *most = most.max(one.harm.unwrap_or(0.0) * one.severity());
    }
    let weighed = best.into_iter().map(|((_, measure), one)| {
        let share = one
            .harm
            .map(|harm| SHARE_OF_HARM.of(harm / most_harm[&measure].max(f64::MIN_POSITIVE)));
        Observation { specificity: one.specificity * share.unwrap_or(1.0), ..one }
    });
    weighed.collect()
}

/// Whether any series measures latency or failures.
pub fn measures_harm(index: &Index) -> bool {
    let is_harm = |series: &Series| series.measure.is_symptom();
    series::classify(index.metrics()).iter().any(is_harm)
}

impl<'e, 'a> Context<'e, 'a> {
    fn new(evidence: &'e Evidence<'a>, all: &[Series]) -> Self {
        let mut levels = BTreeMap::<&str, Vec<f64>>::new();
        let mut requests = BTreeMap::<ServiceId, BTreeMap<_, f64>>::new();
        for series in all {
            // A series that is mostly nothing has its level in its spikes.
            let level = [0.5, 0.9].map(|part| quantile(values(&series.points), part));
            levels
                .entry(&series.name)
                .or_default()
                .extend(level.into_iter().find(|&level| level != 0.0));
            if series.counts_requests() {
                let sums = requests.entry(series.metric.service).or_default();
                series
                    .points
                    .iter()
                    .for_each(|&(time, value)| *sums.entry(time).or_default() += value);
            }
        }
        Self {
            evidence,
            fleet: levels
                .into_iter()
                .map(|(name, levels)| (name.to_owned(), quantile(levels, 0.9)))
                .collect(),
            load: requests
                .into_iter()
                .map(|(service, sums)| (service, sums.into_iter().collect()))
                .collect(),
        }
    }

    /// Exports write 0 for the latency and the success rate of a time without requests.
    fn drop_idle_samples(&self, series: &mut Series) {
        let load = self.load.get(&series.metric.service).map_or(&[][..], Vec::as_slice);
        let is_idle = |time| {
            load.binary_search_by_key(&time, |point| point.0).is_ok_and(|at| load[at].1 == 0.0)
        };
        match series.measure {
            Measure::Latency => series.points.to_mut().retain(|point| point.1 > 0.0),
            Measure::Availability => series.points.to_mut().retain(|point| !is_idle(point.0)),
            _ => {}
        }
    }

    /// A service's usual requests before a range, and their level within it.
    fn load(&self, series: &Series, range: TimeRange) -> Option<[f64; 2]> {
        let load = self.load.get(&series.metric.service)?;
        let (before, later) = load.split_at(load.partition_point(|point| point.0 < range.from));
        let during = &later[..later.partition_point(|point| point.0 <= range.to)];
        Some(
            [if before.is_empty() { during } else { before }, during]
                .map(|points| median(values(points))),
        )
    }

    fn changed(&self, series: &Series) -> Option<Observation<'a>> {
        let (timeline, badness) = (&self.evidence.timeline, series.badness());
        let noise = series.full_scale.map_or(0.0, |full| SHARE_NOISE * full);
        let ceiling = series
            .full_scale
            .filter(|_| series.measure.is_resource())
            .map_or(f64::INFINITY, |full| FULL * full);
        let rise = detect::shift(timeline, &badness, noise, ceiling)
            .or_else(|| detect::climb(timeline, &badness).filter(|_| series.measure.is_resource()));
        let rise = rise.map(|shift| Shift {
            usual: series.to_badness(shift.usual),
            level: series.to_badness(shift.level),
            ..shift
        });
        // Traffic, and a measure that is not known, may be wrong in either direction.
        let fall = || {
            let negated: Vec<_> =
                series.points.iter().map(|&(time, value)| (time, -value)).collect();
            let shift = detect::shift(timeline, &negated, noise, f64::INFINITY)?;
            Some(Shift { usual: -shift.usual, level: -shift.level, ..shift })
        };
        let shift = rise.or_else(|| series.measure.is_neutral().then(fall)?)?;
        Some(self.observe(series, &shift, None)).filter(|found| found.effect > 0.0)
    }

    /// A share that stands at its limit to the end, or requests of which most fail throughout.
    fn used_up(&self, series: &Series) -> Option<Observation<'a>> {
        let last = &series.points[series.points.len().saturating_sub(FEW)..];
        let level = median(values(last));
        let share = series.to_badness(level) / series.full_scale?;
        let (role, limit) = match series.measure {
            Measure::Disk => (Role::Symptom, EXHAUSTED),
            Measure::Cpu | Measure::Memory | Measure::Saturation => (Role::Fault, EXHAUSTED),
            Measure::Availability | Measure::Errors => (Role::Symptom, MAJORITY),
            _ => return None,
        };
        let since = series
            .points
            .iter()
            .rev()
            .take_while(|point| {
                series.to_badness(point.1) / series.full_scale.unwrap_or(1.0) >= limit
            })
            .last()?;
        let when =
            Interval { range: TimeRange { from: since.0, to: last.last()?.0 }, ongoing: true };
        // A cache or a batch job may run full for ever. A disk may not.
        let is_old =
            self.evidence.timeline.predates_trouble(when.range) && series.measure != Measure::Disk;
        let samples =
            series.points.len() - series.points.partition_point(|point| point.0 < since.0);
        let problem = self.problem(series, (level, None), samples, None);
        let effect = self.evidence.timeline.timeliness(when) * if is_old { WEAK } else { STRONG };
        let found = Observation::new(
            self.evidence.entity(series.metric.service),
            problem,
            Some(when),
            role,
            effect,
        );
        // Requests that only began to be made, and fail, are the doing of whoever began to make them.
        let is_new = self.load(series, when.range).is_some_and(|[usual, _]| usual == 0.0);
        let is_throughout = series.metric.points.first() == Some(since) && !is_new;
        let counts = if series.measure.is_resource() {
            is_throughout || samples >= FEW
        } else {
            is_throughout
        };
        (counts && (limit..=1.0 + NOISE_FLOOR).contains(&share)).then(|| found.on(Basis::Invariant))
    }

    /// The replica, or the node, whose latest level lies far above that of all its like.
    fn outliers<'s, 'm>(&self, all: &[&'s Series<'m>]) -> Vec<(&'s Series<'m>, Observation<'a>)> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for &series in all.iter().filter(|series| !series.measure.is_neutral()) {
            let Some((member, labels)) = series.member() else { continue };
            let is_node = self.evidence.entities.get(series.metric.service).is("Node");
            let recent = &series.points[series.points.len() * 3 / 4..];
            let key = (Some(series.metric.service).filter(|_| !is_node), &series.name, labels);
            groups.entry(key).or_default().push((
                series.to_badness(median(values(recent))),
                member,
                series,
            ));
        }
        let outliers =
            groups.into_values().filter(|group| group.len() >= FEW).filter_map(|mut group| {
                group.sort_by(|a, b| b.0.total_cmp(&a.0));
                let ((level, member, series), next, usual) =
                    (group[0], group[1].0, group[group.len() / 2].0);
                let range =
                    TimeRange { from: series.points.first()?.0, to: series.points.last()?.0 };
                let interval = Interval { range, ongoing: true };
                // A leader or a hot shard always differs. With a healthy past to see, only a change counts.
                let is_old = self.evidence.timeline.predates_trouble(range);
                let (usual, timeliness) =
                    (series.to_badness(usual), if is_old { WEAK } else { STRONG });
                let samples = 0..series.points.len();
                let shift = Shift {
                    samples,
                    interval,
                    usual,
                    level: series.to_badness(level),
                    significance: CERTAIN,
                    timeliness,
                };
                (level > 0.0 && level > DISTINCT_FACTOR * next)
                    .then(|| (series, self.observe(series, &shift, Some(member)).on(Basis::Peer)))
            });
        outliers.collect()
    }

    fn problem(
        &self,
        series: &Series,
        (level, usual): (f64, Option<f64>),
        samples: usize,
        member: Option<&str>,
    ) -> Problem {
        let per_second = series.metric.rate && series.measure != Measure::Latency;
        let member = member.map(|member| text::one_line(member, 80));
        Problem::Metric(MetricShift {
            name: series.name.clone(),
            measure: series.measure,
            member,
            level,
            usual,
            per_second,
            samples,
        })
    }

    fn observe(&self, series: &Series, shift: &Shift, member: Option<&str>) -> Observation<'a> {
        let (entity, range) = (self.evidence.entity(series.metric.service), shift.interval.range);
        let (rise, load) = ((shift.level - shift.usual).abs(), self.load(series, range));
        let growth = shift.growth().max(1.0 / shift.growth());
        // More work takes more of everything, and brings more errors.
        let load_growth =
            load.map_or(1.0, |[usual, now]| (now / usual.max(f64::MIN_POSITIVE)).max(1.0));
        let (role, size) = match (series.measure, series.full_scale) {
            (Measure::Restarts, _) => (Role::Fault, MODERATE),
            (Measure::Readiness, _) => (Role::Fault, MODERATE * GROWTH.of(growth)),
            (Measure::Latency, _) => (Role::Symptom, SLIGHT_GROWTH.of(growth)),
            (Measure::Availability | Measure::Errors, Some(full)) => {
                (Role::Symptom, LOST_REQUESTS.of(rise / full))
            }
            (Measure::Availability | Measure::Errors, None) => {
                let share = load
                    .filter(|load| load[1] > 0.0)
                    .map_or(1.0, |load| LOST_REQUESTS.of(rise / load[1]));
                // A counter's rate gives the number of errors, and a stray few are no symptom.
                let many = if series.metric.rate {
                    COUNT.of(rise * series.seconds_of(&shift.samples))
                } else {
                    1.0
                };
                (Role::Symptom, share * many * GROWTH.of(growth / load_growth))
            }
            (Measure::Traffic, _) if shift.level < shift.usual => {
                (Role::Fault, WEAK * GROWTH.of(growth))
            }
            (Measure::Traffic, _) => {
                (Role::Trigger, FAINT * f64::from(growth >= DISTINCT_FACTOR && shift.usual > 0.0))
            }
            // Each miss of a cache is load on what lies behind it.
            (Measure::Other, _) if series.is_inverted => {
                (Role::Fault, STRONG * SLIGHT_GROWTH.of(growth))
            }
            (Measure::Other, _) => (Role::Fault, WEAK * GROWTH.of(growth)),
            _ => (Role::Fault, self.pressure(series, shift, growth / load_growth)),
        };
        let has_passed = !shift.interval.ongoing && series.measure != Measure::Restarts;
        let step =
            series.points.get(shift.samples.end).map_or(0.0, |next| range.to.seconds_until(next.0));
        let lasting = if has_passed { LASTED.of(range.seconds() + step).max(CLEAR) } else { 1.0 };
        // A resource may fill for hours before it hurts. Anything else that began so early is no news.
        // Logs or spans would show the trouble that was asked about, so beside them less time is given.
        let grace = if self.evidence.index.records() > 0 { NEAR } else { RELATED };
        let is_stale = !series.measure.is_resource()
            && self.evidence.timeline.predates_trouble(TimeRange::at(range.from.plus(grace)));
        let lasting = lasting * if is_stale { WEAK } else { 1.0 };
        let problem =
            self.problem(series, (shift.level, Some(shift.usual)), shift.samples.len(), member);
        let found = Observation::new(
            entity,
            problem,
            Some(shift.interval),
            role,
            size * lasting * shift.timeliness,
        );
        let is_per_request = series.measure == Measure::Latency || series.full_scale.is_some();
        let harm = if is_per_request { load.map(|load| rise * load[0]) } else { Some(rise) };
        Observation {
            significance: if series.measure == Measure::Restarts {
                CERTAIN
            } else {
                shift.significance
            },
            harm: harm.filter(|_| role == Role::Symptom),
            // Latency and failures say where trouble is, and never why.
            specificity: match role {
                Role::Symptom if series.is_of_outgoing_calls() => WEAK,
                // Where others have spans, a service without them is most often a proxy in front.
                Role::Symptom
                    if series.measure == Measure::Latency
                        && self.evidence.index.period_of(Signal::Traces).is_some() =>
                {
                    WEAK
                }
                Role::Symptom => STRONG,
                _ => 1.0,
            },
            ..found
        }
    }

    /// From 0 to 1: how much a rise in the use of a resource matters.
    fn pressure(&self, series: &Series, shift: &Shift, growth: f64) -> f64 {
        let fullness = series.full_scale.map(|full| series.to_badness(shift.level) / full);
        let (most, grown) = match series.measure {
            Measure::Cpu => (CONCLUSIVE, GROWTH.of(growth)),
            Measure::Memory => (CONCLUSIVE, SLIGHT_GROWTH.of(growth)),
            // Sockets, queues and writes also pile up behind a slow callee.
            _ => (STRONG, f64::midpoint(GROWTH.of(growth), SLIGHT_GROWTH.of(growth))),
        };
        if fullness.is_some_and(|share| share >= FULL) {
            return most * SLIGHT_GROWTH.of(growth).max(MODERATE);
        }
        let rise = (shift.level - shift.usual).abs();
        let mut beside_fleet =
            BESIDE_FLEET.of(rise / self.fleet[&series.name].max(f64::MIN_POSITIVE));
        if series.measure == Measure::Disk && series.name.contains("bytes") {
            beside_fleet *= DISK_BYTES.of(rise);
        }
        let matters = match fullness {
            // Memory that multiplies is a leak long before it nears a generous limit.
            Some(share) if series.measure == Measure::Memory => {
                UTILIZATION.of(share).max(beside_fleet / 2.0)
            }
            Some(share) => UTILIZATION.of(share),
            None => beside_fleet,
        };
        // A node is busy because a workload on it is, unless the node is full.
        let is_a_nodes =
            self.evidence.entities.get(series.metric.service).is("Node") && !self.load.is_empty();
        most * grown * matters * if is_a_nodes { WEAK } else { 1.0 }
    }
}
