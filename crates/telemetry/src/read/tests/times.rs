//! What a file's date, its order and its neighbours supply, and what a cut leaves unknown.

use std::fs::{self, File};
use std::time::{Duration, UNIX_EPOCH};

use tempfile::TempDir;

use super::*;
use crate::index::Index;
use cairn_core::time::TimeRange;

/// Files that were last written at `written`.
fn folder(written: &str, files: &[(&str, &[u8])]) -> (TempDir, Vec<Input>) {
    let folder = tempfile::tempdir().unwrap();
    let second = written.parse::<jiff::Timestamp>().unwrap().as_second();
    let written = UNIX_EPOCH + Duration::from_secs(second.unsigned_abs());
    for (name, content) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        File::options().write(true).open(path).unwrap().set_modified(written).unwrap();
    }
    let inputs = inputs(&[folder.path().to_owned()]).0;
    (folder, inputs)
}

fn times(input: &Input) -> Vec<String> {
    let lines = read_input(input).0.lines;
    lines.iter().map(|line| line.split(' ').next().unwrap().to_owned()).collect()
}

#[test]
fn a_clock_that_passes_midnight_goes_on_to_the_next_day() {
    for line in ["TIME - INFO: a\n", "TIME web.1 | a\n", "{\"time\":\"TIME\",\"msg\":\"a\"}\n"] {
        let text = ["23:59:58", "00:00:02", "00:00:01", "15:00:00", "00:00:03"];
        let text = text.map(|time| line.replace("TIME", time)).concat();
        let (_folder, inputs) = folder("2025-03-06T00:00:04Z", &[("a.log", text.as_bytes())]);
        let expected = ["04T23:59:58", "05T00:00:02", "05T00:00:01", "05T15:00:00", "06T00:00:03"];
        assert_eq!(times(&inputs[0]), expected.map(|time| format!("2025-03-{time}Z")), "{line}");
    }
}

#[test]
fn a_clock_takes_its_date_from_a_dated_line_in_its_file() {
    let text = "23:59:58 INFO a\n2025-03-05 00:00:01 INFO b\n00:00:02 INFO c\n";
    let (_folder, inputs) = folder("2026-07-01T00:00:00Z", &[("a.log", text.as_bytes())]);
    let expected = ["2025-03-04T23:59:58Z", "2025-03-05T00:00:01Z", "2025-03-05T00:00:02Z"];
    assert_eq!(times(&inputs[0]), expected);
}

#[test]
fn neighbours_supply_a_year_a_date_and_a_zone_and_that_is_said() {
    const UTC: &str = "2025-03-04T14:00:00Z INFO b";
    const SHANGHAI: &str = "2025-03-04T22:00:00+08:00 INFO b";
    for (own, neighbour, said) in [
        ("Mar  4 14:00:01 web cron[1]: a", UTC, "read as 2025,"),
        ("E0304 14:00:01.000000 1 a.go:1] a", UTC, "read as 2025,"),
        ("14:00:01 INFO a", UTC, "ending 2025-03-04"),
        ("Mar  4 22:00:01 web cron[1]: a", SHANGHAI, "no zone and were read as UTC+08"),
        ("2025-03-04 22:00:01 INFO a", SHANGHAI, "no zone and were read as UTC+08"),
        ("2025-03-04 14:00:01 INFO a", SHANGHAI, "no zone and were read as UTC+00"),
        ("2025-03-04 22:00:01 CST [7] LOG:  a", SHANGHAI, "CST was read as UTC+08"),
        ("2025-03-04 22:00:01 CST [7] LOG:  a", UTC, "CST was read as UTC+08"),
        ("2025-03-04 08:00:01 CST [7] LOG:  a", UTC, "CST was read as UTC-06"),
        ("2025-03-04 14:00:01 INFO a", UTC, ""),
    ] {
        let files = [("a.log", own.as_bytes()), ("b.log", neighbour.as_bytes())];
        let (_folder, inputs) = folder("2026-07-01T00:00:00Z", &files);
        assert_eq!(times(&inputs[0]), ["T:01Z"], "{own}");
        let index = Index::build(inputs, Vec::new(), None);
        let gaps: String = index.gaps().iter().map(ToString::to_string).collect();
        assert!(gaps.contains(said) && gaps.is_empty() == said.is_empty(), "{own}: {gaps}");
    }
}

#[test]
fn lines_without_a_year_take_that_of_the_others_in_their_file() {
    let text =
        "Mar  4 14:00:01 web cron[1]: a\nMar  4 14:00:02 web till[2]: 2025-03-04 14:00:02 INFO b\n";
    let (_folder, inputs) = folder("2026-07-01T00:00:00Z", &[("a.log", text.as_bytes())]);
    assert_eq!(times(&inputs[0]), ["T:01Z", "T:02Z"]);
}

#[test]
fn a_file_from_another_season_lends_no_year() {
    let files: [(_, &[u8]); 2] =
        [("a.log", b"Jun 30 10:00:00 web cron[1]: a"), ("b.log", b"2019-12-01T00:00:00Z INFO b")];
    let (_folder, inputs) = folder("2026-07-01T00:00:00Z", &files);
    assert_eq!(times(&inputs[0]), ["2026-06-30T10:00:00Z"]);
}

#[test]
fn a_folder_of_anonymous_files_names_their_service_however_it_is_reached() {
    let (folder, _) =
        folder("2026-07-01T00:00:00Z", &[("nginx/error.log", b"a"), ("db.log", b"b")]);
    for path in ["", "nginx", "nginx/error.log"] {
        assert_eq!(inputs(&[folder.path().join(path)]).0.last().unwrap().service, "nginx");
    }
}

#[test]
fn after_a_cut_every_service_of_the_file_is_unread_to_the_end() {
    let entry = |n: usize| {
        let (time, service) = (1_741_096_800 + n, ["till", "ledger"][n % 2]);
        format!(r#"{{"time":{time},"service":"{service}","msg":"sale {}"}}"#, n * n)
    };
    let entries: Vec<_> = (0..40_000).map(entry).collect();
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(entries.join("\n").as_bytes()).unwrap();
    let zstd = zstd::encode_all(entries.join("\n").as_bytes(), 1).unwrap();
    for whole in [gzip.finish().unwrap(), zstd, format!("[{}]", entries.join(",")).into_bytes()] {
        let other_pod = entry(30_000) + "\n" + &entry(50_000).replace("till", "web");
        let files = [("cut", &whole[..whole.len() / 2]), ("other", other_pod.as_bytes())];
        let (_folder, inputs) = folder("2026-07-01T00:00:00Z", &files);
        let index = Index::build(inputs, Vec::new(), None);
        let end = index.period().unwrap().to;
        let rest = TimeRange { from: end.plus(-25_000.0), to: end };
        let is_unread = |name| {
            index.unread(index.service(name).unwrap()).any(|unread| unread.join(rest) == unread)
        };
        assert_eq!(["till", "ledger", "web"].map(is_unread), [true, true, false]);
    }
}
