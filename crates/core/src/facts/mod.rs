//! What a result establishes, as plain data beside its text.
//!
//! The checklist, the markers and the screen's charts are computed from these facts and never by
//! reading a result's text, which is untrusted. Facts are stored in sessions, so a new field needs
//! a default.

mod figure;
mod observation;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

pub use figure::{Bar, Curve, Figure, Moment, ObjectLine};
pub use observation::Observation;

use crate::diagnosis::Diagnosis;
use crate::recheck::Recheck;
use crate::text;
use crate::time::TimeRange;

/// What one result establishes.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Facts {
    /// Coverage in a few words: `all 48,112 records → 14 templates`.
    pub headline: String,
    /// The time that the result speaks about.
    pub range: Option<TimeRange>,
    /// What was examined. A search that matched nothing has examined nothing.
    pub looked: Vec<Examined>,
    /// The calls between services that the result measures.
    pub edges: Vec<Edge>,
    /// What must not be forgotten when the result is cleared, strongest first.
    pub leads: Vec<Lead>,
    /// The error types that are new or grew in the incident.
    pub errors: Vec<ErrorType>,
    pub gaps: Vec<Gap>,
    /// The same data for the operator's eyes.
    pub figures: Vec<Figure>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub objects: Vec<ObjectLine>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diagnosis: Option<Box<Diagnosis>>,
    /// The lines that stand out, strongest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub highlights: Vec<Highlight>,
    /// The services that an overview lists.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub services: Vec<String>,
    /// The signals of which an overview found nothing.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub absent: Vec<Signal>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub matches: Option<Matches>,
    /// The only parts that are evidence, where the caller could write the rest, as with SQL.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quotable: Option<Vec<String>>,
    /// What the evidence shows, where the operator added it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observation: Option<Box<Observation>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recheck: Option<Recheck>,
    /// The commits and deploys that belong in a verdict's timeline. The result holds their diffs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<Moment>,
}

/// A notable line of a view.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Highlight {
    /// It stands in the view exactly so.
    pub quote: String,
    /// It differs from before. Otherwise it is an error or a warning that was always there.
    pub is_change: bool,
}

impl Highlight {
    /// The first line of a block of a view, cut to a length that a note can hold.
    pub fn new(block: &str, is_change: bool) -> Self {
        const QUOTE_BYTES: usize = 240;
        let line = block.lines().next().unwrap_or_default().trim();
        Self { quote: text::prefix(line, QUOTE_BYTES).to_owned(), is_change }
    }
}

/// All the records that a search found, shown or not.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Matches {
    /// A request may leave both a line and a span, so the counts are not added up.
    pub counts: BTreeMap<Signal, u64>,
    /// From the first to the last.
    pub range: Option<TimeRange>,
    /// The largest counts by service and signal, the largest first.
    pub largest: Vec<(String, Signal, u64)>,
    /// The counts were scaled up from a sample.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub estimated: bool,
}

/// What the sources hold, known to the host before the model asks anything.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Inventory {
    pub records: u64,
    pub range: Option<TimeRange>,
    /// Every service, with its signals. A service that is only ever called has none.
    pub services: BTreeMap<String, BTreeSet<Signal>>,
    pub edges: Vec<Edge>,
    pub gaps: Vec<Gap>,
    /// The cluster's objects as `Kind/name`, each with the service that it belongs to.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub objects: BTreeMap<String, String>,
    /// The live sources whose gaps a repeated call may close.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failed: Vec<String>,
    /// A hash of the cluster's state, by which a recheck knows a newer capture.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_digest: Option<String>,
}

impl Inventory {
    pub fn has(&self, service: &str, signal: Signal) -> bool {
        self.services.get(service).is_some_and(|signals| signals.contains(&signal))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Signal {
    Logs,
    Traces,
    Metrics,
    Events,
}

impl fmt::Display for Signal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Logs => "logs",
            Self::Traces => "traces",
            Self::Metrics => "metrics",
            Self::Events => "events",
        })
    }
}

/// One signal that was examined: of one service, or of all of them together.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Examined {
    pub signal: Signal,
    pub service: Option<String>,
}

/// The calls from one service to another.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Edge {
    pub caller: String,
    pub callee: String,
    pub calls: u64,
    pub errors: u64,
    pub median_ms: f64,
    /// The calls fail or are slow enough to explain a symptom in the caller.
    pub troubled: bool,
}

/// A finding that a marker keeps unless the note already holds it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lead {
    pub service: Option<String>,
    /// The word by which a note shows that it has this lead: an error type, a rare value.
    pub key: String,
    /// The lead in a few words.
    pub text: String,
}

/// An error's name as the telemetry spells it: `ResourceAccessException`, `OOMKilled`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ErrorType {
    pub service: String,
    pub name: String,
}

/// Something that could not be seen: a source that failed, is missing or was read in part.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Gap {
    /// The short name by which a verdict lists the gap: a file, a source or a signal.
    pub source: String,
    pub reason: String,
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.source, self.reason)
    }
}
