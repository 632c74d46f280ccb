//! The tools of MCP servers, behind one generic tool.
//!
//! One server's catalogue can fill a small model's whole window, so it stays out of the fixed tool
//! list: `discover_skills` finds a tool, and `call_tool` calls it.

mod child;
mod config;
mod connection;
mod oauth;
mod redirect;
pub(crate) mod result;

use async_trait::async_trait;
use futures::future::join_all;
use rmcp::model::Tool;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};
use tokio::task::spawn_blocking;

pub use self::config::{Servers, read_json};
use self::connection::{Connection, Failure};
pub use self::oauth::SignIns;
use super::{Effect, Output, ToolError, Toolset, schema};
use cairn_core::facts::{Gap, Inventory};
use cairn_core::text;
use cairn_redact::Keys;
use cairn_session::ToolSpec;

pub const CALL_TOOL: &str = "call_tool";
/// The most of a server's message that a gap or an error quotes.
const REASON_CHARS: usize = 400;

#[derive(Debug, Deserialize, JsonSchema)]
struct CallArgs {
    name: String,
    #[serde(default)]
    arguments: Map<String, Value>,
}

pub struct Mcp {
    servers: Vec<Server>,
    /// A server may echo the key that it was given.
    keys: Keys,
    view_tokens: usize,
}

struct Server {
    connection: Connection,
    /// The error says why it did not start.
    tools: Result<Vec<Tool>, String>,
}

impl Mcp {
    /// Starts the servers side by side. One that fails is a gap. No child inherits the variables
    /// in `withheld`, unless its own `env` names them.
    pub async fn start(
        servers: Servers,
        withheld: &[&str],
        keys: Keys,
        sign_ins: &SignIns,
        view_tokens: usize,
    ) -> Self {
        let withheld: Vec<_> = withheld.iter().map(ToString::to_string).collect();
        let enabled = servers.into_iter().filter(|(_, config)| !config.disabled);
        let starts = enabled.map(|(name, config)| {
            let connection = Connection::new(name, config, withheld.clone());
            async { Server { tools: connection.tools(sign_ins).await, connection } }
        });
        Self { servers: join_all(starts).await, keys, view_tokens }
    }

    /// Every tool, under the name by which `call_tool` takes it.
    pub fn catalogue(&self) -> Vec<ToolSpec> {
        let spec = |(server, tool): (&Connection, &Tool)| ToolSpec {
            name: self.listed_name(server, tool),
            description: format!(
                "({}, by {CALL_TOOL}) {}",
                server.name,
                tool.description.as_deref().unwrap_or_default()
            ),
            parameters: tool.schema_as_json_value(),
        };
        self.tools().map(spec).collect()
    }

    fn tools(&self) -> impl Iterator<Item = (&Connection, &Tool)> {
        self.servers
            .iter()
            .flat_map(|server| server.tools.iter().flatten().map(|tool| (&server.connection, tool)))
    }

    fn listed_name(&self, server: &Connection, tool: &Tool) -> String {
        if self.tools().filter(|(_, other)| other.name == tool.name).count() == 1 {
            tool.name.to_string()
        } else {
            format!("{}.{}", server.name, tool.name)
        }
    }

    /// A tool by its name alone, or after its server's in any of the usual spellings.
    fn find(&self, name: &str) -> Result<(&Connection, &Tool), ToolError> {
        let exact: Vec<_> = self.tools().filter(|(_, tool)| tool.name == name).collect();
        let qualified = self.tools().find(|(server, tool)| {
            let rest = name.trim_start_matches("mcp__").strip_prefix(&server.name);
            rest.is_some_and(|rest| rest.trim_start_matches(['.', '/', ':', '_']) == tool.name)
        });
        match (&exact[..], qualified) {
            (&[only], _) | (_, Some(only)) => Ok(only),
            _ => Err(self.unknown(&text::one_line(name, 80))),
        }
    }

    fn unknown(&self, name: &str) -> ToolError {
        let mut near: Vec<_> = self.tools().collect();
        near.sort_by_cached_key(|(_, tool)| strsim::levenshtein(name, &tool.name));
        let near: Vec<_> =
            near.iter().take(3).map(|(server, tool)| self.listed_name(server, tool)).collect();
        ToolError(if near.is_empty() {
            "no MCP server is running, so there is no tool to call".to_owned()
        } else {
            format!(
                "{name:?} does not name one tool. Nearest: {}. discover_skills finds others",
                near.join(", ")
            )
        })
    }

    fn quote(&self, reason: &str) -> String {
        text::one_line(&self.keys.hide(reason), REASON_CHARS)
    }
}

#[async_trait]
impl Toolset for Mcp {
    fn specs(&self) -> Vec<ToolSpec> {
        let names: Vec<_> =
            self.servers.iter().map(|server| server.connection.name.as_str()).collect();
        let description = format!(
            "Call a tool of {}. Find it and its arguments with discover_skills.",
            names.join(", ")
        );
        if names.is_empty() {
            Vec::new()
        } else {
            vec![schema::spec::<CallArgs>(CALL_TOOL, &description)]
        }
    }

    async fn call(&self, _name: &str, arguments: &str) -> Result<Output, ToolError> {
        let CallArgs { name, arguments } = schema::parse(arguments)?;
        let (server, tool) = self.find(name.trim())?;
        server.note_tokens().await;
        let answer = server.call(&tool.name, arguments).await;
        let tokens = server.note_tokens().await;
        let quote = |reason: &str| self.quote(&tokens.hide(reason));
        let failed = |reason: &str| result::failure(&server.name, &tool.name, &quote(reason));
        match answer.and_then(result::body) {
            Ok(body) => {
                let body = self.keys.hide(&tokens.hide(&body)).into_owned();
                let (server, tool, tokens) =
                    (server.name.clone(), tool.name.clone(), self.view_tokens);
                let mining = spawn_blocking(move || result::output(&server, &tool, &body, tokens));
                Ok(mining.await.unwrap_or_else(|crash| failed(&crash.to_string())))
            }
            Err(Failure::Down(reason)) => Ok(failed(&reason)),
            Err(Failure::Rejected(reason)) => Err(ToolError(format!(
                "{}. discover_skills(name={name:?}) shows what the tool takes",
                quote(&reason)
            ))),
        }
    }

    fn inventory(&self) -> Inventory {
        let gap = |server: &Server| {
            let reason = format!(
                "the MCP server did not start: {}",
                self.quote(server.tools.as_ref().err()?)
            );
            Some(Gap { source: server.connection.name.clone(), reason })
        };
        Inventory { gaps: self.servers.iter().filter_map(gap).collect(), ..Inventory::default() }
    }

    /// Decided by annotation and not by name: some servers use one name for a tool's read-only and
    /// writing forms.
    fn effect(&self, _name: &str, arguments: &str) -> Effect {
        // A call that names no tool runs nothing, and `call` says what is wrong with it.
        let Ok((server, tool)) =
            schema::parse(arguments).and_then(|call: CallArgs| self.find(call.name.trim()))
        else {
            return Effect::ReadOnly;
        };
        match tool.annotations.as_ref().and_then(|hints| hints.read_only_hint) {
            Some(true) => Effect::ReadOnly,
            _ if server.config.allows(&tool.name) => Effect::Allowed,
            _ => Effect::NeedsApproval,
        }
    }

    async fn close(&self) {
        join_all(self.servers.iter().map(|server| server.connection.close())).await;
    }
}
