//! The bytes of a page: each word of an item becomes a column, as narrow as its values allow.
//!
//! Neighbouring rows share their high bytes, so a log's row takes less than a third of its size.

use bytemuck::Pod;

/// The most words of 32 bits that an item may have.
const MOST_WORDS: usize = 16;

/// Writes the bytes that vary of each word, the first item, and then the columns.
pub fn pack<T: Pod>(items: &[T], packed: &mut Vec<u8>) {
    let (words, width): (&[u32], _) = (bytemuck::cast_slice(items), const { width::<T>() });
    let (first, mut differences) = (&words[..width], [0_u32; MOST_WORDS]);
    for item in words.chunks_exact(width) {
        (0..width).for_each(|n| differences[n] |= item[n] ^ first[n]);
    }
    let sizes = differences.map(|bits| match bits {
        0 => 0_u8,
        1..=0xff => 1,
        0x100..=0xffff => 2,
        _ => 4,
    });
    packed.extend(&sizes[..width]);
    packed.extend(bytemuck::cast_slice::<u32, u8>(first));
    for (n, size) in sizes.into_iter().enumerate().take(width) {
        let start = packed.len();
        packed.resize(start + items.len() * usize::from(size), 0);
        let column = words.chunks_exact(width).map(|item| item[n] ^ first[n]);
        match size {
            0 => {}
            1 => write::<1>(column, &mut packed[start..]),
            2 => write::<2>(column, &mut packed[start..]),
            _ => write::<4>(column, &mut packed[start..]),
        }
    }
}

/// `packed` must be what [`pack`] wrote for so many items.
pub fn unpack<T: Pod>(packed: &[u8], count: usize) -> Vec<T> {
    let width = const { width::<T>() };
    let (sizes, rest) = packed.split_at(width);
    let (first, mut columns) = rest.split_at(size_of::<T>());
    let mut items = vec![bytemuck::pod_read_unaligned::<T>(first); count];
    let words: &mut [u32] = bytemuck::cast_slice_mut(&mut items);
    for (n, &size) in sizes.iter().enumerate() {
        let (column, later) = columns.split_at(count * usize::from(size));
        let words = words.chunks_exact_mut(width).map(|item| &mut item[n]);
        match size {
            0 => {}
            1 => read::<1>(column, words),
            2 => read::<2>(column, words),
            _ => read::<4>(column, words),
        }
        columns = later;
    }
    items
}

const fn width<T>() -> usize {
    assert!(size_of::<T>().is_multiple_of(4) && size_of::<T>() <= 4 * MOST_WORDS);
    size_of::<T>() / 4
}

#[inline]
fn write<const SIZE: usize>(words: impl Iterator<Item = u32>, column: &mut [u8]) {
    for (bytes, word) in column.as_chunks_mut::<SIZE>().0.iter_mut().zip(words) {
        bytes.copy_from_slice(&word.to_le_bytes()[..SIZE]);
    }
}

#[inline]
fn read<'w, const SIZE: usize>(column: &[u8], words: impl Iterator<Item = &'w mut u32>) {
    for (bytes, word) in column.as_chunks::<SIZE>().0.iter().zip(words) {
        let mut difference = [0; 4];
        difference[..SIZE].copy_from_slice(bytes);
        *word ^= u32::from_le_bytes(difference);
    }
}
