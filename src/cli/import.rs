//! `cairn import`: adds an exported session, and prints its id.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Context;

use super::host;
use cairn_telemetry::read::is_stdin;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A file that `cairn export` wrote, or - for standard input
    file: PathBuf,
}

pub fn run(Args { file }: &Args) -> anyhow::Result<()> {
    let store = host::store()?;
    let import = || -> anyhow::Result<_> {
        if is_stdin(file) {
            return Ok(store.import(io::stdin(), None)?);
        }
        Ok(store.import(File::open(file)?, std::path::absolute(file)?.parent())?)
    };
    let folder = import().with_context(|| format!("cannot import {}", file.display()))?;
    Ok(writeln!(io::stdout(), "{}", folder.id())?)
}
