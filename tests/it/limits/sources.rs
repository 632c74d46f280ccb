//! Live sources, against local servers.

use std::net::TcpListener;

use axum::body::{Body, Bytes};
use axum::response::{IntoResponse, Response};

use super::*;
use crate::support::backend::{
    AT_SECONDS, Asked, Backend, SECOND, configured, loki, ok, refuse, tempo,
};

/// The gaps and the counts of a fetch from one source. A file keeps the command from failing.
fn overview(kind: &str, url: &str, more: &str) -> String {
    let sandbox = configured(kind, url, more);
    sandbox.write("data", format!("{AT} INFO up\n"));
    sandbox.stdout(&["tool", "overview", "--from", "data", "--at", AT])
}

/// Prometheus with so many metrics of so many series each. It sums any of them to one series.
fn prometheus(metrics: usize, series: usize) -> Backend {
    Backend::start(move |asked| {
        let Some(query) = asked.query.get("query") else {
            return ok(
                json!({"status": "success", "data": (0..metrics).map(word).collect::<Value>()}),
            );
        };
        let name = query.split('"').nth(1);
        let one = |n: usize| json!({"metric": {"__name__": name, "shard": word(n)}, "values": [[AT_SECONDS, series.to_string()]]});
        let count = if query.starts_with('{') { series } else { 1 };
        ok(json!({"status": "success", "data": {"result": (0..count).map(one).collect::<Value>()}}))
    })
}

/// A cluster of so many pods, the last of which is not ready. `log` answers for their logs.
fn cluster(pods: usize, log: impl Fn(&Asked) -> Response + Send + 'static) -> Backend {
    let pod = move |n: usize| {
        let status = json!({"name": "app", "ready": n + 1 < pods, "state": {"running": {}}});
        json!({"metadata": {"name": word(n), "namespace": "shop"}, "status": {"containerStatuses": [status]}})
    };
    Backend::start(move |asked| match asked.path.rsplit('/').next() {
        Some("log") => log(asked),
        Some("pods") => ok(json!({"metadata": {}, "items": (0..pods).map(pod).collect::<Value>()})),
        _ => ok(json!({"metadata": {}, "items": []})),
    })
}

#[test]
#[ignore = "slow: waits for 60 s"]
fn a_fetch_ends_after_60_s() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", silent.local_addr().unwrap());
    assert_has(&overview("tempo", &url, ""), &["Gap: tempo: timed out after 60 s"]);
}

/// Limit: Connecting to a source
#[test]
#[ignore = "slow: waits for 10 s"]
fn a_handshake_that_never_ends_is_a_gap() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}", silent.local_addr().unwrap());
    assert_has(&overview("tempo", &url, "timeout_seconds = 9"), &["timed out after 9 s"]);
    assert_has(&overview("tempo", &url, "timeout_seconds = 15"), &["Gap: tempo: cannot reach"]);
}

#[test]
fn series_past_5000_are_a_gap() {
    assert_has(
        &overview("prometheus", &prometheus(21, 250).url, ""),
        &["5,000 series", "read 20 of 21 metrics"],
    );
}

#[test]
#[ignore = "slow: 200,000 lines"]
fn lines_past_200000_are_a_sample_that_says_so() {
    let line = |n: i64| (n * SECOND / 1_000, "cart", format!("INFO served order {n}"));
    let loki = Backend::start(loki((0..220_000).map(line).collect(), 5_000));
    assert_has(&overview("loki", &loki.url, "timeout_seconds = 600"), &["of 220k records"]);
}

/// Limit: Metrics of one fetch, and series of one metric
#[test]
fn metrics_past_300_are_a_gap_and_series_past_300_are_summed() {
    let fetch = |metrics, series| overview("prometheus", &prometheus(metrics, series).url, "");
    assert_has(&fetch(301, 1), &["300 series", "Gap: prometheus: read 300 of 301 metrics"]);
    assert_has(&fetch(1, 300), &["300 series"]);
    assert_has(&fetch(1, 301), &["and 1 series"]);
}

/// Limit: The period for which every sample of a metric is fetched
#[test]
fn past_2_hours_a_metric_is_fetched_in_steps() {
    let is_raw = |from: &str| {
        let server = prometheus(1, 1);
        let period = json!({"from": from, "to": "2024-05-05T12:00:00Z"}).to_string();
        configured("prometheus", &server.url, "").run(&["tool", "metrics", &period, "--at", AT]);
        let is_that_day = |asked: &&Asked| {
            let end = asked.query.get("time").or(asked.query.get("end"));
            end.is_some_and(|end| end.parse::<i64>().unwrap() < AT_SECONDS - 18 * 3_600)
        };
        server.asked().iter().rfind(is_that_day).unwrap().path.ends_with("/query")
    };
    assert!(is_raw("2024-05-05T10:05:00Z") && !is_raw("2024-05-05T09:55:00Z"));
}

/// Limit: Traces that start in one second
#[test]
fn traces_past_1500_in_one_second_are_a_gap() {
    let tempo = Backend::start(tempo(vec![(0, false); 1_501]));
    assert_has(
        &overview("tempo", &tempo.url, ""),
        &["1,500 of ~1,500 traces", "more traces than could be listed"],
    );
}

/// Limit: Container logs of one fetch
#[test]
fn container_logs_past_200_or_16_mib_are_a_gap_and_troubled_pods_come_first() {
    let many = cluster(201, |_| format!("{AT} INFO up\n").into_response());
    assert_has(&overview("kubernetes", &many.url, ""), &["read 200 of 201 container logs"]);
    assert!(many.asked().iter().any(|asked| asked.path.contains(&word(200))));

    let long = cluster(1, |asked| {
        assert_eq!(asked.number("limitBytes"), 16 << 20);
        let line = format!("{AT} {}\n", "x".repeat(MIB - AT.len() - 2));
        line.repeat(16).into_response()
    });
    assert_has(&overview("kubernetes", &long.url, ""), &["read only part of 1 log"]);
}

/// Limit: One reply of a source
#[test]
fn a_reply_past_64_mib_is_a_gap_without_being_held() {
    let padded = |mebibytes: usize| {
        let server = Backend::start(move |_| {
            let spaces = std::iter::repeat_n(Bytes::from(vec![b' '; MIB]), mebibytes);
            let parts = spaces.chain([Bytes::from(r#"{"status": "success", "data": []}"#)]);
            Body::from_stream(futures::stream::iter(parts.map(Ok::<_, std::io::Error>)))
                .into_response()
        });
        overview("prometheus", &server.url, "")
    };
    assert_has(&padded(63), &["Gap: prometheus: has nothing"]);
    for mebibytes in [64, 4 * MEMORY_CAP / MIB] {
        assert_has(&padded(mebibytes), &["Gap: prometheus: a reply is larger than 64 MiB"]);
    }
}

/// Limit: A busy server (429, 502 to 504)
#[test]
fn a_busy_server_is_asked_4_times_unless_it_wants_over_30_s() {
    for (status, wait, attempts) in [(429, "0", 4), (503, "0", 4), (429, "31", 1)] {
        let busy = Backend::start(move |_| {
            ([("Retry-After", wait)], refuse(status, "busy")).into_response()
        });
        assert_has(
            &overview("prometheus", &busy.url, ""),
            &[&format!("Gap: prometheus: HTTP {status}")],
        );
        assert_eq!(busy.asked().len(), attempts);
    }
}

/// Limit: An alert's payload
#[test]
fn an_alert_past_16_mib_is_refused_without_being_held() {
    let alert = json!([{"labels": {"alertname": "Down"}, "startsAt": AT}]).to_string();
    let sandbox = one_line();
    sandbox.write("alert", alert.clone() + &" ".repeat(16 * MIB - alert.len()));
    sandbox.stdout(&["run", "--alert", "alert", "--from", "data"]);
    for bytes in [16 * MIB, 4 * MEMORY_CAP] {
        let refusal = with_hole(&alert, bytes, "").failure(1, &["run", "--alert", "data"]);
        assert_has(&refusal, &["over 16 MiB"]);
    }
}
