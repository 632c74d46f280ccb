//! Answering the calls of a step. Tools run in parallel, and answers are recorded in the order of
//! the calls, so that the same calls always get the same pointers.

use std::collections::HashMap;
use std::sync::Arc;

use tokio::task::JoinSet;

use super::host::{self, Handled};
use super::{Agent, Halt, carried, repeats};
use cairn_context::excerpt::{self, Allowance};
use cairn_context::{Message, Part, Window, budget};
use cairn_core::text;
use cairn_session::{
    Activity, Answer, BUILTIN, Call, Event, Origin, ResultId, StoreError, ToolResult,
};
use cairn_tools::{Effect, Output, ToolError, Toolset};

/// More calls than this in one turn mean that the model is out of control.
const CALLS_IN_A_STEP: usize = 32;

/// A running call. Dropping it abandons the call.
struct Running(JoinSet<Result<Output, ToolError>>);

impl Running {
    fn start(toolset: &Arc<dyn Toolset>, call: &Call) -> Self {
        let (toolset, call, mut task) = (Arc::clone(toolset), call.clone(), JoinSet::new());
        task.spawn(async move { toolset.call(&call.name, &call.arguments).await });
        Self(task)
    }

    async fn finish(mut self) -> Result<Output, ToolError> {
        let finished = self.0.join_next().await.and_then(Result::ok);
        finished.unwrap_or_else(|| Err(ToolError("the tool crashed. Try another call".to_owned())))
    }
}

impl Agent {
    pub(super) async fn answer_calls(&mut self) -> Result<(), Halt> {
        self.save_carried_notes()?;
        let mut calls = self.open_calls();
        if calls.is_empty() {
            return Ok(());
        }
        self.show(Activity::Calling);
        let excess = calls.split_off(calls.len().min(CALLS_IN_A_STEP));
        let mut running = self.start_safe_calls(&calls);
        for call in &calls {
            let answer = self.answer(call, running.remove(&repeats::identity(call))).await?;
            self.record_catalog()?;
            self.record(Event::Answered { call: call.id.clone(), answer })?;
        }
        let too_many = format!("at most {CALLS_IN_A_STEP} calls run in one turn");
        Ok(excess.iter().try_for_each(|call| self.refuse(call, too_many.clone()))?)
    }

    /// Before any call runs, so that a verdict is checked with the note that it carries.
    fn save_carried_notes(&mut self) -> Result<(), StoreError> {
        for call in self.state().unanswered().into_iter().take(CALLS_IN_A_STEP) {
            match carried::note(self.state(), &call) {
                Ok(Some(note)) => self.record(Event::Carried { call: call.id, note })?,
                Ok(None) => {}
                Err(reason) => self.refuse(&call, reason)?,
            }
        }
        Ok(())
    }

    /// The calls that await an answer, as their tools take them.
    fn open_calls(&self) -> Vec<Call> {
        let state = self.state();
        state.unanswered().iter().map(|call| state.without_note(call).0).collect()
    }

    /// After a crash or an interrupt, nobody knows whether a call that may change something has run.
    pub(super) fn abandon_unsafe_calls(&mut self) -> Result<(), StoreError> {
        for call in self.open_calls() {
            if self.effect(&call) != Effect::ReadOnly {
                self.refuse(
                    &call,
                    "cairn stopped during this call. It may have run, so it is not run again"
                        .into(),
                )?;
            }
        }
        Ok(())
    }

    pub(super) fn refuse(&mut self, call: &Call, reason: String) -> Result<(), StoreError> {
        self.record(Event::Answered { call: call.id.clone(), answer: Answer::Error(reason) })
    }

    fn effect(&self, call: &Call) -> Effect {
        let owner = self.parts.toolbox.owner(&call.name);
        owner.map_or(Effect::ReadOnly, |toolset| toolset.effect(&call.name, &call.arguments))
    }

    fn repeat(&self, call: &Call) -> Option<Answer> {
        let writes = |call: &Call| self.effect(call) != Effect::ReadOnly;
        repeats::answer(self.state(), call, writes).filter(|_| !writes(call))
    }

    fn start_safe_calls(&self, calls: &[Call]) -> HashMap<String, Running> {
        let mut running = HashMap::new();
        // A read that follows a write must see what it wrote.
        for call in calls.iter().take_while(|call| self.effect(call) == Effect::ReadOnly) {
            if let Some(toolset) = self.parts.toolbox.owner(&call.name)
                && self.repeat(call).is_none()
            {
                running
                    .entry(repeats::identity(call))
                    .or_insert_with(|| Running::start(toolset, call));
            }
        }
        running
    }

    async fn answer(&mut self, call: &Call, started: Option<Running>) -> Result<Answer, Halt> {
        if let Some(repeat) = self.repeat(call) {
            return Ok(repeat);
        }
        if self.effect(call) == Effect::NeedsApproval {
            if !self.operator.is_attended() {
                let reason = "refused: this tool is not known to be read-only, and no operator is there to approve it. \
                              The operator can allow it in config.toml";
                return Ok(Answer::Error(reason.to_owned()));
            }
            if !self.is_approved(call).await? {
                return Ok(Answer::Error("the operator denied this call".to_owned()));
            }
        }
        let output = match host::handle(&self.log, call, self.allowance()) {
            Handled::Answer(answer) => return Ok(answer),
            Handled::Recalled(output) => Ok(output),
            Handled::Elsewhere(target) => match self.parts.toolbox.owner(&target.name) {
                Some(toolset) => {
                    let running = started.unwrap_or_else(|| Running::start(toolset, &target));
                    self.operator.during(running.finish()).await?
                }
                None => Err(self.unknown_tool(&target.name)),
            },
        };
        match output {
            Ok(output) => {
                let id = self.state().next_result();
                self.keep(id, call.label(), output).await.map(Answer::Result)
            }
            Err(ToolError(reason)) => Ok(Answer::Error(reason)),
        }
    }

    fn unknown_tool(&self, name: &str) -> ToolError {
        let tools = self.state().briefing.iter().flat_map(|briefing| &briefing.tools);
        let names: Vec<_> = tools.map(|tool| tool.name.as_str()).collect();
        let hint = if names.contains(&"call_tool") {
            ". Use call_tool for one that discover_skills found"
        } else {
            ""
        };
        ToolError(format!(
            "there is no tool {:?}. The tools are {}{hint}",
            text::one_line(name, 60),
            names.join(", ")
        ))
    }

    fn allowance(&self) -> Allowance {
        let calls = self.state().steps().next_back().into_iter().flat_map(|step| &step.turn.calls);
        budget::allowance(
            self.state(),
            calls.filter(|call| host::gives_result(call)).count().min(CALLS_IN_A_STEP),
        )
    }

    /// Decides what the model sees of an output, and makes the body durable.
    pub(super) async fn keep(
        &mut self,
        id: ResultId,
        label: String,
        output: Output,
    ) -> Result<Arc<ToolResult>, Halt> {
        let Output { origin, body, view, facts } = output;
        let (allowance, features) = (self.allowance(), self.state().settings.features);
        let recalled = matches!(origin, Origin::Recall(_));
        let mut summary = None;
        if features.summaries && view.is_none() && !recalled && !allowance.holds(&body) {
            summary = self.summarize(id, &body).await?;
        }
        let summarized = summary.is_some();
        let mut shown = match summary.or(view).filter(|short| allowance.holds(short)) {
            _ if recalled => body.clone(),
            Some(short) => format!(
                "{short}\nThe whole {}: recall_observation(\"{id}\")",
                text::size(body.len() as u64)
            ),
            None => excerpt::excerpt(id, &body, allowance).into_owned(),
        };
        if features.sanitizing && !recalled {
            shown = excerpt::defuse(&shown);
        }
        let spilled = (shown != body).then(|| self.log.spill(&body)).transpose()?;
        Ok(Arc::new(ToolResult { id, label, origin, shown, summarized, spilled, facts }))
    }

    /// The model's summary of a long body. Without one, an excerpt serves.
    async fn summarize(&mut self, id: ResultId, body: &str) -> Result<Option<String>, Halt> {
        let state = self.state();
        if state.settings.model == BUILTIN {
            return Ok(None);
        }
        let allowance =
            Allowance { bytes: usize::MAX, tokens: budget::room(state).saturating_mul(3) / 4 };
        let window = Window {
            system: self.parts.prompts.summary.clone(),
            messages: vec![Message::User {
                part: Part::Result(id),
                text: excerpt::excerpt(id, body, allowance).into_owned(),
            }],
            reply_tokens: state.settings.reply_tokens(),
            ..Window::default()
        };
        let reply = self.request(&window, false).await?;
        self.show(Activity::Calling);
        match reply {
            Ok(reply) => {
                self.record(Event::Billed(reply.usage.unwrap_or_default()))?;
                Ok(Some(format!("A model's summary, not to be quoted:\n{}", reply.text.trim())))
            }
            Err(error) => {
                self.record(Event::Notice(format!("{id} was not summarized: {error}")))?;
                Ok(None)
            }
        }
    }
}
