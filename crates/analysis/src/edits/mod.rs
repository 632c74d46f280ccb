//! Which commit, rollout or Helm revision brought the trouble about.
//!
//! A change is blamed for what its lines say, and never for being recent: something was always
//! deployed just before. Time only rules changes out.

mod diff;
mod quantity;
mod root;
#[cfg(test)]
mod tests;
mod ties;

use std::cmp::Reverse;

use cairn_core::diagnosis::Diagnosis;
use cairn_core::finding::{Basis, Edit, Finding, ProblemKind, Tie};
use cairn_core::text;
use cairn_core::time::Nanos;
use root::{caller, rooted_in};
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

/// The findings that a change would have to explain, the likeliest first.
fn troubles(diagnosis: &Diagnosis) -> Vec<&Finding> {
    let is_error = |finding: &&Finding| finding.error().is_some();
    let Some(culprit) = diagnosis.culprit() else {
        // New errors that nothing in the telemetry explains are just what a bad setting leaves.
        let leads = diagnosis.suspects.iter().flat_map(|suspect| &suspect.findings);
        let errors = leads.chain(&diagnosis.unexplained).filter(is_error);
        return errors.filter(|finding| finding.basis == Basis::Change).collect();
    };
    // A deploy in the logs only says that there was one.
    let is_trigger =
        |one: &&Finding| matches!(one.kind(), ProblemKind::Changed | ProblemKind::NewLine);
    let mut own = culprit.findings.iter().filter(|finding| !is_trigger(finding));
    let root = own.next();
    // Beside an error that gives no reason, another may. Beside a real slowdown, timeouts are effects.
    let is_vague = root.and_then(Finding::error).is_some_and(|error| error.condition.is_none());
    root.into_iter().chain(own.filter(is_error).filter(|_| is_vague)).collect()
}

pub fn onset(diagnosis: &Diagnosis) -> Option<Nanos> {
    let first = troubles(diagnosis).into_iter().find_map(Finding::since);
    first.or(diagnosis.incident.map(|incident| incident.range.from))
}

/// `services` are all that the telemetry knows.
pub fn rank(changes: &[Change], diagnosis: &Diagnosis, services: &[String]) -> Ranking {
    let rankings =
        troubles(diagnosis).into_iter().map(|one| against(one, changes, diagnosis, services));
    let merit =
        |one: &Ranking| (one.diagnosis.is_some(), one.related.first().map(|first| first.weight));
    rankings.min_by_key(|ranking| Reverse(merit(ranking))).unwrap_or_default()
}

fn against(
    trouble: &Finding,
    changes: &[Change],
    diagnosis: &Diagnosis,
    services: &[String],
) -> Ranking {
    let chain = diagnosis.chain.iter().map(|link| &link.entity);
    let involved = caller(trouble).into_iter().chain([&trouble.entity]).chain(chain);
    let clues = Clues::new(trouble, involved.map(|one| one.name.as_str()).collect(), services);
    let is_early =
        |change: &Change| trouble.since().is_none_or(|since| change.at <= since.plus(MOMENT));
    let early = changes.iter().enumerate().filter(|(_, change)| is_early(change));
    let early: Vec<_> =
        early.map(|(n, one)| (n, one, diff::changed_lines(&one.diff, one.source))).collect();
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
