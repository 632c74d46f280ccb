//! Turns saved output into the JSON that the API would have returned, as far as it is printed.

mod describe;
mod json;
mod printed;
mod record;
mod sections;
mod table;
mod units;
mod yaml;

use std::borrow::Cow;

use cairn_core::text::{one_line, plural};

pub use record::{Batch, Record};
use sections::{Content, Section};
pub use units::Unit;

/// A way in which cluster state is saved.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Form {
    /// `kubectl get`, with any columns.
    Table,
    /// `kubectl describe`.
    Describe,
    /// `kubectl get -o yaml`, or manifests.
    Yaml,
    /// `kubectl get -o json`, or `kubectl cluster-info dump` (see [`dump_logs`]).
    Json,
    /// `systemctl status` of a node's units.
    UnitStatus,
    /// A node's journal. It is a log too, and should also be read as one.
    Journal,
}

/// The form of a file that starts with `head` (give it 64 KiB), if it holds cluster state.
/// A title may precede the output; a document or a log that only quotes some is not state.
pub fn recognize(head: &str) -> Option<Form> {
    const TITLE_LINES: usize = 3;
    let head = normalized(head);
    let mut other_lines = 0;
    for Section { content, text, .. } in sections::split(&head) {
        let form = match content {
            Content::Output(form) => Some(form).filter(|form| match form {
                Form::Table => table::is_kubectl(text),
                Form::Describe => describe::is_kubectl(text),
                Form::Yaml => yaml::has_objects(text),
                Form::Json => json::has_objects(text),
                Form::UnitStatus | Form::Journal => units::has_node_agent(text),
            }),
            Content::NoResources => Some(Form::Table),
            Content::Refusal => text.contains("cannot list").then_some(Form::Table),
            Content::ContainerLog | Content::Other => None,
        };
        other_lines += meaningful_lines(text);
        if form.is_some() || other_lines > TITLE_LINES || text.contains("```") {
            return form;
        }
    }
    None
}

/// One batch for each output in the file.
pub fn file(path: &str, text: &str) -> Vec<Batch> {
    let text = normalized(text);
    let read = |section: Section| {
        let mut batch = Batch::new(path);
        batch.namespace = section.command.namespace.map(str::to_owned);
        batch.all_namespaces = section.command.all_namespaces;
        match section.content {
            Content::Output(Form::Table) => table::read(&section, &mut batch),
            Content::Output(Form::Describe) => describe::read(&section, &mut batch),
            Content::Output(Form::Yaml) => yaml::read(&section, &mut batch),
            Content::Output(Form::Json) => json::read(&section, &mut batch),
            Content::Output(Form::UnitStatus | Form::Journal) => units::read(&section, &mut batch),
            Content::NoResources => table::read_empty(&section, &mut batch),
            Content::Refusal => batch.problems.push(one_line(section.text, 300)),
            Content::ContainerLog => {}
            Content::Other => {
                let lines = meaningful_lines(section.text) as u64;
                if lines > 0 {
                    let (lines, from) = (plural(lines, "line"), section.line);
                    batch.problems.push(format!("{lines} from line {from} in no known form"));
                }
            }
        }
        if section.command.is_filtered || !batch.problems.is_empty() {
            batch.listed.clear();
        }
        batch
    };
    sections::split(&text).into_iter().map(read).collect()
}

fn normalized(text: &str) -> Cow<'_, str> {
    let text = text.trim_start_matches('\u{feff}');
    if !text.contains(['\r', '\x1b', '\u{feff}']) {
        return Cow::Borrowed(text);
    }
    let text = text.replace("\r\n", "\n").replace('\u{feff}', "");
    Cow::Owned(crate::pattern!(r"\x1b\[[0-9;]*m").replace_all(&text, "").into_owned())
}

fn meaningful_lines(text: &str) -> usize {
    let is_filler = |line: &str| {
        line.is_empty() || line.starts_with(['#', '=']) || line.starts_with("--") || line == "$"
    };
    text.lines().filter(|line| !is_filler(line.trim()) && !line.starts_with("Warning: ")).count()
}

/// One container's log inside `kubectl cluster-info dump`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DumpedLog<'t> {
    pub namespace: &'t str,
    pub pod: &'t str,
    pub container: &'t str,
    pub text: &'t str,
}

/// The container logs in the output of `kubectl cluster-info dump`.
pub fn dump_logs(text: &str) -> Vec<DumpedLog<'_>> {
    fn log(part: &str) -> Option<DumpedLog<'_>> {
        let (title, rest) = part.split_once('\n')?;
        let (container, pod) = title.trim_end().strip_suffix(" ====")?.split_once(" of pod ")?;
        let (namespace, pod) = pod.split_once('/')?;
        let text = rest.split(sections::LOG_END).next()?;
        Some(DumpedLog { namespace, pod, container, text })
    }
    text.split(sections::LOG_START).skip(1).filter_map(log).collect()
}
