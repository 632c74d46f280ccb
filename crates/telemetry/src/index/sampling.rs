//! Files that hold a sample of their source, and the weights that turn counts into estimates.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{Entries, Entry, Index};
use cairn_core::facts::Signal;
use cairn_core::time::Nanos;

/// How a file relates to the records that its source holds.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Sampling {
    /// The number of the source's records that each of its own stands for.
    pub weight: f64,
    /// It is in time order and breaks off early, so its end is no silence.
    pub is_cut: bool,
}

impl Sampling {
    pub const WHOLE: Self = Self::one_in(1.0);

    pub const fn one_in(weight: f64) -> Self {
        Self { weight: weight.max(1.0), is_cut: false }
    }

    pub const fn cut(self) -> Self {
        Self { is_cut: true, ..self }
    }
}

impl Index {
    /// Takes the sampling of each file that is not whole.
    pub fn set_sampling(&mut self, of: impl Fn(&Path) -> Option<Sampling>) {
        let files = self.files().map(|(_, name)| of(Path::new(name)).unwrap_or(Sampling::WHOLE));
        let files: Vec<_> = files.collect();
        if files.iter().any(|file| file.weight > 1.0) {
            self.weights = files.iter().map(|file| file.weight).collect();
        }
        if files.iter().any(|file| file.is_cut) {
            for (source, file) in self.sources.iter_mut().zip(files) {
                source.is_whole &= !file.is_cut;
            }
            self.find_unread();
        }
    }

    /// Whether any record has a weight above 1.
    pub fn is_weighted(&self) -> bool {
        !self.weights.is_empty()
    }

    /// How many of its source's spans the average span stands for.
    pub fn mean_span_weight(&self) -> f64 {
        if !self.is_weighted() {
            return 1.0;
        }
        let spans = || self.templates_of(Signal::Traces, None).map(|t| self.entries(t.id));
        let read: usize = spans().map(|entries| entries.len()).sum();
        (spans().map(|entries| entries.estimate()).sum::<f64>() / read.max(1) as f64).max(1.0)
    }

    #[inline]
    pub(super) fn weight_of(&self, entry: Entry<'_>) -> f64 {
        if self.is_weighted() { self.weights[entry.stream().file as usize] } else { 1.0 }
    }
}

impl<'a> Entries<'a> {
    /// How many of the source's records these stand for.
    pub fn estimate(&self) -> f64 {
        if self.is_weighted() { self.clone().map(Entry::weight).sum() } else { self.len() as f64 }
    }

    /// As [`Entries::times`], each with its record's weight. Like it, it steps in constant time.
    pub fn weighted_times(&self) -> impl Iterator<Item = (Nanos, f64)> + use<'a> {
        let weights = self.is_weighted().then(|| self.timed());
        WeightedTimes { times: self.times(), weights }
    }

    /// The weight of the sparsest sample among them.
    pub fn max_weight(&self) -> f64 {
        if self.is_weighted() { self.clone().map(Entry::weight).fold(1.0, f64::max) } else { 1.0 }
    }
}

struct WeightedTimes<'a, T> {
    times: T,
    /// The rows are read only where their weights can differ.
    weights: Option<Entries<'a>>,
}

impl<T: Iterator<Item = Nanos>> Iterator for WeightedTimes<'_, T> {
    type Item = (Nanos, f64);

    fn next(&mut self) -> Option<Self::Item> {
        self.nth(0)
    }

    fn nth(&mut self, n: usize) -> Option<Self::Item> {
        let weight = self.weights.as_mut().and_then(|entries| entries.nth(n));
        Some((self.times.nth(n)?, weight.map_or(1.0, Entry::weight)))
    }
}
