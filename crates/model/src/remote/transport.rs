//! One HTTP request, and its reply as a stream of JSON events of bounded size.

use std::future::ready;
use std::time::Duration;

use eventsource_stream::{EventStreamError, Eventsource};
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt};
use jiff::Timestamp;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, RequestBuilder, Response};
use serde_json::Value;

use super::fault::{Fault, Refusal};
use cairn_core::text;
use cairn_platform::http::{is_loopback, retry_after, root_cause};

/// Three attempts at an address that drops packets still end within seconds.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);
/// Enough for the longest reply, even if each event holds a single token.
const MAX_STREAM_BYTES: usize = 16 << 20;
/// The limit on an error body, or on a reply that is not streamed.
const MAX_BODY_BYTES: usize = 1 << 20;

pub type Events = BoxStream<'static, Result<Value, Fault>>;

pub fn client(address: &str) -> reqwest::Result<Client> {
    let mut builder = cairn_platform::http::client(address).connect_timeout(CONNECT_TIMEOUT);
    // A local model must work on a machine that has no root certificates.
    if address.starts_with("http:") && is_loopback(address) {
        builder = builder.tls_certs_only([]);
    }
    builder.build()
}

/// The events of the reply, or the server's refusal.
pub async fn send(request: RequestBuilder) -> Result<Events, Fault> {
    let response = request.send().await?;
    let (status, wait) = (response.status(), retry_after(response.headers(), Timestamp::now()));
    let kind = response.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
    let is_document = kind.is_some_and(|kind| kind.contains("/json") || kind.contains("html"));
    if status.is_success() && !is_document {
        return Ok(events(response));
    }
    let parts = bounded(response, MAX_BODY_BYTES).take_while(|part| ready(part.is_ok()));
    let body = parts.map(Result::unwrap_or_default).concat().await;
    match serde_json::from_slice::<Value>(&body) {
        // Some gateways ignore `stream` and send the whole reply, which is then the only event.
        Ok(whole) if status.is_success() => Ok(stream::iter([Ok(whole)]).boxed()),
        _ => {
            let body = String::from_utf8_lossy(&body).into_owned();
            Err(Fault::Refused(Refusal::new(Some(status), body, wait)))
        }
    }
}

fn events(response: Response) -> Events {
    let data = bounded(response, MAX_STREAM_BYTES).eventsource().map(|event| match event {
        Ok(event) if event.event == "keepalive" => Ok(String::new()),
        Ok(event) => Ok(event.data),
        Err(EventStreamError::Transport(fault)) => Err(fault),
        Err(_) => Err(Fault::Cut("it is not a stream of events".to_owned())),
    });
    let parse = |data: String| {
        serde_json::from_str(&data)
            .map_err(|error| Fault::Cut(format!("an event is malformed: {error}")))
    };
    data.take_while(|data| ready(data.as_deref() != Ok("[DONE]")))
        .filter(|data| ready(data.as_deref() != Ok("")))
        .map(move |data| data.and_then(parse))
        .boxed()
}

fn bounded(response: Response, limit: usize) -> impl Stream<Item = Result<Vec<u8>, Fault>> {
    let mut total = 0;
    response.bytes_stream().map(move |part| {
        let part = part?;
        total += part.len();
        if total > limit {
            return Err(Fault::Cut(format!("it is over {}", text::size(limit as u64))));
        }
        Ok(part.into())
    })
}

impl From<reqwest::Error> for Fault {
    fn from(error: reqwest::Error) -> Self {
        let fault = if error.is_connect() { Self::Unreachable } else { Self::Cut };
        fault(root_cause(&error.without_url()))
    }
}
