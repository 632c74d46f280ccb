//! Tempo: a TraceQL search for the ids, then each trace by its id.

use futures::{StreamExt, stream};
use reqwest::StatusCode;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::config::SourceConfig;
use super::haul::Haul;
use super::http::{Failure, Http};
use super::matchers::quoted;
use super::period::Period;
use super::traces::{self, Found, Search, TraceStore};

const PARALLEL_TRACES: usize = 8;
/// Without a range, Tempo looks for an id in every block that it retains. Blocks go by the time of
/// arrival, so the range leaves room for long traces and late spans.
const LOOKUP_SECONDS: i64 = 3600;

pub struct Tempo<'a>(pub &'a Http);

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

impl Tempo<'_> {
    pub async fn fetch(
        &self,
        config: &SourceConfig,
        period: Period,
        haul: &mut Haul,
    ) -> Result<(), Failure> {
        let named: Vec<_> = config.services.iter().map(|name| Some(&**name)).collect();
        traces::fetch(
            self,
            if named.is_empty() { &[None] } else { &named },
            period,
            config.cap(),
            haul,
        )
        .await
    }

    pub async fn find(&self, search: Search<'_>) -> Result<Vec<Found<()>>, Failure> {
        let service =
            search.service.map(|name| format!("resource.service.name = {}", quoted(name)));
        let failed = search.failed_only.then(|| "status = error".to_owned());
        let conditions: Vec<_> = service.into_iter().chain(failed).collect();
        let parameters = [
            ("q", format!("{{{}}}", conditions.join(" && "))),
            ("start", search.period.from.to_string()),
            ("end", search.period.to.to_string()),
            ("limit", search.limit.to_string()),
        ];
        let reply: Reply = self.0.get(&["api", "search"], &parameters).await?;
        let found = reply.traces.into_iter().map(|Summary { id, start }| {
            let start = start.as_deref().and_then(traces::second).unwrap_or(search.period.from);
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

impl TraceStore for Tempo<'_> {
    type Body = ();

    async fn search(&self, search: Search<'_>, haul: &mut Haul) -> Result<Vec<Found<()>>, Failure> {
        match self.find(search).await {
            // Tempo moves the end back from the present, by 30 s unless it is set otherwise.
            Err(failure) if failure.says("start must be before end") => {
                haul.gap("the newest traces cannot be searched yet (its query_end_cutoff)");
                Ok(Vec::new())
            }
            found => found,
        }
    }

    async fn keep(
        &self,
        traces: Vec<Found<()>>,
        goal: u64,
        haul: &mut Haul,
    ) -> Result<usize, Failure> {
        let mut replies =
            stream::iter(traces).map(|found| self.trace(found)).buffered(PARALLEL_TRACES);
        let mut kept = 0;
        while haul.records < goal
            && let Some(reply) = replies.next().await
        {
            match reply {
                Ok(trace) => {
                    haul.write("traces", &trace)?;
                    haul.records += trace.get().matches("\"startTimeUnixNano\"").count() as u64;
                }
                Err(failure) if failure.status() == Some(StatusCode::NOT_FOUND) => {
                    haul.gap("some traces that a search found could not be fetched");
                }
                Err(failure) if failure.status() == Some(StatusCode::UNPROCESSABLE_ENTITY) => {
                    haul.gap("some traces are larger than its max_bytes_per_trace");
                }
                Err(Failure::TooLarge) => haul.gap("a trace is larger than 64 MiB"),
                Err(failure) => return Err(failure),
            }
            kept += 1;
        }
        Ok(kept)
    }
}
