//! The context in which a command runs: this machine's configuration and sessions, and the flags.

use std::path::PathBuf;

use super::config::{Config, Home};
use super::console::say;
use super::kube_args::KubeArgs;
use super::options::RunOptions;
use cairn_session::{BUILTIN, Settings, Store};

#[derive(Debug, Clone)]
pub struct Host {
    pub home: Home,
    pub config: Config,
    pub store: Store,
    pub options: RunOptions,
    /// The paths that `resume --from` gave.
    pub granted: Vec<PathBuf>,
    /// The cluster that `resume --kube` reads again.
    pub cluster: KubeArgs,
}

/// The session store alone, for commands that must work even with a broken configuration.
pub fn store() -> anyhow::Result<Store> {
    Ok(Store::new(Home::locate()?.sessions))
}

impl Host {
    pub fn load(options: RunOptions) -> anyhow::Result<Self> {
        let home = Home::locate()?;
        let config = Config::load(&home.config_file())?;
        let (granted, cluster) = Default::default();
        let store = Store::new(&home.sessions);
        let host = Self { store, home, config, options, granted, cluster };
        cairn_tools::commands::withhold(&host.key_variables());
        Ok(host)
    }

    pub fn settings(&self) -> anyhow::Result<Settings> {
        let settings = self.options.settings(&self.config)?;
        if self.options.base_url.is_some()
            && self.options.model.is_none()
            && settings.model == BUILTIN
        {
            say(
                "cairn: --base-url is unused until --model names a model; the built-in investigator runs",
            );
        }
        Ok(settings)
    }
}
