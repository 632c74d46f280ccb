//! A note that travels in the `note` argument of another call.

use serde_json::Value;

use super::host;
use cairn_session::{Call, Note, ResultId, State};

/// The note that `call` carries, unless it is saved already or says nothing.
///
/// It cites the results that its text names, or else those that the model has just read.
pub(super) fn note(state: &State, call: &Call) -> Result<Option<Note>, String> {
    let carried = state.steps().next_back().into_iter().flat_map(|step| &step.carried);
    if carried.clone().any(|(id, _)| *id == call.id) {
        return Ok(None);
    }
    let text = match state.without_note(call).1 {
        None | Some(Value::Null) => return Ok(None),
        Some(Value::String(text)) => text,
        Some(_) => return Err("note must be a string".to_owned()),
    };
    // Calls of one turn often repeat the same note.
    let mut saved = carried.filter_map(|(_, id)| state.note(*id));
    if text.trim().is_empty() || saved.any(|note| note.text == text) {
        return Ok(None);
    }
    let steps = state.totals.steps;
    let words = text.split(|c: char| !c.is_alphanumeric());
    let is_seen = |id: &ResultId| state.result(*id).is_some_and(|tracked| tracked.step < steps);
    let mut cited: Vec<_> = words.filter_map(|word| word.parse().ok()).filter(is_seen).collect();
    if cited.is_empty() {
        let just_read = state.results.iter().filter(|tracked| tracked.step + 1 == steps);
        cited.extend(just_read.map(|tracked| tracked.result.id));
    }
    host::note(state, &text, cited, None).map(Some)
}
