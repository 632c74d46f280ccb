//! Every spelling of a credential, looked for in all that leaves cairn.

use std::fs::{self, File};

use serde_json::{Value, json};

use crate::support::server::{Reply, Server};
use crate::support::{Sandbox, gzip};

/// Every credential starts with this.
const MARK: &str = "qzq";
const SPELLINGS: &str = include_str!("../../crates/redact/fixtures/spellings.txt");
const HARMLESS: &str = include_str!("../../crates/redact/fixtures/harmless.txt");

fn entries(table: &str) -> Vec<&str> {
    table.trim_end().split("\n\n").skip(1).collect()
}

/// Each entry of `table` `rounds` times, a record for each line. No value is used twice, so none is
/// hidden only because another entry marked it.
fn log_of(table: &str, rounds: usize) -> String {
    let letter = |n: usize| char::from(b'a' + (n % 26) as u8);
    let all = entries(table).repeat(rounds);
    let documents = all.iter().enumerate().map(|(n, entry)| {
        let word = format!("{MARK}{}{}w", letter(n / 26), letter(n));
        entry.replace('§', &format!("{MARK}{n:03}{MARK}")).replace('¶', &word) + "\n"
    });
    let documents: String = documents.collect();
    let record = |(n, line)| format!("2026-01-05T14:{:02}:{:02}Z ERROR {line}\n", n / 60, n % 60);
    documents.lines().enumerate().map(record).collect()
}

#[track_caller]
fn assert_clean(what: &str, text: &str) {
    let text = text.replace("\\n", "\n");
    let leaks: Vec<_> = text.lines().filter(|line| line.contains(MARK)).collect();
    assert!(leaks.is_empty(), "{what}:\n{}", leaks.join("\n"));
}

/// Runs a model that makes `calls`, and gives the results that it was sent.
fn shown_to_a_model(sandbox: &Sandbox, calls: Vec<(&str, Value)>) -> String {
    let count = calls.len();
    let mut replies: Vec<_> = calls.chunks(8).map(|some| Reply::calls(some.to_vec())).collect();
    replies.push(Reply::text("done"));
    let server = Server::replying(replies);
    let options = ["--from", "app.log", "--no-plan", "--context-tokens", "400000"];
    sandbox.json(&server.run_args(&[&options[..], &["--max-steps", "40"]].concat()));
    let requests = server.requests();
    let results = requests.last().unwrap().results();
    assert_eq!(results.len(), count);
    results.join("\n")
}

fn pages(filter: Option<&str>, records: usize) -> Vec<(&'static str, Value)> {
    let page = |offset| ("records", json!({"contains": filter, "offset": offset, "limit": 20}));
    (0..records).step_by(20).map(page).collect()
}

#[test]
fn no_spelling_reaches_a_model_a_report_or_an_export_from_records_taken_out_of_context() {
    assert!(entries(SPELLINGS).len() >= 120);
    let (sandbox, log) = (Sandbox::new(), log_of(SPELLINGS, 1));
    sandbox.write("app.log", &log);
    let leaky = log.lines().filter(|line| line.contains(MARK)).count();
    let shown = shown_to_a_model(&sandbox, pages(Some(MARK), leaky));
    assert_eq!(shown.matches(" ERROR ").count(), leaky, "{shown}");
    assert_clean("the model", &shown);
    for command in [&["report", "last", "--html"][..], &["export", "last"]] {
        // The calls themselves name the mark.
        let output = sandbox.stdout(command).replace("contains=qzq", "");
        assert_clean(command[0], &output.replace(r#"contains\":\"qzq"#, ""));
        let raw = sandbox.stdout(&[command, &["--raw"]].concat());
        assert!(raw.contains("password=qzq000qzq"));
    }
}

#[test]
fn no_spelling_reaches_a_model_from_a_template_or_its_slots() {
    let sandbox = Sandbox::new();
    sandbox.write("app.log", log_of(SPELLINGS, 3));
    let count =
        sandbox.json(&["patterns", "app.log", "--json"])["templates"].as_array().unwrap().len();
    let template = |n| ("log_patterns", json!({"template": format!("t{n}")}));
    let mut calls = vec![("log_patterns", json!({})), ("changes", json!({}))];
    calls.extend((1..=count).map(template));
    let shown = shown_to_a_model(&sandbox, calls);
    assert!(shown.contains("<redacted> (1)"));
    assert_clean("the model", &shown);
}

#[test]
fn harmless_lines_reach_a_model_and_an_export_unchanged() {
    let (sandbox, log) = (Sandbox::new(), log_of(HARMLESS, 1));
    sandbox.write("app.log", &log);
    let shown = shown_to_a_model(&sandbox, pages(None, log.lines().count()));
    assert_eq!(shown.matches(" ERROR ").count(), log.lines().count());
    assert!(!shown.contains("[secret#") && !shown.contains("<redacted>"), "{shown}");
    assert_eq!(sandbox.stdout(&["export", "last"]), sandbox.stdout(&["export", "last", "--raw"]));
}

/// A calm service whose connections start to fail with the password in the error.
fn incident() -> String {
    let line = |n: usize| {
        let message = match n {
            0..400 => "INFO order stored".to_owned(),
            _ => format!(
                "ERROR cannot connect to postgres://app:{MARK}/word@orders-db/shop: refused"
            ),
        };
        format!("2026-01-05T14:{:02}:{:02}Z {message}\n", n / 30, n % 30 * 2)
    };
    (0..600).map(line).collect()
}

#[test]
fn a_verdict_its_progress_and_its_reports_are_redacted_unless_raw_is_asked_for() {
    let sandbox = Sandbox::new();
    sandbox.write("orders.log", incident());
    let run = ["run", "Why does orders fail?", "--from", "orders.log"];
    for command in [
        &run[..],
        &[&run[..], &["--json"]].concat(),
        &["resume", "last", "--json"],
        &["report", "last"],
        &["report", "last", "--html"],
        &["export", "last"],
    ] {
        let output = sandbox.run(command);
        let stdout = String::from_utf8(output.stdout).unwrap();
        assert!(
            stdout.contains("[secret#") && stdout.contains("orders-db"),
            "{command:?}: {stdout}"
        );
        assert_clean(command[0], &(stdout + &String::from_utf8(output.stderr).unwrap()));
        assert!(sandbox.stdout(&[command, &["--raw"]].concat()).contains(MARK), "{command:?}");
    }
}

#[test]
fn a_redacted_export_imports_with_its_compressed_data_and_its_quotes_hold() {
    let (sandbox, other) = (Sandbox::new(), Sandbox::new());
    let piped = File::open(sandbox.write("piped.gz", gzip(incident().as_bytes()))).unwrap();
    let mut run = sandbox.command(&["run", "Why?", "--from", "-", "--json"]);
    let outcome: Value =
        serde_json::from_slice(&run.stdin(piped).output().unwrap().stdout).unwrap();
    let id = outcome["session"].as_str().unwrap();
    let (kept, table) = (format!("home/sessions/{id}/data/table.log.zst"), log_of(SPELLINGS, 1));
    sandbox.write(&kept, zstd::encode_all(table.as_bytes(), 0).unwrap());

    other.write("in.jsonl", sandbox.stdout(&["export", id]));
    other.stdout(&["import", "in.jsonl"]);
    let read = |name: &str| fs::read_to_string(other.path().join(name)).unwrap();
    assert_eq!(read(&kept).lines().count(), table.lines().count());
    assert_clean("the data", &(read(&kept) + &read(&format!("home/sessions/{id}/data/stdin.log"))));
    assert_clean("the report", &other.stdout(&["report", id, "--html", "--raw"]));

    let verdict = &other.json(&["resume", id, "--json", "--raw"])["verdict"];
    assert_eq!(verdict, &outcome["verdict"]);
    assert!(verdict["evidence"].to_string().contains("[secret#"), "{verdict}");
    for evidence in verdict["evidence"].as_array().unwrap() {
        let result = other.stdout(&["show", id, evidence["pointer"].as_str().unwrap()]);
        assert!(result.contains(evidence["quote"].as_str().unwrap()), "{evidence} in {result}");
    }
}

#[cfg(unix)]
#[test]
fn a_report_or_an_export_is_private_even_over_a_public_file() {
    use std::os::unix::fs::PermissionsExt;
    let sandbox = Sandbox::new();
    sandbox.write("orders.log", incident());
    sandbox.stdout(&["run", "Why?", "--from", "orders.log"]);
    for command in ["report", "export"] {
        let old = sandbox.write("old", "");
        fs::set_permissions(old, fs::Permissions::from_mode(0o644)).unwrap();
        for name in ["old", command] {
            sandbox.stdout(&[command, "last", "-o", name]);
            let file = sandbox.path().join(name).metadata().unwrap();
            assert!(file.len() > 0 && file.permissions().mode() & 0o777 == 0o600, "{command}");
        }
    }
}
