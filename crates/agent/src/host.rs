//! What the host tools do.

use serde_json::json;

use super::verdict;
use cairn_context::excerpt::{self, Allowance};
use cairn_context::render;
use cairn_core::facts::Facts;
use cairn_core::text;
use cairn_session::{Answer, Call, Log, Note, NoteId, Origin, ResultId, State};
use cairn_tools::host::{NoteArgs, PlanArgs, RecallArgs};
use cairn_tools::{Output, ToolError, schema};

/// Notes and the plan never leave the window, so they must stay small.
const NOTE_BYTES: usize = 8_000;
const PLAN_STEPS: usize = 30;
const PLAN_STEP_CHARS: usize = 200;

#[expect(clippy::large_enum_variant, reason = "one is made for each call, and matched at once")]
pub enum Handled {
    Answer(Answer),
    Recalled(Output),
    /// A call for a toolset.
    Elsewhere(Call),
}

pub(super) fn gives_result(call: &Call) -> bool {
    !matches!(call.name.as_str(), "plan" | "note" | "read_notes" | "conclude")
}

pub fn handle(log: &Log, call: &Call, allowance: Allowance) -> Handled {
    let (state, arguments) = (log.state(), call.arguments.as_str());
    let handled = match call.name.as_str() {
        "plan" if state.settings.plan => {
            schema::parse(arguments).and_then(plan).map(Handled::Answer)
        }
        "note" => {
            schema::parse(arguments).and_then(|args| model_note(state, args)).map(Handled::Answer)
        }
        "read_notes" => Ok(Handled::Answer(Answer::Notes(render::notes(&state.notes)))),
        "recall_observation" => {
            schema::parse(arguments).and_then(|args| recall(log, args, allowance))
        }
        "conclude" => {
            schema::parse(arguments).map(|args| Handled::Answer(verdict::judge(log, args)))
        }
        _ => Ok(Handled::Elsewhere(call.clone())),
    };
    handled.unwrap_or_else(|ToolError(reason)| Handled::Answer(Answer::Error(reason)))
}

fn plan(PlanArgs { mut steps }: PlanArgs) -> Result<Answer, ToolError> {
    if steps.len() > PLAN_STEPS {
        return Err(ToolError(format!("a plan has at most {PLAN_STEPS} steps")));
    }
    for step in &mut steps {
        step.text = text::one_line(&step.text, PLAN_STEP_CHARS);
    }
    Ok(Answer::Planned(steps))
}

fn model_note(state: &State, args: NoteArgs) -> Result<Answer, ToolError> {
    let text = args.full_text();
    let results = args
        .results
        .iter()
        .map(|pointer| pointer.parse().map_err(|_| unknown_result(state, pointer)));
    let results = results.collect::<Result<_, _>>().map_err(ToolError)?;
    let supersedes = args
        .supersedes
        .filter(|pointer| !pointer.is_empty())
        .map(|pointer| pointer.parse::<NoteId>());
    let supersedes =
        supersedes.transpose().map_err(|error| ToolError(format!("supersedes: {error}")))?;
    note(state, &text, results, supersedes).map(Answer::Noted).map_err(ToolError)
}

/// The next note, if it is valid. It exists only once it has been recorded.
pub(super) fn note(
    state: &State,
    text: &str,
    mut results: Vec<ResultId>,
    supersedes: Option<NoteId>,
) -> Result<Note, String> {
    if text.trim().is_empty() {
        return Err("the note is empty. Say what the results showed".to_owned());
    }
    if text.len() > NOTE_BYTES {
        return Err(format!(
            "a note has at most {NOTE_BYTES} bytes. Keep the finding, and cite the result for the rest"
        ));
    }
    if let Some(unknown) = results.iter().find(|id| state.result(**id).is_none()) {
        return Err(unknown_result(state, &unknown.to_string()));
    }
    if let Some(unknown) = supersedes.filter(|id| state.note(*id).is_none()) {
        return Err(format!("there is no note {unknown} to supersede"));
    }
    // A correction also cites what the old note cited, so that no marker quotes what was withdrawn.
    let inherited =
        supersedes.and_then(|old| state.note(old)).into_iter().flat_map(|old| &old.results);
    results.extend(inherited);
    results.sort_unstable();
    results.dedup();
    Ok(Note { id: state.next_note(), text: text.to_owned(), results, supersedes })
}

fn recall(log: &Log, args: RecallArgs, allowance: Allowance) -> Result<Handled, ToolError> {
    let (state, pointer) = (log.state(), args.pointer);
    if let Some(note) = pointer.parse().ok().and_then(|id| state.note(id)) {
        return Ok(Handled::Answer(Answer::Notes(render::note(note))));
    }
    // Only the pointers of raw records have a colon.
    if pointer.contains(':') {
        let arguments =
            json!({ "pointer": pointer, "offset": args.offset, "contains": args.grep }).to_string();
        return Ok(Handled::Elsewhere(Call {
            name: "records".to_owned(),
            arguments,
            ..Call::default()
        }));
    }
    let tracked = pointer.parse().ok().and_then(|id| state.result(id));
    let result = &tracked.ok_or_else(|| ToolError(unknown_result(state, &pointer)))?.result;
    let stored = log.folder().body(result).map_err(|error| ToolError(error.to_string()))?;
    let page = excerpt::recall(
        result.id,
        &stored,
        args.offset.unwrap_or(0),
        args.grep.as_deref(),
        allowance,
    );
    let body = page.map_err(ToolError)?;
    let headline = format!("{} of {}", text::size(body.len() as u64), result.id);
    let facts = Facts { headline, ..Facts::default() };
    Ok(Handled::Recalled(Output { origin: Origin::Recall(result.id), body, view: None, facts }))
}

pub(super) fn unknown_result(state: &State, pointer: &str) -> String {
    let known = match &state.results[..] {
        [] => "There are no results yet".to_owned(),
        [only] => format!("The only result is {}", only.result.id),
        [first, .., last] => format!("The results are {} to {}", first.result.id, last.result.id),
    };
    format!("unknown pointer {:?}. {known}", text::one_line(pointer, 40))
}
