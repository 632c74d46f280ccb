//! What a window holds, as data. The built-in investigator reads this where a model reads the text.

use std::sync::Arc;

use cairn_session::{
    Answer, Call, Item, Origin, PlanStep, Speaker, State, Step, ToolResult, Verdict,
};

/// A call, with its result or the reason why it has none.
pub type Exchange = (Call, Result<Arc<ToolResult>, String>);

/// It holds nothing of a result that has left the window, except what a note keeps.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Contents {
    /// The task's question, or the latest one that the operator asked after an answer.
    pub question: String,
    /// The service that the alert names.
    pub alerted: Option<String>,
    /// What the operator said while the question was being worked on.
    pub hints: Vec<String>,
    /// The accepted verdict, whose words stand in its step or in the digest.
    pub verdict: Option<Verdict>,
    /// The evidence in view that the operator added.
    pub provided: Vec<Arc<ToolResult>>,
    /// Since the last verdict, the operator has added evidence or asked for another.
    pub needs_new_verdict: bool,
    /// How often a verdict was sent back since the operator last spoke.
    pub refusals: usize,
    pub steps_left: u32,
    pub context_tokens: usize,
    pub plan: Vec<PlanStep>,
    /// The calls of `note` since the operator last asked for another verdict. Each stands in its
    /// step, or in the digest.
    pub notes: Vec<Call>,
    /// The calls of the last step that failed, or whose result is in view.
    pub latest: Vec<Exchange>,
    /// The results in view. A recall of a whole body stands for its original.
    pub results: Vec<Arc<ToolResult>>,
}

impl Contents {
    pub(super) fn of(state: &State) -> Self {
        let is_refusal = |answer: &&Option<Answer>| matches!(answer, Some(Answer::Refused(_)));
        let mut contents = Self {
            question: state.task.question.clone(),
            alerted: state.task.service.clone(),
            refusals: state.leg().flat_map(|step| &step.answers).filter(is_refusal).count(),
            steps_left: state.settings.max_steps.saturating_sub(state.leg().count() as u32),
            context_tokens: state.settings.context_tokens,
            verdict: state.verdict.clone().filter(|_| state.concluded),
            plan: state.plan.clone(),
            latest: latest(state),
            results: results_in_view(state),
            ..Self::default()
        };
        let (mut is_answered, mut concluded) = (false, false);
        let (mut last_step, mut outdated_through) = (0, 0);
        for item in &state.history {
            match item {
                Item::Said { by: Speaker::Operator, text }
                    if concluded && asks_again(state, text) =>
                {
                    contents.question.clone_from(&state.task.question);
                    contents.hints.clear();
                    (contents.needs_new_verdict, is_answered, concluded) = (true, false, false);
                    outdated_through = last_step;
                }
                Item::Said { by: Speaker::Operator, text } if is_answered || concluded => {
                    contents.question.clone_from(text);
                    contents.hints.clear();
                }
                Item::Said { by: Speaker::Operator, text } => contents.hints.push(text.clone()),
                Item::Said { by: Speaker::Host, .. } => is_answered = false,
                Item::Step(step) => {
                    let mut answers = step.answers.iter().flatten();
                    let concludes = answers.any(|one| matches!(one, Answer::Concluded(_)));
                    concluded |= concludes;
                    contents.needs_new_verdict &= !concludes;
                    (is_answered, last_step) = (step.turn.calls.is_empty(), step.number);
                }
                Item::Provided { by: Speaker::Operator, result } => {
                    (contents.needs_new_verdict, is_answered, concluded) = (true, false, false);
                    let in_view = state.result(*result).filter(|one| state.is_in_window(one));
                    contents.provided.extend(in_view.map(|one| Arc::clone(&one.result)));
                }
                Item::Noted(_) | Item::Provided { .. } => {}
            }
        }
        Self { notes: note_calls(state, outdated_through), ..contents }
    }
}

/// It says `again`, or repeats the first question. A bare `why?` asks about the verdict.
fn asks_again(state: &State, said: &str) -> bool {
    let bare = |text: &str| text.trim().trim_end_matches(['?', '.', '!']).to_lowercase();
    let said = bare(said);
    said == "again" || said != "why" && said == bare(&state.task.question)
}

/// A note that could not be saved is not in the digest, so it leaves with its step.
fn note_calls(state: &State, outdated_through: u32) -> Vec<Call> {
    let through = state.compacted_through();
    let notes = state.steps().filter(|step| step.number > outdated_through).flat_map(|step| {
        step.exchanges().filter(move |(call, answer)| {
            call.name == "note"
                && (step.number > through || matches!(answer, Some(Answer::Noted(_))))
        })
    });
    notes.map(|(call, _)| call.clone()).collect()
}

fn latest(state: &State) -> Vec<Exchange> {
    let last = state.steps().next_back().filter(|step| step.number > state.compacted_through());
    let exchanges = last.into_iter().flat_map(Step::exchanges).filter_map(|(call, answer)| {
        let outcome = match answer? {
            Answer::Result(result) if state.is_in_window(state.result(result.id)?) => {
                Ok(Arc::clone(result))
            }
            Answer::Error(reason) => Err(reason.clone()),
            _ => return None,
        };
        Some((call.clone(), outcome))
    });
    exchanges.collect()
}

fn results_in_view(state: &State) -> Vec<Arc<ToolResult>> {
    let in_view = state.results.iter().filter(|tracked| state.is_in_window(tracked));
    let results = in_view.map(|tracked| {
        let original = match tracked.result.origin {
            Origin::Recall(id) => state.original(id),
            _ => None,
        };
        let whole = original.filter(|original| original.result.size() == tracked.result.size());
        Arc::clone(&whole.unwrap_or(tracked).result)
    });
    results.collect()
}
