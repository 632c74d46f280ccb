//! Loki, through its query API.

mod counts;
mod logql;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::backend::Backend;
use super::fetch_result::FetchResult;
use super::http::{Connection, Failure, Http, setup};
use super::logs::{self, Class, Doubts, Group, Keep, Line, LogStore, Page, Pattern};
use super::matchers;
use super::seconds::WholeSeconds;
use super::series::{LabelsReply, Reply};
use cairn_core::text;
use cairn_core::time::TimeRange;
use cairn_telemetry::index::Histogram;
use logql::Streams;

/// Loki's default for `max_entries_limit_per_query`.
const PAGE_LINES: u64 = 5_000;
/// Half of the default gRPC message limit between Loki's components. A larger reply fails or hangs.
const PAGE_BYTES: u64 = 2 << 20;
/// The length of a line until a page has shown it.
const ASSUMED_LINE_BYTES: u64 = 2 << 10;
const SERVICE_LABELS: [&str; 6] =
    ["service_name", "service", "app", "container", "job", "namespace"];
/// No selector matches every stream. These labels come nearest: Loki 3 gives each stream the first,
/// and the usual agents set the others.
const WIDEST_LABELS: [&str; 3] = ["service_name", "job", "namespace"];
const NANOS: i128 = 1_000_000_000;

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Settings {
    /// Label matchers.
    selector: Option<String>,
    /// Only these services; all, if it is empty.
    services: Vec<String>,
    /// The label that names a service.
    service_label: Option<String>,
}

#[async_trait]
impl Backend for Settings {
    fn keys(&self) -> &'static [&'static str] {
        &["selector", "services", "service_label"]
    }

    async fn fetch(
        &self,
        connection: &Connection,
        range: TimeRange,
        result: &mut FetchResult,
    ) -> Result<(), Failure> {
        let loki = Loki::open(connection.open()?, self, range).await?;
        logs::fetch(&loki, connection, range, result).await
    }

    async fn check(&self, connection: &Connection, range: TimeRange) -> Result<String, Failure> {
        let loki = Loki::open(connection.open()?, self, range).await?;
        Ok(text::plural(loki.count(Class::default(), range).await?, "recent line"))
    }
}

struct Loki {
    http: Http,
    streams: Streams,
    doubts: Doubts,
    /// Shrinks to what the server allows.
    max_lines: AtomicU64,
    /// The mean in the last page.
    line_bytes: AtomicU64,
}

#[derive(Deserialize, Serialize)]
struct Stream {
    stream: BTreeMap<String, String>,
    /// Each is a time, a line and perhaps metadata.
    values: Vec<Vec<Value>>,
}

fn time(entry: &[Value]) -> i128 {
    entry.first().and_then(|time| time.as_str()?.parse().ok()).unwrap_or_default()
}

fn nanos(second: i64) -> i128 {
    i128::from(second) * NANOS
}

fn bounds(range: TimeRange) -> [(&'static str, String); 2] {
    [("start", range.start_second()), ("end", range.end_second())]
        .map(|(name, second)| (name, nanos(second).to_string()))
}

impl Loki {
    async fn open(http: Http, config: &Settings, range: TimeRange) -> Result<Self, Failure> {
        let labels = http
            .get::<LabelsReply>(&["loki", "api", "v1", "labels"], &bounds(range))
            .await?
            .names();
        let is_known = |name: &&str| labels.iter().any(|label| label == name);
        let usual = SERVICE_LABELS.into_iter().find(is_known);
        let any = labels.iter().map(String::as_str).find(|label| !label.starts_with("__"));
        let service_label = config.service_label.as_deref().or(usual).or(any);
        let service_label = service_label
            .ok_or_else(|| setup(format!("has no streams in {}; check `tenant`", range.label())))?
            .to_owned();
        let mut matchers =
            matchers::of(config.selector.as_deref(), &config.services, &service_label);
        if matchers.is_empty() {
            let widest = WIDEST_LABELS.into_iter().find(is_known).unwrap_or(&service_label);
            matchers.push(format!("{widest}=~\".+\""));
        }
        let (streams, doubts) = (Streams { matchers, service_label }, Doubts::default());
        let (max_lines, line_bytes) = (PAGE_LINES.into(), ASSUMED_LINE_BYTES.into());
        Ok(Self { http, streams, doubts, max_lines, line_bytes })
    }

    fn page_lines(&self) -> u64 {
        (PAGE_BYTES / self.line_bytes.load(Relaxed).max(1)).clamp(1, self.max_lines.load(Relaxed))
    }

    /// The first lines from `start` up to `end`, which does not belong, and how many it asked for.
    async fn lines(
        &self,
        query: &str,
        start: i128,
        end: i128,
        limit: u64,
    ) -> Result<(Vec<Stream>, u64), Failure> {
        loop {
            let limit = limit.min(self.page_lines());
            let parameters = [
                ("query", query.to_owned()),
                ("start", start.to_string()),
                ("end", end.to_string()),
                ("limit", limit.to_string()),
                ("direction", "forward".to_owned()),
            ];
            let path = ["loki", "api", "v1", "query_range"];
            match self.http.get::<Reply<Stream>>(&path, &parameters).await {
                Ok(Reply { data, .. }) => {
                    if let Some(mean) = mean_line_bytes(&data.result) {
                        self.line_bytes.store(mean, Relaxed);
                    }
                    return Ok((data.result, limit));
                }
                Err(failure) => {
                    let fewer = fewer_lines(&failure, limit).ok_or(failure)?;
                    self.max_lines.store(fewer, Relaxed);
                }
            }
        }
    }
}

/// Labels count too: with structured metadata, each line may come as a stream of its own.
fn mean_line_bytes(streams: &[Stream]) -> Option<u64> {
    let labels = streams.iter().flat_map(|stream| &stream.stream).map(|(k, v)| k.len() + v.len());
    let entries = streams.iter().flat_map(|stream| &stream.values);
    let texts = entries.clone().flatten().filter_map(Value::as_str).map(str::len);
    labels.chain(texts).sum::<usize>().checked_div(entries.count()).map(|mean| mean as u64)
}

/// The size of a page that may pass, where one of `limit` lines was too much.
fn fewer_lines(failure: &Failure, limit: u64) -> Option<u64> {
    let fewer = match failure {
        Failure::TooLarge => limit / 2,
        _ if failure.says("larger than") => limit / 2,
        Failure::Refused { said, .. } => allowed_lines(said)?,
        _ => return None,
    };
    (1..limit).contains(&fewer).then_some(fewer)
}

/// The 1000 in `max entries limit per query exceeded, limit > max_entries_limit (5000 > 1000)`.
fn allowed_lines(refusal: &str) -> Option<u64> {
    let (_, allowed) =
        refusal.rsplit_once("> ").filter(|_| refusal.contains("max entries limit"))?;
    allowed.split(')').next()?.parse().ok()
}

fn page(streams: Vec<Stream>) -> std::io::Result<Page> {
    let mut page = Page::default();
    for mut stream in streams.into_iter().filter(|stream| !stream.values.is_empty()) {
        stream.stream.remove(logql::DRAWN);
        page.file += &(serde_json::to_string(&stream)? + "\n");
        page.lines.extend(stream.values.iter().map(|entry| Line {
            second: (time(entry) / NANOS) as i64,
            text: entry.get(1).and_then(Value::as_str).unwrap_or_default().to_owned(),
        }));
    }
    Ok(page)
}

#[async_trait]
impl LogStore for Loki {
    fn doubts(&self) -> &Doubts {
        &self.doubts
    }

    fn has_room(&self, patterns: &[Pattern]) -> bool {
        logql::has_room(patterns)
    }

    async fn count(&self, class: Class<'_>, range: TimeRange) -> Result<u64, Failure> {
        let sums = self.sum_by(&[], class, range).await?;
        Ok(sums.first().map_or(0, |series| series.highest() as u64))
    }

    async fn groups(&self, range: TimeRange, most: usize) -> Result<Vec<Group>, Failure> {
        self.count_groups(range, most).await
    }

    async fn histogram(&self, class: Class<'_>, counts: &mut Histogram) -> Result<(), Failure> {
        self.count_over_time(class, counts).await
    }

    /// Loki has no cursor but time. The lines of a page's last instant may go on beyond it, so they
    /// are left for the next page. A short page is no proof of the end, as proxies cut pages too.
    async fn read(
        &self,
        class: Class<'_>,
        probability: f64,
        range: TimeRange,
        mut wanted: u64,
        keep: &mut Keep<'_>,
    ) -> Result<(), Failure> {
        let query = self.streams.query(class) + &logql::draw(probability);
        let (mut start, end) = (nanos(range.start_second()), nanos(range.end_second()));
        while wanted > 0 && start < end {
            let (mut streams, asked) = self.lines(&query, start, end, wanted).await?;
            let times =
                || streams.iter().flat_map(|stream| &stream.values).map(|entry| time(entry));
            let (Some(first), Some(last)) = (times().min(), times().max()) else { break };
            let count = times().count() as u64;
            let is_crowded = first == last && (asked..wanted).contains(&count);
            if first < start {
                return Err(Failure::Unexpected("lines from before the range".to_owned()));
            } else if is_crowded && asked < self.page_lines() {
                continue;
            } else if first == last || count >= wanted {
                if is_crowded {
                    let page = text::count(count);
                    self.doubts
                        .add(format!("more lines share one instant than the {page} of a page"));
                }
                start = last.saturating_add(1);
            } else {
                streams
                    .iter_mut()
                    .for_each(|stream| stream.values.retain(|entry| time(entry) < last));
                start = last;
            }
            let page = page(streams)?;
            wanted = wanted.saturating_sub(page.lines.len() as u64);
            keep(page)?;
        }
        Ok(())
    }
}
