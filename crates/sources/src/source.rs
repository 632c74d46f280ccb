//! One configured backend: connecting to it, fetching a period from it, and checking on it.

use std::collections::BTreeMap;
use std::time::Duration;

use super::alert::{self, Alert};
use super::config::{Kind, SourceConfig};
use super::haul::Haul;
use super::http::{Access, Failure, Http, setup};
use super::jaeger::Jaeger;
use super::kubeconfig;
use super::kubernetes::Kubernetes;
use super::logs::{self, Class, LogStore};
use super::loki::Loki;
use super::opensearch::OpenSearch;
use super::period::Period;
use super::prometheus::Prometheus;
use super::tempo::Tempo;
use super::traces::Search;
use cairn_core::text::plural;

/// The `[sources.*]` of the configuration, by name.
pub type Sources = BTreeMap<String, SourceConfig>;

#[derive(Debug, Clone)]
pub struct Source {
    pub name: String,
    pub config: SourceConfig,
}

impl Source {
    /// A connection is made for each use, since the tokens of login programs expire.
    async fn connect(&self) -> Result<(Http, Vec<String>), Failure> {
        let config = &self.config;
        let (access, namespace) = match &config.url {
            Some(url) => (Access::to(url), None),
            None if config.kind == Kind::Kubernetes => kubeconfig::access(config).await?,
            None => return Err(setup("set `url`")),
        };
        let namespaces = if config.namespaces.is_empty() {
            Vec::from_iter(namespace)
        } else {
            config.namespaces.clone()
        };
        Ok((Http::new(config, access)?, namespaces))
    }

    async fn in_time<T>(
        &self,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let seconds = self.config.timeout_seconds;
        let outcome = tokio::time::timeout(Duration::from_secs(seconds.into()), work).await;
        outcome.unwrap_or(Err(Failure::TimedOut(seconds)))
    }

    /// Whatever goes wrong becomes a gap of the haul, and so does finding nothing.
    pub async fn fetch(&self, period: Period, haul: &mut Haul) {
        match self.in_time(self.try_fetch(period, haul)).await {
            Err(failure) if haul.records == 0 => {
                haul.gap(failure.to_string());
                haul.has_failed = true;
            }
            Err(failure) => {
                let read = plural(haul.records, "record");
                haul.partial(format!("only {read}"), format!("cut short after {read}: {failure}"));
            }
            Ok(()) if haul.records == 0 && haul.gaps.is_empty() => {
                haul.gap(format!("has nothing in {period}"))
            }
            Ok(()) => {}
        }
    }

    async fn try_fetch(&self, period: Period, haul: &mut Haul) -> Result<(), Failure> {
        let (config, cap) = (&self.config, self.config.cap());
        let (http, namespaces) = &self.connect().await?;
        match config.kind {
            Kind::Prometheus => Prometheus { http, config }.fetch(period, haul).await,
            Kind::Loki => {
                logs::fetch(&Loki::open(http, config, period).await?, period, cap, haul).await
            }
            Kind::OpenSearch => {
                logs::fetch(&OpenSearch::open(http, config).await?, period, cap, haul).await
            }
            Kind::Jaeger => Jaeger::open(http).await?.fetch(config, period, haul).await,
            Kind::Tempo => Tempo(http).fetch(config, period, haul).await,
            Kind::Kubernetes => {
                Kubernetes { http, namespaces }
                    .fetch(period, cap, config.logs != Some(false), haul)
                    .await
            }
            Kind::Alertmanager => Err(setup("holds alerts and no telemetry")),
        }
    }

    /// Keeps the result of some PromQL, under the query's own text as its name.
    pub async fn query(
        &self,
        promql: &str,
        period: Period,
        haul: &mut Haul,
    ) -> Result<(), Failure> {
        self.in_time(async {
            let (http, config) = (&self.connect().await?.0, &self.config);
            Prometheus { http, config }.query(promql, promql, period, haul).await
        })
        .await
    }

    /// Asks the backend a small question of the kind that a fetch asks, and says what it has.
    pub async fn check(&self, period: Period) -> Result<String, Failure> {
        self.in_time(async {
            let config = &self.config;
            let (http, namespaces) = &self.connect().await?;
            let (count, noun) = match config.kind {
                Kind::Prometheus => {
                    (Prometheus { http, config }.names(period).await?.len() as u64, "metric")
                }
                Kind::Loki => (
                    Loki::open(http, config, period).await?.count(Class::All, period).await?,
                    "recent line",
                ),
                Kind::OpenSearch => (
                    OpenSearch::open(http, config).await?.count(Class::All, period).await?,
                    "recent record",
                ),
                Kind::Jaeger => (Jaeger::open(http).await?.services.len() as u64, "service"),
                Kind::Tempo => {
                    let search = Search { service: None, failed_only: false, period, limit: 20 };
                    (Tempo(http).find(search).await?.len() as u64, "recent trace")
                }
                Kind::Kubernetes => (Kubernetes { http, namespaces }.check().await? as u64, "pod"),
                Kind::Alertmanager => (alert::firing(http).await?.len() as u64, "firing alert"),
            };
            let ignored = config.ignored_keys().map(|key| format!("; `{key}` means nothing to it"));
            Ok(format!(
                "{} shows {}{}",
                config.kind,
                plural(count, noun),
                ignored.collect::<String>()
            ))
        })
        .await
    }
}

/// The alerts that fire in each configured Alertmanager, most urgent first.
pub async fn firing_alerts(sources: &Sources) -> anyhow::Result<Vec<Alert>> {
    let mut alerts = Vec::new();
    for (name, config) in sources.iter().filter(|(_, config)| config.kind == Kind::Alertmanager) {
        let source = Source { name: name.clone(), config: config.clone() };
        let firing =
            source.in_time(async { alert::firing(&source.connect().await?.0).await }).await;
        alerts.extend(firing.map_err(|failure| anyhow::anyhow!("{name}: {failure}"))?);
    }
    Ok(alerts)
}
