use serde_json::json;

use super::*;
use cairn_core::facts::Signal;
use cairn_telemetry::read::Input;

fn database(files: &[(&str, String)]) -> Database {
    let inputs = files.iter().map(|(name, text)| Input::memory(name, text.as_bytes().into()));
    let index = Index::build(inputs.collect(), Vec::new(), None).into();
    Database { index, cluster: Arc::default(), masker: Masker::default() }
}

/// A request a second: `web` logs it and calls `db`, which fails every tenth.
fn shop(requests: usize) -> Database {
    let (mut logs, mut spans) = (String::new(), Vec::new());
    for n in 0..requests {
        let (trace, fails) = (format!("{:032x}", (1_u128 << 100) + n as u128), n % 10 == 9);
        let line = json!({
            "time": format!("2025-03-04T{}:{:02}:{:02}.500Z", 14 + n / 3600, n / 60 % 60, n % 60),
            "level": if fails { "error" } else { "info" },
            "msg": if fails { format!("order {n} was refused") } else { format!("stored order {n}") },
            "service": "web",
            "trace_id": trace,
            "http": {"status": if fails { 503 } else { 200 }},
        });
        logs += &format!("{line}\n");
        let span = |id: &str, service: &str| {
            json!({"traceId": trace, "id": id, "name": "store", "duration": (n % 100 + 1) * 1_000,
                "timestamp": (1_741_096_800 + n) * 1_000_000, "localEndpoint": {"serviceName": service}})
        };
        let mut inner = span("00000000000000b2", "db");
        inner["parentId"] = json!("00000000000000a1");
        if fails {
            inner["tags"] = json!({"error": "true"});
        }
        spans.extend([span("00000000000000a1", "web"), inner]);
    }
    database(&[("web.log", logs), ("spans.json", json!(spans).to_string())])
}

#[track_caller]
fn rows(database: &Database, sql: &str) -> Vec<String> {
    let line = |row: Vec<Cell>| row.into_iter().map(|cell| cell.text).collect::<Vec<_>>().join("|");
    database.query(sql, TIME_LIMIT).unwrap().rows.into_iter().map(line).collect()
}

#[test]
fn records_are_counted_grouped_and_taken_apart() {
    let shop = shop(100);
    for (sql, expected) in [
        ("select level, count(*) from logs group by 1", &["INFO|90", "ERROR|10"][..]),
        (
            "select count(*) from logs where level in ('error', 'ERROR') and service = 'web'",
            &["10"],
        ),
        ("select count(*) from logs where json_extract(fields, '$.http.status') > 500", &["10"]),
        (r#"select count(*) from logs where fields ->> '$."http.status"' = 200"#, &["90"]),
        ("select distinct key from logs, json_each(fields)", &["http.status"]),
        (
            "select regexp_extract(message, '(\\d+) was') from logs where message regexp '^o' limit 1",
            &["9"],
        ),
        (
            "select message from logs order by time desc limit 2",
            &["order 99 was refused", "stored order 98"],
        ),
        (
            "select strftime('%H:%M', time), count(*) from logs group by 1",
            &["14:00|60", "14:01|40"],
        ),
        ("select caller, count(*) from spans where status = 'error' group by 1", &["web|10"]),
        (
            "select median(duration_ms), percentile(duration_ms, 99) from spans where service = 'db'",
            &["50.5|99.01"],
        ),
        ("select count(*) from logs where level = 'error' or time < '14:00:20'", &["28"]),
    ] {
        assert_eq!(rows(&shop, sql), expected, "{sql}");
    }
}

#[test]
fn a_time_compares_as_an_instant_however_it_is_written() {
    let shop = shop(100);
    let count = |time| format!("select count(*) from logs where time >= {time}");
    for time in [
        "'2025-03-04T14:01:00Z'",
        "'2025-03-04 14:01'",
        "'2025-03-04T16:01:00+02:00'",
        "'14:01'",
        "'14:01:00.500'",
        "datetime('2025-03-04T14:06:00Z', '-5 minutes')",
    ] {
        assert_eq!(rows(&shop, &count(time)), ["40"], "{time}");
    }
    let error = shop.query(&count("1741096800"), TIME_LIMIT).unwrap_err().to_string();
    assert!(error.contains("compare time with text"), "{error}");
}

#[test]
fn a_narrowed_scan_gives_what_a_whole_one_does_and_no_join_is_quadratic() {
    let shop = shop(6_000);
    for (narrowed, whole) in [
        ("message like '%99 WAS ref_sed'", "message || '' like '%99 WAS ref_sed'"),
        ("template_id = 't1'", "template_id || '' = 't1'"),
        (
            "time between '14:10' and '14:20:00.500'",
            "time || '' between '2025-03-04T14:10' and '2025-03-04T14:20:01'",
        ),
    ] {
        let count =
            |condition| rows(&shop, &format!("select count(*) from logs where {condition}"));
        assert_eq!(count(narrowed), count(whole), "{narrowed}");
    }
    for (join, expected) in [
        ("logs a join spans b using (trace_id) where b.status = 'error'", "600"),
        ("spans a join spans b on a.parent = b.pointer", "6000"),
        ("logs a join logs b on a.message = b.message", "6000"),
        ("logs a where exists (select 1 from logs b where b.time = a.time)", "6000"),
    ] {
        assert_eq!(rows(&shop, &format!("select count(*) from {join}")), [expected], "{join}");
    }
}

#[test]
fn nothing_but_a_select_runs() {
    let (shop, file) =
        (shop(1), std::env::temp_dir().join(format!("cairn-{}.db", std::process::id())));
    for sql in [
        "delete from logs",
        "insert into logs(message) values ('x')",
        "update logs set message = 'x'",
        "create table t(a)",
        "create temp table t as select 1",
        "create virtual table t using fts5(a)",
        "attach 'FILE' as other",
        "vacuum into 'FILE'",
        "pragma temp_store = FILE",
        "pragma hard_heap_limit = 0",
        "select * from pragma_database_list",
        "select load_extension('FILE')",
        "select fts3_tokenizer('simple')",
        "select readfile('FILE')",
        "select writefile('FILE', 'x')",
        "select 1; attach 'FILE' as other",
        "begin",
        "",
    ] {
        let answer =
            shop.query(&sql.replace("'FILE'", &format!("'{}'", file.display())), TIME_LIMIT);
        assert!(matches!(answer, Err(Error::NotASelect(_) | Error::Invalid { .. })), "{sql}");
    }
    assert!(!file.exists());
}

#[test]
fn a_query_without_an_end_is_stopped() {
    let limit = Duration::from_millis(100);
    for sql in [
        "with recursive n(i) as (select 1 union all select i + 1 from n) select count(*) from n",
        "select count(*) from logs a, logs b, logs c, logs d, logs e, logs f",
    ] {
        assert_eq!(shop(100).query(sql, limit).unwrap_err(), Error::TimedOut(limit));
    }
}

#[test]
fn a_bad_query_gets_the_engine_s_message_and_the_columns() {
    let error = |sql| shop(1).query(sql, TIME_LIMIT).unwrap_err().to_string();
    let unknown = error("select latency from spans");
    assert!(unknown.starts_with("no such column: latency. Columns: spans(time,"), "{unknown}");
    assert!(unknown.contains("self_ms") && !unknown.contains("logs("), "{unknown}");
    assert!(error("select * from traces").contains("no such table: traces. Tables: logs("));
}

#[test]
fn text_that_the_query_wrote_is_told_from_what_it_read() {
    let shop = shop(20);
    let authored = |sql| {
        let row = shop.query(sql, TIME_LIMIT).unwrap().rows.remove(0);
        row.iter().map(|cell| cell.is_authored).collect::<Vec<_>>()
    };
    assert_eq!(authored("select 'made up', 6 * 7"), [true, true]);
    let written = "select 'disk' || ' full', char(79, 79, 77), replace(message, 'stored', 'lost'), 412 from logs";
    assert_eq!(authored(written), [true; 4]);
    let read = "select service, substr(message, 3), min(time), count(*) from logs limit 20";
    assert_eq!(authored(read), [false; 4]);
}

#[test]
fn a_query_that_names_a_service_has_looked_at_it() {
    let looked = |sql| shop(20).query(sql, TIME_LIMIT).unwrap().coverage.looked;
    let look =
        |service: Option<&str>| Examined { signal: Signal::Logs, service: service.map(Into::into) };
    assert_eq!(looked("select count(*) from logs where service = 'web'"), [look(Some("web"))]);
    assert_eq!(looked("select count(*) from logs"), [look(None)]);
    assert_eq!(looked("select count(*) from logs where service = 'db'"), []);
}

#[test]
fn a_trace_id_matches_as_its_source_spelled_it() {
    let ids = ["3ba55609-c3cd-e496-49cd-77d1f9dcd936", "9270756141854228302", "req-1"];
    let line =
        |id| format!("{}\n", json!({"time": "2025-03-04T14:00:00Z", "msg": "hi", "trace_id": id}));
    let logs = database(&[("web.log", ids.map(line).concat())]);
    for id in ids {
        assert_eq!(
            rows(&logs, &format!("SELECT count(*) FROM logs WHERE trace_id = '{id}'")),
            ["1"]
        );
    }
}

#[test]
fn a_search_for_masked_personal_data_is_refused_and_does_not_count_zero() {
    let mut logs =
        database(&[("web.log", "2025-03-04T14:00:00Z INFO to ann@example.com\n".into())]);
    let sql = "SELECT count(*) FROM logs WHERE message LIKE '%ann@example.com%'";
    assert_eq!(rows(&logs, sql), ["1"]);
    logs.masker.personal = true;
    assert!(matches!(logs.query(sql, TIME_LIMIT), Err(Error::NamesMaskedValue)));
}

#[test]
fn levels_compare_by_severity_and_a_misspelt_column_is_no_string() {
    let shop = shop(100);
    assert_eq!(rows(&shop, "SELECT count(*) FROM logs WHERE level >= 'warning'"), ["10"]);
    assert_eq!(rows(&shop, "SELECT count(*) FROM logs WHERE level < 'error'"), ["90"]);
    assert!(shop.query(r#"SELECT "mesage" FROM logs"#, TIME_LIMIT).is_err());
}
