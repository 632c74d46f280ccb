//! What the screen needs from outside. Every call may be slow, and none is made while drawing.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use jiff::Timestamp;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};

use cairn_session::{Command, Entry, ToolResult, Update};
use cairn_tools::Output;
use cairn_tools::telemetry::{Query, TelemetryTools};

#[async_trait]
pub trait Host: Send + Sync {
    async fn home(&self) -> Result<Home>;

    /// The alerts that fire now. Separate from `home`, which must not wait for the network.
    async fn alerts(&self) -> Result<Vec<Choice>>;

    async fn open(&self, opening: Opening) -> Result<Link>;

    /// The whole body of a result.
    async fn body(&self, session: &str, result: Arc<ToolResult>) -> Result<String>;

    /// Runs a telemetry tool for the operator. The session does not record the call.
    async fn query(&self, session: &str, query: Query) -> Result<Output>;

    /// The session's telemetry tools. Those of a replay are opened at the first call.
    async fn telemetry(&self, session: &str) -> Result<Arc<dyn TelemetryTools>>;
}

/// What the start screen offers.
#[derive(Debug, Clone, Default)]
pub struct Home {
    /// The files and sources that a new investigation would read.
    pub telemetry: Vec<String>,
    pub model: String,
    pub sessions: Vec<Choice>,
    pub demos: Vec<Choice>,
}

/// A row of the start screen.
#[derive(Debug, Clone, PartialEq)]
pub struct Choice {
    pub name: String,
    pub about: String,
    pub status: String,
    pub opening: Opening,
}

/// How to open a session.
#[derive(Debug, Clone, PartialEq)]
pub enum Opening {
    Ask {
        question: String,
        service: Option<String>,
        at: Option<Timestamp>,
    },
    Demo(String),
    Resume(String),
    Replay(String),
    /// A new session that shares the first `steps` steps, and goes on with other settings.
    Fork {
        session: String,
        steps: u32,
        clear_bytes: Option<usize>,
        model: Option<String>,
    },
}

/// An open session.
#[derive(Debug)]
pub struct Link {
    pub session: String,
    /// A live session starts with the entries recorded so far. A recording gets here what another
    /// process adds to it.
    pub updates: UnboundedReceiver<Update>,
    pub source: Source,
}

#[derive(Debug)]
pub enum Source {
    /// The loop ends when the sender is dropped.
    Live(UnboundedSender<Command>),
    Recording {
        entries: Vec<Entry>,
        /// Another process runs the session now, so the replay starts at its end.
        running: bool,
        comparison: Option<Comparison>,
    },
}

/// The run with clearing off, to play beside the one with clearing on.
#[derive(Debug)]
pub struct Comparison {
    pub entries: Vec<Entry>,
    /// The outcome in plain words.
    pub summary: String,
    pub scorecard: String,
    /// How many times faster than usual the two start to play.
    pub speed: f64,
}
