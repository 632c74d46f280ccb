//! Bare `cairn`, and what every command that opens the screen shares.

pub mod demo;
mod desk;
mod pace;

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;

use anyhow::bail;

pub use desk::Desk;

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
    #[command(flatten)]
    options: RunOptions,
    #[command(flatten)]
    look: ScreenArgs,
}

pub async fn run(args: Args, cli: &clap::Command) -> anyhow::Result<()> {
    args.question.as_deref().map(|question| check_not_a_command(cli, question)).transpose()?;
    if args.subject.from.iter().any(is_stdin) && io::stdin().is_terminal() {
        bail!(UsageError(
            "--from - reads a pipe, as in: kubectl logs POD | cairn --from -".to_owned()
        ));
    }
    let host = Host::load(args.options)?;
    // A wrong path or flag is told at once, and not when a question has been typed.
    let subject = host.settle(args.subject).await?;
    subject.task(String::new(), host.settings()?)?;
    host.source_names(&subject)?;
    let question = args.question.filter(|question| !question.trim().is_empty());
    let question = question.or(subject.alert.is_some().then(String::new));
    let first = question.map(|question| Opening::Ask { question, service: None, at: None });
    let desk = Desk::new(host, subject);
    show(desk, &args.look, async |desk| match first {
        Some(opening) => tui::Host::open(desk, opening).await.map(Some),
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
    desk: Desk,
    look: &ScreenArgs,
    first: impl AsyncFnOnce(&Desk) -> anyhow::Result<B>,
) -> anyhow::Result<()> {
    let options = look.resolve(&desk.host.config.screen, &desk.host.home.config)?;
    if !tui::is_available() {
        bail!(
            "this opens a full screen, and standard output is not a terminal. Without one, use \
             `cairn run QUESTION --from PATH`; `cairn scenario gateway-timeout --out DIR` writes the demo's files"
        );
    }
    let beginning = first(&desk).await?.into();
    let desk = Arc::new(desk);
    let last = tui::run(desk.clone(), beginning, options).await;
    desk.finish().await;
    match last? {
        // A terminal that is gone needs no farewell.
        Some((id, state)) if tui::is_available() => farewell(&id, &state),
        _ => Ok(()),
    }
}

/// Leaves the outcome in the terminal's scrollback, with the way back.
fn farewell(id: &str, state: &State) -> anyhow::Result<()> {
    let id = SessionId::try_from(id.to_owned()).map_err(anyhow::Error::msg)?;
    let way_back = format!("`cairn resume {id}` goes on with it.");
    // After a follow-up, what comes below no longer holds the verdict.
    let is_repeated_below = !matches!(
        state.ending,
        None | Some(Ending::Answered | Ending::Interrupted | Ending::Failed(_))
    );
    if let Some(verdict) = state.verdict.as_ref().filter(|_| state.concluded && !is_repeated_below)
    {
        writeln!(io::stdout(), "{}\n", text::sanitize(&outcome::verdict(verdict)))?;
    }
    match &state.ending {
        Some(Ending::Failed(reason)) => bail!("{reason}\nThe session is kept: {way_back}"),
        None | Some(Ending::Interrupted) => {
            writeln!(io::stdout(), "The session is kept: {way_back}")?
        }
        Some(_) => writeln!(io::stdout(), "{}\n{way_back}", outcome::plain(&id, state))?,
    }
    Ok(())
}
