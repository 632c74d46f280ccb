//! Figures of the sources: counted by them where possible, and else estimated from the weights.

use std::collections::BTreeSet;

use super::{Count, Grain, Histogram, Joined, Latency};
use crate::index::{Entry, Index, ServiceId, Template, TemplateId};
use crate::record::Level;
use cairn_core::facts::Signal;
use cairn_core::time::{Nanos, TimeRange};

/// When a template's records were written, by its source's counts.
pub struct Times {
    /// In order, and spread evenly within each bucket.
    pub times: Vec<Nanos>,
    /// The number of records that each stands for.
    pub weight: f64,
}

#[derive(Clone, Copy, PartialEq)]
enum Measure {
    Records,
    FailedSpans,
}

impl Joined {
    fn histogram(&self, measure: Measure) -> Option<&Histogram> {
        match measure {
            Measure::Records => Some(&self.stratum.counts),
            Measure::FailedSpans => self.stratum.operation.as_ref().map(|it| &it.failed),
        }
    }

    fn is_within(&self, templates: &BTreeSet<TemplateId>, grain: Grain) -> bool {
        self.stratum.grain >= grain && self.templates.is_subset(templates)
    }
}

impl Index {
    /// Whether a source holds records that the index does not.
    pub fn is_partial(&self) -> bool {
        self.is_weighted() || self.counted.is_incomplete || !self.counted.strata.is_empty()
    }

    /// The records of some templates together.
    pub fn count(&self, templates: &[&Template], period: TimeRange) -> Count {
        self.measure(templates, period, Grain::Template, Measure::Records)
    }

    pub fn failed_spans(&self, template: &Template, period: TimeRange) -> Count {
        self.measure(&[template], period, Grain::Template, Measure::FailedSpans)
    }

    /// The records of a service or of all, from a level up. A span that failed is an error.
    pub fn volume(
        &self,
        signal: Signal,
        service: Option<ServiceId>,
        least: Level,
        period: TimeRange,
    ) -> Count {
        let by_service = if service.is_some() { Grain::Service } else { Grain::Source };
        let (least, grain, measure) = match (signal, least) {
            (Signal::Traces, Level::Warn | Level::Error | Level::Fatal) => {
                (Level::Unknown, by_service, Measure::FailedSpans)
            }
            (Signal::Traces, _) | (_, Level::Unknown) => {
                (Level::Unknown, by_service, Measure::Records)
            }
            _ => (least, Grain::Level, Measure::Records),
        };
        let templates: Vec<_> =
            self.templates_of(signal, service).filter(|it| it.level >= least).collect();
        let mut count = self.measure(&templates, period, grain, measure);
        for joined in &self.counted.strata {
            let is_its = joined.stratum.grain == Grain::Source
                || service.is_none_or(|one| self.services_of(joined).any(|its| its == one));
            let is_span = joined.stratum.operation.is_some();
            if !is_its || signal != if is_span { Signal::Traces } else { Signal::Logs } {
                continue;
            }
            let Some(own) = joined.histogram(measure).map(|it| it.within(period)) else { continue };
            if joined.stratum.grain < grain {
                // It may hold what is asked for, whatever its exemplars are.
                count.is_exact &= own.value == 0.0;
            } else if joined.templates.is_empty() {
                count = count + own;
            }
        }
        count
    }

    /// The percentiles of a template's spans, where its source computed them for just these spans.
    pub fn latency(&self, template: &Template, period: TimeRange) -> Option<Latency> {
        let count = Some(self.count(&[template], period)).filter(|count| count.is_exact)?;
        let strata = self.counted.strata_of(template.id).iter();
        let mut strata = strata.map(|&position| &self.counted.strata[position].stratum);
        let is_all = |counts: &Histogram| {
            counts.total() == count.rounded() && counts.within(period) == count
        };
        Some(strata.find(|stratum| is_all(&stratum.counts))?.operation.as_ref()?.latency)
    }

    /// The time in which a template's records, or others of their strata, were written.
    pub fn extent(&self, template: &Template) -> Option<TimeRange> {
        let strata = self.counted.strata_of(template.id).iter();
        let extents = strata.filter_map(|&at| self.counted.strata[at].stratum.extent());
        extents.chain(self.entries(template.id).period()).reduce(TimeRange::join)
    }

    /// At most `most` times. It is none unless a source counted the template, and all of it is known.
    pub fn counted_times(&self, template: &Template, most: usize) -> Option<Times> {
        let strata = Some(self.counted.strata_of(template.id)).filter(|all| !all.is_empty())?;
        let count = Some(self.count(&[template], TimeRange::ALL)).filter(|count| count.is_exact)?;
        let whole = self.entries(template.id).filter(|&it| self.counted.stratum_of(it).is_none());
        let counted =
            strata.iter().flat_map(|&at| self.counted.strata[at].stratum.counts.buckets());
        let mut buckets: Vec<_> = whole
            .filter_map(Entry::time)
            .map(|time| (TimeRange::at(time), 1))
            .chain(counted)
            .collect();
        buckets.sort_by_key(|(bucket, _)| bucket.from);
        let stride = count.rounded().div_ceil(most as u64).max(1);
        let (mut times, mut next) = (Vec::new(), 0);
        for (bucket, count) in buckets {
            while next < count && times.len() < most {
                times.push(bucket.from.plus(bucket.seconds() * (next as f64 + 0.5) / count as f64));
                next = next.saturating_add(stride);
            }
            next = next.saturating_sub(count);
        }
        times.sort_unstable();
        Some(Times { times, weight: stride as f64 })
    }

    /// Of strata that reach beyond the templates, or are coarser than `grain`, the exemplars count.
    fn measure(
        &self,
        templates: &[&Template],
        period: TimeRange,
        grain: Grain,
        measure: Measure,
    ) -> Count {
        let runs = templates.iter().map(|template| self.entries(template.id).within(period));
        if !self.is_partial() && measure == Measure::Records {
            return Count::exact(runs.map(|run| run.len() as u64).sum());
        }
        let ids: BTreeSet<_> = templates.iter().map(|template| template.id).collect();
        let touched: BTreeSet<_> = ids.iter().flat_map(|&id| self.counted.strata_of(id)).collect();
        let (mut count, mut used) = (Count::default(), BTreeSet::new());
        for &position in touched {
            let joined = &self.counted.strata[position];
            match joined.histogram(measure).filter(|_| joined.is_within(&ids, grain)) {
                Some(histogram) => {
                    count = count + histogram.within(period);
                    used.insert(position);
                }
                None => count.is_exact &= joined.stratum.counts.within(period).value == 0.0,
            }
        }
        let is_used = |entry| self.counted.stratum_of(entry).is_some_and(|at| used.contains(&at));
        for entry in runs.flatten().filter(|&entry| !is_used(entry)) {
            let is_wanted = measure == Measure::Records || entry.failed();
            let value = if is_wanted { entry.weight() } else { 0.0 };
            count = count + Count { value, is_exact: entry.weight() == 1.0 };
        }
        let has_logs = templates.iter().any(|template| template.signal == Signal::Logs);
        count.is_exact &= !(has_logs && self.counted.is_incomplete);
        count
    }
}
