//! What a script answers, in no protocol's terms, and how it goes on the wire.

use std::io;
use std::time::Duration;

use axum::body::Body;
use axum::response::Response;
use futures::{StreamExt, stream};
use serde_json::{Value, json};

/// An "endless" reply stops after this many chunks, far past where any client should have left.
const ENDLESS_CHUNKS: usize = 50_000;

/// What the script answers.
#[derive(Debug, Clone)]
pub enum Reply {
    /// A well-formed turn. A call is a name and the text of its arguments.
    Turn {
        text: String,
        calls: Vec<(String, String)>,
    },
    /// Exactly these server-sent events.
    Events(Vec<Value>, End),
    Http {
        status: u16,
        headers: Vec<(&'static str, String)>,
        body: String,
    },
}

/// What follows the last event.
#[derive(Debug, Clone, Copy)]
pub enum End {
    /// `[DONE]`.
    Done,
    /// The end of the body, as in Responses and Messages.
    Close,
    /// The connection breaks.
    Cut,
    /// Nothing, and the connection stays open.
    Stall,
    /// The last event, again and again.
    Endless,
}

impl Reply {
    pub fn text(text: &str) -> Self {
        Self::Turn { text: text.to_owned(), calls: Vec::new() }
    }

    pub fn call(name: &str, arguments: Value) -> Self {
        Self::calls([(name, arguments)])
    }

    pub fn calls<'a>(calls: impl IntoIterator<Item = (&'a str, Value)>) -> Self {
        let calls = calls.into_iter().map(|(name, value)| (name.to_owned(), value.to_string()));
        Self::Turn { text: String::new(), calls: calls.collect() }
    }

    /// A call whose arguments need not be JSON.
    pub fn raw_call(name: &str, arguments: &str) -> Self {
        Self::Turn { text: String::new(), calls: vec![(name.to_owned(), arguments.to_owned())] }
    }

    /// Chat chunks with these deltas, and then one with this finish reason.
    pub fn deltas(deltas: impl IntoIterator<Item = Value>, finish: &str) -> Self {
        Self::Events(deltas.into_iter().map(chunk).chain([finished(finish)]).collect(), End::Done)
    }

    pub fn http(status: u16, content_type: &str, body: &str) -> Self {
        let headers = vec![("content-type", content_type.to_owned())];
        Self::Http { status, headers, body: body.to_owned() }
    }

    /// An error in OpenAI's form.
    pub fn error(status: u16, message: &str) -> Self {
        Self::http(status, "application/json", &json!({"error": {"message": message}}).to_string())
    }

    pub fn with_header(mut self, name: &'static str, value: &str) -> Self {
        let Self::Http { headers, .. } = &mut self else { panic!("only `Http` has headers") };
        headers.push((name, value.to_owned()));
        self
    }
}

pub fn chunk(delta: Value) -> Value {
    json!({"choices": [{"index": 0, "delta": delta, "finish_reason": null}]})
}

pub fn finished(reason: &str) -> Value {
    json!({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]})
}

pub fn events(events: Vec<Value>, end: End) -> Response {
    let line = |event: &Value| match event["type"].as_str() {
        Some(kind) => format!("event: {kind}\ndata: {event}\n\n"),
        None => format!("data: {event}\n\n"),
    };
    let lines: Vec<_> = events.iter().map(line).collect();
    let last = lines.last().cloned().unwrap_or_default();
    let tail = match end {
        End::Close => stream::empty().boxed(),
        End::Done => stream::iter([Ok("data: [DONE]\n\n".to_owned())]).boxed(),
        // The pause lets what came before leave the buffer.
        End::Cut => stream::once(tokio::time::sleep(Duration::from_millis(30)))
            .map(|()| Err(io::Error::other("cut")))
            .boxed(),
        End::Stall => stream::pending().boxed(),
        End::Endless => stream::repeat(last).take(ENDLESS_CHUNKS).map(Ok).boxed(),
    };
    let body = Body::from_stream(stream::iter(lines).map(Ok).chain(tail));
    Response::builder().header("content-type", "text/event-stream").body(body).unwrap()
}
