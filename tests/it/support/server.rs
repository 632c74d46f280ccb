//! A scripted OpenAI-compatible server on loopback. It is as strict about a history as the
//! strictest real server, and bills like one with a prompt cache.

use std::collections::BTreeSet;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, Uri};
use axum::response::Response;
use futures::{StreamExt, stream};
use serde_json::{Value, json};

/// This server's tokenizer.
const BYTES_PER_TOKEN: usize = 4;
/// An "endless" reply stops after this many chunks, far past where any client should have left.
const ENDLESS_CHUNKS: usize = 50_000;

/// A request as it arrived.
#[derive(Debug, Clone)]
pub struct Request {
    /// Counts from 0. Refused requests and retries count too.
    pub number: usize,
    /// The path and the query.
    pub uri: String,
    pub headers: HeaderMap,
    pub body: Value,
    pub input_tokens: usize,
    /// The longest start that it shares with an earlier request that was served.
    pub cached_tokens: usize,
    /// Why the server answered 400 without asking the script.
    pub refused: Option<String>,
}

impl Request {
    /// Every message, from the system prompt on.
    pub fn messages(&self) -> &[Value] {
        self.body["messages"].as_array().map_or(&[], Vec::as_slice)
    }

    /// The answers to calls, oldest first.
    pub fn results(&self) -> Vec<&str> {
        self.messages().iter().filter(|message| message["role"] == "tool").map(content).collect()
    }

    pub fn last_result(&self) -> &str {
        self.results().pop().unwrap_or_default()
    }

    /// The model's turns in the history. Unlike `number`, a retry or a resume does not change it.
    pub fn turns(&self) -> usize {
        self.messages().iter().filter(|message| message["role"] == "assistant").count()
    }

    pub fn tools(&self) -> Vec<&str> {
        let tools = self.body["tools"].as_array().into_iter().flatten();
        tools.filter_map(|tool| tool["function"]["name"].as_str()).collect()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    /// Whether `text` stands anywhere in the body.
    pub fn contains(&self, text: &str) -> bool {
        let escaped = json!(text).to_string();
        self.body.to_string().contains(&escaped[1..escaped.len() - 1])
    }

    /// Whether this repeats `earlier`, and only adds to it.
    pub fn extends(&self, earlier: &Self) -> bool {
        self.body["tools"] == earlier.body["tools"]
            && self.messages().starts_with(earlier.messages())
    }

    /// What a chat template would make of it: the tools, then each message.
    fn prompt(&self) -> String {
        let parts = [&self.body["tools"]].into_iter().chain(self.messages());
        parts.map(Value::to_string).collect()
    }
}

fn content(message: &Value) -> &str {
    message["content"].as_str().unwrap_or_default()
}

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

/// The server. It stops when dropped.
pub struct Server {
    url: String,
    shared: Arc<Shared>,
    runtime: Option<tokio::runtime::Runtime>,
}

type Script = dyn FnMut(&Request) -> Reply + Send;

struct Shared {
    window: usize,
    script: Mutex<Box<Script>>,
    requests: Mutex<Vec<Request>>,
    cache: Mutex<BTreeSet<String>>,
}

impl Server {
    pub fn start(script: impl FnMut(&Request) -> Reply + Send + 'static) -> Self {
        Self::with_window(usize::MAX, script)
    }

    /// Gives the replies in order, and the last one from then on.
    pub fn replying(replies: impl IntoIterator<Item = Reply>) -> Self {
        let replies: Vec<_> = replies.into_iter().collect();
        Self::start(move |request| replies[request.number.min(replies.len() - 1)].clone())
    }

    /// Refuses, as llama.cpp does, a request that with its `max_tokens` exceeds `window` tokens.
    pub fn with_window(
        window: usize,
        script: impl FnMut(&Request) -> Reply + Send + 'static,
    ) -> Self {
        let shared = Arc::new(Shared {
            window,
            script: Mutex::new(Box::new(script)),
            requests: Mutex::default(),
            cache: Mutex::default(),
        });
        let app = axum::Router::new().fallback(serve).layer(DefaultBodyLimit::disable());
        let (port, runtime) = listen(app.with_state(shared.clone()));
        Self { url: format!("http://127.0.0.1:{port}/v1"), shared, runtime: Some(runtime) }
    }

    /// The value for `--base-url`.
    pub fn url(&self) -> String {
        self.url.clone()
    }

    /// The arguments of `cairn run` against this server, with `more` after them.
    pub fn run_args<'a>(&'a self, more: &[&'a str]) -> Vec<&'a str> {
        [&["run", "Why?", "--json", "--model", "scripted", "--base-url", &self.url], more].concat()
    }

    /// Every request so far. It fails the test if one of them had an invalid history.
    #[track_caller]
    pub fn requests(&self) -> Vec<Request> {
        let requests = self.shared.requests.lock().unwrap().clone();
        for request in &requests {
            assert_eq!(check(request), Ok(()), "request {}: {:#}", request.number, request.body);
        }
        requests
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.runtime.take().unwrap().shutdown_background();
    }
}

/// Serves `app` on a free loopback port for as long as the runtime lives.
pub fn listen(app: axum::Router) -> (u16, tokio::runtime::Runtime) {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let port = listener.local_addr().unwrap().port();
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
    runtime.spawn(async {
        use axum::serve::ListenerExt;
        let listener = tokio::net::TcpListener::from_std(listener).unwrap();
        axum::serve(listener.tap_io(|socket| drop(socket.set_nodelay(true))), app).await
    });
    (port, runtime)
}

async fn serve(
    State(shared): State<Arc<Shared>>,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let request = shared.record(&uri, headers, &body);
    let reply = match &request.refused {
        Some(refusal) => Reply::http(400, "application/json", refusal),
        None => tokio::task::block_in_place(|| shared.script.lock().unwrap()(&request)),
    };
    match reply {
        Reply::Turn { text, calls } => {
            shared.cache.lock().unwrap().insert(request.prompt());
            events(turn(&request, &text, &calls), End::Done)
        }
        Reply::Events(sent, end) => events(sent, end),
        Reply::Http { status, headers, body } => {
            let start = Response::builder().status(status);
            let head =
                headers.into_iter().fold(start, |head, (name, value)| head.header(name, value));
            head.body(body.into()).unwrap()
        }
    }
}

impl Shared {
    fn record(&self, uri: &Uri, headers: HeaderMap, body: &[u8]) -> Request {
        let mut requests = self.requests.lock().unwrap();
        let mut request = Request {
            number: requests.len(),
            uri: uri.to_string(),
            headers,
            body: serde_json::from_slice(body).unwrap_or_default(),
            input_tokens: 0,
            cached_tokens: 0,
            refused: None,
        };
        let prompt = request.prompt();
        request.input_tokens = prompt.len().div_ceil(BYTES_PER_TOKEN);
        request.cached_tokens = self.cached_bytes(&prompt) / BYTES_PER_TOKEN;
        let reply_tokens = request.body["max_tokens"].as_u64().unwrap_or(0) as usize;
        let error = match check(&request) {
            Err(fault) => Some(json!({"type": "invalid_request_error", "message": fault})),
            Ok(()) if request.input_tokens + reply_tokens > self.window => Some(json!({
                "code": 400,
                "type": "exceed_context_size_error",
                "message": "the request exceeds the available context size, try increasing it",
                "n_prompt_tokens": request.input_tokens,
                "n_ctx": self.window,
            })),
            Ok(()) => None,
        };
        request.refused = error.map(|error| json!({"error": error}).to_string());
        requests.push(request.clone());
        request
    }

    /// In a sorted set, the longest shared start is that of a neighbour.
    fn cached_bytes(&self, prompt: &String) -> usize {
        let cache = self.cache.lock().unwrap();
        let before = cache.range::<String, _>(..prompt).next_back();
        let after = cache.range::<String, _>(prompt..).next();
        let shared =
            |other: &String| other.bytes().zip(prompt.bytes()).take_while(|(a, b)| a == b).count();
        before.into_iter().chain(after).map(shared).max().unwrap_or(0)
    }
}

/// Every call has a fresh id, a plain name and an object as arguments, and is answered at once.
fn check(request: &Request) -> Result<(), String> {
    let (mut seen, mut open) = (BTreeSet::new(), BTreeSet::new());
    for (index, message) in request.messages().iter().enumerate() {
        let fault = |what: &str| Err(format!("messages[{index}]: {what}"));
        let calls = message["tool_calls"].as_array();
        match message["role"].as_str().unwrap_or_default() {
            "tool" if open.remove(message["tool_call_id"].as_str().unwrap_or_default()) => {}
            "tool" => return fault("it answers no open call"),
            _ if !open.is_empty() => return fault("a call before it has no answer"),
            "system" if index == 0 => {}
            "user" | "assistant" => {}
            _ => return fault("its role is not allowed here"),
        }
        if calls.map_or(content(message).is_empty(), Vec::is_empty) {
            return fault("it is empty");
        }
        for call in calls.into_iter().flatten() {
            let [id, name, arguments] =
                [&call["id"], &call["function"]["name"], &call["function"]["arguments"]]
                    .map(|field| field.as_str().unwrap_or_default());
            let plain = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
            if id.is_empty() || !seen.insert(id) {
                return fault("a call's id is empty or used twice");
            } else if name.is_empty() || !name.chars().all(plain) {
                return fault("a call's name is not allowed");
            } else if !serde_json::from_str(arguments).is_ok_and(|value: Value| value.is_object()) {
                return fault("a call's arguments are not a JSON object");
            }
            open.insert(id);
        }
    }
    if open.is_empty() { Ok(()) } else { Err("the last call has no answer".to_owned()) }
}

/// A turn as OpenAI streams it: in fragments, with the usage in a last chunk that has no choices.
fn turn(request: &Request, text: &str, calls: &[(String, String)]) -> Vec<Value> {
    let halves = |whole: &str| {
        <[&str; 2]>::from(whole.split_at(whole.floor_char_boundary(whole.len() / 2)))
            .map(str::to_owned)
    };
    let mut chunks = vec![chunk(json!({"role": "assistant"}))];
    chunks.extend(halves(text).map(|half| chunk(json!({"content": half}))));
    for (index, (name, arguments)) in calls.iter().enumerate() {
        let id = format!("call_{}_{index}", request.number);
        let head =
            json!({"index": index, "id": id, "type": "function", "function": {"name": name}});
        let rest =
            halves(arguments).map(|half| json!({"index": index, "function": {"arguments": half}}));
        chunks.extend(
            [head].into_iter().chain(rest).map(|call| chunk(json!({"tool_calls": [call]}))),
        );
    }
    chunks.push(finished(if calls.is_empty() { "stop" } else { "tool_calls" }));
    if request.body["stream_options"]["include_usage"] == true {
        let written =
            text.len() + calls.iter().map(|call| call.0.len() + call.1.len()).sum::<usize>();
        chunks.push(json!({"choices": [], "usage": {
            "prompt_tokens": request.input_tokens,
            "completion_tokens": written.div_ceil(BYTES_PER_TOKEN),
            "prompt_tokens_details": {"cached_tokens": request.cached_tokens},
        }}));
    }
    chunks
}

fn events(events: Vec<Value>, end: End) -> Response {
    let lines: Vec<_> = events.iter().map(|event| format!("data: {event}\n\n")).collect();
    let last = lines.last().cloned().unwrap_or_default();
    let tail = match end {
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
