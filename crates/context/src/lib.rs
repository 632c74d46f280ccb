//! Pure policy: what the window holds, what is cleared, and what is compacted.

pub mod budget;
pub mod clearing;
pub mod compaction;
pub mod excerpt;
mod marker;
mod reminder;
pub mod render;
mod window;

pub use window::{Message, Part, Window};

#[cfg(test)]
mod tests;
