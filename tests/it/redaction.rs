//! Canaries in telemetry, looked for in every request that reaches the model's server.

use serde_json::json;

use crate::support::Sandbox;
use crate::support::server::{Reply, Request, Server};

/// Every credential here has this in it, at both ends, so that a part of one is caught too.
const MARK: &str = "qzq";

/// Each way to write a credential: many times with a few values, and once more with a rare one.
fn leaky_log() -> String {
    let forms = [
        "login failed user=bob password=$",
        "retrying with Authorization: Bearer $ after 401",
        "cannot reach postgres://app:$@db:5432/shop",
        "GET /hook?id=7&access_token=$&v=2 answered 500",
        r#"config loaded {"apiKey": "$", "region": "north"}"#,
        "starting mysqldump --password $ --host db",
        "the password is $ for now",
        "wrong client_secret: $",
        "Cookie: sid=$; theme=dark",
        "push denied for ghp_$AAAAAAAAAAAAAAAA",
        "Settings(name=bob, passphrase=$, retries=3)",
        "dial app:$@tcp(db:3306)/shop failed",
    ];
    let mut log = String::new();
    for (form_number, form) in forms.iter().enumerate() {
        for n in 0..=120 {
            let value = format!("{MARK}{form_number}x{}{MARK}", if n == 120 { 9 } else { n % 3 });
            log += &format!(
                "2026-01-05T14:{:02}:{:02}Z ERROR {}\n",
                6 + n / 60,
                n % 60,
                form.replace('$', &value)
            );
        }
    }
    log
}

#[track_caller]
fn assert_clean(requests: &[Request], canary: &str) {
    for request in requests {
        let body = request.body.to_string().replace("\\n", "\n");
        let leaks: Vec<_> = body.lines().filter(|line| line.contains(canary)).collect();
        assert!(leaks.is_empty(), "request {}:\n{}", request.number, leaks.join("\n"));
    }
}

fn placeholder<'a>(request: &'a Request, kind: &str) -> &'a str {
    let result = request.results()[0];
    let rest = &result[result.find(&format!("[{kind}#")).unwrap_or_else(|| panic!("{result}"))..];
    &rest[..=rest.find(']').unwrap()]
}

#[test]
fn no_credential_in_a_line_an_event_a_slot_or_a_marker_reaches_the_wire() {
    let sandbox = Sandbox::new();
    sandbox.write("data/app.log", leaky_log());
    let event = json!({
        "kind": "Event", "reason": "Failed", "type": "Warning", "lastTimestamp": "2026-01-05T14:07:00Z",
        "involvedObject": {"kind": "Pod", "name": "app-0"}, "message": format!("pull failed: token={MARK}e1{MARK}"),
    });
    sandbox.write("data/events.json", json!({"items": [event]}).to_string());
    // Each view in a session of its own, so that none profits from what another gave away.
    let mut calls = vec![
        ("log_patterns", json!({})),
        ("changes", json!({})),
        ("events", json!({})),
        ("records", json!({"limit": 60})),
    ];
    calls.extend((1..=12).map(|n| ("log_patterns", json!({"template": format!("t{n}")}))));
    for call in calls {
        let note = Reply::call("note", json!({"text": "seen", "results": ["r1"]}));
        let server = Server::replying([Reply::calls([call.clone()]), note, Reply::text("done")]);
        sandbox.json(&server.run_args(&[
            "--from",
            "data",
            "--clear-bytes",
            "1",
            "--max-steps",
            "3",
        ]));
        let requests = server.requests();
        assert!(requests[1].last_result().starts_with("[r1]"), "{call:?}");
        assert_clean(&requests, MARK);
    }
}

/// Plain words, which only the name of their slot marks.
#[test]
fn no_way_in_which_a_view_lists_a_slot_s_values_shows_a_password() {
    let word = |n: usize| {
        format!("{MARK}{}{}", (b'a' + (n / 26) as u8) as char, (b'a' + (n % 26) as u8) as char)
    };
    let common_and_a_tail = |n: usize| if n.is_multiple_of(4) { 3 + n / 4 } else { n % 3 };
    let layouts: [(&str, &dyn Fn(usize) -> usize); 5] = [
        ("password=[secret#", &|_| 0),
        ("(300)", &|n| n % 2),
        ("20 more", &|n| n % 50),
        ("many more", &common_and_a_tail),
        ("many values", &|n| n),
    ];
    for (layout, value) in layouts {
        let line = |n: usize| {
            let (minute, second) = (n / 60, n % 60);
            format!(
                "2026-01-05T14:{minute:02}:{second:02}Z ERROR login failed password={}\n",
                word(value(n))
            )
        };
        let sandbox = Sandbox::new();
        sandbox.write("app.log", (0..600).map(line).collect::<String>());
        let views =
            [json!({}), json!({"template": "t1"}), json!({"template": "t1", "from": "14:05"})]
                .map(|arguments| ("log_patterns", arguments));
        let server = Server::replying([Reply::calls(views), Reply::text("done")]);
        sandbox.json(&server.run_args(&["--from", "app.log", "--no-plan"]));
        let requests = server.requests();
        assert!(requests[1].contains(layout), "{layout}: {:?}", requests[1].results());
        assert_clean(&requests, MARK);
    }
}

#[test]
fn no_page_of_a_recall_shows_a_part_of_a_credential() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "app.log",
        format!("2026-01-05T14:06:11Z ERROR login password={MARK}1{MARK}2{MARK} failed\n"),
    );
    let server =
        Server::start(|request| match request.turns() {
            0 => Reply::call("records", json!({})),
            1 => {
                let name = request.last_result().find("password=").unwrap() - "[r1] ".len();
                Reply::calls((name..name + 20).map(|offset| {
                    ("recall_observation", json!({"pointer": "r1", "offset": offset}))
                }))
            }
            _ => Reply::text("done"),
        });
    let outcome = sandbox.json(&server.run_args(&["--from", "app.log", "--no-plan"]));
    assert_eq!(outcome["recalls"], 20);
    assert_clean(&server.requests(), MARK);
}

#[test]
fn the_operator_sees_real_values_and_a_quote_with_a_placeholder_holds() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "auth.log",
        "2026-01-05T14:06:11Z ERROR login of ann@example.com failed password=hunter2xyz\n",
    );
    let server = Server::start(|request| match request.turns() {
        0 => Reply::call("records", json!({})),
        1 => Reply::call("records", json!({"contains": placeholder(request, "email")})),
        _ => {
            let quote = format!(
                "{} failed password={}",
                placeholder(request, "email"),
                placeholder(request, "secret")
            );
            let evidence = json!([{"pointer": "r2", "quote": quote}]);
            Reply::call(
                "conclude",
                json!({"symptom": "s", "cause": "c", "confidence": "undetermined", "evidence": evidence}),
            )
        }
    });
    let options = ["--from", "auth.log", "--enable", "redaction", "--raw"];
    let outcome = sandbox.json(&server.run_args(&options));
    assert_eq!(
        outcome["verdict"]["evidence"][0]["quote"],
        "ann@example.com failed password=hunter2xyz"
    );
    let requests = server.requests();
    assert!(requests.windows(2).all(|pair| pair[1].extends(&pair[0])));
    ["ann@", "hunter2"].iter().for_each(|canary| assert_clean(&requests, canary));
}

#[test]
fn personal_data_is_sent_unless_the_switch_is_on() {
    let sandbox = Sandbox::new();
    sandbox.write("auth.log", "2026-01-05T14:06:11Z ERROR login of ann@example.com failed\n");
    let server = Server::replying([Reply::call("records", json!({})), Reply::text("done")]);
    sandbox.json(&server.run_args(&["--from", "auth.log", "--no-plan"]));
    assert!(server.requests()[1].contains("ann@example.com"));
}

#[test]
fn a_value_in_a_note_stays_hidden_after_a_clear_and_a_resume() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "auth.log",
        format!("2026-01-05T14:06:11Z ERROR login password=hunter2xyz {}\n", "again ".repeat(40))
            .repeat(5),
    );
    let server = Server::start(|request| match request.number {
        0 => Reply::call("records", json!({})),
        1 => Reply::call(
            "note",
            json!({"text": format!("{} is rejected", placeholder(request, "secret")), "results": ["r1"]}),
        ),
        2 => Reply::error(401, "expired"),
        _ => Reply::text("done"),
    });
    sandbox.failure(1, &server.run_args(&["--from", "auth.log", "--clear-bytes", "1"]));
    let id = sandbox.json(&["sessions", "--json"])[0]["id"].as_str().unwrap().to_owned();
    sandbox.json(&["resume", &id, "--json"]);
    assert!(sandbox.stdout(&["show", &id, "n1"]).contains("hunter2xyz is rejected"));
    let requests = server.requests();
    assert!(requests[3].contains("[r1 cleared]") && requests[3].body == requests[2].body);
    assert_clean(&requests, "hunter2");
}

#[test]
fn the_model_s_own_key_is_not_sent_back_to_it_from_a_log() {
    let sandbox = Sandbox::new();
    sandbox.write("app.log", "2026-01-05T14:06:11Z INFO started with own-key-42\n");
    let server = Server::replying([Reply::call("records", json!({})), Reply::text("done")]);
    let mut command = sandbox.command(&server.run_args(&["--from", "app.log", "--no-plan"]));
    assert!(command.env("OPENAI_API_KEY", "own-key-42").output().unwrap().status.success());
    assert!(server.requests()[1].contains("started with [key]"));
}
