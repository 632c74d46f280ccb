//! `cairn eval`: scoring runs against known answers.

use serde_json::json;

use crate::support::Sandbox;
use crate::support::server::{Reply, Server};

#[test]
fn the_built_in_investigator_finds_a_fault_and_leaves_a_calm_system_alone() {
    let scores =
        Sandbox::new().json(&["eval", "--scenario", "deep-latency,calm", "--seed", "5", "--json"]);
    let total = ["faults", "top1", "quiet", "false_alarms"].map(|key| scores["total"][key].clone());
    assert_eq!(total, [1, 1, 1, 0], "{scores:#}");
    assert!(scores["subject"].as_str().unwrap().contains("generated"));
}

#[test]
fn a_labelled_folder_counts_hits_second_places_misses_and_false_alarms() {
    let sandbox = Sandbox::new();
    for service in ["web", "db", "queue"] {
        sandbox.write(&format!("cases/a/{service}.log"), "2025-03-04T14:00:00Z ERROR it broke\n");
    }
    let labels = "\u{feff}Our incidents\r\nService\tCase\tAt\r\nweb\ta\t2025-03-04 14:00:00\r\n\t\t\r\n\
                  db\ta\r\nqueue\ta\r\nNone\ta\r\n";
    sandbox.write("cases/labels.tsv", labels);
    let verdict = json!({
        "symptom": "it broke",
        "cause": "web broke",
        "suspects": ["web", "db"],
        "confidence": "probable",
        "evidence": [{"pointer": "r1", "quote": "it broke"}],
        "gaps": ["no traces, metrics or events"],
    });
    let server = Server::start(move |request| match request.turns() {
        0 => Reply::call("log_patterns", json!({"service": "web"})),
        1 => Reply::call("note", json!({"text": "web says that it broke", "results": ["r1"]})),
        _ => Reply::call("conclude", verdict.clone()),
    });
    let args = ["eval", "--cases", "cases", "--model", "scripted", "--base-url", &server.url()];

    let text = sandbox.stdout(&args);
    let all: Vec<_> =
        text.lines().find(|line| line.starts_with("all")).unwrap().split_whitespace().collect();
    assert_eq!(all[..5], ["all", "1/4", "1/3", "2/3", "1/1"], "{text}");
    assert!(text.contains("confirmed 0/0, probable 1/4, undetermined 0/0."), "{text}");
    assert!(text.contains("Missed a: expected queue, got web"), "{text}");

    let told_when =
        || server.requests().iter().filter(|request| request.contains("began at about")).count();
    let before = told_when();
    sandbox.stdout(&[&args[..], &["--no-at"]].concat());
    assert!(before > 0 && told_when() == before);
}

#[test]
fn labels_that_cannot_be_used_are_refused_with_the_line() {
    let sandbox = Sandbox::new();
    sandbox.write("cases/a/web.log", "hello\n");
    let refusals = [
        ("case,service\na,web\n", "separated by tabs"),
        ("case\tservice\n", "lists no case"),
        ("case\tservice\nb\tweb\n", "line 2 names"),
        ("case\tservice\tat\na\tweb\tnoonish\n", "on line 2 is no time"),
    ];
    for (labels, reason) in refusals {
        sandbox.write("cases/labels.tsv", labels);
        let message = sandbox.failure(1, &["eval", "--cases", "cases"]);
        assert!(message.contains(reason), "{message}");
    }
}
