//! A diagnosis whose root is a changed line.

use super::ties;
use cairn_core::diagnosis::{Confidence, Diagnosis, Suspect};
use cairn_core::entity::{Entity, EntityKind};
use cairn_core::finding::{Basis, Condition, Edit, Finding, Pointers, Problem, ProblemKind, Tie};
use cairn_core::time::{Interval, Nanos, TimeRange};

pub fn caller(finding: &Finding) -> Option<&Entity> {
    match &finding.problem {
        Problem::NamedInErrors { caller, .. } | Problem::FailedCalls { caller, .. } => Some(caller),
        _ => None,
    }
}

/// The diagnosis with the edit as its root, and the service that was edited as its first suspect.
pub fn rooted_in(edit: Edit, at: Nanos, trouble: &Finding, old: &Diagnosis) -> Diagnosis {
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
