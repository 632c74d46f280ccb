//! Jaeger, through the JSON APIs of its query service.
//!
//! The older `/api` is tried first, because only recent versions can search for failed traces
//! through `/api/v3`. From 2.21 on, `/api/v3` is the only one.

use std::collections::BTreeMap;

use async_trait::async_trait;
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::backend::Backend;
use super::fetch_result::FetchResult;
use super::http::{Connection, Failure, Http, items};
use super::traces::{self, Found, Page, Search, Trace, TraceStore};
use cairn_core::text;
use cairn_core::time::{Nanos, TimeRange};

const NANOS_PER_MICRO: i64 = 1_000;

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Settings {
    /// Only these services; all, if it is empty.
    services: Vec<String>,
}

#[async_trait]
impl Backend for Settings {
    fn keys(&self) -> &'static [&'static str] {
        &["services"]
    }

    async fn fetch(
        &self,
        connection: &Connection,
        range: TimeRange,
        result: &mut FetchResult,
    ) -> Result<(), Failure> {
        let mut jaeger = Jaeger::open(connection.open()?).await?;
        // Jaeger traces these very searches.
        jaeger
            .services
            .retain(|name| !matches!(&**name, "jaeger" | "jaeger-query" | "jaeger-all-in-one"));
        if !self.services.is_empty() {
            jaeger.services.clone_from(&self.services);
        }
        // Jaeger refuses a search that names no service.
        if jaeger.services.is_empty() {
            return Ok(());
        }
        traces::fetch(&jaeger, &jaeger.services, connection, range, result).await
    }

    async fn check(&self, connection: &Connection, _: TimeRange) -> Result<String, Failure> {
        let services = Jaeger::open(connection.open()?).await?.services;
        Ok(text::plural(services.len() as u64, "service"))
    }
}

struct Jaeger {
    http: Http,
    api: Api,
    services: Vec<String>,
}

enum Api {
    V1,
    V3,
}

#[derive(Deserialize)]
struct Reply<T> {
    data: Option<Vec<T>>,
    /// Its presence tells this API from any other that answers with an object.
    #[serde(rename = "total")]
    _total: u64,
    errors: Option<Vec<serde::de::IgnoredAny>>,
}

#[derive(Deserialize)]
struct TraceV1 {
    #[serde(rename = "traceID")]
    id: String,
    spans: Vec<Span>,
    #[serde(default)]
    processes: Value,
}

#[derive(Deserialize)]
struct Span {
    #[serde(rename = "startTime")]
    start: i64,
    #[serde(rename = "processID", default)]
    process: String,
}

#[derive(Deserialize)]
struct Services {
    #[serde(default)]
    services: Vec<String>,
}

/// A part of the reply to a search in `/api/v3`: OTLP, with the spans of all traces side by side.
#[derive(Deserialize)]
struct Part {
    result: Value,
}

impl Jaeger {
    async fn open(http: Http) -> Result<Self, Failure> {
        let (api, services) = match http.get::<Reply<String>>(&["api", "services"], &[]).await {
            Err(failure) if failure.status() == Some(StatusCode::NOT_FOUND) => {
                (Api::V3, http.get::<Services>(&["api", "v3", "services"], &[]).await?.services)
            }
            reply => (Api::V1, reply?.data.unwrap_or_default()),
        };
        Ok(Self { http, api, services })
    }

    /// The start of the first span of a searched service. A search matches only that service's
    /// spans, so it may not find a trace in the window of its root.
    fn first_start<'a>(&self, spans: impl Iterator<Item = (Option<&'a str>, i64)>) -> Nanos {
        let is_searched = |name: &str| self.services.iter().any(|service| service == name);
        let first = spans.map(|(service, start)| (!service.is_some_and(is_searched), start)).min();
        Nanos(first.map_or(0, |(_, start)| start))
    }

    async fn search_v1(&self, search: Search<'_>) -> Result<Page, Failure> {
        let mut parameters = vec![
            ("service", search.service.unwrap_or_default().to_owned()),
            ("start", (search.range.from.0 / NANOS_PER_MICRO).to_string()),
            ("end", (search.range.to.0 / NANOS_PER_MICRO).to_string()),
            ("limit", search.limit.to_string()),
        ];
        parameters.extend(search.failed_only.then(|| ("tag", "error:true".to_owned())));
        let reply: Reply<Box<RawValue>> = self.http.get(&["api", "traces"], &parameters).await?;
        let has_errors = reply.errors.is_some_and(|errors| !errors.is_empty());
        let found = |json: Box<RawValue>| {
            let TraceV1 { id, spans, processes } =
                serde_json::from_str(json.get()).map_err(unexpected)?;
            let start = self.first_start(spans.iter().map(|span| {
                let service = processes[&span.process]["serviceName"].as_str();
                (service, span.start.saturating_mul(NANOS_PER_MICRO))
            }));
            Ok(Found { id, start, trace: Some(Trace { json, spans: spans.len() as u64 }) })
        };
        let traces = reply.data.into_iter().flatten().map(found).collect::<Result<_, Failure>>()?;
        Ok(Page { traces, gap: has_errors.then_some("Jaeger could not load some traces") })
    }

    async fn search_v3(&self, search: Search<'_>) -> Result<Page, Failure> {
        let mut parameters = vec![
            ("query.serviceName", search.service.unwrap_or_default().to_owned()),
            ("query.startTimeMin", search.range.from.to_string()),
            ("query.startTimeMax", search.range.to.to_string()),
            ("query.searchDepth", search.limit.to_string()),
        ];
        let failed = ("query.attributes", json!({"error": "true"}).to_string());
        parameters.extend(search.failed_only.then_some(failed));
        let request = self.http.request(Method::GET, &["api", "v3", "traces"]).query(&parameters);
        let body = match self.http.send(request).await {
            // This is how it says that it found none.
            Err(failure) if failure.status() == Some(StatusCode::NOT_FOUND) => Vec::new(),
            body => body?,
        };
        let parts = serde_json::Deserializer::from_slice(&body).into_iter();
        let parts = parts.collect::<Result<Vec<Part>, _>>().map_err(unexpected)?;
        Ok(Page { traces: self.by_trace(&parts)?, gap: None })
    }

    /// Gives each trace its own spans, each under a copy of its resource.
    fn by_trace(&self, parts: &[Part]) -> Result<Vec<Found>, Failure> {
        let mut traces = BTreeMap::<&str, Vec<(&Value, &Value)>>::new();
        for batch in parts.iter().flat_map(|part| items(&part.result["resourceSpans"])) {
            for span in items(&batch["scopeSpans"]).flat_map(|scope| items(&scope["spans"])) {
                let id = span["traceId"].as_str().unwrap_or_default();
                traces.entry(id).or_default().push((&batch["resource"], span));
            }
        }
        let found = |(id, spans): (&str, Vec<(&Value, &Value)>)| {
            let start = self.first_start(spans.iter().filter_map(|&(resource, span)| {
                Some((service_name(resource), span["startTimeUnixNano"].as_str()?.parse().ok()?))
            }));
            let batches = spans.chunk_by(|a, b| a.0 == b.0).map(|run| {
                let spans: Vec<_> = run.iter().map(|(_, span)| span).collect();
                json!({"resource": run[0].0, "scopeSpans": [{"spans": spans}]})
            });
            let json = to_raw_value(&json!({"resourceSpans": batches.collect::<Value>()}));
            let trace = Trace { json: json.map_err(unexpected)?, spans: spans.len() as u64 };
            Ok(Found { id: id.to_owned(), start, trace: Some(trace) })
        };
        traces.into_iter().map(found).collect()
    }
}

fn service_name(resource: &Value) -> Option<&str> {
    let name = items(&resource["attributes"]).find(|attribute| attribute["key"] == "service.name");
    name?["value"]["stringValue"].as_str()
}

fn unexpected(error: serde_json::Error) -> Failure {
    Failure::Unexpected(error.to_string())
}

impl TraceStore for Jaeger {
    /// Its Elasticsearch storage compares milliseconds.
    const RESOLUTION: i64 = 1_000_000;

    async fn search(&self, search: Search<'_>) -> Result<Page, Failure> {
        match self.api {
            Api::V1 => self.search_v1(search).await,
            Api::V3 => self.search_v3(search).await,
        }
    }

    async fn load(&self, found: Found) -> Result<Result<Trace, &'static str>, Failure> {
        Ok(found.trace.ok_or("Jaeger could not load some traces"))
    }
}
