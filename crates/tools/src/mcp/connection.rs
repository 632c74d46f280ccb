//! One MCP server: starting it, calling it, starting it again when it has died, and closing it.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use jiff::Timestamp;
use reqwest::header::{HeaderMap, RETRY_AFTER};
use reqwest::redirect;
use rmcp::model::{
    CallToolRequestParams, CallToolResult, ClientCapabilities, ClientConfig, ErrorCode,
    Implementation, ProtocolVersion, Tool,
};
use rmcp::service::{ClientInitializeError, RunningService};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::{
    StreamableHttpClientTransportConfig, StreamableHttpError,
};
use rmcp::{ClientLifecycleMode, ClientServiceExt, Peer, RoleClient, ServiceError};
use serde_json::{Map, Value};
use tokio::process::Command;
use tokio::sync::Mutex;
use tokio::time::timeout;

use super::child::{Child, StderrTail};
use super::config::{ServerConfig, expand};
use super::oauth::{self, Authorized, SignIns};
use cairn_platform::http::{client, retry_after, secret_header};
use cairn_redact::Keys;

/// Enough for `npx` or `uvx` to fetch a server, and for a wide query.
const TIMEOUT_SECONDS: u64 = 60;
/// A program that has died this often would only die again.
const MAX_STARTS: u32 = 4;
/// The pauses after a 429 that names no wait. Together they outlast Datadog's window of ten seconds.
const PAUSE_SECONDS: [u64; 4] = [1, 2, 4, 8];
/// A longer `Retry-After` is reported and not waited for.
const MAX_WAIT: Duration = Duration::from_secs(30);
/// The library gives a child three seconds after its input closes, and three more after SIGTERM.
const CLOSE_WAIT: Duration = Duration::from_secs(8);

type Client = RunningService<RoleClient, ClientConfig>;

pub struct Connection {
    pub name: String,
    pub config: ServerConfig,
    /// Variables that a child does not inherit.
    withheld: Vec<String>,
    state: Mutex<ClientState>,
}

#[derive(Default)]
struct ClientState {
    client: Option<Client>,
    starts: u32,
    stderr_tail: Option<StderrTail>,
    authorized: Option<Authorized>,
    /// The `WWW-Authenticate` with which the server last refused to start.
    challenge: Option<String>,
    /// Every OAuth token that the server was sent.
    tokens: BTreeSet<String>,
}

/// A 429. The server has not run the request, so it is safe to send again.
#[derive(Debug, thiserror::Error)]
#[error("HTTP 429 Too Many Requests; try again later")]
struct Busy(Option<Duration>);

#[derive(Debug, PartialEq, Eq)]
pub enum Failure {
    /// The server says that the arguments are wrong.
    Rejected(String),
    /// The server could not answer.
    Down(String),
}

impl Connection {
    pub fn new(name: String, config: ServerConfig, withheld: Vec<String>) -> Self {
        Self { name, config, withheld, state: Mutex::default() }
    }

    /// Starts the server and lists its tools, or says why not. The user signs in if the server asks.
    pub async fn tools(&self, sign_ins: &SignIns) -> Result<Vec<Tool>, String> {
        let list = || async { self.peer().await?.list_all_tools().await.map_err(explain) };
        let url = self.config.url.as_deref().and_then(|url| expand(url).ok());
        let Some(url) = url.filter(|_| !self.config.has_key_header()) else {
            return self.with_timeout(list).await;
        };
        self.state.lock().await.authorized = sign_ins.get(&url).await;
        let mut listed = self.with_timeout(list).await;
        let challenge = self.state.lock().await.challenge.take();
        if let Some(challenge) = challenge {
            let sign_in = async {
                let server = (self.name.as_str(), &self.config);
                sign_ins.sign_in(server, &challenge, http_client(&url)?, &self.withheld).await
            };
            let authorized = sign_in.await.map_err(|error| format!("{error:#}"))?;
            self.state.lock().await.authorized = Some(authorized);
            listed = self.with_timeout(list).await;
        }
        let tokens = self.note_tokens().await;
        listed.map_err(|reason| tokens.hide(&reason).into_owned())
    }

    /// Remembers the present OAuth tokens, and gives all so far, to hide in what the server says.
    pub async fn note_tokens(&self) -> Keys {
        let state = &mut *self.state.lock().await;
        if let Some(authorized) = &state.authorized {
            state.tokens.extend(oauth::tokens(authorized).await);
        }
        Keys::new(&state.tokens)
    }

    pub async fn call(
        &self,
        tool: &str,
        arguments: Map<String, Value>,
    ) -> Result<CallToolResult, Failure> {
        let request = CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments);
        let call = || async {
            match self.peer().await?.call_tool(request.clone()).await {
                Err(ServiceError::McpError(error)) if error.code == ErrorCode::INVALID_PARAMS => {
                    Ok(Err(Failure::Rejected(error.message.into_owned())))
                }
                answer => answer.map(Ok).map_err(explain),
            }
        };
        self.with_timeout(call).await.map_err(Failure::Down)?
    }

    pub async fn close(&self) {
        if let Some(mut client) = self.state.lock().await.client.take() {
            // Whatever is left after this is killed when the client is dropped.
            let _ = client.close_with_timeout(CLOSE_WAIT).await;
        }
    }

    async fn with_timeout<T, F>(&self, work: impl Fn() -> F) -> Result<T, String>
    where
        F: Future<Output = anyhow::Result<T>>,
    {
        let seconds = self.config.timeout_seconds.unwrap_or(TIMEOUT_SECONDS);
        match timeout(Duration::from_secs(seconds), retry_when_busy(work)).await {
            Ok(Ok(done)) => Ok(done),
            Ok(Err(error)) => {
                Err(format!("{error:#}{}", self.stderr_tail().await.unwrap_or_default()))
            }
            Err(_) => Err(format!("timed out after {seconds} s (its timeout_seconds)")),
        }
    }

    async fn peer(&self) -> anyhow::Result<Peer<RoleClient>> {
        let mut state = self.state.lock().await;
        if let Some(client) = state.client.as_ref().filter(|client| !client.is_transport_closed()) {
            return Ok(client.peer().clone());
        }
        if state.starts == MAX_STARTS {
            bail!("the server has died {MAX_STARTS} times and is not started again");
        }
        state.starts += u32::from(self.config.command.is_some());
        // The protocol of 2026 has no `initialize`. Most servers speak both, and an older one may
        // never answer the new handshake, so that one is tried second.
        let started = match self.start(&mut state, ClientLifecycleMode::Initialize).await? {
            Err(refusal @ ClientInitializeError::JsonRpcError(_)) => {
                let preferred_versions = vec![ProtocolVersion::V_2026_07_28];
                let lifecycle = ClientLifecycleMode::Discover { preferred_versions };
                self.start(&mut state, lifecycle).await?.map_err(|_| refusal)
            }
            started => started,
        };
        state.challenge =
            started.as_ref().err().and_then(|error| Some(error.auth_challenge()?.into()));
        Ok(state.client.insert(started.map_err(explain_start)?).peer().clone())
    }

    /// The outer error is in the configuration, and the inner one is the server's.
    async fn start(
        &self,
        state: &mut ClientState,
        lifecycle: ClientLifecycleMode,
    ) -> anyhow::Result<Result<Client, ClientInitializeError>> {
        let identity = Implementation::new("cairn", env!("CARGO_PKG_VERSION"));
        let us = ClientConfig::new(ClientCapabilities::default(), identity);
        Ok(match (&self.config.command, &self.config.url) {
            (Some(program), None) => {
                let (child, stderr_tail) = Child::spawn(self.command(program)?)
                    .with_context(|| format!("cannot run {program}"))?;
                state.stderr_tail = stderr_tail;
                us.serve_with_lifecycle(child, lifecycle).await
            }
            (None, Some(url)) => {
                let url = expand(url)?;
                let config = self.http_config(&url)?;
                match state.authorized.clone() {
                    Some(client) => {
                        let transport = StreamableHttpClientTransport::with_client(client, config);
                        us.serve_with_lifecycle(transport, lifecycle).await
                    }
                    None => {
                        let transport =
                            StreamableHttpClientTransport::with_client(http_client(&url)?, config);
                        us.serve_with_lifecycle(transport, lifecycle).await
                    }
                }
            }
            _ => bail!("it needs either a command or a url"),
        })
    }

    fn command(&self, program: &str) -> anyhow::Result<Command> {
        let mut command = Command::new(cairn_platform::program(&expand(program)?));
        for argument in &self.config.args {
            command.arg(expand(argument)?);
        }
        for name in &self.withheld {
            command.env_remove(name);
        }
        for (name, value) in &self.config.env {
            command.env(name, expand(value)?);
        }
        if let Some(folder) = &self.config.cwd {
            command.current_dir(folder);
        }
        Ok(command)
    }

    fn http_config(&self, url: &str) -> anyhow::Result<StreamableHttpClientTransportConfig> {
        let header = |(name, value): (&String, &String)| {
            secret_header(name, &expand(value)?)
                .with_context(|| format!("the header {name} holds a character that is not allowed"))
        };
        let headers: HashMap<_, _> =
            self.config.headers.iter().map(header).collect::<anyhow::Result<_>>()?;
        Ok(StreamableHttpClientTransportConfig::with_uri(url).custom_headers(headers))
    }

    async fn stderr_tail(&self) -> Option<String> {
        let stderr_tail = self.state.try_lock().ok()?.stderr_tail.clone()?;
        Some(format!(". Its last words: {}", stderr_tail.line().await?))
    }
}

fn http_client(url: &str) -> reqwest::Result<reqwest::Client> {
    // As in the library's own client: reusing a connection whose stream was not drained stalls.
    client(url).pool_max_idle_per_host(0).redirect(same_origin_redirects()).build()
}

/// Follows only the redirects that keep a POST's body and send its headers to no other server.
fn same_origin_redirects() -> redirect::Policy {
    redirect::Policy::custom(|attempt| {
        let stays = attempt.previous().iter().all(|url| url.origin() == attempt.url().origin());
        if stays && matches!(attempt.status().as_u16(), 307 | 308) {
            redirect::Policy::default().redirect(attempt)
        } else {
            attempt.stop()
        }
    })
}

/// Does the work again for as long as the server is [`Busy`] and the pauses last.
async fn retry_when_busy<T, F>(work: impl Fn() -> F) -> anyhow::Result<T>
where
    F: Future<Output = anyhow::Result<T>>,
{
    for pause in PAUSE_SECONDS.map(Duration::from_secs) {
        let wait = match work().await {
            Err(error) => match error.downcast_ref::<Busy>().map(|busy| busy.0.unwrap_or(pause)) {
                Some(wait) if wait <= MAX_WAIT => wait,
                _ => return Err(error),
            },
            done => return done,
        };
        tokio::time::sleep(wait).await;
    }
    work().await
}

fn explain(error: ServiceError) -> anyhow::Error {
    match error {
        ServiceError::TransportClosed => anyhow!("the server closed the connection"),
        ServiceError::TransportSend(failure) => root_cause(&*failure.error),
        ServiceError::McpError(error) => anyhow!("{}", error.message),
        other => anyhow!("{other}"),
    }
}

fn explain_start(error: ClientInitializeError) -> anyhow::Error {
    match error {
        _ if error.is_authorization_required() => anyhow!("it wants a valid key in its headers"),
        ClientInitializeError::ConnectionClosed(_) => anyhow!("the server closed the connection"),
        ClientInitializeError::TransportError { error, .. } => root_cause(&*error.error),
        other => anyhow!("{other}"),
    }
}

/// The library's error does not give the client's error as its source.
fn root_cause(error: &(dyn std::error::Error + 'static)) -> anyhow::Error {
    let error = match error.downcast_ref::<StreamableHttpError<reqwest::Error>>() {
        Some(StreamableHttpError::Client(inner)) => inner,
        Some(StreamableHttpError::AuthRequired(_)) => {
            return anyhow!(
                "it no longer takes the key or the sign-in. Start cairn again to renew it"
            );
        }
        Some(StreamableHttpError::HttpStatus(refusal)) if refusal.status == 429 => {
            let asked = refusal.retry_after.iter().filter_map(|text| text.parse().ok());
            let headers: HeaderMap = asked.map(|value| (RETRY_AFTER, value)).collect();
            return Busy(retry_after(&headers, Timestamp::now())).into();
        }
        _ => error,
    };
    anyhow::Error::msg(cairn_platform::http::root_cause(error))
}
