use opentelemetry_proto::tonic::common::v1::{AnyValue, any_value};
use opentelemetry_proto::tonic::logs::v1::{LogRecord, LogsData, ResourceLogs, ScopeLogs};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use prost::Message;

use super::*;

fn request(lines: usize) -> Vec<u8> {
    let record = |n: usize| LogRecord {
        time_unix_nano: 1 + n as u64,
        body: Some(AnyValue { value: Some(any_value::Value::StringValue(format!("line {n}"))) }),
        ..LogRecord::default()
    };
    let scope = ScopeLogs { log_records: (0..lines).map(record).collect(), ..Default::default() };
    let resource = ResourceLogs { scope_logs: vec![scope], ..Default::default() };
    LogsData { resource_logs: vec![resource] }.encode_to_vec()
}

fn prefixed(message: &[u8]) -> Vec<u8> {
    [&(message.len() as u32).to_be_bytes(), message].concat()
}

fn decoded(bytes: &[u8]) -> Vec<u8> {
    let mut text = Vec::new();
    as_json(Box::new(bytes), Arc::default()).read_to_end(&mut text).unwrap();
    text
}

#[test]
fn text_that_starts_with_blank_lines_stays_text() {
    for text in ["\n\n\n\n\nup\n", "\n \n\n\nup", "\néh\n", "\0\0\0\0\0\0", "\n"] {
        assert_eq!(decoded(text.as_bytes()), text.as_bytes());
    }
}

#[test]
fn wherever_a_file_is_cut_its_whole_records_are_read_and_the_cut_is_named() {
    let first = prefixed(&request(2));
    let file = [first.clone(), prefixed(&request(3))].concat();
    for end in first.len() + 1..file.len() {
        let text = String::from_utf8(decoded(&file[..end])).unwrap();
        assert!(text.contains(&format!("message 2 at byte {} is cut off", first.len())), "{text}");
        assert_eq!(text.matches("timeUnixNano").count(), text.matches("\"line ").count());
    }
    let text = String::from_utf8(decoded(&file[..file.len() - 1])).unwrap();
    assert_eq!(text.matches("\"line ").count(), 4);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..ProptestConfig::default() })]

    #[test]
    fn a_damaged_message_still_gives_lines_of_json(changes in prop::collection::vec((0..90_usize, any::<u8>()), 1..4)) {
        let mut second = prefixed(&request(5));
        changes.into_iter().for_each(|(at, byte)| second[at] = byte);
        let text = decoded(&[prefixed(&request(1)), second].concat());
        for line in String::from_utf8(text).unwrap().lines() {
            prop_assert!(serde_json::from_str::<serde_json::Value>(line).is_ok(), "{line}");
        }
    }
}
