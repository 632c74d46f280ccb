//! What all commands share: messages on standard error, usage errors and Ctrl+C.

use std::io::{self, Write};

use cairn_core::text;
use cairn_platform::signals;

/// A wrong command line that only shows after parsing. The exit status is 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UsageError(pub String);

/// Writes a line to standard error. Unlike `eprintln!`, it does not panic if the terminal is gone.
pub fn say(line: &str) {
    let _ = writeln!(io::stderr(), "{}", text::sanitize(line));
}

/// Drops `work` on a termination signal, which ends its child processes and deletes its scratch files.
pub async fn interruptible<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let termination = signals::termination()?;
    tokio::select! {
        biased;
        () = termination => anyhow::bail!("interrupted"),
        outcome = work => outcome,
    }
}
