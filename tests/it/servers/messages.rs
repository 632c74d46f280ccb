//! The Messages API: its stream and its errors.

use super::*;

const CONFIG: &str = "[server]\napi = \"messages\"";

fn message(content: Value, stop_reason: &str) -> Reply {
    let usage = json!({"input_tokens": 5, "cache_read_input_tokens": 900, "cache_creation_input_tokens": 95, "output_tokens": 7});
    let whole =
        json!({"type": "message", "content": content, "stop_reason": stop_reason, "usage": usage});
    Reply::http(200, "application/json", &whole.to_string())
}

fn done() -> Reply {
    message(json!([{"type": "text", "text": "done"}]), "end_turn")
}

#[test]
fn blocks_go_back_in_their_order_and_input_includes_the_cache() {
    let content = json!([
        {"type": "thinking", "thinking": "", "signature": "a"},
        {"type": "text", "text": "Noting."},
        {"type": "tool_use", "id": "t1", "name": "note", "input": {"text": "one"}},
        {"type": "redacted_thinking", "data": "b"},
        {"type": "tool_use", "id": "t2", "name": "unknown", "input": {}},
    ]);
    let run = completed(CONFIG, [message(content.clone(), "tool_use"), done()]);
    let request = &run.requests[1];
    assert_eq!((&*request.uri, &run.first_turn()["content"]), ("/v1/messages", &content));
    assert_eq!(request.messages()[2]["content"][1]["is_error"], true);
    assert!(request.body["system"][0]["cache_control"].is_object());
    let usage = &run.outcome["usage"];
    assert_eq!((&usage["input_tokens"], &usage["cached_tokens"]), (&json!(2_000), &json!(1_800)));
}

#[test]
fn an_overloaded_stream_a_cut_call_and_an_overflow_are_tried_again() {
    let call = json!({"type": "content_block_start", "index": 0, "content_block": {"type": "tool_use", "id": "t", "name": "read_notes", "input": {}}});
    let overloaded =
        json!({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}});
    let cut = json!({"type": "message_delta", "delta": {"stop_reason": "max_tokens"}});
    for (fault, cause) in [
        (Reply::Events(vec![call.clone(), overloaded], End::Close), "Overloaded"),
        (Reply::Events(vec![call, cut], End::Close), "used up the reply's tokens"),
        (
            Reply::error(
                400,
                "input length and `max_tokens` exceed context limit: 2000 + 32000 > 30000",
            ),
            "now 30,000",
        ),
    ] {
        let run = completed(CONFIG, [fault, done()]);
        assert!(run.stderr.contains(cause) && run.outcome["tool_calls"] == 0, "{}", run.stderr);
    }
}

#[test]
fn thinking_that_the_server_refuses_is_left_out() {
    let thought = json!([
        {"type": "thinking", "thinking": "hm", "signature": "a"},
        {"type": "tool_use", "id": "t", "name": "read_notes", "input": {}},
    ]);
    let refusal =
        Reply::error(400, "messages.1.content.0: Invalid `signature` in `thinking` block");
    let run = completed(CONFIG, [message(thought, "tool_use"), refusal, done()]);
    assert!(run.requests[1].contains("signature") && !run.requests[2].contains("signature"));
}
