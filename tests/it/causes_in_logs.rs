//! Naming the cause without traces: plain log files, events and spiky metrics.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::support::Sandbox;

/// The data lasts twenty minutes, and the trouble begins at this second.
const ONSET: u32 = 800;
const END: u32 = 1200;
const START: u32 = 1_714_557_600;

/// The files of `shop`, `stock`, `postgres` and whatever a test adds.
struct Site {
    files: BTreeMap<String, Vec<(u32, String)>>,
}

fn stamp(second: u32) -> String {
    format!("2024-05-01T10:{:02}:{:02}Z", second / 60, second % 60)
}

fn access(second: u32, status: u16) -> String {
    let time = &stamp(second)[11..19];
    format!("10.0.0.9 - - [01/May/2024:{time} +0000] \"GET / HTTP/1.1\" {status} 9 \"-\" \"curl\"")
}

impl Site {
    /// With a harmless line in each service for as long as all is well.
    fn new() -> Self {
        Self { files: BTreeMap::new() }
            .before("shop", "INFO page served")
            .before("stock", "INFO level checked")
            .always("postgres", "INFO checkpoint complete")
    }

    fn lines(
        mut self,
        service: &str,
        seconds: impl Iterator<Item = u32>,
        line: impl Fn(u32) -> String,
    ) -> Self {
        let lines = seconds.map(|second| (second, line(second)));
        self.files.entry(format!("{service}.log")).or_default().extend(lines);
        self
    }

    fn during(self, service: &str, seconds: std::ops::Range<u32>, line: &str) -> Self {
        self.lines(service, seconds.step_by(4), |second| format!("{} {line}", stamp(second)))
    }

    fn always(self, service: &str, line: &str) -> Self {
        self.during(service, 0..END, line)
    }

    fn before(self, service: &str, line: &str) -> Self {
        self.during(service, 0..ONSET, line)
    }

    fn after(self, service: &str, line: &str) -> Self {
        self.during(service, ONSET..END, line)
    }

    /// One line, a little before the trouble.
    fn once(self, service: &str, line: &str) -> Self {
        self.during(service, ONSET - 10..ONSET - 9, line)
    }

    fn behind_a_proxy(self) -> Self {
        let status = |second| if second < ONSET { 200 } else { 504 };
        self.lines("nginx", (0..END).step_by(4), |second| access(second, status(second)))
    }

    fn file(mut self, name: &str, content: &Value) -> Self {
        self.files.insert(name.to_owned(), vec![(0, content.to_string())]);
        self
    }

    /// One series for each service, with a sample every 15 seconds.
    fn metric(self, name: &str, value: impl Fn(&str, u32) -> f64) -> Self {
        let series = ["shop", "stock", "postgres"].map(|service| {
            let point = |second| json!([START + second, value(service, second).to_string()]);
            let values: Vec<_> = (0..END).step_by(15).map(point).collect();
            json!({"metric": {"__name__": name, "service": service}, "values": values})
        });
        let data = json!({"resultType": "matrix", "result": series});
        self.file(&format!("{name}.json"), &json!({"status": "success", "data": data}))
    }

    fn calm(self) -> Self {
        self.after("shop", "INFO page served").after("stock", "INFO level checked")
    }

    fn verdict(self) -> Value {
        let sandbox = Sandbox::new();
        for (name, mut lines) in self.files {
            lines.sort_by_key(|line| line.0);
            let text: String = lines.into_iter().map(|(_, line)| line + "\n").collect();
            sandbox.write(&format!("data/{name}"), text);
        }
        let args = ["run", "Why?", "--from", "data", "--at", &stamp(ONSET + 30), "--json"];
        sandbox.json(&args)["verdict"].take()
    }

    #[track_caller]
    fn blames(self, service: &str, words: &str) -> Value {
        let verdict = self.verdict();
        assert_eq!(verdict["suspects"][0]["service"], service, "{verdict:#}");
        assert_ne!(verdict["confidence"], "undetermined", "{verdict:#}");
        assert!(verdict["cause"].as_str().unwrap().contains(words), "{verdict:#}");
        verdict
    }

    #[track_caller]
    fn suspects_nobody(self) {
        let verdict = self.verdict();
        assert_eq!(verdict["suspects"], json!([]), "{verdict:#}");
    }
}

#[test]
fn an_error_that_repeats_anothers_follows_it_and_so_does_the_proxy() {
    let site = Site::new().behind_a_proxy().after("stock", "ERROR the ledger volume is read-only");
    let site = site.after("shop", "ERROR no page: the ledger volume is read-only");
    let verdict = site.blames("stock", "reaches shop, then nginx");
    assert!(verdict["symptom"].as_str().unwrap().starts_with("In nginx"), "{verdict:#}");
}

#[test]
fn a_drivers_error_is_put_on_its_server_only_if_that_shows_trouble() {
    let site = || Site::new().after("shop", "ERROR psycopg2.InternalError: aborted");
    site().after("postgres", "ERROR invalid page in block 7").blames("postgres", "invalid page");
    site().blames("shop", "psycopg2");
}

#[test]
fn a_database_does_not_accuse_the_client_that_it_names() {
    let site = Site::new().calm().after("postgres", "FATAL too many connections for role shop");
    site.blames("postgres", "too many connections");
}

#[test]
fn a_timeout_that_names_nobody_follows_a_database_that_waits_for_a_lock() {
    let site = Site::new().behind_a_proxy().after("shop", "ERROR worker timeout");
    let site = site.after("postgres", "INFO process 7 still waiting for a lock on relation 9");
    site.blames("postgres", "still waiting");
}

#[test]
fn what_a_supervisor_says_counts_against_the_process_that_died() {
    let site = Site::new().after("shop", "ERROR connection refused");
    let site = site.once("systemd", "INFO stock.service: Main process exited, code=killed");
    site.blames("stock", "stock stopped at 10:13:10: Main process exited");
}

#[test]
fn a_refused_connection_is_put_on_the_only_service_that_fell_silent() {
    let site =
        |port| Site::new().after("shop", &format!("ERROR connect ECONNREFUSED 10.0.0.7:{port}"));
    site(3000).blames("stock", "no record for");
    site(6379).blames("10.0.0.7:6379", "refused connections");
}

#[test]
fn a_clients_bare_5xx_follows_the_errors_that_begin_with_it() {
    let site = Site::new().after("shop", "ERROR Request failed with status code 500");
    site.after("stock", "WARN no such column").blames("stock", "no such column");
}

#[test]
fn a_refusal_is_followed_through_the_5xx_that_it_becomes() {
    let site = Site::new().behind_a_proxy().after("shop", "ERROR server responded with status 401");
    site.after("stock", "WARN token is not valid yet").blames("stock", "not valid yet");
}

#[test]
fn a_flood_of_slow_queries_accounts_for_the_slowness_of_a_client() {
    let site = Site::new().before("shop", "INFO done in 9ms").after("shop", "INFO done in 950ms");
    site.calm().after("mongod", "INFO Slow query").blames("mongod", "Slow query");
}

#[test]
fn a_scanners_404s_are_no_cause() {
    let site = Site::new().calm().lines("nginx", ONSET..END, |second| access(second, 404));
    assert_eq!(site.verdict()["confidence"], "undetermined");
}

#[test]
fn a_failed_lookup_is_put_on_the_resolver_and_not_on_the_host() {
    let site = Site::new().after("shop", "ERROR dial tcp: lookup stock on 10.96.0.10:53: timeout");
    let site = site.after("coredns", "ERROR stock.prod.svc. A: read udp: i/o timeout");
    site.blames("coredns", "read udp");
}

#[test]
fn a_caller_that_was_just_changed_keeps_the_blame_if_its_callee_is_sound() {
    let site = || Site::new().calm().after("shop", "ERROR call to stock:8080 timed out");
    site().blames("stock", "as shop reports");
    site().once("shop", "INFO configuration reloaded").blames("shop", "configuration reloaded");
}

#[test]
fn a_line_from_just_before_the_onset_is_told() {
    for line in ["Rotated database credentials", "Starting the yearly export"] {
        let site = Site::new().after("stock", "ERROR no session is free");
        let verdict = site.once("stock", &format!("INFO {line}")).blames("stock", line);
        assert!(verdict["timeline"][0].as_str().unwrap().contains(line), "{verdict:#}");
    }
}

#[test]
fn the_reason_in_a_field_is_quoted() {
    let site = Site::new().lines("api", (ONSET..END).step_by(4), |second| {
        let error = "x509: certificate has expired";
        json!({"ts": stamp(second), "level": "error", "msg": "no sale", "error": error}).to_string()
    });
    site.calm().blames("api", "10:13:20: x509: certificate has expired");
}

#[test]
fn logged_durations_blame_the_service_that_slowed_most_steeply() {
    let site = Site::new().before("shop", "INFO done in 60ms").after("shop", "INFO done in 950ms");
    let site = site.before("stock", "INFO done in 8ms").after("stock", "INFO done in 900ms");
    let verdict = site.calm().blames("stock", "report 900 ms (baseline 8 ms)");
    assert!(verdict["symptom"].as_str().unwrap().starts_with("In shop"), "{verdict:#}");
}

#[test]
fn a_warning_that_was_always_there_and_stops_is_no_onset() {
    let site = Site::new().calm().lines("stock", (40..ONSET + 100).step_by(20), |second| {
        format!("{} WARN no price for this item", stamp(second))
    });
    site.suspects_nobody();
}

#[test]
fn a_metrics_habitual_spikes_are_no_rise_and_a_level_above_them_is() {
    let spiky = |second: u32| match second / 15 % 7 {
        0 | 3 | 4 => 2e7 + f64::from(second % 11) * 3e6,
        _ => 0.0,
    };
    Site::new().calm().metric("disk_written_bytes", |_, second| spiky(second)).suspects_nobody();
    let stressed = |service: &str, second| match service == "stock" && second >= ONSET {
        true => 9e8,
        false => spiky(second),
    };
    Site::new()
        .calm()
        .metric("disk_written_bytes", stressed)
        .blames("stock", "disk_written_bytes rose to 900 MB");
}

#[test]
fn a_probe_that_fails_while_a_new_pod_starts_accuses_nobody() {
    let event = |second, kind: &str, reason: &str, message: &str| {
        let object = json!({"kind": "Deployment", "name": "stock"});
        json!({"kind": "Event", "involvedObject": object, "type": kind, "reason": reason,
               "message": message, "lastTimestamp": stamp(second)})
    };
    let items = [
        event(ONSET, "Normal", "ScalingReplicaSet", "Scaled up replica set to 2"),
        event(ONSET + 8, "Warning", "Unhealthy", "Readiness probe failed"),
    ];
    let site = Site::new().calm().file("events.json", &json!({"kind": "List", "items": items}));
    site.suspects_nobody();
}

#[test]
fn the_cause_opens_with_the_innermost_error_and_the_next_step_fits_it() {
    let site = Site::new().behind_a_proxy().after("shop", "ERROR psycopg2.OperationalError: lost");
    let site = site.after("postgres", "ERROR could not extend file: No space left on device");
    let verdict = site.blames("postgres", "reaches shop, then nginx");
    let opening = "postgres ran out of disk at 10:13:20: could not extend file: No space left";
    assert!(verdict["cause"].as_str().unwrap().starts_with(opening), "{verdict:#}");
    assert!(verdict["next"][0].as_str().unwrap().contains("disk space"), "{verdict:#}");
}

#[test]
fn a_host_that_left_no_logs_is_blamed_for_refusing_and_not_for_a_wrong_password() {
    let site = |error| Site::new().calm().after("shop", &format!("ERROR tax.corp:8443: {error}"));
    site("connection refused").blames("tax.corp", "as shop reports");
    site("authentication failed").blames("shop", "rejected credentials");
}

#[test]
fn a_file_that_starts_later_does_not_make_its_everyday_errors_new() {
    let site = Site::new().calm().after("mail", "INFO sent");
    site.lines("mail", (ONSET..END).step_by(40), |second| {
        format!("{} ERROR bounced", stamp(second))
    })
    .suspects_nobody();
}

#[test]
fn a_metric_whose_name_only_starts_like_node_is_compared() {
    let heap =
        |service: &str, second| if service == "stock" && second >= ONSET { 9e8 } else { 1e8 };
    Site::new().calm().metric("nodejs_heap_size_used_bytes", heap).blames("stock", "nodejs_heap");
}

#[test]
fn a_pool_that_runs_dry_follows_the_lock_in_its_database() {
    let waits = |second| format!("{} INFO process 7 still waiting for ShareLock", stamp(second));
    let site = Site::new().calm().lines("postgres", (ONSET - 30..ONSET).step_by(3), waits);
    site.after("shop", "ERROR pool exhausted").blames("postgres", "blocked by a lock");
}

#[test]
fn a_killed_process_is_blamed_although_only_the_kernel_names_it() {
    let site = Site::new().calm().once("kernel", "Out of memory: Killed process 81 (indexer)");
    site.blames("indexer", "ran out of memory");
}

#[test]
fn a_rare_error_that_a_short_baseline_happens_to_lack_is_no_onset() {
    let line = |second| format!("{} ERROR deadlock detected", stamp(second));
    Site::new().calm().lines("stock", (200..END).step_by(210), line).suspects_nobody();
}
