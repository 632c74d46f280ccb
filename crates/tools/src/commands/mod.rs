//! Outside programs as tools: one for each command set, one for any other command, and
//! `recent_changes`, which reads several sets.

mod locks;
mod recent;
mod result;

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::telemetry::{TelemetryTools, Tool};
use crate::{Effect, Output, ToolError, Toolset, host, mcp, schema};
pub use cairn_commands::{Declarations, withhold};
use cairn_commands::{Invocation, Kind, Reading, Set, Values};
use cairn_session::{Settings, Task, ToolSpec};
pub use recent::{RECENT_CHANGES, RecentChangesArgs};

pub const RUN_COMMAND: &str = "run_command";
/// The argument of a set's tool that chooses among its commands.
const COMMAND: &str = "command";

#[derive(Debug, Deserialize, JsonSchema)]
struct RunArgs {
    argv: Vec<String>,
}

pub struct Commands {
    sets: Vec<Set>,
    /// Where any other command runs. Without one, none is offered.
    directory: Option<PathBuf>,
    namespaces: Vec<String>,
    at: Option<Timestamp>,
    view_tokens: usize,
    telemetry: Option<Arc<dyn TelemetryTools>>,
}

impl Commands {
    /// The sets that a task turns on, aimed at its cluster and its repository.
    pub fn new(task: &Task, declared: &Declarations) -> Result<Self, ToolError> {
        let namespaces = task.kube.iter().flat_map(|kube| kube.namespaces.clone());
        let namespaces: Vec<_> = namespaces.collect();
        let directory = task.commands.as_ref().map(|commands| commands.directory.clone());
        let set = |name: &String| {
            if is_taken(name) {
                return Err(format!(
                    "[commands.{name}]: cairn has a tool of that name. Choose another"
                ));
            }
            let mut set = Set::named(name, declared)?;
            if let Some(kube) = task.kube.as_ref().filter(|_| name == "kubectl" || name == "helm") {
                set.preset("context", &kube.context);
                namespaces.iter().for_each(|namespace| set.preset("namespace", namespace));
            }
            let repositories =
                task.paths.iter().filter(|path| name == "git" && path.join(".git").exists());
            repositories.chain(&directory).for_each(|directory| set.preset_directory(directory));
            Ok(set)
        };
        let names = task.commands.iter().flat_map(|commands| &commands.names);
        let sets = names.map(set).collect::<Result<_, _>>().map_err(ToolError)?;
        let view_tokens = task.settings.view_tokens();
        Ok(Self { sets, directory, namespaces, at: task.at, view_tokens, telemetry: None })
    }

    /// With the telemetry whose onset, findings and cluster `recent_changes` reads.
    pub fn beside(self, telemetry: Option<Arc<dyn TelemetryTools>>) -> Self {
        Self { telemetry, ..self }
    }

    /// Without the tool that needs approval, for a caller that cannot ask for it.
    pub fn read_only(self) -> Self {
        Self { directory: None, ..self }
    }

    /// Tries each set, for `cairn doctor`: its name, and what it showed or why it failed.
    pub async fn check(&self) -> Vec<(String, Result<String, String>)> {
        let check = async |set: &Set| {
            let outcome = match set.check() {
                Some(check) => {
                    recent::stdout(set, check, &[]).await.map(|_| format!("{check} works"))
                }
                None => Ok("declared; name a command in `check` to try it".to_owned()),
            };
            (format!("commands {}", set.name), outcome.map_err(|gap| gap.reason))
        };
        futures::future::join_all(self.sets.iter().map(check)).await
    }

    fn set(&self, name: &str) -> Option<&Set> {
        self.sets.iter().find(|set| set.name == name)
    }

    async fn run_declared(&self, set: &Set, arguments: &str) -> Result<Output, ToolError> {
        let plain = |(name, value): (String, Value)| match value {
            Value::String(text) => Ok((name, text)),
            Value::Number(_) | Value::Bool(_) => Ok((name, value.to_string())),
            _ => Err(ToolError("each argument must be one string or number".to_owned())),
        };
        let mut values: Values =
            schema::object(arguments)?.into_iter().map(plain).collect::<Result<_, _>>()?;
        values.retain(|_, value| !value.trim().is_empty());
        let command = values.remove(COMMAND).unwrap_or_default();
        let (invocation, reading) = set.request(command.trim(), &values).map_err(ToolError)?;
        match reading {
            Reading::LockWaits => locks::read(&set.name, &invocation).await,
            Reading::Records => result::of(&set.name, &invocation, Some(self.view_tokens)).await,
            Reading::Text => result::of(&set.name, &invocation, None).await,
        }
    }
}

#[async_trait]
impl Toolset for Commands {
    fn specs(&self) -> Vec<ToolSpec> {
        let other = self.directory.as_ref().map(|_| {
            schema::spec::<RunArgs>(RUN_COMMAND, "Any other program, if the operator approves.")
        });
        self.sets.iter().map(spec).chain(self.recent_changes_spec()).chain(other).collect()
    }

    async fn call(&self, name: &str, arguments: &str) -> Result<Output, ToolError> {
        match (self.set(name), name) {
            (Some(set), _) => self.run_declared(set, arguments).await,
            (None, RECENT_CHANGES) => self.recent_changes(schema::parse(arguments)?).await,
            (None, _) => {
                let invocation =
                    Invocation { directory: self.directory.clone(), ..approvable(arguments)? };
                result::of(&invocation.program, &invocation, Some(self.view_tokens)).await
            }
        }
    }

    fn effect(&self, name: &str, arguments: &str) -> Effect {
        // A call that names no program runs nothing, and `call` says what is wrong with it.
        match self.set(name).is_none() && name != RECENT_CHANGES && approvable(arguments).is_ok() {
            true => Effect::NeedsApproval,
            false => Effect::ReadOnly,
        }
    }
}

fn approvable(arguments: &str) -> Result<Invocation, ToolError> {
    invocation(schema::parse::<RunArgs>(arguments)?.argv)
}

fn invocation(argv: Vec<String>) -> Result<Invocation, ToolError> {
    Invocation::new(argv).ok_or(ToolError("name a program to run".to_owned()))
}

fn spec(set: &Set) -> ToolSpec {
    let mut properties = Map::from_iter([(COMMAND.to_owned(), json!({"type": "string"}))]);
    for (name, parameter) in set.parameters() {
        let mut schema =
            json!({"type": if parameter.kind == Kind::Integer { "integer" } else { "string" }});
        if !parameter.choices.is_empty() && parameter.kind != Kind::Integer {
            schema["enum"] = json!(parameter.choices);
        }
        if let Some(description) = &parameter.description {
            schema["description"] = json!(description);
        }
        properties.insert(name.clone(), schema);
    }
    let parameters = json!({"type": "object", "properties": properties, "required": [COMMAND]});
    ToolSpec { name: set.name.clone(), description: set.description(), parameters }
}

fn is_taken(name: &str) -> bool {
    Tool::named(name).is_ok()
        || host::specs().iter().any(|spec| spec.name == name)
        || ["plan", "query", "discover_skills", mcp::CALL_TOOL, RUN_COMMAND, RECENT_CHANGES]
            .contains(&name)
}

/// Whether a call's arguments go to another program, which must not be handed a credential.
pub fn is_command(name: &str, arguments: &str) -> bool {
    name == RUN_COMMAND || schema::object(arguments).is_ok_and(|given| given.contains_key(COMMAND))
}

/// Runs what the operator typed. When `interrupt` is ready, the output so far becomes the result.
/// Dropping the future stops the program and its children.
pub async fn run_for_operator(
    argv: Vec<String>,
    interrupt: impl Future<Output = ()>,
) -> Result<Output, ToolError> {
    let invocation = invocation(argv)?;
    let captured = invocation.run(interrupt).await;
    let captured = captured.map_err(|error| ToolError(result::not_started(&invocation, &error)))?;
    result::output(invocation.program, captured, Some(Settings::default().view_tokens())).await
}
