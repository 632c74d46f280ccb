//! `config.toml`, and the folders that cairn keeps its files in.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use etcetera::BaseStrategy;
use serde::Deserialize;

use super::screen_args::ScreenArgs;
use cairn_core::text;
use cairn_model::ServerOptions;
use cairn_session::{ClearPolicy, Features, Prices};
use cairn_sources::{Sources, WindowConfig};
use cairn_tools::commands::Declarations;
use cairn_tools::mcp::Servers;

#[derive(Debug, Clone)]
pub struct Home {
    /// Holds `config.toml`, `prompts/`, `skills/` and `themes/`.
    pub config: PathBuf,
    pub sessions: PathBuf,
    /// Holds nothing but the cache's entries.
    pub cache: PathBuf,
}

impl Home {
    pub fn locate() -> anyhow::Result<Self> {
        if let Some(home) = std::env::var_os("CAIRN_HOME").filter(|home| !home.is_empty()) {
            let home = std::path::absolute(home)?;
            return Ok(Self {
                sessions: home.join("sessions"),
                cache: home.join("cache/index"),
                config: home,
            });
        }
        let platform =
            etcetera::choose_base_strategy().context("there is no home folder. Set CAIRN_HOME")?;
        Ok(Self {
            config: platform.config_dir().join("cairn"),
            sessions: platform.data_dir().join("cairn/sessions"),
            cache: platform.cache_dir().join("cairn/index"),
        })
    }

    pub fn config_file(&self) -> PathBuf {
        self.config.join("config.toml")
    }
}

/// What the file says. Flags and the environment override it.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub model: Option<String>,
    pub base_url: Option<String>,
    /// The variable that holds the model's key, if not its provider's usual one.
    pub api_key_env: Option<String>,
    pub context_tokens: Option<usize>,
    pub clear_bytes: Option<usize>,
    pub clear_policy: Option<ClearPolicy>,
    pub max_steps: Option<u32>,
    pub max_cost: Option<f64>,
    #[serde(rename = "levers")]
    pub features: Features,
    /// By model name.
    pub prices: BTreeMap<String, Prices>,
    pub server: ServerOptions,
    pub sources: Sources,
    pub window: WindowConfig,
    pub screen: ScreenArgs,
    pub mcp: Servers,
    pub commands: Declarations,
    pub traces: Traces,
    pub cache: CacheConfig,
}

/// The `[cache]` table.
#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CacheConfig {
    /// 0 turns the cache off, and empties it.
    pub max_mib: u64,
}

impl Default for CacheConfig {
    fn default() -> Self {
        Self { max_mib: 4096 }
    }
}

/// The `[traces]` table.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Traces {
    pub endpoint: Option<String>,
    /// Also send the question, the calls' arguments, the results and the replies.
    pub content: bool,
}

impl Config {
    /// A file that does not exist is an empty one.
    pub fn load(path: &Path) -> anyhow::Result<Self> {
        let text = match std::fs::File::open(path).and_then(text::read) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Self::default()),
            text => text.with_context(|| format!("cannot read {}", path.display()))?,
        };
        // The parser's own message would quote the line, which may hold a key.
        toml::from_str(&text).map_err(|error| {
            let line = error
                .span()
                .map_or(1, |span| text::prefix(&text, span.start).matches('\n').count() + 1);
            anyhow!("{}, line {line}: {}", path.display(), error.message())
        })
    }
}
