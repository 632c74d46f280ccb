//! A session in a few fields, so that listing and searching open no database.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Confidence, Ending, Entry, State, Verdict};

/// How many leads make a signature.
const SIGNATURE_LEADS: usize = 3;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub question: String,
    pub started: Timestamp,
    pub updated: Timestamp,
    pub model: String,
    /// Absent while it runs, and after a crash.
    pub ending: Option<Ending>,
    pub verdict: Option<Verdict>,
    /// The verdict was accepted, whatever became of later follow-ups.
    #[serde(default)]
    concluded: bool,
    pub notes: Vec<String>,
    pub signature: Vec<String>,
}

impl Summary {
    pub(super) fn of(entries: &[Entry], state: &State) -> Self {
        let time = |entry: Option<&Entry>| entry.map(|entry| entry.at).unwrap_or_default();
        Self {
            question: state.task.question.clone(),
            started: time(entries.first()),
            updated: time(entries.last()),
            model: state.settings.model.clone(),
            ending: state.ending.clone(),
            verdict: state.verdict.clone(),
            concluded: state.concluded,
            notes: state.notes.iter().map(|note| note.text.clone()).collect(),
            signature: state.signature(),
        }
    }

    /// The verdict, if one was accepted. Format 1 has no `concluded`, but only an accepted verdict
    /// can be more than undetermined.
    pub fn conclusion(&self) -> Option<&Verdict> {
        self.verdict
            .as_ref()
            .filter(|verdict| self.concluded || verdict.confidence != Confidence::Undetermined)
    }

    /// Whether the question, the verdict or the notes hold every word of `query`.
    pub fn matches(&self, query: &str) -> bool {
        let mut parts = vec![&self.question];
        parts.extend(&self.notes);
        if let Some(verdict) = &self.verdict {
            parts.extend([&verdict.symptom, &verdict.cause]);
            parts.extend(verdict.suspects.iter().map(|suspect| &suspect.service));
        }
        let text = parts.iter().map(|part| part.to_lowercase()).collect::<Vec<_>>().join("\n");
        query.to_lowercase().split_whitespace().all(|word| text.contains(word))
    }
}

impl State {
    /// What the incident looks like, free of times and counts: the strongest leads of the comparison
    /// with the baseline, the strongest first. It is empty until that comparison was asked for.
    pub fn signature(&self) -> Vec<String> {
        let comparison =
            self.results.iter().find(|tracked| tracked.result.label.starts_with("changes("));
        let leads = comparison
            .into_iter()
            .flat_map(|tracked| &tracked.result.facts.leads)
            .take(SIGNATURE_LEADS);
        leads
            .map(|lead| format!("{} {}", lead.service.as_deref().unwrap_or_default(), lead.key))
            .collect()
    }
}
