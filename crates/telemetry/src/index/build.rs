//! Reads inputs into an index. Everything but the rows, the trace ids and the points of
//! metrics has a bound.

use std::hash::BuildHasher;
use std::sync::atomic::AtomicU64;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::Index;
use super::metric::{MOST_SERIES, SeriesCollector};
use super::original::Source;
use super::part::{Numbering, Part, Problems, StreamKey};
use super::row::{NONE, Row};
use super::services::{MOST_SERVICES, Mentions, OTHER_SERVICES};
use super::values::{Budget, Occurrences};
use super::variant::{Key, Variant};
use crate::mine::Miner;
use crate::read::structured::calls;
use crate::read::{Input, ReadError};
use crate::record::{Namespace, ServiceName, TraceId};
use cairn_core::facts::Gap;
use cairn_core::text;

const VALUE_BYTES: usize = 15 << 20;
/// Past this, further kinds of record are kept in one catch-all template for each service and level.
const MOST_VARIANTS: usize = 40_000;
/// Past these, further records lose the name of their instance.
const MOST_STREAMS: usize = 100_000;
const MOST_NAMES: usize = 50_000;
/// Reserved for error types, so that many instance names cannot crowd them out.
const MORE_ERROR_TYPES: usize = 10_000;
const NAME_WIDTH: usize = 80;

pub struct Builder {
    pub index: Index,
    pub miner: Miner,
    pub names: Numbering<String>,
    pub mentions: Mentions,
    pub keys: Numbering<Key>,
    pub variants: Vec<Variant>,
    pub streams: Numbering<StreamKey>,
    pub metrics: SeriesCollector,
    budget: Budget,
    /// Positions in the index's trace ids, found by the hash of the id.
    traces: HashTable<u32>,
    hasher: RandomState,
}

impl Index {
    /// An input that fails becomes a gap, beside those that the caller already knows of.
    pub fn build(inputs: Vec<Input>, gaps: Vec<Gap>, coverage: Option<String>) -> Self {
        let mut builder = Builder {
            index: Self { gaps, coverage, ..Self::default() },
            miner: Miner::default(),
            names: Numbering::names(),
            mentions: Mentions::default(),
            keys: Numbering::default(),
            variants: Vec::new(),
            streams: Numbering::default(),
            metrics: SeriesCollector::default(),
            budget: Budget::new(VALUE_BYTES),
            traces: HashTable::new(),
            hasher: RandomState::default(),
        };
        inputs.into_iter().for_each(|input| builder.read(input));
        builder.traces = HashTable::new();
        if builder.metrics.overflowed {
            let reason =
                format!("series past the first {} are left out", text::count(MOST_SERIES as u64));
            builder.index.gaps.push(Gap { source: "metrics".to_owned(), reason });
        }
        let mut index = builder.assemble();
        index.link();
        index.find_recorded();
        index.find_unread();
        if index.service(OTHER_SERVICES).is_some() {
            let reason =
                format!("past the first {MOST_SERVICES}, they are counted as {OTHER_SERVICES}");
            index.gaps.push(Gap { source: "services".to_owned(), reason });
        }
        index
    }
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
    fn read(&mut self, mut input: Input) {
        let (file, mut problems) = (self.index.sources.len() as u32, Problems::default());
        let kept = input.keep();
        if let Some(head) = kept.is_ok().then(|| input.head()).flatten() {
            let calls = calls::read(&input, &head);
            calls.iter().flatten().for_each(|(caller, callee)| self.mentions.call(caller, callee));
            if calls.is_some() || input.is_document(&head) {
                self.index.documents.push(file);
                return self.index.sources.push(Source { input, dialect: None, is_whole: true });
            }
        }
        let outcome = kept.and_then(|()| {
            input.read(
                &AtomicU64::new(0),
                || Part::new(file),
                |part| self.merge(part, &input, &mut problems),
            )
        });
        if let Some((line, reason)) = problems.first.filter(|_| outcome.is_ok()) {
            let reason = format!(
                "{}, the first at line {line}: {reason}",
                text::plural(problems.count, "problem")
            );
            self.index.gaps.push(file_gap(&input.name, reason));
        }
        self.index.gaps.extend(outcome.as_ref().err().map(Gap::from));
        let assumed = input.assumptions.iter().map(|what| file_gap(&input.name, what.to_string()));
        self.index.gaps.extend(assumed);
        let is_whole = outcome.is_ok() && !problems.is_cut_off;
        let dialect = outcome.map_or_else(|error| error.dialect().cloned(), Some);
        self.index.sources.push(Source { input, dialect, is_whole });
    }

    fn merge(&mut self, part: Part, input: &Input, problems: &mut Problems) {
        let shapes = self.miner.absorb(&part.shapes);
        let names: Vec<String> = part.names.into_vec().iter().map(|name| clean(name)).collect();
        let named = |number: u32, otherwise: &str| match number {
            0 => clean(otherwise),
            _ => names[number as usize].clone(),
        };
        let service = |(name, namespace): (u32, Namespace<u32>)| {
            let namespace = match namespace.name {
                0 => Namespace::kubernetes(clean(&input.namespace)),
                _ => namespace.map(|name| named(name, "")),
            };
            self.mentions.service(&ServiceName { name: named(name, &input.service), namespace })
        };
        let services: Vec<u32> = part.services.into_vec().into_iter().map(service).collect();
        let mut variants = Vec::with_capacity(part.variants.len());
        for (key, variant) in part.keys.into_vec().into_iter().zip(part.variants) {
            let service = services[key.service as usize];
            let (shape, error_type) = (
                shapes[key.shape as usize].0,
                self.name(named(key.error_type, ""), MOST_NAMES + MORE_ERROR_TYPES),
            );
            variants.push((
                self.add_variant(Key { shape, service, error_type, ..key }, variant),
                key.is_severe(),
            ));
        }
        let streams = part.streams.into_vec();
        for (position, row) in part.rows.iter().enumerate() {
            let stream = &streams[row.stream as usize];
            let (seen, variant) = (
                Occurrences::one(row.time, row.pointer(input.number.unwrap_or(stream.file))),
                variants[stream.variant as usize],
            );
            self.budget.severe = variant.1;
            let slots = &mut self.variants[variant.0 as usize].slots;
            part.values.of(position).for_each(|found| slots.add(&found, &seen, &mut self.budget));
        }
        let stream = |key: StreamKey| {
            let (instance, address) = (
                self.name(named(key.instance, &input.instance), MOST_NAMES),
                self.name(named(key.address, ""), MOST_NAMES),
            );
            let key =
                StreamKey { variant: variants[key.variant as usize].0, instance, address, ..key };
            self.streams.number_within(MOST_STREAMS, key, StreamKey { instance: 0, ..key })
        };
        let streams: Vec<u32> = streams.into_iter().map(stream).collect();
        let traces: Vec<u32> =
            part.traces.into_vec().into_iter().map(|id| self.trace(id)).collect();
        self.index.rows.extend(part.rows.into_iter().map(|row| {
            let trace = traces.get(row.trace as usize).copied().unwrap_or(NONE);
            Row { stream: streams[row.stream as usize], trace, ..row }
        }));
        let file = self.index.sources.len();
        part.series.into_iter().for_each(|series| self.metrics.add(series, file));
        problems.is_cut_off |= part.problems.is_cut_off;
        problems.count += part.problems.count;
        problems.first = problems.first.take().or(part.problems.first);
    }

    fn name(&mut self, name: String, most: usize) -> u32 {
        if name.is_empty() { 0 } else { self.names.number_within(most, name, String::new()) }
    }

    fn add_variant(&mut self, key: Key, variant: Variant) -> u32 {
        self.budget.severe = key.is_severe();
        let most = if self.budget.severe { MOST_VARIANTS } else { MOST_VARIANTS / 4 * 3 };
        let number = self.keys.number_within(most, key, Key { shape: NONE, error_type: 0, ..key });
        match self.variants.get_mut(number as usize) {
            Some(known) => known.merge(variant),
            None => self.variants.push(variant.admitted(&mut self.budget)),
        }
        number
    }

    fn trace(&mut self, id: TraceId) -> u32 {
        let ids = &mut self.index.trace_ids;
        let rehash = |&known: &u32| self.hasher.hash_one(ids[known as usize]);
        let entry =
            self.traces.entry(self.hasher.hash_one(id), |&known| ids[known as usize] == id, rehash);
        let number = *entry.or_insert(ids.len() as u32).get();
        if number as usize == ids.len() {
            ids.push(id);
        }
        number
    }
}

/// Names appear in every line of a view, so they are sanitized once, here.
pub fn clean(name: &str) -> String {
    text::one_line(name, NAME_WIDTH).replace(['|', ';'], "_")
}
