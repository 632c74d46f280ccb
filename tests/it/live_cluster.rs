//! `--kube` and the `kubernetes` source against a local server. `control_plane` has the real one.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use crate::support::Sandbox;
use crate::support::backend::{AT, Asked, Backend, assert_has, ok, refuse};

fn list(items: impl IntoIterator<Item = Value>) -> Response {
    ok(json!({"metadata": {}, "items": Vec::from_iter(items)}))
}

/// An API server whose lists are empty unless `answer` has a reply for the path's last segment.
fn cluster(answer: impl Fn(&str, &Asked) -> Option<Response> + Send + 'static) -> Backend {
    Backend::start(move |asked| {
        let is_system = asked.path.contains("/kube-");
        let resource = asked.path.rsplit('/').next().filter(|_| !is_system);
        resource.and_then(|resource| answer(resource, asked)).unwrap_or_else(|| list([]))
    })
}

fn pod(name: &str, started: &str) -> Value {
    let status =
        json!({"name": "app", "ready": true, "state": {"running": {"startedAt": started}}});
    json!({"metadata": {"name": name, "namespace": "shop"}, "spec": {"containers": [{"name": "app"}]},
        "status": {"phase": "Running", "containerStatuses": [status]}})
}

/// Writes a kubeconfig whose current context is `current`, of the two that it has.
fn kubeconfig(sandbox: &Sandbox, current: &str, staging: Value, production: Value) {
    let context = |name| json!({"name": name, "context": {"cluster": name, "namespace": "shop"}});
    let clusters = json!([{"name": "staging", "cluster": staging}, {"name": "production", "cluster": production}]);
    let contexts = [context("staging"), context("production")];
    let file = json!({"current-context": current, "contexts": contexts, "clusters": clusters});
    sandbox.write("kubeconfig", file.to_string());
}

fn reaching(server: &Backend) -> Sandbox {
    let sandbox = Sandbox::new();
    kubeconfig(&sandbox, "staging", json!({"server": server.url}), json!({}));
    sandbox
}

fn tool(sandbox: &Sandbox, name: &str) -> String {
    sandbox.stdout(&["tool", name, "--at", AT, "--kube"])
}

#[test]
fn a_session_stays_with_its_context_and_reads_it_again_on_request() {
    let is_replaced = Arc::new(AtomicBool::new(false));
    let replaced = Arc::clone(&is_replaced);
    let staging = cluster(move |resource, _| {
        let name = if replaced.load(Ordering::Relaxed) { "second" } else { "first" };
        (resource == "pods").then(|| list([pod(name, AT)]))
    });
    let (production, sandbox) = (cluster(|_, _| None), Sandbox::new());
    let use_context = |name| {
        kubeconfig(
            &sandbox,
            name,
            json!({"server": staging.url}),
            json!({"server": production.url}),
        )
    };
    use_context("staging");
    let run = sandbox.json(&["run", "why?", "--json", "--at", AT, "--kube", "-n", "sales"]);
    let session = run["session"].as_str().unwrap();
    use_context("production");
    is_replaced.store(true, Ordering::Relaxed);
    sandbox.json(&["resume", session, "and now?", "--json", "--kube"]);

    assert!(production.asked().is_empty());
    let asked = staging.asked();
    assert_eq!(asked.iter().filter(|one| one.path == "/api/v1/namespaces/sales/pods").count(), 2);
    assert!(asked.iter().all(|one| one.method == "GET"));
    let stored = sandbox.home().join("sessions").join(session).join("data");
    let objects = sandbox.stdout(&["tool", "objects", "--from", stored.to_str().unwrap()]);
    assert!(objects.contains("Pod/second") && !objects.contains("Pod/first"), "{objects}");
    let refusal = sandbox.failure(2, &["tool", "problems", "--kube", "prod"]);
    assert_has(&refusal, &["no context \"prod\"", "staging, production"]);
}

#[test]
fn what_rbac_denies_is_one_gap_and_never_a_missing_object() {
    let mut needy = pod("cart", AT);
    needy["spec"]["volumes"] = json!([{"name": "v", "configMap": {"name": "settings"}}]);
    let server = cluster(move |resource, _| match resource {
        "pods" => Some(list([needy.clone()])),
        "configmaps" | "secrets" => Some(refuse(403, "forbidden")),
        _ => None,
    });
    let sandbox = reaching(&server);
    assert_has(
        &tool(&sandbox, "overview"),
        &["Gap: kubernetes: RBAC denies listing configmaps, secrets in shop"],
    );
    assert!(!tool(&sandbox, "problems").contains("settings"));
}

#[test]
fn secrets_are_asked_for_only_as_a_table_without_objects() {
    let server = cluster(|resource, _| match resource {
        "pods" => Some(list([pod("cart", AT)])),
        "secrets" => {
            Some(ok(json!({"metadata": {}, "rows": [{"cells": ["database", "Opaque", 1, "4d"]}]})))
        }
        _ => None,
    });
    assert_has(&tool(&reaching(&server), "objects"), &["Secret/database in shop"]);
    let asked: Vec<_> =
        server.asked().into_iter().filter(|one| one.path.contains("secrets")).collect();
    assert_eq!((asked.len(), &*asked[0].query["includeObject"]), (1, "None"));
    assert_eq!(asked[0].headers["accept"], "application/json;as=Table;g=meta.k8s.io;v=v1");
}

#[test]
fn a_rotated_log_is_a_gap_and_a_quiet_one_is_not() {
    for (first_line, is_rotated) in
        [("2024-05-06T06:55:00Z", true), ("2024-05-06T05:00:01Z", false)]
    {
        let server = cluster(move |resource, asked| match resource {
            "pods" => Some(list([pod("cart", "2024-05-06T05:00:00Z")])),
            "log" if asked.query.contains_key("sinceTime") => {
                Some("2024-05-06T06:55:00Z INFO served\n".into_response())
            }
            "log" => Some(format!("{first_line} INFO ").into_response()),
            _ => None,
        });
        let overview = tool(&reaching(&server), "overview");
        let gap = "rotation has removed the start of 1 log, such as that of cart before 2024-05-06T06:55:00Z";
        assert_eq!(
            (overview.contains(gap), overview.contains("all 1 record")),
            (is_rotated, !is_rotated),
            "{overview}"
        );
    }
}

#[test]
fn an_event_that_repeats_through_the_window_keeps_its_first_and_last_time() {
    let event = json!({"metadata": {"name": "e", "namespace": "shop", "uid": "e"}, "type": "Warning", "count": 90,
        "involvedObject": {"kind": "Pod", "name": "cart-0", "namespace": "shop"}, "reason": "Unhealthy", "message": "probe failed",
        "firstTimestamp": "2024-05-06T05:10:00Z", "lastTimestamp": "2024-05-06T08:20:00Z"});
    let server = cluster(move |resource, _| (resource == "events").then(|| list([event.clone()])));
    // The second call fetches an earlier range too, which meets the same event again.
    for arguments in ["{}", r#"{"from": "2024-05-06T05:00:00Z"}"#] {
        let events = reaching(&server).stdout(&["tool", "events", arguments, "--at", AT, "--kube"]);
        assert_has(&events, &["all 1 event", "08:20:00.000 WARN", "since=2024-05-06T05:10:00Z"]);
    }
}

/// Limit: Objects of one kind in a live cluster
#[test]
fn objects_past_20_000_are_a_gap() {
    for count in [20_000_i64, 20_001] {
        let server = cluster(move |resource, asked| {
            (resource == "serviceaccounts").then(|| {
                let from: i64 = asked.query["continue"].parse().unwrap_or(0);
                let to = count.min(from + asked.number("limit"));
                let items: Value = (from..to).map(|n| json!({"metadata": {"name": format!("a{n}"), "namespace": "shop"}})).collect();
                ok(json!({"metadata": {"continue": (to < count).then(|| to.to_string())}, "items": items}))
            })
        });
        let overview = tool(&reaching(&server), "overview");
        assert_has(&overview, &["20,000 objects"]);
        assert_eq!(overview.contains("read only the first 20,000 serviceaccounts"), count > 20_000);
    }
}

/// Limit: Kinds of custom resource in a live cluster
#[test]
fn custom_kinds_past_50_are_a_gap_and_owners_come_first() {
    for count in [50_u32, 51] {
        let resource = |n: u32| json!({"resource": format!("k{n}s"), "responseKind": {"kind": format!("K{n}")}, "scope": "Namespaced", "verbs": ["list", "watch"]});
        let group = json!({"metadata": {"name": "example.com"}, "versions": [{"version": "v1", "resources": (1..=count).map(resource).collect::<Value>()}]});
        let mut owned = pod("cart", AT);
        owned["metadata"]["ownerReferences"] = json!([{"apiVersion": "example.com/v1", "kind": format!("K{count}"), "name": "owner", "uid": "o"}]);
        let server = cluster(move |resource, asked| match resource {
            "apis" => Some(list([group.clone()])),
            "pods" => Some(list([owned.clone()])),
            _ if asked.path == format!("/apis/example.com/v1/namespaces/shop/k{count}s") => {
                Some(list([json!({"metadata": {"name": "owner", "namespace": "shop"}})]))
            }
            _ => None,
        });
        let overview = tool(&reaching(&server), "overview");
        assert_has(&overview, &[&format!("K{count} 1")]);
        assert_eq!(overview.contains("read 50 of 51 kinds of custom resource"), count > 50);
    }
}

/// A SOCKS5 proxy that takes connections to any name to `upstream`, and its URL.
fn socks_proxy(upstream: String) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("socks5://{}", listener.local_addr().unwrap());
    let serve = |mut client: TcpStream, upstream: &str| -> std::io::Result<()> {
        let (mut greeting, mut request) = ([0; 3], [0; 5]);
        client.read_exact(&mut greeting)?;
        client.write_all(&[5, 0])?;
        client.read_exact(&mut request)?;
        client.read_exact(&mut vec![0; usize::from(request[4]) + 2])?;
        client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])?;
        let server = TcpStream::connect(upstream)?;
        for (mut from, mut to) in [(client.try_clone()?, server.try_clone()?), (server, client)] {
            std::thread::spawn(move || {
                std::io::copy(&mut from, &mut to).and(to.shutdown(Shutdown::Write))
            });
        }
        Ok(())
    };
    std::thread::spawn(move || {
        listener.incoming().take(100).try_for_each(|client| serve(client?, &upstream))
    });
    url
}

#[test]
fn a_socks_proxy_url_is_used_and_https_proxy_is_not_for_loopback() {
    let server = cluster(|resource, _| (resource == "pods").then(|| list([pod("cart", AT)])));
    let (sandbox, proxy) = (Sandbox::new(), socks_proxy(server.url.replace("http://", "")));
    let behind_proxy = json!({"server": "http://cluster.invalid:6443", "proxy-url": proxy});
    kubeconfig(&sandbox, "staging", behind_proxy, json!({"server": server.url}));
    let company_proxy = Backend::start(|_| refuse(502, "no route"));
    for context in ["staging", "production"] {
        let mut command = sandbox.command(&["tool", "objects", "--kube", context]);
        command
            .env_remove("NO_PROXY")
            .env_remove("no_proxy")
            .env("HTTPS_PROXY", &company_proxy.url);
        assert_has(
            &String::from_utf8_lossy(&command.output().unwrap().stdout),
            &["Pod/cart in shop"],
        );
    }
    assert!(company_proxy.asked().is_empty());
}
