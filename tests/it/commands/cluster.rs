//! The `kubectl` and `helm` sets, on the real control plane of `control_plane.rs`.

use super::*;
use crate::support::real::Real;
use crate::support::within;

const CHART: &str = "
apiVersion: v1
kind: Secret
metadata: {name: cart}
stringData: {dsn: canary-in-a-secret}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: cart}
spec:
  replicas: 0
  selector: {matchLabels: {app: cart}}
  template:
    metadata: {labels: {app: cart}}
    spec:
      containers:
      - name: app
        image: registry.example/cart:1.0
        env:
        - {name: LEDGER_TIMEOUT, value: '{{ .Values.timeout }}'}
        - {name: DB_PASSWORD, value: '{{ .Values.password }}'}
";

/// `sandbox` has the kubeconfig of a user whose requests are audited.
pub fn assert_sets_only_read_and_name_the_revision(sandbox: &Sandbox, server: &Real) {
    let admin = |program: &str, args: &str| {
        let mut command = Command::new(program);
        command
            .env("KUBECONFIG", server.path().join("admin.kubeconfig"))
            .env("HOME", sandbox.path());
        stdout(command.args(args.split(' ')).args(["-n", "released"]).current_dir(sandbox.path()))
    };
    sandbox.write("chart/Chart.yaml", "{apiVersion: v2, name: cart, version: 1.0.0}");
    sandbox.write("chart/templates/all.yaml", CHART);
    admin("helm", "install cart ./chart --create-namespace --set timeout=5s,password=canary-old-1");
    admin("helm", "upgrade cart ./chart --set timeout=200ms,password=canary-new-2");
    assert!(within(30, || admin("kubectl", "get replicasets -o name").lines().count() == 2));
    let now = jiff::Timestamp::now().as_second();
    let line = |second: i64| {
        let said =
            if second > 0 { "ERROR call timed out after 200ms" } else { "INFO order stored" };
        format!("{} {said}\n", jiff::Timestamp::from_second(now + second).unwrap())
    };
    sandbox.write("cart.log", (-400..200).map(line).collect::<String>());
    let cairn = |args: &str| {
        let mut command = sandbox.command(&args.split(' ').collect::<Vec<_>>());
        // The programs would inherit cairn's cap on memory.
        command.env("HOME", sandbox.path()).env("CAPPED_KIB", "unlimited");
        command
    };

    for (sources, change, fix) in [
        ("--commands helm,kubectl", "Helm revision 2 of cart", "helm rollback cart 1 -n released"),
        ("--commands kubectl", "revision 2 of Deployment/cart", "--to-revision=1"),
    ] {
        let run = outcome(&mut cairn(&format!("run Why? --json --from cart.log {sources}")));
        let verdict = &run["verdict"];
        assert_has(verdict["cause"].as_str().unwrap(), &[change, ": 5s` to `", ": 200ms`"]);
        assert_has(verdict["fix"].as_str().unwrap(), &[fix]);
        assert_has(
            &verdict["timeline"].to_string(),
            &["revision 2 of Deployment/cart in released"],
        );
    }
    let diffs = stdout(&mut cairn("tool recent_changes --raw --kube -n released"));
    assert_has(&diffs, &["+spec.containers.app.env.LEDGER_TIMEOUT: 200ms"]);
    let through_commands = stdout(&mut cairn("tool recent_changes --raw --commands helm,kubectl"));
    assert_has(&through_commands, &["+values.password: <redacted>", "DB_PASSWORD: <redacted>"]);
    assert!(!(diffs + &through_commands).contains("canary"));

    let mut client =
        Client::spawn(cairn("mcp --commands helm,kubectl --kube -n released"), Sandbox::new());
    let valid = json!({"kind": "secret", "name": "cart", "release": "cart", "revision": 1, "since": "5m ago"});
    for set in ["helm", "kubectl"] {
        attack(&mut client, set, &valid, |call, result| {
            // With no kubelet there are no logs and no metrics.
            let can_work =
                !["logs", "previous_logs", "top"].iter().any(|one| call["command"] == *one);
            assert!(result.contains("ended with") != can_work, "{call}: {result}");
            assert!(
                !["unknown flag", "canary", "Y2FuYXJ5"].iter().any(|one| result.contains(one)),
                "{result}"
            );
        });
    }
    for entry in
        server.file("audit.log").lines().map(|line| serde_json::from_str::<Value>(line).unwrap())
    {
        assert!(entry["verb"] == "get" || entry["verb"] == "list", "{entry}");
    }
}

/// Limit: Helm releases that `recent_changes` reads, and revisions of each
#[test]
fn past_10_releases_or_10_revisions_the_rest_is_a_gap() {
    let release =
        json!({"name": "a", "namespace": "b", "updated": "2025-03-04 14:00:00.5 +0000 UTC"});
    let revision =
        json!({"revision": 1, "updated": "2025-03-04T14:00:00Z", "chart": "c", "description": ""});
    let (releases, revisions) = (json!(vec![release; 11]), json!(vec![revision; 11]));
    let script = format!(
        "case $* in *list*) echo '{releases}' ;; *history*) echo '{revisions}' ;; *) echo null ;; esac"
    );
    let call =
        ["tool", "recent_changes", r#"{"at": "2025-03-04T14:05:00Z"}"#, "--commands", "helm"];
    let listed = stdout(&mut cairn(&with_stand_ins(&script), &call));
    assert_has(&listed, &["only the 10 releases", "only the last 10 revisions of a"]);
}
