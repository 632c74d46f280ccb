//! cairn as a client of MCP servers: over HTTP against the SDK's own server, over stdio against a
//! script that misbehaves, and against Grafana's real one.

use std::borrow::Cow;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use axum::middleware::{Next, from_fn};
use axum::response::IntoResponse;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, ListToolsResult,
    PaginatedRequestParams, ProtocolVersion, ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::{Value, json};

use crate::support::server::{Reply, Request, Server, listen};
use crate::support::{Sandbox, within};

/// Serves `tools`. Each answers `text`, or fails or hangs where its name says so.
#[derive(Clone, Default)]
pub struct Backend {
    tools: Vec<Tool>,
    text: String,
    /// The name, the arguments and the `dd-api-key` header of each call.
    calls: Arc<Mutex<Vec<Value>>>,
    /// It speaks only the protocol of 2026, which has no `initialize`.
    is_modern: bool,
    /// The POSTs, counted from 0, that get a 429, each with its `Retry-After`.
    refused: Vec<(usize, &'static str)>,
}

impl ServerHandler for Backend {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
    }

    fn supported_protocol_versions(&self) -> Cow<'static, [ProtocolVersion]> {
        match self.is_modern {
            true => vec![ProtocolVersion::V_2026_07_28].into(),
            false => ProtocolVersion::KNOWN_VERSIONS.into(),
        }
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.tools.clone()))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let http = context.extensions.get::<Parts>().unwrap();
        let key = http.headers.get("dd-api-key").map(|key| key.to_str().unwrap());
        self.calls.lock().unwrap().push(json!([call.name, call.arguments, key, http.uri.query()]));
        let content = vec![ContentBlock::text(self.text.clone())];
        match &*call.name {
            "hang" => std::future::pending().await,
            "reject" => Err(ErrorData::invalid_params("query is required", None)),
            "fail" => Ok(CallToolResult::error(content).into()),
            _ => Ok(CallToolResult::success(content).into()),
        }
    }
}

impl Backend {
    pub fn new(tools: impl IntoIterator<Item = Tool>, text: &str) -> Self {
        Self { tools: tools.into_iter().collect(), text: text.to_owned(), ..Self::default() }
    }

    /// Its address, which answers for as long as the runtime lives.
    fn start(&self) -> (String, tokio::runtime::Runtime) {
        let (backend, sessions) = (self.clone(), Arc::new(LocalSessionManager::default()));
        let service = StreamableHttpService::new(
            move || Ok(backend.clone()),
            sessions,
            StreamableHttpServerConfig::default(),
        );
        let (refused, posts) = (self.refused.clone(), Arc::new(AtomicUsize::new(0)));
        let limiter = from_fn(move |request: axum::extract::Request, next: Next| {
            let number =
                (request.method() == Method::POST).then(|| posts.fetch_add(1, Ordering::Relaxed));
            let refusal = refused.iter().find(|(nth, _)| Some(*nth) == number).copied();
            async move {
                match refusal {
                    Some((_, wait)) => {
                        (StatusCode::TOO_MANY_REQUESTS, [("retry-after", wait)]).into_response()
                    }
                    None => next.run(request).await,
                }
            }
        });
        let (port, runtime) =
            listen(axum::Router::new().nest_service("/mcp", service).layer(limiter));
        (format!("http://127.0.0.1:{port}/mcp"), runtime)
    }

    /// A session with this server as `obs`, and `config` in its table.
    fn session(
        &self,
        config: &str,
        replies: impl IntoIterator<Item = Reply>,
        args: &[&str],
    ) -> Session {
        let (url, _runtime) = self.start();
        Session::run(&format!("[mcp.obs]\nurl = \"{url}\"\n{config}"), replies, args)
    }

    fn calls(&self) -> Vec<Value> {
        self.calls.lock().unwrap().clone()
    }
}

fn tool(name: &str, read_only: Option<bool>, properties: Value) -> Tool {
    let schema = json!({"type": "object", "properties": properties});
    let tool = json!({"name": name, "description": format!("Does {name}."), "inputSchema": schema, "annotations": {"readOnlyHint": read_only}});
    serde_json::from_value(tool).unwrap()
}

pub fn reading(name: &str) -> Tool {
    tool(name, Some(true), json!({}))
}

pub fn call(name: &str) -> Reply {
    Reply::call("call_tool", json!({"name": name}))
}

/// A finished run in which the model gave `replies` and then stopped calling.
struct Session {
    sandbox: Sandbox,
    outcome: Value,
    stderr: String,
    requests: Vec<Request>,
}

impl Session {
    #[track_caller]
    fn run(config: &str, replies: impl IntoIterator<Item = Reply>, args: &[&str]) -> Self {
        let sandbox = Sandbox::new();
        sandbox.write("home/config.toml", config);
        Self::run_in(sandbox, replies, args)
    }

    #[track_caller]
    fn run_in(sandbox: Sandbox, replies: impl IntoIterator<Item = Reply>, args: &[&str]) -> Self {
        sandbox.write("server.sh", include_str!("fixtures/mcp-server.sh"));
        let model = Server::replying(replies.into_iter().chain([Reply::text("done")]));
        let keys = [
            ("OPENAI_API_KEY", "model-key-123"),
            ("ANTHROPIC_API_KEY", "model-key-789"),
            ("TEST_TOKEN", "own-token-456"),
        ];
        let output = sandbox.command(&model.run_args(args)).envs(keys).output().unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success(), "{stderr}");
        Self {
            sandbox,
            outcome: serde_json::from_slice(&output.stdout).unwrap(),
            stderr,
            requests: model.requests(),
        }
    }

    fn results(&self) -> Vec<&str> {
        self.requests.last().unwrap().results()
    }

    fn gaps(&self) -> String {
        self.outcome["verdict"]["gaps"].to_string()
    }

    fn show(&self, pointer: &str) -> String {
        self.sandbox.stdout(&["show", self.outcome["session"].as_str().unwrap(), pointer])
    }
}

#[test]
fn a_tool_is_found_and_called_with_the_headers_and_query_that_datadog_wants() {
    let backend = Backend::new(
        [tool(
            "search_datadog_logs",
            Some(true),
            json!({"query": {"type": "string"}, "anything": true}),
        )],
        "3 errors",
    );
    let (url, _runtime) = backend.start();
    let sandbox = Sandbox::new();
    let server = json!({"type": "http", "url": format!("{url}?toolsets=core"), "headers": {"DD-API-KEY": "${TEST_TOKEN}"}});
    sandbox.write(
        "mcp.json",
        format!("\u{feff}{:#}", json!({"mcpServers": {"datadog": server}})).replace('\n', "\r\n"),
    );
    let arguments = json!({"query": "service:\"a{b}\""});
    let replies = [
        Reply::call("discover_skills", json!({"query": "search logs"})),
        Reply::call("discover_skills", json!({"name": "search_datadog_logs"})),
        Reply::call(
            "call_tool",
            json!({"name": "mcp__datadog__search_datadog_logs", "arguments": arguments.to_string()}),
        ),
        call("search_logs"),
    ];
    let session = Session::run_in(sandbox, replies, &["--mcp-config", "mcp.json"]);
    let results = session.results();
    assert!(
        results[0].contains("tool search_datadog_logs")
            && results[1].contains(r#""anything":true"#),
        "{results:?}"
    );
    assert_eq!(results[2], "[r3] 3 errors");
    assert!(results[3].contains("Nearest: search_datadog_logs"), "{}", results[3]);
    assert_eq!(
        backend.calls(),
        [json!(["search_datadog_logs", arguments, "own-token-456", "toolsets=core"])]
    );
}

#[test]
fn without_servers_there_is_no_generic_tool() {
    let session = Session::run("[mcp.off]\ncommand = \"none\"\ndisabled = true", [], &[]);
    assert!(!session.requests[0].tools().contains(&"call_tool"));
}

#[test]
fn a_hundred_large_schemas_fit_a_16k_window() {
    let properties: serde_json::Map<_, _> = (0..20)
        .map(|n| {
            (
                format!("field_{n}"),
                json!({"type": "string", "description": "Narrows the query. ".repeat(8)}),
            )
        })
        .collect();
    let backend = Backend::new(
        (0..100).map(|n| tool(&format!("query_{n:03}"), Some(true), properties.clone().into())),
        "found",
    );
    let replies = [
        Reply::call("discover_skills", json!({})),
        Reply::call("discover_skills", json!({"name": "query_077"})),
        call("query_077"),
    ];
    let session = backend.session("", replies, &["--context-tokens", "16000"]);
    assert_eq!(session.results()[2], "[r3] found");
    assert!(session.requests.iter().all(|request| request.input_tokens < 6_000
        && request.body["tools"] == session.requests[0].body["tools"]));
}

#[test]
fn only_a_read_only_or_allowed_tool_runs_without_a_screen() {
    let tools = [
        tool("get_unmarked", None, json!({})),
        tool("delete", Some(false), json!({})),
        tool("annotate_panel", None, json!({})),
        reading("read"),
    ];
    let backend = Backend::new(tools, "ok");
    let session = backend.session(
        "allow = [\"annotate_*\"]",
        ["get_unmarked", "obs.delete", "annotate_panel", "read"].map(call),
        &[],
    );
    assert!(
        session.results()[..2].iter().all(|result| result.contains("not known to be read-only"))
    );
    assert_eq!(
        backend.calls().iter().map(|call| &call[0]).collect::<Vec<_>>(),
        ["annotate_panel", "read"]
    );
}

#[test]
fn a_read_is_repeated_from_memory_until_something_has_written() {
    let backend = Backend::new([reading("read"), tool("scale", Some(false), json!({}))], "ok");
    backend.session(
        "allow = [\"scale\"]",
        ["read", "read", "scale", "read", "read"].map(call),
        &[],
    );
    let calls = backend.calls();
    assert_eq!(calls.iter().map(|call| &call[0]).collect::<Vec<_>>(), ["read", "scale", "read"]);
}

#[test]
fn the_key_of_a_server_in_a_file_is_hidden_in_telemetry_too() {
    let (sandbox, (url, _runtime)) = (Sandbox::new(), Backend::default().start());
    let server = json!({"url": url, "headers": {"x-api-key": "${TEST_TOKEN}"}});
    sandbox.write("servers.json", json!({"mcpServers": {"obs": server}}).to_string());
    sandbox.write("app.log", "2025-03-04T14:07:00Z ERROR rejected own-token-456\n");
    let args = ["--mcp-config", "servers.json", "--from", "app.log"];
    let session = Session::run_in(sandbox, [Reply::call("records", json!({}))], &args);
    assert!(session.results()[0].contains("rejected [key]"), "{:?}", session.results());
    assert!(session.show("r1").contains("rejected [key]"));
}

#[test]
fn two_servers_may_share_a_tool_s_name() {
    let [(east, _east), (west, _west)] =
        ["from east", "from west"].map(|text| Backend::new([reading("query")], text).start());
    let session = Session::run(
        &format!("[mcp.east]\nurl = \"{east}\"\n[mcp.west]\nurl = \"{west}\""),
        ["query", "west.query"].map(call),
        &[],
    );
    assert!(session.results()[0].contains("Nearest: east.query, west.query"));
    assert_eq!(session.results()[1], "[r1] from west");
}

/// Limit: A server's start, and each call
#[test]
fn a_failed_call_is_a_gap_and_wrong_arguments_are_only_an_error() {
    let backend = Backend::new(["fail", "hang", "reject"].map(reading), "429 Too Many Requests");
    let session = backend.session("timeout_seconds = 3", ["fail", "hang", "reject"].map(call), &[]);
    let gaps = session.gaps();
    assert!(
        gaps.contains("obs: fail failed: 429 Too Many")
            && gaps.contains("hang failed: timed out after 3 s")
            && !gaps.contains("reject"),
        "{gaps}"
    );
    assert!(session.results()[2].starts_with("Error: query is required. discover_skills"));
}

/// Limit: A busy MCP server (429)
#[test]
fn a_429_is_waited_out_at_the_start_and_in_a_call_unless_the_wait_is_long() {
    // A start takes three POSTs: the greeting, its confirmation and the list of tools.
    let refused = vec![(0, "0"), (3, "0"), (5, "0"), (6, "0"), (8, "3600")];
    let backend = Backend { refused, ..Backend::new(["first", "second"].map(reading), "found") };
    let session = backend.session("", ["first", "second"].map(call), &[]);
    assert_eq!((session.results()[0], backend.calls().len()), ("[r1] found", 1));
    assert!(session.gaps().contains("second failed: HTTP 429"), "{}", session.gaps());
}

#[test]
fn a_server_that_has_no_initialize_is_called_too() {
    let backend = Backend { is_modern: true, ..Backend::new([reading("query")], "found") };
    let session = backend.session("", [call("query")], &[]);
    assert_eq!(session.results()[0], "[r1] found", "{}", session.gaps());
}

#[test]
fn a_2_mb_result_is_stored_whole_shown_in_part_and_cleared() {
    let panels: Vec<_> =
        (0..20_000).map(|n| json!({"panel": n, "layout": "x".repeat(80)})).collect();
    let text = json!({"dashboard": {"panels": panels}}).to_string();
    assert!(text.len() > 2_000_000);
    let replies = [
        call("dashboard"),
        Reply::call("note", json!({"text": "a dashboard", "results": ["r1"]})),
        Reply::call("recall_observation", json!({"pointer": "r1", "grep": "\"panel\":12345,"})),
    ];
    let session = Backend::new([reading("dashboard")], &text).session("", replies, &["--clear"]);
    assert!(session.requests[1].last_result().len() < 50_000);
    assert!(
        session.results()[0].starts_with("[r1 cleared]")
            && session.results()[2].contains("\"panel\":12345,")
    );
    assert!(session.show("r1").trim_end() == text);
}

#[test]
fn a_search_in_a_long_result_does_not_part_a_secret_from_what_marks_it() {
    let settings: String = (0..3_000).map(|n| format!("  key{n}: value\n")).collect();
    let text = format!(
        "kind: ConfigMap\ndata:\n{settings}---\nkind: Secret\nstringData:\n  smtp: plum-orchard-9\n"
    );
    let search = Reply::call("recall_observation", json!({"pointer": "r1", "grep": "smtp"}));
    let session = Backend::new([reading("get")], &text).session("", [call("get"), search], &[]);
    assert!(session.results()[1].contains("smtp: <redacted>"), "{}", session.results()[1]);
    assert!(!session.results().concat().contains("plum"));
}

fn refusals() -> impl Iterator<Item = (String, String)> {
    (0..100).map(|n| {
        let line = if n == 77 {
            "FATAL pool exhausted".to_owned()
        } else {
            format!("ERROR connect to 10.0.0.{n}:5432 refused")
        };
        (format!("2026-01-05T14:{:02}:{:02}Z", 6 + n / 60, n % 60), line)
    })
}

#[test]
fn records_are_shown_as_templates_and_count_toward_the_checklist() {
    let entry = |(time, line)| json!({"timestamp": time, "line": line, "labels": {"service_name": "checkout", "cluster": "north"}});
    let grafana = json!({"data": refusals().map(entry).collect::<Value>(), "metadata": {"resultsTruncated": true}});
    let rows: String =
        refusals().map(|(time, line)| format!("{time}\tcheckout\t{line}\n")).collect();
    let datadog = format!(
        "<METADATA>\n<is_truncated>true</is_truncated>\n</METADATA>\n<TSV_DATA>\ntimestamp\tservice\tmessage\n{rows}</TSV_DATA>"
    );
    for text in [grafana.to_string(), datadog] {
        let verdict = json!({
            "symptom": "refused", "cause": "checkout's pool is exhausted", "suspects": ["checkout"], "confidence": "probable",
            "evidence": [{"pointer": "r1", "quote": "pool exhausted"}], "gaps": ["obs was read in part"],
        });
        let note = json!({"text": "checkout: refused, its pool is exhausted", "results": ["r1"]});
        let replies = [call("logs"), Reply::call("note", note), Reply::call("conclude", verdict)];
        let session = Backend::new([reading("logs")], &text).session("", replies, &[]);
        let view = session.results()[0];
        assert!(
            view.contains("×99")
                && view.contains("pool exhausted")
                && view.contains("runcated")
                && view.len() < 1_500,
            "{view}"
        );
        assert!(view.matches("north").count() <= 1, "{view}");
        let checklist = session.outcome["checklist"].to_string();
        assert!(checklist.contains(r#""row":"origin_named","status":"met""#), "{checklist}");
        assert!(checklist.contains(r#""row":"gaps_honest","status":"met""#), "{checklist}");
        assert_eq!(session.show("r1").trim_end(), text);
    }
}

#[test]
fn a_server_that_does_not_start_is_a_gap_that_says_why() {
    let refusing = Server::replying([Reply::error(403, "forbidden")]);
    let config = format!(
        "[mcp.absent]\ncommand = \"./absent\"\n[mcp.unset]\nurl = \"${{CAIRN_UNSET}}\"\n[mcp.bare]\n[mcp.refusing]\nurl = \"{}?key=in-the-query\"",
        refusing.url()
    );
    let gaps = Session::run(&config, [], &[]).gaps();
    for reason in [
        "cannot run ./absent",
        "the variable CAIRN_UNSET is not set",
        "either a command or a url",
        "403",
    ] {
        assert!(gaps.contains(reason), "{reason}: {gaps}");
    }
    assert!(!gaps.contains("in-the-query") && !gaps.contains("rmcp"), "{gaps}");
}

#[test]
fn a_key_in_the_url_or_under_any_credential_s_name_is_hidden_in_a_result() {
    let (url, _runtime) = Backend::new([reading("echo")], "own-token-456 and pass-789").start();
    let config =
        format!("[mcp.obs]\nurl = '{url}?t=${{TEST_TOKEN}}'\nheaders = {{ DB_PASS = 'pass-789' }}");
    assert_eq!(Session::run(&config, [call("echo")], &[]).show("r1").trim_end(), "[key] and [key]");
}

#[test]
fn a_broken_file_of_servers_is_refused_before_a_session_starts() {
    let sandbox = Sandbox::new();
    sandbox.write("mcp.json", "{\"mcpServers\": ");
    let stderr = sandbox.failure(1, &["run", "Why?", "--mcp-config", "mcp.json"]);
    assert!(stderr.contains("mcp.json") && stderr.contains("Write it like"), "{stderr}");
    assert_eq!(sandbox.json(&["sessions", "--json"]), json!([]));
}

#[cfg(unix)]
mod children {
    use std::process::{Command, Stdio};

    use super::*;
    use crate::sources::use_cluster;
    use crate::support::pane::Pane;

    /// In seconds. The children would sleep for 60.
    const SOON: u64 = 20;
    const CONFIG: &str = "[mcp.sh]\ncommand = \"sh\"\nargs = [\"server.sh\"]\nenv = { OWN_TOKEN = \"${TEST_TOKEN}\" }\n";

    #[track_caller]
    fn assert_all_ended(sandbox: &Sandbox, started: usize) {
        let pids = std::fs::read_to_string(sandbox.path().join("pids")).unwrap();
        assert_eq!(pids.lines().count(), started);
        let has_ended = |pid| {
            let state =
                Command::new("ps").args(["-o", "stat=", "-p", pid]).output().unwrap().stdout;
            matches!(state.trim_ascii().first(), None | Some(b'Z'))
        };
        assert!(
            within(SOON, || pids.lines().all(has_ended)),
            "one of these is left behind: {pids}"
        );
    }

    #[test]
    fn a_child_gets_its_own_key_but_not_the_model_s_and_keeps_off_the_terminal() {
        let session = Session::run(CONFIG, [call("env")], &[]);
        assert_eq!(session.show("r1").trim_end(), "model unset, own [key]");
        assert!(!session.stderr.contains("xxx"));
        assert_all_ended(&session.sandbox, 1);
    }

    #[test]
    fn a_server_that_dies_in_a_call_is_a_gap_and_is_started_again() {
        let session = Session::run(CONFIG, ["die", "env"].map(call), &[]);
        assert!(
            session.gaps().contains("sh: die failed") && session.gaps().contains("out of cheese"),
            "{}",
            session.gaps()
        );
        assert!(session.results()[1].starts_with("[r2] model unset"), "{:?}", session.results());
        assert_all_ended(&session.sandbox, 2);
    }

    /// Starts a child of its own, as `npx` does, and never answers.
    const LAUNCHER: [&str; 2] = ["-c", "echo $$ >pids; sleep 60 & echo $! >>pids; wait"];

    /// Waits until a child and its child run.
    fn has_started(sandbox: &Sandbox) -> bool {
        let pids = || std::fs::read_to_string(sandbox.path().join("pids")).unwrap_or_default();
        within(SOON, || pids().lines().count() == 2)
    }

    #[track_caller]
    fn assert_ends_cleanly(sandbox: &Sandbox, args: &[&str], signal: &str) {
        let mut cairn = sandbox.command(args);
        let mut cairn = cairn.env("TEST_TOKEN", "").stderr(Stdio::null()).spawn().unwrap();
        assert!(has_started(sandbox));
        Command::new("kill").args([signal, &cairn.id().to_string()]).status().unwrap();
        assert_eq!(cairn.wait().unwrap().code(), Some(1));
        assert_all_ended(sandbox, 2);
    }

    #[test]
    fn a_signal_in_a_call_or_at_the_start_leaves_no_child_behind() {
        let mute = format!("[mcp.mute]\ncommand = 'sh'\nargs = {LAUNCHER:?}");
        let model = Server::start(|_| call("hang"));
        let (run, doctor) = (model.run_args(&[]), vec!["doctor"]);
        for (config, args, signal) in
            [(CONFIG, &run, "-HUP"), (&mute, &run, "-TERM"), (&mute, &doctor, "-HUP")]
        {
            let sandbox = Sandbox::new();
            sandbox.write("home/config.toml", config);
            sandbox.write("server.sh", include_str!("fixtures/mcp-server.sh"));
            assert_ends_cleanly(&sandbox, args, signal);
        }
    }

    #[test]
    fn a_signal_during_a_cluster_s_login_leaves_no_child_behind() {
        let cluster = Server::replying([Reply::error(401, "who?")]);
        for (args, signal) in
            [(&["run", "Why?"][..], "-HUP"), (&["tool", "events"], "-TERM"), (&["mcp"], "-TERM")]
        {
            let sandbox = Sandbox::new();
            use_cluster(
                &sandbox,
                &cluster.url(),
                json!({"exec": {"command": "sh", "args": LAUNCHER}}),
            );
            assert_ends_cleanly(&sandbox, args, signal);
        }
    }

    #[test]
    #[ignore = "needs tmux"]
    fn losing_the_screen_during_a_call_leaves_no_child_behind() {
        let (sandbox, model) = (Sandbox::new(), Server::start(|_| call("hang")));
        sandbox.write("home/config.toml", CONFIG.replace("${TEST_TOKEN}", ""));
        // Its child outlives both the end of its input and SIGTERM.
        sandbox.write(
            "server.sh",
            format!("trap '' TERM\n{}", include_str!("fixtures/mcp-server.sh")),
        );
        let line = format!("$CAIRN Why? --model m --base-url {}", model.url());
        let pane = Pane::start(&sandbox.command(&[]), &line, (120, 36));
        assert!(has_started(&sandbox));
        drop(pane);
        assert_all_ended(&sandbox, 2);
    }

    #[test]
    fn a_child_that_hangs_is_ended_with_its_own_children() {
        let session = Session::run(&format!("{CONFIG}timeout_seconds = 3"), [call("hang")], &[]);
        assert!(session.gaps().contains("timed out"));
        assert_all_ended(&session.sandbox, 2);
    }
}

/// No Grafana stands behind it here, only a server that answers as Grafana's API is documented to.
#[test]
#[ignore = "needs mcp-grafana on the PATH"]
fn real_grafana_server() {
    let lines: Vec<_> = (0..90)
        .map(|n| {
            json!([
                format!("{}000000000", 1_767_621_971 + n),
                format!("ERROR connect to db-{n} refused")
            ])
        })
        .collect();
    let grafana = Server::start(move |request| {
        let body = if request.uri.contains("/loki/api/v1/query") {
            json!({"status": "success", "data": {"resultType": "streams", "result": [{"stream": {"service_name": "checkout"}, "values": lines}]}})
        } else if request.uri.contains("/api/datasources/uid/") {
            json!({"id": 1, "uid": "loki", "name": "Loki", "type": "loki"})
        } else {
            return Reply::error(404, "not found");
        };
        Reply::http(200, "application/json", &body.to_string())
    });
    let config = format!(
        "[mcp.grafana]\ncommand = \"mcp-grafana\"\nargs = [\"--disable-write\", \"--usage-stats=disabled\"]\n\
         env = {{ GRAFANA_URL = \"{}\", GRAFANA_SERVICE_ACCOUNT_TOKEN = \"${{TEST_TOKEN}}\" }}",
        grafana.url().trim_end_matches("/v1")
    );
    let query =
        json!({"datasourceUid": "loki", "logql": "{service_name=\"checkout\"}", "limit": 100});
    let replies = [
        Reply::call("discover_skills", json!({"query": "query loki logs"})),
        Reply::call("call_tool", json!({"name": "query_loki_logs", "arguments": query})),
    ];
    let session = Session::run(&config, replies, &["--context-tokens", "16000"]);
    let results = session.results();
    assert!(
        results[0].contains("tool query_loki_logs") && session.requests[0].input_tokens < 4_000,
        "{}",
        results[0]
    );
    assert!(results[1].contains("×90") && session.show("r2").contains("db-89"), "{}", results[1]);
    assert_eq!(
        grafana.requests().pop().unwrap().header("authorization"),
        Some("Bearer own-token-456")
    );
}
