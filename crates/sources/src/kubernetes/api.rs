//! GET requests to the API server, with the limits and the failures of every other source.

use std::time::Duration;

use futures::AsyncReadExt;
use reqwest::StatusCode;
use reqwest::header::ACCEPT;
use serde::de::DeserializeOwned;

use crate::http::{ATTEMPTS, Failure, MAX_REPLY_BYTES, MAX_WAIT, setup};
use cairn_core::text;
use cairn_platform::http::{parse_url, root_cause};
use cairn_redact::Keys;

pub struct Api {
    pub client: kube::Client,
    /// The server's address, without credentials.
    pub origin: String,
    /// Secrets to hide in the server's error messages.
    pub keys: Keys,
}

impl Api {
    pub async fn json<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: &[(&str, String)],
        accept: &str,
    ) -> Result<T, Failure> {
        let body = self.get(path, query, accept).await?;
        let unexpected = |_| Failure::Unexpected(self.safe(&String::from_utf8_lossy(&body)));
        serde_json::from_slice(&body).map_err(unexpected)
    }

    /// Each part of `path` is one segment, whatever characters it has.
    pub async fn get(
        &self,
        path: &[&str],
        query: &[(&str, String)],
        accept: &str,
    ) -> Result<Vec<u8>, Failure> {
        let mut url =
            parse_url(&self.origin).ok_or_else(|| setup("the server is no http(s) URL"))?;
        url.path_segments_mut().into_iter().for_each(|mut all| _ = all.clear().extend(path));
        url.query_pairs_mut().extend_pairs(query);
        let target = &url[url::Position::BeforePath..];
        let mut attempt = 1;
        let reply = loop {
            let request = http::Request::get(target).header(ACCEPT, accept).body(Vec::new());
            let request = request.map_err(|error| setup(error.to_string()))?;
            let refusal = match self.client.request_stream(request).await {
                Ok(reply) => break reply,
                Err(kube::Error::Api(refusal)) => refusal,
                Err(error) => return Err(self.unreachable(&error)),
            };
            let asked = refusal.details.as_ref().map_or(0, |details| details.retry_after_seconds);
            let wait = Duration::from_secs(asked.into()).max(Duration::from_millis(125 << attempt));
            if !matches!(refusal.code, 429 | 502..=504) || attempt == ATTEMPTS || wait > MAX_WAIT {
                return Err(self.refused(refusal.code, &refusal.message));
            }
            tokio::time::sleep(wait).await;
            attempt += 1;
        };
        let (mut body, limit) = (Vec::new(), MAX_REPLY_BYTES as u64 + 1);
        let read = Box::pin(reply).take(limit).read_to_end(&mut body).await;
        read.map_err(|error| self.unreachable(&error))?;
        if body.len() > MAX_REPLY_BYTES { Err(Failure::TooLarge) } else { Ok(body) }
    }

    fn refused(&self, code: u16, message: &str) -> Failure {
        match StatusCode::from_u16(code).unwrap_or(StatusCode::BAD_GATEWAY) {
            StatusCode::UNAUTHORIZED => setup(format!(
                "HTTP 401: {} rejects the credentials; log in until `kubectl get pods` works",
                self.origin
            )),
            status => Failure::Refused { status, said: self.safe(message) },
        }
    }

    fn unreachable(&self, error: &(dyn std::error::Error + 'static)) -> Failure {
        Failure::Unreachable { origin: self.origin.clone(), cause: self.safe(&root_cause(error)) }
    }

    fn safe(&self, said: &str) -> String {
        text::one_line(&self.keys.hide(said), 200)
    }
}
