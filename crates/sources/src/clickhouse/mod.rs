//! ClickHouse, through its HTTP interface, on the tables of the OpenTelemetry Collector's exporter.

mod client;
mod logs;
mod otlp;
mod spans;

use async_trait::async_trait;
use serde::Deserialize;

use super::backend::Backend;
use super::fetch_result::FetchResult;
use super::http::{Connection, Failure, setup};
use cairn_core::text;
use cairn_core::time::TimeRange;
use client::{Client, Table};

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Settings {
    /// The user's own, if there is none.
    database: Option<String>,
    logs_table: Option<String>,
    traces_table: Option<String>,
    /// Only these services; all, if it is empty.
    services: Vec<String>,
}

impl Settings {
    /// The tables of logs and of spans. One that is not named in the settings may be missing.
    async fn tables<'a>(&'a self, client: &'a Client) -> Result<[Option<Table<'a>>; 2], Failure> {
        let names = [(&self.logs_table, "otel_logs"), (&self.traces_table, "otel_traces")];
        let mut tables = [None, None];
        for (position, (name, usual)) in names.into_iter().enumerate() {
            tables[position] =
                client.table(name.as_deref().unwrap_or(usual), &self.services).await?;
            if let (Some(name), None) = (name, &tables[position]) {
                return Err(setup(format!("it has no table {name}; check `database`")));
            }
        }
        match tables {
            [None, None] => Err(setup(
                "it has neither otel_logs nor otel_traces; set `database`, or `logs_table` and `traces_table`",
            )),
            tables => Ok(tables),
        }
    }
}

#[async_trait]
impl Backend for Settings {
    fn keys(&self) -> &'static [&'static str] {
        &["database", "logs_table", "traces_table", "services"]
    }

    /// Where one table fails, the other is still read.
    async fn fetch(
        &self,
        connection: &Connection,
        range: TimeRange,
        result: &mut FetchResult,
    ) -> Result<(), Failure> {
        let client = Client::open(connection.open()?, self.database.as_deref()).await?;
        let [lines, traces] = self.tables(&client).await?;
        let mut outcome = Ok(());
        if let Some(table) = lines {
            outcome = crate::logs::fetch(&logs::Logs::new(table), connection, range, result).await;
        }
        if let Some(table) = traces {
            outcome = outcome.and(spans::fetch(&table, connection, range, result).await);
        }
        outcome
    }

    async fn check(&self, connection: &Connection, range: TimeRange) -> Result<String, Failure> {
        let client = Client::open(connection.open()?, self.database.as_deref()).await?;
        let ([lines, traces], mut found) = (self.tables(&client).await?, Vec::new());
        for (table, noun) in [(lines, "recent line"), (traces, "recent span")] {
            if let Some(table) = table {
                found.push(text::plural(table.count(table.select(range)).await?, noun));
            }
        }
        Ok(found.join(" and "))
    }
}

/// The SQL for the second at which a row's bucket starts.
fn bucket(step: i64) -> String {
    format!("toUInt32(intDiv(toUnixTimestamp(Timestamp), {step}) * {step})")
}
