//! Live sources against the real servers. `.ci/backends` installs them and runs these tests.

use std::fmt::Write as _;
use std::process::Command;
use std::sync::Mutex;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::support::backend::{assert_has, configured};
use crate::support::real::{ROOT, Real, curl};
use crate::support::{Sandbox, within};

fn stamp(second: i64) -> String {
    Timestamp::from_second(second).unwrap().to_string()
}

/// An hour ago: recent enough for any retention, and over.
fn onset() -> i64 {
    Timestamp::now().as_second() / 60 * 60 - 3600
}

/// Held by the test whose Prometheus listens on it.
static PROMETHEUS_PORT: Mutex<()> = Mutex::new(());

const ODD_NAME: &str = r#"a"} or {job=~".+"#;

/// Samples every 15 s. From `onset` on, checkout fails and one of 400 pods burns CPU.
fn past_metrics(onset: i64, time: impl Fn(i64) -> i64) -> String {
    let mut text = String::new();
    let mut series = |name: String, value: &dyn Fn(i64) -> i64| {
        for second in (-1800..900).step_by(15) {
            writeln!(text, "{name} {} {}", value(second), time(onset + second)).unwrap();
        }
    };
    series(r#"http_requests_total{job="checkout",code="500"}"#.into(), &|s| s.max(0) * 9);
    series(r#"http_requests_total{job="search",code="200"}"#.into(), &|s| (s + 1800) * 20);
    series(format!("queue_depth{{job={}}}", json!(ODD_NAME)), &|_| 3);
    for n in 0..400 {
        let name = format!(
            r#"container_cpu_usage_seconds_total{{job="kubelet",pod="app{}-0",cpu="{n}"}}"#,
            n % 4
        );
        series(name, &|s| s + 1800 + if n == 2 { s.max(0) * 900 } else { 0 });
    }
    text
}

fn check_metrics(kind: &str, url: &str, onset: i64) {
    let at = stamp(onset);
    let sandbox = configured(kind, url, "");
    let metrics = |sandbox: &Sandbox, arguments: Value| {
        sandbox.stdout(&["tool", "metrics", &arguments.to_string(), "--at", &at])
    };
    assert_has(
        &metrics(&sandbox, json!({})),
        &[
            "all 7 series",
            "checkout: http_requests_total",
            "app2: container_cpu_usage_seconds_total:rate",
        ],
    );
    let query = r#"sum by (job) (rate(http_requests_total{code=~"5.."}[1m]))"#;
    assert_has(&metrics(&sandbox, json!({"query": query})), &["checkout", "ROSE", "to 9"]);
    assert_has(
        &sandbox.failure(1, &["tool", "metrics", r#"{"query": "sum(("}"#, "--at", &at]),
        &["HTTP 4"],
    );
    let odd = configured(kind, url, &format!("services = ['{ODD_NAME}']"));
    assert_has(&metrics(&odd, json!({})), &["all 1 series", "queue_depth"]);
    let excluding = configured(kind, url, r#"selector = 'job!="kubelet"'"#);
    assert_has(&metrics(&excluding, json!({})), &["all 3 series"]);
    assert_has(&sandbox.stdout(&["doctor"]), &["Prometheus shows"]);
}

#[test]
#[ignore = "needs a real server: run .ci/backends"]
fn prometheus_gives_what_changed_and_answers_promql() {
    let (folder, onset) = (Sandbox::new(), onset());
    folder.write("past.txt", past_metrics(onset, |second| second) + "# EOF\n");
    let _port = PROMETHEUS_PORT.lock();
    let _server = Real::start("prometheus", folder, &["http://127.0.0.1:19090/-/ready"]);
    check_metrics("prometheus", "http://127.0.0.1:19090", onset);
}

#[test]
#[ignore = "needs a real server: run .ci/backends"]
fn prometheus_gives_latency_and_keeps_the_meaning_of_many_series() {
    let (folder, onset, mut text) = (Sandbox::new(), onset(), String::new());
    let mut series = |name: String, value: &dyn Fn(i64) -> i64| {
        for second in (-1800..900).step_by(60) {
            writeln!(text, "{name} {} {}", value(second), onset + second).unwrap();
        }
    };
    // Ten requests a second, which take 0.1 s before the onset and 2 s after it.
    series(r#"wait_seconds_bucket{team="cart",le="0.2"}"#.into(), &|s| (s.min(0) + 1800) * 10);
    for name in [
        r#"bucket{team="cart",le="4"}"#,
        r#"bucket{team="cart",le="+Inf"}"#,
        r#"count{team="cart"}"#,
    ] {
        series(format!("wait_seconds_{name}"), &|s| (s + 1800) * 10);
    }
    series(r#"wait_seconds_sum{team="cart"}"#.into(), &|s| s + 1800 + s.max(0) * 19);
    for n in 0..160 {
        for (phase, is_later) in [("Running", false), ("Pending", true)] {
            let name = format!(r#"pod_phase{{team="cart",uid="{n}",phase="{phase}"}}"#);
            series(name, &|s| i64::from((s >= 0) == is_later));
        }
        for status in ["UNSET", "ERROR"] {
            let name = format!(
                r#"calls_total{{team="pay",span_name="{n}",status_code="STATUS_CODE_{status}"}}"#
            );
            series(name, &|s| if status == "ERROR" { s.max(0) } else { s.min(0) + 1800 });
        }
    }
    folder.write("past.txt", text + "# EOF\n");
    // Too few for one query over the whole range.
    folder.write("flags.txt", "--query.max-samples=1000\n");
    let _port = PROMETHEUS_PORT.lock();
    let _server = Real::start("prometheus", folder, &["http://127.0.0.1:19090/-/ready"]);
    let (sandbox, at) = (
        configured("prometheus", "http://127.0.0.1:19090", "service_label = 'team'"),
        stamp(onset),
    );
    let metrics = |query: &str, service: &str| {
        let arguments = json!({"query": query, "service": service}).to_string();
        sandbox.stdout(&["tool", "metrics", &arguments, "--at", &at])
    };
    assert_has(&metrics("wait_seconds:mean", "cart"), &["ROSE", "0.1 to 2"]);
    assert_has(&metrics("wait_seconds:p95", "cart"), &["ROSE", "to 3.81"]);
    assert_has(&metrics("wait_seconds:p99", "cart"), &["ROSE", "to 3.96"]);
    assert_has(&metrics("phase", "cart"), &["Pending", "to 160"]);
    assert_has(&metrics("calls", "pay"), &["STATUS_CODE_ERROR", "to 160"]);
}

#[test]
#[ignore = "needs a real server: run .ci/backends"]
fn victoria_metrics_gives_the_same() {
    const URL: &str = "http://127.0.0.1:18428";
    let (_server, onset) = (Real::start("victoria-metrics", Sandbox::new(), &[URL]), onset());
    curl(
        &[&format!("{URL}/api/v1/import/prometheus")],
        &past_metrics(onset, |second| second * 1000),
    )
    .unwrap();
    assert!(within(180, || {
        curl(&[&format!("{URL}/internal/force_flush")], "").unwrap();
        let count = format!(
            "{URL}/api/v1/query?query=count(container_cpu_usage_seconds_total)&time={onset}&nocache=1"
        );
        curl(&[&count], "").unwrap().contains("\"400\"")
    }));
    check_metrics("victoriametrics", URL, onset);
}

#[test]
#[ignore = "needs a real server: run .ci/backends"]
fn jaeger_gives_every_trace_of_hotrod() {
    const URL: &str = "http://127.0.0.1:16686";
    let _server =
        Real::start("jaeger", Sandbox::new(), &["--fail-early", URL, "http://127.0.0.1:8080/"]);
    // Its services take a moment to find each other, and a few orders always fail by design.
    assert!(within(180, || curl(&["http://127.0.0.1:8080/dispatch?customer=123"], "").is_ok()));
    let _ = curl(
        &[
            "--parallel",
            "--parallel-max",
            "6",
            "http://127.0.0.1:8080/dispatch?customer=123&n=[1-60]",
        ],
        "",
    );
    let mut spans = 0;
    // Each service sends its spans once a second.
    assert!(within(180, || {
        std::thread::sleep(Duration::from_secs(2));
        let traces = curl(&[&format!("{URL}/api/traces?service=frontend&limit=999")], "").unwrap();
        let count = traces.matches("\"operationName\"").count();
        std::mem::replace(&mut spans, count) == count && count > 2000
    }));

    let sandbox = configured("jaeger", URL, "");
    let all = format!("all {},{:03} records", spans / 1000, spans % 1000);
    assert_has(&sandbox.stdout(&["tool", "overview"]), &[&all]);
    let edges = sandbox.stdout(&["tool", "service_edges"]);
    assert_has(&edges, &["frontend → route", "customer → mysql"]);
    assert!(
        edges.lines().any(|line| line.starts_with("driver → redis") && line.contains("failed")),
        "{edges}"
    );
    let capped = configured("jaeger", URL, "max_records = 500").stdout(&["tool", "overview"]);
    assert_has(&capped, &["Gap: jaeger", "drawn evenly"]);
}

#[test]
#[ignore = "needs a real server: run .ci/backends"]
fn opensearch_counts_by_template_and_gives_the_rare_ones() {
    const URL: &str = "http://127.0.0.1:19200";
    let _server = Real::start(
        "opensearch",
        Sandbox::new(),
        &[&format!("{URL}/_cluster/health?wait_for_status=yellow")],
    );
    let send = |method: &str, path: &str, body: &str| {
        curl(
            &["-X", method, "-H", "Content-Type: application/json", &format!("{URL}/{path}")],
            body,
        )
        .unwrap()
    };
    let fields = json!({"@timestamp": {"type": "date"}, "message": {"type": "text"},
                        "level": {"type": "keyword"}, "service": {"type": "keyword"}});
    let settings = json!({"number_of_shards": 2, "number_of_replicas": 0, "refresh_interval": -1});
    send(
        "PUT",
        "logs-1",
        &json!({"settings": settings, "mappings": {"properties": fields}}).to_string(),
    );
    let onset = onset();
    for batch in 0..2 {
        let mut body = String::new();
        for n in batch * 50_000..(batch + 1) * 50_000_i64 {
            let (level, service, message) = match n {
                90_000..90_028 => ("ERROR", "pooler", "server conn crashed".to_owned()),
                95_000 => ("INFO", "cart", "switched to the standby database".to_owned()),
                // It has every word of the commonest line.
                50_000..50_003 => ("INFO", "cart", format!("served order {n} from a stale cache")),
                // One instant, and more records than a page holds.
                0..12_000 => ("INFO", "batch", format!("flushed shard {n}")),
                _ => ("INFO", "cart", format!("served order {n}")),
            };
            let time = (onset - 1500) * 1000 + n.max(12_000) * 20;
            writeln!(body, r#"{{"index":{{}}}}"#).unwrap();
            writeln!(body, r#"{{"@timestamp":{time},"level":"{level}","service":"{service}","message":"{message}"}}"#).unwrap();
        }
        assert_eq!(send("POST", "logs-1/_bulk?filter_path=errors", &body), r#"{"errors":false}"#);
    }
    send("POST", "logs-1/_refresh", "");

    let at = stamp(onset);
    let tool = |more: &str, args: &[&str]| {
        configured("opensearch", URL, more).stdout(&[&["tool", "--at", &at], args].concat())
    };
    // Fewer buckets than the seconds that hold records.
    send("PUT", "_cluster/settings", r#"{"transient": {"search.max_buckets": 1500}}"#);
    let capped = "index = 'logs-*'\nmax_records = 20000\ntimeout_seconds = 300";
    assert_has(
        &tool(capped, &["overview"]),
        &["of 100k records", "100,000 logs (28 errors)", "cart: 87,972 logs"],
    );
    assert_has(
        &tool(capped, &["log_patterns"]),
        &[
            "×28 ",
            "server conn crashed",
            "standby database",
            "×87,968 ",
            "×12,000 ",
            "×3 ",
            "stale cache",
        ],
    );
    assert_has(
        &tool(capped, &["metrics", r#"{"query": "log_lines", "service": "cart"}"#]),
        &["log_lines", "to 750"],
    );
    assert_has(
        &tool("index = 'logs-*'\nservices = ['batch']", &["overview"]),
        &["all 12,000 records"],
    );
    assert_has(&tool("index = 'lost-*'", &["overview"]), &["Gap: opensearch", "check `index`"]);
    assert_has(&send("GET", "_nodes/stats/indices/search", ""), &["\"scroll_current\":0"]);
}

#[test]
#[ignore = "needs real servers: run .ci/backends"]
fn the_pooler_is_named_from_the_real_alert() {
    let sandbox = Sandbox::new();
    let mut script = Command::new(format!("{ROOT}/scripts/real-stack"));
    let output = script
        .arg(sandbox.path())
        .arg("--json")
        .env("CAIRN", env!("CARGO_BIN_EXE_cairn"))
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let verdict = &serde_json::from_slice::<Value>(&output.stdout).unwrap()["verdict"];
    assert_eq!(verdict["suspects"][0]["service"], "pgbouncer", "{verdict:#}");
    assert_has(&verdict["evidence"].to_string(), &["SIGTERM"]);
}
