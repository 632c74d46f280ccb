//! Answers to plain questions: exact counts and times, with pointers.

use super::Answer;
use super::agenda;
use super::calls::{self, View};
use super::commands;
use super::follow_up::fetch;
use super::memory::Memory;
use super::question::{Asked, Question, Search, Severity, stem};
use cairn_core::diagnosis::Diagnosis;
use cairn_core::facts::{Figure, Matches, Signal};
use cairn_core::finding::Finding;
use cairn_core::text;
use cairn_core::time::Nanos;
use cairn_session::ToolResult;

const CHANGES: usize = 8;

/// Nothing if the sources have no records to search, so that the question gets an investigation.
pub fn answer(memory: &Memory, question: &Question) -> Option<Answer> {
    if let Some(stage) = agenda::overview(memory) {
        return Some(Err(stage));
    }
    let has_records = [Signal::Logs, Signal::Traces, Signal::Events].iter().any(|&s| memory.has(s));
    match question {
        Question::Search(asked, search) => {
            (has_records && memory.offers("records")).then(|| count(memory, *asked, search.clone()))
        }
        Question::Changes(time) => {
            memory.offers("changes").then(|| changes(memory, time.as_deref()))
        }
    }
}

fn count(memory: &Memory, asked: Asked, mut search: Search) -> Answer {
    let service = take_service(memory, &mut search.words);
    search.words = search.words.iter().map(|word| stem(word).to_owned()).collect();
    // A timeout that people call an error is often logged as a warning.
    if !search.words.is_empty() || search.phrase.is_some() {
        search.severity = search.severity.map(|_| Severity::Warning);
    }
    let end = memory.overview().and_then(|overview| overview.until);
    if let Some((end, seconds)) = end.zip(search.last_seconds) {
        search.from = Some(end.plus(-f64::from(seconds)).to_string());
    }
    let sought = describe(&search, service.as_deref());
    let words = |result: &ToolResult| {
        let mut text = match &result.facts.matches {
            Some(matches) => found(asked, matches, &sought),
            None => {
                let no = if asked == Asked::Whether { "No: there" } else { "There" };
                format!("{no} are 0 records{sought}. Logs, spans and events were searched")
            }
        };
        text += &format!(" [{}].", result.id);
        text.extend(
            result.facts.highlights.iter().map(|first| format!("\nThe first: {}", first.quote)),
        );
        let partial = result.facts.gaps.iter().filter(|gap| {
            let mut absent = memory.overview().into_iter().flat_map(|overview| &overview.absent);
            absent.all(|signal| gap.source != signal.to_string())
        });
        text.extend(partial.take(3).map(|gap| format!("\nNot read in full: {gap}")));
        text
    };
    let call = calls::search(&search, service);
    Ok(fetch(memory, "I search every record.", &[call], words)?.concat())
}

/// Removes the word that names a service: in full, or else by a part of its name.
fn take_service(memory: &Memory, words: &mut Vec<String>) -> Option<String> {
    let find = |lookup: &dyn Fn(&str) -> Option<String>| {
        words.iter().enumerate().rev().find_map(|(position, word)| Some((position, lookup(word)?)))
    };
    let whole =
        |word: &str| memory.named(word).into_iter().find(|name| name.eq_ignore_ascii_case(word));
    let (position, service) =
        find(&whole).or_else(|| find(&|word| memory.service_with(word).cloned()))?;
    words.remove(position);
    Some(service)
}

/// Exactly what was searched for, as it follows `records`.
fn describe(search: &Search, service: Option<&str>) -> String {
    let Search { phrase, words, severity, from, to, .. } = search;
    let terms: Vec<_> = phrase.iter().chain(words).map(|term| format!("\"{term}\"")).collect();
    let parts = [
        service.map(|service| format!(" of {service}")),
        severity.map(|severity| match severity {
            Severity::Error => " at level ERROR or worse".to_owned(),
            Severity::Warning => " at level WARN or worse".to_owned(),
        }),
        (!terms.is_empty()).then(|| format!(" with {}", terms.join(" and "))),
        from.as_ref().map(|from| format!(" from {from}")),
        to.as_ref().map(|to| format!(" up to {to}")),
        from.iter()
            .chain(to)
            .any(|time| !time.contains(['Z', 'U', '+']))
            .then(|| " UTC".to_owned()),
    ];
    parts.into_iter().flatten().collect()
}

fn found(asked: Asked, matches: &Matches, sought: &str) -> String {
    let Matches { counts, range, largest, estimated } = matches;
    let noun = |signal| match signal {
        Signal::Traces => "span",
        Signal::Events => "event",
        _ => "log record",
    };
    let records: Vec<_> =
        counts.iter().map(|(&signal, &count)| text::plural(count, noun(signal))).collect();
    let about = if *estimated { "an estimated " } else { "" };
    let records = format!("{about}{}{sought}", records.join(" and "));
    let mut text = match (asked, range) {
        (Asked::SinceWhen, Some(range)) => {
            format!("Since {}: {records}, the last at {}", dated(range.from), dated(range.to))
        }
        (Asked::SinceWhen, None) => format!("The {records} have no times"),
        (Asked::Whether, _) => format!("Yes: {records}"),
        (Asked::HowMany, _) => records,
    };
    if let Some(range) = range.filter(|_| asked != Asked::SinceWhen) {
        text += &format!("; the first at {}, the last at {}", dated(range.from), dated(range.to));
    }
    let mut shares: Vec<_> = (largest.iter())
        .map(|(service, signal, count)| {
            format!("{} in the {signal} of {service}", text::count(*count))
        })
        .collect();
    let others =
        counts.values().sum::<u64>().saturating_sub(largest.iter().map(|(.., count)| count).sum());
    shares.extend((others > 0).then(|| format!("{} elsewhere", text::count(others))));
    format!("{text} ({})", shares.join(", "))
}

/// The findings and events up to a time, or up to the onset, the latest first.
fn changes(memory: &Memory, time: Option<&str>) -> Answer {
    let compare = calls::changes(time);
    // The range of a view that ends at the time tells which instant the tools take it for.
    let bounded = [View::Events, View::Logs, View::Metrics].map(|view| view.until(memory, time));
    let mut calls = vec![compare];
    calls.extend(bounded.into_iter().flatten().take(2));
    calls.extend(Some(commands::recent_changes(time)).filter(|call| memory.offers(&call.name)));
    let failures = fetch(memory, "I list what changed up to then.", &calls, |_| String::new())?;
    let results: Vec<_> = calls.iter().filter_map(|call| memory.outcome(call)?.ok()).collect();
    if results.len() < calls.len() {
        return Ok(failures.into_iter().find(|reason| !reason.is_empty()).unwrap_or_default());
    }
    let diagnosis = results.first().and_then(|result| result.facts.diagnosis.as_deref());
    let limit = match time {
        Some(_) => results.iter().skip(1).filter_map(|view| Some(view.facts.range?.to)).max(),
        None => diagnosis.and_then(|found| Some(found.incident?.range.from)),
    };
    let Some(limit) = limit else {
        return Ok(match time {
            Some(time) => format!("The data holds nothing from before {time} (UTC)."),
            None => "I find no onset. Give a time: `what changed before 14:05?`".to_owned(),
        });
    };
    let mut moments: Vec<_> = results.iter().flat_map(|result| moments(result)).collect();
    moments.retain(|(at, _)| *at <= limit);
    moments.sort_by(|a, b| b.cmp(a));
    moments.dedup();
    if moments.is_empty() {
        return Ok(format!("I find no change up to {} [{}].", dated(limit), results[0].id));
    }
    let count = text::plural(moments.len() as u64, "change");
    let head = format!("{count} up to {}, the latest first:", dated(limit));
    let lines = moments.iter().take(CHANGES).map(|(at, what)| format!("\n- {} {what}", dated(*at)));
    Ok(lines.fold(head, |text, line| text + &line))
}

/// A diagnosis's findings, or else a view's events.
fn moments(result: &ToolResult) -> Vec<(Nanos, String)> {
    let id = result.id;
    if let Some(diagnosis) =
        result.facts.diagnosis.as_ref().filter(|_| result.facts.changes.is_empty())
    {
        let moment = |one: &Finding| Some((one.since()?, format!("{}: {one} [{id}]", one.entity)));
        return findings(diagnosis).filter_map(moment).collect();
    }
    let events = result.facts.figures.iter().flat_map(|figure| match figure {
        Figure::Timeline(events) => events.as_slice(),
        _ => &[],
    });
    events.map(|one| (one.at.into(), format!("{}: {} [{id}]", one.service, one.text))).collect()
}

fn findings(diagnosis: &Diagnosis) -> impl Iterator<Item = &Finding> {
    let Diagnosis { suspects, preceding, explained, unexplained, .. } = diagnosis;
    let effects = explained.iter().map(|effect| &effect.finding);
    let own = suspects.iter().flat_map(|suspect| &suspect.findings);
    own.chain(preceding).chain(effects).chain(unexplained)
}

fn dated(time: Nanos) -> String {
    format!("{time:.0}")
}
