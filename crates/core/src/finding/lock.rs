//! Sessions of a database that hold a lock or wait for one.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::text;

/// The session at the root of a wait-for chain: others wait for it, and it waits for nobody.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LockHolder {
    /// 0 for a prepared transaction, which has no session.
    pub pid: u32,
    /// Its application, user and database.
    pub client: String,
    /// Absent where the role that looked may not see it.
    pub state: Option<String>,
    pub query: Option<String>,
    pub transaction_seconds: Option<f64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LockWaits {
    pub count: u64,
    pub longest_seconds: f64,
    pub table: Option<String>,
    /// The pids and queries of those that have waited longest.
    pub longest: Vec<(u32, Option<String>)>,
}

impl LockHolder {
    /// It runs nothing in an open transaction, so the wait will not end by itself. An idle session with
    /// no transaction holds an advisory lock, which may be by design, as when a leader is elected.
    pub fn is_idle(&self) -> bool {
        self.pid == 0 || self.state.as_ref().is_some_and(|state| state.starts_with("idle in"))
    }

    /// Cancelling a query would not do: the transaction keeps its locks until it ends.
    pub(super) fn fix(&self) -> Option<String> {
        (self.pid != 0).then(|| format!("psql -c 'SELECT pg_terminate_backend({})'", self.pid))
    }
}

impl fmt::Display for LockHolder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.pid == 0 {
            return f.write_str("a prepared transaction holds a lock that others wait for");
        }
        write!(f, "pid {} ({})", self.pid, self.client)?;
        if let Some(state) = &self.state {
            write!(f, " is {state} and")?;
        }
        f.write_str(" holds a lock that others wait for")?;
        if let Some(seconds) = self.transaction_seconds {
            write!(f, "; its transaction has been open for {}", text::duration(seconds))?;
        }
        self.query.iter().try_for_each(|query| write!(f, "; its last query is \"{query}\""))
    }
}

impl fmt::Display for LockWaits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = if self.count == 1 { "waits" } else { "wait" };
        let table = self.table.as_ref().map(|table| format!(" on {table}")).unwrap_or_default();
        let waiter = |(pid, query): &(u32, Option<String>)| match query {
            Some(query) => format!("pid {pid} in \"{query}\""),
            None => format!("pid {pid}"),
        };
        write!(
            f,
            "{} {verb} for a lock{table}, for up to {}: {}",
            text::plural(self.count, "session"),
            text::duration(self.longest_seconds),
            self.longest.iter().map(waiter).collect::<Vec<_>>().join(", "),
        )
    }
}
