//! A model behind a server: one streamed request, tried until it gives a whole reply or a reason
//! to stop.

mod dialect;
mod draft;
mod endpoint;
mod fault;
pub mod offline;
mod prompt;
mod prose;
mod protocol;
mod provider;
mod transport;

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::Context;
use async_trait::async_trait;
use futures::StreamExt;
use reqwest::Client;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde_json::{Map, Value};

use self::dialect::Dialect;
use self::draft::Draft;
use self::endpoint::Endpoint;
pub use self::endpoint::{Route, ServerOptions};
use self::fault::Fault;
use self::prompt::Prompt;
pub use self::protocol::Api;
pub use self::provider::{Address, Provider};
use self::transport::Target;
use super::{Model, ModelError, Observer, Progress, Reply};
use cairn_context::Window;
use cairn_core::text;
use cairn_redact::Keys;

/// After the finish reason only the usage is still to come, and some servers never end the stream.
const USAGE_WAIT: Duration = Duration::from_secs(3);
/// How much of a server's error text a message quotes.
const MAX_QUOTE_CHARS: usize = 400;

pub struct Remote {
    client: Client,
    endpoint: Endpoint,
    dialect: Mutex<Dialect>,
    idle: Duration,
    body: Map<String, Value>,
}

impl Remote {
    /// Checks the address and the key, and sends nothing.
    pub fn new(route: &Route) -> anyhow::Result<Self> {
        let endpoint = Endpoint::new(route, provider::variable)?;
        Ok(Self {
            client: transport::client(&endpoint.shown())
                .context("cannot set up HTTP for the model's server")?,
            dialect: Mutex::new(Dialect::guess(&endpoint)),
            endpoint,
            idle: Duration::from_secs(route.options.idle_seconds.max(1)),
            body: route.options.body.clone(),
        })
    }

    /// The protocol, the address and the key's variable, in words that are safe to show.
    pub fn connection(&self) -> String {
        let endpoint = &self.endpoint;
        let key =
            endpoint.key_source().map_or("no key".to_owned(), |name| format!("key in {name}"));
        format!("{} at {}, {key}", self.dialect().api.protocol().title(), endpoint.shown())
    }

    fn dialect(&self) -> MutexGuard<'_, Dialect> {
        self.dialect.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn request(&self, window: &Window, dialect: Dialect) -> (Target, Value) {
        let (endpoint, protocol) = (&self.endpoint, dialect.api.protocol());
        let mut body = protocol.request(&Prompt::new(window, &endpoint.model, dialect), dialect);
        body["model"] = endpoint.model.clone().into();
        body["stream"] = true.into();
        for (field, value) in &self.body {
            body[field] = value.clone();
        }
        let header =
            |&(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value));
        let mut headers: HeaderMap = protocol.headers().iter().map(header).collect();
        headers.extend(endpoint.headers.clone());
        (Target::new(endpoint.url(dialect.api).to_string(), headers), body)
    }

    async fn attempt(
        &self,
        window: &Window,
        dialect: Dialect,
        progress: &Observer<'_>,
    ) -> Result<Reply, Fault> {
        let (target, body) = self.request(window, dialect);
        let sending = transport::send(self.client.clone(), target, dialect.api, body);
        let mut events = within(self.idle, sending).await??;
        let mut draft = Draft::default();
        loop {
            let finished = draft.finish.is_some();
            let next = within(if finished { USAGE_WAIT } else { self.idle }, events.next()).await;
            let event = match next.and_then(Option::transpose) {
                Ok(Some(event)) => event,
                Err(fault) if !finished => return Err(fault),
                _ => return draft.into_reply(window),
            };
            let shown = draft.reply.text.len();
            dialect.api.protocol().absorb(&mut draft, &event)?;
            if draft.is_endless() {
                return Err(Fault::Endless);
            }
            if let Some(more) = draft.reply.text.get(shown..).filter(|more| !more.is_empty()) {
                progress(Progress::Text(more.to_owned()));
            }
        }
    }

    /// The fault as a sentence that is safe to show and to store. Servers echo keys in their errors.
    fn describe(&self, fault: &Fault) -> String {
        let endpoint = &self.endpoint;
        let said = Keys::new(endpoint.secrets()).hide(&fault.to_string()).into_owned();
        format!(
            "the model's server at {} {}",
            endpoint.shown(),
            text::one_line(&said, MAX_QUOTE_CHARS)
        )
    }

    fn give_up(&self, fault: &Fault, tries: u32) -> ModelError {
        let tried = if tries > 1 { format!(" (tried {tries} times)") } else { String::new() };
        let next_step = fault.next_step(&self.endpoint);
        ModelError::Failed(format!("{}{tried}. {next_step}", self.describe(fault)))
    }
}

async fn within<T>(limit: Duration, future: impl Future<Output = T>) -> Result<T, Fault> {
    tokio::time::timeout(limit, future).await.map_err(|_| Fault::Stalled(limit))
}

#[async_trait]
impl Model for Remote {
    async fn reply(&self, window: &Window, progress: &Observer<'_>) -> Result<Reply, ModelError> {
        let mut tries = 0;
        loop {
            let mut dialect = *self.dialect();
            let fault = match self.attempt(window, dialect, progress).await {
                Ok(reply) => {
                    return Ok(prompt::attribute(reply, &self.endpoint.model, dialect.api));
                }
                Err(fault) => fault,
            };
            if let Fault::Refused(refusal) = &fault {
                if let Some(overflow) = refusal.overflow() {
                    return Err(overflow);
                }
                if refusal.blames_request()
                    && let Some(change) = dialect.learn(refusal, window.reply_tokens)
                {
                    *self.dialect() = dialect;
                    progress(Progress::Retry(format!(
                        "{}. Trying again with {change}",
                        self.describe(&fault)
                    )));
                    continue;
                }
            }
            tries += 1;
            let pause = fault.pause(tries).ok_or_else(|| self.give_up(&fault, tries))?;
            let when = if pause.is_zero() {
                "now".to_owned()
            } else {
                format!("in {}", text::duration(pause.as_secs_f64()))
            };
            progress(Progress::Retry(format!("{}. Trying again {when}", self.describe(&fault))));
            tokio::time::sleep(pause).await;
        }
    }
}
