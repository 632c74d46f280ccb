//! Separates saved Kubernetes state from telemetry. A capture is recognized by its content.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::json;

use super::kubernetes::{is_fetched_events, snapshot};
use cairn_core::facts::Gap;
use cairn_core::text;
use cairn_kube::{Builder, Cluster, DumpedLog, Form, dump_logs, recognize};
use cairn_telemetry::index::file_gap;
use cairn_telemetry::read::Input;

/// A capture is held in memory whole. This is about 25,000 pods as `kubectl get -o json` prints them.
const MAX_BYTES: usize = 256 << 20;

static LOGS_FAILURE: LazyLock<Regex> = LazyLock::new(|| {
    text::pattern(
        r#"^(?:Error: )?(?:Error from server\b.*(?:container "|/containerLogs/|"pods/log")|Defaulted container "|error: container \S+ is not valid for pod )"#,
    )
});
static NOTHING_TO_READ: LazyLock<Regex> = LazyLock::new(|| {
    text::pattern("previous terminated container|Defaulted container|is not valid for pod")
});

/// Reads the captures among `inputs` into a cluster, and leaves the inputs that hold records.
pub fn extract(inputs: &mut Vec<Input>, gaps: &mut Vec<Gap>) -> Cluster {
    let (mut builder, mut snapshots, mut unread) = (Builder::default(), Vec::new(), Vec::new());
    let paths: BTreeSet<_> = inputs.iter().map(|input| input.name.clone()).collect();
    inputs.retain_mut(|input| {
        // An input that cannot be opened is left for the index to report.
        if is_fetched_events(&input.name) || input.keep().is_err() {
            return true;
        }
        let Some(head) = input.head() else { return true };
        if snapshot::is_snapshot(&head) {
            snapshots.push(input.clone());
            return false;
        }
        if let Some(mut messages) = failed_kubectl_logs(&head) {
            // A container that has not restarted has no previous log, and so none is missing.
            let failure = messages.find(|message| !NOTHING_TO_READ.is_match(message));
            unread.extend(failure.map(|message| file_gap(&input.name, message.to_owned())));
            return false;
        }
        recognize(&head).is_none_or(|form| read(input, form, &mut builder, gaps))
    });
    if let Some(Gap { source, reason }) = unread.first() {
        let files = text::plural(unread.len() as u64, "file");
        let reason = format!(
            "kubectl's error is in place of the log in {files}, such as {source}: {reason}"
        );
        gaps.push(Gap { source: "container logs".to_owned(), reason });
    }
    let mut reader = snapshot::Reader::default();
    for input in snapshots.iter().rev() {
        reader.read(&input.prefix(usize::MAX).0, &mut builder);
    }
    let cluster = builder.build();
    gaps.extend(cluster.gaps().iter().map(|gap| match paths.contains(&gap.source) {
        true => file_gap(&gap.source, gap.reason.clone()),
        false => gap.clone(),
    }));
    cluster
}

/// The lines of a file that holds only what `kubectl logs` printed when it failed. They are not
/// errors of the service that the file is named after.
fn failed_kubectl_logs(head: &str) -> Option<impl Iterator<Item = &str>> {
    let lines = head.lines().map(str::trim).filter(|line| !line.is_empty());
    let is_kubectl = lines.clone().all(|line| LOGS_FAILURE.is_match(line));
    (is_kubectl && !head.trim().is_empty()).then_some(lines)
}

/// Reads a capture, and returns whether it is to be indexed too.
fn read(input: &mut Input, form: Form, builder: &mut Builder, gaps: &mut Vec<Gap>) -> bool {
    let (text, failure) = input.prefix(MAX_BYTES + 1);
    builder.read(&input.name, text::prefix(&text, MAX_BYTES));
    if text.len() > MAX_BYTES {
        let reason = "cluster state was read from its first 256 MiB; save one namespace to a file";
        gaps.push(file_gap(&input.name, reason.to_owned()));
    }
    let logs = dump_logs(&text);
    // The index reads a journal's lines, and the events and restarts in JSON, from the file itself.
    if logs.is_empty() && matches!(form, Form::Json | Form::Journal) {
        return true;
    }
    gaps.extend(failure.map(|cause| file_gap(&input.name, format!("read only in part: {cause}"))));
    if !logs.is_empty() {
        input.replace_content(dump_as_json(&text, &logs, form).into_bytes().into());
    }
    !logs.is_empty()
}

/// `cluster-info dump` with each line of a container's log in the JSON form of Fluent Bit, which
/// names its pod. What else is not JSON becomes empty lines, so that line numbers stay as they are.
fn dump_as_json(dump: &str, logs: &[DumpedLog<'_>], form: Form) -> String {
    let objects = |part: &str| -> String {
        let is_json = |line: &str| form == Form::Json && !line.starts_with("==== ");
        part.split_inclusive('\n').map(|line| if is_json(line) { line } else { "\n" }).collect()
    };
    let (mut json, mut done) = (String::new(), 0);
    for log in logs {
        let start = log.text.as_ptr().addr() - dump.as_ptr().addr();
        json += &objects(&dump[done..start]);
        let origin = json!({"namespace_name": log.namespace, "pod_name": log.pod, "container_name": log.container});
        for line in log.text.split_inclusive('\n') {
            json += &json!({"log": line, "kubernetes": origin}).to_string();
            json.push('\n');
        }
        done = start + log.text.len();
    }
    json + &objects(&dump[done..])
}
