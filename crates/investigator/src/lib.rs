//! The built-in investigator: fixed rules behind the same trait as a model.
//!
//! Each reply is a pure function of the window. It notes the results that have just arrived
//! (`memory`, `gist`), takes the next looks from the `agenda`, and when none is left writes the
//! `verdict` from its notes. It has no state of its own and no way to the index.

mod agenda;
mod case;
mod gist;
mod look;
mod memory;
mod talk;
mod verdict;
mod wording;

use async_trait::async_trait;

use agenda::{Phase, Stage};
use cairn_context::{Part, Window};
use cairn_model::{Model, ModelError, Observer, Progress, Reply};
use cairn_session::Call;
use cairn_tools::host::{NoArgs, PlanArgs};
use case::Case;
use look::{Look, call};
use memory::Memory;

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

fn decide(window: &Window) -> Turn {
    let mut memory = Memory::of(window);
    if !memory.offers("conclude") {
        return from_notes_alone(window, &memory);
    }
    let case = Case::of(memory.kept(&Look::Changes));
    if memory.has_concluded {
        return follow_up(&mut memory, &case);
    }
    let is_last_chance = case.was_compared()
        && window.reminder.as_ref().is_some_and(|text| text.contains("call conclude now"));
    let stages = if is_last_chance { Vec::new() } else { agenda::stages(&memory, &case) };
    match next(&mut memory, stages) {
        Some(stage) => step(&memory, &case, stage),
        None => conclude(&mut memory, &case, is_last_chance),
    }
}

/// The first stage with looks that are still to be made, and only those.
fn next(memory: &mut Memory, stages: Vec<Stage>) -> Option<Stage> {
    stages.into_iter().find_map(|mut stage| {
        stage.looks.retain(|look| memory.needs(look));
        stage.looks.dedup();
        (!stage.looks.is_empty()).then_some(stage)
    })
}

/// The notes on what has just arrived, the plan if it moved on, and the next looks.
fn step(memory: &Memory, case: &Case, stage: Stage) -> Turn {
    let notes = memory.unsaved().iter().map(|note| call("note", note.arguments()));
    let plan = call("plan", PlanArgs { steps: agenda::plan(case, stage.phase) });
    let is_news =
        memory.offers("plan") && !memory.has_concluded && memory.plan != Some(&plan.arguments);
    let looks = stage.looks.iter().map(Look::call);
    (stage.why, notes.chain(is_news.then_some(plan)).chain(looks).collect())
}

fn conclude(memory: &mut Memory, case: &Case, is_last_chance: bool) -> Turn {
    let verdict = verdict::write(memory, case);
    if memory.titled(talk::CONCLUSION).is_none() {
        let body = format!("Symptom: {} Cause: {}", verdict.symptom, verdict.cause);
        memory.write(talk::CONCLUSION, &body, None);
    }
    let why = match case.culprit() {
        Some(culprit) => {
            format!("The evidence leads to {}. I note that, and conclude.", culprit.service)
        }
        None => "The data does not carry a cause, and I will not guess one.".to_owned(),
    };
    // The checklist reads the notes, so they are saved a step before the verdict is given.
    if memory.unsaved().is_empty() || is_last_chance {
        let (_, mut calls) = step(memory, case, Stage::new(Phase::Conclude, "", []));
        calls.push(call("conclude", verdict));
        return (String::new(), calls);
    }
    step(memory, case, Stage::new(Phase::Conclude, why, []))
}

fn follow_up(memory: &mut Memory, case: &Case) -> Turn {
    let question = memory.follow_up.unwrap_or("why");
    let stages = talk::stages(memory, question);
    match next(memory, stages) {
        Some(stage) => step(memory, case, stage),
        None if memory.unsaved().is_empty() => (talk::answer(memory, case, question), Vec::new()),
        None => step(memory, case, Stage::new(Phase::Conclude, "", [])),
    }
}

fn from_notes_alone(window: &Window, memory: &Memory) -> Turn {
    match window.messages.iter().find(|message| message.part() == Some(Part::Notes)) {
        Some(notes) => (talk::restate(&memory::notes_in(notes.text())), Vec::new()),
        None if memory.offers("read_notes") && window.messages.len() == 1 => {
            (String::new(), vec![call("read_notes", NoArgs {})])
        }
        None => (talk::restate(memory.notes()), Vec::new()),
    }
}
