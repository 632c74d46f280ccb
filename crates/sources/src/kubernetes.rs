//! A Kubernetes cluster: events, pods, rollouts, and the current and previous logs of containers.
//!
//! Every request is a GET of one of the resources named here. Of an object's spec only the images
//! are kept, since its environment may hold secrets.

use std::path::PathBuf;

use async_trait::async_trait;
use futures::{StreamExt, stream};
use jiff::Timestamp;
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};

use super::backend::Backend;
use super::fetch_result::FetchResult;
use super::http::{Access, Connection, Failure, Http, items};
use super::kubeconfig;
use super::logs::MAX_LINES;
use super::seconds::WholeSeconds;
use cairn_core::error_words::ERROR_WORDS;
use cairn_core::text;
use cairn_core::time::TimeRange;

const PAGE_OBJECTS: usize = 500;
const MAX_LOGS: usize = 200;
const MAX_LOG_BYTES: usize = 16 << 20;
const PARALLEL_LOGS: usize = 6;

/// All that is ever listed: an API group's path, a resource and its kind.
const RESOURCES: [(&[&str], &str, &str); 4] = [
    (&["api", "v1"], "pods", "Pod"),
    (&["api", "v1"], "events", "Event"),
    (&["apis", "apps", "v1"], "replicasets", "ReplicaSet"),
    (&["apis", "apps", "v1"], "deployments", "Deployment"),
];

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Settings {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    pub namespaces: Vec<String>,
    /// Whether to read the logs of pods. Unless it is set, they are read where no log store is.
    pub logs: Option<bool>,
}

impl Settings {
    async fn connect(&self, connection: &Connection) -> Result<(Http, Vec<String>), Failure> {
        let (access, namespace) = match &connection.url {
            Some(url) => (Access::to(url), None),
            None => kubeconfig::access(self).await?,
        };
        let namespaces = if self.namespaces.is_empty() {
            Vec::from_iter(namespace)
        } else {
            self.namespaces.clone()
        };
        Ok((Http::new(connection, access)?, namespaces))
    }
}

#[async_trait]
impl Backend for Settings {
    fn keys(&self) -> &'static [&'static str] {
        &["kubeconfig", "context", "namespaces", "logs"]
    }

    async fn fetch(
        &self,
        connection: &Connection,
        range: TimeRange,
        result: &mut FetchResult,
    ) -> Result<(), Failure> {
        let (http, namespaces) = &self.connect(connection).await?;
        let (cap, with_logs) = (connection.max_records(MAX_LINES), self.logs != Some(false));
        Kubernetes { http, namespaces }.fetch(range, cap, with_logs, result).await
    }

    async fn check(&self, connection: &Connection, _: TimeRange) -> Result<String, Failure> {
        let (http, namespaces) = &self.connect(connection).await?;
        Ok(text::plural(Kubernetes { http, namespaces }.check().await? as u64, "pod"))
    }
}

/// Whether a file holds the events of a fetch. It has only parts of objects, and is no capture.
pub fn is_fetched_events(name: &str) -> bool {
    name.ends_with(".events.jsonl")
}

pub struct Kubernetes<'a> {
    pub http: &'a Http,
    /// Empty for all of them.
    pub namespaces: &'a [String],
}

/// One run of one container.
struct Log {
    namespace: String,
    pod: String,
    container: String,
    previous: bool,
    troubled: bool,
}

impl Kubernetes<'_> {
    /// Whether each resource can be listed. It gives the number of pods in a first page.
    pub async fn check(&self) -> Result<usize, Failure> {
        let mut pods = 0;
        for (group, resource, kind) in RESOURCES {
            let found = self.list(group, resource, 1).await?.0.len();
            pods += if kind == "Pod" { found } else { 0 };
        }
        Ok(pods)
    }

    pub async fn fetch(
        &self,
        range: TimeRange,
        cap: u64,
        with_logs: bool,
        result: &mut FetchResult,
    ) -> Result<(), Failure> {
        let mut logs = Vec::new();
        for (group, resource, kind) in RESOURCES {
            let (objects, is_whole) = match self.list(group, resource, cap as usize).await {
                Err(failure) if failure.status() == Some(StatusCode::FORBIDDEN) => {
                    result.gap(failure.to_string());
                    continue;
                }
                listed => listed?,
            };
            if !is_whole {
                result.gap(format!(
                    "read the first {} {resource}",
                    text::count(objects.len() as u64)
                ));
            }
            for object in &objects {
                logs.extend(containers(object));
                if let Some(kept) = essence(object, kind, range) {
                    result.write("events", &kept)?;
                    result.records += 1;
                }
            }
        }
        if with_logs { self.logs(logs, range, cap, result).await } else { Ok(()) }
    }

    /// The objects in the namespaces, up to about `limit` of each, and whether these are all.
    async fn list(
        &self,
        group: &[&str],
        resource: &str,
        limit: usize,
    ) -> Result<(Vec<Value>, bool), Failure> {
        let scopes: Vec<Vec<&str>> = match self.namespaces {
            [] => vec![Vec::new()],
            namespaces => namespaces.iter().map(|name| vec!["namespaces", name]).collect(),
        };
        let (mut objects, mut is_whole) = (Vec::new(), true);
        for scope in scopes {
            let (path, goal) = ([group, &scope, &[resource]].concat(), objects.len() + limit);
            let mut next = Some(String::new());
            while objects.len() < goal
                && let Some(token) = next.take()
            {
                let parameters = [("limit", PAGE_OBJECTS.to_string()), ("continue", token)];
                let page: Page = self.http.get(&path, &parameters).await?;
                next =
                    page.metadata["continue"].as_str().filter(|t| !t.is_empty()).map(str::to_owned);
                objects.extend(page.items.into_iter().flatten().map(without_bulk));
            }
            is_whole &= next.is_none();
        }
        Ok((objects, is_whole))
    }

    async fn logs(
        &self,
        mut logs: Vec<Log>,
        range: TimeRange,
        cap: u64,
        result: &mut FetchResult,
    ) -> Result<(), Failure> {
        if logs.len() > MAX_LOGS {
            result.gap(format!(
                "read {MAX_LOGS} of {} container logs, troubled pods first; set `namespaces`",
                logs.len()
            ));
        }
        logs.sort_by_key(|log| !log.troubled);
        logs.truncate(MAX_LOGS);
        let (goal, mut left) = (result.records + cap, logs.len() as u64);
        let mut replies =
            stream::iter(logs).map(|log| self.log(log, range)).buffered(PARALLEL_LOGS);
        let (mut failures, mut cut) = (Vec::new(), Vec::new());
        while let Some((log, reply)) = replies.next().await {
            let share = goal.saturating_sub(result.records) / left;
            left -= 1;
            match reply {
                Ok(body) if keep_log(&log, &body, range, share as usize, result)? => {}
                Ok(_) => cut.push(log.pod),
                Err(failure) => failures.push(format!("{}: {failure}", log.pod)),
            }
        }
        if let Some(first) = failures.first() {
            result.gap(format!(
                "{} could not be read, such as {first}",
                text::plural(failures.len() as u64, "log")
            ));
        }
        if let Some(first) = cut.first() {
            result.partial(
                "a sample".to_owned(),
                format!(
                    "read only part of {}, errors first, such as that of {first}",
                    text::plural(cut.len() as u64, "log")
                ),
            );
        }
        Ok(())
    }

    async fn log(&self, log: Log, range: TimeRange) -> (Log, Result<Vec<u8>, Failure>) {
        let path = ["api", "v1", "namespaces", &log.namespace, "pods", &log.pod, "log"];
        let request = self.http.request(Method::GET, &path).query(&[
            ("container", log.container.clone()),
            ("previous", log.previous.to_string()),
            ("timestamps", "true".to_owned()),
            ("sinceTime", range.start().to_string()),
            ("limitBytes", MAX_LOG_BYTES.to_string()),
        ]);
        (log, self.http.send(request).await)
    }
}

#[derive(serde::Deserialize)]
struct Page {
    metadata: Value,
    items: Option<Vec<Value>>,
}

/// Drops the spec but for its images, and the bookkeeping, which is most of an object.
fn without_bulk(mut object: Value) -> Value {
    let Some(members) = object.as_object_mut() else { return json!({}) };
    if let Some(spec) = members.get_mut("spec") {
        let images: Vec<_> = items(&spec["template"]["spec"]["containers"])
            .map(|c| json!({"image": c["image"]}))
            .collect();
        *spec = json!({"template": {"spec": {"containers": images}}});
    }
    if let Some(metadata) = members.get_mut("metadata") {
        const REVISION: &str = "deployment.kubernetes.io/revision";
        *metadata = json!({
            "name": metadata["name"],
            "namespace": metadata["namespace"],
            "creationTimestamp": metadata["creationTimestamp"],
            "annotations": {REVISION: metadata["annotations"][REVISION]},
        });
    }
    object
}

/// What an object says about the range, if anything: what happened in it, and what is wrong still.
fn essence(object: &Value, kind: &str, range: TimeRange) -> Option<Value> {
    let in_period = |time: &Value| {
        let time = time.as_str().and_then(|time| time.parse::<Timestamp>().ok());
        time.is_some_and(|time| range.has_second(time.as_second()))
    };
    let mut kept = object.clone();
    kept["kind"] = kind.into();
    let mut matters = match kind {
        "Event" => {
            ["firstTimestamp", "lastTimestamp", "eventTime"]
                .iter()
                .any(|key| in_period(&object[key]))
                || in_period(&object["series"]["lastObservedTime"])
        }
        _ => kind == "ReplicaSet" && in_period(&object["metadata"]["creationTimestamp"]),
    };
    let is_recent = |part: &Value| {
        let places = [
            "/lastTransitionTime",
            "/lastUpdateTime",
            "/state/running/startedAt",
            "/state/terminated/finishedAt",
            "/lastState/terminated/finishedAt",
        ];
        places.iter().filter_map(|place| part.pointer(place)).any(in_period)
    };
    let is_stuck =
        |part: &Value| part["state"]["waiting"].is_object() || part["reason"] == "Unschedulable";
    for key in ["conditions", "initContainerStatuses", "containerStatuses"] {
        if let Some(Value::Array(parts)) = kept.pointer_mut(&format!("/status/{key}")) {
            parts.retain(|part| is_recent(part) || is_stuck(part));
            matters |= !parts.is_empty();
        }
    }
    matters.then_some(kept)
}

/// The runs of a pod's containers that have a log: the current one, and the one before a restart.
fn containers(pod: &Value) -> impl Iterator<Item = Log> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    // An init container that is ready and still runs is a sidecar.
    let is_unfinished =
        |status: &&Value| status["ready"] != true || status["state"]["running"].is_object();
    let inits = items(&pod["status"]["initContainerStatuses"]).filter(is_unfinished);
    inits.chain(items(&pod["status"]["containerStatuses"])).flat_map(move |status| {
        let restarted = status["lastState"]["terminated"].is_object();
        let runs =
            [restarted.then_some(true), status["state"]["waiting"].is_null().then_some(false)];
        runs.into_iter().flatten().map(move |previous| Log {
            namespace: text(&pod["metadata"]["namespace"]),
            pod: text(&pod["metadata"]["name"]),
            container: text(&status["name"]),
            previous,
            troubled: restarted || status["ready"] != true,
        })
    })
}

/// Keeps up to `room` lines, in the form that Fluent Bit gives them. It says whether that was all.
fn keep_log(
    log: &Log,
    body: &[u8],
    range: TimeRange,
    room: usize,
    result: &mut FetchResult,
) -> Result<bool, Failure> {
    let text = String::from_utf8_lossy(body);
    let mut time = range.start();
    let timed = text.lines().map(|line| {
        let stamped =
            line.split_once(' ').and_then(|(stamp, rest)| Some((stamp.parse().ok()?, rest)));
        let (stamp, line) = stamped.unwrap_or((time, line));
        time = stamp;
        (stamp, line)
    });
    let lines: Vec<_> = timed.filter(|(time, _)| range.has_second(time.as_second())).collect();
    let origin = json!({"pod_name": log.pod, "container_name": log.container});
    let mut out = String::new();
    for (time, line) in choose(&lines, room) {
        out += &json!({"time": time, "log": format!("{line}\n"), "kubernetes": origin}).to_string();
        out.push('\n');
        result.records += 1;
    }
    result.write_lines("logs", &out)?;
    Ok(lines.len() <= room && (body.len() < MAX_LOG_BYTES || time >= range.end()))
}

/// At most `room` of the lines, in order: errors first, and the others at even distances.
fn choose<'a, T: Copy>(lines: &[(T, &'a str)], room: usize) -> Vec<(T, &'a str)> {
    if lines.len() <= room {
        return lines.to_vec();
    }
    let is_error = |&index: &usize| {
        let line = lines[index].1.to_ascii_lowercase();
        ERROR_WORDS.iter().any(|word| line.contains(word))
    };
    let spread = |all: Vec<usize>, room: usize| {
        let count = room.min(all.len());
        (0..count).map(|nth| all[nth * all.len() / count]).collect::<Vec<_>>()
    };
    let (errors, others): (Vec<_>, Vec<_>) = (0..lines.len()).partition(is_error);
    let mut chosen = spread(errors, room - others.len().min(room / 2));
    chosen.extend(spread(others, room - chosen.len()));
    chosen.sort_unstable();
    chosen.into_iter().map(|index| lines[index]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn errors_survive_the_cap_and_the_rest_is_spread() {
        let lines: Vec<_> = (0..100).map(|n| (n, if n == 97 { "FATAL x" } else { "ok" })).collect();
        let chosen: Vec<_> = choose(&lines, 4).into_iter().map(|(n, _)| n).collect();
        assert_eq!(chosen, [0, 33, 66, 97]);
    }

    #[test]
    fn a_sidecar_has_a_log_to_read_and_a_finished_init_container_has_none() {
        let status =
            |name: &str, state: &str| json!({"name": name, "ready": true, "state": {state: {}}});
        let inits = [status("migrate", "terminated"), status("proxy", "running")];
        let pod = json!({"status": {"initContainerStatuses": inits}});
        assert_eq!(containers(&pod).map(|log| log.container).collect::<Vec<_>>(), ["proxy"]);
    }
}
