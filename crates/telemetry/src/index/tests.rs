//! From files to the services, series and calls of an index.

use serde_json::{Value, json};

use super::*;
use crate::read::Input;
use cairn_core::entity::Entity;

const START: u64 = 1_741_096_800;

fn index(files: &[(&str, &str)]) -> Index {
    let input = |(name, text): &(&str, &str)| Input::memory(name, text.as_bytes().into());
    Index::build(files.iter().map(input).collect(), Vec::new(), None)
}

/// `service | name | values` for each series, of files that must hold nothing else.
#[track_caller]
fn series(files: &[(&str, &str)]) -> Vec<String> {
    let index = index(files);
    assert_eq!((index.records(), index.gaps()), (0, &[][..]));
    describe(&index)
}

fn describe(index: &Index) -> Vec<String> {
    let describe = |metric: &Metric| {
        let values: Vec<_> = metric.points.iter().map(|point| point.1.to_string()).collect();
        format!("{} | {} | {}", index.name(metric.service), metric.name, values.join(" "))
    };
    let mut all: Vec<_> = index.metrics().iter().map(describe).collect();
    all.sort();
    all
}

/// A table whose rows are a minute apart, with `@` for the time.
fn table(header: &str, rows: &[&str]) -> String {
    let rows = rows.iter().zip((START..).step_by(60));
    let rows = rows.map(|(row, time)| row.replace('@', &time.to_string()) + "\n");
    format!("{header}\n{}", rows.collect::<String>())
}

fn reply(metrics: &[Value]) -> String {
    let result = metrics.iter().map(|metric| json!({"metric": metric, "values": [[START, "1"]]}));
    json!({"data": {"result": result.collect::<Value>()}}).to_string()
}

fn calls(index: &Index) -> Vec<String> {
    let name = |&(a, b): &(_, _)| format!("{} > {}", index.name(a), index.name(b));
    index.declared_calls().iter().map(name).collect()
}

#[test]
fn a_wide_table_has_gaps_and_a_repeated_time_column() {
    let text = table(
        "time,web-ui_cpu,cart_cpu,time.1,cart_latency-90",
        &["@,1,,@,0.5", "@,NaN,3,@,0.25", "@,2,4,@,"],
    );
    let expected = ["cart | cpu | 3 4", "cart | latency-90 | 0.5 0.25", "web-ui | cpu | 1 2"];
    assert_eq!(series(&[("data", &text)]), expected);
    assert_eq!(series(&[("data", &text.replace(',', "\t"))]), expected);
}

#[test]
fn a_header_longer_than_the_head_of_its_file_is_read_whole() {
    let titles: Vec<_> = (0..900).map(|n| format!("{}{n}_cpu", "s".repeat(70))).collect();
    let row = format!("@{}", ",1".repeat(900));
    let index = index(&[("data", &table(&format!("time,{}", titles.join(",")), &[&row, &row]))]);
    assert_eq!((index.services().len(), index.metrics().len(), index.records()), (900, 900, 0));
}

#[test]
fn a_grafana_export_has_units_in_cells_and_its_measure_in_its_name() {
    let text = "\u{feff}sep=,\r\n\"Time\",\"{pod=\"\"cart-0\"\"}\",\"db\"\r\n\
                2025-03-04 14:00:00,512 KiB,1 KiB\r\n2025-03-04 14:01:00,1.5 MiB,undefined\r\n";
    assert_eq!(
        series(&[("Memory-data-as-joinbyfield", text)]),
        ["cart | Memory_bytes | 524288 1572864", "db | Memory_bytes | 1024"]
    );
    let text = table("Time,cart latency (ms),cart CPU", &["@,900 ms,5%", "@,1.5 s,7.5%"]);
    assert_eq!(
        series(&[("data", &text)]),
        ["cart | CPU_percent | 5 7.5", "cart | latency (ms) | 900 1500"]
    );
}

#[test]
fn cloudwatch_exports_name_their_resources() {
    let csv = "Id,m1,m2\nStatusCode,Complete,Complete\nMessages,,\n\
        Full label,AWS/EC2 InstanceId:i-1 CPUUtilization,AWS/Lambda FunctionName:pay Errors\n\
        Label,CPUUtilization,Errors\n2025/03/04 14:00:00,7,\n2025/03/04 14:05:00,8,2\n";
    let expected = ["i-1 | CPUUtilization | 7 8", "pay | Errors | 2"];
    assert_eq!(series(&[("export", csv)]), expected);
    let times = ["2025-03-04T14:05:00+00:00", "2025-03-04T14:00:00+00:00"];
    let json = json!({"Messages": [], "MetricDataResults": [
        {"Id": "m1", "Label": "i-1 CPUUtilization", "Timestamps": times, "Values": [8, 7]},
        {"Id": "m2", "Label": "pay Errors", "Timestamps": [times[0]], "Values": [2]}]});
    assert_eq!(series(&[("export", &format!("{json:#}"))]), expected);
    let partial = index(&[("export", &csv.replacen("Complete", "PartialData", 1))]);
    assert!(partial.gaps()[0].reason.contains("only in part"));
}

#[test]
fn a_text_column_that_tells_series_apart_names_their_service() {
    let text =
        table("time,component,region,cpu", &["@,cart,eu,1\n@,db,eu,5", "@,cart,eu,2\n@,db,eu,6"]);
    assert_eq!(series(&[("data", &text)]), ["cart | cpu | 1 2", "db | cpu | 5 6"]);
    let text = table("Time,Metric,Value", &["@,cart_cpu,1\n@,db_cpu,5", "@,cart_cpu,2"]);
    assert_eq!(series(&[("data", &text)]), ["cart | cpu | 1 2", "db | cpu | 5"]);
}

#[test]
fn a_text_column_that_changes_is_an_event_and_cuts_no_series() {
    let text = table("time,service,version,cpu", &["@,cart,v1,1", "@,cart,v1,2", "@,cart,v2,9"]);
    let index = index(&[("data", &text)]);
    assert_eq!(describe(&index), ["cart | cpu | 1 2 9"]);
    let [event] = index.templates() else { panic!("one event") };
    assert_eq!((event.signal, event.message.as_deref()), (Signal::Events, Some("version: v2")));
}

#[test]
fn a_table_of_requests_or_of_sentences_is_still_a_log() {
    let jobs =
        index(&[("data", &table("time,what,took", &["@,up,1", "@,job lost,2", "@,down,3"]))]);
    let lines = jobs.templates_of(Signal::Logs, None).map(|template| template.count());
    assert_eq!((lines.sum::<u64>(), jobs.metrics().len()), (3, 0));
    let text = table("time,path,status,duration_ms", &["@,/a,200,1", "@,/b,500,2", "@,/a,200,3"]);
    let index = index(&[("data", &text)]);
    assert_eq!((index.records(), index.metrics().len()), (3, 0));
}

#[test]
fn a_series_without_a_service_belongs_to_its_node_its_host_or_its_file() {
    let text = reply(&[
        json!({"__name__": "node_load1", "job": "node", "instance": "worker-1:9100"}),
        json!({"__name__": "nodejs_heap_bytes", "job": "cart", "instance": "10.0.0.1:80"}),
        json!({"__name__": "pg_up", "instance": "db-1:9187"}),
        json!({"__name__": "go_goroutines"}),
        json!({"pod": "web-0"}),
    ]);
    let index = index(&[("scrape", &text)]);
    let expected = [
        "cart | nodejs_heap_bytes | 1",
        "db-1 | pg_up | 1",
        "scrape | go_goroutines | 1",
        "web | scrape | 1",
        "worker-1 | node_load1 | 1",
    ];
    assert_eq!(describe(&index), expected);
    let node = index.service("worker-1").unwrap();
    assert_eq!(index.entity(node), &Entity::object("Node", None, "worker-1"));
}

#[test]
fn a_list_of_calls_is_a_graph_and_no_log() {
    for text in [
        "caller,callee\nweb,cart\ncart,db\n",
        "Calls\r\n\r\nSource;Target;Count\r\nweb;cart;7\r\ncart;db;9\r\n",
        "to_service\tfrom_service\ncart\tweb\ndb\tcart",
        r#"{"data":[{"parent":"web","child":"cart"},{"parent":"cart","child":"db"}]}"#,
    ] {
        let index = index(&[("calls", text)]);
        assert_eq!(
            (calls(&index), index.records()),
            (vec!["web > cart".into(), "cart > db".into()], 0)
        );
    }
    let mail = index(&[("mail", &table("time,from,to", &["@,ann,bob"]))]);
    assert_eq!((calls(&mail).len(), mail.records()), (0, 1));
}

#[test]
fn the_labels_of_a_service_graph_declare_calls_and_measure_the_callee() {
    let text = reply(&[
        json!({"__name__": "failed", "client": "web", "server": "cart", "job": "tempo"}),
        json!({"__name__": "sent", "source_workload": "cart", "destination_workload": "db", "app": "cart"}),
        json!({"__name__": "trips", "from": "open", "to": "closed", "app": "web"}),
    ]);
    let index = index(&[("graph", &text)]);
    assert_eq!(calls(&index), ["web > cart", "cart > db"]);
    assert_eq!(describe(&index), ["cart | failed | 1", "db | sent | 1", "web | trips | 1"]);
}

fn spans(resource: &[(&str, &str)], attributes: &[(&str, &str)]) -> String {
    let list = |pairs: &[(&str, &str)]| -> Value {
        pairs
            .iter()
            .map(|(key, value)| json!({"key": key, "value": {"stringValue": value}}))
            .collect()
    };
    let span = json!({"traceId": "0a", "spanId": "01", "name": "get", "kind": 3,
                      "startTimeUnixNano": START * 1_000_000_000, "attributes": list(attributes)});
    let resource = json!({"attributes": list(resource)});
    json!({"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": [span]}]}]})
        .to_string()
}

#[test]
fn one_name_in_two_namespaces_is_two_services_in_every_signal() {
    let files = ["prod", "test"].map(|namespace| {
        let pod = json!({"pod_name": "cart-0", "namespace_name": namespace});
        let about = json!({"kind": "Pod", "name": "cart-0", "namespace": namespace});
        [
            json!({"time": START, "log": "up\n", "kubernetes": pod}).to_string(),
            spans(&[("service.name", "cart"), ("k8s.namespace.name", namespace)], &[]),
            reply(&[json!({"__name__": "cpu", "pod": "cart-0", "namespace": namespace})]),
            json!({"involvedObject": about, "reason": "Killing", "eventTime": START}).to_string(),
        ]
    });
    let index = index(&files.iter().flatten().map(|text| ("all", &**text)).collect::<Vec<_>>());
    assert_eq!(index.services().len(), 2);
    for namespace in ["prod", "test"] {
        let cart = index.service(&format!("{namespace}/cart")).unwrap();
        assert_eq!(index.entity(cart), &Entity::workload(Some(namespace), "cart"));
        for signal in [Signal::Logs, Signal::Traces, Signal::Metrics, Signal::Events] {
            assert!(index.has(cart, signal), "{namespace} {signal}");
        }
    }
}

#[test]
fn a_name_in_one_namespace_stays_bare_and_takes_the_records_without_one() {
    let index = index(&[
        ("cart", "2025-03-04T14:00:00Z INFO up\n"),
        ("spans", &spans(&[("service.name", "cart"), ("service.namespace", "retail")], &[])),
        ("metrics", &reply(&[json!({"__name__": "cpu", "pod": "cart-0", "namespace": "prod"})])),
    ]);
    let [cart] = index.services().collect::<Vec<_>>()[..] else { panic!("one service") };
    assert_eq!(
        (index.name(cart), index.entity(cart)),
        ("cart", &Entity::workload(Some("prod"), "cart"))
    );
}

#[test]
fn an_address_resolves_in_the_namespace_that_it_names_or_else_in_the_callers() {
    let carts =
        ["prod", "test"].map(|ns| json!({"__name__": "cpu", "app": "cart", "namespace": ns}));
    for (address, expected) in [("cart", "test/cart"), ("cart.prod.svc.cluster.local", "prod/cart")]
    {
        let web = [("service.name", "web"), ("k8s.namespace.name", "test")];
        let spans = spans(&web, &[("server.address", address)]);
        let index = index(&[("spans", &spans), ("metrics", &reply(&carts))]);
        assert_eq!(index.name(index.templates()[0].edges[0].1), expected);
    }
}
