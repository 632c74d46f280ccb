//! What a file that was read only in part leaves unknown, so that it is not taken for silence.

use std::collections::{BTreeMap, BTreeSet};

use super::row::Stream;
use super::{Index, ServiceId};
use cairn_core::time::{Nanos, TimeRange};

impl Index {
    /// The periods in which a service may have written records that were not read: from its last
    /// one in a file that breaks off, for ever. Other files do not end the period, since they may
    /// hold only some of the service's instances.
    pub fn unread(&self, service: ServiceId) -> impl Iterator<Item = TimeRange> {
        self.unread.iter().filter(move |(of, _)| *of == service).map(|&(_, period)| period)
    }

    pub(super) fn find_unread(&mut self) {
        if self.sources.iter().all(|source| source.is_whole) {
            return;
        }
        let mut last_times = BTreeMap::new();
        for segment in &self.segments {
            for (&number, &time) in segment.streams.iter().zip(&segment.rollups.last_times) {
                let Stream { service, file, .. } = self.streams[number as usize];
                let last = last_times.entry((service, file)).or_insert(time);
                *last = time.max(*last);
            }
        }
        let files_read: BTreeSet<u32> = last_times.keys().map(|&(_, file)| file).collect();
        // A file of which nothing could be read is known only by the service in its name.
        let lost: BTreeSet<ServiceId> = (0..)
            .zip(&self.sources)
            .filter(|(file, source)| !source.is_whole && !files_read.contains(file))
            .filter_map(|(_, source)| self.service(&source.input.service))
            .collect();
        let broken = last_times.into_iter().filter(|((service, file), _)| {
            !self.sources[*file as usize].is_whole || lost.contains(service)
        });
        let period =
            |((service, _), last)| (service, TimeRange { from: Nanos(last), ..TimeRange::ALL });
        self.unread = broken.map(period).collect();
    }
}
