//! The tables and their columns.

use cairn_core::facts::Signal;
use cairn_core::text;

use crate::{Database, time};

/// Compares levels by severity, so that `level >= 'warn'` holds for errors.
pub(crate) const LEVEL_COLLATION: &str = "severity";
/// Compares trace ids by their value, so that one matches as its source spelled it.
pub(crate) const TRACE_COLLATION: &str = "trace";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Table {
    Logs,
    Spans,
    Metrics,
    Events,
    Objects,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Column {
    Time,
    Service,
    Namespace,
    Level,
    Message,
    Stack,
    Raw,
    Fields,
    Reason,
    Template,
    TemplateId,
    ErrorType,
    TraceId,
    Pointer,
    File,
    Weight,
    Name,
    Kind,
    Status,
    Duration,
    SelfTime,
    Parent,
    Caller,
    Value,
    IsRate,
    Labels,
    Json,
}

type Columns = &'static [(&'static str, Column)];

/// Of every log, span and event.
const OF_A_RECORD: Columns = &[
    ("namespace", Column::Namespace),
    ("template_id", Column::TemplateId),
    ("error_type", Column::ErrorType),
    ("stack", Column::Stack),
    ("raw", Column::Raw),
    ("file", Column::File),
    ("weight", Column::Weight),
];

impl Table {
    pub const ALL: [Self; 5] =
        [Self::Logs, Self::Spans, Self::Metrics, Self::Events, Self::Objects];

    pub fn name(self) -> &'static str {
        match self {
            Self::Logs => "logs",
            Self::Spans => "spans",
            Self::Metrics => "metrics",
            Self::Events => "events",
            Self::Objects => "objects",
        }
    }

    /// `logs(time,service,…)`, with the columns that `*` selects.
    pub fn outline(self) -> String {
        let names: Vec<_> = self.main_columns().iter().map(|(name, _)| *name).collect();
        format!("{}({})", self.name(), names.join(","))
    }

    pub fn has_rows(self, database: &Database) -> bool {
        crate::row::group_heads(database, self).next().is_some()
    }

    pub(crate) fn signal(self) -> Option<Signal> {
        match self {
            Self::Logs => Some(Signal::Logs),
            Self::Spans => Some(Signal::Traces),
            Self::Metrics => Some(Signal::Metrics),
            Self::Events => Some(Signal::Events),
            Self::Objects => None,
        }
    }

    fn main_columns(self) -> Columns {
        use Column::*;
        match self {
            Self::Logs => &[
                ("time", Time),
                ("service", Service),
                ("level", Level),
                ("message", Message),
                ("template", Template),
                ("trace_id", TraceId),
                ("fields", Fields),
                ("pointer", Pointer),
            ],
            Self::Spans => &[
                ("time", Time),
                ("service", Service),
                ("name", Name),
                ("duration_ms", Duration),
                ("status", Status),
                ("caller", Caller),
                ("trace_id", TraceId),
                ("fields", Fields),
            ],
            Self::Metrics => &[
                ("time", Time),
                ("service", Service),
                ("name", Name),
                ("value", Value),
                ("labels", Labels),
            ],
            Self::Events => {
                &[("time", Time), ("service", Service), ("reason", Reason), ("message", Message)]
            }
            Self::Objects => &[
                ("kind", Kind),
                ("namespace", Namespace),
                ("name", Name),
                ("status", Status),
                ("json", Json),
            ],
        }
    }

    /// Those that a query must name.
    fn hidden_columns(self) -> [Columns; 2] {
        use Column::*;
        match self {
            Self::Logs => [&[("span", Parent)], OF_A_RECORD],
            Self::Spans => [
                &[
                    ("self_ms", SelfTime),
                    ("kind", Kind),
                    ("pointer", Pointer),
                    ("parent", Parent),
                    ("message", Message),
                    ("template", Template),
                ],
                OF_A_RECORD,
            ],
            Self::Metrics => [&[("is_rate", IsRate), ("namespace", Namespace)], &[]],
            Self::Events => [
                &[
                    ("level", Level),
                    ("template", Template),
                    ("fields", Fields),
                    ("pointer", Pointer),
                ],
                OF_A_RECORD,
            ],
            Self::Objects => [&[("service", Service), ("labels", Labels)], &[]],
        }
    }

    /// In the order in which SQLite numbers them.
    pub(crate) fn columns(self) -> impl Iterator<Item = (&'static str, Column)> {
        self.main_columns().iter().chain(self.hidden_columns().into_iter().flatten()).copied()
    }

    pub(crate) fn declaration(self) -> String {
        let declared = self.columns().enumerate().map(|(position, (name, column))| {
            let hidden = if position < self.main_columns().len() { "" } else { " HIDDEN" };
            match column {
                Column::Time => format!("{name} TEXT COLLATE {}", time::COLLATION),
                Column::TraceId => format!("{name} TEXT{hidden} COLLATE {TRACE_COLLATION}"),
                Column::Level => format!("{name} TEXT{hidden} COLLATE {LEVEL_COLLATION}"),
                Column::Status | Column::Kind => {
                    format!("{name} TEXT{hidden} COLLATE NOCASE")
                }
                _ if column.is_number() => format!("{name} REAL{hidden}"),
                _ => format!("{name} TEXT{hidden}"),
            }
        });
        format!("CREATE TABLE x({})", declared.collect::<Vec<_>>().join(","))
    }

    /// Whether the column has one value in a whole template or series.
    pub(crate) fn is_constant_in_group(self, column: Column) -> bool {
        use Column::*;
        self == Self::Objects
            || matches!(column, Service | Namespace | Template | TemplateId | Name | Labels | Level)
    }
}

impl Column {
    fn is_number(self) -> bool {
        matches!(self, Self::Duration | Self::SelfTime | Self::Value | Self::Weight | Self::IsRate)
    }

    /// Whether a record must be read from its file for it.
    pub fn needs_text(self) -> bool {
        matches!(self, Self::Message | Self::Stack | Self::Raw | Self::Fields | Self::Reason)
    }
}

/// All the columns of the tables that `sql` names, or else the main ones of every table.
pub fn help(sql: &str) -> String {
    let named = Table::ALL.into_iter().filter(|table| text::mentions(sql, table.name()));
    let in_full = |table: Table| {
        let names: Vec<_> = table.columns().map(|(name, _)| name).collect();
        format!("{}({})", table.name(), names.join(","))
    };
    match named.map(in_full).collect::<Vec<_>>() {
        named if named.is_empty() => {
            format!("Tables: {}", Table::ALL.map(Table::outline).join(" "))
        }
        named => format!("Columns: {}", named.join(" ")),
    }
}
