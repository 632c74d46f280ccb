//! A model's name finds its provider, and a key goes nowhere else.

use std::process::Command;

use super::*;

const KEYS: [&str; 6] = [
    "OPENAI_API_KEY",
    "ANTHROPIC_API_KEY",
    "GEMINI_API_KEY",
    "AZURE_OPENAI_API_KEY",
    "OPENROUTER_API_KEY",
    "OLLAMA_API_KEY",
];

fn key(variable: &str) -> String {
    format!("canary-{}", variable.to_lowercase())
}

fn with_keys(sandbox: &Sandbox, args: &[&str]) -> Command {
    let mut command = sandbox.command(args);
    command.envs(KEYS.map(|variable| (variable, key(variable))));
    command
}

/// The variables whose keys stand anywhere in the request.
fn sent(request: &Request) -> Vec<&'static str> {
    let all = format!("{:?} {}", request.headers, request.body);
    KEYS.into_iter().filter(|variable| all.contains(&key(variable))).collect()
}

fn origin(server: &Server) -> String {
    server.url().split("/v1").next().unwrap().to_owned()
}

#[test]
fn each_provider_gets_its_own_key_and_no_key_in_the_prompt() {
    for (model, address, suffix, path, variable) in [
        ("claude-x", "ANTHROPIC_BASE_URL", "", "/v1/messages", KEYS[1]),
        ("anthropic/claude-x", "ANTHROPIC_BASE_URL", "/v1", "/v1/messages", KEYS[1]),
        ("claude-x", "OPENAI_BASE_URL", "/v1", "/v1/chat/completions", KEYS[0]),
        ("gemini-x", "GOOGLE_GEMINI_BASE_URL", "", "/v1beta/openai/chat/completions", KEYS[2]),
        ("azure/x", "AZURE_OPENAI_ENDPOINT", "", "/openai/v1/chat/completions", KEYS[3]),
        ("vendor/x", "OPENROUTER_BASE_URL", "", "/api/v1/chat/completions", KEYS[4]),
        ("ollama/x", "OLLAMA_HOST", "", "/v1/chat/completions", KEYS[5]),
    ] {
        let (sandbox, server) = (sandbox(""), Server::replying([Reply::error(401, "no")]));
        let question = KEYS.map(key).join(" ");
        let mut command =
            with_keys(&sandbox, &[&["run", &question, "--model", model][..], &LIGHT].concat());
        command.env(address, origin(&server) + suffix).output().unwrap();
        let request = &server.requests()[0];
        assert_eq!((&*request.uri, sent(request)), (path, vec![variable]));
    }
}

#[test]
fn a_session_stays_at_its_provider_s_address_until_the_provider_changes() {
    let sandbox = sandbox("model = \"gpt-5\"\napi_key_env = \"OPENAI_API_KEY\"");
    let anthropic = Server::of(Provider::Anthropic, |_| Reply::text("done"));
    let ollama = Server::replying([Reply::text("done")]);
    let args = [&["run", "Why?", "--model", "claude-x"][..], &LIGHT].concat();
    with_keys(&sandbox, &args).env("ANTHROPIC_BASE_URL", origin(&anthropic)).output().unwrap();
    // Should the recorded address be lost, the request ends at this proxy and not at the provider.
    let mut again = with_keys(&sandbox, &["resume", "last", "And?", "--json"]);
    again.env("NO_PROXY", "").env("HTTPS_PROXY", origin(&ollama)).output().unwrap();
    let mut other = with_keys(&sandbox, &["resume", "last", "So?", "--json", "--model", "q:8b"]);
    other.env("OLLAMA_HOST", origin(&ollama)).output().unwrap();
    assert_eq!(Vec::from_iter(anthropic.requests().iter().map(sent)), [[KEYS[1]]; 2]);
    assert_eq!(Vec::from_iter(ollama.requests().iter().map(sent)), [[KEYS[5]]]);
}

#[test]
fn the_doctor_names_the_protocol_the_address_and_the_key_s_variable() {
    let server = Server::of(Provider::Anthropic, |_| Reply::call("ping", json!({})));
    let (sandbox, url) = (sandbox("[server]\napi = \"messages\""), origin(&server));
    let output = with_keys(&sandbox, &["doctor", "--model", "m", "--base-url", &url]).output();
    let report = String::from_utf8(output.unwrap().stdout).unwrap();
    assert!(
        report.contains(&format!("Messages at {url}/v1, key in ANTHROPIC_API_KEY")),
        "{report}"
    );
    assert_eq!(server.requests()[0].header("x-api-key"), Some(&*key(KEYS[1])));
}

#[test]
fn the_file_s_key_and_protocol_stay_with_the_file_s_server_and_model() {
    let gateway = "model = 'claude-x'\nbase_url = 'http://127.0.0.1:9/v1'\napi_key_env = 'GEMINI_API_KEY'\n\
                   [server]\nheaders_env = { x-key = 'GEMINI_API_KEY' }";
    let messages = "model = 'claude-x'\n[server]\napi = 'messages'";
    for (config, model, address, path, variable) in [
        (gateway, "claude-x", "ANTHROPIC_BASE_URL", "/v1/messages", KEYS[1]),
        (messages, "q:8b", "OLLAMA_HOST", "/v1/chat/completions", KEYS[5]),
        ("[server]\napi = 'responses'", "claude-x", "ANTHROPIC_BASE_URL", "/v1/messages", KEYS[1]),
    ] {
        let (sandbox, server) = (sandbox(config), Server::replying([Reply::error(401, "no")]));
        let mut command =
            with_keys(&sandbox, &[&["run", "Why?", "--model", model][..], &LIGHT].concat());
        // Should the address be wrong, the request ends at this proxy and not at a provider.
        command.env("NO_PROXY", "").env("HTTPS_PROXY", origin(&server));
        command.env(address, origin(&server)).output().unwrap();
        let request = &server.requests()[0];
        assert_eq!((&*request.uri, sent(request)), (path, vec![variable]), "{config}");
    }
}
