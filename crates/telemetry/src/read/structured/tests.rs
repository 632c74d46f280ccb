//! Each format, from its text to the records that a sink gets.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::*;
use crate::record::{Declared, Kind, Record, Role, Series, SpanId, Subject};
use cairn_core::time::Nanos;

#[derive(Debug, Clone, Default, PartialEq)]
struct Seen {
    place: Place,
    raw: String,
    /// `time level service/instance message`
    line: String,
    message: String,
    detail: String,
    fields: Vec<String>,
    id: Option<SpanId>,
    span: Option<(Option<SpanId>, u64, Role, String)>,
}

#[derive(Debug, Default)]
struct Found {
    records: Vec<Seen>,
    series: Vec<Series>,
    problems: Vec<(u64, String)>,
}

impl Sink for Found {
    fn record(&mut self, record: &Record<'_>) {
        let Record { level, service, instance, message, .. } = record;
        let time = record.time.map_or("-".to_owned(), |time| time.to_string());
        self.records.push(Seen {
            place: record.place,
            raw: record.raw.to_owned(),
            line: format!("{time} {level:?} {service}/{instance} {message}"),
            message: (*message).to_owned(),
            detail: record.detail.to_owned(),
            fields: record.fields.iter().map(|(key, value)| format!("{key}={value}")).collect(),
            id: record.span,
            span: match record.kind {
                Kind::Span(s) => Some((s.parent, s.duration_nanos, s.role, s.peer.to_owned())),
                _ => None,
            },
        });
    }

    fn series(&mut self, series: Series) {
        self.series.push(series);
    }

    fn problem(&mut self, place: Place, reason: &str) {
        self.problems.push((place.line, reason.to_owned()));
    }
}

impl Found {
    fn lines(&self) -> Vec<&str> {
        self.records.iter().map(|record| &*record.line).collect()
    }
}

fn service(series: &Series) -> &str {
    match &series.subject {
        Subject::Service(service) => &service.name,
        _ => "",
    }
}

fn sniff(head: &str) -> Option<Format> {
    super::sniff(head, Calendar::ANY)
}

/// Reads a file, and checks that each place is unique, holds its record and can be read again.
#[track_caller]
fn file(text: &str) -> Found {
    let format = sniff(text).expect("a known format");
    let mut found = Found::default();
    read(&format, &mut Blocks::new(text.as_bytes()), &mut found).unwrap();
    let mut pointers = std::collections::HashSet::new();
    for record in found.records.iter().take(100) {
        let Place { line, item, offset, len } = record.place;
        assert!(pointers.insert((line, item)), "{record:?}");
        assert_eq!(&text[offset as usize..][..len as usize], record.raw);
        assert_eq!(line, 1 + out::line_breaks(&text[..offset as usize]));
        let mut again = Found::default();
        reread(&format, &record.raw, record.place, &mut again);
        assert_eq!(again.records[0].message, record.message);
        assert_eq!(again.records[0].detail, record.detail);
    }
    found
}

/// Reads a document, which must give the same on one line and on many.
#[track_caller]
fn document(value: &Value) -> Found {
    let (compact, pretty) = (file(&value.to_string()), file(&format!("{value:#}")));
    assert_eq!(compact.lines(), pretty.lines());
    assert_eq!(compact.problems, []);
    compact
}

#[track_caller]
fn entry(value: &Value) -> Seen {
    let (line, mut found) = (value.to_string(), Found::default());
    assert_eq!(sniff(&format!("{line}\n{line}\n")), None);
    assert!(JsonLines::new(Calendar::ANY).read(&line, Place::default(), &mut found));
    assert_eq!(found.records.len(), 1);
    found.records.remove(0)
}

const T: &str = "2024-05-06T07:08:09Z";
const SECONDS: i64 = 1_714_979_289;
const NANOS: &str = "1714979289000000000";

#[test]
fn the_usual_loggers_need_no_configuration() {
    let pod = json!({"pod_name": "cart-5c66d57d58-6mp2b", "container_name": "server"});
    for (value, expected) in [
        (
            json!({"time": T, "log": "07:08:09.000 ERROR no stock\n", "kubernetes": pod}),
            "Error cart/cart-5c66d57d58-6mp2b no stock",
        ),
        (
            json!({"time": T, "log": "{\"level\":\"warn\",\"msg\":\"slow\",\"app\":\"cart\"}\n"}),
            "Warn cart/ slow",
        ),
        (
            json!({"level": 50, "time": SECONDS * 1000, "pid": 1, "name": "cart", "msg": "lost"}),
            "Error cart/ lost",
        ),
        (
            json!({"level": "info", "ts": SECONDS as f64, "msg": "Error 5 fixed"}),
            "Info / Error 5 fixed",
        ),
        (
            json!({"@timestamp": T, "log": {"level": "warn"}, "message": "m", "service": {"name": "cart"}}),
            "Warn cart/ m",
        ),
        (
            json!({"timestamp": T, "severity": "ERROR", "jsonPayload": {"message": "m"},
                   "resource": {"labels": {"pod_name": "cart-0"}}}),
            "Error cart/cart-0 m",
        ),
        (json!({"@t": T, "@l": "Warning", "@mt": "Paid {Sum}"}), "Warn / Paid {Sum}"),
        (
            json!({"timestamp": T, "level": "INFO", "fields": {"message": "m"}, "spans": []}),
            "Info / m",
        ),
        (
            json!({"__REALTIME_TIMESTAMP": "1714979289000000", "PRIORITY": "3", "_HOSTNAME": "h",
                   "_SYSTEMD_UNIT": "cart.service", "MESSAGE": [104, 105]}),
            "Error cart/h hi",
        ),
        (
            json!({"time": T, "status": 503, "path": "/a b", "method": "GET"}),
            "Error / method=GET path=\"/a b\" status=503",
        ),
        (json!({"ts": T, "level": "info", "msg": "m", "items": [{"time": T}]}), "Info / m"),
    ] {
        assert_eq!(entry(&value).line, format!("{T} {expected}"), "{value}");
    }
}

#[test]
fn fields_keep_their_spelling_and_a_stack_is_the_detail() {
    let line = r#"{"level":"error","msg":"no\nluck","a":{"b":1.50},"n":9223372036854775808,"stack":"at f"}"#;
    let mut found = Found::default();
    JsonLines::new(Calendar::ANY).read(line, Place::default(), &mut found);
    let seen = &found.records[0];
    assert_eq!((&*seen.message, &*seen.detail), ("no", "luck\nat f"));
    assert_eq!(seen.fields, ["a.b=1.50", "n=9223372036854775808"]);
}

fn attribute(key: &str, value: &str) -> Value {
    json!({"key": key, "value": {"stringValue": value}})
}

fn otlp_spans(spans: &[Value]) -> Value {
    let resource = json!({"attributes": [attribute("service.name", "web")]});
    json!({"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": spans}]}]})
}

fn otlp_span(name: &str, attributes: &[Value]) -> Value {
    json!({"traceId": "0a", "spanId": "02", "parentSpanId": "01", "name": name, "kind": 3,
           "startTimeUnixNano": NANOS, "endTimeUnixNano": "1714979289000000500",
           "attributes": attributes})
}

#[test]
fn a_span_fails_by_status_or_by_code_and_names_its_peer() {
    let mut thrown = otlp_span("pay", &[attribute("db.system", "redis")]);
    thrown["status"] = json!({"code": "STATUS_CODE_ERROR"});
    thrown["events"] = json!([{"name": "exception", "attributes": [
        attribute("exception.type", "Timeout"), attribute("exception.stacktrace", "at f")]}]);
    let url = attribute("url.full", "http://cart.shop.svc:80/a");
    let found = document(&otlp_spans(&[
        otlp_span("GET", &[attribute("http.route", "/a"), attribute("http.status_code", "404")]),
        otlp_span("b", &[attribute("http.response.status_code", "502"), url]),
        otlp_span("c", &[attribute("rpc.grpc.status_code", "14")]),
        thrown,
    ]));
    let expected = ["Unknown web/ GET /a", "Error web/ b", "Error web/ c", "Error web/ pay"];
    assert_eq!(found.lines(), expected.map(|line| format!("{T} {line}")));
    assert_eq!(
        found.records[1].span,
        Some((Some(SpanId(1)), 500, Role::Client, "cart.shop.svc".into()))
    );
    assert_eq!(found.records[1].fields[0], "http.status_code=502");
    assert_eq!(found.records[3].fields, ["db.system=redis", "exception.type=Timeout"]);
    assert_eq!(found.records[3].detail, "at f");
}

#[test]
fn otlp_logs_and_metrics_share_a_file() {
    let resource = json!({"attributes": [attribute("k8s.pod.name", "cart-0")]});
    let log = json!({"timeUnixNano": "0", "observedTimeUnixNano": NANOS, "severityNumber": 17,
                     "body": {"stringValue": "lost"}});
    let logs =
        json!({"resourceLogs": [{"resource": resource, "scopeLogs": [{"logRecords": [log]}]}]});
    let sum = json!({"isMonotonic": true, "aggregationTemporality": 2,
                     "dataPoints": [{"timeUnixNano": NANOS, "asInt": "7"}]});
    let metrics = json!({"resourceMetrics": [{"resource": resource,
                         "scopeMetrics": [{"metrics": [{"name": "calls", "sum": sum}]}]}]});
    let found = file(&format!("{logs}\n{metrics}\n"));
    assert_eq!(found.lines(), [format!("{T} Error cart/cart-0 lost")]);
    let series @ Series { name, declared, points, .. } = &found.series[0];
    assert_eq!(
        (&**name, service(series), *declared, points[0].1),
        ("calls", "cart", Declared::Counter, 7.0)
    );
}

#[test]
fn a_jaeger_span_takes_its_parent_from_its_own_trace() {
    let tag = |key: &str, value: Value| json!({"key": key, "value": value});
    let span = json!({"traceID": "a", "spanID": "2", "operationName": "get", "processID": "p",
        "startTime": SECONDS * 1_000_000, "duration": 5, "tags": [tag("error", true.into())],
        "references": [{"refType": "CHILD_OF", "traceID": "b", "spanID": "9"},
                       {"refType": "CHILD_OF", "traceID": "a", "spanID": "1"}],
        "logs": [{"fields": [tag("event", "timeout".into()), tag("level", "error".into())]}]});
    let processes = json!({"p": {"serviceName": "cache", "tags": [tag("hostname", "h".into())]}});
    let found =
        document(&json!({"data": [{"traceID": "a", "spans": [span], "processes": processes}]}));
    assert_eq!(found.lines(), [format!("{T} Error cache/h get")]);
    assert_eq!(found.records[0].span, Some((Some(SpanId(1)), 5000, Role::Unknown, String::new())));
    assert_eq!(found.records[0].fields, ["error=true", "error.message=timeout"]);
}

#[test]
fn the_halves_of_a_shared_zipkin_span_become_parent_and_child() {
    let half = |kind: &str| {
        json!({"traceId": "a", "id": "2", "parentId": "1", "kind": kind, "name": "get",
               "localEndpoint": {"serviceName": kind}})
    };
    for trace in
        [json!([half("SERVER"), half("CLIENT")]), json!([[half("SERVER"), half("CLIENT")]])]
    {
        let found = document(&trace);
        let [server, client] = &found.records[..] else { panic!("{found:?}") };
        assert_eq!(server.id, Some(SpanId(2)));
        assert_ne!(client.id, server.id);
        assert_eq!(server.span.as_ref().unwrap().0, client.id);
        assert_eq!(client.span.as_ref().unwrap().0, Some(SpanId(1)));
    }
}

#[test]
fn replies_of_log_stores_give_their_records() {
    let stream = json!({"stream": {"app": "cart"}, "values": [[NANOS, "level=error msg=lost"]]});
    let source = json!({"@timestamp": T, "level": "error", "service": "cart", "message": "lost"});
    let datadog =
        json!({"timestamp": T, "status": "error", "tags": ["service:cart"], "message": "lost"});
    for reply in [
        json!({"status": "success", "data": {"resultType": "streams", "result": [stream]}}),
        json!({"took": 3, "hits": {"total": {"value": 1}, "hits": [{"_id": "x", "_source": source}]}}),
        json!({"data": [{"id": "x", "type": "log", "attributes": datadog}]}),
        json!([source]),
    ] {
        assert_eq!(document(&reply).lines(), [format!("{T} Error cart/ lost")], "{reply}");
    }
    assert_eq!(document(&json!({"data": {"result": []}})).records, []);
}

#[test]
fn a_series_is_about_the_pod_and_not_its_reporter() {
    let metric =
        json!({"__name__": "restarts_total", "service": "kube-state-metrics", "pod": "cart-0"});
    let values = json!([[SECONDS as f64 + 0.25, "1"], [SECONDS + 15, "NaN"]]);
    let found = document(&json!({"data": {"result": [{"metric": metric, "values": values}]}}));
    let series @ Series { declared, points, .. } = &found.series[0];
    assert_eq!((service(series), *declared), ("cart", Declared::Nothing));
    assert_eq!(points, &[(Nanos(SECONDS * 1_000_000_000 + 250_000_000), 1.0)]);
}

#[test]
fn a_declared_type_says_what_is_a_counter() {
    let found = file(
        "# TYPE a counter\na{job=\"x\",p=\"}\\\"\",q=\"\x1c\"} 3 1714979289000\n# TYPE b_total gauge\nb_total 1e3\n",
    );
    let [a, b] = &found.series[..] else { panic!("{found:?}") };
    assert_eq!((a.declared, service(a), &*a.labels[1].1), (Declared::Counter, "x", "}\""));
    assert_eq!(a.points, [(Nanos(SECONDS * 1_000_000_000), 3.0)]);
    assert_eq!((b.declared, b.points[0].1), (Declared::Gauge, 1000.0));
}

#[test]
fn a_pod_tells_of_its_crash_and_a_replica_set_of_its_rollout() {
    let container = json!({"name": "app", "restartCount": 4,
        "state": {"waiting": {"reason": "CrashLoopBackOff"}},
        "lastState": {"terminated": {"exitCode": 137, "reason": "OOMKilled", "finishedAt": T}}});
    let ready = json!({"type": "Ready", "status": "False", "lastTransitionTime": T});
    let pod = json!({"metadata": {"name": "cart-0"},
        "status": {"phase": "Running", "conditions": [ready], "containerStatuses": [container]}});
    let set = json!({"kind": "ReplicaSet", "metadata": {"name": "cart-5c66d57d58", "creationTimestamp": T},
        "spec": {"template": {"spec": {"containers": [{"image": "cart:2"}]}}}});
    let event = json!({"involvedObject": {"kind": "Pod", "name": "cart-0"}, "type": "Warning",
        "reason": "Unhealthy", "message": "probe failed", "lastTimestamp": null, "eventTime": T});
    let expected = [
        "Warn cart/cart-0 NotReady",
        "Error cart/cart-0 OOMKilled: container exited with code 137",
        "Error cart/cart-0 CrashLoopBackOff: container app, restart count 4",
        "Info cart/ Rollout: new ReplicaSet cart-5c66d57d58 runs cart:2",
        "Warn cart/cart-0 Unhealthy: probe failed",
    ];
    let found = document(&json!({"kind": "List", "items": [pod, set, event]}));
    assert_eq!(found.lines(), expected.map(|line| format!("{T} {line}")));
}

#[test]
fn a_table_reads_the_same_however_it_was_saved() {
    for text in [
        format!("time,level,service,message\n{T},error,cart,\"a, \"\"b\"\"\nc\"\n"),
        format!(
            "Export;;;\r\n\r\nTime;Level;Service;Message\r\n;;;\r\n{T};ERROR;cart;\"a, \"\"b\"\"\r\nc\""
        ),
        "Date\tTime\tLevel\tApp\tMsg\n2024-05-06\t07:08:09Z\terror\tcart\t\"a, \"\"b\"\"\nc\"\n"
            .into(),
    ] {
        let found = file(&text);
        assert_eq!(found.lines(), [format!("{T} Error cart/ a, \"b\"")], "{text}");
        assert_eq!(found.records[0].detail, "c");
    }
}

#[test]
fn tables_hold_spans_and_metrics_too() {
    let spans = file(&format!(
        "start_time,trace_id,span_id,parent_id,name,duration_ms\n{T},a,2,1,get,1.5\n"
    ));
    assert_eq!(
        spans.records[0].span,
        Some((Some(SpanId(1)), 1_500_000, Role::Unknown, String::new()))
    );
    let metrics = file(&format!("Time;pod;cpu\n{T};cart-0;0,5\n{T};cart-0;2\n"));
    let [series @ Series { name, points, .. }] = &metrics.series[..] else { panic!("{metrics:?}") };
    assert_eq!((&**name, service(series), points[0].1, points.len()), ("cpu", "cart", 0.5, 2));
}

#[test]
fn units_totals_and_fences_are_no_rows_but_any_other_row_is() {
    let logs = |rows: &str| file(&format!("```csv\ntime,level,msg,took\n{rows}\n```\n"));
    let found = logs(&format!("UTC,,,[ms]\n{T},INFO.,up,1\n{T},50.0,down,2\n,,ms,\nTotal,,,3"));
    let expected = [format!("{T} Info / up"), format!("{T} Error / down"), "- Unknown / ms".into()];
    assert_eq!(found.lines(), expected);
    assert_eq!((logs(",,started,").records.len(), found.problems), (1, vec![]));
}

#[test]
fn a_stray_cell_costs_a_table_of_metrics_only_that_cell() {
    let rows =
        ["1", "2", "n/a", "#DIV/0!", "3", "4", "about 5"].map(|cell| format!("{T},{cell},7\n"));
    let found = file(&format!("time,cpu,load\n,%,-\n{}", rows.concat()));
    let points: Vec<_> = found.series.iter().map(|series| series.points.len()).collect();
    assert_eq!((points, found.records.len(), found.problems[0].0), (vec![4, 7], 1, 9));
    let addresses = file(&format!("time,client,bytes\n{T},192.168.100.101,7\n"));
    assert_eq!((addresses.series.len(), addresses.records.len()), (0, 1));
}

#[test]
fn lines_of_text_are_no_structured_format() {
    for head in ["[1] up\n", "[2024-05-06] up\n", "retry 3\nretry 4\n", "", "a, b, c\n1, 2, 3\n"] {
        assert_eq!(sniff(head), None, "{head}");
    }
}

#[test]
fn json_lines_full_of_separators_are_no_table() {
    let line = json!({"time": T, "log": "time, message, a|time|b; c\ttime"});
    for above in ["", "starting\n"] {
        let line = if above.is_empty() { line.clone() } else { json!({"log": ", a, b"}) };
        assert_eq!(sniff(&format!("{above}{line}\n{line}\n")), None);
    }
}

#[test]
fn a_malformed_line_is_a_record_and_a_problem_and_the_rest_is_read() {
    let good = otlp_spans(&[otlp_span("a", &[])]);
    let found = file(&format!("{good}\n{{\"resourceSpans\": oops\n{good}\n"));
    assert_eq!(found.records.len(), 3);
    assert_eq!(found.problems, [(2, "the JSON is malformed".to_owned())]);
}

#[test]
fn a_reply_larger_than_a_chunk_is_read_item_by_item_and_so_is_the_next() {
    let hit = json!({"_source": {"time": T, "level": "info", "msg": "é".repeat(500)}});
    let reply = json!({"hits": {"hits": vec![hit; 2500]}, "tail": {"a": "]}\"", "b": [1]}});
    let found = file(&format!("{reply}\n{reply:#}"));
    assert_eq!((found.records.len(), found.problems.len()), (5000, 0));
}

#[test]
fn a_cut_off_reply_gives_what_came_before_the_cut() {
    let text =
        json!({"logs": vec![json!({"time": T, "level": "info", "msg": "m"}); 3]}).to_string();
    for (cut, records) in [(2, 3), (10, 3)] {
        let found = file(&text[..text.len() - cut]);
        assert_eq!(found.records.len(), records);
        assert_eq!(found.problems, [(1, "the JSON ends in the middle of a value".to_owned())]);
    }
}

#[test]
fn deep_nesting_is_refused() {
    let found = file(&"[".repeat(100_000));
    assert_eq!(found.records, []);
    assert!(found.problems[0].1.contains("nested more than 128"));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..Default::default() })]

    #[test]
    fn a_table_gives_back_the_cells_that_the_csv_crate_writes(
        cells in prop::collection::vec("x[a-z,;|\t\"\né ]{0,12}x", 1..6),
        separator in prop::sample::select(&b",;|\t"[..]), quoted: bool,
    ) {
        let style = if quoted { csv::QuoteStyle::Always } else { csv::QuoteStyle::Necessary };
        let mut writer = csv::WriterBuilder::new().delimiter(separator).quote_style(style).from_writer(Vec::new());
        writer.write_record(["time", "msg", "extra"]).unwrap();
        for cell in &cells {
            writer.write_record([T, "up", cell]).unwrap();
        }
        let found = file(str::from_utf8(&writer.into_inner().unwrap()).unwrap());
        let fields: Vec<_> = found.records.into_iter().flat_map(|record| record.fields).collect();
        prop_assert_eq!(fields, cells.iter().map(|cell| format!("extra={cell}")).collect::<Vec<_>>());
    }

    #[test]
    fn numbers_are_the_same_in_any_notation(
        wholes in prop::collection::vec(0..20_000_000_u64, 1..6),
        (mark, sign) in prop::sample::select(&[("", "."), (",", "."), ("'", "."), ("", ","), (".", ","), ("\u{a0}", ",")][..]),
    ) {
        let rows = wholes.iter().map(|&whole| format!("{T};{}\n", cairn_core::text::count(whole).replace(',', mark)));
        let found = file(&format!("time;load\n{T};0{sign}5\n{}", rows.collect::<String>()));
        let read: Vec<_> = found.series[0].points.iter().map(|point| point.1).collect();
        prop_assert_eq!(read, [0.5].into_iter().chain(wholes.iter().map(|&whole| whole as f64)).collect::<Vec<_>>());
    }

    #[test]
    fn a_sample_gives_back_its_labels_and_its_value(
        name in "[a-z_:][a-z0-9_:]{0,9}", value in prop::num::f64::NORMAL,
        labels in prop::collection::btree_map("[a-z][a-z0-9_]{0,5}", "[a-z\"\\\\\n{},=# é]{0,8}", 1..4),
    ) {
        let pairs: Vec<_> = labels.iter().map(|(key, value)| format!("{key}={}", json!(value))).collect();
        let found = file(&format!("{name}{{{}}} {value:e} {SECONDS}000\n", pairs.join(",")));
        let series = &found.series[0];
        prop_assert_eq!((&series.name, &series.labels), (&name, &Vec::from_iter(labels)));
        prop_assert_eq!(&series.points, &[(Nanos(SECONDS * 1_000_000_000), value)]);
    }

    #[test]
    fn damage_anywhere_never_panics_and_places_stay_true(
        which in 0..3_usize,
        edits in prop::collection::vec((0.0..1.0, "[\\]\\[{}\",:\\\\\né0]{0,2}", 0..9_usize), 1..4),
    ) {
        let mut text = match which {
            0 => format!("{0}\n{0:#}", otlp_spans(&[otlp_span("a", &[attribute("k", "é")])])),
            1 => format!("time,msg\n{T},\"a\nb\"\n{T},c\n"),
            _ => "# TYPE a counter\na{b=\"c\"} 1 2\n".to_owned(),
        };
        let format = sniff(&text).unwrap();
        for (share, insert, remove) in edits {
            let start = text.floor_char_boundary((text.len() as f64 * share) as usize);
            text.replace_range(start..text.floor_char_boundary(start + remove), &insert);
        }
        sniff(&text);
        let mut found = Found::default();
        read(&format, &mut Blocks::new(text.as_bytes()), &mut found).unwrap();
        for Seen { place, raw, .. } in found.records {
            prop_assert_eq!(&text[place.offset as usize..][..place.len as usize], raw);
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), cases: 48, ..Default::default() })]

    #[test]
    fn a_list_gives_the_same_items_wherever_the_first_mebibyte_ends(
        messages in prop::collection::vec("x[\\]\\[{}\",\\\\é日]{0,6}", 2..5), share in 0.0..1.0_f64, pretty: bool,
    ) {
        let hit = |message| json!({"_source": {"time": T, "level": "info", "msg": message}});
        let reply = json!({"hits": {"hits": messages.iter().map(hit).collect::<Value>()}, "tail": ["]}"]});
        let reply = if pretty { format!("{reply:#}") } else { reply.to_string() };
        // White space inside the first bracket moves the end of the first read to any byte of the rest.
        let padding = " ".repeat((1 << 20) - 1 - (reply.len() as f64 * share) as usize);
        let text = format!("{{{padding}{}\n{reply}", &reply[1..]);
        let mut found = Found::default();
        read(&Format::Json(Calendar::ANY), &mut Blocks::new(text.as_bytes()), &mut found).unwrap();
        let read: Vec<_> = found.records.into_iter().map(|record| record.message).collect();
        prop_assert_eq!((read, found.problems), ([messages.clone(), messages].concat(), vec![]));
    }
}
