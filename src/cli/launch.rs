//! The wiring: from configuration and flags to a session and the agent that works on it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::console::{UsageError, say};
use super::host::Host;
use super::options::Subject;
use super::{route, trust};
use crate::prompts;
use cairn_agent::{Agent, Parts, Precedents};
use cairn_investigator::Investigator;
use cairn_model::{Model, Redacting, Remote};
use cairn_redact::Keys;
use cairn_session::{BUILTIN, Ending, Event, Folder, Log, Settings, Task, Tracked};
use cairn_tools::Toolbox;
use cairn_tools::mcp::{self, Mcp, Servers};
use cairn_tools::skills::Skills;
use cairn_tools::telemetry::{Options, SharedCatalog};

/// Where runbooks are looked for in the working folder.
const SKILL_FOLDERS: [&str; 4] = [".agents/skills", ".cairn/skills", "skills", "runbooks"];

impl Host {
    /// The task of a new session. Nothing is stored yet.
    pub fn task(&self, question: String, subject: &Subject) -> anyhow::Result<Task> {
        let mut task = subject.task(question, self.settings()?)?;
        task.sources = self.source_names(subject)?;
        task.mcp_config =
            self.options.mcp_config.as_deref().map(std::path::absolute).transpose()?;
        self.commands(&task)?;
        if task.paths.is_empty()
            && task.commands.is_none()
            && task.sources.is_empty()
            && task.kube.is_none()
            && self.mcp_servers(&task.settings, task.mcp_config.as_deref())?.is_empty()
        {
            let advice = "there is nothing to look at. Give --from PATH, --kube or --commands NAME, set up a source (`cairn init`), or try `cairn demo`";
            return Err(UsageError(advice.to_owned()).into());
        }
        Ok(task)
    }

    /// Opens a stored session to go on with it, under this command's flags.
    pub fn reopen(&self, folder: Folder) -> anyhow::Result<Log> {
        let mut log = Log::open(folder)?;
        self.apply_flags(&mut log)?;
        Ok(log)
    }

    /// Records what this command's flags change in a session's settings.
    pub fn apply_flags(&self, log: &mut Log) -> anyhow::Result<()> {
        let recorded = trust::settings(log.folder(), &log.state().settings, || self.settings())?;
        if self.options.no_plan && recorded.plan {
            say("cairn: --no-plan is for a new session; this one keeps its plan and checklist");
        }
        let settings = self.options.over(recorded, &self.config)?;
        if settings != log.state().settings {
            log.append(Event::Tuned(Box::new(settings)))?;
        }
        Ok(())
    }

    /// Opens the model and the sources. If that fails, the session records why, and can be resumed.
    pub async fn agent(&self, log: Log) -> anyhow::Result<Agent> {
        self.agent_with(log, |model| model).await
    }

    /// As [`Host::agent`], with the model wrapped.
    pub async fn agent_with(
        &self,
        mut log: Log,
        wrap: impl FnOnce(Box<dyn Model>) -> Box<dyn Model>,
    ) -> anyhow::Result<Agent> {
        match self.parts(&mut log).await {
            Ok(parts) => Ok(Agent::new(log, Parts { model: wrap(parts.model), ..parts })),
            Err(error) if log.state().is_settled() => Err(error),
            Err(error) => {
                log.append(Event::Ended {
                    ending: Ending::Failed(format!("{error:#}")),
                    verdict: None,
                })?;
                Err(error)
            }
        }
    }

    /// `seen` holds the results that the session has shown so far.
    pub fn model(
        &self,
        settings: &Settings,
        seen: &[Tracked],
        keys: Keys,
    ) -> anyhow::Result<Box<dyn Model>> {
        if settings.model == BUILTIN {
            return Ok(Box::new(Investigator));
        }
        Ok(Box::new(Redacting::new(
            self.remote(settings)?,
            self.redactor(keys, settings.features.redaction)?,
            seen,
        )))
    }

    pub fn remote(&self, settings: &Settings) -> anyhow::Result<Remote> {
        Remote::new(&route::find(self.options.base_url.as_deref(), &self.config, settings))
    }

    async fn parts(&self, log: &mut Log) -> anyhow::Result<Parts> {
        let settings = log.state().settings.clone();
        let task = trust::task(log.folder(), &log.state().task, &settings.model, &self.granted);
        let file = self.options.mcp_config.as_deref().or(task.mcp_config.as_deref());
        let servers = self.mcp_servers(&settings, file)?;
        let keys = self.keys(&servers);
        log.hide(keys.clone());
        let model = self.model(&settings, &log.state().results, keys.clone())?;
        let prompts = prompts::load(&self.home.config.join("prompts"))?;
        let precedents = Precedents::of(self.store.list()?, log.folder().id());
        let mut toolbox = Toolbox::new(SharedCatalog::new(log.state().catalog_to_resume()));
        let options =
            Options { catalog: toolbox.catalog.clone(), ..Options::new(&task, &settings) };
        if let Some(tools) = self.toolset(&task, Some(log.folder()), options).await? {
            toolbox.add_telemetry(tools);
        }
        toolbox.add(Arc::new(self.commands(&task)?.beside(toolbox.telemetry().cloned())));
        if settings.model == BUILTIN && !servers.is_empty() {
            let advice = "The built-in investigator calls no MCP tools: name a model with --model";
            log.append(Event::Notice(advice.to_owned()))?;
        }
        let external = Mcp::start(
            servers,
            &self.key_variables(),
            keys,
            &self.sign_ins,
            settings.view_tokens(),
        )
        .await;
        let skills = Skills::load(&prompts::RUNBOOKS, &self.skill_folders(), external.catalogue());
        toolbox.add(Arc::new(external));
        for problem in skills.problems() {
            log.append(Event::Notice(problem.clone()))?;
        }
        toolbox.add(Arc::new(skills));
        Ok(Parts { model, toolbox, prompts, precedents })
    }

    /// The servers in `file`, and those in the configuration, which only a model can put to use.
    pub fn mcp_servers(&self, settings: &Settings, file: Option<&Path>) -> anyhow::Result<Servers> {
        let mut servers = self.config.mcp.clone();
        servers.retain(|_, _| settings.model != BUILTIN);
        servers.extend(file.map(mcp::read_json).transpose()?.unwrap_or_default());
        Ok(servers)
    }

    fn skill_folders(&self) -> Vec<PathBuf> {
        [self.home.config.join("skills")]
            .into_iter()
            .chain(SKILL_FOLDERS.map(PathBuf::from))
            .collect()
    }
}
