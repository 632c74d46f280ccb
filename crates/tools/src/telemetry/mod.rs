//! The telemetry tools: each call's arguments become a scope on the index, and a view of it.

mod args;
pub mod browse;
mod cluster;
mod credentials;
mod drawn;
pub(crate) mod observe;
mod query;
mod raw;
mod recheck;
mod resolve;
mod sql;
#[cfg(test)]
mod tests;

use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use jiff::Timestamp;
use regex::Regex;

pub use args::{
    ChangesArgs, DocumentsArgs, Filter, ObjectsArgs, PatternArgs, ProblemsArgs, QueryArgs,
    RecordsArgs, SqlArgs, TraceArgs,
};
use drawn::Drawn;
pub use query::{Query, Request, Tool};
pub(crate) use recheck::recheck;
use resolve::given;

use super::{Output, ToolError, Toolset};
use cairn_analysis::view::{self, Page, Scope, Selection, View};
use cairn_core::catalog::{Catalog, Change};
use cairn_core::facts::{Examined, Inventory, Signal};
use cairn_core::recheck::Claims;
use cairn_core::text;
use cairn_kube::Cluster;
use cairn_redact::{Keys, Masker, Scan, SourceSecrets};
use cairn_session::{Ablation, Origin, Settings, Task, ToolSpec};
use cairn_sources::files::Files;
use cairn_sql::{Database, Table};
use cairn_telemetry::cache::Cache;
use cairn_telemetry::index::{Index, Pointer};
use cairn_telemetry::mine::Grouping;
use cairn_telemetry::read::Input;

/// How many records a call gets if it names no limit.
const RECORDS: usize = 20;
const MOST_WORDS: usize = 8;

/// How the tools answer.
#[derive(Debug, Clone, Default)]
pub struct Options {
    /// The session's question; empty outside a session.
    pub question: String,
    /// About when the trouble began.
    pub at: Option<Timestamp>,
    /// The budget of one view.
    pub tokens: usize,
    /// Off gives raw pages in place of views.
    pub views: bool,
    pub catalog: SharedCatalog,
    /// What SQL must not see besides credentials: cairn's own keys, and whether personal data.
    pub keys: Keys,
    pub hides_personal_data: bool,
    pub cache: Cache,
    /// The files are expected to grow and to be rotated, and are read again when they do.
    pub follows: bool,
}

/// The catalog of the newest index. Each rebuild updates it, and the session records it.
#[derive(Debug, Clone, Default)]
pub struct SharedCatalog(Arc<Mutex<Catalog>>);

impl SharedCatalog {
    pub fn new(catalog: Catalog) -> Self {
        Self(Arc::new(Mutex::new(catalog)))
    }

    pub fn lock(&self) -> MutexGuard<'_, Catalog> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Options {
    pub fn new(task: &Task, settings: &Settings) -> Self {
        Self {
            question: task.question.clone(),
            at: task.at,
            tokens: settings.view_tokens(),
            views: task.ablation != Some(Ablation::RawPages),
            hides_personal_data: settings.features.redaction,
            ..Self::default()
        }
    }
}

/// The telemetry tools, over files or over live sources, for callers that hold a typed query.
#[async_trait]
pub trait TelemetryTools: Toolset {
    async fn answer(&self, request: Request) -> Result<Output, ToolError>;

    /// What a model is shown before its first step, within `tokens`.
    async fn opening(&self, tokens: usize) -> Result<Output, ToolError>;

    /// The tools over the newest index. A later call may give a larger one.
    fn current(&self) -> Telemetry;

    /// Checks a verdict's findings against the sources as they are now, and the `newer` files.
    async fn recheck(&self, claims: Claims, newer: &[PathBuf]) -> Result<Output, ToolError>;

    /// Takes in what has been written to the files since, if these tools follow them.
    async fn catch_up(&self) -> anyhow::Result<()> {
        Ok(())
    }
}

/// The tools over one index. A clone shares the index, and may answer with other options.
#[derive(Clone)]
pub struct Telemetry {
    index: Arc<Index>,
    cluster: Arc<Cluster>,
    inventory: Arc<Inventory>,
    secrets: Arc<SourceSecrets>,
    /// What the index was built from.
    files: Arc<Files>,
    drawn: Drawn,
    pub options: Options,
}

impl Telemetry {
    /// Reads and indexes the files.
    pub async fn open(files: Files, options: Options) -> anyhow::Result<Self> {
        let mut catalog = options.catalog.lock().clone();
        let kept = Arc::new(files.clone());
        let build = move || Self::read(files, &mut catalog, options).map(|tools| (tools, catalog));
        let (tools, catalog) = tokio::task::spawn_blocking(build).await??;
        // Not inside the build: an abandoned one runs on, and could overwrite a newer catalog.
        *tools.options.catalog.lock() = catalog;
        Ok(Self { files: kept, ..tools })
    }

    fn read(mut files: Files, catalog: &mut Catalog, options: Options) -> anyhow::Result<Self> {
        files.may_be_empty |= options.follows;
        let (inputs, cache) = files.inputs(catalog, &options.cache)?;
        for file in catalog.files.iter_mut().filter(|_| options.follows) {
            file.change.take_if(|change| *change != Change::Rewritten);
        }
        let sources = cache.address_of_all(&inputs, &("views", &files.paths));
        let described = format!("{files:?}");
        let (mut scans, scan) = (None, || credentials::scan(&inputs, &cache));
        let index = std::thread::scope(|scope| {
            let _ = std::thread::Builder::new().spawn_scoped(scope, || scans = Some(scan()));
            files.read(inputs.clone(), catalog, &cache)
        })?;
        let sources = sources.filter(|_| index.0.is_repeatable() && !options.follows);
        let sources = sources
            .and_then(|all| all.derived(&(), &(described, &catalog.templates, catalog.retired)));
        let scans = scans.unwrap_or_else(scan);
        let tools = Self::new(index, &scans, Drawn { cache, sources }, options);
        tools.options.cache.trim();
        Ok(tools)
    }

    fn new(
        (mut index, cluster): (Index, Cluster),
        scans: &[Scan],
        drawn: Drawn,
        options: Options,
    ) -> Self {
        let secrets = credentials::mask_index(&mut index, scans).into();
        // Worked out now, so that no view waits for it.
        index.traffic();
        let list = || Ok::<_, Infallible>(view::inventory(&index, &cluster));
        let Ok(inventory) = drawn.get_or_draw(Some("inventory"), &(), list).map(Arc::new);
        let files = Arc::default();
        Self {
            index: index.into(),
            cluster: cluster.into(),
            inventory,
            secrets,
            files,
            drawn,
            options,
        }
    }

    /// The instant that a time in a call names.
    pub fn instant(&self, text: &str) -> Option<Timestamp> {
        resolve::time(&self.whole(), Signal::Logs, text).ok().map(|named| named.from.into())
    }

    pub(crate) fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    pub fn has_metric(&self, name: &str) -> bool {
        self.index.metrics().iter().any(|metric| metric.name == name)
    }

    fn whole(&self) -> Scope<'_> {
        let Options { question, at, tokens, .. } = &self.options;
        Scope {
            question,
            cluster: &self.cluster,
            ..Scope::whole(&self.index, at.map(Into::into), *tokens)
        }
    }

    fn view(&self, request: &Request) -> Result<View, ToolError> {
        match request.raw_offset {
            Some(offset) => raw::page(self, &request.query, offset),
            None => view_of(self, &request.query),
        }
    }

    fn database(&self) -> Database {
        let (keys, personal) = (self.options.keys.clone(), self.options.hides_personal_data);
        let masker = Masker { source: Arc::clone(&self.secrets), keys, personal };
        Database { index: Arc::clone(&self.index), cluster: Arc::clone(&self.cluster), masker }
    }

    /// Draws a view off the async threads, and masks the credentials in it. `what` tells it from
    /// every other view, if it may be kept.
    async fn output(
        &self,
        what: Option<String>,
        draw: impl FnOnce(&Self) -> Result<View, ToolError> + Send + 'static,
    ) -> Result<Output, ToolError> {
        if self.options.catalog.lock().is_lost() {
            let advice =
                "the files were moved or deleted. Go on from the notes and recall_observation";
            return Err(ToolError(advice.to_owned()));
        }
        let mut tools = self.clone();
        if !self.options.follows {
            let files = &mut self.options.catalog.lock().files;
            self.index.mark_stale(files);
            // The records of a file that has changed may no longer be there to quote.
            tools.drawn.sources.take_if(|_| files.iter().any(|file| file.stale));
        }
        let view = tokio::task::spawn_blocking(move || {
            let Options { question, at, tokens, .. } = &tools.options;
            tools.drawn.get_or_draw(what.as_deref(), &(question, at, tokens), || {
                let view = draw(&tools).and_then(|view| credentials::mask_view(view, &tools.secrets));
                if tools.index.is_damaged() {
                    let advice = "the index on disk was damaged while in use; `cairn resume` builds it again";
                    return Err(ToolError(advice.to_owned()));
                }
                view.map(|View { text, facts }| (text, facts))
            })
        })
        .await;
        let (text, facts) =
            view.map_err(|error| ToolError(format!("the tool failed: {error}")))??;
        Ok(Output { origin: Origin::Telemetry, body: text, view: None, facts })
    }
}

#[async_trait]
impl TelemetryTools for Telemetry {
    fn current(&self) -> Telemetry {
        self.clone()
    }

    async fn answer(&self, request: Request) -> Result<Output, ToolError> {
        // SQL can depend on the clock, on chance, and on what it is kept from seeing.
        let what = (request.query.tool() != Tool::Query).then(|| format!("{request:?}"));
        self.output(what, move |tools| tools.view(&request)).await
    }

    async fn opening(&self, tokens: usize) -> Result<Output, ToolError> {
        self.output(Some(format!("opening {tokens}")), move |tools| {
            Ok(view::opening(&Scope { tokens, ..tools.whole() }))
        })
        .await
    }

    async fn recheck(&self, claims: Claims, newer: &[PathBuf]) -> Result<Output, ToolError> {
        recheck(Files::clone(&self.files), newer, self.options.clone(), claims).await
    }
}

#[async_trait]
impl Toolset for Telemetry {
    fn specs(&self) -> Vec<ToolSpec> {
        let mut specs = if self.options.views { args::specs() } else { args::raw_specs() };
        if self.cluster.is_empty() {
            specs.retain(|spec| !spec.name.parse().is_ok_and(Tool::needs_cluster));
        }
        if self.index.documents().len() == 0 {
            specs.retain(|spec| spec.name.parse() != Ok(Tool::Documents));
        }
        specs.retain(|spec| spec.name.parse() != Ok(Tool::Query));
        let database = self.database();
        let mut tables =
            Table::ALL.into_iter().filter(|table| table.has_rows(&database)).peekable();
        // SQL can summarize, which the baseline of raw pages must not.
        if self.options.views && tables.peek().is_some() {
            specs.push(sql::spec_for(tables));
        }
        specs
    }

    async fn call(&self, name: &str, arguments: &str) -> Result<Output, ToolError> {
        self.answer(Request::parse(name, arguments, self.options.views)?).await
    }

    fn inventory(&self) -> Inventory {
        Inventory::clone(&self.inventory)
    }
}

fn view_of(tools: &Telemetry, query: &Query) -> Result<View, ToolError> {
    let whole = tools.whole();
    let scope = |filter, signal| resolve::scope(whole, filter, signal);
    Ok(match query {
        Query::Overview => view::overview(&whole),
        Query::Changes(args) => view::changes::changes(&changes_scope(whole, args)?),
        Query::LogPatterns(args) => patterns(whole, Signal::Logs, args)?,
        Query::SpanPatterns(args) => patterns(whole, Signal::Traces, args)?,
        Query::ServiceEdges(filter) => view::service_edges(&scope(filter, Signal::Traces)?),
        Query::Trace(TraceArgs { id, filter }) => {
            view::trace(&scope(filter, Signal::Traces)?, resolve::trace(whole.index, id)?)
        }
        Query::Metrics(QueryArgs { filter, query }) => {
            view::metrics(&scope(filter, Signal::Metrics)?, given(query))
        }
        Query::Events(QueryArgs { filter, query }) => {
            match cluster::events(&whole, given(&filter.service), given(query)) {
                Some(view) => view,
                None => view::events(&scope(filter, Signal::Events)?, given(query)),
            }
        }
        Query::Problems(args) => cluster::problems(&whole, args)?,
        Query::Objects(args) => cluster::objects(&whole, args)?,
        Query::Records(args) => records(whole, args)?,
        Query::Query(args) => sql::view(&tools.database(), &args.sql, whole.tokens)?,
        Query::Documents(DocumentsArgs { name, grep, offset }) => {
            view::documents(&whole, given(name), given(grep), offset.unwrap_or(0))?
        }
    })
}

impl From<view::NoDocument> for ToolError {
    fn from(error: view::NoDocument) -> Self {
        Self(error.to_string())
    }
}

fn changes_scope<'a>(whole: Scope<'a>, args: &ChangesArgs) -> Result<Scope<'a>, ToolError> {
    let at = given(&args.at).map(|at| resolve::time(&whole, Signal::Logs, at)).transpose()?;
    Ok(Scope { at: at.map(|at| at.from).or(whole.at), ..whole })
}

/// A template is shown by the view of its own signal, whichever tool was asked.
fn patterns(whole: Scope<'_>, signal: Signal, args: &PatternArgs) -> Result<View, ToolError> {
    let scope = resolve::scope(whole, &args.filter, signal)?;
    let only = given(&args.template).map(|name| resolve::template(&scope, name)).transpose()?;
    let grouping = args.grouping;
    Ok(match only.map_or(signal, |id| scope.index.template(id).signal) {
        Signal::Traces => view::span_patterns(&scope, grouping, only),
        _ => view::log_patterns(&scope, grouping, only),
    })
}

fn records(whole: Scope<'_>, args: &RecordsArgs) -> Result<View, ToolError> {
    if let Some(pointer) = given(&args.pointer) {
        let pointer = pointer.parse::<Pointer>().map_err(|error| ToolError(error.to_string()))?;
        if whole.index.documents().any(|document| document.holds(pointer)) {
            let (name, offset) = (given(&args.pointer), args.offset.unwrap_or(0));
            return Ok(view::documents(&whole, name, given(&args.contains), offset)?);
        }
        let start =
            view::Start { offset: args.offset.unwrap_or(0), contains: given(&args.contains) };
        let opened = view::open_record(&whole, pointer, args.around.unwrap_or(0), start);
        return opened.map_err(|gone| {
            ToolError(format!("{pointer} is {gone}. Check that the pointer was copied whole"))
        });
    }
    let scope = resolve::exact_scope(whole, &args.filter, Signal::Logs)?;
    let template = given(&args.template).map(|name| resolve::template(&scope, name)).transpose()?;
    let level = given(&args.level).map(resolve::level).transpose()?;
    let contains = given(&args.contains);
    // Each word reads the files once.
    let words = given(&args.words).unwrap_or_default().split_whitespace();
    let words: Vec<_> = words.map(str::to_owned).collect();
    if words.len() > MOST_WORDS {
        return Err(ToolError(format!("give at most {MOST_WORDS} words, or a phrase in contains")));
    }
    let selection = Selection { template, level, contains, words: &words, ..Selection::default() };
    let limit = args.limit.filter(|&limit| limit > 0).unwrap_or(RECORDS);
    Ok(view::records(
        &scope,
        "records",
        selection,
        Page { offset: args.offset.unwrap_or(0), limit },
    ))
}

/// One view of telemetry that another tool returned, or nothing if the bytes hold none. Its index
/// is not kept, so the view has no pointers and names no further calls.
pub fn digest(name: &str, bytes: Arc<[u8]>, tokens: usize) -> Option<View> {
    /// A query that returned no more services than this was aimed at each of them.
    const AIMED_SERVICES: usize = 3;
    static LINKS: LazyLock<Regex> = LazyLock::new(|| {
        text::pattern(r"(?m)(?:;| \|) (?:(?:first )?f1:[\d.]+~\w{5}|\w+ \{.*\} opens the next)$")
    });
    let inputs = [Input::memory(name, bytes)];
    let mut index = Index::build(inputs.to_vec(), Vec::new(), None);
    let secrets =
        credentials::mask_index(&mut index, &credentials::scan(&inputs, &Cache::default()));
    let scope = Scope::whole(&index, None, tokens);
    let volume =
        |signal| index.templates_of(signal, None).map(|t| index.entries(t.id).len()).sum::<usize>();
    let volumes =
        [Signal::Logs, Signal::Traces, Signal::Events].map(|signal| (volume(signal), signal));
    let (_, signal) = volumes
        .into_iter()
        .chain([(index.metrics().len(), Signal::Metrics)])
        .max()
        .filter(|most| most.0 > 0)?;
    let grouping = Grouping::default();
    let View { text, mut facts } = match signal {
        Signal::Logs => view::log_patterns(&scope, grouping, None),
        Signal::Traces => view::span_patterns(&scope, grouping, None),
        Signal::Metrics => view::metrics(&scope, None),
        Signal::Events => view::events(&scope, None),
    };
    let services: Vec<_> = index.services().filter(|&id| index.has(id, signal)).collect();
    if services.len() <= AIMED_SERVICES {
        let look = |id| Examined { signal, service: Some(index.name(id).to_owned()) };
        facts.looked = services.into_iter().map(look).collect();
    }
    let text = LINKS.replace_all(&text, "").into_owned();
    credentials::mask_view(View { text, facts }, &secrets).ok()
}
