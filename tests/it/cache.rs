//! The cache changes nothing but the time, whatever happens to it.

use std::fs;
use std::path::PathBuf;
use std::process::Stdio;

use crate::support::Sandbox;

const PATTERNS: [&str; 4] = ["tool", "log_patterns", "--from", "data"];

/// A log of just over 4 MiB, which ends in errors, and which holds two credentials.
fn large() -> Sandbox {
    let line = |n: usize| {
        let time = format!("2025-03-04T14:{:02}:{:02}Z", n / 120, n / 2 % 60);
        match n {
            9 => format!("{time} INFO signed in with password=hunter2Xq\n"),
            10 => "kind: Secret\nstringData:\n  pin: x7k2p9qZ\n".to_owned(),
            3_900.. => format!("{time} ERROR no space left on device for x7k2p9qZ\n"),
            _ => format!("{time} INFO order {n} paid {}\n", "x".repeat(1_050)),
        }
    };
    let sandbox = Sandbox::new();
    sandbox.write("data/shop.log", (0..4_000).map(line).collect::<String>());
    sandbox
}

fn folder(sandbox: &Sandbox) -> PathBuf {
    sandbox.home().join("cache/index")
}

fn entries(sandbox: &Sandbox) -> Vec<PathBuf> {
    fs::read_dir(folder(sandbox)).into_iter().flatten().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn two_processes_share_a_cache_that_is_private_and_holds_no_text() {
    let sandbox = large();
    let start = |_| sandbox.command(&PATTERNS).stdout(Stdio::piped()).spawn().unwrap();
    let [first, second] = [1, 2].map(start).map(|child| child.wait_with_output().unwrap().stdout);
    let warm = sandbox.stdout(&PATTERNS);
    assert!(warm.contains("device for <redacted>"), "{warm}");
    assert_eq!([first, second], [warm.as_bytes(), warm.as_bytes()]);
    assert!(entries(&sandbox).len() > 3);
    for entry in entries(&sandbox) {
        let stored = String::from_utf8_lossy(&fs::read(&entry).unwrap()).into_owned();
        assert!(!["hunter2", "x7k2p9q", "no space"].iter().any(|text| stored.contains(text)));
        #[cfg(unix)]
        for (path, mode) in [(entry, 0o600), (folder(&sandbox), 0o700)] {
            use std::os::unix::fs::PermissionsExt;
            assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, mode);
        }
    }
}

#[test]
fn a_session_goes_on_with_a_cache_that_was_damaged_or_cannot_be_written() {
    let sandbox = large();
    let ask = || sandbox.json(&["resume", "last", "how many errors?", "--json"]).to_string();
    sandbox.json(&["run", "Why do orders fail?", "--from", "data", "--json"]);
    let view = sandbox.stdout(&PATTERNS);
    for entry in entries(&sandbox) {
        let stored = fs::read(&entry).unwrap();
        fs::write(entry, &stored[..stored.len() / 2]).unwrap();
    }
    assert!(ask().contains("100 "));
    fs::remove_dir_all(folder(&sandbox)).unwrap();
    fs::write(folder(&sandbox), "no folder can be made here").unwrap();
    assert!(ask().contains("100 "));
    assert_eq!(sandbox.stdout(&PATTERNS), view);
}

/// Limit: The cache
#[test]
fn the_cache_keeps_within_its_size_and_at_zero_is_emptied() {
    let sandbox = large();
    let stale = sandbox.write("home/cache/index/stale", vec![0; 1 << 20]);
    sandbox.write("home/config.toml", "[cache]\nmax_mib = 1\n");
    let view = sandbox.stdout(&PATTERNS);
    let bytes: u64 = entries(&sandbox).iter().map(|entry| entry.metadata().unwrap().len()).sum();
    assert!(!stale.exists() && (1..1 << 20).contains(&bytes), "{bytes}");
    sandbox.write("home/config.toml", "[cache]\nmax_mib = 0\n");
    assert_eq!((sandbox.stdout(&PATTERNS), entries(&sandbox)), (view, vec![]));
}

#[test]
#[cfg(target_os = "linux")]
fn more_large_files_than_may_be_open_are_all_read_and_kept() {
    let sandbox = Sandbox::new();
    for pod in 0..70 {
        let line = |n: usize| {
            format!("2025-03-04T14:00:00Z INFO pod {pod} paid {n} {}\n", "x".repeat(2_700))
        };
        sandbox.write(&format!("data/shop-{pod}.log"), (0..100).map(line).collect::<String>());
    }
    let mut command = sandbox.command(&["run", "How many logs are there?", "--from", "data"]);
    let output = command.env("CAPPED_FILES", "64").output().unwrap();
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && said.contains("7,000"), "{said}");
    // Each file has its fingerprint, its credentials and its rows.
    assert!(entries(&sandbox).len() > 3 * 70);
}
