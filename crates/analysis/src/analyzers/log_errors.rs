//! Warnings and errors in logs.
//!
//! Every window has ERROR lines, and some come in bursts all day. What counts is a burst beyond
//! anything that the same statement did before. Without a baseline, it is an error that makes up
//! much of what a service writes, or whose words no healthy system uses.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::OnceLock;

use cairn_core::entity::Entity;
use cairn_core::facts::Signal;
use cairn_core::finding::{Basis, Condition, ErrorText, Occurrences, Problem};
use cairn_core::time::{Interval, Nanos, TimeRange};
use cairn_telemetry::index::traffic::{Carrier, History, Step, Trials};
use cairn_telemetry::index::{Entry, Template, TemplateId, Times};
use cairn_telemetry::record::Level;
use rayon::prelude::*;

use super::{Observation, Role};
use crate::detect::{self, Burst, Episode, Tested};
use crate::evidence::samples::{self, Sample};
use crate::evidence::vocabulary::Topic;
use crate::evidence::{Evidence, gravity};
use crate::thresholds::{CERTAIN, DOMINANCE, FAINT, FEW, MODERATE, NEAR, NEGLIGIBLE};
use crate::thresholds::{
    DISTINCT_FACTOR, NEARLY_ALL, PROMINENT, SAME_TIME, STRONG, SUGGESTIVE, UNSEEN_FOR, WEAK,
};

/// The raw text is read for this many templates: those that changed, then the commonest.
const MOST_READ: usize = 150;
/// The times of this many lines of a template give its rate.
const MOST_TIMED: usize = 500;

/// Of a template that its source counted, this many times are tested for a burst.
const MOST_TESTED: usize = 50_000;

/// A template of warnings or errors, and how it changed.
struct Candidate<'a> {
    template: &'a Template,
    /// From 0 to 1: how much its level says.
    gravity: f64,
    /// Those of its records that lie in a request.
    carriers: Option<&'a History<Carrier>>,
    change: Option<(Change, f64)>,
}

enum Change {
    InRequests(Episode),
    /// With the number of records that each of its events stands for.
    InTime(Burst, f64),
}

pub fn analyze<'a>(evidence: &Evidence<'a>, _: &[Observation<'a>]) -> Vec<Observation<'a>> {
    let mut writers = BTreeMap::<&Entity, Writer>::new();
    let mut candidates = BTreeMap::new();
    for template in evidence.index.templates_of(Signal::Logs, None) {
        let gravity = gravity(evidence.index, template);
        let writer = writers.entry(evidence.entities.get(template.service)).or_default();
        writer.add(evidence, template, gravity.is_none());
        let carriers = evidence.traffic.lines.get(&template.id);
        let candidate = |gravity| Candidate { template, gravity, carriers, change: None };
        candidates.extend(gravity.map(|gravity| (template.id, candidate(gravity))));
    }
    let writer = |template: &Template| &writers[evidence.entities.get(template.service)];

    let mut candidates: Vec<_> = candidates.into_values().collect();
    candidates.par_iter_mut().for_each(|one| {
        one.change =
            one.by_request(evidence).unwrap_or_else(|| one.by_time(evidence, writer(one.template)));
    });
    let priority = |one: &Candidate| {
        let size = one.change.as_ref().map_or(0.0, |change| change.1);
        one.gravity * (size + FAINT * (one.template.count() as f64).ln_1p())
    };
    candidates.sort_by(|a, b| priority(b).total_cmp(&priority(a)));
    candidates.truncate(MOST_READ);

    let records: Vec<_> = candidates.iter().map(|one| one.records(evidence)).collect();
    let samples = samples::read(evidence.index, &records);
    let observations =
        (candidates.iter().zip(records).zip(samples)).filter_map(|((one, records), sample)| {
            let changed = one.as_a_change(evidence, &sample.error);
            let standing = one.as_standing(evidence, writer(one.template), &sample);
            // A change also says when it began, so it is preferred unless it says far less.
            let found = changed
                .filter(|changed| changed.severity() >= standing.severity() / 2.0)
                .unwrap_or(standing);
            let during = one.carriers.zip(found.finding.when);
            let requests = during.map_or_else(Vec::new, |(lines, when)| {
                lines.trials().within(when.range).iter().map(|(_, line)| line.record).collect()
            });
            // An error about a call to nobody known is still more likely an effect than a cause.
            let specificity =
                if sample.is_about_a_call() && !is_grave(&sample.error) { STRONG } else { 1.0 };
            let found = found.showing(Some(*records.first()?));
            Some(Observation { requests, specificity, sample: Some(sample), ..found })
        });
    observations.collect()
}

/// The figures of a template's records in a period, as its source has them.
fn counted(
    evidence: &Evidence,
    template: &Template,
    period: TimeRange,
    usual: Option<f64>,
) -> Occurrences {
    const SECOND: i64 = 1_000_000_000;
    let index = evidence.index;
    // A source counts by the second.
    let start = |time: Nanos| time.0.saturating_sub(time.0.rem_euclid(SECOND));
    let (from, to) = (start(period.from), start(period.to).saturating_add(SECOND - 1));
    let seconds = TimeRange { from: Nanos(from), to: Nanos(to) };
    let count = index.count(&[template], if index.is_partial() { seconds } else { period });
    let extent = index.extent(template).and_then(|extent| extent.intersection(period));
    Occurrences::Count {
        count: count.rounded(),
        seconds: extent.map_or(0.0, TimeRange::seconds),
        baseline: usual.map(|usual| usual.ceil() as u64),
        estimated: !count.is_exact,
    }
}

fn is_grave(error: &ErrorText) -> bool {
    error.condition.is_some_and(Condition::is_exhaustion)
}

/// What one entity logged.
#[derive(Default)]
struct Writer {
    range: Option<TimeRange>,
    routine: Vec<TemplateId>,
    /// Its routine lines, apart from probes.
    work: u64,
    /// The number of its routine lines up to each of some times.
    running_totals: OnceLock<Vec<(Nanos, f64)>>,
}

impl Writer {
    fn add(&mut self, evidence: &Evidence, template: &Template, is_routine: bool) {
        let range = evidence.index.extent(template);
        self.range = self.range.into_iter().chain(range).reduce(TimeRange::join);
        if is_routine {
            self.routine.push(template.id);
            self.work += if Topic::Probe.is_in(&template.text) {
                0
            } else {
                evidence.index.count(&[template], TimeRange::ALL).rounded()
            };
        }
    }

    /// From when its errors would have been seen. A file may start later than the others, but one
    /// that holds only errors starts with the first of them.
    fn observed_since(&self) -> Nanos {
        self.range.filter(|_| !self.routine.is_empty()).unwrap_or(TimeRange::ALL).from
    }

    /// About how many routine lines it wrote in a range.
    fn lines_within(&self, evidence: &Evidence, range: TimeRange) -> f64 {
        let totals = self.running_totals.get_or_init(|| {
            let thinned = self.routine.iter().flat_map(|&id| {
                let lines = evidence.index.entries(id).timed();
                let step = lines.len().div_ceil(MOST_TIMED).max(1);
                lines
                    .weighted_times()
                    .step_by(step)
                    .map(move |(time, one)| (time, one * step as f64))
            });
            let mut totals: Vec<_> = thinned.collect();
            totals.sort_by_key(|line| line.0);
            (1..totals.len()).for_each(|n| totals[n].1 += totals[n - 1].1);
            totals
        });
        let until = |time: Nanos| {
            totals[..totals.partition_point(|line| line.0 <= time)]
                .last()
                .map_or(0.0, |line| line.1)
        };
        until(range.to) - until(range.from)
    }
}

impl<'a> Candidate<'a> {
    /// In the sources, of which the index may hold only exemplars.
    fn count(&self, evidence: &Evidence) -> u64 {
        evidence.index.count(&[self.template], TimeRange::ALL).rounded()
    }

    /// Counts against the requests that could have written the line, so that more traffic, or an
    /// operation that the baseline never used, is no change. `None` if it is not a request's line.
    fn by_request(&self, evidence: &Evidence) -> Option<Option<(Change, f64)>> {
        let (carriers, count) = (self.carriers?.trials(), self.count(evidence) as usize);
        let traced = carriers.count(|request| request.is_traced);
        if count <= FEW || (traced as f64) < NEARLY_ALL * count as f64 {
            return None;
        }
        let endpoints: BTreeSet<_> = carriers.labels().map(|(one, _)| one.operation).collect();
        let histories = endpoints.iter().filter_map(|id| evidence.traffic.requests.get(id));
        let endpoints: Vec<_> = histories.map(History::trials).collect();
        let timeline = &evidence.timeline;
        let tested = endpoints.iter().map(|requests| Tested::of(timeline, requests)).sum();
        let hits =
            Trials::having_in_all(&endpoints, |route| route.takes(Step::Line(self.template.id)));
        Some(detect::proportion(timeline, tested, &hits).map(|episode| {
            let size = episode.effect_of_errors(timeline);
            (Change::InRequests(episode), size)
        }))
    }

    fn by_time(&self, evidence: &Evidence, writer: &Writer) -> Option<(Change, f64)> {
        let entries = evidence.index.entries(self.template.id).timed();
        let counted = evidence.index.counted_times(self.template, MOST_TESTED);
        let is_counted = counted.is_some();
        let Times { times, weight } = counted.unwrap_or_else(|| Times {
            times: entries.times().collect(),
            weight: entries.max_weight(),
        });
        // Where two fetches sampled at different rates, the same work leaves more records in one.
        let work = |range| {
            let weight = if is_counted { weight } else { entries.within(range).max_weight() };
            (writer.lines_within(evidence, range) / weight) as usize
        };
        let burst = detect::burst(&evidence.timeline, writer.observed_since(), &times, work)?;
        let size = burst.effect(&evidence.timeline);
        Some((Change::InTime(burst, weight), size))
    }

    /// The records to read: from the change, if it has one that matters.
    fn records(&self, evidence: &Evidence<'a>) -> Vec<Entry<'a>> {
        let all = evidence.index.entries(self.template.id);
        let changed = self.change.as_ref().filter(|change| change.1 > NEGLIGIBLE).map(|change| {
            all.within(match &change.0 {
                Change::InRequests(episode) => episode.interval.range,
                Change::InTime(burst, _) => burst.interval.range,
            })
        });
        samples::spread(changed.filter(|records| records.len() > 0).unwrap_or(all))
    }

    /// A few errors, and warnings of any number, need not mean that anybody was harmed.
    fn role(&self, count: usize, error: &ErrorText) -> Role {
        let is_felt = self.gravity >= STRONG && (count > FEW || is_grave(error));
        if is_felt { Role::Symptom } else { Role::Fault }
    }

    fn as_a_change(&self, evidence: &Evidence<'a>, error: &ErrorText) -> Option<Observation<'a>> {
        let (change, size) = self.change.as_ref()?;
        let entity = evidence.entity(self.template.service);
        let errors = |seen| Problem::Errors { error: error.clone(), seen };
        // Words that name a cause say more than the level that they were filed under.
        let names_a_cause = error.condition.is_some_and(Condition::is_definite);
        let gravity = if names_a_cause { self.gravity.max(STRONG) } else { self.gravity };
        match change {
            Change::InRequests(episode) => {
                let subject = (entity, errors(evidence.occurrences(episode)));
                let found = Observation::of_episode(evidence, subject, (episode, size * gravity));
                Some(Observation { role: self.role(episode.hits.len(), error), ..found })
            }
            Change::InTime(burst, weight) => {
                let count = burst.run.len();
                // A first-ever error needs no count, if it is of a sort that would worry a reader.
                // Errors that are spread over time are a rate, and a low one is absent from a short baseline too.
                let is_sparse = burst.interval.range.seconds() > SAME_TIME
                    && !detect::is_significant(burst.significance);
                let is_all = count as f64 * weight >= self.count(evidence) as f64;
                let alone = match self.template.level {
                    _ if is_sparse => 0.0,
                    _ if !is_all || count > FEW && !names_a_cause => 0.0,
                    _ if is_grave(error) => STRONG,
                    Level::Error if names_a_cause => MODERATE,
                    _ if names_a_cause && count > FEW => {
                        STRONG * UNSEEN_FOR.of(burst.baseline_seconds)
                    }
                    Level::Fatal => STRONG * UNSEEN_FOR.of(burst.baseline_seconds),
                    _ if error.error_type.is_some() => {
                        MODERATE * UNSEEN_FOR.of(burst.baseline_seconds)
                    }
                    _ => WEAK * UNSEEN_FOR.of(burst.baseline_seconds),
                };
                let is_alone = alone > size * detect::certainty(burst.significance);
                let (size, significance) =
                    if is_alone { (alone, CERTAIN) } else { (*size, burst.significance) };
                let seconds = burst.interval.range.seconds();
                let seen = counted(
                    evidence,
                    self.template,
                    burst.interval.range,
                    Some(burst.usual * weight),
                );
                let effect = gravity * size * evidence.timeline.timeliness(burst.interval);
                let found = Observation::new(
                    entity,
                    errors(seen),
                    Some(burst.interval),
                    self.role(count, error),
                    effect,
                );
                let is_a_hiccup =
                    !burst.interval.ongoing && seconds < SAME_TIME && !is_grave(error);
                Some(Observation {
                    significance,
                    role: if is_a_hiccup { Role::Fault } else { found.role },
                    ..found
                })
            }
        }
    }

    /// Judged without a baseline.
    fn as_standing(
        &self,
        evidence: &Evidence<'a>,
        writer: &Writer,
        sample: &Sample,
    ) -> Observation<'a> {
        let (count, error) = (self.count(evidence), &sample.error);
        let range = evidence.index.extent(self.template);
        // Errors at a start that stopped while the work went on are over.
        let when = range.zip(writer.range).map(|(range, written)| {
            let patience = (4.0 * range.seconds() / count as f64).max(NEAR / 2.0);
            Interval { range, ongoing: range.to.seconds_until(written.to) <= patience }
        });
        let timing = when.map_or(1.0, |when| {
            let is_asked_about = evidence.timeline.begins_as_told(when.range);
            let is_current = if when.ongoing || is_asked_about { 1.0 } else { WEAK };
            let is_old = evidence.timeline.predates_trouble(when.range) && !is_grave(error);
            evidence.timeline.timeliness(when) * is_current * if is_old { WEAK } else { 1.0 }
        });
        let share = count as f64 / (count + writer.work) as f64;
        // A log that holds only errors does not say how much went well.
        let is_one_sided = writer.routine.is_empty() && evidence.index.services().len() > 1;
        let dominance = DOMINANCE.of(share).min(if is_one_sided { SUGGESTIVE } else { 1.0 });
        // The question reports a failure, and this error is named in it or is prominent in the log.
        let is_prominent = share >= PROMINENT
            && !is_one_sided
            && !evidence.entities.is_deployed(evidence.entities.get(self.template.service));
        let is_named = evidence.question.states_symptom
            && (is_prominent
                || share >= PROMINENT / DISTINCT_FACTOR
                    && evidence.question.names(&sample.texts[0]));
        let (size, role) = match self.gravity {
            _ if is_grave(error) && count > FEW as u64 => (STRONG, Role::Symptom),
            gravity if is_grave(error) => (gravity.min(STRONG), self.role(1, error)),
            gravity if is_named => (gravity * dominance.max(STRONG), Role::Fault),
            gravity if share > NEARLY_ALL && !writer.routine.is_empty() => {
                (gravity * dominance, self.role(count as usize, error))
            }
            gravity => (gravity * dominance, Role::Fault),
        };

        let problem = Problem::Errors {
            error: error.clone(),
            seen: counted(evidence, self.template, TimeRange::ALL, None),
        };
        // Of several replicas, only one writes it.
        let is_one_replica = self.template.only_instance.is_some() && count > FEW as u64;
        let size = if is_one_replica { size.max(self.gravity * MODERATE) } else { size };
        let basis = if is_one_replica { Basis::Peer } else { Basis::Invariant };
        Observation::new(evidence.entity(self.template.service), problem, when, role, size * timing)
            .on(basis)
    }
}
