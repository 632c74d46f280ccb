//! Outside programs, run from argument templates.
//!
//! A [`Set`] is one program with the commands that may be run with it. A model chooses a command and
//! values for its typed parameters, and never an argument of its own.

mod parameter;
mod run;
mod set;
mod template;
#[cfg(test)]
mod tests;

pub use parameter::{Kind, Parameter, parse_time};
pub use run::{Captured, Ending, Invocation, withhold};
pub use set::{Declaration, Declarations, Reading, Set, Values};
