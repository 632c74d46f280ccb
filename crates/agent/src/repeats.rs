//! Calls that were made before: answering one without running it, and seeing a loop.

use std::collections::HashSet;

use serde_json::Value;

use cairn_context::render;
use cairn_session::{Answer, BUILTIN, Call, Origin, State, Step, Tracked};
use cairn_tools::schema;

/// This many steps in a row that bring nothing new are a loop.
const IDLE_STEPS: usize = 5;

/// The same for two calls that differ only in spacing, key order or null arguments.
pub(super) fn identity(call: &Call) -> String {
    let arguments = schema::object(&call.arguments).map(|object| {
        let mut value = Value::Object(object);
        value.sort_all_objects();
        value.to_string()
    });
    format!("{} {}", call.name, arguments.as_ref().unwrap_or(&call.arguments))
}

/// The earlier pointer and note, where they answer `call`. `writes` tells a call that may have
/// changed something.
pub(super) fn answer(state: &State, call: &Call, writes: impl Fn(&Call) -> bool) -> Option<Answer> {
    let tracked = earlier(state, call)?;
    let id = tracked.result.id;
    let in_window = state.is_in_window(tracked);
    let reusable = match tracked.result.origin {
        Origin::Skill => true,
        // It repeats a call only for data that the earlier result no longer gives it.
        _ if state.settings.model == BUILTIN => false,
        _ if !state.settings.features.caching => false,
        // A recall is asked for again because its text has left the window again.
        Origin::Recall(_) => in_window,
        Origin::External if is_outdated(state, tracked, writes) => false,
        Origin::Telemetry if tracked.step < state.surveyed_after => false,
        // A source that failed is tried again.
        _ => tracked.result.facts.gaps.iter().all(|gap| {
            state.inventory.gaps.contains(gap) && !state.inventory.failed.contains(&gap.source)
        }),
    };
    let place = if in_window {
        "It is still above.".to_owned()
    } else {
        format!("recall_observation(\"{id}\") brings it back.")
    };
    let note = tracked
        .note
        .and_then(|note| state.note(note))
        .map(|note| format!(" Its note: {}", render::note(note)));
    let text = format!(
        "You made this call before; the result is {id}. {place}{}",
        note.unwrap_or_default()
    );
    reusable.then_some(Answer::Repeated { result: id, text })
}

/// A result from an outside system is stale after a pause for the operator, or after a write.
fn is_outdated(state: &State, tracked: &Tracked, writes: impl Fn(&Call) -> bool) -> bool {
    let is_later_write = |(call, answer): (&Call, Option<&Answer>)| {
        matches!(answer, Some(Answer::Result(later)) if later.id > tracked.result.id)
            && writes(&state.without_note(call).0)
    };
    tracked.step <= state.leg_start || state.leg().flat_map(Step::exchanges).any(is_later_write)
}

fn earlier<'a>(state: &'a State, call: &Call) -> Option<&'a Tracked> {
    let wanted = identity(call);
    state.calls().rev().find_map(|(other, answer)| match answer {
        Some(Answer::Result(result)) if other.name == call.name && identity(&other) == wanted => {
            state.result(result.id)
        }
        _ => None,
    })
}

/// Whether the last steps held only calls that had been made before, or that failed.
pub(super) fn is_looping(state: &State) -> bool {
    let (mut seen, mut idle) = (HashSet::new(), 0);
    for step in state.steps() {
        let new = step.exchanges().filter(|(call, answer)| {
            seen.insert(identity(&state.without_note(call).0))
                && !matches!(answer, Some(Answer::Error(_)))
        });
        idle = if new.count() > 0 || step.number <= state.leg_start { 0 } else { idle + 1 };
    }
    idle >= IDLE_STEPS
}
