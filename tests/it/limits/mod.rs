//! The limits of `docs/limits.md`, each from below and from above, under the sandbox's memory cap.
//!
//! A test says which rows it is for in lines that start with `/// Limit:`, wherever it stands.

mod bad_input;
mod files;
mod index;
mod mcp;
mod model;
mod screen;
mod sessions;
mod sources;
mod structured;
mod templates;

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use serde_json::{Value, json};

use crate::support::backend::{AT, assert_has};
use crate::support::server::{Reply, Server};
use crate::support::{MEMORY_CAP, Sandbox};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;
const DATA: [&str; 2] = ["--from", "data"];
const LIGHT: [&str; 3] = ["--from", "data", "--no-plan"];

/// A different word of letters for each number.
fn word(number: usize) -> String {
    let letters = number.to_string().into_bytes().into_iter().map(|digit| digit - b'0' + b'k');
    std::iter::once('q').chain(letters.map(char::from)).collect()
}

fn lines(each: impl IntoIterator<Item = impl ToString>) -> String {
    each.into_iter().map(|line| line.to_string() + "\n").collect()
}

/// A sandbox whose file `data` holds this.
fn holding(content: impl AsRef<[u8]>) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("data", content);
    sandbox
}

/// A sandbox whose file `data` has so many bytes in its middle. They are a hole, which takes no disk.
fn with_hole(before: &str, bytes: usize, after: &str) -> Sandbox {
    let sandbox = holding(before);
    let mut file = File::options().append(true).open(sandbox.path().join("data")).unwrap();
    file.set_len((before.len() + bytes) as u64).unwrap();
    file.write_all(after.as_bytes()).unwrap();
    sandbox
}

/// A JSON list whose one entry says `large`, and has about so many bytes.
fn list_of_one(bytes: usize) -> String {
    format!(r#"[{{"msg": "large", "pad": "{}"}}]"#, "x".repeat(bytes))
}

/// What `cairn patterns` finds in `data`.
struct Found {
    records: u64,
    templates: Vec<String>,
    problems: String,
}

impl Sandbox {
    #[track_caller]
    fn patterns(&self) -> Found {
        let found = self.json(&["patterns", "data", "--json", "--grouping", "detailed"]);
        let texts = |list: &Value, pointer: &str| -> Vec<String> {
            let text = |item: &Value| item.pointer(pointer).unwrap().as_str().unwrap().to_owned();
            list.as_array().unwrap().iter().map(text).collect()
        };
        Found {
            records: found["records"].as_u64().unwrap(),
            templates: texts(&found["templates"], "/template"),
            problems: texts(&found["problems"], "").join("\n"),
        }
    }

    #[track_caller]
    fn view(&self, tool: &str, arguments: Value) -> String {
        self.stdout(&["tool", tool, &arguments.to_string(), "--from", "data"])
    }

    /// A run in which the model gives `replies` and then stops: its outcome, and the answers to its calls.
    #[track_caller]
    fn scripted(
        &self,
        replies: impl IntoIterator<Item = Reply>,
        more: &[&str],
    ) -> (Value, Vec<String>) {
        let server = Server::replying(replies.into_iter().chain([Reply::text("done")]));
        let outcome = self.json(&server.run_args(more));
        (
            outcome,
            server.requests().last().unwrap().results().into_iter().map(str::to_owned).collect(),
        )
    }
}

impl Found {
    #[track_caller]
    fn is_whole(&self, records: u64) {
        assert_eq!((self.records, &*self.problems), (records, ""));
    }

    #[track_caller]
    fn is_part(&self, records: u64, problem: &str) {
        assert_has(&self.problems, &[problem]);
        assert_eq!(self.records, records);
    }
}

/// A sandbox with one line in `data`, for a run that needs no more.
fn one_line() -> Sandbox {
    holding(format!("{AT} ERROR no route\n"))
}

/// A sandbox with a runbook `large` of this text, which is the simplest way to a result of any size.
fn with_runbook(text: &str) -> (Sandbox, Reply) {
    let sandbox = one_line();
    sandbox.write("runbooks/large/SKILL.md", text);
    (sandbox, Reply::call("discover_skills", json!({"name": "large"})))
}

#[test]
fn every_row_of_the_table_has_a_test_and_no_test_names_another() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let table = fs::read_to_string(root.join("docs/limits.md")).unwrap();
    let rows = table.lines().filter_map(|line| Some(line.strip_prefix("| ")?.split_once(" |")?.0));
    let rows: BTreeSet<_> = rows.skip(1).filter(|row| !row.starts_with("**")).collect();
    let files = ignore::Walk::new(root.join("tests/it")).flatten();
    let tests: String = files.filter_map(|file| fs::read_to_string(file.path()).ok()).collect();
    let tested: BTreeSet<_> =
        tests.lines().filter_map(|line| line.trim().strip_prefix("/// Limit: ")).collect();
    assert_eq!(rows.symmetric_difference(&tested).collect::<Vec<_>>(), [&""; 0]);
    println!("{} limits", rows.len());
}

#[cfg(target_os = "linux")]
#[test]
fn the_cap_ends_a_process_that_needs_more() {
    let sandbox = holding(list_of_one(40 * MIB));
    sandbox.patterns().is_whole(1);
    let stderr = sandbox.capped(32 * MIB).run(&["patterns", "data"]).stderr;
    assert_has(&String::from_utf8_lossy(&stderr), &["memory"]);
}
