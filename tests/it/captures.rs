//! Saved Kubernetes state: it becomes a cluster, never a service's log.

use serde_json::{Value, json};

use crate::support::backend::{AT, assert_has};
use crate::support::pane::Pane;
use crate::support::server::{Reply, Server};
use crate::support::{Sandbox, gzip};

fn pod(name: &str) -> Value {
    let status = json!({"name": "app", "ready": true, "restartCount": 0, "state": {"running": {"startedAt": AT}}});
    json!({"apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": name, "namespace": "shop", "uid": name, "labels": {"app": "cart"},
            "ownerReferences": [{"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "cart", "uid": "s", "controller": true}]},
        "spec": {"nodeName": "worker-1", "containers": [{"name": "app", "image": "cart:1.0", "ports": [{"containerPort": 8080}]}]},
        "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}], "containerStatuses": [status]}})
}

/// A healthy workload, and a Service in front of it whose selector has a typing error.
pub fn objects() -> Vec<Value> {
    let (labels, metadata) =
        (json!({"app": "cart"}), json!({"name": "cart", "namespace": "shop", "uid": "s"}));
    let set = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": metadata,
        "spec": {"replicas": 2, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": {"containers": pod("")["spec"]["containers"]}}},
        "status": {"replicas": 2, "readyReplicas": 2}});
    let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata,
        "spec": {"selector": {"app": "carts"}, "ports": [{"port": 80, "targetPort": 8080}]}, "status": {"loadBalancer": {}}});
    let settings = json!({"apiVersion": "v1", "data": {"mode": "fast"}, "kind": "ConfigMap", "metadata": metadata});
    vec![service, set, settings, pod("cart-0"), pod("cart-1")]
}

fn as_json() -> String {
    format!("{:#}\n", json!({"apiVersion": "v1", "items": objects(), "kind": "List"}))
}

fn as_yaml() -> String {
    let member = |(key, value): (&String, &Value)| {
        format!("{key}: {}\n", value.as_str().map_or(value.to_string(), str::to_owned))
    };
    let document =
        |object: &Value| object.as_object().unwrap().iter().map(member).collect::<String>();
    objects().iter().map(document).collect::<Vec<_>>().join("---\n")
}

fn holding(name: &str, content: impl AsRef<[u8]>) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write(&format!("saved/{name}"), content);
    sandbox
}

fn tool(sandbox: &Sandbox, name: &str, arguments: Value) -> String {
    sandbox.stdout(&["tool", name, &arguments.to_string(), "--from", "saved"])
}

#[test]
fn a_capture_alone_is_a_source_and_no_log() {
    let table = "NAME     READY   STATUS             RESTARTS   AGE\ncart-0   0/1     CrashLoopBackOff   4          9m\n";
    for capture in [as_json(), as_yaml(), table.to_owned()] {
        let overview = tool(&holding("cart.log", capture), "overview", json!({}));
        assert_has(&overview, &["cluster: ", "1 problem", "Gap: logs: none in the sources"]);
        assert!(!overview.contains("Gap: cart.log"), "{overview}");
    }
}

#[test]
fn a_capture_gives_the_same_problems_however_it_was_saved() {
    let problems = |content: Vec<u8>| tool(&holding("state", content), "problems", json!({}));
    let clean = problems(as_yaml().into());
    assert_has(
        &clean,
        &[
            "1 problem in all 5 objects",
            "1. Service/cart in shop",
            "carts",
            "fix (not run): kubectl",
        ],
    );
    let windows = format!("\u{feff}{}", as_yaml().replace('\n', "\r\n"));
    let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for content in [as_json().into(), gzip(as_yaml().as_bytes()), windows.into(), utf16] {
        assert_eq!(problems(content), clean);
    }
}

#[test]
fn a_cut_or_malformed_capture_is_a_gap_and_the_rest_is_read() {
    let (json, yaml) = (as_json(), as_yaml());
    let packed = gzip(yaml.as_bytes());
    let damaged = [
        json[..json.find("cart-1").unwrap()].into(),
        yaml.replace("{\"mode\":\"fast\"}", "{\"mode\": [").into_bytes(),
        packed[..packed.len() - 12].to_vec(),
    ];
    for content in damaged {
        let sandbox = holding("state", content);
        assert_has(&tool(&sandbox, "overview", json!({})), &["Gap: state: "]);
        let objects = tool(&sandbox, "objects", json!({}));
        assert_has(&objects, &["Not read in full: state", "Service/cart", "Pod/cart-0"]);
    }
}

/// Limit: A Kubernetes capture
#[test]
#[ignore = "slow: reads 256 MiB twice"]
fn a_capture_past_256_mib_is_a_gap() {
    let padding = format!("# {}\n", "x".repeat((1 << 20) - 3));
    for (mebibytes, is_whole) in [(255, true), (256, false)] {
        let sandbox = holding("state", as_yaml() + &padding.repeat(mebibytes)).capped(2 << 30);
        let overview = tool(&sandbox, "overview", json!({}));
        assert_has(&overview, &["5 objects"]);
        assert_eq!(overview.contains("first 256 MiB"), !is_whole, "{overview}");
    }
}

#[test]
fn the_records_inside_a_capture_stay_searchable() {
    let log = format!(
        "==== START logs for container app of pod shop/cart-0 ====\n{AT} ERROR no stock\n\
         ==== END logs for container app of pod shop/cart-0 ====\n"
    );
    let empty = json!({"kind": "EventList", "apiVersion": "v1", "metadata": {}, "items": null});
    for dump in [format!("{}{empty:#}\n", as_json()), as_yaml()] {
        let sandbox = holding("dump", dump + &log);
        assert_has(
            &tool(&sandbox, "log_patterns", json!({})),
            &["service=cart", "all 1 record", "no stock"],
        );
        assert_has(&tool(&sandbox, "problems", json!({})), &["Service/cart"]);
    }
    assert_has(
        &tool(&holding("pods", as_json()), "events", json!({})),
        &["Started: container app"],
    );
    let journal = "May 06 07:00:00 worker-1 kubelet[812]: E0506 07:00:00.000000     812 kubelet.go:1] \"PLEG is not healthy\"\n";
    let found =
        tool(&holding("journal", journal.repeat(3)), "records", json!({"contains": "PLEG"}));
    assert_has(&found, &["3 records", "PLEG is not healthy"]);
}

#[test]
fn the_events_in_a_table_are_found_by_their_workload() {
    let sandbox = holding("state", as_yaml());
    let table = "LAST SEEN   TYPE      REASON      OBJECT       MESSAGE\n\
                 2m          Warning   Unhealthy   pod/cart-1   Readiness probe failed\n";
    sandbox.write("saved/events", table);
    let events = tool(&sandbox, "events", json!({"service": "cart"}));
    assert_has(
        &events,
        &["all 1 event", "WARN Pod/cart-1 in shop: Unhealthy: Readiness probe failed"],
    );
}

#[test]
fn the_errors_of_kubectl_logs_are_not_errors_of_a_service() {
    let sandbox = holding("web.log", format!("{AT} INFO up\n"));
    let no_restart = r#"Error from server (BadRequest): previous terminated container "app" in pod "web-0" not found"#;
    let no_kubelet =
        r#"Error from server: Get "https://192.0.2.1:10250/containerLogs/shop/cart-0/app": EOF"#;
    sandbox.write("saved/web.previous.log", no_restart);
    sandbox.write("saved/cart.log", no_kubelet);
    let overview = tool(&sandbox, "overview", json!({}));
    assert_has(&overview, &["all 1 record", "in place of the log in 1 file, such as cart.log"]);
}

#[test]
fn an_object_is_found_as_kubectl_names_it_and_leads_to_its_related_ones() {
    let sandbox = holding("state", as_yaml());
    let set = tool(&sandbox, "objects", json!({"kind": "StatefulSet", "name": "cart"}));
    assert_has(
        &set,
        &[
            "objects: StatefulSet/cart in shop",
            "owns: Pod/cart-0, Pod/cart-1",
            "missed by: Service/cart",
            "cart:1.0",
        ],
    );
    for arguments in [
        json!({"name": "sts/cart"}),
        json!({"kind": "statefulsets", "name": "cart", "namespace": "shop"}),
    ] {
        assert_eq!(tool(&sandbox, "objects", arguments), set);
    }
    let all = tool(&sandbox, "objects", json!({}));
    assert!(all.lines().nth(1).unwrap().starts_with("! Service/cart in shop"), "{all}");
    let absent = tool(&sandbox, "objects", json!({"kind": "cm", "name": "settings"}));
    assert_has(&absent, &["none named \"settings\"", "There are ConfigMap/cart"]);
    let arguments = ["tool", "problems", r#"{"namespace": "shoq"}"#, "--from", "saved"];
    assert_has(&sandbox.failure(1, &arguments), &["no namespace \"shoq\"", "shop"]);
}

#[test]
fn the_cluster_tools_are_offered_only_with_a_cluster() {
    for (content, is_offered) in [(as_yaml(), true), (format!("{AT} INFO up\n"), false)] {
        let (sandbox, model) = (holding("state", content), Server::start(|_| Reply::text("Seen.")));
        sandbox.stdout(&[
            "run",
            "why?",
            "--from",
            "saved",
            "--no-plan",
            "--model",
            "m",
            "--base-url",
            &model.url(),
        ]);
        let tools = model.requests()[0].body["tools"].to_string();
        assert_eq!(
            ["\"problems\"", "\"objects\""].map(|name| tools.contains(name)),
            [is_offered; 2]
        );
    }
}

#[test]
fn conclude_accepts_an_object_that_no_result_has_shown() {
    let verdict = json!({"symptom": "slow", "cause": "the mode", "confidence": "undetermined", "suspects": ["configmap/cart"]});
    let model = Server::start(move |_| Reply::call("conclude", verdict.clone()));
    let arguments = [
        "run",
        "why?",
        "--from",
        "saved",
        "--json",
        "--max-steps",
        "4",
        "--model",
        "m",
        "--base-url",
        &model.url(),
    ];
    let run = holding("state", as_yaml()).json(&arguments);
    assert_eq!(run["verdict"]["suspects"][0]["object"], "ConfigMap/cart", "{run}");
}

#[test]
#[ignore = "needs tmux"]
fn the_screen_walks_from_an_object_to_a_related_one_and_back() {
    let sandbox = holding("state", as_yaml());
    let pane =
        Pane::start(&sandbox.command(&[]), "$CAIRN 'What is broken?' --from saved", (80, 24));
    pane.wait_for("objects (o)");
    pane.keys(&[":objects sts/cart", "Enter"]);
    pane.wait_for("Pod/cart-1");
    pane.keys(&["G", "Enter"]);
    pane.wait_for("owned by");
    pane.keys(&["q"]);
    pane.wait_for("owns");
    pane.keys(&["q", "o", "Enter"]);
    pane.wait_for("! Service/cart in shop");
}
