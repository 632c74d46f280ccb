//! What the host reads out of evidence that the operator added.

use serde::{Deserialize, Serialize};

use crate::finding::Condition;
use crate::time::TimeRange;

/// The most telling line of a piece of evidence, and what it is about.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Observation {
    /// It stands in the result exactly so. It is empty if the result has nothing to quote.
    pub quote: String,
    pub is_error: bool,
    /// The service that wrote the line, or that the line is about.
    pub service: Option<String>,
    /// The other service, or the host, that the line says was called.
    pub callee: Option<String>,
    /// The error types, without their packages.
    pub errors: Vec<String>,
    pub condition: Option<Condition>,
    pub template: Option<String>,
    /// When it happened, if it says.
    pub when: Option<TimeRange>,
    /// From the first to the last time that the telemetry has the same line or error.
    pub recurs: Option<TimeRange>,
}
