//! A session is an append-only list of typed events: their vocabulary, the fold from events to
//! state, and the store that makes them durable.

mod event;
mod fold;
mod id;
mod protocol;
mod settings;
mod state;
mod store;
mod validation;
mod verdict;

pub use event::*;
pub use id::*;
pub use protocol::*;
pub use settings::*;
pub use state::*;
pub use store::*;
pub use verdict::*;
