//! Tempo: a TraceQL search for the ids, then each trace by its id.

use async_trait::async_trait;
use reqwest::StatusCode;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::backend::Backend;
use super::fetch_result::FetchResult;
use super::http::{Connection, Failure, Http};
use super::matchers::quoted;
use super::seconds::WholeSeconds;
use super::traces::{self, Found, Page, Search, Trace, TraceStore};
use cairn_core::text;
use cairn_core::time::{Nanos, TimeRange};

/// Without a range, Tempo looks for an id in every block that it retains. Blocks go by the time of
/// arrival, so the range leaves room for long traces and late spans.
const LOOKUP_SECONDS: i64 = 3600;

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
        traces::fetch(&Tempo(connection.open()?), &self.services, connection, range, result).await
    }

    async fn check(&self, connection: &Connection, range: TimeRange) -> Result<String, Failure> {
        let search = Search { service: None, failed_only: false, range, limit: 20 };
        let found = Tempo(connection.open()?).search(search).await?.traces;
        Ok(text::plural(found.len() as u64, "recent trace"))
    }
}

struct Tempo(Http);

#[derive(Deserialize)]
struct Reply {
    #[serde(default)]
    traces: Vec<Summary>,
    /// Its presence tells this API from any other that answers with an object.
    #[serde(rename = "metrics")]
    _metrics: serde::de::IgnoredAny,
}

#[derive(Deserialize)]
struct Summary {
    #[serde(rename = "traceID")]
    id: String,
    #[serde(rename = "startTimeUnixNano")]
    start: Option<String>,
}

impl TraceStore for Tempo {
    const RESOLUTION: i64 = 1_000_000_000;

    async fn search(&self, search: Search<'_>) -> Result<Page, Failure> {
        let service =
            search.service.map(|name| format!("resource.service.name = {}", quoted(name)));
        let failed = search.failed_only.then(|| "status = error".to_owned());
        let conditions: Vec<_> = service.into_iter().chain(failed).collect();
        let parameters = [
            ("q", format!("{{{}}}", conditions.join(" && "))),
            ("start", search.range.start_second().to_string()),
            ("end", search.range.end_second().to_string()),
            ("limit", search.limit.to_string()),
        ];
        let reply: Reply = match self.0.get(&["api", "search"], &parameters).await {
            // Tempo moves the end back from the present, by 30 s unless it is set otherwise.
            Err(failure) if failure.says("start must be before end") => {
                let gap = Some("the newest traces cannot be searched yet (its query_end_cutoff)");
                return Ok(Page { traces: Vec::new(), gap });
            }
            reply => reply?,
        };
        let found = reply.traces.into_iter().map(|Summary { id, start }| {
            let start = start.and_then(|nanos| nanos.parse().ok()).map_or(search.range.from, Nanos);
            Found { id, start, trace: None }
        });
        Ok(Page { traces: found.collect(), gap: None })
    }

    async fn load(&self, found: Found) -> Result<Result<Trace, &'static str>, Failure> {
        let start = found.start.0 / Self::RESOLUTION;
        let range = [
            ("start", (start - LOOKUP_SECONDS).max(1).to_string()),
            ("end", (start + LOOKUP_SECONDS).to_string()),
        ];
        match self.0.get::<Box<RawValue>>(&["api", "traces", &found.id], &range).await {
            Ok(json) => {
                let spans = json.get().matches("\"startTimeUnixNano\"").count() as u64;
                Ok(Ok(Trace { json, spans }))
            }
            Err(failure) if failure.status() == Some(StatusCode::NOT_FOUND) => {
                Ok(Err("some traces that a search found could not be fetched"))
            }
            Err(failure) if failure.status() == Some(StatusCode::UNPROCESSABLE_ENTITY) => {
                Ok(Err("some traces are larger than its max_bytes_per_trace"))
            }
            Err(Failure::TooLarge) => Ok(Err("a trace is larger than 64 MiB")),
            Err(failure) => Err(failure),
        }
    }
}
