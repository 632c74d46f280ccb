//! Dependencies point one way, as `docs/architecture.md` says.

use std::collections::BTreeSet;
use std::path::Path;

use regex::Regex;

/// Every layer may use these, and they use only each other.
const LEAVES: [&str; 6] = ["facts", "http", "platform", "redact", "signals", "text"];

fn may_use(layer: &str) -> &'static [&'static str] {
    match layer {
        leaf if LEAVES.contains(&leaf) => &[],
        "telemetry" | "session" => &[],
        "context" => &["session"],
        "sources" => &["telemetry"],
        "tools" => &["session", "sources", "telemetry"],
        "model" => &["context", "session", "telemetry::compare::Kind", "telemetry::view", "tools"],
        "report" | "tui" => &["context", "session"],
        "agent" => &["context", "model", "session", "tools"],
        "lab" => &["agent", "context", "model", "report", "session", "telemetry", "tools"],
        "cli" | "fuzz" | "lib" | "main" => &[
            "agent",
            "cli",
            "context",
            "fuzz",
            "lab",
            "model",
            "report",
            "session",
            "sources",
            "telemetry",
            "tools",
            "tui",
        ],
        new => panic!("say here and in docs/architecture.md what `{new}` may use"),
    }
}

#[test]
fn each_layer_uses_only_those_below_it() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let path_from_root = Regex::new(r"\bcrate::(\{|[\w:]+)").unwrap();
    let mut upward = BTreeSet::new();
    for file in ignore::Walk::new(&root).map(|entry| entry.unwrap().into_path()) {
        if file.extension().is_none_or(|extension| extension != "rs") {
            continue;
        }
        let name = file.strip_prefix(&root).unwrap();
        let layer = name.iter().next().unwrap().to_str().unwrap().trim_end_matches(".rs");
        // Unit tests may take their input from the generator.
        let fixtures = name.ends_with("tests.rs").then_some("lab::scenario");
        for used in path_from_root.captures_iter(&std::fs::read_to_string(&file).unwrap()) {
            let used = &used[1];
            let mut allowed = may_use(layer).iter().chain(&LEAVES).chain([&layer]).chain(&fixtures);
            if !allowed.any(|path| used.starts_with(path)) {
                upward.insert(format!("{} uses crate::{used}", name.display()));
            }
        }
    }
    assert!(upward.is_empty(), "{upward:#?}");
}
