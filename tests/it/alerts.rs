//! Starting from an alert, and the times that `--at` takes.

use std::io::Write;
use std::process::Stdio;

use axum::{Json, Router, routing::get};
use serde_json::{Value, json};

use crate::support::Sandbox;
use crate::support::backend::{Backend, loki, ok};
use crate::support::pane::Pane;
use crate::support::server::{Reply, Server, listen};

const LOG: &str = "2024-05-06T07:00:00Z INFO started\n2024-05-06T07:08:09Z ERROR no stock\n";

fn alert(name: &str, severity: &str) -> Value {
    json!({"labels": {"alertname": name, "severity": severity, "service": "cart"},
           "annotations": {"summary": "Orders fail"}, "startsAt": "2024-05-06T07:08:00Z"})
}

/// The task as a model is given it.
fn task(sandbox: &Sandbox, args: &[&str], input: &str) -> String {
    sandbox.write("cart.log", LOG);
    let model = Server::start(|_| Reply::text("No idea."));
    let url = model.url();
    let base = ["run", "--from", "cart.log", "--no-plan", "--model", "m", "--base-url", &url];
    let mut command = sandbox.command(&[&base, args].concat());
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    model.requests()[0].messages()[1]["content"].as_str().unwrap().to_owned()
}

#[test]
fn an_alert_sets_the_question_the_service_and_the_time() {
    let sandbox = Sandbox::new();
    let payload = json!({"version": "4", "alerts": [alert("HighErrorRate", "critical")]});
    sandbox.write("alert.json", format!("\u{feff}{payload:#}"));
    for (path, input) in [("alert.json", String::new()), ("-", payload.to_string())] {
        let task = task(&sandbox, &["--alert", path], &input);
        for part in ["Why did HighErrorRate fire on cart: Orders fail?", "service cart", "07:08:00"]
        {
            assert!(task.contains(part), "{task}");
        }
    }
}

#[test]
fn the_operators_own_question_and_time_come_before_the_alerts() {
    let sandbox = Sandbox::new();
    sandbox.write("alert.json", json!([alert("HighErrorRate", "critical")]).to_string());
    let task = task(&sandbox, &["Is it the deploy?", "--alert", "alert.json", "--at", "07:05"], "");
    assert!(
        task.starts_with("Is it the deploy?") && task.contains("2024-05-06T07:05:00Z"),
        "{task}"
    );
}

#[test]
fn a_firing_alert_is_picked_from_alertmanager() {
    let alerts = json!([
        alert("Watchdog", "critical"),
        alert("DiskFills", "warning"),
        alert("Down", "critical")
    ]);
    let (port, _server) =
        listen(Router::new().route("/api/v2/alerts", get(|| async { Json(alerts) })));
    let sandbox = Sandbox::new();
    sandbox.write(
        "home/config.toml",
        format!("[sources.am]\ntype = 'alertmanager'\nurl = 'http://127.0.0.1:{port}'"),
    );
    assert!(task(&sandbox, &["--alert", "firing"], "").contains("Why did Down fire"));
    assert!(task(&sandbox, &["--alert", "firing:disk"], "").contains("Why did DiskFills fire"));
    let error = sandbox.failure(1, &["run", "--alert", "firing:memory", "--from", "cart.log"]);
    assert!(error.contains("Down, DiskFills"), "{error}");
}

#[test]
#[ignore = "needs tmux"]
fn the_start_screen_lists_a_firing_alert_and_investigates_it_over_live_sources() {
    let alerts = Backend::start(|_| ok(json!([alert("HighErrorRate", "critical")])));
    let logs = Backend::start(loki(vec![(0, "cart", "ERROR no stock".into())], 5000));
    let sandbox = Sandbox::new();
    let source =
        |kind: &str, url: &str| format!("[sources.{kind}]\ntype = '{kind}'\nurl = '{url}'\n");
    sandbox.write(
        "home/config.toml",
        source("alertmanager", &alerts.url) + &source("loki", &logs.url),
    );
    let pane = Pane::start(&sandbox.command(&[]), "$CAIRN", (120, 36));
    pane.wait_for("HighErrorRate");
    // Alerts come late, above the choice that has the cursor.
    pane.keys(&["Up", "Enter"]);
    pane.wait_for("Why did HighErrorRate fire on cart");
    pane.wait_for("Ask a follow-up");
    // Half an hour before the alert began.
    assert_eq!(logs.asked()[0].query["start"], "1714977480000000000");
}

#[test]
fn what_is_no_alert_or_no_time_is_refused_with_the_accepted_forms() {
    let sandbox = Sandbox::new();
    sandbox.write("cart.log", LOG);
    let run = |status, more: &[&str]| {
        sandbox.failure(status, &[&["run", "--from", "cart.log"], more].concat())
    };
    assert!(run(1, &["--alert", "cart.log"]).contains("Alertmanager, Grafana or PagerDuty"));
    assert!(run(2, &["--alert", "firing"]).contains("type = \"alertmanager\""));
    assert!(run(2, &["why?", "--at", "soon"]).contains("20m ago"));
    assert!(run(2, &[]).contains("QUESTION"));
    assert!(!sandbox.home().join("sessions").exists());
}
