//! Counts that a log store makes itself, against the local Loki. `backends` has the real OpenSearch.

use axum::response::Response;
use serde_json::json;

use crate::support::Sandbox;
use crate::support::backend::*;

fn tool(sandbox: &Sandbox, name: &str, arguments: &str) -> String {
    sandbox.stdout(&["tool", name, arguments, "--at", AT])
}

/// Four lines a second from `from` seconds after `AT` to `to`.
fn steady(from: i64, to: i64, app: &'static str, text: fn(i64) -> String) -> Vec<Line> {
    (from * 4..to * 4).map(|n| (n * SECOND / 4, app, text(n.abs()))).collect()
}

fn served(n: i64) -> String {
    json!({"level": "info", "msg": format!("served order {n}"), "ms": n % 900}).to_string()
}

/// Loki, except for the queries that `intercept` answers.
fn loki_but(lines: Vec<Line>, intercept: fn(&str) -> Option<Response>) -> Backend {
    let mut answer = loki(lines, 5000);
    Backend::start(move |asked| {
        asked.query.get("query").and_then(|query| intercept(query)).unwrap_or_else(|| answer(asked))
    })
}

#[test]
fn each_template_is_counted_in_any_period_and_single_lines_are_found() {
    let mut lines = steady(-600, 600, "cart", served);
    lines.extend(steady(-600, 0, "cart", |n| format!(r#"INFO odd `text` "}} |~ (.* \ {n}"#)));
    lines.push((7, "cart", served(1).replace("order 1", "order 1 from a stale cache")));
    let loki = Backend::start(loki(lines, 5000));
    let sandbox = configured("loki", &loki.url, "max_records = 400");
    let view = tool(&sandbox, "log_patterns", "{}");
    assert_has(&view, &["7,201 records", "×4,800 ", "×2,400 ", "GONE after", "stale cache"]);
    let minute = tool(&sandbox, "log_patterns", r#"{"from": "06:55:00", "to": "06:56:59"}"#);
    assert_has(&minute, &["960 records", "×480 "]);
}

#[test]
fn a_rare_status_in_an_access_log_is_not_counted_as_a_success() {
    fn access(n: i64) -> String {
        let status = if n == 1001 { 502 } else { [200, 304][n as usize % 2] };
        format!(
            r#"10.0.0.{} - - [06/May/2024:07:00:00 +0000] "GET /cart/{n} HTTP/1.1" {status} 9{n}"#,
            n % 200
        )
    }
    let loki = Backend::start(loki(steady(0, 600, "edge", access), 5000));
    let overview = tool(&configured("loki", &loki.url, "max_records = 400"), "overview", "{}");
    assert_has(&overview, &["edge: 2,400 logs (1 error)"]);
}

#[test]
fn the_diagnosis_and_plain_answers_have_the_counted_figures() {
    let mut lines = steady(-900, 600, "cart", served);
    lines.extend(steady(-900, 600, "web", served));
    lines.extend(steady(0, 600, "cart/ERROR", |n| {
        format!("no connection for order {n}: pool exhausted")
    }));
    let loki = Backend::start(loki(lines, 5000));
    let sandbox = configured("loki", &loki.url, "max_records = 400");
    let changes = tool(&sandbox, "changes", "{}");
    assert_has(&changes, &["cart", "2,400 ", "07:00:00"]);
    assert!(!changes.contains("an estimated"), "{changes}");
    assert_has(&sandbox.stdout(&["run", "how many errors?", "--at", AT]), &["2,400 log records"]);
}

#[test]
fn where_patterns_are_refused_totals_stay_exact_and_templates_are_estimates() {
    let loki = loki_but(steady(-600, 600, "cart/INFO", served), |query| {
        query.contains("(?s)").then(|| refuse(400, "too many bytes read"))
    });
    let sandbox = configured("loki", &loki.url, "max_records = 400");
    assert_has(&tool(&sandbox, "log_patterns", "{}"), &[": 4,800 records", "×~4,800 "]);
    assert_has(&tool(&sandbox, "overview", "{}"), &["cart: 4,800 logs", "too many bytes read"]);
}

#[test]
fn after_a_partial_reply_no_count_is_exact() {
    let loki = loki_but(steady(-600, 600, "cart/INFO", served), |query| {
        let partial = json!({"warnings": ["returning partial results"], "data": {"result": []}});
        (query.starts_with("sum") && query.contains("!~")).then(|| ok(partial))
    });
    let overview = tool(&configured("loki", &loki.url, "max_records = 400"), "overview", "{}");
    assert_has(&overview, &["cart: ~4,800 logs", "returning partial results"]);
}

/// Limit: Pairs of service and level that a log store counts
#[test]
fn past_lokis_500_series_it_is_asked_by_service_and_past_1000_pairs_totals_are_estimates() {
    for (pairs, parts) in
        [(501, ["logs: 501 logs", "of 501"]), (1_001, ["logs: ~1,000 logs", "past 1,000 pairs"])]
    {
        let app = |n: i64| &*format!("app{}/level-{n}", n % 3).leak();
        let lines = (0..pairs).map(|n| (n, app(n), "INFO up".to_owned())).collect();
        let loki = Backend::start(loki(lines, 5000));
        let sandbox = configured("loki", &loki.url, "max_records = 100\ntimeout_seconds = 600");
        assert_has(&tool(&sandbox, "overview", "{}"), &parts);
    }
}
