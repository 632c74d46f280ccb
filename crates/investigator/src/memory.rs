//! What the investigator knows, read from its window alone.
//!
//! It decides from its notes and never from an old result. So it acts the same whether results
//! stay, are cleared or are compacted away, and a resumed session goes on where it stopped.

use super::gist;
use super::look::Look;
use cairn_context::{Message, Part, Window};
use cairn_session::{Call, ResultId};
use cairn_tools::host::NoteArgs;

/// A note of the investigator's: `Title: gist`, then the lines of the result that it keeps.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Note {
    pub text: String,
    pub result: Option<ResultId>,
}

impl Note {
    pub fn gist(&self) -> &str {
        let head = self.text.lines().next().unwrap_or_default();
        head.split_once(": ").map_or(head, |(_, gist)| gist)
    }

    pub fn kept(&self) -> impl Iterator<Item = &str> {
        self.text.lines().filter_map(|line| line.strip_prefix(gist::KEPT))
    }

    pub fn is_titled(&self, title: &str) -> bool {
        self.text.strip_prefix(title).is_some_and(|rest| rest.starts_with(": "))
    }

    pub fn arguments(&self) -> NoteArgs {
        let results = self.result.iter().map(ToString::to_string).collect();
        NoteArgs { text: self.text.clone(), results, supersedes: None }
    }
}

/// The notes in a digest or in the answer to `read_notes`.
pub fn notes_in(text: &str) -> Vec<Note> {
    let mut notes: Vec<Note> = Vec::new();
    for line in text.lines() {
        if let Some((_, rest)) = line.strip_prefix("[n").and_then(|line| line.split_once("] ")) {
            let cited = rest.strip_prefix('(').and_then(|rest| rest.split_once(") "));
            let result = cited.and_then(|(pointer, _)| pointer.parse().ok());
            notes.push(Note { text: cited.map_or(rest, |(_, text)| text).to_owned(), result });
        } else if let Some(note) = notes.last_mut().filter(|_| line.starts_with(gist::KEPT)) {
            note.text = format!("{}\n{line}", note.text);
        }
    }
    notes
}

#[derive(Default)]
pub struct Memory<'w> {
    pub task: &'w str,
    notes: Vec<Note>,
    /// How many of the notes are on disk. The rest are written in this step.
    saved: usize,
    /// The results whose text is in the window.
    results: Vec<(ResultId, &'w str)>,
    /// What the operator said while the investigation ran.
    pub hints: Vec<&'w str>,
    /// What the operator asked after the verdict, unless that has been answered.
    pub follow_up: Option<&'w str>,
    pub refusals: Vec<&'w str>,
    pub has_concluded: bool,
    /// The arguments of the last call of `plan`.
    pub plan: Option<&'w str>,
    tools: Vec<&'w str>,
}

impl<'w> Memory<'w> {
    pub fn of(window: &'w Window) -> Self {
        let tools = window.tools.iter().map(|tool| tool.name.as_str()).collect();
        let mut memory = Self { tools, ..Self::default() };
        let (mut asked, mut answers) = (&[][..], Vec::new());
        for message in &window.messages {
            match message {
                Message::User { part, text } => memory.hear(*part, text),
                Message::Assistant { calls, .. } => asked = calls,
                Message::Tool { part, call, text } => {
                    let Some(call) = asked.iter().find(|asked| asked.id == *call) else { continue };
                    memory.record(call, *part, text);
                    answers.extend(Look::of(call).map(|look| (look, *part, text.as_str())));
                }
            }
        }
        memory.saved = memory.notes.len();
        for (look, part, text) in answers {
            let (result, text) = match (part, hoisted(window, text)) {
                (Part::Result(id), _) => {
                    (Some(id), text.split_once("] ").map_or(text, |(_, body)| body))
                }
                (_, Some((id, body))) => (Some(id), body),
                _ => (None, text),
            };
            memory.results.extend(result.map(|id| (id, text)));
            memory.take_note(&look, result, text);
        }
        memory
    }

    fn hear(&mut self, part: Part, text: &'w str) {
        match part {
            Part::Task => self.task = text,
            Part::Operator if self.has_concluded => self.follow_up = Some(text),
            Part::Operator => self.hints.push(text),
            Part::Digest => {
                self.notes.extend(notes_in(text));
                for line in text.lines() {
                    self.has_concluded |= line.starts_with("Verdict (");
                    if let Some(said) = line.strip_prefix("The operator said: ") {
                        self.hear(Part::Operator, said);
                    }
                }
            }
            _ => {}
        }
    }

    fn record(&mut self, call: &'w Call, part: Part, answer: &'w str) {
        match (call.name.as_str(), part) {
            ("plan", _) => self.plan = Some(&call.arguments),
            ("conclude", Part::Error) => self.refusals.push(answer),
            ("conclude", _) => self.has_concluded = true,
            // Even a note that could not be saved counts, or it would be tried for ever.
            ("note", _) => {
                let arguments: NoteArgs = serde_json::from_str(&call.arguments).unwrap_or_default();
                let result = arguments.results.first().and_then(|pointer| pointer.parse().ok());
                self.notes.push(Note { text: arguments.text, result });
            }
            _ => {}
        }
    }

    /// Notes what a look showed, unless that is done. Without a result, `text` says why not.
    fn take_note(&mut self, look: &Look, result: Option<ResultId>, text: &str) {
        if self.note(look).is_none() {
            let body = if result.is_some() { gist::of(look, text) } else { gist::unread(text) };
            self.write(&look.title(), &body, result);
        }
    }

    pub fn write(&mut self, title: &str, body: &str, result: Option<ResultId>) {
        self.notes.push(Note { text: format!("{title}: {body}"), result });
    }

    /// Whether a look still needs its call. What is in the window is read without one.
    pub fn needs(&mut self, look: &Look) -> bool {
        if let Look::Reread(id, _) = look
            && let Some(&(_, text)) = self.results.iter().find(|(result, _)| result == id)
        {
            self.take_note(look, Some(*id), text);
        }
        self.note(look).is_none() && self.offers(&look.call().name)
    }

    pub fn note(&self, look: &Look) -> Option<&Note> {
        self.titled(&look.title())
    }

    pub fn titled(&self, title: &str) -> Option<&Note> {
        self.notes.iter().find(|note| note.is_titled(title))
    }

    /// The lines that the note on a look keeps.
    pub fn kept(&self, look: &Look) -> Vec<&str> {
        self.note(look).into_iter().flat_map(Note::kept).collect()
    }

    pub fn notes(&self) -> &[Note] {
        &self.notes
    }

    pub fn unsaved(&self) -> &[Note] {
        &self.notes[self.saved..]
    }

    pub fn offers(&self, tool: &str) -> bool {
        self.tools.contains(&tool)
    }
}

/// A result that the host has moved into the system prompt, by the line that stands in its place.
fn hoisted<'w>(window: &'w Window, stand_in: &str) -> Option<(ResultId, &'w str)> {
    let id: ResultId = stand_in.split_once(' ')?.0.parse().ok()?;
    let (_, rest) = window.system.split_once(&format!("\n\n[{id}] "))?;
    Some((id, rest.split("\n\n[r").next()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn notes_are_read_back_from_a_digest_without_the_lines_around_them() {
        let digest =
            "Digest\n[n1] (r2) Logs of a: 2 stand out\n> one\n> two\nPlan: x\n[n2] Cause: a";
        let notes = notes_in(digest);
        assert_eq!((notes[0].result, notes[0].gist()), (Some(ResultId(2)), "2 stand out"));
        assert_eq!(notes[0].kept().collect::<Vec<_>>(), ["one", "two"]);
        assert!(notes[1].is_titled("Cause") && notes[1].result.is_none());
    }
}
