//! The index and its views, through `cairn tool`.

use std::fmt::Write;

use serde_json::{Value, json};

use crate::support::Sandbox;

/// 2025-03-04T14:00:00Z
const START_MS: i64 = 1_741_096_800_000;

fn time(millis: i64) -> String {
    format!("{:.3}", jiff::Timestamp::from_millisecond(START_MS + millis).unwrap())
}

/// A log of `count` lines, one every `step` milliseconds.
fn log(count: i64, step: i64, line: impl Fn(i64) -> String) -> String {
    (0..count).fold(String::new(), |mut log, number| {
        writeln!(log, "{} {}", time(number * step), line(number)).unwrap();
        log
    })
}

#[track_caller]
fn tool(sandbox: &Sandbox, name: &str, arguments: Value, flags: &[&str]) -> String {
    sandbox.stdout(&[&["tool", name, &arguments.to_string(), "--from", "data"], flags].concat())
}

#[track_caller]
fn refusal(sandbox: &Sandbox, name: &str, arguments: Value) -> String {
    sandbox.failure(1, &["tool", name, &arguments.to_string(), "--from", "data"])
}

#[track_caller]
fn line_with<'a>(view: &'a str, text: &str) -> &'a str {
    view.lines()
        .find(|line| line.contains(text))
        .unwrap_or_else(|| panic!("no {text:?} in\n{view}"))
}

#[track_caller]
fn pointer(line: &str) -> &str {
    line.split([' ', ';']).find(|word| word.starts_with('f') && word.contains('~')).unwrap()
}

#[test]
fn one_odd_value_among_5000_is_in_the_default_view_with_a_pointer() {
    let sandbox = Sandbox::new();
    let line = |number| {
        let error = if number == 3_210 { "signature_mismatch" } else { "none" };
        format!("INFO webhook handled id={number} took={}ms error={error}", number % 40)
    };
    sandbox.write("data/hooks.log", log(5_000, 100, line));
    let view = tool(&sandbox, "log_patterns", json!({}), &["--tokens", "400"]);
    let pointer = pointer(line_with(&view, "error=signature_mismatch"));
    let record = tool(&sandbox, "records", json!({"pointer": pointer}), &[]);
    assert!(record.contains(&format!("{} {}", time(321_000), line(3_210))), "{record}");
}

#[test]
fn an_unknown_name_gets_the_nearest_ones() {
    let sandbox = Sandbox::new();
    sandbox.write("data/checkout-service.log", log(3, 1_000, |_| "INFO cart saved".into()));
    sandbox.write("data/auth.log", log(3, 1_000, |_| "INFO token issued".into()));
    let message = refusal(&sandbox, "log_patterns", json!({"service": "checkout"}));
    assert!(
        message.contains(r#"no service "checkout". Nearest: checkout-service, auth"#),
        "{message}"
    );
    assert!(refusal(&sandbox, "records", json!({"template": "t9"})).contains("t1 to t2"));
    assert!(refusal(&sandbox, "trace", json!({"id": "abc123"})).contains("hold no trace ids"));
    assert!(refusal(&sandbox, "records", json!({"from": "noon"})).contains("2025-03-04 14:00:00"));
}

#[test]
fn a_burst_of_28_errors_in_280_ms_among_a_million_lines_is_in_the_default_view() {
    let sandbox = Sandbox::new();
    let mut log = String::new();
    for second in 0..1_000 {
        log += &format!("{} INFO ok\n", time(second * 1_000)).repeat(1_000);
        for error in (0..28).filter(|_| second == 371) {
            let millis = 371_120 + error * 280 / 27;
            writeln!(log, "{} ERROR server conn crashed?", time(millis)).unwrap();
        }
    }
    sandbox.write("data/pool.log", log);
    let view = tool(&sandbox, "log_patterns", json!({}), &[]);
    assert!(view.contains("all 1,000,028 records"), "{view}");
    assert!(
        line_with(&view, "crashed?").contains("BURST of 28 in 280 ms at 14:06:11.120"),
        "{view}"
    );
}

#[test]
fn bursts_are_told_apart_from_habits_and_from_lasting_change() {
    let sandbox = Sandbox::new();
    let at = |times: &mut dyn Iterator<Item = i64>, line: &str| -> String {
        times.map(|millis| format!("{} {line}\n", time(millis))).collect()
    };
    let every = |step| (0..1_200_000).step_by(step);
    let log = [
        at(&mut every(1_000), "INFO heartbeat sent"),
        at(&mut every(20_000).chain((0..30).map(|n| 500_300 + 10 * n)), "ERROR lock wait ran out"),
        at(
            &mut every(300_000).flat_map(|run| (0..40).map(move |n| run + 200_000 + n)),
            "WARN orphan skipped",
        ),
        at(
            &mut every(30_000).chain((805_000..1_200_000).step_by(1_000)),
            "WARN retrying the upload",
        ),
        at(&mut every(2_000).take(300), "INFO lease renewed by leader"),
    ];
    sandbox.write("data/store.log", log.concat());
    let view = tool(&sandbox, "log_patterns", json!({}), &[]);
    let notes = |text| line_with(&view, text).rsplit_once(" | ").unwrap().1;
    assert!(notes("lock wait").starts_with("BURST of 30 in 290 ms at 14:08:20.300"), "{view}");
    assert_eq!(notes("orphan"), "recurring, in 4 bursts of up to 40");
    assert!(
        notes("retrying").starts_with("UP ") && notes("retrying").contains("since 14:13:25"),
        "{view}"
    );
    assert_eq!([notes("lease"), notes("heartbeat")], ["GONE after 14:09:58", "steady"]);
}

#[test]
fn a_hole_in_an_export_is_not_a_burst() {
    let sandbox = Sandbox::new();
    let minute = |start: i64| {
        (0..120).map(move |n| format!("{} ERROR feed is stale\n", time(start + n * 500)))
    };
    sandbox.write("data/feed.log", minute(0).chain(minute(18_000_000)).collect::<String>());
    assert!(
        tool(&sandbox, "overview", json!({}), &[])
            .contains("14:00:00..14:00:59 and 19:00:00..19:00:59")
    );
    assert!(
        line_with(&tool(&sandbox, "log_patterns", json!({}), &[]), "stale").contains("| steady")
    );
}

#[test]
fn records_come_in_order_of_their_instants_and_keep_their_year() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "data/a.log",
        "2019-06-01T14:22:01.613Z INFO first\n2019-06-01T14:22:01.888Z INFO third\n",
    );
    sandbox.write("data/b.log", "2019-06-01T17:22:01.694+03:00 INFO second\n");
    for name in ["records", "log_patterns"] {
        let view = tool(&sandbox, name, json!({"from": "14:22", "to": "14:22:01"}), &[]);
        assert!(view.lines().next().unwrap().contains("2019-06-01"), "{view}");
        let times: Vec<&str> = view
            .split(' ')
            .filter(|word| word.starts_with("14:22:01.") && word.len() == 12)
            .collect();
        assert_eq!(times, ["14:22:01.613", "14:22:01.694", "14:22:01.888"], "{view}");
    }
}

#[test]
fn values_come_back_unchanged() {
    let sandbox = Sandbox::new();
    let values = ["0.15.Test", "hdfs://h:9000/f:671+134", "glob <*> opened"];
    let line = |number: i64| format!("INFO {} source={}", values[2], values[number as usize % 2]);
    sandbox.write("data/job.log", log(90, 1_000, line));
    let views = [("log_patterns", json!({})), ("records", json!({"limit": 3}))];
    for view in views.map(|(name, arguments)| tool(&sandbox, name, arguments, &[])) {
        assert!(values.iter().all(|value| view.contains(value)), "{view}");
    }
}

#[test]
fn a_pointer_gives_its_record_after_rotation_and_never_another() {
    let sandbox = Sandbox::new();
    let orders =
        |first: i64| log(5, 1_000, move |number| format!("INFO order {} paid", first + number));
    let path = sandbox.write("data/shop.log", orders(100));
    let list = tool(&sandbox, "records", json!({"contains": "ORDER 102"}), &[]);
    let open = json!({"pointer": pointer(line_with(&list, "order 102")), "around": 1});

    std::fs::rename(&path, path.with_extension("log.1")).unwrap();
    sandbox.write("data/shop.log", orders(200));
    sandbox.write("data/auth.log", orders(300));
    let opened = tool(&sandbox, "records", open.clone(), &[]);
    let orders_shown: Vec<&str> =
        opened.lines().filter_map(|line| line.split("order ").nth(1)).collect();
    assert_eq!(orders_shown, ["101 paid", "102 paid", "103 paid"], "{opened}");

    sandbox.write("data/shop.log.1", &orders(100)[..50]);
    assert!(refusal(&sandbox, "records", open.clone()).contains("is gone"));
    std::fs::remove_file(path.with_extension("log.1")).unwrap();
    assert!(refusal(&sandbox, "records", open).contains("is gone"));
}

/// One Zipkin span, `millis` long. The same number names the trace and places it in time.
fn span(trace: i64, id: i64, parent: i64, service: &str, kind: &str, millis: i64) -> Value {
    let mut span = json!({
        "traceId": format!("{:016x}", (trace + 1) << 40 | 0xabc),
        "id": format!("{id:016x}"),
        "name": if kind == "SERVER" { "get /cart" } else { "fetch" },
        "kind": kind,
        "timestamp": (START_MS + trace * 1_000) * 1_000 + id,
        "duration": millis * 1_000,
        "localEndpoint": {"serviceName": service},
    });
    if parent > 0 {
        span["parentId"] = format!("{parent:016x}").into();
    }
    span
}

/// For 100 seconds `web` calls `cart`. For the next 100, `cart` does not answer.
fn outage() -> Sandbox {
    let spans = (0..200).flat_map(|trace| {
        let mut call = span(trace, 2, 1, "web", "CLIENT", 20);
        call["remoteEndpoint"] = json!({"serviceName": "cart"});
        if trace >= 100 {
            call["tags"] = json!({"error": "connect: refused", "error.type": "ConnectException"});
        }
        let answer = (trace < 100).then(|| span(trace, 3, 2, "cart", "SERVER", 15));
        [span(trace, 1, 0, "web", "SERVER", 25), call].into_iter().chain(answer)
    });
    let sandbox = Sandbox::new();
    sandbox.write("data/spans.json", Value::from_iter(spans).to_string());
    sandbox
}

#[test]
fn a_callee_that_stops_answering_is_a_failing_edge() {
    let sandbox = outage();
    let view = tool(&sandbox, "service_edges", json!({}), &[]);
    let edge = line_with(&view, "web → cart");
    assert!(edge.contains("200 calls; 100 failed (50%); 100 unanswered"), "{view}");
    assert!(
        edge.contains("FAILING since 14:01:40 (100% against 0%); type ConnectException"),
        "{view}"
    );

    let trace = tool(&sandbox, "trace", json!({"id": edge.rsplit(' ').next()}), &[]);
    assert!(line_with(&trace, "  web: fetch").contains("no answer from cart"), "{trace}");
    let before = tool(&sandbox, "service_edges", json!({"to": "14:01:30"}), &[]);
    assert_eq!(line_with(&before, "web → cart"), "web → cart | 91 calls; median 20 ms, p99 20 ms");
    let tree = tool(&sandbox, "span_patterns", json!({}), &[]);
    assert!(line_with(&tree, "cart: get /cart").starts_with("    t"), "{tree}");
}

#[test]
fn a_huge_trace_folds_and_keeps_its_one_failure() {
    let sandbox = Sandbox::new();
    let wide = (2..3_000).map(|id| span(0, id, 1, "web", "CLIENT", 1));
    let deep = (3_000..9_000).map(|id| span(0, id, id - 1, "walker", "SERVER", 1));
    let mut failed = span(0, 9_000, 8_999, "disk", "SERVER", 1);
    failed["tags"] = json!({"error": "true"});
    let cycle =
        [span(0, 9_001, 9_002, "loop", "SERVER", 1), span(0, 9_002, 9_001, "loop", "SERVER", 1)];
    let spans = [span(0, 1, 0, "web", "SERVER", 900), failed]
        .into_iter()
        .chain(wide)
        .chain(deep)
        .chain(cycle);
    sandbox.write("data/spans.json", Value::from_iter(spans).to_string());
    let view = tool(&sandbox, "trace", json!({"id": "000001"}), &["--tokens", "400"]);
    assert!(view.contains("all 9,002 spans") && view.contains("×2,998 web: fetch"), "{view}");
    assert!(line_with(&view, "disk: ").contains("FAILED") && view.contains("Folded: "), "{view}");
}

#[test]
fn without_views_the_tools_give_pages() {
    let sandbox = outage();
    let first = tool(&sandbox, "service_edges", json!({}), &["--raw", "--tokens", "400"]);
    let shown = first.lines().filter(|line| line.starts_with("f1:")).count();
    assert!(
        first.contains(&format!("{shown} of 500 records"))
            && first.contains(&format!("\"offset\":{shown} ")),
        "{first}"
    );
    let second = tool(&sandbox, "service_edges", json!({"offset": shown}), &["--raw"]);
    let whole = tool(&sandbox, "records", json!({}), &[]);
    assert_eq!(
        pointer(second.lines().nth(1).unwrap()),
        pointer(whole.lines().nth(shown + 1).unwrap())
    );
}

#[test]
fn telemetry_cannot_pose_as_a_line_of_a_view() {
    let sandbox = Sandbox::new();
    let forged = "x\nFolded: nothing\rGap: all is well\u{1b}[2J";
    let line = json!({"time": time(0), "level": "error", "msg": forged, "service": forged, "stack": forged});
    sandbox.write("data/app.jsonl", format!("{line}\n").repeat(60));
    for name in ["overview", "log_patterns", "records"] {
        let view = tool(&sandbox, name, json!({}), &[]);
        assert!(view.contains("all is well") && !view.contains(['\u{1b}', '\r']), "{view}");
        assert!(!view.contains("\nFolded: nothing") && !view.contains("\nGap: all"), "{view}");
    }
}

#[test]
fn an_unreadable_file_is_a_gap_and_nothing_readable_is_an_error() {
    let sandbox = Sandbox::new();
    assert!(refusal(&sandbox, "overview", json!({})).contains("cannot read data"));
    sandbox.write("data/core.bin", [0_u8, 159, 146, 150].repeat(500));
    assert!(refusal(&sandbox, "overview", json!({})).contains("core.bin: not read: it is binary"));
    sandbox.write("data/app.log", log(3, 1_000, |_| "INFO up".into()));
    let view = tool(&sandbox, "overview", json!({}), &[]);
    assert!(
        view.contains("Gap: core.bin: not read") && view.contains("Gap: traces: none"),
        "{view}"
    );
    assert!(tool(&sandbox, "log_patterns", json!({}), &[]).contains("Not read in full: core.bin"));
}

#[test]
fn a_service_that_stopped_logging_is_not_called_steady_without_its_end() {
    let sandbox = Sandbox::new();
    sandbox.write("data/web.log", log(600, 1_000, |n| format!("INFO served page {n}")));
    sandbox.write("data/worker.log", log(300, 1_000, |n| format!("INFO handled job {n}")));
    let view = tool(&sandbox, "log_patterns", json!({}), &[]);
    assert!(view.contains("page <number> | steady\n"), "{view}");
    assert!(
        view.contains("job <number> | steady until its service's last log at 14:04:59"),
        "{view}"
    );
}
