//! Index and cluster in, views and a diagnosis out.
//!
//! ```text
//! evidence ─> analyzers ─> findings ─> rank ─> diagnosis ─> view::changes
//!                 └── detect ──┘
//! ```
//!
//! `detect` is the one change detector, for the analyzers and the views. `thresholds` holds every
//! number that decides a result. `docs/causes.md` gives the method.

mod analyzers;
mod detect;
pub mod edits;
mod evidence;
pub mod locks;
mod quantile;
mod rank;
mod recheck;
mod thresholds;
pub mod view;

pub use evidence::hosts::{Address, address};
pub use recheck::recheck;
