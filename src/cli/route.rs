//! Which server a model is asked at, and which of the configured keys and options go there.

use super::config::Config;
use super::console::UsageError;
use cairn_model::{Address, Provider, Route, ServerOptions};
use cairn_platform::http::parse_url;
use cairn_session::{BUILTIN, Settings};

/// The route of the model in `settings`. `flag` is `--base-url`.
pub fn find(flag: Option<&str>, config: &Config, settings: &Settings) -> Route {
    let address = address(flag, config, settings);
    let provider = |model: &str| Provider::of(model, config.server.api);
    // The file's key and headers were written for its own model's provider, which is OpenAI where it
    // names none. Another model's name must not carry them elsewhere.
    let configured = config.model.as_deref().filter(|model| *model != BUILTIN);
    let is_configured = matches!(address, Address::Named(_))
        || provider(configured.unwrap_or_default()) == provider(&settings.model);
    let mut options = config.server.clone();
    if !is_configured && configured.is_some() {
        options = ServerOptions { idle_seconds: options.idle_seconds, ..ServerOptions::default() };
    } else if !is_configured && address == Address::Usual {
        options.headers_env.clear();
    }
    let key_variable = config.api_key_env.clone().filter(|_| is_configured);
    Route { model: settings.model.clone(), address, key_variable, options }
}

/// Writes the server into `settings`, without the query and credentials of its URL.
pub fn record(
    flag: Option<&str>,
    config: &Config,
    settings: &mut Settings,
) -> Result<(), UsageError> {
    let provider = Provider::of(&settings.model, config.server.api).name().to_owned();
    (settings.base_url, settings.provider) = match address(flag, config, settings) {
        _ if settings.model == BUILTIN => (None, None),
        Address::Usual => (None, None),
        Address::Moved(url) => (Some(without_secrets(&url)?), Some(provider)),
        Address::Named(url) => (Some(without_secrets(&url)?), None),
    };
    Ok(())
}

/// A session stays with its recorded server unless a flag or the environment names another.
fn address(flag: Option<&str>, config: &Config, settings: &Settings) -> Address {
    let provider = Provider::of(&settings.model, config.server.api);
    let is_certain = Provider::named(&settings.model, config.server.api).is_some();
    let moved = provider.moved_to();
    let owner = settings.provider.as_deref();
    let recorded =
        settings.base_url.clone().filter(|_| owner.is_none_or(|it| it == provider.name()));
    let is_recorded = |url: &String| recorded.is_none() || without_secrets(url).ok() == recorded;
    let named = |url: Option<String>| url.filter(|url| !url.is_empty()).map(Address::Named);
    let is_elsewhere = |url: &&str| !is_certain || moved.as_deref() != Some(*url);
    named(flag.filter(is_elsewhere).map(str::to_owned))
        .or_else(|| moved.clone().filter(|_| is_certain).map(Address::Moved))
        .or_else(|| named(std::env::var("OPENAI_BASE_URL").ok()))
        .or_else(|| named(config.base_url.clone().filter(is_recorded)))
        .or_else(|| named(recorded.clone().filter(|_| owner.is_none())))
        .or_else(|| moved.clone().or(recorded.clone()).map(Address::Moved))
        .unwrap_or(Address::Usual)
}

fn without_secrets(server: &str) -> Result<String, UsageError> {
    let wrong = || {
        UsageError(
            "the base URL must look like https://host/v1 or http://127.0.0.1:8080/v1".to_owned(),
        )
    };
    let url = parse_url(server).ok_or_else(wrong)?;
    Ok(format!("{}{}", url.origin().ascii_serialization(), url.path().trim_end_matches('/')))
}
