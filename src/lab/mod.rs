//! Experiments on the agent: generated incidents, scored runs, and matched runs that differ in one
//! setting. Everything here judges finished sessions; the command line runs them.

mod case;
mod contrast;
mod evaluation;
mod layout;
mod measure;
mod rule;
mod scorecard;
mod statistics;
mod summary;
mod trial;

pub use case::{Case, Expected, OPEN_QUESTION};
pub use contrast::{Arm, CLEAR_BYTES, Contrast};
pub use evaluation::Evaluation;
pub use scorecard::Scorecard;
pub use summary::in_plain_words;
pub use trial::Trial;
