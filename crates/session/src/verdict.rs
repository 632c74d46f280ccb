//! What an investigation ends in, and the checklist that it is held against.

use std::fmt;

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
    /// From the cause to the symptom.
    #[serde(default)]
    pub chain: Vec<Link>,
    /// A command that would mend the cause. cairn never runs it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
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
    /// The workload that it belongs to, or else its own name.
    pub service: String,
    /// The object to change, as `Kind/name`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub object: Option<String>,
}

impl Suspect {
    pub fn service(name: &str) -> Self {
        Self { service: name.to_owned(), object: None }
    }
}

/// `cart`, `Node/worker-2`, or `cart (ConfigMap/settings)`.
impl fmt::Display for Suspect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.object {
            None => f.write_str(&self.service),
            Some(object) if object.rsplit('/').next() == Some(&self.service) => f.write_str(object),
            Some(object) => write!(f, "{} ({object})", self.service),
        }
    }
}

/// One step of a causal chain, with the result that shows it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Link {
    pub entity: String,
    pub finding: String,
    pub pointer: ResultId,
}

impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.entity, self.finding)
    }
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
    // For a fault of state, these stand in for the rows on time, path and infrastructure.
    ObjectRead,
    SettingNamed,
    ImpactShown,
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
            Self::ObjectRead => "Object read",
            Self::SettingNamed => "Setting named",
            Self::ImpactShown => "Impact shown",
        }
    }
}
