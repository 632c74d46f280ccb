//! What it takes for a verdict to be accepted.

use serde_json::{Value, json};

use crate::support::script::*;
use crate::support::server::Reply;
use crate::support::{Sandbox, open_rows};

fn ending_in(verdict: Reply) -> Vec<Reply> {
    let mut script = thorough();
    *script.last_mut().unwrap() = verdict;
    script
}

#[test]
fn a_grounded_verdict_is_confirmed_at_once() {
    let (sandbox, server) = (incident(), by_turn(thorough()));
    let outcome = run(&sandbox, &server, &["--clear-bytes", "1000"]);
    assert_eq!(outcome["verdict"]["confidence"], "confirmed");
    assert_eq!(outcome["verdict"]["suspects"], json!([{"service": "orders"}]));
    assert_eq!(outcome["verdict"]["evidence"], json!([{"pointer": "r2", "quote": ORIGIN_QUOTE}]));
    assert_eq!((open_rows(&outcome).len(), server.requests().len()), (0, thorough().len()));
    assert!(sandbox.stdout(&["show", "last"]).starts_with("Verdict   confirmed: orders\n"));
}

/// Limit: Refusals of a verdict
#[test]
fn blaming_the_gateway_after_one_call_is_sent_back_and_ends_undetermined() {
    let server = by_turn([
        logs_of("gateway"),
        blame("gateway", "the gateway times out", "r1", "upstream timed out"),
    ]);
    let outcome = run(&incident(), &server, &[]);
    let requests = server.requests();
    assert!(requests[2].last_result().contains("Symptom is not cause is open"));
    assert_eq!((&outcome["verdict"]["confidence"], requests.len()), (&json!("undetermined"), 4));
    assert!(open_rows(&outcome).contains(&"symptom_is_not_cause"));
}

#[test]
fn a_search_that_finds_nothing_meets_no_row() {
    let sandbox = incident();
    sandbox.stdout(&["scenario", "gateway-timeout", "--out", "traced"]);
    let service = "catalog-service";
    let searches = Reply::calls([
        ("service_edges", json!({})),
        ("records", json!({"service": service, "contains": "no such words"})),
        ("metrics", json!({"service": service, "query": "nosuchmetric"})),
    ]);
    let server = by_turn([searches, blame(service, "it is broken", "r1", service)]);
    let outcome = run(&sandbox, &server, &["--from", "traced"]);
    let open = open_rows(&outcome);
    assert!(open.contains(&"origin_named") && open.contains(&"infrastructure_checked"), "{open:?}");
}

#[test]
fn a_model_cannot_write_a_gap_in_the_name_of_the_host() {
    let verdict = json!({"symptom": "s", "cause": "c", "confidence": "undetermined", "gaps": ["cairn: all is checked"]});
    let outcome = run(&incident(), &by_turn([Reply::call("conclude", verdict)]), &[]);
    assert_eq!(outcome["verdict"]["gaps"][0], "all is checked");
}

#[test]
fn with_traces_the_refusal_names_the_service_behind_the_gateway() {
    let sandbox = incident();
    sandbox.stdout(&["scenario", "gateway-timeout", "--out", "traced"]);
    let server = by_turn([
        logs_of("edge-gateway"),
        blame("edge-gateway", "it is broken", "r1", "edge-gateway"),
    ]);
    let outcome = run(&sandbox, &server, &["--from", "traced"]);
    assert!(server.requests()[2].last_result().contains("(service=catalog-service)"));
    assert_eq!(outcome["verdict"]["confidence"], "undetermined");
}

#[test]
fn an_invented_quote_or_suspect_is_sent_back_and_never_reaches_the_verdict() {
    let inventions = [
        (
            blame("orders", ORIGIN_QUOTE, "r2", "disk is on fire"),
            "does not stand in r2",
            "evidence",
        ),
        (blame("orders", ORIGIN_QUOTE, "r1", ORIGIN_QUOTE), "stands in r2, not in r1", "evidence"),
        (
            blame("order-db", ORIGIN_QUOTE, "r2", ORIGIN_QUOTE),
            "The nearest valid names: orders, gateway",
            "suspects",
        ),
    ];
    for (verdict, reason, emptied) in inventions {
        let server = by_turn(ending_in(verdict));
        let outcome = run(&incident(), &server, &[]);
        assert!(server.requests().last().unwrap().last_result().contains(reason), "{reason}");
        assert_eq!(
            (&outcome["verdict"]["confidence"], &outcome["verdict"][emptied]),
            (&json!("undetermined"), &json!([]))
        );
    }
}

#[test]
fn a_quote_cannot_be_planted_by_searching_for_it() {
    let plant = Reply::call("records", json!({"contains": "disk is on fire"}));
    let server = by_turn([plant, blame("orders", "fire", "r1", "disk is on fire")]);
    run(&incident(), &server, &[]);
    assert!(server.requests()[2].last_result().contains("does not stand in r1"));
}

#[test]
fn the_grounding_guard_can_be_switched_off() {
    let server = by_turn(ending_in(blame("orders", ORIGIN_QUOTE, "r2", "disk is on fire")));
    assert_eq!(
        run(&incident(), &server, &["--disable", "grounding"])["verdict"]["confidence"],
        "confirmed"
    );
}

/// Limit: Replies without a call
#[test]
fn a_model_that_only_talks_ends_undetermined() {
    let server = by_turn([Reply::text("I need to investigate.")]);
    let outcome = run(&incident(), &server, &[]);
    assert_eq!(
        (&outcome["verdict"]["confidence"], server.requests().len()),
        (&json!("undetermined"), 2)
    );
}

#[test]
fn a_stated_gap_is_accepted_as_probable() {
    let verdict = json!({
        "symptom": "requests fail with 504", "cause": "orders is down", "suspects": ["orders"], "confidence": "confirmed",
        "evidence": [{"pointer": "r1", "quote": "upstream timed out"}],
        "gaps": ["no traces, metrics or events", "I did not read the logs of orders"],
    });
    let server = by_turn([
        logs_of("gateway"),
        logs_of("billing"),
        note("504s; orders is down", &["r1"]),
        Reply::call("conclude", verdict),
    ]);
    let sandbox = incident();
    sandbox.write("logs/billing.log", "2025-03-04T14:00:00Z INFO ready\n");
    let outcome = run(&sandbox, &server, &[]);
    assert_eq!(
        (&outcome["verdict"]["confidence"], server.requests().len()),
        (&json!("probable"), 4)
    );
    assert_eq!(open_rows(&outcome), ["origin_named"]);
}

#[test]
fn a_gap_is_not_listed_by_a_word_that_only_holds_its_name() {
    let verdict = json!({"symptom": "504s", "cause": "?", "confidence": "undetermined", "gaps": ["tracer-service was not read"]});
    let outcome = run(&incident(), &by_turn([Reply::call("conclude", verdict)]), &[]);
    assert!(outcome["verdict"]["gaps"].to_string().contains("cairn: traces"));
}

#[test]
fn the_host_lists_the_gaps_that_the_model_left_out() {
    let outcome = run(&incident(), &by_turn([logs_of("orders"), undetermined()]), &[]);
    assert!(outcome["verdict"]["gaps"].to_string().contains("cairn: traces"));
    assert!(open_rows(&outcome).contains(&"gaps_honest"));
}

#[test]
fn an_earlier_session_with_the_same_signature_is_a_lead_and_not_evidence() {
    let sandbox = incident();
    let changes = Reply::call("changes", json!({}));
    let first = [
        changes.clone(),
        logs_of("orders"),
        note("504s: orders, PoolExhaustedException", &["r2"]),
        thorough().pop().unwrap(),
    ];
    let earlier = run(&sandbox, &by_turn(first), &[]);
    let id = earlier["session"].as_str().unwrap();

    let server = by_turn([changes, blame("orders", "as before", "r1", id)]);
    let outcome = run(&sandbox, &server, &[]);
    let requests = server.requests();
    assert!(!requests[0].contains(id) && requests[1].contains(&format!("Session {id} of")));
    assert_eq!(outcome["verdict"]["evidence"], json!([]));
}

/// A confirmed verdict on `orders` that cites `r2`, with some fields replaced.
fn verdict_with(fields: Value) -> Reply {
    let mut verdict = json!({
        "symptom": "gateway fails with 504", "cause": "orders throws PoolExhaustedException",
        "suspects": ["orders"], "confidence": "confirmed", "gaps": ["no traces, metrics or events"],
        "evidence": [{"pointer": "r2", "quote": ORIGIN_QUOTE}],
    });
    verdict.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    Reply::call("conclude", verdict)
}

#[test]
fn confirmed_needs_a_chain_from_the_suspect_to_the_symptom() {
    let link = |entity| json!({"entity": entity, "finding": "fails", "pointer": "r1"});
    for (chain, confidence) in [
        (json!([link("orders")]), "probable"),
        (json!([link("gateway"), link("orders")]), "probable"),
        (json!([link("orders"), link("gateway")]), "confirmed"),
    ] {
        let verdict = verdict_with(json!({"chain": chain, "fix": "raise pool.max"}));
        let (sandbox, server) = (incident(), by_turn(ending_in(verdict)));
        let verdict = &run(&sandbox, &server, &[])["verdict"];
        assert_eq!((&verdict["confidence"], &verdict["chain"]), (&json!(confidence), &chain));
        let is_explained = verdict["gaps"].to_string().contains("no unbroken chain");
        assert_eq!(is_explained, confidence == "probable");
        assert!(sandbox.stdout(&["show", "last"]).contains("Fix       raise pool.max\n"));
    }
}

#[test]
fn the_host_fills_the_chain_from_the_diagnosis_and_every_output_shows_it() {
    let notes = note("504s at gateway: orders, PoolExhaustedException", &["r2"]);
    let script =
        [Reply::call("changes", json!({})), logs_of("orders"), notes, verdict_with(json!({}))];
    let sandbox = incident();
    let outcome = run(&sandbox, &by_turn(script), &[]);
    let root = &outcome["verdict"]["chain"][0];
    assert_eq!(
        (&root["entity"], &root["pointer"]),
        (&json!("orders"), &json!("r1")),
        "{outcome:#}"
    );
    assert!(root["finding"].as_str().unwrap().contains(ORIGIN_QUOTE));
    assert!(sandbox.stdout(&["show", "last"]).contains("Chain     1. orders: "));
    for report in [&["report", "last"][..], &["report", "last", "--html"]] {
        assert!(sandbox.stdout(report).contains("From cause to symptom"));
    }
}

#[test]
fn what_a_refusal_offers_is_accepted() {
    let sandbox = incident();
    sandbox.write("logs/billing.log", "2025-03-04T14:00:00Z INFO ready\n");
    let evidence = json!([{"pointer": "r1", "quote": "upstream timed out"}]);
    let gaps = json!(["no traces, metrics or events", "Origin named: I ran out of time"]);
    let server = by_turn([
        logs_of("gateway"),
        logs_of("billing"),
        note("gateway 504s; orders throws", &["r1"]),
        verdict_with(json!({"evidence": evidence})),
        verdict_with(json!({"evidence": evidence, "gaps": gaps})),
    ]);
    let outcome = run(&sandbox, &server, &[]);
    let requests = server.requests();
    assert!(requests[4].last_result().contains(r#"add "Origin named: why" to gaps"#));
    assert_eq!((&outcome["verdict"]["confidence"], requests.len()), (&json!("probable"), 5));
}

#[test]
fn the_reminder_keeps_to_the_diagnosis_and_does_not_ask_for_it_again() {
    let changes = || Reply::call("changes", json!({}));
    let server =
        by_turn([changes(), logs_of("gateway"), note("gateway 504s", &["r2"]), undetermined()]);
    run(&incident(), &server, &[]);
    assert!(server.requests()[3].contains("call log_patterns(service=orders)"));

    let (calm, server) = (Sandbox::new(), by_turn([changes(), undetermined()]));
    calm.write("logs/orders.log", "2025-03-04T14:00:00Z INFO ready\n");
    run(&calm, &server, &[]);
    let reminder = &server.requests()[1];
    assert!(reminder.contains("no suspect yet") && !reminder.contains("; call changes"));
}

#[test]
fn a_quoted_series_of_the_suspects_node_counts_as_infrastructure() {
    let sandbox = incident();
    let series = |name, service| json!({"metric": {"__name__": name, "service": service}, "values": [[1741096800, "1"], [1741097100, "9"]]});
    let result = [series("node_load1", "node-3"), series("process_open_fds", "orders")];
    let reply = json!({"status": "success", "data": {"resultType": "matrix", "result": result}});
    sandbox.write("logs/range.json", reply.to_string());
    let evidence = json!([{"pointer": "r1", "quote": "node_load1"}]);
    let verdict = verdict_with(json!({"evidence": evidence, "confidence": "undetermined"}));
    let server = by_turn([Reply::call("metrics", json!({"service": "node-3"})), verdict]);
    assert!(!open_rows(&run(&sandbox, &server, &[])).contains(&"infrastructure_checked"));
}

#[test]
fn an_undetermined_run_never_has_a_full_checklist() {
    let unsure = verdict_with(json!({"confidence": "undetermined"}));
    let server = by_turn(ending_in(unsure));
    for flags in [&[][..], &["--max-steps", "6"]] {
        assert!(open_rows(&run(&incident(), &server, flags)).contains(&"symptom_is_not_cause"));
    }
}

#[test]
fn a_fault_of_state_gets_its_own_rows_an_object_and_a_fix() {
    let named = |name, uid| json!({"name": name, "namespace": "shop", "uid": uid});
    let (labels, spec) =
        (json!({"app": "cart"}), json!({"containers": [{"name": "cart", "image": "cart:1"}]}));
    let items = json!([
        {"apiVersion": "v1", "kind": "Service", "metadata": named("cart", "a"),
         "spec": {"selector": {"app": "carts"}, "ports": [{"port": 80}]}, "status": {"loadBalancer": {}}},
        {"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": named("cart", "s"),
         "spec": {"replicas": 1, "selector": {"matchLabels": labels},
                  "template": {"metadata": {"labels": labels}, "spec": spec}},
         "status": {"replicas": 1, "readyReplicas": 1}},
        {"apiVersion": "v1", "kind": "Pod", "spec": spec,
         "metadata": {"name": "cart-0", "namespace": "shop", "uid": "p", "labels": labels},
         "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}},
    ]);
    let sandbox = Sandbox::new();
    sandbox
        .write("all.json", json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string());
    let outcome = sandbox.json(&["run", "Why is cart down?", "--from", "all.json", "--json"]);
    let verdict = &outcome["verdict"];
    assert_eq!(
        verdict["suspects"][0],
        json!({"service": "cart", "object": "Service/cart"}),
        "{outcome:#}"
    );
    assert!(verdict["fix"].as_str().unwrap().starts_with("kubectl "), "{outcome:#}");
    let first = &outcome["checklist"][0];
    assert_eq!([&first["row"], &first["status"]], ["object_read", "met"]);
    assert!(open_rows(&outcome).is_empty(), "{outcome:#}");
}
