//! Each fault once, which must be retried in plain sight where that can help, and then for good,
//! which must end in a message and leave a session that resumes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use super::*;

const IMPATIENT: &str = "[server]\nidle_seconds = 1";

#[track_caller]
fn check(config: &str, fault: Reply, tries: usize, cause: &str, next_step: &str) {
    if tries > 1 {
        let run = completed(config, [fault.clone()]);
        assert!(
            run.stderr.contains(cause) && run.stderr.contains("Trying again"),
            "{}",
            run.stderr
        );
        assert_eq!(
            (&run.outcome["tool_calls"], &run.requests[0].body),
            (&json!(0), &run.requests[1].body)
        );
    }
    let (sandbox, mended) = (sandbox(config), Arc::new(AtomicBool::new(false)));
    let is_mended = mended.clone();
    let server = Server::start(move |request| match request.turns() {
        0 => Reply::call("note", json!({"text": "kept"})),
        _ if is_mended.load(Ordering::SeqCst) => Reply::text("done"),
        _ => fault.clone(),
    });
    let output = run(&sandbox, &server.run_args(&LIGHT));
    let stderr = String::from_utf8(output.stderr).unwrap();
    let message = stderr.split_once("cairn: ").unwrap_or_else(|| panic!("{stderr}")).1;
    assert!(
        message.contains(cause) && message.contains(next_step) && message.contains("cairn resume"),
        "{stderr}"
    );
    assert_eq!((output.status.code(), server.requests().len()), (Some(1), 1 + tries));

    mended.store(true, Ordering::SeqCst);
    let id = sandbox.json(&["sessions", "--json"])[0]["id"].as_str().unwrap().to_owned();
    let outcome = sandbox.json(&["resume", &id, "--json"]);
    assert_eq!((&outcome["answer"], &outcome["tool_calls"]), (&json!("done"), &json!(1)));
    assert!(!stderr.contains(KEY) && !sandbox.stdout(&["export", &id, "--raw"]).contains(KEY));
}

fn at_once(reply: Reply) -> Reply {
    reply.with_header("retry-after", "0")
}

/// Limit: Attempts at one request
#[test]
fn a_rate_limit() {
    let body = r#"[{"error": {"code": 429, "message": "slow down"}}]"#;
    check(
        "",
        at_once(Reply::http(429, "application/json", body)),
        7,
        "429 Too Many Requests: slow down",
        "rate limit",
    );
}

#[test]
fn retry_after_is_waited_out() {
    let start = Instant::now();
    let run = completed("", [Reply::error(429, "slow down").with_header("retry-after", "2")]);
    assert!(
        start.elapsed() >= Duration::from_secs(2) && run.stderr.contains("again in 2 s"),
        "{}",
        run.stderr
    );
}

#[test]
fn a_wait_of_an_hour() {
    check(
        "",
        Reply::error(429, "later").with_header("retry-after", "3600"),
        1,
        "a wait of 60 min",
        "another --model",
    );
}

#[test]
fn a_server_error() {
    check(
        "",
        at_once(Reply::error(500, "oops")),
        5,
        "500 Internal Server Error: oops",
        "try again later",
    );
}

#[test]
fn an_error_in_the_middle_of_a_stream() {
    let error = json!({"error": {"code": 402, "message": "no credit"}});
    check("", Reply::Events(vec![half_a_call(), error], End::Done), 1, "no credit", "Add credit");
}

#[test]
fn html_from_a_proxy() {
    let page = "<html><head><title>Bad Gateway</title></head><body>nginx</body></html>";
    check(
        "",
        at_once(Reply::http(502, "text/html", page)),
        5,
        "an HTML page (Bad Gateway)",
        "proxy",
    );
}

#[test]
fn a_login_page() {
    check(
        "",
        Reply::http(200, "text/html", "<!doctype html><p>Sign in"),
        2,
        "an HTML page",
        "--base-url",
    );
}

#[test]
fn a_redirect() {
    check(
        "",
        Reply::http(307, "text/plain", "").with_header("location", "/elsewhere"),
        1,
        "307",
        "--base-url",
    );
}

#[test]
fn a_wrong_key_that_the_server_echoes() {
    check(
        "",
        Reply::error(401, &format!("Incorrect API key: {KEY}")),
        1,
        "Incorrect API key: [key]",
        "Check that the key",
    );
}

#[test]
fn an_unknown_model() {
    check("", Reply::error(404, "model not found"), 1, "model not found", "--model");
}

#[test]
fn a_connection_cut_in_a_call() {
    check(
        "",
        Reply::Events(vec![half_a_call()], End::Cut),
        3,
        "broke off its reply",
        "server's log",
    );
}

#[test]
fn a_stream_that_ends_without_a_finish_reason() {
    check(
        "",
        Reply::Events(vec![chunk(note(Some(0), Some("a"), "whole"))], End::Done),
        3,
        "no finish reason",
        "server's log",
    );
}

#[test]
fn an_event_that_is_not_json() {
    check(
        "",
        Reply::http(200, "text/event-stream", "data: {\"cho\n\n"),
        3,
        "an event is malformed",
        "server's log",
    );
}

#[test]
fn a_call_cut_by_the_token_limit() {
    check(
        "",
        Reply::Events(vec![half_a_call(), finished("length")], End::Done),
        2,
        "used up the reply's tokens",
        "--context-tokens",
    );
}

#[test]
fn a_content_filter() {
    check("", Reply::deltas([], "content_filter"), 1, "content filter", "another model");
}

/// Limit: Silence
#[test]
fn a_stall() {
    check(
        IMPATIENT,
        Reply::Events(vec![half_a_call()], End::Stall),
        2,
        "sent nothing for 1 s",
        "idle_seconds",
    );
}

#[test]
fn an_empty_reply() {
    check("", Reply::text(" \n"), 3, "an empty reply", "chat template");
}

#[test]
fn endless_output() {
    let again = chunk(json!({"content": "and again ".repeat(100)}));
    check("", Reply::Events(vec![again], End::Endless), 2, "does not end", "chat template");
}

#[test]
fn a_server_that_is_down() {
    // A socket that is bound but does not listen refuses, and no other test can take its port.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let (sandbox, url) = (sandbox(""), format!("http://{}/v1", socket.local_addr().unwrap()));
    let stderr = sandbox
        .failure(1, &[&["run", "Why?", "--model", "m", "--base-url", &url][..], &LIGHT].concat());
    assert!(
        stderr.contains(&format!("{url} cannot be reached")) && stderr.contains("(tried 3 times)"),
        "{stderr}"
    );
    let server = Server::replying([Reply::text("done")]);
    let id = sandbox.json(&["sessions", "--json"])[0]["id"].as_str().unwrap().to_owned();
    assert_eq!(
        sandbox.json(&["resume", &id, "--json", "--base-url", &server.url()])["answer"],
        "done"
    );
}
