//! The files that are no telemetry. They are not indexed, only read when they are asked for.

use super::row::Row;
use super::{Index, Pointer};
use crate::read::{Cause, Input};

/// Of a longer document, only the start is searched and read.
pub const DOCUMENT_BYTES: usize = 16 << 20;

#[derive(Clone, Copy)]
pub struct Document<'a> {
    input: &'a Input,
    /// The number of its file in pointers.
    pub number: u32,
}

impl<'a> Document<'a> {
    pub fn path(self) -> &'a str {
        &self.input.name
    }

    pub fn size(self) -> u64 {
        self.input.size().unwrap_or(0)
    }

    /// Its text, and the failure that ended it early.
    pub fn text(self) -> (String, Option<Cause>) {
        self.input.prefix(DOCUMENT_BYTES)
    }

    /// The pointer to a line, from 1, with this text.
    pub fn pointer(self, line: usize, text: &str) -> Pointer {
        Pointer { file: self.number, line: line as u32, item: 0, check: Row::check(text) }
    }

    pub fn holds(self, pointer: Pointer) -> bool {
        pointer.file == self.number
    }
}

impl Index {
    pub fn documents(&self) -> impl ExactSizeIterator<Item = Document<'_>> {
        self.documents.iter().map(|&position| {
            let input = &self.sources[position as usize].input;
            Document { input, number: input.number.unwrap_or(position) + 1 }
        })
    }
}
