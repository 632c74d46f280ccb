use std::path::Path;

use super::*;
use crate::exhibit::{Offer, prepare};
use crate::telemetry::Options;
use cairn_sources::files::Files;

const TRACE: &str =
    "java.io.IOException: No space left on device\n\tat shop.Store.write(Store.java:7)\n";

/// Two services that write in turns, one line a second, with errors at 14:00:21 and 14:00:41.
async fn tools(folder: &Path, seconds: usize) -> Telemetry {
    for (first, service) in ["gateway", "orders"].into_iter().enumerate() {
        let line = |second: usize| {
            let time = format!("2025-03-04T14:{:02}:{:02}Z", second / 60, second % 60);
            match second {
                21 | 41 => format!("{time} ERROR cannot store order {second}\n{TRACE}"),
                _ => format!("{time} INFO served request {second}\n"),
            }
        };
        let lines: String = (first..seconds).step_by(2).map(line).collect();
        std::fs::write(folder.join(format!("{service}.log")), lines).unwrap();
    }
    let files = Files { paths: vec![folder.to_owned()], ..Files::default() };
    Telemetry::open(files, Options { tokens: 1_000, ..Options::default() }).await.unwrap()
}

fn at_cursor(page: &Page) -> &Line {
    page.line(page.cursor).unwrap()
}

#[tokio::test]
async fn records_of_all_files_are_merged_by_time_and_searched_into_their_stack_traces() {
    let (folder, browser) = (tempfile::tempdir().unwrap(), Browser::default());
    let tools = tools(folder.path(), 1_000).await;
    let page = browser.page(tools.clone(), Browse::searching("no SPACE")).await.unwrap();
    assert_eq!((page.rows, page.cursor, page.matches), (1_000, 21, 2));
    assert!(page.lines.is_sorted_by_key(|line| line.time));
    assert_eq!([20, 21].map(|row| &*page.line(row).unwrap().service), ["gateway", "orders"]);
    assert!(at_cursor(&page).hidden_match.as_ref().unwrap().contains("No space left"));
    assert_eq!(page.histogram.errors.iter().sum::<u32>(), 2);
    let whole = browser.record(tools.clone(), at_cursor(&page).pointer).await.unwrap();
    assert!(whole.contains("at shop.Store.write(Store.java:7)"), "{whole}");

    let page = browser.page(tools.clone(), Browse::searching(r"~request 9\d7$")).await.unwrap();
    assert_eq!((page.cursor, page.matches), (907, 10));
    let wrong = browser.page(tools, Browse::searching("~(")).await.unwrap_err();
    assert!(wrong.0.contains("unclosed group"), "{wrong}");
}

#[tokio::test]
async fn each_filter_narrows_the_others() {
    let (folder, browser) = (tempfile::tempdir().unwrap(), Browser::default());
    let tools = tools(folder.path(), 60).await;
    let rows = async |filter: &LogFilter| {
        let browse = Browse { filter: filter.clone(), ..Browse::at(Place::End) };
        browser.page(tools.clone(), browse).await.map(|page| page.rows)
    };
    let mut filter = LogFilter { services: vec!["ord".to_owned()], ..LogFilter::default() };
    assert_eq!(rows(&filter).await, Ok(30));
    filter.from = Some("14:00:20".to_owned());
    assert_eq!(rows(&filter).await, Ok(20));
    filter.hidden.push("request 5".to_owned());
    assert_eq!(rows(&filter).await, Ok(15));
    filter.level = Some(Level::Error);
    assert_eq!(rows(&filter).await, Ok(2));
    filter.only.push("order 41".to_owned());
    assert_eq!(rows(&filter).await, Ok(1));
    filter.services = vec!["odrers".to_owned()];
    assert!(rows(&filter).await.unwrap_err().0.contains("Nearest: orders"));
}

#[tokio::test]
async fn a_place_is_found_again_in_a_larger_index() {
    let (folder, browser) = (tempfile::tempdir().unwrap(), Browser::default());
    let small = tools(folder.path(), 30).await;
    let page = browser.page(small, Browse::at(Place::Time("14:00:21".into()))).await.unwrap();
    let large = tools(folder.path(), 90).await;
    assert!(browser.is_behind(&large));
    let place = Place::Record(at_cursor(&page).pointer, None);
    let page = browser.page(large.clone(), Browse::at(place)).await.unwrap();
    assert_eq!((page.cursor, page.rows, browser.is_behind(&large)), (21, 90, false));
}

#[test]
fn a_search_goes_around_at_the_ends_and_errors_do_not() {
    let stops = [3, 7];
    let around = [(3, 0), (3, 1), (4, 1), (7, 1), (3, -1), (5, -1), (0, 2)];
    assert_eq!(
        around.map(|(from, by)| land(&stops, from, by, true).unwrap()),
        [3, 7, 7, 3, 7, 3, 7]
    );
    let ends = [(7, 1), (3, -1), (0, 9)].map(|(from, by)| land(&stops, from, by, false));
    assert_eq!(ends, [None, None, Some(7)]);
}

#[tokio::test]
async fn evidence_says_whose_error_it_shows_and_a_long_selection_is_compressed() {
    let (folder, browser) = (tempfile::tempdir().unwrap(), Browser::default());
    let tools = tools(folder.path(), 280).await;
    let page = browser.page(tools.clone(), Browse::at(Place::Row(0))).await.unwrap();
    let observed = async |offer| {
        let exhibit =
            prepare(offer, Some(tools.clone()), &browser, std::future::pending()).await.unwrap();
        let observation = *exhibit.facts.observation.unwrap();
        assert!(exhibit.body.contains(&observation.quote));
        (observation, exhibit.view)
    };
    let ends = [279, 0].map(|row| page.line(row).unwrap().pointer);
    let (selected, view) = observed(Offer::Lines(Box::default(), ends)).await;
    assert!(
        selected.quote.ends_with("cannot store order 21") && view.unwrap().contains("280 records")
    );
    let (pasted, view) = observed(Offer::Paste(TRACE.to_owned())).await;
    for one in [selected, pasted] {
        assert_eq!((one.service.as_deref(), &*one.errors[0]), (Some("orders"), "IOException"));
    }
    assert_eq!(view, None);
    let refused = "gateway-5d8f7c9b6d-x2k4q dial tcp cache:6379: connection refused\nretrying";
    let (call, _) = observed(Offer::Paste(refused.to_owned())).await;
    assert_eq!((call.service.as_deref(), call.callee.as_deref()), (Some("gateway"), Some("cache")));
    let (setting, _) = observed(Offer::Paste("orders:\n  read_timeout: 30".to_owned())).await;
    assert!(!setting.is_error);
}

#[tokio::test]
async fn a_file_that_is_no_text_is_refused_with_the_reason() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("core"), b"\x7fELF\0\0\0\x01ab").unwrap();
    std::fs::write(folder.path().join("blank"), "\n").unwrap();
    for (name, reason) in [("core", "not text"), ("blank", "empty"), ("", "not a file")] {
        let refused = prepare(
            Offer::File(folder.path().join(name)),
            None,
            &Browser::default(),
            std::future::pending(),
        )
        .await;
        assert!(refused.unwrap_err().0.contains(reason), "{name}");
    }
}

#[tokio::test]
async fn an_added_line_s_pointer_is_not_taken_for_an_address() {
    let folder = tempfile::tempdir().unwrap();
    let line = "2025-03-04T14:00:00Z ERROR smtp relay: connection refused\n";
    std::fs::write(folder.path().join("mailer.log"), line.repeat(30)).unwrap();
    let files = Files { paths: vec![folder.path().into()], ..Files::default() };
    let tools =
        Telemetry::open(files, Options { tokens: 1_000, ..Options::default() }).await.unwrap();
    let entry = tools.index.entries(tools.index.templates()[0].id).nth(25).unwrap();
    let observation = crate::telemetry::observe::record(&tools, entry, line);
    assert!(
        observation.callee.is_none() && observation.quote.starts_with("f1:26"),
        "{observation:?}"
    );
}

#[cfg(unix)]
#[tokio::test]
async fn a_command_that_the_operator_stops_says_so_and_leaves_no_gap() {
    let sleep = Offer::Command(vec!["sleep".into(), "300".into()]);
    let exhibit = prepare(sleep, None, &Browser::default(), async {}).await.unwrap();
    assert!(exhibit.facts.gaps.is_empty() && exhibit.body.contains("\nsleep "), "{}", exhibit.body);
}
