//! Did the fix work? Checks the latest verdict against fresh data, and keeps the outcome as a result.

use std::path::PathBuf;
use std::sync::Arc;

use super::diagnosed::Diagnosed;
use super::{Agent, Halt};
use cairn_context::excerpt;
use cairn_core::finding::Problem;
use cairn_core::recheck::Claims;
use cairn_session::{Activity, Answer, Entry, Event, Log, Speaker, State, ToolResult};
use cairn_tools::telemetry::TelemetryTools;
use cairn_tools::{Output, ToolError};

/// The event that records a recheck. `newer` names further files with fresh data.
pub async fn recheck(
    log: &Log,
    tools: Option<&Arc<dyn TelemetryTools>>,
    newer: &[PathBuf],
) -> Result<Event, ToolError> {
    let check = begin(log, tools.cloned(), newer.to_vec())?;
    Ok(event(log.state(), check.await?))
}

/// The check does not borrow the session, so the loop can take commands while it runs.
fn begin(
    log: &Log,
    tools: Option<Arc<dyn TelemetryTools>>,
    newer: Vec<PathBuf>,
) -> Result<impl Future<Output = Result<Output, ToolError>> + use<>, ToolError> {
    let refusal = |reason: &str| ToolError(reason.to_owned());
    let claims = claims(log.entries()).map_err(refusal)?;
    if !log.state().unanswered().is_empty() {
        return Err(refusal("the session stopped in mid-step. Resume it first"));
    }
    let tools =
        tools.ok_or_else(|| refusal("the session has no telemetry of its own to read again"))?;
    Ok(async move { tools.recheck(claims, &newer).await })
}

/// The findings behind the latest verdict, and what the sources held then.
fn claims(entries: &[Entry]) -> Result<Claims, &'static str> {
    let is_verdict =
        |entry: &Entry| matches!(entry.event, Event::Answered { answer: Answer::Concluded(_), .. });
    let given = entries.iter().rposition(is_verdict).ok_or("there is no verdict to check yet")?;
    let state = State::fold(&entries[..=given]);
    let suspect = state.verdict.as_ref().and_then(|verdict| verdict.suspects.first());
    let suspect = suspect.ok_or("the verdict names no suspect, so there is nothing to check")?;
    let diagnosed = Diagnosed::of(&state, suspect).ok_or(
        "cairn has no measured finding about the verdict's suspect. Resume the session, and ask whether it has recovered",
    )?;
    if diagnosed.root().is_some_and(|root| matches!(root.problem, Problem::HoldsLock(_))) {
        return Err(
            r#"a lock leaves no telemetry. See who waits now: cairn tool psql '{"command":"locks"}' --commands psql"#,
        );
    }
    Ok(Claims { findings: diagnosed.findings_to_symptom(), seen: state.inventory.clone() })
}

fn event(state: &State, Output { origin, body, facts, .. }: Output) -> Event {
    let result = ToolResult {
        id: state.next_result(),
        label: "recheck".to_owned(),
        origin,
        shown: excerpt::defuse(&body),
        summarized: false,
        spilled: None,
        facts,
    };
    Event::Provided { by: Speaker::Host, result: Arc::new(result) }
}

impl Agent {
    /// Runs the recheck that the operator asked for. One that cannot run becomes a notice.
    pub(super) async fn recheck(&mut self) -> Result<(), Halt> {
        self.show(Activity::Opening);
        let checked = match begin(&self.log, self.parts.toolbox.telemetry().cloned(), Vec::new()) {
            Ok(check) => self.operator.during(check).await,
            Err(refusal) => Ok(Err(refusal)),
        };
        let (event, halt) = match checked {
            Ok(Ok(output)) => (event(self.state(), output), Ok(())),
            Ok(Err(reason)) => (Event::Notice(format!("No recheck: {reason}")), Ok(())),
            Err(halt) => (Event::Notice("The recheck was interrupted".to_owned()), Err(halt)),
        };
        self.record(event)?;
        halt
    }
}
