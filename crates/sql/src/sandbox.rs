//! A connection that can do nothing but read the tables, within limits.

use std::sync::Arc;

use rusqlite::Connection;
use rusqlite::config::DbConfig;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::limits::Limit;

use crate::schema::{LEVEL_COLLATION, TRACE_COLLATION};
use crate::{Run, functions, time, vtab};
use cairn_telemetry::read::structured::ids;
use cairn_telemetry::record::Level;

pub const SQL_BYTES: usize = 8_000;
/// For all the queries of the process together.
pub const HEAP_BYTES: usize = 512 << 20;
/// A Kubernetes object can be about this large.
const STRING_BYTES: i32 = 2 << 20;
const COLUMNS: i32 = 64;
/// Matching takes the pattern's length times the text's, and cannot be interrupted.
const LIKE_PATTERN_BYTES: i32 = 500;
/// The parser recurses, on a thread's stack.
const EXPRESSION_DEPTH: i32 = 100;
const STEPS_BETWEEN_CLOCK_READINGS: i32 = 200;

pub fn open(run: &Arc<Run>) -> rusqlite::Result<Connection> {
    let mut connection = Connection::open_in_memory()?;
    // By default a large sort spills to a file.
    connection.pragma_update(None, "temp_store", "MEMORY")?;
    connection.pragma_update(None, "query_only", true)?;
    connection.query_row(&format!("PRAGMA hard_heap_limit = {HEAP_BYTES}"), [], |_| Ok(()))?;
    for (limit, value) in [
        (Limit::SQLITE_LIMIT_ATTACHED, 0),
        (Limit::SQLITE_LIMIT_COLUMN, COLUMNS),
        (Limit::SQLITE_LIMIT_EXPR_DEPTH, EXPRESSION_DEPTH),
        (Limit::SQLITE_LIMIT_LENGTH, STRING_BYTES),
        (Limit::SQLITE_LIMIT_LIKE_PATTERN_LENGTH, LIKE_PATTERN_BYTES),
    ] {
        connection.set_limit(limit, value)?;
    }
    // Otherwise a misspelt "column" is taken for a string, and the query gives a wrong answer.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
    let severity = |word: &str| Level::from_word(word).ok_or_else(|| word.to_lowercase());
    connection.create_collation(LEVEL_COLLATION, move |a, b| severity(a).cmp(&severity(b)))?;
    let period = run.database.index.period();
    let value = |text: &str| ids::trace_id(text).map(|id| id.0);
    connection.create_collation(TRACE_COLLATION, move |a, b| value(a).cmp(&value(b)))?;
    connection.create_collation(time::COLLATION, move |a, b| time::compare(a, b, period))?;
    functions::register(&connection)?;
    vtab::register(&connection, run)?;
    let run = Arc::clone(run);
    connection.progress_handler(STEPS_BETWEEN_CLOCK_READINGS, Some(move || run.is_late()))?;
    connection.authorizer(Some(authorize))?;
    Ok(connection)
}

fn authorize(context: AuthContext<'_>) -> Authorization {
    match context.action {
        // These two take a path and a pointer.
        AuthAction::Function { function_name: "load_extension" | "fts3_tokenizer" } => {
            Authorization::Deny
        }
        AuthAction::Select
        | AuthAction::Read { .. }
        | AuthAction::Recursive
        | AuthAction::Function { .. } => Authorization::Allow,
        _ => Authorization::Deny,
    }
}
