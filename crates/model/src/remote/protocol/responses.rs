//! The Responses API, which OpenAI's reasoning models need in order to call tools.
//!
//! It is used without state: each request holds the whole window and the server stores nothing,
//! since a result could not be cleared from a conversation that the server keeps.

use serde_json::{Value, json};

use super::{Protocol, content, limit_caching};
use crate::remote::dialect::Dialect;
use crate::remote::draft::{Draft, Finish, arguments_text};
use crate::remote::fault::{Fault, Refusal};
use crate::remote::prompt::{Prompt, Text, Turn};
use cairn_session::{Call, ToolSpec};

/// The opaque field that holds a turn's encrypted reasoning.
const REASONING: &str = "reasoning_items";
/// The opaque field that says whether a turn's text is commentary or an answer.
const PHASE: &str = "phase";

pub struct Responses;

impl Protocol for Responses {
    fn title(&self) -> &'static str {
        "Responses"
    }

    fn path(&self) -> &'static str {
        "/responses"
    }

    fn request(&self, prompt: &Prompt<'_>, dialect: Dialect) -> Value {
        // `instructions` cannot carry a breakpoint, and a developer's message can.
        let system = (dialect.cache_mark.is_some() && !prompt.system.text.is_empty())
            .then(|| json!({"role": "developer", "content": input(&[prompt.system], dialect)}));
        let mut body = json!({
            "tools": prompt.tools.iter().map(tool).collect::<Value>(),
            "max_output_tokens": prompt.reply_tokens,
            "store": false,
        });
        if system.is_none() {
            body["instructions"] = prompt.system.text.into();
        }
        let history = prompt.turns.iter().flat_map(|turn| items(turn, dialect));
        body["input"] = system.into_iter().chain(history).collect();
        if dialect.asks_reasoning {
            body["include"] = json!(["reasoning.encrypted_content"]);
        }
        limit_caching(&mut body, prompt, dialect);
        body
    }

    fn absorb(&self, draft: &mut Draft, event: &Value) -> Result<(), Fault> {
        let response = event.get("response").unwrap_or(event);
        if event["type"] == "error" || !response["error"].is_null() {
            return Err(Fault::Refused(Refusal::in_stream(response.get("error").unwrap_or(event))));
        }
        match event["type"].as_str() {
            Some("response.output_text.delta" | "response.refusal.delta") => {
                draft.reply.text += event["delta"].as_str().unwrap_or_default();
            }
            Some("response.output_item.done") => absorb_item(draft, &event["item"]),
            // A reply that was not streamed is the response itself.
            Some("response.completed" | "response.incomplete") | None => finish(draft, response),
            Some(_) => {}
        }
        Ok(())
    }
}

/// Tools are not `strict`, this API's default, which would make every optional argument required.
fn tool(ToolSpec { name, description, parameters }: &ToolSpec) -> Value {
    json!({"type": "function", "name": name, "description": description, "parameters": parameters, "strict": false})
}

fn input(texts: &[Text<'_>], dialect: Dialect) -> Value {
    content("input_text", texts, dialect)
}

fn items(turn: &Turn<'_>, dialect: Dialect) -> Vec<Value> {
    match turn {
        Turn::User(texts) => vec![json!({"role": "user", "content": input(texts, dialect)})],
        Turn::Tool { call, result, .. } => {
            let output = input(&[*result], dialect);
            vec![json!({"type": "function_call_output", "call_id": call, "output": output})]
        }
        Turn::Assistant { text, calls, opaque } => {
            let reasoning = opaque.get(REASONING).and_then(Value::as_array);
            let mut said = json!({"role": "assistant", "content": text});
            if let Some(phase) = opaque.get(PHASE) {
                said[PHASE] = phase.clone();
            }
            let said = (!text.is_empty()).then_some(said);
            reasoning
                .into_iter()
                .flatten()
                .cloned()
                .chain(said)
                .chain(calls.iter().map(call))
                .collect()
        }
    }
}

fn call(call: &Call) -> Value {
    json!({"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments})
}

fn absorb_item(draft: &mut Draft, item: &Value) {
    let reply = &mut draft.reply;
    let field = |key: &str| item[key].as_str().unwrap_or_default().to_owned();
    match item["type"].as_str() {
        Some("function_call") => reply.calls.push(Call {
            id: field("call_id"),
            name: field("name"),
            arguments: arguments_text(&item["arguments"]),
            ..Call::default()
        }),
        // Without its id, which would send the server looking for an item that it never stored.
        Some("reasoning") if item["encrypted_content"].is_string() => {
            let kept = json!({"type": "reasoning", "summary": [], "encrypted_content": item["encrypted_content"]});
            if let Value::Array(items) = reply.opaque.entry(REASONING).or_insert(json!([])) {
                items.push(kept);
            }
        }
        Some("message") => {
            if reply.text.is_empty() {
                let parts = item["content"].as_array().into_iter().flatten();
                reply.text.extend(parts.filter_map(|part| part["text"].as_str()));
            }
            if item[PHASE].is_string() {
                reply.opaque.insert(PHASE.to_owned(), item[PHASE].clone());
            }
        }
        _ => {}
    }
}

fn finish(draft: &mut Draft, response: &Value) {
    // The last event repeats every item, and some servers send them only there.
    if draft.reply.calls.is_empty() {
        draft.reply.opaque.clear();
        response["output"]
            .as_array()
            .into_iter()
            .flatten()
            .for_each(|item| absorb_item(draft, item));
    }
    let usage = &response["usage"];
    let cache = |key: &str| usage["input_tokens_details"][key].as_u64();
    let output = usage["output_tokens"].as_u64().unwrap_or(0);
    draft.reply.usage = usage["input_tokens"].as_u64().map(|input| {
        super::usage(input, cache("cached_tokens"), cache("cache_write_tokens"), output)
    });
    draft.finish = Some(match response["incomplete_details"]["reason"].as_str() {
        None => Finish::Complete,
        Some("content_filter") => Finish::Filtered,
        Some(_) => Finish::OutOfTokens,
    });
}
