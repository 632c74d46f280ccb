//! Reads inputs into an index: each into a segment, on any core, and the segments in order.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use super::Index;
use super::arrange::Unsorted;
use super::metric::MOST_SERIES;
use super::original::Source;
use super::row::Row;
use super::segment::Segment;
use super::services::{MOST_SERVICES, OTHER_SERVICES};
use super::summary::{NAME_WIDTH, Summary};
use crate::cache::{Cache, Store};
use crate::order::Order;
use crate::read::structured::calls;
use crate::read::{Cause, Input, ReadError};
use crate::record::ServiceName;
use cairn_core::facts::Gap;
use cairn_core::text;

/// Each file that is being read, or waits for an earlier one, has a summary in memory.
const MOST_FILES_AT_ONCE: usize = 4;
const MOST_FILES_WAITING: usize = 2;
/// The rows of an index that is not cached go to a temporary file past this.
pub(super) const MEMORY_BYTES: usize = 48 << 20;

/// What an input turned out to be.
enum Read {
    Records(Box<Segment>),
    /// It may be a list of calls.
    Document(Vec<(ServiceName, ServiceName)>),
    Failed(ReadError),
}

struct Builder {
    index: Index,
    summary: Summary,
    rows: Unsorted,
}

impl Index {
    /// An input that fails becomes a gap, beside those that the caller already knows of.
    pub fn build(inputs: Vec<Input>, gaps: Vec<Gap>, coverage: Option<String>) -> Self {
        Self::open(inputs, gaps, coverage, &Cache::default(), &())
    }

    /// Reads the inputs, or takes their segments from the cache, and writes the rows to `store`.
    pub(super) fn from_inputs(inputs: Vec<Input>, cache: &Cache, store: &Arc<Store>) -> Self {
        let mut builder = Builder {
            index: Self::default(),
            summary: Summary::default(),
            rows: Unsorted::new(cache),
        };
        let threads = inputs.len().min(MOST_FILES_AT_ONCE);
        let (inputs, taken) = (Mutex::new(inputs.into_iter()), AtomicUsize::new(0));
        let take = || {
            let mut inputs = inputs.lock().unwrap_or_else(PoisonError::into_inner);
            inputs.next().map(|input| (taken.fetch_add(1, Relaxed), input))
        };
        let order = Order::new(MOST_FILES_WAITING, |(input, read)| builder.add(input, read));
        order.run(threads, || {
            while let Some((position, mut input)) = take() {
                let read = read(&mut input, cache);
                order.deliver(position, (input, read));
            }
        });
        drop(order);

        let Builder { mut index, summary, rows } = builder;
        if summary.metrics.overflowed {
            let reason =
                format!("series past the first {} are left out", text::count(MOST_SERIES as u64));
            index.gaps.push(Gap { source: "metrics".to_owned(), reason });
        }
        index.assemble(summary);
        let links = index.arrange(rows, cache, store);
        index.note_signals();
        index.note_instances();
        index.apply(&links);
        index.find_recorded();
        if index.service(OTHER_SERVICES).is_some() {
            let reason =
                format!("past the first {MOST_SERVICES}, they are counted as {OTHER_SERVICES}");
            index.gaps.push(Gap { source: "services".to_owned(), reason });
        }
        index
    }
}

fn read(input: &mut Input, cache: &Cache) -> Read {
    if let Err(error) = input.keep() {
        return Read::Failed(error);
    }
    if let Some(head) = input.head() {
        let calls = calls::read(input, &head);
        if calls.is_some() || input.is_document(&head) {
            return Read::Document(calls.into_iter().flatten().collect());
        }
    }
    Read::Records(Box::new(Segment::read(input, cache)))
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
        let mut source = Source { input, dialect: None, is_whole: true, records: 0 };
        let outcome = match read {
            Read::Records(segment) => self.add_segment(*segment, file, &mut source),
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

    fn add_segment(
        &mut self,
        Segment { mut summary, rows, outcome, bytes_read }: Segment,
        file: u32,
        source: &mut Source,
    ) -> Result<crate::read::Dialect, ReadError> {
        let (problems, input) = (std::mem::take(&mut summary.problems), &source.input);
        if let Some((line, reason)) = problems.first.filter(|_| outcome.is_ok()) {
            let count = text::plural(problems.count, "problem");
            let reason = format!("{count}, the first at line {line}: {reason}");
            self.index.gaps.push(file_gap(&input.name, reason));
        }
        let streams = self.summary.add_file(summary, file, input.number.unwrap_or(file));
        let reading = &mut self.index.reading;
        for table in rows {
            let renumbered = |row: Row| Row { stream: streams[row.stream as usize], ..row };
            table.scan().for_each(|row| self.rows.push(renumbered(row)));
            source.records += table.len();
            reading.is_damaged |= table.is_damaged();
        }
        reading.bytes += bytes_read;
        reading.may_differ |= input.content().is_some_and(|content| content.was_cut());
        source.is_whole = !problems.is_cut_off;
        outcome
    }
}
