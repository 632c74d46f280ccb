//! How a session ended, for a person or for a program.

use serde_json::{Value, json};

use cairn_core::text;
use cairn_session::{Confidence, Ending, SessionId, State, Verdict};

/// The object that `run --json` prints.
pub fn json(id: &SessionId, state: &State) -> Value {
    let totals = &state.totals;
    json!({
        "session": id,
        "model": state.settings.model,
        "ending": state.ending,
        "verdict": state.verdict.clone().unwrap_or_default(),
        "answer": answer(state),
        "checklist": state.checklist,
        "steps": totals.steps,
        "tool_calls": totals.tool_calls,
        "notes": state.notes.len(),
        "clears": totals.clears,
        "recalls": totals.recalls,
        "repeats": totals.repeats,
        "compactions": totals.compactions,
        "usage": {
            "input_tokens": totals.usage.input_tokens,
            "cached_tokens": totals.usage.cached_tokens,
            "output_tokens": totals.usage.output_tokens,
            "peak_context_tokens": totals.peak_context_tokens,
            "estimated": state.steps().any(|step| step.turn.estimated),
            "cost": totals.cost(),
        },
    })
}

/// The answer to the last question, or the verdict, and a line of figures.
pub fn plain(id: &SessionId, state: &State) -> String {
    let body = match answer(state).filter(|_| state.may_answer_in_prose()) {
        Some(answer) => answer.to_owned(),
        None => verdict(&state.verdict.clone().unwrap_or_default()),
    };
    text::sanitize(&format!(
        "{body}\n\n{}\nSession {id}: `cairn show {id} POINTER` prints any result.",
        figures(state)
    ))
    .into_owned()
}

/// As [`plain`], with the verdict before the answer to a follow-up.
pub fn whole(id: &SessionId, state: &State) -> String {
    match state.verdict.as_ref().filter(|_| state.concluded && answer(state).is_some()) {
        Some(accepted) => format!("{}\n\n{}", text::sanitize(&verdict(accepted)), plain(id, state)),
        None => plain(id, state),
    }
}

fn answer(state: &State) -> Option<&str> {
    let last = state.steps().next_back().filter(|_| state.ending == Some(Ending::Answered));
    last.map(|step| step.turn.text.trim())
}

pub fn verdict(verdict: &Verdict) -> String {
    let suspects: Vec<_> = verdict.suspects.iter().map(ToString::to_string).collect();
    let headline = match suspects.split_first() {
        None => verdict.confidence.to_string(),
        Some(_) if verdict.confidence == Confidence::Undetermined => {
            format!("{} (leads: {})", verdict.confidence, suspects.join(", "))
        }
        Some((first, [])) => format!("{}: {first}", verdict.confidence),
        Some((first, others)) => {
            format!("{}: {first} (then {})", verdict.confidence, others.join(", "))
        }
    };
    let chain =
        (1..).zip(&verdict.chain).map(|(n, link)| format!("{n}. {link} [{}]", link.pointer));
    let sections = [
        ("Verdict", vec![headline]),
        ("Cause", vec![verdict.cause.clone()]),
        ("Symptom", vec![verdict.symptom.clone()]),
        ("Chain", chain.collect()),
        ("Fix", Vec::from_iter(verdict.fix.clone())),
        ("Timeline", verdict.timeline.clone()),
        (
            "Evidence",
            verdict
                .evidence
                .iter()
                .filter(|evidence| verdict.chain.iter().all(|link| link.finding != evidence.quote))
                .map(|evidence| format!("[{}] {}", evidence.pointer, evidence.quote))
                .collect(),
        ),
        ("Gaps", verdict.gaps.clone()),
        ("Next", verdict.next.clone()),
    ];
    let mut lines = Vec::new();
    for (title, items) in sections {
        for (index, line) in items.iter().flat_map(|item| item.lines()).enumerate() {
            lines.push(format!("{:<10}{line}", if index == 0 { title } else { "" }));
        }
    }
    lines.join("\n")
}

fn figures(state: &State) -> String {
    let (totals, checklist) = (&state.totals, &state.checklist);
    let mut parts = vec![
        text::plural(totals.tool_calls.into(), "call"),
        text::plural(totals.clears.into(), "clear"),
        format!("peak context {} tokens", text::short(totals.peak_context_tokens)),
    ];
    if !checklist.0.is_empty() && !state.is_plain_answer() {
        parts.insert(0, format!("checklist {}/{}", checklist.score(), checklist.0.len()));
    }
    if state.settings.model != cairn_session::BUILTIN {
        parts.push(totals.cost().map_or("cost unknown".to_owned(), |cost| format!("${cost:.2}")));
    }
    parts.join(", ")
}
