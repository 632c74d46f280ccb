//! The browser's part of a sign-in: opening it, and catching its redirect on loopback (RFC 8252).

use std::net::Ipv4Addr;
use std::process::Stdio;

use anyhow::{Context, bail};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use reqwest::Url;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::process::Command;

const REQUEST_BYTES: u64 = 64 << 10;

pub struct Redirect {
    listener: TcpListener,
    pub uri: Url,
}

impl Redirect {
    /// On any free port, unless one is named.
    pub async fn listen(port: Option<u16>) -> anyhow::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port.unwrap_or(0))).await;
        let listener =
            listener.context("cannot listen for the sign-in; check oauth.callback_port")?;
        Ok(Self { uri: format!("http://{}/callback", listener.local_addr()?).parse()?, listener })
    }

    /// The redirect that answers `authorization`. Browsers also open idle connections and ask for
    /// icons, and any page can send a request here, so only one with the right `state` counts.
    pub async fn wait_for(&self, authorization: &Url) -> anyhow::Result<Url> {
        let state = parameter(authorization, "state").context("the sign-in has no state")?;
        let mut connections = FuturesUnordered::new();
        let callback = loop {
            tokio::select! {
                accepted = self.listener.accept() => connections.push(self.answer(accepted?.0, &state)),
                Some(answered) = connections.next() => if let Some(callback) = answered {
                    break callback;
                },
            }
        };
        if let Some(error) = parameter(&callback, "error") {
            let description = parameter(&callback, "error_description").unwrap_or_default();
            bail!("the sign-in was refused: {}", format!("{error} {description}").trim_end());
        }
        Ok(callback)
    }

    async fn answer(&self, mut stream: TcpStream, state: &str) -> Option<Url> {
        let mut lines = BufReader::new((&mut stream).take(REQUEST_BYTES)).lines();
        let first = lines.next_line().await.ok()??;
        // Closing with headers unread would reset the connection before the browser has the page.
        while !lines.next_line().await.ok()??.is_empty() {}
        let url = first.split(' ').nth(1).and_then(|target| self.uri.join(target).ok());
        let callback = url.filter(|url| parameter(url, "state").as_deref() == Some(state));
        let (status, page) = match callback {
            Some(_) => ("200 OK", "You can close this tab and go back to cairn."),
            None => ("404 Not Found", "This is not the sign-in that cairn waits for."),
        };
        let head = "content-type: text/plain\r\ncache-control: no-store\r\nconnection: close";
        // The sign-in holds even if the tab was closed.
        let _ =
            stream.write_all(format!("HTTP/1.1 {status}\r\n{head}\r\n\r\n{page}").as_bytes()).await;
        callback
    }
}

fn parameter(url: &Url, name: &str) -> Option<String> {
    url.query_pairs().find(|(own, _)| own == name).map(|(_, value)| value.into_owned())
}

/// Tries each command in `BROWSER`, or else the system's opener. The address is on the screen too,
/// so it is no error if none starts.
pub fn open_browser(address: &str, withheld: &[String]) {
    let system = match () {
        () if cfg!(target_os = "macos") => "open",
        () if cfg!(windows) => "rundll32 url.dll,FileProtocolHandler",
        () => "xdg-open",
    };
    let browsers = std::env::var_os("BROWSER").filter(|list| !list.is_empty());
    for line in std::env::split_paths(&browsers.unwrap_or_else(|| system.into())) {
        let (is_program, line) = (line.is_file(), line.to_string_lossy());
        let words: Vec<_> =
            if is_program { vec![&*line] } else { line.split_whitespace().collect() };
        let Some((program, arguments)) = words.split_first() else { continue };
        let mut command = Command::new(program);
        command.args(arguments.iter().map(|argument| argument.replace("%s", address)));
        command.args((!line.contains("%s")).then_some(address));
        for name in withheld {
            command.env_remove(name);
        }
        if command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().is_ok()
        {
            return;
        }
    }
}
