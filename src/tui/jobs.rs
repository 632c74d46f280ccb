//! The slow work behind the log view and the operator's evidence. None of it runs on the drawing thread.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::json;
use tokio::sync::Notify;

use super::app::{Reply, Ticket};
use super::host::Host;
use cairn_telemetry::index::Pointer;
use cairn_tools::exhibit::{self, Offer};
use cairn_tools::telemetry::Telemetry;
use cairn_tools::telemetry::browse::{Browse, Browser, Jump};
use cairn_tools::{Output, Toolset};

/// The operator's eyes cost no tokens, so SQL shows more rows than a model gets.
const SQL_TOKENS: usize = 50_000;
/// A scan of the files cannot be stopped, so a search waits this long for the next key.
const TYPING_PAUSE: Duration = Duration::from_millis(120);

/// What a job needs of the session on the screen.
pub struct Job {
    pub host: Arc<dyn Host>,
    pub session: Option<String>,
    pub browser: Browser,
}

impl Job {
    pub async fn page(self, ticket: Ticket, browse: Box<Browse>) -> Reply {
        if browse.jump == Some(Jump::Matches(0)) {
            tokio::time::sleep(TYPING_PAUSE).await;
        }
        let page =
            async { anyhow::Ok(self.browser.page(self.current().await?, *browse.clone()).await?) };
        let page = page.await.map(Box::new).map_err(|error| format!("{error:#}"));
        Reply::Page { ticket, browse, page }
    }

    /// Says so if the sources have grown since the last page.
    pub async fn growth(self) -> Option<Reply> {
        self.browser.is_behind(&self.current().await.ok()?).then_some(Reply::Grown)
    }

    pub async fn details(self, pointer: Pointer) -> Result<String> {
        Ok(self.browser.record(self.current().await?, pointer).await?)
    }

    pub async fn sql(self, sql: &str) -> Result<Output> {
        let mut tools = self.current().await?;
        tools.options.tokens = SQL_TOKENS;
        Ok(tools.call("query", &json!({ "sql": sql }).to_string()).await?)
    }

    pub async fn add(
        self,
        offer: Offer,
        remark: Option<String>,
        stop: Arc<Notify>,
    ) -> Result<Reply> {
        let stopped = stop.notified();
        let exhibit =
            exhibit::prepare(offer, self.current().await.ok(), &self.browser, stopped).await?;
        Ok(Reply::Added { session: self.session()?.to_owned(), exhibit: Box::new(exhibit), remark })
    }

    fn session(&self) -> Result<&str> {
        self.session.as_deref().context("no session is open")
    }

    /// Taken afresh for each job, since the index is replaced as the sources grow.
    async fn current(&self) -> Result<Telemetry> {
        Ok(self.host.telemetry(self.session()?).await?.current())
    }
}
