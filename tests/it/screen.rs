//! The screen in a real terminal. `cargo test --test it -- --ignored screen` runs the tests that need tmux.

use std::io::Write;
use std::time::Duration;

use serde_json::json;

use crate::support::pane::Pane;
use crate::support::script::{self, ORIGIN_QUOTE};
use crate::support::server::{End, Reply, Server, chunk};
use crate::support::{Sandbox, within};

const DEMO: &str = "$CAIRN demo --speed 1000";
/// The input line's words once the loop has ended.
const ENDED: &str = "Ask a follow-up";
/// Keeps the process id in the file `pid`.
const WITH_PID: &str = r#"sh -c 'echo $$ > pid; exec "$CAIRN" demo --speed 0.1'"#;

fn pane(sandbox: &Sandbox, line: &str) -> Pane {
    Pane::start(&sandbox.command(&[]), line, (120, 36))
}

fn signal(sandbox: &Sandbox, name: &str) -> bool {
    let pid = std::fs::read_to_string(sandbox.path().join("pid")).unwrap();
    let kill = std::process::Command::new("sh")
        .args(["-c", &format!("kill -s {name} {}", pid.trim())])
        .output();
    kill.unwrap().status.success()
}

#[track_caller]
fn assert_restored(pane: &Pane) {
    let modes = pane.ask(&["display", "-p", "#{alternate_on} #{mouse_any_flag} #{cursor_flag}"]);
    assert_eq!(modes.trim(), "0 0 1");
}

#[test]
fn without_a_terminal_the_message_points_at_run_and_no_session_is_left() {
    let sandbox = Sandbox::new();
    sandbox.write("app.log", "ERROR no route\n");
    for args in [&[][..], &["demo"], &["demo", "--compare"], &["Why?", "--from", "app.log"]] {
        assert!(sandbox.failure(1, args).contains("cairn run QUESTION"));
    }
    assert_eq!(sandbox.json(&["sessions", "--json"]), json!([]));
}

#[test]
fn mistakes_are_named_before_the_screen_opens() {
    let sandbox = Sandbox::new();
    assert!(sandbox.failure(2, &["sesions"]).contains("Did you mean `cairn sessions`?"));
    assert!(sandbox.failure(1, &["--from", "nowhere"]).contains("nowhere"));
    assert!(
        sandbox.failure(1, &["demo", "--theme", "sepia"]).contains("dark, light, high-contrast")
    );
}

#[test]
#[ignore = "needs tmux"]
fn a_comparison_plays_at_the_speed_that_was_asked_for() {
    let sandbox = Sandbox::new();
    let pane = pane(&sandbox, "$CAIRN demo calm --compare --speed 0.3");
    pane.wait_for("0.3×");
    pane.keys(&["+"]);
    pane.wait_for("0.5×");
}

#[test]
#[ignore = "needs tmux"]
fn the_demo_clears_names_the_origin_and_leaves_its_verdict_behind() {
    let sandbox = Sandbox::new();
    let pane = pane(&sandbox, DEMO);
    let screen = pane.wait_for(ENDED);
    assert!(
        screen.contains("Verdict  catalog-service") && screen.contains("rule-driven"),
        "{screen}"
    );
    pane.keys(&["/tokens freed", "Enter", "Enter"]);
    pane.wait_for("recall_observation");
    pane.keys(&["Enter"]);
    pane.wait_for("cleared after note");
    pane.ask(&["resize-window", "-x", "80", "-y", "24"]);
    pane.keys(&[":quit", "Enter"]);
    assert!(pane.wait_for("exit status 0").contains("cairn resume"));
    assert_restored(&pane);
}

#[test]
#[ignore = "needs tmux"]
fn an_idle_screen_writes_nothing() {
    let sandbox = Sandbox::new();
    let pane = pane(&sandbox, "$CAIRN");
    pane.wait_for("gateway-timeout");
    std::thread::sleep(Duration::from_millis(500));
    assert_eq!(pane.bytes_written_in(Duration::from_millis(1_500)), Some(0));
}

#[test]
#[ignore = "needs tmux"]
fn an_exported_session_replays_on_a_clean_home_to_the_same_frame() {
    // The last two rows are the input line and the hints.
    let session = |screen: String| screen.lines().take(34).collect::<Vec<_>>().join("\n");
    let sandbox = Sandbox::new();
    let elsewhere =
        "$CAIRN export last > moved && rm -r home && $CAIRN import moved && $CAIRN replay last";
    let pane = pane(&sandbox, &format!("{DEMO} && {elsewhere}"));
    let live = session(pane.wait_for(ENDED));
    pane.keys(&["C-d"]);
    pane.wait_for("play/pause");
    pane.keys(&["End"]);
    assert_eq!(session(pane.wait_for("the end")), live);
}

#[test]
#[ignore = "needs tmux"]
fn a_second_terminal_follows_a_run_that_is_interrupted_and_steered() {
    let sandbox = Sandbox::new();
    sandbox.write("app.log", "2025-03-04T14:06:11Z ERROR no route\n");
    let stalled = Reply::Events(vec![chunk(json!({"content": "Let me think"}))], End::Stall);
    let server = Server::replying([stalled, Reply::text("The route is **missing**.")]);
    let line = format!(
        "$CAIRN Why? --from app.log --no-plan --model scripted --base-url {}",
        server.url()
    );
    let live = pane(&sandbox, &line);
    live.wait_for("Let me think");
    let follower = pane(&sandbox, "$CAIRN replay last");
    follower.wait_for("following");
    live.keys(&["Escape"]);
    live.wait_for("interrupted");
    live.keys(&["look at the routes", "Enter"]);
    follower.wait_for("The route is missing.");
    assert!(server.requests()[1].contains("look at the routes"));
}

#[test]
#[ignore = "needs tmux"]
fn a_tool_that_may_write_runs_only_once_it_is_approved() {
    let sandbox = Sandbox::new();
    let script = include_str!("fixtures/mcp-server.sh");
    sandbox.write("server.sh", script.replace(r#""readOnlyHint":true"#, r#""readOnlyHint":false"#));
    sandbox.write(
        "mcp.json",
        json!({"mcpServers": {"sh": {"command": "sh", "args": ["server.sh"]}}}).to_string(),
    );
    let call = Reply::call("call_tool", json!({"name": "env"}));
    let server = Server::replying([call, Reply::text("done")]);
    let line = format!(
        "$CAIRN Why? --mcp-config mcp.json --no-plan --model scripted --base-url {}",
        server.url()
    );
    let pane = pane(&sandbox, &line);
    pane.wait_for("Approve this call?");
    pane.keys(&["y", "Enter"]);
    pane.wait_for("Nothing was answered");
    assert_eq!(server.requests().len(), 1);
    pane.keys(&["approve", "Enter"]);
    pane.wait_for(ENDED);
    assert!(server.requests()[1].last_result().contains("own unset"));
}

#[test]
#[ignore = "needs tmux"]
fn a_comparison_ends_in_plain_words_and_quits_by_the_usual_key() {
    let sandbox = Sandbox::new();
    let pane = pane(&sandbox, "$CAIRN demo --compare");
    assert!(pane.wait_for("Clearing on").contains("Clearing off"));
    pane.keys(&["End"]);
    pane.wait_for("Both runs found the same cause, catalog-service");
    pane.keys(&["Tab"]);
    pane.wait_for("Matched runs");
    pane.keys(&["C-d"]);
    pane.wait_for("exit status 0");
}

#[test]
#[ignore = "needs tmux"]
fn the_pager_gets_the_text_and_the_screen_comes_back() {
    let sandbox = Sandbox::new();
    let pane = pane(&sandbox, "PAGER='tee paged' $CAIRN");
    pane.wait_for("gateway-timeout");
    pane.keys(&["?", "Tab", "o"]);
    wait_until(|| {
        std::fs::read_to_string(sandbox.path().join("paged"))
            .is_ok_and(|text| text.contains("The mouse"))
    });
    pane.wait_for("esc close");
    pane.keys(&["q"]);
    pane.wait_for("gateway-timeout");
}

#[test]
#[ignore = "needs tmux"]
fn a_signal_gives_the_terminal_back_and_keeps_the_session() {
    for name in ["TERM", "HUP"] {
        let sandbox = Sandbox::new();
        let pane = pane(&sandbox, WITH_PID);
        pane.wait_for("Investigation");
        assert!(signal(&sandbox, name));
        assert!(pane.wait_for("exit status 0").contains("The session is kept"));
        assert_restored(&pane);
    }
}

#[test]
#[ignore = "needs tmux"]
fn a_terminal_that_vanishes_ends_the_process() {
    let sandbox = Sandbox::new();
    let pane = pane(&sandbox, WITH_PID);
    pane.wait_for("Investigation");
    drop(pane);
    wait_until(|| sandbox.json(&["sessions", "--json"])[0]["status"] == "unfinished");
    wait_until(|| !signal(&sandbox, "0"));
}

/// The scripted incident, and a busy third service in whose log one line stands alone.
fn incident_with_a_needle() -> Sandbox {
    let sandbox = script::incident();
    let line = |n: usize| {
        let time = format!("2025-03-04T14:{:02}:{:02}.{:02}0Z", n / 3_000, n / 50 % 60, n % 50);
        match n {
            21_007 => format!("{time} WARN replica 7f3a is lagging behind its primary\n"),
            _ => format!("{time} INFO served key {n}\n"),
        }
    };
    sandbox.write("logs/cache.log", (0..30_000).map(line).collect::<String>());
    sandbox
}

/// The cause of the last session's verdict, once it holds `text`.
#[track_caller]
fn cause_with(sandbox: &Sandbox, text: &str) -> String {
    let cause = || sandbox.json(&["sessions", "--json"])[0]["verdict"]["cause"].to_string();
    assert!(within(30, || cause().contains(text)), "{text:?} is not in {}", cause());
    cause()
}

#[test]
#[ignore = "needs tmux"]
fn one_line_among_many_is_found_and_added_and_a_new_verdict_cites_it() {
    for size in [(80, 24), (160, 45)] {
        let sandbox = incident_with_a_needle();
        let pane = Pane::start(&sandbox.command(&[]), "$CAIRN 'Why the 504s?' --from logs", size);
        assert!(pane.wait_for(ENDED).contains("/ search"));
        pane.keys(&["/7f3a", "Enter"]);
        let found = pane.wait_for("match 1 of 1");
        for shown in ["served key 21006", "replica 7f3a", "served key 21008", "a add evidence"] {
            assert!(found.contains(shown), "{found}");
        }
        pane.keys(&["a"]);
        assert!(pane.wait_for("changes the verdict").contains("Verdict  orders"));
        cause_with(&sandbox, "changes the verdict: it shows an error in cache at 14:07:00");
        assert!(sandbox.stdout(&["report", "last"]).contains("replica 7f3a is lagging"));
    }
}

#[test]
#[ignore = "needs tmux"]
fn the_built_in_investigator_says_how_each_kind_of_evidence_bears_on_the_cause() {
    let sandbox = script::incident();
    let pane = pane(&sandbox, "$CAIRN 'Why the 504s?' --from logs --clear-bytes 500");
    pane.wait_for(ENDED);
    let trace = format!("shop.{ORIGIN_QUOTE}: none free\n\tat shop.Pool.take(Pool.java:9)");
    pane.ask(&["set-buffer", &trace]);
    pane.ask(&["paste-buffer", "-p"]);
    pane.wait_for("enter add as evidence");
    pane.keys(&["Enter"]);
    cause_with(&sandbox, "supports this cause: it shows PoolExhaustedException in orders");
    sandbox.write("old.log", "2025-03-03T14:00:00Z ERROR orders ran out of memory\n");
    pane.keys(&[":add old.log", "Enter"]);
    cause_with(&sandbox, "does not bear on the cause: it is from 24 h before the trouble began");
    pane.keys(&["!echo orders: dial tcp ledger:5432: connection refused", "Enter"]);
    assert!(cause_with(&sandbox, "ledger is a suspect too").contains("supports this cause"));
    pane.keys(&["C-o", "\\;", "select service, message from logs where message like '%order 599'"]);
    pane.keys(&["Enter"]);
    pane.wait_for("query: 1 row");
    pane.keys(&["a"]);
    wait_until(|| {
        let verdict = &sandbox.json(&["sessions", "--json"])[0]["verdict"];
        verdict["evidence"][0]["quote"].to_string().contains("while storing order 599")
    });
    pane.keys(&["C-d"]);
    pane.wait_for("exit status 0");

    let replay = self::pane(&sandbox, "$CAIRN replay last");
    replay.wait_for("play/pause");
    replay.keys(&["/storing order 512", "Enter"]);
    replay.wait_for("match 1 of 1");
}

#[test]
#[ignore = "needs tmux"]
fn a_model_gets_the_evidence_redacted_and_is_held_to_a_new_verdict() {
    let sandbox = script::incident();
    sandbox.write("notes", "ledger refuses postgres://shop:Xk29vLq81z@ledger/orders\n");
    let server = Server::replying([
        script::undetermined(),
        Reply::text("That is interesting."),
        Reply::call(
            "conclude",
            json!({"symptom": "504s", "cause": "Perhaps the ledger.", "confidence": "undetermined",
                   "evidence": [{"pointer": "r1", "quote": "ledger refuses"}]}),
        ),
    ]);
    let line = format!("$CAIRN Why? --from logs --model scripted --base-url {}", server.url());
    let pane = pane(&sandbox, &line);
    pane.wait_for(ENDED);
    pane.keys(&[":add notes", "Enter"]);
    pane.wait_for("Perhaps the ledger.");
    pane.wait_for("r1  ledger refuses");
    let sent = &server.requests()[1];
    assert!(
        sent.contains("[r1] The operator added the file notes") && !sent.contains("Xk29vLq81z")
    );
}

#[track_caller]
fn wait_until(is_so: impl Fn() -> bool) {
    assert!(within(30, is_so), "it never came to that");
}

#[test]
#[ignore = "needs tmux"]
fn following_takes_in_a_pipe_and_files_that_grow_appear_and_rotate() {
    let sandbox = Sandbox::new();
    let lines = |text: &str, count| format!("2025-03-04T14:00:00Z {text}\n").repeat(count);
    let (log, feed) =
        (sandbox.write("logs/cart.log", lines("INFO paid", 10)), sandbox.path().join("feed"));
    assert!(std::process::Command::new("mkfifo").arg(&feed).status().unwrap().success());
    let pane = pane(&sandbox, "$CAIRN 'Why?' --from logs --from - --follow < feed");
    let append = |path: &std::path::Path| std::fs::File::options().append(true).open(path).unwrap();
    let mut pipe = append(&feed);
    pipe.write_all(lines("INFO started", 1).as_bytes()).unwrap();
    pane.wait_for("following 11 records");
    pane.wait_for(ENDED);
    append(&log).write_all(lines("ERROR refused", 20).as_bytes()).unwrap();
    pane.wait_for("following 31 records");
    std::fs::rename(&log, log.with_extension("log.1")).unwrap();
    sandbox.write("logs/cart.log", lines("ERROR refused", 3));
    pipe.write_all(lines("ERROR refused", 4).as_bytes()).unwrap();
    pane.wait_for("following 38 records");
    pane.keys(&["how many errors?", "Enter"]);
    let screen = pane.wait_for("27 ");
    assert!(!screen.contains("changed during the session"), "{screen}");
}
