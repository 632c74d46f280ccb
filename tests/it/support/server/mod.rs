//! Scripted model servers on loopback. Each holds a request to its provider's documented rules, and
//! reports usage by that provider's cache. One script drives any of them.

mod cache;
mod provider;
mod reply;
mod request;
mod rules;
mod streams;

use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, Uri};
use axum::response::Response;
use serde_json::json;

use self::cache::{Cache, Clock};
pub use self::provider::{Prices, Provider};
pub use self::reply::{End, Reply, chunk, finished};
pub use self::request::{Kind, Request};

/// The tokenizer of these servers.
const BYTES_PER_TOKEN: usize = 4;

/// The server. It stops when dropped.
pub struct Server {
    url: String,
    shared: Arc<Shared>,
    runtime: Option<tokio::runtime::Runtime>,
}

type Script = dyn FnMut(&Request) -> Reply + Send;

struct Shared {
    provider: Provider,
    window: usize,
    script: Mutex<Box<Script>>,
    requests: Mutex<Vec<Request>>,
    cache: Mutex<Cache>,
    clock: Clock,
}

impl Server {
    /// A local server that speaks Chat Completions.
    pub fn start(script: impl FnMut(&Request) -> Reply + Send + 'static) -> Self {
        Self::of(Provider::Local, script)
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
        Self::new(Provider::Local, window, Box::new(script))
    }

    pub fn of(provider: Provider, script: impl FnMut(&Request) -> Reply + Send + 'static) -> Self {
        Self::new(provider, usize::MAX, Box::new(script))
    }

    fn new(provider: Provider, window: usize, script: Box<Script>) -> Self {
        let (script, (requests, cache, clock)) = (Mutex::new(script), Default::default());
        let shared = Arc::new(Shared { provider, window, script, requests, cache, clock });
        let app = axum::Router::new().fallback(serve).layer(DefaultBodyLimit::disable());
        let (port, runtime) = listen(app.with_state(shared.clone()));
        Self {
            url: format!("http://127.0.0.1:{port}{}", provider.path()),
            shared,
            runtime: Some(runtime),
        }
    }

    /// The value for `--base-url`.
    pub fn url(&self) -> String {
        self.url.clone()
    }

    /// The flags that point any command at this server. No key or configuration is needed.
    pub fn args(&self) -> [&str; 4] {
        ["--model", self.shared.provider.model(), "--base-url", &self.url]
    }

    /// The arguments of `cairn run` against this server, with `more` after them.
    pub fn run_args<'a>(&'a self, more: &[&'a str]) -> Vec<&'a str> {
        [&["run", "Why?", "--json"][..], &self.args(), more].concat()
    }

    /// Every request so far. It fails the test if one of them broke the provider's rules.
    #[track_caller]
    pub fn requests(&self) -> Vec<Request> {
        let requests = self.shared.requests.lock().unwrap().clone();
        for request in &requests {
            let checked = rules::check(self.shared.provider, request);
            assert_eq!(checked, Ok(()), "request {}: {:#}", request.number, request.body);
        }
        requests
    }

    /// The dollars that the turns served so far cost, by this server's own count.
    #[track_caller]
    pub fn bill(&self, prices: Prices) -> f64 {
        let served = self.requests().into_iter().filter(|request| request.output_tokens > 0);
        served.map(|request| prices.of(&request)).sum()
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
    let mut request = shared.record(&uri, headers, &body);
    let reply = match &request.refused {
        Some(refusal) => Reply::http(400, "application/json", refusal),
        None => tokio::task::block_in_place(|| shared.script.lock().unwrap()(&request)),
    };
    match reply {
        Reply::Turn { text, calls } => {
            let written = calls.iter().map(|(name, arguments)| name.len() + arguments.len());
            let bytes = text.len() + written.sum::<usize>();
            request.output_tokens = bytes.div_ceil(BYTES_PER_TOKEN);
            shared.requests.lock().unwrap()[request.number].output_tokens = request.output_tokens;
            shared.cache.lock().unwrap().store(shared.provider, &request);
            streams::turn(shared.provider, &request, &text, &calls)
        }
        Reply::Events(sent, end) => reply::events(sent, end),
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
        let mut request = Request::read(requests.len(), uri, headers, body, self.clock.clone());
        self.cache.lock().unwrap().count(self.provider, &mut request);
        let reply_tokens = request.body["max_tokens"].as_u64().unwrap_or(0) as usize;
        let error = match rules::check(self.provider, &request) {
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
}
