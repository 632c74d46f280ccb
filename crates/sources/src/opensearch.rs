//! OpenSearch and Elasticsearch, through the search API that they share.
//!
//! Pages come from a scroll: both have it, and it needs no tie-breaker for records of one instant.

use std::fmt::Write;

use reqwest::Method;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::config::SourceConfig;
use super::haul::Haul;
use super::http::{Failure, Http, items, setup};
use super::logs::{Class, ERROR_WORDS, LogStore, PROBE_LINES, Pattern};
use super::period::Period;
use super::prometheus::Series;

/// Half of the default `index.max_result_window`.
const PAGE_RECORDS: u64 = 5_000;
const KEEP_SCROLL: &str = "1m";
/// With a few hundred steps each, this stays below the default `search.max_buckets`.
const COUNTED_SERVICES: u64 = 100;

const TIME_FIELDS: [&str; 3] = ["@timestamp", "timestamp", "time"];
const MESSAGE_FIELDS: [&str; 4] = ["message", "log", "msg", "body"];
const LEVEL_FIELDS: [&str; 6] =
    ["level", "log.level", "severity", "severityText", "severity_text", "severity.text"];
const STATUS_FIELDS: [&str; 3] = ["status", "status_code", "http.response.status_code"];
const SERVICE_FIELDS: [&str; 7] = [
    "service.name",
    "service",
    "serviceName",
    "resource.service.name",
    "app",
    "kubernetes.labels.app",
    "kubernetes.container_name",
];

pub struct OpenSearch<'a> {
    http: &'a Http,
    config: &'a SourceConfig,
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
    pub async fn open(http: &'a Http, config: &'a SourceConfig) -> Result<Self, Failure> {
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

    fn query(&self, class: Class<'_>, period: Period) -> Value {
        let range =
            json!({"gte": period.from * 1000, "lt": period.to * 1000, "format": "epoch_millis"});
        let mut filter = vec![json!({"range": {&self.time_field: range}})];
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

    async fn scroll(&self, query: Value, limit: u64, haul: &mut Haul) -> Result<(), Failure> {
        let goal = haul.records + limit;
        let sort = json!([{&self.time_field: {"order": "asc", "unmapped_type": "date"}}]);
        let body = json!({"query": query, "size": limit.clamp(1, PAGE_RECORDS), "sort": sort});
        let path = [self.index, "_search"];
        let mut reply: Reply = self.http.search(&path, &[("scroll", KEEP_SCROLL)], &body).await?;
        loop {
            self.keep(&reply, goal - haul.records, haul)?;
            let Some(id) = &reply.scroll else { return Ok(()) };
            if reply.hits.hits.is_empty() || haul.records >= goal {
                // Left alone, the scroll ends by itself a minute later.
                let end = self.http.request(Method::DELETE, &["_search", "scroll"]);
                let _ = self.http.send(end.json(&json!({"scroll_id": id}))).await;
                return Ok(());
            }
            let next = json!({"scroll": KEEP_SCROLL, "scroll_id": id});
            reply = self.http.search(&["_search", "scroll"], &[], &next).await?;
        }
    }

    fn keep(&self, reply: &Reply, room: u64, haul: &mut Haul) -> Result<(), Failure> {
        if reply.timed_out || reply.shards["failed"].as_u64() > Some(0) {
            haul.gap("some shards failed or timed out, and their records are missing");
        }
        let mut lines = String::new();
        for hit in reply.hits.hits.iter().take(room as usize) {
            // A line break in JSON is only ever layout.
            let source = hit.source.get().replace(['\n', '\r'], " ");
            // The reader cannot know a time by a name of the user's own.
            let _ = match hit.sort.first().filter(|_| !TIME_FIELDS.contains(&&*self.time_field)) {
                Some(time) => writeln!(
                    lines,
                    "{{\"@timestamp\":{time},{}",
                    source.strip_prefix('{').unwrap_or("}")
                ),
                None => writeln!(lines, "{source}"),
            };
            haul.records += 1;
        }
        Ok(haul.write_lines("logs", &lines)?)
    }
}

fn errors() -> Value {
    // A keyword field matches only in the case in which it is written.
    let spellings = ERROR_WORDS.iter().flat_map(|word| {
        [(*word).to_owned(), word.to_uppercase(), word[..1].to_uppercase() + &word[1..]]
    });
    let any_of = |words: String, fields: &[&str]| json!({"simple_query_string": {"query": words, "fields": fields, "lenient": true}});
    json!({"bool": {"should": [
        any_of(spellings.collect::<Vec<_>>().join("|"), &LEVEL_FIELDS),
        any_of(ERROR_WORDS.join("|"), &MESSAGE_FIELDS),
        any_of("500|502|503|504".to_owned(), &STATUS_FIELDS),
    ]}})
}

/// Gives each match a score drawn evenly from 0 to 1, and keeps those above `floor`.
fn at_random(query: &Value, floor: f64) -> Value {
    json!({"function_score": {"query": query, "random_score": {}, "boost_mode": "replace", "min_score": floor}})
}

impl LogStore for OpenSearch<'_> {
    async fn count(&self, class: Class<'_>, period: Period) -> Result<u64, Failure> {
        let body = json!({"query": self.query(class, period), "size": 0, "track_total_hits": true});
        let total = self.search(&body).await?.hits.total;
        total["value"].as_u64().ok_or_else(|| Failure::Unexpected("no total".to_owned()))
    }

    async fn page(
        &self,
        class: Class<'_>,
        period: Period,
        limit: u64,
        haul: &mut Haul,
    ) -> Result<(), Failure> {
        self.scroll(self.query(class, period), limit, haul).await
    }

    async fn sample(
        &self,
        class: Class<'_>,
        period: Period,
        limit: u64,
        total: u64,
        haul: &mut Haul,
    ) -> Result<(), Failure> {
        // Aim three standard deviations low, or the limit would cut off the end of the period.
        let expected = (limit as f64 - 3.0 * (limit as f64).sqrt()).max(limit as f64 / 2.0);
        self.scroll(
            at_random(&self.query(class, period), 1.0 - expected / total as f64),
            limit,
            haul,
        )
        .await
    }

    async fn probe(&self, period: Period) -> Result<Vec<String>, Failure> {
        let query = at_random(&self.query(Class::Rare(&[]), period), 0.0);
        let body = json!({"query": query, "size": PROBE_LINES, "_source": [self.message_field]});
        let message = |hit: &Hit| {
            let source: Value = serde_json::from_str(hit.source.get()).ok()?;
            Some(source[self.message_field].as_str()?.to_owned())
        };
        Ok(self.search(&body).await?.hits.hits.iter().filter_map(message).collect())
    }

    async fn volumes(&self, period: Period, haul: &mut Haul) -> Result<(), Failure> {
        let step = period.step();
        let histogram = json!({"field": self.time_field, "fixed_interval": format!("{step}s"),
                               "offset": format!("{}s", period.from % step)});
        let by_service = match &self.service_field {
            Some(field) => json!({"field": field, "size": COUNTED_SERVICES, "missing": ""}),
            None => json!({"field": "_index"}),
        };
        let aggs = json!({"services": {"terms": by_service, "aggs": {"steps": {"date_histogram": histogram}}}});
        for (name, class) in [("log_lines", Class::All), ("log_errors", Class::Errors)] {
            let reply = self
                .search(&json!({"query": self.query(class, period), "size": 0, "aggs": aggs}))
                .await?;
            for service in buckets(&reply.aggregations["services"]) {
                let points = buckets(&service["steps"]).filter_map(|bucket| {
                    Some((bucket["key"].as_i64()? / 1000 + step, bucket["doc_count"].as_f64()?))
                });
                let service = service["key"].as_str().unwrap_or_default().to_owned();
                haul.write("counts", &Series::counts(name, service, period, step, points))?;
            }
        }
        Ok(())
    }
}

fn buckets(aggregation: &Value) -> impl Iterator<Item = &Value> {
    items(&aggregation["buckets"])
}
