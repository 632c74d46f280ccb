//! The `[sources.*]` and `[window]` parts of `config.toml`.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use toml::Table;

use super::backend::Backend;
use super::http::Connection;
use super::seconds::WholeSeconds;
use super::{alert, clickhouse, jaeger, kubernetes, loki, opensearch, prometheus, tempo};
use cairn_core::time::TimeRange;

/// The `[sources.*]` of the configuration, by name.
pub type Sources = BTreeMap<String, SourceConfig>;

/// One `[sources.NAME]` table.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "Table")]
pub struct SourceConfig {
    pub connection: Connection,
    pub kind: Kind,
    /// Keys that belong to other types of source. `cairn doctor` names them.
    pub ignored_keys: Vec<String>,
}

/// A source's `type`, with the settings that only this type has.
#[derive(Debug, Clone, Deserialize, strum::IntoStaticStr, strum::EnumIter)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    #[serde(alias = "victoriametrics", alias = "mimir", alias = "thanos")]
    Prometheus(prometheus::Settings),
    Loki(loki::Settings),
    #[serde(alias = "elasticsearch")]
    OpenSearch(opensearch::Settings),
    ClickHouse(clickhouse::Settings),
    Jaeger(jaeger::Settings),
    Tempo(tempo::Settings),
    Kubernetes(kubernetes::Settings),
    Alertmanager(alert::Settings),
}

impl Kind {
    pub(crate) fn backend(&self) -> &dyn Backend {
        match self {
            Self::Prometheus(settings) => settings,
            Self::Loki(settings) => settings,
            Self::OpenSearch(settings) => settings,
            Self::ClickHouse(settings) => settings,
            Self::Jaeger(settings) => settings,
            Self::Tempo(settings) => settings,
            Self::Kubernetes(settings) => settings,
            Self::Alertmanager(settings) => settings,
        }
    }

    pub fn name(&self) -> &'static str {
        self.into()
    }
}

impl SourceConfig {
    /// Alertmanager holds alerts; every other type holds telemetry.
    pub fn holds_alerts(&self) -> bool {
        matches!(self.kind, Kind::Alertmanager(_))
    }

    pub fn is_cluster(&self) -> bool {
        matches!(self.kind, Kind::Kubernetes(_))
    }

    /// The environment variables that hold its secrets.
    pub fn secret_variables(&self) -> impl Iterator<Item = &str> {
        let Connection { token_env, password_env, headers_env, .. } = &self.connection;
        token_env.iter().chain(password_env).chain(headers_env.values()).map(String::as_str)
    }
}

/// Serde's own `tag` and `flatten` would leave the key's name out of an error, and accept a typo.
impl TryFrom<Table> for SourceConfig {
    type Error = String;

    fn try_from(mut table: Table) -> Result<Self, String> {
        let Some(toml::Value::String(tag)) = table.remove("type") else {
            return Err("a source needs a `type`, such as \"prometheus\"".to_owned());
        };
        let kind: Kind = parse(Table::from_iter([(tag, table.clone().into())]))?;
        let own = [kind.backend().keys(), Connection::KEYS].concat();
        let ignored_keys: Vec<_> =
            table.keys().filter(|key| !own.contains(&key.as_str())).cloned().collect();
        let is_known = |key: &str| {
            <Kind as strum::IntoEnumIterator>::iter().any(|any| any.backend().keys().contains(&key))
        };
        if let Some(key) = ignored_keys.iter().find(|key| !is_known(key)) {
            return Err(format!("unknown field `{key}`, expected one of `{}`", own.join("`, `")));
        }
        Ok(Self { connection: parse(table)?, kind, ignored_keys })
    }
}

fn parse<T: DeserializeOwned>(table: Table) -> Result<T, String> {
    table.try_into().map_err(|error: toml::de::Error| error.to_string().trim().replace('\n', " "))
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
    /// The range around `at`, or without one the same length up to `now`.
    pub fn around(self, at: Option<Timestamp>, now: Timestamp) -> TimeRange {
        let [before, after] = [self.minutes_before, self.minutes_after]
            .map(|minutes| SignedDuration::from_mins(minutes.into()));
        let at = at.map_or_else(|| now.saturating_sub(after).unwrap_or(now), |at| at.min(now));
        let (from, to) = (at.saturating_sub(before), at.saturating_add(after));
        TimeRange::between(from.unwrap_or(at), to.unwrap_or(at).min(now))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn error(table: &str) -> String {
        toml::from_str::<SourceConfig>(table).unwrap_err().message().to_owned()
    }

    #[test]
    fn a_mistake_is_named_with_what_is_accepted() {
        for (table, parts) in [
            ("url = 'x'", ["`type`", "prometheus"]),
            ("type = 'lokki'", ["`lokki`", "`loki`"]),
            ("type = 'loki'\nselctor = 'x'", ["`selctor`", "`selector`"]),
            ("type = 'loki'\nservices = 'cart'", ["services", "sequence"]),
            ("type = 'loki'\ntimeout_seconds = 'long'", ["timeout_seconds", "u32"]),
        ] {
            let error = error(table);
            assert!(parts.iter().all(|part| error.contains(part)), "{error}");
        }
    }

    #[test]
    fn a_key_of_another_type_is_ignored_and_remembered() {
        let config: SourceConfig =
            toml::from_str("type = 'mimir'\nindex = 'logs'\nselector = 'a=\"b\"'").unwrap();
        assert_eq!((config.kind.name(), config.ignored_keys), ("Prometheus", vec!["index".into()]));
    }
}
