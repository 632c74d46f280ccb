//! What a model's server streams.

use cairn_context::Window;
use cairn_model::{Reply, read_stream};
use cairn_tools::host;

/// Each line is an event or, if it is no JSON, what the model says. In every protocol, a reply that is
/// taken for whole holds something.
pub fn replies(bytes: &[u8]) {
    let event = |line: &str| {
        serde_json::from_str(line).unwrap_or_else(|_| {
            serde_json::json!({"choices": [{"delta": {"content": line}, "finish_reason": "stop"}]})
        })
    };
    let events: Vec<_> = String::from_utf8_lossy(bytes).lines().map(event).collect();
    thread_local! {
        static WINDOW: Window = Window { tools: host::specs(), ..Window::default() };
    }
    for Reply { text, calls, usage, .. } in WINDOW.with(|window| read_stream(&events, window)) {
        assert!(!calls.is_empty() || !text.trim().is_empty());
        assert!(usage.is_none_or(|usage| usage.cached_tokens <= usage.input_tokens));
    }
}
