//! Structured formats, from a file to the records that `cairn patterns` counts.

use serde_json::{Value, json};

use crate::support::{Sandbox, gzip};

const FROM: &str = "2024-05-13T07:08:09Z";
const TO: &str = "2024-05-13T07:08:10Z";
const NANOS: [&str; 2] = ["1715584089000000000", "1715584090000000000"];

/// The records, the times and the templates of a file whose name says nothing.
#[track_caller]
fn read(content: impl AsRef<[u8]>) -> Value {
    let sandbox = Sandbox::new();
    sandbox.write("export", content);
    let found = sandbox.json(&["patterns", "export", "--json"]);
    let templates: Vec<_> =
        found["templates"].as_array().unwrap().iter().map(|t| &t["template"]).collect();
    json!([found["records"], found["from"], found["to"], templates])
}

fn complaints(content: &str) -> String {
    let sandbox = Sandbox::new();
    sandbox.write("export", content);
    String::from_utf8(sandbox.run(&["patterns", "export"]).stderr).unwrap()
}

/// The same two records in each format.
fn exports() -> Vec<String> {
    let entries =
        [FROM, TO].map(|time| json!({"time": time, "level": "info", "msg": "cart saved"}));
    let docker = [FROM, TO].map(|time| json!({"time": time, "log": "INFO cart saved\n"}));
    let loki = json!({"stream": {"app": "cart"}, "values": NANOS.map(|time| [time, "cart saved"])});
    let spans =
        NANOS.map(|time| json!({"spanId": "1", "name": "cart saved", "startTimeUnixNano": time}));
    vec![
        format!("{}\n{}\n", entries[0], entries[1]),
        format!("{:#}\n{:#}", entries[0], entries[1]),
        format!("{:#}", json!(entries)),
        format!("{}\n\n{}", docker[0], docker[1]),
        format!("# pasted\n```json\n[{}, {},]\n```\n", entries[0], entries[1]),
        "time,msg\r45425.297326389,cart saved\r45425.297337963,\x1b[1mcart saved\x1b[0m\r".into(),
        json!({"data": {"result": [loki]}}).to_string(),
        format!("{:#}", json!({"batches": [{"scopeSpans": [{"spans": spans}]}]})),
        format!("timestamp,message\n{FROM},cart saved\n{TO},\"cart saved\"\n"),
        "Logs of cart\n\nDate;Time;Message\n13/05/2024;07:08:09;cart saved\n;;\n13/05/2024;07:08:10;cart saved".into(),
    ]
}

#[test]
fn every_format_gives_the_same_records_however_it_was_saved() {
    let expected = json!([2, FROM, TO, ["cart saved"]]);
    for text in exports() {
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [
            text.clone().into_bytes(),
            windows.into_bytes(),
            utf16,
            gzip(text.as_bytes()),
            text.replace('\n', "\r").into_bytes(),
        ] {
            assert_eq!(read(bytes), expected, "{text}");
        }
    }
}

#[test]
fn one_date_that_reads_only_one_way_settles_the_others() {
    let table = "time,msg\n01/05/2024 07:00:00,up\n13/05/2024 07:08:10,up\n";
    assert_eq!(read(table), json!([2, "2024-05-01T07:00:00Z", TO, ["up"]]));
    assert_eq!(complaints(table), "");
    assert!(complaints("time,msg\n01/05/2024 07:00:00,up\n").contains("month first"));
}

#[test]
fn a_broken_line_among_json_lines_is_a_record_and_is_reported() {
    let text = format!("{0}\n{{\"msg\": \"cut of\n{0}\n", json!({"time": FROM, "msg": "up"}));
    assert_eq!(read(&text)[0], 3);
    assert!(complaints(&text).contains("JSON"));
}

#[test]
fn deep_nesting_is_refused_and_the_other_files_are_read() {
    let sandbox = Sandbox::new();
    sandbox.write("logs/deep.json", "{\"a\":".repeat(200_000));
    sandbox.write("logs/web.log", format!("{FROM} INFO up\n"));
    let output = sandbox.run(&["patterns", "logs", "--json"]);
    assert!(String::from_utf8_lossy(&output.stderr).contains("nested more than 128"));
    assert_eq!(serde_json::from_slice::<Value>(&output.stdout).unwrap()["records"], 1);
}
