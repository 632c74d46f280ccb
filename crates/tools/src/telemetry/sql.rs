//! `query`: the rows of a SQL query as a view.

use super::Tool;
use super::args::SqlArgs;
use crate::ToolError;
use crate::schema::spec;
use cairn_analysis::view::{View, Writer};
use cairn_core::facts::Facts;
use cairn_core::text;
use cairn_session::ToolSpec;
use cairn_sql::{Answer, Cell, Database, MAX_ROWS, TIME_LIMIT, Table};

const SEPARATOR: &str = " | ";
/// A value is cut to its share of the view, but to no less than this.
const LEAST_CELL_CHARS: usize = 160;
const CHARS_PER_TOKEN: usize = 3;
const COLUMN_NAME_CHARS: usize = 40;

/// Lists only `tables`, since every word is paid for in each request.
pub fn spec_for(tables: impl Iterator<Item = Table>) -> ToolSpec {
    let tables: Vec<_> = tables.map(Table::outline).collect();
    let description =
        format!("SQLite: {}. Has percentile, REGEXP, json_extract.", tables.join(" "));
    spec::<SqlArgs>(Tool::Query.into(), &description)
}

pub fn view(database: &Database, sql: &str, tokens: usize) -> Result<View, ToolError> {
    let Answer { columns, rows, has_more, coverage } = database
        .query(sql, TIME_LIMIT)
        .map_err(|error| ToolError(text::one_line(&error.to_string(), 1_200)))?;
    let (index, count) = (&database.index, text::plural(rows.len() as u64, "row"));
    let mut headline = if has_more { format!("over {count}") } else { count };
    headline.extend(index.coverage().map(|coverage| format!(" (read: {coverage})")));
    let mut writer = Writer::new(tokens);
    writer.line(&format!("query: {headline}"));
    if index.is_weighted() {
        writer.line("The records are a sample: sum(weight) estimates a count");
    }
    if !index.gaps().is_empty() {
        let sources = index.gaps().iter().map(|gap| text::one_line(&gap.source, 60));
        writer.line(&format!("Not read in full: {} | overview says why", text::some(sources, 2)));
    }
    if coverage.gone > 0 {
        let gone = text::plural(coverage.gone, "record");
        writer.line(&format!("The text of {gone} is NULL, since a file was changed or deleted"));
    }
    let names: Vec<_> =
        columns.iter().map(|name| text::one_line(name, COLUMN_NAME_CHARS)).collect();
    writer.line(&names.join(SEPARATOR));

    let share = writer.room() * CHARS_PER_TOKEN / (rows.len() * columns.len()).max(1);
    let cut = |cell: &Cell| text::one_line(&cell.text, share.max(LEAST_CELL_CHARS));
    let line = |cells: &[Cell]| cells.iter().map(cut).collect::<Vec<_>>().join(SEPARATOR);
    let shown = &rows[..rows.iter().take_while(|row| writer.offer(&line(row))).count()];
    if shown.len() < rows.len() || has_more {
        let rest = match has_more {
            true => format!("the rest of over {} rows", text::count(MAX_ROWS as u64)),
            false => text::plural((rows.len() - shown.len()) as u64, "more row"),
        };
        let next = shown.len();
        writer.line(&format!("Folded: {rest}; aggregate, select less, or go on at OFFSET {next}"));
    }
    let read = shown.iter().flat_map(|row| row.split(|cell| cell.is_authored));
    Ok(writer.finish(Facts {
        headline,
        range: coverage.range,
        looked: if rows.is_empty() { Vec::new() } else { coverage.looked },
        gaps: index.gaps().to_vec(),
        quotable: Some(read.filter(|cells| !cells.is_empty()).map(line).collect()),
        ..Facts::default()
    }))
}
