//! Going on with a session after its sources have changed, grown or moved.

use std::fs;

use serde_json::{Value, json};

use crate::support::Sandbox;
use crate::support::backend::{AT, Backend, Line, SECOND, assert_has, configured, loki};
use crate::support::script::*;
use crate::support::server::{Reply, Request, Server};

const NEW_LINE: &str = "2025-03-04T14:10:00Z INFO configuration reloaded\n";

/// The id of the template with this text in the first result.
fn id_in_first_result(request: &Request, text: &str) -> String {
    let results = request.results();
    let mut lines = results[0].lines().filter(|line| line.contains(text));
    lines
        .find_map(|line| line.split_whitespace().next().filter(|id| id.starts_with('t')))
        .unwrap()
        .to_owned()
}

/// Sees the error's template, stops after two steps, and after `change` lists that template's
/// records by the id that it saw. Gives the last request, the progress output and the outcome.
fn resumed_after(change: impl FnOnce(&Sandbox)) -> (Request, String, Value) {
    let server = Server::start(|request| match request.turns() {
        0 => logs_of("orders"),
        1 => note("orders throws PoolExhaustedException.", &["r1"]),
        2 => Reply::call("records", json!({"template": id_in_first_result(request, ORIGIN_QUOTE)})),
        _ => undetermined(),
    });
    let sandbox = incident();
    assert_eq!(run(&sandbox, &server, &["--max-steps", "2"])["ending"], "step_limit");
    change(&sandbox);
    let output = sandbox.run(&["resume", "last", "--json"]);
    let progress = String::from_utf8(output.stderr).unwrap();
    let outcome = serde_json::from_slice(&output.stdout).expect(&progress);
    (server.requests().pop().unwrap(), progress, outcome)
}

fn edit(sandbox: &Sandbox, file: &str, change: impl FnOnce(String) -> String) {
    sandbox.write(file, change(fs::read_to_string(sandbox.path().join(file)).unwrap()));
}

#[track_caller]
fn assert_told((request, progress, outcome): &(Request, String, Value), change: &str) {
    assert!(request.contains(change), "{}", request.body);
    assert_has(progress, &[change]);
    assert_has(&outcome["verdict"]["gaps"].to_string(), &[change]);
}

#[test]
fn an_appended_line_renames_no_template_and_is_reported() {
    let resumed = resumed_after(|sandbox| edit(sandbox, "logs/gateway.log", |log| log + NEW_LINE));
    assert_has(resumed.0.last_result(), &["of 200 records", ORIGIN_QUOTE]);
    assert_told(&resumed, "gateway.log: changed during the session: appended to");
}

#[test]
fn a_rotated_file_keeps_its_templates_and_its_number() {
    let resumed = resumed_after(|sandbox| {
        let logs = sandbox.path().join("logs");
        fs::rename(logs.join("orders.log"), logs.join("orders.log.1")).unwrap();
        sandbox.write("logs/orders.log", NEW_LINE);
        sandbox.write("logs/billing.log", NEW_LINE);
    });
    assert_has(resumed.0.last_result(), &["of 200 records", "f2:401~", ORIGIN_QUOTE]);
    assert_told(&resumed, "orders.log.1: changed during the session: rotated");
}

#[test]
fn the_id_of_a_template_that_was_edited_away_names_no_other() {
    let resumed = resumed_after(|sandbox| {
        let error = format!("ERROR {ORIGIN_QUOTE} while storing");
        edit(sandbox, "logs/orders.log", |log| log.replace(&error, "INFO shipped"));
    });
    assert_has(resumed.0.last_result(), &["t4 is gone"]);
    assert_told(&resumed, "orders.log: changed during the session: edited");
}

#[test]
fn untouched_files_are_not_said_to_have_changed() {
    let (request, progress, outcome) = resumed_after(write_incident);
    assert_has(request.last_result(), &[ORIGIN_QUOTE]);
    assert!(!format!("{} {progress} {outcome}", request.body).contains("changed during"));
}

#[test]
fn a_file_that_is_truncated_during_a_run_is_reported_once() {
    let sandbox = incident();
    let log = sandbox.path().join("logs/orders.log");
    let server = Server::start(move |request| match request.turns() {
        0 => fs::write(&log, NEW_LINE).map(|()| logs_of("orders")).unwrap(),
        1 => logs_of("gateway"),
        _ => undetermined(),
    });
    let change = "orders.log: changed during the session: on disk";
    assert_has(&run(&sandbox, &server, &[])["verdict"]["gaps"].to_string(), &[change]);
    assert_eq!(server.requests().pop().unwrap().body.to_string().matches(change).count(), 1);
}

#[test]
fn a_call_is_not_answered_from_before_an_edit_of_the_same_size() {
    let server = by_turn([logs_of("orders"), logs_of("orders"), undetermined()]);
    let sandbox = incident();
    run(&sandbox, &server, &["--max-steps", "1"]);
    edit(&sandbox, "logs/orders.log", |log| log.replace("PoolExhausted", "DiskExhausted"));
    sandbox.json(&["resume", "last", "--json"]);
    assert_has(&sandbox.stdout(&["show", "last", "r2"]), &["DiskExhaustedException"]);
}

#[test]
fn a_live_fetch_that_merges_two_templates_renames_no_third() {
    let users = "alice bob carol dave erin frank grace heidi ivan judy karl lena mona nils";
    let warning = |(user, n): (&str, i64)| {
        let second = if n < 2 { n } else { n - 7_200 };
        (second * SECOND, "cart", format!("WARN cannot reach {user} today"))
    };
    let mut lines: Vec<Line> = users.split(' ').zip(0..).map(warning).collect();
    lines.push((9 * SECOND, "cart", "ERROR the ledger is corrupt".into()));
    let backend = Backend::start(loki(lines, 100));
    let server = Server::start(|request| match request.turns() {
        0 => logs_of("cart"),
        1 => Reply::call("log_patterns", json!({"from": "2024-05-06T04:30:00Z"})),
        2 => Reply::call("records", json!({"template": id_in_first_result(request, "corrupt")})),
        _ => undetermined(),
    });
    let (sandbox, url) = (configured("loki", &backend.url, ""), server.url());
    let outcome = sandbox.stdout(&["run", "Why?", "--at", AT, "--model", "m", "--base-url", &url]);
    assert_has(&sandbox.stdout(&["show", "last", "r1"]), &["3 templates"]);
    assert_has(&sandbox.stdout(&["show", "last", "r2"]), &["×14"]);
    assert_has(&sandbox.stdout(&["show", "last", "r3"]), &["the ledger is corrupt"]);
    assert!(!outcome.contains("changed during"), "{outcome}");
}

#[test]
fn follow_ups_go_on_after_the_folder_has_moved_and_from_finds_it_again() {
    let records = || Reply::call("records", json!({"template": "t4"}));
    let follow_ups = [records(), Reply::text("It only relays."), records(), Reply::text("Found.")];
    let (sandbox, server) = (incident(), by_turn(thorough().into_iter().chain(follow_ups)));
    let first = run(&sandbox, &server, &[]);
    fs::rename(sandbox.path().join("logs"), sandbox.path().join("archive")).unwrap();

    let second = sandbox.json(&["resume", "last", "Why not the gateway?", "--json"]);
    assert_eq!(
        (&second["answer"], &second["checklist"]),
        (&json!("It only relays."), &first["checklist"])
    );
    assert_has(server.requests().pop().unwrap().last_result(), &["moved or deleted"]);
    assert_eq!(sandbox.json(&["sessions", "--json"])[0]["status"], "confirmed");
    let shown = sandbox.stdout(&["show", "last"]);
    let (verdict, _) = shown.split_once("It only relays.").unwrap();
    assert_has(
        verdict,
        &["confirmed: orders", "gateway.log, orders.log: changed during the session: moved"],
    );

    let third = sandbox.json(&["resume", "last", "And now?", "--from", "archive", "--json"]);
    assert_has(server.requests().pop().unwrap().last_result(), &[ORIGIN_QUOTE]);
    assert_eq!(third["verdict"], first["verdict"]);
    assert_has(&sandbox.failure(1, &["resume", "last", "--from", "logs"]), &["cannot read logs"]);
}

#[test]
fn the_built_in_investigator_answers_after_the_folder_is_deleted() {
    let sandbox = incident();
    let first = sandbox.json(&["run", "Why the 504s?", "--from", "logs", "--json"]);
    fs::remove_dir_all(sandbox.path().join("logs")).unwrap();
    let second = sandbox.json(&["resume", "last", "why not gateway?", "--json"]);
    assert_has(second["answer"].as_str().unwrap(), &["gateway"]);
    assert_eq!(second["verdict"]["cause"], first["verdict"]["cause"]);
}

#[test]
fn a_follow_up_that_fails_leaves_the_session_finished() {
    let (sandbox, server) = (incident(), by_turn(thorough()));
    run(&sandbox, &server, &[]);
    sandbox.failure(1, &["resume", "last", "And?", "--json", "--mcp-config", "missing.json"]);
    assert_eq!(sandbox.json(&["sessions", "--json"])[0]["status"], "confirmed");
    assert_has(&sandbox.stdout(&["show", "last"]), &["confirmed: orders"]);
}
