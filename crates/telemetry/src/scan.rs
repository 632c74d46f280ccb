//! Finds bytes of a class, sixteen at a time.
//!
//! The words of a log line are too short to pay for a call to `memchr`, and too many to walk a byte
//! at a time. These searches are inlined, and most end within their first vector.

use std::hash::{BuildHasher, Hasher};
use std::ops::Range;

use foldhash::fast::FixedState;
use wide::u8x16;

const LANES: usize = 16;

/// Sixteen bytes. Each test gives a bit for each of them, the first byte's lowest.
#[derive(Clone, Copy)]
pub struct Lanes(u8x16);

impl Lanes {
    #[inline]
    pub fn is(self, byte: u8) -> u32 {
        self.0.simd_eq(u8x16::splat(byte)).to_bitmask()
    }

    #[inline]
    pub fn within(self, low: u8, high: u8) -> u32 {
        let above = self.0 - u8x16::splat(low);
        above.min(u8x16::splat(high - low)).simd_eq(above).to_bitmask()
    }

    #[inline]
    pub fn digits(self) -> u32 {
        self.within(b'0', b'9')
    }

    /// The bytes, with a `0` for each digit.
    #[inline]
    fn with_zeros(self) -> u128 {
        let value = self.0 - u8x16::splat(b'0');
        let is_digit = value.min(u8x16::splat(9)).simd_eq(value);
        u128::from_ne_bytes((self.0 - (value & is_digit)).to_array())
    }

    #[inline]
    pub fn letters(self) -> u32 {
        Self(self.0 | u8x16::splat(0x20)).within(b'a', b'z')
    }

    #[inline]
    pub fn hex_digits(self) -> u32 {
        self.digits() | Self(self.0 | u8x16::splat(0x20)).within(b'a', b'f')
    }

    /// Spaces, tabs and other control characters.
    #[inline]
    pub fn blanks(self) -> u32 {
        self.within(0, b' ')
    }
}

/// Up to sixteen bytes from `at` on, and how far to shift a test's bits so that `at` comes first.
/// The end of a text is read by stepping back, which needs no copy.
#[inline]
pub fn load(bytes: &[u8], at: usize) -> (Lanes, usize) {
    if let Some(lanes) = bytes[at..].first_chunk() {
        return (Lanes(u8x16::new(*lanes)), 0);
    }
    let lanes = bytes.last_chunk().copied().unwrap_or_else(|| padded(bytes));
    (Lanes(u8x16::new(lanes)), at + LANES - bytes.len())
}

fn padded(bytes: &[u8]) -> [u8; LANES] {
    let mut lanes = [0; LANES];
    lanes[LANES - bytes.len()..].copy_from_slice(bytes);
    lanes
}

/// The position of the first byte that passes `test`, or else the length.
#[inline]
pub fn until(bytes: &[u8], test: impl Fn(Lanes) -> u32) -> usize {
    let mut at = 0;
    while at < bytes.len() {
        let (lanes, shift) = load(bytes, at);
        let hits = (test(lanes) & 0xffff) >> shift;
        if hits != 0 {
            return at + hits.trailing_zeros() as usize;
        }
        at += LANES;
    }
    bytes.len()
}

/// `text` cut before the first byte that passes `test`, which must not lie inside a character.
#[inline]
pub fn split(text: &str, test: impl Fn(Lanes) -> u32) -> (&str, &str) {
    text.split_at_checked(until(text.as_bytes(), test)).unwrap_or((text, ""))
}

/// `text` before and after the first `byte`.
#[inline]
pub fn around(text: &str, byte: u8) -> Option<(&str, &str)> {
    let (before, rest) = split(text, |lanes| lanes.is(byte));
    Some((before, rest.get(1..)?))
}

/// The same for texts that differ only in which digits they have.
#[inline]
pub fn hash_without_digits(bytes: &[u8], seed: u64) -> u64 {
    let mut hasher = FixedState::default().build_hasher();
    let (whole, rest) = bytes.as_chunks();
    whole.iter().for_each(|&lanes| hasher.write_u128(Lanes(u8x16::new(lanes)).with_zeros()));
    hasher.write_u128(load(bytes, bytes.len() - rest.len()).0.with_zeros());
    hasher.write_u64(seed);
    hasher.write_usize(bytes.len());
    hasher.finish()
}

/// Where `part` lies, if it is a slice of `whole`.
pub fn range_of(part: &str, whole: &str) -> Option<Range<usize>> {
    let start = part.as_ptr().addr().checked_sub(whole.as_ptr().addr())?;
    (start + part.len() <= whole.len()).then(|| start..start + part.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_byte_is_found_wherever_it_stands() {
        for len in 0..50 {
            let mut bytes = vec![b'x'; len];
            assert_eq!(until(&bytes, Lanes::blanks), len);
            for at in (0..len).rev() {
                bytes[at] = b' ';
                assert_eq!(until(&bytes, Lanes::blanks), at);
                assert_eq!(until(&bytes, |lanes| !lanes.letters()), at);
            }
        }
    }
}
