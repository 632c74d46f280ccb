//! The trait of a model, and its implementation for remote servers.

mod redacting;
mod remote;

use async_trait::async_trait;
use serde_json::{Map, Value};

pub use self::redacting::Redacting;
pub use self::remote::offline::read_stream;
pub use self::remote::{Address, Api, Provider, Remote, Route, ServerOptions};
use cairn_context::Window;
use cairn_session::{Call, Usage};

/// Whatever chooses the next step. Dropping the future abandons the request.
#[async_trait]
pub trait Model: Send + Sync {
    async fn reply(&self, window: &Window, progress: &Observer<'_>) -> Result<Reply, ModelError>;
}

pub type Observer<'a> = dyn Fn(Progress) + Send + Sync + 'a;

/// What the operator should see while a reply is awaited.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Progress {
    /// More of the reply's text.
    Text(String),
    /// The request starts over, and the text so far is void. It says why, and after how long.
    Retry(String),
}

/// A whole reply. A call that was received only in part is never in one.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Reply {
    pub text: String,
    /// Ids may be empty or repeat; the loop makes them unique.
    pub calls: Vec<Call>,
    /// Fields that the server wants back with this turn.
    pub opaque: Map<String, Value>,
    /// Absent if the server reported none.
    pub usage: Option<Usage>,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ModelError {
    /// The request was too long. The sizes are in the server's tokens, where it gave them.
    #[error("the request does not fit the model's window")]
    Overflow { window: Option<usize>, request: Option<usize> },
    /// Retries are used up or would not help. The text names the cause and a next step.
    #[error("{0}")]
    Failed(String),
}
