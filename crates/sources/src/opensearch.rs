//! OpenSearch and Elasticsearch, through the search API that they share.
//!
//! Pages come from a scroll: both have it, and it needs no tie-breaker for records of one instant.

use std::fmt::Write;

use async_trait::async_trait;
use reqwest::Method;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::backend::Backend;
use super::fetch_result::FetchResult;
use super::http::{Connection, Failure, Http, items, setup};
use super::logs::{self, Class, LogStore, MAX_LINES, PROBE_LINES, Pattern};
use super::prometheus::Series;
use super::seconds::WholeSeconds;
use cairn_core::error_words::{ERROR_LEVELS, ERROR_WORDS};
use cairn_core::text;
use cairn_core::time::TimeRange;

/// Half of the default `index.max_result_window`.
const PAGE_RECORDS: u64 = 5_000;
const KEEP_SCROLL: &str = "1m";
/// With a few hundred steps each, this stays below the default `search.max_buckets`.
const COUNTED_SERVICES: u64 = 100;

const TIME_FIELDS: [&str; 3] = ["@timestamp", "timestamp", "time"];
/// `body.text` is first because Elasticsearch's OpenTelemetry mapping makes `message` an alias of
/// it, and an alias is not in `_source`.
const MESSAGE_FIELDS: [&str; 5] = ["body.text", "message", "log", "msg", "body"];
const LEVEL_FIELDS: [&str; 6] =
    ["level", "log.level", "severity", "severityText", "severity_text", "severity.text"];
const STATUS_FIELDS: [&str; 4] =
    ["status", "status_code", "http.response.status_code", "attributes.http.response.status_code"];
/// OpenTelemetry's `SeverityNumber` for ERROR.
const ERROR_SEVERITY: u8 = 17;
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
        logs::fetch(&store, range, connection.max_records(MAX_LINES), result).await
    }

    async fn check(&self, connection: &Connection, range: TimeRange) -> Result<String, Failure> {
        let store = OpenSearch::open(connection.open()?, self).await?;
        Ok(text::plural(store.count(Class::All, range).await?, "recent record"))
    }
}

struct OpenSearch<'a> {
    http: Http,
    config: &'a Settings,
    index: &'a str,
    time_field: String,
    message_field: &'static str,
    service_field: Option<String>,
}

#[derive(Deserialize)]
struct Reply {
    #[serde(rename = "_scroll_id")]
    scroll: Option<String>,
    #[serde(default)]
    timed_out: bool,
    #[serde(rename = "_shards", default)]
    shards: Value,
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
        let services: Vec<_> =
            services.iter().flat_map(|f| [(*f).to_owned(), format!("{f}.keyword")]).collect();
        let fields = [times.join(","), services.join(","), MESSAGE_FIELDS.join(",")].join(",");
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
        let service_field =
            services.into_iter().find(|field| has(field, &["keyword", "constant_keyword"]));
        if service_field.is_none() && !config.services.is_empty() {
            return Err(setup("`services` needs `service_label` to name a keyword field"));
        }
        let (time_field, message_field) =
            ((*time_field).to_owned(), message_field.unwrap_or("message"));
        Ok(Self { http, config, index, time_field, message_field, service_field })
    }

    fn query(&self, class: Class<'_>, range: TimeRange) -> Value {
        let bounds = json!({"gte": range.start_second() * 1000, "lt": range.end_second() * 1000, "format": "epoch_millis"});
        let mut filter = vec![json!({"range": {&self.time_field: bounds}})];
        filter.extend(
            self.config.selector.iter().map(|query| json!({"query_string": {"query": query}})),
        );
        if let Some(field) =
            self.service_field.as_ref().filter(|_| !self.config.services.is_empty())
        {
            filter.push(json!({"terms": {field: self.config.services}}));
        }
        let like = |pattern: &Pattern| json!({"match": {self.message_field: {"query": pattern.join(" "), "operator": "and"}}});
        let mut must_not = Vec::new();
        match class {
            Class::All => {}
            Class::Errors => filter.push(errors()),
            Class::Rare(common) => must_not.extend(common.iter().map(like).chain([errors()])),
            Class::Common(common) => {
                must_not.push(errors());
                filter.push(json!({"bool": {"should": Vec::from_iter(common.iter().map(like))}}));
            }
        }
        json!({"bool": {"filter": filter, "must_not": must_not}})
    }

    async fn search(&self, body: &Value) -> Result<Reply, Failure> {
        self.http.search(&[self.index, "_search"], &[], body).await
    }

    async fn scroll(
        &self,
        query: Value,
        limit: u64,
        result: &mut FetchResult,
    ) -> Result<(), Failure> {
        let goal = result.records + limit;
        let sort = json!([{&self.time_field: {"order": "asc", "unmapped_type": "date"}}]);
        let body = json!({"query": query, "size": limit.clamp(1, PAGE_RECORDS), "sort": sort});
        let path = [self.index, "_search"];
        let mut reply: Reply = self.http.search(&path, &[("scroll", KEEP_SCROLL)], &body).await?;
        loop {
            self.keep(&reply, goal - result.records, result)?;
            let Some(id) = &reply.scroll else { return Ok(()) };
            if reply.hits.hits.is_empty() || result.records >= goal {
                // Left alone, the scroll ends by itself a minute later.
                let end = self.http.request(Method::DELETE, &["_search", "scroll"]);
                let _ = self.http.send(end.json(&json!({"scroll_id": id}))).await;
                return Ok(());
            }
            let next = json!({"scroll": KEEP_SCROLL, "scroll_id": id});
            reply = self.http.search(&["_search", "scroll"], &[], &next).await?;
        }
    }

    fn keep(&self, reply: &Reply, room: u64, result: &mut FetchResult) -> Result<(), Failure> {
        if reply.timed_out || reply.shards["failed"].as_u64() > Some(0) {
            result.gap("some shards failed or timed out, and their records are missing");
        }
        let mut lines = String::new();
        for hit in reply.hits.hits.iter().take(room as usize) {
            // A raw line break in JSON can only be whitespace.
            let source = hit.source.get().replace(['\n', '\r'], " ");
            // The reader would not recognize a custom `time_field`.
            let _ = match hit.sort.first().filter(|_| !TIME_FIELDS.contains(&&*self.time_field)) {
                Some(time) => writeln!(
                    lines,
                    "{{\"@timestamp\":{time},{}",
                    source.strip_prefix('{').unwrap_or("}")
                ),
                None => writeln!(lines, "{source}"),
            };
            result.records += 1;
        }
        Ok(result.write_lines("logs", &lines)?)
    }
}

fn errors() -> Value {
    // A keyword field matches only in the case in which it is written.
    let spellings = ERROR_LEVELS.iter().flat_map(|word| {
        [(*word).to_owned(), word.to_uppercase(), word[..1].to_uppercase() + &word[1..]]
    });
    let any_of = |words: String, fields: &[&str]| json!({"simple_query_string": {"query": words, "fields": fields, "lenient": true}});
    json!({"bool": {"should": [
        any_of(spellings.collect::<Vec<_>>().join("|"), &LEVEL_FIELDS),
        any_of(ERROR_WORDS.join("|"), &MESSAGE_FIELDS),
        any_of("500|502|503|504".to_owned(), &STATUS_FIELDS),
        {"range": {"severity_number": {"gte": ERROR_SEVERITY}}},
    ]}})
}

/// Gives each match a score drawn evenly from 0 to 1, and keeps those above `floor`.
fn at_random(query: &Value, floor: f64) -> Value {
    json!({"function_score": {"query": query, "random_score": {}, "boost_mode": "replace", "min_score": floor}})
}

impl LogStore for OpenSearch<'_> {
    async fn count(&self, class: Class<'_>, range: TimeRange) -> Result<u64, Failure> {
        let body = json!({"query": self.query(class, range), "size": 0, "track_total_hits": true});
        let total = self.search(&body).await?.hits.total;
        total["value"].as_u64().ok_or_else(|| Failure::Unexpected("no total".to_owned()))
    }

    async fn page(
        &self,
        class: Class<'_>,
        probability: f64,
        range: TimeRange,
        limit: u64,
        result: &mut FetchResult,
    ) -> Result<(), Failure> {
        let query = self.query(class, range);
        let query = if probability < 1.0 { at_random(&query, 1.0 - probability) } else { query };
        self.scroll(query, limit, result).await
    }

    async fn probe(&self, range: TimeRange) -> Result<Vec<String>, Failure> {
        let query = at_random(&self.query(Class::Rare(&[]), range), 0.0);
        let body = json!({"query": query, "size": PROBE_LINES, "_source": [self.message_field]});
        let message = |hit: &Hit| {
            let source: Value = serde_json::from_str(hit.source.get()).ok()?;
            // A dotted name may be one key or a path.
            let nested = || source.pointer(&format!("/{}", self.message_field.replace('.', "/")));
            Some(source.get(self.message_field).or_else(nested)?.as_str()?.to_owned())
        };
        Ok(self.search(&body).await?.hits.hits.iter().filter_map(message).collect())
    }

    async fn volumes(&self, range: TimeRange, result: &mut FetchResult) -> Result<(), Failure> {
        let step = range.step();
        let histogram = json!({"field": self.time_field, "fixed_interval": format!("{step}s"),
                               "offset": format!("{}s", range.start_second() % step)});
        let by_service = match &self.service_field {
            Some(field) => json!({"field": field, "size": COUNTED_SERVICES, "missing": ""}),
            None => json!({"field": "_index"}),
        };
        let aggs = json!({"services": {"terms": by_service, "aggs": {"steps": {"date_histogram": histogram}}}});
        for (name, class) in [("log_lines", Class::All), ("log_errors", Class::Errors)] {
            let reply = self
                .search(&json!({"query": self.query(class, range), "size": 0, "aggs": aggs}))
                .await?;
            for service in buckets(&reply.aggregations["services"]) {
                let points = buckets(&service["steps"]).filter_map(|bucket| {
                    Some((bucket["key"].as_i64()? / 1000 + step, bucket["doc_count"].as_f64()?))
                });
                let service = service["key"].as_str().unwrap_or_default().to_owned();
                result.write("counts", &Series::counts(name, service, range, step, points))?;
            }
        }
        Ok(())
    }
}

fn buckets(aggregation: &Value) -> impl Iterator<Item = &Value> {
    items(&aggregation["buckets"])
}
