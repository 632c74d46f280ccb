//! What differs between the servers and the models of one protocol.
//!
//! An address says little about what stands behind it, so cairn starts from what the provider and
//! the model's name tell, and learns the rest from the server's own refusals.

use std::sync::LazyLock;

use regex::Regex;

use super::endpoint::Endpoint;
use super::fault::Refusal;
use super::protocol::Api;
use super::provider::Provider;
use cairn_core::text;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Dialect {
    pub api: Api,
    /// The name of the reply's limit in Chat Completions.
    pub limit_field: &'static str,
    /// The longest reply that the model may be asked for.
    pub output_cap: usize,
    pub asks_usage: bool,
    /// Adaptive thinking is asked for, in Messages.
    pub thinks: bool,
    /// Reasoning goes back with its turn. In Responses it is asked for, encrypted, since nothing is
    /// stored at the server.
    pub asks_reasoning: bool,
    /// Reasoning is signed together with everything before it, and is refused after an edit.
    pub binds_reasoning: bool,
    /// Absent where the server finds cached prefixes by itself.
    pub cache_mark: Option<CacheMark>,
    /// A user's message may not follow a tool's.
    pub alternates: bool,
    /// The id of a call must be nine letters and digits.
    pub has_short_ids: bool,
    /// What the server wants on every turn, also on one that another model wrote.
    pub requires: Option<Required>,
}

/// Whose way of marking a cache breakpoint the server takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CacheMark {
    Anthropic,
    OpenAi,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Required {
    /// DeepSeek's `reasoning_content`.
    Reasoning,
    /// Gemini's `thought_signature`, on a turn's first call.
    Signature,
}

const OLD_LIMIT: &str = "max_tokens";
const NEW_LIMIT: &str = "max_completion_tokens";

impl Dialect {
    pub fn guess(endpoint: &Endpoint) -> Self {
        let (api, model) = (endpoint.api, endpoint.model.to_lowercase());
        let is_at = |provider| endpoint.provider == Some(provider);
        let is_openai = is_at(Provider::OpenAi) || endpoint.is_azure();
        let is_claude = model.contains("claude");
        // Mistral, Ministral, Magistral, Codestral, Devstral, Mixtral and Pixtral.
        let is_mistral = api == Api::Chat
            && (model.contains("stral")
                || model.contains("xtral")
                || endpoint.host() == "api.mistral.ai");
        let is_routed = is_at(Provider::OpenRouter);
        let cache_mark = if api == Api::Messages || (api == Api::Chat && is_claude && is_routed) {
            Some(CacheMark::Anthropic)
        } else {
            let takes_marks = api == Api::Responses || is_openai || is_routed;
            (takes_marks && version(&model, "gpt") >= (5, 6)).then_some(CacheMark::OpenAi)
        };
        let is_gemini = is_at(Provider::Gemini) || model.starts_with("gemini");
        Self {
            api,
            limit_field: if is_openai { NEW_LIMIT } else { OLD_LIMIT },
            output_cap: usize::MAX,
            asks_usage: true,
            thinks: api == Api::Messages && version(&model, "claude") >= (4, 6),
            asks_reasoning: true,
            binds_reasoning: is_claude || api == Api::Messages,
            cache_mark,
            alternates: is_mistral,
            has_short_ids: is_mistral,
            requires: (is_gemini && version(&model, "gemini") >= (3, 0))
                .then_some(Required::Signature),
        }
    }

    /// Changes what `refusal` complains of, and says what it changed. No change is ever undone,
    /// so the retries end. `reply_tokens` is the room that the window leaves for a reply.
    pub fn learn(&mut self, refusal: &Refusal, reply_tokens: usize) -> Option<&'static str> {
        let body = refusal.body.to_lowercase();
        let says = |words: &str| body.contains(words);
        let chat = self.api == Api::Chat;
        if chat && (says("/responses") || says("responses api")) {
            self.api = Api::Responses;
            Some("the Responses API")
        } else if let Some(cap) = refusal.output_cap(reply_tokens.min(self.output_cap)) {
            self.output_cap = cap;
            Some("the model's own limit on a reply")
        } else if chat && self.limit_field == OLD_LIMIT && says(NEW_LIMIT) && says("support") {
            self.limit_field = NEW_LIMIT;
            Some(NEW_LIMIT)
        } else if chat && self.asks_usage && says("stream_options") {
            self.asks_usage = false;
            Some("no stream_options")
        } else if self.cache_mark.is_some() && (says("cache_control") || says("prompt_cache_")) {
            self.cache_mark = None;
            Some("no cache breakpoints")
        } else if !self.alternates && (says("after role 'tool'") || says("must alternate")) {
            self.alternates = true;
            Some("alternating roles")
        } else if !self.has_short_ids && (says("length of 9") || says("length 9")) {
            self.has_short_ids = true;
            Some("short ids for calls")
        } else {
            self.learn_about_reasoning(says)
        }
    }

    fn learn_about_reasoning(&mut self, says: impl Fn(&str) -> bool) -> Option<&'static str> {
        let chat = self.api == Api::Chat;
        let is_unknown = ["is unsupported", "not permitted", "unknown name"].into_iter().any(&says);
        let is_invalid = says("thinking") && (says("signature") || says("modified"));
        if chat && self.requires.is_none() && says("must be passed back") {
            self.requires = Some(Required::Reasoning);
            Some("blank reasoning where a turn has none")
        } else if chat && self.requires.is_none() && says("missing") && says("thought_signature") {
            self.requires = Some(Required::Signature);
            Some("a stand-in where a turn has no signature")
        } else if !self.binds_reasoning && is_invalid {
            self.binds_reasoning = true;
            Some("no reasoning from before the last clear")
        } else if self.asks_reasoning && (says("encrypted content") || says("encrypted_content")) {
            self.asks_reasoning = false;
            Some("no encrypted reasoning")
        } else if self.asks_reasoning
            && (is_invalid || (chat && is_unknown && (says("reasoning") || says("extra_content"))))
        {
            self.asks_reasoning = false;
            Some("no reasoning from earlier turns")
        } else if self.thinks && !is_invalid && (says("thinking") || says("adaptive")) {
            self.thinks = false;
            Some("the model's default for thinking")
        } else {
            None
        }
    }
}

/// The version in a name such as `gpt-5.6-sol` or `claude-opus-4-6-20260205`, or else 0.0.
fn version(model: &str, family: &str) -> (u8, u8) {
    // One digit each, so that neither a date nor Azure's `gpt-35` passes for a version.
    static VERSION: LazyLock<Regex> =
        LazyLock::new(|| text::pattern(r"^(?:-[a-z]+)?-([0-9])(?:[-.]([0-9]))?(?:[^0-9]|$)"));
    let found = model.split_once(family).and_then(|(_, rest)| VERSION.captures(rest));
    let part = |group: usize| found.as_ref()?.get(group)?.as_str().parse::<u8>().ok();
    (part(1).unwrap_or(0), part(2).unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Address;

    fn guess(model: &str, url: &str) -> Dialect {
        Dialect::guess(&Endpoint::sample(model, Address::Named(url.to_owned())))
    }

    #[test]
    fn an_unknown_server_gets_the_plainest_request() {
        for model in ["claude-opus-5", "gpt-6"] {
            let plain = guess(model, "https://llm.example.com/v1");
            assert_eq!(
                (plain.api, plain.limit_field, plain.cache_mark),
                (Api::Chat, OLD_LIMIT, None)
            );
        }
        assert_eq!(guess("m", "https://acme.openai.azure.com").limit_field, NEW_LIMIT);
    }

    #[test]
    fn only_models_that_take_breakpoints_get_them() {
        let routed = |model| guess(model, "https://openrouter.ai/api/v1").cache_mark;
        assert_eq!(
            ["anthropic/claude", "openai/gpt-5.6", "openai/gpt-5", "qwen/qwen"].map(routed),
            [Some(CacheMark::Anthropic), Some(CacheMark::OpenAi), None, None]
        );
    }

    #[test]
    fn a_date_in_a_name_is_no_version() {
        let names = ["claude-opus-4-20250514", "claude-3-5-haiku", "claude-opus-4-6", "claude-x"];
        assert_eq!(names.map(|name| version(name, "claude")), [(4, 0), (3, 5), (4, 6), (0, 0)]);
        assert_eq!(["gpt-35-turbo", "gpt-oss-120b"].map(|name| version(name, "gpt")), [(0, 0); 2]);
    }
}
