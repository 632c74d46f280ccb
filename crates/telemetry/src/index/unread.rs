//! What a file that was read only in part leaves unknown, so that it is not taken for silence.

use std::collections::BTreeMap;

use super::{Index, ServiceId};
use cairn_core::time::{Nanos, TimeRange};

impl Index {
    /// The periods in which a service may have written records that were not read: from its last
    /// one in a file that breaks off, to its next one of that signal or else for ever.
    pub fn unread(&self, service: ServiceId) -> impl Iterator<Item = TimeRange> {
        self.unread.iter().filter(move |(of, _)| *of == service).map(|&(_, period)| period)
    }

    pub(super) fn find_unread(&mut self) {
        if self.sources.iter().all(|source| source.is_whole) {
            return;
        }
        let mut ends = BTreeMap::new();
        for row in &self.rows {
            let stream = &self.streams[row.stream as usize];
            if !self.sources[stream.file as usize].is_whole {
                let end = ends.entry((stream.service, stream.signal, stream.file));
                end.and_modify(|end| *end = row.time.max(*end)).or_insert(row.time);
            }
        }
        let period = |((service, signal, _), end): ((_, _, u32), i64)| {
            let later = self.templates_of(signal, Some(service)).filter_map(|template| {
                self.entries(template.id).since(Nanos(end.saturating_add(1))).next()?.time()
            });
            (service, TimeRange { from: Nanos(end), to: later.min().unwrap_or(TimeRange::ALL.to) })
        };
        self.unread = ends.into_iter().map(period).collect();
    }
}
