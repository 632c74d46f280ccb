//! Which server a model is asked at, and which of the configured keys and options go there.

use super::config::Config;
use super::console::UsageError;
use cairn_model::{Address, Api, Provider, Route, ServerOptions};
use cairn_platform::http::parse_url;
use cairn_session::{BUILTIN, Settings};

/// The route of the model in `settings`. `flag` is `--base-url`.
pub fn find(flag: Option<&str>, config: &Config, settings: &Settings) -> Route {
    let address = address(flag, config, settings);
    let model = settings.model.clone();
    if is_configured_for(&address, config, &model) {
        let (key_variable, options) = (config.api_key_env.clone(), config.server.clone());
        return Route { model, address, key_variable, options };
    }
    let idle_seconds = config.server.idle_seconds;
    let mut options = ServerOptions { idle_seconds, ..ServerOptions::default() };
    // A file that names no model, server or protocol adds its fields to any request.
    if own_model(config).is_none() && config.base_url.is_none() && config.server.api.is_none() {
        options.body.clone_from(&config.server.body);
    }
    Route { model, address, key_variable: None, options }
}

/// Whether the file's key, headers and protocol belong at `address`. They were written for the file's
/// server or else for its model's provider, and serve besides only a server that the operator names.
fn is_configured_for(address: &Address, config: &Config, model: &str) -> bool {
    let own = Provider::of(own_model(config).unwrap_or_default(), config.server.api);
    matches!(address, Address::Named(_))
        || config.base_url.is_none() && own == Provider::of(model, api_for(config, model))
}

fn own_model(config: &Config) -> Option<&str> {
    config.model.as_deref().filter(|model| *model != BUILTIN)
}

/// The file's protocol says nothing about the provider of another model than the file's.
fn api_for(config: &Config, model: &str) -> Option<Api> {
    config.server.api.filter(|_| own_model(config).is_none_or(|own| own == model))
}

/// Writes the server into `settings`, without the query and credentials of its URL.
pub fn record(
    flag: Option<&str>,
    config: &Config,
    settings: &mut Settings,
) -> Result<(), UsageError> {
    let provider =
        Provider::of(&settings.model, api_for(config, &settings.model)).name().to_owned();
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
    let provider = Provider::of(&settings.model, api_for(config, &settings.model));
    let is_certain = Provider::named(&settings.model, api_for(config, &settings.model)).is_some();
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
