//! ClickHouse: the real engine, and a local server for the faults of its HTTP interface.

use serde_json::json;

use crate::support::Sandbox;
use crate::support::backend::{AT, Backend, assert_has, configured, ok};
use crate::support::real::Real;

#[test]
#[ignore = "needs a real server: run .ci/backends"]
fn clickhouse_counts_templates_and_operations_and_the_verdict_follows() {
    const URL: &str = "http://127.0.0.1:18123";
    let folder = Sandbox::new();
    folder.write("setup.sql", include_str!("fixtures/clickhouse.sql"));
    let _server = Real::start("clickhouse", folder, &[URL]);
    let source = |more: &str| configured("clickhouse", URL, &format!("database = 'otel'\n{more}"));
    let sandbox = source("max_records = 2000");
    let tool = |name: &str, arguments: &str| sandbox.stdout(&["tool", name, arguments, "--at", AT]);

    assert_has(
        &tool("overview", "{}"),
        &[
            "logs: 270,001 logs (30,000 errors)",
            "traces: 108,001 spans (12,001 failed)",
            "stock: 180,000 logs (30,000 errors), 54,000 spans (6,000 failed)",
            "mail: 1 span (1 failed)",
            "000000000000000000000000000000ab",
        ],
    );
    assert_has(
        &tool("log_patterns", "{}"),
        &["×149,999 ", "×90,000 ", "×30,000 ", "NEW since 07:00:00", "standby database"],
    );
    assert_has(
        &tool("log_patterns", r#"{"from": "06:59:58", "to": "07:00:00"}"#),
        &["301 records"],
    );
    assert_has(
        &tool("span_patterns", "{}"),
        &[
            "×54,000 web: GET /cart | 6,000 failed (11%); median 150 ms, p99 200 ms",
            "×54,000 stock",
        ],
    );
    assert_has(&tool("trace", r#"{"id": "000000000000000000000000000000ab"}"#), &["send digest"]);
    let verdict = &sandbox.json(&["run", "why does web fail?", "--at", AT, "--json"])["verdict"];
    assert_eq!(verdict["suspects"][0]["service"], "stock", "{verdict:#}");

    let overview = |more: &str| source(more).stdout(&["tool", "overview", "--at", AT]);
    assert_has(&overview(r#"services = ["a') OR 1=1 --\\"]"#), &["all 1 record"]);
    assert_has(&overview("logs_table = 'x; DROP TABLE y'"), &["no table x; DROP TABLE y"]);
    assert_has(
        &sandbox.stdout(&["doctor"]),
        &["ClickHouse shows 0 recent lines and 0 recent spans"],
    );
}

/// Limit: Operations that ClickHouse counts
#[test]
fn no_part_of_a_result_is_taken_for_the_whole() {
    let server = Backend::start(|asked| {
        let sql = &asked.query["query"];
        let operation =
            json!({"operation": "1", "service": "web", "buckets": [[], [], []], "millis": [1, 2]});
        ok(match sql {
            _ if sql.contains("system.settings") => {
                json!({"data": [{"name": "read_overflow_mode"}]})
            }
            _ if asked.query["param_p0"] == "otel_traces" => {
                json!({"data": [{"name": "ResourceAttributes", "type": "Map(String, String)"}]})
            }
            _ if sql.contains("AS total") => json!({"data": [{"total": 1e6}]}),
            _ if sql.contains("AS buckets") => json!({"data": vec![operation; 2_001]}),
            _ if sql.contains("AS p95") => {
                json!({"data": [], "exception": "Memory limit exceeded"})
            }
            _ => json!({"data": []}),
        })
    });
    let overview =
        configured("clickhouse", &server.url, "").stdout(&["tool", "overview", "--at", AT]);
    assert_has(&overview, &["there are over 2,000", "broke off: Memory limit exceeded"]);
    for asked in &server.asked()[1..] {
        assert_eq!((asked.method.as_str(), &*asked.query["read_overflow_mode"]), ("GET", "throw"));
    }
}
