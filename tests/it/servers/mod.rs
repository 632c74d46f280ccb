//! The model's server: what cairn sends, each real server's quirks, and every way it can fail.

mod faults;
mod keys;
mod messages;
mod providers;
mod quirks;
mod requests;
mod responses;
mod stand_ins;

use std::process::Output;

use serde_json::{Value, json};

use crate::support::Sandbox;
use crate::support::server::{End, Provider, Reply, Request, Server, chunk, finished};

const KEY: &str = "canary-key-5f2c81";
const LIGHT: [&str; 3] = ["--from", "app.log", "--no-plan"];

fn sandbox(config: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("app.log", "2026-01-05T14:06:11Z ERROR connect refused\n");
    sandbox.write("home/config.toml", config);
    sandbox
}

fn run(sandbox: &Sandbox, args: &[&str]) -> Output {
    sandbox.command(args).env("OPENAI_API_KEY", format!("{KEY}\n")).output().unwrap()
}

/// A run in which the server gives `replies` and then the text `done`, which must be its answer.
struct Run {
    outcome: Value,
    stderr: String,
    requests: Vec<Request>,
}

#[track_caller]
fn completed(config: &str, replies: impl IntoIterator<Item = Reply>) -> Run {
    let server = Server::replying(replies.into_iter().chain([Reply::text("done")]));
    let output = run(&sandbox(config), &server.run_args(&LIGHT));
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{stderr}");
    let outcome: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(outcome["answer"], "done", "{stderr}");
    Run { outcome, stderr, requests: server.requests() }
}

impl Run {
    /// The model's first turn, as it was last sent back.
    fn first_turn(&self) -> &Value {
        self.requests.last().unwrap().messages().iter().find(|m| m["role"] == "assistant").unwrap()
    }

    fn notes(&self) -> Vec<String> {
        let text = |call: &Value| {
            let arguments: Value =
                serde_json::from_str(call["function"]["arguments"].as_str().unwrap()).unwrap();
            arguments["text"].as_str().unwrap().to_owned()
        };
        self.first_turn()["tool_calls"].as_array().unwrap().iter().map(text).collect()
    }
}

/// A delta with one fragment of a call. A null leaves the field out in effect.
fn fragment(
    index: Option<u32>,
    id: Option<&str>,
    name: Option<&str>,
    arguments: impl Into<Value>,
) -> Value {
    let function = json!({"name": name, "arguments": arguments.into()});
    json!({"tool_calls": [{"index": index, "id": id, "function": function}]})
}

fn note(index: Option<u32>, id: Option<&str>, text: &str) -> Value {
    fragment(index, id, Some("note"), json!({"text": text}).to_string())
}

fn half_a_call() -> Value {
    chunk(fragment(Some(0), Some("a"), Some("note"), r#"{"text": "hal"#))
}
