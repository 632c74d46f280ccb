//! Anthropic's Messages API.

use serde_json::{Value, json};

use super::{Protocol, marked};
use crate::remote::dialect::Dialect;
use crate::remote::draft::{Draft, Finish, arguments_text};
use crate::remote::fault::{Fault, Refusal};
use crate::remote::prompt::{Prompt, Text, Turn};
use cairn_session::{Call, ToolSpec, Usage};

/// The opaque field that lists a turn's blocks, which must go back in their order. Thinking is kept
/// whole. Of a text or a call only the type is kept, since the turn holds the rest.
const BLOCKS: &str = "blocks";

pub struct Messages;

impl Protocol for Messages {
    fn title(&self) -> &'static str {
        "Messages"
    }

    fn path(&self) -> &'static str {
        "/messages"
    }

    fn headers(&self) -> &'static [(&'static str, &'static str)] {
        &[("anthropic-version", "2023-06-01")]
    }

    fn request(&self, prompt: &Prompt<'_>, dialect: Dialect) -> Value {
        // The results of a turn's calls, and what follows them, are one message.
        let mut messages: Vec<(&str, Vec<Value>)> = Vec::new();
        for (role, blocks) in prompt.turns.iter().map(|turn| blocks(turn, dialect)) {
            match messages.last_mut() {
                Some((last, content)) if *last == role => content.extend(blocks),
                _ if blocks.is_empty() => {}
                _ => messages.push((role, blocks)),
            }
        }
        let mut body = json!({"max_tokens": prompt.reply_tokens});
        if !prompt.tools.is_empty() {
            body["tools"] = prompt.tools.iter().map(tool).collect();
        }
        // Tools come before the system prompt in the cache, so its mark covers both.
        if let Some(system) = text_block(prompt.system, dialect) {
            body["system"] = json!([system]);
        }
        let message =
            |(role, content): (&str, Vec<Value>)| json!({"role": role, "content": content});
        body["messages"] = messages.into_iter().map(message).collect();
        if dialect.thinks {
            body["thinking"] = json!({"type": "adaptive"});
        }
        body
    }

    fn absorb(&self, draft: &mut Draft, event: &Value) -> Result<(), Fault> {
        if let Some(error) = event.get("error").filter(|error| !error.is_null()) {
            return Err(Fault::Refused(Refusal::in_stream(error)));
        }
        let index = event["index"].as_u64();
        match event["type"].as_str() {
            Some("message_start") => count(draft, &event["message"]["usage"]),
            Some("content_block_start") => start_block(draft, index, &event["content_block"]),
            Some("content_block_delta") => extend_block(draft, index, &event["delta"]),
            Some("message_delta") => finish(draft, &event["delta"], &event["usage"]),
            Some("message") => {
                for block in event["content"].as_array().into_iter().flatten() {
                    start_block(draft, None, block);
                }
                finish(draft, event, &event["usage"]);
            }
            _ => {}
        }
        Ok(())
    }
}

fn tool(ToolSpec { name, description, parameters }: &ToolSpec) -> Value {
    json!({"name": name, "description": description, "input_schema": parameters})
}

/// A blank text block is refused.
fn text_block(text: Text<'_>, dialect: Dialect) -> Option<Value> {
    let is_blank = text.text.trim().is_empty();
    (!is_blank).then(|| marked(json!({"type": "text", "text": text.text}), text, dialect))
}

fn blocks(turn: &Turn<'_>, dialect: Dialect) -> (&'static str, Vec<Value>) {
    match turn {
        Turn::User(texts) => {
            ("user", texts.iter().filter_map(|text| text_block(*text, dialect)).collect())
        }
        Turn::Tool { call, result, is_error } => {
            let mut block =
                json!({"type": "tool_result", "tool_use_id": call, "content": result.text});
            if *is_error {
                block["is_error"] = true.into();
            }
            ("user", vec![marked(block, *result, dialect)])
        }
        Turn::Assistant { text, calls, opaque } => {
            let mut text = text_block(Text { text, is_breakpoint: false }, dialect);
            let mut calls = calls.iter().map(tool_use);
            let order = opaque.get(BLOCKS).and_then(Value::as_array).into_iter().flatten();
            let mut blocks: Vec<_> = order
                .filter_map(|block| match block["type"].as_str() {
                    Some("text") => text.take(),
                    Some("tool_use") => calls.next(),
                    _ => Some(block.clone()),
                })
                .collect();
            blocks.extend(text.into_iter().chain(calls));
            ("assistant", blocks)
        }
    }
}

fn tool_use(call: &Call) -> Value {
    let input: Value = serde_json::from_str(&call.arguments).unwrap_or_default();
    json!({"type": "tool_use", "id": call.id, "name": call.name, "input": input})
}

fn start_block(draft: &mut Draft, index: Option<u64>, block: &Value) {
    let field = |key: &str| block[key].as_str().unwrap_or_default();
    let kept = match field("type") {
        "thinking" | "redacted_thinking" => block.clone(),
        "text" => {
            draft.reply.text += field("text");
            json!({"type": "text"})
        }
        "tool_use" => {
            // In a stream the input starts as an empty object, and its text follows.
            let arguments = Some(arguments_text(&block["input"])).filter(|input| input != "{}");
            draft.indexes.push(index);
            draft.reply.calls.push(Call {
                id: field("id").to_owned(),
                name: field("name").to_owned(),
                arguments: arguments.unwrap_or_default(),
                ..Call::default()
            });
            json!({"type": "tool_use"})
        }
        _ => return,
    };
    if let Value::Array(blocks) = draft.reply.opaque.entry(BLOCKS).or_insert(json!([])) {
        blocks.push(kept);
    }
}

fn extend_block(draft: &mut Draft, index: Option<u64>, delta: &Value) {
    let reply = &mut draft.reply;
    let more = |key: &str| delta[key].as_str().unwrap_or_default();
    let key = match more("type") {
        "thinking_delta" => "thinking",
        "signature_delta" => "signature",
        "text_delta" => return reply.text.push_str(more("text")),
        "input_json_delta" => {
            let position = draft.indexes.iter().rposition(|known| *known == index);
            if let Some(call) = position.and_then(|position| reply.calls.get_mut(position)) {
                call.arguments += more("partial_json");
            }
            return;
        }
        _ => return,
    };
    let blocks = reply.opaque.get_mut(BLOCKS).and_then(Value::as_array_mut);
    if let Some(block) = blocks.into_iter().flatten().rfind(|block| block["type"] == "thinking") {
        match &mut block[key] {
            Value::String(text) => *text += more(key),
            absent => *absent = more(key).into(),
        }
    }
}

fn finish(draft: &mut Draft, end: &Value, usage: &Value) {
    count(draft, usage);
    let finish = match end["stop_reason"].as_str() {
        None => return,
        Some("max_tokens" | "model_context_window_exceeded") => Finish::OutOfTokens,
        Some("refusal") => Finish::Filtered,
        Some(_) => Finish::Complete,
    };
    draft.finish = Some(finish);
    let is_cut = finish != Finish::Complete;
    // A call without arguments streams none. Only the last one can have been cut before them.
    for call in draft.reply.calls.iter_mut().rev().skip(usize::from(is_cut)) {
        if call.arguments.is_empty() {
            call.arguments = "{}".to_owned();
        }
    }
    if let Some(Value::Array(blocks)) = draft.reply.opaque.get_mut(BLOCKS).filter(|_| is_cut) {
        let is_unsigned = |block: &Value| block["signature"].as_str().is_none_or(str::is_empty);
        blocks.retain(|block| block["type"] != "thinking" || !is_unsigned(block));
    }
}

/// Each figure is a running total, and an event may leave any out. This API's `input_tokens` are
/// only those that were neither read from the cache nor written to it.
fn count(draft: &mut Draft, usage: &Value) {
    let known = draft.reply.usage.unwrap_or_default();
    let figure = |key: &str, known: u64| usage[key].as_u64().filter(|n| *n > 0).unwrap_or(known);
    let cached = known.cached_tokens.saturating_add(known.cache_write_tokens);
    let fresh = figure("input_tokens", known.input_tokens.saturating_sub(cached));
    let cached_tokens = figure("cache_read_input_tokens", known.cached_tokens);
    let cache_write_tokens = figure("cache_creation_input_tokens", known.cache_write_tokens);
    let input_tokens = fresh.saturating_add(cached_tokens).saturating_add(cache_write_tokens);
    let output_tokens = figure("output_tokens", known.output_tokens);
    let usage = Usage { input_tokens, cached_tokens, cache_write_tokens, output_tokens };
    draft.reply.usage = (input_tokens > 0).then_some(usage);
}
