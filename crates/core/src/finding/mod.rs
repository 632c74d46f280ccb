//! What an analyzer finds: an entity, what is wrong with it, since when, and on what basis.

mod condition;
mod edit;
mod figures;
mod lock;
mod violation;
mod wording;

use serde::{Deserialize, Serialize};

pub use condition::Condition;
pub use edit::{Edit, Tie};
pub use figures::{ErrorText, Measure, MetricShift, Occurrences, Proportion, Slowdown, Step};
pub use lock::{LockHolder, LockWaits};
pub use violation::{Impact, Rule, Setting, Violation};

use crate::entity::Entity;
use crate::time::{Interval, Nanos};

/// It is never changed once made. `Display` gives the problem with its figures, on one line.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub entity: Entity,
    pub problem: Problem,
    pub basis: Basis,
    /// Absent where the evidence has no times.
    pub when: Option<Interval>,
    pub pointers: Pointers,
}

/// What a finding is measured against.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    #[strum(to_string = "differs from its past")]
    Change,
    #[strum(to_string = "differs from its peers")]
    Peer,
    #[strum(to_string = "judged without a baseline")]
    Invariant,
}

/// Where to see one example of a finding, as the tools spell each id.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pointers {
    pub template: Option<String>,
    pub record: Option<String>,
    pub trace: Option<String>,
}

/// What is wrong, with its figures. Text that came from telemetry is already one safe line.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, strum::EnumDiscriminants)]
#[serde(rename_all = "snake_case")]
#[strum_discriminants(name(ProblemKind), derive(PartialOrd, Ord))]
pub enum Problem {
    /// It logs warnings or errors.
    Errors {
        error: ErrorText,
        seen: Occurrences,
    },
    /// Its requests end in a failed span.
    FailedRequests {
        operation: String,
        seen: Occurrences,
        error: Option<ErrorText>,
    },
    /// Calls to it fail although none of its requests does: it is unreachable or too late.
    FailedCalls {
        caller: Entity,
        seen: Occurrences,
        error: Option<ErrorText>,
    },
    /// The errors of a caller are about it.
    NamedInErrors {
        caller: Entity,
        error: ErrorText,
        seen: Occurrences,
    },
    /// Its requests skip a step that they used to take.
    MissingStep {
        operation: String,
        step: Step,
        seen: Occurrences,
    },
    /// It writes a line of no severity that it did not write before.
    NewLine {
        message: String,
        seen: Occurrences,
    },
    /// Time passes between a caller's span and its callee's.
    Delay {
        caller: Entity,
        callee: Entity,
        traced: bool,
        slowdown: Slowdown,
    },
    /// Its requests spend more time outside their calls.
    SelfTime {
        operation: String,
        slowdown: Slowdown,
    },
    /// Its requests take longer from start to end.
    SlowRequests {
        operation: String,
        slowdown: Slowdown,
    },
    /// A duration in one of its log lines is long.
    LoggedDuration {
        line: String,
        slowdown: Slowdown,
        sampled: bool,
    },
    /// Its requests call another service more often.
    Retries {
        callee: Entity,
        calls: u64,
        usual_calls: u64,
        seen: Occurrences,
    },
    /// It stopped writing anything, or one regular line.
    Silence {
        line: Option<String>,
        seconds: f64,
        longest_pause: f64,
    },
    /// One of its metrics left its usual level.
    Metric(MetricShift),
    /// A process of it ended, was killed or was taken out of service.
    Stopped {
        error: ErrorText,
        count: u64,
    },
    /// Somebody changed it: a rollout, a reload, a migration, a rotated secret.
    Changed {
        message: String,
        count: u64,
    },
    /// The workloads on this node are in trouble, and those on other nodes are not.
    SharedNode {
        here: Proportion,
        elsewhere: Proportion,
    },
    Violation(Box<Violation>),
    /// A commit, a rollout or a Helm revision changed a line that the trouble is about.
    Edited(Box<Edit>),
    /// One of its sessions blocks others.
    HoldsLock(Box<LockHolder>),
    WaitsForLock(Box<LockWaits>),
}

impl Finding {
    pub fn kind(&self) -> ProblemKind {
        ProblemKind::from(&self.problem)
    }

    pub fn since(&self) -> Option<Nanos> {
        self.when.map(|when| when.range.from)
    }

    pub fn error(&self) -> Option<&ErrorText> {
        match &self.problem {
            Problem::Errors { error, .. }
            | Problem::NamedInErrors { error, .. }
            | Problem::Stopped { error, .. } => Some(error),
            Problem::FailedRequests { error, .. } | Problem::FailedCalls { error, .. } => {
                error.as_ref()
            }
            _ => None,
        }
    }

    /// The endpoint or span that it is about.
    pub fn operation(&self) -> Option<&str> {
        match &self.problem {
            Problem::FailedRequests { operation, .. }
            | Problem::MissingStep { operation, .. }
            | Problem::SelfTime { operation, .. }
            | Problem::SlowRequests { operation, .. }
            | Problem::LoggedDuration { line: operation, .. } => Some(operation),
            _ => None,
        }
    }

    pub fn error_type(&self) -> Option<&str> {
        self.error()?.error_type.as_deref()
    }

    pub fn violation(&self) -> Option<&Violation> {
        match &self.problem {
            Problem::Violation(violation) => Some(violation),
            _ => None,
        }
    }

    /// A command that would mend it.
    pub fn fix(&self) -> Option<String> {
        match &self.problem {
            Problem::Violation(violation) => violation.fix.clone(),
            Problem::Edited(edit) => edit.undo.clone(),
            Problem::HoldsLock(holder) => holder.fix(),
            _ => None,
        }
    }

    pub fn metric(&self) -> Option<&MetricShift> {
        match &self.problem {
            Problem::Metric(shift) => Some(shift),
            _ => None,
        }
    }

    pub fn slowdown(&self) -> Option<&Slowdown> {
        match &self.problem {
            Problem::Delay { slowdown, .. }
            | Problem::SelfTime { slowdown, .. }
            | Problem::SlowRequests { slowdown, .. }
            | Problem::LoggedDuration { slowdown, .. } => Some(slowdown),
            _ => None,
        }
    }
}
