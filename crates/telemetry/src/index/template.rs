//! A template as the index knows it: one statement or one operation of one service.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::values::Occurrences;
use super::{ServiceId, Slot};
use crate::record::Level;
use cairn_core::facts::Signal;
use cairn_core::time::TimeRange;

/// Shown as `t12`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TemplateId {
    position: u32,
    /// What is shown. Unlike the position, it stays the same for a session's life.
    pub(super) number: u32,
}

impl TemplateId {
    pub(super) fn at(position: u32) -> Self {
        Self { position, number: position + 1 }
    }

    /// Its position in `Index::templates`, for use as a key into a vector.
    pub fn position(self) -> usize {
        self.position as usize
    }
}

impl fmt::Display for TemplateId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "t{}", self.number)
    }
}

/// Logs and events of different levels are different templates. Spans are not split by outcome.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Template {
    pub id: TemplateId,
    pub service: ServiceId,
    /// `Logs`, `Traces` or `Events`.
    pub signal: Signal,
    pub level: Level,
    /// With placeholders, and untrusted: show it through `text::one_line`.
    pub text: String,
    /// The names of the errors in its records, commonest first: `ConnectException`, `OOMKilled`.
    pub error_types: Vec<String>,
    /// How many of its records failed.
    pub failed: u64,
    /// The template of most of its spans' parents.
    pub parent: Option<TemplateId>,
    /// The caller and callee of the calls that its spans answer, or make without an answer. Sorted.
    pub edges: Vec<(ServiceId, ServiceId)>,
    pub slots: Vec<Slot>,
    /// Some values found no room.
    pub lost_values: bool,
    /// The lines of its first stack trace that say what was thrown, where, and why.
    pub stack: Vec<String>,
    pub family: Family,
    /// The one instance that wrote it, of a service that has several.
    pub only_instance: Option<String>,
    /// The message, if all its records have the same.
    pub(super) message: Option<Box<str>>,
    /// When each of `error_types` was seen, and how often.
    pub(super) errors_seen: Vec<Occurrences>,
    pub(super) count: u32,
}

/// The broad template, which several templates and services may share.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Family {
    pub number: usize,
    pub text: Arc<str>,
}

impl Template {
    pub(super) fn add_edge(&mut self, edge: (ServiceId, ServiceId)) {
        if let Err(position) = self.edges.binary_search(&edge) {
            self.edges.insert(position, edge);
        }
    }

    /// The number of its records.
    pub fn count(&self) -> u64 {
        self.count.into()
    }

    /// Its text, with placeholders only where the records differ in something.
    pub fn shown_text(&self) -> &str {
        self.message.as_deref().unwrap_or(&self.text)
    }

    /// When one of its error types was seen, and how often.
    pub fn error_record(&self, name: &str) -> Option<(TimeRange, u64)> {
        let seen = self.errors_seen[self.error_types.iter().position(|known| known == name)?];
        Some((seen.period()?, seen.count))
    }
}
