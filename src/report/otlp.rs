//! A run as an OTLP trace in OpenTelemetry's GenAI conventions (v1.41): an `invoke_agent` span over
//! a `chat` span for each request and an `execute_tool` span for each call.
//!
//! A clear is a span too, since tools such as Langfuse show spans more readily than span events.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use cairn_context::render;
use cairn_core::text;
use cairn_model::Provider;
use cairn_session::{
    Answer, BUILTIN, Call, Ending, Entry, Event, Marker, Settings, State, Turn, Usage,
};

/// Collectors refuse requests of more than a few megabytes.
const CONTENT_BYTES: usize = 16_000;

/// The export request for the events from index `since` on, or none if they hold no work.
///
/// What the operator, the model and the tools wrote is included only `with_content`. Ids are derived
/// from the session, so a collector that gets the same events twice sees the same spans.
pub fn export(session: &str, entries: &[Entry], since: usize, with_content: bool) -> Option<Value> {
    let (before, run) = entries.split_at_checked(since)?;
    let (first, last) = (run.first()?, run.last()?);
    let mut state = State::fold(before);
    let (mut spans, mut called) = (Vec::new(), first.at);
    for Entry { at, event } in run {
        spans.extend(match event {
            Event::Replied(turn) => {
                called = *at;
                Some(chat(&state.settings, turn, *at))
            }
            Event::Billed(usage) => Some(request(&state.settings, *usage, *at, *at)),
            Event::Answered { call, answer } => {
                let call = state.unanswered().into_iter().find(|open| open.id == *call);
                call.map(|call| tool(&call, answer, called, *at))
            }
            Event::Cleared(markers) => Some(clear(&state, markers, *at)),
            Event::Compacted { through, .. } => {
                Some(Span::new("compact", *at, *at).with("cairn.compaction.through_step", *through))
            }
            _ => None,
        });
        state.apply(event);
    }
    if spans.is_empty() && !matches!(state.ending, Some(Ending::Failed(_))) {
        return None;
    }
    spans.insert(0, agent(&state, first.at, last.at));

    let trace = format!("{session} {since} {}", first.at);
    let spans = spans.into_iter().enumerate().map(|(index, span)| {
        span.with("gen_ai.conversation.id", session).with("session.id", session).encode(
            &trace,
            index,
            with_content,
        )
    });
    let version = env!("CARGO_PKG_VERSION");
    Some(json!({"resourceSpans": [{
        "resource": {"attributes": [
            attribute("service.name", "cairn".into()),
            attribute("service.version", version.into()),
        ]},
        "scopeSpans": [{"scope": {"name": "cairn", "version": version}, "spans": spans.collect::<Vec<_>>()}],
    }]}))
}

/// It carries no `gen_ai.usage`, which backends would add to that of its children.
fn agent(state: &State, start: Timestamp, end: Timestamp) -> Span {
    let verdict = state.verdict.clone().unwrap_or_default();
    let mut span = Span::new("invoke_agent cairn", start, end)
        .with("gen_ai.operation.name", "invoke_agent")
        .with("gen_ai.provider.name", provider(&state.settings))
        .with("gen_ai.agent.name", "cairn")
        .with("cairn.clear_bytes", state.settings.clear_bytes)
        .with("cairn.clear_policy", json!(state.settings.clear_policy))
        .with("cairn.clears", state.totals.clears)
        .with("cairn.recalls", state.totals.recalls)
        .with("cairn.checklist", state.checklist.score())
        .with("cairn.confidence", verdict.confidence.to_string())
        .with("cairn.cost", state.totals.cost())
        .with_content(
            "gen_ai.input.messages",
            Content::Message("user", state.task.question.clone()),
        )
        .with_content("gen_ai.output.messages", Content::Message("assistant", verdict.cause));
    span.failure = matches!(state.ending, Some(Ending::Failed(_))).then_some("run_failed");
    span
}

fn chat(settings: &Settings, turn: &Turn, end: Timestamp) -> Span {
    let took = SignedDuration::from_millis(turn.millis.try_into().unwrap_or(0));
    request(settings, turn.usage, end.checked_sub(took).unwrap_or(end), end)
        .with("cairn.usage.estimated", turn.estimated)
        .with("cairn.context.tokens", turn.gauge.total())
        .with("cairn.context.result_tokens", turn.gauge.results)
        .with("cairn.context.without_clearing", turn.gauge.without_clearing)
        .with_content("gen_ai.output.messages", Content::Message("assistant", turn.text.clone()))
}

/// The conventions have no cost; `gen_ai.usage.cost` is what Langfuse and similar backends read.
fn request(settings: &Settings, usage: Usage, start: Timestamp, end: Timestamp) -> Span {
    let server = settings.base_url.as_deref().and_then(|base| url::Url::parse(base).ok());
    Span { is_client: true, ..Span::new(&format!("chat {}", settings.model), start, end) }
        .with("gen_ai.operation.name", "chat")
        .with("gen_ai.provider.name", provider(settings))
        .with("gen_ai.request.model", settings.model.as_str())
        .with("server.address", server.as_ref().and_then(url::Url::host_str))
        .with("server.port", server.as_ref().and_then(url::Url::port_or_known_default))
        .with("gen_ai.usage.input_tokens", usage.input_tokens)
        .with("gen_ai.usage.cache_read.input_tokens", usage.cached_tokens)
        .with("gen_ai.usage.output_tokens", usage.output_tokens)
        .with("gen_ai.usage.cost", settings.prices.map(|prices| prices.cost(usage)))
}

/// The conventions use `openai` for any server with that API.
fn provider(settings: &Settings) -> &'static str {
    let is_direct = settings.base_url.is_none() || settings.provider.is_some();
    match Provider::of(&settings.model, None) {
        _ if settings.model == BUILTIN => "cairn",
        Provider::Anthropic if is_direct => "anthropic",
        Provider::Gemini if is_direct => "gcp.gemini",
        Provider::Azure if is_direct => "azure.ai.openai",
        _ => "openai",
    }
}

fn tool(call: &Call, answer: &Answer, start: Timestamp, end: Timestamp) -> Span {
    let name = text::one_line(&call.name, 64);
    let mut span = Span::new(&format!("execute_tool {name}"), start, end)
        .with("gen_ai.operation.name", "execute_tool")
        .with("gen_ai.tool.name", name)
        .with("gen_ai.tool.call.id", call.id.as_str())
        .with_content("gen_ai.tool.call.arguments", Content::Plain(call.arguments.clone()))
        .with_content("gen_ai.tool.call.result", Content::Plain(render::answer(answer).1));
    match answer {
        Answer::Result(result) => {
            span = span
                .with("cairn.result", result.id.to_string())
                .with("cairn.result.bytes", result.size());
        }
        Answer::Error(_) => span.failure = Some("tool_error"),
        Answer::Refused(_) => span.failure = Some("verdict_refused"),
        _ => {}
    }
    span
}

fn clear(state: &State, markers: &[Marker], at: Timestamp) -> Span {
    let pointers: Vec<_> = markers.iter().map(|marker| marker.result.to_string()).collect();
    Span::new("clear", at, at)
        .with("cairn.clear.results", pointers.join(","))
        .with("cairn.clear.freed_tokens", state.freed_by(markers))
}

struct Span {
    name: String,
    start: Timestamp,
    end: Timestamp,
    is_client: bool,
    /// Its `error.type`. The message is left out, since it may quote content.
    failure: Option<&'static str>,
    attributes: Vec<Value>,
    content: Vec<(&'static str, Content)>,
}

enum Content {
    Plain(String),
    /// A role, and what it said.
    Message(&'static str, String),
}

impl Span {
    fn new(name: &str, start: Timestamp, end: Timestamp) -> Self {
        let (name, attributes, content) = (name.to_owned(), Vec::new(), Vec::new());
        Self { name, start, end, is_client: false, failure: None, attributes, content }
    }

    /// An absent value adds nothing.
    fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        let value = Some(value.into()).filter(|value| !value.is_null());
        self.attributes.extend(value.map(|value| attribute(key, value)));
        self
    }

    fn with_content(mut self, key: &'static str, content: Content) -> Self {
        self.content.push((key, content));
        self
    }

    /// The span at index 0 is the parent of the others.
    fn encode(mut self, trace: &str, index: usize, with_content: bool) -> Value {
        for (key, content) in std::mem::take(&mut self.content) {
            self = self.with(key, content.encode().filter(|_| with_content));
        }
        let failure = self.failure;
        self = self.with("error.type", failure);
        let span_id = |index| hex_id(&format!("{trace} {index}"), 8);
        json!({
            "traceId": hex_id(trace, 16),
            "spanId": span_id(index),
            "parentSpanId": if index == 0 { String::new() } else { span_id(0) },
            "name": self.name,
            "kind": if self.is_client { 3 } else { 1 },
            "startTimeUnixNano": self.start.as_nanosecond().to_string(),
            "endTimeUnixNano": self.end.as_nanosecond().to_string(),
            "attributes": self.attributes,
            "status": {"code": if failure.is_some() { 2 } else { 0 }},
        })
    }
}

impl Content {
    fn encode(&self) -> Option<String> {
        let (Self::Plain(words) | Self::Message(_, words)) = self;
        let words = Some(text::prefix(words, CONTENT_BYTES)).filter(|words| !words.is_empty())?;
        let Self::Message(role, _) = self else { return Some(words.to_owned()) };
        let mut message = json!({"role": role, "parts": [{"type": "text", "content": words}]});
        if *role == "assistant" {
            message["finish_reason"] = json!("stop");
        }
        Some(json!([message]).to_string())
    }
}

fn attribute(key: &str, value: Value) -> Value {
    let value = match value {
        Value::Bool(flag) => json!({"boolValue": flag}),
        Value::Number(number) if number.is_f64() => json!({"doubleValue": number}),
        Value::Number(number) => json!({"intValue": number.to_string()}),
        words => json!({"stringValue": words}),
    };
    json!({"key": key, "value": value})
}

fn hex_id(seed: &str, bytes: usize) -> String {
    text::hex(Sha256::digest(seed).into_iter().take(bytes))
}
