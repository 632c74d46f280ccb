//! A window, put in the form that one model takes. What all protocols must get right is done here:
//! whose reasoning goes back, the order of roles, the ids of calls and the cache's breakpoints.
//!
//! Each rule looks only at a message and at those before it, so a window that grows gives a prompt
//! that grows.

use serde_json::{Map, Value};

use super::dialect::{CacheMark, Dialect};
use super::draft::is_object;
use super::protocol::Api;
use crate::Reply;
use cairn_context::{Message, Part, Window};
use cairn_session::{Call, ToolSpec};

/// The opaque field that names the protocol and the model that the others belong to.
const AUTHOR: &str = "author";
/// Stands between a tool's message and a user's, where roles must alternate.
const BRIDGE: &str = "I have the results.";
/// OpenAI's limit on the id of a call.
const MAX_ID_BYTES: usize = 40;

pub struct Prompt<'a> {
    pub system: Text<'a>,
    pub tools: &'a [ToolSpec],
    /// Two of the user's never follow each other.
    pub turns: Vec<Turn<'a>>,
    pub reply_tokens: usize,
    /// What follows the last breakpoint is about to be cleared, and is not worth a cache write.
    pub has_short_lived_end: bool,
}

#[derive(Debug, Clone, Copy)]
pub struct Text<'a> {
    pub text: &'a str,
    pub is_breakpoint: bool,
}

pub enum Turn<'a> {
    User(Vec<Text<'a>>),
    Assistant { text: &'a str, calls: Vec<Call>, opaque: Map<String, Value> },
    Tool { call: String, result: Text<'a>, is_error: bool },
}

impl<'a> Prompt<'a> {
    pub fn new(window: &'a Window, model: &str, dialect: Dialect) -> Self {
        let author = author(model, dialect.api);
        let end = window.messages.len().saturating_sub(1);
        // OpenAI marks the end itself, which takes one of its four writes.
        let is_implied =
            |position| position == end && dialect.cache_mark == Some(CacheMark::OpenAi);
        let (mut turns, mut is_own) = (Vec::new(), false);
        for (position, message) in window.messages.iter().enumerate() {
            let is_breakpoint = window.breakpoints.contains(&position) && !is_implied(position);
            let said = Text { text: message.text(), is_breakpoint };
            match message {
                Message::User { .. } => push_user(&mut turns, said, dialect),
                Message::Tool { part, call, .. } => turns.push(Turn::Tool {
                    call: call_id(call, is_own, dialect),
                    result: said,
                    is_error: *part == Part::Error,
                }),
                Message::Assistant { text, calls, opaque, stale } => {
                    is_own = opaque.get(AUTHOR) == Some(&author);
                    let is_valid =
                        is_own && dialect.asks_reasoning && !(*stale && dialect.binds_reasoning);
                    let kept = |fields: &Map<String, Value>| {
                        if is_valid { fields.clone() } else { Map::new() }
                    };
                    let calls = calls.iter().map(|call| Call {
                        id: call_id(&call.id, is_own, dialect),
                        opaque: kept(&call.opaque),
                        ..well_formed(call)
                    });
                    turns.push(Turn::Assistant {
                        text,
                        calls: calls.collect(),
                        opaque: kept(opaque),
                    });
                }
            }
        }
        Self {
            system: Text { text: &window.system, is_breakpoint: true },
            tools: &window.tools,
            turns,
            reply_tokens: window.reply_tokens.min(dialect.output_cap),
            has_short_lived_end: window.breakpoints.last().is_some_and(|last| *last < end),
        }
    }
}

/// Records who wrote `reply`, if it holds anything that must go back to no one else.
pub fn attribute(mut reply: Reply, model: &str, api: Api) -> Reply {
    let is_portable = |call: &Call| call.opaque.is_empty() && is_usual_id(&call.id);
    if !reply.opaque.is_empty() || !reply.calls.iter().all(is_portable) {
        reply.opaque.insert(AUTHOR.to_owned(), author(model, api));
    }
    reply
}

fn author(model: &str, api: Api) -> Value {
    format!("{model} {}", api.protocol().path()).into()
}

fn push_user<'a>(turns: &mut Vec<Turn<'a>>, said: Text<'a>, dialect: Dialect) {
    match turns.last_mut() {
        Some(Turn::User(texts)) => return texts.push(said),
        // Inside the result, the operator's words could not be told from a log line's.
        Some(Turn::Tool { .. }) if dialect.alternates => {
            turns.push(Turn::Assistant { text: BRIDGE, calls: Vec::new(), opaque: Map::new() });
        }
        _ => {}
    }
    turns.push(Turn::User(vec![said]));
}

fn is_plain(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

/// Many servers check a call's name and arguments, and one malformed call would fail every later
/// request. The call's answer says what was wrong with it.
fn well_formed(call: &Call) -> Call {
    let name: String = call.name.chars().filter(|c| is_plain(*c)).take(64).collect();
    Call {
        name: if name.is_empty() { "unnamed".to_owned() } else { name },
        arguments: if is_object(&call.arguments) { &call.arguments } else { "{}" }.to_owned(),
        ..Call::default()
    }
}

fn is_usual_id(id: &str) -> bool {
    id.len() <= MAX_ID_BYTES && id.chars().all(is_plain)
}

/// An id that this server would refuse becomes nine digits of its FNV-1a hash, which all take.
fn call_id(id: &str, is_own: bool, dialect: Dialect) -> String {
    let is_taken = if dialect.has_short_ids {
        id.len() == 9 && id.chars().all(|c| c.is_ascii_alphanumeric())
    } else {
        is_own || is_usual_id(id)
    };
    if is_taken {
        return id.to_owned();
    }
    let mix = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    format!("{:09x}", id.bytes().fold(0xcbf2_9ce4_8422_2325, mix) & 0xf_ffff_ffff)
}
