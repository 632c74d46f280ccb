//! The line that stands in for a cleared result.

use cairn_core::facts::Lead;
use cairn_core::text;
use cairn_session::{Marker, Note, ToolResult};

/// The note stands whole in the window already, so the marker repeats only its start.
const CONCLUSION_CHARS: usize = 160;
const LEADS: usize = 3;
const LEAD_CHARS: usize = 100;

/// The call, the note's conclusion, the leads that the note left out, the size, and the way back.
pub fn marker(result: &ToolResult, note: &Note) -> Marker {
    let (id, size) = (result.id, text::size(result.size() as u64));
    let conclusion = text::one_line(&note.text, CONCLUSION_CHARS);
    let text = format!(
        "[{id} cleared] {}: {} ({}).{} {size}; recall_observation(\"{id}\")",
        result.label,
        conclusion.trim_end_matches('.'),
        note.id,
        leads_left_out(result, &note.text),
    );
    Marker { result: id, note: note.id, text }
}

/// The strongest leads of a result that `said` does not hold, as a sentence after a space.
pub(super) fn leads_left_out(result: &ToolResult, said: &str) -> String {
    let said = said.to_lowercase();
    let holds = |lead: &Lead| {
        lead.service.iter().chain([&lead.key]).all(|word| said.contains(&word.to_lowercase()))
    };
    let strongest = result.facts.leads.iter().take(LEADS);
    let missing: Vec<_> = strongest
        .filter(|lead| !holds(lead))
        .map(|lead| text::one_line(&lead.text, LEAD_CHARS))
        .collect();
    if missing.is_empty() { String::new() } else { format!(" Also in it: {}.", missing.join("; ")) }
}
