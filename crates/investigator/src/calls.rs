//! The calls that the investigator makes.

use serde::Serialize;
use serde_json::json;

use super::memory::Memory;
use super::question::{Search, Severity};
use cairn_core::entity::{Entity, EntityKind};
use cairn_core::facts::Signal;
use cairn_session::Call;
use cairn_tools::host::{NoArgs, RecallArgs};
use cairn_tools::telemetry::{
    ChangesArgs, Filter, ObjectsArgs, ProblemsArgs, RecordsArgs, Tool, TraceArgs,
};

/// The raw records that are read of a template or a search.
const EXAMPLES: usize = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum View {
    Edges,
    Logs,
    Spans,
    Metrics,
    Events,
}

impl View {
    pub const ALL: [Self; 5] = [Self::Edges, Self::Logs, Self::Spans, Self::Metrics, Self::Events];

    pub fn signal(self) -> Signal {
        match self {
            Self::Logs => Signal::Logs,
            Self::Spans | Self::Edges => Signal::Traces,
            Self::Metrics => Signal::Metrics,
            Self::Events => Signal::Events,
        }
    }

    /// The view of one service, unless the overview rules it out.
    pub fn of(self, memory: &Memory, service: &str) -> Option<Call> {
        self.filtered(memory, Some(service), None).filter(|_| memory.may_know(service))
    }

    pub fn of_all(self, memory: &Memory) -> Option<Call> {
        self.filtered(memory, None, None)
    }

    pub fn until(self, memory: &Memory, time: Option<&str>) -> Option<Call> {
        self.filtered(memory, None, time)
    }

    fn filtered(self, memory: &Memory, service: Option<&str>, to: Option<&str>) -> Option<Call> {
        let tool = match self {
            Self::Logs => Tool::LogPatterns,
            Self::Spans => Tool::SpanPatterns,
            Self::Edges => Tool::ServiceEdges,
            Self::Metrics => Tool::Metrics,
            Self::Events => Tool::Events,
        };
        let (service, to) = (service.map(str::to_owned), to.map(str::to_owned));
        (memory.has(self.signal()) && memory.offers(tool.into()))
            .then(|| call(tool.into(), Filter { service, from: None, to }))
    }
}

pub fn overview() -> Call {
    call(Tool::Overview.into(), NoArgs {})
}

pub fn changes(at: Option<&str>) -> Call {
    call(Tool::Changes.into(), ChangesArgs { at: at.map(str::to_owned) })
}

pub fn trace(id: &str) -> Call {
    call(Tool::Trace.into(), TraceArgs { id: id.to_owned(), ..TraceArgs::default() })
}

pub fn examples(template: &str) -> Call {
    records(RecordsArgs { template: Some(template.to_owned()), ..RecordsArgs::default() })
}

pub fn search(search: &Search, service: Option<String>) -> Call {
    let Search { phrase, words, severity, from, to, .. } = search.clone();
    let level = severity.map(|one| if one == Severity::Error { "error" } else { "warn" });
    records(RecordsArgs {
        filter: Filter { service, from, to },
        level: level.map(str::to_owned),
        contains: phrase,
        words: (!words.is_empty()).then(|| words.join(" ")),
        ..RecordsArgs::default()
    })
}

fn records(arguments: RecordsArgs) -> Call {
    call(Tool::Records.into(), RecordsArgs { limit: Some(EXAMPLES), ..arguments })
}

pub fn problems() -> Call {
    call(Tool::Problems.into(), ProblemsArgs::default())
}

pub fn object(object: &Entity) -> Option<Call> {
    let Entity { kind: EntityKind::Object(kind), namespace, name } = object.clone() else {
        return None;
    };
    Some(call(Tool::Objects.into(), ObjectsArgs { kind: Some(kind), name: Some(name), namespace }))
}

pub fn recall(pointer: &str) -> Call {
    call("recall_observation", RecallArgs { pointer: pointer.to_owned(), ..RecallArgs::default() })
}

/// A call without its unset arguments.
pub fn call(name: &str, arguments: impl Serialize) -> Call {
    let mut arguments = json!(arguments);
    if let Some(fields) = arguments.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    Call { name: name.to_owned(), arguments: arguments.to_string(), ..Call::default() }
}

/// A canonical key, equal for two calls that ask the same.
pub fn key(call: &Call) -> String {
    format!("{}{}", call.name, call.arguments.replace(['"', '\\'], ""))
}

pub fn reads_telemetry(call: &Call) -> bool {
    !matches!(&*call.name, "plan" | "note" | "read_notes" | "conclude" | "recall_observation")
}
