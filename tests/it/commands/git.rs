//! The `git` set and `recent_changes`, on real repositories.

use super::*;
use crate::support::open_rows;

fn git(sandbox: &Sandbox, at: &str, args: &[&str]) -> String {
    let mut git = Command::new("git");
    git.args(["-c", "user.name=A", "-c", "user.email=a@example.com"]).args(args);
    git.env("GIT_CONFIG_GLOBAL", "/dev/null")
        .env("GIT_COMMITTER_DATE", format!("2025-03-04T{at}:00Z"));
    stdout(git.current_dir(sandbox.path().join("repo"))).trim().to_owned()
}

fn commit(sandbox: &Sandbox, at: &str, subject: &str, file: &str, content: &str) -> String {
    sandbox.write(&format!("repo/{file}"), content);
    git(sandbox, at, &["add", "."]);
    git(sandbox, at, &["commit", "-qm", subject]);
    git(sandbox, at, &["rev-parse", "--short=12", "HEAD"])
}

/// Commits that look guilty, and one at 13:20 that sets `timeout`. Its hash comes with the sandbox.
fn repository(timeout: &str) -> (Sandbox, String) {
    let sandbox = Sandbox::new();
    let client = |timeout: &str| format!("ledger:\n  url: http://ledger\n  timeout: {timeout}\n");
    sandbox.write("repo/cart/client.yaml", client("5s"));
    sandbox.write("repo/cart/batch.py", "SIZE = 500\n");
    sandbox.write("repo/cart/pool.ini", "idle_timeout = 90s\n");
    git(&sandbox, "09:00", &["init", "-q"]);
    commit(&sandbox, "09:00", "Start", "README.md", "timeout: 5s\n");
    let hash = commit(&sandbox, "13:20", "Tidy the settings", "cart/client.yaml", &client(timeout));
    commit(&sandbox, "13:40", "Fix the timeout", "README.md", "timeout: 200ms\n");
    commit(
        &sandbox,
        "13:50",
        "Close idle connections sooner",
        "cart/pool.ini",
        "idle_timeout = 60s\n",
    );
    commit(&sandbox, "14:05", "Use smaller batches", "cart/batch.py", "SIZE = 200\n");
    commit(&sandbox, "14:08", "Fail faster", "cart/pool.ini", "idle_timeout = 200ms\n");
    (sandbox, hash)
}

/// From 14:06:40, most requests to `cart` end in `error`.
fn write_logs(sandbox: &Sandbox, error: &str) {
    let (mut cart, mut ledger) = (String::new(), String::new());
    for second in 0..600 {
        let time = format!("2025-03-04T14:{:02}:{:02}Z", second / 60, second % 60);
        ledger += &format!("{time} INFO booked entry {second} in {} ms\n", 300 + second % 17);
        cart += &match second >= 400 && second % 4 > 0 {
            true => format!("{time} ERROR order {second} failed: {error}\n"),
            false => format!("{time} INFO order {second} stored\n"),
        };
    }
    sandbox.write("logs/cart.log", cart);
    sandbox.write("logs/ledger.log", ledger);
}

fn investigate(sandbox: &Sandbox, directory: &str, more: &[&str]) -> Value {
    let logs = sandbox.path().join("logs");
    let run = [
        "run",
        "Why do orders fail?",
        "--json",
        "--commands",
        "git",
        "--from",
        logs.to_str().unwrap(),
    ];
    outcome(sandbox.command(&[&run, more].concat()).current_dir(sandbox.path().join(directory)))
}

#[test]
fn the_commit_that_lowered_a_timeout_is_named_with_its_diff_one_pointer_away() {
    let (sandbox, hash) = repository("200ms");
    for (error, directory, more) in [
        ("call to ledger timed out after 201ms", "repo", &["--clear-bytes", "200"][..]),
        ("context deadline exceeded calling ledger", ".", &["--from", "repo"]),
    ] {
        write_logs(&sandbox, error);
        let run = investigate(&sandbox, directory, more);
        let verdict = &run["verdict"];
        let line = "changed `timeout: 5s` to `timeout: 200ms` in cart/client.yaml";
        assert_has(verdict["cause"].as_str().unwrap(), &[&hash, "Tidy the settings", line, error]);
        assert_eq!(verdict["fix"], format!("git revert {hash}"));
        assert_eq!((&verdict["suspects"][0]["service"], open_rows(&run)), (&json!("cart"), vec![]));
        let pointer = verdict["chain"][0]["pointer"].as_str().unwrap();
        let timeline = verdict["timeline"].to_string();
        assert_has(
            &timeline,
            &[&format!("13:20:00 commit {hash}"), &format!("(the cause) [{pointer}]")],
        );
        assert_has(
            &timeline,
            &["batches\\\" (not tied to the cause)", "faster\\\" (after the onset)"],
        );
        assert_has(
            &sandbox.stdout(&["show", "last", pointer]),
            &["-  timeout: 5s\n+  timeout: 200ms"],
        );
    }
}

#[test]
fn no_commit_is_blamed_for_being_recent() {
    for (timeout, error) in
        [("9s", "call to ledger timed out after 9000ms"), ("200ms", "No space left on device")]
    {
        let (sandbox, _) = repository(timeout);
        write_logs(&sandbox, error);
        let verdict = &investigate(&sandbox, "repo", &[])["verdict"];
        assert!(
            !verdict["cause"].as_str().unwrap().contains("commit") && verdict["fix"].is_null(),
            "{verdict}"
        );
        assert_has(&verdict["timeline"].to_string(), &["Use smaller batches"]);
    }
}

#[test]
fn git_runs_no_program_of_the_repository_and_writes_nothing() {
    let (sandbox, _) = repository("200ms");
    commit(&sandbox, "14:09", "Mark", ".gitattributes", "* diff=own filter=own\n");
    let trap = format!("touch {}/written; cat", sandbox.path().display());
    for key in [
        "diff.external",
        "diff.own.command",
        "diff.own.textconv",
        "filter.own.clean",
        "core.fsmonitor",
        "core.pager",
        "pager.log",
    ] {
        git(&sandbox, "14:09", &["config", key, &trap]);
    }
    sandbox.write(
        "home/config.toml",
        format!("commands.git.directory = {:?}", sandbox.path().join("repo")),
    );
    let files = || {
        let all =
            ignore::WalkBuilder::new(sandbox.path().join("repo")).standard_filters(false).build();
        all.flatten()
            .map(|one| (one.metadata().unwrap().modified().unwrap(), one.into_path()))
            .collect::<Vec<_>>()
    };
    let before = files();
    let mut client = Client::spawn(sandbox.command(&["mcp", "--commands", "git"]), Sandbox::new());
    let valid = json!({"rev": "HEAD~1", "path": "cart", "text": "timeout", "since": "2025-03-04T00:00:00Z"});
    attack(&mut client, "git", &valid, |call, result| {
        assert!(
            call.to_string().contains("written") || result.contains("pool.ini"),
            "{call}: {result}"
        );
    });
    let listed = client.call("recent_changes", json!({"at": "2025-03-04T14:06:00Z"})).unwrap();
    assert_has(&listed, &["7 changes"]);
    assert!(files() == before && !sandbox.path().join("written").exists());
}

/// Limit: Commits that `recent_changes` reads
/// Limit: The diff of one change
#[test]
fn past_200_commits_and_40_kb_of_a_diff_the_rest_is_said_to_be_left_out() {
    let sandbox = with_stand_ins(
        r#"for n in $(seq 201); do printf '\0abc\0%s\0\0s\n' 2025-03-04T14:00:00Z; [ $n = 1 ] && seq -f '+%g' 9000; done; true"#,
    );
    let whole =
        stdout(&mut cairn(&sandbox, &["tool", "recent_changes", "--raw", "--commands", "git"]));
    assert_has(&whole, &["200 changes", "only the last 200 commits", "of this diff are left out"]);
}
