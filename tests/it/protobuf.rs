//! OTLP Protobuf files, written by an encoder of the tests' own from the same data as OTLP JSON.

use std::fs::File;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use crate::support::backend::assert_has;
use crate::support::shop::{AT, Fault, Shop};
use crate::support::{Sandbox, gzip};

fn varint(mut number: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    [bytes, vec![number as u8]].concat()
}

fn delimited(field: u64, bytes: &[u8]) -> Vec<u8> {
    [&varint(field << 3 | 2), &varint(bytes.len() as u64), bytes].concat()
}

/// The numbers and types are those of OTLP's `.proto` files. `parent` is the member that holds it.
fn encode(parent: &str, object: &Value) -> Vec<u8> {
    let field = |key: &str, value: &Value| {
        let text = value.as_str().unwrap_or_default();
        let message = |field| delimited(field, &encode(key, value));
        let string = |field| delimited(field, text.as_bytes());
        let id = |field| {
            let byte = |at| u8::from_str_radix(&text[at..at + 2], 16).unwrap();
            delimited(field, &Vec::from_iter((0..text.len()).step_by(2).map(byte)))
        };
        let number = |field: u64| [varint(field << 3), varint(value.as_u64().unwrap())].concat();
        let fixed =
            |field: u64, bits: u64| [varint(field << 3 | 1), bits.to_le_bytes().into()].concat();
        match (parent, key) {
            ("", _) | (_, "resource" | "dataPoints") | ("resource", "attributes") => message(1),
            (_, "scopeSpans" | "scopeLogs" | "scopeMetrics" | "spans" | "logRecords") => message(2),
            (_, "metrics" | "value") => message(2),
            (_, "body" | "gauge") => message(5),
            ("logRecords", "attributes") => message(6),
            (_, "status") => message(15),
            (_, "key" | "stringValue") | ("metrics", "name") => string(1),
            (_, "name") => string(5),
            (_, "traceId") => id(1),
            (_, "spanId") => id(2),
            (_, "parentSpanId") => id(4),
            (_, "severityNumber") => number(2),
            (_, "code") => number(3),
            (_, "kind") => number(6),
            ("logRecords", "timeUnixNano") => fixed(1, text.parse().unwrap()),
            (_, "timeUnixNano") => fixed(3, text.parse().unwrap()),
            (_, "asDouble") => fixed(4, value.as_f64().unwrap().to_bits()),
            (_, "startTimeUnixNano") => fixed(7, text.parse().unwrap()),
            (_, "endTimeUnixNano") => fixed(8, text.parse().unwrap()),
            _ => panic!("{parent}.{key}"),
        }
    };
    let members = object.as_object().unwrap().iter().flat_map(|(key, value)| {
        let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        items.iter().map(move |item| (key, item))
    });
    members.flat_map(|(key, value)| field(key, value)).collect()
}

fn prefixed(message: &[u8]) -> Vec<u8> {
    [&(message.len() as u32).to_be_bytes(), message].concat()
}

fn pair(key: &str, value: &str) -> Value {
    json!({"key": key, "value": {"stringValue": value}})
}

fn nanos(second: u64) -> String {
    format!("{}000000000", 1_714_557_600 + second)
}

fn log(second: u64, body: &str) -> Value {
    let record = json!({"timeUnixNano": nanos(second), "severityNumber": 13,
        "body": {"stringValue": body}, "attributes": [pair("zone", "north")]});
    let resource = json!({"attributes": [pair("service.name", "cart")]});
    json!({"resourceLogs": [{"resource": resource, "scopeLogs": [{"logRecords": [record]}]}]})
}

/// Requests with all three signals, in which `cart` begins to fail.
fn incident() -> Vec<Value> {
    let sandbox = Sandbox::new();
    Shop::with(Fault::Fails, "cart", 1).write(&sandbox, &["traces"]);
    let traces = std::fs::read_to_string(sandbox.path().join("data/traces.jsonl")).unwrap();
    let traces = traces.lines().map(|line| serde_json::from_str(line).unwrap());
    let point =
        |n: u64| json!({"timeUnixNano": nanos(n * 10), "asDouble": if n < 15 { 0.0 } else { 9.5 }});
    let metric =
        json!({"name": "queue_depth", "gauge": {"dataPoints": Vec::from_iter((0..30).map(point))}});
    let resource = json!({"attributes": [pair("service.name", "cart")]});
    let metrics = json!({"resourceMetrics": [{"resource": resource, "scopeMetrics": [{"metrics": [metric]}]}]});
    traces
        .chain((150..300).map(|n| log(n, &format!("retry {n} of the ledger"))))
        .chain([metrics])
        .collect()
}

fn holding(bytes: impl AsRef<[u8]>) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("otlp", bytes);
    sandbox
}

#[test]
fn protobuf_gives_the_templates_the_metrics_and_the_diagnosis_that_json_gives() {
    let requests = incident();
    let seen = |sandbox: Sandbox| {
        let tool = |name| sandbox.stdout(&["tool", name, "--from", "otlp", "--at", AT]);
        let views = sandbox.stdout(&["patterns", "otlp"]) + &tool("metrics") + &tool("changes");
        // A pointer's check is of the bytes, and JSON has many spellings.
        regex::Regex::new(r"~\w{5}").unwrap().replace_all(&views, "").into_owned()
    };
    let json = seen(holding(String::from_iter(requests.iter().map(|it| format!("{it}\n")))));
    assert_has(&json, &["retry <number> of the ledger", "queue_depth", "cart"]);
    let file = requests.iter().flat_map(|request| prefixed(&encode("", request)));
    assert_eq!(seen(holding(Vec::from_iter(file))), json);
}

#[test]
fn every_framing_is_read_and_a_pointer_opens_its_record() {
    let requests = [log(1, "first"), log(2, "second")];
    let messages = requests.each_ref().map(|request| encode("", request));
    let pack = |bytes: &[u8]| zstd::encode_all(bytes, 0).unwrap();
    let plain = messages.each_ref().map(|message| prefixed(message)).concat();
    let second = regex::Regex::new(r"f1:2\S*~\w{5}").unwrap();
    for file in [
        messages.each_ref().map(|message| prefixed(&pack(message))).concat(),
        requests.map(|request| prefixed(&pack(request.to_string().as_bytes()))).concat(),
        pack(&plain),
        plain,
        messages.concat(),
        gzip(&messages.concat()),
    ] {
        let sandbox = holding(file);
        let records = |arguments: Value| {
            sandbox.stdout(&["tool", "records", &arguments.to_string(), "--from", "otlp"])
        };
        let listed = records(json!({"contains": "second"}));
        let pointer = second.find(&listed).expect(&listed);
        assert_has(&records(json!({"pointer": pointer.as_str()})), &["cart", "second", "north"]);
    }
}

/// Limit: A Protobuf message
/// Limit: Attributes, events and points of one Protobuf record
#[test]
fn damage_is_a_gap_that_names_its_place_and_the_rest_is_read() {
    let good = prefixed(&encode("", &log(1, "fine")));
    let nest = |record: &[u8]| prefixed(&delimited(1, &delimited(2, &delimited(2, record))));
    // With so much noise, it packs too little to be refused as a bomb.
    let mut large = vec![0; (32 << 20) + 1];
    ChaCha8Rng::seed_from_u64(1).fill(&mut large[..200_000]);
    let large = prefixed(&zstd::encode_all(&large[..], 1).unwrap());
    for (middle, records, problem) in [
        (nest(&[0x2a, 0x7f, 1]), 2, "not valid OTLP"),
        (prefixed(&[0xff; 9]), 2, "not valid Protobuf"),
        (nest(&[0x32, 0].repeat(200_001)), 2, "over 200000 values"),
        (large, 2, "unpacks to over 32 MiB"),
        (vec![0x7f, 0xff, 0xff, 0xff], 1, "damaged or over 32 MiB"),
        (vec![0x01, 0xff, 0xff, 0xff, 0xff], 1, "is cut off"),
    ] {
        let found =
            holding([&good[..], &middle, &good].concat()).json(&["patterns", "otlp", "--json"]);
        let place = format!("message 2 at byte {}", good.len());
        assert_has(&found["problems"].to_string(), &[&place, problem]);
        assert_eq!(found["records"], records, "{found}");
    }
}

#[test]
fn protobuf_from_standard_input_is_exported_as_redacted_text() {
    let message = prefixed(&encode("", &log(1, "login failed password=qzqsecretqzq")));
    let sandbox = holding([&message[..], &message[..9]].concat());
    let mut run = sandbox.command(&["run", "why?", "--from", "-", "--json"]);
    assert!(
        run.stdin(File::open(sandbox.path().join("otlp")).unwrap())
            .output()
            .unwrap()
            .status
            .success()
    );
    let export = sandbox.stdout(&["export", "last"]);
    assert!(!export.contains("qzqsecret"), "{export}");
    let other = Sandbox::new();
    other.write("session.jsonl", export);
    other.stdout(&["import", "session.jsonl"]);
    let files = ignore::WalkBuilder::new(other.home()).standard_filters(false).build().flatten();
    let copy = files.into_iter().find(|file| file.file_name() == "stdin.log").unwrap();
    let overview = other.stdout(&["tool", "overview", "--from", copy.path().to_str().unwrap()]);
    assert_has(&overview, &["cart: 1 log", "is cut off"]);
    assert_has(&std::fs::read_to_string(copy.path()).unwrap(), &["login failed password=["]);
}
