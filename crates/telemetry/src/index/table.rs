//! An array that may be larger than memory: written once, in pages, and then only read.

use std::any::Any;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use bytemuck::Pod;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::packing::{pack, unpack};
use crate::cache::Store;

/// A look at one item reads this much.
const PAGE_BYTES: usize = 16 << 10;
/// Pages are written this many at a time.
const BATCH_PAGES: usize = 16;
/// The pages that stay in memory after they were read: all of one segment, in either order.
const RECENT_PAGES: usize = 1024;

pub type Items<T> = Arc<Vec<T>>;
/// A page that was read, and its number among those of all tables.
type Recent = Mutex<Option<(usize, Arc<dyn Any + Send + Sync>)>>;

/// All tables share it, so that its memory does not grow with their number.
static RECENT: [Recent; RECENT_PAGES] = [const { Mutex::new(None) }; RECENT_PAGES];

pub struct Table<T> {
    len: usize,
    pages: Vec<Page<T>>,
    store: Arc<Store>,
    /// The number of its first page among those of all tables.
    first_page: usize,
}

enum Page<T> {
    Memory(Items<T>),
    Stored(Location),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Location {
    offset: u64,
    bytes: u32,
    checksum: u64,
}

/// Where the pages of a table lie in its store.
#[derive(Serialize, Deserialize)]
pub struct Layout {
    len: usize,
    pages: Vec<Location>,
}

impl<T> Table<T> {
    pub const PAGE: usize = PAGE_BYTES / size_of::<T>();

    fn new(len: usize, pages: Vec<Page<T>>, store: Arc<Store>) -> Self {
        static PAGES: AtomicUsize = AtomicUsize::new(0);
        Self { len, first_page: PAGES.fetch_add(pages.len(), Relaxed), pages, store }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn is_damaged(&self) -> bool {
        self.store.is_damaged()
    }

    /// Nothing unless every page is in the store.
    pub fn layout(&self) -> Option<Layout> {
        let location = |page: &Page<T>| match page {
            Page::Memory(_) => None,
            Page::Stored(location) => Some(*location),
        };
        Some(Layout {
            len: self.len,
            pages: self.pages.iter().map(location).collect::<Option<_>>()?,
        })
    }

    /// The number of each page that holds some of `positions`, and where in it they lie.
    fn pages_of(positions: Range<usize>) -> impl Iterator<Item = (usize, Range<usize>)> {
        let Range { start, end } = positions;
        let numbers = if start < end { start / Self::PAGE..end.div_ceil(Self::PAGE) } else { 0..0 };
        numbers.map(move |number| {
            let first = number * Self::PAGE;
            (number, start.saturating_sub(first)..Self::PAGE.min(end - first))
        })
    }
}

impl<T: Pod + Send + Sync> Table<T> {
    /// Nothing unless every page has its checksum.
    pub fn open(store: &Arc<Store>, Layout { len, pages }: Layout) -> Option<Self> {
        let mut bytes = Vec::new();
        let is_sound = pages.iter().all(|page| page.read(store, &mut bytes));
        is_sound
            .then(|| Self::new(len, pages.into_iter().map(Page::Stored).collect(), store.clone()))
    }

    #[inline]
    pub fn get(&self, position: usize) -> T {
        match &self.pages[position / Self::PAGE] {
            Page::Memory(items) => items[position % Self::PAGE],
            Page::Stored(_) => self.page(position / Self::PAGE)[position % Self::PAGE],
        }
    }

    /// A few items, whose pages are likely to be read again.
    pub fn range(&self, positions: Range<usize>) -> impl Iterator<Item = T> + use<'_, T> {
        Self::pages_of(positions).flat_map(|(number, within)| items(self.page(number), within))
    }

    /// Many items. Unlike [`Self::range`] it keeps no page that it has passed.
    pub fn scan(&self, positions: Range<usize>) -> impl Iterator<Item = T> + use<'_, T> {
        Self::pages_of(positions).flat_map(|(number, within)| items(self.load(number), within))
    }

    /// The first of `positions` whose item fails `test`. Those that pass come first.
    pub fn partition_point(&self, positions: Range<usize>, test: impl Fn(&T) -> bool) -> usize {
        let Range { mut start, mut end } = positions;
        while start < end {
            let number = start.midpoint(end) / Self::PAGE;
            let (page, first) = (self.page(number), number * Self::PAGE);
            let (from, to) = (start.max(first), end.min(first + Self::PAGE));
            match from + page[from - first..to - first].partition_point(&test) {
                found if found == to => start = to,
                found if found == from => end = from,
                found => return found,
            }
        }
        start
    }

    /// Numbers that change whenever the items at `positions` do.
    pub fn checksums(&self, positions: Range<usize>) -> impl Iterator<Item = u64> + use<'_, T> {
        Self::pages_of(positions).map(|(number, within)| match &self.pages[number] {
            Page::Stored(page) if !self.store.is_scratch() => {
                page.checksum ^ (within.start << 16 | within.end) as u64
            }
            // Which pages of scratch stay in memory is a matter of chance.
            _ => xxh3_64(bytemuck::cast_slice(&self.page(number)[within])),
        })
    }

    pub fn page(&self, number: usize) -> Items<T> {
        if let Page::Memory(items) = &self.pages[number] {
            return items.clone();
        }
        let id = self.first_page + number;
        let mut recent = RECENT[id % RECENT_PAGES].lock().unwrap_or_else(PoisonError::into_inner);
        let known = recent.as_ref().filter(|(known, _)| *known == id);
        known.and_then(|(_, items)| items.clone().downcast().ok()).unwrap_or_else(|| {
            let items = self.load(number);
            *recent = Some((id, items.clone()));
            items
        })
    }

    /// A page that has been damaged since the table was opened reads as zeros, and marks the store.
    fn load(&self, number: usize) -> Items<T> {
        let (count, mut bytes) = (Self::PAGE.min(self.len - number * Self::PAGE), Vec::new());
        match &self.pages[number] {
            Page::Memory(items) => items.clone(),
            Page::Stored(page) if page.read(&self.store, &mut bytes) => {
                unpack(&bytes, count).into()
            }
            Page::Stored(_) => {
                self.store.note_damage();
                vec![T::zeroed(); count].into()
            }
        }
    }
}

fn items<T: Pod>(page: Items<T>, within: Range<usize>) -> impl Iterator<Item = T> {
    within.map(move |position| page[position])
}

impl Location {
    /// Whether the bytes are those that were written.
    fn read(&self, store: &Store, bytes: &mut Vec<u8>) -> bool {
        bytes.resize(self.bytes as usize, 0);
        store.read(self.offset, bytes).is_ok() && xxh3_64(bytes) == self.checksum
    }
}

pub struct Writer<T> {
    store: Arc<Store>,
    len: usize,
    pages: Vec<Page<T>>,
    pending: Vec<T>,
    packed: Vec<u8>,
}

impl<T: Pod> Writer<T> {
    pub fn new(store: Arc<Store>) -> Self {
        Self { store, len: 0, pages: Vec::new(), pending: Vec::new(), packed: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn push(&mut self, item: T) {
        self.pending.push(item);
        self.len += 1;
        if self.pending.len() == BATCH_PAGES * Table::<T>::PAGE {
            self.flush();
        }
    }

    pub fn finish(mut self) -> Table<T> {
        self.flush();
        self.pages.shrink_to_fit();
        Table::new(self.len, self.pages, self.store)
    }

    /// What the disk does not take stays in memory.
    fn flush(&mut self) {
        if self.store.holds_in_memory(size_of_val(&*self.pending)) || !self.write() {
            let pages = self.pending.chunks(Table::<T>::PAGE);
            self.pages.extend(pages.map(|items| Page::Memory(items.to_vec().into())));
        }
        self.pending.clear();
    }

    fn write(&mut self) -> bool {
        self.packed.clear();
        let locate = |items: &[T]| {
            let start = self.packed.len();
            pack(items, &mut self.packed);
            let bytes = &self.packed[start..];
            Location { offset: start as u64, bytes: bytes.len() as u32, checksum: xxh3_64(bytes) }
        };
        let pages: Vec<_> = self.pending.chunks(Table::<T>::PAGE).map(locate).collect();
        let Ok(start) = self.store.append(&self.packed) else { return false };
        let placed =
            |page: Location| Page::Stored(Location { offset: start + page.offset, ..page });
        self.pages.extend(pages.into_iter().map(placed));
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cache::Cache;

    #[test]
    fn items_read_the_same_from_memory_from_disk_and_where_the_disk_refuses_them() {
        let items: Vec<[u32; 4]> = (0..40_001).map(|n| [7, n, n / 3_000, n << 13]).collect();
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::new(folder.path().to_owned(), 1);
        for store in [cache.scratch(0), cache.scratch(530_000), Store::read_only().into()] {
            let mut writer = Writer::new(store);
            items.iter().for_each(|&item| writer.push(item));
            let table = writer.finish();
            assert!(table.scan(0..table.len()).eq(items.iter().copied()));
            assert!(table.range(500..39_000).eq(items[500..39_000].iter().copied()));
            assert_eq!(table.partition_point(10..40_001, |item| item[1] < 33_333), 33_333);
            assert!(!table.is_damaged());
        }
    }
}
