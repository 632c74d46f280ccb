//! Scripted investigations of a small incident: a gateway relays the failures of a service.

use serde_json::{Value, json};

use super::Sandbox;
use super::server::{Reply, Server};

/// Stands in the logs of `orders`, and in every view of them.
pub const ORIGIN_QUOTE: &str = "PoolExhaustedException";

/// Writes the incident to `logs/`.
pub fn write_incident(sandbox: &Sandbox) {
    let (mut gateway, mut orders) = (String::new(), String::new());
    for second in 0..600 {
        let time = format!("2025-03-04T14:{:02}:{:02}Z", second / 60, second % 60);
        if second < 400 {
            gateway += &format!("{time} INFO GET /orders/{second} answered 200\n");
            orders += &format!("{time} INFO stored order {second} in {} ms\n", second % 17);
        } else {
            gateway +=
                &format!("{time} ERROR GET /orders/{second} failed with 504 upstream timed out\n");
            orders += &format!("{time} ERROR {ORIGIN_QUOTE} while storing order {second}\n");
        }
    }
    sandbox.write("logs/gateway.log", gateway);
    sandbox.write("logs/orders.log", orders);
}

pub fn incident() -> Sandbox {
    let sandbox = Sandbox::new();
    write_incident(&sandbox);
    sandbox
}

/// Answers by the number of turns in the history, so that a resumed run gets the same replies.
pub fn by_turn(replies: impl IntoIterator<Item = Reply>) -> Server {
    let replies: Vec<_> = replies.into_iter().collect();
    Server::start(move |request| replies[request.turns().min(replies.len() - 1)].clone())
}

/// The arguments of `cairn run` for the incident and this server.
pub fn run_args<'a>(url: &'a str, extra: &[&'a str]) -> Vec<&'a str> {
    let args = [
        "run",
        "Why the 504s?",
        "--from",
        "logs",
        "--json",
        "--model",
        "scripted",
        "--base-url",
        url,
    ];
    args.into_iter().chain(extra.iter().copied()).collect()
}

#[track_caller]
pub fn run(sandbox: &Sandbox, server: &Server, extra: &[&str]) -> Value {
    sandbox.json(&run_args(&server.url(), extra))
}

/// A call whose result is some kilobytes long.
pub fn large(service: &str) -> Reply {
    Reply::call("records", json!({"service": service, "limit": 40}))
}

pub fn logs_of(service: &str) -> Reply {
    Reply::call("log_patterns", json!({"service": service}))
}

pub fn note(text: &str, results: &[&str]) -> Reply {
    Reply::call("note", json!({"text": text, "results": results}))
}

pub fn recall(pointer: &str) -> Reply {
    Reply::call("recall_observation", json!({"pointer": pointer}))
}

pub fn undetermined() -> Reply {
    Reply::call(
        "conclude",
        json!({"symptom": "504s", "cause": "unknown", "confidence": "undetermined"}),
    )
}

/// A confirmed verdict that owns up to the signals that the incident lacks.
pub fn blame(suspect: &str, cause: &str, pointer: &str, quote: &str) -> Reply {
    let verdict = json!({
        "symptom": "requests fail with 504",
        "cause": cause,
        "suspects": [suspect],
        "confidence": "confirmed",
        "chain": [{"entity": suspect, "finding": cause, "pointer": pointer}],
        "evidence": [{"pointer": pointer, "quote": quote}],
        "gaps": ["no traces, metrics or events"],
    });
    Reply::call("conclude", verdict)
}

/// A whole, sound investigation, with a clear and a recall where clearing is on.
pub fn thorough() -> Vec<Reply> {
    vec![
        Reply::calls([
            ("plan", json!({"steps": [{"text": "Follow the 504s", "status": "pending"}]})),
            ("records", json!({"service": "gateway", "limit": 40})),
        ]),
        note("The gateway answers requests with 504.", &["r1"]),
        logs_of("orders"),
        large("orders"),
        note("orders throws PoolExhaustedException.", &["r2", "r3"]),
        recall("r1"),
        blame("orders", "orders throws PoolExhaustedException", "r2", ORIGIN_QUOTE),
    ]
}
