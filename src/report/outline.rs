//! What a report says, in the order in which a reader needs it.

use std::collections::{BTreeMap, BTreeSet};

use super::Inline::{Code, Pointer, Strong, Text};
use super::{Block, Document, Line, ShownResult, chart};
use cairn_context::clearing::{self, Eligibility};
use cairn_core::facts::Figure;
use cairn_core::text;
use cairn_session::{
    BUILTIN, Check, Confidence, Ending, Entry, Item, Note, ResultId, Speaker, State, Status,
    Tracked, Verdict,
};

pub fn outline(session: &str, entries: &[Entry]) -> Document {
    let state = State::fold(entries);
    let verdict = state.verdict.clone().unwrap_or_default();
    let quoted = verdict.evidence.iter().map(|evidence| evidence.pointer);
    let cited: BTreeSet<_> = quoted.chain(verdict.chain.iter().map(|link| link.pointer)).collect();
    let sections = [
        ("Verdict", conclusion(&state, &verdict)),
        ("From cause to symptom", chain(&verdict)),
        ("Proposed fix", fix(&verdict)),
        ("Did the fix work?", rechecks(&state)),
        ("Timeline", timeline(&state, &verdict)),
        ("Evidence", evidence(&state, &verdict, &cited)),
        ("What to check next", list(&verdict.next)),
        ("Gaps", list(&verdict.gaps)),
        ("Checklist", table(&["Row", "Status", "Why"], state.checklist.0.iter().map(check))),
        ("Notes", notes(&state)),
        ("Questions and answers", conversation(&state)),
        ("The investigation", investigation(session, &state, entries, &cited)),
    ];
    let mut blocks = vec![Block::Aside(provenance(session, &state, entries))];
    for (heading, section) in sections.into_iter().filter(|(_, section)| !section.is_empty()) {
        blocks.push(Block::Heading(heading));
        blocks.extend(section);
    }
    Document { title: state.task.question, blocks }
}

fn provenance(session: &str, state: &State, entries: &[Entry]) -> Line {
    let model = match state.settings.model.as_str() {
        BUILTIN => "the built-in, rule-driven investigator",
        named => named,
    };
    let mut words = format!("by {model}");
    if let Some(first) = entries.first() {
        words += &first.at.strftime(" on %F at %R UTC").to_string();
    }
    words += &format!(". It read {}", text::plural(state.inventory.records, "record"));
    if let Some(range) = state.inventory.range {
        words += &format!(" from {:.0} to {:.0}", range.from, range.to);
    }
    let paths = state.task.paths.iter().map(|path| path.display().to_string());
    let sources: Vec<_> = paths.chain(state.task.sources.iter().cloned()).collect();
    if !sources.is_empty() {
        words += &format!(" in {}", sources.join(", "));
    }
    vec![Text("Session".into()), Code(session.into()), Text(words + ".")]
}

fn conclusion(state: &State, verdict: &Verdict) -> Vec<Block> {
    let suspects: Vec<_> = verdict.suspects.iter().map(ToString::to_string).collect();
    let answer = match (suspects.split_first(), verdict.confidence) {
        (None, _) if state.verdict.is_none() => "there is no verdict yet".to_owned(),
        (None, _) => "no service is named".to_owned(),
        (Some(_), Confidence::Undetermined) => format!("leads point to {}", suspects.join(", ")),
        (Some((first, [])), _) => first.clone(),
        (Some((first, others)), _) => format!("{first} (less likely: {})", others.join(", ")),
    };
    let unfinished = match &state.ending {
        Some(Ending::Concluded | Ending::Answered) => String::new(),
        Some(ending) => ending.to_string(),
        None => "it was still running, or was cut off".to_owned(),
    };
    let parts =
        [("Cause", &verdict.cause), ("Symptom", &verdict.symptom), ("Unfinished", &unfinished)];
    let paragraphs = parts.into_iter().filter(|(_, words)| !words.is_empty());
    let banner = Block::Banner(verdict.confidence, answer);
    [banner].into_iter().chain(paragraphs.map(|(label, words)| labelled(label, words))).collect()
}

fn chain(verdict: &Verdict) -> Vec<Block> {
    let rows = (verdict.chain.iter())
        .map(|link| vec![plain(&link.entity), plain(&link.finding), vec![Pointer(link.pointer)]]);
    table(&["Where", "What", "Result"], rows)
}

fn fix(verdict: &Verdict) -> Vec<Block> {
    let command = |fix: &String| vec![Text("cairn has not run this:".into()), Code(fix.clone())];
    verdict.fix.iter().map(command).map(Block::Paragraph).collect()
}

/// Each recheck's outcome, and the findings of the last.
fn rechecks(state: &State) -> Vec<Block> {
    let Some((_, last)) = state.rechecks().next_back() else { return Vec::new() };
    let outcomes =
        state.rechecks().map(|(result, one)| vec![Pointer(result.id), Strong(one.headline())]);
    let rows = last.findings.iter().map(|one| {
        [&*one.entity, &*one.finding, one.status.words(), &*one.reason].map(plain).into()
    });
    let findings = table(&["Where", "What", "Now", "Why"], rows);
    [Block::List(outcomes.collect())].into_iter().chain(findings).collect()
}

/// The verdict's own timeline, or else the moments that the results found.
fn timeline(state: &State, verdict: &Verdict) -> Vec<Block> {
    if !verdict.timeline.is_empty() {
        return list(&verdict.timeline);
    }
    let mut moments = BTreeMap::new();
    for tracked in &state.results {
        for figure in &tracked.result.facts.figures {
            let Figure::Timeline(found) = figure else { continue };
            for moment in found {
                moments
                    .entry((moment.at, &moment.service, &moment.text))
                    .or_insert(tracked.result.id);
            }
        }
    }
    let rows = moments.into_iter().map(|((at, service, what), id)| {
        vec![
            plain(&at.strftime("%F %T").to_string()),
            plain(service),
            plain(what),
            vec![Pointer(id)],
        ]
    });
    table(&["Time (UTC)", "Service", "What", "Result"], rows)
}

fn evidence(state: &State, verdict: &Verdict, cited: &BTreeSet<ResultId>) -> Vec<Block> {
    if verdict.evidence.is_empty() {
        return Vec::new();
    }
    let quotes = (verdict.evidence.iter())
        .map(|evidence| vec![Pointer(evidence.pointer), Code(evidence.quote.clone())]);
    let mut charts: Vec<_> =
        chart::service_map(&state.edges(), &verdict.suspects).into_iter().collect();
    for chart in cited.iter().filter_map(|&id| state.result(id)).flat_map(figures) {
        if !charts.contains(&chart) {
            charts.push(chart);
        }
    }
    vec![Block::List(quotes.collect()), Block::Charts(charts)]
}

fn figures(tracked: &Tracked) -> Vec<chart::Svg> {
    tracked.result.facts.figures.iter().flat_map(chart::figure).collect()
}

fn check(check: &Check) -> Vec<Line> {
    let status = match check.status {
        Status::Met => Text("✓ met".into()),
        Status::Open => Strong("✗ open".into()),
        Status::NotApplicable => Text("does not apply".into()),
    };
    vec![plain(check.row.title()), vec![status], plain(&check.detail)]
}

fn notes(state: &State) -> Vec<Block> {
    let notes: Vec<_> = state.notes.iter().map(note).collect();
    if notes.is_empty() { Vec::new() } else { vec![Block::Notes(notes)] }
}

/// The lines at a note's end that start with `>` are quotes from its results.
fn note(note: &Note) -> (Line, Vec<String>) {
    let lines: Vec<_> = note.text.lines().collect();
    let own = lines.iter().rposition(|line| !line.starts_with("> ")).map_or(0, |last| last + 1);
    let mut words = vec![Strong(note.id.to_string())];
    words.extend((!note.results.is_empty()).then(|| Text("on".into())));
    words.extend(note.results.iter().copied().map(Pointer));
    words.extend(note.supersedes.map(|old| Text(format!("(supersedes {old})"))));
    words.push(Text(format!("· {}", lines[..own].join(" "))));
    (words, lines[own..].iter().map(|line| line.trim_start_matches("> ").to_owned()).collect())
}

/// What the operator said after the first question, and what was answered in prose.
fn conversation(state: &State) -> Vec<Block> {
    let said = state.history.iter().filter_map(|item| match item {
        Item::Said { by: Speaker::Operator, text } => Some(labelled("Operator", text)),
        Item::Step(step) if step.turn.calls.is_empty() => Some(labelled("Answer", &step.turn.text)),
        _ => None,
    });
    said.collect()
}

fn investigation(
    session: &str,
    state: &State,
    entries: &[Entry],
    cited: &BTreeSet<ResultId>,
) -> Vec<Block> {
    if state.totals.steps == 0 {
        return Vec::new();
    }
    let exhibit = |tracked: &Tracked| ShownResult {
        id: tracked.result.id,
        call: tracked.result.label.clone(),
        about: about(state, tracked),
        body: tracked.result.shown.clone(),
        // The charts of a cited result stand with the evidence.
        charts: if cited.contains(&tracked.result.id) { Vec::new() } else { figures(tracked) },
    };
    let hint = [Code(format!("cairn show {session} r1")), Text("prints a whole result.".into())];
    vec![
        Block::Paragraph(plain(&effort(state))),
        Block::Charts(vec![chart::context(entries)]),
        Block::Results(state.results.iter().map(exhibit).collect()),
        Block::Aside(hint.into()),
    ]
}

fn about(state: &State, tracked: &Tracked) -> String {
    let result = &tracked.result;
    let mut parts = vec![result.facts.headline.clone(), text::size(result.size() as u64)];
    parts.extend(result.spilled.as_ref().map(|_| "shown in part".to_owned()));
    if let gone @ (Eligibility::Cleared(_) | Eligibility::Compacted) =
        clearing::eligibility(state, tracked)
    {
        parts.push(gone.to_string());
    }
    parts.retain(|part| !part.is_empty());
    parts.join("; ")
}

fn effort(state: &State) -> String {
    let totals = &state.totals;
    let counts = [
        (totals.steps, "step"),
        (totals.tool_calls, "call"),
        (totals.clears, "clear"),
        (totals.recalls, "recall"),
    ];
    let estimated = state.steps().any(|step| step.turn.estimated);
    format!(
        "{}. Tokens{}: {} in, of which {} cached, and {} out; the largest request held {}. Cost: {}.",
        counts.map(|(count, noun)| text::plural(count.into(), noun)).join(", "),
        if estimated { " (estimated)" } else { "" },
        text::short(totals.usage.input_tokens),
        text::short(totals.usage.cached_tokens),
        text::short(totals.usage.output_tokens),
        text::short(totals.peak_context_tokens),
        totals.cost().map_or("unknown".to_owned(), |dollars| format!("${dollars:.4}")),
    )
}

fn plain(words: &str) -> Line {
    vec![Text(words.to_owned())]
}

fn labelled(label: &str, words: &str) -> Block {
    Block::Paragraph(vec![Strong(format!("{label}:")), Text(words.to_owned())])
}

fn list(items: &[String]) -> Vec<Block> {
    let lines: Vec<_> = items.iter().map(|item| plain(item)).collect();
    if lines.is_empty() { Vec::new() } else { vec![Block::List(lines)] }
}

fn table(head: &'static [&'static str], rows: impl Iterator<Item = Vec<Line>>) -> Vec<Block> {
    let rows: Vec<_> = rows.collect();
    if rows.is_empty() { Vec::new() } else { vec![Block::Table(head, rows)] }
}
