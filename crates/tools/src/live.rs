//! The telemetry tools over live sources.
//!
//! What the sources give is kept as files and indexed with the operator's own, so every tool works
//! on it unchanged. This adds only the fetching: a window at the start, and later whatever a call
//! reaches for that is not there yet. Files that are followed are indexed again in the same way.

use std::path::PathBuf;
use std::sync::{PoisonError, RwLock};
use std::time::SystemTime;

use anyhow::bail;
use async_trait::async_trait;
use jiff::Timestamp;
use tokio::sync::Mutex;

use super::telemetry::{Options, Query, Request, SharedCatalog, Telemetry, TelemetryTools};
use super::{Output, ToolError, Toolset};
use cairn_core::facts::{Gap, Inventory};
use cairn_core::recheck::Claims;
use cairn_core::time::TimeRange;
use cairn_session::ToolSpec;
use cairn_sources::{Fetched, WholeSeconds, WindowConfig};
use cairn_telemetry::read;

/// A call that reaches no further than this outside the fetched range has only rounded its times.
const ROUNDING_SECONDS: i64 = 60;

pub struct Live {
    /// The operator's own files.
    paths: Vec<PathBuf>,
    window: WindowConfig,
    fetches: bool,
    takes_promql: bool,
    /// It is held while fetching, so that calls made side by side ask for nothing twice.
    progress: Mutex<Progress>,
    /// Replaced whenever there is more to index.
    current: RwLock<Indexed>,
}

/// The tools over what has been fetched, and the sources that had failed by then.
struct Indexed {
    tools: Telemetry,
    failed: Vec<String>,
}

struct Progress {
    fetched: Fetched,
    /// The revision that the tools have.
    indexed: u32,
    /// Each call so far. A failed source is asked again only when a call is repeated, since one
    /// that hangs would otherwise hold up every call.
    calls: Vec<Request>,
    /// The files as they were before they were last indexed, if they are followed.
    seen: Listing,
}

/// Each file with its size and time, and the sources that gave none.
type Listing = (Vec<(PathBuf, u64, SystemTime)>, Vec<Gap>);

async fn listing(fetched: &Fetched, paths: &[PathBuf]) -> anyhow::Result<Listing> {
    let files = fetched.files(paths);
    Ok(tokio::task::spawn_blocking(move || (read::listing(&files.paths), files.gaps)).await?)
}

impl Live {
    /// Fetches the window around the trouble, or what an earlier run of the session failed to.
    pub async fn open(
        paths: Vec<PathBuf>,
        mut fetched: Fetched,
        window: WindowConfig,
        options: Options,
    ) -> anyhow::Result<Self> {
        let fetches = fetched.has_sources();
        if fetches && fetched.window().is_none() {
            fetched.cover(window.around(options.at, Timestamp::now())).await?;
        } else {
            fetched.retry().await?;
        }
        let seen =
            if options.follows { listing(&fetched, &paths).await? } else { Listing::default() };
        let tools = Telemetry::open(fetched.files(&paths), options).await?;
        let current = Indexed { tools, failed: fetched.failed_sources() }.into();
        let takes_promql = fetched.takes_promql();
        let progress = Progress { indexed: fetched.revision(), fetched, calls: Vec::new(), seen };
        Ok(Self { paths, window, fetches, takes_promql, progress: progress.into(), current })
    }

    fn tools(&self) -> Telemetry {
        self.current.read().unwrap_or_else(PoisonError::into_inner).tools.clone()
    }

    async fn index(&self, fetched: &Fetched) -> anyhow::Result<()> {
        let tools = Telemetry::open(fetched.files(&self.paths), self.tools().options).await?;
        *self.current.write().unwrap_or_else(PoisonError::into_inner) =
            Indexed { tools, failed: fetched.failed_sources() };
        Ok(())
    }

    async fn fetch_for(&self, request: &Request) -> anyhow::Result<()> {
        if !self.fetches {
            return Ok(());
        }
        let Progress { fetched, indexed, calls, .. } = &mut *self.progress.lock().await;
        let Some(first) = fetched.window() else { return Ok(()) };
        let tools = self.tools();
        if calls.contains(request) {
            fetched.retry().await?;
        } else {
            calls.push(request.clone());
        }
        let time = |text: &Option<String>| tools.instant(text.as_deref()?.trim());
        let (from, to, at) = match (&request.query, request.query.filter()) {
            (Query::Changes(args), _) => (None, None, time(&args.at)),
            (_, Some(filter)) => (time(&filter.from), time(&filter.to), None),
            _ => (None, None, None),
        };
        let asked = asked(from, to, at, first, self.window, Timestamp::now());
        if let Some(period) = asked.filter(|&period| fetched.lacks(period) > ROUNDING_SECONDS) {
            fetched.cover(period).await?;
        }
        let query = match &request.query {
            Query::Metrics(args) if self.takes_promql => args.query.as_deref().map(str::trim),
            _ => None,
        };
        if let Some(query) =
            query.filter(|query| is_promql(query) || is_name(query) && !tools.has_metric(query))
        {
            fetched.query(query, asked.unwrap_or(first)).await?;
        }
        // The revision also differs after a call that was cancelled between fetching and indexing.
        if *indexed != fetched.revision() {
            self.index(fetched).await?;
            *indexed = fetched.revision();
        }
        // The view would take the query for words, and show series that are not its result.
        if query.is_some_and(|query| is_promql(query) && !self.tools().has_metric(query)) {
            bail!(
                "the query gave no series. Check its labels, and overview for a source that failed"
            );
        }
        Ok(())
    }
}

#[async_trait]
impl TelemetryTools for Live {
    fn current(&self) -> Telemetry {
        self.tools()
    }

    async fn answer(&self, request: Request) -> Result<Output, ToolError> {
        self.fetch_for(&request).await.map_err(|error| ToolError(format!("{error:#}")))?;
        if let Query::Trace(args) = &request.query
            && let Some(files) = self.progress.lock().await.fetched.exemplar(&args.id)
        {
            // With the session's catalog, every other file would be recorded as missing.
            let options = Options { catalog: SharedCatalog::default(), ..self.tools().options };
            let tools = Telemetry::open(files, options).await;
            let mut output =
                tools.map_err(|error| ToolError(format!("{error:#}")))?.answer(request).await?;
            // Its own index knows nothing of the other signals, and must not report them missing.
            output.facts.gaps.clear();
            output.body += "\nThis trace is outside the sample: no count includes it, and records cannot open its pointers.";
            return Ok(output);
        }
        self.tools().answer(request).await
    }

    async fn opening(&self, tokens: usize) -> Result<Output, ToolError> {
        self.tools().opening(tokens).await
    }

    async fn recheck(&self, claims: Claims, newer: &[PathBuf]) -> Result<Output, ToolError> {
        let files = {
            let fetched = &mut self.progress.lock().await.fetched;
            if self.fetches {
                let covered = fetched.cover(self.window.around(None, Timestamp::now())).await;
                covered
                    .map_err(|error| ToolError(format!("cannot keep what was fetched: {error}")))?;
            }
            fetched.files(&self.paths)
        };
        super::telemetry::recheck(files, newer, self.tools().options, claims).await
    }

    async fn catch_up(&self) -> anyhow::Result<()> {
        let Progress { fetched, seen, .. } = &mut *self.progress.lock().await;
        let now = listing(fetched, &self.paths).await?;
        if self.tools().options.follows && now != *seen {
            self.index(fetched).await?;
            *seen = now;
        }
        Ok(())
    }
}

#[async_trait]
impl Toolset for Live {
    fn specs(&self) -> Vec<ToolSpec> {
        let mut specs = self.tools().specs();
        for spec in &mut specs {
            match &*spec.name {
                "overview" if self.fetches => {
                    spec.description +=
                        " Any tool fetches more for a from or to outside the time span."
                }
                "metrics" if self.takes_promql => spec.description += " query may be PromQL.",
                _ => {}
            }
        }
        specs
    }

    async fn call(&self, name: &str, arguments: &str) -> Result<Output, ToolError> {
        self.answer(Request::parse(name, arguments, self.tools().options.views)?).await
    }

    fn inventory(&self) -> Inventory {
        let Indexed { tools, failed } =
            &*self.current.read().unwrap_or_else(PoisonError::into_inner);
        Inventory { failed: failed.clone(), ..tools.inventory() }
    }
}

/// The period that a call's times reach over, if it gives any. An open end is the window's own,
/// or, far from the window, a window's length away.
fn asked(
    from: Option<Timestamp>,
    to: Option<Timestamp>,
    at: Option<Timestamp>,
    first: TimeRange,
    window: WindowConfig,
    now: Timestamp,
) -> Option<TimeRange> {
    let period = match (from, to) {
        (Some(from), Some(to)) => TimeRange::between(from, to),
        (Some(from), None) if from < first.end() => TimeRange::between(from, first.end()),
        (Some(from), None) => {
            TimeRange::from_seconds(from.as_second(), from.as_second() + first.length())
        }
        (None, Some(to)) if to > first.start() => TimeRange::between(first.start(), to),
        (None, Some(to)) => {
            TimeRange::from_seconds(to.as_second() - first.length(), to.as_second())
        }
        (None, None) => {
            window.around(at.filter(|at| !(first.start()..first.end()).contains(at))?.into(), now)
        }
    };
    let period =
        TimeRange::from_seconds(period.start_second(), period.end_second().min(now.as_second()));
    (period.length() > 0).then_some(period)
}

fn is_promql(query: &str) -> bool {
    query.contains(['(', '{', '['])
        || [" > ", " < ", " == ", " / "].iter().any(|sign| query.contains(sign))
}

fn is_name(query: &str) -> bool {
    query.contains('_')
        && query.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | ':'))
}
