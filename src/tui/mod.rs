//! The screen: state in, frames out; keys in, commands out.
//!
//! `app` holds a stack of `views` over one watched session and does no I/O. `run` connects it to
//! the terminal and to the `Host`, which the command line implements.

mod app;
mod display;
mod footer;
mod host;
mod jobs;
mod keys;
mod line;
mod locate;
mod player;
#[cfg(any(test, feature = "internals"))]
pub mod rig;
mod run;
mod sheets;
mod story;
mod target;
mod terminal;
mod theme;
mod views;
mod watch;
mod widgets;

pub use display::{Colors, Display};
pub use host::{Choice, Comparison, Home, Host, Link, Opening, Source};
pub use player::beat;
pub use run::{Beginning, Options, run};
pub use terminal::is_available;
pub use theme::Themes;
