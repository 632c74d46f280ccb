mod collectors;
mod crashes;
mod fields;
mod times;

use std::io::Write;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::record::{Record, Series};

#[derive(Default)]
struct Found {
    /// Each record's message, and after a `+` its lines of detail.
    records: Vec<String>,
    /// Each record as `time level service message`, with `T` for the usual minute.
    lines: Vec<String>,
    details: Vec<String>,
    problems: Vec<String>,
    places: Vec<Place>,
    raw: Vec<Option<String>>,
}

impl Sink for Found {
    fn record(&mut self, record: &Record<'_>) {
        self.records.push(format!("{}+{}", record.message, record.detail.lines().count()));
        let time = record.time.map_or("-".to_owned(), |time| time.to_string());
        let time = time.replace("2025-03-04T14:00", "T");
        let service = if record.service.is_empty() { "-" } else { record.service };
        self.lines.push(format!("{time} {:?} {service} {}", record.level, record.message));
        self.details.push(record.detail.to_owned());
        self.places.push(record.place);
        self.raw.push(Some(record.raw.to_owned()));
    }

    fn series(&mut self, _: Series) {}

    fn problem(&mut self, _: Place, reason: &str) {
        self.problems.push(reason.to_owned());
    }
}

/// What is found, and the text at each place when it is fetched again.
fn read(bytes: impl AsRef<[u8]>) -> (Found, Vec<Option<String>>) {
    read_input(&Input::memory("test", bytes.as_ref().into()))
}

/// The records of a text, after checking that each one can be read again from its place.
#[track_caller]
fn lines(text: &str) -> Vec<String> {
    let input = Input::memory("test", text.as_bytes().into());
    let dialect = input.read(&AtomicU64::new(0), Found::default, |_| {}).unwrap();
    let (found, fetched) = read_input(&input);
    for ((raw, place), record) in fetched.iter().zip(&found.places).zip(&found.records) {
        let mut again = Found::default();
        dialect.reread(raw.as_ref().unwrap(), *place, &mut again);
        assert_eq!(again.records, std::slice::from_ref(record), "{text}");
    }
    found.lines
}

fn read_input(input: &Input) -> (Found, Vec<Option<String>>) {
    let mut all = Found::default();
    let merge = |part: Found| {
        all.records.extend(part.records);
        all.lines.extend(part.lines);
        all.details.extend(part.details);
        all.problems.extend(part.problems);
        all.places.extend(part.places);
        all.raw.extend(part.raw);
    };
    let dialect = input.read(&AtomicU64::new(0), Found::default, merge).unwrap();
    let fetched = input.fetch(&dialect, &all.places).unwrap();
    (all, fetched)
}

const TRACES: [&str; 4] = [
    "java.io.IOException: closed\n\tat a.B.run(B.java:4)\nCaused by: a.NetException: reset\n\t... 3 more",
    "Traceback (most recent call last):\n  File \"a.py\", line 2, in run\n    1 / 0\nZeroDivisionError: by zero",
    "panic: nil map\ngoroutine 1 [running]:\nmain.run(0x1)\n\t/app/main.go:9 +0x1d",
    "TypeError: x is undefined\n    at run (/app/a.js:3:9)\n    at /app/b.js:1:1\n    at next (/app/c.js:7:2)",
];

fn failure(trace: &str) -> String {
    format!("2024-03-25 14:22:01 ERROR failed\n{trace}\n2024-03-25 14:22:02 INFO next\n")
}

#[test]
fn a_stack_trace_joins_its_record_however_it_is_wrapped() {
    let wrappers: [fn(&str) -> String; 5] = [
        |line| format!("{line}\n"),
        |line| format!("{line}\r\n"),
        |line| format!("2024-03-25T14:22:01.5Z stderr F {line}\n"),
        |line| format!("web-1  | {line}\n"),
        |line| {
            format!(
                "{}\n",
                serde_json::json!({"log": format!("{line}\n"), "stream": "stderr", "time": "2024-03-25T14:22:01Z"})
            )
        },
    ];
    for wrap in wrappers {
        for trace in TRACES {
            let text: String = failure(trace).lines().map(wrap).collect();
            assert_eq!(read(&text).0.records, ["failed+4", "next+0"], "{text}");
        }
    }
}

#[test]
fn the_pieces_of_a_split_line_are_one_record() {
    let cri = "2024-03-25T14:22:01Z stdout P one \n2024-03-25T14:22:01Z stdout F line\n";
    assert_eq!(read(cri).0.records, ["one line+0"]);
    let docker = ["one ", "line\\n", "its rest is lost", "14:22:01 INFO next\\n"].map(|log| {
        format!("{{\"log\":\"{log}\",\"stream\":\"stdout\",\"time\":\"2024-03-25T14:22:01Z\"}}\n")
    });
    assert_eq!(read(docker.concat()).0.records, ["one line+0", "its rest is lost+0", "next+0"]);
}

#[test]
fn a_line_that_fits_nothing_is_a_record() {
    assert_eq!(read("2024-03-25 14:22:01 INFO up\n%%% what\n").0.records, ["up+0", "%%% what+0"]);
    let untimed = "sent to:\n   padded\njava.io.IOException: closed\nat noon\n";
    assert_eq!(read(untimed).0.records.len(), 4);
    assert_eq!(read(b"caf\xe9 closed\n").0.records, ["caf? closed+0"]);
}

#[test]
fn no_record_is_cut_between_chunks_and_each_can_be_fetched_again() {
    let text: String =
        (0..12_000).map(|n| format!("{n}th\n{}", failure(TRACES[n * n / 7 % 4]))).collect();
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packed.write_all(text.as_bytes()).unwrap();
    let (found, fetched) = read(packed.finish().unwrap());
    assert_eq!(found.records.len(), 36_000);
    assert!(found.records.chunks(3).all(|three| three[1..] == ["failed+4", "next+0"]));
    assert_eq!(found.places.last().unwrap().line, text.lines().count() as u64);
    assert!(fetched == found.raw);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), ..Default::default() })]

    #[test]
    fn every_line_of_one_writer_lies_in_exactly_one_record(
        lines in prop::collection::vec(
            ("(\tat a.B\\(B:1\\)|  é|a.BError: x|# Time: 1|goroutine 1 \\[a\\]:|ERROR x:|panic: x|\\})\r?\n", "[FP]", any::<bool>()), 0..20,
        ),
        prefix in "2024-03-25 14:22:01 |2024-03-25T14:22:01Z stdout TAG ",
    ) {
        let line = |(line, tag, is_prefixed): &(String, String, bool)| {
            format!("{}{line}", if *is_prefixed { prefix.replace("TAG", tag) } else { String::new() })
        };
        let text = format!("x\n{}", lines.iter().map(line).collect::<String>());
        let raw: Vec<_> = read(&text).0.raw.into_iter().flatten().collect();
        let lines: Vec<_> = raw.iter().flat_map(|raw| raw.lines()).collect();
        prop_assert_eq!(lines, text.lines().collect::<Vec<_>>());
    }

    #[test]
    fn other_spaces_and_line_ends_change_no_record_and_each_is_fetched_as_it_was_read(
        traces in prop::collection::vec(prop::sample::select(&TRACES[..]), 1..4),
        spaces in prop::collection::vec(prop::sample::select(&[" ", "\u{a0}", "\u{202f}"][..]), 1..9),
        line_end in "\n|\r\n|\r",
        prefix in "|2024-03-25T14:22:01Z stdout F |web-1  \\| ",
    ) {
        let text: String = traces.into_iter().map(failure).collect();
        let clean: String = text.lines().map(|line| format!("{prefix}{line}\n")).collect();
        let words = clean.split(' ').zip(spaces.iter().cycle());
        let saved: String = words.flat_map(|(word, space)| [word, space]).collect();
        let (found, fetched) = read(saved.replace('\n', &line_end));
        prop_assert_eq!(found.records, read(clean).0.records);
        prop_assert_eq!(fetched, found.raw);
    }

    #[test]
    fn a_line_is_the_same_however_its_runtime_splits_it(
        pieces in prop::collection::vec("[a-z][a-z \"\\\\é]{0,8}[a-z]", 1..6), lines in 1..4_usize, docker: bool,
    ) {
        let wrap = |(number, piece): (usize, &String)| match (docker, number + 1 == pieces.len()) {
            (false, last) => format!("2024-03-25T14:22:01Z stdout {} {piece}\n", if last { 'F' } else { 'P' }),
            (true, last) => {
                let log = format!("{piece}{}", if last { "\n" } else { "" });
                format!("{}\n", serde_json::json!({"log": log, "stream": "stdout", "time": "2024-03-25T14:22:01Z"}))
            }
        };
        // Docker's pieces are known by a file in which most lines end.
        let whole = format!("{}\n", serde_json::json!({"log": "up\n", "stream": "stdout"})).repeat(5);
        let text = whole + &pieces.iter().enumerate().map(wrap).collect::<String>().repeat(lines);
        prop_assert_eq!(&read(text).0.records[5..], vec![format!("{}+0", pieces.concat()); lines]);
    }
}
