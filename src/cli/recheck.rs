//! `cairn recheck`: did the fix work?

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Context;
use serde_json::json;

use super::console::UsageError;
use super::host::Host;
use super::options::{RunOptions, absolute_paths};
use super::privacy::Disclosure;
use super::trust;
use cairn_core::text;
use cairn_session::{Log, State};
use cairn_telemetry::read::is_stdin;
use cairn_tools::mcp::Servers;
use cairn_tools::telemetry::{Options, SharedCatalog};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A session's id, the start of one, or `last`
    id: String,
    /// Newer files or a newer capture, beside the session's own; may be repeated
    #[arg(long, value_name = "PATH")]
    from: Vec<PathBuf>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    disclosure: Disclosure,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    if args.from.iter().any(is_stdin) {
        let advice = "recheck reads no standard input. Save it to a file, and give --from its path";
        return Err(UsageError(advice.to_owned()).into());
    }
    let (host, newer) = (Host::load(RunOptions::default())?, absolute_paths(&args.from)?);
    let mut log = Log::open(host.store.find(&args.id)?)?;
    log.hide(host.keys(&Servers::default()));
    let (state, folder) = (log.state(), log.folder().clone());
    let task = trust::task(&folder, &state.task, &state.settings.model, &newer);
    let catalog = SharedCatalog::new(state.catalog_to_resume());
    let options = Options { catalog, ..Options::new(&task, &state.settings) };
    let tools = host.toolset(&task, Some(&folder), options).await?;
    let event = cairn_agent::recheck(&log, tools.as_ref(), &newer).await?;
    log.append(event)?;

    let state = match args.disclosure.redactor(log.entries())? {
        Some(mut redactor) => State::fold(&folder.redact(log.entries(), &mut redactor)?),
        None => log.state().clone(),
    };
    let (result, recheck) = state.rechecks().next_back().context("the recheck was not stored")?;
    let printed = match args.json {
        true => serde_json::to_string_pretty(&json!({
            "session": folder.id().to_string(),
            "pointer": result.id,
            "outcome": recheck.outcome(),
            "since": recheck.since,
            "findings": recheck.findings,
        }))?,
        false => text::sanitize(result.shown.trim_end()).into_owned(),
    };
    Ok(writeln!(io::stdout(), "{printed}")?)
}
