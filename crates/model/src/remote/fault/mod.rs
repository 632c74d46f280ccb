//! The ways a request fails, which of them are worth another try, and what to tell the operator.

use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;
use reqwest::StatusCode;
use serde_json::Value;

use super::endpoint::Endpoint;
use super::protocol::Api;
use crate::ModelError;
use cairn_core::text;

/// The pause before the first retry. It doubles from there.
const FIRST_PAUSE: Duration = Duration::from_millis(500);
/// In an incident, a longer wait is the operator's decision.
const LONGEST_PAUSE: Duration = Duration::from_secs(120);
const FILTERED: &str = "Try another model, or ask the provider to relax the filter";
/// The output cap to try when a server refuses the limit on a reply and names none.
const LOWEST_CAP: usize = 4_096;
const WRONG_KEY: &str = "Check that the key is for this server and may use this model";

/// Why one attempt gave no reply. The text completes "The model's server …".
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Fault {
    #[error("cannot be reached ({0})")]
    Unreachable(String),
    #[error("answered {0}")]
    Refused(Refusal),
    #[error("broke off its reply ({0})")]
    Cut(String),
    #[error("sent nothing for {}", text::duration(.0.as_secs_f64()))]
    Stalled(Duration),
    #[error("sent an empty reply")]
    Empty,
    #[error("sent a reply that does not end")]
    Endless,
    #[error("used up the reply's tokens before it had written anything whole")]
    OutOfTokens,
    #[error("withheld the reply because of its content filter")]
    Filtered,
    #[error("read only {read} of about {sent} tokens and dropped the rest")]
    PromptCut { read: u64, sent: u64 },
}

impl Fault {
    /// How long to wait after `tries` failed attempts, if another is worth it.
    pub fn pause(&self, tries: u32) -> Option<Duration> {
        let (allowed, asked) = match self {
            Self::Refused(refusal) => (refusal.tries(), refusal.retry_after),
            Self::Unreachable(_) | Self::Cut(_) | Self::Empty => (3, None),
            Self::Stalled(_) | Self::Endless | Self::OutOfTokens => (2, None),
            Self::Filtered | Self::PromptCut { .. } => (1, None),
        };
        let pause = asked.unwrap_or(FIRST_PAUSE * 2_u32.saturating_pow(tries.saturating_sub(1)));
        (tries < allowed && pause <= LONGEST_PAUSE).then_some(pause)
    }

    pub fn next_step(&self, endpoint: &Endpoint) -> String {
        let advice = match self {
            Self::Unreachable(_) => "Check that it is running, and check --base-url",
            Self::Refused(refusal) => return refusal.next_step(endpoint),
            Self::Cut(_) => "Check the server's log and any proxy before it",
            Self::Stalled(_) => {
                "If it is only slow, raise idle_seconds under [server] in config.toml"
            }
            Self::Empty | Self::Endless => {
                "Check that the model and its chat template support tool calls"
            }
            Self::OutOfTokens => {
                "Raise --context-tokens, part of which is for the reply, or lower the model's reasoning effort"
            }
            Self::Filtered => FILTERED,
            Self::PromptCut { .. } => {
                "Start Ollama with a larger OLLAMA_CONTEXT_LENGTH, and give cairn the same number as --context-tokens"
            }
        };
        advice.to_owned()
    }
}

/// An error from the server or from a proxy before it, in any of their forms.
#[derive(Debug, Clone, PartialEq)]
pub struct Refusal {
    /// Absent for an error inside a stream that names none.
    status: Option<StatusCode>,
    /// The whole body, which is searched for known error phrases.
    pub body: String,
    message: String,
    retry_after: Option<Duration>,
}

impl Refusal {
    pub fn new(status: Option<StatusCode>, body: String, retry_after: Option<Duration>) -> Self {
        let json: Value = serde_json::from_str(&body).unwrap_or_default();
        let message = message(&json).map_or_else(|| plain_message(&body), str::to_owned);
        let retry_after = retry_after.or_else(|| wait_in(&body));
        Self { status, body, message, retry_after }
    }

    /// An error that came as an event, after the status 200 had been sent.
    pub fn in_stream(error: &Value) -> Self {
        // Anthropic's errors have a type and no code.
        let kind = error["type"].as_str().filter(|_| error["code"].is_null());
        let code = match error["code"].as_str().or(kind) {
            Some("rate_limit_exceeded" | "too_many_requests" | "rate_limit_error") => Some(429),
            Some("invalid_prompt" | "invalid_encrypted_content" | "invalid_request_error") => {
                Some(400)
            }
            Some("billing_error") => Some(402),
            _ => error["code"].as_u64().and_then(|code| u16::try_from(code).ok()),
        };
        Self::new(code.and_then(|code| StatusCode::from_u16(code).ok()), error.to_string(), None)
    }

    /// The request itself was wrong, so a changed one may pass.
    pub fn blames_request(&self) -> bool {
        // llama.cpp reports a chat template's refusal as its own error.
        matches!(self.code(), Some(400 | 404 | 422)) || self.body.contains("must alternate")
    }

    /// The model's limit on a reply, if the refusal says that `asked` tokens are too many.
    pub fn output_cap(&self, asked: usize) -> Option<usize> {
        if !LIMIT_FIELD.is_match(&self.body) || !TOO_MANY.is_match(&self.message) {
            return None;
        }
        let words = self.message.split(|c: char| !c.is_ascii_alphanumeric() && c != '-');
        let named = words.filter_map(|word| word.parse::<usize>().ok());
        // Caps are even, and Gemini names the first number past its own.
        let cap =
            named.map(|cap| cap - cap % 2).filter(|cap| (1_024..asked - asked % 2).contains(cap));
        cap.max().or((asked > LOWEST_CAP).then_some(LOWEST_CAP))
    }

    fn code(&self) -> Option<u16> {
        self.status.map(|status| status.as_u16())
    }

    fn is_out_of_credit(&self) -> bool {
        let says = |words| self.body.contains(words);
        self.code() == Some(402) || says("insufficient_quota") || says("credit balance is too low")
    }

    fn tries(&self) -> u32 {
        match self.code() {
            _ if self.is_out_of_credit() => 1,
            Some(429) => 7,
            None | Some(408 | 409 | 500 | 502..) => 5,
            Some(200) => 2,
            Some(_) => 1,
        }
    }

    fn next_step(&self, endpoint: &Endpoint) -> String {
        let advice = match self.code() {
            _ if self.is_out_of_credit() => "Add credit to the account, or choose another --model",
            // Gemini answers a wrong key with 400, and Azure a filtered prompt.
            Some(400) if self.body.contains("API key") => WRONG_KEY,
            Some(400) if self.body.contains("content_filter") => FILTERED,
            Some(401 | 403) if endpoint.has_key() => WRONG_KEY,
            Some(401 | 403) => return format!("No key was sent: set {}", endpoint.key_variable),
            Some(200..=399 | 405 | 407) => "Check --base-url and any proxy before the server",
            Some(404) if endpoint.api == Api::Chat && endpoint.model.starts_with("claude") => {
                "Check --model. If the server speaks Anthropic's Messages API, end --base-url in /v1/messages"
            }
            Some(404) => {
                "Check --model, and that --base-url ends as the server expects, often in /v1"
            }
            Some(429) => "Wait for the rate limit to pass, or choose another --model",
            None | Some(408 | 500..) => {
                "Check the server and any proxy before it, or try again later"
            }
            Some(_) => "Check --model, and that the server has tool calls turned on",
        };
        advice.to_owned()
    }

    /// Whether it says that the request is too long, and with which figures.
    pub fn overflow(&self) -> Option<ModelError> {
        let figure = |pattern: &Regex| {
            let found = pattern.captures(&self.body)?;
            found.iter().skip(1).flatten().next()?.as_str().parse().ok()
        };
        let is_too_long = match self.code() {
            Some(413) => true,
            // One request above OpenAI's tokens for a minute is refused after any wait.
            Some(429) => self.body.contains("Request too large") && self.body.contains("(TPM)"),
            _ => TOO_LONG.is_match(&self.body),
        };
        is_too_long
            .then(|| ModelError::Overflow { window: figure(&WINDOW), request: figure(&REQUEST) })
    }
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.status {
            Some(StatusCode::OK) | None => f.write_str("with an error")?,
            Some(status) => {
                let words = [status.as_str()].into_iter().chain(status.canonical_reason());
                f.write_str(&words.collect::<Vec<_>>().join(" "))?;
            }
        }
        if let Some(wait) = self.retry_after.filter(|wait| *wait > LONGEST_PAUSE) {
            write!(f, " and asks for a wait of {}", text::duration(wait.as_secs_f64()))?;
        }
        match self.message.trim().trim_end_matches('.') {
            "" => Ok(()),
            message => write!(f, ": {message}"),
        }
    }
}

static TOO_LONG: LazyLock<Regex> = LazyLock::new(|| {
    let words = "context_length_exceeded|exceed_context_size|maximum (context|prompt|model) length\
        |prompt (is )?too long|input is too long|exceeds? (the )?(available )?context\
        |exceeds the maximum number of tokens|reduce the length|context length of only\
        |context size has been exceeded";
    text::pattern(&format!("(?i){words}"))
});
static LIMIT_FIELD: LazyLock<Regex> =
    LazyLock::new(|| text::pattern("(?i)max(imum)?[_ ]?(completion|output|new)?[_ ]?tokens"));
static TOO_MANY: LazyLock<Regex> = LazyLock::new(|| {
    text::pattern("(?i)too (large|high)|maximum|at most|less than|exceed|range|<=| > ")
});
static WINDOW: LazyLock<Regex> = LazyLock::new(|| {
    let forms = r#""n_ctx": ?(\d+)|length (?:is|of)(?: only)? (\d+)|> (\d+) maximum|\+ \d+ > (\d+)|allowed \(?(\d+)|limit of (\d+)|\(TPM\): Limit (\d+)"#;
    text::pattern(forms)
});
static REQUEST: LazyLock<Regex> = LazyLock::new(|| {
    let forms = r#""n_prompt_tokens": ?(\d+)|(?:resulted in|request has|too long:) (\d+)|token count \((\d+)|(\d+) (?:in the messages|of text input)"#;
    text::pattern(forms)
});

/// The wait named in an error's text. Gemini sends no `Retry-After`, and an error in a stream cannot.
fn wait_in(body: &str) -> Option<Duration> {
    static WAIT: LazyLock<Regex> = LazyLock::new(|| {
        text::pattern(
            r#"(?i)(?:"retryDelay": ?"|(?:try again|retry) (?:in|after) )([\d.]+) ?(ms|s)"#,
        )
    });
    let (_, [count, unit]) = WAIT.captures(body)?.extract();
    let per_second = if unit == "ms" { 1e3 } else { 1.0 };
    Duration::try_from_secs_f64(count.parse::<f64>().ok()? / per_second).ok()
}

/// The sentence in a JSON error. Gemini wraps its error in an array, and FastAPI calls it `detail`.
fn message(error: &Value) -> Option<&str> {
    match error {
        Value::String(text) => Some(text),
        Value::Array(items) => message(items.first()?),
        _ => ["error", "message", "detail", "msg"].iter().find_map(|key| message(error.get(key)?)),
    }
}

fn plain_message(body: &str) -> String {
    if !body.trim_start().starts_with('<') {
        return body.to_owned();
    }
    let title = body.split_once("<title>").and_then(|(_, rest)| rest.split_once("</title>"));
    let title = title.map(|(title, _)| format!(" ({})", title.trim())).unwrap_or_default();
    format!("an HTML page{title}, as a proxy or a login page would send")
}

#[cfg(test)]
mod tests;
