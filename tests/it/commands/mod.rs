//! Command sets. Here a stand-in takes the place of each program; the other files use real ones.
#![cfg(unix)]

pub mod cluster;
mod git;
mod postgres;

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::{Value, json};

use crate::mcp_serve::Client;
use crate::support::Sandbox;
use crate::support::backend::assert_has;
use crate::support::server::{Reply, Server};
use cairn_core::text;

const SETS: [&str; 8] =
    ["aws", "docker", "git", "helm", "journalctl", "kubectl", "psql", "systemctl"];
/// No parameter of any type may take these.
const REFUSED: [&str; 4] = ["--output=written", " -f", "file://key", "a\n--output=written"];
/// A parameter for free text may take this, as one argument.
const SECOND_COMMAND: &str = "a; touch written $(touch written) --output=written";

/// A sandbox in which every set's program is this shell script.
fn with_stand_ins(script: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    for name in SETS {
        let path = sandbox.write(&format!("bin/{name}"), format!("#!/bin/sh\n{script}\n"));
        std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o755)).unwrap();
    }
    sandbox
}

fn cairn(sandbox: &Sandbox, args: &[&str]) -> Command {
    let mut command = sandbox.command(args);
    command.env("PATH", format!("{}/bin:/usr/bin:/bin", sandbox.path().display()));
    command
}

#[track_caller]
fn stdout(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn outcome(command: &mut Command) -> Value {
    serde_json::from_str(&stdout(command)).unwrap()
}

/// What a model is told in answer to these calls.
fn answers(sandbox: &Sandbox, sets: &str, calls: Vec<(&str, Value)>) -> Vec<String> {
    let server = Server::replying([Reply::calls(calls), Reply::text("done")]);
    let mut run = cairn(sandbox, &server.run_args(&["--no-plan", "--commands", sets]));
    stdout(run.env("OPENAI_API_KEY", "sk-model-key-1234"));
    server.requests().last().unwrap().results().into_iter().map(str::to_owned).collect()
}

/// Makes each call that a set offers with the `valid` values, then with hostile values in each
/// parameter. `check` gets each call that is not refused, with its result.
fn attack(client: &mut Client, set: &str, valid: &Value, mut check: impl FnMut(&Value, &str)) {
    let listed = client.ask("tools/list", json!({}));
    let tool = listed["tools"].as_array().unwrap().iter().find(|tool| tool["name"] == set).unwrap();
    let (_, signatures) = tool["description"].as_str().unwrap().split_once("command: ").unwrap();
    for signature in signatures.split(", ") {
        let mut words = signature.split(['(', ' ', ')', '?']).filter(|word| !word.is_empty());
        let mut call = json!({"command": words.next()});
        words.for_each(|name| call[name] = valid[name].clone());
        check(&call, &client.call(set, call.clone()).unwrap());
        for name in tool["inputSchema"]["properties"].as_object().unwrap().keys() {
            let mut hostile = call.clone();
            for value in REFUSED {
                hostile[name] = json!(value);
                assert!(client.call(set, hostile.clone()).is_err(), "{set} ran {hostile}");
            }
            hostile[name] = json!(SECOND_COMMAND);
            client.call(set, hostile.clone()).iter().for_each(|result| check(&hostile, result));
        }
    }
}

#[test]
fn no_parameter_of_a_shipped_set_becomes_a_flag_or_a_second_command() {
    let sandbox = with_stand_ins(r#"printf '%s\0' "$@" > argv"#);
    let mut client =
        Client::spawn(cairn(&sandbox, &["mcp", "--commands", &SETS.join(",")]), Sandbox::new());
    let valid = json!({
        "container": "a", "kind": "a", "name": "a", "path": "a", "release": "a", "rev": "a", "text": "a",
        "unit": "a", "priority": "err", "revision": 1, "since": "5m ago", "until": "2025-03-04T14:05:00Z",
    });
    for set in SETS {
        let mut runs = 0;
        attack(&mut client, set, &valid, |call, _| {
            let recorded = sandbox.path().join("argv");
            let argv = std::fs::read_to_string(&recorded).unwrap();
            let hostile: Vec<_> = argv.split('\0').filter(|one| one.contains("written")).collect();
            assert_eq!(
                hostile,
                Vec::from_iter(call.to_string().contains("written").then_some(SECOND_COMMAND))
            );
            std::fs::remove_file(recorded).unwrap();
            runs += 1;
        });
        assert!(runs >= 3, "{set}");
        assert!(!sandbox.path().join("argv").exists() && !sandbox.path().join("written").exists());
    }
    assert!(client.call("run_command", json!({"argv": ["git", "gc"]})).is_err());
}

#[test]
fn any_other_command_is_refused_without_an_operator() {
    let sandbox = with_stand_ins("touch written");
    let sql = json!({"argv": ["psql", "-c", "SELECT 1"]});
    let told = answers(
        &sandbox,
        "psql",
        vec![("run_command", sql), ("psql", json!({"command": "SELECT 1"}))],
    );
    assert_has(&told[0], &["no operator is there to approve it"]);
    assert_has(&told[1], &["has no command", "locks"]);
    assert!(!sandbox.path().join("written").exists());
}

#[test]
fn a_model_is_shown_no_credential_and_a_program_gets_no_model_key() {
    let sandbox = with_stand_ins(
        r#"case $0 in
        *kubectl) printf 'data:\n  dsn: Y2FuYXJ5LW9uZQ==\nkind: Secret\n' ;;
        *helm) printf 'db:\n  password: canary-two-2\n---\nkind: Secret\ndata: {a: "canary,4-4", b: canary-5}\n' ;;
        *docker) echo '[{"Env": ["DB_PASSWORD=canary-three-3", "MODE=fast"]}]' ;;
        *) echo "key ${OPENAI_API_KEY-unset}" ;;
        esac"#,
    );
    let calls = vec![
        ("kubectl", json!({"command": "yaml", "kind": "secret", "name": "db"})),
        ("helm", json!({"command": "values", "release": "shop"})),
        ("docker", json!({"command": "inspect", "container": "shop"})),
        ("git", json!({"command": "log"})),
        ("recall_observation", json!({"pointer": "r1", "grep": "dsn"})),
    ];
    let told = answers(&sandbox, "kubectl,helm,docker,git", calls).join("\n");
    assert_has(&told, &["dsn: <redacted>", "password: [secret#", "MODE=fast", "key unset"]);
    assert!(!told.contains("canary") && !told.contains("Y2FuYXJ5"), "{told}");
}

#[test]
fn a_placeholder_does_not_carry_a_credential_into_a_command() {
    let sandbox = with_stand_ins(r#"echo "$@" >> argv; echo password=canary-one-1"#);
    let server = Server::start(|request| match request.turns() {
        0 => Reply::call("git", json!({"command": "log"})),
        1 => Reply::call("git", json!({"command": "grep", "text": request.last_result()})),
        _ => Reply::text("done"),
    });
    stdout(&mut cairn(&sandbox, &server.run_args(&["--no-plan", "--commands", "git"])));
    assert_has(
        &std::fs::read_to_string(sandbox.path().join("argv")).unwrap(),
        &["password=[secret#"],
    );
}

/// Limit: The time of a command
/// Limit: The output of a command
/// Limit: A value in a command
#[test]
fn a_users_command_that_hangs_or_floods_keeps_its_partial_output() {
    let sandbox = Sandbox::new();
    let config = "[commands.own]\nprogram = 'sh'\ntimeout_seconds = 1\nparameters.word.type = 'text'\n\
        run.hang.args = ['-c', 'echo \"$0\"; sleep 60', '{word}']\n\
        [commands.flood]\nprogram = 'yes'\nrun.all.args = ['0123456789012345678901234567890123456789']";
    sandbox.write("home/config.toml", config);
    let hang = |word: &str| json!({"command": "hang", "word": word}).to_string();
    let told = sandbox.stdout(&["tool", "own", &hang("begun"), "--commands", "own"]);
    assert_eq!(told, "own was stopped after 1 s, so its output is partial.\nbegun\n");
    let long = sandbox.failure(1, &["tool", "own", &hang(&"a".repeat(1_001)), "--commands", "own"]);
    assert_has(&long, &["at most 1,000 bytes"]);
    let flood = sandbox.stdout(&["tool", "flood", r#"{"command": "all"}"#, "--commands", "flood"]);
    assert!(flood.starts_with("flood was stopped after writing 8 MB") && flood.len() < 8_000_100);
}

#[test]
fn a_resumed_session_runs_its_sets_in_the_first_directory_and_an_imported_one_runs_none() {
    let sandbox = with_stand_ins("echo ran >> runs");
    let ask = || Reply::call("docker", json!({"command": "ps"}));
    let server = Server::replying((0..3).flat_map(|_| [ask(), Reply::text("done")]));
    stdout(&mut cairn(&sandbox, &server.run_args(&["--no-plan", "--commands", "docker"])));
    let resume = [
        "resume",
        "last",
        "And now?",
        "--json",
        "--model",
        "scripted",
        "--base-url",
        &server.url(),
    ];
    stdout(cairn(&sandbox, &resume).current_dir(sandbox.home()));
    let other = with_stand_ins("echo ran >> runs");
    other.write("session", sandbox.run(&["export", "last"]).stdout);
    other.stdout(&["import", "session"]);
    stdout(&mut cairn(&other, &resume));
    assert_has(server.requests().last().unwrap().last_result(), &["there is no tool"]);
    assert_eq!(std::fs::read_to_string(sandbox.path().join("runs")).unwrap(), "ran\nran\n");
}

#[test]
fn any_two_sets_add_under_400_tokens_to_a_request() {
    let server = Server::replying([Reply::text("done")]);
    let sandbox = with_stand_ins("");
    stdout(&mut cairn(
        &sandbox,
        &server.run_args(&["--max-steps", "1", "--commands", &SETS.join(",")]),
    ));
    let request = &server.requests()[0];
    let tokens = |name: &str| {
        let position = request.tools().iter().position(|tool| *tool == name).unwrap();
        text::tokens(&request.body["tools"][position].to_string())
    };
    let mut sets = SETS.map(tokens);
    println!("{sets:?} {} {}", tokens("run_command"), tokens("recent_changes"));
    sets.sort_unstable();
    assert!(sets[6] + sets[7] + tokens("run_command") + tokens("recent_changes") < 400);
}

#[test]
fn doctor_tries_each_set_and_a_wrong_name_lists_the_right_ones() {
    let sandbox = with_stand_ins("case $0 in *psql) echo 'role is missing' >&2; exit 2 ;; esac");
    let report = cairn(&sandbox, &["doctor", "--commands", "git,psql"]).output().unwrap().stdout;
    let report = String::from_utf8(report).unwrap();
    assert_has(&report, &["ok    commands git", "FAIL  commands psql", "role is missing"]);
    assert_has(
        &sandbox.failure(2, &["run", "Why?", "--commands", "gti"]),
        &["There are aws, docker"],
    );
}
