//! The tools that act on the session itself: their arguments and their schemas.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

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
    // Not offered to models. The built-in investigator names the call that the note is about, and
    // keeps data in place of prose.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub about: Option<String>,
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub kept: Map<String, Value>,
}

impl NoteArgs {
    /// The text, then a `> name: value` line for each thing kept, so that a digest holds those too.
    pub fn full_text(&self) -> String {
        let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let mut text = self.text.clone();
        for (name, value) in &self.kept {
            let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
            let items: Vec<_> = items.iter().map(plain).collect();
            let is_list_of_names = items.iter().all(|item| !item.contains(' '));
            let separator = if is_list_of_names { ", " } else { "\n> " };
            text += &format!("\n> {name}: {}", items.join(separator));
        }
        text
    }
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
    /// Services or Kind/name, likeliest first
    #[serde(default)]
    pub suspects: Vec<String>,
    pub confidence: Confidence,
    /// Cause to symptom; default: that of changes
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub chain: Vec<LinkArgs>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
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

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct LinkArgs {
    pub entity: String,
    pub finding: String,
    pub pointer: String,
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
    let mut note = requiring(spec::<NoteArgs>("note", note), &["results"]);
    if let Some(properties) = note.parameters["properties"].as_object_mut() {
        properties.retain(|name, _| name != "about" && name != "kept");
    }
    vec![
        note,
        read_notes_spec(),
        recall_spec(),
        requiring(spec::<ConcludeArgs>("conclude", conclude), &["suspects", "evidence", "gaps"]),
    ]
}

/// Small models leave out every optional argument. A call without these is still accepted.
fn requiring(mut tool: ToolSpec, arguments: &[&str]) -> ToolSpec {
    if let Some(required) = tool.parameters["required"].as_array_mut() {
        required.extend(arguments.iter().map(|name| (*name).into()));
    }
    tool
}

/// Gives each tool a `note` argument, so that a note costs no step of its own, and names the tools
/// that got one. The system prompt explains it once.
pub fn add_note_argument(tools: &mut [ToolSpec]) -> Vec<String> {
    let add = |tool: &mut ToolSpec| {
        let properties = tool.parameters.get_mut("properties")?.as_object_mut()?;
        let is_free = !properties.contains_key("note")
            && !matches!(&*tool.name, "note" | "read_notes" | "plan");
        is_free.then(|| {
            properties.insert("note".to_owned(), serde_json::json!({"type": "string"}));
            tool.name.clone()
        })
    };
    tools.iter_mut().filter_map(add).collect()
}
