//! A model that is sent placeholders in place of secrets, while the session keeps the real values.

use std::sync::{Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;

use super::{Model, ModelError, Observer, Progress, Reply};
use cairn_context::{Message, Window};
use cairn_redact::{PLACEHOLDER_BYTES, Reader, Redactor};
use cairn_session::Tracked;
use cairn_tools::commands::is_command;
use cairn_tools::mcp::CALL_TOOL;

pub struct Redacting<M> {
    model: M,
    redactor: Mutex<Redactor>,
}

impl<M> Redacting<M> {
    /// A note in a resumed session may hold a value from a result that has long been cleared, so
    /// the redactor first reads every result that the session has shown.
    pub fn new(model: M, mut redactor: Redactor, seen: &[Tracked]) -> Self {
        for tracked in seen {
            redactor.redact(&tracked.result.shown);
        }
        Self { model, redactor: Mutex::new(redactor) }
    }

    fn redacted(&self, window: &Window) -> Window {
        let mut redactor = lock(&self.redactor);
        // A value that only a late message marks must not stay in an early one.
        window.messages.iter().for_each(|message| redactor.learn(message.text()));
        let mut window = window.clone();
        for message in &mut window.messages {
            if let Message::Assistant { calls, .. } = message {
                for call in calls {
                    call.arguments = redactor.redact_arguments(&call.arguments);
                }
            }
            let (Message::User { text, .. }
            | Message::Assistant { text, .. }
            | Message::Tool { text, .. }) = message;
            *text = redactor.redact(text);
        }
        window.system = redactor.redact(&window.system);
        window
    }

    /// The opaque fields are the server's own words, and go back to it as they came.
    fn restored(&self, mut reply: Reply) -> Reply {
        let redactor = lock(&self.redactor);
        reply.text = redactor.restore(&reply.text, Reader::Local);
        for call in &mut reply.calls {
            let is_external = call.name == CALL_TOOL || is_command(&call.name, &call.arguments);
            let reader = if is_external { Reader::External } else { Reader::Local };
            call.arguments = redactor.restore_arguments(&call.arguments, reader);
        }
        reply
    }
}

#[async_trait]
impl<M: Model> Model for Redacting<M> {
    async fn reply(&self, window: &Window, progress: &Observer<'_>) -> Result<Reply, ModelError> {
        let held = Mutex::new(String::new());
        let restoring = |update| match update {
            Progress::Text(more) => {
                let ready = take_ready(&mut lock(&held), &more);
                let restored = lock(&self.redactor).restore(&ready, Reader::Local);
                progress(Progress::Text(restored));
            }
            retry @ Progress::Retry(_) => {
                lock(&held).clear();
                progress(retry);
            }
        };
        let reply = self.model.reply(&self.redacted(window), &restoring).await?;
        Ok(self.restored(reply))
    }
}

/// Adds `more` to the streamed text, and takes all of it but a placeholder that is still arriving.
fn take_ready(held: &mut String, more: &str) -> String {
    held.push_str(more);
    let is_open = |at: &usize| held.len() - at < PLACEHOLDER_BYTES && !held[*at..].contains(']');
    let ready = held.rfind('[').filter(is_open).unwrap_or(held.len());
    held.drain(..ready).collect()
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_placeholder_is_held_back_until_it_is_whole() {
        let mut held = String::new();
        let shown = ["see [ema", "il#0123", "4567] and [r1", "] ok"]
            .map(|more| take_ready(&mut held, more));
        assert_eq!(shown, ["see ", "", "[email#01234567] and ", "[r1] ok"]);
    }
}
