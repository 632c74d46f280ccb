//! The `psql` set, on a real PostgreSQL.

use std::io::Write;
use std::process::{Child, Stdio};

use super::*;
use crate::support::real::Real;
use crate::support::script::write_incident;
use crate::support::{open_rows, within};

fn connected(mut command: Command, server: &Real, user: &str) -> Command {
    command
        .env("PGHOST", server.path())
        .env("PGPORT", "5432")
        .env("PGUSER", user)
        .env("PGDATABASE", "postgres");
    command
}

fn psql(server: &Real) -> Command {
    let mut psql = connected(Command::new("psql"), server, "postgres");
    psql.args(["--no-psqlrc", "--quiet", "--tuples-only", "--no-align"]);
    psql
}

fn query(server: &Real, sql: &str) -> String {
    stdout(psql(server).args(["--command", sql])).trim().to_owned()
}

/// A session that runs `sql` and stays open, with its pid once it is as `condition` says.
fn session(server: &Real, name: &str, sql: &str, condition: &str) -> (Child, String) {
    let mut command = psql(server);
    command
        .env("PGAPPNAME", name)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    let mut child = command.spawn().unwrap();
    writeln!(child.stdin.as_mut().unwrap(), "{sql}").unwrap();
    let pid = format!(
        "SELECT pid FROM pg_stat_activity WHERE application_name = '{name}' AND {condition}"
    );
    assert!(within(20, || !query(server, &pid).is_empty()));
    (child, query(server, &pid))
}

#[test]
#[ignore = "needs a real server: run .ci/backends"]
fn a_lock_held_by_an_idle_transaction_is_found_and_a_healthy_database_raises_no_alarm() {
    let is_ready =
        |server: &Real| psql(server).args(["-c", "SELECT"]).output().unwrap().status.success();
    let (server, sandbox) =
        (&Real::start_until("postgres", Sandbox::new(), is_ready), Sandbox::new());
    let investigate = |user: &str, more: &[&str]| {
        let run = ["run", "why are requests hanging?", "--json", "--commands", "psql"];
        outcome(&mut connected(sandbox.command(&[&run, more].concat()), server, user))
    };
    query(
        server,
        "CREATE TABLE orders AS SELECT generate_series(1, 9) id, 0 total; CREATE USER guest",
    );
    let idle = "state = 'idle in transaction' AND query LIKE 'UPDATE%'";
    let harmless =
        session(server, "report", "BEGIN; UPDATE orders SET total = 1 WHERE id = 9;", idle);
    let calm = &investigate("postgres", &[])["verdict"];
    assert_eq!((&calm["confidence"], &calm["suspects"]), (&json!("undetermined"), &json!([])));
    assert_has(calm["cause"].as_str().unwrap(), &["No session has waited"]);

    let (update, waits) = ("UPDATE orders SET total = 7 WHERE id = 1;", "wait_event_type = 'Lock'");
    let holder = session(server, "billing", &format!("BEGIN; {update}"), idle);
    let first = session(server, "web-1", "UPDATE orders SET total = 2 WHERE id = 1;", waits);
    let second = session(server, "web-2", "DELETE FROM orders WHERE id = 1;", waits);
    write_incident(&sandbox);
    let mut fix = String::new();
    for more in [&[][..], &["--from", "logs", "--clear-bytes", "200"]] {
        let run = investigate("postgres", more);
        let (verdict, blocker) =
            (&run["verdict"], format!("pid {} (application billing", holder.1));
        let cause = verdict["cause"].as_str().unwrap();
        assert_has(
            cause,
            &[&blocker, "idle in transaction", update, "public.orders", &first.1, &second.1],
        );
        assert_eq!(
            (&verdict["confidence"], open_rows(&run)),
            (&json!("confirmed"), vec![]),
            "{run}"
        );
        verdict["fix"].as_str().unwrap().clone_into(&mut fix);
    }
    let unprivileged = investigate("guest", &[])["verdict"].to_string();
    assert_has(&unprivileged, &[&format!("pid {}", holder.1), "pg_monitor"]);

    let serve = connected(sandbox.command(&["mcp", "--commands", "psql"]), server, "postgres");
    let mut client = Client::spawn(serve, Sandbox::new());
    attack(&mut client, "psql", &json!({}), |call, result| {
        assert!(!result.contains("ended with") && !result.contains("Gap"), "{call}: {result}");
    });
    let elsewhere = json!({"command": "tables", "database": "dbname=template1"});
    assert!(client.call("psql", elsewhere).is_err());

    stdout(connected(Command::new("sh"), server, "postgres").args(["-c", &fix]));
    assert_eq!(investigate("postgres", &[])["verdict"]["confidence"], "undetermined");
    for (mut child, _) in [harmless, holder, first, second] {
        child.wait().unwrap();
    }
}
