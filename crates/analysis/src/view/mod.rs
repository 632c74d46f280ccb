//! Views: what all the records say, in a few lines that fit a token budget.
//!
//! Every view ranks what it found, rare and severe before common, writes as much as fits, and
//! closes with what it folded. On each line, text from the telemetry stands before the last ` | `
//! and the view's own findings after it. `docs/tools.md` shows each layout.

mod activity;
mod axis;
pub mod changes;
mod cluster;
mod documents;
mod edges;
mod events;
mod logs;
mod metrics;
mod opening;
mod outcomes;
mod overview;
mod pattern;
mod records;
mod scope;
mod spans;
mod trace;
mod tree;
mod trend;
mod values;
pub mod words;
mod writer;

pub use cluster::{ObjectFilter, cluster_events, objects, problems};
pub use documents::{NoDocument, documents};
pub use edges::service_edges;
pub use events::events;
pub use logs::log_patterns;
pub use metrics::metrics;
pub use opening::opening;
pub use overview::{inventory, overview};
pub use records::{Page, Selection, Start, open_record, records, samples};
pub use scope::Scope;
pub use spans::span_patterns;
pub use trace::trace;
pub use writer::Writer;

use cairn_core::facts::{ErrorType, Facts, Lead};
use cairn_telemetry::mine::Grouping;

/// A view's text, and the same findings as data.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct View {
    pub text: String,
    pub facts: Facts,
}

fn error_lead(ErrorType { service, name }: &ErrorType) -> Lead {
    Lead { service: Some(service.clone()), key: name.clone(), text: format!("{name} in {service}") }
}
