//! Weighs the evidence that the operator added against the diagnosis.
//!
//! One line is no measurement. It can support the cause, or raise a rival and so lower the
//! confidence, but it never raises the confidence or replaces a measured cause.

use super::agenda::{self, Phase, Stage};
use super::memory::Memory;
use cairn_core::diagnosis::{Confidence, Diagnosis};
use cairn_core::facts::Observation;
use cairn_core::finding::{Condition, Finding};
use cairn_core::text;
use cairn_tools::host::{Citation, ConcludeArgs};

/// A verdict speaks of the newest few, so that its cause stays readable.
const MOST_WEIGHED: usize = 3;
/// A cause may show this long before its symptom.
const LEAD_SECONDS: f64 = 1_800.0;
/// A line that recurs from this long before the trouble is part of the normal noise.
const BASELINE_SECONDS: f64 = 120.0;

/// How a piece of evidence bears on the cause, and why.
enum Bearing {
    Supports(String),
    /// It points at this service or host, which the cause does not account for.
    Changes(String),
    /// It reports no error, but its time and its service make it worth a look.
    Precedes(String),
    None(String),
}

/// A look at each service in the evidence, and then the diagnosis to hold it against.
pub fn stages(memory: &Memory) -> Vec<Stage> {
    let mut stages = Vec::new();
    for (id, seen) in memory.observations().take(MOST_WEIGHED) {
        stages.extend(seen.service.iter().chain(&seen.callee).map(|service| {
            let why = format!("Your evidence {id} is about {service}, so I look at it.");
            Stage::new(Phase::Weigh, why, agenda::first_look(memory, service))
        }));
    }
    let recall = memory.recall_diagnosis().filter(|_| memory.observations().next().is_some());
    stages.push(Stage::new(Phase::Weigh, "I check your evidence against the diagnosis.", recall));
    stages
}

/// The verdict, with each piece of evidence cited and its bearing stated.
pub fn weighed(memory: &Memory, mut verdict: ConcludeArgs) -> ConcludeArgs {
    let origin = memory.case().and_then(|case| case.origin.as_deref());
    let has_cause = verdict.confidence > Confidence::Undetermined;
    let mut cited = Vec::new();
    for (id, seen) in memory.observations().take(MOST_WEIGHED) {
        let citation = Citation { pointer: id.to_string(), quote: seen.quote.clone() };
        cited.extend(Some(citation).filter(|citation| !citation.quote.is_empty()));
        let shows = describe(seen);
        let said = match weigh(seen, origin, memory.diagnosis()) {
            Bearing::Supports(why) if has_cause => format!("supports this cause: {shows}, {why}"),
            Bearing::Supports(why) => format!("supports the lead, but is no proof: {shows}, {why}"),
            Bearing::None(why) => format!("does not bear on the cause: {why}"),
            Bearing::Precedes(why) => {
                verdict.next.push(format!("Check whether what {id} shows set the trouble off."));
                format!("does not change the verdict: it reports no error, but {why}")
            }
            Bearing::Changes(rival) => {
                verdict.confidence = verdict.confidence.min(Confidence::Probable);
                verdict.next.insert(0, format!("Look into the error of {rival} in {id}."));
                if memory.may_know(&rival) && !verdict.suspects.contains(&rival) {
                    let rank = usize::from(has_cause).min(verdict.suspects.len());
                    verdict.suspects.insert(rank, rival.clone());
                }
                let standing = match has_cause {
                    true => format!("which this cause does not explain. {rival} is a suspect too"),
                    false => format!("so {rival} is a lead, though no symptom is tied to it"),
                };
                format!("changes the verdict: {shows}, {standing}")
            }
        };
        verdict.cause += &format!("\nYour evidence {id} {said}.");
    }
    // A quote that the host does not find would cost the verdict.
    if memory.contents.refusals < 2 {
        verdict.evidence.splice(0..0, cited);
    }
    verdict
}

fn weigh(seen: &Observation, origin: Option<&str>, diagnosis: Option<&Diagnosis>) -> Bearing {
    let is_origin = |name: &Option<String>| name.is_some() && name.as_deref() == origin;
    let incident = diagnosis.and_then(|diagnosis| diagnosis.incident);
    let onset = incident.map(|incident| incident.range.from);
    let ahead = seen.when.zip(onset).map(|(when, onset)| when.to.seconds_until(onset));
    if !seen.is_error {
        return match ahead.filter(|ahead| (0.0..LEAD_SECONDS).contains(ahead)) {
            Some(ahead) if is_origin(&seen.service) => Bearing::Precedes(format!(
                "the suspect wrote it {} before the trouble began",
                text::duration(ahead)
            )),
            _ => Bearing::None("my rules find no error in it".to_owned()),
        };
    }
    let ended = incident.filter(|incident| !incident.ongoing).map(|incident| incident.range.to);
    let late = seen.when.zip(ended).map(|(when, end)| end.seconds_until(when.from));
    for (gap, side) in [(ahead, "before the trouble began"), (late, "after the trouble ended")] {
        if let Some(gap) = gap.filter(|&gap| gap > LEAD_SECONDS) {
            return Bearing::None(format!("it is from {} {side}", text::duration(gap)));
        }
    }

    let is_alike = |finding: &Finding| {
        let condition = finding.error().and_then(|error| error.condition);
        let is_of_type = |name: &str| seen.errors.iter().any(|own| name.ends_with(own));
        match (condition, seen.condition.filter(|own| own.is_definite())) {
            _ if seen.template.is_some() && finding.pointers.template == seen.template => true,
            (found, Some(own)) => found == Some(own),
            _ => finding.error_type().is_some_and(is_of_type),
        }
    };
    let first = diagnosis.and_then(|diagnosis| diagnosis.suspects.first());
    let is_found = first.is_some_and(|first| first.findings.iter().any(is_alike));
    if is_found && (seen.service.is_none() || is_origin(&seen.service)) {
        return Bearing::Supports("the same error that the diagnosis found".to_owned());
    }
    let effects = diagnosis.into_iter().flat_map(|diagnosis| {
        let explained = diagnosis.explained.iter();
        let explained = explained.filter(|effect| Some(effect.cause.name.as_str()) == origin);
        diagnosis.chain.iter().chain(explained.map(|effect| &effect.finding))
    });
    let effects: Vec<_> = effects.collect();
    let is_usual = seen.recurs.zip(onset).is_some_and(|(recurs, onset)| {
        recurs.from.seconds_until(onset) > BASELINE_SECONDS && recurs.to >= onset
    });
    let others = diagnosis.into_iter().flat_map(|all| &all.suspects).flat_map(|one| &one.findings);
    if is_usual && !others.chain(effects.iter().copied()).any(is_alike) {
        return Bearing::None(format!(
            "{}, which was logged before the trouble too",
            describe(seen)
        ));
    }

    let is_own_fault = seen.condition.is_some_and(Condition::is_local);
    let callee =
        seen.callee.as_ref().filter(|_| seen.condition.is_some_and(Condition::is_about_the_callee));
    let is_affected = |name: &String| effects.iter().any(|effect| effect.entity.name == *name);
    match (&seen.service, callee) {
        _ if is_origin(&seen.callee) && !is_own_fault => {
            Bearing::Supports("and that is the suspect".to_owned())
        }
        (_, Some(callee)) if !is_affected(callee) => Bearing::Changes(callee.clone()),
        _ if is_origin(&seen.service) => {
            Bearing::Supports("a further error of the suspect".to_owned())
        }
        (Some(service), _) | (None, Some(service)) if is_affected(service) && !is_own_fault => {
            Bearing::Supports("where the trouble is known to spread".to_owned())
        }
        (Some(service), _) | (None, Some(service)) => Bearing::Changes(service.clone()),
        (None, None) => {
            Bearing::None(format!("{}, which I can tie to no service or finding", describe(seen)))
        }
    }
}

/// `it shows IOException in orders at 14:06:12 about db`
fn describe(seen: &Observation) -> String {
    let parts = [
        Some(format!("it shows {}", seen.errors.first().map_or("an error", String::as_str))),
        seen.service.as_ref().map(|service| format!(" in {service}")),
        seen.when.map(|when| format!(" at {}", when.from.clock())),
        seen.callee.as_ref().map(|callee| format!(" about {callee}")),
    ];
    parts.into_iter().flatten().collect()
}
