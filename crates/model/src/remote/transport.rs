//! One request through async-openai, and its reply as a stream of JSON events. The HTTP layer is ours:
//! the library's would retry in silence, lose the status of an error that it cannot parse, and read a
//! body of any size.

use std::io;
use std::time::Duration;

use async_openai::Client;
use async_openai::config::Config;
use async_openai::error::OpenAIError;
use async_openai::middleware::HttpRequestFactory;
use futures::{Stream, StreamExt};
use jiff::Timestamp;
use reqwest::header::{CONTENT_TYPE, HeaderMap};
use reqwest::{Body, Response};
use secrecy::SecretString;
use serde_json::Value;

use super::fault::{Fault, Refusal};
use super::protocol::Api;
use cairn_core::text;
use cairn_platform::http::{is_loopback, retry_after, root_cause};

/// Three attempts at an address that drops packets still end within seconds.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);
/// Enough for the longest reply, even if each event holds a single token.
const MAX_STREAM_BYTES: usize = 16 << 20;
/// The limit on an error body, or on a reply that is not streamed.
const MAX_BODY_BYTES: usize = 1 << 20;

/// Where a request goes. The URL is whole, and the key is among the headers.
pub struct Target {
    url: String,
    headers: HeaderMap,
    no_key: SecretString,
}

impl Target {
    pub fn new(url: String, headers: HeaderMap) -> Self {
        Self { url, headers, no_key: SecretString::default() }
    }
}

impl Config for Target {
    fn headers(&self) -> HeaderMap {
        self.headers.clone()
    }

    fn url(&self, _path: &str) -> String {
        self.url.clone()
    }

    fn query(&self) -> Vec<(&str, &str)> {
        Vec::new()
    }

    fn api_base(&self) -> &str {
        &self.url
    }

    fn api_key(&self) -> &SecretString {
        &self.no_key
    }
}

pub fn client(address: &str) -> reqwest::Result<reqwest::Client> {
    let mut builder = cairn_platform::http::client(address).connect_timeout(CONNECT_TIMEOUT);
    // A local model must work on a machine that has no root certificates.
    if address.starts_with("http:") && is_loopback(address) {
        builder = builder.tls_certs_only([]);
    }
    builder.build()
}

/// The events of the reply, or the server's refusal.
pub async fn send(
    http: reqwest::Client,
    target: Target,
    api: Api,
    body: Value,
) -> Result<impl Stream<Item = Result<Value, Fault>> + Unpin, Fault> {
    let client = Client::build(http.clone(), target);
    let client = client.with_http_service(tower::service_fn(move |factory: HttpRequestFactory| {
        let http = http.clone();
        async move {
            let response = http.execute(factory.build().await?).await?;
            event_stream(response).await.map_err(|fault| OpenAIError::Boxed(Box::new(fault)))
        }
    }));
    let events = match api {
        Api::Responses => client.responses().create_stream_byot::<_, Value>(body).await?,
        // Messages frames its events as Chat Completions does.
        Api::Chat | Api::Messages => client.chat().create_stream_byot(body).await?,
    };
    Ok(events.map(|event| Ok(event?)))
}

/// A response that the library can read as events, or the server's refusal.
async fn event_stream(response: Response) -> Result<Response, Fault> {
    let (status, wait) = (response.status(), retry_after(response.headers(), Timestamp::now()));
    let kind = response.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
    let is_document = kind.is_some_and(|kind| kind.contains("/json") || kind.contains("html"));
    if status.is_success() && !is_document {
        let body = Body::wrap_stream(bounded(response, MAX_STREAM_BYTES));
        return Ok(http::Response::new(body).into());
    }
    let parts =
        bounded(response, MAX_BODY_BYTES).take_while(|part| std::future::ready(part.is_ok()));
    let body = parts.map(Result::unwrap_or_default).concat().await;
    match serde_json::from_slice::<Value>(&body) {
        // Some gateways ignore `stream` and send the whole reply, which is then the only event.
        Ok(whole) if status.is_success() => {
            Ok(http::Response::new(format!("data: {whole}\n\n")).into())
        }
        _ => {
            let body = String::from_utf8_lossy(&body).into_owned();
            Err(Fault::Refused(Refusal::new(Some(status), body, wait)))
        }
    }
}

fn bounded(response: Response, limit: usize) -> impl Stream<Item = io::Result<Vec<u8>>> {
    let mut total = 0;
    response.bytes_stream().map(move |part| {
        let part = part.map_err(|error| io::Error::other(root_cause(&error.without_url())))?;
        total += part.len();
        if total > limit {
            return Err(io::Error::other(format!("it is over {}", text::size(limit as u64))));
        }
        Ok(part.into())
    })
}

impl From<OpenAIError> for Fault {
    fn from(error: OpenAIError) -> Self {
        match error {
            OpenAIError::Boxed(boxed) => {
                boxed.downcast().map_or_else(|other| Self::Cut(other.to_string()), |fault| *fault)
            }
            OpenAIError::Reqwest(error) if error.is_connect() => {
                Self::Unreachable(root_cause(&error.without_url()))
            }
            OpenAIError::Reqwest(error) => Self::Cut(root_cause(&error.without_url())),
            OpenAIError::JSONDeserialize(error, _) => {
                Self::Cut(format!("an event is malformed: {error}"))
            }
            // The library has flattened the chain of causes into one text, the root cause last.
            other => {
                Self::Cut(other.to_string().rsplit(": ").next().unwrap_or_default().to_owned())
            }
        }
    }
}
