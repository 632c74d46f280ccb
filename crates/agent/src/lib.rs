//! The loop that runs an investigation, and the checks that it holds a verdict to.
//!
//! The loop keeps no progress of its own: what comes next is a function of the stored state
//! ([`next::decide`]), so a session goes on after a crash exactly as it would have without one.

mod calls;
mod carried;
mod chain;
mod checklist;
mod diagnosed;
mod grounding;
mod host;
mod next;
mod opening;
mod operator;
mod precedents;
mod probe;
mod recheck;
mod repeats;
mod request;
mod timeline;
mod verdict;

use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};

use cairn_context::Window;
use cairn_model::Model;
use cairn_session::{
    Activity, Briefing, Command, Ending, Event, Log, Speaker, State, StoreError, Update, Verdict,
};
use cairn_tools::Toolbox;
pub use checklist::restates;
pub use host::{Handled, handle};
use next::Next;
use operator::Operator;
pub use precedents::Precedents;
pub use probe::Probe;
pub use recheck::recheck;

#[derive(Debug, Clone)]
pub struct Prompts {
    pub system: String,
    /// The system prompt of the light path.
    pub quick: String,
    pub nudge: String,
    pub summary: String,
    pub probe: String,
}

/// What an investigation works with.
pub struct Parts {
    pub model: Box<dyn Model>,
    pub toolbox: Toolbox,
    pub prompts: Prompts,
    pub precedents: Precedents,
}

pub struct Agent {
    log: Log,
    parts: Parts,
    operator: Operator,
    updates: Option<UnboundedSender<Update>>,
    /// The request before this one, to estimate what a cache would hold.
    last_window: Option<Window>,
}

/// Why the loop stopped.
#[derive(Debug)]
enum Halt {
    End(Ending),
    Store(StoreError),
}

impl From<StoreError> for Halt {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}

impl Agent {
    pub fn new(log: Log, parts: Parts) -> Self {
        Self { log, parts, operator: Operator::default(), updates: None, last_window: None }
    }

    /// Sends what happens from now on. What came before is in `log().entries()`.
    pub fn watched(mut self, updates: UnboundedSender<Update>) -> Self {
        self.updates = Some(updates);
        self
    }

    /// Takes commands. When their sender is dropped, the loop is interrupted.
    pub fn steered(mut self, commands: UnboundedReceiver<Command>) -> Self {
        self.operator.listen(commands);
        self
    }

    pub fn log(&self) -> &Log {
        &self.log
    }

    pub fn toolbox(&self) -> &Toolbox {
        &self.parts.toolbox
    }

    /// Works until the loop ends, with nobody to approve a call. `state().ending` says how it ended.
    pub async fn run(&mut self) -> Result<(), StoreError> {
        let outcome = self.work().await;
        self.parts.toolbox.close().await;
        outcome
    }

    /// Works, then waits for follow-ups and commands, for as long as the operator is there.
    pub async fn serve(&mut self) -> Result<(), StoreError> {
        self.operator.attend();
        let serve = async {
            self.work().await?;
            while self.idle().await? {
                self.work().await?;
            }
            Ok(())
        };
        let outcome = serve.await;
        self.parts.toolbox.close().await;
        outcome
    }

    async fn work(&mut self) -> Result<(), StoreError> {
        if self.state().is_settled() {
            return Ok(());
        }
        self.survey()?;
        self.abandon_unsafe_calls()?;
        loop {
            match self.advance().await {
                Ok(()) => {}
                Err(Halt::End(ending)) => return self.end(ending),
                Err(Halt::Store(error)) => return Err(error),
            }
        }
    }

    async fn advance(&mut self) -> Result<(), Halt> {
        self.answer_calls().await?;
        // A call may have fetched more, or reached a source that was down.
        self.survey()?;
        self.open().await?;
        self.assess(verdict::as_given(self.state()).as_ref())?;
        self.run_queued_commands().await?;
        match next::decide(self.state()) {
            Next::End(ending) => Err(Halt::End(ending)),
            Next::Nudge => Ok(self.say(Speaker::Host, self.parts.prompts.nudge.clone())?),
            Next::Ask => {
                self.wait_while_paused().await?;
                if let Some(lead) = self.parts.precedents.lead(self.log.state()) {
                    self.say(Speaker::Host, lead)?;
                }
                self.ask().await
            }
        }
    }

    /// Records what the sources hold and, the first time, what every request will start with.
    fn survey(&mut self) -> Result<(), StoreError> {
        self.record_catalog()?;
        let (state, inventory) = (self.state(), self.parts.toolbox.inventory());
        // With the files gone, the stored results are still judged by what the files held.
        if state.briefing.is_some() && (state.inventory == inventory || state.catalog.is_lost()) {
            return Ok(());
        }
        let (prompts, plan) = (&self.parts.prompts, state.settings.plan);
        let mut tools: Vec<_> = self.parts.toolbox.specs().cloned().collect();
        tools.extend(
            plan.then(cairn_tools::host::plan_spec).into_iter().chain(cairn_tools::host::specs()),
        );
        let system = if plan { &prompts.system } else { &prompts.quick }.clone();
        let note_carriers =
            if plan { cairn_tools::host::add_note_argument(&mut tools) } else { Vec::new() };
        self.record(Event::Surveyed {
            inventory,
            briefing: Briefing { system, tools, note_carriers },
        })
    }

    /// Must come before any result that shows an id of the new catalog.
    fn record_catalog(&mut self) -> Result<(), StoreError> {
        let recorded = &self.state().catalog;
        let catalog = self.parts.toolbox.catalog.lock().clone();
        if catalog == *recorded {
            return Ok(());
        }
        self.record(Event::Indexed { changes: catalog.changes_since(recorded), catalog })
    }

    fn assess(&mut self, verdict: Option<&Verdict>) -> Result<(), StoreError> {
        let state = self.state();
        let checklist = checklist::assess(state, verdict);
        if checklist == state.checklist { Ok(()) } else { self.record(Event::Assessed(checklist)) }
    }

    fn end(&mut self, ending: Ending) -> Result<(), StoreError> {
        self.abandon_unsafe_calls()?;
        for call in self.state().unanswered() {
            self.refuse(&call, "the operator interrupted this call".to_owned())?;
        }
        let verdict = (!self.state().concluded).then(|| verdict::so_far(self.state(), &ending));
        if verdict.is_some() {
            self.assess(verdict.as_ref())?;
        }
        self.record(Event::Ended { ending, verdict })
    }

    fn state(&self) -> &State {
        self.log.state()
    }

    fn say(&mut self, by: Speaker, text: String) -> Result<(), StoreError> {
        self.record(Event::Said { by, text })
    }

    fn record(&mut self, event: Event) -> Result<(), StoreError> {
        let entry = self.log.append(event)?;
        tell(self.updates.as_ref(), Update::Recorded(entry));
        Ok(())
    }

    fn show(&self, activity: Activity) {
        tell(self.updates.as_ref(), Update::Activity(activity));
    }
}

/// The loop goes on when nobody watches any more.
fn tell(updates: Option<&UnboundedSender<Update>>, update: Update) {
    if let Some(updates) = updates {
        let _ = updates.send(update);
    }
}
