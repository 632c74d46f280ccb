//! The grounding guard: each quote must stand in the result that it cites, and each suspect in the
//! telemetry.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use regex::Regex;

use super::diagnosed::{self, Diagnosed};
use super::host::unknown_result;
use cairn_core::text;
use cairn_session::{Evidence, Link, Log, Origin, State, Suspect, ToolResult};
use cairn_tools::host::{Citation, LinkArgs};

/// A shorter quote stands in nearly any result, and so shows nothing.
const QUOTE_CHARS: usize = 3;
const SUGGESTIONS: usize = 3;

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
    let cited = state.original(pointer).map(|tracked| &tracked.result);
    if cited.is_some_and(|one| one.facts.quotable.is_some() && pattern.is_match(&one.shown)) {
        return Err(format!(
            "the quote {shown:?} holds a heading or text that the query itself wrote. Quote values of one row that it read or counted"
        ));
    }
    Err(match state.results.iter().rfind(|tracked| quote_in(&tracked.result).is_some()) {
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
    if let Some(diagnosed) = Diagnosed::named(state, name) {
        return Ok(diagnosed.suspect());
    }
    let mut objects = state.inventory.objects.iter();
    if let Some((object, service)) = objects.find(|(known, _)| known.eq_ignore_ascii_case(name)) {
        return Ok(Suspect { service: service.clone(), object: Some(object.clone()) });
    }
    let service = entity(log, name)?;
    let is_kind = |kind: &str| kind.starts_with(|c: char| c.is_ascii_uppercase());
    Ok(match service.split_once('/') {
        Some((kind, own)) if is_kind(kind) && !state.inventory.services.contains_key(&service) => {
            Suspect { service: own.to_owned(), object: Some(service) }
        }
        _ => Suspect::service(&service),
    })
}

/// A link must name a known entity and cite a result. Its finding is in the model's own words.
pub(super) fn link(log: &Log, link: &LinkArgs) -> Result<Link, String> {
    let state = log.state();
    let cited = link.pointer.parse().ok().and_then(|id| state.result(id));
    let pointer = cited.ok_or_else(|| unknown_result(state, &link.pointer))?.result.id;
    Ok(Link { entity: entity(log, link.entity.trim())?, finding: link.finding.clone(), pointer })
}

fn entity(log: &Log, name: &str) -> Result<String, String> {
    let state = log.state();
    let known = known_names(state).find(|known| known.eq_ignore_ascii_case(name));
    let names = |result: &ToolResult| {
        search(log, result, |text| text::mentions(text, name).then_some(())).is_some()
    };
    let is_grounded = || state.results.iter().any(|tracked| names(&tracked.result));
    match known {
        Some(known) => Ok(known.clone()),
        None if !state.settings.features.grounding || is_grounded() => Ok(name.to_owned()),
        None => {
            let nearest = Some(nearest(state, name).join(", ")).filter(|names| !names.is_empty());
            let hint = nearest.map(|names| format!(". The nearest valid names: {names}"));
            let name = text::one_line(name, 60);
            Err(format!("{name:?} is not in the telemetry{}", hint.unwrap_or_default()))
        }
    }
}

/// The services, and the objects as `Kind/name`.
fn known_names(state: &State) -> impl Iterator<Item = &String> {
    state.inventory.services.keys().chain(state.inventory.objects.keys())
}

/// The known names that a text such as `the orders database` holds, then those spelled most like it.
fn nearest(state: &State, name: &str) -> Vec<String> {
    let name = text::prefix(name, 100).to_lowercase();
    let objects = diagnosed::all(state).map(|one| one.suspect());
    let objects = objects.map(|suspect| suspect.object.unwrap_or(suspect.service));
    let known: BTreeSet<_> = known_names(state).cloned().chain(objects).collect();
    let mut known = Vec::from_iter(known);
    known.sort_by_cached_key(|known| {
        let known = known.to_lowercase();
        let likeness = strsim::jaro_winkler(&known, &name);
        (!name.contains(&known) && !known.contains(&name), Reverse((likeness * 1e3) as u32))
    });
    known.truncate(SUGGESTIONS);
    known
}

fn pattern(quote: &str) -> Option<Regex> {
    let words: Vec<_> = quote.split_whitespace().map(regex::escape).collect();
    (quote.trim().chars().count() >= QUOTE_CHARS).then(|| Regex::new(&words.join(r"\s+")).ok())?
}

/// Searches the telemetry in a result. Runbooks, summaries and a heading that repeats the call's
/// arguments are skipped, because a model can put words into those.
fn search<T>(log: &Log, result: &ToolResult, find: impl Fn(&str) -> Option<T>) -> Option<T> {
    if !matches!(result.origin, Origin::Telemetry | Origin::External) {
        return None;
    }
    if let Some(parts) = &result.facts.quotable {
        return parts.iter().find_map(|part| find(part));
    }
    let body = log.folder().body(result).ok()?;
    if result.origin == Origin::Telemetry && find(&result.label).is_some() {
        return find(body.split_once('\n')?.1);
    }
    find(&body).or_else(|| find(&result.shown).filter(|_| !result.summarized))
}
