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

    let is_seen = |id: &ResultId| state.result(*id).is_some_and(|tracked| tracked.step < steps);
    let mut cited: Vec<_> = pointers(&text).filter(is_seen).collect();
    if cited.is_empty() {
        let just_read = state.results.iter().filter(|tracked| tracked.step + 1 == steps);
        cited.extend(just_read.map(|tracked| tracked.result.id));
    }
    host::note(state, &text, cited, None).map(Some)
}

/// The pointers that stand as words of their own, such as `r7` or `r2-r4`, but not `db-r1`.
fn pointers(text: &str) -> impl Iterator<Item = ResultId> {
    const LONGEST_RANGE: usize = 100;
    let words = text.split(|c: char| !c.is_alphanumeric() && !"-–_./".contains(c));
    let ranges = words.filter_map(|word| {
        let word = word.trim_end_matches('.');
        let (first, last) = word.split_once(['-', '–']).unwrap_or((word, word));
        Some(first.parse::<ResultId>().ok()?.0..=last.parse::<ResultId>().ok()?.0)
    });
    ranges.flat_map(|range| range.take(LONGEST_RANGE)).map(ResultId)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_that_ends_like_a_pointer_is_none() {
        let text = "[r7]: db-r1 and r5.large are down (r2-r4), see r9.";
        assert_eq!(Vec::from_iter(super::pointers(text).map(|id| id.0)), [7, 2, 3, 4, 9]);
    }
}
