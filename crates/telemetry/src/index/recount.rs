//! Counts values again, for a period or in more detail than the index has room for.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;

use foldhash::HashMap;

use super::part::Values;
use super::row::Row;
use super::values::{Budget, Found, Occurrences, Slots};
use super::{Entry, Index, Slot, Template};
use crate::mine::Scanner;
use crate::record::{Place, Record, Series, Sink};
use cairn_core::time::TimeRange;

/// Reading files with more records than this would hold up a view for many seconds.
const MOST_RECORDS: usize = 1_000_000;
const VALUE_BYTES: usize = 24 << 20;
const DISTINCT_VALUES: usize = 50_000;

/// The wanted records of one file by line and item, each with the position of its template.
type Wanted<'a> = HashMap<(u32, u32), (usize, Entry<'a>)>;

/// Masks the slots that were counted for some templates.
pub type RecountMask = Box<dyn Fn(&Index, &[&Template], &mut [Vec<Slot>]) + Send + Sync>;

impl Index {
    /// A recount reads the files again, so whoever masks the index's values must mask its too.
    pub fn mask_recounts(&mut self, mask: RecountMask) {
        self.recount_mask = Some(mask);
    }

    /// The values of each template's records in `period`. They are exact if the files can be read
    /// again, and otherwise estimated from the counts over all time.
    pub fn recount(&self, templates: &[&Template], period: TimeRange) -> Vec<Vec<Slot>> {
        let mut slots: Vec<Slots> = templates.iter().map(|_| Slots::default()).collect();
        let (mut read, mut budget) =
            (vec![0; templates.len()], Budget::new(VALUE_BYTES).keeping(DISTINCT_VALUES));
        for (file, wanted) in self.wanted(templates, period) {
            let reader = || {
                let (scanner, records, values) = Default::default();
                Reader { wanted: &wanted, scanner, records, values }
            };
            let merge = |part: Reader<'_, '_>| {
                for (position, &(template, entry)) in part.records.iter().enumerate() {
                    let seen = Occurrences::one(entry.row().time, entry.pointer());
                    let words = self.words[entry.stream().variant as usize].iter();
                    for found in part.values.of(position).chain(words.map(Found::borrowed)) {
                        slots[template].add(&found, &seen, &mut budget);
                    }
                    read[template] += 1;
                }
            };
            // A file that fails leaves records unread, which is handled below.
            let _ = self.sources[file as usize].input.read(&AtomicU64::new(0), reader, merge);
        }
        let finish = |((template, slots), read): ((&&Template, Slots), usize)| {
            let entries = self.entries(template.id);
            if read == entries.within(period).len() {
                return slots.finish();
            }
            template.slots.iter().map(|slot| slot.estimated(&entries, period)).collect()
        };
        let mut counted: Vec<_> = templates.iter().zip(slots).zip(read).map(finish).collect();
        self.recount_mask.iter().for_each(|mask| mask(self, templates, &mut counted));
        counted
    }

    /// The records to read in each file, or none if those files are too large.
    fn wanted(&self, templates: &[&Template], period: TimeRange) -> Vec<(u32, Wanted<'_>)> {
        let entries = || {
            templates.iter().enumerate().flat_map(|(position, template)| {
                self.entries(template.id).within(period).map(move |entry| (position, entry))
            })
        };
        let mut is_wanted = vec![false; self.sources.len()];
        entries().for_each(|(_, entry)| is_wanted[entry.stream().file as usize] = true);
        let is_read = |row: &&Row| is_wanted[self.streams[row.stream as usize].file as usize];
        if templates.is_empty() || self.rows.iter().filter(is_read).nth(MOST_RECORDS).is_some() {
            return Vec::new();
        }
        let mut files = BTreeMap::<u32, Wanted<'_>>::new();
        for (position, entry) in entries() {
            let place = (entry.row().line, entry.row().item);
            files.entry(entry.stream().file).or_default().insert(place, (position, entry));
        }
        files.into_iter().collect()
    }
}

/// Takes the values of the wanted records in one chunk of a file.
struct Reader<'w, 'a> {
    wanted: &'w Wanted<'a>,
    scanner: Scanner,
    records: Vec<(usize, Entry<'a>)>,
    values: Values,
}

impl Sink for Reader<'_, '_> {
    fn record(&mut self, record: &Record<'_>) {
        let found = self.wanted.get(&(record.place.line as u32, record.place.item));
        if let Some(&found) =
            found.filter(|found| found.1.pointer().check == Row::check(record.raw))
        {
            self.records.push(found);
            self.values.add(record, &mut self.scanner);
        }
    }

    fn series(&mut self, _: Series) {}

    /// It was reported when the file was indexed.
    fn problem(&mut self, _: Place, _: &str) {}
}
