//! Requests to a backend: credentials, retries, and failures that say what to do.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use reqwest::header::{AUTHORIZATION, HeaderMap};
use reqwest::{Certificate, Method, RequestBuilder, Response, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use cairn_core::text;
use cairn_platform::http::{client, parse_url, retry_after, root_cause, secret_header};
use cairn_redact::Keys;

pub const ATTEMPTS: u32 = 4;
pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A longer wait would use up the time of the whole fetch.
pub const MAX_WAIT: Duration = Duration::from_secs(30);
/// Pages are sized to stay far below this.
pub const MAX_REPLY_BYTES: usize = 64 << 20;

/// The settings that every type of source has. They name the variables that hold secrets, never
/// the secrets.
#[derive(Debug, Clone, Default, Deserialize)]
pub struct Connection {
    pub url: Option<String>,
    /// With this, `url` is Grafana's, and requests go through its proxy for that data source.
    pub grafana_uid: Option<String>,
    pub token_env: Option<String>,
    pub username: Option<String>,
    pub password_env: Option<String>,
    pub tenant: Option<String>,
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    /// Headers whose values are in these variables.
    #[serde(default)]
    pub headers_env: BTreeMap<String, String>,
    pub ca_file: Option<PathBuf>,
    pub proxy: Option<String>,
    /// For all the requests of one fetch together.
    timeout_seconds: Option<u32>,
    max_records: Option<u64>,
}

impl Connection {
    pub const KEYS: &[&str] = &[
        "url",
        "grafana_uid",
        "token_env",
        "username",
        "password_env",
        "tenant",
        "headers",
        "headers_env",
        "ca_file",
        "proxy",
        "timeout_seconds",
        "max_records",
    ];

    pub fn open(&self) -> Result<Http, Failure> {
        Http::new(self, self.url.as_deref().ok_or_else(|| setup("set `url`"))?)
    }

    pub fn timeout_seconds(&self) -> u32 {
        self.timeout_seconds.unwrap_or(60)
    }

    /// The most lines, spans or series of one fetch.
    pub fn max_records(&self, default: u64) -> u64 {
        self.max_records.unwrap_or(default).max(1)
    }
}

/// Why a source gave nothing, or no more.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("{0}")]
    Setup(String),
    #[error("cannot reach {origin}: {cause}; {}", reach_advice(cause))]
    Unreachable { origin: String, cause: String },
    #[error("HTTP {status}: {said}{}", status_advice(*status))]
    Refused { status: StatusCode, said: String },
    #[error("the reply is not what this API gives ({0}); check `url` and `type`")]
    Unexpected(String),
    #[error("a reply is larger than 64 MiB; narrow the source with `selector` or `services`")]
    TooLarge,
    #[error("timed out after {0} s; raise `timeout_seconds`, or narrow the source")]
    TimedOut(u32),
    #[error("cannot keep what was fetched: {0}")]
    Disk(#[from] std::io::Error),
}

impl Failure {
    pub fn status(&self) -> Option<StatusCode> {
        if let Self::Refused { status, .. } = self { Some(*status) } else { None }
    }

    /// Whether the server refused with these words.
    pub fn says(&self, words: &str) -> bool {
        matches!(self, Self::Refused { said, .. } if said.contains(words))
    }
}

fn reach_advice(cause: &str) -> &'static str {
    if cause.contains("certificate") {
        "set `ca_file` to the authority that signed the server's certificate"
    } else {
        "check `url`, and any VPN, port-forward or `proxy`"
    }
}

fn status_advice(status: StatusCode) -> &'static str {
    match status.as_u16() {
        300..=399 => "; set `url` to where it leads, or give a token in place of a login page",
        401 => {
            "; check the credentials (`token_env`, or `username` and `password_env`) and `tenant`"
        }
        403 => "; give these credentials permission to read",
        404 => "; check the path in `url`, and `grafana_uid` or `index`",
        429 => "; lower `max_records`, or try again later",
        _ => "",
    }
}

/// A connection to one backend.
pub struct Http {
    client: reqwest::Client,
    base: Url,
    /// Grafana's proxy refuses to POST a search to Elasticsearch, which takes a GET's body too.
    search_method: Method,
    /// Secrets to hide in the server's error messages.
    keys: Keys,
}

impl Http {
    fn new(config: &Connection, url: &str) -> Result<Self, Failure> {
        let (mut builder, mut base) = (client(url), parse_url(url));
        if let (Some(base), Some(uid)) = (&mut base, &config.grafana_uid) {
            extend(base, &["api", "datasources", "proxy", "uid", uid]);
        }
        let base = base.ok_or_else(|| setup("`url` must start with http:// or https://"))?;
        if let Some(path) = &config.ca_file {
            builder = builder.tls_certs_merge(certificates(&read(path)?)?);
        }
        if let Some(proxy) = &config.proxy {
            builder = builder.proxy(self::proxy(proxy)?);
        }
        let mut secrets = Vec::from_iter(base.password().map(str::to_owned));
        let client = builder
            .default_headers(headers(config, &mut secrets)?)
            .connect_timeout(CONNECT_TIMEOUT)
            .build()
            .map_err(|error| setup(root_cause(&error)))?;
        let search_method = if config.grafana_uid.is_some() { Method::GET } else { Method::POST };
        Ok(Self { client, base, search_method, keys: Keys::new(secrets) })
    }

    /// Each part of `path` is one segment, whatever characters it has.
    pub fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        let mut url = self.base.clone();
        extend(&mut url, path);
        self.client.request(method, url)
    }

    pub async fn get<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: &[(&str, String)],
    ) -> Result<T, Failure> {
        self.json(self.request(Method::GET, path).query(query)).await
    }

    /// For a search whose query is a body. Nothing here changes a backend's data.
    pub async fn search<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: &[(&str, &str)],
        body: &Value,
    ) -> Result<T, Failure> {
        self.json(self.request(self.search_method.clone(), path).query(query).json(body)).await
    }

    async fn json<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T, Failure> {
        let body = self.send(request.header("Accept", "application/json")).await?;
        serde_json::from_slice(&body).map_err(|_| Failure::Unexpected(self.said(&body)))
    }

    /// The body of a successful reply. A busy server is asked again when it says to.
    pub async fn send(&self, mut request: RequestBuilder) -> Result<Vec<u8>, Failure> {
        let mut attempt = 1;
        loop {
            let again = request.try_clone().filter(|_| attempt < ATTEMPTS);
            let response = request.send().await.map_err(|error| self.unreachable(&error))?;
            let status = response.status();
            let wait = wait(&response, attempt);
            let body = self.body(response).await?;
            match again.zip(wait) {
                _ if status.is_success() => return Ok(body),
                Some((again, wait)) => {
                    tokio::time::sleep(wait).await;
                    (request, attempt) = (again, attempt + 1);
                }
                None => return Err(Failure::Refused { status, said: self.said(&body) }),
            }
        }
    }

    async fn body(&self, mut response: Response) -> Result<Vec<u8>, Failure> {
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|error| self.unreachable(&error))? {
            if body.len() + chunk.len() > MAX_REPLY_BYTES {
                return Err(Failure::TooLarge);
            }
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }

    fn unreachable(&self, error: &reqwest::Error) -> Failure {
        let origin = self.base.origin().ascii_serialization();
        Failure::Unreachable { origin, cause: root_cause(error) }
    }

    /// The error message in a reply, without secrets.
    fn said(&self, body: &[u8]) -> String {
        let json: Value = serde_json::from_slice(body).unwrap_or_default();
        let places = [
            "/error/root_cause/0/reason",
            "/error/caused_by/reason",
            "/error/message",
            "/error",
            "/errors/0/msg",
            "/message",
            "/exception",
        ];
        let gist = places.iter().find_map(|place| json.pointer(place)?.as_str());
        let text = gist.map_or_else(|| String::from_utf8_lossy(body).into_owned(), str::to_owned);
        let hidden = self.keys.hide(&text);
        text::one_line(if hidden.trim().is_empty() { "no reason given" } else { &hidden }, 200)
    }
}

/// How long to wait before asking again, if that may help.
fn wait(response: &Response, attempt: u32) -> Option<Duration> {
    let asked = retry_after(response.headers(), jiff::Timestamp::now());
    let wait = asked.unwrap_or(Duration::from_millis(125 << attempt));
    (matches!(response.status().as_u16(), 429 | 502..=504) && wait <= MAX_WAIT).then_some(wait)
}

/// The headers that a source's settings ask for. Their secret values are added to `secrets`.
pub fn headers(config: &Connection, secrets: &mut Vec<String>) -> Result<HeaderMap, Failure> {
    use base64::Engine;
    let mut secret = |value: String| {
        secrets.push(value.clone());
        value
    };
    let mut pairs: Vec<(&str, String)> = Vec::new();
    pairs.extend(config.tenant.clone().map(|tenant| ("X-Scope-OrgID", tenant)));
    pairs.extend(config.headers.iter().map(|(name, value)| (&**name, value.clone())));
    for (name, variable) in &config.headers_env {
        pairs.push((name, secret(environment(variable)?)));
    }
    if let Some(token) = config.token_env.as_deref().map(environment).transpose()? {
        pairs.push((AUTHORIZATION.as_str(), format!("Bearer {}", secret(token))));
    }
    if let Some(user) = &config.username {
        let password = config.password_env.as_deref().map(environment).transpose()?;
        let both = format!("{user}:{}", password.map(&mut secret).unwrap_or_default());
        let encoded = base64::engine::general_purpose::STANDARD.encode(both);
        pairs.push((AUTHORIZATION.as_str(), format!("Basic {}", secret(encoded))));
    }
    let header = |(name, value): (&str, String)| {
        secret_header(name, &value).ok_or_else(|| setup(format!("the header {name} is not valid")))
    };
    pairs.into_iter().map(header).collect()
}

fn environment(variable: &str) -> Result<String, Failure> {
    let value = std::env::var(variable).unwrap_or_default().trim().to_owned();
    let is_name =
        variable.bytes().all(|b| b.is_ascii_uppercase() || b.is_ascii_digit() || b == b'_');
    match value.is_empty() {
        false => Ok(value),
        true if is_name => Err(setup(format!("{variable} is not set; export it"))),
        // It may be the secret itself, put there by mistake.
        true => Err(setup("a key that ends in `_env` must name a variable that is set")),
    }
}

fn extend(url: &mut Url, path: &[&str]) {
    if let Ok(mut segments) = url.path_segments_mut() {
        segments.pop_if_empty().extend(path);
    }
}

/// The items of a list in a reply, or none where it is absent or null.
pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub fn setup(reason: impl Into<String>) -> Failure {
    Failure::Setup(reason.into())
}

fn read(path: &std::path::Path) -> Result<Vec<u8>, Failure> {
    std::fs::read(path).map_err(|error| setup(format!("cannot read {}: {error}", path.display())))
}

fn certificates(pem: &[u8]) -> Result<Vec<Certificate>, Failure> {
    let found = Certificate::from_pem_bundle(pem).ok().filter(|found| !found.is_empty());
    found.ok_or_else(|| setup("the certificate authority is not in PEM form"))
}

fn proxy(url: &str) -> Result<reqwest::Proxy, Failure> {
    reqwest::Proxy::all(url).map_err(|_| setup("`proxy` must be a URL such as http://proxy:3128"))
}
