//! Levels, times and messages under the names and in the forms that loggers give them.

use serde_json::json;

use super::*;
use crate::index::Index;

const T: &str = "2025-03-04T14:00:01.5Z";
const SECONDS: i64 = 1_741_096_801;

#[test]
fn an_error_is_known_under_any_name_and_on_any_scale() {
    for level in [
        json!({"s": "E"}),
        json!({"level": 50}),
        json!({"level": 3}),
        json!({"level": 400}),
        json!({"level": 40, "levelname": "ERROR"}),
        json!({"levelno": 40}),
        json!({"level_value": 40_000}),
        json!({"severity": 500}),
        json!({"SeverityNumber": 17}),
        json!({"severity_number": "<SeverityNumber.ERROR: 17>"}),
        json!({"pri": 131}),
        json!({"log": {"syslog": {"severity": {"code": 3}}}}),
        json!({"meta": {"level": "error"}}),
        json!({"type": "error"}),
        json!({"level": "ＥＲＲＯＲ"}),
    ] {
        let mut entry = json!({"time": T, "msg": "jammed"});
        entry.as_object_mut().unwrap().extend(level.as_object().unwrap().clone());
        assert_eq!(lines(&entry.to_string()), ["T:01.5Z Error - jammed"], "{level}");
    }
    let unrelated = json!({"time": T, "msg": "scored", "s": 3, "risk_level": "critical"});
    assert_eq!(lines(&unrelated.to_string()), ["T:01.5Z Unknown - scored"]);
    assert_eq!(lines(&json!({"@t": T, "@mt": "paid"}).to_string()), ["T:01.5Z Info - paid"]);
}

#[test]
fn a_time_is_known_under_any_name_and_in_any_unit() {
    for mut entry in [
        json!({"t": {"$date": T}}),
        json!({"t": {"$date": {"$numberLong": "1741096801500"}}}),
        json!({"instant": {"epochSecond": SECONDS, "nanoOfSecond": 500_000_000}}),
        json!({"timestamp": {"seconds": SECONDS, "nanos": 500_000_000}}),
        json!({"timestamp": "\"1741096801500000000\""}),
        json!({"timestamp": "1741096801500000"}),
        json!({"@timestamp": "1741096801500.0"}),
        json!({"created": 1_741_096_801.5, "elapsed_time": 12}),
        json!({"expires_at": "2030-01-01T00:00:00Z", "logged_at": T}),
    ] {
        entry["body"] = json!({"text": "paid"});
        assert_eq!(lines(&entry.to_string()), ["T:01.5Z Unknown - paid"], "{entry}");
    }
}

#[test]
fn a_header_never_takes_the_first_word_of_the_message() {
    for header in [
        "] ERROR:app:",
        "] ERROR:",
        "]:ERROR:app:",
        "] app ERROR. ",
        "] ＥＲＲＯＲ ",
        "] [error] 71#71: ",
        " ERR] ",
        " ERROR app::db] ",
        "] [E] ",
    ] {
        let line = format!("[{T}{header}Payment declined for order 7");
        assert_eq!(lines(&line), ["T:01.5Z Error - Payment declined for order 7"], "{line}");
    }
    assert_eq!(lines(&format!("{T},ERROR,Payment declined")), ["T:01.5Z Error - Payment declined"]);
    assert_eq!(
        lines(&format!("{T} ERROR app:Payment declined")),
        ["T:01.5Z Error - app:Payment declined"]
    );
}

#[test]
fn a_level_is_found_behind_syslog_and_as_a_number_in_logfmt() {
    for rest in [
        "node kubelet[1]: E0304 14:00:01.500000 1 a.go:3] jammed",
        "node kubelet[1]: [ERROR] jammed",
        "level=50 app=kubelet msg=jammed",
    ] {
        assert_eq!(lines(&format!("{T} {rest}")), ["T:01.5Z Error kubelet jammed"]);
    }
}

#[test]
fn the_console_exporters_of_opentelemetry_give_spans_and_calls() {
    let end = "2025-03-04T14:00:02Z";
    let python = json!({"name": "ring up", "context": {"trace_id": "0x5a01", "span_id": "0xa1"},
        "kind": "SpanKind.SERVER", "parent_id": null, "start_time": T, "end_time": end,
        "status": {"status_code": "UNSET"}, "resource": {"attributes": {"service.name": "till"}}});
    let go = json!({"Name": "post", "SpanContext": {"TraceID": "5a01", "SpanID": "b2"},
        "Parent": {"SpanID": "a1"}, "SpanKind": 2, "StartTime": T, "EndTime": end, "Status": {"Code": "Error"},
        "Resource": [{"Key": "service.name", "Value": {"Type": "STRING", "Value": "ledger"}}]});
    let text = format!("{python:#}\n{go:#}\n");
    assert_eq!(lines(&text), ["T:01.5Z Unknown till ring up", "T:01.5Z Error ledger post"]);
    let index =
        Index::build(vec![Input::memory("spans", text.as_bytes().into())], Vec::new(), None);
    let root = index.traces().next().unwrap().top().next().unwrap();
    let callee = root.children().next().unwrap();
    assert_eq!((index.name(callee.service()), callee.millis()), ("ledger", 500.0));
}

#[test]
fn a_repeating_kubernetes_event_is_dated_at_its_last_occurrence() {
    let first = "2025-03-01T00:00:00Z";
    for mut event in [
        json!({"firstTimestamp": first, "lastTimestamp": T, "count": 9}),
        json!({"eventTime": first, "lastTimestamp": first, "count": 1, "series": {"count": 9, "lastObservedTime": T}}),
        json!({"deprecatedFirstTimestamp": first, "deprecatedLastTimestamp": T, "deprecatedCount": 9}),
    ] {
        (event["regarding"], event["reason"]) =
            (json!({"kind": "Pod", "name": "till-0"}), json!("BackOff"));
        let text = event.to_string();
        assert_eq!(lines(&text), ["T:01.5Z Info till BackOff"]);
        let index =
            Index::build(vec![Input::memory("events", text.as_bytes().into())], Vec::new(), None);
        let entries: Vec<_> = index.entries(index.templates()[0].id).collect();
        let summary = index.read(&entries).remove(0).unwrap().summary();
        assert_eq!(summary, format!("BackOff count=9 since={first}"));
    }
}

#[test]
fn spans_that_are_printed_among_log_lines_are_spans() {
    let dotnet = "Activity.TraceId:     5a01\nActivity.SpanId:      a1\nActivity.DisplayName: ring up\n\
        Activity.Kind:        Server\nActivity.StartTime:   2025-03-04T14:00:01.5000000Z\n\
        Activity.Duration:    00:00:00.8000000\nActivity.Tags:\n    http.response.status_code: 503\n\
        Resource associated with Activity:\n    service.name: till\n";
    let node = "{\n  resource: { attributes: { 'service.name': 'ledger' } },\n  traceId: '5a01',\n  \
        parentId: 'a1',\n  name: 'post',\n  id: 'b2',\n  kind: 1,\n  timestamp: 1741096801500000,\n  \
        duration: 250000,\n  status: { code: 2, message: 'locked' },\n  events: []\n}\n";
    let python = json!({"name": "save", "context": {"trace_id": "0x5a01", "span_id": "0xc3"}, "parent_id": "0xb2",
        "start_time": T, "end_time": "2025-03-04T14:00:01.6Z", "resource": {"attributes": {"service.name": "db"}}});
    let log =
        format!("LogRecord.Timestamp: {T}\nLogRecord.Severity:  Warn\nLogRecord.Body:      slow\n");
    let text = format!("{node}{dotnet}\n{python:#}\n{log}");
    let expected = ["Error ledger post", "Error till ring up", "Unknown db save", "Warn - slow"];
    assert_eq!(lines(&text), expected.map(|record| format!("T:01.5Z {record}")));
    let prefixed: String =
        text.lines().map(|line| format!("2025-03-04T14:00:09.000000000Z {line}\n")).collect();
    for text in [text, prefixed] {
        let index =
            Index::build(vec![Input::memory("out", text.as_bytes().into())], Vec::new(), None);
        let root = index.traces().next().unwrap().top().next();
        let chain = std::iter::successors(root, |span| span.children().next());
        let spans: Vec<_> =
            chain.map(|span| (span.time().unwrap().to_string(), span.millis())).collect();
        assert_eq!(spans, [800.0, 250.0, 100.0].map(|millis| (T.to_owned(), millis)));
    }
}
