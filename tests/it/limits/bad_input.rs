//! Bad input of every kind: each is refused with its exit status and a message that names the cause,
//! prints no result, and leaves no session.

use super::*;
use crate::support::gzip;

#[track_caller]
fn assert_refused(sandbox: &Sandbox, status: i32, args: &[&str], cause: &str) {
    let output = sandbox.run(args);
    let (stdout, stderr) =
        (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert_eq!((output.status.code(), &*stdout), (Some(status), ""), "{args:?}: {stderr}");
    assert!(stderr.contains(cause), "{args:?}: no {cause:?} in {stderr}");
    assert_eq!(
        fs::read_dir(sandbox.home().join("sessions")).into_iter().flatten().count(),
        0,
        "{args:?}"
    );
    println!("refused: {}", args.join(" "));
}

#[test]
fn files_that_hold_no_telemetry() {
    let packed = gzip(b"INFO up\n");
    let bytes: Vec<u8> = (0..=255).cycle().take(100_000).collect();
    let cases: [(&str, Vec<u8>, &str); 12] = [
        ("binary", bytes.clone(), "it is binary"),
        ("packed-binary", gzip(&bytes), "it is binary"),
        ("packed-twice", gzip(&gzip(&bytes)), "it is binary"),
        (
            "utf-16-without-a-mark",
            "INFO up\n".encode_utf16().flat_map(u16::to_le_bytes).collect(),
            "it is binary",
        ),
        ("zip", b"PK\x03\x04app.log".into(), "unpack it and name the folder"),
        ("tar", [&[0; 257][..], b"ustar"].concat(), "unpack it and name the folder"),
        ("cut-gzip", packed[..10].into(), "cut off"),
        ("damaged-gzip", [&packed[..10], &[0xff; 20]].concat(), "cannot be unpacked"),
        ("damaged-zstd", [&b"\x28\xb5\x2f\xfd"[..], &[0xff; 20]].concat(), "cannot be unpacked"),
        ("bomb", gzip(&[b'x'; MIB]).repeat(2_000), "decompression bomb"),
        ("deep-json", "[".repeat(100_000).into(), "nested more than 128"),
        (
            "open-quote",
            format!("time,msg\n{AT},\"{}", lines(vec!["x".repeat(KIB); 5 * KIB])).into(),
            "a quote is not closed",
        ),
    ];
    for (name, content, cause) in cases {
        let sandbox = Sandbox::new();
        sandbox.write(name, content);
        assert_refused(&sandbox, 1, &["tool", "overview", "--from", name], cause);
    }
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.path().join("empty")).unwrap();
    assert_refused(&sandbox, 1, &["patterns", "empty"], "holds no files");
    assert_refused(&sandbox, 1, &["run", "Why?", "--from", "nowhere"], "nowhere");
}

#[test]
fn wrong_options() {
    let sandbox = one_line();
    for (options, cause) in [
        ("--at soon", "20m ago"),
        ("--at 25:61", "20m ago"),
        ("--max-steps 0", "1 or more"),
        ("--max-steps many", "--max-steps"),
        ("--max-cost 0", "--max-cost"),
        ("--max-cost NaN", "--max-cost"),
        ("--context-tokens 100", "4000 or more"),
        ("--context-tokens 99999999999999999999", "--context-tokens"),
        ("--clear-bytes lots", "--clear-bytes"),
        ("--clear-policy never", "eager"),
        ("--disable everything", "caching"),
        ("--source absent", "absent"),
        ("--alert firing", "alertmanager"),
        ("--frm data", "--from"),
    ] {
        let args: Vec<_> =
            ["run", "Why?", "--from", "data"].into_iter().chain(options.split(' ')).collect();
        assert_refused(&sandbox, 2, &args, cause);
    }
    assert_refused(&sandbox, 2, &["sesions"], "cairn sessions");
    assert_refused(&sandbox, 2, &["scenario", "absent", "--out", "out"], "gateway-timeout");
}

#[test]
fn wrong_calls_of_a_tool() {
    let sandbox = one_line();
    for (tool, arguments, cause) in [
        ("records", r#"{"limit": -1}"#, "-1"),
        ("records", r#"{"service": "dta"}"#, "data"),
        ("records", r#"{"from": "soon"}"#, "soon"),
        ("records", r#"{"pointer": "f1"}"#, "looks like f2:1204"),
        ("log_patterns", r#"{"template": "t99"}"#, "t99"),
        ("trace", "{}", "id"),
    ] {
        assert_refused(&sandbox, 1, &["tool", tool, arguments, "--from", "data"], cause);
    }
    assert_refused(&sandbox, 2, &["tool", "grep", "--from", "data"], "log_patterns");
    assert_refused(&sandbox, 2, &["tool", "records", "{service", "--from", "data"], "JSON");
}

#[test]
fn broken_settings_alerts_and_sessions() {
    for (config, cause) in [
        ("max_steps = ", "config.toml"),
        ("max_steps = 'many'", "line 1: invalid type"),
        ("max_stpes = 7", "max_stpes"),
        ("[sources.logs]\ntype = 'lokki'", "loki"),
    ] {
        let sandbox = one_line();
        sandbox.write("home/config.toml", config);
        assert_refused(&sandbox, 1, &["run", "Why?", "--from", "data"], cause);
    }
    let sandbox = one_line();
    sandbox.write("empty", "");
    sandbox.write("newer", "{\"cairn_session\": 99}\n");
    for (args, cause) in [
        (&["run", "Why?", "--mcp-config", "data"][..], "Write it like"),
        (&["run", "--alert", "data"], "Alertmanager, Grafana or PagerDuty"),
        (&["run", "--alert", "nowhere"], "nowhere"),
        (&["import", "data"], "session header"),
        (&["import", "empty"], "empty"),
        (&["import", "newer"], "99"),
        (&["resume", "0123abcd", "--json"], "0123abcd"),
        (&["show", "../home", "r1"], "../home"),
    ] {
        assert_refused(&sandbox, 1, args, cause);
    }
}
