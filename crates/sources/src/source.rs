//! One configured source: its calls under a time limit, and its failures as gaps.

use std::time::Duration;

use super::alert::{self, Alert};
use super::config::{Kind, SourceConfig, Sources};
use super::fetch_result::FetchResult;
use super::http::{Connection, Failure};
use super::kubernetes;
use super::seconds::WholeSeconds;
use cairn_core::text::plural;
use cairn_core::time::TimeRange;

#[derive(Debug, Clone)]
pub struct Source {
    pub name: String,
    pub config: SourceConfig,
}

impl SourceConfig {
    pub(crate) async fn with_timeout<T>(
        &self,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let seconds = self.connection.timeout_seconds();
        let outcome = tokio::time::timeout(Duration::from_secs(seconds.into()), work).await;
        outcome.unwrap_or(Err(Failure::TimedOut(seconds)))
    }
}

impl Source {
    /// The source of `--kube`: a context of the kubeconfig, with no other settings.
    pub fn kubernetes(context: String, namespaces: Vec<String>) -> Self {
        let settings =
            kubernetes::Settings { context: Some(context), namespaces, ..Default::default() };
        let (connection, kind) = (Connection::default(), Kind::Kubernetes(settings));
        Self {
            name: "kubernetes".to_owned(),
            config: SourceConfig { connection, kind, ignored_keys: Vec::new() },
        }
    }

    /// A failure becomes a gap of the result, and so does finding nothing.
    pub(crate) async fn fetch(&self, range: TimeRange, result: &mut FetchResult) {
        let SourceConfig { connection, kind, .. } = &self.config;
        match self.config.with_timeout(kind.backend().fetch(connection, range, result)).await {
            Err(failure) if result.records == 0 => {
                result.gap(failure.to_string());
                result.has_failed = true;
            }
            Err(failure) => {
                let read = plural(result.records, "record");
                result.coverage = None;
                result
                    .partial(format!("only {read}"), format!("cut short after {read}: {failure}"));
            }
            Ok(()) if result.records == 0 && result.gaps.is_empty() => {
                result.gap(format!("has nothing in {}", range.label()))
            }
            Ok(()) => {}
        }
    }

    /// What `cairn doctor` says of the source.
    pub async fn check(&self, range: TimeRange) -> Result<String, Failure> {
        let SourceConfig { connection, kind, ignored_keys } = &self.config;
        let found = self.config.with_timeout(kind.backend().check(connection, range)).await?;
        let ignored = ignored_keys.iter().map(|key| format!("; `{key}` means nothing to it"));
        Ok(format!("{} shows {found}{}", kind.name(), ignored.collect::<String>()))
    }
}

/// The alerts that fire in each configured Alertmanager, most urgent first.
pub async fn firing_alerts(sources: &Sources) -> anyhow::Result<Vec<Alert>> {
    let mut alerts = Vec::new();
    for (name, config) in sources.iter().filter(|(_, config)| config.holds_alerts()) {
        let firing = config.with_timeout(alert::firing(&config.connection)).await;
        alerts.extend(firing.map_err(|failure| anyhow::anyhow!("{name}: {failure}"))?);
    }
    Ok(alerts)
}
