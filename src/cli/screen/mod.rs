//! Bare `cairn`, and what every command that opens the screen shares.

pub mod demo;
mod follow;
mod host;
mod pace;

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;

use anyhow::bail;

pub use host::ScreenHost;

use super::console::UsageError;
use super::host::Host;
use super::options::{RunOptions, Subject};
use super::outcome;
use super::screen_args::ScreenArgs;
use crate::tui::{self, Beginning, Opening};
use cairn_core::text;
use cairn_session::{Ending, SessionId, State};
use cairn_telemetry::read::is_stdin;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// What is wrong, in your words; without it the start screen opens
    question: Option<String>,
    #[command(flatten)]
    subject: Subject,
    /// Keep reading the files and standard input while the screen is open
    #[arg(long, requires = "from")]
    follow: bool,
    #[command(flatten)]
    options: RunOptions,
    #[command(flatten)]
    screen: ScreenArgs,
}

pub async fn run(args: Args, cli: &clap::Command) -> anyhow::Result<()> {
    args.question.as_deref().map(|question| check_not_a_command(cli, question)).transpose()?;
    if args.subject.from.iter().any(is_stdin) && io::stdin().is_terminal() {
        bail!(UsageError(
            "--from - reads a pipe, as in: kubectl logs POD | cairn --from -".to_owned()
        ));
    }
    let host = Host { follows: args.follow, ..Host::load(args.options)? };
    // Report a wrong path or flag now, rather than after a question has been typed.
    let subject = host.settle(args.subject).await?;
    host.commands(&subject.task(String::new(), host.settings()?)?)?;
    host.source_names(&subject)?;
    let question = args.question.filter(|question| !question.trim().is_empty());
    let question = question.or(subject.alert.is_some().then(String::new));
    let first = question.map(|question| Opening::Ask { question, service: None, at: None });
    let screen_host = ScreenHost::new(host, subject);
    show(screen_host, &args.screen, async |screen_host| match first {
        Some(opening) => tui::Host::open(screen_host, opening).await.map(Some),
        None => Ok(None),
    })
    .await
}

/// A mistyped command must not start an investigation.
fn check_not_a_command(cli: &clap::Command, question: &str) -> Result<(), UsageError> {
    let mut names = cli.get_subcommands().map(clap::Command::get_name);
    match names.find(|name| strsim::damerau_levenshtein(name, question) <= name.len() / 3) {
        Some(name) if name == question => {
            Err(UsageError(format!("options go after the command: cairn {name} …")))
        }
        Some(name) => Err(UsageError(format!(
            "there is no command {question:?}. Did you mean `cairn {name}`?"
        ))),
        None => Ok(()),
    }
}

/// Runs the screen on the session that `first` opens, or else on the start screen. Nothing is
/// opened before it is certain that the screen can be shown.
pub async fn show<B: Into<Beginning>>(
    screen_host: ScreenHost,
    args: &ScreenArgs,
    first: impl AsyncFnOnce(&ScreenHost) -> anyhow::Result<B>,
) -> anyhow::Result<()> {
    let options = args.resolve(&screen_host.host.config.screen, &screen_host.host.home.config)?;
    if !tui::is_available() {
        bail!(
            "this opens a full screen, and standard output is not a terminal. Without one, use \
             `cairn run QUESTION --from PATH`; `cairn scenario gateway-timeout --out DIR` writes the demo's files"
        );
    }
    let beginning = first(&screen_host).await?.into();
    let screen_host = Arc::new(screen_host);
    let last = tui::run(screen_host.clone(), beginning, options).await;
    screen_host.finish().await;
    match last? {
        // After a hangup there is no terminal to print to.
        Some((id, state)) if tui::is_available() => print_outcome(&id, &state),
        _ => Ok(()),
    }
}

/// Leaves the outcome and the resume command in the terminal's scrollback.
fn print_outcome(id: &str, state: &State) -> anyhow::Result<()> {
    let id = SessionId::try_from(id.to_owned()).map_err(anyhow::Error::msg)?;
    let how_to_resume = format!("`cairn resume {id}` goes on with it.");
    let is_cut_short = matches!(state.ending, None | Some(Ending::Interrupted | Ending::Failed(_)));
    if let Some(verdict) = state.verdict.as_ref().filter(|_| state.concluded && is_cut_short) {
        writeln!(io::stdout(), "{}\n", text::sanitize(&outcome::verdict(verdict)))?;
    }
    match &state.ending {
        Some(Ending::Failed(reason)) => bail!("{reason}\nThe session is kept: {how_to_resume}"),
        None | Some(Ending::Interrupted) => {
            writeln!(io::stdout(), "The session is kept: {how_to_resume}")?
        }
        Some(_) => writeln!(io::stdout(), "{}\n{how_to_resume}", outcome::whole(&id, state))?,
    }
    Ok(())
}
