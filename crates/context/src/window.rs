//! What the model is sent: a pure fold of the session.

use std::borrow::Cow;

use serde_json::{Map, Value};

use super::{Contents, reminder, render};
use cairn_core::text;
use cairn_session::{
    Ablation, Answer, Call, Gauge, Item, ResultId, Speaker, State, Step, ToolSpec, Tracked,
};

/// What a server adds around each message and each call, in tokens.
const FRAMING: usize = 6;

/// One request, independent of any server's protocol.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Window {
    pub system: String,
    pub tools: Vec<ToolSpec>,
    /// Starts with the task. Every call is followed by its answer.
    pub messages: Vec<Message>,
    /// Where a server that caches only on request should do so: after each of these messages. There
    /// are at most three, in order. What follows the last is about to be cleared.
    pub breakpoints: Vec<usize>,
    /// The room that was left for the reply.
    pub reply_tokens: usize,
    /// The same as data. It is never sent to a server.
    pub contents: Contents,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Message {
    /// From the operator, or from the host, which has no role of its own in the protocols.
    User {
        part: Part,
        text: String,
    },
    Assistant {
        text: String,
        calls: Vec<Call>,
        opaque: Map<String, Value>,
        /// Something before this turn was edited after it was written, so a server that binds
        /// reasoning to its prefix would refuse the opaque fields.
        stale: bool,
    },
    Tool {
        part: Part,
        call: String,
        text: String,
    },
}

/// What a message holds, as the host knows it. Text that only looks like a marker is a `Result`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Task,
    Operator,
    /// An acknowledgement, a nudge or a lead from an earlier session.
    Host,
    Reminder,
    /// A call that failed, or a verdict that was sent back.
    Error,
    Result(ResultId),
    Marker(ResultId),
    Notes,
    Digest,
}

impl Message {
    pub fn text(&self) -> &str {
        match self {
            Self::User { text, .. } | Self::Assistant { text, .. } | Self::Tool { text, .. } => {
                text
            }
        }
    }

    /// Absent for the model's own turns.
    pub fn part(&self) -> Option<Part> {
        match self {
            Self::User { part, .. } | Self::Tool { part, .. } => Some(*part),
            Self::Assistant { .. } => None,
        }
    }

    pub fn calls(&self) -> &[Call] {
        match self {
            Self::Assistant { calls, .. } => calls,
            _ => &[],
        }
    }

    pub fn tokens(&self) -> usize {
        FRAMING + text::tokens(self.text()) + self.calls().iter().map(call_tokens).sum::<usize>()
    }
}

fn call_tokens(call: &Call) -> usize {
    FRAMING + text::tokens(&call.name) + text::tokens(&call.arguments)
}

impl Window {
    /// The next request of a session.
    pub fn of(state: &State) -> Self {
        let briefing = state.briefing.clone().unwrap_or_default();
        let mut window = Self {
            system: briefing.system,
            tools: briefing.tools,
            messages: vec![Message::User { part: Part::Task, text: render::task(&state.task) }],
            breakpoints: Vec::new(),
            reply_tokens: state.settings.reply_tokens(),
            contents: Contents::of(state),
        };
        let mut last_edit = 0;
        if let Some(digest) = &state.digest {
            window.messages.push(Message::User { part: Part::Digest, text: digest.text.clone() });
            last_edit = digest.made_after;
        }
        let through = state.compacted_through();
        // Loaded skills and pinned results outlive the steps that gave them.
        let kept = state
            .results
            .iter()
            .filter(|tracked| tracked.is_within(through) && state.is_in_window(tracked));
        for tracked in kept {
            let (part, text) = (Part::Result(tracked.result.id), render::result(&tracked.result));
            window.messages.push(Message::User { part, text });
            last_edit = last_edit.max(tracked.edited_after.unwrap_or(0));
        }
        let replaced = state
            .history
            .iter()
            .position(|item| matches!(item, Item::Step(step) if step.number == through));
        for item in &state.history[replaced.map_or(0, |index| index + 1)..] {
            match item {
                Item::Said { by, text } => {
                    let part = if *by == Speaker::Operator { Part::Operator } else { Part::Host };
                    window.messages.push(Message::User { part, text: text.clone() });
                }
                Item::Noted(id) => {
                    window.messages.extend(state.note(*id).map(|note| Message::User {
                        part: Part::Notes,
                        text: format!("The operator wrote a note. {}", render::note(note)),
                    }))
                }
                Item::Provided { by, result } => {
                    if let Some(tracked) = state.result(*result) {
                        last_edit = last_edit.max(tracked.edited_after.unwrap_or(0));
                        let (part, text) = window.place(state, tracked);
                        window
                            .messages
                            .push(Message::User { part, text: render::provided(*by, text) });
                    }
                }
                Item::Step(step) => window.push_step(state, step, &mut last_edit),
            }
        }
        window.remind(reminder::reminder(state));
        window
    }

    /// The reminder that this request is the first to hold.
    pub fn new_reminder(&self) -> Option<&str> {
        self.messages.last().filter(|last| last.part() == Some(Part::Reminder)).map(Message::text)
    }

    pub fn remind(&mut self, reminder: Option<String>) {
        self.messages.extend(reminder.map(|text| Message::User { part: Part::Reminder, text }));
    }

    /// The message that holds a result or its marker.
    pub(super) fn position(&self, id: ResultId) -> Option<usize> {
        let holds =
            |part| matches!(part, Some(Part::Result(held) | Part::Marker(held)) if held == id);
        self.messages.iter().rposition(|message| holds(message.part()))
    }

    /// The model's last turn among the messages before `end`.
    pub(super) fn last_turn_before(&self, end: usize) -> Option<usize> {
        self.messages[..end].iter().rposition(|message| message.part().is_none())
    }

    /// The next request, and its size.
    pub fn measured(state: &State) -> (Self, Gauge) {
        let window = Self::of(state);
        let gauge = window.gauge(state);
        (window, gauge)
    }

    fn push_step(&mut self, state: &State, step: &Step, last_edit: &mut u32) {
        self.remind(step.turn.reminder.clone());
        self.messages.push(Message::Assistant {
            text: step.turn.text.clone(),
            calls: step.turn.calls.clone(),
            opaque: step.turn.opaque.clone(),
            stale: step.number <= *last_edit,
        });
        for (call, answer) in step.exchanges() {
            let tracked = match answer {
                Some(Answer::Result(result)) => state.result(result.id),
                _ => None,
            };
            let (part, text) = match (tracked, answer) {
                (Some(tracked), _) => {
                    *last_edit = tracked.edited_after.unwrap_or(0).max(*last_edit);
                    self.place(state, tracked)
                }
                (None, Some(answer)) => render::answer(answer),
                (None, None) => (Part::Error, "Error: the call has not finished.".to_owned()),
            };
            self.messages.push(Message::Tool { part, call: call.id.clone(), text });
        }
    }

    /// A result's message: its body, or its marker.
    fn place(&mut self, state: &State, tracked: &Tracked) -> (Part, String) {
        let id = tracked.result.id;
        if let Some(marker) = &tracked.marker {
            return (Part::Marker(id), marker.text.clone());
        }
        match state.task.ablation {
            Some(Ablation::DropAfterOneTurn) if tracked.step < state.totals.steps => {
                (Part::Host, format!("[{id} dropped]"))
            }
            Some(Ablation::Hoist) => {
                self.system += &format!("\n\n{}", render::result(&tracked.result));
                (Part::Host, format!("[{id}] stands in the system prompt."))
            }
            _ => (Part::Result(id), render::result(&tracked.result)),
        }
    }

    /// The tokens at the start of this window that a server could take from its cache of `earlier`.
    pub fn shared_tokens(&self, earlier: &Self) -> usize {
        if self.system != earlier.system || self.tools != earlier.tools {
            return 0;
        }
        let pairs = self.messages.iter().zip(&earlier.messages);
        let same =
            pairs.take_while(|(new, old)| new.text() == old.text() && new.calls() == old.calls());
        text::tokens(&self.system)
            + self.schema_tokens()
            + same.map(|(new, _)| new.tokens()).sum::<usize>()
    }

    pub fn schema_tokens(&self) -> usize {
        let spec = |tool: &ToolSpec| {
            let words = [
                Cow::from(&tool.name),
                Cow::from(&tool.description),
                Cow::from(tool.parameters.to_string()),
            ];
            2 * FRAMING + words.iter().map(|part| text::tokens(part)).sum::<usize>()
        };
        self.tools.iter().map(spec).sum()
    }

    /// The size of this window of `state`, by part.
    pub fn gauge(&self, state: &State) -> Gauge {
        let mut gauge =
            Gauge { fixed: text::tokens(&self.system) + self.schema_tokens(), ..Gauge::default() };
        for message in &self.messages {
            let notes: usize =
                message.calls().iter().filter(|call| call.name == "note").map(call_tokens).sum();
            gauge.notes += notes;
            *match message.part() {
                Some(Part::Result(_)) => &mut gauge.results,
                Some(Part::Marker(_) | Part::Notes | Part::Digest) => &mut gauge.notes,
                _ => &mut gauge.talk,
            } += message.tokens() - notes;
        }
        gauge.without_clearing = gauge.total().saturating_add_signed(saved(state));
        gauge
    }
}

/// The tokens that markers and the digest keep out of the window.
fn saved(state: &State) -> isize {
    let tokens = |text: &str| text::tokens(text) as isize;
    let through = state.compacted_through();
    let results = state.results.iter().map(|tracked| match &tracked.marker {
        _ if tracked.is_within(through) && !state.is_in_window(tracked) => {
            tokens(&tracked.result.shown)
        }
        Some(marker) => tokens(&tracked.result.shown) - tokens(&marker.text),
        None => 0,
    });
    let turns = state.steps().take_while(|step| step.number <= through).map(|step| {
        tokens(&step.turn.text)
            + step.turn.calls.iter().map(|call| call_tokens(call) as isize).sum::<isize>()
    });
    results.chain(turns).sum::<isize>()
        - state.digest.as_ref().map_or(0, |digest| tokens(&digest.text))
}
