//! The recoverability probe: can the model restate symptom and cause from the notes alone?

use super::Agent;
use cairn_context::{Message, Part, Window, render};
use cairn_model::ModelError;
use cairn_session::Call;
use cairn_tools::host;

/// One turn to read the notes, one to answer, and one to spare.
const TURNS: usize = 3;

/// What the model said with nothing but `read_notes`. The probe is not part of the session.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Probe {
    pub read_notes: bool,
    pub answer: String,
}

impl Agent {
    pub async fn probe(&self) -> Result<Probe, ModelError> {
        let state = self.state();
        let mut window = Window {
            system: self.parts.prompts.quick.clone(),
            tools: vec![host::read_notes_spec()],
            messages: vec![Message::User {
                part: Part::Task,
                text: self.parts.prompts.probe.clone(),
            }],
            reply_tokens: state.settings.reply_tokens(),
            ..Window::default()
        };
        let mut probe = Probe::default();
        for turn in 0..TURNS {
            let reply = self.parts.model.reply(&window, &|_| {}).await?;
            let Some(call) = reply.calls.into_iter().next() else {
                probe.answer = reply.text;
                break;
            };
            let call = Call { id: format!("probe{turn:04}"), ..call };
            let (part, text) = if call.name == "read_notes" {
                probe.read_notes = true;
                window.contents.notes = Window::of(state).contents.notes;
                (Part::Notes, render::notes(&state.notes))
            } else {
                (Part::Error, "Error: only read_notes is available.".to_owned())
            };
            let answer = Message::Tool { part, call: call.id.clone(), text };
            let asked = Message::Assistant {
                text: reply.text,
                calls: vec![call],
                opaque: reply.opaque,
                stale: false,
            };
            window.messages.extend([asked, answer]);
        }
        Ok(probe)
    }
}
