//! A verdict's timeline: the findings around its suspect, and the changes near the onset.

use super::diagnosed::Diagnosed;
use cairn_core::time::{Nanos, TimeRange};
use cairn_session::{Confidence, State, Verdict};

/// A timeline that the model wrote stays, and gets only the changes.
pub(super) fn of(state: &State, verdict: &Verdict) -> Vec<String> {
    let is_wanted = verdict.timeline.is_empty() && verdict.confidence > Confidence::Undetermined;
    let first = verdict.suspects.first().filter(|_| is_wanted);
    let diagnosed = first.and_then(|first| Diagnosed::of(state, first));
    let mut moments = diagnosed.map(|one| one.moments()).unwrap_or_default();
    moments.extend(changes(state));
    moments.sort();
    moments.dedup();
    let span = moments.iter().map(|(time, _)| TimeRange::at(*time)).reduce(TimeRange::join);
    let format = if span.is_some_and(TimeRange::is_one_day) { "%T" } else { "%F %T" };
    let line = |(time, what)| format!("{} {what}", jiff::Timestamp::from(time).strftime(format));
    verdict.timeline.iter().cloned().chain(moments.into_iter().map(line)).collect()
}

/// Those of the latest result that lists any, each with its pointer.
fn changes(state: &State) -> impl Iterator<Item = (Nanos, String)> {
    let mut results = state.results.iter().map(|tracked| &tracked.result);
    results.rfind(|result| !result.facts.changes.is_empty()).into_iter().flat_map(|result| {
        let changes = result.facts.changes.iter();
        changes.map(|change| (change.at.into(), format!("{} [{}]", change.text, result.id)))
    })
}
