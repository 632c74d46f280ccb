//! The address of a model's server, its protocol, and the headers that authorize a request to it.

use std::collections::BTreeMap;

use anyhow::{Context, bail};
use reqwest::header::HeaderMap;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::{Map, Value};
use url::Url;

use super::protocol::Api;
use super::provider::{Address, Provider};
use cairn_platform::http::{parse_url, secret_header};

/// A deployment's address needs a version. This one is generally available, and streams usage.
const AZURE_VERSION: &str = "2024-10-21";
/// The variable in which every OpenAI-compatible server's key is customarily given.
const COMPATIBLE_KEY: &str = "OPENAI_API_KEY";
/// How the keys start that only OpenAI issues.
const OPENAI_KEY_PREFIXES: [&str; 3] = ["sk-proj-", "sk-svcacct-", "sk-admin-"];

/// The `[server]` table of the configuration.
#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ServerOptions {
    /// Absent means the provider's own protocol, and Chat Completions for any other server.
    pub api: Option<Api>,
    /// How long the server may be silent.
    pub idle_seconds: u64,
    /// More headers, each with the name of the environment variable that holds its value.
    pub headers_env: BTreeMap<String, String>,
    /// More fields for the body of each request, such as `temperature`.
    pub body: Map<String, Value>,
}

impl Default for ServerOptions {
    fn default() -> Self {
        // A laptop reads a long prompt for minutes before the first token.
        Self { api: None, idle_seconds: 180, headers_env: BTreeMap::new(), body: Map::new() }
    }
}

/// What the operator chose.
#[derive(Debug, Clone)]
pub struct Route {
    pub model: String,
    pub address: Address,
    /// The variable that holds the key, in place of the provider's usual ones.
    pub key_variable: Option<String>,
    pub options: ServerOptions,
}

pub struct Endpoint {
    /// Absent for a gateway or a local server.
    pub provider: Option<Provider>,
    /// The name by which the server knows the model.
    pub model: String,
    pub api: Api,
    pub headers: HeaderMap,
    /// The variable that the key came from, or else the one to set.
    pub key_variable: String,
    base: Url,
    key: SecretString,
}

impl Endpoint {
    /// `variable` reads the environment.
    pub fn new(route: &Route, variable: impl Fn(&str) -> Option<String>) -> anyhow::Result<Self> {
        let by_name = Provider::of(&route.model, route.options.api);
        let address = match &route.address {
            Address::Moved(address) | Address::Named(address) => address.as_str(),
            Address::Usual => by_name.profile().address.with_context(|| {
                let variables = by_name.profile().address_variables.join(" or ");
                format!("{} needs the address of its resource. Set {variables}", route.model)
            })?,
        };
        let mut base = parse_url(address).context(
            "the base URL is not an http or https address. Write it like http://localhost:11434/v1",
        )?;
        let pasted = take_protocol(&mut base);
        let api = route.options.api.or(pasted);
        let is_named = matches!(route.address, Address::Named(_));
        let owner = Provider::at(&base);
        let provider = match is_named {
            true => owner.or((api == Some(Api::Messages)).then_some(Provider::Anthropic)),
            false => Some(by_name),
        };
        let api = api.unwrap_or(match provider {
            Some(Provider::OpenAi) => Api::Responses,
            Some(Provider::Anthropic) => Api::Messages,
            _ => Api::Chat,
        });
        complete(&mut base, provider, api);

        // The compatible variable serves only a server that the operator named, so that a model's
        // name alone never sends OpenAI's key to another provider.
        let own = provider.map_or(&[][..], |provider| provider.profile().key_variables);
        let is_openai_s = variable(COMPATIBLE_KEY)
            .is_some_and(|key| OPENAI_KEY_PREFIXES.iter().any(|start| key.starts_with(start)));
        let takes_compatible = is_named && (provider.is_none() || owner.is_some() && !is_openai_s);
        let variables: Vec<&str> = match &route.key_variable {
            Some(configured) => vec![configured.as_str()],
            None => own.iter().copied().chain(takes_compatible.then_some(COMPATIBLE_KEY)).collect(),
        };
        let found = variables.iter().find_map(|name| Some((*name, variable(name)?)));
        let (key_variable, key) =
            found.unwrap_or((variables.first().copied().unwrap_or(COMPATIBLE_KEY), String::new()));
        let model = provider.map_or(route.model.as_str(), |it| it.own_name(&route.model));
        let mut endpoint = Self {
            provider,
            model: model.to_owned(),
            api,
            headers: HeaderMap::new(),
            key_variable: key_variable.to_owned(),
            base,
            key: key.into(),
        };
        endpoint.authorize(&route.options, variable)?;
        if owner.is_some() && !endpoint.has_key() {
            bail!(
                "{} needs a key for {model}. Set {key_variable}, or name another server with --base-url",
                endpoint.host()
            );
        }
        Ok(endpoint)
    }

    fn authorize(
        &mut self,
        options: &ServerOptions,
        variable: impl Fn(&str) -> Option<String>,
    ) -> anyhow::Result<()> {
        let key = self.key.expose_secret();
        if !key.is_empty() {
            // An Entra token is a JWT. Tokens and OpenRouter's keys go as bearers in any protocol.
            let is_token = key.starts_with("eyJ") || self.key_variable.ends_with("_AUTH_TOKEN");
            let (name, value) = match self.api {
                Api::Messages if !is_token && self.provider != Some(Provider::OpenRouter) => {
                    ("x-api-key", key.to_owned())
                }
                _ if !is_token && self.is_azure() => ("api-key", key.to_owned()),
                _ => ("authorization", format!("Bearer {key}")),
            };
            let header = secret_header(name, &value).context(
                "the model's key holds a line break or a control character. Copy it again",
            )?;
            self.headers.extend([header]);
        }
        for (name, source) in &options.headers_env {
            let value = variable(source).with_context(|| {
                format!("the header {name} takes its value from {source}, which is not set")
            })?;
            let header = secret_header(name, &value).with_context(|| {
                format!("the header {name:?} or its value in {source} has a character that is not allowed")
            })?;
            self.headers.extend([header]);
        }
        Ok(())
    }

    pub fn host(&self) -> &str {
        self.base.host_str().unwrap_or_default()
    }

    pub fn is_azure(&self) -> bool {
        self.provider == Some(Provider::Azure) || is_deployment(&self.base)
    }

    pub fn has_key(&self) -> bool {
        !self.headers.is_empty()
    }

    /// The variable that the key came from.
    pub fn key_source(&self) -> Option<&str> {
        (!self.key.expose_secret().is_empty()).then_some(self.key_variable.as_str())
    }

    pub fn url(&self, api: Api) -> Url {
        let mut url = self.base.clone();
        url.set_path(&format!("{}{}", path(&self.base), api.protocol().path()));
        url
    }

    /// The address as a message may show it.
    pub fn shown(&self) -> String {
        format!("{}{}", self.base.origin().ascii_serialization(), path(&self.base))
    }

    /// Whatever a server could echo that must not be shown.
    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        let headers = self.headers.values().filter_map(|value| value.to_str().ok());
        headers.chain([self.key.expose_secret()]).chain(self.base.password())
    }
}

fn path(url: &Url) -> &str {
    url.path().trim_end_matches('/')
}

fn is_deployment(url: &Url) -> bool {
    url.path().contains("/openai/deployments/")
}

/// People paste the whole URL of an operation. Its end is taken off, and says which protocol it is.
fn take_protocol(url: &mut Url) -> Option<Api> {
    let whole = path(url).to_owned();
    let (api, base) = Api::ALL
        .into_iter()
        .find_map(|api| Some((api, whole.strip_suffix(api.protocol().path())?)))?;
    url.set_path(base);
    Some(api)
}

fn complete(base: &mut Url, provider: Option<Provider>, api: Api) {
    base.set_fragment(None);
    if let Some(provider) = provider.filter(|_| path(base).is_empty()) {
        base.set_path(provider.profile().path);
    }
    // Anthropic's own clients take a base URL without the version.
    if api == Api::Messages && !path(base).ends_with("/v1") {
        base.set_path(&format!("{}/v1", path(base)));
    }
    if is_deployment(base) && base.query_pairs().all(|(name, _)| name != "api-version") {
        base.query_pairs_mut().append_pair("api-version", AZURE_VERSION);
    }
}

#[cfg(test)]
mod tests;
