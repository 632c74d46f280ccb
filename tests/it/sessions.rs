//! The store, through the commands that use it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::mpsc;

use serde_json::{Value, json};

use crate::support::Sandbox;
use crate::support::backend::assert_has;
use crate::support::script::*;
use crate::support::server::{End, Reply, Server};

fn investigated(sandbox: &Sandbox) -> (String, Value) {
    let outcome = run(sandbox, &by_turn(thorough()), &["--clear-bytes", "1000"]);
    (outcome["session"].as_str().unwrap().to_owned(), outcome)
}

fn folder(sandbox: &Sandbox, id: &str) -> PathBuf {
    sandbox.home().join("sessions").join(id)
}

fn files(root: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let entries = ignore::WalkBuilder::new(root)
        .standard_filters(false)
        .build()
        .map(|entry| entry.unwrap().into_path());
    entries
        .filter(|path| path.is_file())
        .map(|path| (path.clone(), std::fs::read(path).unwrap()))
        .collect()
}

#[test]
fn sessions_are_listed_searched_and_found_by_prefix() {
    let sandbox = incident();
    assert_eq!(sandbox.json(&["sessions", "--json"]), json!([]));
    let (id, _) = investigated(&sandbox);
    assert_eq!(
        sandbox.json(&["sessions", "--json", "--search", "poolexhausted ORDERS"])[0]["id"],
        id
    );
    assert_eq!(sandbox.json(&["sessions", "--json", "--search", "kafka"]), json!([]));
    assert_eq!(
        sandbox.stdout(&["show", &id[..3], "n2"]),
        "orders throws PoolExhaustedException.\n"
    );
    assert!(
        sandbox
            .failure(1, &["show", &id, "r99"])
            .contains("the results r1 to r4 and the notes n1 to n2")
    );
    assert!(
        sandbox.failure(1, &["resume", "../nothing", "--json"]).contains("there is no session")
    );
    assert_eq!(std::fs::read_dir(sandbox.home().join("sessions")).unwrap().count(), 1);
}

#[test]
fn sessions_are_pruned_by_age_and_deleted() {
    let sandbox = incident();
    let [(first, _), (second, _)] = [(); 2].map(|()| investigated(&sandbox));
    assert_eq!(sandbox.stdout(&["sessions", "prune", "--older-than", "1d"]), "");
    assert_eq!(sandbox.stdout(&["sessions", "delete", "last"]), format!("deleted {second}\n"));
    assert_eq!(
        sandbox.stdout(&["sessions", "prune", "--older-than", "0s"]),
        format!("deleted {first}\n")
    );
    assert_eq!(sandbox.json(&["sessions", "--json"]), json!([]));
}

#[test]
fn a_follow_up_is_answered_and_the_verdict_stands() {
    let sandbox = incident();
    let server = by_turn(thorough().into_iter().chain([Reply::text("It only relays.")]));
    let first = run(&sandbox, &server, &[]);
    assert_eq!(sandbox.json(&["resume", "last", "--json"]), first);
    let second = sandbox.json(&["resume", "last", "Why not the gateway?", "--json"]);
    assert_eq!(
        (&second["answer"], &second["verdict"]),
        (&json!("It only relays."), &first["verdict"])
    );
}

#[test]
fn bad_input_names_its_cause() {
    let sandbox = Sandbox::new();
    assert!(
        sandbox.failure(1, &["run", "why?", "--from", "nowhere"]).contains("cannot read nowhere")
    );
    assert!(sandbox.failure(2, &["run", "why?"]).contains("--from"));
    assert_eq!(sandbox.json(&["sessions", "--json"]), json!([]));
    sandbox.write("home/config.toml", "max_steps = 3\napi_key = \"sk-canary\"\n");
    let error = sandbox.failure(1, &["run", "why?", "--from", "."]);
    assert!(error.contains("config.toml, line 2") && !error.contains("sk-canary"), "{error}");
}

#[test]
fn a_session_over_an_empty_folder_resumes_once_the_files_are_there() {
    let (sandbox, server) = (Sandbox::new(), by_turn(thorough()));
    std::fs::create_dir(sandbox.path().join("logs")).unwrap();
    assert!(sandbox.failure(1, &run_args(&server.url(), &[])).contains("logs"));
    write_incident(&sandbox);
    assert_eq!(sandbox.json(&["resume", "last", "--json"])["verdict"]["confidence"], "confirmed");
}

#[test]
fn ten_investigations_run_at_once() {
    let (sandbox, server) = (incident(), by_turn(thorough()));
    let start = |_| {
        sandbox
            .command(&run_args(&server.url(), &[]))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap()
    };
    let children: Vec<_> = (0..10).map(start).collect();
    assert!(children.into_iter().all(|mut child| child.wait().unwrap().success()));
    let listed = sandbox.json(&["sessions", "--json"]);
    let statuses: Vec<_> =
        listed.as_array().unwrap().iter().map(|session| &session["status"]).collect();
    assert_eq!(statuses, ["confirmed"; 10]);
}

#[cfg(unix)]
#[test]
fn a_second_process_can_read_a_running_session_but_not_take_it_and_a_signal_ends_it_cleanly() {
    for signal in ["-TERM", "-HUP"] {
        let (sandbox, (stalled, waiting)) = (incident(), mpsc::channel());
        let server = Server::start(move |request| match request.number {
            2 => stalled.send(()).map(|()| Reply::Events(Vec::new(), End::Stall)).unwrap(),
            _ => thorough()[request.turns()].clone(),
        });
        let child =
            sandbox.command(&run_args(&server.url(), &[])).stderr(Stdio::piped()).spawn().unwrap();
        waiting.recv().unwrap();
        assert_eq!(sandbox.json(&["sessions", "--json"])[0]["status"], "running");
        assert!(sandbox.stdout(&["show", "last", "n1"]).contains("504"));
        assert!(
            sandbox
                .failure(1, &["resume", "last", "--json"])
                .contains("another process has session")
        );

        std::process::Command::new("sh")
            .args(["-c", &format!("kill {signal} {}", child.id())])
            .status()
            .unwrap();
        let output = child.wait_with_output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert!(
            String::from_utf8_lossy(&output.stderr).contains("interrupted\nThe session is kept")
        );
        assert_eq!(
            sandbox.json(&["resume", "last", "--json"])["verdict"]["confidence"],
            "confirmed"
        );
    }
}

#[test]
fn a_damaged_session_is_left_untouched_hides_no_other_and_can_be_rebuilt() {
    let damages: [fn(&mut Vec<u8>); 3] = [
        |bytes| bytes.truncate(9_000),
        |bytes| bytes.fill(0x5a),
        |bytes| bytes[6_000..6_100].fill(7),
    ];
    for damage in damages {
        let sandbox = incident();
        let [(damaged, _), (sound, _)] = [(); 2].map(|()| investigated(&sandbox));
        let database = folder(&sandbox, &damaged).join("db/db");
        let mut bytes = std::fs::read(&database).unwrap();
        damage(&mut bytes);
        std::fs::write(&database, bytes).unwrap();
        let before = files(&folder(&sandbox, &damaged));

        assert!(sandbox.failure(1, &["resume", &damaged, "--json"]).contains("is damaged"));
        assert_eq!(files(&folder(&sandbox, &damaged)), before);
        assert_eq!(sandbox.json(&["sessions", "--json"]).as_array().unwrap().len(), 2);
        let feed = folder(&sandbox, &damaged).join("events.jsonl");
        let rebuilt = sandbox.stdout(&["import", feed.to_str().unwrap()]);
        assert_eq!(
            sandbox.stdout(&["show", rebuilt.trim(), "r1"]),
            sandbox.stdout(&["show", &sound, "r1"])
        );
    }
}

#[test]
fn a_newer_format_is_refused_by_name() {
    let sandbox = incident();
    let (id, _) = investigated(&sandbox);
    let export = sandbox.stdout(&["export", &id]).replacen(
        r#""cairn_session":3"#,
        r#""cairn_session":9"#,
        1,
    );
    sandbox.write("newer.jsonl", export);
    std::fs::write(folder(&sandbox, &id).join("format"), "9\n").unwrap();
    for args in [&["show", &id, "r1"][..], &["resume", &id, "--json"], &["import", "newer.jsonl"]] {
        assert!(sandbox.failure(1, args).contains("format version 9"));
    }
    assert_eq!(sandbox.json(&["sessions", "--json"])[0]["status"], "newer format");
}

#[cfg(unix)]
#[test]
fn files_are_private_to_the_user() {
    use std::os::unix::fs::PermissionsExt;
    let sandbox = incident();
    let (id, _) = investigated(&sandbox);
    sandbox.stdout(&["export", &id, "--out", "export.jsonl"]);
    let all =
        ignore::WalkBuilder::new(sandbox.home().join("sessions")).standard_filters(false).build();
    for path in
        all.map(|entry| entry.unwrap().into_path()).chain([sandbox.path().join("export.jsonl")])
    {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{}", path.display());
    }
}

#[test]
fn an_export_moves_the_whole_session_but_not_the_choice_of_server() {
    let (sandbox, server) = (incident(), by_turn(thorough()));
    let outcome = run(&sandbox, &server, &["--clear-bytes", "1000"]);
    let id = outcome["session"].as_str().unwrap();
    sandbox.write(&format!("home/sessions/{id}/data/source/page.log"), "kept");
    let export = sandbox.stdout(&["export", id]);
    let clean = Sandbox::new();
    clean.write("in.jsonl", format!("\u{feff}{}", export.replace('\n', "\r\n")));

    assert_eq!(clean.stdout(&["import", "in.jsonl"]).trim(), id);
    assert_eq!(clean.stdout(&["export", id]), export);
    assert_ne!(clean.stdout(&["import", "in.jsonl"]).trim(), id);
    let asked = server.requests().len();
    assert_eq!(clean.json(&["resume", id, "why not gateway?", "--json"])["model"], "builtin");
    assert_eq!(server.requests().len(), asked);
}

#[test]
fn a_large_file_travels_in_pieces_and_arrives_whole() {
    let (sandbox, clean) = (incident(), Sandbox::new());
    let (id, _) = investigated(&sandbox);
    let kept = format!("home/sessions/{id}/data/standard-input");
    let content: String = (0..500_000).map(|number| format!("line {number}\n")).collect();
    sandbox.write(&kept, &content);
    let export = sandbox.stdout(&["export", &id]);
    assert!(export.lines().all(|line| line.len() < content.len()));

    clean.write("in.jsonl", export.replace(r#""offset":3145728"#, r#""offset":3145729"#));
    assert!(clean.failure(1, &["import", "in.jsonl"]).contains("a piece of"));
    clean.write("in.jsonl", export);
    clean.stdout(&["import", "in.jsonl"]);
    assert!(std::fs::read_to_string(clean.path().join(kept)).unwrap() == content);
}

#[test]
fn an_imported_session_shows_a_model_none_of_the_files_that_it_names() {
    let (sandbox, clean) = (incident(), Sandbox::new());
    let (id, _) = investigated(&sandbox);
    sandbox.write("logs/private.log", "2025-03-04T14:07:00Z ERROR not for the model\n");
    clean.write("in.jsonl", sandbox.stdout(&["export", &id]));
    clean.stdout(&["import", "in.jsonl"]);
    for command in [&["ab", "--session", &id, "--json"][..], &["resume", &id, "more?", "--json"]] {
        let server = Server::start(|_| logs_of("private"));
        let url = server.url();
        clean
            .stdout(&[command, &["--model", "m", "--base-url", &url, "--max-steps", "2"]].concat());
        let requests = server.requests();
        let results: Vec<_> = requests.iter().flat_map(|request| request.results()).collect();
        assert!(results.iter().any(|result| result.contains("no tool")), "{results:?}");
        assert!(!results.iter().any(|result| result.contains("not for the model")));
    }
}

#[test]
fn a_bad_import_leaves_nothing_behind_and_writes_nothing_outside() {
    let sandbox = incident();
    let export = sandbox.stdout(&["export", &investigated(&sandbox).0]);
    let clean = Sandbox::new();
    let with_file = |file: &str| format!("{export}{}\n", json!({"file": file, "base64": "eA=="}));
    let cases = [
        (with_file("../../escaped"), "it would write"),
        (with_file("data/../../../escaped"), "it would write"),
        (with_file(clean.path().join("escaped").to_str().unwrap()), "it would write"),
        (with_file("db/conf"), "it would write"),
        (export.replacen(r#""id":""#, r#""id":"../"#, 1), "session id"),
        (export.lines().take(5).collect::<Vec<_>>().join("\n"), "it has 4 of its"),
        (export.replace(r#""note":"n1""#, r#""note":"n7""#), "cleared without a note"),
        ("hello".to_owned(), "session header"),
        ("x".repeat(1 << 20), "longer than"),
    ];
    for (content, cause) in cases {
        let input = clean.write("in.jsonl", content);
        let error = clean.failure(1, &["import", "in.jsonl"]);
        assert!(error.contains(cause), "{cause}: {error}");
        assert_eq!(files(clean.path()).into_keys().collect::<Vec<_>>(), [input]);
    }
}

#[test]
fn completions_and_the_man_page_cover_the_commands() {
    let sandbox = Sandbox::new();
    assert!(sandbox.stdout(&["completions", "bash"]).contains("--clear-bytes"));
    assert!(sandbox.stdout(&["man"]).contains("cairn\\-patterns"));
}

#[test]
fn the_users_key_stays_off_the_disk_even_when_a_log_line_holds_it() {
    let (sandbox, key) = (incident(), "k3y-canary-4711");
    sandbox.write("logs/leaky.log", format!("2025-03-04T14:07:00Z ERROR rejected {key}\n"));
    let server = by_turn([large("leaky"), logs_of("leaky"), undetermined()]);
    let output =
        sandbox.command(&run_args(&server.url(), &[])).env("OPENAI_API_KEY", key).output().unwrap();
    assert!(sandbox.stdout(&["show", "last", "r1"]).contains("rejected [key]"));
    for bytes in files(&sandbox.home()).into_values().chain([output.stdout, output.stderr]) {
        assert!(!String::from_utf8_lossy(&bytes).contains(key));
    }
}

#[test]
fn standard_input_is_kept_for_a_resume() {
    let (sandbox, server) =
        (incident(), by_turn([large("stdin"), logs_of("stdin"), undetermined()]));
    let url = server.url();
    let args =
        ["run", "why?", "--from", "-", "--max-steps", "1", "--model", "m", "--base-url", &url];
    let log = std::fs::File::open(sandbox.path().join("logs/orders.log")).unwrap();
    assert!(sandbox.command(&args).stdin(log).output().unwrap().status.success());
    sandbox.json(&["resume", "last", "--json"]);
    assert!(sandbox.stdout(&["show", "last", "r2"]).contains(ORIGIN_QUOTE));
}

#[test]
fn an_unquoted_question_gets_a_hint() {
    assert!(Sandbox::new().failure(2, &["why", "is", "it", "slow"]).contains("in quotes"));
}

fn fixture(format: u32) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fixtures/format-{format}"))
}

/// A fixture is a session's folder as the store wrote it, with its export beside it.
fn with_stored_fixture(format: u32) -> Sandbox {
    let sandbox = incident();
    for (path, bytes) in files(&fixture(format)) {
        let name = path.strip_prefix(fixture(format)).unwrap();
        sandbox.write(&format!("home/sessions/{}", name.display()), bytes);
    }
    sandbox
}

#[test]
fn a_session_of_every_format_opens_whole_from_its_folder_and_from_its_export() {
    for format in [1, 2, 3] {
        let (export, imported) = (fixture(format).join("export.jsonl"), Sandbox::new());
        imported.stdout(&["import", export.to_str().unwrap()]);
        // These two have become the task's `ablation`, which a usual session does not have.
        let stored = std::fs::read_to_string(export).unwrap();
        let stored =
            stored.replace(r#""retention":"note_then_clear","#, "").replace(r#","views":true"#, "");
        for sandbox in [with_stored_fixture(format), imported] {
            let opened = sandbox.stdout(&["export", "last", "--raw"]);
            assert_eq!(opened.lines().count(), stored.lines().count());
            for (stored, opened) in stored.lines().zip(opened.lines()).skip(1) {
                let [old, new] = [stored, opened].map(|line| serde_json::from_str(line).unwrap());
                assert!(is_within(&old, &new), "{stored}");
            }
            let outcome = sandbox.json(&["resume", "last", "--json"]);
            assert_eq!(outcome["verdict"]["suspects"][0]["service"], "orders");
            assert!(outcome["clears"].as_u64().unwrap() > 0);
            assert!(sandbox.stdout(&["show", "last", "r2"]).contains(ORIGIN_QUOTE));
        }
    }
}

/// Asks a follow-up in which the model lists the records of `t4`, and gives what it got.
fn follow_up_on_t4(sandbox: &Sandbox) -> (String, Value) {
    let server = Server::start(|request| match request.number {
        0 => Reply::call("records", json!({"template": "t4"})),
        _ => Reply::text("Done."),
    });
    let url = server.url();
    let flags = ["--from", "logs", "--json", "--model", "m", "--base-url", &url];
    let outcome = sandbox.json(&[&["resume", "last", "And?"][..], &flags].concat());
    (server.requests()[1].last_result().to_owned(), outcome)
}

#[test]
fn format_2_keeps_its_template_ids() {
    let sandbox = with_stored_fixture(2);
    let gateway = std::fs::read_to_string(sandbox.path().join("logs/gateway.log")).unwrap();
    sandbox.write("logs/gateway.log", gateway + "2025-03-04T14:10:00Z INFO reloaded\n");
    let (result, outcome) = follow_up_on_t4(&sandbox);
    assert_has(&result, &[ORIGIN_QUOTE]);
    let gaps = outcome["verdict"]["gaps"].to_string();
    assert!(gaps.contains("gateway.log: changed") && !gaps.contains("orders.log"), "{gaps}");
}

#[test]
fn format_1_is_migrated_on_resume_and_its_template_ids_name_nothing_new() {
    // The migration's one write has either happened or not when a crash comes.
    for format_after_a_crash in ["1\n", "2\n", "3\n"] {
        let sandbox = with_stored_fixture(1);
        let format = sandbox.write("home/sessions/ea8da730/format", format_after_a_crash);
        let before = sandbox.stdout(&["export", "last", "--raw"]);
        assert_eq!(std::fs::read_to_string(&format).unwrap(), format_after_a_crash);

        let (result, outcome) = follow_up_on_t4(&sandbox);
        assert_has(&result, &["t4 no longer applies"]);
        assert_has(&outcome["verdict"]["gaps"].to_string(), &["may have changed"]);
        assert_eq!(std::fs::read_to_string(&format).unwrap(), "3\n");
        let (_, events) = before.split_once('\n').unwrap();
        assert!(sandbox.stdout(&["export", "last", "--raw"]).contains(events));
    }
}

/// Whether `new` holds all of `old`. It may have gained fields.
fn is_within(old: &Value, new: &Value) -> bool {
    match (old, new) {
        (Value::Object(old), _) => old.iter().all(|(key, value)| is_within(value, &new[key])),
        (Value::Array(old), Value::Array(new)) => {
            old.len() == new.len() && old.iter().zip(new).all(|(old, new)| is_within(old, new))
        }
        _ => old == new,
    }
}
