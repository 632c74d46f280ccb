//! From a source's settings and the kubeconfig to a client.

use std::path::{Path, PathBuf};

use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use reqwest::header::AUTHORIZATION;
use secrecy::ExposeSecret;
use serde_json::json;

use super::api::Api;
use super::{Settings, login};
use crate::http::{CONNECT_TIMEOUT, Connection, Failure, headers, setup};
use cairn_core::text;
use cairn_platform::http::{is_loopback, parse_url, root_cause};
use cairn_redact::Keys;

/// `wanted`, or else the current context, if the kubeconfig has it.
pub fn context_name(wanted: Option<&str>) -> Result<String, Failure> {
    chosen(&load(None)?, wanted)
}

/// A client, and the namespaces to read: those of the settings, the context's own, or none for all.
pub async fn connect(
    settings: &Settings,
    connection: &Connection,
) -> Result<(Api, Vec<String>), Failure> {
    let (mut file, wanted) = match &connection.url {
        Some(url) => (for_url(url)?, None),
        None => (load(settings.kubeconfig.as_deref())?, settings.context.as_deref()),
    };
    let name = chosen(&file, wanted)?;
    let context = file.contexts.iter().find(|named| named.name == name);
    let context = context.and_then(|named| named.context.clone()).unwrap_or_default();
    let cluster = file.clusters.iter_mut().find(|named| named.name == context.cluster);
    let cluster = cluster.and_then(|named| named.cluster.as_mut()).ok_or_else(|| {
        setup(format!("the kubeconfig has no cluster {:?}", text::one_line(&context.cluster, 80)))
    })?;
    let server = cluster.server.as_deref().and_then(parse_url);
    let server = server.ok_or_else(|| setup("the server must start with http:// or https://"))?;
    if let Some(path) = &connection.ca_file {
        cluster.certificate_authority = Some(path.display().to_string());
        cluster.certificate_authority_data = None;
    }
    cluster.proxy_url = connection.proxy.clone().or(cluster.proxy_url.take());
    let is_direct = cluster.proxy_url.is_none() && is_loopback(server.as_str());

    let options = KubeConfigOptions { context: Some(name), ..KubeConfigOptions::default() };
    let mut config = kube::Config::from_custom_kubeconfig(file, &options).await.map_err(invalid)?;
    config.proxy_url = config.proxy_url.filter(|_| !is_direct).map(with_scheme);
    (config.connect_timeout, config.default_retry) = (Some(CONNECT_TIMEOUT), false);
    let mut secrets = Vec::new();
    let (headers, user) = (headers(connection, &mut secrets)?, &mut config.auth_info);
    if headers.contains_key(AUTHORIZATION) {
        (user.token, user.token_file, user.exec, user.auth_provider) = (None, None, None, None);
    }
    // As in kubectl, a token's file comes first, since it is renewed.
    if user.token_file.as_ref().is_some_and(|path| Path::new(path).is_file()) {
        user.token = None;
    }
    login::run(user).await?;
    secrets.extend(user.token.as_ref().map(|token| token.expose_secret().to_owned()));
    config.headers = headers.iter().map(|(name, value)| (name.clone(), value.clone())).collect();

    let client = kube::Client::try_from(config).map_err(|error| match error {
        // Its own message quotes the URL, which may hold a password.
        kube::Error::ProxyProtocolUnsupported { .. } => {
            setup("the proxy must be an http, https or socks5 URL")
        }
        error => setup(format!("the kubeconfig cannot be used: {}", root_cause(&error))),
    })?;
    let namespaces = match settings.namespaces.is_empty() {
        true => Vec::from_iter(context.namespace.filter(|name| !name.is_empty())),
        false => settings.namespaces.clone(),
    };
    let origin = server.origin().ascii_serialization();
    Ok((Api { client, origin, keys: Keys::new(secrets) }, namespaces))
}

/// The file at `path`, or else those that kubectl reads. As kubectl does, it passes over the files
/// in `KUBECONFIG` that do not exist.
fn load(path: Option<&Path>) -> Result<Kubeconfig, Failure> {
    let listed = std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty());
    let paths: Vec<PathBuf> = match (path, listed) {
        (Some(path), _) => vec![path.to_owned()],
        (None, Some(list)) => std::env::split_paths(&list).filter(|path| path.exists()).collect(),
        (None, None) => return Kubeconfig::read().map_err(invalid),
    };
    let merge = |all: Kubeconfig, path| all.merge(Kubeconfig::read_from(path)?);
    paths.into_iter().try_fold(Kubeconfig::default(), merge).map_err(invalid)
}

fn for_url(url: &str) -> Result<Kubeconfig, Failure> {
    let file = json!({
        "current-context": "url",
        "contexts": [{"name": "url", "context": {"cluster": "url"}}],
        "clusters": [{"name": "url", "cluster": {"server": url}}],
    });
    Kubeconfig::from_yaml(&file.to_string()).map_err(invalid)
}

fn chosen(file: &Kubeconfig, wanted: Option<&str>) -> Result<String, Failure> {
    let known = || match &file.contexts[..] {
        [] => "It has none: check KUBECONFIG".to_owned(),
        contexts => format!("It has {}", text::some(contexts.iter().map(|one| &one.name), 8)),
    };
    match wanted.or(file.current_context.as_deref()).filter(|name| !name.is_empty()) {
        Some(name) if file.contexts.iter().any(|one| one.name == name) => Ok(name.to_owned()),
        Some(name) => Err(setup(format!("the kubeconfig has no context {name:?}. {}", known()))),
        None => Err(setup(format!("the kubeconfig has no current context. {}", known()))),
    }
}

/// `HTTPS_PROXY` is often set to a bare `host:port`.
fn with_scheme(proxy: http::Uri) -> http::Uri {
    let completed = proxy.scheme().is_none().then(|| format!("http://{proxy}").parse().ok());
    completed.flatten().unwrap_or(proxy)
}

fn invalid(error: KubeconfigError) -> Failure {
    match error {
        // The parser's own message quotes the line, which may hold a key.
        KubeconfigError::Parse(_) => {
            setup("the kubeconfig is not valid; try `kubectl config view`")
        }
        KubeconfigError::ReadConfig(error, path) => {
            setup(format!("cannot read the kubeconfig {}: {error}", path.display()))
        }
        error => setup(error.to_string()),
    }
}
