//! `cairn report`: a session as a document to hand over.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Context;

use super::host;
use crate::report;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A session's id, the start of one, or `last`
    id: String,
    /// One self-contained page with charts and expandable evidence, in place of Markdown
    #[arg(long)]
    html: bool,
    /// The file to write [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    out: Option<PathBuf>,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let folder = host::store()?.find(&args.id)?;
    let write = if args.html { report::html } else { report::markdown };
    let document = write(&folder.id().to_string(), &folder.entries()?);
    match &args.out {
        None => Ok(io::stdout().write_all(document.as_bytes())?),
        Some(path) => std::fs::write(path, document)
            .with_context(|| format!("cannot write {}", path.display())),
    }
}
