//! Signing in to a remote server with OAuth: discovery, registration, PKCE and refresh are the
//! SDK's. Tokens stay in memory, so each run of cairn signs in again.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use reqwest::Url;
use rmcp::transport::auth::{
    AuthClient, AuthorizationManager, AuthorizationRequest, AuthorizationSession,
};
use tokio::sync::Mutex;
use tokio::time::timeout;

use super::config::{ServerConfig, expand};
use super::redirect::{self, Redirect};
use cairn_platform::http::is_loopback;

/// Time for a password and a second factor.
const SIGN_IN_SECONDS: u64 = 180;

pub type Authorized = AuthClient<reqwest::Client>;
type Announce = Arc<dyn Fn(String) + Send + Sync>;

/// The sign-ins of this process, and the way to ask for another. A clone shares the sign-ins.
#[derive(Clone, Default)]
pub struct SignIns {
    /// By the server's URL. It is held during a sign-in, so the user is asked for one at a time.
    done: Arc<Mutex<HashMap<String, Authorized>>>,
    /// Absent where nobody is there to sign in.
    announce: Option<Announce>,
}

impl SignIns {
    /// Shows the user each address to sign in at through `announce`.
    pub fn announced(self, announce: impl Fn(String) + Send + Sync + 'static) -> Self {
        Self { announce: Some(Arc::new(announce)), ..self }
    }

    pub(super) async fn get(&self, url: &str) -> Option<Authorized> {
        self.done.lock().await.get(url).cloned()
    }

    /// Answers a server's `WWW-Authenticate` challenge. `client` will carry the token.
    pub(super) async fn sign_in(
        &self,
        (name, config): (&str, &ServerConfig),
        challenge: &str,
        client: reqwest::Client,
        withheld: &[String],
    ) -> anyhow::Result<Authorized> {
        let url = expand(config.url.as_deref().unwrap_or_default())?;
        ensure!(
            is_private_channel(&url),
            "it wants a valid key in its headers, or https for OAuth"
        );
        let wait = Duration::from_secs(config.timeout_seconds.unwrap_or(SIGN_IN_SECONDS));
        let late = || format!("nobody signed in within {} s. Start cairn again", wait.as_secs());
        let manager = timeout(wait, discover(&url, challenge)).await;
        let manager = manager.context("its OAuth metadata did not come in time")??;
        let announce = self.announce.as_ref().context(
            "it needs a sign-in, and nobody is at a terminal. Run cairn in one, or give a key in its headers",
        )?;
        let mut done = self.done.lock().await;
        let redirect = Redirect::listen(config.oauth.callback_port).await?;
        let authorize = async {
            let session = AuthorizationSession::new(manager, request(config, &redirect)?).await;
            let session = session.map_err(|(_, error)| error).context(
                "cannot begin the sign-in. If the server registers no clients, set oauth.client_id",
            )?;
            let address = session.get_authorization_url();
            ensure!(is_private_channel(address), "its sign-in page is not served over https");
            announce(format!("Sign in to {name} in your browser: {address}"));
            redirect::open_browser(address, withheld);
            let callback = redirect.wait_for(&Url::parse(address)?).await?;
            session.handle_callback_url(callback.as_str()).await.context("the sign-in failed")?;
            anyhow::Ok(session.auth_manager)
        };
        let authorized =
            AuthClient::new(client, timeout(wait, authorize).await.with_context(late)??);
        done.insert(url, authorized.clone());
        Ok(authorized)
    }
}

impl fmt::Debug for SignIns {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SignIns").finish_non_exhaustive()
    }
}

async fn discover(url: &str, challenge: &str) -> anyhow::Result<AuthorizationManager> {
    let mut manager = AuthorizationManager::new(url).await?;
    let found = manager.resolve_metadata_from_challenge(Some(challenge)).await;
    let found =
        found.context("it wants a valid key in its headers, and its OAuth metadata fails")?;
    if !found.source.is_discovered() {
        bail!("it wants a valid key in its headers");
    }
    let is_private = is_private_channel(&found.metadata.token_endpoint)
        && found.metadata.registration_endpoint.as_deref().is_none_or(is_private_channel);
    ensure!(is_private, "it would issue its tokens without https");
    manager.set_metadata(found.metadata);
    Ok(manager)
}

fn request(config: &ServerConfig, redirect: &Redirect) -> anyhow::Result<AuthorizationRequest> {
    let mut request = AuthorizationRequest::new(redirect.uri.as_str())
        .with_client_name("cairn")
        .with_initial_scope_selection();
    request.scopes.clone_from(&config.oauth.scopes);
    request.client_id = config.oauth.client_id.as_deref().map(expand).transpose()?;
    request.client_secret = config.oauth.client_secret.as_deref().map(expand).transpose()?;
    Ok(request)
}

/// Also keeps a server from making the browser open a file or another program.
fn is_private_channel(url: &str) -> bool {
    url.starts_with("https://") || url.starts_with("http://") && is_loopback(url)
}

/// The present tokens, to hide where a server echoes one.
pub async fn tokens(client: &Authorized) -> Vec<String> {
    let credentials = client.auth_manager.lock().await.get_credentials().await;
    let response = credentials.ok().and_then(|(_, response)| serde_json::to_value(response?).ok());
    let token = |name| Some(response.as_ref()?.get(name)?.as_str()?.to_owned());
    ["access_token", "refresh_token"].into_iter().filter_map(token).collect()
}
