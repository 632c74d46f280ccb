//! The settings of a run. They are recorded in the session, so that any step can be explained later.

use serde::{Deserialize, Serialize};

/// The name under which the built-in investigator stands in for a model.
pub const BUILTIN: &str = "builtin";
/// The longest reply that is asked for. A model's reasoning counts as part of it.
const MAX_REPLY_TOKENS: usize = 32_000;
/// What a prompt keeps of the window before a reply gets more than an eighth. It leaves a window of
/// 64,000 tokens the 25,000 that OpenAI advises for a reasoning model.
const PROMPT_TOKENS: usize = 39_000;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    pub model: String,
    /// Without credentials or query.
    pub base_url: Option<String>,
    /// The provider whose own variable gave `base_url`, which then serves no other provider's model.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider: Option<String>,
    pub context_tokens: usize,
    /// The size from which a result is cleared; 0 is off.
    pub clear_bytes: usize,
    pub clear_policy: ClearPolicy,
    /// Off is the light path: no plan, no clearing, no checklist.
    pub plan: bool,
    /// For each question; a follow-up starts a new count.
    pub max_steps: u32,
    /// In dollars.
    pub max_cost: Option<f64>,
    pub prices: Option<Prices>,
    #[serde(rename = "levers")]
    pub features: Features,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            model: BUILTIN.to_owned(),
            base_url: None,
            provider: None,
            context_tokens: 64_000,
            clear_bytes: 0,
            clear_policy: ClearPolicy::Eager,
            plan: true,
            max_steps: 60,
            max_cost: None,
            prices: None,
            features: Features::default(),
        }
    }
}

impl Settings {
    pub fn clears(&self) -> bool {
        self.plan && self.clear_bytes > 0
    }

    /// The part of the window that is kept free for the model's reply.
    pub fn reply_tokens(&self) -> usize {
        let spare = match self.model.as_str() {
            BUILTIN => 0,
            _ => self.context_tokens.saturating_sub(PROMPT_TOKENS),
        };
        (self.context_tokens / 8).max(spare).min(MAX_REPLY_TOKENS)
    }

    /// The budget of one view: several must fit in the window side by side.
    pub fn view_tokens(&self) -> usize {
        (self.context_tokens / 12).clamp(400, 1_500)
    }

    /// The result cap: a longer body is shown as an excerpt.
    pub fn result_bytes(&self) -> usize {
        (self.context_tokens.saturating_mul(3) / 4).min(48_000)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum ClearPolicy {
    /// As soon as a note allows it
    Eager,
    /// Only when the window is under pressure, or the cache misses will be repaid
    Lazy,
    /// When the expected saving beats the lost cache, or the window needs the room
    Payback,
}

/// A deliberately worse way to run, which `cairn ab` compares the real one against.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ablation {
    /// A result is hidden once the model has seen it, noted or not.
    DropAfterOneTurn,
    /// Results are put in the system prompt instead of the conversation.
    Hoist,
    /// The telemetry tools give raw records in place of views.
    RawPages,
}

/// Optional behaviours. The command line, `config.toml` and stored sessions call them levers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Features {
    /// At the window's limit, a digest replaces old turns.
    pub compaction: bool,
    /// The model summarizes a result that is over the cap.
    pub summaries: bool,
    /// A repeated call is answered with the earlier pointer.
    pub caching: bool,
    /// Escape sequences and look-alike markers are defused in what the model is shown.
    pub sanitizing: bool,
    /// Personal data is replaced by placeholders. Credentials always are.
    pub redaction: bool,
    /// A verdict's quotes and suspects must occur in the telemetry.
    pub grounding: bool,
    pub loop_detection: bool,
}

impl Default for Features {
    fn default() -> Self {
        Self {
            compaction: true,
            summaries: false,
            caching: true,
            sanitizing: true,
            redaction: false,
            grounding: true,
            loop_detection: true,
        }
    }
}

/// One of the [`Features`], by the name that flags use.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Feature {
    Compaction,
    Summaries,
    Caching,
    Sanitizing,
    Redaction,
    Grounding,
    LoopDetection,
}

impl Features {
    pub fn set(&mut self, feature: Feature, on: bool) {
        *match feature {
            Feature::Compaction => &mut self.compaction,
            Feature::Summaries => &mut self.summaries,
            Feature::Caching => &mut self.caching,
            Feature::Sanitizing => &mut self.sanitizing,
            Feature::Redaction => &mut self.redaction,
            Feature::Grounding => &mut self.grounding,
            Feature::LoopDetection => &mut self.loop_detection,
        } = on;
    }
}

/// Dollars for a million tokens.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Prices {
    pub input: f64,
    /// Where it is not given, cached input costs as much as fresh input.
    pub cached_input: Option<f64>,
    /// Input that the server writes to its cache, where that costs more than fresh input.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cache_write: Option<f64>,
    pub output: f64,
}

impl Prices {
    /// What a cache write costs beside fresh input, at the providers that charge for it.
    pub const USUAL_WRITE_FACTOR: f64 = 1.25;

    pub fn cached(&self) -> f64 {
        self.cached_input.unwrap_or(self.input)
    }

    /// Without a price of its own, a write that the server reports costs what is usual.
    pub fn written(&self) -> f64 {
        self.cache_write.unwrap_or(self.input * Self::USUAL_WRITE_FACTOR)
    }

    pub fn cost(&self, usage: Usage) -> f64 {
        let Usage { input_tokens, cached_tokens, cache_write_tokens, output_tokens } = usage;
        let fresh = input_tokens.saturating_sub(cached_tokens).saturating_sub(cache_write_tokens);
        let dollars = fresh as f64 * self.input
            + cached_tokens as f64 * self.cached()
            + cache_write_tokens as f64 * self.written()
            + output_tokens as f64 * self.output;
        dollars / 1e6
    }
}

/// Tokens of one request, or of many together.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// Tokens read from the cache and written to it are among these.
    pub input_tokens: u64,
    pub cached_tokens: u64,
    #[serde(default)]
    pub cache_write_tokens: u64,
    pub output_tokens: u64,
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.cached_tokens = self.cached_tokens.saturating_add(other.cached_tokens);
        self.cache_write_tokens = self.cache_write_tokens.saturating_add(other.cache_write_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
    }
}
