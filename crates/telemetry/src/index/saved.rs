//! A whole index in the cache, for as long as none of its inputs changes.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::Index;
use super::build::MEMORY_BYTES;
use super::original::Source;
use super::table::{Layout, Table};
use crate::cache::{Address, Cache, Draft};
use crate::read::Input;
use cairn_core::facts::Gap;

/// How the inputs of an index were read.
#[derive(Default)]
pub(super) struct Reading {
    pub bytes: u64,
    /// A file failed or shrank meanwhile, so another try may give another index.
    pub may_differ: bool,
    /// Rows that were set aside on disk could not be read back.
    pub is_damaged: bool,
}

#[derive(Serialize, Deserialize)]
struct Saved<I> {
    index: I,
    sources: Vec<SavedSource>,
    /// Of the rows, the times and the traced rows.
    tables: [Layout; 3],
}

#[derive(Serialize, Deserialize)]
struct SavedSource {
    has_dialect: bool,
    is_whole: bool,
    records: usize,
}

impl Index {
    /// As [`Index::build`], with what the cache has of the inputs that are pinned. The cache keeps
    /// one index under each `name`.
    pub fn open(
        inputs: Vec<Input>,
        mut gaps: Vec<Gap>,
        coverage: Option<String>,
        cache: &Cache,
        name: &impl Serialize,
    ) -> Self {
        let address = cache.address_of_all(&inputs, &("index", name));
        let saved = address.as_ref().and_then(|address| Self::load(cache, address, &inputs));
        let mut index = saved.unwrap_or_else(|| {
            let draft = address.as_ref().and_then(|_| cache.draft());
            let store = draft.as_ref().map(|draft| draft.store.clone());
            let store = store.unwrap_or_else(|| cache.scratch(MEMORY_BYTES));
            let index = Self::from_inputs(inputs, cache, &store);
            if let Some((address, draft)) = address.zip(draft).filter(|_| index.is_repeatable()) {
                index.save(cache, &address, draft);
            }
            index
        });
        gaps.append(&mut index.gaps);
        (index.gaps, index.coverage) = (gaps, coverage);
        index.find_unread();
        index
    }

    /// How many stored bytes of its inputs were parsed for it. The cache supplied the rest.
    pub fn bytes_read(&self) -> u64 {
        self.reading.bytes
    }

    /// Its file was changed while it was open, or the disk failed. Some records read as blank.
    pub fn is_damaged(&self) -> bool {
        self.reading.is_damaged || self.rows.is_damaged()
    }

    /// Whether the same inputs would give the same index again.
    pub fn is_repeatable(&self) -> bool {
        !self.reading.may_differ && !self.is_damaged()
    }

    fn save(&self, cache: &Cache, address: &Address, draft: Draft) {
        let source = |&Source { ref dialect, is_whole, records, .. }: &Source| SavedSource {
            has_dialect: dialect.is_some(),
            is_whole,
            records,
        };
        let sources = self.sources.iter().map(source).collect();
        if let [Some(rows), Some(times), Some(traced)] =
            [self.rows.layout(), self.times.layout(), self.traced.layout()]
        {
            let saved = Saved { index: self, sources, tables: [rows, times, traced] };
            cache.publish(draft, address, &saved);
        }
    }

    fn load(cache: &Cache, address: &Address, inputs: &[Input]) -> Option<Self> {
        let (Saved::<Self> { index, sources, tables: [rows, times, traced] }, store) =
            cache.open(address)?;
        let source = |(input, saved): (&Input, SavedSource)| {
            let dialect = saved.has_dialect.then(|| input.dialect()).transpose().ok()?;
            let SavedSource { is_whole, records, .. } = saved;
            Some(Source { input: input.clone(), dialect, is_whole, records })
        };
        Some(Self {
            rows: Table::open(&store, rows)?,
            times: Table::open(&store, times)?,
            traced: Table::open(&store, traced)?,
            sources: inputs.par_iter().zip(sources).map(source).collect::<Option<_>>()?,
            ..index
        })
    }
}
