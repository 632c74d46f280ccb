//! The first window: a model starts with the diagnosis, so that it can check it and conclude.

use super::{Agent, Halt};
use cairn_session::{Ablation, Activity, BUILTIN, Event, ResultId, Speaker};

/// With the system prompt and the tools, the first request stays under 4,000 tokens.
const OPENING_TOKENS: usize = 950;
/// A smaller window has no room for it beside the model's own first results.
const LEAST_CONTEXT_TOKENS: usize = 8_000;

impl Agent {
    /// Provides the opening, once. The built-in investigator pays for no steps, and reads both views
    /// whole. Where the opening fails, the model meets the same failure when it calls `changes`.
    pub(super) async fn open(&mut self) -> Result<(), Halt> {
        let state = self.state();
        let is_due = state.totals.steps == 0
            && state.results.is_empty()
            && state.settings.plan
            && state.settings.model != BUILTIN
            && state.settings.context_tokens >= LEAST_CONTEXT_TOKENS
            && state.task.ablation != Some(Ablation::RawPages);
        let Some(telemetry) = self.parts.toolbox.telemetry().filter(|_| is_due).cloned() else {
            return Ok(());
        };
        self.show(Activity::Calling);
        let Ok(output) = self.operator.during(telemetry.opening(OPENING_TOKENS)).await? else {
            return Ok(());
        };
        let result = self.keep(ResultId::OPENING, "opening".to_owned(), output).await?;
        Ok(self.record(Event::Provided { by: Speaker::Host, result })?)
    }
}
