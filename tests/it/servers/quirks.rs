//! The ways in which real servers differ.

use super::*;

#[test]
fn calls_are_told_apart_however_the_server_marks_them() {
    let rest = |index, text: &str| fragment(index, None, None, text);
    let start = |index, id| fragment(index, Some(id), Some("note"), r#"{"text":"#);
    let streams = [
        (
            "interleaved",
            vec![
                start(Some(0), "a"),
                start(Some(1), "b"),
                rest(Some(0), r#""one"}"#),
                rest(Some(1), r#""two"}"#),
            ],
        ),
        (
            "no index",
            vec![
                start(None, "a"),
                rest(None, r#""one"}"#),
                start(None, "b"),
                rest(None, r#""two"}"#),
            ],
        ),
        ("one index", vec![note(Some(0), Some("a"), "one"), note(Some(0), Some("b"), "two")]),
        ("no index, empty ids", vec![note(None, Some(""), "one"), note(None, Some(""), "two")]),
        ("duplicate ids", vec![note(Some(0), Some("a"), "one"), note(Some(1), Some("a"), "two")]),
        (
            "id and name repeated",
            vec![
                start(Some(0), "a"),
                fragment(Some(0), Some("a"), Some("note"), r#""one"}"#),
                note(Some(1), None, "two"),
            ],
        ),
        (
            "objects",
            ["one", "two"]
                .map(|text| fragment(None, Some(text), Some("note"), json!({"text": text})))
                .to_vec(),
        ),
    ];
    for (quirk, deltas) in streams {
        let run = completed("", [Reply::deltas(deltas, "stop")]);
        assert_eq!(run.notes(), ["one", "two"], "{quirk}");
        assert_eq!(run.requests[1].results(), ["Saved as n1.", "Saved as n2."], "{quirk}");
    }
}

fn reasoned_call() -> Reply {
    let mut call = note(Some(0), Some("a"), "one");
    call["tool_calls"][0]["extra_content"] = json!({"google": {"thought_signature": "c2ln"}});
    let piece = |text, signature: Option<&str>| json!({"reasoning_content": text, "reasoning_details": [{"type": "reasoning.text", "index": 0, "text": text, "signature": signature}]});
    Reply::deltas([piece("let me ", None), piece("see", Some("abc")), call], "tool_calls")
}

#[test]
fn opaque_fields_go_back_whole_with_their_turn() {
    let run = completed("", [reasoned_call()]);
    let turn = run.first_turn();
    assert_eq!(turn["reasoning_content"], "let me see");
    assert_eq!(
        turn["reasoning_details"],
        json!([{"type": "reasoning.text", "index": 0, "text": "let me see", "signature": "abc"}])
    );
    assert_eq!(turn["tool_calls"][0]["extra_content"]["google"]["thought_signature"], "c2ln");
}

#[test]
fn plain_reasoning_goes_back_until_the_server_refuses_it() {
    let call = Reply::deltas([json!({"reasoning": "hm"}), note(Some(0), Some("a"), "one")], "stop");
    let refusal = Reply::error(400, "'messages.2': property 'reasoning' is unsupported");
    let run = completed("", [call, refusal]);
    assert_eq!(run.requests[1].messages()[2]["reasoning"], "hm");
    assert_eq!(run.first_turn().get("reasoning"), None);
}

#[test]
fn a_turn_without_the_reasoning_that_the_server_requires_gets_a_stand_in() {
    for (refusal, place, stand_in) in [
        (
            "The `reasoning_content` in the thinking mode must be passed back to the API.",
            "/reasoning_content",
            " ",
        ),
        (
            "Function call is missing a thought_signature in functionCall parts.",
            "/tool_calls/0/extra_content/google/thought_signature",
            "skip_thought_signature_validator",
        ),
    ] {
        let call = Reply::call("note", json!({"text": "one"}));
        let run = completed("", [call, Reply::error(400, refusal)]);
        assert_eq!(run.first_turn().pointer(place), Some(&json!(stand_in)));
    }
}

#[test]
fn a_call_written_as_text_is_made() {
    let text = "Noting.\n<tool_call>\n{\"name\": \"note\", \"arguments\": {\"text\": \"one\"}}\n</tool_call>";
    let run = completed("", [Reply::text(text)]);
    assert_eq!(
        (run.notes(), &run.first_turn()["content"]),
        (vec!["one".to_owned()], &json!("Noting."))
    );
}

#[test]
fn a_stream_recorded_from_llama_cpp_gives_its_call_and_its_usage() {
    let recorded =
        Reply::http(200, "text/event-stream", include_str!("../fixtures/llama-cpp-smollm3.sse"));
    let run = completed("", [recorded]);
    let function = json!({"name": "log_patterns", "arguments": "{\"service\": \"checkout\"}"});
    assert_eq!(run.first_turn()["tool_calls"][0]["function"], function);
    assert_eq!(run.outcome["usage"]["input_tokens"], 165 + run.requests[1].input_tokens);
}

#[test]
fn usage_is_read_in_each_form_and_estimated_where_it_never_comes() {
    let usage = |usage: Value| {
        let events = vec![
            json!({"choices": []}),
            chunk(json!({"content": "done"})),
            finished("stop"),
            json!({"usage": usage}),
        ];
        let usage = completed("", [Reply::Events(events, End::Done)]).outcome["usage"].take();
        ["cached_tokens", "output_tokens", "estimated"]
            .map(|field| usage[field].to_string())
            .join(" ")
    };
    assert_eq!(usage(json!({"prompt_tokens": 900, "completion_tokens": 7})), "0 7 false");
    assert_eq!(
        usage(
            json!({"prompt_tokens": 900, "completion_tokens": 7, "prompt_cache_hit_tokens": 640})
        ),
        "640 7 false"
    );
    assert_eq!(
        usage(json!({"prompt_tokens": 900, "completion_tokens": 7, "total_tokens": 950})),
        "0 50 false"
    );
    assert_eq!(usage(Value::Null), "0 1 true");
}

#[test]
fn a_reply_is_whole_unstreamed_cut_after_its_finish_or_behind_comments() {
    let whole = json!({"choices": [{"message": {"content": [{"type": "text", "text": "done"}]}, "finish_reason": "stop"}]});
    let cut = Reply::Events(vec![chunk(json!({"content": "done"})), finished("stop")], End::Cut);
    let commented = format!(": OPENROUTER PROCESSING\r\n\r\ndata: {whole}\r\n\r\n");
    let commented = Reply::http(200, "text/event-stream", &commented);
    for reply in [Reply::http(200, "application/json", &format!("{whole:#}")), cut, commented] {
        assert_eq!(completed("", [reply]).requests.len(), 1);
    }
}

#[test]
fn a_prompt_that_ollama_cut_in_silence_ends_the_run() {
    let usage = json!({"system_fingerprint": "fp_ollama", "usage": {"prompt_tokens": 2048, "completion_tokens": 1}});
    let server = Server::replying([Reply::Events(
        vec![chunk(json!({"content": "done"})), finished("stop"), usage],
        End::Done,
    )]);
    let (mut args, question) = (server.run_args(&LIGHT), "why ".repeat(5_000));
    args[1] = &question;
    let stderr = sandbox("").failure(1, &args);
    assert!(
        stderr.contains("read only 2048 of about") && stderr.contains("OLLAMA_CONTEXT_LENGTH"),
        "{stderr}"
    );
}

#[test]
fn an_overflow_shrinks_the_window_and_the_run_goes_on() {
    let server = Server::with_window(7_000, |_| Reply::text("done"));
    assert_eq!(sandbox("").json(&server.run_args(&LIGHT))["answer"], "done");
    let refused: Vec<_> =
        server.requests().iter().map(|request| request.refused.is_some()).collect();
    assert_eq!(refused, [true, false]);
}

#[test]
fn reasoning_that_a_clear_made_stale_is_left_out_only_where_the_server_binds_it() {
    let refusal =
        Reply::error(400, "messages.3.content.0: Invalid `signature` in `thinking` block");
    for (model, refuses, kept) in
        [("deepseek", false, true), ("anthropic/claude", false, false), ("alias", true, false)]
    {
        let (sandbox, body) = (
            sandbox(""),
            "2026-01-05T14:06:11Z ERROR connect refused ".to_owned() + &"far too long ".repeat(200),
        );
        sandbox.write("app.log", body);
        let note = Reply::call("note", json!({"text": "refused", "results": ["r1"]}));
        let script = [Reply::call("records", json!({})), reasoned_call(), note].into_iter();
        let server = Server::replying(
            script.chain(refuses.then(|| refusal.clone())).chain([Reply::text("done")]),
        );
        sandbox.stdout(&[
            "run",
            "Why?",
            "--from",
            "app.log",
            "--clear-bytes",
            "1",
            "--model",
            model,
            "--base-url",
            &server.url(),
        ]);
        let last = server.requests().pop().unwrap();
        assert!(last.contains("[r1 cleared]"));
        assert_eq!(last.contains("reasoning_details"), kept, "{model}");
    }
}

#[test]
fn a_call_written_as_json_after_a_sentence_is_run() {
    let call = r#"{"name": "records", "arguments": {"contains": "started"}}"#;
    for text in [format!("Let me look. {call}"), format!("Let me look.\n```json\n{call}\n```")] {
        let sandbox = crate::support::Sandbox::new();
        sandbox.write("app.log", "2026-01-05T14:06:11Z INFO started\n");
        let server = Server::replying([Reply::text(&text), Reply::text("It started.")]);
        let outcome = sandbox.json(&server.run_args(&["--from", "app.log", "--no-plan"]));
        assert!(server.requests()[1].last_result().contains("INFO started"));
        assert_eq!(outcome["verdict"]["cause"], "It started.");
    }
}
