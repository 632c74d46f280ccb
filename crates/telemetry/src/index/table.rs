//! An array that may be larger than memory: written once, in pages, and then only read.

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use bytemuck::Pod;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::cache::Store;

/// A look at one item reads this much.
const PAGE_BYTES: usize = 8 << 10;
/// Pages are written this many at a time.
const BATCH_PAGES: usize = 32;
/// The pages of one table that stay in memory after they were read.
const RECENT_PAGES: usize = 2048;

type Items<T> = Arc<Vec<T>>;
/// A page that was read, and its number.
type Recent<T> = Mutex<Option<(usize, Items<T>)>>;

/// Its items consist of up to 32 words of 32 bits.
pub struct Table<T> {
    len: usize,
    pages: Vec<Page<T>>,
    store: Arc<Store>,
    recent: Vec<Recent<T>>,
}

enum Page<T> {
    Memory(Items<T>),
    Stored(Location),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Location {
    offset: u64,
    words: u32,
    checksum: u64,
}

/// Where the pages of a table lie in its store.
#[derive(Serialize, Deserialize)]
pub struct Layout {
    len: usize,
    pages: Vec<Location>,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self::new(0, Vec::new(), Arc::default())
    }
}

impl<T> Table<T> {
    pub const PAGE: usize = PAGE_BYTES / size_of::<T>();

    fn new(len: usize, pages: Vec<Page<T>>, store: Arc<Store>) -> Self {
        let recent = (0..pages.len().min(RECENT_PAGES)).map(|_| Mutex::default()).collect();
        Self { len, pages, store, recent }
    }

    pub fn len(&self) -> usize {
        self.len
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
}

impl<T: Pod> Table<T> {
    /// Nothing unless every page has its checksum.
    pub fn open(store: &Arc<Store>, Layout { len, pages }: Layout) -> Option<Self> {
        let are_sound = |pages: &[Location]| {
            let mut words = Vec::new();
            pages.iter().all(|page| page.read(store, &mut words))
        };
        let is_sound = pages.par_chunks(RECENT_PAGES).all(are_sound);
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

    pub fn range(&self, positions: Range<usize>) -> Cursor<'_, T> {
        Cursor { table: self, positions, page: None }
    }

    /// Every item. Unlike [`Self::range`] it keeps no page that it has passed.
    pub fn scan(&self) -> impl Iterator<Item = T> + use<'_, T> {
        (0..self.pages.len()).flat_map(|number| Arc::unwrap_or_clone(self.load(number)))
    }

    /// The first of `positions` whose item fails `test`. Those that pass come first.
    pub fn partition_point(&self, positions: Range<usize>, test: impl Fn(&T) -> bool) -> usize {
        let Range { mut start, mut end } = positions;
        while start < end {
            let (middle, page) = (start.midpoint(end), start / Self::PAGE);
            if page == (end - 1) / Self::PAGE {
                let first = page * Self::PAGE;
                return start + self.page(page)[start - first..end - first].partition_point(test);
            }
            if test(&self.get(middle)) { start = middle + 1 } else { end = middle }
        }
        start
    }

    fn page(&self, number: usize) -> Items<T> {
        if let Page::Memory(items) = &self.pages[number] {
            return items.clone();
        }
        let recent = &self.recent[number % self.recent.len()];
        match &mut *recent.lock().unwrap_or_else(PoisonError::into_inner) {
            Some((known, items)) if *known == number => items.clone(),
            other => other.insert((number, self.load(number))).1.clone(),
        }
    }

    /// A page that has been damaged since the table was opened reads as zeros, and marks the store.
    fn load(&self, number: usize) -> Items<T> {
        let (count, mut words) = (Self::PAGE.min(self.len - number * Self::PAGE), Vec::new());
        match &self.pages[number] {
            Page::Memory(items) => items.clone(),
            Page::Stored(page) if page.read(&self.store, &mut words) => {
                unpack(&words, count).into()
            }
            Page::Stored(_) => {
                self.store.note_damage();
                vec![T::zeroed(); count].into()
            }
        }
    }
}

impl Location {
    /// Whether the words are those that were written.
    fn read(&self, store: &Store, words: &mut Vec<u32>) -> bool {
        words.resize(self.words as usize, 0);
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(words);
        store.read(self.offset, bytes).is_ok() && xxh3_64(bytes) == self.checksum
    }
}

/// Writes a bit for each word of an item that varies within the page, the first item, and the
/// varying words of each. A log's row is less than half its size that way.
fn pack<T: Pod>(items: &[T], packed: &mut Vec<u32>) {
    let (words, width): (&[u32], _) = (bytemuck::cast_slice(items), size_of::<T>() / 4);
    let (first, mut differences) = (&words[..width], [0; 32]);
    for item in words.chunks_exact(width) {
        (0..width).for_each(|n| differences[n] |= item[n] ^ first[n]);
    }
    let varying = (0..width).filter(|&n| differences[n] != 0);
    packed.push(varying.clone().map(|n| 1 << n).sum());
    packed.extend(first);
    for n in varying {
        packed.extend(words.chunks_exact(width).map(|item| item[n]));
    }
}

fn unpack<T: Pod>(packed: &[u32], count: usize) -> Vec<T> {
    let width = size_of::<T>() / 4;
    let (first, columns) = packed[1..].split_at(width);
    let mut items = vec![bytemuck::pod_read_unaligned::<T>(bytemuck::cast_slice(first)); count];
    let words: &mut [u32] = bytemuck::cast_slice_mut(&mut items);
    let varying = (0..width).filter(|n| packed[0] >> n & 1 == 1);
    for (n, column) in varying.zip(columns.chunks_exact(count)) {
        words.chunks_exact_mut(width).zip(column).for_each(|(item, &word)| item[n] = word);
    }
    items
}

/// Some items of a table, each with its position.
#[derive(Clone)]
pub struct Cursor<'a, T> {
    table: &'a Table<T>,
    pub positions: Range<usize>,
    page: Option<(usize, Items<T>)>,
}

impl<T: Pod> Cursor<'_, T> {
    #[inline]
    fn at(&mut self, position: usize) -> (usize, T) {
        let number = position / Table::<T>::PAGE;
        let items = match &mut self.page {
            Some((known, items)) if *known == number => items,
            other => &mut other.insert((number, self.table.page(number))).1,
        };
        (position, items[position % Table::<T>::PAGE])
    }
}

impl<T: Pod> Iterator for Cursor<'_, T> {
    type Item = (usize, T);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.positions.next().map(|position| self.at(position))
    }

    #[inline]
    fn nth(&mut self, n: usize) -> Option<Self::Item> {
        self.positions.nth(n).map(|position| self.at(position))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.positions.size_hint()
    }
}

impl<T: Pod> DoubleEndedIterator for Cursor<'_, T> {
    fn next_back(&mut self) -> Option<Self::Item> {
        self.positions.next_back().map(|position| self.at(position))
    }
}

impl<T: Pod> ExactSizeIterator for Cursor<'_, T> {}

pub struct Writer<T> {
    store: Arc<Store>,
    len: usize,
    pages: Vec<Page<T>>,
    pending: Vec<T>,
    packed: Vec<u32>,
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
            let (offset, words) = (4 * start as u64, &self.packed[start..]);
            let checksum = xxh3_64(bytemuck::cast_slice(words));
            Location { offset, words: words.len() as u32, checksum }
        };
        let pages: Vec<_> = self.pending.chunks(Table::<T>::PAGE).map(locate).collect();
        let Ok(start) = self.store.append(bytemuck::cast_slice(&self.packed)) else { return false };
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
        let items: Vec<[u32; 4]> = (0..40_001).map(|n| [7, n, n / 3_000, 0]).collect();
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::new(folder.path().to_owned(), 1);
        for store in [cache.scratch(0), cache.scratch(300_000), Store::read_only().into()] {
            let mut writer = Writer::new(store);
            items.iter().for_each(|&item| writer.push(item));
            let table = writer.finish();
            assert!(table.scan().eq(items.iter().copied()));
            assert!(table.range(500..39_000).rev().all(|(at, item)| item == items[at]));
            assert_eq!(table.partition_point(10..40_001, |item| item[1] < 33_333), 33_333);
            assert!(!table.is_damaged());
        }
    }
}
