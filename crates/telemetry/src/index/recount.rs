//! Counts values again, for a period or in more detail than the index has room for.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;

use foldhash::HashMap;

use super::budget::Budget;
use super::part::Values;
use super::row::{Row, Stream};
use super::values::{Found, Occurrences, Slots};
use super::{Index, Pointer, Slot, Template};
use crate::mine::Scanner;
use crate::record::{Place, Record, Series, Sink};
use cairn_core::time::TimeRange;

/// Reading files with more records than this would hold up a view for many seconds.
const MOST_RECORDS: usize = 1_000_000;
const VALUE_BYTES: usize = 24 << 20;
const DISTINCT_VALUES: usize = 50_000;

/// The wanted records of one file, by line and item.
type Wanted = HashMap<(u32, u32), Sought>;

#[derive(Clone, Copy)]
struct Sought {
    time: i64,
    check: u32,
    variant: u32,
    /// Among the templates that are counted.
    template: u32,
}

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
            let file_number = self.sources[file as usize].input.number.unwrap_or(file) + 1;
            let merge = |part: Reader<'_>| {
                for (position, &((line, item), sought)) in part.records.iter().enumerate() {
                    let pointer = Pointer { file: file_number, line, item, check: sought.check };
                    let (seen, template) =
                        (Occurrences::one(sought.time, pointer), sought.template as usize);
                    let words = self.words[sought.variant as usize].iter();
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
    fn wanted(&self, templates: &[&Template], period: TimeRange) -> Vec<(u32, Wanted)> {
        let (mut files, mut records) = (BTreeMap::<u32, Wanted>::new(), 0);
        for (template, position) in templates.iter().zip(0..) {
            for entry in self.entries(template.id).within(period) {
                let (&Stream { file, variant, .. }, row) = (entry.stream(), entry.row());
                let wanted = files.entry(file).or_insert_with(|| {
                    records += self.sources[file as usize].records;
                    Wanted::default()
                });
                if records > MOST_RECORDS {
                    return Vec::new();
                }
                let (time, check) = (row.time, row.bits & Row::CHECK);
                wanted.insert(
                    (row.line, row.item),
                    Sought { time, check, variant, template: position },
                );
            }
        }
        files.into_iter().collect()
    }
}

/// Takes the values of the wanted records in one chunk of a file.
struct Reader<'w> {
    wanted: &'w Wanted,
    scanner: Scanner,
    records: Vec<((u32, u32), Sought)>,
    values: Values,
}

impl Sink for Reader<'_> {
    fn record(&mut self, record: &Record<'_>) {
        let place = (record.place.line as u32, record.place.item);
        let found = self.wanted.get(&place).filter(|found| found.check == Row::check(record.raw));
        if let Some(&found) = found {
            self.records.push((place, found));
            self.values.add(record, &mut self.scanner);
        }
    }

    fn series(&mut self, _: Series) {}

    /// It was reported when the file was indexed.
    fn problem(&mut self, _: Place, _: &str) {}
}
