//! Checks each event before it is stored, whether it comes from the loop or from an imported file.

use super::{Answer, Event, Marker, Note, ResultId, State};

impl State {
    /// Says why `event` cannot come next. The state holds only what is durable, so a marker that
    /// passes has a note on disk.
    pub(super) fn validate(&self, event: &Event) -> Result<(), String> {
        match event {
            Event::Replied(_) if !self.unanswered().is_empty() => {
                Err("a step follows calls without answers".into())
            }
            Event::Answered { call, .. } | Event::Carried { call, .. }
                if !self.unanswered().iter().any(|open| open.id == *call) =>
            {
                Err("an answer has no call".into())
            }
            Event::Provided { .. } if !self.unanswered().is_empty() => {
                Err("a result comes between calls and their answers".into())
            }
            Event::Provided { result, .. }
                if result.id == ResultId::OPENING && self.results.is_empty() =>
            {
                Ok(())
            }
            Event::Answered { answer: Answer::Result(result), .. }
            | Event::Provided { result, .. }
                if result.id != self.next_result() =>
            {
                Err(format!("result {} is out of order", result.id))
            }
            Event::Answered { answer: Answer::Noted(note), .. }
            | Event::Noted(note)
            | Event::Carried { note, .. } => self.validate_note(note),
            Event::Cleared(markers) => {
                markers.iter().try_for_each(|marker| self.validate_marker(marker))
            }
            _ => Ok(()),
        }
    }

    fn validate_note(&self, note: &Note) -> Result<(), String> {
        let valid =
            note.id == self.next_note() && note.results.iter().all(|id| self.result(*id).is_some());
        valid
            .then_some(())
            .ok_or_else(|| format!("note {} is out of order or cites an unknown result", note.id))
    }

    fn validate_marker(&self, marker: &Marker) -> Result<(), String> {
        let noted =
            self.note(marker.note).is_some_and(|note| note.results.contains(&marker.result));
        noted
            .then_some(())
            .ok_or_else(|| format!("{} is cleared without a note that cites it", marker.result))
    }
}
