//! Where the segments begin and end changes no answer.

use std::fmt::Debug;
use std::fs::{self, File};
use std::io::Write as _;
use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::segment::Shelf;
use super::traffic::{History, Timing, Trials};
use super::*;
use crate::cache::Cache;
use crate::read::{self, Input};
use cairn_core::time::Nanos;

const SMALL: usize = 128;
const START: i64 = 1_741_096_800_000_000_000;
const MILLISECOND: i64 = 1_000_000;

/// A request to `web`, which calls `cart` after a delay. Times are in milliseconds.
#[derive(Debug, Clone)]
struct Request {
    start: i64,
    delay: i64,
    fails: bool,
    is_answered: bool,
}

impl Request {
    fn spans(&self, number: usize) -> String {
        let span = |(id, service, kind, after): (u64, &str, &str, i64)| {
            let start = START + (self.start + after) * MILLISECOND;
            let span = json!({"start_time": start, "duration_ms": 9 - id, "name": "get", "kind": kind,
                "trace_id": format!("{:032x}", number + 1), "span_id": id.to_string(),
                "parent_id": (id - 1).to_string(), "service": service, "error": self.fails});
            format!("{span}\n")
        };
        let all =
            [(1, "web", "server", 0), (2, "web", "client", 1), (3, "cart", "server", self.delay)];
        all.into_iter().take(if self.is_answered { 3 } else { 2 }).map(span).collect()
    }

    fn log(&self, number: usize) -> String {
        let time = Nanos(START + (self.start + self.delay) * MILLISECOND);
        let what = if self.fails { "ERROR basket lost" } else { "INFO basket read" };
        format!("{time} {what} trace_id={:032x}\n", number + 1)
    }
}

fn requests() -> impl Strategy<Value = Vec<Request>> {
    // Few distinct starts give many records of one instant.
    let starts = prop_oneof![0..4_i64, 0..600_000_i64];
    let delays = prop_oneof![9 => 2..5_i64, 1 => 0..300_000_i64];
    let request = (starts, delays, prop::bool::weighted(0.1), prop::bool::weighted(0.9)).prop_map(
        |(start, delay, fails, is_answered)| Request { start, delay, fails, is_answered },
    );
    // So few that there is room for all of them to cross into one segment.
    prop::collection::vec(request, 100..=SMALL)
}

fn written(requests: &[Request], line: fn(&Request, usize) -> String) -> String {
    requests.iter().enumerate().map(|(number, request)| line(request, number)).collect()
}

fn in_memory(files: &[(&str, &str)], segment_rows: usize) -> Index {
    let input = |(name, text): &(&str, &str)| Input::memory(name, text.as_bytes().into());
    Index::on(Shelf::default(), files.iter().map(input).collect(), segment_rows, &())
}

fn describe(index: &Index) -> Vec<String> {
    let mut all = vec![format!("{:?} {:?}", index.templates(), index.recorded)];
    for entry in index.templates().iter().flat_map(|template| index.entries(template.id)) {
        let (pointer, parent) = (entry.pointer(), entry.parent().map(Entry::pointer));
        let inside: Vec<_> = entry.inside().map(Entry::pointer).collect();
        let found = index.find(pointer).map(Entry::time);
        all.push(format!("{pointer} {found:?} {parent:?} {inside:?} {}", entry.self_millis()));
    }
    let mut traces: Vec<_> =
        index.traces().map(|one| (one.name(), one.entries().count())).collect();
    traces.sort();
    all.push(format!("{traces:?}"));
    let traffic = index.traffic();
    let spans: Vec<_> = traffic.spans.values().map(History::trials).collect();
    let mut merged: Vec<_> = spans.iter().flat_map(Trials::iter).collect();
    merged.sort_by_key(|(_, trial)| trial.time);
    let failed = merged.iter().enumerate().filter(|(_, (span, _))| span.failed).map(|one| one.0);
    assert!(
        failed.eq(Trials::having_in_all(&spans, |span| span.failed).iter().map(|hit| hit.position))
    );
    all.extend(trials(index, &traffic.requests));
    all.extend(trials(index, &traffic.hops));
    all.extend(trials(index, &traffic.lines));
    all.extend(trials(index, &traffic.spans));
    all.extend(trials(index, &traffic.calls));
    all
}

/// Every trial, and what the rollups say of a period.
fn trials<K: Debug, L: Debug>(index: &Index, histories: &BTreeMap<K, History<L>>) -> Vec<String> {
    let period = TimeRange { from: Nanos(START + 2 * MILLISECOND), to: Nanos(START).plus(400.0) };
    let mut all = Vec::new();
    for (key, history) in histories {
        let (trials, first) = (history.trials(), all.len());
        all.extend(trials.iter().map(|(label, trial)| {
            let pointer = index.entry(trial.record).pointer();
            format!("{key:?} {} {pointer} {:?} {label:?}", trial.time, trial.millis)
        }));
        assert!(trials.iter().map(|(_, trial)| trial.time).is_sorted());
        all[first..].sort();
        let inside = trials.within(period);
        assert_eq!(
            inside.len(),
            trials.iter().filter(|(_, one)| period.contains(one.time)).count()
        );
        all.push(format!("{} {}", inside.sum(Timing::Whole), inside.median(Timing::Own)));
    }
    all
}

#[track_caller]
fn assert_same(index: &Index, whole: &Index) {
    assert!(index.segments.len() > 2 && whole.segments.len() == 1);
    let (described, expected) = (describe(index), describe(whole));
    described.iter().zip(&expected).for_each(|(line, expected)| assert_eq!(line, expected));
    assert_eq!((described.len(), index.gaps()), (expected.len(), whole.gaps()));
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(5), cases: 24, max_shrink_iters: 0, ..Default::default()
    })]

    #[test]
    fn unordered_files_and_long_traces_read_the_same_in_many_segments_as_in_one(all in requests()) {
        let (spans, log) = (written(&all, Request::spans), written(&all, Request::log));
        let untimed = "no clock here\n".repeat(150);
        let files = [("spans.json", &*spans), ("cart.log", &log), ("cron.log", &untimed)];
        assert_same(&in_memory(&files, SMALL), &in_memory(&files, usize::MAX / 8));
    }
}

fn steady(count: i64) -> Vec<Request> {
    let request = |n| Request { start: 10 * n, delay: 25, fails: n % 50 == 0, is_answered: true };
    (0..count).map(request).collect()
}

fn on_disk(folder: &Path, cache: &Cache, segment_rows: usize) -> Index {
    let (mut inputs, _) = read::inputs(&[folder.to_owned()]);
    read::pin(&mut inputs, cache);
    Index::on(Shelf::new(cache, &"test"), inputs, segment_rows, &"test")
}

#[test]
fn files_that_grew_cost_only_their_last_segments() {
    let (all, home) = (steady(8_000), tempfile::tempdir().unwrap());
    let (data, cache) = (home.path().join("data"), Cache::new(home.path().join("cache"), u64::MAX));
    fs::create_dir(&data).unwrap();
    let files = [
        ("spans.json", Request::spans as fn(&Request, usize) -> String),
        ("cart.log", Request::log),
    ];
    let grow = |from: usize, to: usize| {
        for (name, line) in files {
            let mut file = File::options().create(true).append(true).open(data.join(name)).unwrap();
            (from..to).for_each(|n| file.write_all(line(&all[n], n).as_bytes()).unwrap());
        }
        let index = on_disk(&data, &cache, 1_024);
        assert_same(&index, &on_disk(&data, &Cache::default(), usize::MAX / 8));
        index.work_done().1
    };
    assert_eq!([grow(0, 7_900), grow(0, 0)], [4 * 7_900, 0]);
    // The rows after each file's last mark are spooled anew, once.
    assert!(grow(7_900, 7_950) < 4 * 7_900 / 2);
    assert!(grow(7_950, 8_000) < 4 * 1_024);
}

#[test]
fn a_trace_that_outgrows_its_segments_is_a_gap_and_loses_no_record() {
    let index = |spans: i64| {
        let span = |n: i64| {
            let span = json!({"start_time": START + n * MILLISECOND, "duration_ms": 1, "name": "get",
                "trace_id": "abcdef12", "span_id": (n + 1).to_string(), "parent_id": n.min(1).to_string()});
            format!("{span}\n")
        };
        in_memory(&[("spans.json", &(0..spans).map(span).collect::<String>())], SMALL)
    };
    let most = (plan::MOST_CROSSING * SMALL) as i64;
    assert_eq!(index(most).gaps(), []);
    let past = index(most + 1);
    assert_eq!((past.records() as i64, &*past.gaps()[0].source), (most + 1, "traces"));
    assert!(!past.traces().any(Trace::is_whole) && index(most).traces().all(Trace::is_whole));
}

#[test]
fn a_clock_that_is_hours_off_cuts_no_trace() {
    let late =
        |request: &Request| Request { delay: 3_600_000, start: 100 * request.start, ..*request };
    let spans = written(&Vec::from_iter(steady(1_000).iter().map(late)), Request::spans);
    let index = in_memory(&[("spans.json", &spans)], SMALL);
    assert_same(&index, &in_memory(&[("spans.json", &spans)], usize::MAX / 8));
}

#[test]
fn a_new_file_with_a_new_service_leaves_the_earlier_segments_and_their_traffic_as_they_are() {
    let (all, home) = (steady(2_000), tempfile::tempdir().unwrap());
    let (data, kept) = (home.path().join("data"), home.path().join("cache"));
    fs::create_dir(&data).unwrap();
    fs::write(data.join("spans.json"), written(&all, Request::spans)).unwrap();
    fs::write(data.join("cart.log"), written(&all, Request::log)).unwrap();
    let entries_after_opening = || {
        let index = on_disk(&data, &Cache::new(kept.clone(), u64::MAX), 256);
        assert_same(&index, &on_disk(&data, &Cache::default(), usize::MAX / 8));
        let read = |entry: std::io::Result<fs::DirEntry>| fs::read(entry.unwrap().path()).unwrap();
        fs::read_dir(&kept).unwrap().map(read).collect::<std::collections::HashSet<_>>()
    };
    let before = entries_after_opening();
    fs::write(data.join("auth.log"), format!("{} ERROR denied\n", Nanos(START).plus(60.0)))
        .unwrap();
    let written_anew = entries_after_opening().difference(&before).count();
    assert!(before.len() > 60 && written_anew < 10, "{written_anew} of {}", before.len());
}
