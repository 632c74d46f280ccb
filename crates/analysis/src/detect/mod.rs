//! The change detector: one test for each shape of data, shared by the analyzers and the views.
//!
//! | Data | Function | Test |
//! |---|---|---|
//! | Trials that have a property or not | [`proportion`] | Fisher's exact test |
//! | Durations | [`slowdown`] | The same, on the share above each of a ladder of limits |
//! | Times of events | [`burst`], [`spikes`], [`pause`] | A likelihood ratio against a steady rate |
//! | Samples of a metric | [`shift`], [`climb`] | Chebyshev's bound on a robust deviation |
//!
//! Nobody knows the onset beforehand: symptoms start before the alert, and each at its own time.
//! So each test searches for the run that differs most from what came before it.

mod level;
mod proportion;
mod rate;
mod significance;
mod slowdown;
mod timeline;

pub use level::{Point, Shift, climb, shift, values};
pub use proportion::{Episode, Tested, episode, proportion};
pub use rate::{Burst, Pause, Pauses, burst, pause, spikes};
pub use significance::{certainty, clustering, fisher, is_significant};
pub use slowdown::{CallStats, SlowEpisode, is_evenly_slow, slowdown};
pub use timeline::{Coverage, Timeline};
