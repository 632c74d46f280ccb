//! Which commit, rollout or Helm revision brought the trouble about.
//!
//! A change is blamed for what its lines say, and never for being recent: something was always
//! deployed just before. Time only rules changes out.

mod diff;
mod quantity;
#[cfg(test)]
mod tests;
mod ties;

use std::cmp::Reverse;

use cairn_core::diagnosis::{Confidence, Diagnosis, Suspect};
use cairn_core::entity::{Entity, EntityKind};
use cairn_core::finding::{Basis, Condition, Edit, Finding, Pointers, Problem, ProblemKind, Tie};
use cairn_core::text;
use cairn_core::time::{Interval, Nanos, TimeRange};
use ties::Clues;

use crate::thresholds::MOMENT;

/// The weight of ties from which a change is blamed. One replaced setting of the right sort has it.
const BLAME: i32 = 3;
/// An older change has been in force for a healthy day, unless a deploy shows that it just arrived.
const FRESH_SECONDS: f64 = 86_400.0;
const LINE_CHARS: usize = 160;

/// In the order in which one leads to the next.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    Git,
    Helm,
    Rollout,
}

#[derive(Debug, Clone)]
pub struct Change {
    pub source: Source,
    pub at: Nanos,
    /// `commit 3fa9c2e1b7d0 "Tune the client"`
    pub title: String,
    /// Unified, and empty for a first revision.
    pub diff: String,
    pub undo: Option<String>,
}

/// The line of one change that bears most on the trouble.
#[derive(Debug, Clone)]
pub struct Related {
    /// The change's position in the list.
    pub change: usize,
    pub edit: Edit,
    weight: i32,
}

#[derive(Debug, Clone, Default)]
pub struct Ranking {
    /// The strongest first.
    pub related: Vec<Related>,
    /// The diagnosis with the first of those as its root, if that one is to blame.
    pub diagnosis: Option<Diagnosis>,
}

/// The finding that a change would have to explain. A deploy in the logs only says that there was one.
fn trouble(diagnosis: &Diagnosis) -> Option<&Finding> {
    let first = diagnosis.culprit().or(diagnosis.suspects.first().filter(|one| one.is_strong))?;
    let is_trigger =
        |one: &&Finding| matches!(one.kind(), ProblemKind::Changed | ProblemKind::NewLine);
    first.findings.iter().find(|finding| !is_trigger(finding))
}

pub fn onset(diagnosis: &Diagnosis) -> Option<Nanos> {
    trouble(diagnosis).and_then(Finding::since).or(diagnosis.incident.map(|one| one.range.from))
}

/// `services` are all that the telemetry knows.
pub fn rank(changes: &[Change], diagnosis: &Diagnosis, services: &[String]) -> Ranking {
    let Some(trouble) = trouble(diagnosis) else { return Ranking::default() };
    let chain = diagnosis.chain.iter().map(|link| &link.entity);
    let involved = caller(trouble).into_iter().chain([&trouble.entity]).chain(chain);
    let clues = Clues::new(trouble, involved.map(|one| one.name.as_str()).collect(), services);
    let is_early =
        |change: &Change| trouble.since().is_none_or(|since| change.at <= since.plus(MOMENT));
    let early = changes.iter().enumerate().filter(|(_, change)| is_early(change));
    let early: Vec<_> = early.map(|(n, one)| (n, one, diff::changed_lines(&one.diff))).collect();
    let best_line = |(position, change, lines): &(usize, &Change, Vec<diff::Line<'_>>)| {
        // Git lists the newest first, and several commits may share a second.
        let is_later =
            |n: usize, other: &Change| (other.at, Reverse(n)) > (change.at, Reverse(*position));
        let is_undone = |line: &diff::Line<'_>| {
            let later = early.iter().filter(|(n, other, _)| is_later(*n, other));
            let mut later = later.flat_map(|(.., lines)| lines);
            later.any(|new| {
                line.after.is_some() && (new.file, new.before) == (line.file, line.after)
            })
        };
        let weighed = lines.iter().filter_map(|line| Some((clues.weigh(line)?, line)));
        let standing = weighed.filter(|((weight, _), line)| *weight > 0 && !is_undone(line));
        let ((weight, ties), line) = standing.min_by_key(|((weight, _), _)| Reverse(*weight))?;
        Some(Related { change: *position, edit: edit(change, line, ties), weight })
    };
    let mut related: Vec<_> = early.iter().filter_map(best_line).collect();
    related.sort_by_key(|one| (Reverse(one.weight), changes[one.change].source));

    let was_deployed = diagnosis.preceding.iter().any(|one| one.kind() == ProblemKind::Changed);
    let is_fresh = |one: &&Related| {
        let age = trouble.since().map(|since| changes[one.change].at.seconds_until(since));
        age.is_some_and(|age| age <= FRESH_SECONDS || was_deployed)
    };
    // A broken rule names its own setting and fix, which no diff improves on.
    let mut candidates = related.iter().filter(is_fresh).filter(|_| trouble.violation().is_none());
    let first = candidates.next().filter(|first| first.weight >= BLAME);
    // A commit and the rollout that carries it are one change, but two commits are rivals.
    let blamed = first.filter(|first| {
        let source = changes[first.change].source;
        !candidates
            .any(|other| other.weight == first.weight && changes[other.change].source == source)
    });
    let blamed = blamed.cloned();
    related.sort_by_key(|one| blamed.as_ref().is_none_or(|blamed| blamed.change != one.change));
    let diagnosis =
        blamed.map(|one| rooted_in(one.edit, changes[one.change].at, trouble, diagnosis));
    Ranking { related, diagnosis }
}

fn edit(change: &Change, line: &diff::Line<'_>, ties: Vec<Tie>) -> Edit {
    let safe = |text: &str| text::one_line(text, LINE_CHARS);
    Edit {
        change: change.title.clone(),
        file: safe(line.file),
        before: line.before.map(safe),
        after: line.after.map(safe),
        ties,
        undo: change.undo.clone(),
    }
}

fn caller(finding: &Finding) -> Option<&Entity> {
    match &finding.problem {
        Problem::NamedInErrors { caller, .. } | Problem::FailedCalls { caller, .. } => Some(caller),
        _ => None,
    }
}

/// The diagnosis with the edit as its root, and the service that was edited as its first suspect.
fn rooted_in(edit: Edit, at: Nanos, trouble: &Finding, old: &Diagnosis) -> Diagnosis {
    // A timeout is the caller's setting, although its errors accuse the callee.
    let is_callers = |caller: &&Entity| {
        trouble.error().is_some_and(|error| error.condition == Some(Condition::Timeout))
            || trouble.entity.kind == EntityKind::Host
            || ties::is_named(&caller.name, &ties::words(&edit.file))
    };
    let entity = caller(trouble).filter(is_callers).unwrap_or(&trouble.entity);
    let is_quoted = edit.ties.iter().any(|tie| matches!(tie, Tie::Value(_)));
    let root = Finding {
        entity: entity.clone(),
        problem: Problem::Edited(Box::new(edit)),
        basis: Basis::Change,
        when: Some(Interval { range: TimeRange::at(at), ongoing: false }),
        pointers: Pointers::default(),
    };
    let start = old
        .chain
        .iter()
        .position(|link| link.entity == *entity && link.kind() != ProblemKind::Changed);
    let effects = start.map_or(std::slice::from_ref(trouble), |start| &old.chain[start..]);
    let chain: Vec<_> = [&root].into_iter().chain(effects).cloned().collect();
    let known = old.suspects.iter().find(|suspect| suspect.entity == *entity);
    let first = Suspect {
        entity: entity.clone(),
        service: known.map_or(&entity.name, |known| &known.service).clone(),
        object: known.and_then(|known| known.object.clone()),
        score: 1.0,
        is_strong: true,
        findings: chain.iter().filter(|link| link.entity == *entity).cloned().collect(),
    };
    let others = old.suspects.iter().filter(|suspect| suspect.entity != *entity).cloned();
    let most = if is_quoted { Confidence::Confirmed } else { Confidence::Probable };
    Diagnosis {
        confidence: old.confidence.clamp(Confidence::Probable, most),
        suspects: [first].into_iter().chain(others).collect(),
        symptom: old.symptom.clone().or_else(|| chain.last().cloned()),
        chain,
        ..old.clone()
    }
}
