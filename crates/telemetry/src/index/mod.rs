//! Every record of an investigation, as rows of numbers that are read from disk page by page.
//!
//! Each file is parsed into a summary and a spool of rows. The rows of all files are then dealt
//! into segments of time, within which they are sorted by template, then by time. The rows of
//! traces are kept a second time, trace by trace. Raw text stays in the sources and is read again
//! when it is asked for.

mod arrange;
mod assemble;
mod budget;
mod build;
#[cfg(test)]
mod cache_tests;
mod calls;
mod census;
mod columns;
mod document;
mod entry;
mod error_type;
mod fingerprint;
mod identity;
mod link;
mod metric;
mod numbering;
mod original;
mod packing;
mod parsed;
mod part;
mod plan;
mod pointer;
mod quantity;
mod recorded;
mod recount;
mod row;
mod runs;
mod sampling;
mod saved;
mod segment;
#[cfg(test)]
mod segment_tests;
mod services;
mod spool;
mod spread;
mod subjects;
mod summary;
mod table;
mod template;
#[cfg(test)]
mod tests;
mod trace;
pub mod traffic;
mod unread;
mod values;
mod variant;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

pub use build::file_gap;
use cairn_core::time::TimeRange;
pub use calls::Call;
pub use census::{Census, Count, Grain, Histogram, Latency, Operation, Stratum, Times};
pub use document::{DOCUMENT_BYTES, Document};
pub use entry::{Entry, EntryId};
pub use fingerprint::number_files;
pub use identity::NoTemplate;
pub use metric::Metric;
use original::Source;
pub use original::{Gone, Original};
pub use pointer::Pointer;
use row::Stream;
pub use runs::{Entries, Instants};
pub use sampling::Sampling;
pub use segment::Activity;
use services::Service;
pub use services::ServiceId;
pub use spread::Spread;
pub use template::{Template, TemplateId};
pub use trace::Trace;
use values::Found;
pub use values::{Accuracy, Occurrences, Slot, Tally};

use cairn_core::facts::{Gap, Signal};

/// The cache keeps all but the skipped fields, of which `saved` restores some.
#[derive(Default, Serialize, Deserialize)]
pub struct Index {
    /// In time order.
    #[serde(skip)]
    segments: Vec<segment::Segment>,
    /// Of each template.
    #[serde(skip)]
    runs: Vec<Vec<runs::Run>>,
    /// Of each service, segment by segment.
    #[serde(skip)]
    activities: Vec<Vec<Activity>>,
    #[serde(skip)]
    traffic: OnceLock<traffic::Traffic>,
    #[serde(skip)]
    shelf: segment::Shelf,
    #[serde(skip)]
    reading: saved::Reading,
    streams: Vec<Stream>,
    templates: Vec<Template>,
    #[serde(skip)]
    issued: identity::Issued,
    services: Vec<Service>,
    service_ids: HashMap<String, ServiceId>,
    /// The service behind an address or an instance's name.
    hosts: HashMap<String, ServiceId>,
    /// Instances, error types and addresses. The first is empty.
    names: Vec<String>,
    #[serde(skip)]
    sources: Vec<Source>,
    /// The positions of the sources that are documents.
    documents: Vec<u32>,
    /// For each variant, the words of its message that grouping has turned into values.
    words: Vec<Vec<Found<Box<str>>>>,
    /// For each variant, its template under the finest grouping.
    detailed_texts: Vec<Arc<str>>,
    #[serde(skip)]
    recount_mask: Option<recount::RecountMask>,
    metrics: Vec<Metric>,
    declared_calls: Vec<(ServiceId, ServiceId)>,
    recorded: [Vec<TimeRange>; 4],
    #[serde(skip)]
    unread: Vec<(ServiceId, TimeRange)>,
    gaps: Vec<Gap>,
    coverage: Option<String>,
    /// The sampling weight of each file; empty if all are 1.
    #[serde(skip)]
    weights: Vec<f64>,
    #[serde(skip)]
    counted: census::Counted,
}

impl Index {
    /// The number of logs, spans and events.
    pub fn records(&self) -> usize {
        self.segments.iter().map(|segment| segment.rows.len()).sum()
    }

    pub fn templates(&self) -> &[Template] {
        &self.templates
    }

    /// For masking values before any view shows them.
    pub fn templates_mut(&mut self) -> &mut [Template] {
        &mut self.templates
    }

    pub fn template(&self, id: TemplateId) -> &Template {
        &self.templates[id.position()]
    }

    /// The templates of logs, spans (`Signal::Traces`) or events, of one service or of all.
    pub fn templates_of(
        &self,
        signal: Signal,
        service: Option<ServiceId>,
    ) -> impl Iterator<Item = &Template> {
        self.templates.iter().filter(move |template| {
            template.signal == signal && service.is_none_or(|service| service == template.service)
        })
    }

    /// The finer templates of some records with their counts, commonest first.
    pub fn variants(&self, entries: Entries<'_>) -> Vec<(&str, u64)> {
        let mut counts = BTreeMap::<&str, u64>::new();
        for entry in entries {
            *counts.entry(&self.detailed_texts[entry.stream().variant as usize]).or_default() += 1;
        }
        let mut variants: Vec<_> = counts.into_iter().collect();
        variants.sort_by_key(|&(_, count)| Reverse(count));
        variants
    }

    pub fn metrics(&self) -> &[Metric] {
        &self.metrics
    }

    /// The sources that failed or were read in part.
    pub fn gaps(&self) -> &[Gap] {
        &self.gaps
    }

    /// How much of what the sources hold was read, where that is not all: `200,000 of 3.1M`.
    pub fn coverage(&self) -> Option<&str> {
        self.coverage.as_deref()
    }

    pub fn has(&self, service: ServiceId, signal: Signal) -> bool {
        self.services[service.position()].signals[signal as usize]
    }

    /// The stretches of time for which there is data. An export often holds a normal minute and
    /// the incident, and nothing of the hours between them.
    pub fn recorded(&self, signal: Signal) -> &[TimeRange] {
        &self.recorded[signal as usize]
    }

    /// From the first to the last time of one signal.
    pub fn period_of(&self, signal: Signal) -> Option<TimeRange> {
        self.recorded(signal).iter().copied().reduce(TimeRange::join)
    }

    /// From the first to the last time of anything.
    pub fn period(&self) -> Option<TimeRange> {
        [Signal::Logs, Signal::Traces, Signal::Metrics, Signal::Events]
            .into_iter()
            .filter_map(|signal| self.period_of(signal))
            .reduce(TimeRange::join)
    }
}
