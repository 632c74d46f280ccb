//! Which MCP servers there are: `[mcp.NAME]` in config.toml, or the `mcpServers` JSON that other
//! clients use.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use serde::Deserialize;
use serde_json::{Map, Value};

use cairn_core::text;
use cairn_redact::names_a_credential;

pub type Servers = BTreeMap<String, ServerConfig>;

/// Text in `command`, `args`, `env`, `url` and `headers` may hold `${VARIABLE}`.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ServerConfig {
    pub command: Option<String>,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub cwd: Option<PathBuf>,
    #[serde(alias = "serverUrl", alias = "httpUrl")]
    pub url: Option<String>,
    pub headers: BTreeMap<String, String>,
    pub oauth: OAuthConfig,
    /// Tools that may run unasked though not marked read-only. A last `*` matches any ending.
    pub allow: Vec<String>,
    /// For the start, and for each call.
    pub timeout_seconds: Option<u64>,
    pub disabled: bool,
}

/// For a server that does not register its clients. Most servers need none of it.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct OAuthConfig {
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    /// In place of those that the server asks for.
    pub scopes: Vec<String>,
    /// For a client that is registered with one port.
    pub callback_port: Option<u16>,
}

impl OAuthConfig {
    /// From the `oauth` of another client's file, in which anything else is ignored.
    fn from_json(oauth: &Value) -> Self {
        let field = |names: [&str; 2]| names.into_iter().find_map(|name| oauth.get(name));
        let text = |names| field(names).and_then(Value::as_str).map(str::to_owned);
        let scopes = match field(["scopes", "scope"]) {
            Some(Value::Array(scopes)) => scopes.iter().filter_map(Value::as_str).collect(),
            Some(Value::String(scopes)) => scopes.split_whitespace().collect(),
            _ => Vec::new(),
        };
        let port = field(["callbackPort", "callback_port"]).and_then(Value::as_u64);
        Self {
            client_id: text(["clientId", "client_id"]),
            client_secret: text(["clientSecret", "client_secret"]),
            scopes: scopes.into_iter().map(str::to_owned).collect(),
            callback_port: port.and_then(|port| port.try_into().ok()),
        }
    }
}

/// The fields that are read from a JSON file. Other clients' own fields are ignored.
const JSON_FIELDS: [&str; 11] = [
    "command",
    "args",
    "env",
    "cwd",
    "url",
    "serverUrl",
    "httpUrl",
    "headers",
    "allow",
    "timeout_seconds",
    "disabled",
];

impl ServerConfig {
    pub fn allows(&self, tool: &str) -> bool {
        let covers = |rule: &String| {
            rule.strip_suffix('*').map_or(rule == tool, |start| tool.starts_with(start))
        };
        self.allow.iter().any(covers)
    }

    /// The secrets that the server is given, to hide in its output: the values of variables and
    /// headers that are named like credentials, and of such `${VARIABLE}`s in any field.
    pub fn keys(&self) -> Vec<String> {
        let named = self.env.iter().chain(&self.headers);
        let mut keys: Vec<_> = named
            .clone()
            .filter(|(name, _)| is_key(name))
            .filter_map(|(_, value)| expand(value).ok())
            .collect();
        for text in named.map(|(_, value)| value).chain(&self.args).chain(&self.url) {
            let _ = expand_with(text, |name| {
                keys.extend(std::env::var(name).ok().filter(|_| is_key(name)));
                Some(String::new())
            });
        }
        keys.extend(self.oauth.client_secret.iter().filter_map(|secret| expand(secret).ok()));
        keys
    }

    /// Such a server is never signed in to: a refusal means that the key is wrong.
    pub fn has_key_header(&self) -> bool {
        self.headers.keys().any(|name| is_key(name))
    }
}

fn is_key(name: &str) -> bool {
    names_a_credential(name) || name.to_lowercase().ends_with("key")
}

pub fn read_json(path: &Path) -> anyhow::Result<Servers> {
    let read = || parse_json(&text::read(File::open(path)?)?);
    read().with_context(|| format!("cannot read the MCP servers in {}", path.display()))
}

fn parse_json(text: &str) -> anyhow::Result<Servers> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Document {
        #[serde(alias = "servers")]
        mcp_servers: BTreeMap<String, Map<String, Value>>,
    }
    let document: Document = serde_json::from_str(text).map_err(|error| {
        anyhow!(
            r#"{error}. Write it like {{"mcpServers": {{"NAME": {{"command": "…", "args": []}}}}}}"#
        )
    })?;
    let server = |(name, mut fields): (String, Map<String, Value>)| {
        let oauth = fields.get("oauth").map(OAuthConfig::from_json).unwrap_or_default();
        fields.retain(|field, _| JSON_FIELDS.contains(&field.as_str()));
        let config =
            serde_json::from_value(fields.into()).with_context(|| format!("the server {name}"))?;
        Ok((name, ServerConfig { oauth, ..config }))
    };
    document.mcp_servers.into_iter().map(server).collect()
}

/// Replaces `${NAME}`, `${env:NAME}` and `${NAME:-default}` from the environment.
pub fn expand(text: &str) -> anyhow::Result<String> {
    expand_with(text, |name| std::env::var(name).ok())
}

fn expand_with(
    text: &str,
    mut variable: impl FnMut(&str) -> Option<String>,
) -> anyhow::Result<String> {
    let (mut expanded, mut rest) = (String::new(), text);
    while let Some((before, tail)) = rest.split_once("${")
        && let Some((reference, after)) = tail.split_once('}')
    {
        let reference = reference.trim_start_matches("env:");
        let (name, default) = reference
            .split_once(":-")
            .map_or((reference, None), |(name, default)| (name, Some(default)));
        let value = variable(name).or(default.map(str::to_owned));
        expanded += before;
        expanded += value.with_context(|| format!("the variable {name} is not set"))?.trim();
        rest = after;
    }
    Ok(expanded + rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_client_s_file_is_read_as_it_is() {
        let text = r#"{"servers": {"a": {"type": "http", "url": "u", "autoApprove": ["x"], "oauth": {"clientId": "c", "enabled": true}}}, "inputs": []}"#;
        let servers = parse_json(text).unwrap();
        assert_eq!((servers["a"].url.as_deref(), servers["a"].allows("x")), (Some("u"), false));
        assert_eq!(servers["a"].oauth.client_id.as_deref(), Some("c"));
        assert!(parse_json("{}").unwrap_err().to_string().contains("Write it like"));
    }

    #[test]
    fn variables_are_expanded_or_named() {
        let name = "${CARGO_PKG_NAME} ${env:CARGO_PKG_NAME} ${CAIRN_UNSET:-x} ${";
        assert_eq!(expand(name).unwrap(), format!("{0} {0} x ${{", env!("CARGO_PKG_NAME")));
        assert_eq!(
            expand("${CAIRN_UNSET}").unwrap_err().to_string(),
            "the variable CAIRN_UNSET is not set"
        );
    }

    #[test]
    fn the_allow_list_takes_names_and_starts() {
        let config =
            ServerConfig { allow: vec!["ping".into(), "get_*".into()], ..ServerConfig::default() };
        assert_eq!(
            ["ping", "ping_all", "get_logs"].map(|tool| config.allows(tool)),
            [true, false, true]
        );
    }
}
