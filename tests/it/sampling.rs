//! Live sources past their cap, against local servers whose true rates are known.

use serde_json::json;

use crate::support::Sandbox;
use crate::support::backend::*;
use crate::support::server::{Reply, Server};

fn tool(sandbox: &Sandbox, name: &str, arguments: &str) -> String {
    sandbox.stdout(&["tool", name, arguments, "--at", AT])
}

/// Asserts that the first group of `pattern` is a number within `tolerance` of `truth`, as a share.
#[track_caller]
fn assert_near(text: &str, pattern: &str, truth: f64, tolerance: f64) {
    let found = regex::Regex::new(pattern).unwrap().captures(text);
    let number = found.unwrap_or_else(|| panic!("no {pattern} in:\n{text}"))[1].replace(',', "");
    let number: f64 = number.parse().unwrap();
    assert!((number / truth - 1.0).abs() <= tolerance, "{number} is not {truth} in:\n{text}");
}

#[track_caller]
fn assert_calm(view: &str) {
    for word in ["BURST", "burst", "NEW", "GONE", "UP ", "DOWN", "FAILING", "no logs after"] {
        assert!(!view.contains(word), "{word} in:\n{view}");
    }
}

/// Lines at even distances, from `from` seconds after `AT` to `to`.
fn steady(from: i64, to: i64, per_second: i64, text: &str) -> Vec<Line> {
    let line = |n: i64| (n * SECOND / per_second, "cart", format!("{text} {}", n.abs()));
    (from * per_second..to * per_second).map(line).collect()
}

#[test]
fn a_sample_of_a_calm_log_is_calm_and_its_counts_are_exact() {
    let lines = [
        steady(-1800, 900, 20, "INFO served order"),
        steady(-1800, 900, 1, "ERROR no stock for item"),
    ];
    let loki = Backend::start(loki(lines.concat(), 5000));
    let sandbox = configured("loki", &loki.url, "max_records = 4000");
    let view = tool(&sandbox, "log_patterns", "{}");
    assert_calm(&view);
    assert_has(&view, &["56,700 records", "×54,000 ", "×2,700 "]);
    let overview = tool(&sandbox, "overview", "{}");
    assert_calm(&overview);
    assert_has(&overview, &["cart: 56,700 logs (2,700 errors)"]);
}

#[test]
fn a_sample_keeps_a_real_rise() {
    let lines = [steady(-1800, 0, 3, "INFO served order"), steady(0, 900, 30, "INFO served order")];
    let loki = Backend::start(loki(lines.concat(), 5000));
    let view = tool(&configured("loki", &loki.url, "max_records = 4000"), "log_patterns", "{}");
    assert_near(&view, r"UP (\d+)×", 10.0, 0.2);
}

#[test]
fn two_fetches_at_different_rates_show_no_rise() {
    let loki = Backend::start(loki(steady(-18_000, 900, 1, "INFO served order"), 5000));
    let sandbox = configured("loki", &loki.url, "max_records = 3000");
    let view = tool(&sandbox, "log_patterns", r#"{"from": "2024-05-06T02:00:00Z"}"#);
    assert_calm(&view);
    assert_has(&view, &["×18,900 "]);
}

#[test]
fn loki_knows_an_error_by_its_level_label() {
    let mut lines = steady(-600, 600, 5, "INFO served order");
    lines.extend((0..28).map(|n| (n * SECOND + 1, "cart/ERROR", format!("served order {n}"))));
    lines.push((2, "cart", "ERROR no stock".into()));
    let loki = Backend::start(loki(lines, 5000));
    let overview = tool(&configured("loki", &loki.url, "max_records = 300"), "overview", "{}");
    assert_has(&overview, &["6,029 logs (29 errors)"]);
}

#[test]
fn a_sample_of_traces_has_the_true_error_rate() {
    let traces: Vec<Trace> = (0..5200).map(|n| (n / 2 - 1800, n % 10 == 3)).collect();
    for (kind, store) in [
        ("tempo", Backend::start(tempo(traces.clone()))),
        ("jaeger", Backend::start(jaeger(traces))),
    ] {
        let sandbox = configured(kind, &store.url, "max_records = 2000\ntimeout_seconds = 600");
        let view = tool(&sandbox, "service_edges", "{}");
        assert_calm(&view);
        assert_has(&view, &["1,000 of 5,200 traces", "~5,200 calls"]);
        assert_near(&view, r"~[\d,]+ failed \(([\d.]+)%\)", 10.0, 0.25);
    }
}

#[test]
fn a_store_too_busy_to_list_gives_an_estimate_from_windows_all_over_the_range() {
    let traces = (0..2600 * 60).map(|n| (n / 60 - 1800, n >= 1800 * 60 && n % 2 == 0)).collect();
    let tempo = Backend::start(tempo(traces));
    let sandbox = configured("tempo", &tempo.url, "max_records = 2000\ntimeout_seconds = 600");
    let view = tool(&sandbox, "service_edges", "{}");
    assert_near(&view, r"of ~([\d,]+) traces", 156_000.0, 0.02);
    assert_near(&view, r"~([\d,]+) failed", 24_000.0, 0.25);
}

#[test]
fn rare_failures_are_counted_and_can_be_opened_without_raising_the_rate() {
    let tempo = Backend::start(tempo((0..2000).map(|n| (n - 1500, n == 1999)).collect()));
    let sandbox = configured("tempo", &tempo.url, "max_records = 40");
    let id = format!("{:032x}", 2000);
    assert_has(&tool(&sandbox, "overview", "{}"), &["20 of 2,000 traces", "1 trace failed", &id]);
    assert!(!tool(&sandbox, "service_edges", "{}").contains("failed"));
    assert_has(
        &tool(&sandbox, "trace", &json!({"id": id}).to_string()),
        &["GET /cart", "outside the sample"],
    );
}

#[test]
fn a_resumed_session_keeps_the_counts() {
    let loki = Backend::start(loki(steady(-600, 600, 5, "INFO served order"), 5000));
    let sandbox = configured("loki", &loki.url, "max_records = 300");
    let model = Server::replying([
        Reply::text("Hm."),
        Reply::call("log_patterns", json!({})),
        Reply::text("Seen."),
    ]);
    let run = sandbox.json(&model.run_args(&["--at", AT, "--no-plan"]));
    drop(loki);
    sandbox.stdout(&[
        "resume",
        run["session"].as_str().unwrap(),
        "and now?",
        "--json",
        "--base-url",
        &model.url(),
    ]);
    assert_has(model.requests().pop().unwrap().last_result(), &["×6,000"]);
}
