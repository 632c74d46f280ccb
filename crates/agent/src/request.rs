//! One step: fit the window, ask the model, record its turn.

use std::collections::HashSet;
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use super::{Agent, Halt, tell};
use cairn_context::{Window, budget, caching, clearing, compaction};
use cairn_core::text;
use cairn_model::{ModelError, Progress, Reply};
use cairn_session::{
    Activity, BUILTIN, Call, Ending, Event, Gauge, Settings, State, Turn, Update, Usage,
};

/// How often the window shrinks after the server calls a request too long, before the loop gives up.
const OVERFLOWS: usize = 4;

impl Agent {
    pub(super) async fn ask(&mut self) -> Result<(), Halt> {
        for _ in 0..OVERFLOWS {
            let (mut window, gauge) = self.fit()?;
            window.breakpoints = caching::breakpoints(self.state(), &window);
            let start = Instant::now();
            match self.request(&window, true).await? {
                Ok(reply) => return self.take_reply(reply, window, gauge, start),
                Err(ModelError::Overflow { window, request }) => {
                    self.shrink(budget::after_overflow(
                        self.state(),
                        gauge.total(),
                        window,
                        request,
                    ))?;
                }
                Err(ModelError::Failed(reason)) => return Err(Halt::End(Ending::Failed(reason))),
            }
        }
        Err(Halt::End(Ending::Failed(
            "the server keeps finding the request too long. Give it a larger window".into(),
        )))
    }

    /// Sends a window to the model. Each retry is recorded as it happens; `live` shows the text too.
    pub(super) async fn request(
        &mut self,
        window: &Window,
        live: bool,
    ) -> Result<Result<Reply, ModelError>, Halt> {
        self.show(Activity::Thinking);
        let (log, updates) = (Mutex::new(&mut self.log), self.updates.as_ref());
        let observer = |progress| match progress {
            Progress::Text(more) if live => tell(updates, Update::Text(more)),
            Progress::Text(_) => {}
            Progress::Retry(why) => {
                // A failed write here fails the next one too, and is reported there.
                if let Ok(entry) =
                    log.lock().unwrap_or_else(PoisonError::into_inner).append(Event::Notice(why))
                {
                    tell(updates, Update::Recorded(entry));
                }
                tell(updates, Update::Activity(Activity::Thinking));
            }
        };
        self.operator.during(self.parts.model.reply(window, &observer)).await
    }

    /// The next window, after clearing what is due, and compacting if it is still over its budget.
    fn fit(&mut self) -> Result<(Window, Gauge), Halt> {
        let markers = clearing::due(self.state());
        if !markers.is_empty() {
            self.record(Event::Cleared(markers))?;
        }
        let (window, gauge) = Window::measured(self.state());
        let due = compaction::due(self.state(), gauge.total())
            .map_err(|full| Halt::End(Ending::Failed(full.to_string())))?;
        let Some(compaction) = due else { return Ok((window, gauge)) };
        self.record(compaction)?;
        Ok(Window::measured(self.state()))
    }

    fn shrink(&mut self, context_tokens: usize) -> Result<(), Halt> {
        let size = text::count(context_tokens as u64);
        self.record(Event::Notice(format!(
            "The server found the request too long; the window is now {size} tokens"
        )))?;
        Ok(self.record(Event::Tuned(Box::new(Settings {
            context_tokens,
            ..self.state().settings.clone()
        })))?)
    }

    fn take_reply(
        &mut self,
        reply: Reply,
        window: Window,
        gauge: Gauge,
        start: Instant,
    ) -> Result<(), Halt> {
        let usage = reply.usage.unwrap_or_else(|| self.estimate(&reply, &window, gauge));
        let turn = Turn {
            calls: with_unique_ids(self.state(), reply.calls),
            text: reply.text,
            opaque: reply.opaque,
            usage,
            estimated: reply.usage.is_none(),
            gauge,
            reminder: window.new_reminder().map(str::to_owned),
            passing_reminder: None,
            millis: start.elapsed().as_millis() as u64,
        };
        self.last_window = Some(window);
        Ok(self.record(Event::Replied(turn))?)
    }

    /// The built-in investigator is counted as a server that caches by shared prefix would count it.
    /// Of a real server that reports nothing, no cache is assumed.
    fn estimate(&self, reply: &Reply, window: &Window, gauge: Gauge) -> Usage {
        let earlier = self.last_window.as_ref().filter(|_| self.state().settings.model == BUILTIN);
        let written =
            reply.calls.iter().flat_map(|call| [&call.name, &call.arguments]).chain([&reply.text]);
        Usage {
            input_tokens: gauge.total() as u64,
            cached_tokens: earlier.map_or(0, |earlier| window.shared_tokens(earlier)) as u64,
            cache_write_tokens: 0,
            output_tokens: written.map(|part| text::tokens(part) as u64).sum(),
        }
    }
}

/// Servers leave ids out or use one twice, and refuse a history in which they did.
fn with_unique_ids(state: &State, mut calls: Vec<Call>) -> Vec<Call> {
    let mut used: HashSet<_> =
        state.steps().flat_map(|step| &step.turn.calls).map(|call| call.id.clone()).collect();
    for call in &mut calls {
        let mut number = used.len();
        while call.id.is_empty() || !used.insert(call.id.clone()) {
            // Nine letters and digits is the one form that every known server takes.
            call.id = format!("call{number:05}");
            number += 1;
        }
    }
    calls
}
