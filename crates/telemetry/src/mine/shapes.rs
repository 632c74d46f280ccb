//! The first stage: from records to shapes, in memory that does not grow with the records.

use std::hash::{BuildHasher, Hash, Hasher};
use std::ops::Range;

use foldhash::HashMap;
use foldhash::fast::FixedState;
use serde::{Deserialize, Serialize};

use super::lexicon;
use super::mask::{self, MAX_MESSAGE_BYTES};
use super::token::{self, Class, Mode, Token};
use super::value_kind::{self, ValueKind};
use crate::record::{Kind, Level, Record};
use crate::scan;
use cairn_core::text;

/// Bounds the shapes in each pool (routine logs, errors, spans). Past the first limit, literal
/// values are masked; past the second, rare words too; past the third, the whole message.
/// A shape counts one, and one more for each [`LOAD_BYTES`] of its message.
const POOL_LIMITS: [usize; 3] = [8_000, 10_000, 10_900];
const LOAD_BYTES: usize = 256;
/// The first two limits for a family: the shapes of one length and first word. One statement that
/// never repeats itself then cannot use up the pool.
const FAMILY_LIMITS: [usize; 2] = [1_000, 1_500];
/// A word in fewer shapes than this is rare.
const COMMON_WORD_SHAPES: u32 = 32;
/// The size at which the cache from message hash to shape is emptied.
const MAX_CACHED_HASHES: usize = 200_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ShapeId(pub u32);

/// Records of different categories never share a template.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Category {
    Log(Severity),
    Event(Severity),
    /// A span that failed is still the same operation.
    Span,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Severity {
    Routine,
    Warning,
    Error,
}

impl Category {
    fn of(record: &Record<'_>) -> Self {
        let severity = match record.level {
            Level::Unknown | Level::Debug | Level::Info => Severity::Routine,
            Level::Warn => Severity::Warning,
            Level::Error | Level::Fatal => Severity::Error,
        };
        match record.kind {
            Kind::Log => Self::Log(severity),
            Kind::Event => Self::Event(severity),
            Kind::Span(_) => Self::Span,
        }
    }

    /// Each pool has its own limit, so a flood of routine messages cannot crowd out errors or spans.
    fn pool(self) -> usize {
        match self {
            Self::Log(Severity::Routine) => 0,
            Self::Log(_) | Self::Event(_) => 1,
            Self::Span => 2,
        }
    }

    fn seed(self) -> u64 {
        match self {
            Self::Log(severity) => severity as u64,
            Self::Event(severity) => 3 + severity as u64,
            Self::Span => 6,
        }
    }
}

/// The shapes in one part of an input. Parts are filled on any thread, and absorbed in order.
#[derive(Default)]
pub struct Shapes {
    numbers: HashMap<u64, u32>,
    /// The same by a hash that is quicker, but ignores only which digits a message has.
    repeated: HashMap<u64, u32>,
    seen: Vec<PartShape>,
    /// The message of the first record of each shape.
    examples: String,
    field_names: String,
}

struct PartShape {
    hash: u64,
    category: Category,
    level: Level,
    caller: u64,
    example: Range<usize>,
    count: u64,
}

impl Shapes {
    /// The number of the record's shape within this part. They count up from 0.
    pub fn add(&mut self, record: &Record<'_>) -> u32 {
        let mut message = record.message;
        if message.is_empty() {
            // Where there is no message, the names of the fields stand for it.
            self.field_names.clear();
            self.field_names.extend(record.fields.iter().flat_map(|(name, _)| [name, "=0 "]));
            message = &self.field_names;
        }
        let category = Category::of(record);
        let quick = scan::hash_without_digits(message.as_bytes(), category.seed());
        let number = *self.repeated.entry(quick).or_insert_with(|| {
            let hash = mask::hash(message.as_bytes(), category.seed());
            *self.numbers.entry(hash).or_insert_with(|| {
                let start = self.examples.len();
                self.examples.push_str(text::prefix(message, MAX_MESSAGE_BYTES));
                let caller = record.fields.iter().find(|(name, _)| name == "caller");
                let caller = caller.map_or(0, |(_, place)| hash_of(place));
                let (level, example) = (record.level, start..self.examples.len());
                self.seen.push(PartShape { hash, category, level, caller, example, count: 0 });
                self.seen.len() as u32 - 1
            })
        });
        self.seen[number as usize].count += 1;
        number
    }
}

pub fn hash_of(value: impl Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(value)
}

/// Messages that differ only in their masked values.
#[derive(Debug, Serialize, Deserialize)]
pub struct Shape {
    pub category: Category,
    pub level: Level,
    /// A hash of the line of code that wrote it, or 0.
    pub caller: u64,
    /// The first message that had it.
    pub text: Box<str>,
    pub tokens: Box<[Token]>,
    pub count: u64,
}

impl Shape {
    pub fn is_overflow(&self) -> bool {
        matches!(*self.tokens, [Token { class: Class::Masked(ValueKind::Text), .. }])
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Miner {
    shapes: Vec<Shape>,
    by_hash: HashMap<u64, ShapeId>,
    by_tokens: HashMap<u64, ShapeId>,
    pools: [usize; 3],
    families: HashMap<u64, usize>,
    /// In how many shapes each word occurs.
    words: HashMap<u64, u32>,
    #[serde(skip)]
    tokens: Vec<Token>,
}

impl Miner {
    /// Adds a part's shapes, and gives the global id of each, indexed by its number in the part.
    pub fn absorb(&mut self, part: &Shapes) -> Vec<ShapeId> {
        if self.by_hash.len() > MAX_CACHED_HASHES {
            self.by_hash.clear();
        }
        let absorb = |seen: &PartShape| {
            let id = self.by_hash.get(&seen.hash).copied().unwrap_or_else(|| {
                let text = &part.examples[seen.example.clone()];
                let is_span = seen.category == Category::Span;
                let mode = if is_span { Mode::SpanName } else { Mode::Message };
                token::lex(text, mode, &mut self.tokens);
                let id = self.find(seen.category, seen.level, seen.caller, text);
                self.by_hash.insert(seen.hash, id);
                id
            });
            self.count(id, seen.level, seen.count)
        };
        part.seen.iter().map(absorb).collect()
    }

    /// Adds another miner's shapes, and gives the id here of each, indexed by its id there.
    pub fn merge(&mut self, other: Self) -> Vec<ShapeId> {
        if self.shapes.is_empty() {
            *self = Self { by_hash: HashMap::default(), ..other };
            return (0..self.shapes.len() as u32).map(ShapeId).collect();
        }
        let merge = |shape: Shape| {
            // A shape that was made coarser stands for many messages, and has to stay so.
            self.tokens = shape.tokens.into_vec();
            let id = self.find(shape.category, shape.level, shape.caller, &shape.text);
            self.count(id, shape.level, shape.count)
        };
        other.shapes.into_iter().map(merge).collect()
    }

    fn count(&mut self, id: ShapeId, level: Level, count: u64) -> ShapeId {
        let shape = &mut self.shapes[id.0 as usize];
        shape.count += count;
        shape.level = shape.level.max(level);
        id
    }

    pub(super) fn shapes(&self) -> &[Shape] {
        &self.shapes
    }

    /// The shape of the message that has been cut into `self.tokens`. The fuller its pool or its
    /// family, the coarser a new shape is.
    fn find(&mut self, category: Category, level: Level, caller: u64, text: &str) -> ShapeId {
        let first = self.tokens.iter().find(|token| token.class == Class::Word);
        let family = hash_of((category, self.tokens.len(), first.map(|word| word.text(text))));
        let past = |load: usize, limits: &[usize]| limits.iter().filter(|&&at| load >= at).count();
        let family_coarseness =
            self.families.get(&family).map_or(0, |&load| past(load, &FAMILY_LIMITS));
        let coarseness = past(self.pools[category.pool()], &POOL_LIMITS).max(family_coarseness);
        let mut key = 0;
        for step in 0..=coarseness {
            self.coarsen(step, text);
            key = self.key(category, text);
            if let Some(&id) = self.by_tokens.get(&key) {
                return id;
            }
        }
        let id = ShapeId(self.shapes.len() as u32);
        self.by_tokens.insert(key, id);
        self.pools[category.pool()] += 1 + text.len() / LOAD_BYTES;
        *self.families.entry(family).or_default() += 1;
        for word in self.tokens.iter().filter(|token| token.class == Class::Word) {
            *self.words.entry(hash_of(word.text(text))).or_default() += 1;
        }
        let (text, tokens) = (text.into(), self.tokens[..].into());
        self.shapes.push(Shape { category, level, caller, text, tokens, count: 0 });
        id
    }

    fn coarsen(&mut self, step: usize, text: &str) {
        if step == POOL_LIMITS.len() {
            self.tokens.truncate(1);
        }
        for token in &mut self.tokens {
            let word = token.text(text);
            let is_rare = || self.words.get(&hash_of(word)).is_none_or(|&n| n < COMMON_WORD_SHAPES);
            token.class = match (step, token.class) {
                (1, Class::Literal(kind)) if !lexicon::is_failure(word) => Class::Masked(kind),
                (2, Class::Word) if is_rare() && !lexicon::is_failure(word) => {
                    Class::Masked(ValueKind::Text)
                }
                (3, _) => Class::Masked(ValueKind::Text),
                (_, class) => class,
            };
        }
    }

    fn key(&self, category: Category, text: &str) -> u64 {
        let mut hasher = FixedState::default().build_hasher();
        (category, self.tokens.len()).hash(&mut hasher);
        for token in &self.tokens {
            match token.class {
                Class::Masked(kind) => (kind == ValueKind::Text).hash(&mut hasher),
                Class::Literal(_) => value_kind::hash_constant_parts(token.text(text), &mut hasher),
                Class::Word | Class::Punctuation => token.text(text).hash(&mut hasher),
            }
        }
        hasher.finish()
    }
}
