//! Who blocks whom in PostgreSQL: the root of the wait-for chains, as a diagnosis.

use std::collections::BTreeSet;

use cairn_core::diagnosis::{Confidence, Diagnosis, Suspect};
use cairn_core::entity::Entity;
use cairn_core::finding::{Basis, Finding, LockHolder, LockWaits, Pointers, Problem};
use cairn_core::text;
use cairn_core::time::{Interval, Nanos, TimeRange};
use serde::Deserialize;

/// A busy database always has short waits. This is twice the time after which PostgreSQL logs one.
pub const LONG_WAIT_SECONDS: f64 = 2.0;
const QUERY_CHARS: usize = 200;
const NAME_CHARS: usize = 64;
const NAMED_WAITERS: usize = 3;
const DATABASE: &str = "postgres";

/// A session that waits for a lock or is waited for.
#[derive(Debug, Clone, Deserialize)]
pub struct Session {
    pid: u32,
    /// By the server's clock, as all its times are.
    now: Nanos,
    blocked_by: Vec<u32>,
    waiting_since: Option<Nanos>,
    transaction_since: Option<Nanos>,
    state: Option<String>,
    query: Option<String>,
    application: Option<String>,
    user: Option<String>,
    database: Option<String>,
    table: Option<String>,
}

impl Session {
    /// The role that looked may not see what this session does.
    pub fn is_hidden(&self) -> bool {
        self.query.as_deref() == Some("<insufficient privilege>")
    }

    fn query(&self) -> Option<String> {
        let query = self.query.as_ref().filter(|_| !self.is_hidden())?;
        Some(text::one_line(query, QUERY_CHARS))
    }

    fn waited(&self) -> f64 {
        self.waiting_since.map_or(0.0, |since| since.seconds_until(self.now))
    }

    fn as_holder(&self) -> LockHolder {
        let names = [
            ("application", &self.application),
            ("user", &self.user),
            ("database", &self.database),
        ];
        let named = |(what, name): (&str, &Option<String>)| {
            Some(format!("{what} {}", text::one_line(name.as_ref()?, NAME_CHARS)))
        };
        LockHolder {
            pid: self.pid,
            client: names.into_iter().filter_map(named).collect::<Vec<_>>().join(", "),
            state: self.state.as_ref().map(|state| text::one_line(state, NAME_CHARS)),
            query: self.query(),
            transaction_seconds: self.transaction_since.map(|since| since.seconds_until(self.now)),
        }
    }
}

/// One diagnosis for each session at the root of a long wait; the one that blocks most comes first.
/// A cycle has no root, and the server ends it by itself.
pub fn diagnose(sessions: &[Session]) -> Vec<Diagnosis> {
    let roots = sessions.iter().filter(|session| session.blocked_by.is_empty());
    let mut chains: Vec<_> = roots.map(|root| (root, behind(root, sessions))).collect();
    // Of two that hold one lock, the older transaction is the likelier to be stuck.
    chains.sort_by_key(|(root, waiters)| {
        (std::cmp::Reverse(waiters.len()), !root.as_holder().is_idle(), root.transaction_since)
    });
    chains.iter().filter_map(|(root, waiters)| diagnosis(root, waiters)).collect()
}

/// The sessions that wait for `root`, directly or through others; the longest wait first.
fn behind<'a>(root: &Session, sessions: &'a [Session]) -> Vec<&'a Session> {
    let (mut found, mut frontier) = (BTreeSet::new(), vec![root.pid]);
    while let Some(blocker) = frontier.pop() {
        let waiters = sessions.iter().filter(|session| session.blocked_by.contains(&blocker));
        frontier.extend(waiters.map(|waiter| waiter.pid).filter(|pid| found.insert(*pid)));
    }
    let mut waiters: Vec<_> = sessions.iter().filter(|one| found.contains(&one.pid)).collect();
    waiters.sort_by(|a, b| b.waited().total_cmp(&a.waited()));
    waiters
}

fn diagnosis(root: &Session, waiters: &[&Session]) -> Option<Diagnosis> {
    let first = waiters.first().filter(|first| first.waited() >= LONG_WAIT_SECONDS)?;
    let entity = Entity::host(DATABASE);
    let finding = |problem, since: Option<Nanos>| Finding {
        entity: entity.clone(),
        problem,
        basis: Basis::Invariant,
        when: since.map(|from| Interval { range: TimeRange { from, to: root.now }, ongoing: true }),
        pointers: Pointers::default(),
    };
    let table = waiters.iter().find_map(|waiter| waiter.table.as_ref());
    let waits = LockWaits {
        count: waiters.len() as u64,
        longest_seconds: first.waited(),
        table: table.map(|table| text::one_line(table, 2 * NAME_CHARS)),
        longest: waiters.iter().take(NAMED_WAITERS).map(|one| (one.pid, one.query())).collect(),
    };
    let holder = root.as_holder();
    let confidence = if holder.is_idle() { Confidence::Confirmed } else { Confidence::Probable };
    let cause = finding(Problem::HoldsLock(Box::new(holder)), root.transaction_since);
    let symptom = finding(Problem::WaitsForLock(Box::new(waits)), first.waiting_since);
    let suspect = Suspect {
        entity: entity.clone(),
        service: DATABASE.to_owned(),
        object: None,
        score: 1.0,
        is_strong: true,
        findings: vec![cause.clone()],
    };
    Some(Diagnosis {
        confidence,
        suspects: vec![suspect],
        incident: symptom.when,
        chain: vec![cause, symptom.clone()],
        symptom: Some(symptom),
        ..Diagnosis::default()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn session(pid: u32, blocked_by: &[u32], waited: f64) -> Session {
        let now = Nanos(1_700_000_000_000_000_000);
        Session {
            pid,
            now,
            blocked_by: blocked_by.to_vec(),
            waiting_since: (!blocked_by.is_empty()).then(|| now.plus(-waited)),
            transaction_since: None,
            state: Some(
                if blocked_by.is_empty() { "idle in transaction" } else { "active" }.into(),
            ),
            query: None,
            application: None,
            user: None,
            database: None,
            table: None,
        }
    }

    #[test]
    fn the_root_is_blamed_and_not_the_waiter_that_most_others_queue_behind() {
        let queue = [session(3, &[2], 5.0), session(4, &[2], 4.0), session(2, &[1], 9.0)];
        let found = diagnose(&[&queue[..], &[session(1, &[], 0.0)]].concat());
        let [only] = &found[..] else { panic!("{found:?}") };
        assert_eq!(only.fix().unwrap(), "psql -c 'SELECT pg_terminate_backend(1)'");
        assert!(only.cause().contains("3 sessions wait for a lock, for up to 9 s: pid 2, pid 3"));
    }

    #[test]
    fn a_short_wait_and_a_deadlock_blame_nobody() {
        assert_eq!(diagnose(&[session(1, &[], 0.0), session(2, &[1], 0.3)]), []);
        assert_eq!(diagnose(&[session(1, &[2], 5.0), session(2, &[1], 5.0)]), []);
    }
}
