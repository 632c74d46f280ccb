use cairn_core::diagnosis::{Confidence, Suspect};
use cairn_core::entity::Entity;
use cairn_core::finding::{Condition, ErrorText, Occurrences, Pointers, Problem};
use cairn_core::time::{Interval, TimeRange};

use super::*;

const ONSET: Nanos = Nanos(1_700_000_000_000_000_000);
const TIMED_OUT: &str = "call to ledger timed out after 203ms";

fn failing(message: &str) -> Diagnosis {
    let condition = Condition::of(message);
    let error = ErrorText { message: message.to_owned(), condition, ..ErrorText::default() };
    let finding = Finding {
        entity: Entity::workload(None, "cart"),
        problem: Problem::Errors { error, seen: Occurrences::ONCE },
        basis: Basis::Change,
        when: Some(Interval { range: TimeRange::at(ONSET), ongoing: true }),
        pointers: Pointers::default(),
    };
    let suspect = Suspect {
        entity: finding.entity.clone(),
        service: "cart".to_owned(),
        object: None,
        score: 1.0,
        is_strong: true,
        findings: vec![finding.clone()],
    };
    let (confidence, suspects) = (Confidence::Probable, vec![suspect]);
    Diagnosis { confidence, suspects, chain: vec![finding], ..Diagnosis::default() }
}

/// The position of the commit that is blamed. Each is its minutes before the onset, a file and a hunk.
fn blamed(error: &str, commits: &[(f64, &str, &str)]) -> Option<usize> {
    let change = |(minutes, file, hunk): &(f64, &str, &str)| Change {
        source: Source::Git,
        at: ONSET.plus(-60.0 * minutes),
        title: "commit".to_owned(),
        diff: format!("diff --git\n--- a/{file}\n+++ b/{file}\n@@ -1 +1 @@\n{hunk}\n"),
        undo: None,
    };
    let changes: Vec<_> = commits.iter().map(change).collect();
    let ranking = rank(&changes, &failing(error), &["cart".to_owned(), "search".to_owned()]);
    ranking.diagnosis.map(|_| ranking.related[0].change)
}

#[test]
fn a_lowered_timeout_is_found_in_any_syntax() {
    for hunk in [
        "-timeout_ms = 5000\n+timeout_ms = 200",
        "-  ReadTimeout: 5 * time.Second,\n+  ReadTimeout: 200 * time.Millisecond,",
        "-get(url, timeout=5)\n+get(url, timeout=0.2)",
        " timeouts:\n   connect: 1s\n-  read: 5s\n+  read: 200ms",
        " - name: LEDGER_TIMEOUT\n-  value: \"5s\"\n+  value: \"200ms\"",
        "-retries: 2\n-deadline: 5s\n+deadline: 200ms\n+retries: 3",
        " [client]\n+timeout = \"200ms\"",
    ] {
        assert_eq!(
            blamed(TIMED_OUT, &[(1.0, "a.py", "-x = 1\n+x = 2"), (9.0, "conf", hunk)]),
            Some(1),
            "{hunk}"
        );
    }
}

#[test]
fn a_change_is_not_blamed_for_being_recent_or_for_using_the_word() {
    let lowered = "-timeout: 5s\n+timeout: 200ms";
    for (error, commit) in [
        (TIMED_OUT, (1.0, "cart/main.py", "-batch = 500\n+batch = 200")),
        (TIMED_OUT, (1.0, "cart/README.md", lowered)),
        (TIMED_OUT, (1.0, "cart/client_test.go", lowered)),
        (TIMED_OUT, (1.0, "cart/conf", "-# timeout: 5s\n+# timeout: 200ms")),
        (TIMED_OUT, (1.0, "cart/conf", "-timeout: 100ms\n+timeout: 200ms")),
        (TIMED_OUT, (1.0, "cart/conf", "-idle_timeout: 90s\n+idle_timeout: 60s")),
        (TIMED_OUT, (1.0, "cart/main.py", "-log('slow')\n+log('ledger timeout')")),
        (TIMED_OUT, (-5.0, "cart/conf", lowered)),
        (TIMED_OUT, (5_000.0, "cart/conf", lowered)),
        ("request timed out", (1.0, "search/conf", lowered)),
        ("No space left on device", (1.0, "cart/conf", lowered)),
    ] {
        assert_eq!(blamed(error, &[commit]), None, "{error}: {commit:?}");
    }
}

#[test]
fn a_change_that_was_reverted_or_has_an_equal_rival_is_not_blamed() {
    let (lowered, raised) = ("-timeout: 5s\n+timeout: 1s", "-timeout: 1s\n+timeout: 5s");
    assert_eq!(blamed("timed out", &[(9.0, "a", lowered)]), Some(0));
    assert_eq!(blamed("timed out", &[(5.0, "a", raised), (9.0, "a", lowered)]), None);
    assert_eq!(blamed("timed out", &[(5.0, "b", lowered), (9.0, "a", lowered)]), None);
    assert_eq!(blamed("timed out", &[(5.0, "b", lowered), (9.0, "cart/a", lowered)]), Some(1));
}

#[test]
fn other_settings_and_quoted_names_tie_a_change_too() {
    let pool = "-maximumPoolSize=50\n+maximumPoolSize=5";
    assert_eq!(blamed("connection pool exhausted", &[(9.0, "conf", pool)]), Some(0));
    let host = "-host: db-1.internal\n+host: db-l.internal";
    assert_eq!(blamed("lookup db-l.internal: no such host", &[(9.0, "conf", host)]), Some(0));
}
