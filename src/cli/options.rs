//! The flags that several commands share, and how they become settings.

use std::path::PathBuf;

use anyhow::Context;
use jiff::Timestamp;

use super::commands::CommandArgs;
use super::config::Config;
use super::console::UsageError;
use super::kube_args::KubeArgs;
use super::route;
use super::when::When;
use cairn_core::text;
use cairn_session::{BUILTIN, ClearPolicy, Feature, Settings, Task};
use cairn_sources::Alert;
use cairn_telemetry::read::is_stdin;

/// `--clear` alone leaves smaller results, whose markers would be nearly as long.
const CLEAR_BYTES: usize = 1_000;
/// The default window of a remote model: 64,000 tokens of prompt, and the longest reply.
const MODEL_CONTEXT_TOKENS: usize = 96_000;
/// The system prompt, the tools and one view need this much.
const LEAST_CONTEXT_TOKENS: usize = 4_000;

// Where the telemetry is, and when the trouble began.
#[derive(Debug, Clone, Default, clap::Args)]
pub struct Subject {
    /// A file or folder of logs, traces, metrics or events; may be repeated
    #[arg(long, value_name = "PATH")]
    pub from: Vec<PathBuf>,
    /// About when the trouble began: 20m ago, 14:05 (UTC) or RFC 3339; without it, a time in the question, or cairn finds the onset
    #[arg(long, value_name = "TIME")]
    pub at: Option<When>,
    /// Start from an alert: a webhook's payload, - for standard input, or firing or firing:NAME to ask Alertmanager
    #[arg(long = "alert", value_name = "FILE")]
    pub alert_from: Option<String>,
    #[command(flatten)]
    pub cluster: KubeArgs,
    #[command(flatten)]
    pub commands: CommandArgs,
    /// Use only this live source of config.toml; may be repeated [default: all, unless --from comes without a time]
    #[arg(long, value_name = "NAME")]
    pub source: Vec<String>,
    /// Use no live source
    #[arg(long, conflicts_with_all = ["source", "kube"])]
    pub offline: bool,
    /// What `alert_from` named, once `Host::settle` has read it.
    #[arg(skip)]
    pub alert: Option<Alert>,
}

impl Subject {
    /// When the trouble began, by `--at` or else by the alert.
    pub fn start(&self) -> Option<Timestamp> {
        let given = self.at.as_ref().map(|at| at.resolve(&self.from, Timestamp::now()));
        given.or_else(|| self.alert.as_ref()?.started)
    }

    pub fn task(&self, question: String, settings: Settings) -> anyhow::Result<Task> {
        let alert = self.alert.as_ref();
        let at = self.start().or_else(|| {
            let when: When = text::times_in(&question).next()?.as_str().parse().ok()?;
            Some(when.resolve(&self.from, Timestamp::now()))
        });
        Ok(Task {
            question: match alert {
                Some(alert) => format!("{question} {}", alert.question()).trim_start().to_owned(),
                None => question,
            },
            at,
            service: alert.and_then(|alert| alert.service.clone()),
            paths: absolute_paths(&self.from)?,
            kube: self.cluster.target(None)?,
            commands: self.commands.sets()?,
            settings,
            ..Task::default()
        })
    }
}

/// The paths of `--from` as a session records them. Each must exist.
pub fn absolute_paths(from: &[PathBuf]) -> anyhow::Result<Vec<PathBuf>> {
    let absolute = |path: &PathBuf| {
        let found = std::fs::metadata(path).and_then(|_| std::path::absolute(path));
        found.with_context(|| {
            format!("cannot read {} (check the path after --from)", path.display())
        })
    };
    from.iter().map(|path| if is_stdin(path) { Ok(path.clone()) } else { absolute(path) }).collect()
}

#[derive(Debug, Clone, Default, clap::Args)]
#[command(next_help_heading = "Run options")]
pub struct RunOptions {
    /// The model to ask; its name finds its provider [default: builtin, a rule-driven investigator that needs no key]
    #[arg(long, value_name = "NAME")]
    pub model: Option<String>,
    /// A gateway or a local server, in place of the provider [env: OPENAI_BASE_URL]
    #[arg(long, value_name = "URL")]
    pub base_url: Option<String>,
    /// The size of the model's window, reply included [default: 96000; builtin: 64000]
    #[arg(long, value_name = "N")]
    pub context_tokens: Option<usize>,
    /// Clear noted results whenever that lowers the bill or makes needed room
    #[arg(long)]
    pub clear: bool,
    /// Clear noted results of this size or more; 0 is off [default: 0]
    #[arg(long, value_name = "N")]
    pub clear_bytes: Option<usize>,
    /// When to clear [default: payback with --clear alone, eager with a size]
    #[arg(long, value_name = "POLICY")]
    pub clear_policy: Option<ClearPolicy>,
    /// The light path for a quick question: no plan, no clearing, no checklist
    #[arg(long)]
    pub no_plan: bool,
    /// Stop after this many steps, with the best verdict so far [default: 60]
    #[arg(long, value_name = "N")]
    pub max_steps: Option<u32>,
    /// Stop at this cost; the model's prices must be in config.toml
    #[arg(long, value_name = "DOLLARS")]
    pub max_cost: Option<f64>,
    /// Switch levers on
    #[arg(long, value_name = "LEVER", value_delimiter = ',')]
    pub enable: Vec<Feature>,
    /// Switch levers off
    #[arg(long, value_name = "LEVER", value_delimiter = ',', hide_possible_values = true)]
    pub disable: Vec<Feature>,
    /// MCP servers, as the usual mcpServers JSON
    #[arg(long, value_name = "FILE")]
    pub mcp_config: Option<PathBuf>,
    /// Send a trace of the run to this OTLP/HTTP collector
    #[arg(long, value_name = "URL")]
    pub otlp_endpoint: Option<String>,
}

impl RunOptions {
    /// The settings of a new session: flags over the configuration over the defaults.
    pub fn settings(&self, config: &Config) -> anyhow::Result<Settings> {
        let usual = Settings::default();
        let is_remote =
            self.model.as_ref().or(config.model.as_ref()).is_some_and(|it| it != BUILTIN);
        let window = if is_remote { MODEL_CONTEXT_TOKENS } else { usual.context_tokens };
        let configured = Settings {
            model: config.model.clone().unwrap_or(usual.model),
            context_tokens: config.context_tokens.unwrap_or(window),
            clear_bytes: config.clear_bytes.unwrap_or(usual.clear_bytes),
            clear_policy: config.clear_policy.unwrap_or(usual.clear_policy),
            max_steps: config.max_steps.unwrap_or(usual.max_steps),
            max_cost: config.max_cost,
            features: config.features,
            plan: !self.no_plan,
            ..usual
        };
        self.over(configured, config)
    }

    /// `settings` with these flags on top.
    pub fn over(&self, mut settings: Settings, config: &Config) -> anyhow::Result<Settings> {
        settings.model = self.model.clone().unwrap_or(settings.model);
        settings.context_tokens = self.context_tokens.unwrap_or(settings.context_tokens);
        settings.clear_bytes = self.clear_bytes.unwrap_or(settings.clear_bytes);
        if self.clear && self.clear_bytes.is_none() && settings.clear_bytes == 0 {
            settings.clear_bytes = CLEAR_BYTES;
            settings.clear_policy = config.clear_policy.unwrap_or(ClearPolicy::Payback);
        }
        settings.clear_policy = self.clear_policy.unwrap_or(settings.clear_policy);
        settings.max_steps = self.max_steps.unwrap_or(settings.max_steps);
        settings.max_cost = self.max_cost.or(settings.max_cost);
        settings.prices = config.prices.get(&settings.model).copied();
        self.enable.iter().for_each(|feature| settings.features.set(*feature, true));
        self.disable.iter().for_each(|feature| settings.features.set(*feature, false));
        route::record(self.base_url.as_deref(), config, &mut settings)?;
        check(&settings)?;
        Ok(settings)
    }
}

fn check(settings: &Settings) -> Result<(), UsageError> {
    let Settings { model, context_tokens, max_steps, max_cost, prices, .. } = settings;
    Err(UsageError(if *context_tokens < LEAST_CONTEXT_TOKENS {
        format!(
            "a window of {context_tokens} tokens is too small. Give --context-tokens {LEAST_CONTEXT_TOKENS} or more"
        )
    } else if *max_steps == 0 {
        "--max-steps must be 1 or more".to_owned()
    } else if max_cost.is_some_and(|cap| !cap.is_finite() || cap <= 0.0) {
        "--max-cost must be an amount above 0".to_owned()
    } else if max_cost.is_some() && prices.is_none() && model != BUILTIN {
        format!(
            "--max-cost needs the prices of {model}. Add [prices.{model:?}] with input and output to config.toml"
        )
    } else {
        return Ok(());
    }))
}
