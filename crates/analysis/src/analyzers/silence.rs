//! A service, or one of its regular log lines, that fell silent while the others went on.
//!
//! A dead process reports nothing. But a file may also just end early, and a service that nobody
//! calls is quiet too, so silence says little until somebody complains about the service.

use std::collections::BTreeMap;

use cairn_core::facts::Signal;
use cairn_core::finding::Problem;
use cairn_core::time::{Nanos, TimeRange};
use cairn_telemetry::index::{Entries, ServiceId, Template};
use foldhash::HashMap;
use rayon::prelude::*;

use super::{Observation, Role};
use crate::detect;
use crate::evidence::traffic::Hop;
use crate::evidence::{Evidence, vocabulary};
use crate::thresholds::{MANY, WEAK};

/// Of a template that its source counted, this many times are tested for a pause.
const MOST_TESTED: usize = 10_000;
/// Of more records than this, only the first and the last of each second are looked at.
const MOST_TIMES: usize = 200_000;
const SECOND: i64 = 1_000_000_000;

pub fn analyze<'a>(evidence: &Evidence<'a>, _: &[Observation<'a>]) -> Vec<Observation<'a>> {
    let index = evidence.index;
    let mut written = BTreeMap::<ServiceId, Vec<&Template>>::new();
    for template in index.templates().iter().filter(|template| template.signal != Signal::Events) {
        written.entry(template.service).or_default().push(template);
    }
    // A line within requests is judged against those, as a step. This is for loops and workers.
    let of_line = |template: &&Template| {
        let records = index.entries(template.id).timed();
        let is_routine = records.len() > MANY
            && records.get(0)?.trace().is_none()
            && !vocabulary::is_alarming(template);
        is_routine.then(|| silence(evidence, Some(evidence.wording(template.id)), &[*template]))?
    };
    let found = written.into_par_iter().flat_map_iter(|(service, templates)| {
        let whole = silence(evidence, None, &templates);
        match whole.filter(|found| {
            found.finding.when.is_some_and(|when| !is_idle(evidence, service, when.range))
        }) {
            Some(whole) => vec![whole],
            None => templates.iter().filter_map(of_line).collect(),
        }
    });
    found.collect()
}

/// Whether a service is known to be called, and nobody tried to meanwhile.
fn is_idle(evidence: &Evidence, service: ServiceId, range: TimeRange) -> bool {
    let mut edges = evidence.traffic.hops.iter().filter(|(edge, _)| edge.1 == service).peekable();
    let is_in_vain = |hop: &Hop| hop.answer().is_none() && range.contains(hop.time);
    edges.peek().is_some() && !edges.any(|(_, hops)| hops.iter().any(is_in_vain))
}

fn silence<'a>(
    evidence: &Evidence<'a>,
    line: Option<String>,
    templates: &[&Template],
) -> Option<Observation<'a>> {
    let (index, mut times) = (evidence.index, Vec::new());
    let mut whole = Vec::new();
    for template in templates {
        let records = index.entries(template.id);
        match index.counted_times(template, MOST_TESTED) {
            Some(counted) => times.extend(counted.times),
            // A gap in a sample is no silence.
            None if records.max_weight() > 1.0 => return None,
            None => whole.push(records),
        }
    }
    times.extend(times_of(&whole));
    times.sort_unstable();
    let pause = detect::pause(&evidence.timeline, &times)?;
    let before = TimeRange { to: pause.interval.range.from, ..TimeRange::ALL };
    let lasts = templates.iter().filter_map(|it| index.entries(it.id).within(before).next_back());
    let last = lasts.max_by_key(|entry| entry.time())?;
    if evidence.index.unread(last.service()).any(|unread| unread.contains(pause.interval.range.to))
    {
        return None;
    }
    let problem =
        Problem::Silence { line, seconds: pause.seconds, longest_pause: pause.longest_before };
    let (entity, effect) =
        (evidence.entity(last.service()), WEAK * evidence.timeline.timeliness(pause.interval));
    Some(
        Observation::new(entity, problem, Some(pause.interval), Role::Fault, effect)
            .showing(Some(last)),
    )
}

/// In no order.
fn times_of(records: &[Entries<'_>]) -> Vec<Nanos> {
    let all = records.iter().flat_map(Entries::times);
    if records.iter().map(Entries::len).sum::<usize>() <= MOST_TIMES {
        all.collect()
    } else {
        let mut seconds = HashMap::<i64, TimeRange>::default();
        for time in all {
            let second = seconds.entry(time.0.div_euclid(SECOND)).or_insert(TimeRange::at(time));
            *second = second.join(TimeRange::at(time));
        }
        seconds.into_values().flat_map(|second| [second.from, second.to]).collect()
    }
}
