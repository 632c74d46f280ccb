//! Read-only SQL over telemetry: SQLite, with the index and the cluster as virtual tables.
//!
//! Each query gets an empty database in memory, locked down by `sandbox`. `schema` names the
//! tables, `plan` chooses the constraints that narrow a scan, `scan` finds the rows, and `cells`
//! and `text` give their values, masked before the engine sees them.

mod cells;
mod functions;
mod plan;
mod provenance;
mod row;
mod sandbox;
mod scan;
mod schema;
#[cfg(test)]
mod tests;
mod text;
mod time;
mod vtab;

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, mpsc};
use std::time::{Duration, Instant};

use rusqlite::ErrorCode;
use rusqlite::types::ValueRef;

use cairn_core::facts::Examined;
use cairn_core::time::TimeRange;
use cairn_kube::Cluster;
use cairn_redact::Masker;
use cairn_telemetry::index::Index;
use provenance::Served;
pub use schema::Table;

pub const TIME_LIMIT: Duration = Duration::from_secs(30);
pub const MAX_ROWS: usize = 1_000;
/// No more of one value is returned.
const CELL_BYTES: usize = 2_000;

/// What a query may read.
#[derive(Clone)]
pub struct Database {
    pub index: Arc<Index>,
    pub cluster: Arc<Cluster>,
    pub masker: Masker,
}

#[derive(Debug, Default)]
pub struct Answer {
    pub columns: Vec<String>,
    pub rows: Vec<Vec<Cell>>,
    /// There are rows past [`MAX_ROWS`].
    pub has_more: bool,
    pub coverage: Coverage,
}

#[derive(Debug)]
pub struct Cell {
    pub text: String,
    /// The query wrote it. It was neither read from a table nor computed from one.
    pub is_authored: bool,
}

/// What a query read.
#[derive(Debug, Default)]
pub struct Coverage {
    pub looked: Vec<Examined>,
    pub range: Option<TimeRange>,
    /// Records whose text is NULL because their file has changed.
    pub gone: u64,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("{message}. {columns}")]
    Invalid { message: String, columns: String },
    #[error("only one SELECT can run: the tables are read-only. {0}")]
    NotASelect(String),
    #[error(
        "the query was stopped after {} s. Narrow it by service or time, and join on plain columns or a MATERIALIZED CTE",
        .0.as_secs()
    )]
    TimedOut(Duration),
    #[error(
        "the query needs over {} MiB. Narrow it by service or time, or group by template in place of message",
        sandbox::HEAP_BYTES >> 20
    )]
    OutOfMemory,
    #[error("the query is over {} bytes. Shorten it", sandbox::SQL_BYTES)]
    TooLong,
    #[error(
        "the query names a value that is masked in the tables, so it would match nothing. Search for it with records"
    )]
    NamesMaskedValue,
}

/// One query while it runs.
struct Run {
    database: Database,
    sql: String,
    deadline: Instant,
    /// Masked, by the template's position.
    templates: OnceLock<Vec<String>>,
    served: Mutex<Served>,
    coverage: Mutex<Coverage>,
}

impl Database {
    pub fn query(&self, sql: &str, limit: Duration) -> Result<Answer, Error> {
        if sql.len() > sandbox::SQL_BYTES {
            return Err(Error::TooLong);
        }
        let is_masked =
            |literal: &str| self.masker.personal && self.masker.mask(literal) != literal;
        if sql.split('\'').skip(1).step_by(2).map(|text| text.trim_matches('%')).any(is_masked) {
            return Err(Error::NamesMaskedValue);
        }
        let run = Arc::new(Run {
            database: self.clone(),
            sql: sql.to_owned(),
            deadline: Instant::now() + limit,
            templates: OnceLock::new(),
            served: Mutex::default(),
            coverage: Mutex::default(),
        });
        let invalid = |message| Error::Invalid { message, columns: schema::help(sql) };
        // The engine stops only between its steps, and one step may read a whole file.
        let (sender, receiver) = mpsc::channel();
        let worker = Arc::clone(&run);
        let thread =
            std::thread::Builder::new().spawn(move || sender.send(worker.answer()).is_ok());
        thread.map_err(|error| invalid(error.to_string()))?;
        let error = match receiver.recv_timeout(limit) {
            Ok(Ok(answer)) => return Ok(answer),
            Ok(Err(error)) if !run.is_late() => error,
            Err(mpsc::RecvTimeoutError::Disconnected) => {
                return Err(invalid("the engine crashed".to_owned()));
            }
            _ => return Err(Error::TimedOut(limit)),
        };
        Err(match (error.sqlite_error_code(), error) {
            (Some(ErrorCode::OutOfMemory), _) => Error::OutOfMemory,
            (Some(ErrorCode::AuthorizationForStatementDenied), _)
            | (_, rusqlite::Error::InvalidQuery | rusqlite::Error::MultipleStatement) => {
                Error::NotASelect(schema::help(sql))
            }
            (_, rusqlite::Error::SqlInputError { msg, .. }) => invalid(msg),
            (_, other) => invalid(other.to_string()),
        })
    }
}

impl Run {
    fn is_late(&self) -> bool {
        Instant::now() >= self.deadline
    }

    fn answer(self: Arc<Self>) -> rusqlite::Result<Answer> {
        let connection = sandbox::open(&self)?;
        let mut statement = connection.prepare(&self.sql)?;
        if !statement.readonly() || statement.column_count() == 0 {
            return Err(rusqlite::Error::InvalidQuery);
        }
        let columns: Vec<_> = statement.column_names().map(str::to_owned).collect();
        let (mut found, mut rows) = (statement.query([])?, Vec::new());
        while rows.len() <= MAX_ROWS
            && let Some(row) = found.next()?
        {
            let cells = (0..columns.len()).map(|column| row.get_ref(column).map(written));
            rows.push(cells.collect::<Result<Vec<_>, _>>()?);
        }
        let has_more = rows.len() > MAX_ROWS;
        rows.truncate(MAX_ROWS);
        let rows = lock(&self.served).attribute(&self.sql, rows);
        Ok(Answer { columns, rows, has_more, coverage: std::mem::take(&mut lock(&self.coverage)) })
    }
}

fn written(value: ValueRef<'_>) -> String {
    match value {
        ValueRef::Null => "NULL".to_owned(),
        ValueRef::Integer(number) => number.to_string(),
        ValueRef::Real(number) if number.abs() >= 1.0 && number.abs() < 1e12 => {
            ((number * 1e3).round() / 1e3).to_string()
        }
        ValueRef::Real(number) if number.abs() < 1.0 => (number as f32).to_string(),
        ValueRef::Real(number) => number.to_string(),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => {
            cairn_core::text::prefix(&String::from_utf8_lossy(bytes), CELL_BYTES).to_owned()
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
