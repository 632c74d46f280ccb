//! Local servers that behave as the source of Loki, Tempo and Jaeger 2 says, with their default
//! limits. None of these can be installed here.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use axum::extract::{Query, Request};
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use regex::Regex;
use serde_json::{Value, json};

use super::Sandbox;
use super::server::listen;

/// When the trouble begins in these tests.
pub const AT: &str = "2024-05-06T07:00:00Z";
pub const AT_SECONDS: i64 = 1_714_978_800;
pub const SECOND: i64 = 1_000_000_000;

#[derive(Debug, Clone)]
pub struct Asked {
    pub method: Method,
    pub path: String,
    pub query: HashMap<String, String>,
    pub headers: HeaderMap,
}

impl Asked {
    pub fn number(&self, key: &str) -> i64 {
        self.query[key].parse().unwrap()
    }
}

pub struct Backend {
    pub url: String,
    asked: Arc<Mutex<Vec<Asked>>>,
    _runtime: tokio::runtime::Runtime,
}

impl Backend {
    pub fn start(answer: impl FnMut(&Asked) -> Response + Send + 'static) -> Self {
        let asked = Arc::new(Mutex::new(Vec::new()));
        let (log, answer) = (asked.clone(), Arc::new(Mutex::new(answer)));
        let (port, _runtime) = listen(Router::new().fallback(move |request: Request| async move {
            let Query(query) = Query::try_from_uri(request.uri()).unwrap();
            let asked = Asked {
                method: request.method().clone(),
                path: request.uri().path().to_owned(),
                query,
                headers: request.headers().clone(),
            };
            log.lock().unwrap().push(asked.clone());
            answer.lock().unwrap()(&asked)
        }));
        Self { url: format!("http://127.0.0.1:{port}"), asked, _runtime }
    }

    pub fn asked(&self) -> Vec<Asked> {
        self.asked.lock().unwrap().clone()
    }
}

/// A sandbox with one source, which is named after its type.
pub fn configured(kind: &str, url: &str, more: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write(
        "home/config.toml",
        format!("[sources.{kind}]\ntype = '{kind}'\nurl = '{url}'\n{more}\n"),
    );
    sandbox
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}

pub fn ok(value: Value) -> Response {
    Json(value).into_response()
}

pub fn refuse(status: u16, text: &str) -> Response {
    (StatusCode::from_u16(status).unwrap(), text.to_owned()).into_response()
}

/// The most that Loki's parts pass to each other.
const GRPC_BYTES: usize = 4 << 20;
/// The longest query that Loki 2 parses.
const QUERY_BYTES: usize = 5_120;
const MAX_SERIES: usize = 500;
const MAX_POINTS: usize = 11_000;

/// A line in Loki: its time in nanoseconds from `AT`, its `app` label and its text. An `app` such
/// as `cart/ERROR` also gives it a `severity_text`.
pub type Line = (i64, &'static str, String);

fn labels(app: &str) -> (&str, &str) {
    app.split_once('/').unwrap_or((app, ""))
}

/// Evaluates the one template that this server knows, where the pipeline has a `label_format`.
fn draw(pipeline: &str) -> impl Fn(&Line) -> bool + use<> {
    const TEMPLATE: &str = "{{$a := mod (add (__timestamp__).UnixNano (len __line__)) 1000000007}}\
        {{$b := mod (mul $a $a) 1000000007}}{{lt (mod (mul $b $b) 1000000007) ";
    let below: i64 = pipeline.split('`').nth(1).map_or(i64::MAX, |template| {
        template.strip_prefix(TEMPLATE).unwrap().strip_suffix("}}").unwrap().parse().unwrap()
    });
    let square = |n: i64| n * n % 1_000_000_007;
    move |line| square(square((line.0 + line.2.len() as i64) % 1_000_000_007)) < below
}

/// Loki, with `max_entries_limit_per_query` at `page`. Like Loki, it refuses what it cannot parse.
pub fn loki(mut lines: Vec<Line>, page: usize) -> impl FnMut(&Asked) -> Response + Send {
    lines.iter_mut().for_each(|line| line.0 += AT_SECONDS * SECOND);
    lines.sort();
    let text = r#""(?:[^"\\]|\\.)*""#;
    let grammar = format!(
        r"^(?:sum(?<by> by \(app, level, severity_text, detected_level\) )?\(count_over_time\()?(?<lines>\{{app=~(?<apps>{text})(?:, app=(?<app>{text}))?\}}(?<filters>(?: [|!]~ {text})*)(?<labels>(?: \| \w+={text})*)(?<draw> \| label_format \w+=`[^`]*` \| \w+=.true.)?)(?: \[(?<range>\d+)s\](?<offset> offset 1ns)?\)\))?$"
    );
    let (grammar, filter) =
        (Regex::new(&grammar).unwrap(), Regex::new(&format!("([|!])~ ({text})")).unwrap());
    let label_filter = Regex::new(&format!(r" \| (\w+)=({text})")).unwrap();
    let mut matches = HashMap::<String, Vec<Line>>::new();
    move |asked| {
        let reply = |kind: &str, result: Vec<Value>| {
            ok(json!({"status": "success", "data": {"resultType": kind, "result": result}}))
        };
        if asked.path.ends_with("/loki/api/v1/labels") {
            return ok(json!({"status": "success", "data": ["app", "region"]}));
        }
        if asked.path.ends_with("/label/app/values") {
            let apps: BTreeSet<_> = lines.iter().map(|line| labels(line.1).0).collect();
            return ok(json!({"status": "success", "data": apps}));
        }
        let Some(query) =
            grammar.captures(&asked.query["query"]).filter(|query| query[0].len() < QUERY_BYTES)
        else {
            return refuse(400, "parse error");
        };
        let chosen = matches.entry(query["lines"].to_owned()).or_insert_with(|| {
            let unquoted = |text: &str| serde_json::from_str::<String>(text).unwrap();
            let apps = Regex::new(&format!("^(?:{})$", unquoted(&query["apps"]))).unwrap();
            let app = query.name("app").map(|app| unquoted(app.as_str()));
            let filters: Vec<_> = filter
                .captures_iter(&query["filters"])
                .map(|f| (&f[1] == "|", Regex::new(&unquoted(&f[2])).unwrap()))
                .collect();
            let stages: Vec<_> = label_filter
                .captures_iter(&query["labels"])
                .map(|f| (&f[1] == "severity_text", unquoted(&f[2])))
                .collect();
            let is_drawn = draw(query.name("draw").map_or("", |draw| draw.as_str()));
            let passes = |line: &&Line| {
                let (name, severity) = labels(line.1);
                is_drawn(line)
                    && app.as_ref().map_or_else(|| apps.is_match(name), |app| app == name)
                    && stages
                        .iter()
                        .all(|(is_it, value)| value == if *is_it { severity } else { "" })
                    && filters.iter().all(|(wanted, f)| f.is_match(&line.2) == *wanted)
            };
            lines.iter().filter(passes).cloned().collect()
        });
        let between = |start: i64, end: i64| {
            &chosen[chosen.partition_point(|l| l.0 < start)..chosen.partition_point(|l| l.0 < end)]
        };
        let mut by_app = BTreeMap::<&str, Vec<Value>>::new();
        // A range includes its end and not its start.
        let after = i64::from(query.name("offset").is_none());
        match query.name("range").map(|range| range.as_str().parse::<i64>().unwrap() * SECOND) {
            Some(range) if asked.path.ends_with("/query") => {
                let (time, mut counts) = (asked.number("time"), BTreeMap::<_, u64>::new());
                let is_grouped = query.name("by").is_some();
                for line in between(time - range + after, time + after) {
                    *counts.entry(is_grouped.then(|| labels(line.1))).or_default() += 1;
                }
                if counts.len() > MAX_SERIES {
                    return refuse(400, "maximum of series (500) reached for a single query");
                }
                let series = |(key, count): (Option<(&str, &str)>, u64)| {
                    let metric = key.map_or(
                        json!({}),
                        |(app, level)| json!({"app": app, "severity_text": level}),
                    );
                    json!({"metric": metric, "value": [time / SECOND, count.to_string()]})
                };
                reply("vector", counts.into_iter().map(series).collect())
            }
            Some(range) => {
                // The start is rounded down to a multiple of the step, and the end up.
                let step = asked.number("step") * SECOND;
                let steps = asked.number("start") / step..=(asked.number("end") + step - 1) / step;
                if steps.clone().count() > MAX_POINTS {
                    return refuse(
                        400,
                        "exceeded maximum resolution of 11,000 points per time series",
                    );
                }
                let point = |time: i64| {
                    let count = between(time - range + after, time + after).len();
                    (count > 0).then(|| json!([time / SECOND, count.to_string()]))
                };
                let values: Value = steps.filter_map(|nth| point(nth * step)).collect();
                reply("matrix", vec![json!({"metric": {}, "values": values})])
            }
            None => {
                let limit = asked.number("limit") as usize;
                if limit > page {
                    return refuse(
                        400,
                        &format!(
                            "max entries limit per query exceeded, limit > max_entries_limit_per_query ({limit} > {page})"
                        ),
                    );
                }
                assert_eq!(asked.query["direction"], "forward");
                let found = between(asked.number("start"), asked.number("end")).iter().take(limit);
                let bytes: usize = found.clone().map(|line| line.2.len()).sum();
                if bytes > GRPC_BYTES {
                    return refuse(
                        500,
                        &format!(
                            "rpc error: code = ResourceExhausted desc = grpc: received message larger than max ({bytes} vs. {GRPC_BYTES})"
                        ),
                    );
                }
                for (time, app, text) in found {
                    by_app.entry(app).or_default().push(json!([time.to_string(), text]));
                }
                let stream = |(app, values)| {
                    let (app, severity) = labels(app);
                    json!({"stream": {"app": app, "severity_text": severity, "region": "north-by-northwest"}, "values": values})
                };
                reply("streams", by_app.into_iter().map(stream).collect())
            }
        }
    }
}

/// A trace of two spans: its second from `AT`, and whether it failed. Its id is its place from 1.
/// A server takes them in time order.
pub type Trace = (i64, bool);

fn nanos(second: i64) -> String {
    ((AT_SECONDS + second) * SECOND).to_string()
}

/// The ids of up to `limit` traces that start within these seconds since the epoch.
fn search(traces: &[Trace], from: i64, to: i64, failed_only: bool, limit: i64) -> Vec<usize> {
    let before = |second: i64| traces.partition_point(|trace| AT_SECONDS + trace.0 < second);
    let ids = before(from) + 1..=before(to + 1);
    ids.filter(|id| traces[id - 1].1 || !failed_only).take(limit as usize).collect()
}

/// The spans of a trace in OTLP, one resource each.
fn batches(traces: &[Trace], id: usize) -> [Value; 2] {
    let (second, failed) = traces[id - 1];
    let batch = |service: &str, span: &str, parent: &str| {
        let name = json!({"key": "service.name", "value": {"stringValue": service}});
        json!({"resource": {"attributes": [name]}, "scopeSpans": [{"spans": [{
            "traceId": format!("{id:032x}"), "spanId": span, "parentSpanId": parent, "name": "GET /cart",
            "kind": "SPAN_KIND_SERVER", "startTimeUnixNano": nanos(second), "endTimeUnixNano": nanos(second + 1),
            "status": if failed { json!({"code": "STATUS_CODE_ERROR"}) } else { json!({}) }}]}]})
    };
    [batch("web", "AAAAAAAAAAE=", ""), batch("cart", "AAAAAAAAAAI=", "AAAAAAAAAAE=")]
}

/// Tempo, at a quarter of an hour after `AT`. It searches nothing in the last 30 seconds.
pub fn tempo(traces: Vec<Trace>) -> impl FnMut(&Asked) -> Response + Send {
    move |asked| {
        let (start, end) = (asked.number("start"), asked.number("end"));
        if let Some((_, id)) = asked.path.rsplit_once("/api/traces/") {
            let id = usize::from_str_radix(id, 16).unwrap();
            assert!((start..end).contains(&(AT_SECONDS + traces[id - 1].0)));
            return ok(json!({"batches": batches(&traces, id)}));
        }
        let end = end.min(AT_SECONDS + 870);
        if end <= start {
            return refuse(
                400,
                &format!(
                    "http parameter start must be before end. received start={start} end={end}"
                ),
            );
        }
        // A trace matches if it overlaps the range, and these last a second.
        let failed_only = asked.query["q"].contains("status = error");
        let found = search(&traces, start - 1, end, failed_only, asked.number("limit"));
        let summary = |id: &usize| json!({"traceID": format!("{id:x}"), "startTimeUnixNano": nanos(traces[id - 1].0)});
        match found[..] {
            [] => ok(json!({"metrics": {}})),
            _ => ok(json!({"traces": found.iter().map(summary).collect::<Value>(), "metrics": {}})),
        }
    }
}

/// Jaeger from 2.21 on, which has only `/api/v3`.
pub fn jaeger(traces: Vec<Trace>) -> impl FnMut(&Asked) -> Response + Send {
    move |asked| match &*asked.path {
        "/api/v3/services" => ok(json!({"services": ["cart", "jaeger", "web"]})),
        "/api/v3/traces" => {
            let [from, to] = ["query.startTimeMin", "query.startTimeMax"]
                .map(|key| asked.query[key].parse::<jiff::Timestamp>().unwrap());
            let (from, to) =
                (from.as_second() + i64::from(from.subsec_nanosecond() > 0), to.as_second());
            let failed_only = asked
                .query
                .get("query.attributes")
                .is_some_and(|json| json == r#"{"error":"true"}"#);
            let found = search(&traces, from, to, failed_only, asked.number("query.searchDepth"));
            if found.is_empty() {
                return refuse(404, r#"{"error":{"httpCode":404,"message":"No traces found"}}"#);
            }
            let all: Value = found.iter().flat_map(|&id| batches(&traces, id)).collect();
            ok(json!({"result": {"resourceSpans": all}}))
        }
        _ => refuse(404, "404 page not found"),
    }
}
