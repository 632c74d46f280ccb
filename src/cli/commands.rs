//! `--commands`, and the tools that it turns on.

use std::sync::Arc;

use anyhow::Context;

use super::console::UsageError;
use super::host::Host;
use cairn_session::{CommandSets, Task};
use cairn_tools::Toolbox;
use cairn_tools::commands::Commands;
use cairn_tools::telemetry::Options;

#[derive(Debug, Clone, Default, clap::Args)]
pub struct CommandArgs {
    /// Turn on read-only commands: aws, docker, git, helm, journalctl, kubectl, psql, systemctl, or a set of config.toml; may be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    commands: Vec<String>,
}

impl CommandArgs {
    pub fn sets(&self) -> anyhow::Result<Option<CommandSets>> {
        let mut names: Vec<_> = self.commands.iter().map(|name| name.trim().to_owned()).collect();
        names.sort();
        names.dedup();
        if names.is_empty() {
            return Ok(None);
        }
        let directory = std::env::current_dir().context("cannot find the working directory")?;
        Ok(Some(CommandSets { names, directory }))
    }

    /// With every set that the configuration declares.
    pub fn and_declared(mut self, host: &Host) -> Self {
        self.commands.extend(host.config.commands.keys().cloned());
        self
    }
}

impl Host {
    pub fn commands(&self, task: &Task) -> Result<Commands, UsageError> {
        Commands::new(task, &self.config.commands).map_err(|error| UsageError(error.0))
    }

    /// The read-only tools of a command that keeps no session.
    pub async fn bare_toolbox(&self, task: &Task, options: Options) -> anyhow::Result<Toolbox> {
        let commands = self.commands(task)?.read_only();
        let telemetry = match task.commands {
            Some(_) => self.toolset(task, None, options).await?,
            None => Some(self.bare_toolset(task, options).await?),
        };
        let mut toolbox = Toolbox::default();
        telemetry.iter().for_each(|tools| toolbox.add_telemetry(tools.clone()));
        toolbox.add(Arc::new(commands.beside(telemetry)));
        Ok(toolbox)
    }
}
