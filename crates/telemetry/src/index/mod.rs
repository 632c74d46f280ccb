//! Every record of an investigation, in 48 bytes each.
//!
//! Records are sorted by template, then by time. A template is therefore one slice, and a count
//! over any period is two binary searches, which keeps views fast however many records there are.
//! Raw text stays in the sources and is read again when it is asked for.

mod assemble;
mod build;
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
mod original;
mod part;
mod pointer;
mod recorded;
mod recount;
mod row;
mod sampling;
mod services;
mod spread;
mod subjects;
mod template;
#[cfg(test)]
mod tests;
mod unread;
mod values;
mod variant;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

pub use build::file_gap;
use cairn_core::time::TimeRange;
pub use calls::Call;
pub use census::{Census, Count, Grain, Histogram, Latency, Operation, Stratum, Times};
pub use document::{DOCUMENT_BYTES, Document};
pub use entry::{Entries, Entry, Trace};
pub use fingerprint::number_files;
pub use identity::NoTemplate;
pub use metric::Metric;
use original::Source;
pub use original::{Gone, Original};
pub use pointer::Pointer;
use row::{Row, Stream};
pub use sampling::Sampling;
use services::Service;
pub use services::ServiceId;
pub use spread::Spread;
pub use template::{Template, TemplateId};
use values::Found;
pub use values::{Accuracy, Occurrences, Slot, Tally};

use super::record::TraceId;
use cairn_core::facts::{Gap, Signal};

#[derive(Default)]
pub struct Index {
    rows: Vec<Row>,
    streams: Vec<Stream>,
    templates: Vec<Template>,
    issued: identity::Issued,
    services: Vec<Service>,
    service_ids: HashMap<String, ServiceId>,
    /// The service behind an address or an instance's name.
    hosts: HashMap<String, ServiceId>,
    /// Instances, error types and addresses. The first is empty.
    names: Vec<String>,
    sources: Vec<Source>,
    /// The positions of the sources that are documents.
    documents: Vec<u32>,
    /// For each variant, the words of its message that grouping has turned into values.
    words: Vec<Vec<Found<Box<str>>>>,
    /// For each variant, its template under the finest grouping.
    detailed_texts: Vec<Arc<str>>,
    recount_mask: Option<recount::RecountMask>,
    trace_ids: Vec<TraceId>,
    /// The rows that belong to a trace, by trace, then parent, then time.
    by_trace: Vec<u32>,
    /// Where each trace starts in `by_trace`, and where the last one ends.
    trace_starts: Vec<u32>,
    metrics: Vec<Metric>,
    declared_calls: Vec<(ServiceId, ServiceId)>,
    recorded: [Vec<TimeRange>; 4],
    unread: Vec<(ServiceId, TimeRange)>,
    gaps: Vec<Gap>,
    coverage: Option<String>,
    /// The sampling weight of each file; empty if all are 1.
    weights: Vec<f64>,
    counted: census::Counted,
}

impl Index {
    /// The number of logs, spans and events.
    pub fn records(&self) -> usize {
        self.rows.len()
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

    /// A template's records in time order. `Entries::within` narrows them to a period.
    pub fn entries(&self, id: TemplateId) -> Entries<'_> {
        Entries::new(self, self.template(id).rows.clone())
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

    pub fn traces(&self) -> impl ExactSizeIterator<Item = Trace<'_>> {
        (0..self.trace_ids.len() as u32).map(|number| Trace::new(self, number))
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

    fn slice(&self, rows: &Range<u32>) -> &[Row] {
        &self.rows[rows.start as usize..rows.end as usize]
    }
}
