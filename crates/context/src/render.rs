//! The host's words for the things in a window.

use super::Part;
use cairn_session::{Answer, Note, PlanStep, Speaker, StepStatus, Task, ToolResult};

pub fn task(task: &Task) -> String {
    let mut text = task.question.clone();
    if let Some(at) = task.at {
        text += &format!("\nThe trouble began at about {at}.");
    }
    if let Some(service) = &task.service {
        text += &format!("\nThe alert names the service {service}.");
    }
    text
}

pub fn result(result: &ToolResult) -> String {
    format!("[{}] {}", result.id, result.shown)
}

/// A result that no call asked for, or its marker.
pub(super) fn provided(by: Speaker, text: String) -> String {
    match by {
        Speaker::Operator => format!(
            "The operator adds this evidence. Weigh it, then conclude anew: cite it, and say whether \
             it supports, changes or does not bear on the cause.\n{text}"
        ),
        Speaker::Host => text,
    }
}

/// `[n3] (r4, r5) text`
pub fn note(note: &Note) -> String {
    let cited = note.results.iter().map(ToString::to_string);
    let about: Vec<_> =
        cited.chain(note.supersedes.map(|old| format!("supersedes {old}"))).collect();
    if about.is_empty() {
        format!("[{}] {}", note.id, note.text)
    } else {
        format!("[{}] ({}) {}", note.id, about.join(", "), note.text)
    }
}

/// Every note, word for word.
pub fn notes(notes: &[Note]) -> String {
    if notes.is_empty() {
        return "There are no notes yet.".to_owned();
    }
    notes.iter().map(note).collect::<Vec<_>>().join("\n")
}

pub fn plan(plan: &[PlanStep]) -> String {
    let step = |step: &PlanStep| match step.status {
        StepStatus::Done => format!("[done] {}", step.text),
        StepStatus::InProgress => format!("[now] {}", step.text),
        StepStatus::Pending => format!("[ ] {}", step.text),
    };
    plan.iter().map(step).collect::<Vec<_>>().join("; ")
}

pub fn answer(answer: &Answer) -> (Part, String) {
    match answer {
        Answer::Result(shown) => (Part::Result(shown.id), result(shown)),
        Answer::Planned(_) => (Part::Host, "The plan is recorded.".to_owned()),
        Answer::Noted(note) => (Part::Host, format!("Saved as {}.", note.id)),
        Answer::Notes(text) => (Part::Notes, text.clone()),
        Answer::Concluded(verdict) => {
            (Part::Host, format!("The verdict is accepted as {}.", verdict.confidence))
        }
        Answer::Refused(reasons) => (Part::Error, reasons.clone()),
        Answer::Repeated { text, .. } => (Part::Host, text.clone()),
        Answer::Error(reason) => (Part::Error, format!("Error: {reason}")),
    }
}
