//! The screen's fold of a session: the state, the blocks of the transcript, and the data of the
//! charts. Live runs and replays both draw from this and from nothing else.

use std::sync::Arc;

use cairn_context::Window;
use cairn_context::payback::Gain;
use cairn_core::facts::Edge;
use cairn_core::text;
use cairn_session::{
    Answer, Call, ClearPolicy, Ending, Entry, Event, Evidence, Gauge, Marker, NoteId, Origin,
    ResultId, Settings, Speaker, State, Verdict,
};

/// Measuring the window is linear in the session. Past this many steps it would take a visible part
/// of a frame, so the gauge shows what the last request measured.
const MEASURED_STEPS: u32 = 200;
/// The transcript shows this much of a verdict's evidence, so that the whole card fits 24 rows.
const QUOTES: usize = 4;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Story {
    pub entries: Vec<Arc<Entry>>,
    pub state: State,
    pub blocks: Vec<Block>,
    /// One for each step.
    pub samples: Vec<Sample>,
    /// The size of the next request.
    pub gauge: Gauge,
    /// The calls between services from all results, cached so that no frame has to collect them.
    pub edges: Vec<Edge>,
}

/// One thing that can be selected in the transcript.
#[derive(Debug, Clone, PartialEq)]
pub enum Block {
    Asked(String),
    Thought(String),
    Result(ResultId),
    Note(NoteId),
    Cleared {
        results: Vec<ResultId>,
        gain: Gain,
    },
    Remark(Tone, String),
    Verdict(Box<Verdict>),
    Quote(Evidence),
    /// The last row of a verdict's card: what the card leaves out.
    Rest(String),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Warning,
    Failure,
    Compaction,
}

/// The request of one step, and what happened to the window between it and the next.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Sample {
    pub gauge: Gauge,
    pub cleared: bool,
    pub recalled: bool,
    pub compacted: bool,
}

impl Story {
    pub fn extend(&mut self, entries: impl IntoIterator<Item = Arc<Entry>>) {
        let mut has_new_edges = false;
        for entry in entries {
            has_new_edges |= match &entry.event {
                Event::Answered { answer: Answer::Result(result), .. }
                | Event::Provided { result, .. } => !result.facts.edges.is_empty(),
                event => matches!(event, Event::Surveyed { .. }),
            };
            self.narrate(&entry.event);
            self.state.apply(&entry.event);
            self.entries.push(entry);
        }
        if has_new_edges {
            self.edges = self.state.edges().into_iter().cloned().collect();
        }
        self.gauge = match self.samples.last() {
            Some(last) if self.state.totals.steps > MEASURED_STEPS => last.gauge,
            _ if self.entries.is_empty() => Gauge::default(),
            _ => Window::of(&self.state).gauge(&self.state),
        };
    }

    /// Keeps the first `length` entries, and returns the rest.
    pub fn rewind(&mut self, length: usize) -> Vec<Arc<Entry>> {
        let mut entries = std::mem::take(self).entries;
        let later = entries.split_off(length.min(entries.len()));
        self.extend(entries);
        later
    }

    /// The state from which the request of `step` was made.
    pub fn before(&self, step: u32) -> State {
        let mut state = State::default();
        for entry in &self.entries {
            if matches!(entry.event, Event::Replied(_)) && state.totals.steps + 1 == step {
                break;
            }
            state.apply(&entry.event);
        }
        state
    }

    pub fn suspect(&self) -> Option<&str> {
        Some(&self.state.verdict.as_ref()?.suspects.first()?.service)
    }

    /// Runs before the event is applied, so that it can tell what the event changes.
    fn narrate(&mut self, event: &Event) {
        match event {
            Event::Started(task) => self.blocks.push(Block::Asked(task.question.clone())),
            Event::Surveyed { inventory, .. } if self.state.briefing.is_none() => {
                let records = text::plural(inventory.records, "record");
                let services = text::plural(inventory.services.len() as u64, "service");
                if inventory.records > 0 {
                    self.remark(Tone::Plain, format!("Read {records} of {services}"));
                }
                inventory.gaps.iter().for_each(|gap| self.remark(Tone::Warning, gap.to_string()));
            }
            Event::Indexed { changes, .. } => {
                changes.iter().for_each(|change| self.remark(Tone::Warning, change.to_string()));
            }
            Event::Said { by: Speaker::Operator, text } => {
                self.blocks.push(Block::Asked(text.clone()));
            }
            Event::Said { by: Speaker::Host, text } => self.remark(Tone::Plain, text.clone()),
            Event::Replied(turn) => {
                self.samples.push(Sample { gauge: turn.gauge, ..Sample::default() });
                if !turn.text.trim().is_empty() {
                    self.blocks.push(Block::Thought(turn.text.clone()));
                }
            }
            Event::Answered { call, answer } => self.narrate_answer(call, answer),
            Event::Provided { result, .. } => self.blocks.push(Block::Result(result.id)),
            Event::Noted(note) | Event::Carried { note, .. } => {
                self.blocks.push(Block::Note(note.id))
            }
            Event::Cleared(markers) => self.narrate_clear(markers),
            Event::Pinned { result, pinned } => {
                let verb = if *pinned { "Pinned" } else { "Unpinned" };
                self.remark(Tone::Plain, format!("{verb} {result}"));
            }
            Event::Restored(result) => {
                self.mark(|sample| sample.recalled = true);
                self.remark(Tone::Plain, format!("Put {result} back into the window, pinned"));
            }
            Event::Compacted { through, digest } => {
                self.mark(|sample| sample.compacted = true);
                let said = format!("A digest replaces steps 1 to {through}:\n{digest}");
                self.remark(Tone::Compaction, said);
            }
            Event::Tuned(settings) => {
                self.remark(
                    Tone::Plain,
                    format!("From here on: {}; model {}", clearing(settings), settings.model),
                );
            }
            Event::Notice(notice) => self.remark(Tone::Warning, notice.clone()),
            Event::Ended { ending, verdict } => self.narrate_end(ending, verdict.as_ref()),
            Event::Relocated(_)
            | Event::Surveyed { .. }
            | Event::Assessed(_)
            | Event::Billed(_) => {}
        }
    }

    fn narrate_answer(&mut self, call: &str, answer: &Answer) {
        let label = || {
            let calls = self.state.unanswered();
            calls.iter().find(|open| open.id == call).map(Call::label).unwrap_or_default()
        };
        match answer {
            Answer::Result(result) => {
                self.blocks.push(Block::Result(result.id));
                if matches!(result.origin, Origin::Recall(_)) {
                    self.mark(|sample| sample.recalled = true);
                }
            }
            Answer::Planned(_) => {}
            Answer::Noted(note) => self.blocks.push(Block::Note(note.id)),
            Answer::Notes(_) => self.remark(Tone::Plain, "Read the notes again".to_owned()),
            Answer::Concluded(verdict) => self.narrate_verdict(verdict),
            Answer::Refused(open) => self.remark(Tone::Warning, open.clone()),
            Answer::Repeated { result, .. } => {
                self.remark(Tone::Plain, format!("{} repeats {result}", label()));
            }
            Answer::Error(reason) => self.remark(Tone::Failure, format!("{}: {reason}", label())),
        }
    }

    fn narrate_clear(&mut self, markers: &[Marker]) {
        let results = markers.iter().map(|marker| marker.result).collect();
        let gain = if self.state.totals.steps > MEASURED_STEPS {
            Gain { freed: self.state.freed_by(markers), ..Gain::default() }
        } else {
            Gain::of(&self.state, markers)
        };
        self.blocks.push(Block::Cleared { results, gain });
        self.mark(|sample| sample.cleared = true);
    }

    fn narrate_end(&mut self, ending: &Ending, verdict: Option<&Verdict>) {
        // A run that was cut short is about to go on; its interim verdict is not shown.
        let is_final = !matches!(ending, Ending::Interrupted | Ending::Failed(_))
            && !self.state.is_plain_answer();
        if let Some(verdict) =
            verdict.filter(|&new| is_final && self.state.verdict.as_ref() != Some(new))
        {
            self.narrate_verdict(verdict);
        }
        match ending {
            Ending::Concluded | Ending::Answered => {}
            Ending::Failed(reason) => self.remark(Tone::Failure, reason.clone()),
            stopped => self.remark(Tone::Warning, stopped.to_string()),
        }
    }

    fn narrate_verdict(&mut self, verdict: &Verdict) {
        self.blocks.push(Block::Verdict(Box::new(self.state.with_changes(verdict))));
        self.blocks.extend(verdict.evidence.iter().take(QUOTES).cloned().map(Block::Quote));
        let quotes = text::plural(verdict.evidence.len() as u64, "quote");
        let gaps = text::plural(verdict.gaps.len() as u64, "gap");
        self.blocks.push(Block::Rest(format!("{quotes}, {gaps}")));
    }

    fn remark(&mut self, tone: Tone, text: String) {
        self.blocks.push(Block::Remark(tone, text));
    }

    fn mark(&mut self, mark: impl FnOnce(&mut Sample)) {
        self.samples.last_mut().map(mark);
    }
}

/// `clear ≥ 8 KB, eager`
pub fn clearing(settings: &Settings) -> String {
    if !settings.clears() {
        return "clearing off".to_owned();
    }
    if settings.clear_policy == ClearPolicy::Payback {
        return "clear when it pays".to_owned();
    }
    let policy = format!("{:?}", settings.clear_policy).to_lowercase();
    format!("clear ≥ {}, {policy}", text::size(settings.clear_bytes as u64))
}
