//! The grounding guard: each quote must stand in the result that it cites, and each suspect in the
//! telemetry.

use regex::Regex;

use super::host::unknown_result;
use cairn_core::text;
use cairn_session::{Evidence, Log, Origin, Suspect, ToolResult};
use cairn_tools::host::Citation;

/// A shorter quote stands in nearly any result, and so shows nothing.
const QUOTE_CHARS: usize = 3;

/// The citation as evidence, with the quote spaced as the result spaces it.
pub(super) fn evidence(log: &Log, citation: &Citation) -> Result<Evidence, String> {
    let state = log.state();
    let cited = citation.pointer.parse().ok().and_then(|id| state.result(id));
    let pointer = cited.ok_or_else(|| unknown_result(state, &citation.pointer))?.result.id;
    if !state.settings.features.grounding {
        return Ok(Evidence { pointer, quote: citation.quote.clone() });
    }
    let shown = text::one_line(&citation.quote, 80);
    let pattern = pattern(&citation.quote)
        .ok_or_else(|| format!("the quote {shown:?} is too short or too long"))?;
    let quote_in = |result: &ToolResult| {
        search(log, result, |text| Some(pattern.find(text)?.as_str().to_owned()))
    };
    if let Some(quote) = state.original(pointer).and_then(|tracked| quote_in(&tracked.result)) {
        return Ok(Evidence { pointer, quote });
    }
    Err(match state.results.iter().find(|tracked| quote_in(&tracked.result).is_some()) {
        Some(other) => {
            format!("the quote {shown:?} stands in {}, not in {pointer}", other.result.id)
        }
        None => format!(
            "the quote {shown:?} does not stand in {pointer}. Copy a part of one line exactly"
        ),
    })
}

/// The suspect under the name that the telemetry gives it. One that sends no telemetry of its own,
/// such as a database, must at least be named in a result.
pub(super) fn suspect(log: &Log, name: &str) -> Result<Suspect, String> {
    let (state, name) = (log.state(), name.trim());
    let services = &state.inventory.services;
    if let Some(known) = services.keys().find(|known| known.eq_ignore_ascii_case(name)) {
        return Ok(Suspect::service(known));
    }
    let names = |result: &ToolResult| {
        search(log, result, |text| text::mentions(text, name).then_some(())).is_some()
    };
    if !state.settings.features.grounding
        || state.results.iter().any(|tracked| names(&tracked.result))
    {
        return Ok(Suspect::service(name));
    }
    let nearest =
        services.keys().min_by_key(|known| strsim::levenshtein(known, text::prefix(name, 100)));
    let hint = nearest.map(|known| format!(". The nearest service is {known}")).unwrap_or_default();
    Err(format!("the suspect {:?} is not in the telemetry{hint}", text::one_line(name, 60)))
}

fn pattern(quote: &str) -> Option<Regex> {
    let words: Vec<_> = quote.split_whitespace().map(regex::escape).collect();
    (quote.trim().chars().count() >= QUOTE_CHARS).then(|| Regex::new(&words.join(r"\s+")).ok())?
}

/// Looks through what a result holds of the system under investigation. Runbooks, summaries and a
/// first line that only repeats what was asked for are not that.
fn search<T>(log: &Log, result: &ToolResult, find: impl Fn(&str) -> Option<T>) -> Option<T> {
    if !matches!(result.origin, Origin::Telemetry | Origin::External) {
        return None;
    }
    let body = log.folder().body(result).ok()?;
    if result.origin == Origin::Telemetry && find(&result.label).is_some() {
        return find(body.split_once('\n')?.1);
    }
    find(&body).or_else(|| find(&result.shown).filter(|_| !result.summarized))
}
