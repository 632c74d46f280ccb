//! The tools that act on the session itself: their arguments and their schemas.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::schema::spec;
use cairn_session::{Confidence, PlanStep, ToolSpec};

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct PlanArgs {
    pub steps: Vec<PlanStep>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct NoteArgs {
    pub text: String,
    /// Pointers like "r7"
    #[serde(default)]
    pub results: Vec<String>,
    /// A note that this one corrects
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub supersedes: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct NoArgs {}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct RecallArgs {
    pub pointer: String,
    /// In bytes
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub offset: Option<usize>,
    /// Only lines with this text
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grep: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct ConcludeArgs {
    pub symptom: String,
    pub cause: String,
    /// Service names, likeliest first
    #[serde(default)]
    pub suspects: Vec<String>,
    pub confidence: Confidence,
    #[serde(default)]
    pub evidence: Vec<Citation>,
    /// What could not be checked
    #[serde(default)]
    pub gaps: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub timeline: Vec<String>,
    /// What to check next
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub next: Vec<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Citation {
    pub pointer: String,
    /// Copied exactly from that result
    pub quote: String,
}

pub fn plan_spec() -> ToolSpec {
    spec::<PlanArgs>("plan", "Set or update the plan.")
}

pub fn recall_spec() -> ToolSpec {
    spec::<RecallArgs>(
        "recall_observation",
        "Get a stored result (r7) or a raw record back by its pointer.",
    )
}

pub fn read_notes_spec() -> ToolSpec {
    spec::<NoArgs>("read_notes", "Read every note.")
}

/// The host tools of every session; `plan` is left out on the light path.
pub fn specs() -> Vec<ToolSpec> {
    let note = "Save what results showed, in a sentence or two: service, error, figures, times. They may then be cleared.";
    let conclude = "Give the verdict. It is checked against the evidence.";
    vec![
        requiring(spec::<NoteArgs>("note", note), &["results"]),
        read_notes_spec(),
        recall_spec(),
        requiring(spec::<ConcludeArgs>("conclude", conclude), &["suspects", "evidence", "gaps"]),
    ]
}

/// Small models leave out whatever the schema lets them. A call without these is still taken.
fn requiring(mut tool: ToolSpec, arguments: &[&str]) -> ToolSpec {
    if let Some(required) = tool.parameters["required"].as_array_mut() {
        required.extend(arguments.iter().map(|name| (*name).into()));
    }
    tool
}
