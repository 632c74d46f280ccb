//! The built-in investigator: fixed rules behind the same trait as a model.
//!
//! Each reply is a pure function of the window's typed contents. It notes the results that have just
//! arrived (`notes`), makes the next calls on its `agenda`, and concludes from its notes (`case`).
//! A `plain` question or a `follow_up` is answered in prose. It has no state of its own and no
//! access to the index.

mod agenda;
mod calls;
mod case;
mod commands;
mod follow_up;
mod memory;
mod notes;
mod operator_evidence;
mod plain;
mod question;

use async_trait::async_trait;

use agenda::{Phase, Stage};
use cairn_context::Window;
use cairn_model::{Model, ModelError, Observer, Progress, Reply};
use cairn_session::Call;
use cairn_tools::host::{NoArgs, PlanArgs};
use calls::call;
use memory::Memory;
use question::Question;

#[derive(Debug, Clone, Copy, Default)]
pub struct Investigator;

#[async_trait]
impl Model for Investigator {
    async fn reply(&self, window: &Window, progress: &Observer<'_>) -> Result<Reply, ModelError> {
        let (text, calls) = decide(window);
        progress(Progress::Text(text.clone()));
        Ok(Reply { text, calls, ..Reply::default() })
    }
}

/// What to say, and what to call.
type Turn = (String, Vec<Call>);

/// A reply in prose, or the calls that it still needs.
type Answer = Result<String, Stage>;

fn decide(window: &Window) -> Turn {
    let memory = &Memory::of(window);
    if !memory.offers("conclude") {
        return restate(window, memory);
    }
    if memory.contents.needs_new_verdict {
        return investigate(memory);
    }
    let plain =
        Question::parse(&memory.contents.question).and_then(|one| plain::answer(memory, &one));
    match plain.or_else(|| follow_up::is_one(memory).then(|| follow_up::answer(memory))) {
        Some(Ok(text)) => (text, Vec::new()),
        Some(Err(stage)) => (stage.why, memory.unsaved().chain(stage.calls).collect()),
        None => investigate(memory),
    }
}

fn investigate(memory: &Memory) -> Turn {
    let stage = agenda::next(memory).unwrap_or_else(|| {
        let verdict = commands::complete(memory, case::verdict(memory));
        let verdict = operator_evidence::weighed(memory, verdict);
        Stage::new(Phase::Conclude, "", [call("conclude", verdict)])
    });
    let steps = agenda::plan(memory.case(), stage.phase);
    let plan = (memory.offers("plan") && steps != memory.contents.plan)
        .then(|| call("plan", PlanArgs { steps }));
    (stage.why, memory.unsaved().chain(plan).chain(stage.calls).collect())
}

/// The recoverability probe offers nothing but the notes.
fn restate(window: &Window, memory: &Memory) -> Turn {
    match memory.case() {
        Some(case) => {
            let suspects = case.suspects.join(", ");
            (format!("Symptom: {} Cause: {} {suspects}", case.symptom, case.cause), Vec::new())
        }
        None if memory.offers("read_notes") && window.messages.len() == 1 => {
            (String::new(), vec![call("read_notes", NoArgs {})])
        }
        None => ("The notes hold neither a symptom nor a cause.".to_owned(), Vec::new()),
    }
}
