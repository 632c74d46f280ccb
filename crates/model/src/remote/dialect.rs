//! What differs between servers that all call themselves OpenAI-compatible.
//!
//! An address says little about what stands behind it, so cairn starts with the plainest request
//! and learns the rest from the server's own refusals.

use serde::Deserialize;

use super::endpoint::Endpoint;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Api {
    Chat,
    Responses,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Dialect {
    pub api: Api,
    /// The name of the reply's limit in Chat Completions.
    pub limit_field: &'static str,
    pub asks_usage: bool,
    /// Reasoning goes back with its turn. In Responses it is asked for, encrypted, since nothing is
    /// stored at the server.
    pub asks_reasoning: bool,
    /// Reasoning is signed together with everything before it, and is refused after an edit.
    pub binds_reasoning: bool,
    /// The prompt is cached only up to a mark in the request.
    pub marks_cache: bool,
    /// What the server wants on every turn, also on one that another model wrote.
    pub requires: Option<Required>,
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
    pub fn guess(endpoint: &Endpoint, model: &str, api: Option<Api>) -> Self {
        let is_claude = model.to_lowercase().contains("claude");
        Self {
            api: api.unwrap_or(if endpoint.is_openai() { Api::Responses } else { Api::Chat }),
            limit_field: if endpoint.is_openai() || endpoint.is_azure() {
                NEW_LIMIT
            } else {
                OLD_LIMIT
            },
            asks_usage: true,
            asks_reasoning: true,
            binds_reasoning: is_claude,
            marks_cache: is_claude && endpoint.is_openrouter(),
            requires: None,
        }
    }

    /// Changes what `refusal` complains of, and says what it changed. No change is ever undone,
    /// so the retries end.
    pub fn learn(&mut self, refusal: &str) -> Option<&'static str> {
        let says = |words: &str| refusal.to_lowercase().contains(words);
        let chat = self.api == Api::Chat;
        if chat && (says("/responses") || says("responses api")) {
            self.api = Api::Responses;
            Some("the Responses API")
        } else if chat && self.limit_field == OLD_LIMIT && says(NEW_LIMIT) && says("support") {
            self.limit_field = NEW_LIMIT;
            Some(NEW_LIMIT)
        } else if chat && self.asks_usage && says("stream_options") {
            self.asks_usage = false;
            Some("no stream_options")
        } else if !chat
            && self.asks_reasoning
            && (says("encrypted content") || says("encrypted_content"))
        {
            self.asks_reasoning = false;
            Some("no encrypted reasoning")
        } else if chat && self.requires.is_none() && says("must be passed back") {
            self.requires = Some(Required::Reasoning);
            Some("blank reasoning where a turn has none")
        } else if chat && self.requires.is_none() && says("missing") && says("thought_signature") {
            self.requires = Some(Required::Signature);
            Some("a stand-in where a turn has no signature")
        } else if chat
            && self.asks_reasoning
            && (says("reasoning") || says("extra_content"))
            && ["is unsupported", "not permitted", "unknown name"].into_iter().any(says)
        {
            self.asks_reasoning = false;
            Some("no reasoning from earlier turns")
        } else if !self.binds_reasoning
            && says("thinking")
            && (says("signature") || says("modified"))
        {
            self.binds_reasoning = true;
            Some("no reasoning from before the last clear")
        } else {
            None
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ServerOptions;

    fn guess(url: Option<&str>) -> (Api, &'static str) {
        let endpoint = Endpoint::new(url, Some(&"key".into()), &ServerOptions::default()).unwrap();
        let dialect = Dialect::guess(&endpoint, "m", None);
        (dialect.api, dialect.limit_field)
    }

    #[test]
    fn an_unknown_server_gets_the_plainest_request() {
        assert_eq!(guess(Some("https://llm.example.com/v1")), (Api::Chat, OLD_LIMIT));
        assert_eq!(guess(Some("https://acme.openai.azure.com")), (Api::Chat, NEW_LIMIT));
        assert_eq!(guess(None).0, Api::Responses);
    }
}
