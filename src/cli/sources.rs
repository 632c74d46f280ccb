//! From the flags and the configuration to an alert, the live sources and the tools over them.

use std::io;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, bail};
use jiff::Timestamp;

use super::console::{UsageError, say};
use super::host::Host;
use super::options::Subject;
use super::when::When;
use cairn_analysis::view::words;
use cairn_core::text;
use cairn_session::{Folder, State, Task};
use cairn_sources::files::Files;
use cairn_sources::{Alert, Fetched, Source, firing_alerts};
use cairn_telemetry::cache::Cache;
use cairn_telemetry::read::is_stdin;
use cairn_tools::live::Live;
use cairn_tools::telemetry::{Options, SharedCatalog, Telemetry, TelemetryTools};

/// A payload of a thousand alerts is a tenth of this.
const MAX_ALERT_BYTES: u64 = 16 << 20;

impl Host {
    /// Reads what `--alert` names, and finds the day for a time of day in `--at`.
    pub async fn settle(&self, mut subject: Subject) -> anyhow::Result<Subject> {
        if let Some(when @ (When::Clock(..) | When::Civil(_))) = &subject.at {
            let at = when.resolve(&subject.from, Timestamp::now());
            say(&format!("cairn: --at is {at}"));
            subject.at = Some(When::Instant(at));
        }
        let Some(path) = &subject.alert_from else { return Ok(subject) };
        if is_stdin(path) && subject.from.iter().any(is_stdin) {
            bail!(UsageError(
                "standard input can hold the alert or the records, not both".to_owned()
            ));
        }
        let live = path.strip_prefix("firing").filter(|_| !Path::new(path).exists());
        let alerts =
            match live.and_then(|rest| rest.strip_prefix(':').or(rest.is_empty().then_some(""))) {
                Some(name) => self.firing(name).await?,
                None => {
                    let own = path.clone();
                    let alerts = tokio::task::spawn_blocking(move || read_alerts(&own)).await?;
                    alerts.with_context(|| format!("cannot read the alert in {path}"))?
                }
            };
        if let [first, _, ..] = &alerts[..] {
            say(&format!("cairn: of {} alerts, starting from {}", alerts.len(), first.name));
        }
        Ok(Subject { alert: alerts.into_iter().next(), ..subject })
    }

    /// The firing alerts with `wanted` in their name or service.
    async fn firing(&self, wanted: &str) -> anyhow::Result<Vec<Alert>> {
        if !self.config.sources.values().any(|source| source.holds_alerts()) {
            bail!(UsageError(
                "--alert firing needs a source of type = \"alertmanager\" in config.toml"
                    .to_owned()
            ));
        }
        let is_wanted = |alert: &Alert| {
            alert
                .service
                .iter()
                .chain([&alert.name])
                .any(|name| name.to_lowercase().contains(&wanted.to_lowercase()))
        };
        let (matching, others): (Vec<_>, Vec<_>) =
            firing_alerts(&self.config.sources).await?.into_iter().partition(is_wanted);
        match (&matching[..], &others[..]) {
            ([], []) => bail!("no alert fires now; ask a question instead"),
            ([], _) => bail!(
                "no firing alert has {wanted:?} in its name. These fire: {}",
                words::some(others.iter().map(|alert| &alert.name), 10)
            ),
            _ => Ok(matching),
        }
    }

    /// The names of the live sources to use. Files without a time may be of any day and any system,
    /// so they are read alone.
    pub fn source_names(&self, subject: &Subject) -> Result<Vec<String>, UsageError> {
        let holds_telemetry = |name: &&String| !self.config.sources[*name].holds_alerts();
        let all: Vec<_> = self.config.sources.keys().filter(holds_telemetry).cloned().collect();
        if let Some(unknown) = subject.source.iter().find(|name| !all.contains(name)) {
            let known =
                if all.is_empty() { "none; see `cairn init`".to_owned() } else { all.join(", ") };
            return Err(UsageError(format!(
                "there is no source {unknown:?}. config.toml has {known}"
            )));
        }
        let is_timed = subject.at.is_some() || subject.alert.is_some();
        let joins = !subject.offline && (subject.from.is_empty() || is_timed);
        let is_chosen = |name: &String| {
            let is_replaced = subject.cluster.is_given() && self.config.sources[name].is_cluster();
            if subject.source.is_empty() {
                joins && !is_replaced
            } else {
                subject.source.contains(name)
            }
        };
        Ok(all.into_iter().filter(is_chosen).collect())
    }

    /// What to look at, for a command that has no question and keeps no session.
    pub async fn bare_task(&self, subject: Subject) -> anyhow::Result<Task> {
        let subject = self.settle(subject).await?;
        let task = subject.task(String::new(), self.settings()?)?;
        Ok(Task { sources: self.source_names(&subject)?, ..task })
    }

    pub async fn bare_toolset(
        &self,
        task: &Task,
        options: Options,
    ) -> anyhow::Result<Arc<dyn TelemetryTools>> {
        let advice = "there is nothing to look at. Give --from PATH or --kube, or set up a source (`cairn init`)";
        Ok(self.toolset(task, None, options).await?.ok_or(UsageError(advice.to_owned()))?)
    }

    /// The telemetry tools of a task, if it has anything to look at. What is fetched is kept in
    /// the session's `folder`, or without one for as long as the tools live.
    pub async fn toolset(
        &self,
        task: &Task,
        folder: Option<&Folder>,
        options: Options,
    ) -> anyhow::Result<Option<Arc<dyn TelemetryTools>>> {
        let options = Options { keys: self.keys(&Default::default()), ..options };
        let source = |name: &String| {
            Some(Source { name: name.clone(), config: self.config.sources.get(name)?.clone() })
        };
        let kube = self.cluster.target(task.kube.as_ref())?.or_else(|| task.kube.clone());
        let cluster = kube.map(|kube| Source::kubernetes(kube.context, kube.namespaces));
        let sources: Vec<_> = task.sources.iter().filter_map(source).chain(cluster).collect();
        let (is_live, follows) = (!sources.is_empty(), self.follows);
        let options = Options { cache: self.cache(), follows, ..options };
        let mut fetched = Fetched::open(folder.map(Folder::data_path), sources)
            .context("cannot open what was fetched")?;
        let paths = if folder.is_some() { task.paths.clone() } else { Vec::new() };
        let keep = move || fetched.keep_standard_input(&paths, follows).map(|()| fetched);
        let mut fetched =
            tokio::task::spawn_blocking(keep).await?.context("cannot keep standard input")?;
        if self.cluster.is_given() && fetched.window().is_some() {
            fetched.cover(self.config.window.around(None, Timestamp::now())).await?;
        }
        if is_live || follows && !task.paths.is_empty() {
            return Ok(Some(Arc::new(
                Live::open(task.paths.clone(), fetched, self.config.window, options).await?,
            )));
        }
        over_files(fetched.files(&task.paths), options).await
    }
}

/// The tools over a session's files and over the data that it keeps. They fetch nothing.
pub async fn stored_toolset(
    state: &State,
    folder: &Folder,
    cache: Cache,
) -> anyhow::Result<Option<Arc<dyn TelemetryTools>>> {
    let files = Fetched::open(Some(folder.data_path()), Vec::new())?.files(&state.task.paths);
    let catalog = SharedCatalog::new(state.catalog_to_resume());
    over_files(files, Options { catalog, cache, ..Options::new(&state.task, &state.settings) })
        .await
}

async fn over_files(
    files: Files,
    options: Options,
) -> anyhow::Result<Option<Arc<dyn TelemetryTools>>> {
    if files.paths.is_empty() {
        return Ok(None);
    }
    Ok(Some(Arc::new(Telemetry::open(files, options).await?)))
}

fn read_alerts(path: &str) -> anyhow::Result<Vec<Alert>> {
    use io::Read;
    let input: Box<dyn Read> =
        if is_stdin(path) { Box::new(io::stdin()) } else { Box::new(std::fs::File::open(path)?) };
    let mut input = input.take(MAX_ALERT_BYTES + 1);
    let payload = text::read(&mut input)?;
    anyhow::ensure!(input.limit() > 0, "it is over 16 MiB; give one alert, or one group of them");
    Ok(Alert::parse(&payload)?)
}
