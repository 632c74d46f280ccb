//! All that is known of some records apart from their rows. Every part of it has a bound, except
//! the points of metrics.
//!
//! Each file has a summary of its own, so that what is known of one does not depend on how far the
//! others have grown. The index's summary is their sum, in order.

use serde::{Deserialize, Serialize};

use super::budget::Budget;
use super::metric::SeriesCollector;
use super::numbering::Numbering;
use super::part::{Part, Problems, StreamKey};
use super::row::{NONE, Row};
use super::services::Mentions;
use super::values::Occurrences;
use super::variant::{Key, Variant};
use crate::mine::Miner;
use crate::read::Input;
use crate::record::{Namespace, ServiceName};
use cairn_core::text;

const VALUE_BYTES: usize = 15 << 20;
/// Past this, further kinds of record are kept in one catch-all template for each service and level.
const MOST_VARIANTS: usize = 40_000;
/// Past these, further records lose the name of their instance.
const MOST_STREAMS: usize = 100_000;
const MOST_NAMES: usize = 50_000;
/// Reserved for error types, so that many instance names cannot crowd them out.
const MORE_ERROR_TYPES: usize = 10_000;
pub const NAME_WIDTH: usize = 80;

#[derive(Serialize, Deserialize)]
pub struct Summary {
    pub miner: Miner,
    pub names: Numbering<String>,
    pub mentions: Mentions,
    pub keys: Numbering<Key>,
    pub variants: Vec<Variant>,
    pub streams: Numbering<StreamKey>,
    pub metrics: SeriesCollector,
    pub problems: Problems,
    budget: Budget,
}

impl Default for Summary {
    fn default() -> Self {
        let (miner, mentions, keys, variants, streams, metrics, problems) = Default::default();
        let (names, budget) = (Numbering::names(), Budget::new(VALUE_BYTES));
        Self { miner, names, mentions, keys, variants, streams, metrics, problems, budget }
    }
}

impl Summary {
    /// Adds the next part of a file, and gives its rows.
    pub fn add_part(&mut self, mut part: Part, input: &Input) -> Vec<Row> {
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
            let (shape, service) = (shapes[key.shape as usize].0, services[key.service as usize]);
            let error_type = self.error_type(named(key.error_type, ""));
            let number = self.add_variant(Key { shape, service, error_type, ..key }, variant);
            variants.push((number, key.is_severe()));
        }
        let streams = part.streams.into_vec();
        for (position, row) in part.rows.iter().enumerate() {
            let (variant, is_severe) = variants[streams[row.stream as usize].variant as usize];
            let seen = Occurrences::one(row.time, row.pointer(0));
            self.budget.severe = is_severe;
            let slots = &mut self.variants[variant as usize].slots;
            part.values.of(position).for_each(|found| slots.add(&found, &seen, &mut self.budget));
        }
        let stream = |key: StreamKey| {
            let names = (named(key.instance, &input.instance), named(key.address, ""));
            self.add_stream(StreamKey { variant: variants[key.variant as usize].0, ..key }, names)
        };
        let streams: Vec<u32> = streams.into_iter().map(stream).collect();
        part.rows.iter_mut().for_each(|row| row.stream = streams[row.stream as usize]);
        part.series.into_iter().for_each(|series| self.metrics.add(series, 0));
        self.problems.add(part.problems);
        part.rows
    }

    /// Adds the summary of the file at `position`, which pointers know by `number`. The result has
    /// the number here of each of its streams.
    pub fn add_file(&mut self, file: Self, position: u32, number: u32) -> Vec<u32> {
        let (shapes, names) = (self.miner.merge(file.miner), file.names.into_vec());
        let named = |number: u32| names[number as usize].clone();
        let services = self.mentions.merge(file.mentions);
        // The first file has kept within the same budget already.
        let is_first = self.variants.is_empty();
        if is_first {
            self.budget = Budget::unbounded();
        }
        let mut variants = Vec::with_capacity(file.variants.len());
        for (key, mut variant) in file.keys.into_vec().into_iter().zip(file.variants) {
            let shape = shapes.get(key.shape as usize).map_or(NONE, |shape| shape.0);
            let service = services[key.service as usize];
            let error_type = self.error_type(named(key.error_type));
            let mut slots = std::mem::take(&mut variant.slots);
            slots.seen().chain([&mut variant.seen]).for_each(|seen| seen.pointer.file = number + 1);
            let known = self.add_variant(Key { shape, service, error_type, ..key }, variant);
            self.variants[known as usize].slots.merge_within(slots, &mut self.budget);
            variants.push(known);
        }
        if is_first {
            self.budget = file.budget;
        }
        self.metrics.merge(file.metrics, position as usize);
        let stream = |key: StreamKey| {
            let (variant, names) =
                (variants[key.variant as usize], (named(key.instance), named(key.address)));
            self.add_stream(StreamKey { variant, file: position, ..key }, names)
        };
        file.streams.into_vec().into_iter().map(stream).collect()
    }

    fn name(&mut self, name: String, most: usize) -> u32 {
        if name.is_empty() { 0 } else { self.names.number_within(most, name, String::new()) }
    }

    fn error_type(&mut self, name: String) -> u32 {
        self.name(name, MOST_NAMES + MORE_ERROR_TYPES)
    }

    fn add_stream(&mut self, key: StreamKey, (instance, address): (String, String)) -> u32 {
        let (instance, address) = (self.name(instance, MOST_NAMES), self.name(address, MOST_NAMES));
        let key = StreamKey { instance, address, ..key };
        self.streams.number_within(MOST_STREAMS, key, StreamKey { instance: 0, ..key })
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
}

/// Names appear in every line of a view, so they are sanitized once, here.
pub fn clean(name: &str) -> String {
    text::one_line(name, NAME_WIDTH).replace(['|', ';'], "_")
}
