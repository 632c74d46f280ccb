//! Sorts any number of rows in bounded memory: in runs, which are then merged.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::sync::Arc;

use rayon::slice::ParallelSliceMut;

use super::row::Row;
use super::table::{Table, Writer};
use crate::cache::{Cache, Store};

/// 16 MiB of rows.
const RUN_ROWS: usize = 1 << 18;
const BATCH_ROWS: usize = 1 << 14;

pub type SortKey = (u128, u64);

pub struct Sorter<K> {
    key: K,
    store: Arc<Store>,
    runs: Vec<Table<Row>>,
    pending: Vec<Row>,
}

impl<K: Fn(&Row) -> SortKey + Sync> Sorter<K> {
    pub fn new(cache: &Cache, key: K) -> Self {
        let store = cache.scratch(RUN_ROWS * size_of::<Row>());
        Self { key, store, runs: Vec::new(), pending: Vec::new() }
    }

    #[inline]
    pub fn push(&mut self, row: Row) {
        self.pending.push(row);
        if self.pending.len() == RUN_ROWS {
            self.end_run();
        }
    }

    fn end_run(&mut self) {
        let keyed = |(row, position): (&Row, u32)| {
            let (high, low) = (self.key)(row);
            (high, low, position)
        };
        let mut order: Vec<_> = self.pending.iter().zip(0..).map(keyed).collect();
        order.par_sort_unstable();
        let mut run = Writer::new(self.store.clone());
        order.into_iter().for_each(|(.., position)| run.push(self.pending[position as usize]));
        self.runs.push(run.finish());
        self.pending.clear();
    }

    /// Gives `take` all rows in order, a batch at a time, while the next is merged on another core.
    /// Rows with equal keys keep their order. The result is whether all could be read back.
    pub fn drain(mut self, mut take: impl FnMut(&[Row]) + Send) -> bool {
        self.end_run();
        self.pending = Vec::new();
        let key = &self.key;
        let start = |run| {
            let mut rows = Table::scan(run);
            Some((rows.next()?, rows))
        };
        let mut runs: Vec<_> = self.runs.iter().filter_map(start).collect();
        let mut heads: BinaryHeap<_> =
            runs.iter().enumerate().map(|(run, (row, _))| Reverse((key(row), run))).collect();
        let mut merge = |batch: &mut Vec<Row>| {
            batch.clear();
            while batch.len() < BATCH_ROWS
                && let Some(mut least) = heads.peek_mut()
            {
                let (head, rest) = &mut runs[least.0.1];
                batch.push(*head);
                match rest.next() {
                    Some(row) => (*head, least.0.0) = (row, key(&row)),
                    None => _ = PeekMut::pop(least),
                }
            }
        };
        let (mut batch, mut next) = (Vec::new(), Vec::new());
        merge(&mut batch);
        while !batch.is_empty() {
            rayon::join(|| take(&batch), || merge(&mut next));
            std::mem::swap(&mut batch, &mut next);
        }
        !self.store.is_damaged()
    }
}

#[cfg(test)]
mod tests {
    use bytemuck::Zeroable;

    use super::*;

    #[test]
    fn rows_of_several_runs_come_in_order_and_equal_ones_as_they_were_pushed() {
        let mut sorter = Sorter::new(&Cache::default(), |row: &Row| (0, row.extent));
        let count = 2 * RUN_ROWS as u32 + 5;
        for line in 0..count {
            sorter.push(Row { extent: u64::from(line) * 7_919 % 1_000, line, ..Row::zeroed() });
        }
        let mut sorted = Vec::new();
        assert!(sorter.drain(|rows| sorted.extend(rows.iter().map(|row| (row.extent, row.line)))));
        assert!(sorted.len() == count as usize && sorted.is_sorted_by(|a, b| a < b));
    }
}
