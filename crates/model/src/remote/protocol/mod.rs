//! The wire protocols. Each turns a prompt into a request, and the events of a stream into a draft.
//!
//! Events are read as plain JSON values, because servers differ in which fields they leave out, set
//! to null or give another type.

mod chat;
mod messages;
mod responses;

use serde::Deserialize;
use serde_json::{Value, json};

use super::dialect::{CacheMark, Dialect};
use super::draft::Draft;
use super::fault::Fault;
use super::prompt::{Prompt, Text};
use cairn_session::Usage;

pub trait Protocol: Sync {
    /// The name in its provider's documentation.
    fn title(&self) -> &'static str;

    /// What follows the base URL.
    fn path(&self) -> &'static str;

    /// Headers that every request needs.
    fn headers(&self) -> &'static [(&'static str, &'static str)] {
        &[]
    }

    /// The body of a request, but for `model` and `stream`.
    fn request(&self, prompt: &Prompt<'_>, dialect: Dialect) -> Value;

    /// Adds one event, or a whole reply that was not streamed.
    fn absorb(&self, draft: &mut Draft, event: &Value) -> Result<(), Fault>;
}

/// A protocol by the name that the configuration gives it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Api {
    Chat,
    Responses,
    Messages,
}

impl Api {
    pub(super) const ALL: [Self; 3] = [Self::Chat, Self::Responses, Self::Messages];

    pub(super) fn protocol(self) -> &'static dyn Protocol {
        match self {
            Self::Chat => &chat::Chat,
            Self::Responses => &responses::Responses,
            Self::Messages => &messages::Messages,
        }
    }
}

/// `block`, marked as the end of a prefix to cache if `text` is one.
fn marked(mut block: Value, text: Text<'_>, dialect: Dialect) -> Value {
    match dialect.cache_mark.filter(|_| text.is_breakpoint) {
        Some(CacheMark::Anthropic) => block["cache_control"] = json!({"type": "ephemeral"}),
        Some(CacheMark::OpenAi) => block["prompt_cache_breakpoint"] = json!({"mode": "explicit"}),
        None => {}
    }
    block
}

/// A message's content in OpenAI's protocols. Only blocks can be marked, and where marks are in use
/// every message has blocks, so that nothing but the marks moves from one request to the next.
fn content(kind: &str, texts: &[Text<'_>], dialect: Dialect) -> Value {
    if dialect.cache_mark.is_none() {
        return texts.iter().map(|part| part.text).collect::<Vec<_>>().join("\n\n").into();
    }
    let block = |part: &Text<'_>| marked(json!({"type": kind, "text": part.text}), *part, dialect);
    texts.iter().map(block).collect()
}

/// Stops OpenAI from caching up to the end of a prompt whose end is about to be cleared.
fn limit_caching(body: &mut Value, prompt: &Prompt<'_>, dialect: Dialect) {
    if dialect.cache_mark == Some(CacheMark::OpenAi) && prompt.has_short_lived_end {
        body["prompt_cache_options"] = json!({"mode": "explicit"});
    }
}

/// Usage whose parts do not exceed their whole, whatever the server claims.
fn usage(input_tokens: u64, read: Option<u64>, written: Option<u64>, output_tokens: u64) -> Usage {
    let cached_tokens = read.unwrap_or(0).min(input_tokens);
    let cache_write_tokens = written.unwrap_or(0).min(input_tokens - cached_tokens);
    Usage { input_tokens, cached_tokens, cache_write_tokens, output_tokens }
}
