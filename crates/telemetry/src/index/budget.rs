//! The memory that values may take.

use serde::{Deserialize, Serialize};

/// Enough for the hosts, routes or versions of a large fleet.
const DISTINCT_VALUES: usize = 1_024;

/// Its last third is reserved for warnings and errors, and for
/// a new value in a slot that has long had the same few.
#[derive(Debug, Serialize, Deserialize)]
pub struct Budget {
    used: usize,
    limit: usize,
    /// What slots hold beyond the values that they keep for good. It has a limit of its own.
    lent: usize,
    distinct_values: usize,
    /// The record that is being counted is a warning or worse.
    pub severe: bool,
}

impl Budget {
    pub fn new(limit: usize) -> Self {
        Self { used: 0, limit, lent: 0, distinct_values: DISTINCT_VALUES, severe: false }
    }

    pub fn unbounded() -> Self {
        Self::new(usize::MAX / 2)
    }

    /// The same with room for so many values in one slot.
    pub fn keeping(self, distinct_values: usize) -> Self {
        Self { distinct_values, ..self }
    }

    /// Room for one more value in a slot that has so many `distinct` ones, until it is given back.
    pub fn borrow(&mut self, distinct: usize, bytes: usize) -> bool {
        let fits = distinct < self.distinct_values && self.lent + bytes <= self.limit / 3;
        self.lent += if fits { bytes } else { 0 };
        fits
    }

    pub fn give_back(&mut self, bytes: usize) {
        self.lent = self.lent.saturating_sub(bytes);
    }

    /// Counts a change in size that cannot be refused.
    #[inline]
    pub fn resize(&mut self, before: usize, after: usize) {
        self.used = (self.used + after).saturating_sub(before);
    }

    /// Takes room for a whole slot, if there is enough.
    pub fn admit(&mut self, (kept, lent): (usize, usize)) -> bool {
        let fits = self.lent + lent <= self.limit / 3 && self.take(kept, false);
        self.lent += if fits { lent } else { 0 };
        fits
    }

    pub fn take(&mut self, bytes: usize, urgent: bool) -> bool {
        let limit = if urgent || self.severe { self.limit } else { self.limit / 3 * 2 };
        let fits = self.used + bytes <= limit;
        self.used += if fits { bytes } else { 0 };
        fits
    }
}
