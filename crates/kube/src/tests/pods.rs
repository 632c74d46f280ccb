//! Why a pod is not created, scheduled, started or ready.

use cairn_core::entity::Entity;
use cairn_core::finding::Rule;
use serde_json::json;

use super::{NOW, Shop, harmful};

const CART: &str = "Deployment/cart";

#[test]
fn a_healthy_cluster_a_rollout_and_old_warnings_raise_nothing() {
    assert_eq!(Shop::new().builder().build().findings(), []);
    Shop::new()
        .warned("cart-1", "FailedScheduling", "0/2 nodes are available: 2 Insufficient cpu")
        .is_calm();
    let new = json!({ "metadata": { "creationTimestamp": NOW } });
    let starting = Shop::new().unready("cart", json!({})).with("Pod", "cart-1", new);
    starting.warned("cart-1", "Unhealthy", "Readiness probe failed: connection refused").is_calm();
}

#[test]
fn workloads_under_one_quota_are_one_finding() {
    let message = "exceeded quota: small, requested: limits.memory=1Gi, used: limits.memory=2Gi, limited: limits.memory=2Gi";
    let shop = Shop::new().refused("cart", message).refused("web", message);
    let found = shop.blames("ResourceQuota/small", "limits limits.memory to 2Gi and 2Gi is in use");
    assert_eq!(found.affected, ["cart", "web"].map(|name| Entity::workload(Some("shop"), name)));
    let causes =
        harmful(&shop.builder().build()).into_iter().filter(|found| found.rule != Rule::Ready);
    assert_eq!(causes.count(), 1);
}

#[test]
fn a_full_quota_is_at_fault_only_when_a_pod_is_missing() {
    let full =
        json!({ "spec": { "hard": { "pods": "2" } }, "status": { "used": { "pods": "2" } } });
    let shop = Shop::new().with("ResourceQuota", "count", full);
    shop.is_calm();
    shop.refused("cart", "").blames("ResourceQuota/count", "limits pods to 2");
}

#[test]
fn each_refusal_of_admission_is_named() {
    for (message, object, words) in [
        (r#"serviceaccount "cart" not found"#, CART, "serviceAccountName is cart"),
        ("no PriorityClass with name top was found", CART, "PriorityClass does not exist"),
        ("failed quota: q: must specify limits.cpu for: app", CART, "sets no limits.cpu"),
        (
            "maximum cpu usage per Container is 1, but limit is 2",
            CART,
            "LimitRange, whose maximum cpu usage per Container is 1, but limit is 2",
        ),
        (
            r#"violates PodSecurity "restricted:latest": privileged"#,
            CART,
            "level restricted:latest",
        ),
        (
            r#"failed calling webhook "check.example": timeout"#,
            "Webhook/check.example",
            "cannot be reached",
        ),
        (r#"admission webhook "check.example" denied the request"#, CART, "check.example denies"),
    ] {
        Shop::new().refused("cart", message).blames(object, words);
    }
}

#[test]
fn the_filter_that_leaves_no_node_is_the_cause() {
    let pending = Shop::new().unscheduled("cart", Some("0/2 nodes are available"));
    pending
        .clone()
        .spec("cart", json!({ "nodeSelector": { "disk": "ssd" } }))
        .blames(CART, "nodeSelector disk=ssd");
    let term =
        json!({ "matchExpressions": [{ "key": "zone", "operator": "In", "values": ["b"] }] });
    let affinity = json!({ "nodeAffinity": { "requiredDuringSchedulingIgnoredDuringExecution": { "nodeSelectorTerms": [term] } } });
    pending
        .clone()
        .spec("cart", json!({ "affinity": affinity }))
        .blames(CART, "node affinity zone in (b)");
    let large = json!({ "resources": { "requests": { "memory": "16Gi" } } });
    pending
        .clone()
        .container("cart", large)
        .blames(CART, "requests 16Gi, more than any node's allocatable");

    let pinned =
        pending.spec("cart", json!({ "nodeSelector": { "kubernetes.io/hostname": "n2" } }));
    let node = |change| pinned.clone().with("Node", "n2", change);
    let cordoned = node(json!({ "spec": { "unschedulable": true } })).blames("Node/n2", "cordoned");
    assert_eq!(cordoned.fix.unwrap(), "kubectl uncordon node/n2");
    node(json!({ "spec": { "taints": [{ "key": "gpu", "effect": "NoSchedule" }] } }))
        .blames(CART, "taint gpu:NoSchedule");
    node(json!({ "status": { "conditions": [{ "type": "Ready", "status": "Unknown" }] } }))
        .blames("Node/n2", "kubelet has stopped");
}

#[test]
fn what_cannot_be_recomputed_is_taken_from_the_scheduler() {
    for (reason, words) in [
        ("2 node(s) didn't match pod anti-affinity rules", "pod anti-affinity"),
        ("2 node(s) didn't match pod affinity rules", "required pod affinity"),
        ("2 node(s) didn't match pod topology spread constraints", "topology spread"),
        ("2 node(s) didn't have free ports for the requested pod ports", "hostPort"),
        ("1 Too many pods, 1 Insufficient nvidia.com/gpu.", "insufficient nvidia.com/gpu:"),
    ] {
        Shop::new().unscheduled("cart", Some(reason)).blames(CART, words);
    }
    let ignored = Shop::new().unscheduled("cart", None);
    ignored
        .clone()
        .spec("cart", json!({ "schedulerName": "batch" }))
        .blames(CART, "schedulerName is batch");
    ignored
        .spec("cart", json!({ "schedulingGates": [{ "name": "budget" }] }))
        .blames(CART, "gate budget");
}

#[test]
fn a_failed_pull_is_told_by_its_cause_and_not_by_the_image_name() {
    for (cause, words) in [
        ("not found", "name or tag is not found"),
        ("dial tcp: lookup r.example: no such host", "DNS lookup of its registry r.example"),
        ("401 Unauthorized", "pull secret is missing"),
        ("429 Too Many Requests", "rate of pulls"),
        ("i/o timeout", "cannot be reached"),
    ] {
        let message = format!("failed to resolve \"r.example/denied:1\": {cause}");
        let shop = Shop::new().container("cart", json!({ "image": "r.example/denied:1" }));
        shop.waiting("cart", "ErrImagePull", &message).blames(CART, words);
    }
}

#[test]
fn a_missing_secret_or_key_harms_only_a_pod_that_waits_for_it() {
    let from = json!({ "secretKeyRef": { "name": "db", "key": "password" } });
    let shop = Shop::new()
        .container("cart", json!({ "env": [{ "name": "PASSWORD", "valueFrom": from }] }));
    shop.is_calm();
    let blocked = shop.waiting("cart", "CreateContainerConfigError", "");
    blocked.blames(CART, "Secret/db, which does not exist");
    let other_key = blocked.clone().with("Secret", "db", json!({ "data": { "pass": "eA==" } }));
    other_key.blames(CART, "key password, which is missing from Secret/db; it has pass");
    assert_eq!(blocked.with("Secret", "db", json!({})).blames(CART, "0 of 1").rule, Rule::Ready);
}

#[test]
fn the_end_of_a_container_is_a_cause_only_where_it_says_why() {
    let shop = Shop::new().container(
        "cart",
        json!({ "command": ["serve"], "resources": { "limits": { "memory": "64Mi" } } }),
    );
    let ended = |end| shop.clone().crashing("cart", end);
    ended(json!({ "reason": "OOMKilled", "exitCode": 137 })).blames(CART, "memory limit of 64Mi");
    ended(json!({ "reason": "Error", "exitCode": 127 })).blames(CART, "command serve");
    let denied = r#"User "system:serviceaccount:shop:cart" cannot list resource "pods""#;
    ended(json!({ "exitCode": 1, "message": denied })).blames("ServiceAccount/cart", "list pods");
    assert_eq!(ended(json!({ "exitCode": 1 })).blames(CART, "exit code 1").rule, Rule::Ready);
}

#[test]
fn a_probe_is_at_fault_for_its_port_protocol_path_or_haste() {
    let probed = |probe, failure: &str| {
        let shop = Shop::new().container("cart", json!({ "readinessProbe": { "httpGet": probe } }));
        shop.unready("cart", json!({})).warned(
            "cart-1",
            "Unhealthy",
            &format!("Readiness probe failed: {failure}"),
        )
    };
    probed(json!({ "port": 8081 }), "connection refused")
        .blames(CART, "port 8081, but the container's port is 8080");
    probed(json!({ "port": 8080, "scheme": "HTTPS" }), "server gave HTTP response to HTTPS client")
        .blames(CART, "wrong protocol");
    probed(json!({ "port": 8080, "path": "/ok" }), "statuscode: 404").blames(CART, "path /ok");
    assert_eq!(
        probed(json!({ "port": 8080 }), "statuscode: 503").blames(CART, "0 of 1").rule,
        Rule::Ready
    );

    let hasty = json!({ "livenessProbe": { "tcpSocket": { "port": 8080 }, "periodSeconds": 1 } });
    let shop = Shop::new().container("cart", hasty).warned(
        "cart-1",
        "Unhealthy",
        "Liveness probe failed: connection refused",
    );
    shop.is_calm();
    shop.clone().crashing("cart", json!({ "exitCode": 137 })).blames(CART, "gives up after 3 s");
    assert_eq!(
        shop.crashing("cart", json!({ "exitCode": 1 })).blames(CART, "crashes").rule,
        Rule::Ready
    );
}

#[test]
fn a_claim_is_compared_with_the_closest_volume() {
    const CLAIM: &str = "PersistentVolumeClaim/data";
    let asked = json!({ "accessModes": ["ReadWriteOnce"], "resources": { "requests": { "storage": "1Gi" } } });
    let offered = json!({ "accessModes": ["ReadWriteOnce"], "capacity": { "storage": "1Gi" } });
    let shop = Shop::new()
        .spec("cart", json!({ "volumes": [{ "name": "v", "persistentVolumeClaim": { "claimName": "data" } }] }))
        .unscheduled("cart", Some("pod has unbound immediate PersistentVolumeClaims"));
    shop.blames(CART, "PersistentVolumeClaim/data, which does not exist");
    let shop = shop
        .with(
            "PersistentVolumeClaim",
            "data",
            json!({ "spec": asked, "status": { "phase": "Pending" } }),
        )
        .with(
            "PersistentVolume",
            "disk",
            json!({ "spec": offered, "status": { "phase": "Available" } }),
        );
    for (change, words) in [
        (
            json!({ "resources": { "requests": { "storage": "2G" } } }),
            "requests 2G, more than the volume's capacity of 1Gi",
        ),
        (json!({ "accessModes": ["ReadWriteMany"] }), "access mode ReadWriteMany"),
        (json!({ "selector": { "matchLabels": { "tier": "fast" } } }), "selector tier=fast"),
        (json!({ "storageClassName": "fast" }), "no such StorageClass"),
    ] {
        shop.clone()
            .with("PersistentVolumeClaim", "data", json!({ "spec": change }))
            .blames(CLAIM, words);
    }
    let held = |phase| json!({ "spec": { "claimRef": { "namespace": "shop", "name": "old" } }, "status": { "phase": phase } });
    shop.clone().with("PersistentVolume", "disk", held("Bound")).blames(CLAIM, "already bound");
    shop.with("PersistentVolume", "disk", held("Released"))
        .blames("PersistentVolume/disk", "Released");
}

#[test]
fn a_volume_or_a_sandbox_that_cannot_be_made_is_named() {
    let stuck = Shop::new().waiting("cart", "ContainerCreating", "");
    stuck
        .clone()
        .warned("cart-1", "FailedAttachVolume", r#"Multi-Attach error for volume "disk""#)
        .blames(CART, "volume disk");
    stuck
        .warned("cart-1", "FailedCreatePodSandBox", "no IP addresses available in range set")
        .blames("Node/n2", "pod IP addresses");
}

#[test]
fn only_the_latest_run_of_a_cron_job_counts() {
    let run = |end| {
        json!({
            "metadata": { "ownerReferences": [{ "kind": "CronJob", "name": "report" }] },
            "status": { "conditions": [{ "type": end, "status": "True", "reason": "DeadlineExceeded" }] },
        })
    };
    let shop =
        Shop::new().with("CronJob", "report", json!({})).with("Job", "report-100", run("Failed"));
    shop.blames("CronJob/report", "activeDeadlineSeconds");
    shop.with("Job", "report-200", run("Complete")).is_calm();
}

#[test]
fn a_fix_keeps_a_hostile_name_in_one_word() {
    let name = "x'; touch $HOME/y #";
    let message = format!("serviceaccount \"{name}\" not found");
    let fix = Shop::new().refused("cart", &message).blames(CART, "does not exist").fix.unwrap();
    assert_eq!(
        shlex::split(&fix).unwrap(),
        ["kubectl", "-n", "shop", "create", "serviceaccount", "--", name]
    );
}

#[test]
fn an_absent_service_or_claim_that_would_not_fit_points_to_the_quota() {
    let quota = |resource: &str, used, hard| json!({ "spec": { "hard": { resource: hard } }, "status": { "used": { resource: used } } });
    let applied = |shop: Shop, manifest: &str| {
        let mut builder = shop.builder();
        builder.read("manifest.yaml", &format!("apiVersion: v1\n{manifest}\n"));
        builder.build()
    };
    let service = "kind: Service\nmetadata: {name: cart}";
    let limited = |hard| {
        Shop::new().without("Service", "cart").with(
            "ResourceQuota",
            "q",
            quota("services", "1", hard),
        )
    };
    super::blames(
        &applied(limited("1"), service),
        "ResourceQuota/q",
        "Service/cart cannot be created",
    );
    super::blames(&applied(limited("2"), service), "Service/cart", "does not exist");

    let claim = "kind: PersistentVolumeClaim\nmetadata: {name: data}\nspec: {resources: {requests: {storage: 2Gi}}}";
    let shop = Shop::new()
        .spec("cart", json!({ "volumes": [{ "name": "v", "persistentVolumeClaim": { "claimName": "data" } }] }))
        .unscheduled("cart", Some("persistentvolumeclaim \"data\" not found"))
        .with("ResourceQuota", "q", quota("requests.storage", "0", "1Gi"));
    super::blames(&applied(shop, claim), "ResourceQuota/q", "requests.storage to 1Gi");
}
