//! What each type of source implements.

use async_trait::async_trait;

use super::fetch_result::FetchResult;
use super::http::{Connection, Failure};
use cairn_core::time::TimeRange;

/// Implemented by the settings of each type of source. Each call connects anew, because the tokens
/// of login programs expire.
#[async_trait]
pub trait Backend: Sync {
    /// The keys of `config.toml` that this type adds to those of [`Connection`].
    fn keys(&self) -> &'static [&'static str];

    /// Writes what the backend holds for `range`. What is written before a failure is kept.
    async fn fetch(
        &self,
        connection: &Connection,
        range: TimeRange,
        result: &mut FetchResult,
    ) -> Result<(), Failure>;

    /// Makes a small request of the kind that a fetch makes, and says what it found: `12 metrics`.
    async fn check(&self, connection: &Connection, range: TimeRange) -> Result<String, Failure>;
}
