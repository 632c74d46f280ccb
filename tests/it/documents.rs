//! Files that are no telemetry, through `cairn tool` and `cairn run`.

use serde_json::{Value, json};

use crate::support::Sandbox;

const NOTE: &str = "# Notes\n\nERROR: billing failed last week.\nThe pool size was raised.\n";

fn incident() -> Sandbox {
    let sandbox = Sandbox::new();
    let line = |n: u32| {
        let what = if n < 40 { "INFO order saved" } else { "ERROR No space left on device" };
        format!("2025-03-04T14:{n:02}:00Z {what}\n")
    };
    sandbox.write("data/db.log", (0..60).map(line).collect::<String>());
    sandbox
}

fn tool(sandbox: &Sandbox, name: &str, arguments: Value) -> String {
    sandbox.stdout(&["tool", name, &arguments.to_string(), "--from", "data", "--tokens", "400"])
}

#[test]
fn a_note_beside_a_log_is_no_service_and_changes_no_verdict() {
    let sandbox = incident();
    let verdict = || {
        let mut run = sandbox.json(&["run", "Why do orders fail?", "--from", "data", "--json"]);
        ["cause", "confidence", "suspects"].map(|field| run["verdict"][field].take())
    };
    let alone = verdict();
    sandbox.write("data/notes.md", NOTE);
    assert_eq!(verdict(), alone);
    let overview = tool(&sandbox, "overview", json!({}));
    assert!(overview.contains("all 60 records"), "{overview}");
    assert!(
        overview.contains("Documents: f2 data/notes.md") && !overview.contains("  notes:"),
        "{overview}"
    );
    assert_eq!(sandbox.json(&["patterns", "data/notes.md", "--json"])["records"], 3);
}

#[test]
fn a_match_has_a_pointer_that_opens_its_line_until_the_line_changes() {
    let sandbox = incident();
    let settings: String = (0..900).map(|n| format!("key{n} = {n}\n")).collect();
    sandbox.write("data/pool.conf", &settings);
    assert!(tool(&sandbox, "documents", json!({})).contains("f2 data/pool.conf"));
    let found = tool(&sandbox, "documents", json!({"grep": "KEY700"}));
    assert!(found.starts_with("documents: 1 matching line in 1 document\n"), "{found}");
    let pointer = found.split_whitespace().find(|word| word.starts_with("f2:701~")).unwrap();
    for (name, arguments) in
        [("documents", json!({"name": pointer})), ("records", json!({"pointer": pointer}))]
    {
        let page = tool(&sandbox, name, arguments);
        assert_eq!(page.lines().nth(2), Some("    > key700 = 700"), "{page}");
        assert!(page.contains("Folded: ") && page.contains("\"offset\":"), "{page}");
    }
    sandbox.write("data/pool.conf", settings.replace("= 700", "= 7"));
    let refusal = |name: &str| {
        sandbox.failure(
            1,
            &["tool", "documents", &json!({"name": name}).to_string(), "--from", "data"],
        )
    };
    assert!(refusal(pointer).contains("is gone"));
    assert!(refusal("nginx.conf").contains("There are: f2 data/pool.conf"));
}

#[test]
fn a_match_does_not_show_a_secret_that_another_line_marks() {
    let sandbox = incident();
    sandbox.write(
        "data/values.yaml",
        "db:\n  password: |\n    first-qzq-81\n    second-qzq-82\n    third-qzq-83\n",
    );
    let found = tool(&sandbox, "documents", json!({"grep": "third"}));
    assert!(found.contains("1 matching line") && !found.contains("qzq"), "{found}");
}
