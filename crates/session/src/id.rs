//! The names of results and notes, as the model and the operator write them.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// Text that is not the kind of pointer that was asked for.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not a pointer like {letter}7")]
pub struct BadPointer {
    text: String,
    letter: char,
}

macro_rules! pointer {
    ($(#[$doc:meta])* $name:ident, $letter:literal) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(into = "String", try_from = "String")]
        pub struct $name(pub u32);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&format!("{}{}", $letter, self.0))
            }
        }

        impl FromStr for $name {
            type Err = BadPointer;

            /// Models copy the brackets of `[r7]` as often as not, so those are allowed.
            fn from_str(text: &str) -> Result<Self, BadPointer> {
                let bare = text.trim().trim_matches(['[', ']']).to_ascii_lowercase();
                let number = bare.strip_prefix($letter).and_then(|digits| digits.parse().ok());
                number.map(Self).ok_or_else(|| BadPointer { text: cairn_core::text::one_line(text, 40), letter: $letter })
            }
        }

        impl TryFrom<String> for $name {
            type Error = BadPointer;

            fn try_from(text: String) -> Result<Self, BadPointer> {
                text.parse()
            }
        }

        impl From<$name> for String {
            fn from(id: $name) -> Self {
                id.to_string()
            }
        }
    };
}

pointer!(
    /// The pointer of a result: `r1`, `r2`, …
    ResultId, 'r'
);
pointer!(
    /// The pointer of a note: `n1`, `n2`, …
    NoteId, 'n'
);

impl ResultId {
    /// The overview and diagnosis that a model is given before its first step.
    pub const OPENING: Self = Self(0);
}
