//! The fast path: a hash of a message that ignores its numbers and ids.
//!
//! Bytes are classified 64 at a time into bit sets, and each word that varies is found with a few
//! bit operations. The text between such words is hashed where it lies, so the
//! cost goes by the number of words that vary, and nothing is copied.

use std::hash::{BuildHasher, Hasher};

use foldhash::fast::FixedState;

use crate::scan;

/// Only this much of a message decides its template.
pub const MAX_MESSAGE_BYTES: usize = 4096;
const BLOCK: usize = 64;

/// Whether a run of letters and digits is a value, unlike the names `ipv4`, `s3` and `ec2`.
pub fn varies(run: &[u8]) -> bool {
    match run.iter().filter(|byte| byte.is_ascii_digit()).count() {
        0 => false,
        1 => !is_name(run),
        _ => true,
    }
}

/// For a run with one digit.
fn is_name(run: &[u8]) -> bool {
    run.first().is_some_and(u8::is_ascii_alphabetic)
        && (run.len() == 3 || !run.iter().all(u8::is_ascii_hexdigit))
}

pub fn hash(message: &[u8], seed: u64) -> u64 {
    let mut hasher = FixedState::with_seed(seed).build_hasher();
    constants(message, |text| hasher.write(text));
    hasher.finish()
}

/// Gives `each` the text before, between and after the runs that [`varies`] picks.
#[inline]
fn constants(message: &[u8], mut each: impl FnMut(&[u8])) {
    let message = &message[..message.len().min(MAX_MESSAGE_BYTES)];
    let (mut at, mut given) = (0, 0);
    while at < message.len() {
        let (digits, alphanumerics) = classify(message, at);
        // A run that may go on is left for the next block, unless it fills this one.
        let width = BLOCK - alphanumerics.leading_ones() as usize % BLOCK;
        let (mut digits, gaps) = (digits & u64::MAX >> (BLOCK - width), !alphanumerics);
        while digits != 0 {
            let from_first = u64::MAX << digits.trailing_zeros();
            let start = at + BLOCK - (gaps & !from_first).leading_zeros() as usize;
            let end = (gaps & from_first).trailing_zeros();
            let later = digits & u64::MAX.unbounded_shl(end);
            let (single, end) = (digits & (digits - 1) == later, at + end as usize);
            digits = later;
            if !(single && is_name(&message[start..end])) {
                each(&message[given..start]);
                given = end;
            }
        }
        at += width;
    }
    each(&message[given..]);
}

/// For the block at `start`, a bit for each digit, and a bit for each letter or digit.
#[inline]
fn classify(message: &[u8], start: usize) -> (u64, u64) {
    let (mut digits, mut letters, mut at) = (0, 0, start);
    while at < message.len().min(start + BLOCK) {
        let (lanes, shift) = scan::load(message, at);
        digits |= u64::from(lanes.digits() >> shift) << (at - start);
        letters |= u64::from(lanes.letters() >> shift) << (at - start);
        at += 16;
    }
    (digits, digits | letters)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), ..Default::default() })]

        #[test]
        fn the_vector_scan_masks_what_a_plain_loop_masks(text in "([a-hZ0-9]{1,40}[ .=é]{1,2}){0,30}x?1?") {
            let runs = text.as_bytes().chunk_by(|a, b| a.is_ascii_alphanumeric() && b.is_ascii_alphanumeric());
            let plain: Vec<u8> = runs.flat_map(|run| if varies(run) { b"0" } else { run }).copied().collect();
            let mut pieces = Vec::new();
            constants(text.as_bytes(), |piece| pieces.push(piece.to_vec()));
            prop_assert_eq!(pieces.join(&b'0'), plain);
        }
    }
}
