//! Reads inputs into an index: parses each on any core, sums them in order, and makes the segments.

use std::sync::Arc;

use super::Index;
use super::arrange::Arranger;
use super::metric::MOST_SERIES;
use super::original::Source;
use super::parsed::Parsed;
use super::plan::Spools;
use super::segment::{self, Shelf};
use super::services::{MOST_SERVICES, OTHER_SERVICES};
use super::summary::{NAME_WIDTH, Summary};
use crate::cache::{Cache, Store};
use crate::order;
use crate::read::structured::calls;
use crate::read::{Cause, Input, ReadError};
use crate::record::ServiceName;
use cairn_core::facts::Gap;
use cairn_core::text;

/// Each file that is being read, or waits for an earlier one, has a summary in memory.
const MOST_FILES_AT_ONCE: usize = 4;
/// The rows that the cache does not keep go to a temporary file past this.
const SPOOLED_BYTES: usize = 16 << 20;

/// What an input turned out to be.
enum Read {
    Records(Box<Parsed>),
    /// It may be a list of calls.
    Document(Vec<(ServiceName, ServiceName)>),
    Failed(ReadError),
}

#[derive(Default)]
struct Builder {
    index: Index,
    summary: Summary,
    spools: Spools,
    /// For each file, the index's number for each of its streams.
    numbers: Vec<Vec<u32>>,
}

impl Index {
    /// An input that fails becomes a gap, beside those that the caller already knows of.
    pub fn build(inputs: Vec<Input>, gaps: Vec<Gap>, coverage: Option<String>) -> Self {
        Self::open(inputs, gaps, coverage, &Cache::default(), &())
    }

    /// Parses and arranges whatever the cache does not have.
    pub(super) fn from_inputs(inputs: Vec<Input>, shelf: Shelf, segment_rows: usize) -> Self {
        let (mut builder, scratch) = (Builder::default(), shelf.cache.scratch(SPOOLED_BYTES));
        let read = |mut input: Input| (read(&mut input, &shelf.cache, &scratch), input);
        order::each(inputs, MOST_FILES_AT_ONCE, read, |(read, input)| builder.add(input, read));

        let Builder { mut index, summary, spools, numbers } = builder;
        if summary.metrics.overflowed {
            let reason =
                format!("series past the first {} are left out", text::count(MOST_SERIES as u64));
            index.gaps.push(Gap { source: "metrics".to_owned(), reason });
        }
        index.assemble(summary);
        index.shelf = shelf;
        index.arrange(&spools, &numbers, segment_rows);
        index.note_signals();
        index.note_instances();
        index.apply_links();
        index.find_recorded();
        if index.service(OTHER_SERVICES).is_some() {
            let reason =
                format!("past the first {MOST_SERVICES}, they are counted as {OTHER_SERVICES}");
            index.gaps.push(Gap { source: "services".to_owned(), reason });
        }
        index
    }

    fn arrange(&mut self, spools: &Spools, numbers: &[Vec<u32>], segment_rows: usize) {
        let plans = spools.plan(segment_rows);
        let cut = plans.iter().map(|plan| plan.cut).sum();
        if cut > 0 {
            let reason = format!(
                "{} too long and too large to link whole; their calls and self times are incomplete",
                text::plural(cut, "trace")
            );
            self.gaps.push(Gap { source: "traces".to_owned(), reason });
        }
        let arranger = Arranger { spools, streams: &self.streams, numbers, shelf: &self.shelf };
        let arrange = |(position, plan)| arranger.segment(position, &plan);
        let (plans, mut segments) = (plans.into_iter().enumerate().collect(), Vec::new());
        order::each(plans, segment::MOST_THREADS, arrange, |(segment, is_new)| {
            self.reading.rows_arranged += if is_new { segment.rows.len() } else { 0 };
            segments.push(segment);
        });
        self.reading.is_damaged |= spools.is_damaged();
        self.attach(segments);
    }
}

fn read(input: &mut Input, cache: &Cache, scratch: &Arc<Store>) -> Read {
    if let Err(error) = input.keep() {
        return Read::Failed(error);
    }
    if let Some(head) = input.head() {
        let calls = calls::read(input, &head);
        if calls.is_some() || input.is_document(&head) {
            return Read::Document(calls.into_iter().flatten().collect());
        }
    }
    let parsed = Parsed::read(input, cache, scratch);
    let spools = parsed.spools.into_iter().map(|spool| spool.set_aside(scratch)).collect();
    Read::Records(Box::new(Parsed { spools, ..parsed }))
}

impl From<&ReadError> for Gap {
    fn from(error: &ReadError) -> Self {
        let extent = if error.dialect().is_some() { "read only in part" } else { "not read" };
        file_gap(&error.name, format!("{extent}: {}", error.cause))
    }
}

/// A verdict must name each gap, so its name is the file's alone, without the folders.
pub fn file_gap(path: &str, reason: String) -> Gap {
    let name =
        std::path::Path::new(path).file_name().map_or(path.into(), |name| name.to_string_lossy());
    Gap { source: text::one_line(&name, NAME_WIDTH), reason: text::one_line(&reason, 200) }
}

impl Builder {
    fn add(&mut self, input: Input, read: Read) {
        let file = self.index.sources.len() as u32;
        self.numbers.push(Vec::new());
        let mut source = Source { input, dialect: None, is_whole: true, records: 0 };
        let outcome = match read {
            Read::Records(parsed) => self.add_records(*parsed, file, &mut source),
            Read::Failed(error) => Err(error),
            Read::Document(calls) => {
                calls
                    .iter()
                    .for_each(|(caller, callee)| self.summary.mentions.call(caller, callee));
                self.index.documents.push(file);
                return self.index.sources.push(source);
            }
        };
        let Source { input, .. } = &source;
        if let Err(error) = &outcome {
            self.index.gaps.push(error.into());
            let may_pass = matches!(error.cause, Cause::Io(_) | Cause::Missing);
            self.index.reading.may_differ |= may_pass && input.content().is_some();
        }
        let assumed = input.assumptions.iter().map(|what| file_gap(&input.name, what.to_string()));
        self.index.gaps.extend(assumed);
        source.is_whole &= outcome.is_ok();
        source.dialect = outcome.map_or_else(|error| error.dialect().cloned(), Some);
        self.index.sources.push(source);
    }

    fn add_records(
        &mut self,
        Parsed { mut summary, spools, outcome, bytes_read }: Parsed,
        file: u32,
        source: &mut Source,
    ) -> Result<crate::read::Dialect, ReadError> {
        let (problems, input) = (std::mem::take(&mut summary.problems), &source.input);
        if let Some((line, reason)) = problems.first.filter(|_| outcome.is_ok()) {
            let count = text::plural(problems.count, "problem");
            let reason = format!("{count}, the first at line {line}: {reason}");
            self.index.gaps.push(file_gap(&input.name, reason));
        }
        self.numbers[file as usize] =
            self.summary.add_file(summary, file, input.number.unwrap_or(file));
        for spool in spools {
            source.records += spool.rows.len();
            self.spools.add(file, spool);
        }
        let reading = &mut self.index.reading;
        reading.bytes += bytes_read;
        reading.may_differ |= input.content().is_some_and(|content| content.was_cut());
        source.is_whole = !problems.is_cut_off;
        outcome
    }
}
