//! The test servers themselves: they refuse what their providers refuse, and cache as they do.

use std::io::{Read, Write};

use super::*;
use crate::support::server::Prices;

/// The HTTP response to `body`, to which the model and a limit are added.
fn post(server: &Server, mut body: Value) -> String {
    let url = url::Url::parse(&server.url()).unwrap();
    let (path, limit) = match url.path() {
        "/v1" => ("/v1/chat/completions", "max_tokens"),
        path @ "/v1/responses" => (path, "max_output_tokens"),
        path => (path, "max_tokens"),
    };
    (body["model"], body[limit]) = (server.args()[1].into(), 100.into());
    let (body, mut response) = (body.to_string(), String::new());
    let mut socket = std::net::TcpStream::connect(("127.0.0.1", url.port().unwrap())).unwrap();
    let head = format!("anthropic-version: 2023-06-01\r\ncontent-length: {}", body.len());
    socket.write_all(format!("POST {path} HTTP/1.0\r\n{head}\r\n\r\n{body}").as_bytes()).unwrap();
    socket.read_to_string(&mut response).unwrap();
    response
}

fn user(content: impl Into<Value>) -> Value {
    json!({"role": "user", "content": content.into()})
}

fn assistant(content: impl Into<Value>) -> Value {
    json!({"role": "assistant", "content": content.into()})
}

fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn marked(text: &str) -> Value {
    json!({"type": "text", "text": text, "cache_control": {"type": "ephemeral"}})
}

#[test]
fn each_server_refuses_what_its_provider_does() {
    let call = |id| json!({"role": "assistant", "tool_calls": [{"id": id, "function": {"name": "f", "arguments": "{}"}}]});
    let result = |id| json!({"role": "tool", "tool_call_id": id, "content": "x"});
    let tool_use =
        |id| assistant(json!([{"type": "tool_use", "id": id, "name": "f", "input": {}}]));
    let tool_result = |id| json!({"type": "tool_result", "tool_use_id": id, "content": "x"});
    let reasoning = |content| json!({"type": "reasoning", "encrypted_content": content});
    for (provider, history, fault) in [
        (Provider::OpenAiChat, vec![call("a"), user("?")], "has no answer"),
        (Provider::OpenAiChat, vec![result("a")], "answers no open call"),
        (
            Provider::OpenAiChat,
            vec![json!({"role": "assistant", "content": "x", "blocks": []})],
            "Extra inputs",
        ),
        (Provider::OpenAiResponses, vec![reasoning("o3:1"), assistant("x")], "another model"),
        (Provider::OpenAiResponses, vec![reasoning("gpt-5.6:1"), user("?")], "following item"),
        (
            Provider::Anthropic,
            vec![tool_use("a"), user(json!([text("?"), tool_result("a")]))],
            "has no answer",
        ),
        (Provider::Anthropic, vec![tool_use("f:0"), user(json!([tool_result("f:0")]))], "pattern"),
        (Provider::Anthropic, vec![user(vec![marked("x"); 5])], "maximum of 4"),
        (Provider::Anthropic, vec![assistant(" "), user("?")], "non-whitespace"),
        (Provider::Mistral, vec![call("a"), result("a")], "length of 9"),
        (
            Provider::Mistral,
            vec![call("abcdefghi"), result("abcdefghi"), user("?")],
            "after role 'tool'",
        ),
        (Provider::Mistral, vec![user("?")], "must alternate"),
        (Provider::Gemini, vec![call("a"), result("a")], "thought_signature"),
    ] {
        let server = Server::of(provider, |_| Reply::text("done"));
        let field = if provider == Provider::OpenAiResponses { "input" } else { "messages" };
        let history = [vec![user("Why?")], history].concat();
        let response = post(&server, json!({field: history}));
        assert!(response.contains(" 400 ") && response.contains(fault), "{fault}: {response}");
    }
}

#[test]
fn thinking_is_taken_only_unchanged_and_after_the_prefix_that_it_was_signed_with() {
    let server = Server::of(Provider::Anthropic, |_| Reply::text("done"));
    let first = post(&server, json!({"messages": [user("Why?")]}));
    let signature = first.rsplit(r#""signature":""#).next().unwrap().split('"').next().unwrap();
    let is_taken = |question: &str, thought: &str| {
        let thinking = json!({"type": "thinking", "thinking": thought, "signature": signature});
        let turn = assistant(json!([thinking, text("done")]));
        !post(&server, json!({"messages": [user(question), turn, user("And?")]}))
            .contains("Invalid `signature`")
    };
    assert!(is_taken("Why?", "Let me see."));
    assert!(!is_taken("How?", "Let me see.") && !is_taken("Why?", "Let me look."));
}

/// Each request is the minutes that pass after it, and its blocks. It gives the read and written tokens.
fn cached(provider: Provider, requests: Vec<(u64, Vec<Value>)>) -> Vec<(usize, usize)> {
    let pauses: Vec<_> = requests.iter().map(|(minutes, _)| *minutes).collect();
    let server = Server::of(provider, move |request| {
        request.clock.advance_minutes(pauses[request.number]);
        Reply::text("done")
    });
    let field = if provider == Provider::OpenAiResponses { "input" } else { "messages" };
    for (_, blocks) in requests {
        post(&server, json!({field: [user(blocks)]}));
    }
    assert!(server.bill(Prices::USUAL) > 0.0);
    server
        .requests()
        .iter()
        .map(|request| (request.cached_tokens, request.written_tokens))
        .collect()
}

/// With the framing and an empty list of tools, 2,000 tokens.
fn long() -> String {
    "x".repeat(7_959)
}

#[test]
fn anthropic_caches_at_a_breakpoint_from_1_024_tokens_on_for_five_minutes_since_the_last_use() {
    let twice = |block: Value| cached(Provider::Anthropic, vec![(0, vec![block]); 2]);
    assert_eq!([twice(marked("short")), twice(text(&long()))], [[(0, 0); 2]; 2]);
    let requests = [4, 4, 5, 0].map(|minutes| (minutes, vec![marked(&long())])).to_vec();
    assert_eq!(
        cached(Provider::Anthropic, requests),
        [(0, 2_000), (2_000, 0), (2_000, 0), (0, 2_000)]
    );
}

#[test]
fn anthropic_looks_back_twenty_blocks_from_a_breakpoint() {
    let read = |between: usize| {
        let later = [vec![text(&long())], vec![text("y"); between], vec![marked("z")]].concat();
        cached(Provider::Anthropic, vec![(0, vec![marked(&long())]), (0, later)])[1].0
    };
    assert_eq!([read(18), read(19)], [2_000, 0]);
}

#[test]
fn openai_caches_in_free_steps_or_from_gpt_5_6_on_at_paid_breakpoints() {
    let (same, other) = (vec![text(&long())], vec![text(&(long() + "y"))]);
    let requests = vec![(0, same.clone()), (6, other), (30, same.clone()), (0, same)];
    assert_eq!(
        cached(Provider::OpenAiChat, requests.clone()),
        [(0, 0), (1_920, 0), (0, 0), (0, 0)]
    );
    assert_eq!(
        cached(Provider::OpenAiResponses, requests),
        [(0, 2_000), (0, 2_001), (2_000, 0), (0, 2_000)]
    );
}
