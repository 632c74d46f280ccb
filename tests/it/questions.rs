//! The built-in investigator's answers to plain questions, and its memory.

use serde_json::Value;

use crate::support::Sandbox;
use crate::support::script::incident;

fn ask(sandbox: &Sandbox, question: &str, flags: &[&str]) -> Value {
    sandbox.json(&[&["run", question, "--from", "logs", "--json"], flags].concat())
}

#[test]
fn plain_questions_get_exact_answers_first_or_as_follow_ups() {
    let sandbox = incident();
    assert_ne!(ask(&sandbox, "Why the 504s?", &[])["verdict"]["confidence"], "undetermined");
    let session = sandbox.json(&["sessions", "--json"])[0]["id"].as_str().unwrap().to_owned();
    for (question, opening) in [
        ("Is there any PoolExhaustedException?", "Yes: 200 log records with"),
        ("Are there any deadlocks?", "No: there are 0 records with \"deadlock\""),
        ("How many errors?", "400 log records at level ERROR or worse"),
        ("How many errors in orders since 14:09?", "60 log records of orders at level ERROR"),
        ("how many errors in the last 10 seconds", "22 log records"),
        ("How many 504s did gateway return?", "200 log records of gateway with \"504\""),
        ("How many 599s?", "1 log record with \"599\""),
        (
            "Since when is there \"upstream timed out\"?",
            "Since 2025-03-04T14:06:40Z: 200 log records",
        ),
    ] {
        let first = ask(&sandbox, question, &[]);
        let later = sandbox.json(&["resume", &session, question, "--json"]);
        for outcome in [&first, &later] {
            let answer = outcome["answer"].as_str().unwrap_or_else(|| panic!("{outcome:#}"));
            assert!(answer.starts_with(opening) && answer.contains(" [r"), "{question}: {answer}");
        }
        assert_eq!(first["steps"], 3);
        assert_eq!(later["verdict"]["suspects"][0]["service"], "orders");
    }
}

#[test]
fn a_plain_answer_is_printed_alone_and_a_cause_can_be_asked_for_next() {
    let sandbox = incident();
    let printed = sandbox.stdout(&["run", "How many errors?", "--from", "logs"]);
    assert!(printed.starts_with("400 log records") && !printed.contains("checklist"), "{printed}");
    let outcome = sandbox.json(&["resume", "last", "Why?", "--json"]);
    assert_eq!(outcome["verdict"]["suspects"][0]["service"], "orders");
}

#[test]
fn what_changed_before_a_time_leaves_out_what_came_after() {
    let sandbox = Sandbox::new();
    sandbox.stdout(&["scenario", "gateway-timeout", "--out", "logs"]);
    let outcome = ask(&sandbox, "What changed before 14:06?", &[]);
    let answer = outcome["answer"].as_str().unwrap();
    assert!(
        answer.contains("up to 2025-03-04T14:06:00Z") && answer.contains("Scaled up"),
        "{answer}"
    );
    assert!(!answer.contains("probe failed"), "{answer}");
}

#[test]
fn a_time_in_the_question_serves_as_at_unless_that_is_given() {
    let sandbox = incident();
    let at = |flags: &[&str]| {
        ask(&sandbox, "10.0.0.1:22 fails since 14:06. Why?", flags);
        let export = sandbox.stdout(&["export", "last"]);
        ["14:06:00Z", "14:07:30Z"]
            .map(|time| export.contains(&format!(r#"Why?","at":"2025-03-04T{time}"#)))
    };
    assert_eq!(at(&[]), [true, false]);
    assert_eq!(at(&["--at", "14:07:30"]), [false, true]);
}

#[test]
fn the_verdict_survives_clearing_and_compaction_and_what_was_cleared_is_recalled() {
    let sandbox = Sandbox::new();
    sandbox.stdout(&["scenario", "dependency-failure", "--out", "logs"]);
    let kept = ask(&sandbox, "Why the 502s?", &[]);
    assert_ne!(kept["verdict"]["confidence"], "undetermined");
    for (flags, count) in
        [(["--context-tokens", "4000"], "compactions"), (["--clear-bytes", "1"], "clears")]
    {
        let outcome = ask(&sandbox, "Why the 502s?", &flags);
        assert_ne!(outcome[count], 0);
        for field in ["cause", "confidence", "suspects"] {
            assert_eq!(outcome["verdict"][field], kept["verdict"][field], "{flags:?}");
        }
    }
    let outcome = sandbox.json(&["resume", "last", "why not edge-gateway?", "--json"]);
    assert_eq!(outcome["recalls"], 1);
    assert!(outcome["answer"].as_str().unwrap().starts_with("edge-gateway only passes on trouble"));
}

#[test]
fn the_verdict_is_still_explained_when_the_files_are_gone() {
    let sandbox = incident();
    let cause = ask(&sandbox, "Why the 504s?", &[])["verdict"]["cause"].take();
    std::fs::remove_dir_all(sandbox.path().join("logs")).unwrap();
    assert_eq!(sandbox.json(&["resume", "last", "why?", "--json"])["answer"], cause);
}

#[test]
fn asking_again_gives_a_verdict_on_the_files_as_they_are_now() {
    let line = |n: usize| {
        let is_failing = n >= 600 && n.is_multiple_of(2);
        let text =
            if is_failing { "ERROR write failed: no space left on device" } else { "INFO paid" };
        format!("2025-03-04T14:{:02}:{:02}Z {text}\n", n / 60, n % 60)
    };
    for again in ["again", "what is wrong"] {
        let sandbox = Sandbox::new();
        sandbox.write("logs/till.log", (0..600).map(line).collect::<String>());
        assert_eq!(ask(&sandbox, "What is wrong?", &[])["verdict"]["confidence"], "undetermined");
        sandbox.write("logs/till.log", (0..900).map(line).collect::<String>());
        let outcome = sandbox.json(&["resume", "last", again, "--json"]);
        assert_eq!(outcome["verdict"]["suspects"][0]["service"], "till", "{outcome:#}");
        let why = sandbox.json(&["resume", "last", "why?", "--json"]);
        assert!(why["answer"].as_str().unwrap().contains("no space left"), "{why:#}");
    }
}
