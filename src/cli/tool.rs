//! `cairn tool`: one telemetry tool, printed as a model would see it.

use std::io::{self, Write};
use std::time::Instant;

use super::console::{UsageError, say};
use super::host::Host;
use super::options::{RunOptions, Subject};

use cairn_core::text;
use cairn_session::Origin;
use cairn_tools::commands::RECENT_CHANGES;
use cairn_tools::telemetry::{Options, Request, Tool};
use cairn_tools::{ToolError, schema};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// overview, changes, log_patterns, span_patterns, service_edges, trace, metrics, events, problems, objects, records, documents, query or recent_changes; or a set of --commands
    name: String,
    /// The tool's arguments, like '{"service": "checkout"}'
    #[arg(value_name = "JSON_ARGS", default_value = "{}", hide_default_value = true)]
    arguments: String,
    #[command(flatten)]
    subject: Subject,
    /// The budget of the view
    #[arg(long, value_name = "N", default_value_t = 1_500, value_parser = clap::value_parser!(u32).range(400..))]
    tokens: u32,
    /// Give a page of raw records, or a command's whole output, in place of a view
    #[arg(long)]
    raw: bool,
    /// Say on standard error how long the index and the view took
    #[arg(long)]
    timing: bool,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let usage = |ToolError(message)| UsageError(message);
    let may_be_a_command = args.subject.commands.sets()?.is_some() || args.name == RECENT_CHANGES;
    if !may_be_a_command {
        Tool::named(&args.name).map_err(usage)?;
    }
    schema::object(&args.arguments).map_err(usage)?;
    // Wrong arguments are reported before the files are read.
    if Tool::named(&args.name).is_ok() {
        Request::parse(&args.name, &args.arguments, !args.raw)?;
    }
    let host = Host::load(RunOptions::default())?;
    let task = host.bare_task(args.subject).await?;
    let options = Options {
        at: task.at,
        tokens: args.tokens as usize,
        views: !args.raw,
        ..Options::default()
    };

    let started = Instant::now();
    let tools = host.bare_toolbox(&task, options).await?;
    let indexing = started.elapsed();
    let output = tools.call(&args.name, &args.arguments).await?;
    if args.timing {
        let viewing = started.elapsed() - indexing;
        say(&format!("index {} ms, view {} ms", indexing.as_millis(), viewing.as_millis()));
    }
    let shown = output.view.filter(|_| !args.raw).unwrap_or(output.body);
    match output.origin {
        Origin::External => Ok(writeln!(io::stdout(), "{}", text::sanitize(&shown))?),
        _ => Ok(write!(io::stdout(), "{shown}")?),
    }
}
