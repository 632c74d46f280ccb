//! `cairn recheck`: a verdict of the built-in investigator, and then data that go on.

use std::io::Write;
use std::ops::Range;

use serde_json::{Value, json};

use crate::support::backend::assert_has;
use crate::support::{Sandbox, script};

fn time(second: u32) -> String {
    format!("2025-03-04T14:{:02}:{:02}Z", second / 60, second % 60)
}

fn append(sandbox: &Sandbox, file: &str, seconds: Range<u32>, line: impl Fn(u32) -> String) {
    let path = sandbox.path().join("logs").join(file);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    let mut file = std::fs::File::options().create(true).append(true).open(path).unwrap();
    file.write_all(seconds.map(|second| line(second) + "\n").collect::<String>().as_bytes())
        .unwrap();
}

/// Goes on with the logs of `script::incident`. `orders` writes `line`, with `#` for an order.
fn go_on(sandbox: &Sandbox, seconds: Range<u32>, line: &str) {
    let relayed = match line.starts_with("ERROR") {
        true => "ERROR GET /orders/# failed with 504 upstream timed out",
        false => "INFO GET /orders/# answered 200",
    };
    for (file, line) in [("orders.log", line), ("gateway.log", relayed)] {
        let line = |n: u32| format!("{} {}", time(n), line.replace('#', &n.to_string()));
        append(sandbox, file, seconds.clone(), line);
    }
}

#[track_caller]
fn investigated(sandbox: Sandbox, suspect: &str) -> Sandbox {
    let outcome = sandbox.json(&["run", "What is wrong?", "--from", "logs", "--json"]);
    assert_eq!(outcome["verdict"]["suspects"][0]["service"], suspect, "{outcome}");
    sandbox
}

#[track_caller]
fn expect(sandbox: &Sandbox, more: &[&str], outcome: &str, reason: &str) -> Value {
    let found = sandbox.json(&[&["recheck", "last", "--json"][..], more].concat());
    assert_eq!(found["outcome"], outcome, "{found:#}");
    assert_has(found["findings"][0]["reason"].as_str().unwrap(), &[reason]);
    found
}

const FAILING: &str = "ERROR PoolExhaustedException while storing order #";
const HEALTHY: &str = "INFO stored order # in 9 ms";

#[test]
fn growing_logs_show_whether_the_fix_worked_and_the_session_keeps_the_answer() {
    let sandbox = investigated(script::incident(), "orders");
    expect(&sandbox, &[], "cannot_tell", "no data since the verdict");
    go_on(&sandbox, 600..700, FAILING);
    expect(&sandbox, &[], "not_fixed", "in 100 of 100 records since the verdict, last at 14:11:39");
    go_on(&sandbox, 700..720, HEALTHY);
    expect(&sandbox, &[], "cannot_tell", "too early");
    go_on(&sandbox, 720..800, HEALTHY);
    let fixed = expect(&sandbox, &[], "fixed", "in 0 of 61 records");
    let stored = sandbox.stdout(&["show", "last", fixed["pointer"].as_str().unwrap()]);
    assert_has(&stored, &["recheck: Fixed", "GONE orders: "]);
    assert_has(&sandbox.stdout(&["report", "last"]), &["Did the fix work?", "Fixed", "Not fixed"]);
    assert_eq!(
        sandbox.json(&["resume", "last", "--json"])["verdict"]["suspects"][0]["service"],
        "orders"
    );
}

#[test]
fn neither_silence_nor_probes_nor_another_error_is_a_fix() {
    let sandbox = investigated(script::incident(), "orders");
    append(&sandbox, "gateway.log", 600..700, |n| {
        format!("{} INFO GET /orders/{n} answered 200", time(n))
    });
    expect(&sandbox, &[], "cannot_tell", "no traffic");
    go_on(&sandbox, 700..800, "INFO GET /healthz 200");
    expect(&sandbox, &[], "cannot_tell", "no traffic");
    go_on(&sandbox, 800..900, HEALTHY);
    append(&sandbox, "orders.log", 800..900, |n| format!("{} ERROR disk is full", time(n)));
    expect(&sandbox, &[], "cannot_tell", "a new error: disk is full");
}

#[test]
fn a_metric_is_fixed_once_it_is_back_at_its_level_under_traffic() {
    let sandbox = Sandbox::new();
    let samples = |steps: Range<u32>, cpu: f64, millis: f64, requests: u32| {
        append(&sandbox, "metrics.csv", steps, |n| {
            let noise = 1.0 + f64::from(n % 5) / 100.0;
            format!(
                "{},{},{},{requests},{}",
                time(n * 10),
                cpu * noise,
                millis * noise,
                20.0 * noise
            )
        });
    };
    sandbox.write("logs/metrics.csv", "time,cart_cpu,cart_latency,cart_requests,web_cpu\n");
    samples(0..90, 20.0, 30.0, 50);
    samples(90..120, 95.0, 900.0, 50);
    let outcome = sandbox.json(&["run", "What is wrong?", "--from", "logs", "--json"]);
    assert_eq!(outcome["verdict"]["suspects"][0]["service"], "cart", "{outcome}");
    samples(120..130, 95.0, 900.0, 50);
    expect(&sandbox, &[], "not_fixed", "in 10 of 10 samples");
    samples(130..150, 2.0, 0.0, 0);
    expect(&sandbox, &[], "cannot_tell", "no traffic");
    samples(150..170, 20.0, 30.0, 50);
    expect(&sandbox, &[], "fixed", "in 0 of");
}

#[test]
fn a_broken_rule_is_checked_against_a_newer_capture() {
    let capture = |selected: &str, kinds: usize| {
        let mut items = crate::captures::objects();
        items[0]["spec"]["selector"]["app"] = json!(selected);
        items.truncate(kinds);
        json!({"apiVersion": "v1", "items": items, "kind": "List"}).to_string()
    };
    let sandbox = Sandbox::new();
    sandbox.write("logs/state.json", capture("carts", 5));
    let sandbox = investigated(sandbox, "cart");
    expect(&sandbox, &[], "cannot_tell", "not captured again");
    for (later, outcome, reason) in [
        (capture("kart", 5), "not_fixed", "kart"),
        (capture("carts", 1), "cannot_tell", "the new capture has no"),
        (capture("cart", 5), "fixed", "the rule holds"),
    ] {
        sandbox.write("later.json", later);
        expect(&sandbox, &["--from", "later.json"], outcome, reason);
    }
    assert_has(&sandbox.failure(1, &["recheck", "last", "--from", "absent"]), &["absent"]);
}

#[test]
fn a_verdict_without_a_suspect_cannot_be_rechecked() {
    let sandbox = script::incident();
    script::run(&sandbox, &script::by_turn([script::undetermined()]), &[]);
    assert_has(&sandbox.failure(1, &["recheck", "last"]), &["names no suspect"]);
}
