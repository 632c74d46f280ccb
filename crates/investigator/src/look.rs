//! The things that the investigator can look at: each is one call, and then one note.

use serde::Serialize;
use serde_json::{Value, json};

use cairn_session::{Call, ResultId};

/// The title of a `Look::Reread`, up to the service.
pub const REREAD: &str = "Changes in ";

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Look {
    Overview,
    Changes,
    /// What the result of `changes` says about a service, beyond what was noted of it.
    Reread(ResultId, String),
    /// Of one service, or of all.
    View(View, Option<String>),
    Trace(String),
    /// The raw records of a service: of one template, or any.
    Records(String, Option<String>),
    Runbook(String),
    /// A result or a record that the operator asks for.
    Pointer(String),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum View {
    Logs,
    Spans,
    Edges,
    Metrics,
    Events,
}

impl View {
    pub const ALL: [Self; 5] = [Self::Logs, Self::Spans, Self::Edges, Self::Metrics, Self::Events];

    pub fn tool(self) -> &'static str {
        match self {
            Self::Logs => "log_patterns",
            Self::Spans => "span_patterns",
            Self::Edges => "service_edges",
            Self::Metrics => "metrics",
            Self::Events => "events",
        }
    }

    /// The signal that it shows, as the overview calls it.
    pub fn signal(self) -> &'static str {
        match self {
            Self::Logs => "logs",
            Self::Spans | Self::Edges => "traces",
            Self::Metrics => "metrics",
            Self::Events => "events",
        }
    }

    fn noun(self) -> &'static str {
        match self {
            Self::Logs => "Logs",
            Self::Spans => "Spans",
            Self::Edges => "Calls",
            Self::Metrics => "Metrics",
            Self::Events => "Events",
        }
    }

    pub fn of(self, service: &str) -> Look {
        Look::View(self, Some(service.to_owned()))
    }
}

impl Look {
    /// How its note begins, which is how the investigator knows later that it has looked.
    pub fn title(&self) -> String {
        match self {
            Self::Overview => "Overview".to_owned(),
            Self::Changes => "Changes".to_owned(),
            Self::Reread(_, service) => format!("{REREAD}{service}"),
            Self::View(view, service) => {
                format!("{} of {}", view.noun(), service.as_deref().unwrap_or("all services"))
            }
            Self::Trace(id) => format!("Trace {id}"),
            Self::Records(service, _) => format!("Raw records of {service}"),
            Self::Runbook(name) => format!("Runbook {name}"),
            Self::Pointer(pointer) => format!("Recalled {pointer}"),
        }
    }

    pub fn call(&self) -> Call {
        match self {
            Self::Overview => call("overview", json!({})),
            Self::Changes => call("changes", json!({})),
            Self::Reread(result, service) => call(
                "recall_observation",
                json!({ "pointer": result, "grep": format!(": {service}: ") }),
            ),
            Self::View(view, Some(service)) => call(view.tool(), json!({ "service": service })),
            Self::View(view, None) => call(view.tool(), json!({})),
            Self::Trace(id) => call("trace", json!({ "id": id })),
            Self::Records(service, Some(template)) => {
                call("records", json!({ "service": service, "template": template, "limit": 3 }))
            }
            Self::Records(service, None) => {
                call("records", json!({ "service": service, "limit": 3 }))
            }
            Self::Runbook(name) => call("discover_skills", json!({ "name": name })),
            Self::Pointer(pointer) => call("recall_observation", json!({ "pointer": pointer })),
        }
    }

    /// The look that made a call.
    pub fn of(call: &Call) -> Option<Self> {
        let arguments: Value = serde_json::from_str(&call.arguments).ok()?;
        let text = |key: &str| arguments[key].as_str().map(str::to_owned);
        Some(match call.name.as_str() {
            "overview" => Self::Overview,
            "changes" => Self::Changes,
            "recall_observation" => match text("grep") {
                Some(grep) => {
                    let service = grep.strip_prefix(": ")?.strip_suffix(": ")?;
                    Self::Reread(text("pointer")?.parse().ok()?, service.to_owned())
                }
                None => Self::Pointer(text("pointer")?),
            },
            "trace" => Self::Trace(text("id")?),
            "records" => Self::Records(text("service")?, text("template")),
            "discover_skills" => Self::Runbook(text("name")?),
            tool => Self::View(View::ALL.into_iter().find(|v| v.tool() == tool)?, text("service")),
        })
    }
}

pub fn call(name: &str, arguments: impl Serialize) -> Call {
    Call { name: name.to_owned(), arguments: json!(arguments).to_string(), ..Call::default() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_look_is_known_again_by_its_call() {
        let name = || "a \"b\"".to_owned();
        let others = [
            Look::Overview,
            Look::Changes,
            Look::Reread(ResultId(2), name()),
            Look::View(View::Logs, None),
            Look::Trace(name()),
            Look::Records(name(), Some("t3".to_owned())),
            Look::Runbook(name()),
            Look::Pointer(name()),
        ];
        for look in View::ALL.map(|view| view.of(&name())).into_iter().chain(others) {
            assert_eq!(Look::of(&look.call()), Some(look));
        }
    }
}
