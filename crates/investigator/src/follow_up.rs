//! Answers to a question about the verdict.

use super::Answer;
use super::agenda::{self, Phase, Stage};
use super::calls::{self, View};
use super::case;
use super::memory::Memory;
use cairn_core::text;
use cairn_session::{Call, ResultId, ToolResult, Verdict};

const NEEDS_A_MODEL: &str = "That question needs a model: name one with --model. I follow fixed \
    rules, and can answer `why?`, `why not SERVICE?`, `show SERVICE`, `show r7`, `what next?`, `again`, \
    `is there any X?`, `how many X?`, `since when X?` and `what changed before TIME?`.";
const HIGHLIGHTS: usize = 3;
const RECALLED_LINES: usize = 12;
const LINE_CHARS: usize = 200;

/// A pointer can also be asked for after a plain answer, when there is no verdict.
pub fn is_one(memory: &Memory) -> bool {
    let question = &memory.contents.question;
    memory.contents.verdict.is_some()
        || question.starts_with("show ") && pointer(question).is_some()
}

pub fn answer(memory: &Memory) -> Answer {
    let question = memory.contents.question.as_str();
    if let Some(recall) = pointer(question).map(calls::recall) {
        return Ok(fetch(memory, "I bring it back.", &[recall], opening)?.join("\n\n"));
    }
    let bare = question.trim().trim_end_matches('?').to_lowercase();
    let Some(Verdict { cause, symptom, next, .. }) = &memory.contents.verdict else {
        return Ok(NEEDS_A_MODEL.to_owned());
    };
    match bare.as_str() {
        "why" => return Ok(cause.clone()),
        "when" | "since when" => return Ok(symptom.clone()),
        "next" | "what next" | "what now" | "how do i fix it" if next.is_empty() => {
            return Ok("The verdict proposes no next step.".to_owned());
        }
        "next" | "what next" | "what now" | "how do i fix it" => return Ok(next.join("\n")),
        _ => {}
    }
    // A session of an earlier release, or of a model, has no notes of the investigator's.
    if let Some(stage) = agenda::overview(memory) {
        return Err(stage);
    }
    if memory.overview().is_none() {
        return Ok(format!(
            "I cannot read the sources to answer that. The verdict stands: {cause}"
        ));
    }
    let services = memory.alluded_to(question);
    let asks_to_see = ["show", "open", "list"].iter().any(|verb| text::mentions(question, verb));
    match (services.is_empty(), asks_to_see) {
        (false, true) => show(memory, question, &services),
        (false, false) => agenda::diagnosis(memory).map_or_else(|| weigh(memory, &services), Err),
        _ if asks_to_see || bare.starts_with("why not ") => {
            Ok(format!("I know no service or result by that name. {NEEDS_A_MODEL}"))
        }
        _ => Ok(NEEDS_A_MODEL.to_owned()),
    }
}

/// The views that the question names; if it names none, the usual three.
fn show(memory: &Memory, question: &str, services: &[String]) -> Answer {
    let is_asked = |view: &View| text::mentions(question, &view.signal().to_string());
    let mut views: Vec<_> = View::ALL.into_iter().filter(is_asked).collect();
    if views.is_empty() {
        views = vec![View::Logs, View::Edges, View::Metrics];
    }
    let calls =
        services.iter().flat_map(|name| views.iter().filter_map(|one| one.of(memory, name)));
    let calls: Vec<_> = calls.collect();
    if calls.is_empty() {
        return Ok("The sources hold none of that.".to_owned());
    }
    let why = format!("I fetch what there is of {}.", services.join(" and "));
    Ok(fetch(memory, &why, &calls, highlights)?.join("\n\n"))
}

/// Where each service stands in the diagnosis, and what its own telemetry shows.
fn weigh(memory: &Memory, services: &[String]) -> Answer {
    let own: Vec<_> = services.iter().filter_map(|name| agenda::first_look(memory, name)).collect();
    let all: Vec<_> = own.iter().cloned().chain(memory.recall_diagnosis()).collect();
    let why = format!("I look at {} before I answer.", services.join(" and "));
    let views = fetch(memory, &why, &all, highlights)?.into_iter().take(own.len());
    let standings = memory.diagnosis().into_iter().flat_map(|diagnosis| {
        services.iter().map(move |service| match diagnosis.culprit() {
            Some(culprit) if culprit.service == *service => diagnosis.cause(),
            _ => case::standing(diagnosis, service),
        })
    });
    Ok(standings.chain(views).collect::<Vec<_>>().join("\n\n"))
}

/// Each call's result in words, once all of them were made in the last step.
pub fn fetch(
    memory: &Memory,
    why: &str,
    calls: &[Call],
    words: impl Fn(&ToolResult) -> String,
) -> Result<Vec<String>, Stage> {
    let outcomes: Option<Vec<_>> = calls.iter().map(|call| memory.outcome(call)).collect();
    let outcomes = outcomes.ok_or_else(|| Stage::new(Phase::Conclude, why, calls.to_vec()))?;
    let failure = |reason| format!("That could not be read: {reason}");
    Ok(outcomes.into_iter().map(|outcome| outcome.map_or_else(failure, &words)).collect())
}

fn highlights(result: &ToolResult) -> String {
    let head = format!("[{}] {}: {}", result.id, result.label, result.facts.headline);
    let lines = result.facts.highlights.iter().take(HIGHLIGHTS);
    lines.fold(head, |text, highlight| format!("{text}\n> {}", highlight.quote))
}

fn opening(result: &ToolResult) -> String {
    let lines = result.shown.lines().take(RECALLED_LINES);
    lines.fold(format!("[{}] {}", result.id, result.label), |text, line| {
        format!("{text}\n> {}", text::one_line(line, LINE_CHARS))
    })
}

/// The pointer of a result (`r7`) or of a record (`f2:14~k3x9a`).
fn pointer(question: &str) -> Option<&str> {
    let mut words = question.split_whitespace().map(|word| word.trim_end_matches(['?', '.', ',']));
    words.find(|word| {
        word.parse::<ResultId>().is_ok() || word.starts_with('f') && word.contains('~')
    })
}
