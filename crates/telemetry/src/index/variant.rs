//! What is known of like records while they are read, before the miner has made its templates.

use serde::{Deserialize, Serialize};

use super::budget::Budget;
use super::error_type;
use super::values::{Occurrences, Slots};
use crate::record::{Level, Record};
use cairn_core::facts::Signal;

const MESSAGE_BYTES: usize = 400;

/// The numbers are a part's own while it is read, and the index's once it is merged.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Key {
    pub shape: u32,
    pub service: u32,
    pub error_type: u32,
    pub signal: Signal,
    pub level: Level,
    /// It is a client span. A proxy gives its client and server spans the same name.
    pub outgoing: bool,
}

impl Key {
    pub fn is_severe(&self) -> bool {
        self.level >= Level::Warn || self.error_type != 0
    }
}

/// The records of one key.
#[derive(Debug, Serialize, Deserialize)]
pub struct Variant {
    pub seen: Occurrences,
    pub slots: Slots,
    /// The start of the message, for as long as every record has the same.
    pub message: Option<Box<str>>,
    pub stack: Vec<String>,
}

impl Variant {
    pub fn new(record: &Record<'_>, seen: Occurrences) -> Self {
        let message =
            Some(record.message).filter(|message| (1..=MESSAGE_BYTES).contains(&message.len()));
        Self {
            seen,
            slots: Slots::default(),
            message: message.map(Box::from),
            stack: error_type::gist(record.detail),
        }
    }

    pub fn add(&mut self, record: &Record<'_>, seen: &Occurrences) {
        self.seen.add(seen);
        self.message.take_if(|message| **message != *record.message);
        if self.stack.is_empty() && !record.detail.is_empty() {
            self.stack = error_type::gist(record.detail);
        }
    }

    /// The same, holding only what there is room for.
    pub fn admitted(mut self, budget: &mut Budget) -> Self {
        self.message.take_if(|message| !budget.take(message.len(), false));
        if !budget.take(self.stack.iter().map(String::len).sum(), true) {
            self.stack = Vec::new();
        }
        self
    }

    pub fn merge(&mut self, other: Self) {
        self.seen.add(&other.seen);
        self.message.take_if(|message| Some(&*message) != other.message.as_ref());
        if self.stack.is_empty() {
            self.stack = other.stack;
        }
        self.slots.merge(other.slots);
    }
}
