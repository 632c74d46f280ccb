use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};

/// What parsers trip on.
const SPLINTERS: [&str; 12] =
    ["", "\n", "\"", "\\", "{", "]", "é", "\u{1b}[2J", "-", "0", "18446744073709551615", "1e999"];

/// Checks each seed of a kind, then `cases` seeds with up to three stretches replaced.
fn holds(check: fn(&[u8]), kind: &str, cases: u32) {
    let mut paths: Vec<_> =
        super::seeds(kind).read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    let seeds: Vec<_> = paths.iter().map(|path| std::fs::read(path).unwrap()).collect();
    seeds.iter().for_each(|seed| check(seed));

    let edits = prop::collection::vec((any::<Index>(), 0..4_usize, select(&SPLINTERS)), 1..4);
    let mutated = (select(seeds), edits).prop_map(|(mut bytes, edits)| {
        for (at, length, splinter) in edits {
            let at = at.index(bytes.len() + 1);
            bytes.splice(at..bytes.len().min(at + length), splinter.bytes());
        }
        bytes
    });
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(8),
        failure_persistence: None,
        ..Config::default()
    };
    let outcome = TestRunner::new(config).run(&mutated, |bytes| {
        check(&bytes);
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn any_file_is_read_into_records_that_can_be_found_again() {
    holds(super::records, "files", 1_000);
}

#[test]
fn any_file_gives_plain_views_within_their_budget() {
    holds(super::views, "files", 200);
}

#[test]
fn any_text_is_parsed_or_refused_and_leaks_no_key() {
    holds(super::text, "text", 500);
}

#[test]
fn any_stream_gives_a_whole_reply_or_a_fault() {
    holds(super::replies, "replies", 1_000);
}

#[test]
fn any_call_is_answered_within_its_allowance() {
    holds(super::calls, "calls", 300);
}

#[test]
fn any_import_is_refused_whole_or_can_be_shown_and_resumed() {
    holds(super::sessions, "sessions", 30);
}
