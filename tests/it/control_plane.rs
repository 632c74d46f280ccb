//! Faults on a real Kubernetes control plane. `.ci/stage-faults` stages them, and `.ci/backends`
//! runs this test.

use std::process::Command;

use serde_json::Value;

use crate::support::Sandbox;
use crate::support::backend::{assert_has, configured};
use crate::support::real::{ROOT, Real};

const URL: &str = "https://127.0.0.1:16443";

/// Each fault's namespace, the object to change, and what the cause must name.
const FAULTS: [(&str, &str, &[&str]); 16] = [
    ("quota", "ResourceQuota/compute", &["pods"]),
    ("limit-range", "Deployment/cart", &["LimitRange/limits", "48Mi", "64Mi"]),
    ("service-account", "Deployment/cart", &["cart-runner"]),
    ("node-selector", "Deployment/cart", &["genral"]),
    ("cpu-request", "Deployment/cart", &["cpu", "64"]),
    ("taint", "Deployment/cart", &["tainted-1", "maintenance"]),
    ("cordon", "Node/cordoned-1", &["unschedulable"]),
    ("storage-class", "PersistentVolumeClaim/data", &["fast"]),
    ("selector", "Service/cart", &["carts"]),
    ("target-port", "Service/cart", &["8081", "8080"]),
    ("ingress-backend", "Ingress/shop", &["carts"]),
    ("config-map", "Deployment/cart", &["setings"]),
    ("secret-key", "Deployment/cart", &["pasword"]),
    ("image", "Deployment/cart", &["cart:1.O"]),
    ("memory-limit", "Deployment/cart", &["OOM", "64Mi"]),
    ("probe-port", "Deployment/cart", &["9090", "8080"]),
];
const CALM: [&str; 3] = ["healthy", "rollout", "finished-job"];

/// The cases share one control plane, whose ports are fixed, so they are one test.
#[test]
#[ignore = "needs a real server: run .ci/backends"]
fn each_fault_gets_the_same_verdict_live_from_yaml_and_from_describe() {
    let ready = ["--insecure", "-H", "Authorization: Bearer admin-token", &format!("{URL}/readyz")];
    let server = Real::start("kubernetes", Sandbox::new(), &ready);
    let staged = Command::new(format!("{ROOT}/.ci/stage-faults")).arg(server.path()).status();
    assert!(staged.unwrap().success());
    let sandbox = as_on_call(&server);

    let mut wrong = Vec::new();
    for (namespace, object, words) in FAULTS {
        // A claim's class cannot be changed, and no command can say what a new class should be.
        let has_fix = namespace != "storage-class";
        for (form, verdict) in verdicts(&sandbox, &server, namespace) {
            let cause = verdict["cause"].as_str().unwrap();
            let is_right = verdict["suspects"][0]["object"] == object
                && verdict["confidence"] != "undetermined"
                && words.iter().all(|word| cause.contains(word))
                && verdict["fix"].as_str().is_some_and(|fix| fix.starts_with("kubectl")) == has_fix;
            wrong
                .extend((!is_right).then(|| format!("{namespace}, {form}: {}", summary(&verdict))));
        }
    }
    for namespace in CALM {
        for (form, verdict) in verdicts(&sandbox, &server, namespace) {
            let is_alarm = verdict["confidence"] != "undetermined";
            wrong.extend(is_alarm.then(|| format!("{namespace}, {form}: {}", summary(&verdict))));
        }
    }
    assert_only_read_and_no_credential_kept(&sandbox, &server);
    #[cfg(unix)]
    crate::commands::cluster::assert_sets_only_read_and_name_the_revision(&sandbox, &server);
    assert_denials_are_gaps(&server);
    assert_trusted_only_with_its_authority(&server);
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

fn verdicts(sandbox: &Sandbox, server: &Real, namespace: &str) -> [(&'static str, Value); 3] {
    let verdict = |form: &'static str| {
        let capture = server.path().join("captures").join(namespace).join(form);
        let source = match form {
            "live" => vec!["--kube", "-n", namespace],
            _ => vec!["--from", capture.to_str().unwrap()],
        };
        let mut run = sandbox.json(&[&["run", "What is broken?", "--json"], &source[..]].concat());
        (form, run["verdict"].take())
    };
    std::thread::scope(|scope| {
        let runs = ["live", "yaml", "describe"].map(|form| scope.spawn(move || verdict(form)));
        runs.map(|run| run.join().unwrap())
    })
}

fn summary(verdict: &Value) -> String {
    ["confidence", "suspects", "cause", "fix"].map(|key| verdict[key].to_string()).join(" ")
}

/// A sandbox whose kubeconfig logs in by certificate, as a user who may list everything.
fn as_on_call(server: &Real) -> Sandbox {
    let sandbox = Sandbox::new();
    let file = |name: &str| server.path().join(name).display().to_string();
    let (authority, certificate, key) =
        (file("certs/apiserver.crt"), file("on-call.crt"), file("on-call.key"));
    sandbox.write("kubeconfig", format!(
        "current-context: c\ncontexts:\n- name: c\n  context: {{cluster: k, user: u}}\n\
         clusters:\n- name: k\n  cluster:\n    server: {URL}\n    tls-server-name: kubernetes.default.svc\n    certificate-authority: {authority}\n\
         users:\n- name: u\n  user: {{client-certificate: {certificate}, client-key: {key}}}\n"));
    sandbox
}

fn assert_only_read_and_no_credential_kept(sandbox: &Sandbox, server: &Real) {
    let audit = server.file("audit.log");
    assert_has(&audit, &["/pods", "/secrets"]);
    for entry in audit.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
        let uri = entry["requestURI"].as_str().unwrap();
        assert!(entry["verb"] == "get" || entry["verb"] == "list", "{entry}");
        assert!(!uri.contains("/secrets") || uri.contains("includeObject=None"), "{entry}");
    }
    let files = ignore::WalkBuilder::new(sandbox.home()).standard_filters(false).build().flatten();
    let fetched = files.filter(|file| file.path().to_string_lossy().contains("-kubernetes."));
    let kept: String = fetched.map(|file| std::fs::read_to_string(file.path()).unwrap()).collect();
    assert!(kept.contains("DB_PASSWORD") && !kept.contains("canary-in-a"));
}

/// The built-in role `view` in one namespace leaves out Secrets, RBAC and all that is cluster-wide.
fn assert_denials_are_gaps(server: &Real) {
    let sandbox = configured(
        "kubernetes",
        URL,
        &format!(
            "token_env = 'TOKEN'\nnamespaces = ['selector']\nca_file = {:?}",
            server.path().join("certs/apiserver.crt")
        ),
    );
    let tool = |name| {
        let output = sandbox.command(&["tool", name]).env("TOKEN", "viewer-token").output();
        String::from_utf8(output.unwrap().stdout).unwrap()
    };
    assert_has(&tool("overview"), &["RBAC denies listing nodes", "secrets in selector"]);
    assert_has(&tool("problems"), &["1 problem", "1. Service/cart in selector"]);
}

fn assert_trusted_only_with_its_authority(server: &Real) {
    let doctor = |more: &str| {
        let sandbox = configured(
            "kubernetes",
            URL,
            &format!("token_env = 'TOKEN'\nnamespaces = ['healthy']\n{more}"),
        );
        let output = sandbox.command(&["doctor"]).env("TOKEN", "admin-token").output();
        String::from_utf8(output.unwrap().stdout).unwrap()
    };
    assert_has(&doctor(""), &["FAIL", "set `ca_file`"]);
    let authority = format!("ca_file = {:?}", server.path().join("certs/apiserver.crt"));
    assert_has(&doctor(&authority), &["Kubernetes shows 2 pods"]);
}
