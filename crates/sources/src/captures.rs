//! Separates saved Kubernetes state from telemetry. A capture is recognized by its content.

use serde_json::json;

use super::kubernetes::{is_fetched_events, snapshot};
use cairn_core::facts::Gap;
use cairn_core::text;
use cairn_kube::{Builder, Cluster, Form, dump_logs, recognize};
use cairn_telemetry::index::file_gap;
use cairn_telemetry::read::Input;

/// A capture is held in memory whole. This is about 25,000 pods as `kubectl get -o json` prints them.
const MAX_BYTES: usize = 256 << 20;

/// Reads the captures among `inputs` into a cluster, and leaves the inputs that hold records.
pub fn extract(inputs: &mut Vec<Input>, gaps: &mut Vec<Gap>) -> Cluster {
    let (mut builder, mut snapshots) = (Builder::default(), Vec::new());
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
        recognize(&head).is_none_or(|form| read(input, form, &mut builder, gaps))
    });
    let mut reader = snapshot::Reader::default();
    for input in snapshots.iter().rev() {
        reader.read(&input.prefix(usize::MAX).0, &mut builder);
    }
    let cluster = builder.build();
    gaps.extend_from_slice(cluster.gaps());
    cluster
}

/// Reads a capture, and returns whether it is to be indexed too.
fn read(input: &mut Input, form: Form, builder: &mut Builder, gaps: &mut Vec<Gap>) -> bool {
    let (text, failure) = input.prefix(MAX_BYTES + 1);
    builder.read(&input.name, text::prefix(&text, MAX_BYTES));
    if text.len() > MAX_BYTES {
        let reason = "cluster state was read from its first 256 MiB; save one namespace to a file";
        gaps.push(file_gap(&input.name, reason.to_owned()));
    }
    // The index reads the events, restarts and container logs in JSON, and the lines of a journal.
    if matches!(form, Form::Json | Form::Journal) {
        return true;
    }
    gaps.extend(failure.map(|cause| file_gap(&input.name, format!("read only in part: {cause}"))));
    let logs = container_logs(&text);
    input.replace_content(logs.as_bytes().into());
    !logs.is_empty()
}

/// The container logs in `cluster-info dump -o yaml`, as JSON lines in the form of Fluent Bit.
fn container_logs(dump: &str) -> String {
    let mut lines = String::new();
    for log in dump_logs(dump) {
        let origin = json!({"namespace_name": log.namespace, "pod_name": log.pod, "container_name": log.container});
        for line in log.text.split_inclusive('\n') {
            lines += &json!({"log": line, "kubernetes": origin}).to_string();
            lines.push('\n');
        }
    }
    lines
}
