//! What redaction needs from this machine: the configured keys, and a salt that outlives a session.

use std::io::{self, Write};
use std::path::Path;

use anyhow::Context;

use super::config::{Config, Home};
use super::host::Host;
use cairn_model::Provider;
use cairn_redact::{Keys, Redactor};
use cairn_session::{Entry, State};
use cairn_tools::mcp::Servers;

/// Whether a command's output may show credentials.
#[derive(Debug, Clone, Copy, clap::Args)]
pub struct Disclosure {
    /// Show credentials as they were read, in place of placeholders
    #[arg(long)]
    raw: bool,
}

impl Disclosure {
    /// The redactor for the session that has `entries`, or none with `--raw`.
    pub fn redactor(self, entries: &[Entry]) -> anyhow::Result<Option<Redactor>> {
        (!self.raw).then(|| session_redactor(entries)).transpose()
    }
}

/// Personal data is replaced too if the session has that turned on.
pub fn session_redactor(entries: &[Entry]) -> anyhow::Result<Redactor> {
    let home = Home::locate()?;
    // A report must be possible while the configuration is broken.
    let config = Config::load(&home.config_file()).unwrap_or_default();
    let personal = State::fold(entries).settings.features.redaction;
    redactor(&home, keys(&config, &Servers::default()), personal)
}

impl Host {
    /// The variables that hold a key to the model's server or to a source.
    pub fn key_variables(&self) -> Vec<&str> {
        key_variables(&self.config)
    }

    /// Every key that cairn was given, those of `servers` and of the configured ones among them.
    pub fn keys(&self, servers: &Servers) -> Keys {
        keys(&self.config, servers)
    }

    pub fn redactor(&self, keys: Keys, personal: bool) -> anyhow::Result<Redactor> {
        redactor(&self.home, keys, personal)
    }
}

fn key_variables(config: &Config) -> Vec<&str> {
    let headers = config.server.headers_env.values().map(String::as_str);
    let configured = config.api_key_env.as_deref().into_iter().chain(headers);
    let sources = config.sources.values().flat_map(|source| source.secret_variables());
    let mut variables: Vec<&str> = Provider::key_variables().collect();
    variables.extend(configured.chain(sources).chain(["OPENAI_ADMIN_KEY", "ANTHROPIC_ADMIN_KEY"]));
    variables
}

fn keys(config: &Config, servers: &Servers) -> Keys {
    let own = key_variables(config).into_iter().filter_map(|name| std::env::var(name).ok());
    let servers = servers.values().chain(config.mcp.values());
    Keys::new(own.chain(servers.flat_map(|server| server.keys())))
}

fn redactor(home: &Home, keys: Keys, personal: bool) -> anyhow::Result<Redactor> {
    let path = home.sessions.with_file_name("salt");
    let salt = salt(&path)
        .with_context(|| format!("cannot keep the salt of placeholders in {}", path.display()))?;
    Ok(Redactor::new(salt, keys, personal))
}

/// Made once, private to the user, and the same for two processes that start together.
fn salt(path: &Path) -> io::Result<Vec<u8>> {
    if let Some(folder) = path.parent().filter(|_| !path.exists()) {
        std::fs::create_dir_all(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(&rand::random::<[u8; 32]>())?;
        file.as_file().sync_all()?;
        match file.persist_noclobber(path) {
            Err(failed) if failed.error.kind() != io::ErrorKind::AlreadyExists => {
                return Err(failed.error);
            }
            _ => {}
        }
    }
    std::fs::read(path)
}
