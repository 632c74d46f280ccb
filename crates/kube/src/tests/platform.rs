//! Nodes, the control plane, and what holds for any kind.

use cairn_core::entity::Entity;
use serde_json::json;

use super::{LONG_AGO, Shop, blames, harmful};

#[test]
fn a_stopped_agent_is_named_from_its_status_or_its_journal() {
    let with = |text: &str| {
        let mut builder = Shop::new().builder();
        builder.read("nodes/n2/status.txt", text);
        builder.build()
    };
    let status = |unit, enabled, active| {
        format!("○ {unit}.service - x\n  Loaded: loaded (/x; {enabled})\n  Active: {active}\n")
    };
    for unit in ["kubelet", "containerd", "kube-proxy", "kube-scheduler"] {
        blames(
            &with(&status(unit, "enabled", "inactive (dead)")),
            "Node/n2",
            &format!("{unit} is not running"),
        );
        assert_eq!(harmful(&with(&status(unit, "enabled", "active (running)"))), []);
        assert_eq!(harmful(&with(&status(unit, "disabled", "inactive (dead)"))), []);
    }
    let failed = "Mar 01 11:00:00 n1 kubelet[7]: E0301 run.go:74] bad config\nMar 01 11:00:01 n1 systemd[1]: kubelet.service: Failed with result 'exit-code'.\n";
    assert_eq!(blames(&with(failed), "Node/n1", "kubelet").reported.unwrap(), "bad config");
    assert_eq!(harmful(&with(&format!("{failed}Mar 01 11:00:09 n1 kubelet[8]: I0301 up\n"))), []);
}

#[test]
fn pods_that_fail_on_one_node_point_to_it() {
    let crash = |shop: Shop, name| shop.crashing(name, json!({ "exitCode": 1 }));
    let failing_on = |node| {
        ["cart", "a", "b"]
            .into_iter()
            .fold(Shop::new().running("a", "n2").running("b", node), crash)
    };
    assert_eq!(failing_on("n2").blames("Node/n2", "3 of the 3 pods").affected.len(), 3);
    failing_on("n1").blames("Deployment/a", "crashes");
    let pressure =
        json!({ "status": { "conditions": [{ "type": "DiskPressure", "status": "True" }] } });
    Shop::new().with("Node", "n1", pressure).blames("Node/n1", "DiskPressure");
}

#[test]
fn work_that_nobody_picks_up_points_to_the_control_plane() {
    Shop::new().unscheduled("cart", None).blames("kube-scheduler", "down or stuck");
    let unseen = json!({ "metadata": { "generation": 2 }, "spec": { "replicas": 3 }, "status": { "observedGeneration": 1 } });
    let shop = Shop::new().with("Deployment", "cart", unseen);
    shop.blames("kube-controller-manager", "Deployment/cart");
    shop.with("Deployment", "cart", json!({ "spec": { "paused": true } }))
        .blames("Deployment/cart", "paused");
}

#[test]
fn cluster_dns_explains_the_workloads_that_use_names() {
    let mut shop =
        Shop::new().running("coredns", "n1").crashing("coredns", json!({ "exitCode": 1 }));
    let own = shop
        .0
        .iter_mut()
        .filter(|object| object["metadata"]["name"].as_str().unwrap().starts_with("coredns"));
    own.for_each(|object| object["metadata"]["namespace"] = "kube-system".into());
    let found = shop.blames("Deployment/coredns", "cluster DNS is down");
    assert_eq!(found.affected, [Entity::workload(Some("shop"), "web")]);
}

#[test]
fn any_kind_is_judged_by_its_conditions_and_finalizers() {
    let ready = |status| json!({ "status": { "conditions": [{ "type": "Ready", "status": status, "reason": "Expired" }] } });
    Shop::new().with("Certificate", "tls", ready("True")).is_calm();
    Shop::new()
        .with("Certificate", "tls", ready("False"))
        .blames("Certificate/tls", "Ready=False (Expired)");
    let deleted = json!({ "metadata": { "deletionTimestamp": LONG_AGO, "finalizers": ["example.com/backup"] } });
    Shop::new()
        .with("ConfigMap", "old", deleted)
        .blames("ConfigMap/old", "finalizer example.com/backup");
}

#[test]
fn autoscalers_budgets_and_bindings_are_checked() {
    let scaling =
        |name| json!({ "spec": { "scaleTargetRef": { "kind": "Deployment", "name": name } } });
    Shop::new().with("HorizontalPodAutoscaler", "h", scaling("cart")).is_calm();
    Shop::new()
        .with("HorizontalPodAutoscaler", "h", scaling("gone"))
        .blames("HorizontalPodAutoscaler/h", "Deployment/gone");

    let status = json!({ "currentHealthy": 1, "expectedPods": 1, "disruptionsAllowed": 0 });
    let budget = json!({ "spec": { "minAvailable": 1, "selector": { "matchLabels": { "app": "cart" } } }, "status": status });
    let shop = Shop::new().with("PodDisruptionBudget", "b", budget);
    shop.is_calm();
    shop.with("Node", "n2", json!({ "spec": { "unschedulable": true } }))
        .blames("PodDisruptionBudget/b", "draining Node/n2");

    let binding = json!({ "roleRef": { "kind": "Role", "name": "reader" }, "subjects": [{ "kind": "ServiceAccount", "name": "cart" }] });
    let shop = Shop::new().spec("cart", json!({ "serviceAccountName": "cart" })).with(
        "RoleBinding",
        "r",
        binding,
    );
    shop.is_calm();
    shop.crashing("cart", json!({ "exitCode": 1 })).blames("RoleBinding/r", "Role/reader");
}
