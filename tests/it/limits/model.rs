//! The model's server. `servers::faults` has how often each fault is retried.

use std::net::TcpListener;
use std::time::{Duration, Instant};

use super::*;
use crate::support::server::{End, chunk};

/// The message with which a run ends when the server always replies so.
#[track_caller]
fn failure(reply: Reply) -> String {
    let server = Server::replying([reply]);
    one_line().failure(1, &server.run_args(&LIGHT))
}

/// Limit: Connecting to the model's server
#[test]
#[ignore = "slow: waits three times for 4 s"]
fn a_handshake_that_never_ends_is_given_up_after_4_s() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let (url, start) = (format!("https://{}/v1", silent.local_addr().unwrap()), Instant::now());
    let args = ["run", "Why?", "--model", "m", "--base-url", &url];
    assert_has(
        &one_line().failure(1, &[&args[..], &LIGHT].concat()),
        &["cannot be reached", "tried 3 times"],
    );
    assert!(start.elapsed() >= Duration::from_secs(12));
}

#[test]
#[ignore = "slow: waits for 180 s"]
fn silence_is_retried_after_180_s() {
    let stall = Reply::Events(vec![chunk(json!({"content": "Let"}))], End::Stall);
    let server = Server::replying([stall, Reply::text("done")]);
    let output = one_line().run(&server.run_args(&LIGHT));
    assert_has(
        &String::from_utf8_lossy(&output.stderr),
        &["sent nothing for 3 min", "Trying again"],
    );
    assert!(output.status.success());
}

/// Limit: A wait that `Retry-After` asks for
#[test]
fn a_wait_past_120_s_is_an_error_that_names_it() {
    let message = failure(Reply::error(429, "later").with_header("retry-after", "121"));
    assert!(message.contains("a wait of 2") && !message.contains("Trying again"), "{message}");
}

/// Limit: One reply of the model
#[test]
fn a_reply_past_any_of_its_limits_is_retried_and_then_an_error() {
    let text = |bytes: usize| Reply::text(&"x".repeat(bytes));
    let calls = |count: usize| Reply::calls(vec![("read_notes", json!({})); count]);
    let comment = |bytes: usize| {
        let last = json!({"choices": [{"delta": {"content": "done"}, "finish_reason": "stop"}]});
        let padding = format!(": {}\n\n", "x".repeat(KIB - 4)).repeat(bytes / KIB);
        Reply::http(200, "text/event-stream", &format!("{padding}data: {last}\n\ndata: [DONE]\n\n"))
    };
    for reply in [text(256 * KIB), calls(256), comment(16 * MIB - KIB)] {
        let server = Server::replying([reply, Reply::text("done")]);
        let output = one_line().run(&server.run_args(&LIGHT));
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success() && !stderr.contains("Trying again"), "{stderr}");
    }
    for (reply, cause) in [
        (text(256 * KIB + 1), "does not end"),
        (calls(257), "does not end"),
        (comment(16 * MIB + KIB), "broke off its reply"),
    ] {
        assert_has(&failure(reply), &["Trying again", cause]);
    }
}

/// Limit: A reply that is not streamed
#[test]
fn a_whole_reply_past_1_mib_is_an_error() {
    let whole = |bytes: usize| {
        let choice = json!({"message": {"content": "whole"}, "finish_reason": "stop"});
        let body = json!({"choices": [choice], "pad": "x".repeat(bytes)});
        Reply::http(200, "application/json", &body.to_string())
    };
    assert_eq!(one_line().scripted([whole(MIB - 100)], &LIGHT).0["answer"], "whole");
    assert_has(&failure(whole(MIB)), &["tried 2 times", "cairn resume"]);
}

/// Limit: Requests in a row that the server finds too long
#[test]
fn a_request_that_stays_too_long_ends_the_run() {
    let server = Server::start(|request| {
        let window = 60_000 - 1_000 * request.number;
        Reply::error(400, &format!("This model's maximum context length is {window} tokens"))
    });
    assert_has(
        &one_line().failure(1, &server.run_args(&LIGHT)),
        &["keeps finding the request too long"],
    );
    assert_eq!(server.requests().len(), 4);
}
