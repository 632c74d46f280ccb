//! Jaeger, through the JSON APIs of its query service.
//!
//! The API that its own pages used is tried first, since only recent versions can search for failed
//! traces through the other one, `/api/v3`. From 2.21 on, that is the only one.

use std::collections::BTreeMap;

use async_trait::async_trait;
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::backend::Backend;
use super::fetch_result::FetchResult;
use super::http::{Connection, Failure, Http, items};
use super::seconds::WholeSeconds;
use super::traces::{self, Found, MAX_SPANS, Search, TraceStore};
use cairn_core::text;
use cairn_core::time::TimeRange;

const MICROS: i64 = 1_000_000;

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
        let jaeger = Jaeger::open(connection.open()?).await?;
        let mut services = self.services.clone();
        if services.is_empty() {
            services.clone_from(&jaeger.services);
            // Jaeger traces these very searches.
            services
                .retain(|name| !matches!(&**name, "jaeger" | "jaeger-query" | "jaeger-all-in-one"));
        }
        let services: Vec<_> = services.iter().map(|name| Some(&**name)).collect();
        traces::fetch(&jaeger, &services, range, connection.max_records(MAX_SPANS), result).await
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

/// A trace, and the number of its spans.
type Body = (Box<RawValue>, u64);

#[derive(Deserialize)]
struct Reply<T> {
    data: Option<Vec<T>>,
    /// Its presence tells this API from any other that answers with an object.
    #[serde(rename = "total")]
    _total: u64,
    errors: Option<Vec<serde::de::IgnoredAny>>,
}

#[derive(Deserialize)]
struct Trace {
    #[serde(rename = "traceID")]
    id: String,
    spans: Vec<Span>,
}

#[derive(Deserialize)]
struct Span {
    #[serde(rename = "startTime")]
    start: i64,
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

    async fn search_v1(
        &self,
        search: Search<'_>,
        result: &mut FetchResult,
    ) -> Result<Vec<Found<Body>>, Failure> {
        let mut parameters = vec![
            ("service", search.service.unwrap_or_default().to_owned()),
            ("start", (search.range.start_second() * MICROS).to_string()),
            ("end", (search.range.end_second() * MICROS - 1).to_string()),
            ("limit", search.limit.to_string()),
        ];
        parameters.extend(search.failed_only.then(|| ("tag", "error:true".to_owned())));
        let reply: Reply<Box<RawValue>> = self.http.get(&["api", "traces"], &parameters).await?;
        if reply.errors.is_some_and(|errors| !errors.is_empty()) {
            result.gap("Jaeger could not load some traces");
        }
        let found = |raw: Box<RawValue>| {
            let Trace { id, spans } = serde_json::from_str(raw.get()).map_err(unexpected)?;
            let start = spans.iter().map(|span| span.start / MICROS).min().unwrap_or_default();
            Ok(Found { id, start, body: (raw, spans.len() as u64) })
        };
        reply.data.into_iter().flatten().map(found).collect()
    }

    async fn search_v3(&self, search: Search<'_>) -> Result<Vec<Found<Body>>, Failure> {
        let mut parameters = vec![
            ("query.serviceName", search.service.unwrap_or_default().to_owned()),
            ("query.startTimeMin", search.range.start().to_string()),
            ("query.startTimeMax", search.range.end().to_string()),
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
        by_trace(&parts.collect::<Result<Vec<Part>, _>>().map_err(unexpected)?)
    }
}

fn unexpected(error: serde_json::Error) -> Failure {
    Failure::Unexpected(error.to_string())
}

/// Gives each trace its own spans, each under a copy of its resource.
fn by_trace(parts: &[Part]) -> Result<Vec<Found<Body>>, Failure> {
    let mut traces = BTreeMap::<&str, Vec<(&Value, &Value)>>::new();
    for batch in parts.iter().flat_map(|part| items(&part.result["resourceSpans"])) {
        for span in items(&batch["scopeSpans"]).flat_map(|scope| items(&scope["spans"])) {
            let id = span["traceId"].as_str().unwrap_or_default();
            traces.entry(id).or_default().push((&batch["resource"], span));
        }
    }
    let found = |(id, spans): (&str, Vec<(&Value, &Value)>)| {
        let start = |(_, span): &(_, &Value)| traces::second(span["startTimeUnixNano"].as_str()?);
        let batches = spans.chunk_by(|a, b| a.0 == b.0).map(|run| {
            let spans: Vec<_> = run.iter().map(|(_, span)| span).collect();
            json!({"resource": run[0].0, "scopeSpans": [{"spans": spans}]})
        });
        let raw = to_raw_value(&json!({"resourceSpans": batches.collect::<Value>()}));
        Ok(Found {
            id: id.to_owned(),
            start: spans.iter().filter_map(start).min().unwrap_or_default(),
            body: (raw.map_err(unexpected)?, spans.len() as u64),
        })
    };
    traces.into_iter().map(found).collect()
}

impl TraceStore for Jaeger {
    type Body = Body;

    async fn search(
        &self,
        search: Search<'_>,
        result: &mut FetchResult,
    ) -> Result<Vec<Found<Body>>, Failure> {
        match self.api {
            Api::V1 => self.search_v1(search, result).await,
            Api::V3 => self.search_v3(search).await,
        }
    }

    async fn keep(
        &self,
        traces: Vec<Found<Body>>,
        goal: u64,
        result: &mut FetchResult,
    ) -> Result<usize, Failure> {
        let mut kept = 0;
        while result.records < goal
            && let Some(Found { body: (raw, spans), .. }) = traces.get(kept)
        {
            result.write("traces", raw)?;
            result.records += spans.max(&1);
            kept += 1;
        }
        Ok(kept)
    }
}
