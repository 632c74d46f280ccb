//! What must hold for any bytes, one function for each kind of outside input.
//!
//! `scripts/fuzz` drives these with coverage guidance. `tests` drives them in every test run, with
//! the seeds and seeded mutations of them. A seed that once broke one stays among the seeds.
#![allow(clippy::unwrap_used, reason = "a panic is how a check fails")]

mod calls;
mod files;
mod replies;
mod sessions;
#[cfg(test)]
mod tests;
mod words;

use std::path::{Path, PathBuf};

pub use calls::calls;
pub use files::{records, views};
pub use replies::replies;
pub use sessions::sessions;
pub use words::text;

fn seeds(kind: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/seeds").join(kind)
}

/// Nothing in `text` can steer a terminal.
#[track_caller]
fn assert_plain(text: &str) {
    assert_eq!(cairn_core::text::sanitize(text), text);
}
