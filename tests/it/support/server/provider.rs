//! The providers that a server can stand in for, and a price list.

use super::Request;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Provider {
    /// Chat Completions as llama.cpp serves it: any shared start is cached, for good.
    Local,
    /// Chat Completions before GPT-5.6: a free cache, from 1,024 tokens on, in steps of 128.
    OpenAiChat,
    /// Responses from GPT-5.6 on: encrypted reasoning, and paid cache writes at breakpoints.
    OpenAiResponses,
    /// Messages: thinking that is bound to its prefix, and paid cache writes at breakpoints.
    Anthropic,
    /// Chat Completions with Mistral's order of roles and its ids. It caches like `OpenAiChat`.
    Mistral,
    /// Chat Completions with thought signatures. It caches like `OpenAiChat`.
    Gemini,
}

impl Provider {
    /// One for each protocol.
    pub const PROTOCOLS: [Self; 3] = [Self::OpenAiChat, Self::OpenAiResponses, Self::Anthropic];

    pub fn model(self) -> &'static str {
        match self {
            Self::Local => "scripted",
            Self::OpenAiChat => "gpt-5",
            Self::OpenAiResponses => "gpt-5.6",
            Self::Anthropic => "claude-opus-5-5",
            Self::Mistral => "mistral-large",
            Self::Gemini => "gemini-3-pro",
        }
    }

    /// The end of the base URL, which tells cairn the protocol.
    pub(super) fn path(self) -> &'static str {
        match self {
            Self::OpenAiResponses => "/v1/responses",
            Self::Anthropic => "/v1/messages",
            _ => "/v1",
        }
    }
}

/// Dollars for a million tokens. The sum is worked out here, apart from cairn's own.
#[derive(Debug, Clone, Copy)]
pub struct Prices {
    pub input: f64,
    pub cached_input: f64,
    pub cache_write: f64,
    pub output: f64,
}

impl Prices {
    /// The usual ratios: a read costs a tenth, a write a quarter more, and output five times as much.
    pub const USUAL: Self = Self { input: 4.0, cached_input: 0.4, cache_write: 5.0, output: 20.0 };

    /// The table of `config.toml` that gives cairn the same prices.
    pub fn config(self, provider: Provider) -> String {
        let (model, Self { input, cached_input, cache_write, output }) = (provider.model(), self);
        format!(
            "[prices.{model:?}]\ninput = {input:?}\ncached_input = {cached_input:?}\ncache_write = {cache_write:?}\noutput = {output:?}\n"
        )
    }

    pub(super) fn of(self, request: &Request) -> f64 {
        let parts = [
            (request.fresh_tokens(), self.input),
            (request.cached_tokens, self.cached_input),
            (request.written_tokens, self.cache_write),
            (request.output_tokens, self.output),
        ];
        parts.into_iter().map(|(tokens, price)| tokens as f64 * price / 1e6).sum()
    }
}
