//! All trials of one kind, as they are stored: a run in each segment, with rollups by label.

use std::hash::Hash;
use std::ops::Range;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use crate::cache::Cache;
use crate::index::table::{Table, Writer};
use crate::index::{Entry, Spread};

/// With fewer trials for each label, a run is read about as fast as its spreads would be.
const SPREAD_TRIALS: usize = 256;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed(4))]
pub(super) struct Stored {
    pub time: i64,
    /// Its id less the first of its segment.
    pub record: u32,
    pub trace: u32,
    /// Its position among the classes of its run.
    pub class: u32,
    /// By `Timing`.
    pub millis: [f32; 2],
}

impl Stored {
    /// A trial at the time of `record`, in a segment whose ids start at `first_id`.
    #[inline]
    pub fn of(record: &Entry<'_>, first_id: u32, millis: [f64; 2]) -> Self {
        let [high, low] = record.row().trace;
        Self {
            time: record.row().time,
            record: record.id().0 - first_id,
            trace: ((high ^ low).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32,
            class: 0,
            millis: millis.map(|millis| millis as f32),
        }
    }
}

/// The trials of one segment.
pub(super) struct Block {
    pub table: Table<Stored>,
    pub first_id: u32,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Run<L> {
    /// In its block.
    pub rows: Range<usize>,
    pub first: i64,
    pub last: i64,
    pub classes: Vec<Class<L>>,
}

/// The trials of a run that have one label. The arrays go by `Timing`.
#[derive(Serialize, Deserialize)]
pub(super) struct Class<L> {
    pub label: Arc<L>,
    pub count: usize,
    pub least: [f32; 2],
    pub most: [f32; 2],
    pub sum: [f64; 2],
    pub spreads: Option<Box<[Spread; 2]>>,
}

pub struct History<L> {
    pub(super) runs: Vec<(Arc<Block>, Run<L>)>,
}

impl<L> Default for History<L> {
    fn default() -> Self {
        Self { runs: Vec::new() }
    }
}

impl History<()> {
    /// Of records in time order, each with a duration that was found elsewhere.
    pub fn of<'a>(records: impl Iterator<Item = (Entry<'a>, f64)>) -> Self {
        let mut draft = Draft::default();
        records
            .for_each(|(record, millis)| draft.push(&(), 0, Stored::of(&record, 0, [millis; 2])));
        let mut writer = Writer::new(Cache::default().scratch(usize::MAX));
        let run = draft.write(&mut writer);
        let block = Arc::new(Block { table: writer.finish(), first_id: 0 });
        Self { runs: run.map(|run| (block, run)).into_iter().collect() }
    }
}

impl<L: Hash + Eq> History<L> {
    /// Adds the run of the next segment. `labels` are those so far, which are then held only once.
    pub(super) fn add(
        &mut self,
        block: &Arc<Block>,
        mut run: Run<L>,
        labels: &mut HashSet<Arc<L>>,
    ) {
        for Class { label, .. } in &mut run.classes {
            match labels.get(label) {
                Some(known) => *label = known.clone(),
                None => _ = labels.insert(label.clone()),
            }
        }
        self.runs.push((block.clone(), run));
    }
}

/// A run whose trials are still coming, in any order.
pub(super) struct Draft<L> {
    labels: Vec<Arc<L>>,
    classes: HashMap<Arc<L>, u32>,
    /// Each after what orders those of one instant.
    trials: Vec<(u64, Stored)>,
}

impl<L> Default for Draft<L> {
    fn default() -> Self {
        Self { labels: Vec::new(), classes: HashMap::default(), trials: Vec::new() }
    }
}

impl<L: Clone + Hash + Eq> Draft<L> {
    #[inline]
    pub fn push(&mut self, label: &L, order: u64, trial: Stored) {
        let before = self.trials.last().map(|(_, last)| last.class);
        let same = before.filter(|&class| *self.labels[class as usize] == *label);
        let class = same.or_else(|| self.classes.get(label).copied()).unwrap_or_else(|| {
            let (label, class) = (Arc::new(label.clone()), self.labels.len() as u32);
            self.classes.insert(label.clone(), class);
            self.labels.push(label);
            class
        });
        self.trials.push((order, Stored { class, ..trial }));
    }

    pub fn write(mut self, writer: &mut Writer<Stored>) -> Option<Run<L>> {
        self.trials.sort_by_key(|&(order, trial)| (trial.time, order));
        let has_spreads = self.trials.len() >= SPREAD_TRIALS * self.labels.len();
        let class = |label| Class {
            label,
            count: 0,
            least: [f32::INFINITY; 2],
            most: [f32::NEG_INFINITY; 2],
            sum: [0.0; 2],
            spreads: has_spreads.then(Box::default),
        };
        let (mut classes, start) =
            (Vec::from_iter(self.labels.into_iter().map(class)), writer.len());
        for &(_, trial) in &self.trials {
            classes[trial.class as usize].add(trial.millis);
            writer.push(trial);
        }
        let (first, last) = (self.trials.first()?.1.time, self.trials.last()?.1.time);
        Some(Run { rows: start..writer.len(), first, last, classes })
    }
}

impl<L> Class<L> {
    #[inline]
    fn add(&mut self, millis: [f32; 2]) {
        self.count += 1;
        for (timing, millis) in millis.into_iter().enumerate() {
            self.least[timing] = self.least[timing].min(millis);
            self.most[timing] = self.most[timing].max(millis);
            self.sum[timing] += f64::from(millis);
            if let Some(spreads) = &mut self.spreads {
                spreads[timing].add(millis.into());
            }
        }
    }
}
