//! Naming the cause: the `changes` view, and the built-in investigator from question to verdict.

use serde_json::Value;

use crate::support::shop::{AT, Fault, Shop};
use crate::support::{Sandbox, open_rows};

const TRACES_AND_METRICS: &[&str] = &["traces", "metrics"];
const EVERYTHING: &[&str] = &["traces", "logs", "metrics"];

fn shop(fault: Fault, faulty: &'static str, signals: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new();
    Shop::with(fault, faulty, 1).write(&sandbox, signals);
    sandbox
}

fn changes(sandbox: &Sandbox, flags: &[&str]) -> String {
    sandbox.stdout(&[&["tool", "changes", "--from", "data"], flags].concat())
}

fn suspects(view: &str) -> Vec<&str> {
    view.lines().filter_map(|line| line.strip_prefix("Suspect: ")?.split(" | ").next()).collect()
}

/// The fault is put down to the right service, and to no other.
#[track_caller]
fn blames(fault: Fault, services: &[&'static str], signals: &[&str], sign: &str) {
    for service in services {
        let view = changes(&shop(fault, service, signals), &["--at", AT]);
        assert_eq!(suspects(&view), [*service], "{view}");
        assert!(view.contains(&format!(" | {sign}; ")), "{view}");
    }
}

fn run(sandbox: &Sandbox, flags: &[&str]) -> Value {
    sandbox.json(&[&["run", "What is wrong?", "--from", "data", "--json"], flags].concat())
}

#[test]
fn a_delay_is_put_on_the_service_that_the_slow_edges_share() {
    blames(Fault::Delay, &["frontend", "checkout", "email"], &["traces"], "delay");
}

#[test]
fn a_slow_tail_is_found_although_the_median_stays() {
    blames(Fault::Loss, &["advice", "currency"], &["traces"], "delay");
}

#[test]
fn slow_work_is_put_on_the_worker_and_not_on_those_who_wait() {
    blames(Fault::Cpu, &["catalog"], &["traces"], "self time");
}

#[test]
fn resources_are_found_in_counters_and_gauges() {
    blames(Fault::Cpu, &["payment"], &["metrics"], "CPU");
    blames(Fault::Memory, &["cart"], TRACES_AND_METRICS, "memory");
    blames(Fault::Sockets, &["email"], TRACES_AND_METRICS, "saturation");
}

#[test]
fn an_error_is_followed_down_to_where_it_starts() {
    blames(Fault::Fails, &["payment"], &["traces"], "failed requests");
    blames(Fault::Fails, &["payment", "catalog"], &["logs"], "errors");
}

#[test]
fn a_service_that_records_nothing_is_blamed_by_its_callers() {
    blames(Fault::Down, &["payment"], &["traces"], "failed calls");
    blames(Fault::Down, &["currency"], &["logs"], "named in errors");
}

#[test]
fn an_early_return_shows_as_a_lost_step() {
    blames(Fault::Returns, &["checkout"], &["traces"], "lost step");
    blames(Fault::Returns, &["currency"], EVERYTHING, "lost step");
    blames(Fault::Returns, &["cart"], &["logs"], "lost step");
}

#[test]
fn the_onset_is_found_when_the_time_is_missing_late_or_in_the_wrong_zone() {
    let sandbox = shop(Fault::Delay, "cart", TRACES_AND_METRICS);
    for flags in [&[][..], &["--at", "2024-05-01T10:04:30Z"], &["--at", "2024-05-01T18:02:30Z"]] {
        let view = changes(&sandbox, flags);
        assert_eq!(suspects(&view), ["cart"], "{view}");
        assert!(view.contains("Incident: 2024-05-01T10:02:3"), "{view}");
        assert!(view.contains("Baseline: 2024-05-01T10:00:00Z..2024-05-01T10:02:3"), "{view}");
    }
}

#[test]
fn a_calm_window_with_errors_gets_no_culprit() {
    for seed in 0..3 {
        let sandbox = Sandbox::new();
        Shop::with(Fault::None, "", seed).write(&sandbox, EVERYTHING);
        let verdict = &run(&sandbox, if seed == 0 { &[] } else { &["--at", AT] })["verdict"];
        assert_eq!(verdict["confidence"], "undetermined", "{verdict:#}");
        assert_eq!(verdict["suspects"], serde_json::json!([]), "{verdict:#}");
    }
}

#[test]
fn the_verdict_names_the_origin_with_quotes_that_stand_in_the_results() {
    let sandbox = shop(Fault::Fails, "payment", EVERYTHING);
    let outcome = run(&sandbox, &["--at", AT, "--clear-bytes", "500"]);
    let verdict = &outcome["verdict"];
    assert_eq!(verdict["suspects"][0]["service"], "payment");
    assert_eq!(verdict["confidence"], "confirmed", "{verdict:#}");
    let mut chain: Vec<_> =
        verdict["chain"].as_array().unwrap().iter().map(|link| &link["entity"]).collect();
    chain.dedup();
    assert_eq!(chain, ["payment", "checkout", "frontend"]);
    assert!(verdict["symptom"].as_str().unwrap().contains("frontend"), "{verdict:#}");
    assert!(verdict["cause"].as_str().unwrap().contains("ledger checksum mismatch"), "{verdict:#}");
    assert!(open_rows(&outcome).is_empty(), "{outcome:#}");

    let evidence = verdict["evidence"].as_array().unwrap();
    assert!(evidence.len() >= 3, "{verdict:#}");
    for cited in evidence {
        let [session, pointer, quote] =
            [&outcome["session"], &cited["pointer"], &cited["quote"]].map(|v| v.as_str().unwrap());
        assert!(sandbox.stdout(&["show", session, pointer]).contains(quote), "{cited}");
    }
}

#[test]
fn clearing_and_a_small_window_change_nothing_in_what_is_concluded() {
    let sandbox = shop(Fault::Down, "payment", EVERYTHING);
    let kept = run(&sandbox, &[]);
    assert_eq!(kept["clears"], 0);
    for flags in [&["--clear-bytes", "500"][..], &["--context-tokens", "16000"], &["--no-plan"]] {
        let outcome = run(&sandbox, flags);
        assert_eq!(outcome["clears"] != 0, flags[0] == "--clear-bytes");
        for field in ["symptom", "cause", "confidence", "suspects"] {
            assert_eq!(outcome["verdict"][field], kept["verdict"][field], "{flags:?}");
        }
    }
}

#[test]
fn a_missing_signal_is_a_gap_in_the_verdict() {
    let outcome = run(&shop(Fault::Cpu, "advice", TRACES_AND_METRICS), &[]);
    assert_eq!(outcome["verdict"]["suspects"][0]["service"], "advice");
    assert!(outcome["verdict"]["gaps"].to_string().contains("swallowed exception"), "{outcome:#}");
    assert!(open_rows(&outcome).is_empty(), "{outcome:#}");
}

#[test]
fn everyday_errors_without_times_are_quoted_and_accuse_nobody() {
    let sandbox = Sandbox::new();
    sandbox.write("data/app.log", ("INFO sold\n".repeat(30) + "ERROR no such item\n").repeat(9));
    let verdict = &run(&sandbox, &[])["verdict"];
    assert_eq!(verdict["confidence"], "undetermined");
    assert!(verdict["cause"].to_string().contains("no such item"), "{verdict:#}");
}

#[test]
fn follow_ups_are_answered_from_the_evidence_or_referred_to_a_model() {
    let sandbox = shop(Fault::Fails, "payment", &["logs"]);
    run(&sandbox, &["--clear-bytes", "500"]);
    let ask = |question: &str| sandbox.json(&["resume", "last", question, "--json"]).to_string();
    for (question, answer) in [
        ("why not checkout?", "checkout only passes on trouble that comes from payment"),
        ("show logs of frontend", "rpc error from checkout"),
        ("what next?", "Read the first errors of payment"),
        ("is this related to last week's outage?", "needs a model"),
    ] {
        let outcome = ask(question);
        assert!(outcome.contains(answer), "{question}: {outcome}");
    }
}

#[test]
fn a_run_that_is_short_of_steps_still_ends_in_a_verdict() {
    let outcome = run(&shop(Fault::Cpu, "cart", &["metrics"]), &["--max-steps", "4"]);
    assert_eq!(outcome["verdict"]["suspects"][0]["service"], "cart", "{outcome:#}");
}
