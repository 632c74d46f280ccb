//! What the loop does next, decided from the state alone.

use super::repeats;
use cairn_session::{Answer, Ending, Item, State};

/// A model that answers in prose this often for one question is not asked again to call `conclude`.
const NUDGES: usize = 3;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Next {
    Ask,
    /// Tell the model that prose is not a verdict.
    Nudge,
    End(Ending),
}

/// Every call of the last step has its answer by now.
pub(super) fn decide(state: &State) -> Next {
    let settings = &state.settings;
    let last_word = state.history.iter().rfind(|item| !matches!(item, Item::Noted(_)));
    let mut prose = false;
    if let Some(Item::Step(step)) = last_word {
        if step.answers.iter().any(|answer| matches!(answer, Some(Answer::Concluded(_)))) {
            return Next::End(Ending::Concluded);
        }
        prose = step.turn.calls.is_empty();
    }
    if prose && (state.may_answer_in_prose() || is_past_nudging(state)) {
        Next::End(Ending::Answered)
    } else if settings.features.loop_detection && repeats::is_looping(state) {
        Next::End(Ending::Loop)
    } else if state.leg().count() as u32 >= settings.max_steps {
        Next::End(Ending::StepLimit)
    } else if settings.max_cost.is_some_and(|cap| state.totals.dollars >= cap) {
        Next::End(Ending::CostLimit)
    } else if prose {
        Next::Nudge
    } else {
        Next::Ask
    }
}

fn is_past_nudging(state: &State) -> bool {
    let prose: Vec<bool> = state.leg().map(|step| step.turn.calls.is_empty()).collect();
    prose.starts_with(&[true, true]) || prose.iter().filter(|prose| **prose).count() > NUDGES
}
