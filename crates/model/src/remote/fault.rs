//! The ways a request fails, which of them are worth another try, and what to tell the operator.

use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;
use reqwest::StatusCode;
use serde_json::Value;

use crate::ModelError;
use cairn_core::text;

/// The pause before the first retry. It doubles from there.
const FIRST_PAUSE: Duration = Duration::from_millis(500);
/// In an incident, a longer wait is the operator's decision.
const LONGEST_PAUSE: Duration = Duration::from_secs(120);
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

    pub fn next_step(&self, has_key: bool) -> &'static str {
        match self {
            Self::Unreachable(_) => "Check that it is running, and check --base-url",
            Self::Refused(refusal) => refusal.next_step(has_key),
            Self::Cut(_) => "Check the server's log and any proxy before it",
            Self::Stalled(_) => {
                "If it is only slow, raise idle_seconds under [server] in config.toml"
            }
            Self::Empty | Self::Endless => {
                "Check that the model and its chat template support tool calls"
            }
            Self::OutOfTokens => {
                "Raise --context-tokens, an eighth of which is for the reply, or lower the model's reasoning effort"
            }
            Self::Filtered => "Try another model, or ask the provider to relax the filter",
            Self::PromptCut { .. } => {
                "Start Ollama with a larger OLLAMA_CONTEXT_LENGTH, and give cairn the same number as --context-tokens"
            }
        }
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
        let code = match error["code"].as_str() {
            Some("rate_limit_exceeded" | "too_many_requests") => Some(429),
            Some("invalid_prompt" | "invalid_encrypted_content") => Some(400),
            _ => error["code"].as_u64().and_then(|code| u16::try_from(code).ok()),
        };
        Self::new(code.and_then(|code| StatusCode::from_u16(code).ok()), error.to_string(), None)
    }

    /// The request itself was wrong, so a changed one may pass.
    pub fn blames_request(&self) -> bool {
        matches!(self.code(), Some(400 | 404 | 422))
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

    fn next_step(&self, has_key: bool) -> &'static str {
        match self.code() {
            _ if self.is_out_of_credit() => "Add credit to the account, or choose another --model",
            // Gemini answers a wrong key with 400, and Azure a filtered prompt.
            Some(400) if self.body.contains("API key") => WRONG_KEY,
            Some(400) if self.body.contains("content_filter") => Fault::Filtered.next_step(has_key),
            Some(401 | 403) if has_key => WRONG_KEY,
            Some(401 | 403) => "No key was sent: set OPENAI_API_KEY",
            Some(200..=399 | 405 | 407) => "Check --base-url and any proxy before the server",
            Some(404) => {
                "Check --model, and that --base-url ends as the server expects, often in /v1"
            }
            Some(429) => "Wait for the rate limit to pass, or choose another --model",
            None | Some(408 | 500..) => {
                "Check the server and any proxy before it, or try again later"
            }
            Some(_) => "Check --model, and that the server has tool calls turned on",
        }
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
static WINDOW: LazyLock<Regex> = LazyLock::new(|| {
    let forms = r#""n_ctx": ?(\d+)|length (?:is|of)(?: only)? (\d+)|> (\d+) maximum|allowed \(?(\d+)|limit of (\d+)|\(TPM\): Limit (\d+)"#;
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
mod tests {
    use serde_json::json;

    use super::*;

    fn refusal(status: u16, body: Value) -> Refusal {
        Refusal::new(StatusCode::from_u16(status).ok(), body.to_string(), None)
    }

    #[test]
    fn each_server_s_overflow_is_known_with_its_figures() {
        let said = |message: &str| json!({"error": {"message": message}});
        let cases = [
            (
                json!({"error": {"type": "exceed_context_size_error", "n_prompt_tokens": 9000, "n_ctx": 8192}}),
                Some(8192),
                Some(9000),
            ),
            (
                said(
                    "This model's maximum context length is 8192 tokens. However, your messages resulted in 9000 tokens.",
                ),
                Some(8192),
                Some(9000),
            ),
            (
                said(
                    "This model's maximum context length is 8192 tokens. However, you requested 9500 tokens (9000 in the messages, 500 in the completion).",
                ),
                Some(8192),
                Some(9000),
            ),
            (
                said(
                    "This model's maximum context length is 8192 tokens. However, your request has 9000 input tokens.",
                ),
                Some(8192),
                Some(9000),
            ),
            (
                said(
                    "This endpoint's maximum context length is 8192 tokens. However, you requested about 9500 tokens (9000 of text input, 500 in the output).",
                ),
                Some(8192),
                Some(9000),
            ),
            (said("prompt is too long: 9000 tokens > 8192 maximum"), Some(8192), Some(9000)),
            (
                json!([said(
                    "The input token count (9000) exceeds the maximum number of tokens allowed (8192)."
                )]),
                Some(8192),
                Some(9000),
            ),
            (said("Context size has been exceeded."), None, None),
            (said("Your input exceeds the context window of this model."), None, None),
            (json!({"error": {"code": "context_length_exceeded"}}), None, None),
        ];
        for (body, window, request) in cases {
            let found = refusal(400, body.clone()).overflow();
            assert_eq!(found, Some(ModelError::Overflow { window, request }), "{body}");
        }
        assert_eq!(refusal(400, said("unknown model")).overflow(), None);
        assert_eq!(
            refusal(429, said("Too many tokens a minute: reduce the length")).overflow(),
            None
        );
    }

    #[test]
    fn the_sentence_is_found_in_any_form_of_error() {
        let forms = [
            json!({"error": {"code": 429, "message": "slow down"}}),
            json!([{"error": {"message": "slow down."}}]),
            json!({"error": "slow down"}),
            json!({"detail": [{"msg": "slow down"}]}),
        ];
        for form in forms {
            assert_eq!(refusal(429, form).to_string(), "429 Too Many Requests: slow down");
        }
    }

    #[test]
    fn pauses_double_and_end() {
        let busy = Fault::Refused(refusal(503, json!({})));
        let pauses: Vec<_> = (1..9).map_while(|tries| busy.pause(tries)).collect();
        assert_eq!(pauses, [500, 1000, 2000, 4000].map(Duration::from_millis));
        let broke = refusal(429, json!({"error": {"code": "insufficient_quota"}}));
        assert_eq!(Fault::Refused(broke).pause(1), None);
    }

    #[test]
    fn a_request_above_the_tokens_of_a_minute_is_an_overflow() {
        let message =
            "Request too large for m on tokens per min (TPM): Limit 30000, Requested 31756.";
        let found = refusal(429, json!({"error": {"message": message}})).overflow();
        assert_eq!(found, Some(ModelError::Overflow { window: Some(30_000), request: None }));
    }

    #[test]
    fn a_wait_that_only_the_body_names_is_kept() {
        let in_stream = |message: &str| {
            Refusal::in_stream(&json!({"code": "rate_limit_exceeded", "message": message}))
        };
        for (refusal, millis) in [
            (refusal(429, json!([{"error": {"details": [{"retryDelay": "41s"}]}}])), 41_000),
            (in_stream("Rate limit reached. Please try again in 11.5s."), 11_500),
            (in_stream("Please try again in 250ms."), 250),
            (in_stream("Please retry after 35 seconds."), 35_000),
        ] {
            assert_eq!(Fault::Refused(refusal).pause(6), Some(Duration::from_millis(millis)));
        }
    }

    #[test]
    fn a_400_that_is_about_the_account_or_a_filter_says_so() {
        for (error, advice) in [
            (json!({"message": "API key not valid. Please pass a valid API key."}), "the key"),
            (json!({"message": "Your credit balance is too low to access the API."}), "Add credit"),
            (json!({"code": "content_filter"}), "relax the filter"),
        ] {
            assert!(refusal(400, json!({"error": error})).next_step(true).contains(advice));
        }
    }
}
