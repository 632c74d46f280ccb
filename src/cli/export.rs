//! `cairn export`: a whole session as one file.

use std::fs::File;

use anyhow::Context;

use super::destination::Destination;
use super::host;
use super::privacy::Disclosure;
use cairn_session::{Entry, Folder};
use cairn_telemetry::read::decoded;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A session's id, the start of one, or `last`
    id: String,
    #[command(flatten)]
    destination: Destination,
    #[command(flatten)]
    disclosure: Disclosure,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let write = |folder: &Folder, entries: Vec<Entry>| {
        args.destination.write(|out| {
            folder.export(entries)?.try_for_each(|line| Ok(writeln!(out, "{}", line?)?))
        })
    };
    let folder = host::store()?.find(&args.id)?;
    let entries = folder.entries()?;
    let Some(mut redactor) = args.disclosure.redactor(&entries)? else {
        return write(&folder, entries);
    };
    let scratch = tempfile::tempdir().context("cannot make a folder for the redacted copy")?;
    let (copy, entries) = folder
        .redacted_copy(&entries, scratch.path(), &mut redactor, |path| decoded(File::open(path)?))
        .context("cannot redact the session (--raw exports it as it is)")?;
    write(&copy, entries)
}
