//! What each provider refuses, by its documentation and in its own words where they are known.

use std::collections::BTreeSet;

use super::Provider;
use super::cache::digest;
use super::request::{Block, Kind, Request};

type Checked = Result<(), String>;

pub fn check(provider: Provider, request: &Request) -> Checked {
    calls_are_answered(&request.blocks)?;
    if provider == Provider::Local {
        return Ok(());
    }
    fields_are_known(provider, request)?;
    let mut reasoning = request.blocks.iter().filter(|block| block.kind == Kind::Reasoning);
    let is_own = |block: &Block| {
        block.id.starts_with(&format!("{}:", request.model()))
            || (provider == Provider::Gemini && block.id == "skip_thought_signature_validator")
    };
    // Some providers drop these in silence. A test should hear of them.
    require(reasoning.all(is_own), "reasoning of another model")?;
    let mut ids = request.blocks.iter().filter(|block| block.kind == Kind::Call).map(|it| &it.id);
    match provider {
        Provider::Anthropic => {
            require(ids.all(|id| is_plain(id)), "tool_use.id: String should match pattern")?;
            anthropic(request)
        }
        Provider::Mistral => {
            let is_short = |id: &String| id.len() == 9 && id.chars().all(char::is_alphanumeric);
            require(ids.all(is_short), "Tool call id must be a-z, A-Z, 0-9, with a length of 9")?;
            mistral(request)
        }
        Provider::Gemini => gemini(&request.blocks),
        _ => {
            require(ids.all(|id| id.len() <= 40), "a call's id: string too long")?;
            let is_orphan =
                |pair: &[Block]| pair[0].kind == Kind::Reasoning && !pair[1].kind.is_model_s();
            let fault = "Item of type 'reasoning' was provided without its required following item";
            require(!request.blocks.windows(2).any(is_orphan), fault)
        }
    }
}

fn require(holds: bool, fault: &str) -> Checked {
    if holds { Ok(()) } else { Err(fault.to_owned()) }
}

fn is_plain(word: &str) -> bool {
    !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
}

/// Every call has a fresh id, a plain name and an object as arguments, and is answered at once.
fn calls_are_answered(blocks: &[Block]) -> Checked {
    let (mut seen, mut open, mut last) = (BTreeSet::new(), BTreeSet::new(), Kind::Tools);
    for block in blocks {
        let fault = |what: &str| Err(format!("message {}: {what}", block.message));
        let is_same_turn = last.is_model_s() && block.kind.is_model_s();
        let is_object = || serde_json::from_str::<serde_json::Map<_, _>>(&block.text).is_ok();
        match block.kind {
            Kind::Result if !open.remove(&block.id) => return fault("it answers no open call"),
            Kind::Result => {}
            _ if !open.is_empty() && !is_same_turn => {
                return fault("a call before it has no answer");
            }
            Kind::Unknown => return fault("its role or type is unknown"),
            Kind::System if last != Kind::Tools => return fault("its role is not allowed here"),
            Kind::Call if block.id.is_empty() || !seen.insert(&block.id) => {
                return fault("a call's id is empty or used twice");
            }
            Kind::Call if !is_plain(&block.name) => return fault("a call's name is not allowed"),
            Kind::Call if !is_object() => return fault("a call's arguments are not a JSON object"),
            Kind::Call => drop(open.insert(&block.id)),
            Kind::User | Kind::Text if block.text.is_empty() => return fault("it is empty"),
            _ => {}
        }
        last = block.kind;
    }
    require(open.is_empty(), "the last call has no answer")
}

/// No field of another protocol or provider has strayed in.
fn fields_are_known(provider: Provider, request: &Request) -> Checked {
    let (path, known) = match provider {
        Provider::Anthropic => ("/v1/messages", "max_tokens system messages thinking"),
        Provider::OpenAiResponses => (
            "/v1/responses",
            "max_output_tokens instructions input store include prompt_cache_options",
        ),
        _ => ("/v1/chat/completions", "max_tokens max_completion_tokens messages stream_options"),
    };
    require(request.uri == path, "no such operation")?;
    let only = |object: &serde_json::Value, known: &str| {
        let mut fields = object.as_object().into_iter().flat_map(|object| object.keys());
        let stray = fields.find(|field| known.split(' ').all(|name| name != field.as_str()));
        stray.map_or(Ok(()), |field| Err(format!("{field}: Extra inputs are not permitted")))
    };
    only(&request.body, &format!("model stream tools {known}"))?;
    let of_message = match provider {
        Provider::Anthropic => "role content",
        _ => "role content tool_calls tool_call_id",
    };
    request.messages().iter().try_for_each(|message| only(message, of_message))?;
    let takes_marks = matches!(provider, Provider::Anthropic | Provider::OpenAiResponses);
    let can_be_marked = |block: &Block| takes_marks && block.kind != Kind::Reasoning;
    let mut marked = request.blocks.iter().filter(|block| block.is_breakpoint);
    require(marked.all(can_be_marked), "a breakpoint is not allowed here")
}

fn anthropic(request: &Request) -> Checked {
    let blocks = &request.blocks;
    require(
        request.header("anthropic-version").is_some(),
        "anthropic-version: header is required",
    )?;
    require(request.body["max_tokens"].is_u64(), "max_tokens: Field required")?;
    let role = |message: Option<&serde_json::Value>| message.is_some_and(|it| it["role"] == "user");
    let messages = request.messages();
    require(
        role(messages.first()) && role(messages.last()),
        "the first and the last role must be user",
    )?;
    let marks = blocks.iter().filter(|block| block.is_breakpoint).count();
    require(marks <= 4, "A maximum of 4 blocks with cache_control may be provided")?;
    let is_blank =
        |it: &Block| matches!(it.kind, Kind::User | Kind::Text) && it.text.trim().is_empty();
    require(!blocks.iter().any(is_blank), "text content blocks must contain non-whitespace text")?;
    let is_split = |pair: &[Block]| {
        pair.iter().all(|block| block.kind == Kind::Result) && pair[0].message != pair[1].message
    };
    require(!blocks.windows(2).any(is_split), "each tool_result must be in the next message")?;
    for (at, block) in blocks.iter().enumerate().filter(|(_, it)| it.kind == Kind::Reasoning) {
        // Thinking may be dropped from the start of a history, but not from its middle.
        let expected = signature(request.model(), &blocks[..at], &block.text);
        let is_first = blocks[..at].iter().all(|earlier| earlier.kind != Kind::Reasoning);
        let unchained = |signature: &str| signature.rsplit_once(':').map(|it| it.0.to_owned());
        if block.id != expected && !(is_first && unchained(&block.id) == unchained(&expected)) {
            return Err(format!(
                "messages.{}: Invalid `signature` in `thinking` block. The block is bound to a different conversation",
                block.message - 1
            ));
        }
    }
    Ok(())
}

/// It covers the model, the thought, all else that stands `before`, and the last thought among that.
pub fn signature(model: &str, before: &[Block], thought: &str) -> String {
    let (thoughts, rest): (Vec<_>, Vec<_>) =
        before.iter().partition(|it| it.kind == Kind::Reasoning);
    let prefix: Vec<_> = rest.into_iter().map(Block::content).collect();
    let previous = thoughts.last().map(|block| &block.id);
    format!("{model}:{:x}:{:x}", digest((prefix, thought)), digest(previous))
}

fn mistral(request: &Request) -> Checked {
    let roles: Vec<_> = request.messages().iter().map(|it| it["role"].as_str().unwrap()).collect();
    let follows = |first, second| roles.windows(2).any(|pair| pair == [first, second]);
    require(!follows("tool", "user"), "Unexpected role 'user' after role 'tool'")?;
    // The chat templates of its open models add this rule.
    require(!follows("user", "user"), "conversation roles must alternate user/assistant")?;
    require(roles.last() != Some(&"assistant"), "Expected last role User or Tool")
}

/// Since the user last spoke, the first call of each step needs a signature.
fn gemini(blocks: &[Block]) -> Checked {
    let start = blocks.iter().rposition(|block| block.kind == Kind::User).unwrap_or(0);
    let is_unsigned = |pair: &[Block]| {
        pair[1].kind == Kind::Call && !matches!(pair[0].kind, Kind::Reasoning | Kind::Call)
    };
    let fault = "Function call is missing a thought_signature in functionCall parts";
    require(!blocks[start..].windows(2).any(is_unsigned), fault)
}
