//! The values that `log_patterns` counts under a template.

use serde_json::{Value, json};

use crate::support::Sandbox;

/// A log with one line a second from 14:00:00.
fn log(count: i64, message: impl Fn(i64) -> String) -> Sandbox {
    let time = |second| jiff::Timestamp::from_second(1_741_096_800 + second).unwrap();
    let lines = (0..count).map(|n| format!("{} INFO {}\n", time(n), message(n)));
    let sandbox = Sandbox::new();
    sandbox.write("data/api.log", lines.collect::<String>());
    sandbox
}

fn patterns(sandbox: &Sandbox, arguments: Value) -> String {
    sandbox.stdout(&["tool", "log_patterns", &arguments.to_string(), "--from", "data"])
}

#[test]
fn values_are_counted_within_from_and_to() {
    let sandbox = log(600, |n| {
        let (zone, took) = if n < 300 { (n % 2, 5) } else { (n % 4 / 3, 500 + n % 20) };
        format!("served zone={} took={took}ms", ["east", "west"][zone as usize])
    });
    for template in [None, Some("t1")] {
        let period = json!({"from": "14:05:00", "to": "14:06:39", "template": template});
        let view = patterns(&sandbox, period);
        assert!(view.contains("zone: east (75), west (25)"), "{view}");
        assert!(view.contains("took: median 509 ms"), "{view}");
    }
}

#[test]
fn a_rare_value_stands_out_among_hundreds_of_others_and_among_ids() {
    let sandbox = log(9_000, |n| {
        let host = if n == 8_000 { 999 } else { n % 300 };
        let user =
            if n == 7_000 { "undefined".into() } else { format!("{:x}", n * 7_919 + 0xa000_0000) };
        format!("served host=web-{host} user={user}")
    });
    let view = patterns(&sandbox, json!({}));
    assert!(view.contains("rare host=web-999 | ×1 of 9,000; at 16:13:20"), "{view}");
    assert!(view.contains("rare user=undefined | ×1 of 9,000; at 15:56:40"), "{view}");
}

#[test]
fn a_templates_own_view_finds_a_rare_value_among_thousands() {
    let sandbox =
        log(24_000, |n| format!("served host=web-{}", if n == 23_000 { 7_777 } else { n % 2_000 }));
    let view = patterns(&sandbox, json!({"template": "t1"}));
    assert!(view.contains("rare host=web-7777 | ×1 of 24,000"), "{view}");
}
