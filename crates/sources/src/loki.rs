//! Loki, through its query API.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::form_urlencoded::byte_serialize;

use super::config::SourceConfig;
use super::haul::Haul;
use super::http::{Failure, Http, setup};
use super::logs::{Class, ERROR_WORDS, LogStore, PROBE_LINES, Pattern};
use super::matchers::{self, quoted};
use super::period::Period;
use super::prometheus::{Labelled, Reply, Series};
use cairn_core::text;

/// Loki's default for `max_entries_limit_per_query`.
const PAGE_LINES: u64 = 5_000;
/// Half of the 4 MiB that Loki's parts pass to each other by default. A query for more fails or hangs.
const PAGE_BYTES: u64 = 2 << 20;
/// The length of a line until a page has shown it.
const ASSUMED_LINE_BYTES: u64 = 2 << 10;
/// Of the patterns in one query, as a URL spells them. Loki 2 parses no more than 5,120 bytes, and
/// the nginx before Loki takes no URL above 8 KiB.
const MAX_FILTER_BYTES: usize = 4_000;
/// Loki cannot draw at random, so a sample is the start of each of this many slices.
const SAMPLE_SLICES: i64 = 180;
const PROBE_SLICES: i64 = 10;
const SERVICE_LABELS: [&str; 6] =
    ["service_name", "service", "app", "container", "job", "namespace"];
/// No selector matches every stream. These labels come nearest: Loki 3 gives each stream the first,
/// and the usual agents set the others.
const WIDEST_LABELS: [&str; 3] = ["service_name", "job", "namespace"];
const NANOS: i128 = 1_000_000_000;

pub struct Loki<'a> {
    http: &'a Http,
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

impl<'a> Loki<'a> {
    pub async fn open(
        http: &'a Http,
        config: &SourceConfig,
        period: Period,
    ) -> Result<Self, Failure> {
        let range =
            [("start", nanos(period.from).to_string()), ("end", nanos(period.to).to_string())];
        let labels = http.get::<Labelled>(&["loki", "api", "v1", "labels"], &range).await?.names();
        let is_known = |name: &&str| labels.iter().any(|label| label == name);
        let usual = SERVICE_LABELS.into_iter().find(is_known);
        let any = labels.iter().map(String::as_str).find(|label| !label.starts_with("__"));
        let service_label = config.service_label.as_deref().or(usual).or(any);
        let service_label = service_label
            .ok_or_else(|| setup(format!("has no streams in {period}; check `tenant`")))?
            .to_owned();
        let mut matchers = matchers::of(config, &service_label);
        if matchers.is_empty() {
            let widest = WIDEST_LABELS.into_iter().find(is_known).unwrap_or(&service_label);
            matchers.push(format!("{widest}=~\".+\""));
        }
        let selector = format!("{{{}}}", matchers.join(", "));
        let (max_lines, line_bytes) = (PAGE_LINES.into(), ASSUMED_LINE_BYTES.into());
        Ok(Self { http, selector, service_label, max_lines, line_bytes })
    }

    fn query(&self, class: Class<'_>) -> String {
        let errors = quoted(&format!("(?i){}", ERROR_WORDS.join("|")));
        let selector = &self.selector;
        match class {
            Class::All => selector.clone(),
            Class::Errors => format!("{selector} |~ {errors}"),
            Class::Rare([]) => format!("{selector} !~ {errors}"),
            Class::Rare(common) => format!("{selector} !~ {errors} !~ {}", any_of(common)),
            Class::Common(common) => format!("{selector} !~ {errors} |~ {}", any_of(common)),
        }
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

fn keep(streams: &[Stream], haul: &mut Haul) -> Result<(), Failure> {
    for stream in streams.iter().filter(|stream| !stream.values.is_empty()) {
        haul.write("logs", stream)?;
        haul.records += stream.values.len() as u64;
    }
    Ok(())
}

impl LogStore for Loki<'_> {
    async fn count(&self, class: Class<'_>, period: Period) -> Result<u64, Failure> {
        let query = format!("sum(count_over_time({} [{}s]))", self.query(class), period.seconds());
        // A range holds its end and not its start; a period is the other way round.
        let parameters = [("query", query), ("time", (nanos(period.to) - 1).to_string())];
        let reply: Reply<Series> =
            self.http.get(&["loki", "api", "v1", "query"], &parameters).await?;
        Ok(reply.data.result.first().map_or(0, |series| series.highest() as u64))
    }

    /// Loki has no cursor but time. The lines of a page's last instant may go on beyond it, so they
    /// are left for the next page. A short page is no proof of the end, as proxies cut pages too.
    async fn page(
        &self,
        class: Class<'_>,
        period: Period,
        limit: u64,
        haul: &mut Haul,
    ) -> Result<(), Failure> {
        let (query, goal) = (self.query(class), haul.records + limit);
        let (mut start, end) = (nanos(period.from), nanos(period.to));
        while haul.records < goal && start < end {
            let wanted = goal - haul.records;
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
                    haul.gap(format!("more lines share one instant than the {page} of a page"));
                }
                start = last.saturating_add(1);
            } else {
                streams
                    .iter_mut()
                    .for_each(|stream| stream.values.retain(|entry| time(entry) < last));
                start = last;
            }
            keep(&streams, haul)?;
        }
        Ok(())
    }

    async fn sample(
        &self,
        class: Class<'_>,
        period: Period,
        limit: u64,
        _: u64,
        haul: &mut Haul,
    ) -> Result<(), Failure> {
        let goal = haul.records + limit;
        let slices = period.slices(SAMPLE_SLICES.min(limit as i64));
        // What a quiet slice leaves over goes to those after it.
        for (left, slice) in (1..=slices.len() as u64).rev().zip(slices) {
            self.page(class, slice, goal.saturating_sub(haul.records) / left, haul).await?;
        }
        Ok(())
    }

    async fn probe(&self, period: Period) -> Result<Vec<String>, Failure> {
        let (query, limit) = (self.query(Class::Rare(&[])), PROBE_LINES / PROBE_SLICES as u64);
        let mut lines = Vec::new();
        for slice in period.slices(PROBE_SLICES) {
            let (streams, _) =
                self.lines(&query, nanos(slice.from), nanos(slice.to), limit).await?;
            let entries = streams.iter().flat_map(|stream| &stream.values);
            lines.extend(entries.filter_map(|entry| Some(entry.get(1)?.as_str()?.to_owned())));
        }
        Ok(lines)
    }

    async fn volumes(&self, period: Period, haul: &mut Haul) -> Result<(), Failure> {
        let (label, step) = (&self.service_label, period.step());
        // Loki moves the points of a query to multiples of its step.
        let period =
            Period { from: (period.from + step - 1) / step * step, to: period.to / step * step };
        if period.seconds() <= 0 {
            return Ok(());
        }
        for (name, class) in [("log_lines", Class::All), ("log_errors", Class::Errors)] {
            let parameters = [
                (
                    "query",
                    format!("sum by ({label}) (count_over_time({} [{step}s]))", self.query(class)),
                ),
                ("start", nanos(period.from + step).to_string()),
                ("end", nanos(period.to).to_string()),
                ("step", step.to_string()),
            ];
            let path = ["loki", "api", "v1", "query_range"];
            for series in self.http.get::<Reply<Series>>(&path, &parameters).await?.data.result {
                let service = series.metric.get(label).cloned().unwrap_or_default();
                haul.write(
                    "counts",
                    &Series::counts(name, service, period, step, series.points()),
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
