//! A reply while it arrives, and the rules by which it counts as whole. Each protocol fills one in.

use serde_json::{Map, Value};

use super::fault::Fault;
use super::prose;
use crate::Reply;
use cairn_context::{Message, Window};
use cairn_core::text;

/// Twice the longest reply that cairn asks for: past it, the server ignores the limit.
const MAX_REPLY_BYTES: usize = 256 << 10;
/// No step needs this many calls; a model that writes them is stuck.
pub const MAX_CALLS: usize = 256;
/// Ollama's smallest window. A shorter prompt is never cut.
const SMALLEST_WINDOW: u64 = 2_048;

#[derive(Debug, Default)]
pub struct Draft {
    pub reply: Reply,
    /// Absent until the server says why it stopped. A stream that was cut never says so.
    pub finish: Option<Finish>,
    /// The server's index of each call in `reply`.
    pub indexes: Vec<Option<u64>>,
    /// The server drops what does not fit its window, and reports no error.
    pub cuts_prompts: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Finish {
    Complete,
    OutOfTokens,
    Filtered,
}

impl Draft {
    pub fn is_endless(&self) -> bool {
        let Reply { text, calls, .. } = &self.reply;
        let written: usize = calls.iter().map(|call| call.name.len() + call.arguments.len()).sum();
        text.len() + written > MAX_REPLY_BYTES || calls.len() > MAX_CALLS
    }

    pub fn into_reply(self, window: &Window) -> Result<Reply, Fault> {
        let finish = self.finish.ok_or_else(|| Fault::Cut("it has no finish reason".to_owned()))?;
        let mut reply = self.reply;
        if let Some(usage) = reply.usage.filter(|_| self.cuts_prompts) {
            check_prompt(window, usage.input_tokens)?;
        }
        if reply.calls.is_empty() {
            (reply.text, reply.calls) = prose::recover(&reply.text, window, finish);
        }
        let cut_off = finish != Finish::Complete
            && reply.calls.pop_if(|call| !is_object(&call.arguments)).is_some();
        if !reply.calls.is_empty() || !(cut_off || reply.text.trim().is_empty()) {
            return Ok(reply);
        }
        Err(match finish {
            Finish::Complete => Fault::Empty,
            Finish::OutOfTokens => Fault::OutOfTokens,
            Finish::Filtered => Fault::Filtered,
        })
    }
}

/// A count under three fifths of the estimate means a cut prompt: tokenizers differ by less.
fn check_prompt(window: &Window, read: u64) -> Result<(), Fault> {
    let messages: usize = window.messages.iter().map(Message::tokens).sum();
    let sent = (text::tokens(&window.system) + window.schema_tokens() + messages) as u64;
    if sent > SMALLEST_WINDOW && read < sent * 3 / 5 {
        return Err(Fault::PromptCut { read, sent });
    }
    Ok(())
}

pub fn is_object(arguments: &str) -> bool {
    serde_json::from_str::<Map<String, Value>>(arguments).is_ok()
}

/// Arguments should be JSON in a string, but some servers and models give the object itself.
pub fn arguments_text(arguments: &Value) -> String {
    match arguments {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        object => object.to_string(),
    }
}
