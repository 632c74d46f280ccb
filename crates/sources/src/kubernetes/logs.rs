//! The logs of containers: the current run of each, and the run before its last restart.

use futures::{StreamExt, stream};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::PARALLEL_REQUESTS;
use super::api::Api;
use super::events::second;
use crate::fetch_result::FetchResult;
use crate::http::{Failure, items};
use crate::seconds::WholeSeconds;
use cairn_core::error_words::ERROR_WORDS;
use cairn_core::text;
use cairn_core::time::TimeRange;
use cairn_telemetry::index::Sampling;

const MAX_LOGS: usize = 200;
const MAX_LOG_BYTES: usize = 16 << 20;
/// A program writes its first line within this time of its start. A log that begins later has
/// lost its start to rotation.
const FIRST_LINE_SECONDS: i64 = 60;
/// Holds the timestamp with which a line starts.
const STAMP_BYTES: usize = 64;

/// One run of one container.
pub struct Run {
    namespace: String,
    pod: String,
    container: String,
    previous: bool,
    troubled: bool,
    /// In Unix seconds.
    started: Option<i64>,
}

struct Log {
    text: String,
    /// The time of its first line, if the lines before it in the range were rotated away.
    rotated_at: Option<Timestamp>,
}

type Line<'a> = (Timestamp, &'a str);

/// The runs of a pod's containers that have a log. Any other object has none.
pub fn runs(pod: &Value) -> impl Iterator<Item = Run> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    // An init container that is ready and still runs is a sidecar.
    let is_unfinished =
        |status: &&Value| status["ready"] != true || status["state"]["running"].is_object();
    let inits = items(&pod["status"]["initContainerStatuses"]).filter(is_unfinished);
    inits.chain(items(&pod["status"]["containerStatuses"])).flat_map(move |status| {
        let (state, last) = (&status["state"], &status["lastState"]["terminated"]);
        let current = ["running", "terminated"].into_iter().find_map(|key| state.get(key));
        let runs = [last.is_object().then_some((true, last)), current.map(|run| (false, run))];
        runs.into_iter().flatten().map(move |(previous, run)| Run {
            namespace: text(&pod["metadata"]["namespace"]),
            pod: text(&pod["metadata"]["name"]),
            container: text(&status["name"]),
            previous,
            troubled: last.is_object() || status["ready"] != true,
            started: second(&run["startedAt"]),
        })
    })
}

/// Writes at most `max_lines` of the logs of `runs`, each log getting an even share.
pub async fn fetch(
    api: &Api,
    mut runs: Vec<Run>,
    range: TimeRange,
    max_lines: u64,
    result: &mut FetchResult,
) -> Result<(), Failure> {
    runs.retain(|run| run.started.is_none_or(|started| started < range.end_second()));
    if runs.len() > MAX_LOGS {
        let count = runs.len();
        result.gap(format!(
            "read {MAX_LOGS} of {count} container logs, troubled pods first; name a namespace"
        ));
    }
    runs.sort_by_key(|run| !run.troubled);
    runs.truncate(MAX_LOGS);
    let (goal, mut left) = (result.records + max_lines, runs.len() as u64);
    let read = |run: Run| async move { (run.read(api, range).await, run) };
    let mut replies = stream::iter(runs).map(read).buffered(PARALLEL_REQUESTS);
    let (mut failed, mut partial, mut rotated) = (Vec::new(), Vec::new(), Vec::new());
    while let Some((log, run)) = replies.next().await {
        let share = goal.saturating_sub(result.records) / left;
        left -= 1;
        match log {
            Ok(log) => {
                rotated.extend(log.rotated_at.map(|time| format!("{} before {time:.0}", run.pod)));
                if !run.write(&log.text, range, share as usize, result)? {
                    partial.push(run.pod);
                }
            }
            Err(failure) => failed.push(format!("{}: {failure}", run.pod)),
        }
    }
    let count = |logs: &[String]| text::plural(logs.len() as u64, "log");
    if let Some(first) = failed.first() {
        result.gap(format!("{} could not be read, such as {first}", count(&failed)));
    }
    if let Some(first) = rotated.first() {
        let logs = count(&rotated);
        let reason = format!("rotation has removed the start of {logs}, such as that of {first}");
        result.partial("the lines since rotation".to_owned(), reason);
    }
    if let Some(first) = partial.first() {
        let reason = format!("read only part of {}, such as that of {first}", count(&partial));
        result.partial("a sample".to_owned(), reason);
    }
    Ok(())
}

impl Run {
    /// The kubelet serves only the newest file of a log, and does not say if there were others.
    async fn read(&self, api: &Api, range: TimeRange) -> Result<Log, Failure> {
        let text = self.get(api, Some(range.start()), MAX_LOG_BYTES).await?;
        let first_time = |text: &str| stamped(text.lines().next()?).map(|(time, _)| time);
        let is_late = |time: &Timestamp| {
            let expected = self.started.map(|started| started + FIRST_LINE_SECONDS);
            expected.is_some_and(|expected| time.as_second() > expected) && *time > range.start()
        };
        // A quiet container also has a late first line in the range, but its file begins earlier.
        let rotated_at = match first_time(&text).filter(is_late) {
            Some(_) => first_time(&self.get(api, None, STAMP_BYTES).await?).filter(is_late),
            None => None,
        };
        Ok(Log { text, rotated_at })
    }

    async fn get(
        &self,
        api: &Api,
        since: Option<Timestamp>,
        bytes: usize,
    ) -> Result<String, Failure> {
        let mut query = vec![
            ("container", self.container.clone()),
            ("previous", self.previous.to_string()),
            ("timestamps", "true".to_owned()),
            ("limitBytes", bytes.to_string()),
        ];
        query.extend(since.map(|time| ("sinceTime", time.to_string())));
        let path = ["api", "v1", "namespaces", &self.namespace, "pods", &self.pod, "log"];
        Ok(String::from_utf8_lossy(&api.get(&path, &query, "*/*").await?).into_owned())
    }

    /// Keeps up to `room` lines, and says whether that was all. Past that, errors and other lines
    /// are each sampled at even distances, and weighted so that counts come out right.
    fn write(
        &self,
        log: &str,
        range: TimeRange,
        room: usize,
        result: &mut FetchResult,
    ) -> Result<bool, Failure> {
        let mut time = range.start();
        let timed = log.lines().map(|line| {
            let line = stamped(line).unwrap_or((time, line));
            time = line.0;
            line
        });
        let lines: Vec<_> = timed.filter(|(time, _)| range.has_second(time.as_second())).collect();
        let is_cut = log.len() >= MAX_LOG_BYTES && time < range.end();
        if lines.len() <= room && !is_cut {
            result.records += lines.len() as u64;
            result.write_lines("logs", &self.records(&lines))?;
            return Ok(true);
        }
        for (kept, weight) in sample(lines, room) {
            let sampling = Sampling::one_in(weight);
            let sampling = if is_cut { sampling.cut() } else { sampling };
            if !kept.is_empty() {
                result.records += kept.len() as u64;
                result.write_sample("logs", &self.records(&kept), sampling)?;
            }
        }
        Ok(false)
    }

    /// In the form that Fluent Bit gives them.
    fn records(&self, lines: &[Line<'_>]) -> String {
        let origin = json!({"namespace_name": self.namespace, "pod_name": self.pod, "container_name": self.container});
        let record = |(time, line): &Line<'_>| {
            json!({"time": time, "log": format!("{line}\n"), "kubernetes": origin}).to_string()
                + "\n"
        };
        lines.iter().map(record).collect()
    }
}

fn stamped(line: &str) -> Option<Line<'_>> {
    let (stamp, rest) = line.split_once(' ')?;
    Some((stamp.parse().ok()?, rest))
}

/// At most `room` lines, in classes that each have a weight. Errors take up to half the room, or
/// what the other lines leave of it.
fn sample<T: Copy>(lines: Vec<(T, &str)>, room: usize) -> Vec<(Vec<(T, &str)>, f64)> {
    if lines.len() <= room {
        return vec![(lines, 1.0)];
    }
    let (errors, others): (Vec<_>, Vec<_>) = lines.into_iter().partition(|(_, line)| {
        let line = line.to_ascii_lowercase();
        ERROR_WORDS.iter().any(|word| line.contains(word))
    });
    let kept_errors = errors.len().min(room - others.len().min(room / 2));
    let classes = [(errors, kept_errors), (others, room - kept_errors)].into_iter();
    let spread = classes.filter(|&(_, count)| count > 0).map(|(all, count)| {
        let kept = (0..count).map(|nth| all[nth * all.len() / count]).collect();
        (kept, all.len() as f64 / count as f64)
    });
    spread.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn errors_survive_the_cap_and_the_rest_is_spread_and_weighted() {
        let lines: Vec<_> = (0..100).map(|n| (n, if n == 97 { "FATAL x" } else { "ok" })).collect();
        let others = vec![(0, "ok"), (33, "ok"), (66, "ok")];
        assert_eq!(sample(lines, 4), [(vec![(97, "FATAL x")], 1.0), (others, 33.0)]);
    }

    #[test]
    fn a_sidecar_has_a_log_to_read_and_a_finished_init_container_has_none() {
        let status =
            |name: &str, state: &str| json!({"name": name, "ready": true, "state": {state: {}}});
        let inits = [status("migrate", "terminated"), status("proxy", "running")];
        let pod = json!({"status": {"initContainerStatuses": inits}});
        assert_eq!(runs(&pod).map(|run| run.container).collect::<Vec<_>>(), ["proxy"]);
    }
}
