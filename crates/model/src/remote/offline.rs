//! The readers of both APIs without a server, for the fuzzer.

use serde_json::Value;

use super::draft::Draft;
use super::fault::Fault;
use super::{chat, responses};
use crate::Reply;
use cairn_context::Window;

/// The whole replies that the APIs make of `events`. A refusal is read as the loop would read it.
pub fn read_stream(events: &[Value], window: &Window) -> Vec<Reply> {
    let read = |absorb: fn(&mut Draft, &Value) -> Result<(), Fault>| {
        let mut draft = Draft::default();
        let absorbed = events.iter().try_for_each(|event| absorb(&mut draft, event));
        let weigh = |fault: &Fault| {
            if let Fault::Refused(refusal) = fault {
                let _ = (refusal.overflow(), fault.pause(1), fault.to_string());
            }
        };
        absorbed.and_then(|()| draft.into_reply(window)).inspect_err(weigh).ok()
    };
    [chat::absorb, responses::absorb].into_iter().filter_map(read).collect()
}
