//! A service, or one of its regular log lines, that fell silent while the others went on.
//!
//! A dead process reports nothing. But a file may also just end early, and a service that nobody
//! calls is quiet too, so silence weighs little until somebody complains about the service.

use super::clock::Spell;
use super::finding::{Finding, Kind};
use super::scene::Scene;
use super::traffic::Hop;
use super::words;
use cairn_core::facts::Signal;
use cairn_core::text;
use cairn_core::time::TimeRange;
use cairn_telemetry::index::{Entry, ServiceId, Template};

const WEIGHT: f64 = 0.3;
/// It takes this many records to know a service's rhythm.
const FEWEST_RECORDS: usize = 30;
/// A silence is at least this long, and this many times the longest pause before it.
const SHORTEST_SECONDS: f64 = 20.0;
const PAUSES: f64 = 5.0;

pub fn detect<'a>(scene: &Scene<'a>) -> Vec<Finding<'a>> {
    let index = scene.index;
    let of_service = |service: ServiceId| {
        let signals = [Signal::Logs, Signal::Traces].into_iter();
        let templates = signals.flat_map(|signal| index.templates_of(signal, Some(service)));
        let records = templates.flat_map(|template| index.entries(template.id).timed()).collect();
        silence(scene, (Kind::Silence, service), "record", records)
            .filter(|finding| !is_idle(scene, service, finding.spell.period))
    };
    // A line within requests is judged against those, as a step. This is for loops and workers.
    let of_line = |template: &Template| {
        let records = index.entries(template.id).timed();
        let is_routine = !words::is_alarming(template) && records.get(0)?.trace().is_none();
        let what = format!("line \"{}\"", scene.wording(template.id));
        let subject = (Kind::LostStep, template.service);
        is_routine.then(|| silence(scene, subject, &what, records.collect()))?
    };
    let mut findings: Vec<_> = index.services().filter_map(of_service).collect();
    let silent: Vec<_> = findings.iter().map(|finding| finding.service).collect();
    let lines = index.templates_of(Signal::Logs, None).filter(|t| !silent.contains(&t.service));
    findings.extend(lines.filter_map(of_line));
    findings
}

/// Whether a service is known to be called, and nobody tried to meanwhile.
fn is_idle(scene: &Scene, service: ServiceId, period: TimeRange) -> bool {
    let mut edges = scene.traffic.hops.iter().filter(|(link, _)| link.1 == service).peekable();
    let is_in_vain = |hop: &Hop| hop.to.is_none() && period.contains(hop.time);
    edges.peek().is_some() && !edges.any(|(_, hops)| hops.iter().any(is_in_vain))
}

fn silence<'a>(
    scene: &Scene<'a>,
    (kind, service): (Kind, ServiceId),
    what: &str,
    mut records: Vec<Entry<'a>>,
) -> Option<Finding<'a>> {
    let coverage = &scene.clock.coverage;
    let end = coverage.stretches().next_back()?.to;
    records.sort_by_cached_key(|entry| entry.time());
    let times: Vec<_> = records.iter().filter_map(|entry| entry.time()).chain([end]).collect();

    let (mut longest, mut best) = (0.0_f64, None::<Finding>);
    for (before, pair) in times.windows(2).enumerate() {
        let pause = coverage.elapsed(pair[1]) - coverage.elapsed(pair[0]);
        let is_unread = || scene.index.unread(service).any(|unread| unread.contains(pair[1]));
        if before >= FEWEST_RECORDS
            && pause >= SHORTEST_SECONDS.max(PAUSES * longest)
            && !is_unread()
        {
            let period = TimeRange { from: pair[0], to: pair[1] };
            let spell = Spell { period, ongoing: pair[1] == end };
            let (pause, usual) = (text::duration(pause), text::duration(longest));
            let text = format!("no {what} for {pause} (longest pause in the baseline {usual})");
            let weight = WEIGHT * scene.clock.timeliness(spell);
            if best.as_ref().is_none_or(|best| weight >= best.weight) {
                let finding = Finding::new(kind, service, spell, text);
                best = Some(Finding { weight, example: Some(records[before]), ..finding });
            }
        }
        longest = longest.max(pause);
    }
    best
}
