//! An index from the cache is the one that reading everything would give.

use std::fmt::Write as _;
use std::fs::{self, File};
use std::io::Write as _;
use std::ops::Range;
use std::path::PathBuf;
use std::time::{Duration, UNIX_EPOCH};

use super::*;
use crate::cache::Cache;
use crate::read;

struct Folder(tempfile::TempDir);

impl Folder {
    fn with(files: &[(&str, &str)]) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        fs::create_dir(folder.path("")).unwrap();
        files.iter().for_each(|(name, text)| folder.append(name, text));
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join("data").join(name)
    }

    /// The file's date stays the same, so that no test depends on when it runs.
    fn append(&self, name: &str, text: &str) {
        let mut file = File::options().create(true).append(true).open(self.path(name)).unwrap();
        file.write_all(text.as_bytes()).unwrap();
        self.date(name, "2025-03-04T20:00:00Z");
    }

    fn date(&self, name: &str, time: &str) {
        let file = File::options().append(true).open(self.path(name)).unwrap();
        let second = time.parse::<jiff::Timestamp>().unwrap().as_second() as u64;
        file.set_modified(UNIX_EPOCH + Duration::from_secs(second)).unwrap();
    }

    fn open(&self, max_bytes: u64) -> Index {
        let folder = if max_bytes == 0 { "unused" } else { "cache" };
        let cache = Cache::new(self.0.path().join(folder), max_bytes);
        let (mut inputs, _) = read::inputs(&[self.path("")]);
        read::pin(&mut inputs, &cache);
        Index::open(inputs, Vec::new(), None, &cache, &"test")
    }

    /// The bytes that an index with the cache had to parse. It must equal one without.
    #[track_caller]
    fn bytes_read(&self) -> u64 {
        let cached = self.open(u64::MAX);
        assert!(describe(&cached) == describe(&self.open(0)), "the cache changed the index");
        cached.work_done().0
    }

    fn entries(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.0.path().join("cache")).unwrap();
        entries.map(|entry| entry.unwrap().path()).collect()
    }
}

fn describe(index: &Index) -> String {
    let mut text = format!("{:?} {:?} {:?}", index.templates(), index.gaps(), index.metrics());
    for entry in index.templates().iter().flat_map(|template| index.entries(template.id)) {
        let parent = entry.parent().map(Entry::pointer);
        write!(
            text,
            "{} {:?} {parent:?} {}",
            entry.pointer(),
            entry.row().time,
            entry.self_millis()
        )
        .unwrap();
    }
    let last =
        index.templates().iter().filter_map(|template| index.entries(template.id).next_back());
    text + &format!("{:?}", index.read(&last.collect::<Vec<_>>()))
}

/// About 200 bytes a record. Every seventh has a stack trace.
fn log(records: Range<usize>) -> String {
    let record = |n: usize| {
        let time = format!("Mar  4 14:{:02}:{:02} web-1 shop[7]:", n / 600 % 60, n / 10 % 60);
        match n % 7 {
            0 => format!(
                "{time} ERROR order {n} failed\njava.io.IOException: closed\n\tat a.B.c(B.java:4)\n"
            ),
            _ => format!(
                "{time} INFO order {n} paid user=u{} {}\n",
                n % 1_500,
                "and so on ".repeat(15)
            ),
        }
    };
    records.map(record).collect()
}

/// About 500 bytes a line. Each has the root of one trace and a child in the trace before.
fn spans(lines: Range<u64>) -> String {
    let line = |n: u64| {
        let span = |trace: u64, id: u64| {
            let start = 1_741_096_800_000_000_000 + trace * 1_000_000;
            serde_json::json!({"traceId": format!("{trace:032x}"), "spanId": format!("{id:016x}"),
                "parentSpanId": if id == 1 { "" } else { "0000000000000001" }, "name": "get",
                "startTimeUnixNano": start, "endTimeUnixNano": start + 9_000_000 / id})
        };
        let spans = [span(n + 2, 1), span(n + 1, 2)];
        format!("{}\n", serde_json::json!({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}))
    };
    lines.map(line).collect()
}

const CHUNK: u64 = 512 << 10;

#[test]
fn files_that_grew_are_read_from_their_last_chunk_wherever_they_had_broken_off() {
    let (log, spans) = (log(0..11_000), spans(0..4_500));
    let inside_a_stack_trace = log[..1_400_000].rfind("\tat a.B").unwrap() + 4;
    let ((log, more_log), (spans, more_spans)) =
        (log.split_at(inside_a_stack_trace), spans.split_at(1_400_000));
    let metrics = "time,cart_memory\n1741096800,1 MiB\n1741096860,2 MiB\n";
    let folder = Folder::with(&[("a.log", log), ("b.json", spans), ("c.csv", metrics)]);
    assert!(folder.bytes_read() > 2_790_000);
    assert_eq!(folder.bytes_read(), 0);
    for (name, more) in [("a.log", more_log), ("b.json", more_spans)] {
        folder.append(name, more);
        assert!(folder.bytes_read() < more.len() as u64 + 2 * CHUNK + 200_000, "{name}");
    }
    let index = folder.open(u64::MAX);
    assert_eq!((index.records(), index.gaps(), index.traces().count()), (20_000, &[][..], 4_501));
}

#[test]
fn a_rotated_file_is_reused_and_one_that_was_edited_cut_or_redated_is_not() {
    let text = log(0..7_000);
    let (folder, len) = (Folder::with(&[("shop.log", &text)]), text.len() as u64);
    assert_eq!(folder.bytes_read(), len);
    let replace = |text: &str| {
        fs::write(folder.path("shop.log"), "").unwrap();
        folder.append("shop.log", text);
    };
    replace(&text.replace("order 3001 paid", "order 3001 lost"));
    assert_eq!(folder.bytes_read(), len);
    replace(&text[..len as usize - 1_000]);
    assert_eq!(folder.bytes_read(), len - 1_000);
    // Its times have no year.
    folder.date("shop.log", "2023-03-04T20:00:00Z");
    assert_eq!(folder.bytes_read(), len - 1_000);
    fs::rename(folder.path("shop.log"), folder.path("shop.log.1")).unwrap();
    folder.append("shop.log", &log(7_000..7_010));
    assert!(folder.bytes_read() < CHUNK);
}

#[test]
fn damaged_pages_are_found_on_opening_and_also_while_the_index_is_open() {
    let folder = Folder::with(&[("shop.log", &log(0..4_000))]);
    let whole = folder.bytes_read();
    let open = folder.open(u64::MAX);
    for entry in folder.entries() {
        File::options().write(true).open(entry).unwrap().write_all(&[0xff; 64]).unwrap();
    }
    assert!(!open.is_damaged());
    describe(&open);
    assert!(open.is_damaged());
    assert_eq!([folder.bytes_read(), folder.bytes_read()], [whole, 0]);
}

#[test]
fn a_record_and_its_neighbours_are_found_across_pages() {
    let index = Folder::with(&[("shop.log", &log(0..2_000))]).open(0);
    let mut all: Vec<_> = index.templates().iter().flat_map(|t| index.entries(t.id)).collect();
    all.sort_by_key(|entry| entry.pointer());
    let pointers = |entries: &[Entry]| entries.iter().map(|e| e.pointer()).collect::<Vec<_>>();
    for at in [0, 1_000, 1_999] {
        let (mut before, after) = index.neighbours(index.find(all[at].pointer()).unwrap(), 200);
        before.reverse();
        assert_eq!(pointers(&before), pointers(&all[at.saturating_sub(200)..at]));
        assert_eq!(pointers(&after), pointers(&all[at + 1..2_000.min(at + 201)]));
    }
    let paid = index.entries(index.templates().iter().max_by_key(|t| t.count()).unwrap().id);
    for time in paid.times().step_by(97) {
        let period = TimeRange { from: time, to: time.plus(70.0) };
        assert_eq!(paid.within(period).len(), paid.clone().filter(|e| e.is_in(period)).count());
    }
}
