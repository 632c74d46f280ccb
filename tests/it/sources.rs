//! Live sources, against local servers that follow the documented APIs. See `backends` for the
//! real ones.

use std::time::{Duration, Instant};

use axum::response::IntoResponse;
use serde_json::{Value, json};

use crate::support::Sandbox;
use crate::support::backend::*;
use crate::support::server::{Reply, Server};

fn tool(sandbox: &Sandbox, name: &str, arguments: &str) -> String {
    sandbox.stdout(&["tool", name, arguments, "--at", AT])
}

/// One line a second, from ten minutes before the trouble on.
fn routine(count: i64) -> Vec<Line> {
    (0..count).map(|n| ((n - 600) * SECOND, "cart", format!("INFO served order {n}"))).collect()
}

#[test]
fn a_fatal_line_after_the_first_page_is_found_and_labels_are_shown_once() {
    let mut lines = routine(350);
    lines.push((SECOND, "cart", "FATAL the ledger is corrupt".into()));
    let loki = Backend::start(loki(lines, 100));
    let view = tool(&configured("loki", &loki.url, ""), "log_patterns", "{}");
    assert_has(&view, &["all 351 records", "the ledger is corrupt"]);
    assert!(view.matches("north-by-northwest").count() <= 1, "{view}");
}

#[test]
fn records_of_one_instant_at_the_edge_of_a_page_come_once_each() {
    let mut lines = routine(70);
    lines.extend((0..90).map(|n| (0, ["cart", "web"][n % 2], format!("INFO flushed shard {n}"))));
    lines.push((1, "cart", "INFO done".into()));
    let loki = Backend::start(loki(lines, 100));
    let overview = tool(&configured("loki", &loki.url, ""), "overview", "{}");
    assert_has(&overview, &["all 161 records"]);
    assert!(!overview.contains("Gap: loki"), "{overview}");
}

/// Limit: Loki lines of one nanosecond
#[test]
fn more_records_of_one_instant_than_a_page_holds_are_a_gap() {
    let mut lines: Vec<Line> = (0..130).map(|n| (0, "cart", format!("INFO flushed {n}"))).collect();
    lines.push((SECOND, "cart", "INFO done".into()));
    let loki = Backend::start(loki(lines, 100));
    assert_has(
        &tool(&configured("loki", &loki.url, ""), "overview", "{}"),
        &["gave 101 of the 131 records"],
    );
}

/// Limit: Records of one fetch
#[test]
fn past_the_cap_errors_and_rare_lines_come_first_and_loki_counts_the_rest() {
    let mut lines: Vec<Line> = (0..6000)
        .map(|n| ((n - 3000) * SECOND / 5, "cart", format!("INFO served order {n}")))
        .collect();
    lines.extend(
        (0..28).map(|n| (500 * SECOND + n, "cart", format!("ERROR no stock for item {n}"))),
    );
    lines.push((590 * SECOND + 7, "cart", "INFO switched to the standby database".into()));
    let loki = Backend::start(loki(lines, 5000));
    let sandbox = configured("loki", &loki.url, "max_records = 300");
    assert_has(&tool(&sandbox, "overview", "{}"), &["of 6k records", "6,029 logs (28 errors)"]);
    let view = tool(&sandbox, "log_patterns", "{}");
    assert_has(&view, &["×28", "standby database"]);
    assert!(!view.contains("log_patterns: all"), "{view}");
    assert_has(&tool(&sandbox, "metrics", r#"{"query": "log_lines"}"#), &["log_lines", "75"]);
}

#[test]
fn pages_follow_the_length_of_the_lines() {
    let lines = |bytes: usize, count: i64, gap: i64| {
        (0..count).map(|n| (n * gap, "cart", format!("INFO {}", "x".repeat(bytes)))).collect()
    };
    let wide = Backend::start(loki(lines(5_000, 900, 1), 5000));
    assert_has(&tool(&configured("loki", &wide.url, ""), "overview", "{}"), &["all 900 records"]);
    let crowded = Backend::start(loki(lines(1, 1_500, 0), 5000));
    let overview = tool(&configured("loki", &crowded.url, ""), "overview", "{}");
    assert!(
        overview.contains("all 1,500 records") && !overview.contains("Gap: loki"),
        "{overview}"
    );
}

#[test]
fn loki_is_asked_by_its_widest_label() {
    let labelled = Backend::start(|_| ok(json!({"status": "success", "data": ["app", "job"]})));
    tool(&configured("loki", &labelled.url, ""), "overview", "{}");
    assert_has(&labelled.asked()[1].query["query"], &[r#"{job=~".+"}"#]);
}

#[test]
fn a_native_histogram_gives_its_count_and_its_sum_and_a_partial_reply_is_a_gap() {
    let server = Backend::start(|asked| {
        if asked.path.ends_with("/values") {
            return ok(json!({"status": "success", "data": ["wait_seconds"]}));
        }
        let sample = |n: i64| json!([AT_SECONDS + n * 15, {"count": n.to_string(), "sum": "2.5"}]);
        let series = json!({"metric": {"__name__": "wait_seconds", "job": "cart"},
                            "histograms": (0..9).map(sample).collect::<Value>()});
        ok(json!({"isPartial": true, "data": {"result": [series]}}))
    });
    let sandbox = configured("prometheus", &server.url, "");
    assert_has(
        &tool(&sandbox, "metrics", r#"{"query": "wait"}"#),
        &["wait_seconds_count", "wait_seconds_sum"],
    );
    let asked = server.asked().into_iter().filter_map(|asked| asked.query.get("query").cloned());
    assert_has(
        &asked.collect::<String>(),
        &["histogram_quantile(0.95, sum by (", ") / histogram_count("],
    );
    assert_has(&tool(&sandbox, "overview", "{}"), &["did not answer"]);
}

#[test]
fn elasticsearch_is_searched_through_grafana_which_lets_only_a_get_through() {
    let grafana = Backend::start(|asked| {
        if asked.method != "GET" {
            return refuse(403, "posts not allowed on proxied Elasticsearch datasource");
        }
        let hit = json!({"_source": {"@timestamp": AT, "message": "no stock"}});
        ok(
            json!({"fields": {"@timestamp": {"date": {}}}, "hits": {"total": {"value": 1}, "hits": [hit]}}),
        )
    });
    let sandbox = configured("elasticsearch", &grafana.url, "grafana_uid = 'es'\nindex = 'logs'");
    assert_has(&tool(&sandbox, "records", "{}"), &["no stock"]);
}

#[test]
fn a_busy_server_is_asked_again_when_it_says() {
    let (mut answer, mut refused_at) = (loki(routine(5), 5000), None);
    let loki = Backend::start(move |asked| match refused_at {
        Some(at) if Instant::now() >= at + Duration::from_secs(1) => answer(asked),
        Some(_) => refuse(400, "asked again too soon"),
        None => {
            refused_at = Some(Instant::now());
            ([("Retry-After", "1")], refuse(429, "slow down")).into_response()
        }
    });
    assert_has(&tool(&configured("loki", &loki.url, ""), "overview", "{}"), &["all 5 records"]);
}

/// Limit: One fetch from one source
#[test]
fn a_source_that_fails_hangs_or_is_empty_is_a_gap_in_the_verdict() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let broken = Backend::start(|_| refuse(500, "too many open files"));
    let empty = Backend::start(loki(Vec::new(), 5000));
    let more = format!(
        "[sources.slow]\ntype = 'tempo'\nurl = 'http://{}'\ntimeout_seconds = 1\n[sources.bare]\ntype = 'loki'\nurl = '{}'",
        silent.local_addr().unwrap(),
        empty.url
    );
    let run =
        configured("prometheus", &broken.url, &more).json(&["run", "why?", "--at", AT, "--json"]);
    assert_eq!(run["verdict"]["confidence"], "undetermined");
    assert_has(
        &run["verdict"]["gaps"].to_string(),
        &["too many open files", "timed out after 1 s", "has nothing in"],
    );
}

#[test]
fn a_source_that_failed_is_asked_again_on_a_repeated_call_and_on_resume() {
    for repeats in [true, false] {
        let (mut answer, mut is_up) = (loki(routine(5), 5000), false);
        let loki = Backend::start(move |asked| {
            if std::mem::replace(&mut is_up, true) {
                answer(asked)
            } else {
                refuse(500, "starting")
            }
        });
        let sandbox = configured("loki", &loki.url, "");
        let look = || Reply::call("overview", json!({}));
        let between = (!repeats).then(|| Reply::text("Blind."));
        let model = Server::replying(
            [look()].into_iter().chain(between).chain([look(), Reply::text("Seen.")]),
        );
        let run = sandbox.json(&model.run_args(&["--at", AT, "--no-plan"]));
        if !repeats {
            let id = run["session"].as_str().unwrap();
            sandbox.stdout(&["resume", id, "and now?", "--json", "--base-url", &model.url()]);
        }
        let last = model.requests().pop().unwrap();
        let [first, second] = last.results()[..] else { panic!("{:?}", last.results()) };
        assert!(first.contains("HTTP 500"), "{first}");
        assert!(second.contains("all 5 records") && !second.contains("HTTP 500"), "{second}");
    }
}

#[test]
fn the_checklist_and_repeated_calls_follow_a_source_that_recovers() {
    let (mut answer, mut is_up) = (loki(vec![(0, "cart", "ERROR down".into())], 5000), false);
    let loki = Backend::start(move |asked| match std::mem::replace(&mut is_up, true) {
        true => answer(asked),
        false => refuse(500, "starting"),
    });
    let look = || Reply::call("overview", json!({}));
    let note = Reply::call("note", json!({"text": "cart is down", "results": ["r2"]}));
    let model = Server::replying([look(), look(), look(), note]);
    let args = model.run_args(&["--at", AT, "--max-steps", "4"]);
    let run = configured("loki", &loki.url, "").json(&args);
    assert_eq!(run["checklist"][2]["detail"], "call log_patterns(service=cart)");
    assert_eq!(run["repeats"], 1);
    let (checklist, gaps) = (run["checklist"].to_string(), run["verdict"]["gaps"].to_string());
    assert!(
        !checklist.contains("loki") && !gaps.contains("loki") && !gaps.contains("logs: none"),
        "{checklist}\n{gaps}"
    );
}

#[test]
fn a_verdict_that_quotes_the_gap_of_a_recovered_source_loses_it() {
    let (mut answer, mut is_up) = (loki(routine(5), 5000), false);
    let loki = Backend::start(move |asked| match std::mem::replace(&mut is_up, true) {
        true => answer(asked),
        false => refuse(500, "starting"),
    });
    let look = || Reply::call("overview", json!({}));
    let gaps = ["loki: HTTP 500 Internal Server Error: starting", "no access to the database"];
    let verdict = json!({"symptom": "s", "cause": "c", "confidence": "undetermined", "gaps": gaps});
    let model = Server::replying([look(), look(), Reply::call("conclude", verdict)]);
    let run = configured("loki", &loki.url, "").json(&model.run_args(&["--at", AT]));
    let gaps = run["verdict"]["gaps"].to_string();
    assert!(gaps.contains("the database") && !gaps.contains("loki"), "{gaps}");
}

#[test]
fn a_query_that_succeeds_the_second_time_leaves_no_gap() {
    let mut is_up = false;
    let server = Backend::start(move |asked| match asked.query.get("query") {
        None => ok(json!({"status": "success", "data": []})),
        Some(_) if !std::mem::replace(&mut is_up, true) => refuse(500, "starting"),
        Some(_) => ok(
            json!({"data": {"result": [{"metric": {"job": "cart"}, "values": [[AT_SECONDS, "1"]]}]}}),
        ),
    });
    let query = || Reply::call("metrics", json!({"query": "sum(up)"}));
    let model = Server::replying([
        query(),
        query(),
        Reply::call("overview", json!({})),
        Reply::text("Seen."),
    ]);
    configured("prometheus", &server.url, "").json(&model.run_args(&["--at", AT, "--no-plan"]));
    let last = model.requests().pop().unwrap();
    let overview = last.last_result();
    assert!(overview.contains("1 series") && !overview.contains("HTTP 500"), "{overview}");
}

#[test]
fn elasticsearchs_opentelemetry_mapping_gives_the_message_the_level_and_the_service() {
    let server = Backend::start(|asked| {
        let mapping = json!({"@timestamp": {"date_nanos": {}}, "body.text": {"match_only_text": {}},
                             "resource.attributes.service.name": {"keyword": {}}});
        let mut fields = mapping.as_object().unwrap().clone();
        fields.retain(|name, _| {
            asked.query.get("fields").is_some_and(|asked| asked.split(',').any(|one| one == name))
        });
        let hit = json!({"_source": {"@timestamp": format!("{AT_SECONDS}123.456"), "severity_text": "ERROR",
            "body": {"text": "no stock"}, "resource": {"attributes": {"service.name": "cart"}}}});
        ok(json!({"fields": fields, "hits": {"total": {"value": 1}, "hits": [hit]}}))
    });
    let sandbox = configured("elasticsearch", &server.url, "index = 'logs'\nservices = ['cart']");
    let view = tool(&sandbox, "records", r#"{"service": "cart", "level": "error"}"#);
    assert_has(&view, &["07:00:00.123", "no stock"]);
    assert!(!view.contains("body.text"), "{view}");
}

#[test]
fn what_came_before_a_failure_is_kept() {
    let (mut answer, mut pages) = (loki(routine(350), 100), 0);
    let loki = Backend::start(move |asked| {
        pages += usize::from(asked.query.get("limit").is_some_and(|limit| limit == "100"));
        if pages > 2 { refuse(500, "querier crashed") } else { answer(asked) }
    });
    assert_has(
        &tool(&configured("loki", &loki.url, ""), "overview", "{}"),
        &["cut short after 198 records", "querier crashed"],
    );
}

#[test]
fn a_service_name_with_quotes_and_braces_stays_text() {
    const NAME: &str = r#"a"} != `x` or {b=~".+\"#;
    let loki =
        Backend::start(loki([routine(3), vec![(0, NAME, "INFO hello".into())]].concat(), 5000));
    let sandbox = configured("loki", &loki.url, &format!("services = ['{NAME}']"));
    assert_has(&tool(&sandbox, "overview", "{}"), &["all 1 record", NAME]);
    let tempo = Backend::start(tempo(Vec::new()));
    tool(&configured("tempo", &tempo.url, r#"services = ['a"} || {']"#), "overview", "{}");
    assert_eq!(tempo.asked()[0].query["q"], r#"{resource.service.name = "a\"} || {"}"#);
}

#[test]
fn grafanas_proxy_gets_the_token_and_the_tenant_and_no_secret_is_kept() {
    let mut answer = loki(routine(5), 5000);
    let grafana =
        Backend::start(move |asked| match asked.headers["authorization"].to_str().unwrap() {
            "Bearer open-sesame-42" => answer(asked),
            other => refuse(401, &format!("who is {other}?")),
        });
    let sandbox = configured(
        "loki",
        &format!("{}/grafana/", grafana.url),
        "grafana_uid = 'my logs'\ntoken_env = 'TOKEN'\ntenant = 'team-a'",
    );
    let run = |token: &str| {
        let output = sandbox
            .command(&["run", "why?", "--at", AT, "--json"])
            .env("TOKEN", token)
            .output()
            .unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    assert!(!run("open-sesame-42\n").contains("HTTP 401"));
    assert_eq!(
        grafana.asked()[0].path,
        "/grafana/api/datasources/proxy/uid/my%20logs/loki/api/v1/labels"
    );
    assert_eq!(grafana.asked()[0].headers["x-scope-orgid"], "team-a");
    let refused = run("wrong-sesame-42");
    assert_has(&refused, &["HTTP 401", "token_env"]);
    assert!(!refused.contains("sesame"), "{refused}");
    for file in ignore::WalkBuilder::new(sandbox.home()).standard_filters(false).build().flatten() {
        assert!(
            !String::from_utf8_lossy(&std::fs::read(file.path()).unwrap_or_default())
                .contains("sesame")
        );
    }
}

#[test]
fn requests_go_through_a_proxy_with_basic_auth_and_follow_no_redirect() {
    let behind = Backend::start(|_| refuse(500, "reached directly"));
    let location = format!("{}/login", behind.url);
    let proxy = Backend::start(move |_| {
        ([("Location", location.clone())], refuse(302, "")).into_response()
    });
    let sandbox = configured(
        "loki",
        &behind.url,
        &format!("proxy = '{}'\nusername = 'ann'\npassword_env = 'WORD'", proxy.url),
    );
    let output = sandbox.command(&["doctor"]).env("WORD", "pw").output().unwrap();
    assert_has(&String::from_utf8_lossy(&output.stdout), &["HTTP 302"]);
    assert_eq!((proxy.asked().len(), behind.asked().len()), (1, 0));
    assert_eq!(proxy.asked()[0].headers["authorization"], "Basic YW5uOnB3");
}

#[test]
fn a_trace_store_is_searched_in_halves_until_every_trace_is_in() {
    let traces: Vec<_> = (0..260).map(|n| (n / 2, n == 259)).collect();
    let stores = [
        ("tempo", Backend::start(tempo(traces.clone()))),
        ("jaeger", Backend::start(jaeger(traces))),
    ];
    for (kind, store) in stores {
        let view = tool(&configured(kind, &store.url, ""), "service_edges", "{}");
        assert_has(&view, &["web → cart", "260 calls", "1 failed"]);
    }
}

#[test]
fn what_tempo_refuses_is_a_gap_and_the_other_traces_still_come() {
    let mut answer = tempo((0..150).map(|n| (856 + n / 10, false)).collect());
    let tempo = Backend::start(move |asked| match &*asked.path {
        "/api/traces/1" => refuse(422, "trace exceeds max size"),
        _ => answer(asked),
    });
    assert_has(
        &tool(&configured("tempo", &tempo.url, ""), "overview", "{}"),
        &["298 spans", "max_bytes_per_trace", "query_end_cutoff"],
    );
}

#[test]
fn a_call_outside_the_window_fetches_more_and_pointers_outlive_the_backend() {
    let mut lines = routine(5);
    lines.push((-7200 * SECOND, "cart", "WARN an old warning".into()));
    let loki = Backend::start(loki(lines, 5000));
    let sandbox = configured("loki", &loki.url, "");
    let pointer = |text: &str| {
        regex::Regex::new(r"f\d+:[\d.]+~\w{5}").unwrap().find(text).unwrap().as_str().to_owned()
    };
    let model = Server::start(|request| match request.turns() {
        0 => Reply::call("records", json!({})),
        1 => Reply::call("records", json!({"from": "04:50", "to": "05:10"})),
        _ => Reply::text("Seen."),
    });
    let run = sandbox.json(&[
        "run",
        "why?",
        "--at",
        AT,
        "--json",
        "--no-plan",
        "--model",
        "m",
        "--base-url",
        &model.url(),
    ]);
    let requests = model.requests();
    let (first, older) = (requests[1].last_result(), requests[2].last_result());
    assert!(
        !first.contains("an old warning") && older.contains("an old warning"),
        "{first}\n{older}"
    );

    drop(loki);
    let calls = [first, older].map(|text| ("records", json!({"pointer": pointer(text)})));
    let later = Server::replying([Reply::calls(calls), Reply::text("Seen again.")]);
    sandbox.stdout(&[
        "resume",
        run["session"].as_str().unwrap(),
        "and now?",
        "--json",
        "--base-url",
        &later.url(),
    ]);
    let results = later.requests()[1].results()[2..].join("\n");
    assert_has(&results, &["served order 0", "an old warning"]);
}

#[test]
fn the_built_in_investigator_joins_two_sources() {
    let mut lines = routine(900);
    lines.extend(
        (0..60)
            .map(|n| (n * SECOND, "cart", format!("ERROR StockException: no stock for item {n}"))),
    );
    let loki = Backend::start(loki(lines, 5000));
    let tempo = Backend::start(tempo((-100..30).map(|n| (n * 2, n >= 0)).collect()));
    let sandbox = configured(
        "loki",
        &loki.url,
        &format!("[sources.tempo]\ntype = 'tempo'\nurl = '{}'", tempo.url),
    );
    let verdict = &sandbox.json(&["run", "why does web fail?", "--at", AT, "--json"])["verdict"];
    assert_eq!(verdict["suspects"][0]["service"], "cart", "{verdict}");
}

#[test]
fn files_without_a_time_are_read_alone_and_flags_choose_sources() {
    let loki = Backend::start(loki(routine(5), 5000));
    let sandbox = configured("loki", &loki.url, "");
    sandbox.write("web.log", format!("{AT} INFO up\n"));
    let overview = |more: &[&str]| {
        sandbox.stdout(&[&["tool", "overview", "--from", "web.log"], more].concat())
    };
    overview(&[]);
    overview(&["--at", AT, "--offline"]);
    assert_eq!(loki.asked().len(), 0);
    assert_has(&overview(&["--at", AT]), &["all 6 records"]);
    assert_has(&sandbox.failure(2, &["tool", "overview", "--source", "lokki"]), &["lokki", "loki"]);
}

pub fn use_cluster(sandbox: &Sandbox, url: &str, user: Value) {
    let kubeconfig = json!({"current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "k", "user": "u", "namespace": "shop"}}],
        "clusters": [{"name": "k", "cluster": {"server": url}}],
        "users": [{"name": "u", "user": user}]});
    // In UTF-16, as `kubectl config view > kubeconfig` leaves it in Windows PowerShell.
    let text = format!("\u{feff}{kubeconfig}");
    sandbox.write("kubeconfig", text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    sandbox.write(
        "home/config.toml",
        "[sources.cluster]\ntype = 'kubernetes'\nkubeconfig = 'kubeconfig'",
    );
}

fn crashed_pod() -> Value {
    let status = json!({"name": "app", "restartCount": 1, "ready": true,
        "state": {"running": {"startedAt": "2024-05-06T07:00:20Z"}},
        "lastState": {"terminated": {"exitCode": 137, "reason": "OOMKilled", "finishedAt": AT}}});
    json!({"metadata": {"name": "cart-0", "namespace": "shop"}, "status": {"containerStatuses": [status]}})
}

#[cfg(unix)]
#[test]
fn kubernetes_gives_current_and_previous_logs_with_a_login_program() {
    let cluster = Backend::start(|asked| {
        match (&*asked.path, asked.query.get("previous").map(String::as_str)) {
        ("/api/v1/namespaces/shop/pods", _) if asked.query["continue"].is_empty() => ok(json!({"metadata": {"continue": "next"}, "items": []})),
        ("/api/v1/namespaces/shop/pods", _) => ok(json!({"metadata": {}, "items": [crashed_pod()]})),
        (_, Some("true")) => "2024-05-06T06:59:59.000000001Z ERROR heap is full\n2024-05-06T06:59:59.000000002Z \tat Cart.add(Cart.java:7)\n".into_response(),
        (_, Some(_)) => "2024-05-06T07:00:21.000000001Z INFO started again\n2024-05-06T09:00:00.000000001Z INFO too late\n".into_response(),
        (path, _) if path.ends_with("/events") => refuse(403, "events is forbidden"),
        _ => ok(json!({"metadata": {}, "items": []})),
    }
    });
    let sandbox = Sandbox::new();
    // No shell sees the argument, so the token arrives as it is written.
    let credential = json!({"status": {"token": "a'b$(c);{d}"}}).to_string();
    let exec = json!({"command": "echo", "args": [credential]});
    use_cluster(
        &sandbox,
        &cluster.url,
        json!({"exec": exec, "as": "ann", "as-groups": ["a", "b"]}),
    );
    assert_has(
        &tool(&sandbox, "log_patterns", "{}"),
        &["2 records", "heap is full", "started again"],
    );
    assert_has(
        &tool(&sandbox, "overview", "{}"),
        &["cart: 2 logs", "2 events", "Gap: cluster: RBAC denies listing events in shop"],
    );
    let headers = &cluster.asked()[0].headers;
    assert_eq!(headers["authorization"], "Bearer a'b$(c);{d}");
    assert_eq!(headers["impersonate-user"], "ann");
    assert_eq!(Vec::from_iter(headers.get_all("impersonate-group")), ["a", "b"]);
}

#[test]
fn doctor_says_what_works_and_how_to_mend_the_rest() {
    let loki = Backend::start(loki(Vec::new(), 5000));
    let page = Backend::start(|_| "<html>Welcome</html>".into_response());
    let more = format!(
        "index = 'logs'\n[sources.metrics]\ntype = 'mimir'\nurl = '{0}'\n[sources.traces]\ntype = 'tempo'\nurl = '{0}'\ntoken_env = 'UNSET_TOKEN'\n\
         [mcp.lost]\ncommand = './no-such-program'",
        page.url
    );
    let model = Server::start(|_| Reply::call("ping", json!({})));
    let output = configured("loki", &loki.url, &more).run(&[
        "doctor",
        "--model",
        "m",
        "--base-url",
        &model.url(),
    ]);
    let report =
        String::from_utf8_lossy(&output.stdout).split_whitespace().collect::<Vec<_>>().join(" ");
    assert_eq!(output.status.code(), Some(1));
    assert_has(
        &report,
        &[
            "ok model m called a tool",
            "ok source loki",
            "`index` means nothing to it",
            "check `url` and `type`",
            "UNSET_TOKEN is not set",
            "FAIL mcp lost",
        ],
    );
}

#[test]
fn doctor_fails_a_model_that_calls_no_tool() {
    let model = Server::start(|_| Reply::text("pong"));
    let output = Sandbox::new().run(&["doctor", "--model", "m", "--base-url", &model.url()]);
    assert_has(&String::from_utf8_lossy(&output.stdout), &["FAIL", "calls no tool"]);
}

#[test]
fn init_writes_a_config_that_works_and_never_overwrites_one() {
    let sandbox = Sandbox::new();
    assert_has(&sandbox.stdout(&["init"]), &["config.toml"]);
    assert_has(&sandbox.stdout(&["doctor"]), &["built-in investigator"]);
    let path = sandbox.write("home/config.toml", "max_steps = 7");
    assert_has(&sandbox.failure(1, &["init"]), &["exists"]);
    assert_eq!(std::fs::read_to_string(path).unwrap(), "max_steps = 7");
}
