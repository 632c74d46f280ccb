//! What a running investigation and whoever watches it say to each other.

use super::{ClearPolicy, Entry, ResultId};
use cairn_core::facts::Facts;

/// From the operator to the loop.
#[derive(Debug, Clone, PartialEq)]
pub enum Command {
    /// A hint while it runs, or a follow-up question after it stopped.
    Say(String),
    /// Add evidence, which calls for a new verdict.
    Provide(Box<Exhibit>),
    /// Hold before the next step.
    Pause,
    /// Go on: after a pause, an interrupt, a limit or a failure.
    Resume,
    /// Take one step, then hold.
    Step,
    /// Drop the request or the calls in flight, and stop.
    Interrupt,
    Note {
        text: String,
        results: Vec<ResultId>,
    },
    Pin {
        result: ResultId,
        pinned: bool,
    },
    /// Clear a result whatever its size. It still needs a note.
    Clear(ResultId),
    /// Put a cleared result back into the model's window.
    Restore(ResultId),
    Clearing {
        bytes: usize,
        policy: ClearPolicy,
    },
    /// Check the verdict's findings against fresh data.
    Recheck,
    /// The answer to `Activity::Asking`.
    Approve(bool),
}

/// Evidence from the operator, before it has a pointer.
#[derive(Debug, Clone, PartialEq)]
pub struct Exhibit {
    /// Where it comes from, in the form of a call: `file(deploy.diff)`.
    pub label: String,
    pub body: String,
    /// A compressed form to show in place of a long body.
    pub view: Option<String>,
    pub facts: Facts,
}

/// From the loop to whoever watches.
#[derive(Debug, Clone, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "nearly every update is sent once and dropped")]
pub enum Update {
    /// An event that is durable.
    Recorded(Entry),
    /// More of the reply that is being written. A new `Activity` or a `Replied` event ends it.
    Text(String),
    Activity(Activity),
    /// The files are followed: the records that they now hold, or why they could not be read again.
    Followed(Result<u64, String>),
}

/// What the loop is doing now.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Activity {
    /// Reading files, fetching from sources, starting MCP servers.
    Opening,
    Thinking,
    Calling,
    /// A tool that may change something waits for approval. The arguments are whole.
    Asking {
        tool: String,
        arguments: String,
    },
    Paused,
    #[default]
    Idle,
}
