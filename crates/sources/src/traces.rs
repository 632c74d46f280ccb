//! How a trace store is read. Neither Jaeger nor Tempo can page or count, so a search that comes
//! back full is asked again for each half of its time. Failed traces are fetched first.

use std::collections::VecDeque;

use foldhash::HashSet;

use super::fetch_result::FetchResult;
use super::http::Failure;
use super::seconds::WholeSeconds;
use cairn_core::text;
use cairn_core::time::TimeRange;

/// The default for `max_records`.
pub const MAX_SPANS: u64 = 100_000;
/// The traces that one search asks for.
const PAGE_TRACES: usize = 100;
/// For a single second, which cannot be halved.
const SECOND_TRACES: usize = 1_500;
/// The first round of searches reaches every part of the range, whatever the cap.
const FIRST_SLICES: i64 = 6;

#[derive(Debug, Clone, Copy)]
pub struct Search<'a> {
    /// None asks for all, where the store can do that.
    pub service: Option<&'a str>,
    pub failed_only: bool,
    pub range: TimeRange,
    pub limit: usize,
}

/// A trace that a search found, with as much of it as the search gave.
pub struct Found<T> {
    pub id: String,
    /// In seconds since the epoch.
    pub start: i64,
    pub body: T,
}

/// The second of one of OTLP's times.
pub fn second(nanos: &str) -> Option<i64> {
    Some(nanos.parse::<i64>().ok()? / 1_000_000_000)
}

pub trait TraceStore: Sync {
    type Body: Send;

    fn search(
        &self,
        search: Search<'_>,
        result: &mut FetchResult,
    ) -> impl Future<Output = Result<Vec<Found<Self::Body>>, Failure>> + Send;

    /// Keeps whole traces in order until the result has `goal` spans, and says how many it got through.
    fn keep(
        &self,
        traces: Vec<Found<Self::Body>>,
        goal: u64,
        result: &mut FetchResult,
    ) -> impl Future<Output = Result<usize, Failure>> + Send;
}

pub async fn fetch(
    store: &impl TraceStore,
    services: &[Option<&str>],
    range: TimeRange,
    cap: u64,
    result: &mut FetchResult,
) -> Result<(), Failure> {
    let mut seen = HashSet::default();
    for (failed_only, goal) in [(true, cap.div_ceil(2)), (false, cap)] {
        let mut queue = VecDeque::new();
        for range in range.slices(if failed_only { 1 } else { FIRST_SLICES }) {
            queue.extend(services.iter().map(|&service| Search {
                service,
                failed_only,
                range,
                limit: PAGE_TRACES,
            }));
        }
        let mut is_whole = true;
        while let Some(search) = queue.pop_front() {
            if result.records >= goal {
                is_whole = false;
                break;
            }
            let mut found = match store.search(search, result).await {
                // A server may be set to allow less than the larger limit.
                Err(Failure::Refused { .. }) if search.limit == SECOND_TRACES => {
                    is_whole = false;
                    continue;
                }
                found => found?,
            };
            let is_full = found.len() >= search.limit;
            // A trace belongs to the range in which it starts, so no two fetches both have it.
            found.retain(|trace| range.has_second(trace.start) && !seen.contains(&trace.id));
            // Leave room for the searches that wait.
            let share = result.records + (goal - result.records).div_ceil(queue.len() as u64 + 1);
            let ids: Vec<_> = found.iter().map(|trace| trace.id.clone()).collect();
            let kept = store.keep(found, share, result).await?;
            seen.extend(ids.iter().take(kept).cloned());
            match search {
                _ if is_full && search.range.length() > 1 => {
                    queue.extend(search.range.slices(2).map(|range| Search { range, ..search }));
                }
                _ if is_full && search.limit < SECOND_TRACES => {
                    queue.push_back(Search { limit: SECOND_TRACES, ..search })
                }
                _ if kept < ids.len() => queue.push_back(search),
                _ => is_whole &= !is_full,
            }
        }
        if !is_whole && !failed_only {
            let read = text::plural(seen.len() as u64, "trace");
            let reason = format!(
                "read {read} and there are more; failed ones came first, so error rates read too high"
            );
            result.partial(format!("a sample of {read}"), reason);
        }
    }
    Ok(())
}
