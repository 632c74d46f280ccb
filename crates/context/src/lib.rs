//! Pure policy: what the window holds, what is cleared, and what is compacted.

pub mod budget;
pub mod caching;
pub mod clearing;
pub mod compaction;
mod contents;
pub mod excerpt;
mod marker;
pub mod payback;
mod reminder;
pub mod render;
mod window;

pub use contents::{Contents, Exchange};
pub use window::{Message, Part, Window};

#[cfg(test)]
mod tests;
