//! Tempo: a TraceQL search for the ids, then each trace by its id.

use async_trait::async_trait;
use futures::{StreamExt, stream};
use reqwest::StatusCode;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::backend::Backend;
use super::fetch_result::FetchResult;
use super::http::{Connection, Failure, Http};
use super::matchers::quoted;
use super::seconds::WholeSeconds;
use super::traces::{self, Found, MAX_SPANS, Search, TraceStore};
use cairn_core::text;
use cairn_core::time::TimeRange;

const PARALLEL_TRACES: usize = 8;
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
        let named: Vec<_> = self.services.iter().map(|name| Some(&**name)).collect();
        let services = if named.is_empty() { &[None][..] } else { &named };
        let cap = connection.max_records(MAX_SPANS);
        traces::fetch(&Tempo(connection.open()?), services, range, cap, result).await
    }

    async fn check(&self, connection: &Connection, range: TimeRange) -> Result<String, Failure> {
        let search = Search { service: None, failed_only: false, range, limit: 20 };
        let found = Tempo(connection.open()?).find(search).await?;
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

impl Tempo {
    async fn find(&self, search: Search<'_>) -> Result<Vec<Found<()>>, Failure> {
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
        let reply: Reply = self.0.get(&["api", "search"], &parameters).await?;
        let found = reply.traces.into_iter().map(|Summary { id, start }| {
            let start =
                start.as_deref().and_then(traces::second).unwrap_or(search.range.start_second());
            Found { id, start, body: () }
        });
        Ok(found.collect())
    }

    async fn trace(&self, Found { id, start, .. }: Found<()>) -> Result<Box<RawValue>, Failure> {
        let range = [
            ("start", (start - LOOKUP_SECONDS).max(1).to_string()),
            ("end", (start + LOOKUP_SECONDS).to_string()),
        ];
        self.0.get(&["api", "traces", &id], &range).await
    }
}

impl TraceStore for Tempo {
    type Body = ();

    async fn search(
        &self,
        search: Search<'_>,
        result: &mut FetchResult,
    ) -> Result<Vec<Found<()>>, Failure> {
        match self.find(search).await {
            // Tempo moves the end back from the present, by 30 s unless it is set otherwise.
            Err(failure) if failure.says("start must be before end") => {
                result.gap("the newest traces cannot be searched yet (its query_end_cutoff)");
                Ok(Vec::new())
            }
            found => found,
        }
    }

    async fn keep(
        &self,
        traces: Vec<Found<()>>,
        goal: u64,
        result: &mut FetchResult,
    ) -> Result<usize, Failure> {
        let mut replies =
            stream::iter(traces).map(|found| self.trace(found)).buffered(PARALLEL_TRACES);
        let mut kept = 0;
        while result.records < goal
            && let Some(reply) = replies.next().await
        {
            match reply {
                Ok(trace) => {
                    result.write("traces", &trace)?;
                    result.records += trace.get().matches("\"startTimeUnixNano\"").count() as u64;
                }
                Err(failure) if failure.status() == Some(StatusCode::NOT_FOUND) => {
                    result.gap("some traces that a search found could not be fetched");
                }
                Err(failure) if failure.status() == Some(StatusCode::UNPROCESSABLE_ENTITY) => {
                    result.gap("some traces are larger than its max_bytes_per_trace");
                }
                Err(Failure::TooLarge) => result.gap("a trace is larger than 64 MiB"),
                Err(failure) => return Err(failure),
            }
            kept += 1;
        }
        Ok(kept)
    }
}
