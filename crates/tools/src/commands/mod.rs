//! Outside programs as tools.

mod result;

use std::future::pending;

use crate::{Output, ToolError};
use cairn_commands::Invocation;
pub use cairn_commands::withhold;
use cairn_session::Settings;

/// Runs what the operator typed. Dropping the future stops the program and its children.
pub async fn run_for_operator(argv: Vec<String>) -> Result<Output, ToolError> {
    run_for_operator_until(argv, pending()).await
}

/// As [`run_for_operator`]. When `interrupt` is ready, the output so far becomes the result.
pub async fn run_for_operator_until(
    argv: Vec<String>,
    interrupt: impl Future<Output = ()>,
) -> Result<Output, ToolError> {
    let invocation = Invocation::new(argv).ok_or(ToolError("name a program to run".to_owned()))?;
    let captured = invocation.run(interrupt).await;
    let captured = captured.map_err(|error| ToolError(result::not_started(&invocation, &error)))?;
    result::compressed(invocation.program, captured, Settings::default().view_tokens()).await
}
