//! Sending a run's trace to an OTLP/HTTP collector. It is off until an endpoint is named.

use std::time::Duration;

use anyhow::{Context, ensure};
use reqwest::header::HeaderMap;
use url::Url;

use super::console::say;
use super::host::Host;
use super::privacy::session_redactor;
use crate::report::otlp;
use cairn_platform::http::{self, parse_url};
use cairn_session::Folder;

/// A collector that is down must not hold up a verdict for long.
const TIMEOUT: Duration = Duration::from_secs(5);
/// Where every OpenTelemetry exporter takes its credentials from.
const HEADERS: &str = "OTEL_EXPORTER_OTLP_HEADERS";
/// The same in Langfuse Cloud and in a self-hosted Langfuse.
const LANGFUSE_PATH: &str = "/api/public/otel/v1/traces";

/// Sends what the session recorded from event `since` on. A failure is only a warning.
pub async fn send(host: &Host, folder: &Folder, since: usize) {
    let traces = &host.config.traces;
    let Some(endpoint) = host.options.otlp_endpoint.as_ref().or(traces.endpoint.as_ref()) else {
        return;
    };
    let sent = async {
        let entries = folder.entries()?;
        let entries = folder.redact(&entries, &mut session_redactor(&entries)?)?;
        match otlp::export(&folder.id().to_string(), &entries, since, traces.content) {
            Some(request) => post(endpoint, &request).await,
            None => Ok(()),
        }
    };
    if let Err(error) = sent.await {
        say(&format!("cairn: the trace was not sent: {error:#}"));
    }
}

async fn post(endpoint: &str, request: &serde_json::Value) -> anyhow::Result<()> {
    let url =
        traces_url(endpoint).context("the OTLP endpoint must look like http://127.0.0.1:4318")?;
    let mut headers = headers(&std::env::var(HEADERS).unwrap_or_default())
        .with_context(|| format!("{HEADERS} must look like name=value,name=value"))?;
    if url.path().ends_with(LANGFUSE_PATH) {
        // Without it, Langfuse takes its legacy ingestion path, and shows the trace minutes late.
        headers.entry("x-langfuse-ingestion-version").or_insert(4.into());
    }
    let client = http::client(url.as_str()).timeout(TIMEOUT);
    let response = client.build()?.post(url).headers(headers).json(request).send().await;
    let status = response.map_err(reqwest::Error::without_url)?.status();
    ensure!(
        status.is_success(),
        "the collector answered {status}; check the endpoint and {HEADERS}"
    );
    Ok(())
}

fn traces_url(endpoint: &str) -> Option<Url> {
    let mut url = parse_url(endpoint)?;
    let base = url.path().trim_end_matches('/').trim_end_matches("/v1/traces");
    url.set_path(&format!("{base}/v1/traces"));
    Some(url)
}

/// Values are percent-encoded, and unlike in a form, `+` is itself: it is a digit of base64.
fn headers(list: &str) -> Option<HeaderMap> {
    let form = list.replace('+', "%2B").replace('&', "%26").replace(',', "&");
    let pairs = url::form_urlencoded::parse(form.as_bytes());
    pairs.map(|(name, value)| http::secret_header(&name, &value)).collect()
}
