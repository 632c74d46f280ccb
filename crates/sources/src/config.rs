//! The `[sources.*]` and `[window]` parts of `config.toml`.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use super::period::Period;

/// One backend. It names the variables that hold its secrets, never the secrets.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SourceConfig {
    #[serde(rename = "type")]
    pub kind: Kind,
    pub url: Option<String>,
    /// With this, `url` is Grafana's, and requests go through its proxy for that data source.
    pub grafana_uid: Option<String>,
    pub token_env: Option<String>,
    pub username: Option<String>,
    pub password_env: Option<String>,
    pub tenant: Option<String>,
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    /// Headers whose values are in these variables.
    #[serde(default)]
    pub headers_env: BTreeMap<String, String>,
    pub ca_file: Option<PathBuf>,
    pub proxy: Option<String>,
    /// For all the requests of one fetch together.
    #[serde(default = "default_timeout")]
    pub timeout_seconds: u32,
    /// The most lines, spans or series of one fetch.
    pub max_records: Option<u64>,

    /// Label matchers for Prometheus and Loki, or a query string for OpenSearch.
    pub selector: Option<String>,
    /// Only these services; all, if it is empty.
    #[serde(default)]
    pub services: Vec<String>,
    /// The label or field that names a service.
    pub service_label: Option<String>,
    /// PromQL to fetch besides the usual metrics, by the name to show it under.
    #[serde(default)]
    pub queries: BTreeMap<String, String>,
    pub index: Option<String>,
    pub time_field: Option<String>,
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    #[serde(default)]
    pub namespaces: Vec<String>,
    /// Whether to read the logs of pods. Unless it is set, they are read where no log store is.
    pub logs: Option<bool>,
}

fn default_timeout() -> u32 {
    60
}

impl SourceConfig {
    pub fn cap(&self) -> u64 {
        let usual = match self.kind {
            Kind::Prometheus => 5_000,
            Kind::Jaeger | Kind::Tempo => 100_000,
            _ => 200_000,
        };
        self.max_records.unwrap_or(usual).max(1)
    }

    /// The keys that are set, and that belong to other kinds of source.
    pub fn ignored_keys(&self) -> impl Iterator<Item = &'static str> {
        use Kind::{Jaeger, Kubernetes, Loki, OpenSearch, Prometheus, Tempo};
        let keys: [(_, _, &[Kind]); 10] = [
            ("selector", self.selector.is_some(), &[Prometheus, Loki, OpenSearch]),
            ("service_label", self.service_label.is_some(), &[Prometheus, Loki, OpenSearch]),
            ("services", !self.services.is_empty(), &[Prometheus, Loki, OpenSearch, Jaeger, Tempo]),
            ("queries", !self.queries.is_empty(), &[Prometheus]),
            ("index", self.index.is_some(), &[OpenSearch]),
            ("time_field", self.time_field.is_some(), &[OpenSearch]),
            ("kubeconfig", self.kubeconfig.is_some(), &[Kubernetes]),
            ("context", self.context.is_some(), &[Kubernetes]),
            ("namespaces", !self.namespaces.is_empty(), &[Kubernetes]),
            ("logs", self.logs.is_some(), &[Kubernetes]),
        ];
        let kind = self.kind;
        keys.into_iter().filter_map(move |(key, is_set, kinds)| {
            (is_set && !kinds.contains(&kind)).then_some(key)
        })
    }

    /// The variables that hold its secrets.
    pub fn secret_variables(&self) -> impl Iterator<Item = &str> {
        let own = self.token_env.iter().chain(&self.password_env);
        own.chain(self.headers_env.values()).map(String::as_str)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    #[serde(alias = "victoriametrics", alias = "mimir", alias = "thanos")]
    Prometheus,
    Loki,
    #[serde(alias = "elasticsearch")]
    OpenSearch,
    Jaeger,
    Tempo,
    Kubernetes,
    Alertmanager,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// How much is fetched around the start of the trouble.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WindowConfig {
    /// The baseline.
    pub minutes_before: u16,
    pub minutes_after: u16,
}

impl Default for WindowConfig {
    fn default() -> Self {
        Self { minutes_before: 30, minutes_after: 15 }
    }
}

impl WindowConfig {
    /// The period around `at`, or without one the same length up to `now`.
    pub fn around(self, at: Option<Timestamp>, now: Timestamp) -> Period {
        let [before, after] = [self.minutes_before, self.minutes_after]
            .map(|minutes| SignedDuration::from_mins(minutes.into()));
        let at = at.map_or_else(|| now.saturating_sub(after).unwrap_or(now), |at| at.min(now));
        let (from, to) = (at.saturating_sub(before), at.saturating_add(after));
        Period::between(from.unwrap_or(at), to.unwrap_or(at).min(now))
    }
}
