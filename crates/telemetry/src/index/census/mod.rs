//! What a source counted itself, of records of which the index holds only exemplars.
//!
//! A source splits its records into strata that do not overlap, counts each over time, and gives
//! exemplars of each. The source knows nothing of templates, so the exemplars show which templates
//! a stratum belongs to. A figure is exact if it takes in each stratum that it touches whole.

mod counting;
mod histogram;

use std::collections::BTreeSet;
use std::path::Path;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::{Entry, Index, ServiceId, TemplateId};
use cairn_core::facts::Signal;
use cairn_core::time::TimeRange;
pub use counting::Times;
pub use histogram::Histogram;

/// A silence shorter than this is no hole in what was recorded.
const HOLE_SECONDS: f64 = 60.0;

/// A number of records in the sources.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Count {
    pub value: f64,
    pub is_exact: bool,
}

impl Count {
    pub fn exact(count: u64) -> Self {
        Self { value: count as f64, is_exact: true }
    }

    pub fn rounded(self) -> u64 {
        self.value.round() as u64
    }
}

impl Default for Count {
    fn default() -> Self {
        Self::exact(0)
    }
}

impl std::ops::Add for Count {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { value: self.value + other.value, is_exact: self.is_exact && other.is_exact }
    }
}

impl std::iter::Sum for Count {
    fn sum<I: Iterator<Item = Self>>(counts: I) -> Self {
        counts.fold(Self::default(), |sum, count| sum + count)
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Census {
    pub strata: Vec<Stratum>,
    /// Some log lines are in no stratum and no file, so no count of logs is exact.
    pub is_incomplete: bool,
}

/// What the records of a stratum are known to share. Each implies those before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Grain {
    Source,
    Service,
    Level,
    Template,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Stratum {
    /// The name of the file with its exemplars, without the folder.
    pub file: String,
    pub grain: Grain,
    pub counts: Histogram,
    /// Only for spans.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub operation: Option<Operation>,
}

/// Spans are sampled by the trace, so one file has the exemplars of many strata, and none of some.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Operation {
    pub service: String,
    /// The lines of the file that hold its exemplars, from 1.
    pub lines: Vec<u32>,
    pub failed: Histogram,
    pub latency: Latency,
}

/// In milliseconds.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Latency {
    pub median: f64,
    pub p99: f64,
}

/// A census, joined to the templates of an index.
#[derive(Default)]
pub(super) struct Counted {
    strata: Vec<Joined>,
    /// Positions in `strata`, by file and line. Line 0 stands for a whole file.
    by_place: HashMap<(u32, u32), usize>,
    by_template: HashMap<TemplateId, Vec<usize>>,
    is_incomplete: bool,
}

struct Joined {
    stratum: Stratum,
    templates: BTreeSet<TemplateId>,
}

impl Counted {
    fn stratum_of(&self, entry: Entry<'_>) -> Option<usize> {
        let pointer = entry.pointer();
        [0, pointer.line].iter().find_map(|&line| self.by_place.get(&(pointer.file, line)).copied())
    }

    fn strata_of(&self, template: TemplateId) -> &[usize] {
        self.by_template.get(&template).map_or(&[], Vec::as_slice)
    }
}

impl Stratum {
    /// From its first record to its last, to the bucket.
    fn extent(&self) -> Option<TimeRange> {
        let (first, last) = (self.counts.buckets().next()?, self.counts.buckets().next_back()?);
        Some(first.0.join(last.0))
    }
}

impl Index {
    /// Takes what the sources counted. The templates must have their final ids.
    pub fn set_census(&mut self, census: Census) {
        let files: HashMap<_, _> =
            self.files().map(|(number, name)| (Path::new(name).file_name(), number)).collect();
        let mut counted = Counted { is_incomplete: census.is_incomplete, ..Counted::default() };
        for stratum in census.strata {
            let Some(&file) = files.get(&Some(std::ffi::OsStr::new(&stratum.file))) else {
                counted.is_incomplete = true;
                continue;
            };
            let lines = stratum.operation.as_ref().map_or(&[0][..], |operation| &operation.lines);
            let position = counted.strata.len();
            counted.by_place.extend(lines.iter().map(|&line| ((file, line), position)));
            counted.strata.push(Joined { stratum, templates: BTreeSet::new() });
        }
        let templates = if counted.strata.is_empty() { &[] } else { self.templates() };
        for template in templates {
            let entries = self.entries(template.id);
            let strata: BTreeSet<_> = entries.filter_map(|one| counted.stratum_of(one)).collect();
            strata.iter().for_each(|&at| _ = counted.strata[at].templates.insert(template.id));
            counted.by_template.insert(template.id, Vec::from_iter(strata));
        }
        // Logs were written before the first exemplar, and after the last.
        let logs = counted.strata.iter().filter(|joined| joined.stratum.operation.is_none());
        for extent in logs.filter_map(|joined| joined.stratum.extent()) {
            let recorded = &mut self.recorded[Signal::Logs as usize];
            let near = recorded.extract_if(.., |it| it.overlaps(extent.widened(HOLE_SECONDS)));
            let joined = near.reduce(TimeRange::join).map(|near| near.join(extent));
            recorded.extend(joined);
            recorded.sort_by_key(|stretch| stretch.from);
        }
        self.counted = counted;
    }

    /// The services of a stratum's exemplars, or else the one that the source names.
    fn services_of(&self, joined: &Joined) -> impl Iterator<Item = ServiceId> {
        let unsampled = joined.stratum.operation.as_ref().filter(|_| joined.templates.is_empty());
        let named = unsampled.and_then(|operation| self.service(&operation.service));
        joined.templates.iter().map(|&id| self.template(id).service).chain(named)
    }
}
