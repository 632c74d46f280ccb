//! Each way of saving objects, whole and damaged.

use cairn_core::entity::Entity;
use serde_json::json;

use super::{Shop, blames, harmful, read};
use crate::{Cluster, Form, Object, recognize};

const DESCRIBED: &str = "\
Name:         cart-7d9f8b6c5d-x2x4z
Namespace:    shop
Node:         n2/10.0.0.2
Start Time:   Sun, 01 Mar 2026 11:00:00 +0100
Labels:       app=cart
Status:       Running
Controlled By:  ReplicaSet/cart-7d9f8b6c5d
Containers:
  app:
    Image:          r.example/cart:1
    Port:           8080/TCP
    State:          Running
      Started:      Sun, 01 Mar 2026 13:00:00 +0100
    Ready:          False
    Restart Count:  0
    Readiness:      http-get http://:8081/ok delay=0s timeout=1s period=10s #success=1 #failure=3
    Environment:
      TOKEN:  <set to the key 'token' in secret 'api'>  Optional: false
Conditions:
  Type    Status
  Ready   False
Tolerations:  <none>
Events:
  Type     Reason     Age                From     Message
  ----     ------     ----               ----     -------
  Warning  Unhealthy  5s (x9 over 90s)   kubelet  Readiness probe failed: connection refused
";

const TABLES: &str = "\
me@laptop:~$ kubectl get all -n shop
NAME                        READY   STATUS             RESTARTS      AGE
pod/cart-7d9f8b6c5d-x2x4z   0/1     CrashLoopBackOff   4 (20s ago)   5m

NAME                   READY   UP-TO-DATE   AVAILABLE   AGE
deployment.apps/cart   0/1     1            0           5m
me@laptop:~$ kubectl get secrets -n shop
Error from server (Forbidden): secrets is forbidden: User \"me\" cannot list resource \"secrets\"
";

fn names(cluster: &Cluster) -> Vec<&str> {
    cluster.objects().iter().map(Object::name).collect()
}

fn as_lists(shop: &Shop) -> [String; 2] {
    let list = json!({ "apiVersion": "v1", "items": shop.0, "kind": "List" });
    [serde_json::to_string_pretty(&list).unwrap(), serde_saphyr::to_string(&list).unwrap()]
}

#[test]
fn live_objects_json_yaml_and_describe_give_one_verdict() {
    let shop = Shop::new()
        .container("cart", json!({ "readinessProbe": { "httpGet": { "port": 8081 } } }))
        .unready("cart", json!({}))
        .warned("cart-1", "Unhealthy", "Readiness probe failed: connection refused");
    let live = shop.blames("Deployment/cart", "checks port 8081");
    let [json, yaml] = as_lists(&shop);
    let from_windows =
        format!("\u{feff}PS C:\\> kubectl describe pods\n{DESCRIBED}").replace('\n', "\r\n");
    let quoted = yaml.replace("kind: List", "kind: \"List\"");
    for text in [&json, &yaml, &quoted, DESCRIBED, &from_windows] {
        let cluster = read(&[("saved.txt", text)]);
        assert_eq!(blames(&cluster, "Deployment/cart", ""), live);
        assert_eq!(cluster.gaps(), []);
    }
}

#[test]
fn pasted_tables_give_workloads_and_a_refusal_is_a_gap() {
    let cluster = read(&[("paste.txt", TABLES)]);
    blames(
        &cluster,
        "Deployment/cart",
        "0 of 1 replicas ready: a container is in CrashLoopBackOff",
    );
    assert_eq!(cluster.findings()[0].entity, Entity::workload(Some("shop"), "cart"));
    assert!(matches!(cluster.gaps(), [gap] if gap.reason.contains("cannot list")));
}

#[test]
fn a_table_joins_the_namespace_of_its_objects_and_events_join_their_object() {
    let pods = "NAME                    READY   STATUS    RESTARTS   AGE\ncart-7d9f8b6c5d-x2x4z   0/1     Running   0          2h\n";
    let events = "LAST SEEN   TYPE      REASON    OBJECT                      MESSAGE\n3s          Warning   BackOff   pod/cart-7d9f8b6c5d-x2x4z   Back-off  twice\n";
    let cluster = read(&[("a", pods), ("b", DESCRIBED), ("c", events)]);
    assert_eq!(names(&cluster), ["cart-7d9f8b6c5d-x2x4z"]);
    let summary = cluster.objects()[0].summary();
    assert!(
        summary.contains("Warning BackOff ×1 3 s ago: Back-off twice")
            && summary.contains("port: 8081"),
        "{summary}"
    );
}

#[test]
fn a_kind_that_was_not_listed_is_not_missing() {
    let says_missing = |cluster: Cluster| {
        cluster.findings().iter().any(|found| found.to_string().contains("Secret/api"))
    };
    let one = "NAME    TYPE     DATA   AGE\nother   Opaque   1      2h\n";
    assert!(!says_missing(read(&[("pods", DESCRIBED)])));
    assert!(!says_missing(read(&[
        ("pods", DESCRIBED),
        ("one", &format!("$ kubectl get secret other\n{one}"))
    ])));
    assert!(says_missing(read(&[
        ("pods", DESCRIBED),
        ("all", &format!("$ kubectl get secret\n{one}"))
    ])));
    assert!(says_missing(read(&[
        ("pods", DESCRIBED),
        ("secrets.txt", "No resources found in shop namespace.\n")
    ])));
}

#[test]
fn damage_is_a_gap_and_spares_the_other_objects() {
    let shop = ["a", "b", "c"].into_iter().fold(Shop(Vec::new()), |shop, name| {
        shop.with("ConfigMap", name, json!({ "data": { "key": format!("of-{name}") } }))
    });
    for text in as_lists(&shop) {
        let cut = read(&[("cut", &text[..text.find("of-c").unwrap()])]);
        assert_eq!((names(&cut), cut.gaps().len()), (vec!["a", "b"], 1), "{text}");
        let malformed = read(&[("bad", &text.replace("of-b", "\"{ : ["))]);
        assert_eq!((names(&malformed), malformed.gaps().len()), (vec!["a", "c"], 1), "{text}");
    }
    let cut = read(&[("cut", &DESCRIBED[..DESCRIBED.find("Conditions").unwrap()])]);
    assert_eq!((harmful(&cut), cut.gaps().len()), (Vec::new(), 1));
}

#[test]
fn a_capture_cut_anywhere_raises_no_fault_that_the_whole_does_not() {
    let whole = format!("{TABLES}$ kubectl describe pods\n{DESCRIBED}");
    for end in (0..whole.len()).step_by(7) {
        let mut builder = crate::Builder::default();
        builder.read("cut", &whole[..end]);
        let objects = harmful(&builder.build()).into_iter().map(|found| found.setting.object.name);
        assert_eq!(objects.filter(|name| name != "cart").count(), 0, "cut at {end}");
    }
}

#[test]
fn the_values_of_a_secret_are_never_kept() {
    let yaml = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: a\n  annotations: {copy: hunter2}\nstringData: {password: hunter2}\n---\napiVersion: v1\nkind: Secret\ndata: {password: \"hunter2\n";
    let described = "Name:  b\nNamespace:  shop\n\nType:  kubernetes.io/service-account-token\n\nData\n====\ntoken:  hunter2\n";
    let cluster = read(&[("a.yaml", yaml), ("b.txt", described)]);
    assert_eq!(names(&cluster), ["a", "b"]);
    assert!(cluster.objects()[0].summary().contains("keys: password"));
    assert!(!format!("{cluster:?}").contains("hunter2"));
}

#[test]
fn live_state_wins_over_a_manifest_and_the_difference_is_latent() {
    let manifest = "# cart\napiVersion: apps/v1\nkind: Deployment\nmetadata: {name: cart}\nspec:\n  template:\n    spec:\n      containers:\n      - {name: app, image: 'r.example/cart:2', resources: {limits: {cpu: 1}}}\n";
    let mut builder = Shop::new().builder();
    builder.read("cart.yaml", manifest);
    let cluster = builder.build();
    assert_eq!(harmful(&cluster), []);
    assert!(
        cluster.findings()[0]
            .to_string()
            .contains("is r.example/cart:1, where its manifest has r.example/cart:2")
    );
    let alone = read(&[("cart.yaml", manifest)]);
    assert_eq!((alone.findings(), alone.gaps()), (Vec::new(), &[][..]));
}

#[test]
fn a_dump_gives_its_typed_lists_and_its_logs() {
    let list = json!({ "kind": "PodList", "apiVersion": "v1", "items": [{ "metadata": { "name": "p", "namespace": "shop", "uid": "1" } }] });
    let dump = format!(
        "{list:#}\n==== START logs for container app of pod shop/p ====\n{{\n==== END logs for container app of pod shop/p ====\n"
    );
    let cluster = read(&[("dump", &dump)]);
    assert_eq!((names(&cluster), cluster.gaps()), (vec!["p"], &[][..]));
    assert_eq!(crate::dump_logs(&dump)[0].text, "{\n");
}

#[test]
fn a_described_custom_resource_has_its_conditions() {
    let text = "Name:         tls\nNamespace:    shop\nAPI Version:  example.com/v1\nKind:         Certificate\nStatus:\n  Conditions:\n    Status:  True\n    Type:    Issuing\n    Status:  False\n    Type:    Ready\nEvents:      <none>\n";
    blames(&read(&[("c", text)]), "Certificate/tls", "Ready=False");
}

#[test]
fn logs_and_documents_are_not_cluster_state() {
    assert_eq!(
        [recognize(TABLES), recognize(DESCRIBED)],
        [Some(Form::Table), Some(Form::Describe)]
    );
    for text in [
        &format!("# Runbook\n\n```\n{TABLES}```\n"),
        "{\"level\":\"info\",\"apiVersion\":\"v1\",\"metadata\":{}}\n",
        "apiVersion: v1\nkind: Config\nclusters: []\n",
        "Mar 01 11:00:00 host sshd[7]: Accepted publickey\n",
        "Error from server (BadRequest): previous terminated container not found\n",
    ] {
        assert_eq!(recognize(text), None, "{text}");
    }
}

#[test]
fn a_described_ingress_says_itself_that_its_service_is_missing() {
    let described = |backends| {
        let rules = format!(
            "Rules:\n  Host  Path  Backends\n  ----  ----  --------\n  *\n        /   {backends}\n"
        );
        read(&[("i", &format!("Name:  door\nNamespace:  shop\n{rules}"))])
    };
    blames(
        &described("web:80 (<error: services \"web\" not found>)"),
        "Ingress/door",
        "Service/web",
    );
    assert_eq!(described("web:80 (10.1.0.9:8080)").findings(), []);
}
