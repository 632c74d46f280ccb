//! What cairn sends to a server.

use super::*;

#[test]
fn an_unknown_server_gets_plain_chat_completions_and_only_the_trimmed_key() {
    let server = Server::replying([Reply::text("done")]);
    let (_sandbox, mut command) = sandbox_command(&server);
    command.envs([
        ("OPENAI_API_KEY", " abc\r\n"),
        ("OPENAI_ADMIN_KEY", "admin"),
        ("OPENAI_ORG_ID", "org"),
        ("OPENAI_PROJECT_ID", "project"),
    ]);
    assert!(command.output().unwrap().status.success());
    let request = &server.requests()[0];
    let fields: Vec<_> = request.body.as_object().unwrap().keys().collect();
    assert_eq!(fields, ["messages", "max_tokens", "tools", "stream_options", "model", "stream"]);
    assert_eq!(
        (&*request.uri, request.header("authorization")),
        ("/v1/chat/completions", Some("Bearer abc"))
    );
    assert!(request.headers.keys().all(|name| !name.as_str().starts_with("openai")));
}

fn sandbox_command(server: &Server) -> (Sandbox, std::process::Command) {
    let sandbox = sandbox("");
    let command = sandbox.command(&server.run_args(&LIGHT));
    (sandbox, command)
}

#[test]
fn a_local_server_needs_no_key_and_is_not_reached_through_the_proxy() {
    let (server, proxy) =
        (Server::replying([Reply::text("done")]), Server::replying([Reply::text("proxy")]));
    let (_sandbox, mut command) = sandbox_command(&server);
    let output = command.env("NO_PROXY", "").env("HTTP_PROXY", proxy.url()).output().unwrap();
    assert!(output.status.success());
    assert_eq!((server.requests()[0].header("authorization"), proxy.requests().len()), (None, 0));
}

#[test]
fn any_other_server_is_reached_through_the_proxy() {
    let (sandbox, proxy) = (sandbox(""), Server::replying([Reply::text("done")]));
    let args = ["run", "Why?", "--model", "m", "--base-url", "http://llm.invalid/v1"];
    let mut command = sandbox.command(&[&args[..], &LIGHT].concat());
    assert!(
        command
            .env("NO_PROXY", "")
            .env("HTTP_PROXY", proxy.url())
            .output()
            .unwrap()
            .status
            .success()
    );
    assert_eq!(proxy.requests()[0].header("host"), Some("llm.invalid"));
}

#[test]
fn each_request_extends_the_one_before_with_its_reminder() {
    let plan = Reply::call("plan", json!({"steps": ["look"]}));
    let note = Reply::call("note", json!({"text": "é \"quoted\""}));
    let server = Server::replying([plan, note, Reply::text("done")]);
    let outcome = sandbox("").json(&server.run_args(&["--from", "app.log"]));
    let requests = server.requests();
    assert!(requests.windows(2).all(|pair| pair[1].extends(&pair[0])));
    assert!(requests[0].contains("Reminder from cairn"));
    let cached: usize = requests.iter().map(|request| request.cached_tokens).sum();
    assert!(cached > 0);
    assert_eq!(outcome["usage"]["cached_tokens"], cached);
}

#[test]
fn an_azure_deployment_gets_its_version_its_header_and_its_limit() {
    for (query, version) in
        [("", "2024-10-21"), ("?api-version=2025-04-01-preview", "2025-04-01-preview")]
    {
        let server = Server::replying([Reply::text("done")]);
        let url = server.url().replace("/v1", &format!("/openai/deployments/ops{query}"));
        run(
            &sandbox(""),
            &[&["run", "Why?", "--model", "m", "--base-url", &url][..], &LIGHT].concat(),
        );
        let request = &server.requests()[0];
        assert_eq!(
            request.uri,
            format!("/openai/deployments/ops/chat/completions?api-version={version}")
        );
        assert_eq!((request.header("api-key"), request.header("authorization")), (Some(KEY), None));
        assert!(request.body["max_completion_tokens"].is_u64());
    }
}

#[test]
fn the_configuration_adds_fields_and_headers() {
    let run =
        completed("[server]\nbody = { temperature = 0.5 }\nheaders_env = { x-zone = \"TZ\" }", []);
    assert_eq!(
        (&run.requests[0].body["temperature"], run.requests[0].header("x-zone")),
        (&json!(0.5), Some("UTC"))
    );
}

#[test]
fn a_refused_field_is_changed_once_and_stays_changed() {
    let run = completed(
        "",
        [
            Reply::error(
                400,
                "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.",
            ),
            Reply::error(422, "Extra inputs are not permitted: stream_options"),
            Reply::call("read_notes", json!({})),
        ],
    );
    let last = &run.requests[3].body;
    assert!(
        last["max_tokens"].is_null()
            && last["stream_options"].is_null()
            && last["max_completion_tokens"].is_u64()
    );
    assert!(run.stderr.contains("Trying again with max_completion_tokens"), "{}", run.stderr);
}

#[test]
fn a_malformed_call_is_answered_and_does_not_poison_later_requests() {
    let calls = [("note", "{text: oops"), ("note", ""), ("<|note|> ", "[]"), ("", "{}")];
    let calls = calls.map(|(name, arguments)| (name.to_owned(), arguments.to_owned())).to_vec();
    let run = completed("", [Reply::Turn { text: String::new(), calls }]);
    let results = run.requests[1].results();
    assert!(
        results.len() == 4
            && results[0].contains("not a JSON object")
            && results[0].contains("{text: oops"),
        "{results:?}"
    );
}
