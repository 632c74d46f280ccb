//! How a trace store is read: every trace up to the cap, and past it a uniform sample.
//!
//! Neither Jaeger nor Tempo can page, count or draw at random, and a search that hits its limit
//! returns whichever traces the store prefers. So the range is cut into windows that a search can
//! list completely. They are visited in an order that is evenly spread wherever it stops, and of
//! the listed traces those with the lowest hash of the id are kept. Neither step looks at a trace's
//! outcome or duration, so shares and latencies are unbiased and one weight corrects all counts.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use foldhash::HashSet;
use foldhash::quality::FixedState;
use futures::{StreamExt, stream};
use serde_json::value::RawValue;

use super::fetch_result::FetchResult;
use super::http::{Connection, Failure};
use cairn_core::text;
use cairn_core::time::{Nanos, TimeRange};
use cairn_telemetry::index::Sampling;

/// The default for `max_records`.
pub const MAX_SPANS: u64 = 100_000;
/// The traces that one search asks for.
const PAGE_TRACES: usize = 100;
/// For a window that cannot be halved.
const LARGE_PAGE_TRACES: usize = 1_500;
const PARALLEL_REQUESTS: usize = 8;
/// The windows that are tried to learn whether their width suits the traffic.
const PROBED_WINDOWS: usize = 8;
/// Past the cap, more windows than this would load the store and hardly improve the sample.
const ENOUGH_WINDOWS: usize = 512;
/// A sample with fewer failed traces than this is given exemplars.
pub const EXEMPLARS: usize = 3;

/// When each phase ends, as shares of `timeout_seconds`, so that a slow store still gives a sample.
const LISTING_ENDS: f64 = 0.4;
const LOADING_ENDS: f64 = 0.8;
const FAILED_LISTING_ENDS: f64 = 0.85;
/// The time that a window has to finish after its phase has ended.
const GRACE: f64 = 0.1;

#[derive(Debug, Clone, Copy)]
pub struct Search<'a> {
    /// None asks for all, where the store can do that.
    pub service: Option<&'a str>,
    pub failed_only: bool,
    pub range: TimeRange,
    pub limit: usize,
}

/// The reply to a search.
#[derive(Default)]
pub struct Page {
    pub traces: Vec<Found>,
    pub gap: Option<&'static str>,
}

pub struct Found {
    pub id: String,
    /// The instant that assigns it to one window. A search of that window must find it.
    pub start: Nanos,
    /// Jaeger's searches return whole traces; Tempo's only name them.
    pub trace: Option<Trace>,
}

pub struct Trace {
    pub json: Box<RawValue>,
    pub spans: u64,
}

pub trait TraceStore: Sync {
    /// The shortest range that a search takes, in nanoseconds.
    const RESOLUTION: i64;

    fn search(&self, search: Search<'_>) -> impl Future<Output = Result<Page, Failure>> + Send;

    /// The whole trace, or the gap that says why this one cannot be had.
    fn load(
        &self,
        found: Found,
    ) -> impl Future<Output = Result<Result<Trace, &'static str>, Failure>> + Send;
}

/// Reads the traces of `services`, or with none those that a search without a service finds.
pub async fn fetch(
    store: &impl TraceStore,
    services: &[String],
    connection: &Connection,
    range: TimeRange,
    result: &mut FetchResult,
) -> Result<(), Failure> {
    let timeout = Duration::from_secs(connection.timeout_seconds().into());
    let cap = connection.max_records(MAX_SPANS);
    let started = Instant::now();
    let mut lister = Lister { store, services, range, failed_only: false, started, timeout };
    let listing = lister.list(cap, LISTING_ENDS).await?;
    let (total, is_counted) = (listing.total(), listing.is_counted());
    listing.gaps.iter().for_each(|gap| result.gap(gap));

    // In the order of their hashes, so that any prefix is a uniform sample too.
    let hashes: Vec<u64> = listing.kept.keys().copied().collect();
    let mut loads = stream::iter(listing.kept.into_values())
        .map(|found| store.load(found))
        .buffered(PARALLEL_REQUESTS);
    let mut read = 0;
    while result.records < cap
        && (read == 0 || !lister.is_past(LOADING_ENDS))
        && let Some(trace) = loads.next().await
    {
        match trace? {
            Ok(trace) => {
                result.write("traces", &trace.json)?;
                result.records += trace.spans.max(1);
            }
            Err(gap) => result.gap(gap),
        }
        read += 1;
        result.set_sampling("traces", Sampling::one_in(total / read as f64));
    }
    drop(loads);
    if is_counted && read as f64 == total {
        return Ok(());
    }

    let about = if is_counted { "" } else { "~" };
    let coverage = format!(
        "{} of {about}{}",
        text::count(read as u64),
        text::plural(total.round() as u64, "trace")
    );
    let reason = format!("read {coverage}, drawn evenly; counts marked ~ are estimates");
    result.partial(coverage, reason);
    lister.failed_only = true;
    if let Err(failure) = lister.keep_exemplars(&hashes[..read], result).await {
        result.gap(format!("the search for failed traces outside the sample failed: {failure}"));
    }
    Ok(())
}

/// The traces that searches have found.
#[derive(Default)]
struct Listing {
    /// The hash of each one's id.
    seen: HashSet<u64>,
    /// Those with the lowest hashes, by hash: as many as fill the cap.
    kept: BTreeMap<u64, Found>,
    kept_spans: u64,
    /// The lowest hash that was dropped for lack of room.
    cutoff: Option<u64>,
    /// The share of the range that was searched.
    searched: f64,
    /// Some window had more traces than could be listed.
    overflowed: bool,
    gaps: BTreeSet<String>,
}

impl Listing {
    fn add(&mut self, found: Found, cap: u64) {
        let spans = |found: &Found| found.trace.as_ref().map_or(1, |trace| trace.spans.max(1));
        let hash = FixedState::default().hash_one(&found.id);
        if !self.seen.insert(hash) || self.cutoff.is_some_and(|cutoff| hash > cutoff) {
            return;
        }
        self.kept_spans += spans(&found);
        self.kept.insert(hash, found);
        while let Some(last) = self.kept.last_entry()
            && self.kept_spans - spans(last.get()) >= cap
        {
            self.kept_spans -= spans(last.get());
            self.cutoff = Some(last.remove_entry().0);
        }
    }

    fn gap(&mut self, gap: Option<impl Into<String>>) {
        self.gaps.extend(gap.map(Into::into));
    }

    /// The number of traces in the whole range.
    fn total(&self) -> f64 {
        if self.seen.is_empty() { 0.0 } else { self.seen.len() as f64 / self.searched }
    }

    /// Whether the total is a count and not an estimate.
    fn is_counted(&self) -> bool {
        self.searched == 1.0 && !self.overflowed
    }
}

struct Lister<'a, S> {
    store: &'a S,
    services: &'a [String],
    range: TimeRange,
    failed_only: bool,
    started: Instant,
    timeout: Duration,
}

impl<S: TraceStore> Lister<'_, S> {
    fn is_past(&self, share: f64) -> bool {
        self.started.elapsed() >= self.timeout.mul_f64(share)
    }

    /// `service` is a position in `services`.
    async fn search(
        &self,
        service: usize,
        range: TimeRange,
        limit: usize,
    ) -> Result<Page, Failure> {
        let service = self.services.get(service).map(String::as_str);
        self.store.search(Search { service, failed_only: self.failed_only, range, limit }).await
    }

    async fn list(&self, cap: u64, ends: f64) -> Result<Listing, Failure> {
        // One search is enough for a service with little traffic.
        let (mut listing, mut quiet, mut busy) = (Listing::default(), Vec::new(), Vec::new());
        let mut pages = stream::iter(0..self.services.len().max(1))
            .map(|service| self.search(service, self.range, PAGE_TRACES))
            .buffered(PARALLEL_REQUESTS)
            .enumerate();
        while let Some((service, page)) = pages.next().await {
            let page = page?;
            listing.gap(page.gap);
            if page.traces.len() < PAGE_TRACES {
                quiet.extend(page.traces);
            } else {
                busy.push(service);
            }
        }

        let count = self.count_windows(&busy, ends / 2.0).await?;
        let (listing, busy) = (Mutex::new(listing), &busy[..]);
        let is_wanted = |&(visited, _): &(usize, TimeRange)| {
            let is_enough = visited >= ENOUGH_WINDOWS && lock(&listing).cutoff.is_some();
            visited == 0 || !(is_enough || self.is_past(ends))
        };
        let wanted = windows(self.range, count, S::RESOLUTION).enumerate().take_while(is_wanted);
        let mut visits = stream::iter(wanted)
            .map(|(_, window)| self.list_window(busy, window, &listing, cap, ends + GRACE))
            .buffered(PARALLEL_REQUESTS);
        let mut visited = Vec::new();
        while let Some(window) = visits.next().await {
            match window {
                Ok(window) => visited.push(window),
                Err(failure) if visited.is_empty() => return Err(failure),
                Err(failure) => {
                    lock(&listing).gap(Some(format!("a search failed: {failure}")));
                    break;
                }
            }
        }
        drop(visits);

        let mut listing = listing.into_inner().unwrap_or_else(PoisonError::into_inner);
        quiet.retain(|found| visited.iter().any(|window| window.contains(found.start)));
        quiet.into_iter().for_each(|found| listing.add(found, cap));
        listing.searched =
            visited.into_iter().map(nanos).sum::<i64>() as f64 / nanos(self.range) as f64;
        Ok(listing)
    }

    /// Doubles the number of windows until a typical one fits a page for every service. One full
    /// window is only a burst, which `list_window` splits.
    async fn count_windows(&self, busy: &[usize], ends: f64) -> Result<i64, Failure> {
        let (mut count, most) = (1, (nanos(self.range) / S::RESOLUTION).max(1));
        for &service in busy {
            count = count.max(2).min(most);
            while count < most && !self.is_past(ends) {
                let mut full = 0;
                for window in windows(self.range, count, S::RESOLUTION).take(PROBED_WINDOWS) {
                    let page = self.search(service, window, PAGE_TRACES).await?;
                    full += usize::from(page.traces.len() >= PAGE_TRACES);
                    if full == 2 {
                        break;
                    }
                }
                if full < 2 {
                    break;
                }
                count = (count * 2).min(most);
            }
        }
        Ok(count)
    }

    /// Lists every trace that starts in the window, halving each search that comes back full.
    async fn list_window(
        &self,
        services: &[usize],
        window: TimeRange,
        listing: &Mutex<Listing>,
        cap: u64,
        ends: f64,
    ) -> Result<TimeRange, Failure> {
        // A search for failures matches the failed span, which may start in a later window.
        let own = if self.failed_only { self.range } else { window };
        let mut searches: Vec<_> = services.iter().map(|&s| (s, window, PAGE_TRACES)).collect();
        while let Some((service, range, limit)) = searches.pop() {
            let (is_full, page) = match self.search(service, range, limit).await {
                // A server may be set to allow less than the large page.
                Err(Failure::Refused { .. }) if limit > PAGE_TRACES => (true, Page::default()),
                page => page.map(|page| (page.traces.len() >= limit, page))?,
            };
            let mut listing = lock(listing);
            listing.gap(page.gap);
            for found in page.traces.into_iter().filter(|found| own.contains(found.start)) {
                listing.add(found, cap);
            }
            if !is_full {
                continue;
            } else if limit > PAGE_TRACES || self.is_past(ends) {
                listing.overflowed = true;
                listing.gap(Some(
                    "a burst had more traces than could be listed, so its counts are low",
                ));
            } else if nanos(range) > S::RESOLUTION {
                searches
                    .extend(windows(range, 2, S::RESOLUTION).map(|half| (service, half, limit)));
            } else {
                searches.push((service, range, LARGE_PAGE_TRACES));
            }
        }
        Ok(window)
    }

    /// A sample can miss rare failures, so they are counted and a few are kept apart from it.
    async fn keep_exemplars(
        &self,
        sample: &[u64],
        result: &mut FetchResult,
    ) -> Result<(), Failure> {
        let failed = self.list(MAX_SPANS / 10, FAILED_LISTING_ENDS).await?;
        if sample.iter().filter(|hash| failed.seen.contains(*hash)).count() >= EXEMPLARS {
            return Ok(());
        }
        let (about, total) = (if failed.is_counted() { "" } else { "~" }, failed.total().round());
        let mut outside = failed.kept;
        outside.retain(|hash, _| sample.binary_search(hash).is_err());
        let mut ids = Vec::new();
        for found in outside.into_values().take(EXEMPLARS) {
            let id = format!("{:0>32}", found.id);
            if let Ok(trace) = self.store.load(found).await? {
                result.write_exemplar(&id, &trace.json)?;
                ids.push(id);
            }
        }
        if !ids.is_empty() {
            result.gap(format!(
                "{about}{} failed; trace opens these, which the sample lacks: {}",
                text::plural(total as u64, "trace"),
                ids.join(", ")
            ));
        }
        Ok(())
    }
}

fn lock(listing: &Mutex<Listing>) -> MutexGuard<'_, Listing> {
    listing.lock().unwrap_or_else(PoisonError::into_inner)
}

fn nanos(range: TimeRange) -> i64 {
    range.to.0 - range.from.0 + 1
}

/// Cuts a range into `count` windows, each a multiple of `unit` long. They come in strides of the
/// golden ratio, so that every prefix is evenly spread and falls in step with no periodic traffic.
fn windows(range: TimeRange, count: i64, unit: i64) -> impl Iterator<Item = TimeRange> + Send {
    fn gcd(a: i128, b: i128) -> i128 {
        if b == 0 { a } else { gcd(b, a % b) }
    }
    let (count, units) = (i128::from(count), i128::from(nanos(range) / unit));
    let golden = (count as f64 * 0.618_034).round() as i128;
    let stride = (golden..count).find(|&stride| gcd(stride, count) == 1).unwrap_or(1);
    let edge = move |index: i128| range.from.0 + (units * index / count) as i64 * unit;
    (0..count).map(move |nth| {
        let index = nth * stride % count;
        TimeRange { from: Nanos(edge(index)), to: Nanos(edge(index + 1) - 1) }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn windows_cover_a_range_once_and_each_prefix_is_spread() {
        let range = TimeRange { from: Nanos(0), to: Nanos(27_009) };
        for count in [1, 2, 64, 1024, 2701] {
            let mut all: Vec<_> = windows(range, count, 10).collect();
            if count >= 1024 {
                let early = all[..100].iter().filter(|window| window.from.0 < 2_700).count();
                assert!((8..=12).contains(&early), "{early} of 100 in the first tenth");
            }
            all.sort_by_key(|window| window.from);
            assert!(all.windows(2).all(|pair| pair[0].to.0 + 1 == pair[1].from.0));
            assert_eq!(all[0].join(all[all.len() - 1]), range);
        }
    }
}
