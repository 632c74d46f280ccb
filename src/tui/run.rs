//! The event loop: it feeds the application from the terminal, the session and the host, and draws
//! a frame only when something has changed.

use std::io::Write;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tokio::sync::mpsc::{self, UnboundedReceiver};
use tokio::task::{AbortHandle, JoinSet, spawn_blocking};

use super::app::{App, Reply, Request, Ticket};
use super::display::Display;
use super::footer::Message;
use super::host::{Host, Link, Opening};
use super::jobs::Job;
use super::terminal::{self, Terminal};
use super::theme::{Theme, Themes};
use super::widgets::body::Body;
use super::widgets::highlight;
use cairn_core::facts::Facts;
use cairn_core::text;
use cairn_platform::signals::Endings;
use cairn_session::{State, Update};
use cairn_tools::telemetry::browse::Browser;

/// The pace of the spinner and of a replay.
const TICK: Duration = Duration::from_millis(100);
/// How often an idle screen checks that its terminal still exists. Losing it does not always send SIGHUP.
const WATCHDOG: Duration = Duration::from_secs(1);
/// How often the log view looks for new records.
const GROWTH_POLL: Duration = Duration::from_millis(900);
/// Terminals drop a longer OSC 52 sequence without a word; this is 100,000 bytes in base64.
const CLIPBOARD_BYTES: usize = 74_000;

pub struct Options {
    pub theme: Theme,
    pub themes: Themes,
    pub display: Display,
    pub mouse: bool,
}

/// What the screen shows first.
pub enum Beginning {
    Start,
    Session(Link),
    /// A session that takes a moment to make, so the first frame comes before it.
    Opening(Opening),
}

impl From<Option<Link>> for Beginning {
    fn from(link: Option<Link>) -> Self {
        link.map_or(Self::Start, Self::Session)
    }
}

enum Done {
    Reply(Reply),
    Opened(Link),
    Nothing,
}

struct Screen {
    app: App,
    host: Arc<dyn Host>,
    themes: Themes,
    terminal: Terminal,
    endings: Endings,
    updates: UnboundedReceiver<Update>,
    jobs: JoinSet<Result<Done>>,
    /// The job that opens a session. A second Enter must not start a second one.
    opening: Option<AbortHandle>,
    browser: Browser,
    /// The job that reads a page of the log view, and the view that waits for it.
    paging: Option<(Ticket, AbortHandle)>,
    stop_commands: Arc<tokio::sync::Notify>,
}

/// Runs until the operator quits or the terminal is lost.
/// Gives the id and the state of the session that was last on the screen.
pub async fn run(
    host: Arc<dyn Host>,
    beginning: Beginning,
    options: Options,
) -> Result<Option<(String, State)>> {
    spawn_blocking(highlight::warm_up);
    let mut screen = Screen {
        app: App::new(options.theme, options.display),
        host,
        themes: options.themes,
        endings: Endings::listen_on_screen()?,
        terminal: Terminal::take(options.mouse).context("cannot take over the terminal")?,
        updates: mpsc::unbounded_channel().1,
        jobs: JoinSet::new(),
        opening: None,
        browser: Browser::default(),
        paging: None,
        stop_commands: Arc::default(),
    };
    match beginning {
        Beginning::Start => {}
        Beginning::Session(link) => screen.watch(link),
        Beginning::Opening(opening) => {
            screen.app.await_session();
            screen.terminal.draw(|buffer| screen.app.draw(buffer))?;
            let link = screen.host.open(opening).await?;
            screen.watch(link);
        }
    }
    match screen.serve().await {
        Err(error) if terminal::is_available() => Err(error),
        _ => {
            let watch = screen.app.watch;
            Ok(watch.session.map(|session| (session, watch.story.state)))
        }
    }
}

impl Screen {
    fn watch(&mut self, link: Link) {
        (self.updates, self.browser) = (link.updates, Browser::default());
        self.app.watch(link.session, link.source);
    }

    async fn serve(&mut self) -> Result<()> {
        let (mut ticked, mut polled) = (Instant::now(), Instant::now());
        loop {
            if self.app.shows_logs() && polled.elapsed() >= GROWTH_POLL {
                polled = Instant::now();
                let job = self.job();
                self.jobs
                    .spawn(async { Ok(job.growth().await.map_or(Done::Nothing, Done::Reply)) });
            }
            for request in std::mem::take(&mut self.app.requests) {
                if matches!(request, Request::Quit) {
                    return Ok(());
                }
                if let Err(error) = self.fulfil(request).await {
                    self.complain(&error);
                }
            }
            if self.app.dirty {
                self.terminal.draw(|buffer| self.app.draw(buffer))?;
            }
            let moving = self.app.watch.is_moving();
            let listening =
                self.app.watch.is_live() || !(self.updates.is_closed() && self.updates.is_empty());
            let pause = if moving { TICK.saturating_sub(ticked.elapsed()) } else { WATCHDOG };
            let mut updates = Vec::new();
            tokio::select! {
                () = self.endings.next() => return Ok(()),
                event = self.terminal.event() => self.app.input(event.context("cannot read the keyboard")?),
                count = self.updates.recv_many(&mut updates, usize::MAX), if listening => match count {
                    0 => self.app.agent_ended(),
                    _ => self.app.update(updates),
                },
                Some(done) = self.jobs.join_next() => match done {
                    Err(withdrawn) if withdrawn.is_cancelled() => {}
                    done => self.finish(done.context("a background task failed").flatten()),
                },
                () = tokio::time::sleep(pause) => {
                    if !terminal::is_available() {
                        return Ok(());
                    }
                    if moving {
                        self.app.tick(std::mem::replace(&mut ticked, Instant::now()).elapsed());
                    }
                }
            }
            if !moving {
                ticked = Instant::now();
            }
        }
    }

    fn finish(&mut self, done: Result<Done>) {
        match done {
            Ok(Done::Reply(reply)) => self.app.receive(reply),
            Ok(Done::Opened(link)) => self.watch(link),
            Ok(Done::Nothing) => {}
            Err(error) => self.complain(&error),
        }
    }

    fn job(&self) -> Job {
        let (host, session) = (Arc::clone(&self.host), self.app.watch.session.clone());
        Job { host, session, browser: self.browser.clone() }
    }

    /// Does what needs the terminal at once, and starts a job for anything else.
    async fn fulfil(&mut self, request: Request) -> Result<()> {
        let (host, session) = (Arc::clone(&self.host), self.app.watch.session.clone());
        let session = session.context("No session is open.");
        let job = self.job();
        match request {
            Request::Home => {
                let alerts = Arc::clone(&host);
                self.start(async move { host.home().await.map(Reply::Home) });
                self.start(async move { alerts.alerts().await.map(Reply::Alerts) });
            }
            Request::Open(_) if self.opening.as_ref().is_some_and(|job| !job.is_finished()) => {}
            Request::Open(opening) => {
                self.opening = Some(
                    self.jobs.spawn(async move { host.open(opening).await.map(Done::Opened) }),
                );
            }
            Request::Body { ticket, result } => {
                self.start(async move {
                    let body = async { host.body(&session?, result).await }.await;
                    read(ticket, body.map(|body| (body, None))).await
                });
            }
            Request::View { ticket, query } => self.start(async move {
                let looked = async { host.query(&session?, query).await }.await;
                read(ticket, looked.map(|looked| (looked.body, Some(Box::new(looked.facts))))).await
            }),
            Request::Page { ticket, browse } => {
                let newest =
                    self.jobs.spawn(async move { Ok(Done::Reply(job.page(ticket, browse).await)) });
                let older =
                    self.paging.replace((ticket, newest)).filter(|(view, _)| *view == ticket);
                older.inspect(|(_, older)| older.abort());
            }
            Request::Details { ticket, pointer } => self.start(async move {
                read(ticket, job.details(pointer).await.map(|text| (text, Some(Box::default()))))
                    .await
            }),
            Request::Sql { ticket, sql } => self.start(async move {
                read(
                    ticket,
                    job.sql(&sql).await.map(|rows| (rows.body, Some(Box::new(rows.facts)))),
                )
                .await
            }),
            Request::Add { offer, remark } => {
                self.start(job.add(offer, remark, Arc::clone(&self.stop_commands)))
            }
            Request::StopCommands => self.stop_commands.notify_waiters(),
            Request::Theme(name) => {
                let themes = self.themes.clone();
                self.jobs.spawn_blocking(move || {
                    Ok(Done::Reply(Reply::Theme(Box::new(themes.load(&name)?))))
                });
            }
            Request::Save { text, title } => {
                self.jobs
                    .spawn_blocking(move || Ok(Done::Reply(Reply::Message(save(&text, &title)?))));
            }
            Request::Copy(text) => self.copy(&text)?,
            Request::Pager(text) => {
                let paged = self.terminal.page(&text::sanitize(&text)).await;
                self.endings.forget_interrupt();
                paged?;
            }
            Request::Redraw => self.terminal.forget_frame()?,
            Request::Quit => {}
        }
        Ok(())
    }

    fn start(&mut self, job: impl Future<Output = Result<Reply>> + Send + 'static) {
        self.jobs.spawn(async { job.await.map(Done::Reply) });
    }

    fn copy(&mut self, copied: &str) -> Result<()> {
        let (size, most) = (text::size(copied.len() as u64), text::size(CLIPBOARD_BYTES as u64));
        anyhow::ensure!(
            copied.len() <= CLIPBOARD_BYTES,
            "A terminal's clipboard takes {most}, and this has {size}. ctrl+s saves it to a file."
        );
        self.terminal.copy(&text::sanitize(copied))?;
        self.app.receive(Reply::Message(Message::Info(format!(
            "Sent {size} to the terminal's clipboard."
        ))));
        Ok(())
    }

    fn complain(&mut self, error: &anyhow::Error) {
        self.app.receive(Reply::Message(Message::Error(format!("{error:#}"))));
    }
}

/// Indexes a body's lines. If reading it failed, the error is shown as the body.
async fn read(ticket: Ticket, read: Result<(String, Option<Box<Facts>>)>) -> Result<Reply> {
    let (text, facts) =
        read.unwrap_or_else(|error| (format!("This cannot be shown: {error:#}"), None));
    Ok(Reply::Read { ticket, body: spawn_blocking(|| Body::new(text)).await?, facts })
}

/// Writes a new file in the working folder, named after the first word of `title`.
fn save(text: &str, title: &str) -> Result<Message> {
    let word: String = title.chars().take_while(char::is_ascii_alphanumeric).collect();
    let prefix = format!("cairn-{}-", word.to_lowercase());
    let write = || -> Result<_> {
        let mut file = tempfile::Builder::new().prefix(&prefix).suffix(".txt").tempfile_in(".")?;
        file.write_all(text.as_bytes())?;
        Ok(file.keep()?.1)
    };
    let path = write().context("Cannot save in the working folder")?;
    Ok(Message::Info(format!(
        "Saved as {}",
        path.components().collect::<std::path::PathBuf>().display()
    )))
}
