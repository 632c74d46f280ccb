//! What the investigator knows: its notes, and the results that are still in view.
//!
//! It investigates from its notes and never from an old result. So it acts the same whether results
//! stay, are cleared or are compacted away, and a resumed session goes on where it stopped.

use super::calls;
use super::case::Case;
use super::commands;
use super::notes::{Kept, Note};
use cairn_context::{Contents, Window};
use cairn_core::diagnosis::Diagnosis;
use cairn_core::facts::{Observation, Signal};
use cairn_core::text;
use cairn_session::{Call, ResultId, ToolResult, ToolSpec};

/// Of the services that the operator names, this many are read.
const MOST_NAMED: usize = 8;

pub struct Memory<'w> {
    pub contents: &'w Contents,
    tools: &'w [ToolSpec],
    notes: Vec<Note>,
    /// How many of the notes are on disk. The rest are on the results that have just arrived.
    saved: usize,
}

impl<'w> Memory<'w> {
    pub fn of(window: &'w Window) -> Self {
        let contents = &window.contents;
        let notes: Vec<_> = contents.notes.iter().filter_map(Note::read).collect();
        let mut memory = Self { contents, tools: &window.tools, saved: notes.len(), notes };
        for exchange in contents.latest.iter().filter(|(call, _)| calls::reads_telemetry(call)) {
            memory.notes.push(Note::on(exchange, contents, &memory.gaps()));
        }
        for result in &contents.provided {
            if memory.observations().all(|(noted, _)| noted != result.id) {
                memory.notes.push(Note::on_evidence(result));
            }
        }
        memory
    }

    /// What each piece of the operator's evidence shows, the newest first.
    pub fn observations(&self) -> impl Iterator<Item = (ResultId, &Observation)> {
        self.notes.iter().rev().filter_map(|note| note.result.zip(note.kept.observation.as_deref()))
    }

    /// The calls that save the new notes.
    pub fn unsaved(&self) -> impl Iterator<Item = Call> {
        self.notes[self.saved..].iter().map(Note::call)
    }

    pub fn offers(&self, tool: &str) -> bool {
        self.tools.iter().any(|offered| offered.name == tool)
    }

    /// The notes on a call, the newest first.
    pub fn notes_on(&self, call: &Call) -> impl Iterator<Item = &Note> + use<'_> {
        let key = calls::key(call);
        self.notes.iter().rev().filter(move |note| note.about == key)
    }

    pub fn gaps(&self) -> Vec<String> {
        let is_current = |note: &&Note| {
            note.result.is_some()
                || !self
                    .notes
                    .iter()
                    .any(|other| other.about == note.about && other.result.is_some())
        };
        self.notes.iter().filter(is_current).flat_map(|note| note.kept.gaps.clone()).collect()
    }

    pub fn overview(&self) -> Option<&Kept> {
        self.notes_on(&calls::overview()).find(|note| note.result.is_some()).map(|note| &note.kept)
    }

    /// The note on the diagnosis.
    pub fn case_note(&self) -> Option<&Note> {
        commands::deepest_case(self)
    }

    pub fn case(&self) -> Option<&Case> {
        self.case_note()?.kept.case.as_ref()
    }

    /// The whole diagnosis, while it is in view.
    pub fn diagnosis(&self) -> Option<&'w Diagnosis> {
        let id = self.case_note()?.result?;
        self.contents.results.iter().find(|result| result.id == id)?.facts.diagnosis.as_deref()
    }

    /// The call that brings the diagnosis back, if it has left the window.
    pub fn recall_diagnosis(&self) -> Option<Call> {
        let id = self.case_note()?.result.filter(|_| self.diagnosis().is_none())?;
        Some(calls::recall(&id.to_string()))
    }

    /// What this call gave in the last step, if it was made there.
    pub fn outcome(&self, call: &Call) -> Option<Result<&'w ToolResult, &'w str>> {
        let key = calls::key(call);
        let (_, outcome) = self.contents.latest.iter().find(|(made, _)| calls::key(made) == key)?;
        Some(outcome.as_deref().map_err(String::as_str))
    }

    pub fn has(&self, signal: Signal) -> bool {
        self.overview().is_none_or(|overview| !overview.absent.contains(&signal))
    }

    /// Whether the tools may know a service by this name. A host that left no telemetry is none.
    pub fn may_know(&self, service: &str) -> bool {
        self.overview().is_none_or(|Kept { services, more_services, .. }| {
            *more_services || services.is_empty() || services.iter().any(|name| name == service)
        })
    }

    /// The services that a text names in full.
    pub fn named(&self, said: &str) -> Vec<String> {
        let named = self.services().filter(|name| text::mentions(said, name));
        named.take(MOST_NAMED).cloned().collect()
    }

    /// As `named`, or else by a word that only one service has in its name: `cart` for `cart-api`.
    pub fn alluded_to(&self, said: &str) -> Vec<String> {
        let named = self.named(said);
        if !named.is_empty() {
            return named;
        }
        let words = said.split(|c: char| !c.is_alphanumeric());
        words.filter_map(|word| self.service_with(word)).take(MOST_NAMED).cloned().collect()
    }

    /// The only service whose name has this word among its parts.
    pub fn service_with(&self, word: &str) -> Option<&String> {
        let has =
            |name: &&String| name.split(['-', '_', '.']).any(|p| p.eq_ignore_ascii_case(word));
        let mut fitting = self.services().filter(has);
        fitting.next().filter(|_| word.len() > 2 && fitting.next().is_none())
    }

    fn services(&self) -> impl Iterator<Item = &String> {
        self.overview().into_iter().flat_map(|overview| &overview.services)
    }
}
