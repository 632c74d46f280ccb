//! Outside programs, run from argument templates.

mod run;

pub use run::{Captured, Ending, Invocation, withhold};
