//! Queries to ClickHouse. Each is a GET, which the server runs read-only, and every name or value
//! from outside is a bound parameter.

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::http::{Failure, Http, setup};
use cairn_core::text;
use cairn_core::time::{Nanos, TimeRange};

const PAGE_ROWS: u64 = 10_000;
/// The settings by which a profile may have the server give a part of a result, and not say so.
const SILENT_LIMITS: &str = "SELECT name FROM system.settings \
    WHERE (name LIKE '%overflow_mode%' AND value IN ('break', 'any')) \
    OR (name = 'skip_unavailable_shards' AND value = '1')";

pub struct Client {
    http: Http,
    /// Sent with every query. Only those that are needed, since a read-only user may change none.
    settings: Vec<(String, String)>,
}

/// The conditions of a query, and the parameters that they and its other clauses refer to.
#[derive(Debug, Clone, Default)]
pub struct Select {
    conditions: Vec<String>,
    parameters: Vec<(String, String)>,
}

impl Select {
    /// The placeholder for a value of a type.
    pub fn bind(&mut self, kind: &str, value: impl ToString) -> String {
        let name = format!("p{}", self.parameters.len());
        // The server reads a parameter as it does a cell of tab-separated values.
        let escaped = value.to_string().replace('\\', r"\\").replace('\t', r"\t");
        let escaped = escaped.replace('\n', r"\n").replace('\r', r"\r");
        self.parameters.push((format!("param_{name}"), escaped));
        format!("{{{name}:{kind}}}")
    }

    pub fn and(&mut self, condition: String) {
        self.conditions.push(format!("({condition})"));
    }

    fn and_time(&mut self, comparison: &str, time: Nanos) {
        let time = self.bind("Int64", time.0);
        self.and(format!("Timestamp {comparison} fromUnixTimestamp64Nano({time})"));
    }
}

#[derive(Deserialize)]
struct Reply<T> {
    data: Vec<T>,
    /// A query that fails after its first rows has been answered with 200 already.
    exception: Option<String>,
}

#[derive(Deserialize)]
struct Named {
    name: String,
    #[serde(rename = "type", default)]
    kind: String,
}

/// A row with its time. ClickHouse quotes 64-bit integers or not by its version, so every query
/// gives them as strings or floats.
#[derive(Deserialize)]
pub struct Timed<T> {
    nanos: String,
    #[serde(flatten)]
    pub row: T,
}

impl<T> Timed<T> {
    pub fn time(&self) -> Nanos {
        Nanos(self.nanos.parse().unwrap_or_default())
    }
}

impl Client {
    pub async fn open(http: Http, database: Option<&str>) -> Result<Self, Failure> {
        let database = database.map(|name| ("database".to_owned(), name.to_owned()));
        let mut client = Self { http, settings: Vec::from_iter(database) };
        for Named { name, .. } in client.rows(SILENT_LIMITS, &Select::default()).await? {
            let strict = if name.contains("overflow_mode") { "throw" } else { "0" };
            client.settings.push((name, strict.to_owned()));
        }
        Ok(client)
    }

    async fn rows<T: DeserializeOwned>(
        &self,
        sql: &str,
        bound: &Select,
    ) -> Result<Vec<T>, Failure> {
        let mut parameters = vec![("query", format!("{sql} FORMAT JSON"))];
        for (name, value) in self.settings.iter().chain(&bound.parameters) {
            parameters.push((name.as_str(), value.clone()));
        }
        let reply: Reply<T> = self.http.get(&[""], &parameters).await?;
        match reply.exception {
            Some(said) => Err(setup(format!("a query broke off: {}", text::one_line(&said, 200)))),
            None => Ok(reply.data),
        }
    }

    /// It is none if there is no such table.
    pub async fn table<'a>(
        &'a self,
        name: &'a str,
        services: &'a [String],
    ) -> Result<Option<Table<'a>>, Failure> {
        let mut bound = Select::default();
        let sql = format!(
            "SELECT name, type FROM system.columns WHERE database = currentDatabase() AND table = {}",
            bound.bind("String", name)
        );
        let columns: Vec<Named> = self.rows(&sql, &bound).await?;
        let is_map = |it: &Named| it.name == "ResourceAttributes" && it.kind.starts_with("Map");
        if !columns.is_empty() && !columns.iter().any(is_map) {
            return Err(setup(format!(
                "{name} has no Map column ResourceAttributes; name a table or a view in the exporter's default schema"
            )));
        }
        let has_seconds = columns.iter().any(|column| column.name == "TimestampTime");
        Ok((!columns.is_empty()).then_some(Table { client: self, name, services, has_seconds }))
    }
}

pub struct Table<'a> {
    client: &'a Client,
    name: &'a str,
    services: &'a [String],
    /// Many versions of the exporter partition and order logs by the column `TimestampTime`.
    has_seconds: bool,
}

impl Table<'_> {
    /// The rows of the source in a range.
    pub fn select(&self, range: TimeRange) -> Select {
        let mut select = Select::default();
        select.and_time(">=", range.from);
        select.and_time("<=", range.to);
        if self.has_seconds {
            let [from, to] =
                [range.from, range.to].map(|it| select.bind("UInt32", it.0 / 1_000_000_000));
            select.and(format!("TimestampTime BETWEEN toDateTime({from}) AND toDateTime({to})"));
        }
        if !self.services.is_empty() {
            let names: Vec<_> = self.services.iter().map(|it| select.bind("String", it)).collect();
            select.and(format!("ServiceName IN ({})", names.join(", ")));
        }
        select
    }

    /// `columns` and `rest`, the clauses after `WHERE`, hold no text from outside.
    pub async fn rows<T: DeserializeOwned>(
        &self,
        columns: &str,
        mut select: Select,
        rest: &str,
    ) -> Result<Vec<T>, Failure> {
        let (table, conditions) =
            (select.bind("Identifier", self.name), select.conditions.join(" AND "));
        self.client
            .rows(&format!("SELECT {columns} FROM {table} WHERE {conditions} {rest}"), &select)
            .await
    }

    pub async fn count(&self, select: Select) -> Result<u64, Failure> {
        #[derive(Deserialize)]
        struct Counted {
            total: f64,
        }
        let rows: Vec<Counted> = self.rows("toFloat64(count()) AS total", select, "").await?;
        Ok(rows.first().map_or(0, |row| row.total as u64))
    }
}

/// Reads rows in time order. A page ends with all the rows of its last instant, so the next one
/// can begin after it.
pub struct Pages<'a> {
    table: &'a Table<'a>,
    columns: String,
    select: Select,
    after: Option<Nanos>,
    /// Shrinks until a reply fits.
    size: u64,
    wanted: u64,
}

impl<'a> Pages<'a> {
    pub fn new(table: &'a Table<'a>, columns: &str, select: Select, wanted: u64) -> Self {
        let columns = format!("toString(toUnixTimestamp64Nano(Timestamp)) AS nanos, {columns}");
        Self { table, columns, select, after: None, size: PAGE_ROWS, wanted }
    }

    pub async fn next<T: DeserializeOwned>(&mut self) -> Result<Option<Vec<Timed<T>>>, Failure> {
        while self.wanted > 0 {
            let (mut select, size) = (self.select.clone(), self.size.min(self.wanted));
            if let Some(after) = self.after {
                select.and_time(">", after);
            }
            let order = format!("ORDER BY Timestamp LIMIT {size} WITH TIES");
            let mut rows: Vec<Timed<T>> = match self.table.rows(&self.columns, select, &order).await
            {
                Err(Failure::TooLarge) if size > 1 => {
                    self.size = size / 2;
                    continue;
                }
                rows => rows?,
            };
            rows.truncate(self.wanted as usize);
            let read = rows.len() as u64;
            self.wanted = if read < size { 0 } else { self.wanted - read };
            self.after = rows.last().map(Timed::time);
            return Ok(Some(rows));
        }
        Ok(None)
    }
}
