//! The table `otel_logs` as a log store.

use async_trait::async_trait;
use serde::Deserialize;
use url::form_urlencoded::byte_serialize;

use super::client::{Pages, Select, Table};
use super::otlp::{self, LOG_COLUMNS, Log};
use crate::http::Failure;
use crate::logs::{self, Class, Doubts, Group, Keep, Line, LogStore, Page, Pattern};
use cairn_core::time::TimeRange;
use cairn_telemetry::index::Histogram;
use cairn_telemetry::record::Level;

/// The URL-encoded size of the patterns in one query. A proxy in front may take no URL above 8 KiB.
const MAX_PATTERN_BYTES: usize = 6_000;
/// What a pattern adds to the URL besides its own text.
const CLAUSE_BYTES: usize = 60;

pub struct Logs<'a> {
    table: Table<'a>,
    doubts: Doubts,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct GroupRow {
    service_name: String,
    severity_text: String,
    severity_number: i32,
    lines: f64,
}

#[derive(Deserialize)]
struct Bucket {
    start: f64,
    lines: f64,
}

impl<'a> Logs<'a> {
    pub fn new(table: Table<'a>) -> Self {
        Self { table, doubts: Doubts::default() }
    }

    fn select(&self, class: Class<'_>, range: TimeRange) -> Select {
        let mut select = self.table.select(range);
        for (column, value) in class.labels {
            let value = select.bind("String", value.as_deref().unwrap_or_default());
            select.and(format!("{column} = {value}"));
        }
        for (is_wanted, regex) in class.regexes() {
            let regex = select.bind("String", regex);
            select.and(format!("{}match(Body, {regex})", if is_wanted { "" } else { "NOT " }));
        }
        select
    }
}

impl From<GroupRow> for Group {
    fn from(row: GroupRow) -> Self {
        let level = match row.severity_number {
            1..=8 => Some(Level::Debug),
            9..=12 => Some(Level::Info),
            13..=16 => Some(Level::Warn),
            17..=20 => Some(Level::Error),
            21..=24 => Some(Level::Fatal),
            _ => logs::level(&row.severity_text),
        };
        let service = Some(row.service_name.clone()).filter(|name| !name.is_empty());
        let labels = [
            ("ServiceName", row.service_name),
            ("SeverityText", row.severity_text),
            ("SeverityNumber", row.severity_number.to_string()),
        ];
        let labels = labels.map(|(column, value)| (column.to_owned(), Some(value))).into();
        Self { labels, errors: None, service, level, lines: row.lines as u64 }
    }
}

#[async_trait]
impl LogStore for Logs<'_> {
    fn doubts(&self) -> &Doubts {
        &self.doubts
    }

    fn has_room(&self, patterns: &[Pattern]) -> bool {
        let bytes = |pattern: &Pattern| {
            let regex = pattern.regex().replace('\\', r"\\");
            CLAUSE_BYTES + byte_serialize(regex.as_bytes()).map(str::len).sum::<usize>()
        };
        patterns.iter().map(bytes).sum::<usize>() <= MAX_PATTERN_BYTES
    }

    async fn count(&self, class: Class<'_>, range: TimeRange) -> Result<u64, Failure> {
        self.table.count(self.select(class, range)).await
    }

    async fn groups(&self, range: TimeRange, most: usize) -> Result<Vec<Group>, Failure> {
        const KEYS: &str = "ServiceName, SeverityText, SeverityNumber";
        let columns = format!("{KEYS}, toFloat64(count()) AS Lines");
        let rest =
            format!("GROUP BY {KEYS} ORDER BY SeverityNumber DESC, {KEYS} LIMIT {}", most + 1);
        let rows: Vec<GroupRow> =
            self.table.rows(&columns, self.table.select(range), &rest).await?;
        Ok(rows.into_iter().map(Group::from).collect())
    }

    async fn histogram(&self, class: Class<'_>, counts: &mut Histogram) -> Result<(), Failure> {
        let start = super::bucket(counts.step());
        let columns = format!("{start} AS start, toFloat64(count()) AS lines");
        let select = self.select(class, counts.range());
        for bucket in self.table.rows::<Bucket>(&columns, select, "GROUP BY start").await? {
            counts.add(bucket.start as i64, bucket.lines as u64);
        }
        Ok(())
    }

    async fn read(
        &self,
        class: Class<'_>,
        probability: f64,
        range: TimeRange,
        limit: u64,
        keep: &mut Keep<'_>,
    ) -> Result<(), Failure> {
        let mut select = self.select(class, range);
        if probability < 1.0 {
            let below = select.bind("Float64", probability);
            select.and(format!("randCanonical() < {below}"));
        }
        let mut pages = Pages::new(&self.table, LOG_COLUMNS, select, limit);
        while let Some(rows) = pages.next::<Log>().await? {
            let mut page = Page::default();
            for timed in rows {
                page.file += &format!("{}\n", otlp::log(&timed));
                page.lines
                    .push(Line { second: timed.time().0 / 1_000_000_000, text: timed.row.body });
            }
            keep(page)?;
        }
        Ok(())
    }
}
