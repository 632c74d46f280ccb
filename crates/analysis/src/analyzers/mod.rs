//! The analyzers: pure functions from the evidence to findings. To add one, write its file and
//! name it in [`ANALYZERS`].

mod crashes;
mod delays;
mod failed_spans;
mod lifecycle;
mod log_errors;
mod logged_durations;
mod metrics;
mod missing_steps;
mod named_in_errors;
mod observation;
mod request_time;
mod retries;
mod shared_node;
mod silence;
mod state;

pub use logged_durations::logged_millis;
pub use metrics::{Series, classify, measures_harm};
pub use missing_steps::takes_step;
pub use observation::{Claim, Observation, Role};

use crate::evidence::Evidence;
use crate::thresholds::NEGLIGIBLE;

/// It also sees what the analyzers before it found.
type Analyzer = for<'a> fn(&Evidence<'a>, &[Observation<'a>]) -> Vec<Observation<'a>>;

const ANALYZERS: &[Analyzer] = &[
    state::analyze,
    lifecycle::analyze,
    crashes::analyze,
    log_errors::analyze,
    failed_spans::analyze,
    missing_steps::analyze,
    request_time::analyze,
    logged_durations::analyze,
    retries::analyze,
    silence::analyze,
    metrics::analyze,
    delays::analyze,
    named_in_errors::analyze,
    shared_node::analyze,
];

/// The ranking weighs findings in pairs, so only the worst this many of each analyzer are kept.
const MOST_FINDINGS: usize = 100;

pub fn observe<'a>(evidence: &Evidence<'a>) -> Vec<Observation<'a>> {
    let mut all = Vec::new();
    for analyze in ANALYZERS {
        let mut found = analyze(evidence, &all);
        // A deploy long ago is nothing by itself, but may turn out to have started a leak.
        found.retain(|one| one.severity() >= NEGLIGIBLE || one.role == Role::Trigger);
        found.sort_by(|a, b| b.severity().total_cmp(&a.severity()));
        all.extend(found.into_iter().take(MOST_FINDINGS));
    }
    all
}
