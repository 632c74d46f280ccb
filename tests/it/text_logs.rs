//! Text logs as they are really found: in any zone, old, oddly saved, damaged or hostile.

use std::fs::File;
use std::time::{Duration, UNIX_EPOCH};

use serde_json::Value;

use crate::support::{Sandbox, gzip};

fn report(content: impl AsRef<[u8]>) -> Value {
    let sandbox = Sandbox::new();
    sandbox.write("app.log", content);
    sandbox.json(&["patterns", "--json", "app.log"])
}

#[test]
fn times_in_different_zones_are_ordered_by_instant() {
    let report = report(
        "2024-03-25T14:22:01.888Z gamma\n2024-03-25T17:22:01.694+03:00 beta\n2024-03-25T14:22:01.613Z alpha\n",
    );
    assert_eq!(
        [&report["from"], &report["to"]],
        ["2024-03-25T14:22:01.613Z", "2024-03-25T14:22:01.888Z"]
    );
    assert_eq!(report["templates"][1]["from"], "2024-03-25T14:22:01.694Z");
}

#[test]
fn every_format_takes_what_its_times_leave_out_from_the_file() {
    let saved = |text: String| {
        let sandbox = Sandbox::new();
        let second = "2021-01-02T00:00:00Z".parse::<jiff::Timestamp>().unwrap().as_second();
        let written = UNIX_EPOCH + Duration::from_secs(second.unsigned_abs());
        let file = File::options().write(true).open(sandbox.write("data", text));
        file.unwrap().set_modified(written).unwrap();
        sandbox
    };
    for (header, line) in [
        ("", "TIME web cron[1]: a"),
        ("", "time=\"TIME\" msg=a"),
        ("", r#"{"time": "TIME", "msg": "a"}"#),
        ("", r#"[{"time": "TIME", "msg": "a"}]"#),
        ("", r#"[{"log": "TIME web cron[1]: a"}]"#),
        ("time,msg\n", "TIME,a"),
    ] {
        let lines = ["Dec 31 23:59:59", "Jan  1 00:00:01"].map(|time| line.replace("TIME", time));
        let report =
            saved(header.to_owned() + &lines.join("\n")).json(&["patterns", "--json", "data"]);
        assert_eq!(
            [&report["from"], &report["to"]],
            ["2020-12-31T23:59:59Z", "2021-01-01T00:00:01Z"],
            "{line}"
        );
    }
    let scrape = saved("# TYPE load gauge\nload 1\n".to_owned());
    assert!(scrape.stdout(&["tool", "overview", "--from", "data"]).contains("2021-01-02 00:00:00"));
}

#[test]
fn odd_values_and_a_literal_wildcard_come_back_unchanged() {
    let line = "read hdfs://h:9000/f:671+134 with 0.15.Test for <*>";
    let template = &report(line)["templates"][0];
    assert_eq!(
        [&template["example"], &template["template"]],
        [line, "read <path> with <id> for <*>"]
    );
}

#[test]
fn the_way_a_file_was_saved_changes_nothing() {
    let clean = "2024-03-25 14:22:01 INFO größe 1\n2024-03-25 14:22:02 WARN voll\n";
    let utf16: Vec<u8> =
        format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let coloured = clean.replace("INFO", "\x1b[32mINFO\x1b[0m");
    let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n\r\n"));
    let pasted = format!("```text\n{}```\n", clean.replace(' ', "\u{a0}"));
    let texts = [coloured, windows, pasted, clean.replace('\n', "\r")].map(String::into_bytes);
    for saved in texts.into_iter().chain([utf16, gzip(clean.as_bytes())]) {
        assert_eq!(report(saved), report(clean));
    }
}

#[test]
fn a_gzip_that_is_cut_off_keeps_what_was_read_and_says_so() {
    let packed =
        gzip((0..20_000).map(|n| format!("job {n} done\n")).collect::<String>().as_bytes());
    let report = report(&packed[..packed.len() / 2]);
    assert!((5_000..15_000).contains(&report["records"].as_u64().unwrap()), "{report}");
    assert!(
        report["problems"][0]
            .as_str()
            .unwrap()
            .contains("read only in part: the compressed data is cut off")
    );
}

#[test]
fn a_gzip_that_is_cut_off_is_no_silent_service() {
    let log = |seconds: usize| -> Vec<u8> {
        let line =
            |n: usize| format!("2024-03-25T14:{:02}:{:02}Z INFO job {n} done\n", n / 60, n % 60);
        gzip((0..seconds).map(line).collect::<String>().as_bytes())
    };
    let changes = |worker: &[u8]| {
        let sandbox = Sandbox::new();
        let web = |n: usize| {
            let text = if n < 600 { "INFO sent" } else { "ERROR connect to worker:8080 refused" };
            format!("2024-03-25T14:{:02}:{:02}Z {text}\n", n / 60, n % 60)
        };
        sandbox.write("logs/web.log", (0..1_200).map(web).collect::<String>());
        sandbox.write("logs/worker.log.gz", worker);
        sandbox.stdout(&["tool", "changes", "--from", "logs", "--at", "14:10"])
    };
    let ended = changes(&log(600));
    assert!(ended.contains("| silence;"), "{ended}");
    let cut = changes(&log(1_200)[..log(600).len()]);
    assert!(cut.contains("Suspect: worker") && !cut.contains("silence"), "{cut}");
}

#[test]
fn a_template_is_not_gone_because_its_file_is_cut_off() {
    let log = |text: &str, seconds: usize| {
        let line =
            |n: usize| format!("2024-03-25T14:{:02}:{:02}Z INFO {text} {n}\n", n / 60, n % 60);
        gzip((0..seconds).map(line).collect::<String>().as_bytes())
    };
    let is_gone = |first_pod: &[u8]| {
        let sandbox = Sandbox::new();
        sandbox.write("logs/web-0.log.gz", first_pod);
        sandbox.write("logs/web-1.log.gz", log("served page", 1_200));
        sandbox.stdout(&["tool", "log_patterns", "--from", "logs"]).contains("GONE")
    };
    let half = log("renewed lease", 600);
    assert!(is_gone(&half));
    assert!(!is_gone(&log("renewed lease", 1_200)[..half.len()]));
}

#[test]
fn hostile_files_are_refused_and_the_rest_is_read() {
    let sandbox = Sandbox::new();
    sandbox.write("logs/binary", (0..=255).cycle().take(100_000).collect::<Vec<u8>>());
    sandbox.write("logs/bomb.gz", gzip("boom\n".repeat(200_000).as_bytes()).repeat(2_000));
    sandbox.write("logs/shop.log", "paid\n");
    let output = sandbox.run(&["patterns", "--assign", "logs"]);
    let complaints = String::from_utf8_lossy(&output.stderr);
    assert_eq!(String::from_utf8_lossy(&output.stdout), "logs/shop.log:1\tt1\n", "{complaints}");
    for reason in ["binary: not read: it is binary", "decompression bomb"] {
        assert!(complaints.contains(reason), "{complaints}");
    }
}

#[test]
fn at_without_a_zone_is_read_as_the_logs_without_one_are() {
    let sandbox = Sandbox::new();
    sandbox.write("logs/till.log", "2025-03-04 22:00:01 ERROR jammed\n");
    let said = |at: &str| {
        let mut command = sandbox.command(&["tool", "overview", "--from", "logs", "--at", at]);
        let output = command.env("TZ", "EST5").output().unwrap();
        String::from_utf8_lossy(&output.stderr).into_owned()
    };
    for at in ["22:00", "2025-03-04 22:00"] {
        assert!(said(at).contains("--at is 2025-03-04T22:00:00Z"), "{}", said(at));
    }
    sandbox.write("logs/proxy.log", "2025-03-04T22:00:02+08:00 WARN slow\n");
    for at in ["22:00", "2025-03-04 22:00"] {
        assert!(said(at).contains("--at is 2025-03-04T14:00:00Z"), "{}", said(at));
    }
}

#[test]
fn fields_that_all_records_share_are_shown_once() {
    let sandbox = Sandbox::new();
    let line = |n| format!("{{\"msg\":\"sold\",\"item\":{n},\"zone\":\"north\"}}\n");
    sandbox.write("till.log", (0..10).map(line).collect::<String>());
    let view = sandbox.stdout(&["tool", "records", "--from", "till.log"]);
    assert_eq!([view.matches("zone=north").count(), view.matches("item=").count()], [1, 10]);
}
