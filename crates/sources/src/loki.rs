//! Loki, through its query API.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::form_urlencoded::byte_serialize;

use super::backend::Backend;
use super::fetch_result::FetchResult;
use super::http::{Connection, Failure, Http, setup};
use super::logs::{self, Class, LogStore, MAX_LINES, PROBE_LINES, Pattern};
use super::matchers::{self, quoted};
use super::prometheus::{LabelsReply, Reply, Series};
use super::seconds::WholeSeconds;
use cairn_core::error_words::{ERROR_LEVELS, ERROR_WORDS};
use cairn_core::text;
use cairn_core::time::TimeRange;

/// Loki's default for `max_entries_limit_per_query`.
const PAGE_LINES: u64 = 5_000;
/// Half of the default gRPC message limit between Loki's components. A larger reply fails or hangs.
const PAGE_BYTES: u64 = 2 << 20;
/// The length of a line until a page has shown it.
const ASSUMED_LINE_BYTES: u64 = 2 << 10;
/// The URL-encoded size of the patterns in one query. Loki 2 parses no more than 5,120 bytes, and
/// the nginx in front of Loki takes no URL above 8 KiB.
const MAX_FILTER_BYTES: usize = 3_800;
const PROBE_SLICES: i64 = 10;
const SERVICE_LABELS: [&str; 6] =
    ["service_name", "service", "app", "container", "job", "namespace"];
/// No selector matches every stream. These labels come nearest: Loki 3 gives each stream the first,
/// and the usual agents set the others.
const WIDEST_LABELS: [&str; 3] = ["service_name", "job", "namespace"];
/// Labels or structured metadata: set by agents, by Loki 3 itself, and by its OTLP endpoint.
const LEVEL_LABELS: [&str; 3] = ["level", "detected_level", "severity_text"];
/// The label that a sampling query adds to each line.
const DRAWN: &str = "cairn_drawn";
/// A prime whose square fits the 64-bit integers of LogQL's templates.
const HASH_MODULUS: u64 = 1_000_000_007;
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
        logs::fetch(&loki, range, connection.max_records(MAX_LINES), result).await
    }

    async fn check(&self, connection: &Connection, range: TimeRange) -> Result<String, Failure> {
        let loki = Loki::open(connection.open()?, self, range).await?;
        Ok(text::plural(loki.count(Class::All, range).await?, "recent line"))
    }
}

struct Loki {
    http: Http,
    selector: String,
    service_label: String,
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

impl Loki {
    async fn open(http: Http, config: &Settings, range: TimeRange) -> Result<Self, Failure> {
        let bounds = [
            ("start", nanos(range.start_second()).to_string()),
            ("end", nanos(range.end_second()).to_string()),
        ];
        let labels =
            http.get::<LabelsReply>(&["loki", "api", "v1", "labels"], &bounds).await?.names();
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
        let selector = format!("{{{}}}", matchers.join(", "));
        let (max_lines, line_bytes) = (PAGE_LINES.into(), ASSUMED_LINE_BYTES.into());
        Ok(Self { http, selector, service_label, max_lines, line_bytes })
    }

    /// Queries that between them match each line of the class once. Errors take two, because LogQL
    /// has no `or` between a line filter and a label filter.
    fn queries(&self, class: Class<'_>) -> Vec<String> {
        let words = quoted(&format!("(?i){}", ERROR_WORDS.join("|")));
        // OpenTelemetry has ERROR2 to ERROR4, and the same for FATAL.
        let levels = quoted(&format!("(?i)^(?:{})[2-4]?$", ERROR_LEVELS.join("|")));
        let level = |operator, joint| {
            LEVEL_LABELS.map(|label| format!("{label}{operator}{levels}")).join(joint)
        };
        let selector = &self.selector;
        let no_error = |filter: String| {
            vec![format!("{selector} !~ {words}{filter} | {}", level("!~", " | "))]
        };
        match class {
            Class::All => vec![selector.clone()],
            Class::Errors => vec![
                format!("{selector} |~ {words}"),
                format!("{selector} !~ {words} | {}", level("=~", " or ")),
            ],
            Class::Rare([]) => no_error(String::new()),
            Class::Rare(common) => no_error(format!(" !~ {}", any_of(common))),
            Class::Common(common) => no_error(format!(" |~ {}", any_of(common))),
        }
    }

    /// Loki has no cursor but time. The lines of a page's last instant may go on beyond it, so they
    /// are left for the next page. A short page is no proof of the end, as proxies cut pages too.
    async fn read(
        &self,
        query: &str,
        range: TimeRange,
        goal: u64,
        result: &mut FetchResult,
    ) -> Result<(), Failure> {
        let (mut start, end) = (nanos(range.start_second()), nanos(range.end_second()));
        while result.records < goal && start < end {
            let wanted = goal - result.records;
            let (mut streams, asked) = self.lines(query, start, end, wanted).await?;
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
                    result.gap(format!("more lines share one instant than the {page} of a page"));
                }
                start = last.saturating_add(1);
            } else {
                streams
                    .iter_mut()
                    .for_each(|stream| stream.values.retain(|entry| time(entry) < last));
                start = last;
            }
            keep(streams, result)?;
        }
        Ok(())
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

/// The stages that pass each line with this probability. LogQL has no random numbers, so they hash
/// the line's time and length by squaring twice modulo a prime. This needs Loki 2.6.
fn draw(probability: f64) -> String {
    if probability >= 1.0 {
        return String::new();
    }
    let below = (probability * HASH_MODULUS as f64).ceil();
    let template = [
        format!("$a := mod (add (__timestamp__).UnixNano (len __line__)) {HASH_MODULUS}"),
        format!("$b := mod (mul $a $a) {HASH_MODULUS}"),
        format!("lt (mod (mul $b $b) {HASH_MODULUS}) {below}"),
    ];
    format!(" | label_format {DRAWN}=`{{{{{}}}}}` | {DRAWN}=\"true\"", template.join("}}{{"))
}

/// A literal that matches the patterns, or as many of the first ones as a query has room for.
fn any_of(patterns: &[Pattern]) -> String {
    let words = |pattern: &Pattern| pattern.iter().map(|w| regex::escape(w)).collect::<Vec<_>>();
    let mut bytes = 0;
    let fitting = patterns.iter().map(|pattern| words(pattern).join(".*")).filter(|expression| {
        let spelled: usize = byte_serialize(quoted(expression).as_bytes()).map(str::len).sum();
        let fits = bytes + spelled <= MAX_FILTER_BYTES;
        bytes += if fits { spelled } else { 0 };
        fits
    });
    quoted(&fitting.collect::<Vec<_>>().join("|"))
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

fn keep(streams: Vec<Stream>, result: &mut FetchResult) -> Result<(), Failure> {
    for mut stream in streams.into_iter().filter(|stream| !stream.values.is_empty()) {
        stream.stream.remove(DRAWN);
        result.write("logs", &stream)?;
        result.records += stream.values.len() as u64;
    }
    Ok(())
}

impl LogStore for Loki {
    async fn count(&self, class: Class<'_>, range: TimeRange) -> Result<u64, Failure> {
        let mut count = 0;
        for query in self.queries(class) {
            let query = format!("sum(count_over_time({query} [{}s]))", range.length());
            // LogQL's range includes its end and not its start.
            let parameters = [("query", query), ("time", range.to.0.to_string())];
            let reply: Reply<Series> =
                self.http.get(&["loki", "api", "v1", "query"], &parameters).await?;
            count += reply.data.result.first().map_or(0, |series| series.highest() as u64);
        }
        Ok(count)
    }

    async fn page(
        &self,
        class: Class<'_>,
        probability: f64,
        range: TimeRange,
        limit: u64,
        result: &mut FetchResult,
    ) -> Result<(), Failure> {
        let goal = result.records + limit;
        for query in self.queries(class) {
            self.read(&(query + &draw(probability)), range, goal, result).await?;
        }
        Ok(())
    }

    async fn probe(&self, range: TimeRange) -> Result<Vec<String>, Failure> {
        let (query, limit) =
            (self.queries(Class::Rare(&[])).concat(), PROBE_LINES / PROBE_SLICES as u64);
        let mut lines = Vec::new();
        for slice in range.slices(PROBE_SLICES) {
            let (streams, _) = self
                .lines(&query, nanos(slice.start_second()), nanos(slice.end_second()), limit)
                .await?;
            let entries = streams.iter().flat_map(|stream| &stream.values);
            lines.extend(entries.filter_map(|entry| Some(entry.get(1)?.as_str()?.to_owned())));
        }
        Ok(lines)
    }

    async fn volumes(&self, range: TimeRange, result: &mut FetchResult) -> Result<(), Failure> {
        let (label, step) = (&self.service_label, range.step());
        // Loki moves the points of a query to multiples of its step.
        let range = TimeRange::from_seconds(
            (range.start_second() + step - 1) / step * step,
            range.end_second() / step * step,
        );
        if range.length() <= 0 {
            return Ok(());
        }
        for (name, class) in [("log_lines", Class::All), ("log_errors", Class::Errors)] {
            let mut by_service = BTreeMap::<String, Vec<_>>::new();
            for query in self.queries(class) {
                let parameters = [
                    ("query", format!("sum by ({label}) (count_over_time({query} [{step}s]))")),
                    ("start", nanos(range.start_second() + step).to_string()),
                    ("end", nanos(range.end_second()).to_string()),
                    ("step", step.to_string()),
                ];
                let path = ["loki", "api", "v1", "query_range"];
                for series in self.http.get::<Reply<Series>>(&path, &parameters).await?.data.result
                {
                    let service = series.metric.get(label).cloned().unwrap_or_default();
                    by_service.entry(service).or_default().extend(series.points());
                }
            }
            for (service, points) in by_service {
                result.write(
                    "counts",
                    &Series::counts(name, service, range, step, points.into_iter()),
                )?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_patterns_are_left_out_until_the_query_fits() {
        let pattern = |word: &str| vec![word.to_owned(); 40];
        let mut patterns = vec![pattern("[переподключение]"), pattern("reconnecting")];
        patterns.extend(vec![pattern("acknowledged"); 28]);
        let filter = any_of(&patterns);
        assert!(filter.starts_with("\"reconnecting.*") && filter.contains("|acknowledged"));
        assert!(byte_serialize(filter.as_bytes()).collect::<String>().len() <= MAX_FILTER_BYTES);
    }
}
