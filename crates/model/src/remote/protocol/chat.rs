//! OpenAI's Chat Completions API, which most other servers speak too.

use serde_json::{Map, Value, json};

use super::{Protocol, content, limit_caching};
use crate::remote::dialect::{Dialect, Required};
use crate::remote::draft::{Draft, Finish, arguments_text, is_object};
use crate::remote::fault::{Fault, Refusal};
use crate::remote::prompt::{Prompt, Turn};
use cairn_session::{Call, ToolSpec, Usage};

/// Fields of a turn that Gemini, OpenRouter, DeepSeek, and Ollama and vLLM want back as they sent them.
const OPAQUE: [&str; 4] = ["extra_content", "reasoning_details", "reasoning_content", "reasoning"];
/// The dummy signature that Gemini documents for a call that another model made.
const NO_SIGNATURE: &str = "skip_thought_signature_validator";

pub struct Chat;

impl Protocol for Chat {
    fn title(&self) -> &'static str {
        "Chat Completions"
    }

    fn path(&self) -> &'static str {
        "/chat/completions"
    }

    /// There is no `tool_choice`: its default is right, and Ollama does not know it.
    fn request(&self, prompt: &Prompt<'_>, dialect: Dialect) -> Value {
        let system = (!prompt.system.text.is_empty()).then(
            || json!({"role": "system", "content": content("text", &[prompt.system], dialect)}),
        );
        let history = prompt.turns.iter().map(|turn| message(turn, dialect));
        let messages: Value = system.into_iter().chain(history).collect();
        let mut body = json!({"messages": messages, dialect.limit_field: prompt.reply_tokens});
        if !prompt.tools.is_empty() {
            body["tools"] = prompt.tools.iter().map(tool).collect();
        }
        if dialect.asks_usage {
            body["stream_options"] = json!({"include_usage": true});
        }
        limit_caching(&mut body, prompt, dialect);
        body
    }

    fn absorb(&self, draft: &mut Draft, chunk: &Value) -> Result<(), Fault> {
        let choice = &chunk["choices"][0];
        if let Some(error) =
            [&chunk["error"], &choice["error"]].into_iter().find(|error| !error.is_null())
        {
            return Err(Fault::Refused(Refusal::in_stream(error)));
        }
        draft.cuts_prompts |= chunk["system_fingerprint"] == "fp_ollama";
        draft.reply.usage = usage(&chunk["usage"]).or(draft.reply.usage);
        // A reply that was not streamed has a whole message in place of a delta.
        let delta = choice.get("delta").unwrap_or(&choice["message"]);
        let parts = delta["content"].as_array().into_iter().flatten().map(|part| &part["text"]);
        let texts = parts.chain([&delta["content"], &delta["refusal"]]);
        draft.reply.text.extend(texts.filter_map(Value::as_str));
        absorb_opaque(&mut draft.reply.opaque, delta);
        for fragment in delta["tool_calls"].as_array().into_iter().flatten() {
            absorb_call(draft, fragment);
        }
        draft.finish = match choice["finish_reason"].as_str() {
            None | Some("") => draft.finish,
            Some(reason @ ("error" | "abort" | "aborted" | "insufficient_system_resource")) => {
                return Err(Fault::Cut(format!("its finish reason is {reason}")));
            }
            Some("length" | "max_tokens") => Some(Finish::OutOfTokens),
            // Gemini adds its own reason after a colon.
            Some(reason) if reason.starts_with("content_filter") => Some(Finish::Filtered),
            Some(_) => Some(Finish::Complete),
        };
        Ok(())
    }
}

fn tool(spec: &ToolSpec) -> Value {
    json!({"type": "function", "function": spec})
}

fn message(turn: &Turn<'_>, dialect: Dialect) -> Value {
    match turn {
        Turn::User(texts) => json!({"role": "user", "content": content("text", texts, dialect)}),
        Turn::Tool { call, result, .. } => {
            let content = content("text", &[*result], dialect);
            json!({"role": "tool", "tool_call_id": call, "content": content})
        }
        Turn::Assistant { text, calls, opaque } => {
            // Anthropic refuses a text block that is blank.
            let content = Some(text).filter(|text| calls.is_empty() || !text.trim().is_empty());
            let mut turn = json!({"role": "assistant", "content": content});
            if !calls.is_empty() {
                turn["tool_calls"] = calls.iter().map(call).collect();
            }
            with_required(with_opaque(turn, opaque), dialect.requires)
        }
    }
}

fn call(call: &Call) -> Value {
    let function = json!({"name": call.name, "arguments": call.arguments});
    with_opaque(json!({"id": call.id, "type": "function", "function": function}), &call.opaque)
}

fn with_required(mut turn: Value, required: Option<Required>) -> Value {
    let (field, stand_in) = match required {
        // An empty text counts as none.
        Some(Required::Reasoning) => (&mut turn["reasoning_content"], json!(" ")),
        Some(Required::Signature) if turn["tool_calls"].is_array() => (
            &mut turn["tool_calls"][0]["extra_content"],
            json!({"google": {"thought_signature": NO_SIGNATURE}}),
        ),
        _ => return turn,
    };
    if field.is_null() || *field == "" {
        *field = stand_in;
    }
    turn
}

fn with_opaque(mut object: Value, opaque: &Map<String, Value>) -> Value {
    // OpenRouter sends its reasoning in both forms.
    let is_repeated = |key: &str| key == "reasoning" && opaque.contains_key("reasoning_details");
    let is_wanted = |key: &str| OPAQUE.contains(&key) && !is_repeated(key);
    for (key, value) in opaque.iter().filter(|(key, _)| is_wanted(key)) {
        object[key] = value.clone();
    }
    object
}

fn usage(usage: &Value) -> Option<Usage> {
    let input_tokens = usage["prompt_tokens"].as_u64().filter(|tokens| *tokens > 0)?;
    let details = &usage["prompt_tokens_details"];
    let read = details["cached_tokens"].as_u64().or(usage["prompt_cache_hit_tokens"].as_u64());
    // LiteLLM passes on Anthropic's name for it.
    let written =
        details["cache_write_tokens"].as_u64().or(usage["cache_creation_input_tokens"].as_u64());
    // Gemini bills its thinking as output, but counts it only in the total.
    let beyond_input = usage["total_tokens"].as_u64().unwrap_or(0).saturating_sub(input_tokens);
    let output_tokens = usage["completion_tokens"].as_u64().unwrap_or(0).max(beyond_input);
    Some(super::usage(input_tokens, read, written, output_tokens))
}

/// A new id starts a new call; otherwise the index says which call goes on; otherwise the last.
fn absorb_call(draft: &mut Draft, fragment: &Value) {
    let calls = &mut draft.reply.calls;
    let index = fragment["index"].as_u64();
    let id = fragment["id"].as_str().unwrap_or_default();
    let name = fragment["function"]["name"].as_str().unwrap_or_default();
    let arguments = arguments_text(&fragment["function"]["arguments"]);
    let continued = draft.indexes.iter().zip(calls.iter()).rposition(|(known, call)| {
        (index.is_none() || index == *known)
            && (id.is_empty() || call.id.is_empty() || id == call.id)
    });
    // Where ids are missing or all alike, a name after whole arguments is the only sign of a new call.
    let starts_anew = |call: &Call| {
        !name.is_empty()
            && (name != call.name || !arguments.is_empty())
            && is_object(&call.arguments)
    };
    let position = continued.filter(|at| !starts_anew(&calls[*at])).unwrap_or_else(|| {
        calls.push(Call::default());
        draft.indexes.push(index);
        calls.len() - 1
    });
    let call = &mut calls[position];
    if call.id.is_empty() {
        call.id = id.to_owned();
    }
    if call.name != name {
        call.name += name;
    }
    call.arguments += &arguments;
    absorb_opaque(&mut call.opaque, fragment);
}

fn absorb_opaque(opaque: &mut Map<String, Value>, delta: &Value) {
    for key in OPAQUE {
        match (opaque.get_mut(key), &delta[key]) {
            (_, Value::Null) => {}
            (Some(Value::String(text)), Value::String(more)) => *text += more,
            (Some(Value::Array(blocks)), Value::Array(more)) => {
                more.iter().for_each(|block| absorb_block(blocks, block));
            }
            (_, whole) => drop(opaque.insert(key.to_owned(), whole.clone())),
        }
    }
}

/// OpenRouter streams a block of reasoning in pieces, its signature last, and wants it back whole.
fn absorb_block(blocks: &mut Vec<Value>, piece: &Value) {
    let goes_on = |last: &&mut Value| {
        piece.get("data").is_none() && ["type", "index"].iter().all(|key| last[key] == piece[key])
    };
    let block = blocks.last_mut().filter(goes_on).and_then(Value::as_object_mut);
    let (Some(block), Some(fields)) = (block, piece.as_object()) else {
        return blocks.push(piece.clone());
    };
    for (key, value) in fields.iter().filter(|(_, value)| !value.is_null() && *value != "") {
        match (block.get_mut(key), value) {
            (Some(Value::String(text)), Value::String(more))
                if key == "text" || key == "summary" =>
            {
                *text += more;
            }
            _ => drop(block.insert(key.clone(), value.clone())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    #[test]
    fn a_reply_that_the_server_gave_up_on_or_filtered_is_not_complete() {
        let finish = |reason: &str| {
            let mut draft = Draft::default();
            Chat.absorb(&mut draft, &json!({"choices": [{"finish_reason": reason}]}))
                .map(|()| draft.finish)
        };
        assert_eq!(finish("content_filter: PROHIBITED_CONTENT"), Ok(Some(Finish::Filtered)));
        for reason in ["abort", "insufficient_system_resource"] {
            assert!(matches!(finish(reason), Err(Fault::Cut(_))), "{reason}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), ..ProptestConfig::default() })]

        #[test]
        fn calls_come_out_whole_however_they_are_cut_and_marked(
            calls in prop::collection::vec(("[ab]{1,2}", r#"[a{}"\\é ]{0,9}"#), 1..5),
            piece in 1..12_usize,
            (has_index, has_id, repeats_head) in any::<(bool, bool, bool)>(),
        ) {
            let sent: Vec<_> =
                calls.into_iter().map(|(name, text)| (name, json!({"text": text}).to_string())).collect();
            let mut draft = Draft::default();
            for (index, (name, arguments)) in sent.iter().enumerate() {
                for (nth, part) in Vec::from_iter(arguments.chars()).chunks(piece).enumerate() {
                    let has_head = nth == 0 || repeats_head;
                    let fragment = json!({
                        "index": has_index.then_some(index),
                        "id": (has_id && has_head).then(|| format!("call_{index}")),
                        "function": {"name": has_head.then_some(name), "arguments": String::from_iter(part)},
                    });
                    Chat.absorb(&mut draft, &json!({"choices": [{"delta": {"tool_calls": [fragment]}}]})).unwrap();
                }
            }
            let received = draft.reply.calls.into_iter().map(|call| (call.name, call.arguments));
            prop_assert_eq!(received.collect::<Vec<_>>(), sent);
        }
    }
}
