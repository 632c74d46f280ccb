//! What redaction needs from this machine: the configured keys, and a salt that outlives a session.

use std::io::{self, Write};
use std::path::Path;

use anyhow::Context;

use super::host::Host;
use cairn_redact::{Keys, Redactor};
use cairn_tools::mcp::Servers;

impl Host {
    /// The variables that hold a key to the model's server or to a source.
    pub fn key_variables(&self) -> Vec<&str> {
        let headers = self.config.server.headers_env.values().map(String::as_str);
        let configured = self.config.api_key_env.as_deref().into_iter().chain(headers);
        let sources = self.config.sources.values().flat_map(|source| source.secret_variables());
        configured.chain(sources).chain(["OPENAI_API_KEY", "OPENAI_ADMIN_KEY"]).collect()
    }

    /// Every key that cairn was given, those of `servers` and of the configured ones among them.
    pub fn keys(&self, servers: &Servers) -> Keys {
        let own = self.key_variables().into_iter().filter_map(|name| std::env::var(name).ok());
        let servers = servers.values().chain(self.config.mcp.values());
        Keys::new(own.chain(servers.flat_map(|server| server.keys())))
    }

    pub fn redactor(&self, keys: Keys, personal: bool) -> anyhow::Result<Redactor> {
        let path = self.home.sessions.with_file_name("salt");
        let salt = salt(&path).with_context(|| {
            format!("cannot keep the salt of placeholders in {}", path.display())
        })?;
        Ok(Redactor::new(salt, keys, personal))
    }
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
