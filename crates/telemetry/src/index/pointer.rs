//! The name of a raw record. It carries a hash of the record, so it never names another one.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// Crockford's base 32, which has no letters that look like digits.
const DIGITS: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";
const CHECK_DIGITS: u32 = 5;

/// `f2:1204~k3x9a`, or `f2:7.31~k3x9a` for the 31st record of a line.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Pointer {
    /// From 1.
    pub(super) file: u32,
    pub(super) line: u32,
    pub(super) item: u32,
    pub(super) check: u32,
}

impl fmt::Display for Pointer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "f{}:{}", self.file, self.line)?;
        if self.item > 0 {
            write!(f, ".{}", self.item)?;
        }
        let digit = |place: u32| char::from(DIGITS[(self.check >> (5 * place)) as usize % 32]);
        write!(f, "~{}", (0..CHECK_DIGITS).rev().map(digit).collect::<String>())
    }
}

#[derive(Debug, thiserror::Error)]
#[error("a record's pointer looks like f2:1204~k3x9a; copy it whole from a result")]
pub struct NotAPointer;

impl FromStr for Pointer {
    type Err = NotAPointer;

    fn from_str(text: &str) -> Result<Self, NotAPointer> {
        let parse = || {
            let (file, rest) = text.trim().strip_prefix('f')?.split_once(':')?;
            let (place, check) = rest.split_once('~')?;
            let (line, item) = place.split_once('.').unwrap_or((place, "0"));
            let check = (check.len() == CHECK_DIGITS as usize).then_some(check)?;
            let check = check.bytes().try_fold(0, |sum, byte| {
                Some(sum * 32 + DIGITS.iter().position(|&digit| digit == byte)? as u32)
            })?;
            let (file, line, item) = (file.parse().ok()?, line.parse().ok()?, item.parse().ok()?);
            Some(Self { file, line, item, check })
        };
        parse().ok_or(NotAPointer)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(8), ..Default::default() })]

        #[test]
        fn a_pointer_survives_being_written_and_read(
            file: u32, line: u32, item in prop_oneof![Just(0), any::<u32>()], check in 0..1_u32 << 25,
        ) {
            let pointer = Pointer { file, line, item, check };
            prop_assert_eq!(pointer.to_string().parse().ok(), Some(pointer));
        }
    }

    #[test]
    fn a_part_of_a_pointer_is_none() {
        for text in ["f2:1204", "r7", "f2:1204~k3x9", "f2:x~k3x9a", "f2:1~k3x9!"] {
            assert!(text.parse::<Pointer>().is_err(), "{text}");
        }
    }
}
