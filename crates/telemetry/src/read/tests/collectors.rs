//! Prefixes that collectors add, lines that they split, and writers that they interleave.

use serde_json::json;

use super::*;

const POD: &str = "till-6f7d9c8b5d-k2x9p";
const NANOS: &str = "2025-03-04T14:00:01.000000000Z";

/// Each collector's prefix, and the service that it names.
const PREFIXES: [(&str, &str); 24] = [
    ("POD till ", "till"),
    ("POD app NANOS ", "till"),
    ("POD app 03-04 14:00:01 ", "till"),
    ("shop POD app ", "till"),
    ("\x1b[32mPOD\x1b[0m \x1b[36mapp\x1b[0m ", "till"),
    ("till-0 till ", "till"),
    ("POD ", "till"),
    ("[POD] ", "till"),
    ("[POD app] ", "till"),
    ("[pod/POD/app] NANOS ", "till"),
    ("shop/POD[app]: ", "till"),
    ("till-1  | ", "till"),
    ("shop_till.1.x7k2pq9@node-1    | ", "shop_till"),
    ("NANOS shop_till.1.x7k2pq9@node-1    | ", "shop_till"),
    ("0|till     | ", "till"),
    ("12|till | 2025-03-04T14:00:01: ", "till"),
    ("14:00:01 till.1  | ", "till"),
    ("2025-03-04T14:00:01.000000+00:00 app[till.1]: ", "till"),
    ("2025-03-04T14:00:01Z app[148e21ea] ord [info]", "-"),
    ("2025-03-04T14:00:01.000000+00:00 ecs/till/0f1e2d3c ", "till"),
    ("2025-03-04T14:00:01+00:00 2025/03/04/[$LATEST]0f1e2d3c ", "-"),
    ("2025-03-04T14:00:01 ", "-"),
    ("Mar 04 14:00:01 web till[77]: ", "till"),
    ("2025-03-04T14:00:01+0000 web till[77]: ", "till"),
];

#[test]
fn no_collector_hides_the_time_level_or_stack_trace_of_a_line() {
    let log = r#"{"time":"2025-03-04T14:00:01Z","level":"warn","msg":"ledger is slow"}
2025-03-04 14:00:01 INFO drawer opened
Traceback (most recent call last):
  File "till.py", line 2, in ring
    post(sale)
KeyError: 'sku'
2025-03-04 14:00:01 ERROR [main] shop.Till - printer jammed
java.io.IOException: busy
	at shop.Printer.send(Printer.java:4)"#;
    for (prefix, service) in PREFIXES {
        let prefix = prefix.replace("POD", POD).replace("NANOS", NANOS);
        let text: String = log.lines().map(|line| format!("{prefix}{line}\n")).collect();
        let mut found = lines(&text);
        // Where the prefix has no year, neither has a line without a time of its own.
        let crash = found.remove(2);
        assert!(crash.ends_with(&format!(":01Z Error {service} KeyError: 'sku'")), "{text}{crash}");
        let expected =
            [("Warn", "ledger is slow"), ("Info", "drawer opened"), ("Error", "printer jammed")];
        assert_eq!(
            found,
            expected.map(|(level, text)| format!("T:01Z {level} {service} {text}")),
            "{text}"
        );
    }
}

#[test]
fn the_words_of_an_ordinary_log_are_no_prefix() {
    for text in
        ["[worker-1] job done", "web-1 started twice", "cache-hit ratio low", "error | disk full"]
    {
        assert_eq!(lines(&format!("{text}\n").repeat(3))[0], format!("- Unknown - {text}"));
    }
}

#[test]
fn json_behind_an_unknown_prefix_is_read_and_a_payload_is_not() {
    let entry = r#"{"time":"2025-03-04T14:00:01Z","level":"error","msg":"locked"}"#;
    for prefix in ["logs/till.log:", "(till) >> ", "2025-03-04T14:00:01Z "] {
        assert_eq!(lines(&format!("{prefix}{entry}")), ["T:01Z Error - locked"]);
    }
    let payload = format!("2025-03-04 14:00:02 INFO received {entry}");
    assert_eq!(lines(&payload), [format!("T:02Z Info - received {entry}")]);
}

#[test]
fn a_split_line_is_joined_across_the_other_stream() {
    let cri =
        ["stdout P basket holds ", "stderr F ERROR jammed", "stdout F a pear", "stdout F closed"];
    let expected =
        ["T:01Z Unknown - basket holds a pear", "T:01Z Error - jammed", "T:01Z Unknown - closed"];
    assert_eq!(lines(&cri.map(|line| format!("{NANOS} {line}\n")).concat()), expected);
    let docker = [
        ("stdout", "basket holds "),
        ("stderr", "ERROR jammed\n"),
        ("stdout", "a pear\n"),
        ("stdout", "closed\n"),
    ];
    let docker = docker
        .map(|(stream, log)| format!("{}\n", json!({"log": log, "stream": stream, "time": NANOS})));
    assert_eq!(lines(&docker.concat()), expected);
}

#[test]
fn parts_that_a_log_driver_numbered_are_one_entry() {
    let parts = [(r#"{"level":"error","msg":"printer jam"#, false), (r#"med"}"#, true)];
    for [text, is_part, is_last] in [
        ["log", "partial_message", "partial_last"],
        ["MESSAGE", "CONTAINER_PARTIAL_MESSAGE", "CONTAINER_PARTIAL_LAST"],
    ] {
        let entries = parts.map(|(part, last)| {
            format!(
                "{}\n",
                json!({"time": NANOS, text: part, is_part: "true", is_last: last.to_string()})
            )
        });
        assert_eq!(lines(&entries.concat().repeat(2)), ["T:01Z Error - printer jammed"; 2]);
    }
}

#[test]
fn interleaved_traces_stay_whole_across_chunks() {
    let (java, python) = (failure(TRACES[0]), failure(TRACES[1]));
    let both = java.lines().zip(python.lines());
    let round: String = both.map(|(a, b)| format!("web-1 | {a}\njob-1 | {b}\n")).collect();
    let found = read(round.repeat(4_000)).0.records;
    assert_eq!(found.len(), 16_000);
    assert!(found.chunks(4).all(|four| four == ["failed+4", "failed+4", "next+0", "next+0"]));
}

#[test]
fn a_title_or_comment_around_json_is_reported_and_is_no_record() {
    let entry = json!({"time": NANOS, "level": "info", "msg": "up"});
    for above in ["# errors of Tuesday", "// from prod", "Export of till, 4 March"] {
        for json in [format!("{entry}\n"), format!("[\n{entry:#}\n]\n")] {
            let found = read(format!("{above}\n\n{json}")).0;
            assert_eq!(found.lines, ["T:01Z Info - up"], "{above} {json}");
            assert_eq!(found.problems, [format!("a title or comment was skipped: {above}")]);
        }
    }
    let mixed = format!("ERROR no config\n{entry}\n# Fatal error in V8\n");
    assert_eq!(lines(&mixed).len(), 3);
}
