//! cairn is a terminal agent that helps an on-call engineer find the cause of an incident.
//!
//! The product is the `cairn` binary; `docs/architecture.md` maps the modules.

mod cli;
#[cfg(any(test, feature = "internals"))]
mod fuzz;
mod lab;
mod prompts;
mod report;
mod tui;

pub use cli::main;

/// What the benchmarks and the fuzz targets reach for. It is no API.
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals {
    pub use crate::fuzz::{calls, records, replies, sessions, text, views};
    pub use crate::tui::rig::Rig;
}
