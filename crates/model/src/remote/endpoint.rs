//! The address of a model's server, and the headers that authorize a request to it.

use std::collections::BTreeMap;

use anyhow::{Context, bail};
use async_openai::config::Config;
use reqwest::header::HeaderMap;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::{Map, Value};
use url::Url;

use super::dialect::Api;
use cairn_platform::http::{parse_url, secret_header};

const OPENAI: &str = "https://api.openai.com/v1";
const AZURE_HOSTS: [&str; 3] =
    [".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com"];
/// A deployment's address needs a version. This one is generally available, and streams usage.
const AZURE_VERSION: &str = "2024-10-21";

/// The `[server]` table of the configuration.
#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ServerOptions {
    /// Absent means Responses for OpenAI itself, and Chat Completions for any other server.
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

/// The library's own configuration would send OpenAI's admin key and organization to any server.
#[derive(Clone)]
pub struct Endpoint {
    /// Without its query, and without a slash at its end.
    base: Url,
    query: Vec<(String, String)>,
    headers: HeaderMap,
    key: SecretString,
}

impl Endpoint {
    pub fn new(
        base_url: Option<&str>,
        key: Option<&SecretString>,
        options: &ServerOptions,
    ) -> anyhow::Result<Self> {
        let Some(mut base) = parse_url(base_url.unwrap_or(OPENAI)) else {
            bail!(
                "the base URL is not an http or https address. Write it like http://localhost:11434/v1"
            );
        };
        let query = base.query_pairs().into_owned().collect();
        base.set_query(None);
        base.set_fragment(None);
        let path = base.path().trim_end_matches('/');
        let path =
            path.trim_end_matches("/chat/completions").trim_end_matches("/responses").to_owned();
        base.set_path(&path);
        let key = key.map_or("", |key| key.expose_secret().trim()).into();
        let mut endpoint = Self { base, query, headers: HeaderMap::new(), key };
        endpoint.complete_address();
        endpoint.authorize(options)?;
        Ok(endpoint)
    }

    fn complete_address(&mut self) {
        if self.is_azure() && self.base.path() == "/" {
            self.base.set_path("/openai/v1");
        }
        if self.is_deployment() && self.query.iter().all(|(name, _)| name != "api-version") {
            self.query.push(("api-version".to_owned(), AZURE_VERSION.to_owned()));
        }
    }

    fn authorize(&mut self, options: &ServerOptions) -> anyhow::Result<()> {
        let key = self.key.expose_secret();
        if key.is_empty() && self.is_openai() {
            bail!("OpenAI needs a key. Set OPENAI_API_KEY, or name another server with --base-url");
        }
        if !key.is_empty() {
            // Azure takes a key in a header of its own, and an Entra token, which is a JWT, as usual.
            let (name, value) = if self.is_azure() && !key.starts_with("eyJ") {
                ("api-key", key.to_owned())
            } else {
                ("authorization", format!("Bearer {key}"))
            };
            let header = secret_header(name, &value).context(
                "the model's key holds a line break or a control character. Copy it again",
            )?;
            self.headers.extend([header]);
        }
        for (name, variable) in &options.headers_env {
            let value = std::env::var(variable).ok().with_context(|| {
                format!("the header {name} takes its value from {variable}, which is not set")
            })?;
            let header = secret_header(name, &value).with_context(|| {
                format!("the header {name:?} or its value in {variable} has a character that is not allowed")
            })?;
            self.headers.extend([header]);
        }
        Ok(())
    }

    fn host(&self) -> &str {
        self.base.host_str().unwrap_or_default()
    }

    pub fn is_openai(&self) -> bool {
        self.host() == "api.openai.com" || self.host().ends_with(".api.openai.com")
    }

    pub fn is_openrouter(&self) -> bool {
        self.host() == "openrouter.ai"
    }

    pub fn is_azure(&self) -> bool {
        self.is_deployment() || AZURE_HOSTS.iter().any(|suffix| self.host().ends_with(suffix))
    }

    fn is_deployment(&self) -> bool {
        self.base.path().contains("/openai/deployments/")
    }

    pub fn has_key(&self) -> bool {
        !self.headers.is_empty()
    }

    /// The address as a message may show it.
    pub fn shown(&self) -> String {
        format!(
            "{}{}",
            self.base.origin().ascii_serialization(),
            self.base.path().trim_end_matches('/')
        )
    }

    /// Whatever a server could echo that must not be shown.
    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        let headers = self.headers.values().filter_map(|value| value.to_str().ok());
        headers.chain([self.key.expose_secret()]).chain(self.base.password())
    }
}

impl Config for Endpoint {
    fn headers(&self) -> HeaderMap {
        self.headers.clone()
    }

    fn url(&self, path: &str) -> String {
        format!("{}{path}", self.api_base())
    }

    fn query(&self) -> Vec<(&str, &str)> {
        self.query.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect()
    }

    fn api_base(&self) -> &str {
        self.base.as_str().trim_end_matches('/')
    }

    fn api_key(&self) -> &SecretString {
        &self.key
    }
}

#[cfg(test)]
mod tests {
    use reqwest::header::AUTHORIZATION;

    use super::*;

    fn endpoint(url: Option<&str>, key: &str) -> anyhow::Result<Endpoint> {
        Endpoint::new(url, Some(&key.into()), &ServerOptions::default())
    }

    #[test]
    fn an_address_is_taken_as_people_paste_it() {
        for url in ["http://h:1/v1", " http://h:1/v1/ ", "http://h:1/v1/chat/completions"] {
            assert_eq!(endpoint(Some(url), "").unwrap().url("/x"), "http://h:1/v1/x");
        }
        let error = endpoint(Some("localhost:11434"), "").err().unwrap();
        assert!(error.to_string().contains("like http://localhost:11434/v1"));
    }

    #[test]
    fn only_openai_needs_a_key() {
        assert!(endpoint(None, " ").err().unwrap().to_string().contains("OPENAI_API_KEY"));
        assert!(endpoint(Some("http://localhost:8080/v1"), "").unwrap().headers.is_empty());
    }

    #[test]
    fn a_key_is_trimmed_and_a_broken_one_is_not_shown() {
        assert_eq!(endpoint(None, "abc\r\n").unwrap().headers[AUTHORIZATION], "Bearer abc");
        let error = format!("{:#}", endpoint(None, "left\nright").err().unwrap());
        assert!(error.contains("line break") && !error.contains("left"), "{error}");
    }

    #[test]
    fn an_azure_resource_gets_its_path_and_its_header() {
        let azure = endpoint(Some("https://acme.openai.azure.com/"), "abc").unwrap();
        assert_eq!(azure.url("/responses"), "https://acme.openai.azure.com/openai/v1/responses");
        assert_eq!(azure.headers["api-key"], "abc");
        let entra = endpoint(Some("https://acme.openai.azure.com/"), "eyJ.a.b").unwrap();
        assert_eq!(entra.headers[AUTHORIZATION], "Bearer eyJ.a.b");
    }

    #[test]
    fn the_shown_address_has_no_password_or_query() {
        let shown = endpoint(Some("https://me:pw@h/v1?key=k"), "").unwrap().shown();
        assert_eq!(shown, "https://h/v1");
    }
}
