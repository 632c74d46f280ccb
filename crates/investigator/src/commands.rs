//! What the command sets add to an investigation: lock waits in a database, and recent changes.
//!
//! Each may bring a diagnosis of its own, which goes deeper than that of the telemetry.

use serde_json::json;

use super::agenda::{Phase, Stage};
use super::calls::{self, call};
use super::memory::Memory;
use super::notes::Note;
use cairn_core::diagnosis::Confidence;
use cairn_session::Call;
use cairn_tools::commands::{RECENT_CHANGES, RecentChangesArgs};
use cairn_tools::host::{Citation, ConcludeArgs};

fn locks() -> Call {
    call("psql", json!({"command": "locks"}))
}

pub fn recent_changes(at: Option<&str>) -> Call {
    call(RECENT_CHANGES, RecentChangesArgs { at: at.map(str::to_owned) })
}

pub fn survey(memory: &Memory) -> Option<Stage> {
    let stages = [
        ("Does anything in the database wait for a lock?", locks()),
        ("What was committed or deployed before the trouble began?", recent_changes(None)),
    ];
    let is_due = |(_, call): &(&str, Call)| {
        memory.offers(&call.name) && memory.notes_on(call).next().is_none()
    };
    let (why, call) = stages.into_iter().find(is_due).filter(|_| memory.contents.steps_left > 1)?;
    Some(Stage::new(Phase::Survey, why, [call]))
}

fn with_case<'m>(memory: &'m Memory, call: &Call) -> Option<&'m Note> {
    memory.notes_on(call).find(|note| note.kept.case.is_some())
}

/// The note with the deepest diagnosis. A stuck lock explains slowness, timeouts and full pools,
/// but not a cause that the telemetry names outright, such as a full disk.
pub fn deepest_case<'m>(memory: &'m Memory) -> Option<&'m Note> {
    let of_telemetry = with_case(memory, &calls::changes(None));
    let is_settled = of_telemetry
        .and_then(|note| note.kept.case.as_ref())
        .is_some_and(|case| case.rules_out_a_lock);
    let lock = with_case(memory, &locks()).filter(|_| !is_settled);
    lock.or_else(|| with_case(memory, &recent_changes(None))).or(of_telemetry)
}

/// Adds what the commands showed besides the diagnosis that the verdict follows.
pub fn complete(memory: &Memory, mut verdict: ConcludeArgs) -> ConcludeArgs {
    let followed = memory.case_note().and_then(|note| note.result);
    let other = |call: Call| {
        let note = memory.notes_on(&call).next().filter(|note| note.result != followed)?;
        Some((note.result?, &note.kept))
    };
    let (lock, changes) = (other(locks()), other(recent_changes(None)));
    let has_looked = lock.iter().chain(&changes).any(|(_, kept)| kept.gaps.is_empty());
    if followed.is_none() && has_looked {
        verdict.cause = "The evidence shows no cause.".to_owned();
    }
    if let Some((pointer, kept)) = lock {
        match (&kept.case, kept.seen.first()) {
            (Some(case), _) => {
                verdict.cause += &format!(" Apart from that [{pointer}]: {}", case.cause)
            }
            (None, Some(calm)) if verdict.confidence == Confidence::Undetermined => {
                verdict.cause += &format!(" {calm}.");
                verdict
                    .evidence
                    .push(Citation { pointer: pointer.to_string(), quote: calm.clone() });
            }
            _ => {}
        }
    } else if with_case(memory, &locks()).is_some() {
        let felt =
            with_case(memory, &calls::changes(None)).and_then(|note| note.kept.case.as_ref());
        let felt = felt.filter(|case| case.confidence > Confidence::Undetermined);
        verdict.symptom.extend(felt.map(|case| format!(" {}", case.symptom)));
    }
    if let Some((pointer, related)) =
        changes.and_then(|(id, kept)| Some((id, kept.changed.first()?)))
    {
        verdict.cause += &format!(" One change may be related: {related} [{pointer}].");
    }
    verdict
}
