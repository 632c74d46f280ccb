//! The table `otel_traces`: every span up to the cap, and past it a uniform sample of whole traces,
//! with the server's own counts and percentiles of each operation.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::client::{Pages, Table};
use super::otlp::{self, SPAN_COLUMNS, Span};
use crate::fetch_result::FetchResult;
use crate::http::{Connection, Failure, setup};
use crate::seconds::WholeSeconds;
use crate::series::Series;
use crate::traces::{EXEMPLARS, MAX_SPANS};
use cairn_core::text;
use cairn_core::time::TimeRange;
use cairn_telemetry::index::{Grain, Histogram, Latency, Operation, Sampling, Stratum};

const PART: &str = "traces";
const MAX_OPERATIONS: usize = 2_000;
const BUCKETS: u32 = 240;
/// The spans of one failed trace that is kept apart from the sample.
const EXEMPLAR_SPANS: u64 = 10_000;

/// Spans that differ only in the ids in their names are one operation, as in the miner. The
/// readers' rules for a name and for a failure are in `telemetry/src/read/structured/span.rs`.
const OPERATION: &str = r"toString(cityHash64(ServiceName, match(SpanKind, '(?i)client|producer'),
    replaceRegexpAll(concat(SpanName, if(match(SpanName, '^(HTTP )?[A-Z]+$'), SpanAttributes['http.route'], '')),
    '[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}|\\b([[:alnum:]]*[0-9][[:alpha:]]*)?[0-9][[:alnum:]]*', '0')))";
const FAILED: &str = r"(StatusCode IN ('Error', 'STATUS_CODE_ERROR') OR mapContains(SpanAttributes, 'error.type')
    OR (mapContains(SpanAttributes, 'error') AND SpanAttributes['error'] NOT IN ('false', 'False', '0'))
    OR match(SpanAttributes['http.response.status_code'], '^5[0-9][0-9]$')
    OR match(SpanAttributes['http.status_code'], '^5[0-9][0-9]$')
    OR SpanAttributes['rpc.grpc.status_code'] IN ('2', '4', '8', '12', '13', '14', '15'))";
/// The spans by which a request enters a service.
const ENTERS: &str = "match(SpanKind, '(?i)server|consumer') OR ParentSpanId = ''";
/// A number from 0 to 1 that all the spans of a trace share. Spans of no trace each have their own.
const LOT: &str = "cityHash64(if(TraceId = '', SpanId, TraceId)) / 18446744073709551616.0";

pub async fn fetch(
    table: &Table<'_>,
    connection: &Connection,
    range: TimeRange,
    result: &mut FetchResult,
) -> Result<(), Failure> {
    let (total, cap) = (table.count(table.select(range)).await?, connection.max_records(MAX_SPANS));
    let probability = (cap as f64 / total as f64).min(1.0);
    let mut select = table.select(range);
    if total > cap {
        let below = select.bind("Float64", probability);
        select.and(format!("{LOT} < {below}"));
    }
    result.set_sampling(PART, Sampling::one_in(1.0 / probability).cut());
    // Stopping at the cap would cut off the end of the range.
    let (columns, limit) =
        (format!("{SPAN_COLUMNS}, {OPERATION} AS Operation"), cap.saturating_mul(4));
    let mut pages = Pages::new(table, &columns, select, limit);
    let (mut lines, mut read) = (BTreeMap::<String, Vec<u32>>::new(), 0_u64);
    while let Some(rows) = pages.next::<Span>().await? {
        let mut file = String::new();
        for timed in rows {
            file += &format!("{}\n", otlp::span(&timed));
            (read, result.records) = (read + 1, result.records + 1);
            lines.entry(timed.row.operation).or_default().push(read as u32);
        }
        result.write_lines(PART, &file)?;
    }
    if total <= cap {
        result.set_sampling(PART, Sampling::WHOLE);
        return Ok(());
    } else if read < limit {
        result.set_sampling(PART, Sampling::one_in(total as f64 / read.max(1) as f64));
    }
    let coverage = format!("{} of {} spans", text::count(read), text::short(total));
    result
        .partial(coverage.clone(), format!("read {coverage}, as whole traces; ~ marks estimates"));
    if let Err(failure) = count_operations(table, range, lines, result).await {
        result.gap(format!("counting spans by operation failed: {failure}"));
    }
    if let Err(failure) = measure_services(table, range, result).await {
        result.gap(format!("measuring requests by service failed: {failure}"));
    }
    if let Err(failure) = keep_exemplars(table, range, probability, result).await {
        result.gap(format!("the search for failed traces outside the sample failed: {failure}"));
    }
    Ok(())
}

#[derive(Deserialize)]
struct OperationRow {
    operation: String,
    service: String,
    /// The start of each bucket, its spans, and those that failed.
    buckets: [Vec<f64>; 3],
    millis: [f64; 2],
}

/// `lines` has the exemplars of each operation.
async fn count_operations(
    table: &Table<'_>,
    range: TimeRange,
    mut lines: BTreeMap<String, Vec<u32>>,
    result: &mut FetchResult,
) -> Result<(), Failure> {
    let empty = Histogram::new(range, BUCKETS);
    let columns = format!(
        "{OPERATION} AS operation, any(ServiceName) AS service, \
         sumMap([{}], [toFloat64(1)], [toFloat64({FAILED})]) AS buckets, \
         quantilesExactLow(0.5, 0.99)(Duration / 1e6) AS millis",
        super::bucket(empty.step())
    );
    let rest = format!("GROUP BY operation LIMIT {}", MAX_OPERATIONS + 1);
    let rows: Vec<OperationRow> = table.rows(&columns, table.select(range), &rest).await?;
    if rows.len() > MAX_OPERATIONS {
        let most = text::count(MAX_OPERATIONS as u64);
        return Err(setup(format!("there are over {most}; narrow the source with `services`")));
    }
    let mut unsampled = 0;
    for OperationRow { operation, service, buckets: [starts, spans, failures], millis } in rows {
        let [counts, failed] = [spans, failures].map(|values| {
            let mut counts = empty.clone();
            starts.iter().zip(values).for_each(|(&start, n)| counts.add(start as i64, n as u64));
            counts
        });
        let lines = lines.remove(&operation).unwrap_or_default();
        unsampled += u64::from(lines.is_empty());
        let latency = Latency { median: millis[0], p99: millis[1] };
        let (file, operation) =
            (result.file(PART), Some(Operation { service, lines, failed, latency }));
        result.census.strata.push(Stratum { file, grain: Grain::Template, counts, operation });
    }
    if unsampled > 0 {
        let operations = text::plural(unsampled, "rare operation");
        result.gap(format!("the sample has no span of {operations}, which only totals include"));
    }
    Ok(())
}

#[derive(Deserialize)]
struct Step {
    service: String,
    start: i64,
    requests: f64,
    errors: f64,
    mean: f64,
    p95: f64,
}

/// Rate, errors and duration of each service as metrics, from which the diagnosis learns what the
/// sample is too small to show.
async fn measure_services(
    table: &Table<'_>,
    range: TimeRange,
    result: &mut FetchResult,
) -> Result<(), Failure> {
    let step = range.step();
    let Some(range) = range.whole_steps(step) else { return Ok(()) };
    let columns = format!(
        "ServiceName AS service, {} AS start, toFloat64(count()) AS requests, \
         toFloat64(countIf({FAILED})) AS errors, avg(Duration / 1e9) AS mean, \
         quantileExactLow(0.95)(Duration / 1e9) AS p95",
        super::bucket(step)
    );
    let mut select = table.select(range);
    select.and(ENTERS.to_owned());
    let rows: Vec<Step> =
        table.rows(&columns, select, "GROUP BY service, start ORDER BY service, start").await?;
    for steps in rows.chunk_by(|a, b| a.service == b.service) {
        let points =
            |value: fn(&Step) -> f64| steps.iter().map(move |it| (it.start + step, value(it)));
        let service = || steps[0].service.clone();
        for series in [
            Series::counts("span_requests", service(), range, step, points(|it| it.requests)),
            Series::counts("span_errors", service(), range, step, points(|it| it.errors)),
            Series::of("span_duration_seconds:mean", service(), points(|it| it.mean)),
            Series::of("span_duration_seconds:p95", service(), points(|it| it.p95)),
        ] {
            result.write("counts", &series)?;
        }
    }
    Ok(())
}

/// For the services whose failures the sample lacks, one failed trace each is kept apart from it.
async fn keep_exemplars(
    table: &Table<'_>,
    range: TimeRange,
    probability: f64,
    result: &mut FetchResult,
) -> Result<(), Failure> {
    #[derive(Deserialize)]
    struct Failed {
        id: String,
    }
    let mut select = table.select(range);
    select.and(format!("{FAILED} AND match(TraceId, '^[[:xdigit:]]+$')"));
    let sampled = select.bind("Float64", probability);
    let rest = format!(
        "GROUP BY ServiceName HAVING min({LOT}) >= {sampled} ORDER BY count() DESC LIMIT {EXEMPLARS}"
    );
    let rows: Vec<Failed> = table.rows("argMax(TraceId, Timestamp) AS id", select, &rest).await?;
    let mut ids = Vec::new();
    for Failed { id } in rows {
        let mut select = table.select(range);
        let bound = select.bind("String", &id);
        select.and(format!("TraceId = {bound}"));
        if !ids.contains(&id) {
            let spans =
                Pages::new(table, SPAN_COLUMNS, select, EXEMPLAR_SPANS).next::<Span>().await?;
            let spans: Value = spans.iter().flatten().map(otlp::span).collect();
            result.write_exemplar(&id, &json!({"resourceSpans": spans}))?;
            ids.push(id);
        }
    }
    if !ids.is_empty() {
        result.gap(format!(
            "trace opens these failed traces, which the sample lacks: {}",
            ids.join(", ")
        ));
    }
    Ok(())
}
