//! A whole index in the cache, for as long as none of its inputs changes.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::Index;
use super::original::Source;
use super::plan::SEGMENT_ROWS;
use super::segment::{Segment, Shelf};
use crate::cache::{Address, Cache};
use crate::read::Input;
use cairn_core::facts::Gap;

/// How the inputs of an index were read.
#[derive(Default)]
pub(super) struct Reading {
    pub bytes: u64,
    pub rows_arranged: usize,
    /// A file failed or shrank meanwhile, so another try may give another index.
    pub may_differ: bool,
    /// Rows that were set aside on disk could not be read back.
    pub is_damaged: bool,
}

#[derive(Serialize, Deserialize)]
struct Saved<I> {
    index: I,
    sources: Vec<SavedSource>,
    /// The key and the streams of each. They are entries of their own.
    segments: Vec<(u128, Vec<u32>)>,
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
        let mut index = Self::on(Shelf::new(cache, name), inputs, SEGMENT_ROWS, name);
        gaps.append(&mut index.gaps);
        (index.gaps, index.coverage) = (gaps, coverage);
        index.find_unread();
        index
    }

    pub(super) fn on(
        shelf: Shelf,
        inputs: Vec<Input>,
        segment_rows: usize,
        name: &impl Serialize,
    ) -> Self {
        let address = shelf.cache.address_of_all(&inputs, &("index", name));
        let saved = address.as_ref().and_then(|address| Self::load(&shelf, address, &inputs));
        saved.unwrap_or_else(|| {
            let index = Self::from_inputs(inputs, shelf, segment_rows);
            address.filter(|_| index.is_repeatable()).inspect(|address| index.save(address));
            index
        })
    }

    /// How many stored bytes of its inputs were parsed for it, and how many records were put into
    /// segments. The cache supplied the rest.
    pub fn work_done(&self) -> (u64, usize) {
        (self.reading.bytes, self.reading.rows_arranged)
    }

    /// Its files were changed while it was open, or the disk failed. Some records read as blank.
    pub fn is_damaged(&self) -> bool {
        self.reading.is_damaged
            || self.segments.iter().any(|segment| segment.rows.is_damaged())
            || self.traffic.get().is_some_and(|traffic| traffic.is_damaged())
    }

    /// Whether the same inputs would give the same index again.
    pub fn is_repeatable(&self) -> bool {
        !self.reading.may_differ && !self.is_damaged()
    }

    fn save(&self, address: &Address) {
        let source = |&Source { ref dialect, is_whole, records, .. }: &Source| SavedSource {
            has_dialect: dialect.is_some(),
            is_whole,
            records,
        };
        let sources = self.sources.iter().map(source).collect();
        let segments = self.segments.iter().map(|one| (one.key, one.streams.clone())).collect();
        self.shelf.cache.put(address, &Saved { index: self, sources, segments });
    }

    fn load(shelf: &Shelf, address: &Address, inputs: &[Input]) -> Option<Self> {
        let Saved::<Self> { mut index, sources, segments } = shelf.cache.get(address)?;
        let source = |(input, saved): (&Input, SavedSource)| {
            let dialect = saved.has_dialect.then(|| input.dialect()).transpose().ok()?;
            let SavedSource { is_whole, records, .. } = saved;
            Some(Source { input: input.clone(), dialect, is_whole, records })
        };
        let segment = |(position, (key, streams)): (usize, (u128, Vec<u32>))| {
            Segment::load(shelf, position, key)?.with_streams(streams, &index.streams)
        };
        let segments = segments.into_par_iter().enumerate().map(segment).collect::<Option<_>>()?;
        index.attach(segments);
        index.sources = inputs.par_iter().zip(sources).map(source).collect::<Option<_>>()?;
        Some(Self { shelf: shelf.clone(), ..index })
    }
}
