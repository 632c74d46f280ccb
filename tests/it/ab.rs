//! `cairn ab`: matched runs, with the built-in investigator and with scripted models.

use serde_json::{Value, json};

use crate::support::Sandbox;
use crate::support::server::{Reply, Request, Server};

const FINDING: &str = "ledger fails with DiskFullError, so payments are refused";

/// A log in which each of 60 batches fills a result of about 3 KB.
fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    let line = |n: usize| {
        format!(
            "2025-03-04T14:{:02}:{:02}Z ERROR DiskFullError: posting {n} of batch-{:02} was not written to \
             /var/lib/ledger/journal/segment-{n}.wal, because the volume has no space left\n",
            n / 15,
            n % 15,
            n / 15,
        )
    };
    sandbox.write("logs/ledger.log", (0..900).map(line).collect::<String>());
    sandbox
}

fn read(batch: usize) -> (&'static str, Value) {
    ("records", json!({"service": "ledger", "contains": format!("batch-{batch:02}"), "limit": 15}))
}

fn note(results: std::ops::RangeInclusive<usize>, text: &str) -> (&'static str, Value) {
    ("note", json!({"text": text, "results": results.map(|n| format!("r{n}")).collect::<Vec<_>>()}))
}

fn conclude(confidence: &str) -> Reply {
    let verdict = json!({
        "symptom": "payments are refused",
        "cause": FINDING,
        "suspects": ["ledger"],
        "confidence": confidence,
        "evidence": [{"pointer": "r1", "quote": "DiskFullError"}],
        "gaps": ["no traces, metrics or events"],
    });
    Reply::call("conclude", verdict)
}

/// A model that follows `script`, and answers the probe with what its notes say.
fn model(script: impl Fn(&Request) -> Reply + Send + 'static) -> Server {
    Server::start(move |request| match (request.tools() == ["read_notes"], request.turns()) {
        (true, 0) => Reply::call("read_notes", json!({})),
        (true, _) => Reply::text(request.last_result()),
        (false, _) => script(request),
    })
}

/// Reads one result, notes it with `text`, and then gives the verdict that `confidence` chooses.
fn brief_model(text: &'static str, confidence: fn(&Request) -> &'static str) -> Server {
    model(move |request| match request.turns() {
        0 => Reply::calls([read(0)]),
        1 => Reply::calls([note(1..=1, text)]),
        _ => conclude(confidence(request)),
    })
}

fn ab(sandbox: &Sandbox, server: &Server, more: &[&str]) -> Value {
    let url = server.url();
    let args =
        ["ab", "Why?", "--from", "logs", "--model", "scripted", "--base-url", &url, "--json"];
    sandbox.json(&[&args, more].concat())
}

fn figure(arm: &Value, key: &str) -> f64 {
    arm["figures"][key]["mean"].as_f64().unwrap()
}

fn unmet(arm: &Value) -> Vec<&str> {
    let tests = arm["judgement"]["tests"].as_array().unwrap().iter();
    tests.filter(|test| test["met"] == false).map(|test| test["name"].as_str().unwrap()).collect()
}

#[test]
fn the_demo_passes_with_the_defaults_and_leaves_no_session() {
    let sandbox = Sandbox::new();
    let card = sandbox.json(&["ab", "--scenario", "gateway-timeout", "--json"]);
    assert_eq!(card["outcome"], "pass", "{card:#}");
    let [off, on] = [&card["arms"][0], &card["arms"][1]];
    assert_eq!([figure(off, "clears"), figure(off, "right"), figure(on, "right")], [0.0, 1.0, 1.0]);
    assert!(figure(on, "peak_result_tokens") < figure(off, "peak_result_tokens"));
    assert_eq!(sandbox.json(&["sessions", "--json"]), json!([]));
}

#[test]
fn an_arm_that_loses_the_cause_with_its_results_fails() {
    let gives_up = |request: &Request| {
        if request.contains("[r1 cleared]") { "undetermined" } else { "probable" }
    };
    let card = ab(&sandbox(), &brief_model(FINDING, gives_up), &["--expect", "ledger"]);
    assert_eq!(card["outcome"], "fail", "{card:#}");
    assert!(unmet(&card["arms"][1]).contains(&"cause"), "{card:#}");
}

#[test]
fn notes_from_which_the_cause_cannot_be_restated_fail_the_probe() {
    let card = ab(&sandbox(), &brief_model("Looked at it.", |_| "probable"), &[]);
    assert_eq!(card["outcome"], "fail", "{card:#}");
    assert_eq!(unmet(&card["arms"][1])[0], "recoverable", "{card:#}");
}

#[test]
fn a_threshold_that_nothing_reaches_is_non_informative_and_the_later_arm_is_no_cheaper() {
    let server = brief_model(FINDING, |_| "probable");
    let card = ab(&sandbox(), &server, &["--clear-bytes", "900000"]);
    assert_eq!(card["outcome"], "non-informative");

    // The server had the whole second run in its cache.
    let requests = server.requests();
    let again = &requests[requests.len() / 2];
    assert!(again.turns() == 0 && again.cached_tokens * 10 > again.input_tokens * 9);
    let change = card["arms"][1]["judgement"]["cost_change"]["mean"].as_f64().unwrap();
    assert!(change.abs() < 0.03, "{change}");
}

#[test]
fn each_lever_changes_only_its_own_setting() {
    let (sandbox, server) = (sandbox(), brief_model(FINDING, |_| "probable"));
    let expected = [
        (&["--sweep"][..], "/clear_bytes", json!([0, 2000, 8000, 20000])),
        (&["--lever", "caching"], "/levers/caching", json!([false, true])),
    ];
    for (flags, setting, values) in expected {
        let mut card = ab(&sandbox, &server, flags);
        let arms = card["arms"].as_array_mut().unwrap();
        let taken = arms.iter_mut().map(|arm| arm["settings"].pointer_mut(setting).unwrap().take());
        assert_eq!(taken.collect::<Value>(), values);
        assert!(arms.iter().all(|arm| arm["settings"] == arms[0]["settings"]));
    }
    let arms = &ab(&sandbox, &server, &["--lever", "views"])["arms"];
    assert_eq!((&arms[0]["ablation"], &arms[1]["ablation"]), (&json!("raw_pages"), &Value::Null));
    assert_eq!(arms[0]["settings"], arms[1]["settings"]);
}

#[test]
fn kept_sessions_can_be_run_again_and_never_tell_on_each_other() {
    let (sandbox, server) = (sandbox(), brief_model(FINDING, |_| "probable"));
    let card = ab(&sandbox, &server, &["--keep", "--lever", "retention"]);
    assert_eq!(sandbox.json(&["sessions", "--json"]).as_array().unwrap().len(), 4);
    let (id, url) = (card["arms"][0]["runs"][0]["session"].as_str().unwrap(), server.url());

    let again = ["ab", "--session", id, "--seeds", "2", "--model", "scripted", "--base-url", &url];
    let text = sandbox.stdout(&again);
    for words in ["Passes the probe", "2/2", "Context per step", "No price is known", "(95%: "] {
        assert!(text.contains(words), "{words} in {text}");
    }
    assert!(sandbox.stdout(&[&again[..], &["--markdown"]].concat()).contains("| Clears | 0 | 1 |"));
    let requests = server.requests();
    assert!(requests.iter().any(|request| request.contains("[r1 dropped]")));
    assert!(!requests.iter().any(|request| request.contains("earlier sessions")));
}

#[test]
fn wrong_usage_and_a_refusing_server_give_no_scorecard() {
    let sandbox = sandbox();
    assert!(sandbox.failure(2, &["ab"]).contains("--scenario gateway-timeout"));
    assert!(
        sandbox.failure(2, &["ab", "--scenario", "calm", "--from", "logs"]).contains("leave out")
    );
    assert!(sandbox.failure(2, &["ab", "--from", "-"]).contains("to a file"));
    let server = Server::replying([Reply::error(401, "bad key")]);
    let args = ["ab", "--from", "logs", "--model", "scripted", "--base-url", &server.url()];
    assert!(sandbox.failure(1, &args).contains("401"));
}

#[test]
fn over_60_steps_both_policies_repay_their_cache_misses() {
    let sandbox = sandbox();
    sandbox.write(
        "home/config.toml",
        "[prices.scripted]\ninput = 1.25\ncached_input = 0.125\noutput = 10\n",
    );
    // A model that notes in batches makes a clear reach back, which is what breaks a cache.
    let server = model(|request| match request.turns() {
        59.. => conclude("probable"),
        turn if turn > 0 && turn % 4 == 0 => {
            Reply::calls([note(turn - 3..=turn, FINDING), read(turn)])
        }
        turn => Reply::calls([read(turn)]),
    });
    let card = ab(&sandbox, &server, &["--lever", "policy", "--context-tokens", "96000"]);

    for arm in card["arms"].as_array().unwrap() {
        assert_eq!([figure(arm, "steps"), figure(arm, "compactions")], [60.0, 0.0]);
    }
    for arm in [&card["arms"][1], &card["arms"][2]] {
        assert_eq!(arm["judgement"]["outcome"], "pass", "{:#}", arm["judgement"]);
    }
}
