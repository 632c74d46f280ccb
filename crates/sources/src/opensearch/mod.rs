//! OpenSearch and Elasticsearch, through the search API that they share.
//!
//! Pages come from a scroll: both have it, and it needs no tie-breaker for records of one instant.

mod counts;
mod query;

use std::fmt::Write;

use async_trait::async_trait;
use reqwest::Method;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::backend::Backend;
use super::fetch_result::FetchResult;
use super::http::{Connection, Failure, Http, setup};
use super::logs::{self, Class, Doubts, Group, Keep, Line, LogStore, Page, Pattern};
use cairn_core::text;
use cairn_core::time::TimeRange;
use cairn_telemetry::index::Histogram;

/// Half of the default `index.max_result_window`.
const PAGE_RECORDS: u64 = 5_000;
const KEEP_SCROLL: &str = "1m";
/// The lines of a pattern that are looked at for a further template.
const LONGEST_LINES: u64 = 5;

const TIME_FIELDS: [&str; 3] = ["@timestamp", "timestamp", "time"];
/// `body.text` is first because Elasticsearch's OpenTelemetry mapping makes `message` an alias of
/// it, and an alias is not in `_source`.
const MESSAGE_FIELDS: [&str; 5] = ["body.text", "message", "log", "msg", "body"];
const LEVEL_FIELDS: [&str; 6] =
    ["level", "log.level", "severity", "severityText", "severity_text", "severity.text"];
const SERVICE_FIELDS: [&str; 8] = [
    "service.name",
    "service",
    "serviceName",
    "resource.attributes.service.name",
    "resource.service.name",
    "app",
    "kubernetes.labels.app",
    "kubernetes.container_name",
];

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Settings {
    index: Option<String>,
    time_field: Option<String>,
    /// A query string.
    selector: Option<String>,
    /// Only these services; all, if it is empty.
    services: Vec<String>,
    /// The field that names a service.
    service_label: Option<String>,
}

#[async_trait]
impl Backend for Settings {
    fn keys(&self) -> &'static [&'static str] {
        &["index", "time_field", "selector", "services", "service_label"]
    }

    async fn fetch(
        &self,
        connection: &Connection,
        range: TimeRange,
        result: &mut FetchResult,
    ) -> Result<(), Failure> {
        let store = OpenSearch::open(connection.open()?, self).await?;
        logs::fetch(&store, connection, range, result).await
    }

    async fn check(&self, connection: &Connection, range: TimeRange) -> Result<String, Failure> {
        let store = OpenSearch::open(connection.open()?, self).await?;
        Ok(text::plural(store.count(Class::default(), range).await?, "recent record"))
    }
}

struct OpenSearch<'a> {
    http: Http,
    config: &'a Settings,
    index: &'a str,
    time_field: String,
    message_field: &'static str,
    service_field: Option<String>,
    level_fields: Vec<String>,
    doubts: Doubts,
}

#[derive(Deserialize)]
struct Reply {
    #[serde(rename = "_scroll_id")]
    scroll: Option<String>,
    #[serde(default)]
    timed_out: bool,
    #[serde(rename = "_shards", default)]
    shards: Value,
    #[serde(rename = "_clusters", default)]
    clusters: Value,
    hits: Hits,
    #[serde(default)]
    aggregations: Value,
}

#[derive(Deserialize)]
struct Hits {
    #[serde(default)]
    total: Value,
    hits: Vec<Hit>,
}

#[derive(Deserialize)]
struct Hit {
    #[serde(rename = "_source")]
    source: Box<RawValue>,
    #[serde(default)]
    sort: Vec<Value>,
}

impl<'a> OpenSearch<'a> {
    /// Finds out what the index calls its time, its message and its service.
    async fn open(http: Http, config: &'a Settings) -> Result<Self, Failure> {
        let index =
            config.index.as_deref().ok_or_else(|| setup("set `index`, such as \"logs-*\""))?;
        let times = config.time_field.as_deref().map_or(TIME_FIELDS.to_vec(), |field| vec![field]);
        let services =
            config.service_label.as_deref().map_or(SERVICE_FIELDS.to_vec(), |field| vec![field]);
        let spellings = |fields: &[&str]| -> Vec<String> {
            fields.iter().flat_map(|f| [(*f).to_owned(), format!("{f}.keyword")]).collect()
        };
        let (services, mut level_fields) = (spellings(&services), spellings(&LEVEL_FIELDS));
        let fields =
            [times.join(","), services.join(","), level_fields.join(","), MESSAGE_FIELDS.join(",")]
                .join(",");
        let caps: Value = http.get(&[index, "_field_caps"], &[("fields", fields)]).await?;
        let has = |field: &str, kinds: &[&str]| {
            kinds.iter().any(|&kind| caps["fields"][field][kind].is_object())
        };
        let time_field = times.iter().find(|field| has(field, &["date", "date_nanos"]));
        let time_field = time_field.ok_or_else(|| {
            setup(format!(
                "no index {index} has a date in {}; check `index` and `time_field`",
                times.join(", ")
            ))
        })?;
        let message_field =
            MESSAGE_FIELDS.into_iter().find(|field| has(field, &["text", "match_only_text"]));
        let is_keyword = |field: &String| has(field, &["keyword", "constant_keyword"]);
        let service_field = services.into_iter().find(is_keyword);
        // A field that some index has as text cannot be grouped by.
        level_fields.retain(|field| is_keyword(field) && !has(field, &["text"]));
        if service_field.is_none() && !config.services.is_empty() {
            return Err(setup("`services` needs `service_label` to name a keyword field"));
        }
        let (time_field, message_field) =
            ((*time_field).to_owned(), message_field.unwrap_or("message"));
        let doubts = Doubts::default();
        Ok(Self {
            http,
            config,
            index,
            time_field,
            message_field,
            service_field,
            level_fields,
            doubts,
        })
    }

    async fn search(&self, body: &Value) -> Result<Reply, Failure> {
        Ok(self.checked(self.http.search(&[self.index, "_search"], &[], body).await?))
    }

    /// A search succeeds also when only some shards answer.
    fn checked(&self, reply: Reply) -> Reply {
        let missing =
            [&reply.shards["failed"], &reply.clusters["skipped"], &reply.clusters["partial"]];
        if reply.timed_out || missing.iter().any(|count| count.as_u64() > Some(0)) {
            self.doubts.add("some shards failed or timed out, and their records are missing");
        }
        reply
    }

    fn by_time(&self) -> Value {
        json!({&self.time_field: {"order": "asc", "unmapped_type": "date", "numeric_type": "date"}})
    }

    /// The last value by which the hits are sorted must be their time.
    fn page(&self, hits: &[Hit]) -> Page {
        let mut page = Page::default();
        for hit in hits {
            // A raw line break in JSON can only be whitespace.
            let source = hit.source.get().replace(['\n', '\r'], " ");
            let millis = hit.sort.last().and_then(Value::as_i64);
            // The reader would not recognize a custom `time_field`.
            let _ = match millis.filter(|_| !TIME_FIELDS.contains(&&*self.time_field)) {
                Some(time) => writeln!(
                    page.file,
                    "{{\"@timestamp\":{time},{}",
                    source.strip_prefix('{').unwrap_or("}")
                ),
                None => writeln!(page.file, "{source}"),
            };
            let (second, text) = (millis.unwrap_or_default() / 1000, self.message(&source));
            page.lines.push(Line { second, text: text.unwrap_or_default() });
        }
        page
    }

    fn message(&self, source: &str) -> Option<String> {
        let source: Value = serde_json::from_str(source).ok()?;
        // A dotted name may be one key or a path.
        let nested = || source.pointer(&format!("/{}", self.message_field.replace('.', "/")));
        Some(source.get(self.message_field).or_else(nested)?.as_str()?.to_owned())
    }
}

#[async_trait]
impl LogStore for OpenSearch<'_> {
    fn doubts(&self) -> &Doubts {
        &self.doubts
    }

    fn has_room(&self, patterns: &[Pattern]) -> bool {
        query::has_room(patterns)
    }

    async fn count(&self, class: Class<'_>, range: TimeRange) -> Result<u64, Failure> {
        let body = json!({"query": self.query(class, range), "size": 0, "track_total_hits": true});
        let total = self.search(&body).await?.hits.total;
        total["value"].as_u64().ok_or_else(|| Failure::Unexpected("no total".to_owned()))
    }

    async fn groups(&self, range: TimeRange, most: usize) -> Result<Vec<Group>, Failure> {
        self.count_groups(range, most).await
    }

    async fn histogram(&self, class: Class<'_>, counts: &mut Histogram) -> Result<(), Failure> {
        self.count_over_time(class, counts).await
    }

    async fn read(
        &self,
        class: Class<'_>,
        probability: f64,
        range: TimeRange,
        mut wanted: u64,
        keep: &mut Keep<'_>,
    ) -> Result<(), Failure> {
        let (query, size) =
            (query::draw(self.query(class, range), probability), wanted.min(PAGE_RECORDS));
        let body = json!({"query": query, "size": size, "sort": [self.by_time()]});
        let scroll = if wanted > size { &[("scroll", KEEP_SCROLL)][..] } else { &[] };
        let mut reply =
            self.checked(self.http.search(&[self.index, "_search"], scroll, &body).await?);
        loop {
            reply.hits.hits.truncate(wanted as usize);
            wanted -= reply.hits.hits.len() as u64;
            keep(self.page(&reply.hits.hits))?;
            let Some(id) = &reply.scroll else { return Ok(()) };
            if reply.hits.hits.is_empty() || wanted == 0 {
                // Left alone, the scroll ends by itself a minute later.
                let end = self.http.request(Method::DELETE, &["_search", "scroll"]);
                let _ = self.http.send(end.json(&json!({"scroll_id": id}))).await;
                return Ok(());
            }
            let next = json!({"scroll": KEEP_SCROLL, "scroll_id": id});
            reply = self.checked(self.http.search(&["_search", "scroll"], &[], &next).await?);
        }
    }

    /// A phrase cannot be tied to the ends of a line. But the longer a line, the lower its score.
    async fn longest(&self, class: Class<'_>, range: TimeRange) -> Result<Page, Failure> {
        let filter = self.query(Class { like: None, ..class }, range);
        let query = json!({"bool": {"filter": filter, "must": class.like.map(|it| self.like(it))}});
        let sort = json!([{"_score": "asc"}, self.by_time()]);
        let body = json!({"query": query, "size": LONGEST_LINES, "sort": sort});
        Ok(self.page(&self.search(&body).await?.hits.hits))
    }
}
