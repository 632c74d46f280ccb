//! Sessions, and what leaves them.

use super::*;
use crate::support::server::listen;

fn note(text: &str) -> Reply {
    Reply::call("note", json!({"text": text}))
}

/// Limit: A result in the window
#[test]
fn a_result_past_48000_bytes_is_an_excerpt_and_is_stored_whole() {
    for (bytes, window, is_whole) in
        [(47_900, "128000", true), (48_000, "128000", false), (12_000, "16000", false)]
    {
        let text = "Drain it.\n".repeat(bytes / 10);
        let (sandbox, load) = with_runbook(&text);
        let (_, results) =
            sandbox.scripted([load], &["--from", "data", "--context-tokens", window]);
        assert_eq!(results[0].contains(text.trim()), is_whole, "{bytes}");
        assert_eq!(results[0].contains("recall_observation"), !is_whole, "{bytes}");
        assert_has(&sandbox.stdout(&["show", "last", "r1"]), &[text.trim()]);
    }
}

/// Limit: Calls in one step
#[test]
fn calls_past_32_go_back_as_errors() {
    let calls = Reply::calls((0..33).map(|n| ("note", json!({"text": word(n)}))));
    let (outcome, results) = one_line().scripted([calls], &DATA);
    assert_eq!(outcome["notes"], 32);
    assert_has(&results[32], &["Error: at most 32 calls"]);
}

/// Limit: A note; a plan
#[test]
fn a_note_past_8000_bytes_and_a_plan_past_30_steps_go_back_as_errors() {
    let plan = |steps: usize| {
        Reply::call(
            "plan",
            json!({"steps": vec![json!({"text": "look", "status": "pending"}); steps]}),
        )
    };
    let replies = [note(&"x".repeat(8_000)), note(&"x".repeat(8_001)), plan(30), plan(31)];
    let (_, results) = one_line().scripted(replies, &DATA);
    let failed: Vec<_> = results.iter().map(|result| result.starts_with("Error: ")).collect();
    assert_eq!(failed, [false, true, false, true], "{results:?}");
}

/// Limit: A step of a plan
#[test]
fn a_step_of_a_plan_past_200_characters_is_cut() {
    let steps = [("y", 200), ("z", 201)]
        .map(|(letter, length)| json!({"text": letter.repeat(length), "status": "pending"}));
    let server =
        Server::replying([Reply::call("plan", json!({"steps": steps})), Reply::text("done")]);
    let sandbox = one_line();
    sandbox.stdout(&server.run_args(&DATA));
    let export = sandbox.stdout(&["export", "last"]);
    let planned = export.lines().find(|line| line.contains(r#""planned""#)).unwrap();
    assert_has(planned, &[&"y".repeat(200), &("z".repeat(199) + "…")]);
}

/// Limit: Steps of a run
#[test]
fn a_run_ends_after_60_steps() {
    let server = Server::start(|request| note(&word(request.number)));
    let outcome =
        one_line().json(&server.run_args(&["--from", "data", "--disable", "loop-detection"]));
    assert_eq!((&outcome["ending"], server.requests().len()), (&json!("step_limit"), 60));
    assert_eq!(outcome["verdict"]["confidence"], "undetermined");
}

/// Limit: The window
#[test]
fn a_window_under_4000_tokens_is_wrong_usage() {
    let args = |tokens| ["run", "Why?", "--from", "data", "--context-tokens", tokens];
    one_line().stdout(&args("4000"));
    assert_has(&one_line().failure(2, &args("3999")), &["--context-tokens 4000 or more"]);
}

/// Limit: A runbook
#[test]
fn a_runbook_past_256_kib_or_too_deep_is_left_out() {
    let sandbox = with_hole("Drain it.\n", 4 * MEMORY_CAP, "");
    sandbox.write("runbooks/fits/SKILL.md", format!("Drain it.\n{}", "x".repeat(256 * KIB - 10)));
    let large = sandbox.write("runbooks/large/SKILL.md", "");
    fs::rename(sandbox.path().join("data"), large).unwrap();
    sandbox.write("data", "INFO up\n");
    sandbox.write("runbooks/over/SKILL.md", format!("Drain it.\n{}", "x".repeat(256 * KIB - 9)));
    sandbox.write("runbooks/a/b/third/SKILL.md", "Drain it.");
    sandbox.write("runbooks/a/b/c/fourth/SKILL.md", "Drain it.");
    let (_, results) =
        sandbox.scripted([Reply::call("discover_skills", json!({"query": "drain"}))], &DATA);
    let listed = ["fits", "third", "large", "over", "fourth"]
        .map(|name| results[0].contains(&format!("runbook {name}:")));
    assert_eq!(listed, [true, true, false, false, false], "{results:?}");
    assert_has(&sandbox.stdout(&["export", "last"]), &["over/SKILL.md", "large/SKILL.md"]);
}

/// Limit: A line of an imported session
#[test]
fn an_import_with_a_line_past_256_mib_is_refused_and_nothing_stays() {
    let source = one_line();
    source.stdout(&["run", "Why?", "--from", "data"]);
    let export = source.stdout(&["export", "last"]);
    // A line is held up to the limit, in a buffer that doubles.
    let cap = 640 * MIB;
    let sandbox = with_hole(&lines(export.lines().take(2)), 4 * cap, "\n").capped(cap);
    assert_has(&sandbox.failure(1, &["import", "data"]), &["a line is longer than 268.4 MB"]);
    assert_eq!(sandbox.json(&["sessions", "--json"]), json!([]));
}

/// Limit: Edges on a report's map
#[test]
fn a_map_past_32_edges_keeps_the_failing_ones() {
    let report = |callees: usize| {
        let span = |id: usize| {
            json!({"start_time": AT, "trace_id": "abcdef12", "span_id": format!("{id:x}"), "service": word(id),
                   "parent_id": if id > 1 { "1" } else { "" }, "name": "get", "duration_ms": 5,
                   "level": if id == 2 { "error" } else { "info" }})
        };
        let sandbox = holding(lines((1..=callees + 1).map(span)));
        let verdict = json!({"symptom": "calls fail", "cause": "unknown", "confidence": "undetermined",
                             "evidence": [{"pointer": "r1", "quote": "1 failed"}]});
        sandbox.scripted(
            [Reply::call("service_edges", json!({})), Reply::call("conclude", verdict)],
            &DATA,
        );
        sandbox.stdout(&["report", "last", "--html"])
    };
    assert_has(&report(32), &["(32 of 32)"]);
    assert_has(&report(33), &["(1 of 33)"]);
}

/// Limit: A text in the exported trace of a run
#[test]
fn a_text_past_16000_bytes_is_cut_in_the_trace_of_a_run() {
    let (sender, received) = std::sync::mpsc::channel();
    let collect = move |body: String| async move { sender.send(body).unwrap() };
    let (port, _collector) = listen(axum::Router::new().fallback(collect));
    let sandbox = one_line();
    sandbox.write(
        "home/config.toml",
        format!("[traces]\nendpoint = 'http://127.0.0.1:{port}'\ncontent = true"),
    );
    sandbox.scripted([Reply::text(&"z".repeat(16_001))], &DATA);
    let sent: String = received.try_iter().collect();
    assert!(sent.contains(&"z".repeat(16_000)) && !sent.contains(&"z".repeat(16_001)));
}

/// Limit: A credential that is redacted
#[test]
fn of_a_credential_past_8_kib_the_start_is_redacted() {
    let sent = |bytes: usize| {
        let (sandbox, load) =
            with_runbook(&format!("Log in.\npassword={}7tail\n", "Z".repeat(bytes - 5)));
        sandbox.scripted([load], &DATA).1.remove(0)
    };
    assert!(!sent(8 * KIB).contains("tail"));
    let past = sent(8 * KIB + 4);
    assert!(past.contains("tail") && !past.contains("ZZZ"), "{past}");
}
