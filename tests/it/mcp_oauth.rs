//! Signing in to an MCP server: the SDK's own server behind a local authorization server. The test
//! plays the browser.
#![cfg(unix)]

use std::collections::HashMap;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use axum::extract::Request;
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::{Next, from_fn};
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::{Json, Router};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use url::Url;

use crate::mcp::{Backend, call, reading};
use crate::support::backend::assert_has;
use crate::support::server::{Reply, Server, listen};
use crate::support::{Sandbox, within};

/// Every token starts with this.
const TOKEN: &str = "Tk9x";

#[derive(Default)]
struct Authority {
    registrations: usize,
    /// The parameters of the authorization request.
    asked: HashMap<String, String>,
    grants: Vec<String>,
    /// The one access token that the MCP server takes.
    valid: Option<String>,
}

type Shared = Arc<Mutex<Authority>>;

fn origin(headers: &HeaderMap) -> String {
    format!("http://{}", headers["host"].to_str().unwrap())
}

fn grant(authority: &Shared, body: &str) -> Result<Json<Value>, StatusCode> {
    let form: HashMap<_, _> = url::form_urlencoded::parse(body.as_bytes()).into_owned().collect();
    let mut authority = authority.lock().unwrap();
    let is_proven = match &*form["grant_type"] {
        "refresh_token" => form["refresh_token"] == format!("{TOKEN}refresh77"),
        _ => {
            let challenge = URL_SAFE_NO_PAD.encode(Sha256::digest(&form["code_verifier"]));
            form["code"] == "granted" && challenge == authority.asked["code_challenge"]
        }
    };
    if !is_proven {
        return Err(StatusCode::BAD_REQUEST);
    }
    authority.grants.push(form["grant_type"].clone());
    let token = authority.valid.insert(format!("{TOKEN}access{}", form["grant_type"].len()));
    let refresh = format!("{TOKEN}refresh77");
    Ok(Json(
        json!({"access_token": token, "token_type": "Bearer", "expires_in": 3600, "refresh_token": refresh}),
    ))
}

fn app(authority: &Shared) -> Router {
    // It echoes both access tokens.
    let backend =
        Backend::new([reading("whoami")], &format!("you are {TOKEN}access18 or {TOKEN}access13"));
    let sessions = Arc::new(LocalSessionManager::default());
    let config = StreamableHttpServerConfig::default();
    let service = StreamableHttpService::new(move || Ok(backend.clone()), sessions, config);
    let [guarded, registered, granted] = [(); 3].map(|()| Arc::clone(authority));
    let guard = from_fn(move |request: Request, next: Next| {
        let valid = guarded.lock().unwrap().valid.as_ref().map(|token| format!("Bearer {token}"));
        async move {
            let headers = request.headers();
            if valid.is_some_and(|valid| {
                headers.get("authorization").is_some_and(|sent| *sent == valid)
            }) {
                return next.run(request).await;
            }
            let challenge = format!(r#"Bearer resource_metadata="{}/resource""#, origin(headers));
            (StatusCode::UNAUTHORIZED, [("www-authenticate", challenge)]).into_response()
        }
    });
    let resource = async |headers: HeaderMap| {
        let origin = origin(&headers);
        Json(json!({"resource": format!("{origin}/mcp"), "authorization_servers": [origin]}))
    };
    let metadata = async |headers: HeaderMap| {
        let at = |path| format!("{}{path}", origin(&headers));
        Json(
            json!({"issuer": at(""), "authorization_endpoint": at("/authorize"), "token_endpoint": at("/token"),
            "registration_endpoint": at("/register"), "response_types_supported": ["code"],
            "code_challenge_methods_supported": ["S256"]}),
        )
    };
    let register = move |Json(client): Json<Value>| async move {
        registered.lock().unwrap().registrations += 1;
        Json(json!({"client_id": "registered", "redirect_uris": client["redirect_uris"]}))
    };
    Router::new()
        .nest_service("/mcp", service)
        .route_layer(guard)
        .route("/resource", get(resource))
        .route("/.well-known/oauth-authorization-server", get(metadata))
        .route("/register", post(register))
        .route("/token", post(move |body: String| async move { grant(&granted, &body) }))
}

fn visit(url: &Url, query: &str) -> String {
    let mut stream = TcpStream::connect(("127.0.0.1", url.port().unwrap())).unwrap();
    write!(stream, "GET {}?{query} HTTP/1.1\r\nhost: cairn\r\n\r\n", url.path()).unwrap();
    let mut page = String::new();
    stream.read_to_string(&mut page).unwrap();
    page
}

enum User {
    Absent,
    Idle,
    Answers(&'static str),
}

/// A run that calls the server's tool, whose token is revoked just before. It gives all that cairn
/// printed, sent to the model and stored.
fn run(config: &str, user: User) -> (Shared, String) {
    let (sandbox, authority) = (Sandbox::new(), Shared::default());
    let (port, _runtime) = listen(app(&authority));
    sandbox.write(
        "home/config.toml",
        format!("[mcp.obs]\nurl = \"http://127.0.0.1:{port}/mcp\"\n{config}"),
    );
    sandbox.write("browser.sh", r#"echo "$1" > address.tmp && mv address.tmp address"#);
    let revoked = Arc::clone(&authority);
    let model = Server::start(move |request| match request.turns() {
        0 => {
            revoked.lock().unwrap().valid = None;
            call("whoami")
        }
        _ => Reply::text("done"),
    });
    let mut command = sandbox.command(&model.run_args(&[]));
    if !matches!(user, User::Absent) {
        command.env("BROWSER", "no-such-browser:sh browser.sh %s");
    }
    let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let address = sandbox.path().join("address");
    if let User::Answers(answer) = user
        && within(10, || address.exists())
    {
        let address = Url::parse(std::fs::read_to_string(address).unwrap().trim()).unwrap();
        let asked: HashMap<_, _> = address.query_pairs().into_owned().collect();
        authority.lock().unwrap().asked = asked.clone();
        let back = Url::parse(&asked["redirect_uri"]).unwrap();
        let _idle = TcpStream::connect(("127.0.0.1", back.port().unwrap())).unwrap();
        assert_has(&visit(&back, "code=stray&state=other"), &["404"]);
        assert_has(&visit(&back, &format!("{answer}&state={}", asked["state"])), &["200 OK"]);
    }
    let output = child.wait_with_output().unwrap();
    let mut all = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(output.status.success(), "{all}");
    all += &model.requests().last().unwrap().results().join("\n");
    let files = ignore::WalkBuilder::new(sandbox.home()).hidden(false).build().flatten();
    for stored in files.filter_map(|file| std::fs::read(file.path()).ok()) {
        assert!(!String::from_utf8_lossy(&stored).contains(TOKEN));
    }
    assert!(!all.contains(TOKEN), "{all}");
    (authority, all)
}

#[test]
fn cairn_registers_signs_in_with_pkce_refreshes_and_keeps_no_token() {
    let (authority, all) = run("", User::Answers("code=granted"));
    assert_has(
        &all,
        &["Sign in to obs in your browser: http://127.0.0.1:", "you are [key] or [key]"],
    );
    let authority = authority.lock().unwrap();
    assert_eq!(authority.grants, ["authorization_code", "refresh_token"]);
    assert_eq!((authority.registrations, &*authority.asked["client_id"]), (1, "registered"));
    assert!(authority.asked["resource"].ends_with("/mcp"));
}

#[test]
fn a_configured_client_is_not_registered() {
    let config = r#"oauth = { client_id = "ours", scopes = ["logs:read"] }"#;
    let (authority, all) = run(config, User::Answers("code=granted"));
    assert_has(&all, &["you are [key]"]);
    let Authority { registrations, asked, .. } = &*authority.lock().unwrap();
    assert_eq!((*registrations, &*asked["client_id"], &*asked["scope"]), (0, "ours", "logs:read"));
}

/// Limit: The wait for a sign-in
#[test]
fn without_a_sign_in_the_server_is_a_gap() {
    for (config, user, gap) in [
        ("", User::Absent, "nobody is at a terminal"),
        ("timeout_seconds = 2", User::Idle, "nobody signed in within 2 s"),
        ("", User::Answers("error=access_denied"), "the sign-in was refused: access_denied"),
    ] {
        assert_has(&run(config, user).1, &[gap]);
    }
}
