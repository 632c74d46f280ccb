//! Which of a query's constraints narrow a scan. The engine checks each of them again, so a scan
//! may give too many rows but never too few.

use rusqlite::types::ValueRef;
use rusqlite::vtab::{IndexConstraintOp as Op, IndexInfo};

use crate::schema::{Column, Table};
use crate::time;
use cairn_redact::MASK;
use cairn_telemetry::record::Level;

/// Rough sizes, which only have to rank the ways to join.
const TABLE_ROWS: f64 = 1e6;
/// A shorter text is in most records.
const LEAST_SEARCH_BYTES: usize = 3;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Plan {
    /// One for each argument of the scan.
    pub steps: Vec<Step>,
    /// A text that every matching record holds.
    pub search: Option<String>,
    pub newest_first: bool,
    /// The query itself names the services or templates that it is about.
    pub is_aimed: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Step {
    From,
    To,
    At,
    Trace,
    /// Keeps the templates or series that have the value.
    Group(Column),
    /// Looks the value up in a hash index that is built for the join.
    Join(Column),
}

impl Step {
    /// The share of the rows that it leaves.
    fn selectivity(self) -> f64 {
        match self {
            Self::From | Self::To => 0.3,
            Self::Group(_) => 0.05,
            Self::At | Self::Join(_) => 1e-4,
            Self::Trace => 1e-5,
        }
    }
}

/// Chooses a plan, and tells the engine what it takes and costs.
pub fn choose(table: Table, info: &mut IndexInfo) -> rusqlite::Result<Plan> {
    let column = |number| Some(table.columns().nth(usize::try_from(number).ok()?)?.1);
    let (mut plan, mut used) = (Plan::default(), Vec::new());
    for (position, constraint) in info.constraints().enumerate() {
        let Some(column) = column(constraint.column()).filter(|_| constraint.is_usable()) else {
            continue;
        };
        let (literal, collation) = (info.rhs_value(position)?, info.collation(position)?);
        let is_named = literal.is_some() || info.is_in_constraint(position)?;
        let step = match (column, constraint.operator()) {
            (Column::Message | Column::Raw | Column::Stack, Op::SQLITE_INDEX_CONSTRAINT_LIKE) => {
                plan.search = plan.search.take().or_else(|| literal.and_then(longest_literal));
                continue;
            }
            (Column::Time, _) if !collation.eq_ignore_ascii_case(time::COLLATION) => continue,
            (Column::Time, Op::SQLITE_INDEX_CONSTRAINT_EQ) => Step::At,
            (Column::Time, Op::SQLITE_INDEX_CONSTRAINT_GE | Op::SQLITE_INDEX_CONSTRAINT_GT) => {
                Step::From
            }
            (Column::Time, Op::SQLITE_INDEX_CONSTRAINT_LE | Op::SQLITE_INDEX_CONSTRAINT_LT) => {
                Step::To
            }
            (_, operator) if operator != Op::SQLITE_INDEX_CONSTRAINT_EQ => continue,
            (Column::TraceId, _) => Step::Trace,
            (Column::Level, _)
                if literal.is_some_and(is_level_as_shown) && table.is_constant_in_group(column) =>
            {
                Step::Group(column)
            }
            _ if !["BINARY", "NOCASE"].contains(&&*collation.to_uppercase()) => continue,

            _ if table.is_constant_in_group(column) => Step::Group(column),
            _ if is_named => continue,
            _ => Step::Join(column),
        };
        plan.is_aimed |=
            is_named && matches!(column, Column::Service | Column::Template | Column::TemplateId);
        plan.steps.push(step);
        used.push(position);
    }
    for (position, argument) in used.into_iter().zip(1..) {
        info.constraint_usage(position).set_argv_index(argument);
    }
    let order: Vec<_> =
        info.order_bys().map(|by| (column(by.column()), by.is_order_by_desc())).collect();
    if let [(Some(Column::Time), descending)] = order[..] {
        plan.newest_first = descending;
        info.set_order_by_consumed(true);
    }
    let rows = plan.steps.iter().fold(TABLE_ROWS, |rows, step| rows * step.selectivity()).max(1.0);
    info.set_estimated_rows(rows as i64);
    info.set_estimated_cost(rows);
    Ok(plan)
}

/// The longest part of a `LIKE` pattern that has no wildcard, and that masking cannot have written.
fn longest_literal(pattern: ValueRef<'_>) -> Option<String> {
    let parts = pattern.as_str().ok()?.split(['%', '_', '<', '>', '[', ']']);
    let is_of_a_mask = |part: &str| [MASK, "[key]"].iter().any(|mask| mask.contains(part));
    let parts = parts.filter(|part| !is_of_a_mask(&part.to_lowercase()));
    let longest = parts.max_by_key(|part| part.len())?;
    (longest.len() >= LEAST_SEARCH_BYTES).then(|| longest.to_owned())
}

/// Another spelling, such as `warning`, is left to the collation.
fn is_level_as_shown(literal: rusqlite::types::ValueRef<'_>) -> bool {
    let word = literal.as_str().unwrap_or_default();
    Level::from_word(word).is_some_and(|level| format!("{level:?}").eq_ignore_ascii_case(word))
}
