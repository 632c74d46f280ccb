//! The readers of all protocols without a server, for the fuzzer.

use serde_json::Value;

use super::draft::Draft;
use super::fault::Fault;
use super::protocol::Api;
use crate::Reply;
use cairn_context::Window;

/// The whole replies that the protocols make of `events`. A refusal is read as the loop would read it.
pub fn read_stream(events: &[Value], window: &Window) -> Vec<Reply> {
    let read = |api: Api| {
        let mut draft = Draft::default();
        let absorbed = events.iter().try_for_each(|event| api.protocol().absorb(&mut draft, event));
        let weigh = |fault: &Fault| {
            if let Fault::Refused(refusal) = fault {
                let _ = (refusal.overflow(), fault.pause(1), fault.to_string());
            }
        };
        absorbed.and_then(|()| draft.into_reply(window)).inspect_err(weigh).ok()
    };
    Api::ALL.into_iter().filter_map(read).collect()
}
