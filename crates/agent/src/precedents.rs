//! Earlier sessions that looked the same, offered as a lead. The lead has no pointer, so no verdict
//! can cite it.

use cairn_core::text;
use cairn_session::{Confidence, Item, Listed, SessionId, Speaker, State, Summary};

const HEAD: &str = "A lead from cairn, not evidence: earlier sessions had the same signature.";
const SHOWN: usize = 2;

#[derive(Debug, Default)]
pub struct Precedents {
    /// The most recent first.
    sessions: Vec<(SessionId, Summary)>,
}

impl Precedents {
    /// The sessions among `listed` that found a cause, other than the present one.
    pub fn of(listed: Vec<Listed>, present: &SessionId) -> Self {
        let readable = listed
            .into_iter()
            .filter_map(|session| Some((session.folder.id().clone(), session.summary.ok()?)));
        let solved = |summary: &Summary| {
            summary
                .verdict
                .as_ref()
                .is_some_and(|verdict| verdict.confidence > Confidence::Undetermined)
        };
        Self {
            sessions: readable.filter(|(id, summary)| id != present && solved(summary)).collect(),
        }
    }

    /// What to tell the model, once in a session.
    pub(super) fn lead(&self, state: &State) -> Option<String> {
        let told = |item: &Item| matches!(item, Item::Said { by: Speaker::Host, text } if text.starts_with(HEAD));
        let signature = state.signature();
        if signature.is_empty() || state.history.iter().any(told) {
            return None;
        }
        let alike = self
            .sessions
            .iter()
            .filter(|(_, summary)| summary.signature.first() == signature.first());
        let lines: Vec<_> = (alike
            .filter_map(|(id, summary)| Some((id, summary.started, summary.verdict.as_ref()?))))
        .map(|(id, started, verdict)| {
            let cause = text::one_line(&verdict.cause, 240);
            format!(
                "Session {id} of {} concluded ({}): {cause}",
                started.strftime("%Y-%m-%d"),
                verdict.confidence
            )
        })
        .take(SHOWN)
        .collect();
        (!lines.is_empty()).then(|| format!("{HEAD}\n{}", lines.join("\n")))
    }
}
