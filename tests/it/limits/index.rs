//! The index and the views.

use super::*;

fn entry(level: &str, service: &str, message: &str) -> Value {
    json!({"time": AT, "level": level, "service": service, "msg": message})
}

/// A routine entry with these fields.
fn with_fields(service: &str, fields: impl IntoIterator<Item = (String, String)>) -> Value {
    let mut entry = entry("info", service, "seen");
    fields.into_iter().for_each(|(name, value)| entry[name] = value.into());
    entry
}

/// A message that shares a template with no other.
fn sentence(number: usize) -> String {
    format!("{0} {0}a {0}b", word(number))
}

fn at(second: usize) -> String {
    format!("2024-05-06T07:{:02}:{:02}Z", second / 60, second % 60)
}

fn values_of(sandbox: &Sandbox, template: &str) -> String {
    sandbox.view("log_patterns", json!({"template": template}))
}

/// Limit: A view
#[test]
fn a_view_shrinks_with_the_window_and_names_the_call_for_the_rest() {
    let sandbox = holding(lines((0..1_000).map(|n| entry("info", "cart", &sentence(n)))));
    for (window, tokens) in [("1000000", "1500"), ("12000", "1000"), ("4700", "400")] {
        let call = Reply::call("log_patterns", json!({}));
        let (_, results) =
            sandbox.scripted([call], &["--from", "data", "--no-plan", "--context-tokens", window]);
        let view = sandbox.stdout(&["tool", "log_patterns", "--from", "data", "--tokens", tokens]);
        assert_eq!(results[0].trim_end(), format!("[r1] {}", view.trim_end()));
        assert_has(view.lines().last().unwrap(), &["Folded: ", "log_patterns {"]);
    }
}

/// Limit: Services
#[test]
fn services_past_5000_are_counted_together() {
    let overview = |services: usize| {
        holding(lines((0..services).map(|n| entry("info", &word(n), "up"))))
            .view("overview", json!({}))
    };
    assert!(!overview(5_000).contains("other services"));
    assert_has(
        &overview(5_002),
        &["Gap: services: past the first 5000", "(other services): 2 logs"],
    );
}

/// Limit: Series of metrics
#[test]
fn series_past_100000_are_a_gap() {
    let scrape = holding(lines((0..100_001).map(|n| format!("load{{shard=\"{n}\"}} 1"))));
    assert_has(
        &scrape.view("overview", json!({})),
        &["100,000 series", "Gap: metrics: series past the first"],
    );
}

/// Limit: Kinds of record (shape, service, level, error type)
#[test]
fn kinds_past_30000_share_a_template_and_errors_have_10000_more() {
    let kinds = |level: &'static str, count: usize| {
        (0..count).map(move |n| {
            format!("level={level} app={} msg=\"{}\"", word(n / 100), sentence(n % 100))
        })
    };
    let sandbox = holding(lines(kinds("info", 30_002).chain(kinds("error", 10_002))));
    let view = sandbox.view("records", json!({"template": "t30001"}));
    assert_has(&view, &["f1:30001~", "f1:30002~"]);
    // The template for the routine rest is itself one of the 40,000.
    let further = "<records of further kinds>";
    assert_has(&values_of(&sandbox, "t40002"), &["×2 ", "ERROR", further]);
}

/// Limit: Distinct values counted in one slot
#[test]
fn a_rare_value_past_1024_others_is_found_only_in_its_templates_own_view() {
    let among = |others: usize| {
        let hosts = (0..others * 10).map(|n| n % others).chain([9_999]);
        let entries = hosts.map(|n| with_fields("cart", [("peer".to_owned(), format!("web-{n}"))]));
        holding(lines(entries.chain([entry("info", "other", "up")])))
    };
    let rare = "rare peer=web-9999";
    assert_has(&among(1_023).view("log_patterns", json!({})), &[rare]);
    let past = among(1_024);
    assert!(!past.view("log_patterns", json!({})).contains(rare));
    assert_has(&values_of(&past, "t1"), &[rare]);
}

/// Limit: Slots of one template; bytes of one value
#[test]
fn slots_past_64_and_bytes_past_120_are_only_in_the_records() {
    let slots = |count: usize| {
        let entry = with_fields("cart", (0..count).map(|n| (word(n), "on".to_owned())));
        values_of(&holding(lines(vec![entry; 50])), "t1")
    };
    assert!(!slots(64).contains("more values"));
    assert_has(&slots(65), &["more values are in the records"]);
    let differing_in = |byte: usize| {
        let value = |n: usize| [("state".to_owned(), "x".repeat(byte - 1) + ["y", "z"][n % 2])];
        values_of(&holding(lines((0..50).map(|n| with_fields("cart", value(n))))), "t1")
    };
    assert!(differing_in(120).contains("(25)") && !differing_in(121).contains("(25)"));
}

/// Limit: Memory for values
#[test]
fn once_the_memory_for_values_is_full_only_errors_get_more() {
    let filler = (0..1_000).map(|n| {
        let value = word(n % 64) + &"x".repeat(110);
        with_fields(&word(n / 64), (0..60).map(|field| (word(field), value.clone())))
    });
    let late = ["info", "error"]
        .map(|level| format!("{AT} level={level} app=late msg=seen {}=kept\n", "k".repeat(100)));
    let sandbox = holding(lines(filler) + &late.concat().repeat(50));
    assert_has(&values_of(&sandbox, "t17"), &["INFO", "more values are in the records"]);
    assert_has(&values_of(&sandbox, "t18"), &["ERROR", "…=kept"]);
}

/// Limit: Names of instances and peers; of error types
#[test]
fn instances_past_50000_lose_their_names_and_error_types_do_not() {
    let line = |host: &str, rest: &str| format!("{AT} app=cart hostname={host} {rest}\n");
    let alone =
        |host: &str, message: &str| line(host, &format!("level=error msg={message}")).repeat(10);
    let crowd: String = (0..60_000).map(|n| line(&word(n), "msg=up")).collect();
    let failure = line("late", "level=error msg=\"LateException: lost\"");
    let text = [alone("early", "slow"), crowd, alone("late", "full"), failure].concat();
    let view = holding(text).view("log_patterns", json!({}));
    assert_has(&view, &["only on early", "type LateException"]);
    assert!(!view.contains("only on late"), "{view}");
}

/// Limit: The name of a service, an instance or an error type
#[test]
fn a_name_past_80_characters_is_cut() {
    let overview = |length: usize| {
        holding(lines([entry("info", &"n".repeat(length), "up")])).view("overview", json!({}))
    };
    assert_has(&overview(80), &[&format!("{}: 1 log", "n".repeat(80))]);
    assert_has(&overview(81), &[&format!("{}…: 1 log", "n".repeat(79))]);
}

/// Limit: Files that are read again to count values under `from` and `to`
#[test]
#[ignore = "two million records"]
fn values_in_a_period_are_estimates_past_a_million_records() {
    let view = |count: usize| {
        let line = |n: usize| format!("{} INFO state={}", at(n / 10_000), ["busy", "idle"][n % 2]);
        holding(lines((0..count).map(line))).view("log_patterns", json!({"to": at(9)}))
    };
    assert_has(&view(1_000_000), &["×100,000", "busy (50,000)"]);
    assert_has(&view(1_000_001), &["×100,000", "busy (~50,00"]);
}

/// Limit: A document
#[test]
fn a_document_is_searched_up_to_16_mib() {
    let sandbox = crate::support::Sandbox::new();
    let found = |bytes: usize| {
        sandbox.write("dump.sql", "x".repeat(bytes - 7) + "\nneedle");
        sandbox.stdout(&["tool", "documents", r#"{"grep":"needle"}"#, "--from", "dump.sql"])
    };
    assert_has(&found(16 << 20), &["1 matching line"]);
    assert_has(&found((16 << 20) + 1), &["0 matching lines", "Not read in full"]);
}

/// Limit: Spans of a trace among which a log with no span id is placed
#[test]
fn in_a_trace_past_500_spans_a_loose_log_stands_at_the_top() {
    let trace = |spans: usize| {
        let span = |id: usize| {
            json!({"start_time": AT, "trace_id": "abcdef12", "span_id": format!("{id:x}"),
                   "parent_id": if id > 1 { "1" } else { "" }, "name": "get", "duration_ms": 5})
        };
        let log = json!({"time": AT, "trace_id": "abcdef12", "level": "error", "msg": "loose"});
        holding(lines((1..=spans).map(span).chain([log]))).view("trace", json!({"id": "abcdef12"}))
    };
    assert_has(&trace(500), &["  log ERROR"]);
    assert_has(&trace(501), &["\nlog ERROR"]);
}

/// Limit: A record read again
#[test]
fn of_a_record_past_16_mib_the_start_is_shown() {
    let sandbox = holding(list_of_one(17 * MIB));
    let view = sandbox.view("records", json!({}));
    assert_has(&view, &["f1:1", "large"]);
    assert!(view.len() < 20 * KIB && !view.contains("gone"), "{view}");
}

/// Limit: Records of the traces that reach past one segment of the index
#[test]
#[ignore = "slow: two million spans"]
fn a_trace_past_a_million_records_is_linked_in_pieces_and_is_a_gap() {
    let span = |n: usize| {
        let parent = if n == 0 { "" } else { "1" };
        format!("{},abcdef12,{:x},{parent},till,pay,9", 1_714_978_800_000_000 + 100 * n, n + 1)
    };
    let overview = |spans: usize| {
        let header = "start_time,trace_id,span_id,parent_id,service,name,duration_ms\n".to_owned();
        holding(header + &lines((0..spans).map(span))).capped(2 << 30).view("overview", json!({}))
    };
    assert!(!overview(1 << 20).contains("Gap: traces"));
    assert_has(&overview((1 << 20) + 1), &["1,048,577 spans", "Gap: traces: 1 trace too long"]);
}

#[test]
#[ignore = "slow: a million spans"]
fn a_brief_slowdown_among_a_million_spans_with_a_long_tail_is_shown() {
    let span = |n: usize| {
        let operation = ["pay", "list"][n % 2];
        let is_slow = operation == "pay" && (900_000..930_000).contains(&n);
        let millis = if is_slow {
            900
        } else if n % 50 < 2 {
            60
        } else {
            9
        };
        format!("{},{:x},1,till,{operation},{millis}", 1_714_978_800_000_000 + 10_000 * n, n + 1)
    };
    let header = "start_time,trace_id,span_id,service,name,duration_ms\n".to_owned();
    let view = holding(header + &lines((0..1_100_000).map(span))).view("span_patterns", json!({}));
    let is_slow =
        |operation| view.lines().any(|line| line.contains(operation) && line.contains("SLOW"));
    assert_eq!(["pay", "list"].map(is_slow), [true, false], "{view}");
}

/// Limit: Findings of one analyzer that `changes` weighs against each other
#[test]
fn past_100_findings_the_worst_is_still_among_those_weighed() {
    let history = |service: usize| {
        let step = if service == 140 { 2 } else { 20 };
        (0..400).step_by(step).map(move |second| {
            let rest = if second < 300 { "level=info msg=up" } else { "level=error msg=failed" };
            format!("{} app={} {rest}", at(second), word(service))
        })
    };
    let sandbox = holding(lines((0..450).flat_map(history)));
    assert_has(
        &sandbox.view("changes", json!({"at": at(300)})),
        &[&format!("Suspect: {} ", word(140))],
    );
}
