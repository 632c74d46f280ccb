//! `cairn mcp`, spoken to line by line as any other agent would.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use crate::support::Sandbox;
use crate::support::backend::{AT, Backend, SECOND, configured, loki};

const LOG: &str = "2026-01-05T14:06:11Z ERROR login of ann@example.com failed password=hunter2xyz\n\
                   2026-01-05T14:06:12Z INFO cache warm\n";

pub struct Client {
    child: Child,
    replies: BufReader<ChildStdout>,
    sandbox: Sandbox,
}

impl Client {
    fn start(args: &[&str]) -> Self {
        let sandbox = Sandbox::new();
        sandbox.write("auth.log", LOG);
        Self::start_in(sandbox, &[&["--from", "auth.log"], args].concat())
    }

    fn start_in(sandbox: Sandbox, args: &[&str]) -> Self {
        Self::spawn(sandbox.command(&[&["mcp"], args].concat()), sandbox)
    }

    /// `sandbox` takes its temporary files.
    pub fn spawn(mut command: Command, sandbox: Sandbox) -> Self {
        command.env("TMPDIR", sandbox.path());
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let replies = BufReader::new(child.stdout.take().unwrap());
        let mut client = Self { child, replies, sandbox };
        let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
        assert_eq!(client.ask("initialize", hello)["serverInfo"]["name"], "cairn");
        client.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        client
    }

    fn send(&mut self, message: Value) {
        writeln!(self.child.stdin.as_mut().unwrap(), "{message}").unwrap();
    }

    pub fn ask(&mut self, method: &str, params: Value) -> Value {
        self.send(json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}));
        let mut line = String::new();
        self.replies.read_line(&mut line).unwrap();
        serde_json::from_str::<Value>(&line).unwrap()["result"].take()
    }

    /// The text of a call's result, or of its error.
    pub fn call(&mut self, name: &str, arguments: Value) -> Result<String, String> {
        let result = self.ask("tools/call", json!({"name": name, "arguments": arguments}));
        let text = result["content"][0]["text"].as_str().unwrap().to_owned();
        if result["isError"] == true { Err(text) } else { Ok(text) }
    }

    /// It must end by itself when its input closes.
    fn finish(mut self) {
        assert!(self.child.wait().unwrap().success());
    }
}

#[test]
fn the_telemetry_tools_and_recall_are_listed_as_read_only() {
    let mut client = Client::start(&[]);
    let listed = client.ask("tools/list", json!({}));
    let tools = listed["tools"].as_array().unwrap();
    for name in [
        "overview",
        "changes",
        "log_patterns",
        "span_patterns",
        "service_edges",
        "trace",
        "metrics",
        "events",
        "records",
        "recall_observation",
    ] {
        assert!(
            tools
                .iter()
                .any(|tool| tool["name"] == name && tool["annotations"]["readOnlyHint"] == true),
            "{name}"
        );
    }
    client.finish();
}

#[test]
fn a_result_and_a_record_are_recalled_without_the_credential() {
    let mut client = Client::start(&[]);
    let view = client.call("records", json!({"contains": "login"})).unwrap();
    assert!(view.contains("ann@example.com failed password=[secret#"), "{view}");
    let recalled = client.call("recall_observation", json!({"pointer": "r1"})).unwrap();
    assert_eq!(format!("[r1] {recalled}"), view);
    let pointer = view.split_whitespace().find(|word| word.starts_with("f1:")).unwrap();
    let record = client.call("recall_observation", json!({"pointer": pointer})).unwrap();
    assert!(record.contains("password=[secret#") && !record.contains("hunter2"), "{record}");
    client.finish();
}

#[test]
fn a_placeholder_for_personal_data_works_as_an_argument() {
    let mut client = Client::start(&["--redact"]);
    let view = client.call("records", json!({})).unwrap();
    let placeholder = view.split_whitespace().find(|word| word.starts_with("[email#")).unwrap();
    let found = client.call("records", json!({"contains": placeholder})).unwrap();
    assert!(
        found.contains("login of [email#")
            && !found.contains("cache warm")
            && !found.contains("ann@"),
        "{found}"
    );
    client.finish();
}

#[test]
fn a_wrong_call_is_an_error_and_the_server_goes_on() {
    let mut client = Client::start(&[]);
    assert!(client.call("delete", json!({})).unwrap_err().contains("log_patterns"));
    assert!(client.call("records", json!({"colour": 1})).unwrap_err().contains("unknown argument"));
    assert!(
        client
            .call("recall_observation", json!({"pointer": "r0"}))
            .unwrap_err()
            .contains("no result r0")
    );
    assert!(client.call("overview", json!({})).unwrap().starts_with("[r1] overview"));
    client.finish();
}

#[cfg(unix)]
#[test]
fn a_live_source_is_served_and_what_was_fetched_is_deleted_on_sigterm() {
    let lines =
        vec![(0, "cart", "ERROR no stock".into()), (-7200 * SECOND, "cart", "WARN old".into())];
    let loki = Backend::start(loki(lines, 5000));
    let mut client = Client::start_in(configured("loki", &loki.url, ""), &["--at", AT]);
    assert!(client.call("records", json!({})).unwrap().contains("no stock"));
    assert!(
        client
            .call("records", json!({"from": "04:50", "to": "05:10"}))
            .unwrap()
            .contains("WARN old")
    );
    let entries = || std::fs::read_dir(client.sandbox.path()).unwrap().count();
    let while_serving = entries();
    // Waiting would close its input, which ends it too.
    let _input = client.child.stdin.take();
    std::process::Command::new("kill").arg(client.child.id().to_string()).status().unwrap();
    client.child.wait().unwrap();
    assert_eq!(entries(), while_serving - 1);
}

#[test]
fn what_cannot_be_served_is_refused_at_the_start() {
    let sandbox = Sandbox::new();
    assert!(sandbox.failure(1, &["mcp", "--from", "absent"]).contains("absent"));
    assert!(sandbox.failure(2, &["mcp", "--from", "-"]).contains("carries the protocol"));
}
