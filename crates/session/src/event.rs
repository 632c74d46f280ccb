//! The events of a session. Everything that the model or the operator sees is computed from them.
//!
//! This is the stored format: a field may be added with a default; any other change needs a new
//! format version and a migration.

use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Ablation, Checklist, NoteId, ResultId, Settings, Usage, Verdict};
use cairn_core::catalog::Catalog;
use cairn_core::facts::{Facts, Gap, Inventory};
use cairn_core::text;

/// An event, and when it was recorded.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub at: Timestamp,
    pub event: Event,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// Always the first event.
    Started(Box<Task>),
    /// The operator gave the files' new paths.
    Relocated(Vec<PathBuf>),
    /// The files were indexed. `changes` says how they differ from the last time.
    Indexed {
        catalog: Catalog,
        changes: Vec<Gap>,
    },
    /// What the sources hold. The first of these fixes the briefing for the whole session.
    Surveyed {
        inventory: Inventory,
        briefing: Briefing,
    },
    Said {
        by: Speaker,
        text: String,
    },
    /// The model took a step.
    Replied(Turn),
    /// A call of the last step was answered.
    Answered {
        call: String,
        answer: Answer,
    },
    /// A result that no call asked for: the opening, or evidence from the operator.
    Provided {
        by: Speaker,
        result: Arc<ToolResult>,
    },
    /// The operator wrote a note.
    Noted(Note),
    /// A call of the last step carried a note in its `note` argument.
    Carried {
        call: String,
        note: Note,
    },
    Cleared(Vec<Marker>),
    Pinned {
        result: ResultId,
        pinned: bool,
    },
    /// The operator put a cleared result back into the window.
    Restored(ResultId),
    /// A digest replaces the steps up to and including `through`.
    Compacted {
        through: u32,
        digest: String,
    },
    Tuned(Box<Settings>),
    Assessed(Checklist),
    /// A request outside the conversation, such as the summary of a result.
    Billed(Usage),
    /// For the operator only: a retry, an approval, a refused command.
    Notice(String),
    /// The loop stopped, with the verdict so far where the model gave none. The session can be resumed.
    Ended {
        ending: Ending,
        verdict: Option<Verdict>,
    },
}

/// What was asked, of which telemetry, and how.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Task {
    pub question: String,
    /// About when the trouble began.
    pub at: Option<Timestamp>,
    /// The service that an alert names.
    pub service: Option<String>,
    /// Absolute paths of files and folders.
    pub paths: Vec<PathBuf>,
    /// The names of live sources in the configuration.
    pub sources: Vec<String>,
    /// The cluster of `--kube`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kube: Option<KubeTarget>,
    pub mcp_config: Option<PathBuf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commands: Option<CommandSets>,
    pub settings: Settings,
    /// Set only in the comparison arms of an experiment.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ablation: Option<Ablation>,
}

/// The sets of `--commands`, and the working directory in which a resumed session runs them again.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CommandSets {
    pub names: Vec<String>,
    pub directory: PathBuf,
}

/// A context of the kubeconfig. It is recorded by name, so that a resumed session reads the same
/// cluster after `kubectl config use-context`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct KubeTarget {
    pub context: String,
    /// Empty for the context's own namespace, or else all.
    pub namespaces: Vec<String>,
}

/// The part of every request that never changes.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Briefing {
    pub system: String,
    pub tools: Vec<ToolSpec>,
    /// The tools whose `note` argument is the host's, and not their own.
    #[serde(default)]
    pub note_carriers: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    /// A JSON schema.
    pub parameters: Value,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Speaker {
    Operator,
    Host,
}

/// One reply of the model.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Turn {
    pub text: String,
    pub calls: Vec<Call>,
    /// Fields that the server wants back with this turn, such as its reasoning.
    pub opaque: Map<String, Value>,
    pub usage: Usage,
    /// The server reported no usage, so `usage` is the host's estimate.
    pub estimated: bool,
    /// The host's own measure of the request, to compare with what the server counted.
    pub gauge: Gauge,
    /// The reminder that was added for the request. Later requests repeat it.
    #[serde(rename = "lasting_reminder")]
    pub reminder: Option<String>,
    /// Formats 1 and 2 sent a reminder with its own request alone.
    #[serde(rename = "reminder", skip_serializing_if = "Option::is_none")]
    pub passing_reminder: Option<String>,
    pub millis: u64,
}

/// The estimated tokens of a window, by part.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Gauge {
    /// The system prompt and the tool schemas.
    pub fixed: usize,
    /// The task, what the model and the operator said, and the reminders.
    pub talk: usize,
    pub results: usize,
    /// Notes, markers and the digest.
    pub notes: usize,
    /// What the total would be had nothing been cleared or compacted.
    pub without_clearing: usize,
}

impl Gauge {
    pub fn total(&self) -> usize {
        [self.talk, self.results, self.notes].into_iter().fold(self.fixed, usize::saturating_add)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Call {
    /// Unique in the session.
    pub id: String,
    pub name: String,
    /// As the model wrote them, which may not be JSON.
    pub arguments: String,
    #[serde(default)]
    pub opaque: Map<String, Value>,
}

impl Call {
    /// The call in short: `log_patterns(service=checkout, from=14:02)`.
    pub fn label(&self) -> String {
        let arguments: Map<String, Value> =
            serde_json::from_str(&self.arguments).unwrap_or_default();
        let pairs =
            arguments.iter().filter(|(_, value)| !value.is_null()).map(
                |(key, value)| match value {
                    Value::String(plain) => format!("{key}={plain}"),
                    other => format!("{key}={other}"),
                },
            );
        let pairs = pairs.collect::<Vec<_>>().join(", ");
        format!("{}({})", text::one_line(&self.name, 64), text::one_line(&pairs, 120))
    }
}

/// How a call ended. What a host tool changes is part of its answer, so that the two are stored
/// as one and a crash cannot leave a note without its acknowledgement.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Result(Arc<ToolResult>),
    Planned(Vec<PlanStep>),
    Noted(Note),
    /// Every note, word for word.
    Notes(String),
    Concluded(Verdict),
    /// The verdict was sent back, with what is open.
    Refused(String),
    /// The call repeats an earlier one.
    Repeated {
        result: ResultId,
        text: String,
    },
    /// The call was malformed, denied or interrupted.
    Error(String),
}

/// What a tool gave, under its pointer.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolResult {
    pub id: ResultId,
    /// The call that gave it, in short.
    pub label: String,
    pub origin: Origin,
    /// What the model reads after the pointer.
    pub shown: String,
    /// A model wrote `shown`, so it is no evidence.
    #[serde(default)]
    pub summarized: bool,
    /// The whole body, where that differs from `shown`.
    pub spilled: Option<Blob>,
    pub facts: Facts,
}

impl ToolResult {
    /// The size of the whole body.
    pub fn size(&self) -> usize {
        self.spilled.as_ref().map_or(self.shown.len(), |blob| blob.len)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Telemetry,
    /// A tool of an MCP server, or a command.
    External,
    Recall(ResultId),
    /// A list of runbooks and tools. It is no evidence.
    Catalogue,
    /// A loaded runbook. It is no evidence, and is never cleared.
    Skill,
}

/// A body in a file of its own, named by its content.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Blob {
    pub sha256: String,
    pub len: usize,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Note {
    pub id: NoteId,
    pub text: String,
    pub results: Vec<ResultId>,
    /// The note that this one corrects.
    pub supersedes: Option<NoteId>,
}

/// What replaces a cleared result in the window.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Marker {
    pub result: ResultId,
    pub note: NoteId,
    pub text: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct PlanStep {
    pub text: String,
    #[serde(default)]
    pub status: StepStatus,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum StepStatus {
    #[default]
    #[serde(alias = "todo", alias = "open", alias = "not_started")]
    Pending,
    #[serde(alias = "active", alias = "doing", alias = "in-progress", alias = "in progress")]
    InProgress,
    #[serde(alias = "completed", alias = "complete")]
    Done,
}

/// Why the loop stopped.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Concluded,
    /// The model answered in prose and called nothing.
    Answered,
    StepLimit,
    CostLimit,
    Loop,
    Interrupted,
    Failed(String),
}

impl std::fmt::Display for Ending {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Concluded => "concluded",
            Self::Answered => "the model answered without calling conclude",
            Self::StepLimit => "stopped at --max-steps",
            Self::CostLimit => "stopped at --max-cost",
            Self::Loop => "stopped because the model kept repeating itself",
            Self::Interrupted => "interrupted",
            Self::Failed(reason) => reason,
        })
    }
}
