//! What an investigation ends in, and the checklist that it is held against.

pub use cairn_core::diagnosis::Confidence;
use serde::{Deserialize, Serialize};

use super::ResultId;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    pub symptom: String,
    pub cause: String,
    pub confidence: Confidence,
    /// The likeliest first.
    pub suspects: Vec<Suspect>,
    pub evidence: Vec<Evidence>,
    pub gaps: Vec<String>,
    #[serde(default)]
    pub timeline: Vec<String>,
    /// What to check next.
    #[serde(default)]
    pub next: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Suspect {
    pub service: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Evidence {
    pub pointer: ResultId,
    pub quote: String,
}

/// The seven rows, in order. It is empty on the light path.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Checklist(pub Vec<Check>);

impl Checklist {
    pub fn open(&self) -> impl Iterator<Item = &Check> {
        self.0.iter().filter(|check| check.status == Status::Open)
    }

    /// The rows that are met or do not apply.
    pub fn score(&self) -> usize {
        self.0.len() - self.open().count()
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Check {
    pub row: Row,
    pub status: Status,
    /// What met the row, the call that would close it, or why it does not apply.
    pub detail: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Met,
    Open,
    NotApplicable,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Row {
    WindowAnchored,
    PathClosed,
    OriginNamed,
    InfrastructureChecked,
    GapsHonest,
    SymptomIsNotCause,
    Recoverable,
}

impl Row {
    pub fn title(self) -> &'static str {
        match self {
            Self::WindowAnchored => "Window anchored",
            Self::PathClosed => "Path closed",
            Self::OriginNamed => "Origin named",
            Self::InfrastructureChecked => "Infrastructure checked",
            Self::GapsHonest => "Gaps honest",
            Self::SymptomIsNotCause => "Symptom is not cause",
            Self::Recoverable => "Recoverable",
        }
    }
}
