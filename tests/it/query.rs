//! `query`, through the binary. The engine's own tests are in `crates/sql`.

use serde_json::json;

use crate::support::backend::assert_has;
use crate::support::server::Reply;
use crate::support::{Sandbox, open_rows, script};

fn arguments(sql: &str) -> String {
    json!({"sql": sql}).to_string()
}

#[track_caller]
fn query(sandbox: &Sandbox, sql: &str) -> String {
    sandbox.stdout(&["tool", "query", &arguments(sql), "--from", "logs"])
}

#[track_caller]
fn refusal(sandbox: &Sandbox, sql: &str) -> String {
    sandbox.failure(1, &["tool", "query", &arguments(sql), "--from", "logs"])
}

#[test]
fn metrics_objects_and_events_are_tables_too() {
    let sandbox = Sandbox::new();
    let samples = (0..4)
        .map(|n| format!("queue{{job=\"cart\"}} {} {}\n", n % 2, 1741096800000_u64 + n * 1000));
    sandbox
        .write("logs/metrics.prom", format!("# TYPE queue gauge\n{}", samples.collect::<String>()));
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "cart", "namespace": "shop"},
        "spec": {"nodeName": "worker-2", "containers": [{"name": "cart"}]}, "status": {"phase": "Running"}});
    let event = json!({"apiVersion": "v1", "kind": "Event", "metadata": {"name": "e", "namespace": "shop"},
        "involvedObject": {"kind": "Pod", "name": "cart", "namespace": "shop"}, "type": "Warning",
        "reason": "BackOff", "message": "restarting", "lastTimestamp": "2025-03-04T14:00:02Z"});
    sandbox.write(
        "logs/all.json",
        json!({"apiVersion": "v1", "kind": "List", "items": [pod, event]}).to_string(),
    );
    let sql = "select o.name, json ->> '$.spec.nodeName', reason, avg(value) from objects o \
               join events using (service) join metrics m using (service) where m.name = 'queue'";
    assert_has(&query(&sandbox, sql), &["query: 1 row\n", "cart | worker-2 | BackOff | 0.5\n"]);
}

#[test]
fn no_function_can_reach_a_credential() {
    let sandbox = Sandbox::new();
    let line = json!({"time": "2025-03-04T14:00:00Z", "level": "error", "db": {"password": "Zq7field"},
        "msg": "cannot reach postgres://app:Zq7inurl@db/shop with Zq7shared99 or Zq7ownkey55"});
    sandbox.write("logs/app.log", format!("{line}\n{line}\n"));
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"},
        "stringData": {"dsn": "Zq7shared99"}, "data": {"pin": "Zq7"}});
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "app"}, "spec": {"containers":
        [{"name": "app", "env": [{"name": "DB_PASSWORD", "value": "Zq7inenv"}]}]}});
    sandbox.write(
        "logs/all.json",
        json!({"apiVersion": "v1", "kind": "List", "items": [secret, pod]}).to_string(),
    );
    let sql = "with cells(v) as (select message from logs union select raw from logs union select fields \
               from logs union select template from logs union select json from objects) \
               select count(*), sum(v like '%Zq7%'), sum(hex(v) like '%5A7137%'), sum(v like '%redacted%') > 3 from cells";
    let mut command = sandbox.command(&["tool", "query", &arguments(sql), "--from", "logs"]);
    let output = command.env("OPENAI_API_KEY", "Zq7ownkey55").output().unwrap();
    assert_has(&String::from_utf8_lossy(&output.stdout), &[" | 0 | 0 | 1\n"]);
}

#[test]
fn a_verdict_can_quote_what_a_query_read_but_not_what_it_wrote() {
    let sql = "select 'disk' || ' is full' as 'out of memory', error_type, count(*) from logs \
               where service = 'orders' and level = 'error'";
    let cause = "orders throws PoolExhaustedException";
    let server = script::by_turn([
        Reply::call("query", json!({"sql": sql, "note": "Counting the errors of orders."})),
        script::blame("orders", cause, "r1", "disk is full"),
        script::blame("orders", cause, "r1", "out of memory"),
        script::blame("orders", cause, "r1", "PoolExhaustedException | 200"),
    ]);
    let outcome = script::run(&script::incident(), &server, &[]);
    let requests = server.requests();
    let answers = requests.last().unwrap().results();
    assert_eq!(answers.iter().filter(|text| text.contains("the query itself wrote")).count(), 2);
    assert_eq!(outcome["verdict"]["evidence"][0]["quote"], "PoolExhaustedException | 200");
    assert!(!open_rows(&outcome).contains(&"origin_named"), "{outcome}");
}

/// Limit: A query's text; a string in it
/// Limit: A query's rows
#[test]
fn a_query_is_bounded_in_size() {
    let sandbox = script::incident();
    assert_has(
        &query(&sandbox, "select * from logs limit 1000"),
        &["query: 1,000 rows", "more rows"],
    );
    assert_has(&query(&sandbox, "select * from logs"), &["query: over 1,000 rows", "OFFSET"]);
    assert_has(
        &query(&sandbox, &format!("{:8000}", "select length(zeroblob(2097152))")),
        &["2097152\n"],
    );
    assert_has(&refusal(&sandbox, "select zeroblob(2097153)"), &["too big"]);
    assert_has(&refusal(&sandbox, &format!("{:8001}", "select 1")), &["over 8000 bytes"]);
}

/// Limit: A query's time and memory
#[test]
fn a_sort_that_outgrows_the_memory_fails_and_does_not_spill_to_a_file() {
    let sandbox = script::incident().capped(1 << 30);
    let sorted = |rows| {
        format!("select zeroblob(1000000) || time from logs where time < '{rows}' order by pointer")
    };
    assert_has(&query(&sandbox, &sorted("14:00:10")), &["20 rows"]);
    assert_has(&refusal(&sandbox, &sorted("14:10")), &["needs over 512 MiB"]);
}
