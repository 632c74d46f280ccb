//! A session with placeholders in place of its credentials, for everything that is handed to others.

use std::io::{self, BufWriter, Read, Seek};
use std::path::Path;
use std::sync::Arc;

use super::folder::DATA;
use super::{Folder, StoreError, WithPath};
use crate::{Answer, Blob, Entry, Event, State};
use cairn_redact::Redactor;

impl Event {
    /// A copy with every string redacted, whichever field holds it.
    pub fn redacted(&self, redactor: &mut Redactor) -> serde_json::Result<Self> {
        let mut value = serde_json::to_value(self)?;
        redactor.learn_in(&mut value);
        redactor.redact_in(&mut value);
        serde_json::from_value(value)
    }
}

impl Folder {
    /// This session's `entries`, redacted. A verdict's quotes still stand in the results they cite.
    pub fn redact(
        &self,
        entries: &[Entry],
        redactor: &mut Redactor,
    ) -> Result<Vec<Entry>, StoreError> {
        let state = State::fold(entries);
        state.inventory.services.keys().for_each(|service| redactor.spare(service));
        // A value that only a late event marks must not stay in an early one.
        for entry in entries {
            redactor.learn_in(&mut serde_json::to_value(&entry.event).while_reading(self.path())?);
        }
        let redact = |Entry { at, mut event }| {
            match &mut event {
                Event::Answered { answer: Answer::Concluded(verdict), .. }
                | Event::Ended { verdict: Some(verdict), .. } => {
                    for evidence in &mut verdict.evidence {
                        let cited = state.result(evidence.pointer);
                        let shown = cited.map_or("", |tracked| &tracked.result.shown);
                        evidence.quote = redactor.redact_quote(shown, &evidence.quote);
                    }
                }
                // Reasoning is signed or encrypted by the model's server, so it cannot be edited.
                Event::Replied(turn) => {
                    turn.opaque.clear();
                    turn.calls.iter_mut().for_each(|call| call.opaque.clear());
                }
                _ => {}
            }
            Ok(Entry { at, event: event.redacted(redactor).while_reading(self.path())? })
        };
        entries.iter().cloned().map(redact).collect()
    }

    /// Writes redacted copies of the bodies and the telemetry under `scratch`, and gives that folder
    /// with the redacted events. `open_text` unpacks and decodes a file of telemetry.
    pub fn redacted_copy<R: Read>(
        &self,
        raw: &[Entry],
        scratch: &Path,
        redactor: &mut Redactor,
        open_text: impl Fn(&Path) -> io::Result<R>,
    ) -> Result<(Folder, Vec<Entry>), StoreError> {
        let (copy, state) = (Folder::new(scratch, self.id().clone()), State::fold(raw));
        let mut data = self.files()?;
        data.retain(|file| file.starts_with(DATA));
        for path in data.iter().map(|file| self.path().join(file)) {
            open_text(&path).and_then(|text| redactor.learn_file(text)).while_reading(&path)?;
        }
        for tracked in state.results.iter().filter(|tracked| tracked.result.spilled.is_some()) {
            redactor.learn(&self.body(&tracked.result)?);
        }

        let mut entries = self.redact(raw, redactor)?;
        for entry in &mut entries {
            if let Event::Answered { answer: Answer::Result(result), .. }
            | Event::Provided { result, .. } = &mut entry.event
                && result.spilled.is_some()
            {
                let body = redactor.redact(&self.body(result)?);
                let blob = Blob::of(&body);
                copy.write(&blob.file().unwrap_or_default(), body.as_bytes())?;
                Arc::make_mut(result).spilled = Some(blob);
            }
        }
        for file in data {
            let path = self.path().join(&file);
            let mut redact = || -> io::Result<_> {
                let mut out = BufWriter::new(tempfile::tempfile_in(scratch)?);
                redactor.redact_file(open_text(&path)?, &mut out)?;
                let mut redacted = out.into_inner()?;
                redacted.rewind().map(|()| redacted)
            };
            copy.write(&file, redact().while_reading(&path)?)?;
        }
        Ok((copy, entries))
    }
}
