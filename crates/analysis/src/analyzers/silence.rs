//! A service, or one of its regular log lines, that fell silent while the others went on.
//!
//! A dead process reports nothing. But a file may also just end early, and a service that nobody
//! calls is quiet too, so silence says little until somebody complains about the service.

use std::collections::BTreeMap;

use cairn_core::facts::Signal;
use cairn_core::finding::Problem;
use cairn_core::time::TimeRange;
use cairn_telemetry::index::traffic::Hop;
use cairn_telemetry::index::{Activity, ServiceId, Template};
use rayon::prelude::*;

use super::{Observation, Role};
use crate::detect::{self, Pause, Pauses};
use crate::evidence::{Evidence, vocabulary};
use crate::thresholds::{MANY, WEAK};

/// Of a template that its source counted, this many times are tested for a pause.
const MOST_TESTED: usize = 10_000;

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
        let pause =
            is_routine.then(|| pause(evidence, &[*template], index.activity(template.id)))??;
        silence(evidence, Some(evidence.wording(template.id)), &[*template], pause)
    };
    let found = written.into_par_iter().flat_map_iter(|(service, templates)| {
        let whole = pause(evidence, &templates, index.activity_of(service))
            .and_then(|pause| silence(evidence, None, &templates, pause));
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
    let in_vain = |hop: &Hop| hop.unanswered_operation().is_some();
    edges.peek().is_some() && edges.all(|(_, hops)| hops.trials().within(range).count(in_vain) == 0)
}

/// `activity` is that of the records of all the `templates` together.
fn pause(
    evidence: &Evidence,
    templates: &[&Template],
    activity: impl Iterator<Item = Activity>,
) -> Option<Pause> {
    let index = evidence.index;
    if index.is_partial() {
        let mut times = Vec::new();
        for template in templates {
            let records = index.entries(template.id);
            match index.counted_times(template, MOST_TESTED) {
                Some(counted) => times.extend(counted.times),
                // A gap in a sample is no silence.
                None if records.max_weight() > 1.0 => return None,
                None => times.extend(records.times()),
            }
        }
        times.sort_unstable();
        return detect::pause(&evidence.timeline, &times);
    }
    let times = |period| {
        let each = templates.iter().flat_map(|it| index.entries(it.id).within(period).times());
        let mut times: Vec<_> = each.collect();
        times.sort();
        times
    };
    let mut pauses = Pauses::new(&evidence.timeline);
    activity.for_each(|events| pauses.add_all(events, times));
    pauses.timeliest()
}

fn silence<'a>(
    evidence: &Evidence<'a>,
    line: Option<String>,
    templates: &[&Template],
    pause: Pause,
) -> Option<Observation<'a>> {
    let index = evidence.index;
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
