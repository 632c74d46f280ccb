//! Crashes, and the console formats that spread one record over several lines.

use super::*;

/// What each runtime prints, and the message of its record.
const CRASHES: [(&str, &str); 10] = [
    (
        "Traceback (most recent call last):\n  File \"a.py\", line 2, in f\n    g()\nKeyError: 'URL'\n\n\
         During handling of the above exception, another exception occurred:\n\n\
         Traceback (most recent call last):\n  File \"a.py\", line 4, in f\napp.NoConfig: set URL",
        "app.NoConfig: set URL",
    ),
    (
        "Exception in thread \"main\" java.lang.IllegalStateException: bad\nsecond line\n\
         \tat a.B.run(B.java:4)\nCaused by: java.io.IOException: gone\n\t... 3 more",
        "Exception in thread \"main\" java.lang.IllegalStateException: bad",
    ),
    ("java.io.IOException: closed\n\tat a.B.run(B.java:4)", "java.io.IOException: closed"),
    (
        "panic: nil map [recovered]\n\tpanic: nil map\n[signal SIGSEGV: code=0x1]\n\n\
         goroutine 1 [running]:\nmain.run(0x1)\n\t/app/main.go:9 +0x1d\nexit status 2",
        "panic: nil map [recovered]",
    ),
    (
        "node:internal/modules/cjs/loader:1080\n  throw err;\n  ^\n\nError: Cannot find module 'pg'\n\
         Require stack:\n- /app/a.js\n    at load (node:internal/loader:1:2) {\n  code: 'MODULE_NOT_FOUND'\n}\n\n\
         Node.js v20.1.0",
        "Error: Cannot find module 'pg'",
    ),
    (
        "/app/a.js:3\nconst n = cart.size;\n               ^\n\nTypeError: cart is undefined\n    at /app/a.js:3:16",
        "TypeError: cart is undefined",
    ),
    (
        "app.rb:3:in 'fetch': key not found (KeyError)\n\tfrom app.rb:7:in '<main>'",
        "app.rb:3:in 'fetch': key not found (KeyError)",
    ),
    (
        "Unhandled exception. System.Exception: no start\n ---> System.IO.IOException: busy\n   at A.B() in /a.cs:line 3\n\
         --- End of stack trace from previous location ---\n   at A.Main()",
        "Unhandled exception. System.Exception: no start",
    ),
    (
        "thread 'main' panicked at src/main.rs:4:5:\nURL is not set\nnote: run with `RUST_BACKTRACE=1` to display a backtrace",
        "URL is not set",
    ),
    (
        "thread 'main' panicked at src/main.rs:4:5:\nURL is not set\nstack backtrace:\n   0: main\n             at ./src/main.rs:4:5\n\
         note: Some details are omitted",
        "URL is not set",
    ),
];

#[test]
fn a_crash_without_times_is_one_error_with_its_whole_trace() {
    for (crash, message) in CRASHES {
        for prefix in ["", "worker-1 | "] {
            let log = format!("Starting worker 3.2.0\n{crash}\n").repeat(2);
            let text: String = log.lines().map(|line| format!("{prefix}{line}\n")).collect();
            let found = lines(&text);
            assert_eq!(found.len(), 4, "{found:#?}");
            assert!(found[2].ends_with(" Starting worker 3.2.0"), "{found:#?}");
            let is_error = found[1].starts_with("- Error") || found[1].starts_with("- Fatal");
            assert!(is_error && found[1].ends_with(message), "{found:#?}");
            let detail = &read(&text).0.details[1];
            assert_eq!(detail, crash.strip_prefix(&format!("{message}\n")).unwrap_or(crash));
        }
    }
}

#[test]
fn a_crash_takes_the_time_of_the_json_entry_above_it() {
    let text = format!(
        "{{\"time\":\"2025-03-04T14:00:01Z\",\"level\":\"info\",\"msg\":\"up\"}}\n{}",
        TRACES[2]
    );
    assert_eq!(lines(&text), ["T:01Z Info - up", "T:01Z Fatal - panic: nil map"]);
}

#[test]
fn dotnet_has_its_message_below_its_header() {
    let log = "info: Shop.Till[10]\n      => RequestPath:/pay\n      Opened at 2025-03-04 13:00:00\n\
               fail: Shop.Till[13]\n      Printer jammed\n      System.IO.IOException: busy\n         at A.B()\n\
               warn: Shop.Till[0] Paper is low\n";
    let expected =
        ["Info - Opened at 2025-03-04 13:00:00", "Error - Printer jammed", "Warn - Paper is low"];
    assert_eq!(lines(log), expected.map(|record| format!("- {record}")));
    for coloured in ["fail", "jammed"] {
        assert_eq!(
            lines(&log.replace(coloured, &format!("\x1b[31m{coloured}\x1b[0m"))),
            lines(log)
        );
    }
    let own_time = |line: &str| if line.starts_with(' ') { "" } else { "2025-03-04 14:00:01 " };
    let timed: String = log.lines().map(|line| format!("{}{line}\n", own_time(line))).collect();
    let wrapped: String =
        log.lines().map(|line| format!("2025-03-04T14:00:01.000000000Z {line}\n")).collect();
    for text in [timed, wrapped] {
        assert_eq!(lines(&text), expected.map(|record| format!("T:01Z {record}")));
    }
}

#[test]
fn java_util_logging_has_its_level_and_message_in_the_second_line() {
    let log = "Mar 04, 2025 2:00:01 PM shop.Till open\nINFO: drawer opened\n\
               Mar 04, 2025 2:00:02 PM shop.Till print\nSEVERE: printer jammed\n\
               java.io.IOException: busy\n\tat a.B.run(B.java:4)\n";
    assert_eq!(lines(log), ["T:01Z Info - drawer opened", "T:02Z Error - printer jammed"]);
}
