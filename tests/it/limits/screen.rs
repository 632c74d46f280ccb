//! The screen, in a real terminal. Where tmux is missing, these are skipped.

use super::*;
use crate::support::pane::Pane;

fn pane(sandbox: &Sandbox, line: &str) -> Pane {
    Pane::start(&sandbox.command(&[]), line, (140, 100))
}

/// The end of the last session.
fn replay(sandbox: &Sandbox) -> Pane {
    let pane = pane(sandbox, "$CAIRN replay last");
    pane.wait_for("play/pause");
    pane.keys(&["End"]);
    pane.wait_for("the end");
    pane
}

/// A result with this text, open on the screen.
fn opened(text: &str) -> (Sandbox, Pane) {
    let (sandbox, load) = with_runbook(text);
    sandbox.scripted([load], &LIGHT);
    let pane = replay(&sandbox);
    pane.keys(&[":r1", "Enter"]);
    pane.wait_for("wrap");
    (sandbox, pane)
}

/// Limit: The input line
#[test]
#[ignore = "needs tmux"]
fn a_paste_past_64_kb_is_refused() {
    let sandbox = Sandbox::new();
    let pane = pane(&sandbox, "$CAIRN");
    pane.wait_for("gateway-timeout");
    for (bytes, shown) in [(64_001, "The line holds 64"), (64_000, "pasted")] {
        let file = sandbox.write("paste", "x".repeat(bytes - 7) + " pasted");
        pane.ask(&["load-buffer", file.to_str().unwrap()]);
        pane.ask(&["paste-buffer", "-p"]);
        assert_eq!(pane.wait_for(shown).contains("pasted"), bytes == 64_000);
    }
}

/// Limit: Evidence from the operator
#[test]
#[ignore = "needs tmux"]
fn a_selection_past_10_000_records_and_a_file_past_16_mib_are_refused() {
    let sandbox = holding(lines((0..10_001).map(|n| format!("{AT} INFO served key {n}"))));
    sandbox.write("large", "x\n".repeat(8 * MIB) + "x");
    let pane = pane(&sandbox, "$CAIRN Why? --from data");
    pane.wait_for("Ask a follow-up");
    pane.keys(&[":add large", "Enter"]);
    pane.wait_for("it is over 16 MiB");
    for (skipped, said) in [("", "this has 10,001 records"), ("j", "selection 10,000 records")] {
        pane.keys(&["C-o", "g"]);
        pane.wait_for("served key 0");
        pane.keys(&[&format!("{skipped}vG")]);
        pane.wait_for("served key 10000");
        pane.keys(&["a"]);
        pane.wait_for(said);
    }
}

/// Limit: Copying by OSC 52
#[test]
#[ignore = "needs tmux"]
fn a_copy_past_74_kb_is_refused_and_can_be_saved() {
    for (bytes, said) in [(73_900, "Sent 7"), (74_000, "ctrl+s saves it")] {
        let (sandbox, pane) = opened(&"Drain it.\n".repeat(bytes / 10));
        pane.wait_for("Drain it.");
        pane.keys(&["Y"]);
        pane.wait_for(said);
        pane.keys(&["C-s"]);
        let is_saved = || {
            let mut files = fs::read_dir(sandbox.path()).unwrap().flatten();
            files.any(|file| file.metadata().unwrap().len() >= bytes as u64)
        };
        assert!(crate::support::within(20, is_saved));
    }
}

/// Limit: A line of an open result
#[test]
#[ignore = "needs tmux"]
fn a_line_past_2_kib_is_shown_as_several() {
    let (_sandbox, pane) = opened(&format!("Title\n{}its-end\n", "x".repeat(2 * KIB)));
    let screen = pane.wait_for("its-end");
    assert!(!screen.contains("xits-end"), "{screen}");
}

/// Limit: A message in the transcript
#[test]
#[ignore = "needs tmux"]
fn a_long_message_is_cut_in_the_transcript() {
    let rows = |name: &str| lines((1..=50).map(|n| format!("- {name}-{n}.")));
    let sandbox = one_line();
    let note = json!({"text": rows("note")}).to_string();
    let turn = Reply::Turn { text: rows("word"), calls: vec![("note".to_owned(), note)] };
    let server = Server::replying([turn, Reply::text("done")]);
    let question = format!("Why?\n{}", rows("asked"));
    sandbox.stdout(
        &[&["run", &question, "--model", "m", "--base-url", &server.url()], &LIGHT[..]].concat(),
    );
    let pane = replay(&sandbox);
    let screen = pane.wait_for("done");
    assert_has(&screen, &["note-3. …", "word-40. …", "asked-5. …"]);
}

/// Limit: Steps for which the gauge measures the next request
#[test]
#[ignore = "needs tmux; slow: 400 steps"]
fn past_200_steps_the_gauge_shows_the_last_request() {
    let figures = regex::Regex::new(r"([\d.]+)k / \d+k").unwrap();
    for (steps, counts_the_answer) in [(200, true), (201, false)] {
        let sandbox = one_line();
        let idle = vec![Reply::call("read_notes", json!({})); steps - 1];
        let answer = Reply::text(&"word ".repeat(40_000));
        let more = ["--max-steps", "300", "--disable", "loop-detection"];
        sandbox.scripted(idle.into_iter().chain([answer]), &[&LIGHT[..], &more].concat());
        let pane = replay(&sandbox);
        let screen = pane.wait_for("the end");
        let gauge = figures.captures(&screen).unwrap();
        assert_eq!(gauge[1].parse::<f64>().unwrap() > 40.0, counts_the_answer, "{screen}");
    }
}

/// Limit: Sessions on the start screen
#[test]
#[ignore = "needs tmux"]
fn the_start_screen_lists_the_newest_8_sessions() {
    let sandbox = one_line();
    for n in 1..=9 {
        sandbox.stdout(&["run", &format!("Question {n}?"), "--from", "data"]);
    }
    assert_eq!(sandbox.json(&["sessions", "--json"]).as_array().unwrap().len(), 9);
    let pane = pane(&sandbox, "$CAIRN");
    let screen = pane.wait_for("Question 2?");
    assert!(screen.contains("Question 9?") && !screen.contains("Question 1?"), "{screen}");
}
