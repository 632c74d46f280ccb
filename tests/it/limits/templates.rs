//! Templates.

use super::*;

/// A different sentence for each number, of words that are all common.
fn common_words(number: usize) -> String {
    (0..14).map(|bit| ["a", "b"][number >> bit & 1]).collect::<Vec<_>>().join(" ")
}

/// Limit: The part of a message that decides its template
#[test]
fn only_the_start_of_a_message_decides_its_template() {
    for (start, templates) in [
        ("a ".repeat(158), 2),
        ("a ".repeat(160), 1),
        ("x".repeat(4 * KIB - 10) + " ", 2),
        ("x".repeat(4 * KIB) + " ", 1),
    ] {
        let sandbox = holding(format!("INFO {start}started\nINFO {start}failed\n"));
        assert_eq!(sandbox.patterns().templates.len(), templates, "{}", start.len());
        assert_has(&sandbox.view("records", json!({"contains": "failed"})), &["f1:2~"]);
    }
}

/// Limit: Named values from one message
#[test]
fn values_past_the_48th_are_not_tallied() {
    let pairs: Vec<_> = (1..=49).map(|n| format!("{}={n}", word(n))).collect();
    let sandbox = holding(format!("{AT} INFO set {}\n", pairs.join(" ")).repeat(50));
    let view = sandbox.view("log_patterns", json!({"template": "t1"}));
    let is_tallied = |pair: &String| view.lines().any(|line| line.trim() == pair);
    assert!(is_tallied(&pairs[47]) && !is_tallied(&pairs[48]), "{view}");
}

/// Limit: Shapes of one length and first word
#[test]
fn a_crowded_family_loses_its_paths_and_then_its_rare_words() {
    for (mark, most, slot) in [("/", 1_000, "<path>"), ("", 1_500, "<text>")] {
        let line = |n: usize| format!("INFO moved {} {mark}{}", common_words(n), word(n));
        let templates = holding(lines((0..most + 100).map(line))).patterns().templates;
        let coarse = templates.iter().filter(|template| template.ends_with(slot));
        assert_eq!((templates.len(), coarse.count()), (most + 100, 100), "{slot}");
    }
}

/// Limit: Shapes of routine logs, of warnings, errors and events, and of spans
#[test]
fn a_flood_of_shapes_ends_in_one_template_and_leaves_room_for_errors() {
    let line = |n: usize| {
        format!("INFO {0} {0}a {1}{2}", word(n), "failed ".repeat(n % 7), common_words(n))
    };
    let found = holding(lines((0..12_000).map(line)) + "ERROR disk is on fire\n").patterns();
    found.is_whole(12_001);
    assert_eq!((&*found.templates[0], found.templates.len()), ("<text>", 10_902));
    assert!(found.templates.contains(&"disk is on fire".to_owned()));
}
