//! `cairn sessions`: list, search, delete and prune.

use std::io::{self, Write};

use jiff::tz::TimeZone;
use jiff::{Span, ZonedDateTime};
use serde_json::{Value, json};

use super::console::say;
use super::host;
use cairn_core::text;
use cairn_session::{Confidence, Ending, Listed, Store, StoreError};

#[derive(Debug, clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Only sessions whose question, verdict or notes hold these words
    #[arg(long, value_name = "WORDS")]
    search: Option<String>,
    /// Print a JSON array
    #[arg(long)]
    json: bool,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Delete sessions for good
    Delete {
        /// Ids, the starts of ids, or `last`
        #[arg(required = true)]
        ids: Vec<String>,
    },
    /// Delete the sessions that have not been touched for some time
    Prune {
        /// Such as 30d or 12h
        #[arg(long, value_name = "AGE")]
        older_than: Span,
        /// Only say what would be deleted
        #[arg(long)]
        dry_run: bool,
    },
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let store = host::store()?;
    match &args.action {
        None => list(&store, args),
        Some(Action::Delete { ids }) => {
            let folders: Result<Vec<_>, _> = ids.iter().map(|id| store.find(id)).collect();
            folders?.into_iter().try_for_each(|folder| {
                let id = folder.id().clone();
                folder.delete()?;
                Ok(writeln!(io::stdout(), "deleted {id}")?)
            })
        }
        Some(Action::Prune { older_than, dry_run }) => prune(&store, *older_than, *dry_run),
    }
}

fn list(store: &Store, args: &Args) -> anyhow::Result<()> {
    let mut sessions = store.list()?;
    if let Some(query) = &args.search {
        sessions
            .retain(|session| session.summary.as_ref().is_ok_and(|summary| summary.matches(query)));
    }
    let mut out = io::stdout().lock();
    if args.json {
        writeln!(out, "{:#}", sessions.iter().map(as_json).collect::<Value>())?;
    } else if sessions.is_empty() {
        say(if args.search.is_some() {
            "No session matches."
        } else {
            "No sessions yet. Try `cairn demo`."
        });
    } else {
        writeln!(
            out,
            "{:<8}  {:<16}  {:<12}  {:<24}  QUESTION",
            "ID", "UPDATED", "STATUS", "SUSPECT"
        )?;
        sessions.iter().try_for_each(|session| writeln!(out, "{}", as_line(session)))?;
    }
    Ok(())
}

pub fn status(session: &Listed) -> String {
    match &session.summary {
        Err(StoreError::Newer(_)) => "newer format".to_owned(),
        Err(_) => "damaged".to_owned(),
        Ok(_) if session.folder.is_running() => "running".to_owned(),
        Ok(summary) => match (summary.conclusion(), &summary.ending) {
            (Some(verdict), _) => verdict.confidence.to_string(),
            (None, Some(Ending::Failed(_))) => "failed".to_owned(),
            (None, None | Some(Ending::Interrupted)) => "unfinished".to_owned(),
            (None, Some(_)) => Confidence::Undetermined.to_string(),
        },
    }
}

fn as_json(session: &Listed) -> Value {
    let (id, status) = (session.folder.id(), status(session));
    match &session.summary {
        Err(error) => json!({ "id": id, "status": status, "error": error.to_string() }),
        Ok(summary) => json!({
            "id": id,
            "status": status,
            "question": summary.question,
            "started": summary.started,
            "updated": summary.updated,
            "model": summary.model,
            "verdict": summary.verdict,
        }),
    }
}

fn as_line(session: &Listed) -> String {
    let (updated, suspect, rest) = match &session.summary {
        Err(error) => (String::new(), String::new(), error.to_string()),
        Ok(summary) => {
            let suspect = summary.verdict.iter().flat_map(|verdict| &verdict.suspects).next();
            (
                summary
                    .updated
                    .to_zoned_datetime(TimeZone::system())
                    .strftime("%Y-%m-%d %H:%M")
                    .to_string(),
                suspect.map(|suspect| text::one_line(&suspect.service, 24)).unwrap_or_default(),
                text::one_line(&summary.question, 60),
            )
        }
    };
    format!(
        "{}  {updated:<16}  {:<12}  {suspect:<24}  {}",
        session.folder.id(),
        status(session),
        text::one_line(&rest, 300)
    )
}

/// Running sessions stay, and so do those that cannot be read: their age is unknown.
fn prune(store: &Store, age: Span, dry_run: bool) -> anyhow::Result<()> {
    let cutoff = ZonedDateTime::now().checked_sub(age.abs())?.timestamp();
    for Listed { folder, summary } in store.list()? {
        if summary.is_ok_and(|summary| summary.updated < cutoff) && !folder.is_running() {
            let id = folder.id().clone();
            if !dry_run {
                folder.delete()?;
            }
            writeln!(io::stdout(), "{} {id}", if dry_run { "would delete" } else { "deleted" })?;
        }
    }
    Ok(())
}
