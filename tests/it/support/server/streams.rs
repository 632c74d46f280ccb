//! A turn as each protocol streams it: in fragments, with the provider's reasoning and its usage.

use axum::response::Response;
use serde_json::{Value, json};

use super::reply::{End, chunk, events, finished};
use super::request::{Block, Kind};
use super::rules::signature;
use super::{Provider, Request};

const THOUGHT: &str = "Let me see.";

type Calls = [(String, String)];

pub fn turn(provider: Provider, request: &Request, text: &str, calls: &Calls) -> Response {
    match provider {
        Provider::Anthropic => events(messages(request, text, calls), End::Close),
        Provider::OpenAiResponses => events(responses(request, text, calls), End::Close),
        _ => events(chat(provider, request, text, calls), End::Done),
    }
}

fn halves(whole: &str) -> [&str; 2] {
    whole.split_at(whole.floor_char_boundary(whole.len() / 2)).into()
}

/// The usage comes in a last chunk that has no choices.
fn chat(provider: Provider, request: &Request, text: &str, calls: &Calls) -> Vec<Value> {
    let mut chunks = vec![chunk(json!({"role": "assistant"}))];
    chunks.extend(halves(text).map(|half| chunk(json!({"content": half}))));
    for (index, (name, arguments)) in calls.iter().enumerate() {
        let id = match provider {
            Provider::Mistral => format!("m{:05}{index:03}", request.number),
            _ => format!("call_{}_{index}", request.number),
        };
        let mut head =
            json!({"index": index, "id": id, "type": "function", "function": {"name": name}});
        if provider == Provider::Gemini && index == 0 {
            let signature = format!("{}:{}", request.model(), request.number);
            head["extra_content"] = json!({"google": {"thought_signature": signature}});
        }
        let rest =
            halves(arguments).map(|half| json!({"index": index, "function": {"arguments": half}}));
        chunks.extend(
            [head].into_iter().chain(rest).map(|call| chunk(json!({"tool_calls": [call]}))),
        );
    }
    chunks.push(finished(if calls.is_empty() { "stop" } else { "tool_calls" }));
    if request.body["stream_options"]["include_usage"] == true {
        chunks.push(json!({"choices": [], "usage": {
            "prompt_tokens": request.input_tokens,
            "completion_tokens": request.output_tokens,
            "prompt_tokens_details": {"cached_tokens": request.cached_tokens},
        }}));
    }
    chunks
}

fn responses(request: &Request, text: &str, calls: &Calls) -> Vec<Value> {
    let encrypted = format!("{}:{}", request.model(), request.number);
    let mut output = vec![
        json!({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": encrypted}),
    ];
    let mut events = vec![json!({"type": "response.created", "response": {"error": null}})];
    if !text.is_empty() {
        events.extend(
            halves(text).map(|half| json!({"type": "response.output_text.delta", "delta": half})),
        );
        output.push(json!({"type": "message", "content": [{"type": "output_text", "text": text}]}));
    }
    output.extend(calls.iter().enumerate().map(|(index, (name, arguments))| {
        let id = format!("fc_{}_{index}", request.number);
        json!({"type": "function_call", "call_id": id, "name": name, "arguments": arguments})
    }));
    events.extend(
        output.iter().map(|item| json!({"type": "response.output_item.done", "item": item})),
    );
    let cache = json!({"cached_tokens": request.cached_tokens, "cache_write_tokens": request.written_tokens});
    let usage = json!({
        "input_tokens": request.input_tokens,
        "input_tokens_details": cache,
        "output_tokens": request.output_tokens,
    });
    events.push(
        json!({"type": "response.completed", "response": {"output": output, "usage": usage}}),
    );
    events
}

/// Every turn thinks, and every other one has a redacted thought after that.
fn messages(request: &Request, text: &str, calls: &Calls) -> Vec<Value> {
    let deltas = |kind: &str, field: &str, whole: &str| {
        halves(whole).map(|half| json!({"type": kind, field: half})).to_vec()
    };
    let signed = signature(request.model(), &request.blocks, THOUGHT);
    let mut thinking = deltas("thinking_delta", "thinking", THOUGHT);
    thinking.push(json!({"type": "signature_delta", "signature": signed}));
    let mut blocks = vec![(json!({"type": "thinking", "thinking": "", "signature": ""}), thinking)];
    if request.number % 2 == 1 {
        let mut before = request.blocks.clone();
        before.push(Block { kind: Kind::Reasoning, id: signed, ..before[0].clone() });
        let data = signature(request.model(), &before, "");
        blocks.push((json!({"type": "redacted_thinking", "data": data}), Vec::new()));
    }
    if !text.is_empty() {
        blocks.push((json!({"type": "text", "text": ""}), deltas("text_delta", "text", text)));
    }
    for (index, (name, arguments)) in calls.iter().enumerate() {
        let id = format!("toolu_{}_{index}", request.number);
        let input = if arguments == "{}" { "" } else { arguments.as_str() };
        let start = json!({"type": "tool_use", "id": id, "name": name, "input": {}});
        blocks.push((start, deltas("input_json_delta", "partial_json", input)));
    }
    let usage = json!({
        "input_tokens": request.fresh_tokens(),
        "cache_read_input_tokens": request.cached_tokens,
        "cache_creation_input_tokens": request.written_tokens,
        "output_tokens": 1,
    });
    let mut events = vec![
        json!({"type": "message_start", "message": {"usage": usage}}),
        json!({"type": "ping"}),
    ];
    for (index, (start, deltas)) in blocks.into_iter().enumerate() {
        events.push(json!({"type": "content_block_start", "index": index, "content_block": start}));
        let delta =
            |delta: Value| json!({"type": "content_block_delta", "index": index, "delta": delta});
        events.extend(deltas.into_iter().map(delta));
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    let stop = json!({"stop_reason": if calls.is_empty() { "end_turn" } else { "tool_use" }});
    let usage = json!({"output_tokens": request.output_tokens});
    events.push(json!({"type": "message_delta", "delta": stop, "usage": usage}));
    events.push(json!({"type": "message_stop"}));
    events
}
