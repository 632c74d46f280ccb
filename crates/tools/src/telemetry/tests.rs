//! What the host relies on: the budget, the facts, and pointers within one process.

use std::path::Path;

use serde_json::{Value, json};

use super::*;
use cairn_core::facts::{Examined, Figure};
use cairn_scenario::Scenario;

fn tools(folder: &Path, at: Option<Timestamp>) -> Telemetry {
    let index = Files { paths: vec![folder.to_owned()], ..Files::default() }
        .index(&mut Catalog::default())
        .unwrap();
    Telemetry::new(
        index,
        &[],
        Drawn::default(),
        Options { at, tokens: 3_000, views: true, ..Options::default() },
    )
}

/// The tools over a gateway whose origin stops answering, and the name of that origin.
fn incident() -> (tempfile::TempDir, Telemetry, String) {
    let folder = tempfile::tempdir().unwrap();
    let truth = Scenario::GatewayTimeout.write(0, folder.path()).unwrap();
    let tools = tools(folder.path(), Some(truth.at));
    (folder, tools, truth.culprit.unwrap())
}

fn call(tools: &Telemetry, name: &str, arguments: &Value) -> View {
    tools.view(&Query::parse(name, &arguments.to_string()).unwrap().into()).unwrap()
}

#[test]
fn every_view_fits_its_budget_and_is_never_cut_short() {
    let (_folder, mut tools, origin) = incident();
    let index = tools.index.clone();
    let failed = index.templates().iter().filter(|template| template.failed > 0);
    let failed =
        failed.map(|template| index.entries(template.id).find(|entry| entry.failed()).unwrap());
    let mut calls = vec![("overview", json!({})), ("records", json!({"limit": 500}))];
    for name in ["log_patterns", "span_patterns", "service_edges", "metrics", "events"] {
        calls.extend([(name, json!({})), (name, json!({"service": origin, "from": "14:05"}))]);
    }
    for grouping in ["broad", "detailed"] {
        calls.extend(
            ["log_patterns", "span_patterns"].map(|name| (name, json!({"grouping": grouping}))),
        );
    }
    for entry in failed {
        calls.push(("log_patterns", json!({"template": entry.template().id.to_string()})));
        calls.push(("records", json!({"pointer": entry.pointer().to_string(), "around": 9})));
        calls.extend(entry.trace().map(|trace| ("trace", json!({"id": trace.name()}))));
    }
    for tokens in [400, 700, 3_000] {
        tools.options.tokens = tokens;
        for (name, arguments) in &calls {
            let view = call(&tools, name, arguments).text;
            assert!(
                text::tokens(&view) <= tokens && view.lines().count() > 1,
                "{tokens} {arguments}\n{view}"
            );
            assert!(
                !view.lines().any(|line| line.starts_with("Folded") && line.ends_with('…')),
                "{view}"
            );
        }
    }
}

#[test]
fn slow_calls_are_troubled_although_none_fails() {
    let folder = tempfile::tempdir().unwrap();
    let truth = Scenario::DeepLatency.write(0, folder.path()).unwrap();
    let edges =
        call(&tools(folder.path(), Some(truth.at)), "service_edges", &json!({})).facts.edges;
    assert!(edges.iter().any(|edge| edge.troubled && Some(&edge.callee) == truth.culprit.as_ref()));
}

fn one_log(text: &str) -> (tempfile::TempDir, Telemetry) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("app.log"), text).unwrap();
    let tools = tools(folder.path(), None);
    (folder, tools)
}

#[test]
fn a_long_record_is_read_whole_page_by_page_or_from_a_match() {
    let words: String = (0..5_000).map(|n| format!(" wörd{n}")).collect();
    let raw = format!("2025-03-04T14:00:00Z ERROR dump{words}");
    let (_folder, tools) = one_log(&raw);
    let pointer = tools.index.entries(tools.index.templates()[0].id).next().unwrap().pointer();
    let (pointer, mut read, mut offset) = (pointer.to_string(), String::new(), Some(0));
    while let Some(from) = offset {
        let page = call(&tools, "records", &json!({"pointer": pointer, "offset": from})).text;
        read.extend(page.lines().filter_map(|line| line.strip_prefix("    > ")));
        let next = page.split_once("\"offset\":").and_then(|(_, rest)| rest.split(' ').next());
        offset = next.map(|next| next.parse::<usize>().unwrap());
    }
    assert_eq!(read, raw);
    let found = call(&tools, "records", &json!({"pointer": pointer, "contains": "wörd4321"})).text;
    assert!(found.contains("wörd4320 wörd4321 wörd4322"), "{found}");
}

#[test]
fn one_time_for_both_ends_means_the_minutes_around_it_except_for_records() {
    let lines = (0..20).map(|minute| format!("2025-03-04T14:{minute:02}:00Z INFO tick\n"));
    let (_folder, tools) = one_log(&lines.collect::<String>());
    let moment = json!({"from": "14:10:00", "to": "14:10:00"});
    assert!(call(&tools, "log_patterns", &moment).text.contains("14:05:00..14:15:00"));
    assert_eq!(call(&tools, "records", &moment).text.matches("tick").count(), 1);
}

#[test]
fn a_level_lists_the_records_at_it_or_worse() {
    let lines = ["INFO cart opened", "WARN disk is slow", "ERROR payment refused"];
    let (_folder, tools) =
        one_log(&lines.map(|line| format!("2025-03-04T14:00:00Z {line}\n")).concat());
    let list = call(&tools, "records", &json!({"level": "Warning"})).text;
    assert!(
        list.contains("2 records") && list.contains("slow") && list.contains("refused"),
        "{list}"
    );
    assert!(
        call(&tools, "records", &json!({"level": "fatal"}))
            .text
            .contains("no records at this level")
    );
}

#[test]
fn changes_admits_that_a_file_was_not_read_in_full() {
    let (folder, _) = one_log("2025-03-04T14:00:00Z INFO tick\n");
    std::fs::write(folder.path().join("cut.log.gz"), [0x1f, 0x8b, 8, 0, 0]).unwrap();
    let view = call(&tools(folder.path(), None), "changes", &json!({}));
    assert!(view.text.contains("Not read in full: ") && view.facts.gaps.len() == 1, "{view:?}");
}

#[test]
fn facts_say_what_was_looked_at_and_what_was_found() {
    let (_folder, tools, origin) = incident();
    assert_eq!(call(&tools, "overview", &json!({})).facts.looked, []);

    let edges = call(&tools, "service_edges", &json!({})).facts;
    let troubled: Vec<&str> =
        edges.edges.iter().filter(|edge| edge.troubled).map(|edge| &*edge.callee).collect();
    assert_eq!(troubled, [&origin]);
    assert_eq!(edges.looked, [Examined { signal: Signal::Traces, service: None }]);
    let during = call(&tools, "span_patterns", &json!({"from": "14:08"})).facts;
    assert!(during.edges.iter().any(|edge| edge.troubled && edge.callee == origin));

    let logs = call(&tools, "log_patterns", &json!({"service": origin})).facts;
    assert_eq!(logs.looked, [Examined { signal: Signal::Logs, service: Some(origin.clone()) }]);
    assert_eq!(logs.errors.iter().map(|error| &*error.name).collect::<Vec<_>>(), ["IOException"]);
    assert_eq!(logs.leads[0].key, "IOException");
    let range = logs.range.unwrap();
    assert!((Timestamp::from(range.from)..=range.to.into()).contains(&tools.options.at.unwrap()));

    let events = call(&tools, "events", &json!({})).facts;
    assert!(
        matches!(&events.figures[..], [Figure::Timeline(moments)] if moments.is_sorted_by_key(|m| m.at))
    );
    let inventory = tools.inventory();
    assert!(inventory.gaps.is_empty() && inventory.has(&origin, Signal::Metrics));
}

#[test]
fn a_file_that_changes_under_the_index_never_gives_another_record() {
    let folder = tempfile::tempdir().unwrap();
    let (path, rotated) = (folder.path().join("shop.log"), folder.path().join("shop.log.1"));
    std::fs::write(&path, "2025-03-04T14:00:00Z INFO order 1 paid\n").unwrap();
    let tools = tools(folder.path(), None);
    let pointer = tools.index.entries(tools.index.templates()[0].id).next().unwrap().pointer();
    let open = Request::from(Query::Records(RecordsArgs {
        pointer: Some(pointer.to_string()),
        ..Default::default()
    }));

    std::fs::rename(&path, &rotated).unwrap();
    std::fs::write(&path, "2025-03-04T14:00:00Z INFO order 2 paid\n").unwrap();
    assert!(tools.view(&open).unwrap().text.contains("order 1 paid"));

    std::fs::remove_file(&rotated).unwrap();
    assert!(tools.view(&open).unwrap_err().0.contains("is gone"));
    let list = call(&tools, "records", &json!({})).text;
    assert!(list.contains("gone") && !list.contains("order 2"), "{list}");
}

#[test]
fn a_digest_has_no_pointer_that_would_not_resolve() {
    let line = |number| format!("2025-03-04T14:00:{:02}Z ERROR job {number} failed\n", number % 60);
    let log: String =
        (0..200).map(line).chain(["2025-03-04T14:00:09Z WARN disk is slow\n".into()]).collect();
    let view = digest("query_logs", log.into_bytes().into(), 1_000).unwrap().text;
    assert!(
        view.contains("×200") && view.contains("disk is slow") && !view.contains("f1:"),
        "{view}"
    );
}
