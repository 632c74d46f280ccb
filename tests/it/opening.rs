//! The first window holds the diagnosis, and a note travels with the next call.

use serde_json::json;

use crate::support::script::{ORIGIN_QUOTE, by_turn, incident, run, undetermined};
use crate::support::server::Reply;

#[test]
fn a_model_checks_the_opening_and_concludes_in_two_steps() {
    let verdict = json!({
        "symptom": "the gateway answers 504",
        "cause": "orders has exhausted its pool",
        "suspects": ["orders"],
        "confidence": "confirmed",
        "evidence": [{"pointer": "r0", "quote": ORIGIN_QUOTE}],
        "gaps": ["no traces, metrics or events"],
        "note": "The gateway answers 504 because orders has exhausted its pool.",
    });
    let look = Reply::call("log_patterns", json!({"service": "orders"}));
    let (sandbox, server) = (incident(), by_turn([look, Reply::call("conclude", verdict)]));
    let outcome = run(&sandbox, &server, &[]);
    let requests = server.requests();
    assert_eq!((requests.len(), &outcome["verdict"]["confidence"]), (2, &json!("confirmed")));
    assert!(requests[0].contains("Diagnosis: orders") && requests[0].input_tokens < 4_000);
    assert!(requests[0].contains("call log_patterns(service=orders)"));
    assert!(requests[1].last_result().starts_with("[r1] "));
    assert!(sandbox.stdout(&["show", "last", "r0"]).contains("Diagnosis: orders"));
    assert!(sandbox.stdout(&["report", "last"]).contains("exhausted its pool"));
}

#[test]
fn a_carried_note_cites_what_it_names_or_else_what_was_just_read() {
    let read = |service, note: Option<&str>| {
        ("records", json!({"service": service, "limit": 30, "note": note}))
    };
    let server = by_turn([
        Reply::calls([read("gateway", Some("The diagnosis blames orders.")), read("orders", None)]),
        Reply::call("overview", json!({"note": "r2 shows stored orders; r3 and r9 are unread."})),
        Reply::calls([read("gateway", Some("Two services."))]),
        undetermined(),
    ]);
    let sandbox = incident();
    let outcome = run(&sandbox, &server, &["--clear-bytes", "1"]);
    let last = server.requests().pop().unwrap();
    let starts: Vec<_> =
        last.results().iter().map(|text| text.split(']').next().unwrap()).collect();
    assert_eq!(starts[..3], ["[r1", "[r2 cleared", "[r3 cleared"]);
    // The opening stays though it is noted, and a note does not make a call a new one.
    assert!(last.contains("[r0] overview") && outcome["repeats"] == 1);
    assert!(sandbox.stdout(&["show", "last", "n3"]).contains("Two services."));
}

#[test]
fn a_carried_note_that_cannot_be_saved_stops_its_call_and_clears_nothing() {
    let too_long = Reply::call("overview", json!({"note": "x".repeat(8_001)}));
    let server = by_turn([Reply::call("records", json!({})), too_long, undetermined()]);
    let outcome = run(&incident(), &server, &["--clear-bytes", "1"]);
    assert!(server.requests()[2].last_result().contains("a note has at most 8000 bytes"));
    assert_eq!(outcome["clears"], 0);
}

#[test]
fn carried_notes_outlive_a_compaction() {
    let page = |step: usize| {
        let note = format!("Fact number {step}.");
        Reply::call("records", json!({"offset": step * 40, "limit": 40, "note": note}))
    };
    let server = by_turn((0..12).map(page));
    let flags = ["--context-tokens", "8000", "--max-steps", "12", "--disable", "loop-detection"];
    run(&incident(), &server, &flags);
    let last = server.requests().pop().unwrap();
    assert!(last.contains("Digest from cairn") && last.contains("Fact number 0."));
}

#[test]
fn the_call_to_hurry_is_taken_back_when_a_resume_gives_new_steps() {
    let server = by_turn((1..9).map(|limit| Reply::call("records", json!({"limit": limit}))));
    let sandbox = incident();
    run(&sandbox, &server, &["--max-steps", "3"]);
    sandbox.json(&["resume", "last", "--json"]);
    let requests = server.requests();
    let said = |text| requests.iter().position(|request| request.contains(text));
    assert_eq!((said("nearly used up"), said("You have steps again")), (Some(1), Some(3)));
}
