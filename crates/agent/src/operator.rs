//! The operator's commands, and when each takes effect.
//!
//! What would change the window waits for the end of the step in flight, so that the stored events
//! always show exactly what the model was sent.

use std::collections::VecDeque;

use tokio::sync::mpsc::UnboundedReceiver;

use super::{Agent, Halt, host};
use cairn_context::clearing;
use cairn_core::text;
use cairn_session::{
    Activity, Call, Command, Ending, Event, Exhibit, Origin, ResultId, Settings, Speaker, State,
    StoreError,
};
use cairn_tools::Output;

#[derive(Default)]
pub(super) struct Operator {
    commands: Option<UnboundedReceiver<Command>>,
    /// Somebody is at a screen, and can approve a call.
    attended: bool,
    pace: Pace,
    waiting: VecDeque<Command>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum Pace {
    #[default]
    Running,
    OneStep,
    Paused,
}

impl Operator {
    pub fn listen(&mut self, commands: UnboundedReceiver<Command>) {
        self.commands = Some(commands);
    }

    pub fn attend(&mut self) {
        self.attended = true;
    }

    pub fn is_attended(&self) -> bool {
        self.attended
    }

    /// The next command, or nothing once the operator has left.
    async fn next(&mut self) -> Option<Command> {
        match &mut self.commands {
            Some(commands) => commands.recv().await,
            None => std::future::pending().await,
        }
    }

    /// Waits for `work` while taking commands. An interrupt drops the work.
    pub async fn during<T>(&mut self, work: impl Future<Output = T>) -> Result<T, Halt> {
        let mut work = std::pin::pin!(work);
        loop {
            tokio::select! {
                biased;
                command = self.next() => self.take(command)?,
                done = &mut work => return Ok(done),
            }
        }
    }

    fn take(&mut self, command: Option<Command>) -> Result<(), Halt> {
        match command {
            None | Some(Command::Interrupt) => return Err(Halt::End(Ending::Interrupted)),
            Some(Command::Pause) => self.pace = Pace::Paused,
            Some(Command::Resume) => self.pace = Pace::Running,
            Some(Command::Step) => self.pace = Pace::OneStep,
            Some(command) => self.waiting.push_back(command),
        }
        Ok(())
    }
}

impl Agent {
    /// Carries out the commands that waited for the end of a step.
    pub(super) async fn run_queued_commands(&mut self) -> Result<(), Halt> {
        while let Some(command) = self.operator.waiting.pop_front() {
            if let Command::Provide(exhibit) = command {
                self.provide(*exhibit).await?;
            } else if command == Command::Recheck {
                self.recheck().await?;
            } else if let Some(event) = event_for(self.state(), command) {
                self.record(event)?;
            }
        }
        Ok(())
    }

    /// Makes the operator's evidence a result like any other.
    async fn provide(&mut self, Exhibit { label, body, view, facts }: Exhibit) -> Result<(), Halt> {
        let output = Output { origin: Origin::External, body, view, facts };
        let kept = self.keep(self.state().next_result(), label.clone(), output).await;
        if let Err(Halt::End(_)) = kept {
            self.record(Event::Notice(format!("{label} was not added: it was interrupted")))?;
        }
        Ok(self.record(Event::Provided { by: Speaker::Operator, result: kept? })?)
    }

    /// Waits before a step for as long as the operator has paused.
    pub(super) async fn wait_while_paused(&mut self) -> Result<(), Halt> {
        self.operator.during(async {}).await?;
        self.run_queued_commands().await?;
        while self.operator.pace == Pace::Paused {
            self.show(Activity::Paused);
            let command = self.operator.next().await;
            self.operator.take(command)?;
            self.run_queued_commands().await?;
        }
        if self.operator.pace == Pace::OneStep {
            self.operator.pace = Pace::Paused;
        }
        Ok(())
    }

    /// Waits after the loop has ended. True means that there is work again, false that the operator left.
    pub(super) async fn idle(&mut self) -> Result<bool, StoreError> {
        self.operator.pace = Pace::Running;
        loop {
            if let Err(Halt::Store(error)) = self.run_queued_commands().await {
                return Err(error);
            }
            if self.state().ending.is_none() {
                return Ok(true);
            }
            self.show(Activity::Idle);
            match self.operator.next().await {
                None => return Ok(false),
                Some(Command::Resume) => return Ok(true),
                Some(Command::Step) => {
                    self.operator.pace = Pace::OneStep;
                    return Ok(true);
                }
                Some(command) => self.operator.waiting.push_back(command),
            }
        }
    }

    /// Asks the operator about a call. Only an answer given after the question counts.
    pub(super) async fn is_approved(&mut self, call: &Call) -> Result<bool, Halt> {
        self.operator.during(async {}).await?;
        self.show(Activity::Asking { tool: call.name.clone(), arguments: call.arguments.clone() });
        let approved = loop {
            match self.operator.next().await {
                Some(Command::Approve(approved)) => break approved,
                command => self.operator.take(command)?,
            }
        };
        let decision = if approved { "approved" } else { "denied" };
        self.record(Event::Notice(format!("The operator {decision} {}", call.label())))?;
        self.show(Activity::Calling);
        Ok(approved)
    }
}

/// The event for a command. One that cannot be carried out becomes a notice that says why.
fn event_for(state: &State, command: Command) -> Option<Event> {
    let tracked = |id: ResultId| state.result(id).ok_or_else(|| format!("There is no result {id}"));
    let event = match command {
        Command::Say(text) => Ok(Event::Said { by: Speaker::Operator, text }),
        Command::Note { text, results } => {
            host::note(state, &text, results, None).map(Event::Noted)
        }
        Command::Pin { result, pinned } => {
            tracked(result).map(|_| Event::Pinned { result, pinned })
        }
        Command::Clear(id) => tracked(id).and_then(|tracked| {
            let marker = clearing::clear_by_hand(state, tracked);
            marker
                .map(|marker| Event::Cleared(vec![marker]))
                .map_err(|why| format!("{id} was not cleared: {why}"))
        }),
        Command::Restore(id) => tracked(id).and_then(|tracked| {
            let gone = !state.is_in_window(tracked);
            gone.then_some(Event::Restored(id))
                .ok_or_else(|| format!("{id} is in the window already"))
        }),
        Command::Clearing { bytes, policy } => Ok(Event::Tuned(Box::new(Settings {
            clear_bytes: bytes,
            clear_policy: policy,
            ..state.settings.clone()
        }))),
        Command::Provide(_)
        | Command::Pause
        | Command::Resume
        | Command::Step
        | Command::Interrupt
        | Command::Recheck
        | Command::Approve(_) => return None,
    };
    Some(event.unwrap_or_else(|why| Event::Notice(text::one_line(&why, 200))))
}
