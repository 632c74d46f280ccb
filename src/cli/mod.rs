//! The command line: a file for each command, configuration, and the wiring between the layers.

mod ab;
mod bench;
mod commands;
mod config;
mod console;
mod demo;
mod destination;
mod doctor;
mod eval;
mod export;
mod headless;
mod host;
mod import;
mod init;
mod kube_args;
mod launch;
mod manual;
mod mcp;
mod options;
mod outcome;
mod patterns;
mod privacy;
mod recheck;
mod replay;
mod report;
mod resume;
mod route;
mod run;
mod scenario;
mod screen;
mod screen_args;
mod sessions;
mod show;
mod sources;
mod tool;
mod traces;
mod trust;
mod when;

use std::io;
use std::process::ExitCode;
use std::time::Duration;

use clap::{CommandFactory, Parser, Subcommand};

use console::{UsageError, interruptible, say};
#[cfg(any(test, feature = "internals"))]
pub use when::When;

/// How long the exit waits for leftover tasks to be dropped, which ends their child processes.
const DROP_WAIT: Duration = Duration::from_millis(300);

/// Find the cause of an incident in logs, traces, metrics and events.
#[derive(Debug, Parser)]
#[command(name = "cairn", version, args_conflicts_with_subcommands = true)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    screen: screen::Args,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Watch a generated incident being investigated
    Demo(demo::Args),
    /// Investigate without a screen
    Run(run::Args),
    /// Group the records of files into templates
    Patterns(patterns::Args),
    /// Go on with a stored session
    Resume(resume::Args),
    /// Did the fix work? Check a verdict's findings against fresh data
    Recheck(recheck::Args),
    /// Play a stored session, or follow one that runs elsewhere
    Replay(replay::Args),
    /// Print what one telemetry tool gives, as a model would see it
    Tool(tool::Args),
    /// List, search, delete or prune the stored sessions
    Sessions(sessions::Args),
    /// Print the stored bytes of a result, or a note
    Show(show::Args),
    /// Write a session as Markdown, or as one HTML page
    Report(report::Args),
    /// Write a whole session as one file
    Export(export::Args),
    /// Add an exported session
    Import(import::Args),
    /// Serve the telemetry tools to another agent, over MCP on standard input and output
    Mcp(mcp::Args),
    /// Write a commented config.toml
    Init(init::Args),
    /// Check the model, each source and each MCP server
    Doctor(doctor::Args),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Print the man page
    Man {
        /// Write a page for each command into this folder instead
        #[arg(long, value_name = "DIR")]
        out: Option<std::path::PathBuf>,
    },
    /// Write a generated incident as ordinary files
    Scenario(scenario::Args),
    /// Score a model on scenarios or labelled incidents
    Eval(eval::Args),
    /// Compare matched runs that differ in one lever, such as clearing
    Ab(ab::Args),
}

/// Runs the `cairn` command with the arguments of this process.
pub fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => return complain(&error),
    };
    match dispatch(cli) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            say(&format!("cairn: {error:#}"));
            ExitCode::from(if error.is::<UsageError>() { 2 } else { 1 })
        }
    }
}

/// Prints clap's message. A stray word is usually an unquoted question or a shell glob, so say so.
fn complain(error: &clap::Error) -> ExitCode {
    let _ = error.print();
    let message = error.to_string();
    let is_stray = message.contains("unexpected argument") && !message.contains("argument '-");
    if is_stray || message.contains("cannot be used with '[QUESTION]'") {
        say("\nPut a question in quotes, and repeat --from for each path or give their folder.");
    }
    ExitCode::from(if error.use_stderr() { 2 } else { 0 })
}

fn dispatch(cli: Cli) -> anyhow::Result<()> {
    match cli.command {
        Some(Command::Run(args)) => block_on(run::run(args)),
        Some(Command::Resume(args)) => block_on(resume::run(args)),
        Some(Command::Recheck(args)) => block_on(interruptible(recheck::run(args))),
        Some(Command::Tool(args)) => block_on(interruptible(tool::run(args))),
        Some(Command::Sessions(args)) => sessions::run(&args),
        Some(Command::Show(args)) => show::run(&args),
        Some(Command::Export(args)) => export::run(&args),
        Some(Command::Import(args)) => import::run(&args),
        Some(Command::Mcp(args)) => block_on(interruptible(mcp::run(args))),
        Some(Command::Init(args)) => init::run(&args),
        Some(Command::Doctor(args)) => block_on(interruptible(doctor::run(args))),
        Some(Command::Completions { shell }) => manual::completions(Cli::command(), shell),
        Some(Command::Man { out }) => manual::man(Cli::command(), out.as_deref()),
        Some(Command::Scenario(args)) => scenario::run(&args),
        Some(Command::Patterns(args)) => patterns::run(&args),
        Some(Command::Demo(args)) => block_on(demo::run(args)),
        Some(Command::Replay(args)) => block_on(replay::run(args)),
        Some(Command::Eval(args)) => block_on(eval::run(args)),
        Some(Command::Ab(args)) => block_on(ab::run(args)),
        Some(Command::Report(args)) => report::run(&args),
        None => block_on(screen::run(cli.screen, &Cli::command())),
    }
}

/// Runs a command that needs the network, timers or signals. The others start no runtime.
fn block_on<T>(command: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    // This fails only where a provider is installed already, which is as good.
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds in seconds")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(command);
    runtime.shutdown_timeout(DROP_WAIT);
    outcome
}

/// Only a bare I/O error counts: a broken pipe to a server or a child comes with context.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.chain().count() == 1
        && error.downcast_ref::<io::Error>().is_some_and(|e| e.kind() == io::ErrorKind::BrokenPipe)
}
