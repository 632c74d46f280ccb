//! `cairn report`: a session as a document to hand over.

use super::destination::Destination;
use super::host;
use super::privacy::Disclosure;
use crate::report;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A session's id, the start of one, or `last`
    id: String,
    /// One self-contained page with charts and expandable evidence, in place of Markdown
    #[arg(long)]
    html: bool,
    #[command(flatten)]
    destination: Destination,
    #[command(flatten)]
    disclosure: Disclosure,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let folder = host::store()?.find(&args.id)?;
    let mut entries = folder.entries()?;
    if let Some(mut redactor) = args.disclosure.redactor(&entries)? {
        entries = folder.redact(&entries, &mut redactor)?;
    }
    let write = if args.html { report::html } else { report::markdown };
    let document = write(&folder.id().to_string(), &entries);
    args.destination.write(|out| Ok(out.write_all(document.as_bytes())?))
}
