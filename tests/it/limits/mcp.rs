//! MCP, against a script that misbehaves on request.
#![cfg(unix)]

use super::*;

/// The gaps and the results of a run that makes these calls to the script.
fn session(calls: impl IntoIterator<Item = (&'static str, Value)>) -> (String, Vec<String>) {
    let sandbox = Sandbox::new();
    // One tool stands in for one that answers with as many bytes as it is asked for.
    let flood = r#"*'"bytes":'*) printf '{"jsonrpc":"2.0","id":%s,"result":{"content":[],"pad":"' "$id"
        head -c "$(echo "$line" | sed 's/.*"bytes":\([0-9]*\).*/\1/')" /dev/zero | tr '\0' x; echo '"}}' ;;"#;
    let script = include_str!("../fixtures/mcp-server.sh");
    sandbox.write("server.sh", script.replace("case $line in", &format!("case $line in {flood}")));
    sandbox.write("home/config.toml", "[mcp.sh]\ncommand = 'sh'\nargs = ['server.sh']");
    let call =
        |(name, arguments)| Reply::call("call_tool", json!({"name": name, "arguments": arguments}));
    let (outcome, results) =
        sandbox.scripted(calls.into_iter().map(call), &["--disable", "loop-detection"]);
    (outcome["verdict"]["gaps"].to_string(), results)
}

#[test]
#[ignore = "slow: waits for 60 s"]
fn a_call_ends_after_60_s() {
    assert_has(&session([("hang", json!({}))]).0, &["timed out after 60 s"]);
}

/// Limit: One message from a server
#[test]
fn a_message_past_16_mib_is_a_gap_without_being_held() {
    let gaps = |bytes: usize| session([("env", json!({"bytes": bytes}))]).0;
    assert!(!gaps(16 * MIB - 100).contains("env failed"));
    for bytes in [16 * MIB, MEMORY_CAP + MIB] {
        assert_has(&gaps(bytes), &["sh: env failed"]);
    }
}

/// Limit: Starts of one server's program
#[test]
fn a_server_that_has_died_4_times_is_not_started_again() {
    let deaths =
        |count: usize| (0..count).map(|n| ("die", json!({"n": n}))).chain([("env", json!({}))]);
    assert_has(session(deaths(3)).1.last().unwrap(), &["model unset"]);
    assert_has(&session(deaths(4)).0, &["has died 4 times"]);
}
