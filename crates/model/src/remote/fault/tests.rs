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
    assert_eq!(refusal(429, said("Too many tokens a minute: reduce the length")).overflow(), None);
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
    let message = "Request too large for m on tokens per min (TPM): Limit 30000, Requested 31756.";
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
        let endpoint = Endpoint::sample("m", crate::Address::Usual);
        assert!(refusal(400, json!({"error": error})).next_step(&endpoint).contains(advice));
    }
}

#[test]
fn each_server_s_cap_on_a_reply_is_read_from_its_refusal() {
    let cap = |message: &str| refusal(400, json!({"error": message})).output_cap(32_000);
    for message in [
        "max_tokens: 32000 > 8192, which is the maximum allowed number of output tokens for claude-3-5-haiku-20241022",
        "max_tokens is too large: 32000. This model supports at most 8192 completion tokens.",
        "Invalid max_tokens value, the valid range of max_tokens is [1, 8192]",
        "`max_completion_tokens` must be less than or equal to `8192`",
        "It has a maxOutputTokens value of 32000 but the supported range is from 1 (inclusive) to 8193 (exclusive).",
    ] {
        assert_eq!(cap(message), Some(8_192), "{message}");
    }
    assert_eq!(cap("max_tokens is too large"), Some(LOWEST_CAP));
    assert_eq!(cap("Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens'."), None);
}
