//! What a model may call: host tools, telemetry tools, skills and MCP tools.

pub mod commands;
pub mod exhibit;
pub mod host;
pub mod live;
mod masking;
pub mod mcp;
pub mod schema;
pub mod skills;
pub mod telemetry;
mod toolbox;

use async_trait::async_trait;

use cairn_core::facts::{Facts, Inventory};
use cairn_session::{Origin, ToolSpec};

pub use toolbox::Toolbox;

/// A family of tools that look at something outside the session.
#[async_trait]
pub trait Toolset: Send + Sync {
    /// Its part of the fixed tool list.
    fn specs(&self) -> Vec<ToolSpec>;

    /// Runs one of the tools in `specs`. Dropping the future abandons the call.
    async fn call(&self, name: &str, arguments: &str) -> Result<Output, ToolError>;

    /// What it can see, and what it cannot.
    fn inventory(&self) -> Inventory {
        Inventory::default()
    }

    fn effect(&self, _name: &str, _arguments: &str) -> Effect {
        Effect::ReadOnly
    }

    /// Ends child processes and connections.
    async fn close(&self) {}
}

/// What a call may do to the world.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    ReadOnly,
    /// Not known to be read-only, and allowed by the configuration. Its result is never reused.
    Allowed,
    NeedsApproval,
}

/// What a tool gave. A source that failed is an output too, with a gap among its facts.
#[derive(Debug, Clone, PartialEq)]
pub struct Output {
    pub origin: Origin,
    /// The full result, which is stored.
    pub body: String,
    /// A compressed form to show in place of a long body.
    pub view: Option<String>,
    pub facts: Facts,
}

/// The call was wrong. The text goes back to the model, and says how to mend it.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ToolError(pub String);
