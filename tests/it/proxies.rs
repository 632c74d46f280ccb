//! A proxy in the environment, and servers on this machine.

use std::sync::mpsc;

use axum::http::{HeaderMap, StatusCode, Uri};

use crate::support::Sandbox;
use crate::support::server::{Reply, Server, listen};

/// A server that answers 404, and the path and headers of each request that it gets.
fn recorder() -> (String, mpsc::Receiver<(String, HeaderMap)>, tokio::runtime::Runtime) {
    let (sender, received) = mpsc::channel();
    let record = move |uri: Uri, headers: HeaderMap| async move {
        sender.send((uri.path().to_owned(), headers)).unwrap();
        StatusCode::NOT_FOUND
    };
    let (port, runtime) = listen(axum::Router::new().fallback(record));
    (format!("http://127.0.0.1:{port}"), received, runtime)
}

#[test]
fn no_client_sends_a_loopback_address_through_the_proxy_and_langfuse_gets_its_header() {
    let ((proxy, proxied, _proxy), (local, received, _local)) = (recorder(), recorder());
    let (sandbox, model) = (Sandbox::new(), Server::replying([Reply::text("done")]));
    sandbox.write("app.log", "2026-01-05T14:06:11Z INFO started\n");
    let config = format!(
        "[sources.logs]\ntype = 'loki'\nurl = '{local}/source'\n[mcp.tools]\nurl = '{local}/mcp'\n\
         [traces]\nendpoint = '{local}/api/public/otel'\n"
    );
    sandbox.write("home/config.toml", config);
    let options = ["--from", "app.log", "--source", "logs", "--no-plan"];
    let mut command = sandbox.command(&model.run_args(&options));
    command.env_remove("NO_PROXY").env_remove("no_proxy");
    command.envs(["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"].map(|name| (name, &proxy)));
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));

    assert_eq!(proxied.try_iter().collect::<Vec<_>>(), []);
    let received: Vec<_> = received.try_iter().collect();
    let headers = |start| &received.iter().find(|(path, _)| path.starts_with(start)).unwrap().1;
    for start in ["/source", "/mcp"] {
        assert!(headers(start)["user-agent"].as_bytes().starts_with(b"cairn/"));
    }
    assert_eq!(headers("/api/public/otel/v1/traces")["x-langfuse-ingestion-version"], "4");
}
