//! The context in which a command runs: this machine's configuration and sessions, and the flags.

use std::io::IsTerminal;
use std::path::PathBuf;

use super::config::{Config, Home};
use super::console::say;
use super::kube_args::KubeArgs;
use super::options::RunOptions;
use cairn_session::{BUILTIN, Settings, Store};
use cairn_telemetry::cache::Cache;
use cairn_tools::mcp::SignIns;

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
    pub sign_ins: SignIns,
    /// `--follow` was given.
    pub follows: bool,
}

/// The session store alone, for commands that must work even with a broken configuration.
pub fn store() -> anyhow::Result<Store> {
    Ok(Store::new(Home::locate()?.sessions))
}

/// Somebody can sign in to an MCP server where there is a terminal, or a browser is named.
fn sign_ins() -> SignIns {
    let has_browser = std::env::var_os("BROWSER").is_some_and(|browser| !browser.is_empty());
    match has_browser || std::io::stderr().is_terminal() {
        true => SignIns::default().announced(|request| say(&request)),
        false => SignIns::default(),
    }
}

impl Host {
    pub fn load(options: RunOptions) -> anyhow::Result<Self> {
        let home = Home::locate()?;
        let config = Config::load(&home.config_file())?;
        let (granted, cluster, follows) = Default::default();
        let store = Store::new(&home.sessions);
        let host =
            Self { store, home, config, options, granted, cluster, follows, sign_ins: sign_ins() };
        cairn_tools::commands::withhold(&host.key_variables());
        Ok(host)
    }

    pub fn cache(&self) -> Cache {
        Cache::new(self.home.cache.clone(), self.config.cache.max_mib.saturating_mul(1 << 20))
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
