//! The log view over a real index.

use std::path::Path;

use super::*;
use cairn_sources::files::Files;
use cairn_tools::telemetry::browse::Browser;
use cairn_tools::telemetry::{Options, Telemetry};

/// A screen whose requests for pages are answered at once, from two files.
struct Bench {
    rig: Rig,
    browser: Browser,
    tools: Telemetry,
    folder: tempfile::TempDir,
}

async fn index(folder: &Path, seconds: usize) -> Telemetry {
    for (first, service) in ["gateway", "orders"].into_iter().enumerate() {
        let line = |second: usize| {
            let time = format!("2025-03-04T14:{:02}:{:02}Z", second / 60, second % 60);
            match second {
                501 | 901 => format!(
                    "{time} ERROR cannot store order {second}\njava.io.IOException: \x1b[31mNo space left\n\tat Store.write(Store.java:7)\n"
                ),
                _ => format!("{time} INFO served request {second}\n"),
            }
        };
        let lines: String = (first..seconds).step_by(2).map(line).collect();
        std::fs::write(folder.join(format!("{service}.log")), lines).unwrap();
    }
    let files = Files { paths: vec![folder.to_owned()], ..Files::default() };
    Telemetry::open(files, Options::default()).await.unwrap()
}

impl Bench {
    async fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let tools = index(folder.path(), 2_000).await;
        Self { rig: Rig::done((80, 24)), browser: Browser::default(), tools, folder }
    }

    /// The frame after `keys`, which are all typed before the first answer comes.
    async fn after(&mut self, keys: &str) -> String {
        self.rig.after(keys);
        let is_page = |request: &Request| matches!(request, Request::Page { .. });
        while let Some(at) = self.rig.app.requests.iter().position(is_page) {
            let Request::Page { ticket, browse } = self.rig.app.requests.remove(at) else { break };
            let page = self.browser.page(self.tools.clone(), *browse.clone()).await;
            let page = page.map(Box::new).map_err(|error| error.0);
            self.rig.app.receive(Reply::Page { ticket, browse, page });
        }
        self.rig.after("")
    }

    async fn cursor_after(&mut self, keys: &str) -> String {
        let frame = self.after(keys).await;
        frame.lines().find(|line| line.contains('▌')).unwrap_or(&frame).to_owned()
    }

    async fn grow(&mut self, seconds: usize) {
        self.tools = index(self.folder.path(), seconds).await;
        self.rig.app.receive(Reply::Grown);
    }
}

#[tokio::test]
async fn a_search_for_text_that_only_the_logs_have_leads_to_its_line() {
    let mut bench = Bench::new().await;
    assert_snapshot!("logs", bench.after("/no space\n").await);
    assert!(bench.cursor_after("n").await.contains("order 901"));
    assert!(bench.cursor_after("nnn").await.contains("order 501"));
    assert!(bench.cursor_after("/request 177").await.contains("request 1770"));
    assert!(bench.cursor_after("⎋").await.contains("order 501"));
    assert!(bench.after("/nowhere\n").await.contains("No record has \"nowhere\""));
}

#[tokio::test]
async fn filters_keep_the_place_and_a_wrong_one_changes_nothing() {
    let mut bench = Bench::new().await;
    assert!(bench.cursor_after("l\n").await.contains("request 1999"));
    assert!(bench.cursor_after("E").await.contains("order 901"));
    assert!(bench.after("s\nx\n").await.contains("Logs: orders, not like t"));
    assert!(bench.after("clll").await.contains("2 / 2 of 2,000"));
    assert!(bench.after("spayments\n").await.contains("there is no service \"payments\""));
    assert!(bench.after("e").await.contains("There is no later error."));
    assert!(bench.after("c").await.contains("902 / 2,000"));
    assert!(bench.cursor_after("t14:01\n").await.contains("request 60"));
    assert!(bench.after("t14:01..14:01:09\n").await.contains("1 / 10 of 2,000"));
}

#[tokio::test]
async fn paging_reads_ahead_and_a_selection_is_offered_as_evidence() {
    let mut bench = Bench::new().await;
    bench.after("l\ng").await;
    assert!(!bench.after(&"⇟".repeat(30)).await.contains('…'));
    assert!(bench.after("v↓↓").await.contains("3 lines selected"));
    assert!(bench.after("a").await.contains("Investigation"));
    let added = bench.rig.app.requests.pop();
    assert!(matches!(added, Some(Request::Add { offer: Offer::Lines(_, [a, b]), .. }) if a != b));
    assert!(bench.cursor_after("l\n").await.contains("request 512"));
}

#[tokio::test]
async fn new_records_move_the_cursor_only_if_it_is_at_the_end() {
    let mut bench = Bench::new().await;
    bench.after("l\n").await;
    bench.grow(2_100).await;
    assert!(bench.after("").await.contains("2,100 / 2,100"));
    bench.after("↑").await;
    bench.grow(2_200).await;
    assert!(bench.after("").await.contains("2,099 / 2,200"));
}

#[tokio::test]
async fn the_log_view_draws_at_any_size() {
    let mut bench = Bench::new().await;
    bench.after("/no space\nw").await;
    for size in [(0, 0), (1, 30), (12, 14), (19, 40), (40, 3), (200, 50)] {
        bench.rig.terminal.backend_mut().resize(size.0, size.1);
        bench.after("nw→⇟/x⎋").await;
    }
    assert!(bench.after("").await.contains(".000 INFO"));
}
