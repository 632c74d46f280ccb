//! The providers that cairn knows by a model's name, with their addresses and their variables.

use url::Url;

use super::protocol::Api;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Provider {
    OpenAi,
    Anthropic,
    Gemini,
    Azure,
    OpenRouter,
    Ollama,
}

/// Where a model is served.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Address {
    /// At the usual address of the model's provider.
    Usual,
    /// Where the provider's own variable says, such as `ANTHROPIC_BASE_URL`.
    Moved(String),
    /// At a server that may offer any provider's models, such as a gateway.
    Named(String),
}

pub(super) struct Profile {
    /// Also the prefix that chooses it: `azure/NAME`.
    pub name: &'static str,
    pub address: Option<&'static str>,
    /// What follows an address that has no path.
    pub path: &'static str,
    /// These domains and all below them.
    domains: &'static [&'static str],
    pub address_variables: &'static [&'static str],
    pub key_variables: &'static [&'static str],
}

impl Provider {
    const ALL: [Self; 6] =
        [Self::OpenAi, Self::Anthropic, Self::Gemini, Self::Azure, Self::OpenRouter, Self::Ollama];

    pub(super) fn profile(self) -> Profile {
        match self {
            // `OPENAI_BASE_URL` has come to mean any compatible server, so it gives `Address::Named`.
            Self::OpenAi => Profile {
                name: "openai",
                address: Some("https://api.openai.com"),
                path: "/v1",
                domains: &["api.openai.com"],
                address_variables: &[],
                key_variables: &["OPENAI_API_KEY"],
            },
            Self::Anthropic => Profile {
                name: "anthropic",
                address: Some("https://api.anthropic.com"),
                path: "/v1",
                domains: &["api.anthropic.com"],
                address_variables: &["ANTHROPIC_BASE_URL"],
                key_variables: &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"],
            },
            Self::Gemini => Profile {
                name: "gemini",
                address: Some("https://generativelanguage.googleapis.com"),
                path: "/v1beta/openai",
                domains: &["generativelanguage.googleapis.com"],
                address_variables: &["GOOGLE_GEMINI_BASE_URL", "GEMINI_BASE_URL"],
                key_variables: &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
            },
            Self::Azure => Profile {
                name: "azure",
                address: None,
                path: "/openai/v1",
                domains: &[
                    "openai.azure.com",
                    "cognitiveservices.azure.com",
                    "services.ai.azure.com",
                ],
                address_variables: &["AZURE_OPENAI_ENDPOINT"],
                key_variables: &["AZURE_OPENAI_API_KEY", "AZURE_API_KEY"],
            },
            Self::OpenRouter => Profile {
                name: "openrouter",
                address: Some("https://openrouter.ai"),
                path: "/api/v1",
                domains: &["openrouter.ai"],
                address_variables: &["OPENROUTER_BASE_URL"],
                key_variables: &["OPENROUTER_API_KEY"],
            },
            Self::Ollama => Profile {
                name: "ollama",
                address: Some("http://localhost:11434"),
                path: "/v1",
                domains: &["ollama.com"],
                address_variables: &["OLLAMA_HOST"],
                key_variables: &["OLLAMA_API_KEY"],
            },
        }
    }

    pub fn name(self) -> &'static str {
        self.profile().name
    }

    /// Every variable that may hold a provider's key.
    pub fn key_variables() -> impl Iterator<Item = &'static str> {
        Self::ALL.into_iter().flat_map(|provider| provider.profile().key_variables).copied()
    }

    /// The provider that a model's name, or else the configured protocol, leaves no doubt about.
    pub fn named(model: &str, api: Option<Api>) -> Option<Self> {
        let families = [("claude", Self::Anthropic), ("gemini", Self::Gemini)];
        let found = match model.split_once('/') {
            Some((prefix, _)) => Self::ALL.into_iter().find(|provider| provider.name() == prefix),
            None => families.iter().find(|(family, _)| model.starts_with(family)).map(|it| it.1),
        };
        found.or((api == Some(Api::Messages)).then_some(Self::Anthropic))
    }

    /// Where no server is named, `vendor/model` is OpenRouter's form and `model:tag` is Ollama's.
    pub fn of(model: &str, api: Option<Api>) -> Self {
        Self::named(model, api).unwrap_or(if model.contains('/') {
            Self::OpenRouter
        } else if model.contains(':') && !model.starts_with("ft:") {
            Self::Ollama
        } else {
            Self::OpenAi
        })
    }

    /// The provider that owns the host of `url`.
    pub(super) fn at(url: &Url) -> Option<Self> {
        let host = format!(".{}", url.host_str()?);
        let owns = |domain: &&str| host.ends_with(&format!(".{domain}"));
        Self::ALL.into_iter().find(|provider| provider.profile().domains.iter().any(owns))
    }

    /// The address in the provider's own variable.
    pub fn moved_to(self) -> Option<String> {
        let address = self.profile().address_variables.iter().find_map(|name| variable(name))?;
        Some(if self == Self::Ollama { ollama_url(&address) } else { address })
    }

    /// The name under which the provider itself knows `model`.
    pub(super) fn own_name(self, model: &str) -> &str {
        let rest = model.strip_prefix(self.name()).and_then(|rest| rest.strip_prefix('/'));
        // OpenRouter has models of its own, such as `openrouter/auto`.
        rest.filter(|rest| self != Self::OpenRouter || rest.contains('/')).unwrap_or(model)
    }
}

/// A variable that is set and not blank.
pub(super) fn variable(name: &str) -> Option<String> {
    let value = std::env::var(name).ok()?;
    Some(value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// `OLLAMA_HOST` may leave out the scheme, and then the host or the port.
fn ollama_url(host: &str) -> String {
    match host.rsplit_once(':') {
        _ if host.contains("://") => host.to_owned(),
        Some(("", port)) => format!("http://localhost:{port}"),
        Some((_, port)) if !port.ends_with(']') => format!("http://{host}"),
        _ => format!("http://{host}:11434"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_finds_its_provider_and_loses_only_that_provider_s_prefix() {
        for (model, provider, sent) in [
            ("gpt-5", Provider::OpenAi, "gpt-5"),
            ("ft:gpt-4.1:acme::x", Provider::OpenAi, "ft:gpt-4.1:acme::x"),
            ("claude-opus-5", Provider::Anthropic, "claude-opus-5"),
            ("anthropic/claude-opus-5", Provider::Anthropic, "claude-opus-5"),
            ("gemini-3-pro", Provider::Gemini, "gemini-3-pro"),
            ("azure/ops", Provider::Azure, "ops"),
            ("openrouter/anthropic/claude", Provider::OpenRouter, "anthropic/claude"),
            ("openrouter/auto", Provider::OpenRouter, "openrouter/auto"),
            ("qwen/qwen3:free", Provider::OpenRouter, "qwen/qwen3:free"),
            ("qwen3:8b", Provider::Ollama, "qwen3:8b"),
            ("ollama/qwen3", Provider::Ollama, "qwen3"),
        ] {
            assert_eq!((Provider::of(model, None), provider.own_name(model)), (provider, sent));
        }
    }

    #[test]
    fn a_host_that_only_looks_like_a_provider_s_is_not() {
        let at = |host: &str| Provider::at(&format!("https://{host}/v1").parse().unwrap());
        assert_eq!(at("eu.api.openai.com"), Some(Provider::OpenAi));
        assert_eq!((at("notopenrouter.ai"), at("api.anthropic.com.example")), (None, None));
    }

    #[test]
    fn ollama_s_host_is_read_in_its_short_forms() {
        assert_eq!(
            ["gpu", "gpu:80", ":81", "[::1]", "https://gpu"].map(ollama_url),
            [
                "http://gpu:11434",
                "http://gpu:80",
                "http://localhost:81",
                "http://[::1]:11434",
                "https://gpu"
            ]
        );
    }
}
