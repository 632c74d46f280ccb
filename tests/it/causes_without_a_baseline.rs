//! Naming the cause from little: a dashboard's export, or a log with no healthy stretch.

use serde_json::Value;

use crate::support::Sandbox;

const AT: &str = "2024-05-01T10:20:00Z";

fn verdict(question: &str, files: &[(&str, String)], flags: &[&str]) -> Value {
    let sandbox = Sandbox::new();
    files.iter().for_each(|(name, text)| drop(sandbox.write(&format!("data/{name}"), text)));
    sandbox.json(&[&["run", question, "--from", "data", "--json"], flags].concat())["verdict"]
        .take()
}

/// Half an hour of samples. Each column has its level before 10:20, and its level from then on.
fn dashboard(columns: &[(&str, f64, f64)]) -> (&'static str, String) {
    let names: Vec<_> = columns.iter().map(|column| column.0).collect();
    let row = |minute: u32| {
        let noise = 1.0 + f64::from(minute % 3) / 1000.0;
        let cell = |&(_, usual, later): &(_, f64, f64)| {
            format!(",{}", noise * if minute < 20 { usual } else { later })
        };
        format!("2024-05-01T10:{minute:02}:00Z{}\n", columns.iter().map(cell).collect::<String>())
    };
    ("metrics.csv", format!("time,{}\n{}", names.join(","), (0..30).map(row).collect::<String>()))
}

#[track_caller]
fn assert_blames(verdict: &Value, service: &str, words: &str) {
    assert_eq!(verdict["suspects"][0]["service"], service, "{verdict:#}");
    assert_ne!(verdict["confidence"], "undetermined", "{verdict:#}");
    assert!(verdict["cause"].as_str().unwrap().contains(words), "{verdict:#}");
}

#[test]
fn a_resource_outranks_the_latency_that_it_causes_and_is_no_cause_without_it() {
    let run = |slow: f64| {
        let columns = [
            ("web_cpu", 4.0, 4.0),
            ("web_latency", 0.1, 0.1 * slow),
            ("cart_cpu", 2.0, 40.0),
            ("cart_latency", 0.02, 0.02),
        ];
        verdict("Something may be wrong. What?", &[dashboard(&columns)], &["--at", AT])
    };
    assert_blames(&run(9.0), "cart", "ran short of CPU");
    assert_eq!(run(1.0)["confidence"], "undetermined");
}

#[test]
fn a_fall_is_followed_down_the_declared_calls_to_where_most_requests_are_lost() {
    let columns = [
        ("web_availability", 99.0, 94.0),
        ("web_requests", 1000.0, 1000.0),
        ("cart_availability", 99.0, 89.0),
        ("cart_requests", 500.0, 500.0),
        ("ads_availability", 99.0, 60.0),
        ("ads_requests", 5.0, 5.0),
    ];
    let calls = ("calls.csv", "caller,callee\nweb,cart\nweb,ads\n".to_owned());
    let verdict = verdict("Why does web fail?", &[dashboard(&columns), calls], &["--at", AT]);
    assert_blames(&verdict, "cart", "fell to");
    assert_eq!(verdict["chain"][1]["entity"], "web", "{verdict:#}");
    assert_eq!(verdict["confidence"], "probable");
}

#[test]
fn one_replica_is_compared_with_its_peers() {
    let sample = |(pod, used)| {
        format!("open_connections{{service=\"cart\",pod=\"cart-{pod}\"}} {used} 1714557600000\n")
    };
    let scrape = [(1, 40), (2, 900), (3, 44), (4, 38)].map(sample).concat();
    let files = [("scrape.prom", format!("# TYPE open_connections gauge\n{scrape}"))];
    assert_blames(&verdict("Why is cart slow?", &files, &[]), "cart", "of cart-2 is 900");
}

#[test]
fn a_crash_needs_no_times() {
    let log = "Booting\nTraceback (most recent call last):\n  File \"run.py\", line 3, in <module>\n    connect()\nKeyError: 'QUEUE_URL'\n";
    let verdict = verdict("What happened?", &[("mailer.log", log.to_owned())], &[]);
    assert_blames(&verdict, "mailer", "missing setting: KeyError: 'QUEUE_URL'");
}

#[test]
fn errors_from_the_start_are_explained_by_the_warning_before_them() {
    let mut log =
        "2024-05-01T10:00:00Z WARN ignoring key broker.adress, using localhost\n".to_owned();
    log += "2024-05-01T10:00:01Z INFO ready\n";
    log.extend((5..50).map(|second| {
        format!("2024-05-01T10:00:{second:02}Z ERROR localhost:4222: connection refused\n")
    }));
    assert_blames(
        &verdict("Exports fail. Why?", &[("export.log", log)], &[]),
        "export",
        "broker.adress",
    );
}

#[test]
fn the_question_chooses_between_two_faults() {
    let log = |error: &str| {
        let line = |minute| {
            format!(
                "2024-05-01T10:{minute:02}:00Z {}\n",
                if minute < 20 { "INFO done" } else { error }
            )
        };
        (0..50).map(line).collect::<String>()
    };
    let files =
        [("search.log", log("ERROR index is corrupt")), ("billing.log", log("ERROR bad VAT rate"))];
    assert_blames(&verdict("Why does search fail?", &files, &[]), "search", "corrupt");
    assert_blames(&verdict("Why does billing fail?", &files, &[]), "billing", "VAT");
}
