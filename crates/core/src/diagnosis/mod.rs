//! What the ranking makes of the findings: a root cause and the chain from it to the symptom.

mod advice;
mod wording;

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::entity::Entity;
use crate::finding::Finding;
use crate::time::{Interval, TimeRange};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Diagnosis {
    /// The most that the evidence supports for the first suspect.
    pub confidence: Confidence,
    /// The likeliest first. If the confidence is `Undetermined`, they are only leads.
    pub suspects: Vec<Suspect>,
    /// From the first suspect's root finding to the symptom, each bringing about the next.
    pub chain: Vec<Finding>,
    /// What users meet, where that was measured.
    pub symptom: Option<Finding>,
    pub incident: Option<Interval>,
    /// The time that the incident was compared with.
    pub baseline: Vec<TimeRange>,
    /// What came before the first suspect's trouble and may have set it off: a change, a warning.
    pub preceding: Vec<Finding>,
    /// Findings outside the chain that a suspect accounts for.
    pub explained: Vec<Effect>,
    /// Findings that accuse nobody, such as a deploy with no trouble after it.
    pub unexplained: Vec<Finding>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Suspect {
    pub entity: Entity,
    /// The workload that it belongs to, or else its own name, as the tools spell it.
    pub service: String,
    /// The object to change.
    pub object: Option<Entity>,
    /// From 0 to 1. It orders suspects, and is no probability.
    pub score: f64,
    /// There is a case against it. Otherwise it is only worth a look.
    pub is_strong: bool,
    /// The root finding first; never empty.
    pub findings: Vec<Finding>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Effect {
    pub finding: Finding,
    pub cause: Entity,
}

#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Confidence {
    #[default]
    Undetermined,
    Probable,
    Confirmed,
}

impl fmt::Display for Confidence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Undetermined => "undetermined",
            Self::Probable => "probable",
            Self::Confirmed => "confirmed",
        })
    }
}

impl Diagnosis {
    /// The first suspect, if the evidence is enough to name it.
    pub fn culprit(&self) -> Option<&Suspect> {
        self.suspects.first().filter(|_| self.confidence > Confidence::Undetermined)
    }

    /// A command that would mend the root cause.
    pub fn fix(&self) -> Option<String> {
        self.culprit()?.findings.first()?.fix()
    }
}
